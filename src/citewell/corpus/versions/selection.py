"""Decides which version of each rule is in force."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import AliasChoices, Field

from citewell.core.messages import Message, Translatable
from citewell.corpus.versions.metadata import VersionMetadata, extract_path_metadata
from citewell.corpus.versions.names import DateRange
from citewell.corpus.versions.version_matching import TextLookup, find_connected_components, find_version_pairs

DocumentState = Literal["served", "unsettled", "superseded", "upcoming", "draft", "refused"]

MAX_LISTED_DOCUMENT_COUNT = 3


@dataclass(frozen=True, kw_only=True)
class VersionStatus:
    """Whether a document is served, and why. Stored as JSON."""

    state: DocumentState
    reason: Translatable | None = None  # it names other documents, so it must not reach askers
    # The versions that are, or may be, in force instead. Format 1 stored them as "rivals".
    alternatives: Annotated[tuple[str, ...], Field(validation_alias=AliasChoices("alternatives", "rivals"))] = ()
    predecessors: tuple[str, ...] = ()  # the removed versions whose provisions it continues

    @property
    def is_served(self) -> bool:
        return self.state in ("served", "unsettled")


def select_versions(
    documents: Mapping[str, VersionMetadata],
    day: date,
    get_text: TextLookup,
    *,
    removed: Mapping[str, VersionMetadata] | None = None,
    refused_ids: Iterable[str] = (),
    previous_statuses: Mapping[str, VersionStatus] | None = None,
    today: date | None = None,
) -> dict[str, VersionStatus]:
    """Return the status of every document on `day`.

    `removed` holds the versions that were served until their files vanished. `today` is given if `day` may be past.
    """
    statuses = {
        document_id: VersionStatus(state="draft", reason=_describe_draft(document.draft_marker))
        for document_id, document in documents.items()
        if document.draft_marker
    }
    candidates = {document_id: document for document_id, document in documents.items() if document_id not in statuses}
    pairs = find_version_pairs(list(candidates.values()), get_text)
    for group in find_connected_components(candidates, pairs["certain"]):
        statuses |= _select_unarchived([candidates[document_id] for document_id in group], day, today or day)
    if removed:
        statuses |= _apply_removed_versions(candidates, statuses, removed, day, get_text)
    for group in find_connected_components(candidates, pairs["certain"] + pairs["possible"]):
        served_ids = [document_id for document_id in group if statuses[document_id].is_served]
        if any(statuses[document_id].state == "served" for document_id in served_ids):
            statuses |= _mark_unsettled(served_ids, _describe_possible_version)

    empty_ids = {document_id for document_id, document in candidates.items() if not document.has_text}
    unreadable_ids = empty_ids.union(refused_ids)
    served = [document for document in candidates.values() if statuses[document.document_id].is_served]
    served = [document for document in served if document.has_text]
    for document_id, successor_id in find_unreadable_successors(served, unreadable_ids, day):
        statuses[document_id] = VersionStatus(state="unsettled", reason=_describe_unreadable(successor_id))
    for document_id, previous in (previous_statuses or {}).items():
        if previous.state != "superseded" or document_id not in candidates or document_id in empty_ids:
            continue
        # A superseded version does not return because its successor, or that file's directory, became unreadable.
        for successor_id in previous.alternatives:
            if not unreadable_ids.isdisjoint([successor_id, *map(str, PurePosixPath(successor_id).parents)]):
                statuses[document_id] = _build_superseded(successor_id, _describe_unreadable(successor_id))
    return statuses


def find_next_effective_date(
    documents: Iterable[VersionMetadata], refused_ids: Iterable[str], today: date
) -> date | None:
    """Return the first day after `today` on which a different text may be in force."""
    days = (
        day
        for document in (*documents, *map(extract_path_metadata, refused_ids))
        for day in (document.start_date, *document.printing_dates, *document.amendment_start_dates)
    )
    return min((day for day in days if day and day > today), default=None)


def _select_unarchived(versions: Sequence[VersionMetadata], day: date, today: date) -> dict[str, VersionStatus]:
    """An archived version counts only on a past day, before a version that has since replaced it."""
    is_replaced_later = any(day < (version.start_date or date.min) <= today for version in versions)
    eligible = [version for version in versions if is_replaced_later or not version.archive_marker]
    statuses = _select_in_group(eligible, day) if eligible else {}
    served_ids = tuple(document_id for document_id, status in statuses.items() if status.is_served)
    for version in versions:
        if version.archive_marker and not is_replaced_later:
            reason = _describe_archived(version.archive_marker)
            statuses[version.document_id] = VersionStatus(state="superseded", reason=reason, alternatives=served_ids)
    return statuses


def _apply_removed_versions(
    documents: Mapping[str, VersionMetadata],
    statuses: Mapping[str, VersionStatus],
    removed: Mapping[str, VersionMetadata],
    day: date,
    get_text: TextLookup,
) -> dict[str, VersionStatus]:
    """Return the statuses that change: a version stays superseded by a removed one, unless it is marked as restored."""
    served = {name: document for name, document in documents.items() if statuses[name].is_served and document.has_text}
    served_fingerprints = {document.fingerprint for document in served.values()}
    versions = {name: version for name, version in removed.items() if (version.start_date or day) <= day} | served
    pairs = find_version_pairs(list(versions.values()), get_text)
    changed = {}
    for group in find_connected_components(versions, pairs["certain"]):
        predecessors = sorted((versions[name] for name in group if name not in served), key=_get_precedence)
        for document in (served[name] for name in group if predecessors and name in served):
            latest, name = predecessors[-1], document.document_id
            is_renamed = latest.fingerprint in served_fingerprints
            if _is_later(latest, document) and not (is_renamed or document.is_marked_restored):
                changed[name] = _build_superseded(latest.document_id, _describe_missing(latest.document_id))
            else:
                predecessor_ids = tuple(version.document_id for version in predecessors)
                changed[name] = replace(statuses[name], predecessors=predecessor_ids)
    return changed


def _select_in_group(versions: Sequence[VersionMetadata], day: date) -> dict[str, VersionStatus]:
    """Select among the versions of one rule. If none is in force on `day`, the earliest to come is served."""
    start_dates = [
        version.start_date or date.min
        for version in versions
        if not any(later.outdates(version, day) for later in versions if (later.start_date or day) > day)
    ]
    selection_day = max(day, min(start_dates))
    started = sorted(
        (version for version in versions if (version.start_date or date.min) <= selection_day), key=_get_precedence
    )
    latest = started[-1]
    # Of several files with the same text, the one with the highest precedence remains.
    contender_ids = {version.fingerprint: version.document_id for version in started if not _is_later(latest, version)}
    current_id = latest.document_id
    statuses = {}
    for version in versions:
        if version.start_date and version.start_date > selection_day:
            reason = Message("it takes over from {name} on {day}", name=current_id, day=version.start_date)
            status = VersionStatus(state="upcoming", reason=reason, alternatives=(current_id,))
        elif copy_id := contender_ids.get(version.fingerprint):
            status = _build_superseded(copy_id, Message("{name} has the same text", name=copy_id))
        else:
            status = _build_superseded(current_id, Message("{name} is a later version", name=current_id))
        statuses[version.document_id] = status
    start_notice = Message("it takes effect on {day}", day=selection_day) if selection_day > day else None
    statuses[current_id] = VersionStatus(state="served", reason=start_notice)
    return statuses | _mark_unsettled(sorted(contender_ids.values()), _describe_unclear_order)


def _get_precedence(version: VersionMetadata) -> tuple[object, ...]:
    """Return a sort key. Among copies a PDF ranks last, because it has lost some of its source's structure."""
    document_id = version.document_id
    return (
        not version.is_marked_obsolete,
        version.start_date or date.min,
        version.path_date or (date.min, date.min),
        not document_id.lower().endswith(".pdf"),
        -len(document_id),
        document_id,
    )


