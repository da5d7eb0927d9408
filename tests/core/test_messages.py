from copy import deepcopy
from dataclasses import dataclass
from string import Formatter

import pytest
from babel.messages.extract import extract_from_dir
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from citewell.core.messages import (
    LANGUAGES,
    Message,
    Translatable,
    dump_for_storage,
    get_adapter,
    join_messages,
    load_catalogue,
    translate,
)


@dataclass(frozen=True)
class Record:
    reason: Translatable | None


def get_field_names(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


@pytest.fixture(scope="module")
def message_ids():
    methods = [("**.py", "python"), ("**.js", "javascript"), ("**.html", "jinja2")]
    messages = extract_from_dir(ROOT / "src/citewell", methods, keywords={"Message": None, "_": None})
    return {message_id for _, _, message_id, *_ in messages}


def test_the_korean_catalogue_has_exactly_the_messages_in_the_source(message_ids):
    assert load_catalogue("ko").keys() == message_ids


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_translation_uses_only_its_messages_parameters(message_ids, language):
    for message_id, translation in load_catalogue(language).items():
        assert message_id in message_ids
        assert get_field_names(translation) <= get_field_names(message_id), message_id


@given(st.text())
def test_a_parameter_stays_text_through_nesting_storage_and_translation(text):
    message = join_messages("; ", [Message("Related question: {question}", question=text), text])
    adapter = get_adapter(Record)
    restored = deepcopy(adapter.validate_json(dump_for_storage(adapter, Record(message)))).reason
    assert restored == f"Related question: {text}; {text}"
    assert translate(restored, "ko") == f"관련 질문: {text}; {text}"


def test_outside_storage_a_message_serializes_as_english():
    record = Record(Message("The question is empty"))
    assert get_adapter(Record).dump_json(record) == b'{"reason":"The question is empty"}'
