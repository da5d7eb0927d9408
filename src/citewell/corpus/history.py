"""The log of changes to provisions, with what each sync knew of their effective dates."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

from citewell.core.database import Database
from citewell.core.messages import get_adapter
from citewell.corpus.documents import DocumentRepository
from citewell.corpus.tables import WorkspaceMetadata
from citewell.text.diff import diff_lines

ChangeKind = Literal["added", "revised", "removed"]

# Keys in the workspace's metadata.
BATCH_KEY_PREFIX = "change_batch_"
START_DATES_KEY = "served_start_dates"
PAST_RULES_KEY = "past_path_rules"


@dataclass(frozen=True, kw_only=True)
class ProvisionChange:
    document: str
    provision: str
    change: ChangeKind


@dataclass(frozen=True, kw_only=True)
class Amendment(ProvisionChange):
    on: date
    diff: str  # lines that start with - or +


@dataclass(frozen=True, kw_only=True)
class RevisionChange:
    """A provision's transition between revisions."""

    provision_id: int
    document: str
    key: str
    old_revision: str | None
    new_revision: str | None

    @property
    def is_move(self) -> bool:
        return self.old_revision == self.new_revision

    @property
    def kind(self) -> ChangeKind:
        return _classify_change(self.old_revision, self.new_revision)


@dataclass(frozen=True, kw_only=True)
class ChangeBatch:
    """The changes of one sync, which have consecutive ids. Stored as JSON; format 1 has none."""

    first_id: int
    last_id: int
    effective_dates: dict[int, date]  # by provision id, where the text states one


@dataclass(frozen=True, kw_only=True)
class PastPathRule:
    """The last state of a path rule. It goes on protecting earlier text after it has left the settings."""

    groups: list[str]
    last_change_id: int  # of the latest change that was recorded under it


@dataclass(frozen=True, kw_only=True)
class ChangeRecord(RevisionChange):
    id: int
    day: date  # of the sync
    revised: date | None  # `Provision.revised` of the new revision
    # Unlike a revision, a fingerprint ignores the article numbers in references.
    old_fingerprint: str | None
    new_fingerprint: str | None

    @property
    def is_renumbering(self) -> bool:
        return self.old_fingerprint == self.new_fingerprint


@dataclass(frozen=True, kw_only=True)
class LastAddress:
    """Where a provision is served, or was when it was removed."""

    document: str
    key: str
    headings: tuple[str, ...]
    position: int | None  # None once it is removed


