"""The parser process and its wire format. It keeps its imports few, so that it starts quickly."""

import faulthandler
import json
import os
import signal
import sys
from dataclasses import fields
from datetime import date
from functools import cache
from queue import SimpleQueue
from threading import Thread
from typing import IO, TYPE_CHECKING, Any, get_args

from citewell.core.errors import UnreadableError
from citewell.core.messages import Translatable, dump_for_storage
from citewell.readers.blocks import Block, Content, Link
from citewell.readers.formats import parse_content, wrap_parser_errors

if TYPE_CHECKING:
    from pydantic import TypeAdapter

LENGTH_PREFIX_BYTES = 8

_BLOCK_TYPES = {block_type.__name__: block_type for block_type in get_args(Block)}


def write_frame(pipe: IO[bytes], payload: bytes) -> None:
    pipe.write(len(payload).to_bytes(LENGTH_PREFIX_BYTES))
    pipe.write(payload)
    pipe.flush()


def read_frame(pipe: IO[bytes]) -> bytes:
    """Raise EOFError if the pipe closes before the frame is complete."""
    prefix = pipe.read(LENGTH_PREFIX_BYTES)
    length = int.from_bytes(prefix)
    if len(prefix) < LENGTH_PREFIX_BYTES or len(payload := pipe.read(length)) < length:
        raise EOFError
    return payload


def decode_response(payload: bytes) -> Content:
    """Return the content that the worker parsed, or re-raise its UnreadableError."""
    response = json.loads(payload)
    if "error" in response:
        raise UnreadableError(_decode_message(response["error"]))
    return Content(
        blocks=[_BLOCK_TYPES[name](*map(_convert_to_tuples, values)) for name, *values in response["blocks"]],
        title=response["title"],
        dated=response["dated"] and date.fromisoformat(response["dated"]),
        unread=response["unread"] and _decode_message(response["unread"]),
        links=tuple(Link(text, address) for text, address in response["links"]),
    )


def _handle_request(suffix: str, data: bytes) -> bytes:
    try:
        with wrap_parser_errors():
            return _encode_content(parse_content(suffix, data))
    except UnreadableError as error:
        return json.dumps({"error": _encode_message(error.message)}).encode()


def _encode_content(content: Content) -> bytes:
    response = {
        "blocks": [
            [type(block).__name__, *(getattr(block, field.name) for field in fields(block))] for block in content.blocks
        ],
        "title": content.title,
        "dated": content.dated and content.dated.isoformat(),
        "unread": content.unread and _encode_message(content.unread),
        "links": [(link.text, link.address) for link in content.links],
    }
    return json.dumps(response).encode()


def _encode_message(message: str) -> str:
    return dump_for_storage(_get_message_adapter(), message).decode()


def _decode_message(encoded_message: str) -> str:
    return _get_message_adapter().validate_json(encoded_message)


@cache
def _get_message_adapter() -> TypeAdapter[str]:
    from pydantic import TypeAdapter  # slow to import, and most responses contain no message

    return TypeAdapter(Translatable)


def _convert_to_tuples(value: Any) -> Any:
    return tuple(map(_convert_to_tuples, value)) if isinstance(value, list) else value


def _enqueue_requests(pipe: IO[bytes], requests: SimpleQueue[tuple[str, bytes]]) -> None:
    """Exit the process when `pipe` closes, which happens however the parent terminates."""
    try:
        while True:
            requests.put((read_frame(pipe).decode(), read_frame(pipe)))
    finally:
        os._exit(0)


def main(timeout_seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    request_pipe, response_pipe = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for descriptor in (0, 1):  # a library that uses stdin or stdout must not corrupt the frames
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    requests: SimpleQueue[tuple[str, bytes]] = SimpleQueue()
    Thread(target=_enqueue_requests, args=(request_pipe, requests), daemon=True).start()
    while True:
        suffix, data = requests.get()
        # This watchdog also ends an orphaned process whose parser never releases the GIL.
        faulthandler.dump_traceback_later(2 * timeout_seconds, exit=True)
        response = _handle_request(suffix, data)
        faulthandler.cancel_dump_traceback_later()
        write_frame(response_pipe, response)


if __name__ == "__main__":
    main(float(sys.argv[1]))
