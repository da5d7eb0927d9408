"""Detects a file's type, and dispatches the file to its reader or refuses it with a remedy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from pkgutil import resolve_name

from citewell.core.errors import UnreadableError
from citewell.core.messages import Message
from citewell.readers.blocks import Content
from citewell.text.decoding import decode_text

HEADER_BYTES = 1024
MAX_CAUSE_CHARS = 120

# Readers are resolved by name, so that a process imports only those that it uses.
TEXT_READERS = {
    ".md": "markdown:read_markdown",
    ".markdown": "markdown:read_markdown",
    ".txt": "plain:read_plain_text",
    ".html": "html:read_html",
    ".htm": "html:read_html",
    ".csv": "delimited:read_csv",
    ".tsv": "delimited:read_csv",
}
BINARY_READERS = {
    ".pdf": "pdf.reader:read_pdf",
    ".docx": "office.word:read_word",
    ".hwp": "office.hangul:read_hwp",
    ".hwpx": "office.hangul:read_hwpx",
    ".xlsx": "office.excel:read_excel",
    ".pptx": "office.slides:read_slides",
}
_MACRO_ENABLED_SUFFIXES = {".docm": ".docx", ".xlsm": ".xlsx", ".pptm": ".pptx"}


def _describe_unsupported_type(supported_suffix: str) -> Message:
    return Message("this type of file is not supported; save it as {suffix}", suffix=supported_suffix)


_REFUSAL_REASONS = {
    suffix: reason
    for suffixes, reason in {
        ".doc": Message("it is an old Word file (.doc); save it as .docx"),
        ".xls": Message("it is an old Excel file (.xls); save it as .xlsx"),
        ".ppt": Message("it is an old PowerPoint file (.ppt); save it as .pptx"),
        ".rtf .odt .pages .dot .dotx .wps .gdoc": _describe_unsupported_type(".docx"),
        ".ods .numbers .xlsb .cell .gsheet": _describe_unsupported_type(".xlsx"),
        ".odp .key .pps .ppsx .show .gslides": _describe_unsupported_type(".pptx"),
        ".hml .hwt": Message(
            "this type of Hancom file (HWP 3, HWPML or a template) is not supported; save it as .hwpx"
        ),
        ".zip .7z .rar .egg .alz .gz .tar": Message("archives are not supported; unpack it into the folder"),
        ".png .jpg .jpeg .gif .bmp .tif .tiff .heic .webp": Message(
            "pictures are not supported; run text recognition (OCR) on it"
        ),
    }.items()
    for suffix in suffixes.split()
}
_DEFAULT_REFUSAL_REASON = Message(
    "this type of file is not supported; save it as PDF, DOCX, HWPX, XLSX, PPTX, CSV, HTML, Markdown or text"
)

_ZIP_SIGNATURE = b"PK\x03\x04"
_COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_SUFFIX_BY_SIGNATURE = {
    b"%PDF-": ".pdf",
    b"HWP Document File V": ".hml",
    b"{\\rtf": ".rtf",
    b"\x89PNG": ".png",
    b"\xff\xd8\xff": ".jpg",
}
_SUFFIX_BY_STREAM = {
    "FileHeader": ".hwp",
    "WordDocument": ".doc",
    "Workbook": ".xls",
    "Book": ".xls",
    "PowerPoint Document": ".ppt",
}
_SUFFIX_BY_MAIN_DIRECTORY = {"word": ".docx", "xl": ".xlsx", "ppt": ".pptx"}


def get_file_type(name: str) -> str:
    """Return the suffix under which the reader for `name` is registered, or raise UnreadableError."""
    suffix = PurePosixPath(name).suffix.lower()
    suffix = _MACRO_ENABLED_SUFFIXES.get(suffix, suffix)
    if suffix not in TEXT_READERS and suffix not in BINARY_READERS:
        raise UnreadableError(_REFUSAL_REASONS.get(suffix, _DEFAULT_REFUSAL_REASON))
    return suffix


def parse_content(suffix: str, data: bytes) -> Content:
    suffix = confirm_file_type(suffix, data)
    reader: Callable[..., Content] = resolve_name(f"citewell.readers.{(TEXT_READERS | BINARY_READERS)[suffix]}")
    return reader(decode_text(data) if suffix in TEXT_READERS else data)


@contextmanager
def wrap_parser_errors() -> Iterator[None]:
    """Convert any exception to UnreadableError, so that a parser failure affects only one file."""
    try:
        yield
    except UnreadableError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:MAX_CAUSE_CHARS]}"
        raise UnreadableError(
            Message("it is damaged or cannot be parsed ({cause}); open it and save it again", cause=cause)
        ) from error


def confirm_file_type(suffix: str, data: bytes) -> str:
    """Return the type of `data` if it agrees with `suffix`. As in Hancom Office, .hwp and .hwpx are interchangeable."""
    detected_suffix = _detect_file_type(data)
    if detected_suffix is None:
        if suffix in TEXT_READERS or (suffix == ".pdf" and b"%PDF-" in data[:HEADER_BYTES]):
            return suffix
        raise UnreadableError(_describe_unrecognized_data(suffix, data))
    if detected_suffix == suffix or {detected_suffix, suffix} == {".hwp", ".hwpx"}:
        return detected_suffix
    if detected_suffix in BINARY_READERS:
        raise UnreadableError(
            Message("it is really a {suffix} file; rename it to end in {suffix}", suffix=detected_suffix)
        )
    raise UnreadableError(
        Message("it is not really a {suffix} file: {reason}", suffix=suffix, reason=_REFUSAL_REASONS[detected_suffix])
    )


def _describe_unrecognized_data(suffix: str, data: bytes) -> Message:
    if not data:
        return Message("it is empty (0 bytes); copy or save it again")
    if b"<html" in data[:HEADER_BYTES].lower():
        return Message("it is really a web page; rename it to end in .html")
    return Message(
        "it is not a {suffix} file: it is damaged, misnamed or locked by DRM software; save an unprotected copy",
        suffix=suffix,
    )


def _detect_file_type(data: bytes) -> str | None:
    if data.startswith(_ZIP_SIGNATURE):
        return _detect_zip_type(data)
    if data.startswith(_COMPOUND_FILE_SIGNATURE):
        return _detect_compound_file_type(data)
    if data.lstrip(b"\xef\xbb\xbf").startswith(b"<?xml") and b"<HWPML" in data[:HEADER_BYTES]:
        return ".hml"
    return next((suffix for signature, suffix in _SUFFIX_BY_SIGNATURE.items() if data.startswith(signature)), None)


def _detect_zip_type(data: bytes) -> str:
    from citewell.readers.office.package import OfficePackage

    package = OfficePackage(data)
    if "Contents/header.xml" in package:
        return ".hwpx"
    if "content.xml" in package:
        header = data[:100]  # OpenDocument stores its media type here, uncompressed
        return ".ods" if b"spreadsheet" in header else ".odp" if b"presentation" in header else ".odt"
    main_part = package.get_main_part_name()
    return ".xlsb" if main_part.endswith(".bin") else _SUFFIX_BY_MAIN_DIRECTORY.get(main_part.partition("/")[0], ".zip")


def _detect_compound_file_type(data: bytes) -> str | None:
    from hwpx.hwp5.cfb import CompoundFile

    compound_file = CompoundFile(data)
    if compound_file.has_stream("EncryptedPackage"):
        raise UnreadableError(Message("it is password-protected or encrypted; save a copy without the protection"))
    return next((suffix for stream, suffix in _SUFFIX_BY_STREAM.items() if compound_file.has_stream(stream)), None)
