"""The documents that are served, their provisions and every revision of each provision."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal
from uuid import uuid4

from citewell.core.database import Database
from citewell.core.records import Provision, RevisionReference
from citewell.corpus.entry_state import is_current
from citewell.corpus.graph.repository import DependencyChange, GraphRepository
from citewell.corpus.history import RevisionChange
from citewell.corpus.identity import ProvisionAddress, match_provisions
from citewell.corpus.tables import WorkspaceMetadata
from citewell.readers.blocks import Document
from citewell.text.diff import diff_lines
from citewell.text.normalization import compute_revision

_SELECT_SERVED = """SELECT p.*, d.title AS document_title, r.title, text, revised
    FROM provisions p JOIN documents d ON d.id = document
    JOIN revisions r ON r.provision = p.id AND r.revision = p.revision WHERE position NOT NULL"""
_IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?))"


@dataclass(frozen=True, kw_only=True)
class ServedDocument:
    """A document as it is to be served today."""

    document: Document
    source_digest: str  # it need not be stored again while this is unchanged
    saved_on: date
    unsettled_keys: Collection[str]


@dataclass(frozen=True, kw_only=True)
class ProvisionStatus:
    """A pinned provision at its current or last address."""

    document: str
    provision: str
    state: Literal["live", "revised", "deleted"]
    pinned_text: str  # empty if this workspace has never had that revision
    current_text: str
    current_revision: str
    pinned_fingerprint: str
    current_fingerprint: str  # empty if it is deleted
    dependency_changes: Sequence[DependencyChange] | None  # None if the pinned dependencies are unknown here

    def list_changed_lines(self) -> list[str]:
        """Return the diff of the provision's own text, then of each dependency."""
        texts = [
            (self.pinned_text, self.current_text),
            *((item.old_text, item.new_text) for item in self.dependency_changes or ()),
        ]
        return [line for old_text, new_text in texts for line in diff_lines(old_text, new_text)]


