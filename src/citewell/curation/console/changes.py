"""Groups dead entries by the change that stopped them, so that one verdict confirms them together."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal

from citewell.core.files import compute_digest
from citewell.core.records import Entry, GoldenRow, Provision, RevisionReference
from citewell.corpus.graph.repository import DependencyChange
from citewell.corpus.graph.resolution import DependencyKind
from citewell.corpus.provisions import ProvisionStatus
from citewell.corpus.workspace import Workspace
from citewell.curation.console.journal import Journal
from citewell.curation.console.own_sentences import find_unchanged_sentences
from citewell.curation.entries import EntryEditor, EntryIndex, Pins
from citewell.curation.rows.sources import SourceResolver
from citewell.text.normalization import normalize_question

MAX_BATCH_ENTRIES = 500  # a posted form may have 1,000 fields; the other entries follow on the next card


@dataclass(frozen=True, kw_only=True)
class Change:
    """A difference in a dependency or, if `kind` is "text", in a cited provision itself."""

    kind: DependencyKind | Literal["text"]
    document: str
    provision: str  # empty for a heading
    old_text: str
    new_text: str
    is_deleted: bool = False  # an empty `new_text` alone may only mean that it is no longer a dependency

    @cached_property
    def key(self) -> str:
        return compute_digest(self.kind, self.document, self.provision, self.old_text, self.new_text)


@dataclass(frozen=True, kw_only=True)
class CitedProvision:
    status: ProvisionStatus
    quotes: list[str]
    dependency_changes: list[Change]
    text_change: Change | None
    unchanged_sentences: list[str]  # the quotes' own sentences, if `text_change` leaves all of them as they were

    @property
    def changes(self) -> list[Change]:
        return [*filter(None, [self.text_change]), *self.dependency_changes]

    @property
    def is_batchable(self) -> bool:
        """Whether it is current, or outdated only by known changes outside the quotes' own sentences."""
        if self.status.state != "revised":
            return self.status.state == "live"
        if self.status.dependency_changes is None:
            return False
        return bool(self.unchanged_sentences if self.text_change else self.dependency_changes)


@dataclass(frozen=True, kw_only=True)
class BatchEntry:
    entry: Entry
    confirmed_entry: Entry
    provisions: list[CitedProvision]
    unseen_changes: list[Change]  # the entry stays dead until a curator has accepted each of them
    rows: list[tuple[GoldenRow, GoldenRow]]  # each stale golden row that is renewed with it, and the result


@dataclass(frozen=True, kw_only=True)
class Batch:
    change: Change
    members: list[BatchEntry]

    @property
    def listed_members(self) -> list[BatchEntry]:
        return self.members[:MAX_BATCH_ENTRIES]

    @property
    def digest(self) -> str:
        """It covers the current text and dependencies too, through the confirmed entries' pins."""
        records = (
            repr((member.entry, member.confirmed_entry, member.rows, [change.key for change in member.unseen_changes]))
            for member in self.listed_members
        )
        return compute_digest(self.change.key, *records)

    @property
    def affected_provisions(self) -> list[ProvisionStatus]:
        """The cited provisions that the change reaches."""
        provisions = (provision for member in self.listed_members for provision in member.provisions)
        statuses = (provision.status for provision in provisions if self.change in provision.changes)
        return list({(status.document, status.provision): status for status in statuses}.values())


