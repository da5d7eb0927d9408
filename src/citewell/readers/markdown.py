"""Reads Markdown by rendering it to HTML, and takes the title and date from its front matter."""

import re

import yaml
from frontmatter.default_handlers import YAMLHandler
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from selectolax.lexbor import LexborHTMLParser

from citewell.core.errors import UnreadableError
from citewell.core.messages import Message
from citewell.readers.blocks import Content
from citewell.readers.html import extract_blocks, extract_links
from citewell.text.dates import find_dates
from citewell.text.normalization import normalize_text

MAX_TOKEN_DEPTH = 60
MAX_LIST_DEPTH = MAX_TOKEN_DEPTH // 2 - 2  # a list and its item are two levels of tokens

_FRONT_MATTER_HANDLER = YAMLHandler(fm_boundary=re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE))
# The handler alone would also discard prose between two horizontal rules, so a key or the end must come first.
_FRONT_MATTER_START = re.compile(r"\s*---[ \t]*\n(?:(?:#.*\n)*[\w\"'][^:\n]{0,60}:|(?:---|\.\.\.)[ \t]*(?:\n|\Z))")
_TITLE_FIELDS = ("title", "제목")
_DATE_FIELDS = ("시행일자", "시행일", "개정일자", "개정일", "effective", "updated", "last_modified_at", "date")

_TEMPLATE_LINE = re.compile(r"^[ \t]*\{%[^%]*%\}[ \t]*$", re.MULTILINE)
_TEMPLATE_LINK = re.compile(r"\]\(\{[%{](?:[^\n{}\"']*[\"']([\w/#.-]+)[\"'])?[^\n{}]*[%}]\}")
_TEMPLATE_TAG = re.compile(r"\{%[^%\"]*(?:\"([^%\"]*)\"[^%]*)?%\}")
_PLACEHOLDER_START = re.compile(r"<(?=[A-Z][a-z]+(?: [A-Za-z]+)*>)")
_MULTIPLICATION_SIGN = re.compile(r"(?<=[\d가-힣])\*(?=\d)")
_BOLD_BEFORE_PARTICLE = re.compile(r"\*\*([^*\n]{1,200})\*\*(?=[가-힣])")


def read_markdown(text: str) -> Content:
    metadata, body = _split_front_matter(text)
    page = LexborHTMLParser(_RENDERER.render(_escape_ambiguous_markup(_strip_template_tags(body))))
    title = next((metadata[name] for name in _TITLE_FIELDS if metadata.get(name)), "")
    dated = next((day for name in _DATE_FIELDS for day in find_dates(metadata.get(name, ""))), None)
    return Content(blocks=extract_blocks(page), title=normalize_text(title), dated=dated, links=extract_links(page))


def _split_front_matter(text: str) -> tuple[dict[str, str], str]:
    """Return the front matter's string fields by lower-case name, and the body."""
    if not _FRONT_MATTER_START.match(text):
        return {}, text
    try:
        front_matter, body = _FRONT_MATTER_HANDLER.split(text.lstrip())
    except ValueError:  # no closing delimiter
        return {}, text
    try:
        metadata = _FRONT_MATTER_HANDLER.load(front_matter, Loader=yaml.BaseLoader)  # only strings, lists and dicts
    except yaml.YAMLError, RecursionError:
        return {}, body  # invalid metadata must not make the rules unavailable
    items = metadata.items() if isinstance(metadata, dict) else ()
    return {name.lower(): value for name, value in items if isinstance(value, str)}, body


def _strip_template_tags(text: str) -> str:
    """Remove a site generator's tags. An inline tag's quoted argument is part of the sentence, so it stays."""
    text = _TEMPLATE_LINE.sub("", text)
    text = _TEMPLATE_LINK.sub(lambda match: f"]({match[1] or '#'}", text)
    return _TEMPLATE_TAG.sub(r"\1", text)


def _escape_ambiguous_markup(text: str) -> str:
    text = _PLACEHOLDER_START.sub("&lt;", text)  # "<Your name>" would parse as an HTML tag
    text = _BOLD_BEFORE_PARTICLE.sub(r"<b>\1</b>", text)  # "**(휴가)**에" would keep its asterisks
    return _MULTIPLICATION_SIGN.sub("&ast;", text)  # "4*8 … 5*8" would parse as emphasis and read "48"


def _check_nesting_depth(state: StateCore) -> None:
    """The parser silently drops text that is nested deeper than `maxNesting`."""
    if any(token.level >= MAX_TOKEN_DEPTH - 2 for token in state.tokens):
        raise UnreadableError(
            Message("its lists or quotations are nested more than {limit} deep", limit=MAX_LIST_DEPTH)
        )


def _preserve_item_numbers(state: StateCore) -> None:
    """Rules cite an item by its typed number, even after a gap. Only a repeated number (1. 1. 1.) is incremented."""
    previous_numbers: dict[int, str] = {}  # by token level
    for token in state.tokens:
        if token.type == "ordered_list_open":
            previous_numbers.pop(token.level + 1, None)
        elif token.type == "list_item_open" and token.info:
            if previous_numbers.get(token.level) != token.info:
                token.attrs["value"] = token.info
            previous_numbers[token.level] = token.info


def _create_renderer() -> MarkdownIt:
    renderer = MarkdownIt("commonmark", {"breaks": True, "maxNesting": MAX_TOKEN_DEPTH})
    renderer.enable(["table", "strikethrough"])
    renderer.disable("code")  # indentation in rules is layout, never a code block
    renderer.core.ruler.push("nesting_depth", _check_nesting_depth)
    renderer.core.ruler.push("item_numbers", _preserve_item_numbers)
    return renderer


_RENDERER = _create_renderer()
