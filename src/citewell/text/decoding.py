"""Decodes users' documents, sheets and JSON Lines files."""

import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from citewell.core.errors import CitewellError, UnreadableError
from citewell.core.files import read_utf8
from citewell.core.messages import Message

ENCODINGS = ["utf_8", "utf_16", "cp949", "cp1252"]

_CODE_FENCE = re.compile(r"^```\w*$", re.MULTILINE)


def decode_text(data: bytes) -> str:
    """Decode a user's document or sheet from any of ENCODINGS, to NFC with LF line endings."""
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=ENCODINGS, threshold=1.5, preemptive_behaviour=False).best()
    if match is None:
        raise UnreadableError(Message("it is not text in UTF-8, UTF-16, CP949 or Windows-1252; save it as UTF-8"))
    text = str(match)
    if "\0" in text:
        raise UnreadableError(Message("it is not text: it has NUL characters"))
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")


def read_text(file: Path) -> str:
    """Read a user's sheet or glossary. For any other file, use `read_utf8`."""
    try:
        return decode_text(file.read_bytes())
    except (OSError, UnreadableError) as error:
        reason = error.strerror if isinstance(error, OSError) else error.message
        raise CitewellError(Message("{file} cannot be read: {reason}", file=file, reason=reason)) from error


def strip_code_fences(text: str) -> str:
    """Blank the Markdown fences that surround data copied from a chat. Line numbers are preserved."""
    return _CODE_FENCE.sub("", text)


def read_json_lines(file: Path) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """Yield each row of a UTF-8 file with its line number, or its 1-based position if the file is one JSON array.

    A row that is not a JSON object is yielded as None.
    """
    text = strip_code_fences(unicodedata.normalize("NFC", read_utf8(file)))
    array = _try_parse_json(text) if text.lstrip().startswith("[") else None
    lines = ((number, _try_parse_json(line)) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    for row_number, row in enumerate(array, 1) if isinstance(array, list) else lines:
        yield row_number, row if isinstance(row, dict) else None


def _try_parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return None