class ChangeAnalyzer:
    """Explains outdated pins. It caches its results, so an instance is valid for one `graph_digest`."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self.graph_digest = workspace, workspace.metadata.graph_digest
        self._get_status = cache(workspace.provisions.get_status)
        self._get_document_text = cache(self._read_document_text)
        self.list_cited_provisions = cache(self._list_cited_provisions)
        self.build_confirmed_entry = cache(EntryEditor(workspace).build_confirmed_entry)
        self.renew_reference = cache(SourceResolver(workspace).renew_reference)

    def list_batchable_changes(self, pins: Pins) -> list[Change] | None:
        """Return None if the record must be judged alone."""
        provisions = self.list_cited_provisions(pins)
        if not all(provision.is_batchable for provision in provisions):
            return None
        return list(dict.fromkeys(change for provision in provisions for change in provision.changes))

    def _list_cited_provisions(self, pins: Pins) -> list[CitedProvision]:
        quotes_by_pin: defaultdict[RevisionReference, list[str]] = defaultdict(list)
        for pin in pins:
            quotes_by_pin[replace(pin, quote="")].append(pin.quote)
        return [self._describe_provision(pin, quotes) for pin, quotes in quotes_by_pin.items()]

    def _describe_provision(self, pin: RevisionReference, quotes: list[str]) -> CitedProvision:
        status, text_change, unchanged_sentences = self._get_status(pin), None, []
        provision = self._workspace.provisions.get_provision(pin.provision) if status.state == "revised" else None
        if provision and provision.revision != pin.revision:
            text_change = Change(
                kind="text",
                document=status.document,
                provision=status.provision,
                old_text=status.pinned_text,
                new_text=status.current_text,
            )
            unchanged_sentences = _list_unchanged_sentences(status.pinned_text, provision, quotes)
        return CitedProvision(
            status=status,
            quotes=quotes,
            dependency_changes=list(map(self._convert_change, status.dependency_changes or ())),
            text_change=text_change,
            unchanged_sentences=unchanged_sentences,
        )

    def _convert_change(self, change: DependencyChange) -> Change:
        return Change(
            kind=change.kind,
            document=change.document,
            provision=change.provision,
            old_text=change.old_text,
            new_text=change.new_text,
            is_deleted=not change.new_text and change.old_text not in self._get_document_text(change.document),
        )

    def _read_document_text(self, document_id: str) -> str:
        provisions = self._workspace.provisions.list_provisions(document_id)
        return "\n".join(text for provision in provisions for text in (*provision.headings, provision.text))


def _list_unchanged_sentences(pinned_text: str, provision: Provision, quotes: Iterable[str]) -> list[str]:
    """Return an empty list if the title or a quote's own sentences have changed, or if a quote is empty."""
    title_line = f"{provision.title}\n" if provision.title else ""
    if not pinned_text.startswith(title_line):
        return []
    old_text = pinned_text.removeprefix(title_line)
    groups = [find_unchanged_sentences(old_text, provision.text, quote) or [] for quote in quotes]
    return list(dict.fromkeys(sentence for group in groups for sentence in group)) if all(groups) else []


class BatchPlanner:
    def __init__(self, workspace: Workspace, inventory: EntryIndex, journal: Journal) -> None:
        self._workspace, self._inventory, self._journal = workspace, inventory, journal
        self._analyzer: ChangeAnalyzer | None = None

    def list_batches(self) -> dict[str, Batch]:
        """Map each change's key to its batch, largest first. A dead entry that is in none is judged alone."""
        while True:  # repeat after a concurrent sync, or a pin could be renewed past a change that is not listed
            if not (analyzer := self._analyzer) or analyzer.graph_digest != self._workspace.metadata.graph_digest:
                self._analyzer = analyzer = ChangeAnalyzer(self._workspace)
            members = self._list_members(analyzer)
            if analyzer.graph_digest == self._workspace.metadata.graph_digest:
                break
        members_by_change: defaultdict[Change, list[BatchEntry]] = defaultdict(list)
        for member in members:
            for change in member.unseen_changes:
                members_by_change[change].append(member)
        groups = sorted(members_by_change.items(), key=lambda group: -len(group[1]))
        return {change.key: Batch(change=change, members=members) for change, members in groups}

    def _list_members(self, analyzer: ChangeAnalyzer) -> list[BatchEntry]:
        entries = [item.entry for item in self._inventory.list_entries() if item.state == "dead"]
        if not entries:
            return []
        pending, decisions = self._journal.get_pending_records(), self._journal.get_change_decisions()
        rows_by_entry: defaultdict[str | None, list[GoldenRow]] = defaultdict(list)
        for row in self._workspace.golden.list_all():
            if ("question", normalize_question(row.question)) not in pending:
                rows_by_entry[row.entry].append(row)
        members = []
        for entry in sorted(entries, key=lambda entry: [pin.provision for pin in entry.pins]):
            if ("entry", entry.id) in pending or not (changes := analyzer.list_batchable_changes(entry.pins)):
                continue
            entry_decisions = decisions.get(digest_entry(entry), {})
            confirmed_entry = analyzer.build_confirmed_entry(entry)
            is_rejected = any(entry_decisions.get(change.key) is False for change in changes)
            if is_rejected or not confirmed_entry or confirmed_entry.held:
                continue
            members.append(
                BatchEntry(
                    entry=entry,
                    confirmed_entry=confirmed_entry,
                    provisions=analyzer.list_cited_provisions(entry.pins),
                    unseen_changes=[change for change in changes if change.key not in entry_decisions],
                    rows=_renew_rows(rows_by_entry[entry.id], changes, analyzer),
                )
            )
        return members


def _renew_rows(
    rows: Iterable[GoldenRow], changes: list[Change], analyzer: ChangeAnalyzer
) -> list[tuple[GoldenRow, GoldenRow]]:
    """Renew the rows that only `changes` have outdated. `judged` stays, because no row is judged against the bank."""
    return [
        (row, replace(row, pins=tuple(filter(None, map(analyzer.renew_reference, row.pins)))))
        for row in rows
        if (row_changes := analyzer.list_batchable_changes(row.pins)) and set(row_changes) <= set(changes)
    ]


def digest_entry(entry: Entry) -> str:
    """A decision on a change holds only for the version of the entry that the curator saw."""
    return compute_digest(repr(entry))
