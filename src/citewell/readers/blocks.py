"""The block format that every reader returns, and the provisions that are split from it."""

from dataclasses import dataclass
from datetime import date

from citewell.core.messages import Translatable


@dataclass(frozen=True)
class Heading:
    level: int
    text: str


@dataclass(frozen=True)
class Paragraph:
    lines: tuple[str, ...]  # a line break may be a soft wrap


@dataclass(frozen=True)
class Table:
    rows: tuple[tuple[str, ...], ...]  # the first row is the header


@dataclass(frozen=True)
class Page:
    """Marks the start of a page."""

    number: int
    follows_unread: bool = False  # the previous page is unreadable, so the first lines have no known provision


Block = Heading | Paragraph | Table | Page


@dataclass(frozen=True)
class Link:
    text: str
    address: str


@dataclass(frozen=True)
class Content:
    """The result of a reader."""

    blocks: list[Block]
    title: str = ""
    dated: date | None = None
    unread: str | None = None  # a Message that names the unreadable part of the file and the remedy
    links: tuple[Link, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Section:
    """A parsed provision, before the corpus assigns its identity. Stored as JSON."""

    key: str
    title: str
    headings: tuple[str, ...]
    text: str
    dated: date | None  # stated by the provision or by its document
    page: int | None = None  # the first page, in a paginated format
    number: str = ""  # the "5.2" or "3." before the title; excluded from the revision


@dataclass(frozen=True, kw_only=True)
class Document:
    """A parsed file. Stored as JSON."""

    id: str
    title: str
    sections: tuple[Section, ...]
    dated: date | None = None  # from the file's metadata
    unread: Translatable | None = None  # see `Content.unread`
    links: tuple[Link, ...] = ()
    has_title: bool = False  # otherwise `title` is the file's name
