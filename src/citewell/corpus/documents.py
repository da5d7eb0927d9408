"""Every file that was read or refused, and the former text of served ones, so that no version needs the source."""

import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

from pydantic import TypeAdapter

from citewell.core.database import Database
from citewell.core.messages import Message, Translatable, dump_for_storage, join_messages
from citewell.corpus.tables import WorkspaceMetadata
from citewell.corpus.versions.metadata import METADATA_VERSION, VersionMetadata, extract_version_metadata
from citewell.corpus.versions.selection import DocumentState, VersionStatus
from citewell.readers.blocks import Document

# A path that has no file for longer starts afresh. A shorter gap may be an editor that deletes before it saves.
MAX_MISSING_DURATION = timedelta(days=1)

_DOCUMENT, _STATUS = TypeAdapter(Document), TypeAdapter(VersionStatus)
_VERSIONED_METADATA = TypeAdapter(tuple[str, VersionMetadata])
_METADATA_PREFIX = f'["{METADATA_VERSION}",'  # how current metadata starts; this is checked before its shape is
_MESSAGE: TypeAdapter[str | None] = TypeAdapter(Translatable | None)


@dataclass(frozen=True, kw_only=True)
class ParsedFile:
    document: Document
    metadata: VersionMetadata
    digest: str
    saved_on: date


@dataclass(frozen=True, kw_only=True)
class FileVersion:
    """Identifies a present or a former content of a path, without its text."""

    metadata: VersionMetadata
    digest: str


@dataclass(frozen=True, kw_only=True)
class DocumentSummary:
    document: str
    title: str
    state: DocumentState
    reason: str | None  # why it has this state, and which part could not be read
    provisions: int
    dated: date | None
    unread: str | None = None


@dataclass(frozen=True)
class Refusal:
    document: str
    reason: str


