"""Reads the visible main content of an HTML page."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from citewell.core.errors import UnreadableError
from citewell.core.messages import Message
from citewell.readers.blocks import Block, Content, Heading, Link, Paragraph
from citewell.readers.grid import Cell, convert_table, extract_lines
from citewell.text.normalization import normalize_text

MAX_NESTING_DEPTH = 200
MAX_TABLE_COLUMNS = 200
MAX_COLUMN_SPAN = 50

_HIDDEN_SELECTOR = (
    "script, style, template, noscript, iframe, svg, select, del, s, strike, [hidden], [aria-hidden=true]"
)
_BOILERPLATE_SELECTOR = (
    "nav, [role=navigation], [role=banner], [role=contentinfo], [role=search], a.headerlink, "
    ":is(header, footer, aside):not(:is(main, article, section, [role=main]) *):not(:has(h1))"
)
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
_BLOCK_TAGS = frozenset(
    "address article aside blockquote center dd details div dl dt figcaption figure footer form header hr li main "
    "ol p section summary ul".split()
)


def read_html(text: str) -> Content:
    page = LexborHTMLParser(text)
    _remove_nodes(page.css(_BOILERPLATE_SELECTOR))
    title_node = page.css_first("h1") or page.css_first("title")
    blocks = extract_blocks(page)
    return Content(
        blocks=blocks, title=normalize_text(title_node.text()) if title_node else "", links=extract_links(page)
    )


def extract_blocks(page: LexborHTMLParser) -> list[Block]:
    """Removes the hidden elements from `page` as a side effect."""
    _remove_nodes(page.css(_HIDDEN_SELECTOR))
    _remove_nodes([node for node in page.css("[style]") if _HIDDEN_STYLE.search(node.attributes["style"] or "")])
    root = page.css_first("main, [role=main]") or page.body
    return _collect_blocks(root, depth=0) if root else []


def extract_links(page: LexborHTMLParser) -> tuple[Link, ...]:
    links = (Link(normalize_text(node.text()), node.attributes["href"] or "") for node in page.css("a[href]"))
    return tuple(dict.fromkeys(link for link in links if link.text))


def _remove_nodes(nodes: list[LexborNode]) -> None:
    for node in reversed(nodes):  # children before their parents
        node.decompose()


def _collect_blocks(node: LexborNode, depth: int) -> list[Block]:
    collector = _BlockCollector()
    collector.visit_children(node, depth)
    collector.flush_paragraph()
    return collector.blocks


class _BlockCollector:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._line_fragments: list[list[str]] = [[]]
        self._list_marker = ""  # the prefix of the next paragraph

    def visit_children(self, parent: LexborNode, depth: int) -> None:
        if depth > MAX_NESTING_DEPTH:
            raise UnreadableError(Message("its markup is nested more than {limit} deep", limit=MAX_NESTING_DEPTH))
        item_number = _get_integer_attribute(parent, "start", default=1) - 1
        for node in parent.iter(include_text=True):
            tag = node.tag
            if node.is_text_node:
                self._line_fragments[-1].append(node.text())
            elif tag == "br":
                self._line_fragments.append([])
            elif tag in _HEADING_LEVELS:
                self._append_blocks(Heading(_HEADING_LEVELS[tag], _extract_text(node, depth)))
            elif tag == "pre":
                self._append_blocks(Paragraph(tuple(filter(None, map(normalize_text, node.text().splitlines())))))
            elif tag == "table":
                captions = [
                    Paragraph((_extract_text(child, depth),)) for child in node.iter() if child.tag == "caption"
                ]
                self._append_blocks(*captions, *convert_table(_extract_cells(node, depth)))
            elif tag in _BLOCK_TAGS:
                self.flush_paragraph()
                if tag == "li":
                    item_number = _get_integer_attribute(node, "value", default=item_number + 1)
                    self._list_marker += f"{item_number}. " if parent.tag == "ol" else "- "
                self.visit_children(node, depth + 1)
                self.flush_paragraph()
                if tag == "li" and self._list_marker:  # an empty item: Markdown parses "2026. 1. 1." as nested lists
                    self._append_blocks(Paragraph((self._list_marker.strip("- "),)))
            elif node.is_element_node:
                self.visit_children(node, depth + 1)

    def flush_paragraph(self) -> None:
        lines = [line for fragments in self._line_fragments if (line := normalize_text("".join(fragments)))]
        self._line_fragments = [[]]
        if lines:
            self.blocks.append(Paragraph((self._list_marker + lines[0], *lines[1:])))
            self._list_marker = ""

    def _append_blocks(self, *blocks: Block) -> None:
        self.flush_paragraph()
        self.blocks += blocks
        self._list_marker = ""


def _extract_cells(table: LexborNode, depth: int) -> Iterator[Cell]:
    next_free_rows: dict[int, int] = {}  # by column
    for row_index, row in enumerate(row for group in table.iter() for row in group.iter() if row.tag == "tr"):
        column = 0
        for node in (child for child in row.iter() if child.tag in ("td", "th")):
            while next_free_rows.get(column, 0) > row_index:
                column += 1
            if column >= MAX_TABLE_COLUMNS:
                raise UnreadableError(Message("it has a table more than {limit} columns wide", limit=MAX_TABLE_COLUMNS))
            height = _get_integer_attribute(node, "rowspan", default=1)
            width = max(1, min(_get_integer_attribute(node, "colspan", default=1), MAX_COLUMN_SPAN))
            next_free_rows |= dict.fromkeys(range(column, column + width), row_index + height)
            yield Cell(
                row=row_index, column=column, blocks=_collect_blocks(node, depth + 1), height=height, width=width
            )
            column += width


def _extract_text(node: LexborNode, depth: int) -> str:
    return " ".join(extract_lines(_collect_blocks(node, depth + 1)))


def _get_integer_attribute(node: LexborNode, name: str, *, default: int) -> int:
    value = (node.attributes.get(name) or "").strip()
    return int(value) if value.isdecimal() and len(value) < 10 else default
