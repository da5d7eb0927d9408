"""The `ask`, `search` and `changes` commands."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from citewell.core.errors import CitewellError
from citewell.interfaces.cli.common import JsonFlag, open_citewell, print_json, print_result

if TYPE_CHECKING:
    from citewell.core.records import Check, Reply, Source
    from citewell.corpus.timeline import Change

QuestionArgument = Annotated[str | None, typer.Argument(show_default=False)]
BatchOption = Annotated[Path | None, typer.Option(metavar="FILE", help='JSON lines of {"question": "…"}.')]

app = typer.Typer()


@app.command("ask")
def ask_questions(
    question: QuestionArgument = None,
    batch: BatchOption = None,
    instant_only: Annotated[bool, typer.Option("--instant-only", help="Stop after the gate; do not search.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show each check's score and verdict.")] = False,
    as_of: Annotated[
        str | None, typer.Option(metavar="DATE", help="Quote the text in force on this day, such as 2025-03-01.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Answer a question, with citations."""
    from citewell.answer.client import parse_date

    questions, day = _read_questions(question, batch), parse_date("--as-of", as_of)
    with open_citewell() as citewell:
        for question_text in questions:
            for reply in citewell.replies(question_text, instant_only=instant_only, as_of=day):
                if reply.pending:
                    if not as_json and sys.stderr.isatty():
                        print(f"{reply.answer}\n\n…", file=sys.stderr)
                elif as_json:
                    print_json(reply)
                else:
                    print(_format_reply(reply, question_text, explain), flush=True)


@app.command("search")
def search_passages(
    question: QuestionArgument = None,
    batch: BatchOption = None,
    top: Annotated[int, typer.Option(metavar="N", help="How many passages.")] = 5,
    as_json: JsonFlag = False,
) -> None:
    """List the passages that best fit a question."""
    questions = _read_questions(question, batch)
    with open_citewell() as citewell:
        for question_text in questions:
            sources = citewell.search(question_text, top)
            print_result({"sources": sources}, _format_sources(sources), as_json)


@app.command("changes")
def list_changes(
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Only from this day on, such as 2025-03-01.")
    ] = None,
    document: Annotated[str | None, typer.Option(metavar="PATH", help="Only in this document.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the provisions that have changed since the first sync, the latest first."""
    from citewell.answer.client import parse_date

    first_day = parse_date("--since", since)
    with open_citewell() as citewell:
        changes = citewell.changes(first_day, document=document)
    if as_json:
        for change in changes:
            print_json(change)
    else:
        print("\n\n".join(map(_format_change, changes)) or "No changes")


def _read_questions(question: str | None, batch_file: Path | None) -> list[str]:
    """Validate the whole batch first, so that an invalid line causes no partial output."""
    from citewell.answer.client import validate_question
    from citewell.text.decoding import read_json_lines

    if (question is None) == (batch_file is None):
        raise CitewellError("Give either a question or --batch FILE")
    questions = [] if question is None else [validate_question(question)]
    for line_number, row in read_json_lines(batch_file) if batch_file else ():
        try:
            if row is None or not isinstance(row.get("question"), str):
                raise CitewellError('Expected a JSON object such as {"question": "…"}')
            questions.append(validate_question(row["question"]))
        except CitewellError as error:
            raise CitewellError(f"{batch_file}, line {line_number}: {error}") from error
    return questions


def _format_reply(reply: Reply, question: str, explain: bool) -> str:
    from citewell.answer.rendering import format_reply
    from citewell.core.messages import Message, translate
    from citewell.text.normalization import detect_language

    language = detect_language(question)
    parts = [format_reply(reply, language, _format_diff_command)]
    if day := reply.suggested_as_of:
        hint = Message("This reply is from today's rules. For the text in force on {day}, add --as-of {day}", day=day)
        parts.append(translate(hint, language))
    explanation = ["", f"path: {reply.path}", *map(_format_check, reply.checks)] if explain else []
    return "\n".join(["\n\n".join(parts), *explanation])


def _format_diff_command(source: Source) -> str:
    return f"citewell changes --since {source.changed_on} --document {shlex.quote(source.document)}"


def _format_change(change: Change) -> str:
    effective = "" if change.effective == change.on else f" (in force from {change.effective})"
    return f"{change.on} {change.change} {change.document} {change.provision}{effective}\n{change.diff}"


def _format_check(check: Check) -> str:
    threshold = "" if check.threshold is None else f" (threshold {check.threshold:.3f})"
    verdict = "passed" if check.passed else f"failed: {check.reason}" if check.reason else "failed"
    return f"{check.name}: {check.score:.3f}{threshold} {verdict}"


def _format_sources(sources: list[Source]) -> str:
    return "\n\n".join(
        f"{rank}. {source.document} {source.provision}\n{source.quote}" for rank, source in enumerate(sources, 1)
    )