class ChangeHistory:
    def __init__(self, database: Database) -> None:
        self._execute, self._fetch_mapping = database.execute, database.fetch_mapping
        self._metadata = WorkspaceMetadata(database)
        self._documents = DocumentRepository(database, self._metadata)

    def record_changes(self, changes: Sequence[RevisionChange], day: date) -> None:
        """Log one sync's changes, after its provisions have been stored. The caller holds a transaction."""
        first_id, effective_dates = self._get_last_id() + 1, self._update_effective_dates(changes, day)
        for change in changes:
            row = change.provision_id, change.document, change.key, str(day), change.old_revision, change.new_revision
            self._execute("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?)", *row)
        if changes:
            batch = ChangeBatch(first_id=first_id, last_id=self._get_last_id(), effective_dates=effective_dates)
            self._metadata.write_value(f"{BATCH_KEY_PREFIX}{first_id:012}", ChangeBatch, batch)
        self.record_path_rules()

    def record_path_rules(self) -> None:
        """Note that the stored path rules cover every change so far."""
        past_rules, last_id = self.get_past_path_rules(), self._get_last_id()
        rules = past_rules | {
            pattern: PastPathRule(groups=groups, last_change_id=last_id)
            for pattern, groups in self._metadata.path_rules.items()
        }
        if rules != past_rules:
            self._metadata.write_value(PAST_RULES_KEY, dict[str, PastPathRule], rules)

    def get_past_path_rules(self) -> dict[str, PastPathRule]:
        return self._metadata.read_value(PAST_RULES_KEY, dict[str, PastPathRule]) or {}

    def list_batches(self) -> list[ChangeBatch]:
        rows = self._execute("SELECT value FROM metadata WHERE name GLOB ? ORDER BY name", f"{BATCH_KEY_PREFIX}*")
        return [get_adapter(ChangeBatch).validate_json(value) for (value,) in rows]

    def list_records(self) -> list[ChangeRecord]:
        """List the whole log without its text, oldest first."""
        rows = self._execute(
            """SELECT c.*, b.revised, coalesce(a.first_fingerprint, old) AS old_fingerprint,
            coalesce(b.first_fingerprint, new) AS new_fingerprint FROM changes c
            LEFT JOIN revisions a ON a.provision = c.provision AND a.revision = old
            LEFT JOIN revisions b ON b.provision = c.provision AND b.revision = new ORDER BY c.id"""
        )
        return [
            ChangeRecord(
                id=row["id"],
                provision_id=row["provision"],
                document=row["document"],
                key=row["key"],
                old_revision=row["old"],
                new_revision=row["new"],
                day=date.fromisoformat(row["day"]),
                revised=date.fromisoformat(row["revised"]) if row["revised"] else None,
                old_fingerprint=row["old_fingerprint"],
                new_fingerprint=row["new_fingerprint"],
            )
            for row in rows
        ]

    def get_last_addresses(self) -> dict[int, LastAddress]:
        rows = self._execute("SELECT id, document, key, headings, position FROM provisions")
        return {
            provision_id: LastAddress(
                document=document, key=key, headings=tuple(json.loads(headings)), position=position
            )
            for provision_id, document, key, headings, position in rows
        }

    def get_document_titles(self) -> dict[str, str]:
        """Map each path to its latest known title."""
        return self._fetch_mapping(
            """SELECT id, json_extract(document, '$.title') FROM former_files
            UNION ALL SELECT id, title FROM files UNION ALL SELECT id, title FROM documents"""
        )

    def get_revision_text(self, provision_id: int, revision: str) -> tuple[str, str]:
        """Return the title and the text."""
        query = "SELECT title, text FROM revisions WHERE provision = ? AND revision = ?"
        ((title, text),) = self._execute(query, provision_id, revision)
        return title, text

    def list_recent(self, count: int) -> list[Amendment]:
        return self._select_amendments("ORDER BY c.id DESC LIMIT ?", max(0, count))

    def list_for_provision(self, document: str, key: str | None) -> list[Amendment]:
        """List the changes of the provisions at this address, or else of those that once had it. Newest first."""
        at_address = "document = ?1 AND key = coalesce(?2, key)"
        for id_query in (
            f"SELECT id FROM provisions WHERE {at_address} AND (position NOT NULL OR ?2 IS NULL)",
            f"SELECT provision FROM changes WHERE {at_address}",
        ):
            clause = f"WHERE c.provision IN ({id_query}) ORDER BY c.id DESC"
            if amendments := self._select_amendments(clause, document, key):
                return amendments
        return []

    def _get_last_id(self) -> int:
        return int(self._execute("SELECT coalesce(max(id), 0) FROM changes")[0][0])

    def _update_effective_dates(self, changes: Sequence[RevisionChange], day: date) -> dict[int, date]:
        """Date the changes for which the text gives a new date. An edit under an unchanged date gets none."""
        old_dates = self._metadata.read_value(START_DATES_KEY, dict[str, date]) or {}
        versions, start_dates = self._documents.get_file_versions(), {}
        for (document,) in self._execute("SELECT id FROM documents"):
            start_date = versions[document].metadata.start_date
            # A file that is overwritten with a future version is still served with its former text.
            if known_date := start_date if (start_date or day) <= day else old_dates.get(document):
                start_dates[document] = known_date
        if start_dates != old_dates:
            self._metadata.write_value(START_DATES_KEY, dict[str, date], start_dates)

        successors = {document: self._find_successor(document) for document in {change.document for change in changes}}
        moved_dates = {old_date for document, old_date in old_dates.items() if document not in start_dates}
        saved_dates, effective_dates = self._fetch_mapping("SELECT id, saved FROM files"), {}
        for change in changes:
            document = successors[change.document]
            if (start_date := start_dates.get(document)) in moved_dates and document not in old_dates:
                old_dates[document] = start_dates[document]
            stated_dates = filter(None, [start_date, self._find_article_date(change, saved_dates)])
            if (stated_date := max(stated_dates, default=date.min)) > old_dates.get(document, date.min):
                effective_dates[change.provision_id] = min(stated_date, day)
        return effective_dates

    def _find_successor(self, document: str) -> str:
        """Return `document` if it is served, and otherwise the served document that has most of its provisions."""
        rows = self._execute("SELECT id FROM documents WHERE id = ?", document) or self._execute(
            """SELECT p.document FROM changes c JOIN provisions p ON p.id = c.provision
            WHERE c.document = ? AND position NOT NULL GROUP BY p.document ORDER BY count(*) DESC LIMIT 1""",
            document,
        )
        return str(rows[0][0]) if rows else document

    def _find_article_date(self, change: RevisionChange, saved_dates: Mapping[str, str]) -> date | None:
        """A revision without a date of its own has its file's, which says nothing about when it took effect."""
        query = "SELECT revised FROM revisions WHERE provision = ? AND revision = ? AND revised != ?"
        rows = self._execute(query, change.provision_id, change.new_revision, saved_dates.get(change.document))
        return date.fromisoformat(rows[0][0]) if rows else None

    def _select_amendments(self, clause: str, *values: object) -> list[Amendment]:
        rows = self._execute(
            f"""SELECT c.*, a.title AS old_title, a.text AS old_text, b.title AS new_title, b.text AS new_text
            FROM changes c
            LEFT JOIN revisions a ON a.provision = c.provision AND a.revision = old
            LEFT JOIN revisions b ON b.provision = c.provision AND b.revision = new {clause}""",
            *values,
        )
        return [_parse_amendment(row) for row in rows]


def _classify_change(old_revision: str | None, new_revision: str | None) -> ChangeKind:
    return "added" if not old_revision else "revised" if new_revision else "removed"


def _parse_amendment(row: sqlite3.Row) -> Amendment:
    old_text, new_text = (
        "\n".join(filter(None, [row[f"{side}_title"], row[f"{side}_text"]])) for side in ("old", "new")
    )
    return Amendment(
        document=row["document"],
        provision=row["key"],
        change=_classify_change(row["old"], row["new"]),
        on=date.fromisoformat(row["day"]),
        diff="\n".join(diff_lines(old_text, new_text)),
    )
