"""Tests the DOCX reader."""

import docx
import pytest
from office_files import (
    build_docx,
    build_word_numbering,
    build_word_paragraph,
    build_word_run,
    build_word_table,
    parse_provisions,
    parse_text,
    serialize_document,
)

from citewell.readers.documents import parse_document

DELETED_PARAGRAPH_MARK = "<w:rPr><w:del/></w:rPr>"
TWO_LEVEL_NUMBERING = build_word_numbering(1, ("decimal", "%1)"), ("lowerLetter", "(%2)"))


def parse_lines(*args, **kwargs):
    return parse_text("a.docx", build_docx(*args, **kwargs)).split("\n")


def build_list_items(*numberings):
    return "".join(build_word_paragraph("x", numbering=numbering) for numbering in numberings)


def test_nested_level_restarts_and_start_override_applies_once():
    extra_instances = (
        '<w:num w:numId="2"><w:abstractNumId w:val="1"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="5"/></w:lvlOverride></w:num>'
        '<w:num w:numId="3"><w:abstractNumId w:val="1"/></w:num>'
    )
    body = build_list_items((1, 0), (1, 1), (1, 1), (3, 0), (1, 1), (2, 0), (2, 0), (0, 0))
    assert parse_lines(body, TWO_LEVEL_NUMBERING + extra_instances) == [
        "1) x",
        "(a) x",
        "(b) x",
        "2) x",
        "(a) x",
        "5) x",
        "6) x",
        "x",
    ]


def test_level_with_restart_disabled_continues_across_chapters():
    numbering = build_word_numbering(1, ("decimal", "제%1장"), ("decimal", "제%2조", '<w:lvlRestart w:val="0"/>'))
    body = (
        build_word_paragraph("총칙", numbering=(1, 0)) + build_word_paragraph("(목적) 정한다.", numbering=(1, 1))
    ) * 2
    sections = parse_document("a.docx", build_docx(body, numbering)).sections
    assert [(section.key, section.headings) for section in sections] == [
        ("제1조", ("제1장 총칙",)),
        ("제2조", ("제2장 총칙",)),
    ]


def test_numbering_is_inherited_from_styles():
    numbering = build_word_numbering(
        1, ("upperRoman", "Article %1"), ("decimalZero", "Section %1.%2", '<w:pStyle w:val="s"/><w:isLgl/>')
    )
    styles = (
        '<w:style w:styleId="s"><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr></w:style>'
        '<w:style w:styleId="t"><w:basedOn w:val="s"/></w:style>'
    )
    body = build_word_paragraph("Leave", numbering=(1, 0)) + build_word_paragraph(
        "You may rest.", '<w:pStyle w:val="t"/>'
    )
    assert [key for key, _ in parse_provisions("a.docx", build_docx(body, numbering, styles))] == [
        "Article I",
        "Section 1.01",
    ]


def test_tracked_changes_are_accepted():
    revised_runs = (
        f"{build_word_run('휴가는 ')}<w:del>{build_word_run('10')}</w:del>"
        f"<w:ins>{build_word_run('15')}</w:ins>{build_word_run('일이다.')}"
    )
    body = (
        build_word_paragraph(revised_runs, numbering=(1, 0))
        + build_word_paragraph(f"<w:del>{build_word_run('삭제된 항')}</w:del>", DELETED_PARAGRAPH_MARK, (1, 0))
        + build_word_paragraph(
            f"<w:moveFrom>{build_word_run('옮긴 ')}</w:moveFrom>{build_word_run('앞과 ')}",
            DELETED_PARAGRAPH_MARK,
            (1, 0),
        )
        + build_word_paragraph(
            f"<w:moveTo>{build_word_run('옮긴 ')}</w:moveTo>{build_word_run('뒤')}", numbering=(1, 0)
        )
        + build_word_table(["a", "b"], ["c", "d"], ["e", "f"]).replace("<w:tr>", "<w:tr><w:trPr><w:del/></w:trPr>", 1)
    )
    assert parse_lines(body, TWO_LEVEL_NUMBERING) == [
        "1) 휴가는 15일이다.",
        "2) 앞과 옮긴 뒤",
        "| c | d |",
        "| e | f |",
    ]


@pytest.mark.parametrize(
    "hidden_content",
    [
        build_word_run("x", "<w:vanish/>"),
        build_word_run("x", "<w:strike/>"),
        build_word_run("x", '<w:rStyle w:val="hidden"/>'),
        "<w:r><w:instrText>PAGEREF x</w:instrText></w:r>",
        '<w:r><w:commentReference w:id="1"/></w:r>',
        "<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr>"
        f"<w:sdtContent>{build_word_run('Click here')}</w:sdtContent></w:sdt>",
    ],
)
def test_hidden_content_is_ignored(hidden_content):
    styles = '<w:style w:styleId="hidden"><w:rPr><w:vanish/></w:rPr></w:style>'
    body = build_word_paragraph(build_word_run("visible", '<w:vanish w:val="0"/>') + hidden_content)
    assert parse_lines(
        body, styles=styles, comments=f'<w:comment w:id="1">{build_word_paragraph("x")}</w:comment>'
    ) == ["visible"]


