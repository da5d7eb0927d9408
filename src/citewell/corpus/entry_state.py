"""The one definition of whether an entry may be served. The workspace and every snapshot both use it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from typing import Literal

from citewell.core.records import Entry, RevisionReference

EntryState = Literal["live", "dead", "held", "paused"]
type NodeLookup = Callable[[int], ProvisionNode | None]  # by provision id; None unless the provision is served


@dataclass(frozen=True, kw_only=True)
class ProvisionLinks:
    """What a reply shows beside a provision, and what the audit reports."""

    overrides: tuple[tuple[int, int], ...] = ()  # each overriding provision's id, and the offset of its sentence
    annexes: tuple[tuple[str, tuple[int, ...]], ...] = ()  # each annex reference as written, and its provisions' ids
    missing_articles: tuple[str, ...] = ()  # references, as written, to articles that their document lacks


@dataclass(frozen=True, kw_only=True)
class ProvisionNode:
    """A served provision in the reference graph."""

    revision: str
    fingerprint: str  # of its text together with its dependencies; renumbering does not change it
    has_first_dependencies: bool = True  # the dependencies are those that this revision had when it was first stored
    unsettled: bool = False
    changed_on: date | None = None  # when a sync last revised it
    links: ProvisionLinks = ProvisionLinks()
    dependency_documents: tuple[str, ...] = ()  # the other documents that hold its dependencies


def get_entry_state(entry: Entry, get_node: NodeLookup) -> EntryState:
    """Only a live entry is served.

    It is held until a curator confirms it, dead once a source or one of its dependencies has changed, and paused while
    it is unclear whether a source is the version in force.
    """
    if entry.held:
        return "held"
    if not entry.pins or not are_current(entry.pins, get_node):
        return "dead"
    nodes = (get_node(pin.provision) for pin in entry.pins)
    return "paused" if any(node and node.unsettled for node in nodes) else "live"


def are_current(pins: Iterable[RevisionReference], get_node: NodeLookup) -> bool:
    return all(is_current(pin, get_node(pin.provision)) for pin in pins)


def is_current(pin: RevisionReference, node: ProvisionNode | None) -> bool:
    """A pin that states only a revision is taken to mean the dependencies that were first stored with it."""
    if not node:
        return False
    if pin.fingerprint:
        return pin.fingerprint == node.fingerprint
    return pin.revision == node.revision and node.has_first_dependencies
