"""The console's routes, called as its pages call them."""

import ast
import re
import threading
from html import unescape

import pytest
from babel.messages.extract import extract_from_dir
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from support import HANDBOOK, ROOT, RULES, SICK_LEAVE, replace_in_file, wait_until

from citewell import Citewell
from citewell.core.messages import Message, load_catalogue
from citewell.core.records import Entry
from citewell.corpus.workspace import RejectedEntry
from citewell.curation.console import journal
from citewell.gate.thresholds import calibrate_thresholds
from citewell.index.calibration import Trial
from citewell.interfaces.web.api import create_app
from citewell.interfaces.web.console.rendering import diff_words, translate_reason
from citewell.refine.loop import Review, Round
from citewell.refine.runs import Run
from citewell.sources.directory import MAX_TEXT_FILE_BYTES

BASE_URL = "http://127.0.0.1/console/"
KOREAN = {"Accept-Language": "ko"}
MARKUP = "<img src=x onerror=\"run('x')\">"
QUESTION = SICK_LEAVE["questions"][0]
TIMEOUT_SECONDS = 60


@pytest.fixture
def client(citewell, monkeypatch):
    monkeypatch.setattr(journal, "BATCH_DELAY_SECONDS", 0.01)
    citewell.bank.add([SICK_LEAVE])
    with TestClient(create_app(citewell), base_url=BASE_URL) as client:
        yield client


def parse_first_form(html):
    """Return the hidden fields that precede the first `</form>`."""
    fields = re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', html.partition("</form>")[0])
    return {name: unescape(value) for name, value in fields}


def get_entry_card(client, entry_id="sick"):
    return client.get("card", params={"kind": "entry", "entry": entry_id}).text


def get_entry_form(client):
    return parse_first_form(get_entry_card(client))


def get_question_form(client, question):
    return parse_first_form(client.get("card", params={"kind": "question", "question": question}).text)


def label_question(client, question, verdict):
    return client.post("label", data=get_question_form(client, question) | {"verdict": verdict})


def undo_verdict(client, response):
    return client.post("undo", data={"verdict_id": response.json()["undo"]})


def list_queue(citewell):
    citewell.curation.journal.join_worker()
    return [(item.group, item.question) for item in citewell.curation.queue.list_items()]


def list_entry_ids(client, **parameters):
    return re.findall(r"entry=(\w+)", client.get("bank", params=parameters).text)


def wait_for_job(client, name):
    wait_until(lambda: not client.get("job", params={"name": name}).json()["running"], TIMEOUT_SECONDS)


def upload_document(client, name, text, subdirectory=""):
    client.post("upload", data={"subdirectory": subdirectory}, files={"files": (name, text.encode())})
    wait_for_job(client, "upload")


def import_bank(client, name, text):
    client.post("import", data={"table": "bank"}, files={"file": (name, text.encode())})
    wait_for_job(client, "import")


def test_verdicts_do_not_wait_for_the_write_lock_and_are_durable_and_undoable(client, citewell):
    lock_acquired, release_lock = threading.Event(), threading.Event()

    def hold_write_lock():
        with citewell.workspace.lock("writing"):
            lock_acquired.set()
            release_lock.wait(TIMEOUT_SECONDS)

    threading.Thread(target=hold_write_lock).start()
    lock_acquired.wait()
    responses = [label_question(client, f"질문 {index}", "entry") for index in range(3)]
    undo_verdict(client, responses[2])
    with Citewell() as reopened:
        assert (len(reopened.curation.journal.list_pending_verdicts()), reopened.golden.rows()) == (2, [])
    release_lock.set()
    citewell.curation.journal.join_worker()
    assert [(row.question, row.entry) for row in citewell.golden.rows()] == [("질문 0", "sick"), ("질문 1", "sick")]

    undo_verdict(client, responses[1])
    assert label_question(client, "질문 1", "no document").status_code == 200
    citewell.curation.journal.join_worker()
    assert [(row.entry, row.answerable) for row in citewell.golden.rows()] == [("sick", True), (None, False)]
    assert undo_verdict(client, responses[1]).status_code == 404


