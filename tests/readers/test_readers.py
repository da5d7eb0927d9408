"""The Markdown, HTML and plain text readers."""

import unicodedata
from datetime import date

import pytest
from support import RULES

from citewell.core.errors import UnreadableError
from citewell.core.messages import Message
from citewell.readers.documents import parse_document


def parse_section_text(name, text):
    return "\n".join(section.text for section in parse_document(name, text.encode()).sections)


@pytest.mark.parametrize(
    "data",
    [
        RULES.encode("utf-8-sig"),
        RULES.encode("utf-16"),
        RULES.encode("cp949"),
        RULES.replace("\n", "\r\n").encode(),
        unicodedata.normalize("NFD", RULES).encode(),
        b"\n\n" + RULES.encode(),
    ],
    ids=["bom", "utf-16", "cp949", "crlf", "nfd", "blank lines"],
)
def test_encoding_and_line_endings_do_not_change_sections(data):
    assert parse_document("a.MD", data).sections == parse_document("a.md", RULES.encode()).sections


def test_html_matches_markdown_and_omits_hidden_content():
    page = """<nav>Home</nav><h1>취업규칙</h1><h2>제1장 휴가</h2><h3>제3조(출장비)</h3><p>출장 숙박비는
        <b>다음</b>과 같다.<table><tr><th>직급<th>숙박비<tr><td>부장<td>12만 원<tr><td>사원<td>9만 원</table>
        <p hidden>old<p style="display: none">older</p><script>x()</script><footer>© 2026</footer>"""
    (section,) = parse_document("a.html", page.encode()).sections
    expected = parse_document("a.md", RULES.encode()).sections[-1]
    assert (section.key, section.headings, section.text) == (expected.key, expected.headings, expected.text)


def test_front_matter_is_metadata():
    document = parse_document("a.md", b"---\ntitle: Leave\nupdated: February 24, 2023\n---\nRest.")
    assert document.title == "Leave"
    assert [(section.text, section.dated) for section in document.sections] == [("Rest.", date(2023, 2, 24))]


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("1. a\n3. b", "1. a\n3. b"),
        ("1. a\n1. b", "1. a\n2. b"),
        ("2026. 1. 1.", "2026. 1. 1."),
        ("1~5일 또는 6~9일", "1~5일 또는 6~9일"),
        ("4*8시간, 5*8시간", "4*8시간, 5*8시간"),
        ("**제1항(휴가)**에 따른다", "제1항(휴가)에 따른다"),
        ("Take ~~10~~ 15 days", "Take 15 days"),
        ("Write <Your name> <개정 2020.1.1>", "Write <Your name> <개정 2020.1.1>"),
        ('{% alert %}\nSee [leave]({% page "/a/" %}) in {% channel "hr" %}.', "See leave in hr."),
        ("---\nA ruled line is no front matter.\n\n---", "A ruled line is no front matter."),
        ("---\n\nNote: between rules.\n\n---", "Note: between rules."),
        ("---\nNote: never closed.", "Note: never closed."),
        ("---\ntitle: [invalid\n---\nRest.", "Rest."),
        ("---\ntitle: Leave\n...\nRest.", "Rest."),
        ("---\n...\nRest.", "Rest."),
        ("a<!-- draft -->", "a"),
        ("", ""),
    ],
)
def test_ambiguous_markdown_keeps_its_text(markdown, expected):
    assert parse_section_text("a.md", markdown) == expected


def test_merged_cells_are_repeated_in_each_row():
    page = "<table><tr><th>구분<th colspan=2>한도<tr><td rowspan=2>국내<td>부장<td>12<tr><td>사원<td>9</table>"
    assert parse_section_text("a.html", page) == "| 구분 | 한도 | 한도 |\n| 국내 | 부장 | 12 |\n| 국내 | 사원 | 9 |"


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("a.txt", bytes(range(256)), "not text"),
        ("a.html", b"<div>" * 500 + b"x", "nested"),
        ("a.html", b"<table>" + b"<tr><td colspan=50 rowspan=99>x" * 9, "columns wide"),
        ("a.md", b"> " * 500 + b"x", "nested"),
    ],
)
def test_refusal_names_the_cause(name, data, reason):
    with pytest.raises(UnreadableError, match=reason) as raised:
        parse_document(name, data)
    assert isinstance(raised.value.message, Message)
