"""The bank's public API: import, export, list, confirm and retire entries."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from citewell.answer.pipeline import AnswerPipeline
from citewell.core.access import FULL_SCOPE
from citewell.core.errors import CitewellError
from citewell.core.records import Entry, Source
from citewell.corpus.entry_state import EntryState
from citewell.corpus.workspace import RejectedEntry, Workspace
from citewell.curation.entries import EntryEditor, EntryRepository, build_source_query, get_entry_id
from citewell.curation.rows.files import ImportReport, RawRow, RowImport, enumerate_rows, read_rows, write_rows
from citewell.curation.rows.shapes import BankRow, SourceRow
from citewell.curation.rows.sources import export_source
from citewell.publish.publisher import Publisher

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ListedEntry:
    state: EntryState
    row: BankRow


class AnswerBank:
    """Each change is in effect when its call returns. Except in a server, the gate has been recalibrated too."""

    def __init__(self, workspace: Workspace, publisher: Publisher, pipeline: AnswerPipeline) -> None:
        self._workspace, self._publisher, self._pipeline = workspace, publisher, pipeline
        self._repository = EntryRepository(workspace)

    def import_file(self, file: str | PathLike[str]) -> ImportReport:
        return self._import_rows(read_rows(Path(file), "answer"))

    def add(self, rows: Iterable[Mapping[str, Any]]) -> ImportReport:
        """Add entries, or replace those with the same id."""
        return self._import_rows(enumerate_rows(rows))

    def confirm(
        self, *ids: str, document: str | None = None, provision: str | None = None, despite_figures: bool = False
    ) -> None:
        """Pin entries to the current text of their sources, or of the given provision."""
        if bool(document) != bool(provision):
            raise CitewellError(f"A source needs both a document and a provision, got {document=} and {provision=}")
        source = SourceRow(document=document, provision=provision) if document and provision else None
        with self._publisher.edit_bank():
            editor = EntryEditor(self._workspace)
            for entry_id in ids:
                editor.confirm_entry(entry_id, source, despite_figures=despite_figures)

    def retire(self, *ids: str) -> None:
        """Withdraw entries. This succeeds even if no model is available."""
        self._publisher.check_synced()
        with self._publisher.transaction():
            for entry_id in dict.fromkeys(ids):
                self._repository.retire_entry(self._repository.get_entry(entry_id))
        try:
            self._publisher.complete_build()
        except CitewellError as error:
            logger.warning("The entries are retired, but the gate has not been recalibrated: %s", error)

    def entries(self) -> list[ListedEntry]:
        workspace = self._workspace
        return [
            ListedEntry(state=workspace.get_entry_state(entry), row=export_entry(entry, workspace))
            for entry in workspace.entries.list_all()
        ]

    def rejects(self) -> list[RejectedEntry]:
        return self._workspace.rejects.list_all()

    def export_file(self, file: str | PathLike[str]) -> None:
        write_rows(Path(file), [listed.row.model_dump() for listed in self.entries()])

    def _import_rows(self, raw_rows: list[RawRow]) -> ImportReport:
        self._pipeline.get_snapshot()  # fail before any row is refused if there is no index
        row_import, proposed_sources = RowImport(raw_rows, BankRow), dict[str, Source]()
        row_import.prepare_rows(lambda row: proposed_sources.update(self._propose_source(row)))
        with self._publisher.edit_bank():
            return row_import.save_rows(EntryEditor(self._workspace, proposed_sources).save_row)

    def _propose_source(self, row: BankRow) -> dict[str, Source]:
        """Search for the source of a new answer that names none. It calls the models, so it runs without the lock."""
        if row.sources or ((entry := self._workspace.entries.get(get_entry_id(row))) and entry.answer == row.answer):
            return {}
        query = build_source_query(row)
        hits = self._pipeline.search_snapshot(query, self._pipeline.get_snapshot(), FULL_SCOPE, 1)
        return {query: hits[0].to_source()} if hits else {}


def export_entry(entry: Entry, workspace: Workspace) -> BankRow:
    return BankRow(
        id=entry.id,
        questions=list(entry.questions),
        contrasts=list(entry.contrasts),
        answer=entry.answer,
        sources=[export_source(pin, workspace) for pin in entry.pins],
        held=entry.held,
    )
