"""Every format yields the same provisions, and unreadable files are refused with a reason."""

import csv
import io
import unicodedata

import docx
import pptx
import pytest
from hwpx.hwp5.cfb import CompoundFile, build_compound_file, read_all_streams
from hypothesis import given
from hypothesis import strategies as st
from office_files import (
    PNG_IMAGE,
    build_docx,
    build_hangul_file,
    build_hangul_paragraph,
    build_hangul_table,
    build_word_numbering,
    build_word_paragraph,
    build_word_table,
    build_xlsx,
    serialize_document,
    unzip_parts,
    zip_parts,
)

from citewell.core.errors import UnreadableError
from citewell.core.messages import Message
from citewell.readers.documents import check_file_type, parse_document
from citewell.readers.office import package
from citewell.text.normalization import compute_revision

# The list depth, the automatic number at that depth, and the text of section line.
LINES = [
    (0, "제1조", "(연차휴가)"),
    (1, "①", "직원에게 15일의 연차휴가를 준다."),
    (1, "②", "다음 사람은 제외한다."),
    (2, "1.", "수습 직원"),
    (3, "가.", "3개월 미만"),
    (3, "나.", "휴직 중"),
    (0, "제2조", "(출장비) 숙박비는 다음과 같다."),
    (1, "①", "한도는 1박 기준이다."),
]
NUMBERED_LINES = [f"{number} {text}" for _, number, text in LINES]
TABLE = [["직급", "숙박비"], ["부장", "120,000"], ["사원", "90,000"]]
ROWS = [["취업규칙"], *([line] for line in NUMBERED_LINES), *TABLE]


def render_markdown():
    table = ["|".join(row) for row in (TABLE[0], ["-", "-"], *TABLE[1:])]
    return "\n\n".join(["# 취업규칙", *NUMBERED_LINES, "\n".join(table)]).encode()


def render_html():
    table = "".join(f"<tr><td>{rank}<td>{limit}" for rank, limit in TABLE)
    return f"<h1>취업규칙</h1><p>{'<p>'.join(NUMBERED_LINES)}<table>{table}</table>".encode()


def render_docx(get_properties=lambda depth: ""):
    levels = ("decimal", "제%1조"), ("decimalEnclosedCircle", "%2"), ("decimal", "%3."), ("ganada", "%4.")
    lines = "".join(build_word_paragraph(text, get_properties(depth), (1, depth)) for depth, _, text in LINES)
    return build_docx(
        build_word_paragraph("취업규칙") + lines + build_word_table(*TABLE), build_word_numbering(1, *levels)
    )


def render_hangul(kind, first_shape_id):
    levels = ("DIGIT", "제^1조"), ("CIRCLED_DIGIT", "^2"), ("DIGIT", "^3."), ("HANGUL_SYLLABLE", "^4.")
    lines = "".join(build_hangul_paragraph(text, first_shape_id + depth) for depth, _, text in LINES)
    cells = [(row, column, text) for row, texts in enumerate(TABLE) for column, text in enumerate(texts)]
    return build_hangul_file(kind, build_hangul_paragraph("취업규칙") + lines + build_hangul_table(*cells), levels)


def render_csv(delimiter=",", encoding="utf-8"):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(ROWS)
    return text.getvalue().encode(encoding)


