"""The operator's commands: `status`, `backup`, `restore`, `keys` and `bundle`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from citewell.interfaces.cli.common import JsonFlag, open_citewell, print_result
from citewell.interfaces.cli.documents import format_refusal

if TYPE_CHECKING:
    from citewell.admin.bundles import LoadReport
    from citewell.admin.keys import ListedKey
    from citewell.admin.status import Status

LocationArgument = Annotated[str, typer.Argument(help="A directory, or an fsspec URL such as s3://bucket/citewell.")]

app = typer.Typer()
keys_app = typer.Typer(name="keys", help="Create, list and revoke API keys.", no_args_is_help=True)
bundle_app = typer.Typer(name="bundle", help="Carry verified entries between networks.", no_args_is_help=True)
app.add_typer(keys_app)
app.add_typer(bundle_app)


@app.command("status")
def show_status(
    check: Annotated[bool, typer.Option("--check", help="List only what needs a person, and exit 1 if any.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Say what is synced and served, and try each language model."""
    with open_citewell() as citewell:
        if not check:
            status = citewell.status()
            print_result(status, _format_status(status), as_json)
            return
        problems = citewell.monitor.list_problems()
    lines = [f"{problem.cause}: {problem.message}" for problem in problems]
    print_result({"problems": problems}, "\n".join(lines) or "Nothing needs attention.", as_json)
    raise typer.Exit(1 if problems else 0)


@app.command("backup")
def back_up_home(file: Path, as_json: JsonFlag = False) -> None:
    """Copy the workspace, the question log and uploaded documents into one zip file. The server may be running."""
    from citewell.admin.backup import create_backup
    from citewell.core.settings import load_settings

    contents = create_backup(load_settings().home, file)
    print_result(contents, f"Backed up {len(contents.files)} files to {file}", as_json)


@app.command("restore")
def restore_home(file: Path, as_json: JsonFlag = False) -> None:
    """Restore a backup into an empty home."""
    from citewell.admin.backup import restore_backup
    from citewell.core.settings import load_settings

    home = load_settings().home
    contents = restore_backup(file, home)
    text = f"Restored {len(contents.files)} files to {home}. The next question builds the index."
    print_result(contents, text, as_json)


@keys_app.command("add")
def add_key(
    name: Annotated[str, typer.Argument(help="Who or what will hold it.")],
    group: Annotated[list[str] | None, typer.Option(help="A group that it belongs to. Repeat for more.")] = None,
    curator: Annotated[bool, typer.Option("--curator", help="It reads every document and opens the console.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Create a key and print it once. From then on, the server requires sign-in."""
    with open_citewell() as citewell:
        key = citewell.keys.add(name, group or (), curator=curator)
    print_result({"name": name, "key": key}, key, as_json)
    print("Keep the key now: only its hash is stored.", file=sys.stderr)


@keys_app.command("list")
def list_keys(as_json: JsonFlag = False) -> None:
    """List who holds a key."""
    with open_citewell() as citewell:
        keys = citewell.keys.all()
    print_result({"keys": keys}, "\n".join(map(_format_key, keys)) or "No keys.", as_json)


@keys_app.command("revoke")
def revoke_key(name: str) -> None:
    """Stop a key from working, at once and on every replica."""
    with open_citewell() as citewell:
        citewell.keys.revoke(name)
    print(f"The key of {name} is revoked")


@keys_app.command("clear")
def clear_revoked_keys() -> None:
    """Delete the revoked keys. If no key remains, a server on loopback requires no sign-in."""
    with open_citewell() as citewell:
        citewell.keys.clear()
    print("The revoked keys are deleted")


@bundle_app.command("export")
def export_bundle(target: LocationArgument, as_json: JsonFlag = False) -> None:
    """Write the live entries with their revisions, and then a manifest."""
    with open_citewell() as citewell:
        manifest = citewell.bundles.export(target)
    print_result(manifest, f"Exported {manifest.entries} entries on {manifest.provisions} provisions", as_json)


@bundle_app.command("load")
def load_bundle(
    source: LocationArgument,
    warm: Annotated[int, typer.Option(min=0, metavar="N", help="Cache the N most asked questions in Redis.")] = 200,
    as_json: JsonFlag = False,
) -> None:
    """Check a bundle, and admit the entries whose sources are live here. Exits 1 if one was refused."""
    with open_citewell() as citewell:
        report = citewell.bundles.load(source, warm=warm)
        gate_verdict = citewell.calibration().verdict
    print_result(vars(report) | {"gate": gate_verdict}, f"{_format_load_report(report)}\n{gate_verdict}", as_json)
    raise typer.Exit(1 if report.refused else 0)


def _format_status(status: Status) -> str:
    index_state = "up to date" if status.published else "behind; the next question or sync updates it"
    rows = {
        "Home": status.home,
        "Directory": status.folder or "none yet; run `citewell sync DIRECTORY`",
        "Last read": status.scanned_at,
        "Unreadable": status.unreadable_since and f"since {status.unreadable_since}",
        "Corpus": f"{status.documents} documents, {status.provisions} provisions",
        "Index": status.index_problem or index_state,
        "Embedder": status.embedder and status.embedder.name,
        "Reranker": status.reranker,
        "Bank": ", ".join(f"{count} {state}" for state, count in status.entries.items()),
        "Golden": status.golden and f"{status.golden} rows, {status.stale} stale",
        "Gate": status.gate,
        **{role.title(): state for role, state in status.roles.items()},
        "Questions": ", ".join(f"{count} {path}" for path, count in status.questions.items()),
    }
    lines = [f"{name:<11} {value}" for name, value in rows.items() if value]
    lines += [f"{file} relies on a provision that has been revised since." for file in status.outdated]
    return "\n".join([*lines, *status.warnings, *map(format_refusal, status.refused)])


def _format_key(key: ListedKey) -> str:
    role = "revoked" if key.revoked else "curator" if key.curator else "asker"
    return f"{key.name}  {role}  made {key.created}  {', '.join(key.groups)}".rstrip()


def _format_load_report(report: LoadReport) -> str:
    lines = [
        f"{report.added} added, {report.changed} changed, {report.unchanged} unchanged, "
        f"{len(report.skipped)} skipped, {len(report.refused)} refused",
        *(f"{note.entry} was skipped: {note.reason}" for note in report.skipped),
        *(f"{note.entry} was refused: {note.reason}" for note in report.refused),
        *(f"{note.entry}: {note.reason}" for note in report.notes),
        f"Warmed the cache with {report.warmed} questions" + (f"; {report.not_warmed}" if report.not_warmed else ""),
    ]
    return "\n".join(lines)
