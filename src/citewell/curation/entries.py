"""The bank's entries: the repository that alone writes them, the editor that builds them, and a searchable index."""

import threading
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache

from citewell.core.errors import CitewellError, ConflictError, NotFoundError
from citewell.core.files import compute_digest
from citewell.core.messages import Message, join_messages
from citewell.core.records import Entry, RevisionReference, Source
from citewell.corpus.entry_state import EntryState, get_entry_state
from citewell.corpus.workspace import Workspace
from citewell.curation.rows.files import RowResult
from citewell.curation.rows.shapes import MAX_ANSWER_CHARS, MAX_PHRASINGS, BankRow, SourceRow
from citewell.curation.rows.sources import SourceResolver, export_source
from citewell.text.normalization import MAX_QUESTION_CHARS, normalize_question, normalize_text
from citewell.text.quantities import find_unsupported_quantities

type Pins = tuple[RevisionReference, ...]

RECORD_CHANGED = Message("This has changed since you saw it; look at it again")


@dataclass(frozen=True, kw_only=True)
class BundleRecord:
    """An entry as a bundle left it. Any difference from the bank's entry is a curator's change."""

    entry: Entry
    exported_at: datetime | None = None  # None for an entry that was retired before any bundle had it


class EntryRepository:
    """The only writer of `workspace.entries`. The caller of each write holds a transaction."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.bundle_records = workspace.open_table("bundles", BundleRecord)

    def get_entry(self, entry_id: str) -> Entry:
        if entry := self._workspace.entries.get(entry_id):
            return entry
        raise NotFoundError(Message("The bank has no entry {entry}", entry=entry_id))

    def save_entry(self, entry: Entry, *, expected: Entry | None, is_undo: bool = False) -> Entry:
        """Apply `prepare_entry` and store the result. Raise ConflictError unless the stored version is `expected`."""
        self._check_version(entry.id, expected)
        entry = self.prepare_entry(entry, expected, is_undo=is_undo)
        if entry != expected:
            self._workspace.entries.put(entry.id, entry)
        return entry

    def retire_entry(self, entry: Entry) -> None:
        """Delete `entry` so that no bundle restores it. Raise ConflictError unless it is the stored version."""
        self._check_version(entry.id, entry)
        if not self.bundle_records.get(entry.id):
            self.bundle_records.put(entry.id, BundleRecord(entry=entry))
        self._workspace.entries.delete(entry.id)

    def prepare_entry(self, entry: Entry, previous: Entry | None, *, is_undo: bool = False) -> Entry:
        """Return `entry` as it would be stored in place of `previous`, or raise CitewellError if it breaks a rule.

        A new phrasing that is a golden question is dropped, because a phrasing is no evidence for the gate.
        An undo restores phrasings that were stored before, so none of them is new.
        """
        questions, contrasts = index_phrasings(entry.questions), index_phrasings(entry.contrasts)
        _check_limits(entry.answer, questions.values(), contrasts.values())
        if shared_keys := questions.keys() & contrasts.keys():
            question = questions[min(shared_keys)]
            raise CitewellError(Message("“{question}” is both a question and a contrast", question=question))
        if not is_undo:
            new_keys = questions.keys() - index_phrasings(previous.questions if previous else ())
            golden_keys = {normalize_question(row.question) for row in self._workspace.golden.get_many(new_keys)}
            questions = {key: question for key, question in questions.items() if key not in golden_keys}
        if not questions:
            raise CitewellError(
                Message("its only question is a golden question, which may not be a phrasing; reword it")
            )
        return replace(
            entry,
            questions=tuple(questions.values()),
            contrasts=tuple(contrasts.values()),
            since=self._get_answer_time(entry, previous),
        )

    def _check_version(self, entry_id: str, expected: Entry | None) -> None:
        if self._workspace.entries.get(entry_id) != expected:
            raise ConflictError(RECORD_CHANGED)

    def _get_answer_time(self, entry: Entry, previous: Entry | None) -> int:
        if previous and previous.answer == entry.answer:
            return previous.since
        if entry.since and not (previous and previous.since == entry.since):
            return entry.since  # a stored verdict or an undo has its own time, and labels may refer to it
        return self._workspace.metadata.advance_logical_time()


def index_phrasings(phrasings: Iterable[str]) -> dict[str, str]:
    """Map each distinct normalised question to its first phrasing."""
    phrasings_by_key: dict[str, str] = {}
    for phrasing in map(normalize_text, phrasings):
        phrasings_by_key.setdefault(normalize_question(phrasing), phrasing)
    return phrasings_by_key


def _check_limits(answer: str, questions: Collection[str], contrasts: Collection[str]) -> None:
    if not (questions and answer.strip() and all(questions) and all(contrasts)):
        raise CitewellError(Message("it is empty"))
    if (count := max(len(questions), len(contrasts))) > MAX_PHRASINGS:
        raise CitewellError(
            Message("it has {count} phrasings or contrasts; the limit is {limit}", count=count, limit=MAX_PHRASINGS)
        )
    for text, limit in (answer, MAX_ANSWER_CHARS), (max([*questions, *contrasts], key=len), MAX_QUESTION_CHARS):
        if len(text) > limit:
            raise CitewellError(
                Message("it has a text of {length} characters; the limit is {limit}", length=len(text), limit=limit)
            )


def get_entry_id(row: BankRow) -> str:
    """A row without an id is identified by its first question."""
    return row.id or f"q{compute_digest(normalize_question(row.questions[0]))[:10]}"


def build_source_query(row: BankRow) -> str:
    """The search query that proposes a source for a row that names none."""
    return f"{row.questions[0]} {row.answer}"[:MAX_QUESTION_CHARS]


class EntryEditor:
    """Decides an entry's sources, and whether it is held. An instance must not outlive one transaction.

    `proposed_sources` maps the result of `build_source_query` to a source, so that the editor calls no model.
    """

    def __init__(self, workspace: Workspace, proposed_sources: Mapping[str, Source] | None = None) -> None:
        self._workspace, self._proposed_sources = workspace, proposed_sources or {}
        self._repository, self._resolver = EntryRepository(workspace), SourceResolver(workspace)
        self._saved_ids: set[str] = set()

    def save_row(self, row: BankRow) -> RowResult:
        entry_id = get_entry_id(row)
        if entry_id in self._saved_ids:
            raise CitewellError(
                Message("an earlier row has the same id") if row.id else Message("an earlier row has the same question")
            )
        previous = self._workspace.entries.get(entry_id)
        entry = self._repository.save_entry(self.build_entry(entry_id, row, previous), expected=previous)
        self._saved_ids.add(entry_id)
        return RowResult(
            key=entry_id,
            change="unchanged" if entry == previous else "changed" if previous else "added",
            note=self._build_note(entry, row),
        )

    def build_entry(self, entry_id: str, row: BankRow, previous: Entry | None) -> Entry:
        pins, held = self._resolve_sources(row, previous)
        return Entry(
            id=entry_id,
            questions=tuple(row.questions),
            contrasts=tuple(row.contrasts),
            answer=row.answer,
            pins=pins,
            held=held,
        )

    def confirm_entry(self, entry_id: str, source: SourceRow | None, *, despite_figures: bool) -> None:
        previous = self._repository.get_entry(entry_id)
        if not (entry := self.build_confirmed_entry(previous, source, despite_figures=despite_figures)):
            raise CitewellError(f"{entry_id} has no source that still exists; name one with --document and --provision")
        if entry.held:
            raise CitewellError(f"{entry_id}: {entry.held}. Correct the answer, or add --despite-figures.")
        self._repository.save_entry(entry, expected=previous)

    def build_confirmed_entry(
        self, entry: Entry, source: SourceRow | None = None, *, despite_figures: bool = False
    ) -> Entry | None:
        """Pin `entry` to the current text, and hold it if that lacks a figure. Return None if a source is deleted."""
        resolver = self._resolver
        references = [resolver.confirm_source(source)] if source else list(map(resolver.renew_reference, entry.pins))
        pins = tuple(filter(None, references))
        if not pins or len(pins) < len(references):
            return None
        return replace(entry, pins=pins, held=None if despite_figures else self._check_figures(entry.answer, pins))

    def _resolve_sources(self, row: BankRow, previous: Entry | None) -> tuple[Pins, str | None]:
        """Return the entry's pins, and the reason to hold it, if any."""
        has_same_answer = previous is not None and previous.answer == row.answer
        was_outdated = previous is not None and not self._workspace.are_current(previous.pins)
        has_revisions = bool(row.sources) and all(source.revision for source in row.sources)
        if previous and has_same_answer and (not row.sources or (was_outdated and not has_revisions)):
            return previous.pins, previous.held
        if (
            previous
            and has_same_answer
            and row.sources == [export_source(pin, self._workspace) for pin in previous.pins]
        ):
            return previous.pins, previous.held
        if not row.sources:
            return self._resolve_proposed_source(row)
        pins = tuple(map(self._resolver.resolve_source, row.sources))
        if previous and has_same_answer and _get_revisions(pins) == _get_revisions(previous.pins):
            # A curator may have confirmed it since the file was written.
            fingerprints = {pin.provision: pin.fingerprint for pin in previous.pins}
            return tuple(
                replace(pin, fingerprint=pin.fingerprint or fingerprints[pin.provision]) for pin in pins
            ), previous.held
        if was_outdated and not (has_revisions and self._workspace.are_current(pins)):
            return pins, Message("its provision has changed; confirm that the new answer fits the new text")
        return pins, row.held or self._check_figures(row.answer, pins)

    def _resolve_proposed_source(self, row: BankRow) -> tuple[Pins, str]:
        if source := self._proposed_sources.get(build_source_query(row)):
            with suppress(CitewellError):  # a sync may have removed the provision since the search
                pin = self._resolver.resolve_source(SourceRow(document=source.document, provision=source.provision))
                address = f"{source.document} {source.provision}"
                return (pin,), Message("it names no source; confirm {address}, or name another", address=address)
        return (), Message("it names no source, and none was found")

    def _check_figures(self, answer: str, pins: Sequence[RevisionReference]) -> Message | None:
        """Return the reason to hold `answer` if it has a figure that the pinned text lacks."""
        texts = [self._workspace.provisions.get_status(pin).pinned_text for pin in pins]
        if not all(texts):  # this workspace has never had the revision; the exporting one checked it
            return None
        figures = dict.fromkeys(quantity.text for quantity in find_unsupported_quantities(answer, "\n".join(texts)))
        return Message("its provision lacks {figures}", figures=", ".join(figures)) if figures else None

    def _build_note(self, entry: Entry, row: BankRow) -> Message | None:
        notes = []
        match self._workspace.get_entry_state(entry):
            case "held":
                notes.append(Message("Held: {reason}", reason=entry.held))
            case "dead":
                notes.append(
                    Message("Dead: its provision has changed, so it is not served; correct the answer or confirm it")
                )
            case "paused":
                notes.append(Message("Paused: its source may not be the version in force, so it is not served yet"))
        notes += [
            Message("“{question}” is a golden question, so it is left out of the phrasings", question=question)
            for question in index_phrasings(row.questions).values()
            if question not in entry.questions
        ]
        return join_messages(". ", notes) if notes else None


