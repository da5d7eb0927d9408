"""Reconstructs the text that was in force on a day, from the stored versions and the change log."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from citewell.core.records import Provision
from citewell.corpus.in_force import list_documents_in_force
from citewell.corpus.timeline import Event, HistoryScope, Timeline, is_upcoming_key
from citewell.corpus.versions.metadata import extract_version_metadata
from citewell.corpus.workspace import Workspace
from citewell.readers.blocks import Document, Section
from citewell.text.normalization import compute_revision


@dataclass(frozen=True, kw_only=True)
class DatedProvision:
    """A provision of the day, with what decides who may read it."""

    provision: Provision
    current_document: str  # the path that its rule has now
    event: Event | None = None  # None for text that is known only from a stored file
    is_current: bool = False  # it is served at this path today, so today's path rules alone decide
    is_later: bool = False  # today's text, standing in for the day's, which was never synced

    def is_readable(self, timeline: Timeline, scope: HistoryScope) -> bool:
        documents = {self.provision.document, self.current_document}
        if self.is_current:
            return all(map(scope.scope.allows, documents))
        if self.event:
            is_text_readable, change_id = timeline.is_readable(self.event, scope), self.event.record.id
        else:
            is_text_readable, change_id = timeline.is_revision_readable(self.provision.revision, scope), 0
        return is_text_readable and all(scope.allows(document, change_id) for document in documents)


@dataclass(frozen=True, kw_only=True)
class _StoredVersion:
    document: Document
    start_date: date | None
    revisions: list[str]  # of each section


def reconstruct_day(workspace: Workspace, timeline: Timeline, day: date) -> list[DatedProvision]:
    """Return the provisions in force on `day`, each document's in order, and then the stand-ins for unknown text."""
    return _Reconstruction(workspace, timeline, day).list_provisions()


