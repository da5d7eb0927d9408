"""The schemas of bank and golden rows, and translatable descriptions of their validation errors."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from citewell.core.messages import Message, join_messages
from citewell.text.normalization import MAX_QUESTION_CHARS, normalize_text

MAX_PHRASINGS = 100
MAX_ANSWER_CHARS = 10_000


def _normalize_line(text: str) -> str:
    if not (normalized := normalize_text(text)):
        raise ValueError(Message("it is empty"))
    return normalized


def _normalize_lines(text: str) -> str:
    _normalize_line(text)
    return "\n".join(map(normalize_text, text.strip().splitlines()))


def _coerce_integer(value: object) -> object:
    return str(value) if type(value) is int else value


Identifier = Annotated[str, BeforeValidator(_coerce_integer), AfterValidator(_normalize_line)]
Question = Annotated[str, Field(max_length=MAX_QUESTION_CHARS), AfterValidator(_normalize_line)]


class SourceRow(BaseModel):
    document: Identifier
    provision: Identifier | None = None
    quote: str | None = None
    revision: str | None = None
    fingerprint: str | None = None  # of the revision with its dependencies

    @model_validator(mode="after")
    def _check_locator(self) -> Self:
        if not (self.provision or self.quote):
            raise ValueError(Message("a source needs a quote or a provision"))
        return self


class BankRow(BaseModel):
    id: Identifier | None = None
    questions: list[Question] = Field(min_length=1, max_length=MAX_PHRASINGS)
    contrasts: list[Question] = Field([], max_length=MAX_PHRASINGS)
    answer: Annotated[str, Field(max_length=MAX_ANSWER_CHARS), AfterValidator(_normalize_lines)]
    sources: list[SourceRow] = []
    held: str | None = None


class LabelRow(BaseModel):
    question: Question
    entry: Identifier | None  # required, because an omitted label is not a verdict
    answerable: bool | None = None
    sources: list[SourceRow] = []

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.answerable is False and (self.entry or self.sources):
            raise ValueError(Message("a question that no document answers can have no entry and no source"))
        return self


def describe_validation_errors(errors: Iterable[Mapping[str, Any]]) -> Message:
    """Like `format_validation_errors`, with the same English text, but translatable."""
    return join_messages("; ", (_prefix_location(error["loc"], _describe_reason(error)) for error in errors))


def _describe_reason(error: Mapping[str, Any]) -> str:
    context = error.get("ctx", {})
    match error["type"]:
        case "value_error":
            return Message("Value error, {reason}", reason=context["error"].args[0])
        case "missing":
            return Message("Field required")
        case "too_short":
            return Message("List should have at least 1 item after validation, not 0")
        case "too_long":
            return Message(
                "List should have at most {limit} items after validation, not {count}",
                limit=context["max_length"],
                count=context["actual_length"],
            )
        case "string_too_long":
            return Message("String should have at most {limit} characters", limit=context["max_length"])
    prefix, _, type_name = error["msg"].partition("Input should be a valid ")
    return Message("Input should be a valid {type}", type=type_name) if not prefix else str(error["msg"])


def _prefix_location(location: tuple[str | int, ...], reason: str) -> str:
    field, *path = location or ("",)
    suffix = "".join(f".{segment}" for segment in path)
    match field:
        case "":
            return reason
        case "question":
            return Message("question: {reason}", reason=reason)
        case "questions":
            return Message("questions{path}: {reason}", path=suffix, reason=reason)
        case "contrasts":
            return Message("contrasts{path}: {reason}", path=suffix, reason=reason)
        case "answer":
            return Message("answer: {reason}", reason=reason)
        case "entry":
            return Message("entry: {reason}", reason=reason)
        case "answerable":
            return Message("answerable: {reason}", reason=reason)
        case "sources":
            return Message("sources{path}: {reason}", path=suffix, reason=reason)
    return join_messages(": ", [f"{field}{suffix}", reason])
