"""OpenAI's chat completions API, including the task prompts that a chat front end sends on its own behalf."""

import json
import re
import time
from collections.abc import Sequence
from datetime import date
from secrets import token_hex
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel
from pydantic_core import to_json

from citewell.answer.conversation import is_follow_up
from citewell.answer.rendering import create_url_formatter, format_reply
from citewell.core import messages
from citewell.core.errors import CitewellError, NotFoundError
from citewell.interfaces.web.middleware import get_request_context
from citewell.text.normalization import MAX_QUESTION_CHARS, detect_language, normalize_text

MODEL_NAME = "citewell"
MAX_CONTEXT_QUESTIONS = 3
MAX_TITLE_CHARS = 50

_MODEL = {"id": MODEL_NAME, "object": "model", "created": 0, "owned_by": MODEL_NAME}
_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}

_MARKUP_PATTERN = re.compile(r"\\.|<(?=[A-Za-z/!?])|\][(:]")  # the first alternative skips existing escapes
_MARKUP_ESCAPES = {"<": r"\<", "](": r"]\(", "]:": r"]\:"}

# Each of Open WebUI's task prompts requests a JSON object with one key: "title", or one of these.
_EMPTY_TASK_RESULTS = {"follow_ups": [], "tags": [], "queries": [], "text": "", "prompt": ""}
_TASK_KEY_PATTERN = re.compile(rf'\{{\s*"(title|{"|".join(_EMPTY_TASK_RESULTS)})"\s*:')
_USER_TURN_PATTERN = re.compile(r"^USER: (.+)", re.MULTILINE)
_ATTACHMENTS_UNSUPPORTED = messages.Message(
    "I answer from the organisation's documents only. Ask again without attachments or web search."
)

fast_path_router = APIRouter(prefix="/v1")  # dispatched by FastPathMiddleware
router = APIRouter(prefix="/v1")


# These class names are released OpenAPI schema names.
class Part(BaseModel):
    text: str | None = None  # None for an image or a file


class Message(BaseModel):
    role: str
    content: str | list[Part] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.text)
        return self.content or ""


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Chat(BaseModel):
    """Other fields, the model's name among them, are ignored."""

    messages: list[Message]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    as_of: date | None = None  # Citewell's own field


@fast_path_router.post("/chat/completions", name="complete")
async def create_completion(request: Request, body: Chat) -> Response:
    """Answer the last user message. A stream, too, holds nothing but the final reply."""
    if not (questions := [message.text for message in body.messages if message.role == "user"]):
        raise CitewellError("No message has the role `user`")
    *previous_questions, question = questions
    system_prompt = body.messages[0].text if body.messages[0].role == "system" else ""
    if (text := _answer_frontend_task(system_prompt, question)) is None:
        conversation, earlier = request.headers.get("x-openwebui-chat-id"), _join_follow_up_chain(previous_questions)
        reply = await get_request_context(request).ask_question(
            question, conversation, earlier=earlier, as_of=body.as_of
        )
        text = escape_markdown(
            format_reply(reply, detect_language(question), create_url_formatter(str(request.base_url)))
        )

    envelope = {"id": f"chatcmpl-{token_hex(12)}", "created": int(time.time()), "model": MODEL_NAME}
    message = {"role": "assistant", "content": text}
    if body.stream:
        include_usage = bool(body.stream_options and body.stream_options.include_usage)
        return _create_event_stream(envelope, message, include_usage=include_usage)
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    completion = envelope | {"object": "chat.completion", "choices": choices, "usage": _USAGE}
    return Response(to_json(completion), media_type="application/json")


@router.get("/models", name="models")
async def list_models() -> dict[str, Any]:
    return {"object": "list", "data": [_MODEL]}


@router.get("/models/{name}", name="model")
async def get_model(name: str) -> dict[str, Any]:
    if name != MODEL_NAME:
        raise NotFoundError(f"The only model is {MODEL_NAME}")
    return _MODEL


def escape_markdown(text: str) -> str:
    """Front ends render Markdown, where a document's text must not become an image, a disguised link or HTML."""
    return _MARKUP_PATTERN.sub(lambda match: _MARKUP_ESCAPES.get(match[0], match[0]), text)


def _answer_frontend_task(system_prompt: str, prompt: str) -> str | None:
    """Answer a front end's own prompt, such as a request for a chat title. Return None for a user's question."""
    task, history_tag, history = prompt.partition("<chat_history>")
    if system_prompt.startswith("Available Tools:"):
        return json.dumps({"tool_calls": []})
    if task.startswith("Your task is to reflect the speaker's likely facial expression"):
        return "🙂"
    if not history_tag and not task.lstrip().startswith("### Task:"):
        return None
    if "</context>" in task:
        return messages.translate(_ATTACHMENTS_UNSUPPORTED, detect_language(prompt))
    key = match[1] if (match := _TASK_KEY_PATTERN.search(task)) else "title"
    first_question = match[1] if (match := _USER_TURN_PATTERN.search(history)) else "Citewell"
    result = _EMPTY_TASK_RESULTS.get(key, normalize_text(first_question)[:MAX_TITLE_CHARS])
    return json.dumps({key: result}, ensure_ascii=False)


def _join_follow_up_chain(questions: Sequence[str]) -> str | None:
    """Join the trailing questions, back to the last standalone one."""
    chain: list[str] = []
    for question in reversed(questions[-MAX_CONTEXT_QUESTIONS:]):
        chain.insert(0, question[-MAX_QUESTION_CHARS:])
        if not is_follow_up(chain[0]):
            break
    return " ".join(chain) or None


def _create_event_stream(envelope: dict[str, Any], message: dict[str, str], *, include_usage: bool) -> Response:
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
    ]
    if include_usage:
        chunks.append({"choices": [], "usage": _USAGE})
    events = [*(to_json(envelope | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks), b"[DONE]"]
    return Response(b"".join(b"data: %s\n\n" % event for event in events), media_type="text/event-stream")