class DocumentRepository:
    def __init__(self, database: Database, metadata: WorkspaceMetadata) -> None:
        self._get_today = metadata.get_today
        self._execute, self._fetch_mapping = database.execute, database.fetch_mapping

    def save(self, file: ParsedFile) -> None:
        document = file.document
        self._keep_former_file(document.id)
        self._execute(
            "REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            document.id,
            file.digest,
            str(file.saved_on),
            document.title,
            dump_for_storage(_MESSAGE, document.unread).decode(),
            len(document.sections),
            _serialize_metadata(file.metadata),
            dump_for_storage(_DOCUMENT, document).decode(),
        )

    def delete(self, document_ids: Iterable[str]) -> None:
        for document_id in document_ids:
            self._keep_former_file(document_id)
            self._execute("DELETE FROM files WHERE id = ?", document_id)

    def get_parsed_file(self, document_id: str, digest: str | None = None) -> ParsedFile:
        """Return the present file, or the present or former one that has `digest`."""
        rows = self._execute("SELECT * FROM files WHERE id = ? AND digest = coalesce(?, digest)", document_id, digest)
        (row,) = rows or self._execute("SELECT * FROM former_files WHERE id = ? AND digest = ?", document_id, digest)
        return ParsedFile(
            document=_DOCUMENT.validate_json(row["document"]),
            metadata=self._parse_metadata(row),
            digest=row["digest"],
            saved_on=date.fromisoformat(row["saved"]),
        )

    def get_file_digests(self) -> dict[str, str]:
        return self._fetch_mapping("SELECT id, digest FROM files")

    def get_file_versions(self) -> dict[str, FileVersion]:
        rows = self._execute("SELECT id, digest, version_metadata FROM files ORDER BY id")
        return {row["id"]: FileVersion(metadata=self._parse_metadata(row), digest=row["digest"]) for row in rows}

    def get_former_versions(self) -> dict[str, list[FileVersion]]:
        """Map paths to the contents that they had while they were served, oldest first."""
        versions: dict[str, list[FileVersion]] = {}
        for row in self._execute("SELECT id, digest, version_metadata FROM former_files ORDER BY rowid"):
            version = FileVersion(metadata=self._parse_metadata(row), digest=row["digest"])
            versions.setdefault(row["id"], []).append(version)
        return versions

    def prune_former_files(self, today: date) -> None:
        """Keep the last text of each effective date, and any other of which a present file is a copy."""
        is_present = "(id IN (SELECT id FROM files) OR id IN (SELECT document FROM refusals))"
        expired_before = str(today - MAX_MISSING_DURATION)
        self._execute(f"DELETE FROM former_files WHERE {is_present} AND missing_since < ?", expired_before)
        self._execute(
            f"UPDATE former_files SET missing_since = iif({is_present}, NULL, coalesce(missing_since, ?))", str(today)
        )
        fingerprints = {version.metadata.fingerprint for version in self.get_file_versions().values()}
        for document_id, versions in self.get_former_versions().items():
            last_digests = {version.metadata.start_date: version.digest for version in versions}.values()
            for version in versions:
                if version.digest not in last_digests and version.metadata.fingerprint not in fingerprints:
                    self._execute("DELETE FROM former_files WHERE id = ? AND digest = ?", document_id, version.digest)

    def update_outdated_metadata(self) -> None:
        """Store again the metadata that another METADATA_VERSION derived."""
        for table in ("files", "former_files"):
            outdated = f"SELECT rowid, id, digest, version_metadata FROM {table} WHERE instr(version_metadata, ?) != 1"
            for row in self._execute(outdated, _METADATA_PREFIX):
                serialized = _serialize_metadata(self._parse_metadata(row))
                self._execute(f"UPDATE {table} SET version_metadata = ? WHERE rowid = ?", serialized, row["rowid"])

    def get_version_statuses(self) -> dict[str, VersionStatus]:
        rows = self._execute("SELECT document, status FROM version_statuses")
        return {document_id: _STATUS.validate_json(status) for document_id, status in rows}

    def save_version_statuses(self, statuses: Mapping[str, VersionStatus]) -> None:
        self._execute("DELETE FROM version_statuses")
        for document_id, status in statuses.items():
            serialized = dump_for_storage(_STATUS, status).decode()
            self._execute("INSERT INTO version_statuses VALUES (?, ?)", document_id, serialized)

    def list_summaries(self, document_id: str | None = None) -> list[DocumentSummary]:
        """Summarise one document, or by default all of them."""
        rows = self._execute(
            """SELECT f.id, digest, title, unread, version_metadata, status,
            coalesce(nullif((SELECT count(position) FROM provisions WHERE document = f.id), 0), sections) AS count
            FROM files f JOIN version_statuses s ON s.document = f.id WHERE f.id = coalesce(?, f.id) ORDER BY f.id""",
            document_id,
        )
        summaries = []
        for row in rows:
            metadata, status = self._parse_metadata(row), _STATUS.validate_json(row["status"])
            unread = _MESSAGE.validate_json(row["unread"])
            summaries.append(
                DocumentSummary(
                    document=row["id"],
                    title=row["title"],
                    state=status.state,
                    reason=join_messages("; ", filter(None, [status.reason, _describe_old_text(metadata), unread]))
                    or None,
                    provisions=row["count"],
                    dated=metadata.stated_date or metadata.start_date,
                    unread=unread,
                )
            )
        return summaries

    def save_refusals(self, reasons: Mapping[str, str], attempt_keys: Mapping[str, str]) -> None:
        self._execute("DELETE FROM refusals")
        for document_id, reason in reasons.items():
            serialized = dump_for_storage(_MESSAGE, reason).decode()
            self._execute(
                "INSERT INTO refusals VALUES (?, ?, ?)", document_id, serialized, attempt_keys.get(document_id)
            )

    def list_refusals(self) -> list[Refusal]:
        rows = self._execute("SELECT document, reason FROM refusals ORDER BY document")
        return [Refusal(document_id, _MESSAGE.validate_json(reason) or "") for document_id, reason in rows]

    def get_failed_attempts(self) -> dict[str, str]:
        """Map the key of each failed attempt to parse a file to its reason."""
        rows = self._execute("SELECT attempt, reason FROM refusals WHERE attempt NOT NULL")
        return {attempt_key: _MESSAGE.validate_json(reason) or "" for attempt_key, reason in rows}

    def _parse_metadata(self, row: sqlite3.Row) -> VersionMetadata:
        """Metadata is never migrated: if it is outdated, it is derived again from the stored document."""
        if row["version_metadata"].startswith(_METADATA_PREFIX):
            return _VERSIONED_METADATA.validate_json(row["version_metadata"])[1]
        rows = self._execute(
            """SELECT document FROM files WHERE id = ?1 AND digest = ?2
            UNION ALL SELECT document FROM former_files WHERE id = ?1 AND digest = ?2""",
            row["id"],
            row["digest"],
        )
        return extract_version_metadata(_DOCUMENT.validate_json(rows[0]["document"]))

    def _keep_former_file(self, document_id: str) -> None:
        """Keep a file that is about to be overwritten or deleted, if its text is in force."""
        rows = self._execute(
            """SELECT id, digest, version_metadata, status FROM files
            JOIN version_statuses s ON s.document = id WHERE id = ?""",
            document_id,
        )
        for row in rows:
            metadata, status = self._parse_metadata(row), _STATUS.validate_json(row["status"])
            if status.is_served and metadata.has_text and (metadata.effective_date or date.min) <= self._get_today():
                self._execute(
                    """REPLACE INTO former_files (id, digest, saved, version_metadata, document)
                    SELECT id, digest, saved, version_metadata, document FROM files WHERE id = ?""",
                    document_id,
                )


def _describe_old_text(metadata: VersionMetadata) -> Message | None:
    keys = ", ".join(metadata.old_text_keys)
    return Message("the old text in {provisions} is not served", provisions=keys) if keys else None


def _serialize_metadata(metadata: VersionMetadata) -> str:
    return dump_for_storage(_VERSIONED_METADATA, (METADATA_VERSION, metadata)).decode()
