"""Selects, from the files that were read, the text that is in force today, and stores it as the served provisions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache

from citewell.core.messages import Message
from citewell.corpus.documents import DocumentRepository, FileVersion, ParsedFile
from citewell.corpus.history import RevisionChange
from citewell.corpus.provisions import ServedDocument
from citewell.corpus.versions.metadata import METADATA_VERSION, get_document_text
from citewell.corpus.versions.printings import Printings, select_printings
from citewell.corpus.versions.selection import VersionStatus, find_next_effective_date, select_versions
from citewell.corpus.workspace import Workspace
from citewell.readers.blocks import Document

TEXT_CACHE_SIZE = 32
APPLIED_VERSION_KEY = "version_metadata_version"  # in the workspace's metadata


@dataclass(frozen=True, kw_only=True)
class _Selection:
    """The stored files on one day. Each mapping is keyed by document id."""

    present: Mapping[str, FileVersion]
    former: Mapping[str, Sequence[FileVersion]]
    versions: Mapping[str, FileVersion]  # the present content, or a former one while that has not taken effect
    statuses: Mapping[str, VersionStatus]


def is_version_change_due(workspace: Workspace) -> bool:
    """Whether an effective date has been reached, the system clock was set back, or METADATA_VERSION has changed."""
    today, metadata = workspace.metadata.get_today(), workspace.metadata
    if (applied_on := metadata.versions_applied_on) == date.min:  # never synced
        return False
    is_outdated = metadata.read_value(APPLIED_VERSION_KEY, str) != METADATA_VERSION
    return is_outdated or today < applied_on or (metadata.next_effective_date or date.max) <= today


def apply_effective_versions(workspace: Workspace, *, keep_pins: bool = False) -> list[RevisionChange]:
    """The caller holds a transaction."""
    documents, today = workspace.documents, workspace.metadata.get_today()
    documents.update_outdated_metadata()
    documents.prune_former_files(today)
    old_statuses, refused_ids = documents.get_version_statuses(), [file.document for file in documents.list_refusals()]
    selection = _select_files(workspace, today, refused_ids, old_statuses)
    statuses = selection.statuses
    documents.save_version_statuses(statuses)

    old_digests = workspace.provisions.get_source_digests()
    digests = {
        name: _compute_source_digest(version, statuses[name], today)
        for name, version in selection.versions.items()
        if statuses[name].is_served
    }
    changed_ids = [name for name, digest in digests.items() if old_digests.get(name) != digest]
    removed_ids = old_digests.keys() - digests.keys()
    successors = _find_successors(removed_ids, old_statuses, statuses)
    # A successor that was already served is stored again, so that it can take over its predecessor's ids.
    changed_ids += sorted(set(successors.values()).difference(changed_ids))
    served = [_prepare_document(documents, selection, name, digests[name], today) for name in changed_ids]
    for name in [name for name in changed_ids if name not in old_digests]:
        successors = dict.fromkeys(set(statuses[name].predecessors) - removed_ids, name) | successors
    changes = workspace.provisions.replace_documents(served, removed_ids, successors | {name: name for name in digests})

    workspace.history.record_changes([change for change in changes if not change.is_move], today)
    workspace.update_graph(keep_pins=keep_pins)
    workspace.metadata.versions_applied_on = today
    workspace.metadata.write_value(APPLIED_VERSION_KEY, str, METADATA_VERSION)
    all_metadata = [version.metadata for version in (*selection.present.values(), *selection.versions.values())]
    workspace.metadata.next_effective_date = find_next_effective_date(all_metadata, refused_ids, today)
    return changes


def list_documents_in_force(workspace: Workspace, day: date) -> list[Document]:
    """Return the stored versions in force on `day`, reduced to their sections in force. Nothing is written.

    A file that has been removed or excluded is never returned, but an earlier text of a present file may be.
    """
    documents = workspace.documents
    refused_ids = [refusal.document for refusal in documents.list_refusals()]
    selection, in_force = _select_files(workspace, day, refused_ids, {}), []
    for name, version in selection.versions.items():
        if selection.statuses[name].is_served:
            file = documents.get_parsed_file(name, version.digest)
            printings = get_printings(file, day)
            if sections := tuple(
                section for section in printings.current if section.key not in printings.upcoming_keys
            ):
                in_force.append(replace(file.document, sections=sections))
    return in_force


def get_printings(file: ParsedFile, day: date) -> Printings:
    """A provision without a date inherits its document's."""
    document_date = _find_document_date(file)
    sections = tuple(replace(section, dated=section.dated or document_date) for section in file.document.sections)
    return select_printings(replace(file.document, sections=sections), day, file.metadata.effective_date)


