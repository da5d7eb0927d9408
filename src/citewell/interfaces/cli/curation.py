"""The `bank` and `golden` commands, and `calibrate` and `evaluate`, which use the golden rows."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from citewell.core.errors import CitewellError
from citewell.interfaces.cli.common import JsonFlag, open_citewell, print_json, print_result

if TYPE_CHECKING:
    from citewell.curation.bank import ListedEntry
    from citewell.curation.evaluation import Evaluation
    from citewell.curation.labels import StaleRow
    from citewell.curation.mining import Suggestion
    from citewell.curation.rows.files import ImportReport, RowNote
    from citewell.index.calibration import Calibration

EntryIdsArgument = Annotated[list[str], typer.Argument(metavar="ID...")]
ExportFileArgument = Annotated[Path | None, typer.Argument(help="By default, print JSON lines.")]

app = typer.Typer()
bank_app = typer.Typer(name="bank", help="Keep the verified answers.", no_args_is_help=True)
golden_app = typer.Typer(
    name="golden", help="Keep the labelled questions that calibrate the gate.", no_args_is_help=True
)
app.add_typer(bank_app)
app.add_typer(golden_app)


@bank_app.command("import")
def import_entries(file: Path, as_json: JsonFlag = False) -> None:
    """Add or replace entries from .jsonl, .csv or .xlsx. Exits 1 if a row was refused."""
    with open_citewell() as citewell:
        report = citewell.bank.import_file(file)
        _print_import_report(report, citewell.calibration().verdict, as_json)
    raise typer.Exit(1 if report.refused else 0)


@bank_app.command("export")
def export_entries(file: ExportFileArgument = None, as_json: JsonFlag = False) -> None:
    """Write every entry, with the revisions that it is pinned to."""
    with open_citewell() as citewell:
        if file:
            citewell.bank.export_file(file)
        else:
            for entry in citewell.bank.entries():
                print_json(entry.row)


@bank_app.command("generate")
def generate_entries(
    max_calls: Annotated[int | None, typer.Option(min=0, metavar="N", help="Stop after this many model calls.")] = None,
    afresh: Annotated[
        bool, typer.Option("--afresh", help="Try every provision again, even after convergence.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write verified entries with a language model, until more rounds would add little."""
    with open_citewell() as citewell:
        report = citewell.generate(max_calls, afresh=afresh)
    usage = report.usage
    counts = f"{report.added} added, {report.merged} merged, {report.renewed} renewed, {report.rejected} rejected"
    cost = f"{usage.calls} calls, {usage.tokens} tokens" + (f", ${usage.dollars:.2f}" if usage.dollars else "")
    print_result(report, f"Stopped: {report.stopped}. {counts}; {cost}.", as_json)


@bank_app.command("rejects")
def list_rejects(as_json: JsonFlag = False) -> None:
    """List what the generator proposed and the verifier kept out."""
    with open_citewell() as citewell:
        rejects = citewell.bank.rejects()
    text = "\n\n".join(
        f"{reject.document} {reject.provision}: {reject.reason}\n  Q. {reject.question}\n  A. {reject.answer}"
        for reject in rejects
    )
    print_result({"rejects": rejects}, text or "Nothing was rejected.", as_json)


