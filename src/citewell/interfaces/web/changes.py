"""The page on which employees see what has changed in the rules."""

from urllib.parse import urlencode

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from citewell.answer.history_replies import CHANGES_PATH
from citewell.answer.rendering import format_address
from citewell.core.errors import CitewellError
from citewell.interfaces.web.errors import get_status_code
from citewell.interfaces.web.language import create_template_environment, negotiate_language
from citewell.interfaces.web.middleware import get_request_context
from citewell.text.diff import diff_words

PAGE_SIZE = 20  # each word diff takes quadratic time

router = APIRouter()


@router.get(CHANGES_PATH)
def render_changes_page(
    request: Request, since: str = "", document: str | None = None, provision: str | None = None, offset: int = 0
) -> HTMLResponse:
    """`since` is a string, because the form sends an empty one when no date is picked."""
    changes, problem, status_code, offset = [], None, 200, max(0, offset)
    try:
        changes = get_request_context(request).client.changes(since or None, document=document)
    except CitewellError as error:
        problem, status_code = error.message, get_status_code(error)
    changes = [change for change in changes if provision in (None, change.provision)]
    next_query = urlencode({**request.query_params, "offset": offset + PAGE_SIZE})
    page = (
        create_template_environment(__package__, negotiate_language(request))
        .get_template("changes.html")
        .render(
            changes=changes[offset : offset + PAGE_SIZE],
            next_url=f"{CHANGES_PATH}?{next_query}" if offset + PAGE_SIZE < len(changes) else None,
            is_filtered=document is not None,
            since="" if problem else since,
            problem=problem,
            diff_words=diff_words,
            format_address=format_address,
        )
    )
    return HTMLResponse(page, status_code)
