"""Translatable text. One gettext catalogue, in `citewell/locale`, serves every interface."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

if TYPE_CHECKING:  # imported on use, so that a parser's worker process starts quickly
    from pydantic import SerializationInfo, TypeAdapter
    from pydantic_core import CoreSchema

Language = Literal["ko", "en"]
LANGUAGES: tuple[Language, ...] = get_args(Language)

_STORAGE_CONTEXT = {"is_stored": True}
_adapters: dict[object, TypeAdapter[Any]] = {}


class Message(str):
    """English text that keeps its catalogue id and parameters, so that an interface can translate it later.

    `template` is a string literal in `str.format` syntax. A parameter may itself be a Message.
    """

    template: str
    parameters: dict[str, str | int | float]

    def __new__(cls, template: str, /, **parameters: object) -> Self:
        values = {
            name: value if isinstance(value, str | int | float) else str(value) for name, value in parameters.items()
        }
        message = super().__new__(cls, template.format(**values))
        message.template, message.parameters = template, values
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        return (self.template,), self.parameters


def join_messages(separator: str, messages: Iterable[str]) -> Message:
    """Like `separator.join`, but each part stays translatable."""
    parts = {f"part{index}": message for index, message in enumerate(messages)}
    template = separator.join(f"{{{name}}}" for name in parts)
    return Message(template, **parts)


def translate(text: str, language: Language) -> str:
    """Render a Message in `language`. Any other string is returned unchanged."""
    if not isinstance(text, Message):
        return text
    parameters = {
        name: translate(value, language) if isinstance(value, str) else value for name, value in text.parameters.items()
    }
    return load_catalogue(language).get(text.template, text.template).format(**parameters)


@cache
def load_catalogue(language: Language) -> dict[str, str]:
    """Map message ids to translations. The English catalogue rewords technical messages for the console."""
    from babel.messages.pofile import read_po

    with files("citewell").joinpath("locale", f"{language}.po").open("rb") as file:
        return {str(entry.id): str(entry.string) for entry in read_po(file) if entry.id and entry.string}


def get_adapter[Value](value_type: type[Value]) -> TypeAdapter[Value]:
    """Building an adapter is slow, so each type's is built once."""
    if value_type not in _adapters:
        from pydantic import TypeAdapter

        _adapters[value_type] = TypeAdapter(value_type)
    return _adapters[value_type]


def dump_for_storage[Record](adapter: TypeAdapter[Record], record: Record) -> bytes:
    """Serialise `record` as JSON in which each `Translatable` field keeps its template and parameters."""
    return adapter.dump_json(record, context=_STORAGE_CONTEXT)


def _encode_message(value: Any) -> Any:
    if not isinstance(value, Message):
        return value
    parameters = {name: _encode_message(parameter) for name, parameter in value.parameters.items()}
    return {"template": value.template, "parameters": parameters}


def _decode_message(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    parameters = {name: _decode_message(parameter) for name, parameter in value["parameters"].items()}
    return Message(value["template"], **parameters)


def _serialize_message(text: str, info: SerializationInfo) -> Any:
    return _encode_message(text) if info.context == _STORAGE_CONTEXT else str(text)


class _TranslatableSchema:
    def __get_pydantic_core_schema__(self, source_type: object, handler: object) -> CoreSchema:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(
            _decode_message,
            json_schema_input_schema=core_schema.str_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(_serialize_message, info_arg=True),
        )


# A stored field that may hold a Message. Outside `dump_for_storage` it serialises as English text.
Translatable = Annotated[str, _TranslatableSchema()]
