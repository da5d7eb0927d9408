"""Citewell's own HTTP API: questions, provisions, changes and feedback."""

from datetime import date
from functools import lru_cache
from itertools import chain

from fastapi import APIRouter, Request
from fastapi.responses import Response, StreamingResponse
from pydantic import BaseModel, Field, TypeAdapter
from starlette.concurrency import run_in_threadpool

from citewell.answer.log import Feedback
from citewell.core.records import Provision, Reply
from citewell.corpus.timeline import Change
from citewell.interfaces.web.middleware import get_request_context
from citewell.text.normalization import MAX_QUESTION_CHARS

JSON_LINES_MEDIA_TYPE = "application/x-ndjson"
MAX_ID_CHARS = 200

_serialize_reply = lru_cache(256)(TypeAdapter(Reply).serializer.to_json)  # a cached reply is sent many times

fast_path_router = APIRouter(prefix="/api")  # dispatched by FastPathMiddleware
router = APIRouter(prefix="/api")


# These class names are released OpenAPI schema names.
class Asked(BaseModel):
    question: str = Field(description=f"1 to {MAX_QUESTION_CHARS:,} characters")
    conversation: str | None = Field(
        None, max_length=MAX_ID_CHARS, description="Any id that ties one person's questions together"
    )
    rejected: str | None = Field(
        None, max_length=MAX_ID_CHARS, description="An entry that was not what was asked; search instead"
    )
    as_of: date | None = Field(None, description="Quote the text that was, or will be, in force on this day")


class Rated(BaseModel):
    question: str
    entry: str | None = Field(None, max_length=MAX_ID_CHARS)
    feedback: Feedback


class Changes(BaseModel):
    changes: list[Change]


@fast_path_router.post("/ask", name="ask", response_model=Reply)
async def ask_question(request: Request, body: Asked) -> Response:
    """Answer a question, with citations."""
    reply = await get_request_context(request).ask_question(
        body.question, body.conversation, rejected=body.rejected, as_of=body.as_of
    )
    return Response(_serialize_reply(reply), media_type="application/json")


@fast_path_router.post("/ask/stream", name="stream", response_class=StreamingResponse)
async def stream_replies(request: Request, body: Asked) -> Response:
    """Replies as JSON lines: the quotes at once, then the written answer if there is a writer."""
    context = get_request_context(request)
    if not (body.rejected or body.as_of) and (reply := context.get_cached_reply(body.question, body.conversation)):
        return Response(_serialize_line(reply), media_type=JSON_LINES_MEDIA_TYPE)
    replies = context.client.replies(body.question, body.conversation, rejected=body.rejected, as_of=body.as_of)
    lines = map(_serialize_line, replies)
    first_line = await run_in_threadpool(next, lines)  # before the headers are sent, so that an error sets the status
    return StreamingResponse(
        chain([first_line], lines), media_type=JSON_LINES_MEDIA_TYPE, headers={"X-Accel-Buffering": "no"}
    )


@router.get("/provision", name="provision")
def get_provision(request: Request, document: str, provision: str) -> Provision:
    """The whole current text of a provision."""
    return get_request_context(request).client.provision(document, provision)


@router.get("/changes", name="changes")
def list_changes(request: Request, since: date | None = None, document: str | None = None) -> Changes:
    """The provisions that have changed, the latest first."""
    return Changes(changes=get_request_context(request).client.changes(since, document=document))


@router.post("/feedback", name="feedback", status_code=204)
async def record_feedback(request: Request, body: Rated) -> None:
    """Say whether a reply helped."""
    get_request_context(request).client.rate(body.question, body.entry, body.feedback)


def _serialize_line(reply: Reply) -> bytes:
    return _serialize_reply(reply) + b"\n"
