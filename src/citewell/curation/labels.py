"""The golden set: how a label becomes a golden row, when a row is stale, and the public API."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from citewell.core.errors import CitewellError
from citewell.core.messages import Message
from citewell.core.records import GoldenRow
from citewell.corpus.workspace import Workspace
from citewell.curation.rows.files import (
    Change,
    ImportReport,
    RawRow,
    RowImport,
    RowResult,
    enumerate_rows,
    read_rows,
    validate_row,
    write_rows,
)
from citewell.curation.rows.shapes import LabelRow
from citewell.curation.rows.sources import SourceResolver, export_source
from citewell.publish.publisher import Publisher
from citewell.text.normalization import normalize_question

STALE_NOTE = Message("Stale: its provision has changed, so it does not count until it is judged again")


@dataclass(frozen=True, kw_only=True)
class StaleRow:
    question: str
    entry: str | None
    document: str
    provision: str
    reason: str
    diff: str


class LabelEditor:
    """Builds golden rows from labels. An instance must not outlive one transaction."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._resolver = workspace, SourceResolver(workspace)
        self._saved_labels: dict[str, str | None] = {}

    def save_row(self, label: LabelRow) -> RowResult:
        """Importing an unchanged row is not a new verdict, so it does not renew a stale one."""
        key = normalize_question(label.question)
        if self._saved_labels.get(key, label.entry) != label.entry:
            raise CitewellError(Message("an earlier row gives this question another label"))
        previous, row = self._workspace.golden.get(key), self._build_row(label)
        self._saved_labels[key] = label.entry
        if previous and _is_same_verdict(label, row, previous, self._workspace):
            return self._build_result(label, previous, "unchanged")
        self._workspace.golden.put(key, row)
        return self._build_result(label, row, "changed" if previous else "added")

    def build_judged_row(self, label: LabelRow, previous: GoldenRow | None) -> GoldenRow:
        """Treat `label` as a verdict on the current text and the current bank."""
        row = self._build_row(label)
        pins = row.pins or (previous.pins if previous and label.answerable is not False else ())
        return replace(row, pins=tuple(filter(None, map(self._resolver.renew_reference, pins))))

    def _build_row(self, label: LabelRow) -> GoldenRow:
        pins = tuple(map(self._resolver.resolve_source, label.sources))
        if label.entry:
            if not (entry := self._workspace.entries.get(label.entry)):
                raise CitewellError(Message("the bank has no entry {entry}", entry=label.entry))
            pins = pins or entry.pins
        return GoldenRow(
            question=label.question,
            entry=label.entry,
            answerable=True if label.entry or pins else label.answerable,
            pins=pins,
            judged=self._workspace.metadata.advance_logical_time(),
        )

    def _build_result(self, label: LabelRow, row: GoldenRow, change: Change) -> RowResult:
        note = None if self._workspace.are_current(row.pins) else STALE_NOTE
        return RowResult(key=label.question, change=change, note=note)


def _is_same_verdict(label: LabelRow, row: GoldenRow, previous: GoldenRow, workspace: Workspace) -> bool:
    """Sources count only if `label` names some, and revisions and fingerprints only if it states one."""
    has_fingerprints, get_fingerprint = (
        any(source.fingerprint for source in label.sources),
        workspace.graph.get_pinned_fingerprint,
    )
    has_revisions = any(source.revision for source in label.sources)

    def get_sources(golden_row: GoldenRow) -> set[tuple[int, str | None, str | None]]:
        return {
            (pin.provision, pin.revision if has_revisions else None, get_fingerprint(pin) if has_fingerprints else None)
            for pin in golden_row.pins
        }

    has_same_label = (previous.entry, previous.answerable) == (row.entry, row.answerable)
    return has_same_label and (not label.sources or get_sources(previous) == get_sources(row))


def list_stale_rows(workspace: Workspace) -> list[StaleRow]:
    stale_rows = []
    for row in workspace.golden.list_all():
        if statuses := [workspace.provisions.get_status(pin) for pin in row.pins if not workspace.are_current([pin])]:
            lines = (line for status in statuses for line in status.list_changed_lines())
            stale_rows.append(
                StaleRow(
                    question=row.question,
                    entry=row.entry,
                    document=statuses[0].document,
                    provision=statuses[0].provision,
                    reason=statuses[0].state,
                    diff="\n".join(dict.fromkeys(lines)),
                )
            )
    return stale_rows


class GoldenSet:
    """Each change is in effect when its call returns. Except in a server, the gate has been recalibrated too."""

    def __init__(self, workspace: Workspace, publisher: Publisher) -> None:
        self._workspace, self._publisher = workspace, publisher

    def import_file(self, file: str | PathLike[str]) -> ImportReport:
        return self._import_rows(read_rows(Path(file), "entry"))

    def add(self, rows: Iterable[Mapping[str, Any]]) -> ImportReport:
        return self._import_rows(enumerate_rows(rows))

    def judge(self, question: str, entry: str | None, *, answerable: bool | None = None) -> None:
        """Record a person's verdict. It also renews a stale or requeued row."""
        label = validate_row({"question": question, "entry": entry, "answerable": answerable}, LabelRow)
        golden, key = self._workspace.golden, normalize_question(label.question)
        with self._publisher.edit_bank():
            golden.put(key, LabelEditor(self._workspace).build_judged_row(label, golden.get(key)))

    def rows(self) -> list[LabelRow]:
        return [
            LabelRow(
                question=row.question,
                entry=row.entry,
                answerable=row.answerable,
                sources=[export_source(pin, self._workspace) for pin in row.pins],
            )
            for row in self._workspace.golden.list_all()
        ]

    def export_file(self, file: str | PathLike[str]) -> None:
        write_rows(Path(file), [row.model_dump() for row in self.rows()])

    def stale(self) -> list[StaleRow]:
        return list_stale_rows(self._workspace)

    def _import_rows(self, raw_rows: list[RawRow]) -> ImportReport:
        row_import = RowImport(raw_rows, LabelRow)
        with self._publisher.edit_bank():
            return row_import.save_rows(LabelEditor(self._workspace).save_row)