def test_edit_retire_and_undo_change_the_next_reply(client, citewell):
    def get_verified_answer():
        reply = citewell.ask(QUESTION)
        return reply.entry and reply.answer

    def save_answer(answer):
        return client.post("save", data=get_entry_form(client) | {"questions": QUESTION, "answer": answer})

    assert get_verified_answer()
    edit_response = save_answer("60일입니다.")
    assert get_verified_answer() == "60일입니다."
    retire_response = client.post("retire", data=get_entry_form(client))
    assert get_verified_answer() is None
    assert undo_verdict(client, edit_response).status_code == 422
    undo_verdict(client, retire_response)
    assert get_verified_answer() == "60일입니다."

    assert save_answer("90일.").json()["held"] == "sick"
    assert get_verified_answer() is None
    assert client.post("confirm", data=get_entry_form(client)).json()["held"] == "sick"
    client.post("confirm", data=get_entry_form(client) | {"despite_figures": "true"})
    assert (list_queue(citewell), get_verified_answer()) == ([], "90일.")


def test_verdict_on_an_outdated_card_is_a_conflict(client, citewell, documents_directory):
    replace_in_file(documents_directory / "규칙.md", "60일까지", "60일 이내로")
    citewell.sync()
    entry_form, question_form = get_entry_form(client), get_question_form(client, "병가 한도")
    replace_in_file(documents_directory / "규칙.md", "쓸 수 있다", "쓸 수 없다")
    citewell.sync()
    assert client.post("confirm", data=entry_form).status_code == 409
    assert client.post("label", data=question_form | {"verdict": "entry"}).status_code == 409
    assert list_queue(citewell) == [("dead", QUESTION)]


def test_new_entry_cannot_reuse_a_phrasing_or_a_golden_question(client):
    response = client.post("save", data={"questions": QUESTION, "answer": "x"}, headers=KOREAN)
    assert "이미 다른 답변" in response.json()["problem"]
    label_question(client, "병가 한도", "entry")
    response = client.post("save", data={"questions": "a\n병가 한도?", "answer": "x"})
    assert "labelled question" in response.json()["problem"]


def test_new_entry_is_held_until_its_source_is_chosen(client, citewell):
    response = client.post("save", data={"questions": "Remote days?", "answer": "Up to three days a week."})
    entry_id = response.json()["held"]
    assert citewell.ask("Remote days?").entry is None
    client.post("confirm", data=parse_first_form(get_entry_card(client, entry_id).split('class="choice"')[1]))
    assert (list_queue(citewell), citewell.ask("Remote days?").entry) == ([], entry_id)


def test_feedback_is_queued_until_it_is_reviewed(client, citewell):
    citewell.ask("병가 한도", "secret-conversation", rejected="sick")
    citewell.rate(QUESTION, "sick", "unhelpful")
    citewell.rate("fine", "sick", "helpful")
    assert list_queue(citewell) == [("missed", QUESTION), ("missed", "병가 한도")]
    label_question(client, QUESTION, "entry")
    dismiss_response = label_question(client, "병가 한도", "dismiss")
    assert (list_queue(citewell), citewell.curation.queue.list_samples(), len(citewell.golden.rows())) == ([], [], 1)
    undo_verdict(client, dismiss_response)
    citewell.rate(QUESTION, "sick", "unhelpful")
    assert list_queue(citewell) == [("missed", QUESTION), ("missed", "병가 한도")]


def test_refused_upload_writes_nothing(citewell, documents_directory, tmp_path):
    (outside_directory := tmp_path / "outside").mkdir()
    (documents_directory / "link").symlink_to(outside_directory)
    original_files, store_files = set(tmp_path.rglob("*.md*")), citewell.curation.uploads.store_files
    invalid_paths = [("..", "a.md"), ("", "../a.md"), ("link", "a.md"), ("", ".a.md"), ("", "CON.md"), ("c:", "a.md")]
    for subdirectory, name in invalid_paths:
        assert store_files(subdirectory, [(name, b"# A\ntext")]).stored == []
    for unreadable_data in (b"\0\1\2", b""):
        assert store_files("", [("handbook.md", unreadable_data)]).stored == []
    [refusal] = store_files("", [("handbook.md", b"a" * (MAX_TEXT_FILE_BYTES + 1))]).refused
    assert "larger than 20 MB" in refusal.reason
    assert set(tmp_path.rglob("*.md*")) == original_files
    assert (documents_directory / "handbook.md").read_text() == HANDBOOK