def _is_later(first: VersionMetadata, second: VersionMetadata) -> bool:
    """Whether some evidence orders `first` after `second`, and none orders it before."""
    first_stated, second_stated = (
        DateRange(day, day) if day else None for day in (first.stated_date, second.stated_date)
    )
    stated_order = _compare_date_ranges(first_stated, second_stated)
    path_order = _compare_date_ranges(first.path_date, second.path_date)
    orders = {stated_order, path_order, second.is_marked_obsolete - first.is_marked_obsolete}
    if stated_order is None and path_order is None:  # only then is a stated date compared with one in a path
        orders.add(_compare_date_ranges(first_stated or first.path_date, second_stated or second.path_date))
    return orders - {0, None} == {1}


def _compare_date_ranges(first: DateRange | None, second: DateRange | None) -> int | None:
    """Return 1 if `first` is later, -1 if it is earlier, 0 if they overlap, and None if either is missing."""
    return (first.first > second.last) - (first.last < second.first) if first and second else None


def find_unreadable_successors(
    served: Iterable[VersionMetadata], unreadable_ids: Iterable[str], day: date
) -> Iterator[tuple[str, str]]:
    """Pair served rules with unreadable files that may replace them. One that differs only in suffix is a copy."""
    files_by_name = defaultdict(list)
    for file in map(extract_path_metadata, sorted(unreadable_ids)):
        if not file.draft_marker and (file.start_date or day) <= day:
            files_by_name[_get_base_path(file)].append(file)
    for document in served:
        for file in files_by_name[_get_base_path(document)] if document.is_rule else ():
            stems = {PurePosixPath(version.document_id).with_suffix("") for version in (document, file)}
            if len(stems) > 1 and not _is_later(document, file):
                yield document.document_id, file.document_id
                break


