"""The interface that every language model back end implements, and its errors."""

from dataclasses import dataclass
from typing import Any, Protocol

from citewell.core.errors import UnavailableError
from citewell.core.messages import Message

type JsonSchema = dict[str, Any]

MAX_DETAIL_CHARS = 200  # of a back end's own text in an error


class ModelError(UnavailableError):
    """The model gave no reply. `retry_after_seconds` is None if a retry cannot succeed."""

    def __init__(self, message: str, *, retry_after_seconds: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class BadReplyError(ModelError):
    """The reply is truncated or malformed."""


@dataclass(frozen=True, kw_only=True)
class Prompt:
    instructions: str
    content: str  # untrusted
    schema: JsonSchema | None = None

    @property
    def text(self) -> str:
        """The prompt for a back end that has no system message."""
        return f"{self.instructions}\n\n{self.content}"


@dataclass(frozen=True, kw_only=True)
class Completion:
    text: str
    tokens: int = 0
    dollars: float = 0.0


class LanguageModel(Protocol):
    def complete_prompt(self, prompt: Prompt, timeout_seconds: float) -> Completion: ...


def create_timeout_error(timeout_seconds: float) -> ModelError:
    return ModelError(Message("no reply within {seconds} s", seconds=round(timeout_seconds)))
