"""Tests the PPTX reader."""

import io

import pptx
from lxml import etree
from office_files import PNG_IMAGE, parse_provisions, serialize_document

from citewell.readers.blocks import Page
from citewell.readers.office.slides import read_slides


def add_slide(presentation, title, text):
    slide = presentation.slides.add_slide(presentation.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = title, text
    return slide


def test_each_visible_slide_title_starts_a_provision():
    presentation = pptx.Presentation()
    add_slide(presentation, "Leave", "15 days").notes_slide.notes_text_frame.text = "Do not mention the cut"
    add_slide(presentation, "Draft", "10 days").element.set("show", "0")
    slide = add_slide(presentation, "Leave", "Ask first")
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    hidden_shape = slide.shapes.add_textbox(0, 0, 9, 9)
    hidden_shape.text = "Old"
    hidden_shape.element[0][0].set("hidden", "1")
    shapes = presentation.slides.add_slide(presentation.slide_layouts[6]).shapes
    shapes.add_textbox(0, 500, 9, 9).text = "Monthly"
    shapes.add_textbox(0, 0, 9, 9).text = "Pay"
    presentation.slides.add_slide(presentation.slide_layouts[6]).shapes.add_picture(io.BytesIO(PNG_IMAGE), 0, 0)

    assert parse_provisions("a.pptx", serialize_document(presentation)) == [
        ("Leave", "15 days\nAsk first\nGrouped"),
        ("Pay", "Monthly"),
    ]
    content = read_slides(serialize_document(presentation))
    assert [block.number for block in content.blocks if isinstance(block, Page)] == [1, 3, 4, 5]
    assert "(5)" in content.unread


def test_autonumbering_restarts_nested_levels():
    presentation = pptx.Presentation()
    paragraphs = add_slide(presentation, "Steps", "a\nb\nc\nd").placeholders[1].text_frame.paragraphs
    for paragraph, depth in zip(paragraphs, (0, 1, 0, 1), strict=True):
        paragraph.level = depth
        properties = paragraph._p.get_or_add_pPr()
        scheme = ("arabicPeriod", "romanLcParenBoth")[depth]
        etree.SubElement(properties, properties.tag.replace("pPr", "buAutoNum"), type=scheme)
    assert parse_provisions("a.pptx", serialize_document(presentation)) == [("Steps", "1. a\n(i) b\n2. c\n(i) d")]