def render_pptx():
    presentation = pptx.Presentation()
    presentation.slides.add_slide(presentation.slide_layouts[0]).shapes.title.text = "취업규칙"
    for title, lines in (
        ("제1조(연차휴가)", NUMBERED_LINES[1:6]),
        ("제2조(출장비)", ["숙박비는 다음과 같다.", NUMBERED_LINES[7]]),
    ):
        slide = presentation.slides.add_slide(presentation.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, "\n".join(lines)
    table = slide.shapes.add_table(3, 2, 0, 0, 100, 100).table
    for cell, text in zip(table.iter_cells(), [text for row in TABLE for text in row], strict=True):
        cell.text = text
    return serialize_document(presentation)


def render_strict_docx():
    parts = unzip_parts(render_docx())
    transitional_namespace = b"schemas.openxmlformats.org/wordprocessingml/2006/"
    strict_namespace = b"purl.oclc.org/ooxml/wordprocessingml/"
    return zip_parts({name: part.replace(transitional_namespace, strict_namespace) for name, part in parts.items()})


def render_nfd_docx():
    parts = unzip_parts(render_docx())
    return zip_parts(parts | {"word/document.xml": unicodedata.normalize("NFD", parts["word/document.xml"].decode())})


RENDERERS = {
    "a.html": render_html,
    "a.DOCX": render_docx,
    "outline.docx": lambda: render_docx(lambda depth: f'<w:outlineLvl w:val="{depth}"/>'),
    "strict.docx": render_strict_docx,
    "nfd.docx": render_nfd_docx,
    "a.hwpx": lambda: render_hangul("hwpx", 20),
    "a.HWP": lambda: render_hangul("hwp", 20),
    "outline.hwpx": lambda: render_hangul("hwpx", 30),
    "outline.hwp": lambda: render_hangul("hwp", 30),
    "really_hwpx.hwp": lambda: render_hangul("hwpx", 20),
    "a.xlsx": lambda: build_xlsx(ROWS),
    "a.csv": render_csv,
    "cp949.csv": lambda: render_csv(";", "cp949"),
    "utf16.tsv": lambda: render_csv("\t", "utf-16"),
    "a.pptx": render_pptx,
}


def parse_title_and_revisions(name, data):
    document = parse_document(name, data)
    return document.title, [
        (section.key, section.title, compute_revision(section.title, section.text)) for section in document.sections
    ]


@pytest.mark.parametrize("name", RENDERERS)
def test_every_format_yields_the_same_provisions(name):
    title, provisions = parse_title_and_revisions(name, RENDERERS[name]())
    assert (title, provisions) == parse_title_and_revisions("a.md", render_markdown())
    assert [provision[:2] for provision in provisions] == [("제1조", "연차휴가"), ("제2조", "출장비")]


def build_hwp_with_flag(bit):
    streams = dict(read_all_streams(CompoundFile(build_hangul_file("hwp", ""))))
    header = bytearray(streams["FileHeader"])
    header[36] |= 1 << bit
    return build_compound_file((streams | {"FileHeader": bytes(header)}).items())


def build_encrypted_hwpx():
    return zip_parts(
        unzip_parts(build_hangul_file("hwpx", ""))
        | {"META-INF/manifest.xml": "<manifest><encryption-data/></manifest>"}
    )


def build_scanned_docx():
    document = docx.Document()
    document.add_picture(io.BytesIO(PNG_IMAGE))
    return serialize_document(document)


def build_scanned_pptx():
    presentation = pptx.Presentation()
    presentation.slides.add_slide(presentation.slide_layouts[6]).shapes.add_picture(io.BytesIO(PNG_IMAGE), 0, 0)
    return serialize_document(presentation)


def build_scanned_xlsx():
    return build_xlsx([], lambda _, sheet: sheet.insert_image(0, 0, "a.png", {"image_data": io.BytesIO(PNG_IMAGE)}))


def build_compound_stub(stream):
    return build_compound_file([(stream, b"x")])


@pytest.mark.parametrize(
    ("name", "build_file", "reason"),
    [
        ("a.hwp", lambda: build_hwp_with_flag(1), "password-protected; ask for"),
        ("a.hwp", lambda: build_hwp_with_flag(2), "배포용"),
        ("a.hwp", lambda: build_hwp_with_flag(4), "DRM"),
        ("a.hwpx", build_encrypted_hwpx, "password-protected"),
        ("a.hwp", lambda: b"HWP Document File V3.00 \x1a", "HWP 3.*save it as .hwpx"),
        ("a.hwp", lambda: b'<?xml version="1.0"?><HWPML/>', "HWPML.*save it as .hwpx"),
        ("a.docx", lambda: build_compound_stub("EncryptedPackage"), "password-protected"),
        ("a.docx", lambda: build_compound_stub("WordDocument"), "old Word file.*save it as .docx"),
        ("a.xlsx", lambda: build_compound_stub("Workbook"), "old Excel file"),
        ("a.docx", lambda: build_xlsx(TABLE), "really a .xlsx file; rename"),
        ("a.txt", render_docx, "really a .docx file"),
        ("a.docx", lambda: b"%PDF-1.7", "really a .pdf file"),
        ("a.xlsx", lambda: b"<html><table>", "really a web page"),
        ("a.docx", lambda: b"SCDSA004" + bytes(99), "DRM"),
        ("a.docx", lambda: b"", "empty"),
        ("a.docx", lambda: render_docx()[:2000], "damaged"),
        ("a.hwp", lambda: build_hangul_file("hwp", "")[:2000], "damaged"),
        ("a.docx", lambda: build_docx("<w:p>"), "damaged"),
        ("a.docx", build_scanned_docx, "pictures but no text"),
        ("a.pptx", build_scanned_pptx, "pictures but no text"),
        ("a.xlsx", build_scanned_xlsx, "pictures but no text"),
        (
            "a.hwpx",
            lambda: build_hangul_file("hwpx", build_hangul_paragraph("", objects="<hp:pic/>")),
            "pictures but no text",
        ),
        ("a.csv", lambda: b'a,b\n1,"2\n3,4\n', "line 2 has an unmatched"),
        ("a.csv", lambda: b"rank,limit\nhead,120,000\nstaff,90,000\n", "line 2 has more cells"),
    ],
)
def test_refusal_names_the_cause(name, build_file, reason):
    with pytest.raises(UnreadableError, match=reason):
        parse_document(name, build_file())


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("a.DOC", "as .docx"), ("a.xls", "as .xlsx"), ("a.ppt", "as .pptx"), ("a.zip", "unpack"), ("a", "not supported")],
)
def test_unsupported_type_is_refused_with_a_remedy(name, remedy):
    with pytest.raises(UnreadableError, match=remedy) as raised:
        check_file_type(name)
    assert isinstance(raised.value.message, Message)


@pytest.mark.parametrize("name", ["a.DOCX", "a.HWP", "a.hwpx", "a.xlsx", "a.pptx"])
def test_file_over_the_decompression_limit_is_refused(name, monkeypatch):
    monkeypatch.setattr(package, "MAX_UNCOMPRESSED_BYTES", 2500)
    with pytest.raises(UnreadableError, match="unpacks to more than"):
        parse_document(name, RENDERERS[name]())


def test_external_xml_entities_are_not_resolved(tmp_path):
    (tmp_path / "secret").write_text("leaked")
    parts = unzip_parts(build_docx(build_word_paragraph("a&secret;")))
    declaration = f'<!DOCTYPE d [<!ENTITY secret SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    parts["word/document.xml"] = declaration.encode() + parts["word/document.xml"]
    assert [section.text for section in parse_document("a.docx", zip_parts(parts)).sections] == ["a"]


COMPLETE_FILES = {name: RENDERERS[name]() for name in ("a.DOCX", "a.HWP", "a.hwpx", "a.xlsx")}


@given(st.sampled_from(sorted(COMPLETE_FILES)), st.floats(0, 1))
def test_truncated_file_is_refused_or_parsed_completely(name, fraction):
    data = COMPLETE_FILES[name]
    try:
        actual = parse_title_and_revisions(name, data[: int(len(data) * fraction)])
    except UnreadableError:
        return
    assert actual == parse_title_and_revisions(name, data)
