"""The `sync` and `show` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from citewell.interfaces.cli.common import DirectoryArgument, JsonFlag, open_citewell, print_result

if TYPE_CHECKING:
    from citewell.core.records import Provision
    from citewell.corpus.documents import DocumentSummary, Refusal
    from citewell.corpus.history import Amendment
    from citewell.publish.sync import SyncReport

MAX_LISTED_LINES = 20
_STATE_LABELS = {"unsettled": "No instant answers from", "served": "Serving"}

app = typer.Typer()


@app.command("sync")
def sync_directory(
    directory: DirectoryArgument = None,
    reindex: Annotated[bool, typer.Option("--reindex", help="Embed everything again, as for a new embedder.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Read a directory of documents. Exits 1 if a file was refused."""
    with open_citewell() as citewell:
        report = citewell.sync(directory, reindex=reindex)
    print_result(report, format_sync_report(report), as_json)
    raise typer.Exit(1 if report.refused else 0)


@app.command("show")
def show_document(
    document: Annotated[str, typer.Argument(help="Its path under the synced directory.")],
    provision: Annotated[str | None, typer.Argument(help="Only the provision with this key.")] = None,
    history: Annotated[bool, typer.Option("--history", help="Print what changed, newest first.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print a document's provisions, whether or not it is the version in force."""
    with open_citewell() as citewell:
        if history:
            amendments = citewell.documents.history(document, provision)
            text = "\n\n".join(map(_format_amendment, amendments)) or "No changes"
            print_result({"history": amendments}, text, as_json)
            return
        summary, provisions = citewell.documents.get_summary(document), citewell.show(document, provision)
    text = "\n\n".join([_format_document_state(summary), *map(_format_provision, provisions)])
    print_result(vars(summary) | {"provisions": list(map(_serialize_provision, provisions))}, text, as_json)


def format_sync_report(report: SyncReport) -> str:
    counts = f"{report.added} added, {report.revised} revised, {report.moved} moved, {report.removed} removed"
    lines = [f"{report.documents} documents, {report.provisions} provisions ({counts})"]
    if report.added < report.provisions or report.removed:  # a first sync would list every provision
        changes = sorted(report.changes, key=lambda change: change.change == "added")
        lines += _truncate_lines([f"  {change.change:8}{change.document} {change.provision}" for change in changes])
    if report.changes and (report.revised or report.removed or report.entries or report.golden):
        lines.append(f"That touched {report.entries} entries and {report.golden} golden rows")
    superseded = [summary for summary in report.versions if summary.state == "superseded"]
    lines += _truncate_lines(list(map(_format_document_state, superseded)))
    lines += [_format_document_state(summary) for summary in report.versions if summary.state != "superseded"]
    lines += [f"Partly read {warning.document}: {warning.reason}" for warning in report.unread]
    return "\n".join([*lines, *map(format_refusal, report.refused)])


def format_refusal(refusal: Refusal) -> str:
    return f"Refused {refusal.document}: {refusal.reason}"


def _truncate_lines(lines: list[str]) -> list[str]:
    omitted_count = len(lines) - MAX_LISTED_LINES
    return [*lines[:MAX_LISTED_LINES], f"  and {omitted_count} more; --json lists all"] if omitted_count > 0 else lines


def _format_document_state(summary: DocumentSummary) -> str:
    date = f" (dated {summary.dated})" if summary.dated else ""
    reason = f": {summary.reason}" if summary.reason else ""
    return f"{_STATE_LABELS.get(summary.state, 'Not serving')} {summary.document}{date}{reason}"


def _format_amendment(amendment: Amendment) -> str:
    return f"{amendment.on}  {amendment.change}  {amendment.document} {amendment.provision}\n{amendment.diff}"


def _format_provision(provision: Provision) -> str:
    title = "" if provision.title in provision.provision else f" ({provision.title})"
    page = f", page {provision.page}" if provision.page else ""
    return f"{provision.provision}{title}  [{provision.revised}{page}]\n{provision.text}"


def _serialize_provision(provision: Provision) -> dict[str, object]:
    return vars(provision) | {"title": f"{provision.number} {provision.title}".strip()}
