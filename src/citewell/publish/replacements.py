"""Which documents a new file replaces, and whether path rules hide it from askers who could read those."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from citewell.core.access import PathRules, matches_path
from citewell.corpus.history import RevisionChange
from citewell.corpus.versions.selection import find_unreadable_successors
from citewell.corpus.workspace import Workspace

METADATA_NAME = "replaced_documents"
DELETED_VERSION_TTL = timedelta(days=30)  # a deleted file cannot be restricted to resolve the problem, so it expires


@dataclass(frozen=True)
class Replacement:
    old_document: str
    new_document: str


type _DatedReplacements = list[tuple[datetime, Replacement]]


def find_predecessors(workspace: Workspace, unparsed_ids: Collection[str]) -> set[str]:
    """Find the served documents that new files may replace, judging only by their paths."""
    if not unparsed_ids:
        return set()
    versions, served_ids = workspace.documents.get_file_versions(), workspace.provisions.get_document_versions()
    served = [version.metadata for name, version in versions.items() if name in served_ids]
    return {name for name, _ in find_unreadable_successors(served, unparsed_ids, workspace.metadata.get_today())}


def record_replacements(
    workspace: Workspace, old_documents: Mapping[int, str], changes: Sequence[RevisionChange]
) -> None:
    """Store which documents took over revised provisions of deleted files. `old_documents` is by provision id."""
    replacements = {
        Replacement(old_documents[change.provision_id], change.document)
        for change in changes
        if change.provision_id in old_documents and change.new_revision and not change.is_move
    }
    if replacements:
        records = _read_records(workspace) + [(datetime.now(UTC), replacement) for replacement in replacements]
        workspace.metadata.write_value(METADATA_NAME, list[tuple[datetime, Replacement]], records)


def list_hidden_replacements(workspace: Workspace) -> list[Replacement]:
    if not (rules := workspace.metadata.path_rules):
        return []
    statuses = workspace.documents.get_version_statuses()
    served_ids = {name for name, status in statuses.items() if status.is_served}
    replacements = [
        Replacement(name, successor)
        for name, status in sorted(statuses.items())
        if status.state == "superseded"
        for successor in status.alternatives
    ]
    replacements += [replacement for _, replacement in _read_records(workspace)]
    return [
        replacement
        for replacement in dict.fromkeys(replacements)
        if replacement.new_document in served_ids
        and replacement.old_document not in served_ids
        and is_access_narrowed(replacement, rules)
    ]


def is_access_narrowed(replacement: Replacement, rules: PathRules) -> bool:
    """Whether some set of groups satisfies every rule on the old document, but not every rule on the new one."""
    old_rules, new_rules = (
        [set(groups) for pattern, groups in rules.items() if matches_path(pattern, document)]
        for document in (replacement.old_document, replacement.new_document)
    )
    return any(all(old_groups - new_groups for old_groups in old_rules) for new_groups in new_rules)


def _read_records(workspace: Workspace) -> _DatedReplacements:
    records = workspace.metadata.read_value(METADATA_NAME, list[tuple[datetime, Replacement]]) or []
    return [record for record in records if datetime.now(UTC) - record[0] < DELETED_VERSION_TTL]
