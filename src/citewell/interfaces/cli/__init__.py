"""The command line: parse, call, render. Each command imports its heavy dependencies when it runs."""

import io
import logging
import sqlite3
import sys
from typing import Annotated

import typer

from citewell.core.errors import CitewellError, describe_error
from citewell.interfaces.cli import admin, authoring, curation, documents, integrations, models, questions

app = typer.Typer(
    help="Cited, never-stale answers from your organisation's rules and handbooks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (integrations, documents, questions, curation, authoring, admin, models):
    app.add_typer(module.app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"citewell {version('citewell')}")
        raise typer.Exit


@app.callback()
def declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    logger = logging.getLogger("citewell")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    try:
        app()
    except (CitewellError, OSError, sqlite3.OperationalError) as error:
        print(f"citewell: {describe_error(error)}", file=sys.stderr)
        sys.exit(2)