def test_upload_is_served_and_the_replaced_file_is_backed_up(client, citewell):
    upload_document(client, "handbook.md", HANDBOOK.replace("three", "two"))
    assert "two days" in citewell.ask("How many days can I work from home?").answer
    assert [backup.read_text() for backup in citewell.settings.home.glob("removed/*/handbook.md")] == [HANDBOOK]
    upload_document(client, "pay.md", "# Pay\nPayday is the 25th.", "/인사\\급여/")
    assert citewell.show("인사/급여/pay.md")


def test_paused_entry_is_counted_filtered_and_explained(client, citewell):
    upload_document(client, "규칙 (1).md", RULES.replace("60일", "45일"))
    assert citewell.ask(QUESTION).entry is None
    card, bank_page = get_entry_card(client), client.get("bank").text
    assert "It is not served" in card
    assert 'data-key="KeyY"' not in card
    assert "state paused" in bank_page
    assert "Version unclear (1)" in bank_page
    assert (list_entry_ids(client, state="paused"), list_entry_ids(client, state="live")) == (["sick"], [])
    assert list_queue(citewell) == []
    assert "어느 것이 현행인지" in client.get("documents", headers=KOREAN).text


def test_gate_status_is_recalibrating_until_the_calibration_is_installed(client, citewell):
    assert "Recalibrating" not in client.get("gate").text
    with citewell.publisher.transaction():
        citewell.workspace.entries.delete("sick")
    assert "Recalibrating" in client.get("gate").text
    citewell.publisher.complete_build()
    assert "Recalibrating" not in client.get("gate").text


def test_every_document_can_be_removed(client, citewell):
    assert client.post("remove", data={"document": "../documents/규칙.md"}).status_code == 404
    for name in ("규칙.md", "handbook.md"):
        assert client.post("remove", data={"document": name}).status_code == 200
    assert (citewell.ask(QUESTION).path, client.get("start").json()) == ("none", {"has_documents": False})
    assert [backup.read_text("utf-8") for backup in citewell.settings.home.glob("removed/*/규칙.md")] == [RULES]


def test_large_bank_is_searched_and_paginated(client, citewell):
    with citewell.workspace.transaction():
        for index in range(1000):
            questions = (f"연차 휴가 {index}번",)
            entry = Entry(id=f"e{index:03}", questions=questions, contrasts=(), answer="답", pins=(), held="held")
            citewell.workspace.entries.put(entry.id, entry)
    assert len(list_entry_ids(client)) == 50
    assert list_entry_ids(client, page=999) == ["sick"]
    assert list_entry_ids(client, state="live") == ["sick"]
    assert list_entry_ids(client, query="777번 연차휴가") == ["e777"]
    assert client.get("/../console").text.count("<li data-kind") == 200


def test_glossary_is_validated_and_used(client, citewell):
    assert client.post("glossary", data={"text": "zorp = remote work\r\n"}).status_code == 200
    assert "Line 2" in client.post("glossary", data={"text": "a = b\nno meaning"}).json()["problem"]
    assert citewell.search("zorp")[0].title == "Remote work"
    assert "zorp = remote work" in client.get("glossary").text


def test_generation_is_started_and_its_result_is_shown(citewell_with_writer):
    with TestClient(create_app(citewell_with_writer), base_url=BASE_URL) as client:
        client.post("generate", data={"max_calls": 4})
        wait_for_job(client, "generate")
        assert "Stopped at the limit of calls" in client.get("generation").text


def test_import_error_is_translated_and_names_the_uploaded_file(client):
    import_bank(client, "faq.csv", "a,b\n1,2\n")
    [error] = re.findall(r'class="notice error" role="alert">(.*?)<', client.get("bank", headers=KOREAN).text)
    assert "faq.csv" in error
    assert "열 이름" in error


def test_validation_errors_are_translated(client):
    too_many_questions = "\n".join(f"question {index}" for index in range(1000))
    for path, form, expected in [
        ("save", {"answer": "x"}, "질문: 값이 없습니다."),
        ("save", {"questions": "q" * 2001, "answer": "x"}, "질문: 2000자를 넘습니다."),
        ("save", {"questions": too_many_questions, "answer": "x"}, "1000개입니다."),
        ("generate", {"max_calls": 0}, "max_calls 값이 없거나 올바르지 않습니다."),
        ("generate", {"max_calls": "many"}, "max_calls 값이 없거나 올바르지 않습니다."),
        ("save", {"questions": "q", "answer": " "}, "답변: 내용이 비어 있습니다."),
    ]:
        response = client.post(path, data=form, headers=KOREAN)
        assert response.status_code == 422
        assert response.json()["problem"].endswith(expected)


