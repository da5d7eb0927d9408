"""Renders the console's templates in the curator's language, with pagination."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import ceil

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment

from citewell.core.messages import Language, Message, translate
from citewell.interfaces.web.language import create_template_environment, negotiate_language
from citewell.text.diff import diff_lines, diff_words

PAGE_SIZE = 50


@dataclass(frozen=True, kw_only=True)
class Page[Row]:
    rows: Sequence[Row]
    total_row_count: int
    number: int  # starts at 1
    page_count: int


def paginate_rows[Row](rows: Sequence[Row], page_number: int) -> Page[Row]:
    """`page_number` is clamped to the pages that exist."""
    page_count = max(1, ceil(len(rows) / PAGE_SIZE))
    page_number = min(max(1, page_number), page_count)
    start = (page_number - 1) * PAGE_SIZE
    return Page(
        rows=rows[start : start + PAGE_SIZE], total_row_count=len(rows), number=page_number, page_count=page_count
    )


def render_template(request: Request, name: str, /, *, status_code: int = 200, **context: object) -> HTMLResponse:
    template = _get_environment(negotiate_language(request)).get_template(f"{name}.html")
    return HTMLResponse(template.render(request=request, **context), status_code)


def translate_reason(reason: str, language: Language) -> str:
    """A plain string, such as an operating system's error, is quoted, because the curator may have to pass it on."""
    if not isinstance(reason, Message) and language != "en":
        reason = Message("Untranslated reason: {reason}", reason=reason)
    return translate(reason, language)


@cache
def _get_environment(language: Language) -> Environment:
    environment = create_template_environment(__package__, language)
    environment.globals |= {"diff_lines": diff_lines, "diff_words": diff_words}
    environment.filters |= {
        "translate_reason": partial(translate_reason, language=language),
        "format_count": "{:,}".format,
        "format_percent": "{:.0%}".format,
    }
    return environment