class ProvisionRepository:
    def __init__(self, database: Database, metadata: WorkspaceMetadata, graph: GraphRepository) -> None:
        self._graph = graph
        self._execute, self._fetch_mapping, self._metadata = database.execute, database.fetch_mapping, metadata

    def get_provision(self, provision_id: int) -> Provision | None:
        """Return None unless the provision is served."""
        return next(map(_parse_provision, self._execute(f"{_SELECT_SERVED} AND p.id = ?", provision_id)), None)

    def list_provisions(self, document_id: str) -> list[Provision]:
        rows = self._execute(f"{_SELECT_SERVED} AND document = ? ORDER BY position", document_id)
        return [_parse_provision(row) for row in rows]

    def list_all(self) -> list[Provision]:
        return [_parse_provision(row) for row in self._execute(f"{_SELECT_SERVED} ORDER BY document, position")]

    def get_source_digests(self) -> dict[str, str]:
        return self._fetch_mapping("SELECT id, source_digest FROM documents")

    def get_document_versions(self) -> dict[str, str]:
        """Map each served document to a token that changes whenever its provisions are stored again."""
        return self._fetch_mapping("SELECT id, version FROM documents ORDER BY id")

    def count_served(self) -> tuple[int, int]:
        """Return the number of documents and of provisions."""
        (row,) = self._execute("SELECT (SELECT count(*) FROM documents), count(position) FROM provisions")
        return row[0], row[1]

    def get_status(self, pin: RevisionReference) -> ProvisionStatus:
        (row,) = self._execute("SELECT * FROM provisions WHERE id = ?", pin.provision)
        node = self._graph.get_node(pin.provision)
        is_live = is_current(pin, node)
        return ProvisionStatus(
            document=row["document"],
            provision=row["key"],
            state="live" if is_live else "revised" if node else "deleted",
            pinned_text=self._get_text(pin.provision, pin.revision),
            current_text=self._get_text(pin.provision, node.revision) if node else "",
            current_revision=row["revision"],
            pinned_fingerprint=self._graph.get_pinned_fingerprint(pin),
            current_fingerprint=node.fingerprint if node else "",
            dependency_changes=() if is_live else self._graph.list_changes(pin),
        )

    def resolve_provision_id(self, document_id: str, key: str, revision: str) -> int:
        """Find the provision that an exported source means. An unknown one is inserted, so that its text revives it."""
        rows = self._execute(
            """SELECT id, document = ? AND key = ? AS is_at_address FROM provisions
            WHERE id IN (SELECT provision FROM revisions WHERE revision = ?)""",
            document_id,
            key,
            revision,
        )
        candidates = [row for row in rows if row["is_at_address"]] or rows
        if len(candidates) != 1:
            candidates = self._execute(
                "SELECT id FROM provisions WHERE document = ? AND key = ? ORDER BY position IS NULL", document_id, key
            ) or self._execute(
                "INSERT INTO provisions (document, key, headings, revision) VALUES (?, ?, '[]', ?) RETURNING id",
                document_id,
                key,
                revision,
            )
        return int(candidates[0]["id"])

    def replace_documents(
        self, documents: Sequence[ServedDocument], removed_ids: Iterable[str], successors: Mapping[str, str]
    ) -> list[RevisionChange]:
        """Store `documents` and stop serving `removed_ids`. `successors` maps those to their replacements."""
        affected_ids = [*removed_ids, *(served.document.id for served in documents)]
        if not affected_ids:
            return []
        affected = json.dumps(affected_ids)
        previous = self._get_addresses(f"position NOT NULL AND document {_IN_JSON_ARRAY}", affected)
        incoming = {
            ProvisionAddress(
                document=served.document.id,
                key=section.key,
                revision=compute_revision(section.title, section.text),
                title=section.title,
            ): (position, served)
            for served in documents
            for position, section in enumerate(served.document.sections)
        }
        known_ids = match_provisions(incoming, previous, self._get_addresses("position IS NULL"), successors)
        self._execute(f"UPDATE provisions SET position = NULL WHERE document {_IN_JSON_ARRAY}", affected)
        self._execute(f"DELETE FROM documents WHERE id {_IN_JSON_ARRAY}", affected)
        for served in documents:
            row = served.document.id, served.document.title, served.source_digest, uuid4().hex
            self._execute("INSERT INTO documents VALUES (?, ?, ?, ?)", *row)
        changes = []
        for address, (position, served) in incoming.items():
            provision_id = self._save_provision(known_ids.get(address), address, position, served)
            if (old_address := previous.pop(provision_id, None)) != address:
                changes.append(_describe_change(provision_id, old_address, address))
        changes += [
            _describe_change(provision_id, address, None)
            for provision_id, address in previous.items()
            if address not in incoming
        ]
        self._metadata.mark_changed()
        return changes

    def _get_text(self, provision_id: int, revision: str) -> str:
        rows = self._execute(
            "SELECT title, text FROM revisions WHERE provision = ? AND revision = ?", provision_id, revision
        )
        return "\n".join(filter(None, rows[0])) if rows else ""

    def _get_addresses(self, condition: str, *values: str) -> dict[int, ProvisionAddress]:
        rows = self._execute(
            f"""SELECT id, document, key, p.revision, coalesce(title, '') FROM provisions p
            LEFT JOIN revisions r ON r.provision = id AND r.revision = p.revision WHERE {condition} ORDER BY id""",
            *values,
        )
        return {
            provision_id: ProvisionAddress(document=document, key=key, revision=revision, title=title)
            for provision_id, document, key, revision, title in rows
        }

    def _save_provision(
        self, known_id: int | None, address: ProvisionAddress, position: int, served: ServedDocument
    ) -> int:
        section = served.document.sections[position]
        ((provision_id,),) = self._execute(
            """INSERT INTO provisions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE SET
            document = ?2, key = ?3, position = ?4, headings = ?5, revision = ?6, page = ?7, unsettled = ?8, number = ?9
            RETURNING id""",
            known_id,
            address.document,
            address.key,
            position,
            json.dumps(section.headings),
            address.revision,
            section.page,
            address.key in served.unsettled_keys,
            section.number,
        )
        # Text that changed under an unchanged date is dated by its file instead.
        ((latest_date,),) = self._execute("SELECT max(revised) FROM revisions WHERE provision = ?", provision_id)
        revised = section.dated if section.dated and str(section.dated) > (latest_date or "") else served.saved_on
        self._execute(
            "INSERT INTO revisions VALUES (?1, ?2, ?3, ?4, ?5, NULL) ON CONFLICT DO UPDATE SET title = ?3, text = ?4",
            provision_id,
            address.revision,
            section.title,
            section.text,
            str(revised),
        )
        return int(provision_id)


def _parse_provision(row: sqlite3.Row) -> Provision:
    return Provision(
        id=row["id"],
        document=row["document"],
        document_title=row["document_title"],
        provision=row["key"],
        title=row["title"],
        headings=tuple(json.loads(row["headings"])),
        text=row["text"],
        revision=row["revision"],
        revised=date.fromisoformat(row["revised"]),
        page=row["page"],
        unsettled=bool(row["unsettled"]),
        number=row["number"],
    )


def _describe_change(provision_id: int, old: ProvisionAddress | None, new: ProvisionAddress | None) -> RevisionChange:
    address = new or old
    assert address
    return RevisionChange(
        provision_id=provision_id,
        document=address.document,
        key=address.key,
        old_revision=old.revision if old else None,
        new_revision=new.revision if new else None,
    )