def _get_revisions(pins: Iterable[RevisionReference]) -> set[tuple[int, str]]:
    return {(pin.provision, pin.revision) for pin in pins}


@dataclass(frozen=True, kw_only=True)
class IndexedEntry:
    entry: Entry
    state: EntryState
    version: str
    search_text: str


class EntryIndex:
    """The whole bank in memory, for counting and searching. A refresh reads only the entries that have changed."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, threading.Lock()
        self._items: dict[str, IndexedEntry] = {}
        self._workspace_state: str | None = None

    def list_entries(self) -> list[IndexedEntry]:
        with self._lock:
            if (workspace_state := self._workspace.metadata.state) != self._workspace_state:
                self._items, self._workspace_state = self._load_items(), workspace_state
            return list(self._items.values())

    def count_by_state(self) -> Counter[EntryState]:
        return Counter(item.state for item in self.list_entries())

    def search_entries(self, query: str, state: EntryState | None = None) -> list[IndexedEntry]:
        """Find entries with every word in their id, phrasings or answer. Matches in the first question rank first."""
        words = query.casefold().split()
        matches = [
            item for item in self.list_entries() if state in (None, item.state) and _has_words(item.search_text, words)
        ]
        return sorted(matches, key=lambda item: not _has_words(item.entry.questions[0].casefold(), words))

    def _load_items(self) -> dict[str, IndexedEntry]:
        versions, get_node = self._workspace.entries.get_versions(), cache(self._workspace.graph.get_node)
        items = {
            entry_id: replace(item, state=get_entry_state(item.entry, get_node))
            for entry_id, item in self._items.items()
            if versions.get(entry_id) == item.version
        }
        for entry in self._workspace.entries.get_many(versions.keys() - items.keys()):
            items[entry.id] = IndexedEntry(
                entry=entry,
                state=get_entry_state(entry, get_node),
                version=versions[entry.id],
                search_text="\n".join([entry.id, *entry.questions, entry.answer]).replace(" ", "").casefold(),
            )
        return dict(sorted(items.items()))


def _has_words(text: str, words: Iterable[str]) -> bool:
    return all(word in text for word in words)
