"""When each revision of each provision was in force, who may read it, and what changed over a period."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby, takewhile
from pathlib import PurePosixPath

from citewell.core.access import Asker, PathRules, Scope, get_scope, matches_path
from citewell.corpus.history import ChangeBatch, ChangeHistory, ChangeKind, ChangeRecord
from citewell.corpus.versions.printings import remove_upcoming_label
from citewell.text.diff import diff_lines


@dataclass(frozen=True, kw_only=True)
class Change:
    """How one provision differs between the start of a period and now. The field names are `--json` keys."""

    document: str
    document_title: str
    provision: str
    title: str
    change: ChangeKind
    on: date  # of the latest sync that changed it
    effective: date  # the date that the text states, or else `on`
    old_text: str
    new_text: str
    diff: str  # lines that start with - or +


@dataclass(frozen=True, kw_only=True)
class Event:
    """A change, placed in time."""

    record: ChangeRecord
    batch_index: int
    start: date  # the date that the text states, or else the day of the sync


@dataclass(frozen=True)
class HistoryScope:
    """What an asker may read of earlier text."""

    scope: Scope
    # Each removed rule that excluded the asker: its pattern, and the id of the last change that it covered.
    removed_rules: tuple[tuple[str, int], ...] = ()

    def allows(self, document: str, change_id: int) -> bool:
        """Whether the asker may read text that the change `change_id`, or a later one, put in `document`."""
        return self.scope.allows(document) and not any(
            change_id <= last_id and matches_path(pattern, document) for pattern, last_id in self.removed_rules
        )


class Timeline:
    """The change log of one workspace state. Text is read on demand, since a revision never changes."""

    def __init__(self, history: ChangeHistory, rules: PathRules) -> None:
        self._rules, self.get_text = rules, history.get_revision_text
        self._past_rules, self._titles = history.get_past_path_rules(), history.get_document_titles()
        self.events: dict[int, list[Event]] = defaultdict(list)  # by provision id, oldest first
        self._records_by_revision: dict[str, list[ChangeRecord]] = defaultdict(list)
        records = history.list_records()
        self.addresses = history.get_last_addresses()
        self.first_day = records[0].day if records else None
        for batch_index, (batch, batch_records) in enumerate(_split_batches(records, history.list_batches())):
            for record in batch_records:
                self._add_event(record, batch_index, batch.effective_dates.get(record.provision_id))
        self._successors = self._find_successors()

    def get_scope(self, asker: Asker, published_scope: Scope) -> HistoryScope:
        """The workspace's rules can be ahead of the published ones, so both apply."""
        patterns = {*published_scope.hidden_patterns, *get_scope(asker, self._rules).hidden_patterns}
        removed_rules = tuple(
            (pattern, rule.last_change_id)
            for pattern, rule in self._past_rules.items()
            if pattern not in self._rules and not asker.is_curator and asker.groups.isdisjoint(rule.groups)
        )
        return HistoryScope(Scope(tuple(sorted(patterns))), removed_rules)

    def get_title(self, document: str) -> str:
        return self._titles.get(document) or PurePosixPath(document).stem

    def get_successor(self, document: str) -> str:
        """Return the path at which most of the document's provisions are now. It identifies the rule over time."""
        return self._successors.get(document, document)

    def find_event(self, provision_id: int, day: date) -> Event | None:
        """Return the provision's latest change that had taken effect by `day`."""
        return next((event for event in reversed(self.events[provision_id]) if event.start <= day), None)

    def is_current(self, event: Event) -> bool:
        """Whether the event's text is still served."""
        return bool(event.record.new_revision) and event is self.events[event.record.provision_id][-1]

    def is_readable(self, event: Event, scope: HistoryScope) -> bool:
        """Whether the asker may read every path that the event's provision has had since, and its text anywhere."""
        record = event.record
        records = [later.record for later in self.events[record.provision_id] if later.record.id >= record.id]
        return self._are_readable(records, scope) and (
            self.is_current(event) or self.is_revision_readable(record.new_revision, scope)
        )

    def is_revision_readable(self, revision: str | None, scope: HistoryScope) -> bool:
        """Text that moves to another document can get a new id there, so it is followed by its revision."""
        return self._are_readable(self._records_by_revision.get(revision or "", ()), scope)

    def find_change_date(self, provision_id: int, scope: HistoryScope) -> date | None:
        """Return the day of the last sync that revised the provision, unless the asker may not see that change."""
        events = self._list_readable_changes(provision_id, scope)
        for event in reversed(events):
            if event.record.kind == "revised" and not event.record.is_renumbering:
                is_net_change = self._is_net_change([later for later in events if later.record.day >= event.record.day])
                return event.record.day if is_net_change else None
        return None

    def list_changes(
        self, scope: HistoryScope, since: date = date.min, until: date = date.max, document: str | None = None
    ) -> list[Change]:
        """List each provision's net change over the syncs from `since` to `until`, the latest sync first."""
        spans = []
        for provision_id, all_events in self.events.items():
            if since <= all_events[-1].record.day and all_events[-1].batch_index:
                events = self._list_readable_changes(provision_id, scope)
                if self._is_net_change(events := [event for event in events if since <= event.record.day <= until]):
                    spans.append(events)
        # Text that was removed in one place and added in another has only moved.
        removed = {span[0].record.old_revision for span in spans if not span[-1].record.new_revision}
        added = {span[-1].record.new_revision for span in spans if not span[0].record.old_revision}
        moved = {revision for revision in removed & added if revision}
        spans = [span for span in spans if not _is_move(span, moved)]
        if document is not None:
            spans = [span for span in spans if self.addresses[span[0].record.provision_id].document == document]
        spans.sort(key=lambda span: (-span[-1].batch_index, span[-1].record.id))
        return [self._build_change(span) for span in spans]

    def _add_event(self, record: ChangeRecord, batch_index: int, stated_date: date | None) -> None:
        events = self.events[record.provision_id]
        # Text that returns keeps the date of its first appearance, which must not erase the period in between.
        if record.new_revision and any(event.record.new_revision == record.new_revision for event in events):
            stated_date = None
        events.append(Event(record=record, batch_index=batch_index, start=stated_date or record.day))
        for revision in filter(None, [record.old_revision, record.new_revision]):
            self._records_by_revision[revision].append(record)

    def _find_successors(self) -> dict[str, str]:
        served = {address.document for address in self.addresses.values() if address.position is not None}
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for provision_id, events in self.events.items():
            address = self.addresses[provision_id]
            for document in {address.document, *(event.record.document for event in events)} - served:
                if document != address.document:
                    counts[document][address.document] += 1
        successors = {
            document: max(counter, key=lambda name: (name in served, counter[name], name))
            for document, counter in counts.items()
        }
        return {document: successors.get(successor, successor) for document, successor in successors.items()}

    def _are_readable(self, records: Sequence[ChangeRecord], scope: HistoryScope) -> bool:
        """Moves are not logged, so each provision's last address counts too, and the path of its document now."""
        if not (scope.scope.hidden_patterns or scope.removed_rules):
            return True
        for record in records:
            last_document = self.addresses[record.provision_id].document
            documents = {record.document, last_document, self.get_successor(last_document)}
            if not all(scope.allows(document, record.id) for document in documents):
                return False
        return True

    def _list_readable_changes(self, provision_id: int, scope: HistoryScope) -> list[Event]:
        """Return the provision's latest events, back to the first sync or to one whose old or new text is hidden."""
        events = self.events.get(provision_id, [])

        def is_listed(index: int) -> bool:
            sides = events[max(0, index - 1) : index + 1]
            return bool(events[index].batch_index) and all(self.is_readable(event, scope) for event in sides)

        return [events[index] for index in takewhile(is_listed, reversed(range(len(events))))][::-1]

    def _is_net_change(self, events: Sequence[Event]) -> bool:
        if not events or events[0].record.old_fingerprint == events[-1].record.new_fingerprint:
            return False
        last = events[-1].record
        # An announced printing is removed on the day that it replaces the article's text.
        is_announcement = not last.new_revision and is_upcoming_key(last.key)
        return not is_announcement and not all(event.record.is_renumbering for event in events)

    def _build_change(self, events: Sequence[Event]) -> Change:
        first, last = events[0].record, events[-1].record
        (old_title, old_text), (new_title, new_text) = (
            self.get_text(first.provision_id, revision) if revision else ("", "")
            for revision in (first.old_revision, last.new_revision)
        )
        address = self.addresses[first.provision_id]
        title_diff = diff_lines(old_title, new_title) if first.old_revision and last.new_revision else []
        dated_event = next(event for event in reversed(events) if not event.record.is_renumbering)
        return Change(
            document=address.document,
            document_title=self.get_title(address.document),
            provision=address.key,
            title=new_title if last.new_revision else old_title,
            change="added" if not first.old_revision else "revised" if last.new_revision else "removed",
            on=dated_event.record.day,
            effective=dated_event.start,
            old_text=old_text,
            new_text=new_text,
            diff="\n".join([*title_diff, *diff_lines(old_text, new_text)]),
        )


