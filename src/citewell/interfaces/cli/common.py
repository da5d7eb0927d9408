"""The parameters and output helpers that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from citewell.app import Citewell

JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
DirectoryArgument = Annotated[
    Path | None, typer.Argument(metavar="[DIRECTORY]", help="By default, the directory synced last.")
]


def open_citewell() -> Citewell:
    from citewell.app import Citewell

    return Citewell()


def print_json(result: object) -> None:
    from pydantic_core import to_json

    print(to_json(result, inf_nan_mode="null").decode(), flush=True)


def print_result(result: object, text: str, as_json: bool) -> None:
    """Print `result` as one line of JSON, or else its human-readable `text`."""
    if as_json:
        print_json(result)
    else:
        print(text, flush=True)
