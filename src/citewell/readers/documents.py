"""Parses files into documents: the entry point of this package."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from contextlib import closing
from dataclasses import replace
from pathlib import PurePosixPath

from citewell.core.errors import UnreadableError
from citewell.readers.blocks import Content, Document, Heading
from citewell.readers.formats import TEXT_READERS, get_file_type, parse_content, wrap_parser_errors
from citewell.readers.grid import get_label_kind
from citewell.readers.isolation import WorkerPool
from citewell.readers.splitter import split_sections

READER_VERSION = 2  # increment when the same file would parse differently, so that the next sync parses every file
MAX_WORKERS = 4
MAX_IN_PROCESS_BYTES = 2**18  # a text file up to this size parses in less time than a worker takes to start

type ParseResult = tuple[str, Document | UnreadableError]
type ContentParser = Callable[[str, bytes], Content]


def check_file_type(name: str) -> None:
    """Raise UnreadableError if no reader supports the suffix of `name`."""
    get_file_type(name)


def parse_document(name: str, data: bytes, parser: ContentParser = parse_content) -> Document:
    """The default `parser` has no time or memory limit; use `parse_documents` for users' files."""
    suffix = get_file_type(name)
    with wrap_parser_errors():
        content = parser(suffix, data)
        title = content.title or _find_title_heading(content, suffix)
        sections = tuple(
            replace(section, dated=section.dated or content.dated) for section in split_sections(content.blocks)
        )
    return Document(
        id=name,
        title=title or PurePosixPath(name).stem,
        has_title=bool(title),
        sections=sections,
        dated=content.dated,
        unread=content.unread,
        links=content.links,
    )


def parse_documents(files: Iterable[tuple[str, bytes]]) -> Iterator[ParseResult]:
    """Yield results in completion order. `files` is advanced only when a worker is free, which bounds memory."""
    worker_count = min(os.cpu_count() or 1, MAX_WORKERS)
    pending: set[Future[ParseResult]] = set()
    with ThreadPoolExecutor(worker_count) as executor, closing(WorkerPool()) as pool:
        for name, data in files:
            if len(data) <= MAX_IN_PROCESS_BYTES and PurePosixPath(name).suffix.lower() in TEXT_READERS:
                yield _try_parse_document(name, data, parse_content)
                continue
            pending.add(executor.submit(_try_parse_document, name, data, pool.parse_content))
            if len(pending) >= worker_count:
                completed, pending = wait(pending, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in completed)
        yield from (future.result() for future in as_completed(pending))


def _try_parse_document(name: str, data: bytes, parser: ContentParser) -> ParseResult:
    try:
        return name, parse_document(name, data, parser)
    except UnreadableError as error:
        return name, error


def _find_title_heading(content: Content, suffix: str) -> str:
    """In a binary format, the first of several level 1 headings is a section heading and not the title."""
    headings = [block for block in content.blocks if isinstance(block, Heading) and block.level == 1]
    is_title = headings and headings[0] is content.blocks[0] and (len(headings) == 1 or suffix in TEXT_READERS)
    return headings[0].text if is_title and not get_label_kind(headings[0].text) else ""
