"""Reading users' sheets and JSON Lines files."""

import unicodedata

import pytest

from citewell.core.errors import CitewellError
from citewell.text.decoding import read_json_lines, read_text

JSON_LINES = '{"question": "연차는?"}\r\n\r\nnot JSON\r\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("unicode_form", ["NFC", "NFD"])
def test_json_lines_are_numbered_and_normalized(tmp_path, encoding, unicode_form):
    file = tmp_path / "rows.jsonl"
    file.write_bytes(unicodedata.normalize(unicode_form, JSON_LINES).encode(encoding))
    assert list(read_json_lines(file)) == [(1, {"question": "연차는?"}), (3, None)]


@pytest.mark.parametrize("encoding", ["cp949", "utf-16"])
def test_json_lines_must_be_utf8(tmp_path, encoding):
    file = tmp_path / "rows.jsonl"
    file.write_bytes(JSON_LINES.encode(encoding))
    with pytest.raises(CitewellError, match=r"rows\.jsonl is not UTF-8"):
        list(read_json_lines(file))


def test_decoding_error_names_the_file_and_stays_translatable(tmp_path):
    file = tmp_path / "faq.csv"
    file.write_bytes(bytes(range(256)))
    with pytest.raises(CitewellError, match=r"faq\.csv cannot be read: it is not text") as raised:
        read_text(file)
    assert raised.value.message.parameters["reason"].template.startswith("it is not text")