@bank_app.command("list")
def list_entries(
    waiting: Annotated[bool, typer.Option("--waiting", help="Only held, dead and paused entries.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """List the entries as live, dead, held or paused."""
    with open_citewell() as citewell:
        entries = [entry for entry in citewell.bank.entries() if not waiting or entry.state != "live"]
    print_result({"entries": entries}, "\n\n".join(map(_format_entry, entries)) or "No entries.", as_json)


@bank_app.command("confirm")
def confirm_entries(
    entry_ids: EntryIdsArgument,
    document: Annotated[
        str | None, typer.Option(help="With --provision, a source that replaces the current one.")
    ] = None,
    provision: str | None = None,
    despite_figures: Annotated[
        bool, typer.Option("--despite-figures", help="Even if the source lacks a figure.")
    ] = False,
) -> None:
    """Confirm held or dead entries against the current text of their provisions."""
    with open_citewell() as citewell:
        citewell.bank.confirm(*entry_ids, document=document, provision=provision, despite_figures=despite_figures)
    print(f"Confirmed {', '.join(entry_ids)}")


@bank_app.command("retire")
def retire_entries(entry_ids: EntryIdsArgument) -> None:
    """Remove entries from the bank."""
    with open_citewell() as citewell:
        citewell.bank.retire(*entry_ids)
    print(f"Retired {', '.join(entry_ids)}")


@golden_app.command("import")
def import_golden_rows(file: Path, as_json: JsonFlag = False) -> None:
    """Add labelled questions from .jsonl, .csv or .xlsx. Exits 1 if a row was refused."""
    with open_citewell() as citewell:
        report = citewell.golden.import_file(file)
        _print_import_report(report, citewell.calibration().verdict, as_json)
    raise typer.Exit(1 if report.refused else 0)


@golden_app.command("export")
def export_golden_rows(file: ExportFileArgument = None, as_json: JsonFlag = False) -> None:
    """Write every row, with the revisions that it was judged on."""
    with open_citewell() as citewell:
        if file:
            citewell.golden.export_file(file)
        else:
            for row in citewell.golden.rows():
                print_json(row)


@golden_app.command("judge")
def judge_question(
    question: str,
    entry: Annotated[str | None, typer.Option(metavar="ID", help="This entry answers it.")] = None,
    no_entry: Annotated[bool, typer.Option("--no-entry", help="No entry answers it.")] = False,
    unanswerable: Annotated[bool, typer.Option("--unanswerable", help="No document answers it.")] = False,
) -> None:
    """Give your verdict on one question, for today's documents and bank."""
    if bool(entry) + no_entry + unanswerable != 1:
        raise CitewellError("Give one of --entry ID, --no-entry and --unanswerable")
    with open_citewell() as citewell:
        citewell.golden.judge(question, entry, answerable=False if unanswerable else None)
        print(citewell.calibration().verdict)


@golden_app.command("sample")
def sample_questions(count: Annotated[int, typer.Option(min=1, metavar="N")] = 20, as_json: JsonFlag = False) -> None:
    """Pick the logged questions most worth labelling."""
    with open_citewell() as citewell:
        _print_suggestions(citewell.sample(count), as_json)


@golden_app.command("candidates")
def list_candidates(as_json: JsonFlag = False) -> None:
    """List rows to judge again, and questions whose answer seems to have missed."""
    with open_citewell() as citewell:
        _print_suggestions(citewell.candidates(), as_json)


@golden_app.command("stale")
def list_stale_rows(as_json: JsonFlag = False) -> None:
    """List the rows whose provision was revised or deleted."""
    with open_citewell() as citewell:
        rows = citewell.golden.stale()
    print_result({"rows": rows}, "\n\n".join(map(_format_stale_row, rows)) or "No row is stale.", as_json)


@app.command("calibrate")
def calibrate_gate(
    check: Annotated[bool, typer.Option("--check", help="Change nothing; exit 1 if a fresh run would differ.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save here, or compare with it in --check.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Set the gate's thresholds from the golden rows, or say why it stays off."""
    from citewell.gate.plot import render_calibration_plot
    from citewell.publish.calibrator import load_report, save_report, summarize_calibration

    with open_citewell() as citewell:
        if check:
            differences = citewell.check_calibration(load_report(report) if report else None)
            print_result({"differences": differences}, "\n".join(differences) or "A fresh calibration agrees.", as_json)
            raise typer.Exit(1 if differences else 0)
        calibration = citewell.calibrate()
        plot_file = citewell.settings.home / "calibration.svg"
    plot_file.write_text(render_calibration_plot(calibration), "utf-8")
    if report:
        save_report(report, calibration)
    result = vars(summarize_calibration(calibration)) | {"plot": plot_file}
    print_result(result, f"{_format_calibration(calibration)}\nPlot: {plot_file}", as_json)


@app.command("evaluate")
def evaluate_golden_rows(
    min_recall: Annotated[float, typer.Option(min=0, max=1, help="The minimum recall@10.")] = 0.8,
    as_json: JsonFlag = False,
) -> None:
    """Ask every golden question. Exits 1 under the minimum recall, or over 2% wrong instant answers."""
    with open_citewell() as citewell:
        evaluation = citewell.evaluate(min_recall)
    print_result(evaluation, _format_evaluation(evaluation), as_json)
    raise typer.Exit(1 if evaluation.failures else 0)


def format_import_report(report: ImportReport) -> str:
    lines = [
        f"{report.added} added, {report.changed} changed, {report.unchanged} unchanged, {len(report.refused)} refused",
        *(f"{_format_row_location(note)} ({note.key}): {note.reason}" for note in report.notes),
        *(f"{_format_row_location(note)} was refused: {note.reason}" for note in report.refused),
    ]
    return "\n".join(lines)


def _print_import_report(report: ImportReport, gate_verdict: str, as_json: bool) -> None:
    print_result(vars(report) | {"gate": gate_verdict}, f"{format_import_report(report)}\n{gate_verdict}", as_json)


def _print_suggestions(rows: list[Suggestion], as_json: bool) -> None:
    lines = [f"{row.question}\n  {row.reason}; nearest entry: {row.suggested or 'none'}; {row.times}×" for row in rows]
    print_result({"rows": rows}, "\n".join(lines) or "Nothing to label.", as_json)


def _format_row_location(note: RowNote) -> str:
    return f"Line {note.line}" + (f" of {note.sheet}" if note.sheet else "")


def _format_entry(entry: ListedEntry) -> str:
    row = entry.row
    sources = [f"  {source.document} {source.provision}: {source.quote or ''}".rstrip(": ") for source in row.sources]
    state = f"{entry.state}: {row.held}" if row.held else entry.state
    return "\n".join([f"{row.id} ({state})", f"  Q. {row.questions[0]}", f"  A. {row.answer}", *sources])


def _format_stale_row(row: StaleRow) -> str:
    return f"{row.question} → {row.entry or 'no entry'}\n{row.document} {row.provision} was {row.reason}\n{row.diff}"


def _format_calibration(calibration: Calibration) -> str:
    evidence = calibration.evidence
    thresholds = [f"{name} {value:.2f}" for name, value in vars(calibration.thresholds).items() if value is not None]
    lines = [calibration.verdict, f"Thresholds: {', '.join(thresholds)}"]
    if calibration.open:
        counts_by_check = ", ".join(f"{count} by {name}" for name, count in evidence.stopped_only_by.items())
        lines += [
            f"Hit rate: {evidence.hit_rate:.0%} of the {evidence.answerable} rows that an entry answers",
            f"Wrong: {evidence.wrong_rate:.1%} of those served; at most {evidence.wrong_bound:.1%}, at 95% confidence",
            f"Wrong matches that one check alone stops: {counts_by_check}",
        ]
    if evidence.holding_back:
        lines.append("The wrong matches that hold the gate back:")
        lines += [
            f"  {trial.match:5.2f} {trial.question} → {trial.entry}, not {trial.label or 'none'}"
            for trial in evidence.holding_back
        ]
    if calibration.requeued:
        lines.append(f"{len(calibration.requeued)} rows match newer entries; see `citewell golden candidates`.")
    return "\n".join(lines)


def _format_evaluation(evaluation: Evaluation) -> str:
    rates = {
        "Recall@10": evaluation.recall_at_10,
        **{f"Path {path}": rate for path, rate in evaluation.paths.items()},
        "Answerable, declined": evaluation.answerable_declined,
        "Unanswerable, declined": evaluation.unanswerable_declined,
    }
    lines = [
        f"{evaluation.rows} golden rows",
        *(f"{name}: {rate:.1%}" for name, rate in rates.items() if rate is not None),
        f"Wrong instant answers: {len(evaluation.wrong_instant)}",
        *(f"  {question}" for question in evaluation.wrong_instant),
        *(f"Failed: {failure}" for failure in evaluation.failures),
    ]
    return "\n".join(lines)
