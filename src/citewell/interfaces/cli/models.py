"""The `model` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from citewell.core.errors import CitewellError
from citewell.interfaces.cli.common import JsonFlag, open_citewell, print_result

if TYPE_CHECKING:
    from citewell.admin.models import SwapReport
    from citewell.admin.rehearsal import RecallComparison, Rehearsal
    from citewell.core.settings import Settings
    from citewell.models.store import ModelSpec, Role

EmbedderArgument = Annotated[str, typer.Argument(help="An embedder: a hub name, a directory or a URL.")]
ModelNamesOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Instead of the models in use. It may be repeated.")
]

app = typer.Typer(name="model", help="Change the models, or carry them to another network.", no_args_is_help=True)


@app.command("swap")
def swap_models(
    name: EmbedderArgument,
    reranker: Annotated[str | None, typer.Option(metavar="NAME", help="Change the reranker with it.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Build and calibrate a new generation, then switch to it. Exits 1 if its recall is worse."""
    with open_citewell() as citewell:
        report = citewell.models.swap(name, reranker)
    print_result(report, _format_swap_report(report), as_json)
    raise typer.Exit(0 if report.switched else 1)


@app.command("rollback")
def roll_back_generation(as_json: JsonFlag = False) -> None:
    """Go back to the previous generation, with today's text."""
    with open_citewell() as citewell:
        report = citewell.models.rollback()
    print_result(report, _format_swap_report(report), as_json)


@app.command("rehearse")
def rehearse_swap(name: EmbedderArgument, as_json: JsonFlag = False) -> None:
    """Swap to a different model and back, timing each step. Exits 1 if anything failed."""
    with open_citewell() as citewell:
        rehearsal = citewell.models.rehearse(name)
    print_result(rehearsal, _format_rehearsal(rehearsal), as_json)
    raise typer.Exit(1 if rehearsal.problems else 0)


@app.command("check")
def check_vectors(as_json: JsonFlag = False) -> None:
    """Look for vectors that the serving model did not make. Exits 1 if there are any."""
    with open_citewell() as citewell:
        problems = citewell.models.check()
    lines = [*problems, "Run `citewell sync --reindex`."] if problems else ["Every vector is the serving model's."]
    print_result({"problems": problems}, "\n".join(lines), as_json)
    raise typer.Exit(1 if problems else 0)


@app.command("list")
def list_generations(as_json: JsonFlag = False) -> None:
    """List the generations that are kept, and the last rehearsal."""
    with open_citewell() as citewell:
        generations, rehearsals = citewell.models.generations(), citewell.models.list_rehearsals()
    lines = [
        f"{'kept   ' if index else 'serving'} {generation.id}  {generation.embedder.name}, {generation.reranker}"
        for index, generation in enumerate(generations)
    ]
    lines += map(_format_rehearsal, rehearsals[-1:])
    print_result({"generations": generations, "rehearsals": rehearsals}, "\n".join(lines), as_json)


@app.command("export")
def export_archive(
    file: Path, embedder: ModelNamesOption = None, reranker: ModelNamesOption = None, as_json: JsonFlag = False
) -> None:
    """Pack the prepared models into one file, for a network with no internet."""
    from citewell.core.settings import load_settings
    from citewell.models.archive import export_models
    from citewell.models.protocols import is_remote
    from citewell.models.store import ModelSpec

    settings = load_settings()
    names_by_role: dict[Role, list[str]] = (
        {"embedder": embedder or [], "reranker": reranker or []}
        if embedder or reranker
        else _list_models_in_use(settings)
    )
    models = [
        ModelSpec.for_provider(settings.provider, name, role)
        for role, names in names_by_role.items()
        for name in names
        if not is_remote(name)
    ]
    if not (models := list(dict.fromkeys(models))):
        raise CitewellError("These models run on a server, so there is nothing to export")
    export_models(file, models, settings.model_store)
    _print_models("Exported", models, as_json)


@app.command("import")
def import_archive(file: Path, as_json: JsonFlag = False) -> None:
    """Check and unpack a file from `model export`. Its models then start with no network."""
    from citewell.core.settings import load_settings
    from citewell.models.archive import import_models

    _print_models("Imported", import_models(file, load_settings().model_store), as_json)


def _list_models_in_use(settings: Settings) -> dict[Role, list[str]]:
    """List the models of the settings and those of the serving generation, which differ after a swap."""
    names_by_role: dict[Role, list[str]] = {"embedder": [settings.embedder], "reranker": [settings.reranker]}
    if settings.home.exists():
        with open_citewell() as citewell:
            for generation in citewell.models.generations()[:1]:
                names_by_role["embedder"].append(generation.embedder.name)
                names_by_role["reranker"].append(generation.reranker)
    return names_by_role


def _print_models(verb: str, models: list[ModelSpec], as_json: bool) -> None:
    lines = [f"{verb} the {model.role} {model.name}, for {'the CPU' if model.int8 else 'a GPU'}" for model in models]
    print_result({"models": models}, "\n".join(lines), as_json)


def _format_recall(recall: RecallComparison) -> str:
    return (
        f"Recall@10 without the bank, on {recall.questions} {recall.basis}: "
        f"{recall.candidate:.1%} with the new model, {recall.current:.1%} with the old."
    )


def _format_swap_report(report: SwapReport) -> str:
    outcome = "Now serving" if report.switched else "The new model finds less, so it was dropped. Still serving"
    lines = [_format_recall(report.recall)] if report.recall else []
    return "\n".join([*lines, f"{outcome} {report.serving.embedder.name}.", report.gate])


def _format_rehearsal(rehearsal: Rehearsal) -> str:
    outcome = "failed" if rehearsal.problems else "passed"
    lines = [
        f"Rehearsal with {rehearsal.embedder} on {rehearsal.at:%Y-%m-%d}: {outcome}",
        *(f"  {step:<13} {seconds:7.2f} s" for step, seconds in rehearsal.seconds.items()),
        f"  {rehearsal.asked} questions were asked from the switch to the rollback.",
        f"  {_format_recall(rehearsal.recall)}",
        *(f"  {problem}" for problem in rehearsal.problems),
    ]
    return "\n".join(lines)
