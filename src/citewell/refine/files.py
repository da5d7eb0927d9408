"""Reads and writes drafts, and keeps a file at its best scored draft."""

import shutil
import unicodedata
from dataclasses import replace
from pathlib import Path

from citewell.core.errors import CitewellError
from citewell.core.files import compute_digest, read_utf8, replace_atomically
from citewell.llm.model import ModelError
from citewell.refine.loop import Review, Round, validate_max_rounds
from citewell.refine.roles import Roles
from citewell.refine.runs import Run, RunRepository

MAX_DRAFT_BYTES = 2**20
RESUME_HINT = "Run the command again to resume."


class ConcurrentEditError(Exception):
    """The user changed the file during the run."""


def read_draft(file: Path) -> str:
    """Read a draft, a rubric or another non-empty UTF-8 input."""
    if file.is_file() and file.stat().st_size > MAX_DRAFT_BYTES:
        raise CitewellError(f"{file} is larger than {MAX_DRAFT_BYTES // 2**20} MB")
    if not (text := _read_normalized_text(file)).strip():
        raise CitewellError(f"{file} is empty")
    return text


def write_draft(file: Path, text: str, *, expected_text: str | None = None) -> None:
    """Write UTF-8 atomically, preserving the file's mode and line endings.

    Raise ConcurrentEditError if `expected_text` is given and the file no longer has it.
    """
    file = file.resolve()
    is_crlf = file.exists() and b"\r\n" in file.read_bytes()
    with replace_atomically(file) as temporary_file:
        temporary_file.write_text(text, "utf-8", newline="\r\n" if is_crlf else "\n")
        if expected_text is not None:
            _check_unedited(file, expected_text)
        if file.exists():
            shutil.copymode(file, temporary_file)


def refine_file(file: Path, roles: Roles, runs: RunRepository, max_rounds: int) -> tuple[Run, str | None]:
    """Return the final state of the run and, if it was aborted, the reason."""
    validate_max_rounds(max_rounds)
    current_text = read_draft(file)
    digest = compute_digest(roles.scorer.settings.identity, roles.reviser.settings.identity, roles.rubric)
    run = runs.resume_or_create(str(file.resolve()), digest, current_text)

    def write_best_draft(best_text: str) -> None:
        nonlocal current_text
        if best_text != current_text:
            write_draft(file, best_text, expected_text=current_text)
            current_text = _read_normalized_text(file)

    try:
        runs.execute_run(run, roles.score_draft, roles.revise_draft, max_rounds, write_best_draft)
        _check_unedited(file, current_text)
    except ConcurrentEditError:
        edited_run = runs.save_run(replace(runs.get_run(run.id), outcome="edited"))
        return edited_run, f"{file} was edited meanwhile, and is left as it is."
    except ModelError as error:  # the outcome is not stored, so that the run stays resumable
        return replace(runs.get_run(run.id), outcome="model-failed"), f"{error}. {RESUME_HINT}"
    except KeyboardInterrupt:
        return runs.get_run(run.id), RESUME_HINT
    return runs.get_run(run.id), None


def restore_round(run: Run, round_number: int, runs: RunRepository) -> None:
    """Write a round's text to the run's file. Text that the run lacks is first saved as a separate run."""
    file, text = Path(run.file), run.get_text(round_number)
    if file.exists() and (current_text := _read_normalized_text(file)) not in (round_.text for round_ in run.rounds):
        rounds = (Round(number=1, text=current_text, review=Review(None)),)
        runs.save_run(replace(runs.resume_or_create(run.file, "", current_text), rounds=rounds, outcome="replaced"))
    write_draft(file, text)


def _read_normalized_text(file: Path) -> str:
    """Return NFC text with LF line endings."""
    text = read_utf8(file)
    if "\0" in text:  # UTF-16 without a byte order mark can be valid UTF-8
        raise CitewellError(f"{file} is not UTF-8 text (it has NUL characters); save it as UTF-8")
    return unicodedata.normalize("NFC", text)


def _check_unedited(file: Path, expected_text: str) -> None:
    try:
        text = _read_normalized_text(file)
    except CitewellError as error:  # it was deleted, or saved in another encoding
        raise ConcurrentEditError from error
    if text != expected_text:
        raise ConcurrentEditError