def _get_base_path(version: VersionMetadata) -> tuple[str, str]:
    return "".join(version.directory_words), "".join(version.name_words)


def _build_superseded(successor_id: str, reason: Message) -> VersionStatus:
    return VersionStatus(state="superseded", reason=reason, alternatives=(successor_id,))


def _mark_unsettled(served_ids: Sequence[str], describe: Callable[[str], Message]) -> dict[str, VersionStatus]:
    """If several documents are served, give each a status that lists the rest."""
    statuses = {}
    for document_id in served_ids if len(served_ids) > 1 else ():
        listed_ids = tuple(name for name in served_ids[: MAX_LISTED_DOCUMENT_COUNT + 1] if name != document_id)
        names = ", ".join(listed_ids)
        if unlisted_count := len(served_ids) - len(listed_ids) - 1:
            names = Message("{names} and {count} more", names=names, count=unlisted_count)
        statuses[document_id] = VersionStatus(state="unsettled", reason=describe(names), alternatives=listed_ids)
    return statuses


def _describe_draft(marker: str) -> Message:
    return Message(
        "{marker} marks it as a draft or a comparison table; if it is the rule in force, take that mark away",
        marker=marker,
    )


def _describe_archived(marker: str) -> Message:
    return Message("{marker} marks it as no longer in force; if it still applies, move or rename it", marker=marker)


def _describe_missing(document_id: str) -> Message:
    return Message(
        "the later version {name} is missing; put it back, or add “(restored)” to this file's name if this version "
        "applies again",
        name=document_id,
    )


def _describe_unclear_order(names: str) -> Message:
    return Message(
        "it is unclear whether this or {names} is in force; put the day that each takes effect in its text or file "
        "name, or remove or exclude the old one",
        names=names,
    )


def _describe_possible_version(names: str) -> Message:
    return Message(
        "it may be a version of the same rule as {names}; remove or exclude the old one, or if both apply, give them "
        "different titles and names, or folders of their own",
        names=names,
    )


def _describe_unreadable(document_id: str) -> Message:
    return Message(
        "{name} may be the version in force, but is empty or was refused; mend, remove or exclude it", name=document_id
    )