class _Reconstruction:
    """A rule is identified by the path that it has now, which is called its current document."""

    def __init__(self, workspace: Workspace, timeline: Timeline, day: date) -> None:
        self._workspace, self._timeline, self._day = workspace, timeline, day
        self._is_past = day < workspace.metadata.get_today()
        self._statuses = workspace.documents.get_version_statuses()
        self._served = [item for item in workspace.provisions.list_all() if not is_upcoming_key(item.provision)]
        self._served_by_address = {(item.document, item.provision, item.revision): item for item in self._served}
        self._provision_ids: dict[str, list[int]] = defaultdict(list)  # by current document
        for provision_id in timeline.events:
            self._provision_ids[timeline.get_successor(timeline.addresses[provision_id].document)].append(provision_id)

    def list_provisions(self) -> list[DatedProvision]:
        versions: dict[str, list[_StoredVersion]] = defaultdict(list)
        for document in list_documents_in_force(self._workspace, self._day):
            version = _StoredVersion(
                document=document,
                start_date=extract_version_metadata(document).start_date,
                revisions=[compute_revision(section.title, section.text) for section in document.sections],
            )
            # A later version is listed with the sections that look unamended, which is no evidence for a past day.
            if not self._is_past or (version.start_date or self._day) <= self._day:
                versions[self._find_current_document(document.id)].append(version)
        provisions: list[DatedProvision] = []
        for document_id in sorted(versions.keys() | self._provision_ids.keys()):
            if not self._is_past:  # the log ends today, and only the files know what follows
                for version in versions[document_id]:
                    provisions += self._convert_version(version, document_id, {})
            else:
                provisions += self._select_text(document_id, versions[document_id])
        return _make_keys_unique(provisions + list(self._list_stand_ins(provisions, versions)))

    def _find_current_document(self, document_id: str) -> str:
        status = self._statuses.get(document_id)
        for candidate in (document_id, *(status.alternatives if status else ())):
            if candidate in self._statuses and self._statuses[candidate].is_served:
                return candidate
        return self._timeline.get_successor(document_id)

    def _select_text(self, current_document: str, versions: Sequence[_StoredVersion]) -> list[DatedProvision]:
        """The log knows edits that left no file; a file may be a version or a printing that was never served."""
        timeline, provision_ids = self._timeline, self._provision_ids.get(current_document, [])
        events = list(filter(None, (timeline.find_event(provision_id, self._day) for provision_id in provision_ids)))
        latest_start = max((event.start for event in events), default=date.min)
        in_force = [event for event in events if event.record.new_revision and not is_upcoming_key(event.record.key)]
        events_by_revision = {event.record.new_revision: event for event in in_force}
        logged = {event.record.new_revision for key in provision_ids for event in timeline.events[key]}

        selected: list[DatedProvision] = []
        for version in versions:
            is_newer = bool(version.start_date and version.start_date > latest_start)
            is_only_text = not events and version.document.id != current_document
            if is_newer or is_only_text or set(version.revisions) == events_by_revision.keys():
                selected += self._convert_version(version, current_document, events_by_revision)
        if selected or not events:
            return selected

        printings = [
            item
            for version in versions
            if version.start_date and version.document.id == current_document
            for item in self._convert_version(version, current_document, {})
            if item.provision.revision not in logged
        ]
        # The path that the rule had at its latest change, unless nothing has changed since.
        is_unchanged = all(map(timeline.is_current, in_force)) and bool(in_force)
        latest = max(in_force or events, key=lambda event: event.record.id).record.document
        document_id = latest if timeline.get_successor(latest) == current_document and not is_unchanged else None
        in_force.sort(key=self._get_position)
        revisions = [
            self._convert_event(event, document_id or current_document, current_document) for event in in_force
        ]
        printed_keys = {item.provision.provision for item in printings}
        return [item for item in revisions if item.provision.provision not in printed_keys] + printings

    def _get_position(self, event: Event) -> tuple[bool, int]:
        """A removed provision has lost its position, so it comes last."""
        position = self._timeline.addresses[event.record.provision_id].position
        return position is None, event.record.provision_id if position is None else position

    def _convert_version(
        self, version: _StoredVersion, current_document: str, events_by_revision: Mapping[str | None, Event]
    ) -> Iterator[DatedProvision]:
        document = version.document
        status = self._statuses.get(document.id)
        for section, revision in zip(document.sections, version.revisions, strict=True):
            event = events_by_revision.get(revision)
            served = self._served_by_address.get((document.id, section.key, revision))
            provision = served or replace(
                _create_provision(document.id, document.title, section, event.start if event else self._day),
                # Nothing shows when a version without a date began, if it was never served.
                unsettled=not (event or version.start_date) or bool(status and status.state == "unsettled"),
            )
            yield DatedProvision(
                provision=provision, current_document=current_document, event=event, is_current=bool(served)
            )

    def _convert_event(self, event: Event, document_id: str, current_document: str) -> DatedProvision:
        timeline, record = self._timeline, event.record
        assert record.new_revision
        address = timeline.addresses[record.provision_id]
        title, text = timeline.get_text(record.provision_id, record.new_revision)
        section = Section(key=record.key, title=title, headings=address.headings, text=text, dated=event.start)
        served = self._served_by_address.get((document_id, record.key, record.new_revision))
        return DatedProvision(
            provision=served or _create_provision(document_id, timeline.get_title(document_id), section, event.start),
            current_document=current_document,
            event=event,
            is_current=timeline.is_current(event) and address.document == document_id,
        )

    def _list_stand_ins(
        self, known: Sequence[DatedProvision], versions: Mapping[str, Sequence[_StoredVersion]]
    ) -> Iterator[DatedProvision]:
        """Yield today's provisions whose oldest text is later than the day. One that an amendment added is left out."""
        if not self._is_past:
            return
        timeline = self._timeline
        known_documents = {item.current_document for item in known}
        complete_documents = {
            document
            for document in known_documents
            if any(version.start_date or version.document.id != document for version in versions.get(document, ()))
        }
        first_batches = {
            document: min(timeline.events[provision_id][0].batch_index for provision_id in provision_ids)
            for document, provision_ids in self._provision_ids.items()
        }
        for provision in self._served:
            document, events = provision.document, timeline.events.get(provision.id)
            if not events or document in complete_documents or timeline.find_event(provision.id, self._day):
                continue
            if document not in known_documents or events[0].batch_index == first_batches[document]:
                yield DatedProvision(provision=provision, current_document=document, is_current=True, is_later=True)


def _create_provision(document_id: str, document_title: str, section: Section, default_date: date) -> Provision:
    return Provision(
        id=0,
        document=document_id,
        document_title=document_title,
        provision=section.key,
        title=section.title,
        headings=section.headings,
        text=section.text,
        revision=compute_revision(section.title, section.text),
        revised=section.dated or default_date,
        page=section.page,
        number=section.number,
    )


def _make_keys_unique(items: Iterable[DatedProvision]) -> list[DatedProvision]:
    """Renumbering is not logged, so two articles can come back with one number."""
    counts: Counter[tuple[str, str]] = Counter()
    unique = []
    for item in items:
        provision = item.provision
        counts[provision.document, provision.provision] += 1
        if (count := counts[provision.document, provision.provision]) > 1:
            provision = replace(provision, provision=f"{provision.provision} ({count})")
        unique.append(replace(item, provision=provision))
    return unique
