"""The `refine`, `write` and `runs` commands. Only `write --corpus` loads the embedder and the reranker."""

import re
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from citewell.core.errors import CitewellError
from citewell.interfaces.cli.common import JsonFlag, open_citewell, print_result
from citewell.refine.loop import DEFAULT_ROUNDS, MAX_ROUNDS, PROTECT_SCORE
from citewell.refine.run_statistics import MIN_CONTINUED_RUNS, RunStatistics, compute_run_statistics

if TYPE_CHECKING:
    from citewell.refine.authoring import Authoring
    from citewell.refine.pipeline import ArticleSource, Piece
    from citewell.refine.runs import Run

MAX_SLUG_CHARS = 50
SCORE_BAR_CHARS = 25

CommandOption = Annotated[str | None, typer.Option(metavar="CMD", help="It gets the prompt on standard input.")]
RoundsOption = Annotated[int, typer.Option(min=1, max=MAX_ROUNDS, metavar="N")]
FileOption = Annotated[Path | None, typer.Option(metavar="FILE")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN")]

app = typer.Typer()
runs_app = typer.Typer(name="runs", help="Inspect the stored runs of `refine` and `write`.", no_args_is_help=True)
app.add_typer(runs_app)


@app.command("refine")
def refine_file(
    file: Path,
    scorer: CommandOption = None,
    reviser: CommandOption = None,
    max_rounds: RoundsOption = DEFAULT_ROUNDS,
    rubric: FileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score and revise a file until it passes at 85, keeping its best draft. Exits 0 only on a pass."""
    from citewell.refine.files import read_draft
    from citewell.refine.roles import DEFAULT_RUBRIC

    with _open_authoring(scorer=scorer, reviser=reviser) as authoring:
        run, abort_reason = authoring.refine_file(file, max_rounds, read_draft(rubric) if rubric else DEFAULT_RUBRIC)
    if abort_reason:
        print(abort_reason, file=sys.stderr)
    _print_run(run, as_json)
    raise typer.Exit(0 if run.outcome == "passed" else 1)


@app.command("write")
def write_article(
    brief: Annotated[str | None, typer.Argument(help="What to write.")] = None,
    draft: FileOption = None,
    source: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Repeat it for each file.")] = None,
    corpus: Annotated[bool, typer.Option("--corpus", help="Write from the synced documents.")] = False,
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIRECTORY", help="Where a piece that passes is published.")
    ] = Path("out"),
    max_rounds: RoundsOption = DEFAULT_ROUNDS,
    scorer: CommandOption = None,
    reviser: CommandOption = None,
    fact_rubric: FileOption = None,
    style_rubric: FileOption = None,
    style_guide: FileOption = None,
    banned: Annotated[Path | None, typer.Option(metavar="FILE", help="One banned phrase per line.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Draft, factcheck, stylecheck and release an article. Exits 1 if it is blocked."""
    from citewell.refine.files import read_draft
    from citewell.refine.pipeline import FACT_RUBRIC, STYLE_RUBRIC, ArticleRequest

    if bool(brief and brief.strip()) == bool(draft):
        raise CitewellError("Give either a brief or --draft FILE")
    draft_text = read_draft(draft) if draft else ""
    request = ArticleRequest(
        name=draft.stem if draft else _create_slug(brief or ""),
        brief=brief or "",
        draft=draft_text,
        sources=_collect_sources(source or [], (brief or draft_text) if corpus else None),
        output_directory=output_directory,
        max_rounds=max_rounds,
        banned_phrases=[line.strip() for line in read_draft(banned).splitlines() if line.strip()] if banned else (),
        fact_rubric=read_draft(fact_rubric) if fact_rubric else FACT_RUBRIC,
        style_rubric=read_draft(style_rubric) if style_rubric else STYLE_RUBRIC,
        style_guide=read_draft(style_guide) if style_guide else "",
    )
    with _open_authoring(scorer=scorer, reviser=reviser) as authoring:
        piece = authoring.write_article(request)
    print_result(piece, _format_piece(piece), as_json)
    raise typer.Exit(0 if piece.published else 1)


@runs_app.command("list")
def list_runs(as_json: JsonFlag = False) -> None:
    """List the runs, oldest first."""
    with _open_authoring() as authoring:
        runs = [run.summarize() for run in authoring.runs.list_runs()]
    lines = [f"{run['run']}  {run['outcome']}, best {run['score']}  {run['file']}" for run in runs]
    print_result({"runs": runs}, "\n".join(lines) or "No runs.", as_json)


@runs_app.command("show")
def show_run(run_id: RunArgument, as_json: JsonFlag = False) -> None:
    """Show a run's score curve and findings."""
    with _open_authoring() as authoring:
        _print_run(authoring.runs.get_run(run_id), as_json)


@runs_app.command("diff")
def diff_rounds(run_id: RunArgument, old_round: int, new_round: int) -> None:
    """Compare two rounds."""
    with _open_authoring() as authoring:
        print(authoring.runs.get_run(run_id).diff_rounds(old_round, new_round))


@runs_app.command("restore")
def restore_round(run_id: RunArgument, round_number: Annotated[int, typer.Argument(metavar="ROUND")]) -> None:
    """Write a round's text back to the run's file."""
    from citewell.refine import files

    with _open_authoring() as authoring:
        run = authoring.runs.get_run(run_id)
        files.restore_round(run, round_number, authoring.runs)
    print(f"{run.file} holds round {round_number}")


@runs_app.command("report")
def report_statistics(as_json: JsonFlag = False) -> None:
    """Say how often drafts regress and recover, and what other protect scores would have done."""
    with _open_authoring() as authoring:
        statistics = compute_run_statistics([run.rounds for run in authoring.runs.list_runs()])
    print_result(statistics, _format_statistics(statistics), as_json)


@contextmanager
def _open_authoring(**commands_by_role: str | None) -> Iterator[Authoring]:
    from citewell.core.settings import load_settings
    from citewell.corpus.workspace import Workspace
    from citewell.refine.authoring import Authoring

    settings = load_settings(**{role: command for role, command in commands_by_role.items() if command})
    with closing(Workspace(settings.home)) as workspace:
        yield Authoring(settings, workspace)


def _create_slug(brief: str) -> str:
    return re.sub(r"\W+", "-", brief)[:MAX_SLUG_CHARS].strip("-") or "article"


def _collect_sources(files: list[Path], corpus_topic: str | None) -> list[ArticleSource]:
    from citewell.core.access import OWNER
    from citewell.refine.authoring import read_file_source, search_corpus_sources

    sources = [read_file_source(file) for file in files]
    if corpus_topic:
        with open_citewell() as citewell:
            search = citewell.pipeline.search
            sources += search_corpus_sources(
                corpus_topic,
                lambda query, limit: [hit.match.provision for hit in search(query, OWNER, limit)],
                citewell.workspace.graph,
            )
    return sources


def _print_run(run: Run, as_json: bool) -> None:
    summary = run.summarize()
    print_result(summary, _format_run_summary(summary), as_json)


def _format_run_summary(summary: dict[str, Any]) -> str:
    lines = [f"Run {summary['run']}: {summary['outcome']}"]
    for round_ in summary["rounds"]:
        line = f"{round_['round']:>2} {_format_score_bar(round_['score'])}"
        if round_["round"] == summary["best_round"]:
            lines += [f"{line} ← best", *(f"   {finding}" for finding in round_["findings"])]
        else:
            lines.append(line)
    return "\n".join(lines)


def _format_score_bar(score: float | None) -> str:
    if score is None:
        return "could not be scored"
    return f"{'█' * round(score * SCORE_BAR_CHARS / 100):<{SCORE_BAR_CHARS}} {score:g}"


def _format_piece(piece: Piece) -> str:
    lines = []
    for stage in piece.stages:
        score = "" if stage.score is None else f" ({stage.score:g})"
        lines.append(f"{stage.name}: {'passed' if stage.passed else 'failed'}{score}")
        lines += [f"  {finding}" for finding in stage.findings if not stage.passed]
    return "\n".join([*lines, *piece.notes, f"{'Published' if piece.published else 'Blocked'}: {piece.file}"])


def _format_statistics(statistics: RunStatistics) -> str:
    lines = [
        f"{statistics.regressed} of {statistics.runs} runs regressed.",
        f"{statistics.carried_on} of those carried on, and {statistics.recovered} recovered.",
        *(
            f"Protect {effect.protect}: {effect.points_lost:g} points lost, {effect.calls_saved} calls saved"
            for effect in statistics.choices
        ),
        f"Runs stop at a dip above {PROTECT_SCORE}, so they say nothing of higher choices.",
    ]
    if not statistics.enough:
        lines.append(f"These runs are too few to tell: it takes {MIN_CONTINUED_RUNS} that carried on past a dip.")
    return "\n".join(lines)
