"""The records that several packages share. Their field names are stored JSON and `--json` keys."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from citewell.core.messages import Translatable

Floats = NDArray[np.float32]
ReplyPath = Literal["cache", "instant", "written", "quoted", "none"]
SourceRelation = Literal["overrides", "annex"]

PREAMBLE = "Preamble"  # the key of the text before a document's first heading
UPCOMING = "시행 예정"  # appears in the key of an article whose text is not yet in force


def is_upcoming(provision_key: str) -> bool:
    return UPCOMING in provision_key


@dataclass(frozen=True, kw_only=True)
class Provision:
    id: int  # 0 for text that is shown but not served
    document: str
    document_title: str
    provision: str  # the key: an article number or a heading path
    title: str
    headings: tuple[str, ...]
    text: str
    revision: str
    revised: date
    page: int | None = None
    unsettled: bool = False  # it may not be the version in force, so entries that cite it are paused
    number: str = ""

    @property
    def is_addenda(self) -> bool:
        return self.provision.startswith("부칙")

    @property
    def is_upcoming(self) -> bool:
        return is_upcoming(self.provision)


@dataclass(frozen=True, kw_only=True)
class ModelStamp:
    name: str
    fingerprint: str
    dimension: int

    def is_same_model(self, other: ModelStamp) -> bool:
        return (self.fingerprint, self.dimension) == (other.fingerprint, other.dimension)


@dataclass(frozen=True, kw_only=True)
class Source:
    document: str
    document_title: str
    provision: str
    title: str
    revision: str
    revised: date
    text: str
    quote: str
    page: int | None = None
    changed_on: date | None = None  # when a sync last revised the provision
    relation: SourceRelation | None = None  # why it accompanies an earlier source

    @classmethod
    def from_provision(cls, provision: Provision, text: str, quote: str) -> Self:
        return cls(
            document=provision.document,
            document_title=provision.document_title,
            provision=provision.provision,
            title=provision.title,
            revision=provision.revision,
            revised=provision.revised,
            text=text,
            quote=quote,
            page=provision.page,
        )


@dataclass(frozen=True, kw_only=True)
class Check:
    """One decision that the pipeline made for a reply."""

    name: str
    score: float
    threshold: float | None
    passed: bool
    reason: str | None = None  # set for a failure that the score does not explain


@dataclass(frozen=True, kw_only=True)
class Related:
    """A question that has a verified answer and may be what the asker meant."""

    entry: str
    question: str


@dataclass(frozen=True, kw_only=True)
class Reply:
    answer: str
    path: ReplyPath
    entry: str | None = None
    sources: tuple[Source, ...] = ()
    question: str | None = None  # the entry's own question
    related: Related | None = None
    notice: str | None = None
    pending: bool = False  # the writer is still running, and another reply follows
    checks: tuple[Check, ...] = ()


@dataclass(frozen=True, kw_only=True)
class RevisionReference:
    """Pins an entry or a label to the revision of a provision that it was confirmed against."""

    provision: int
    revision: str
    quote: str
    fingerprint: str = ""  # of the revision with its dependencies; empty in format 1


@dataclass(frozen=True, kw_only=True)
class Entry:
    id: str
    questions: tuple[str, ...]
    contrasts: tuple[str, ...]
    answer: str
    pins: tuple[RevisionReference, ...]
    held: Translatable | None = None  # why a curator must confirm it before it is served
    since: int = 0  # the workspace's logical time at which it got this answer


@dataclass(frozen=True, kw_only=True)
class GoldenRow:
    question: str
    entry: str | None
    answerable: bool | None
    pins: tuple[RevisionReference, ...]
    judged: int = 0  # the workspace's logical time of the label
