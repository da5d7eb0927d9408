"""Builds test PDFs with the standard fonts, so that no font has to be installed."""

import re
from io import BytesIO

from PIL import Image, ImageDraw
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.pdfmetrics import registerFont, stringWidth
from reportlab.pdfgen.canvas import Canvas

KOREAN_FONT = "HYSMyeongJo-Medium"
PAGE_WIDTH_POINTS = 595
PAGE_HEIGHT_POINTS = 842
MARGIN_POINTS = 72
GUTTER_POINTS = 20
INVISIBLE_RENDER_MODE = 3

registerFont(UnicodeCIDFont(KOREAN_FONT))


class PdfBuilder:
    """A fluent builder. Coordinates are in points from the top left corner; those of `canvas` are from the bottom."""

    def __init__(self, page_width=PAGE_WIDTH_POINTS, **canvas_options):
        self._buffer = BytesIO()
        self.canvas = Canvas(self._buffer, (page_width, PAGE_HEIGHT_POINTS), **canvas_options)

    def add_text(self, x, y, text, font_size=10, font=KOREAN_FONT, render_mode=0):
        self.canvas.saveState()
        self.canvas.setFont(font, font_size)
        self.canvas.drawString(x, PAGE_HEIGHT_POINTS - y, text, mode=render_mode)
        self.canvas.restoreState()
        return self

    def add_lines(self, *lines, x=MARGIN_POINTS, y=100, **style):
        for index, line in enumerate(lines):
            self.add_text(x, y + 15 * index, line, **style)
        return self

    def add_horizontal_stroke(self, left, right, y):
        self.canvas.line(left, PAGE_HEIGHT_POINTS - y, right, PAGE_HEIGHT_POINTS - y)
        return self

    def add_rectangle(self, x, y, width, height, **paint_options):
        self.canvas.rect(x, PAGE_HEIGHT_POINTS - y - height, width, height, **paint_options)
        return self

    def add_cell(self, x, y, width, height, *lines):
        return self.add_rectangle(x, y, width, height).add_lines(*lines, x=x + 4, y=y + 14)

    def add_table(self, rows, y=130, column_width=110):
        for row_index, row in enumerate(rows):
            for column_index, text in enumerate(row):
                self.add_cell(MARGIN_POINTS + column_index * column_width, y + 20 * row_index, column_width, 20, text)
        return self

    def add_page_image(self, background="white"):
        image = Image.new("RGB", (200, 280), background)
        ImageDraw.Draw(image).text((20, 20), "Scanned rules\n" * 12, fill="black")
        self.canvas.drawImage(ImageReader(image), 0, 0, PAGE_WIDTH_POINTS, PAGE_HEIGHT_POINTS)
        return self

    def end_page(self):
        self.canvas.showPage()
        return self

    def to_bytes(self):
        self.canvas.save()
        return self._buffer.getvalue()


def wrap_text(text, width, font_size=10, *, break_words=False):
    lines = [""]
    for token in re.findall(r"[가-힣][.,)]* ?|[^가-힣 ]+ ?" if break_words else r"\S+ ?", text):
        if lines[-1] and stringWidth(lines[-1] + token.rstrip(), KOREAN_FONT, font_size) > width:
            lines.append("")
        lines[-1] += token
    return lines


def typeset_markdown(
    markdown,
    *,
    page_width=PAGE_WIDTH_POINTS,
    column_count=1,
    column_height=680,
    break_words=False,
    keep_trailing_spaces=False,
):
    """Lay out headings and single-line paragraphs, with a running header and page numbers."""
    pdf = PdfBuilder(page_width)
    column_width = (page_width - 2 * MARGIN_POINTS - GUTTER_POINTS * (column_count - 1)) / column_count
    y, column_index = 90, 0

    def add_header_and_footer():
        pdf.add_text(MARGIN_POINTS, 40, "한빛 사규집", font_size=8)
        pdf.add_text(page_width / 2, 810, f"- {column_index // column_count + 1} -", font_size=8)

    add_header_and_footer()
    for paragraph in filter(None, markdown.splitlines()):
        heading_marker, text = re.match(r"(#*) ?(.*)", paragraph).groups()
        font_size = 18 - 2 * len(heading_marker) if heading_marker else 10
        for line in wrap_text(text, column_width, font_size, break_words=break_words):
            if y > 90 + column_height:
                y, column_index = 90, column_index + 1
                if column_index % column_count == 0:
                    pdf.end_page()
                    add_header_and_footer()
            x = MARGIN_POINTS + column_index % column_count * (column_width + GUTTER_POINTS)
            pdf.add_text(x, y, line if keep_trailing_spaces else line.rstrip(), font_size)
            y += 1.5 * font_size
    return pdf.to_bytes()
