"""Scanned, garbled, protected and damaged PDFs, and fuzzed input."""

import random
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pdfs import INVISIBLE_RENDER_MODE, PdfBuilder, typeset_markdown
from reportlab.lib.pdfencrypt import StandardEncryption

from citewell.core.errors import UnreadableError
from citewell.core.messages import Message
from citewell.readers.documents import parse_document
from citewell.readers.pdf.faults import PageFault, describe_faults, detect_encoding_fault
from citewell.readers.pdf.reader import MAX_PAGES, read_pdf

ARTICLE_TEXT = "제1조(휴가) 회사는 사원에게 15일의 유급휴가를 준다."


def test_scan_with_a_stamp_is_rejected():
    with pytest.raises(UnreadableError, match=r"pages 1-2: scanned.*OCR"):
        read_pdf(
            PdfBuilder()
            .add_page_image()
            .add_text(72, 30, "Scanned by the copier")
            .end_page()
            .add_page_image()
            .to_bytes()
        )


def test_scan_with_an_ocr_layer_is_read():
    document = parse_document(
        "a.pdf", PdfBuilder().add_page_image().add_lines(ARTICLE_TEXT, render_mode=INVISIBLE_RENDER_MODE).to_bytes()
    )
    assert ([section.key for section in document.sections], document.unread) == (["제1조"], None)


def test_unread_page_is_reported_and_ends_the_previous_article():
    document = parse_document(
        "a.pdf",
        PdfBuilder()
        .add_lines(ARTICLE_TEXT)
        .end_page()
        .add_page_image()
        .end_page()
        .add_lines("② 수당은 없다.", "제9조(끝) 끝.")
        .to_bytes(),
    )
    assert document.unread.startswith("page 2: scanned")
    assert [(section.key, section.page) for section in document.sections] == [
        ("제1조", 1),
        ("Continued", 3),
        ("제9조", 3),
    ]


def test_fault_descriptions_group_pages_and_stay_translatable():
    description = describe_faults(
        {5: PageFault.DAMAGED, 1: PageFault.DAMAGED, 2: PageFault.DAMAGED, 3: PageFault.GARBLED}
    )
    assert description.startswith("pages 1-2, 5: damaged; ")
    assert ". page 3: garbled, " in description
    assert [type(part.parameters["reason"]) for part in description.parameters.values()] == [Message, Message]


def test_cover_image_and_blank_page_are_not_faults():
    assert (
        read_pdf(PdfBuilder().add_page_image("navy").end_page().end_page().add_lines(ARTICLE_TEXT).to_bytes()).unread
        is None
    )
    assert read_pdf(PdfBuilder().add_page_image().end_page().add_lines(ARTICLE_TEXT).to_bytes()).unread.startswith(
        "page 1: scanned"
    )


def test_font_without_a_unicode_mapping_is_rejected():
    data = PdfBuilder(pageCompression=0).add_lines(ARTICLE_TEXT).to_bytes()
    data = data.replace(b"/UniKS-UCS2-H", b"/Identity-H  ").replace(b"(Korea1)", b"(Secret)")
    with pytest.raises(UnreadableError, match=r"garbled.*export"):
        read_pdf(data)


@pytest.mark.parametrize(
    "text",
    [
        ARTICLE_TEXT.encode("cp949").decode("latin-1"),
        ARTICLE_TEXT.encode().decode("cp1252", "ignore"),
        "".join(chr(0xE000 + ord(character) % 999) for character in ARTICLE_TEXT),
        "".join(chr(0xAC00 + ord(character) * 101 % 11172) for character in ARTICLE_TEXT),
        '!"#$%&\'(#)*+,-$./0&1%2!3"4#',
    ],
)
def test_garbled_text_is_detected(text):
    assert detect_encoding_fault(text.replace(" ", "")) is PageFault.GARBLED


@pytest.mark.parametrize(
    "text", [ARTICLE_TEXT, "Lescongéspayésàl'étéprécédent", "$1,200$30%15%$4*", "第一條(目的)이規則은"]
)
def test_valid_text_has_no_encoding_fault(text):
    assert detect_encoding_fault(text) is None


def test_user_password_is_rejected_and_owner_password_is_accepted():
    with pytest.raises(UnreadableError, match="password-protected"):
        read_pdf(PdfBuilder(encrypt="secret").add_lines(ARTICLE_TEXT).to_bytes())
    assert parse_document(
        "a.pdf", PdfBuilder(encrypt=StandardEncryption("", "owner", canCopy=0)).add_lines(ARTICLE_TEXT).to_bytes()
    ).sections


def test_truncated_file_is_rejected():
    with pytest.raises(UnreadableError, match="damaged"):
        read_pdf(PdfBuilder().add_lines(ARTICLE_TEXT).to_bytes()[:400])


def test_page_count_over_the_limit_is_rejected():
    pdf = PdfBuilder()
    for _ in range(MAX_PAGES + 1):
        pdf.end_page()
    with pytest.raises(UnreadableError, match=r"2,001 pages.*2,000"):
        read_pdf(pdf.to_bytes())


@settings(deadline=None)
@given(st.integers(0, 10**6))
def test_random_layout_loses_no_word(seed):
    rng, pdf = random.Random(seed), PdfBuilder()
    positions = rng.sample([(x, y) for x in range(60, 500, 45) for y in range(170, 420, 14)], rng.randint(1, 150))
    for index, (x, y) in enumerate(positions):
        pdf.add_text(x, y, f"w{index}x", rng.choice([7, 10, 10, 12]), rng.choice(["Helvetica", "Times-Bold"]))
        if rng.random() < 0.2:
            pdf.add_cell(x - 3, y - 11, 45 * rng.randint(1, 3), 14 * rng.randint(1, 3))
    output = str(read_pdf(pdf.to_bytes()).blocks)
    assert [index for index in range(len(positions)) if f"w{index}x" not in output] == []


@settings(deadline=None, max_examples=40)
@given(st.integers(0, 10**6))
def test_corrupted_bytes_are_read_or_rejected(seed):
    rng, data = random.Random(seed), bytearray(typeset_markdown(f"# 규칙\n{ARTICLE_TEXT}"))
    for _ in range(5):
        data[rng.randrange(len(data))] = rng.randrange(256)
    with suppress(UnreadableError):
        assert isinstance(read_pdf(bytes(data)).blocks, list)