def _select_files(
    workspace: Workspace, day: date, refused_ids: Collection[str], old_statuses: Mapping[str, VersionStatus]
) -> _Selection:
    documents = workspace.documents
    present, former = documents.get_file_versions(), documents.get_former_versions()
    versions = {name: _select_content(version, former.get(name, []), day) for name, version in present.items()}
    removed = {
        name: history[-1]
        for name, history in former.items()
        if name not in present or not present[name].metadata.has_text
    }

    @lru_cache(TEXT_CACHE_SIZE)
    def get_text(name: str) -> str:
        return get_document_text(documents.get_parsed_file(name, (removed.get(name) or versions[name]).digest).document)

    # A file with the text that another had before an edit is a backup of it, even if no date or name says so.
    overwritten = {
        (version.metadata.fingerprint, present[name].metadata.start_date)
        for name, history in former.items()
        for version in history
        if name not in removed and version.metadata.fingerprint != versions[name].metadata.fingerprint
    }
    metadata = {name: version.metadata for name, version in versions.items()}
    for name, document in metadata.items():
        if (document.fingerprint, document.start_date) in overwritten:
            metadata[name] = replace(document, is_marked_obsolete=True)
    statuses = select_versions(
        metadata,
        day,
        get_text,
        removed={name: version.metadata for name, version in removed.items()},
        refused_ids=refused_ids,
        previous_statuses=old_statuses,
        today=workspace.metadata.get_today(),
    )
    for name, version in present.items():
        if version is not versions[name] and statuses[name].state == "served":
            reason = Message(
                "its new text takes effect on {day}; until then the earlier text is served",
                day=version.metadata.effective_date,
            )
            statuses[name] = replace(statuses[name], reason=reason)
    return _Selection(present=present, former=former, versions=versions, statuses=statuses)


def _select_content(present: FileVersion, former: Sequence[FileVersion], day: date) -> FileVersion:
    """Return the latest content of a path that is in force on `day`, or else the present one."""
    candidates = [present] if present.metadata.archive_marker else [present, *reversed(former)]
    started = next((version for version in candidates if (version.metadata.effective_date or day) <= day), present)
    return present if present.metadata.outdates(started.metadata, day) else started


def _compute_source_digest(version: FileVersion, status: VersionStatus, today: date) -> str:
    """Combine all that decides how a document is served."""
    metadata = version.metadata
    passed_count = sum(day <= today for day in (metadata.effective_date or date.min, *metadata.printing_dates))
    return f"{version.digest} {METADATA_VERSION} {status.state} {passed_count}"


def _find_document_date(file: ParsedFile) -> date | None:
    """Any date of the document is better than that of its file, which a copy or an upload resets."""
    amendment_dates = [section.dated for section in file.document.sections if section.dated]
    return file.metadata.stated_date or file.metadata.start_date or max(amendment_dates, default=None)


def _prepare_document(
    documents: DocumentRepository, selection: _Selection, name: str, source_digest: str, today: date
) -> ServedDocument:
    file = documents.get_parsed_file(name, selection.versions[name].digest)
    printings, start_date = get_printings(file, today), file.metadata.start_date
    # The file's own date is right only for text that was edited under an unchanged date.
    is_edit = any(version.metadata.start_date == start_date for version in selection.former.get(name, [])[-1:])
    is_unsettled = selection.statuses[name].state == "unsettled"
    return ServedDocument(
        document=replace(file.document, sections=tuple(printings.current)),
        source_digest=source_digest,
        saved_on=start_date if start_date and not is_edit else file.saved_on,
        unsettled_keys={section.key for section in printings.current} if is_unsettled else printings.upcoming_keys,
    )


def _find_successors(
    removed_ids: Collection[str], old_statuses: Mapping[str, VersionStatus], statuses: Mapping[str, VersionStatus]
) -> dict[str, str]:
    """Map each document that is no longer served to the version that is. For a deleted file, the old statuses tell."""
    related = [(name, name) for name in removed_ids]
    related += [(alternative, name) for name, status in old_statuses.items() for alternative in status.alternatives]
    successors: dict[str, str] = {}
    for name, related_id in related:
        if name in removed_ids and related_id in statuses:
            for candidate in (related_id, *statuses[related_id].alternatives):
                if candidate in statuses and statuses[candidate].is_served:
                    successors.setdefault(name, candidate)
    return successors
