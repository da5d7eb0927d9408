"""Splitting provisions into passages, and quoting from them."""

from hypothesis import given
from hypothesis import strategies as st

from citewell.retrieval.quotes import ELLIPSIS, MAX_QUOTE_CHARS, extract_quote
from citewell.text.passages import MAX_PASSAGE_CHARS, split_passages, split_text

sentence_strategy = st.builds(
    lambda prefix, word, count: prefix + word * count + "준다.",
    st.sampled_from(["", "다만, ", "However, "]),
    st.sampled_from(["휴가를 ", "Leave ", "가"]),
    st.integers(1, 250),
)
line_strategy = st.builds(
    lambda marker, sentences: marker + " ".join(sentences),
    st.sampled_from(["", "① ", "1. ", "| "]),
    st.lists(sentence_strategy, min_size=1, max_size=3),
)
text_strategy = st.lists(line_strategy, min_size=1, max_size=12).map("\n".join)


@given(text_strategy, st.integers(5, 2000))
def test_pieces_are_within_the_limit_and_cover_the_text(text, max_chars):
    pieces = list(split_text(text, lambda piece: len(piece) <= max_chars))
    assert all(len(piece.text) <= max_chars and piece.text.endswith(text[piece.start : piece.end]) for piece in pieces)
    assert "".join("".join(text[piece.start : piece.end] for piece in pieces).split()) == "".join(text.split())


@given(text_strategy, st.floats(0, 0.99))
def test_quotes_are_short_and_verbatim(text, relative_offset):
    quote = extract_quote(text, int(relative_offset * len(text)))
    assert 0 < len(quote) <= MAX_QUOTE_CHARS
    assert all(line == ELLIPSIS or line in text for line in quote.split("\n"))


TABLE = "숙박비는 다음과 같다.\n| 직급 | 금액 |\n" + "\n".join(
    f"| {number}급 | {number}만 원 |" for number in range(400)
)


def test_every_passage_of_a_table_has_its_header():
    passages = split_passages(TABLE)
    assert len(passages) > 2
    assert all("| 직급 | 금액 |" in passage and len(passage) <= MAX_PASSAGE_CHARS for passage in passages)


def test_a_quoted_row_has_its_header_and_shows_the_gaps():
    quote = extract_quote(TABLE, TABLE.index("| 200급"))
    assert quote.startswith(f"숙박비는 다음과 같다.\n| 직급 | 금액 |\n{ELLIPSIS}\n| 200급")
    assert quote.endswith(ELLIPSIS)


def test_a_rule_is_never_quoted_without_its_exception():
    filler = "이 문장은 다른 내용이다. " * 50
    for rule in ("휴가를 준다.", "긴 " * 400 + "휴가를 준다."):
        text = f"{filler}{rule} 다만, 수습은 제외한다. {filler}"
        assert "다만, 수습은 제외한다." in extract_quote(text, len(filler))


def test_exception_after_a_list_is_quoted_with_its_items():
    text = (
        "다음을 지급한다.\n"
        + "\n".join(f"{number}. 수당 {number}호" for number in range(1, 99))
        + "\n다만, 휴직자는 제외한다."
    )
    assert extract_quote(text, text.index("3. ")).endswith("다만, 휴직자는 제외한다.")