def test_text_boxes_content_controls_and_notes_are_read_once():
    text_box = f"<w:drawing><w:txbxContent>{build_word_paragraph('상자')}</w:txbxContent></w:drawing>"
    alternate_content = (
        f"<mc:AlternateContent><mc:Choice>{text_box}</mc:Choice>"
        f"<mc:Fallback>{text_box}</mc:Fallback></mc:AlternateContent>"
    )
    note_references = '<w:footnoteReference w:id="2"/><w:endnoteReference w:id="2"/>'
    paragraph = build_word_paragraph(
        f"{build_word_run('15')}<w:r>{note_references}{alternate_content}</w:r>{build_word_run('일이다.')}"
    )
    assert parse_lines(
        f"<w:sdt><w:sdtContent>{paragraph}</w:sdtContent></w:sdt>",
        footnotes=f'<w:footnote w:id="2">{build_word_paragraph("제5조(병가) 참고")}</w:footnote>',
        endnotes=f'<w:endnote w:id="2">{build_word_paragraph("미주")}</w:endnote>',
    ) == ["15일이다.", "※ 제5조(병가) 참고", "※ 미주", "상자"]


def test_superscripts_and_fractions_do_not_merge_with_adjacent_digits():
    fraction = (
        "<m:oMath><m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath>"
    )
    body = build_word_paragraph(
        build_word_run("15") + build_word_run("1 ", '<w:vertAlign w:val="superscript"/>') + fraction
    )
    assert parse_lines(body) == ["15¹ (1)/(2)"]


def test_merged_cells_are_repeated_and_page_header_is_ignored():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "대외비"
    table = document.add_table(4, 3)
    for top_left, bottom_right, text in [
        ((0, 0), (1, 0), "직급"),
        ((0, 1), (0, 2), "숙박비"),
        ((2, 1), (3, 1), "실비"),
    ]:
        table.cell(*top_left).merge(table.cell(*bottom_right)).text = text
    for coordinate, text in {(1, 1): "국내", (1, 2): "해외", (2, 0): "부장", (2, 2): "$200", (3, 0): "사원"}.items():
        table.cell(*coordinate).text = text
    assert parse_text("a.docx", serialize_document(document)).split("\n") == [
        "| 직급 | 숙박비 국내 | 숙박비 해외 |",
        "| 부장 | 실비 | $200 |",
        "| 사원 | 실비 |  |",
    ]


def test_table_of_contents_is_ignored():
    styles = '<w:style w:styleId="10"><w:name w:val="toc 1"/></w:style>'
    body = build_word_paragraph("Leave 3", '<w:pStyle w:val="10"/>') + build_word_paragraph("제1조(목적) 정한다.")
    assert parse_provisions("a.docx", build_docx(body, styles=styles)) == [("제1조", "정한다.")]


def test_title_comes_from_body_and_not_metadata():
    document = docx.Document()
    document.core_properties.title = "Travel policy"
    for heading in ("Leave", "Pay"):
        document.add_heading(heading)
        document.add_paragraph("Ask first.")
    assert parse_document("rules.docx", serialize_document(document)).title == "rules"
    document.paragraphs[0].insert_paragraph_before("Handbook", "Title")
    parsed_document = parse_document("rules.docx", serialize_document(document))
    assert (parsed_document.title, [section.key for section in parsed_document.sections]) == (
        "Handbook",
        ["Handbook > Leave", "Handbook > Pay"],
    )


def test_title_and_headings_are_inferred_from_formatting():
    large_font, paragraph = (
        '<w:sz w:val="40"/>',
        build_word_paragraph("Ask your manager before you book anything at all."),
    )
    cover = build_word_paragraph("Form 7") + build_word_table(
        [
            build_word_paragraph(build_word_run("Staff", large_font))
            + build_word_paragraph(build_word_run("Guide", large_font))
        ]
    )
    body = cover + "".join(
        build_word_paragraph(build_word_run(heading, "<w:b/>")) + paragraph for heading in ("Leave", "Pay")
    )
    assert [key for key, _ in parse_provisions("a.docx", build_docx(body))][1:] == [
        "Staff Guide > Leave",
        "Staff Guide > Pay",
    ]


def test_bold_paragraph_does_not_split_article():
    body = (
        build_word_paragraph("제1조(여비) 다음과 같이 지급한다.")
        + (build_word_paragraph(build_word_run("국내", "<w:b/>")) + build_word_paragraph("실비로 한다.")) * 2
    )
    assert [key for key, _ in parse_provisions("a.docx", build_docx(body))] == ["제1조"]


def test_embedded_file_is_reported():
    assert "embedded" in parse_document("a.docx", build_docx(build_word_paragraph("a") + "<w:altChunk/>")).unread


def test_bullet_is_omitted_before_typed_number():
    body = "".join(build_word_paragraph(text, numbering=(1, 0)) for text in ("제1조(목적)", "① 정한다.", "참고"))
    assert parse_provisions("a.docx", build_docx(body, build_word_numbering(1, ("bullet", "●")))) == [
        ("제1조", "① 정한다.\n- 참고")
    ]
