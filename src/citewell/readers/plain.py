"""Reads plain text."""

import re

from citewell.readers.blocks import Block, Content, Heading, Paragraph
from citewell.text.normalization import normalize_text

_UNDERLINE = re.compile(r"={3,}|-{3,}")
_UPPERCASE_HEADING = re.compile(r"[A-Z][A-Z ,&/'-]{3,60}")


def read_plain_text(text: str) -> Content:
    """The first line of a paragraph is a heading if it is underlined or in upper case."""
    blocks: list[Block] = []
    for paragraph in "\n".join(map(normalize_text, text.splitlines())).split("\n\n"):
        lines = [line for line in paragraph.split("\n") if line]
        if len(lines) > 1 and _UNDERLINE.fullmatch(lines[1]):
            blocks.append(Heading(1 if "=" in lines[1] else 2, lines.pop(0)))
        elif lines and _UPPERCASE_HEADING.fullmatch(lines[0]):
            blocks.append(Heading(2, lines.pop(0)))
        blocks.append(Paragraph(tuple(line for line in lines if not _UNDERLINE.fullmatch(line))))
    return Content(blocks=blocks)
