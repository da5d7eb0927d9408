"""Stores the reference graph, and every set of dependencies that a provision has had."""

import json
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from datetime import date

from pydantic import TypeAdapter

from citewell.core.database import Database
from citewell.core.records import Provision, RevisionReference
from citewell.corpus.entry_state import ProvisionNode
from citewell.corpus.graph.dependencies import Dependency, build_graph
from citewell.corpus.graph.resolution import DependencyKind
from citewell.readers.blocks import Link

_NODE = TypeAdapter(ProvisionNode)

type _DependencyRow = tuple[DependencyKind, int | None, str]  # kind, provision id, digest


@dataclass(frozen=True, kw_only=True)
class DependencyChange:
    """How one dependency differs from when a pin was made. An empty text means that it was, or is, absent."""

    kind: DependencyKind
    document: str
    provision: str  # empty for a heading
    old_text: str
    new_text: str


class GraphRepository:
    def __init__(self, database: Database) -> None:
        self._database, self._execute = database, database.execute

    def get_node(self, provision_id: int) -> ProvisionNode | None:
        """Return None unless the provision is served."""
        rows = self._execute("SELECT record FROM graph_nodes WHERE provision = ?", provision_id)
        return _NODE.validate_json(rows[0][0]) if rows else None

    def get_nodes(self) -> dict[int, ProvisionNode]:
        return {
            row[0]: _NODE.validate_json(row[1]) for row in self._execute("SELECT provision, record FROM graph_nodes")
        }

    def list_edges(self, kinds: Container[DependencyKind]) -> list[tuple[int, int]]:
        """List each served provision's id with the id of each of its dependencies of these kinds."""
        return [
            (provision_id, dependency_id)
            for provision_id, node in self.get_nodes().items()
            for kind, dependency_id, _ in self._load_dependencies(provision_id, node.fingerprint) or ()
            if dependency_id and kind in kinds
        ]

    def create_pin(self, provision: Provision, quote: str = "") -> RevisionReference:
        """Pin `provision` with its current dependencies. If it was revised after it was read, the pin is outdated."""
        node = self.get_node(provision.id)
        fingerprint = node.fingerprint if node and node.revision == provision.revision else ""
        return RevisionReference(
            provision=provision.id, revision=provision.revision, quote=quote, fingerprint=fingerprint
        )

    def get_pinned_fingerprint(self, pin: RevisionReference) -> str:
        """For a pin without one, return the first that its revision had here, if any."""
        query = "SELECT coalesce(first_fingerprint, '') FROM revisions WHERE provision = ? AND revision = ?"
        return pin.fingerprint or next((row[0] for row in self._execute(query, pin.provision, pin.revision)), "")

    def rebuild(self, provisions: Sequence[Provision], *, keep_pins: bool = False) -> None:
        """Store the graph of all served `provisions`. The caller holds a transaction.

        `keep_pins` says that the same files were only read differently, so pins without a fingerprint stay current.
        """
        titled_ids = {
            row[0] for row in self._execute("SELECT id FROM files WHERE json_extract(document, '$.has_title')")
        }
        graph = build_graph(provisions, self._read_links(), titled_ids)
        old_records = self._database.fetch_mapping("SELECT * FROM graph_nodes")
        first_fingerprints = self._database.fetch_mapping(
            """SELECT id, first_fingerprint FROM provisions p
            JOIN revisions r ON r.provision = id AND r.revision = p.revision WHERE position NOT NULL"""
        )
        change_dates = self._database.fetch_mapping(
            "SELECT provision, max(day) FROM changes WHERE old NOT NULL AND new NOT NULL GROUP BY provision"
        )
        documents: dict[int | None, str] = {provision.id: provision.document for provision in provisions}
        for provision in provisions:
            fingerprint, old_record = graph[provision.id].fingerprint, old_records.pop(provision.id, None)
            is_rebased = keep_pins and old_record and _NODE.validate_json(old_record).has_first_dependencies
            if is_first := is_rebased or not first_fingerprints[provision.id]:
                self._execute(
                    "UPDATE revisions SET first_fingerprint = ? WHERE provision = ? AND revision = ?",
                    fingerprint,
                    provision.id,
                    provision.revision,
                )
            changed_on = change_dates.get(provision.id)
            names = {documents.get(item.provision_id, provision.document) for item in graph[provision.id].dependencies}
            node = ProvisionNode(
                revision=provision.revision,
                fingerprint=fingerprint,
                has_first_dependencies=bool(is_first) or first_fingerprints[provision.id] == fingerprint,
                unsettled=provision.unsettled,
                changed_on=date.fromisoformat(changed_on) if changed_on else None,
                links=graph[provision.id].links,
                dependency_documents=tuple(sorted(names - {provision.document})),
            )
            if (record := _NODE.dump_json(node, exclude_defaults=True).decode()) != old_record:
                self._execute("REPLACE INTO graph_nodes VALUES (?, ?)", provision.id, record)
                self._save_dependencies(provision.id, fingerprint, graph[provision.id].dependencies)
        self._database.execute_many("DELETE FROM graph_nodes WHERE provision = ?", ([key] for key in old_records))

    def list_changes(self, pin: RevisionReference) -> list[DependencyChange] | None:
        """Compare the pinned dependencies with today's. Return None if this workspace never had the pinned ones."""
        node = self.get_node(pin.provision)
        old = self._load_dependencies(pin.provision, self.get_pinned_fingerprint(pin))
        new = self._load_dependencies(pin.provision, node.fingerprint) if node else None
        if old is None or new is None:
            return None
        texts: dict[tuple[DependencyKind, int | None], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, (dependencies, others) in enumerate([(old, new), (new, old)]):
            other_digests = {digest for _, _, digest in others}
            for kind, provision_id, digest in dependencies:
                if digest not in other_digests:
                    texts[kind, provision_id][side].append(self._load_text(digest))
        changes = []
        for (kind, provision_id), (old_texts, new_texts) in texts.items():
            (address,) = self._execute(
                "SELECT document, key FROM provisions WHERE id = ?", provision_id or pin.provision
            )
            changes.append(
                DependencyChange(
                    kind=kind,
                    document=address["document"],
                    provision=address["key"] if provision_id else "",
                    old_text="\n".join(old_texts),
                    new_text="\n".join(new_texts),
                )
            )
        return changes

    def _read_links(self) -> dict[str, list[Link]]:
        rows = self._execute("SELECT id, json_extract(document, '$.links') FROM files")
        return {document: [Link(**link) for link in json.loads(links or "[]")] for document, links in rows}

    def _save_dependencies(self, provision_id: int, fingerprint: str, dependencies: Sequence[Dependency]) -> None:
        rows = list(dict.fromkeys((item.kind, item.provision_id, item.digest) for item in dependencies))
        self._execute("REPLACE INTO dependency_sets VALUES (?, ?, ?)", provision_id, fingerprint, json.dumps(rows))
        texts = ((item.digest, item.text) for item in dependencies)
        self._database.execute_many("INSERT OR IGNORE INTO dependency_texts VALUES (?, ?)", texts)

    def _load_dependencies(self, provision_id: int, fingerprint: str) -> list[_DependencyRow] | None:
        query = "SELECT dependencies FROM dependency_sets WHERE provision = ? AND fingerprint = ?"
        return next((json.loads(row[0]) for row in self._execute(query, provision_id, fingerprint)), None)

    def _load_text(self, digest: str) -> str:
        return str(self._execute("SELECT text FROM dependency_texts WHERE digest = ?", digest)[0][0])
