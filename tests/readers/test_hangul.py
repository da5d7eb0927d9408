"""Tests the HWP and HWPX readers."""

import pytest
from office_files import (
    NUMBERED_PROPERTIES_ID,
    build_hangul_file,
    build_hangul_paragraph,
    build_hangul_table,
    parse_provisions,
    parse_text,
    unzip_parts,
    zip_parts,
)

parametrize_formats = pytest.mark.parametrize("file_format", ["hwp", "hwpx"])

TRACKED_CHANGES = (
    '<hh:trackChanges><hh:trackChange type="Insert" date="2026-01-01T00:00:00Z" authorID="1" hide="0" id="1"/>'
    '<hh:trackChange type="Delete" date="2026-01-01T00:00:00Z" authorID="1" hide="0" id="2"/></hh:trackChanges>'
    '<hh:trackChangeAuthors><hh:trackChangeAuthor name="a" mark="1" id="1"/></hh:trackChangeAuthors>'
)


def parse_lines(file_format, *args, **kwargs):
    return parse_text(f"a.{file_format}", build_hangul_file(file_format, *args, **kwargs)).split("\n")


def build_tracked_change(change_type, text, ends_paragraph=False):
    attributes = f'Id="1" TcId="{1 if change_type == "insert" else 2}"'
    end_tag = f'<hp:{change_type}End {attributes} paraend="{int(ends_paragraph)}"/>'
    return f"<hp:{change_type}Begin {attributes}/>{text}{end_tag}"


def build_container(tag, text):
    return f"<hp:{tag}><hp:subList>{build_hangul_paragraph(text)}</hp:subList></hp:{tag}>"


@parametrize_formats
def test_skipped_levels_and_empty_items_advance_numbering(file_format):
    levels = ("ROMAN_CAPITAL", "^1)"), ("HANGUL_JAMO", "(^2)"), ("DIGIT", "[^N]")
    body = "".join(
        build_hangul_paragraph(text, NUMBERED_PROPERTIES_ID + depth)
        for depth, text in [(0, ""), (0, "a"), (2, "b"), (1, "c")]
    )
    assert parse_lines(file_format, body, levels) == ["II) a", "[2.1.1.] b", "(ㄴ) c"]


@parametrize_formats
def test_tracked_changes_are_accepted(file_format):
    body = build_hangul_paragraph(
        f"휴가는 {build_tracked_change('delete', '10')}{build_tracked_change('insert', '15')}일이다."
    )
    assert parse_lines(file_format, body, references=TRACKED_CHANGES) == ["휴가는 15일이다."]


def test_deleted_paragraph_does_not_advance_numbering():
    texts = [
        "앞",
        build_tracked_change("delete", "삭제", ends_paragraph=True),
        "<hp:deleteBegin/>삭제",
        '삭제<hp:deleteEnd paraend="0"/>뒤',
    ]
    body = "".join(build_hangul_paragraph(text, NUMBERED_PROPERTIES_ID) for text in texts)
    assert parse_lines("hwpx", body, [("CIRCLED_DIGIT", "^1")]) == ["① 앞", "② 뒤"]


@parametrize_formats
def test_notes_are_read_but_headers_footers_and_comments_are_ignored(file_format):
    tags = ("header", "footer", "hiddenComment", "footNote", "endNote")
    objects = "".join(f"<hp:ctrl>{build_container(tag, tag)}</hp:ctrl>" for tag in tags)
    assert parse_lines(file_format, build_hangul_paragraph("본문이다.", objects=objects)) == [
        "본문이다.",
        "※ footNote",
        "※ endNote",
    ]


def test_text_box_is_read_but_memo_is_ignored():
    text_box = f"<hp:rect>{build_container('drawText', '상자')}</hp:rect>"
    memo = f"<hp:ctrl>{build_container('fieldBegin', '메모')}</hp:ctrl>"
    assert parse_lines("hwpx", build_hangul_paragraph("본문<hp:tab/>이다.", objects=text_box + memo)) == [
        "본문 이다.",
        "상자",
    ]


@pytest.mark.parametrize(("strikeout_shape", "expected"), [("SOLID", ""), ("3D", "본문")])
def test_strikethrough_text_is_ignored(strikeout_shape, expected):
    parts = unzip_parts(build_hangul_file("hwpx", build_hangul_paragraph("본문")))
    header = parts["Contents/header.xml"].replace(
        b'strikeout shape="NONE"', f'strikeout shape="{strikeout_shape}"'.encode()
    )
    assert parse_text("a.hwpx", zip_parts(parts | {"Contents/header.xml": header})) == expected


@parametrize_formats
def test_single_cell_table_preserves_articles_and_nested_tables(file_format):
    nested_table = build_hangul_table((0, 0, "구분"), (0, 1, "한도"), (1, 0, "국내", 2, 1), (1, 1, "9"), (2, 1, "12"))
    cell_content = (
        build_hangul_paragraph("제1조(여비) 다음과 같다.")
        + nested_table
        + build_hangul_paragraph("제2조(식비) 실비로 한다.")
    )
    assert parse_provisions(
        f"a.{file_format}", build_hangul_file(file_format, build_hangul_table((0, 0, cell_content)))
    ) == [
        ("제1조", "다음과 같다.\n| 구분 | 한도 |\n| 국내 | 9 |\n| 국내 | 12 |"),
        ("제2조", "실비로 한다."),
    ]