def is_upcoming_key(key: str) -> bool:
    return remove_upcoming_label(key) != key


def _is_move(events: Sequence[Event], moved_revisions: Collection[str]) -> bool:
    old_revision, new_revision = events[0].record.old_revision, events[-1].record.new_revision
    return not (old_revision and new_revision) and (old_revision or new_revision) in moved_revisions


def _split_batches(
    records: Sequence[ChangeRecord], batches: Sequence[ChangeBatch]
) -> Iterator[tuple[ChangeBatch, Sequence[ChangeRecord]]]:
    """Format 1 did not delimit its syncs, so its first run of additions counts as one, and then each day does."""
    records_by_id = {record.id: record for record in records}
    legacy = [record for record in records if not batches or record.id < batches[0].first_id]
    first_sync = list(takewhile(lambda record: record.kind == "added" and record.day == legacy[0].day, legacy))
    later_syncs = [list(group) for _, group in groupby(legacy[len(first_sync) :], lambda record: record.day)]
    for group in filter(None, [first_sync, *later_syncs]):
        effective_dates = {
            record.provision_id: min(record.revised, record.day)
            for record in group
            if record.revised and (group is first_sync or record.kind == "revised")
        }
        yield ChangeBatch(first_id=group[0].id, last_id=group[-1].id, effective_dates=effective_dates), group
    for batch in batches:
        # A batch is missing from `records` if its sync committed after they were read.
        yield batch, list(filter(None, map(records_by_id.get, range(batch.first_id, batch.last_id + 1))))