def test_every_page_escapes_markup_and_uses_one_language(client, citewell):
    upload_document(client, "a'b&c.txt", f"Badges. {MARKUP}")
    citewell.bank.add([{"id": MARKUP, "questions": [MARKUP], "answer": MARKUP}])
    citewell.ask(f"고양이 사료 {MARKUP}", "secret-conversation")
    citewell.rate(f"{MARKUP} 2", MARKUP, "unhelpful")
    citewell.golden.judge(f"{MARKUP} 3", None)
    reason = Message("contradicted: {claim}", claim=MARKUP)
    reject = RejectedEntry(document=MARKUP, provision=MARKUP, question=MARKUP, answer=MARKUP, reason=reason)
    citewell.workspace.rejects.put("r", reject)
    rounds = (Round(number=1, text="", review=Review(70, (MARKUP,))), Round(number=2, text="", review=Review(None)))
    citewell.curation.runs.save_run(
        Run(id="run", file=MARKUP, models="", original="", rounds=rounds, outcome="regressed")
    )
    import_bank(client, "faq.csv", "질문,답변\n답이 없는 질문,\n")

    parameters = {"name": "a'b&c.txt", "entry": MARKUP, "question": MARKUP, "query": "img", "kind": "entry"}
    paths = ["/../console", "samples", "one", "card", "bank", "generation", "document", "dashboard", "runs"]
    requests = [(path, parameters) for path in paths] + [("documents", {}), ("card", parameters | {"kind": "question"})]
    for path, query in requests:
        for language in ("ko", "en"):
            page = client.get(path, params=query, headers={"Accept-Language": language})
            assert (page.status_code, "&lt;img" in page.text, "<img src=x" in page.text) == (200, True, False), path
            assert not re.findall(r".*(?:원문\)|`citewell|--[a-z]|style=|secret-conv).*", page.text), path
    assert citewell.log.list_questions()[0].conversation not in client.get("dashboard").text


def test_plain_reason_is_marked_as_untranslated_in_korean_only():
    assert translate_reason("No space left {0}", "en") == "No space left {0}"
    assert translate_reason("No space left {0}", "ko") == "시스템이 알려 온 사유(원문): No space left {0}"


@given(st.lists(st.tuples(st.sampled_from([None, "a", "a", "a"]), st.floats(-5, 5), st.integers(1, 60)), max_size=6))
def test_every_verdict_of_the_gate_has_korean(rows):
    trials = [
        Trial(question="q", label=label, entry="a", match=score, rerank=score)
        for label, score, count in rows
        for _ in range(count)
    ]
    assert not re.search("[a-z]{3}", translate_reason(calibrate_thresholds(trials).verdict, "ko"))


def test_every_reason_for_refusing_a_file_is_translatable():
    """A string literal, unlike a Message, would reach a Korean page in English."""
    files = [
        file
        for package in ("readers", "sources", "curation")
        for file in (ROOT / "src/citewell" / package).rglob("*.py")
    ]
    reasons = [
        node.args[0]
        for file in files
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "UnreadableError"
    ]
    assert len(reasons) > 20
    assert [ast.unparse(reason) for reason in reasons if isinstance(reason, ast.Constant | ast.JoinedStr)] == []


@pytest.mark.parametrize(
    "package", ["readers", "curation/console", "interfaces/web/console", "interfaces/web/static/console"]
)
def test_every_message_has_korean(package):
    extractors = [("**.py", "python"), ("**.js", "javascript"), ("**.html", "jinja2")]
    messages = extract_from_dir(ROOT / "src/citewell" / package, extractors, keywords={"Message": None, "_": None})
    message_ids = {message_id for _, _, message_id, *_ in messages}
    assert message_ids
    assert message_ids - load_catalogue("ko").keys() == set()


@given(st.text("ab 12.", max_size=30), st.text("ab 12.", max_size=30))
def test_word_diff_keeps_both_texts_and_their_unchanged_spans_are_equal(old_text, new_text):
    sides = diff_words([f"-{old_text}", f"+{new_text}"])
    assert ["".join(text for text, _ in spans) for spans in sides] == [old_text, new_text]
    if old_text and new_text:
        assert len({"".join(text for text, is_changed in spans if not is_changed) for spans in sides}) == 1
