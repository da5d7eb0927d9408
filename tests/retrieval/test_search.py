import pytest
from support import RULES

from citewell import Asker, Citewell
from citewell.core.access import FULL_SCOPE, OWNER
from citewell.retrieval.retriever import RankingWeights, Retriever


def get_top_address(citewell, question):
    source = citewell.search(question)[0]
    return source.document, source.provision


@pytest.mark.parametrize(
    ("question", "provision"),
    [
        ("연차는 며칠이에요?", "제1조"),
        ("월차 몇 개", "제1조"),
        ("부장 출장 숙박비", "제3조"),
        ("wfh policy", "Handbook > Remote work"),
        ("reciepts", "Handbook > Expenses"),
    ],
)
def test_colloquial_and_misspelt_questions_find_their_provision(citewell, question, provision):
    assert get_top_address(citewell, question)[1] == provision


def test_a_named_provision_is_found_in_the_named_document(citewell, documents_directory):
    decree = RULES.replace("# 취업규칙", "# 취업규칙 시행세칙") + "\n### 제2조의2(서류)\n진단서를 낸다."
    (documents_directory / "세칙.md").write_text(decree, "utf-8")
    (documents_directory / "code.txt").write_text("Article 7. Gifts\nDecline them.")
    citewell.sync()
    assert get_top_address(citewell, "취업규칙 제2조") == ("규칙.md", "제2조")
    assert get_top_address(citewell, "취업규칙 시행세칙 2조 내용") == ("세칙.md", "제2조")
    assert get_top_address(citewell, "제2조의2") == ("세칙.md", "제2조의2")
    assert get_top_address(citewell, "what does article 7 say") == ("code.txt", "Article 7")
    assert [source.provision for source in citewell.ask("취업규칙 제2조").sources] == ["제2조"]


def test_another_laws_article_is_not_ours(citewell):
    assert citewell.ask("민법 제2조").path == "none"


def test_the_glossary_tsourcees_a_companys_words(citewell, documents_directory):
    assert citewell.ask("골골찬스 며칠 써요").path == "none"
    (documents_directory / "citewell-glossary.txt").write_text("# ours\n골골찬스, GGC = 병가\n", "utf-8")
    citewell.sync()
    assert citewell.ask("골골찬스 며칠 써요").sources[0].provision == "제2조"
    assert get_top_address(citewell, "ggc 며칠") == ("규칙.md", "제2조")


def test_a_bad_glossary_line_is_named(citewell, documents_directory):
    (documents_directory / "citewell-glossary.txt").write_text("a = b\nnonsense\n")
    assert "line 2" in citewell.sync().refused[0].reason


def test_nothing_outside_the_scope_is_found(citewell):
    Citewell(access={"paths": {"규칙.md": ["seoul"], "*": ["staff"]}}).close()
    client = citewell.desk(Asker("abroad", frozenset({"staff"})))
    assert citewell.ask("취업규칙 제1조 연차").path == "quoted"
    assert client.ask("취업규칙 제1조 연차").path == "none"
    assert {source.document for source in client.search("제1조 연차")} == {"handbook.md"}
    assert citewell.desk(Asker("guest", frozenset({"seoul"}))).search("연차") == []


@pytest.mark.integration
def test_an_empty_corpus_answers_nothing(tmp_path):
    (tmp_path / "empty").mkdir()
    with Citewell() as citewell:
        citewell.sync(tmp_path / "empty")
        assert citewell.ask("연차").path == "none"


def test_a_hit_carries_the_score_of_each_stage(citewell):
    hits = citewell.pipeline.search("부장 출장 숙박비", OWNER, 3)
    assert (hits[0].lexical_score, hits[0].coverage, hits[0].prior) == (1, 1, 0)
    assert hits[0].rerank_score > hits[1].rerank_score
    assert all(0 <= hit.dense_score <= 1 for hit in hits)


def test_the_weights_decide_the_ranking(citewell):
    snapshot = citewell.pipeline.get_snapshot()
    models = citewell.pipeline.registry.get_models(snapshot.manifest)
    retriever = Retriever(models.embedder, models.reranker, RankingWeights(rerank=0, dense_korean=0))
    (hit,) = retriever.search("부장 출장 숙박비", snapshot, FULL_SCOPE, 1)
    assert hit.score == hit.fused_score == hit.lexical_score
