"""Routes for the review queue, its cards and their verdicts."""

from collections import Counter
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse

from citewell.answer.client import validate_question
from citewell.app import Citewell
from citewell.curation.console import Curation
from citewell.curation.console.journal import VerdictKind
from citewell.curation.console.queue import QueueItem
from citewell.curation.console.verdicts import Receipt, VerdictService
from citewell.curation.rows.shapes import BankRow, LabelRow, SourceRow
from citewell.interfaces.web.console.rendering import render_template
from citewell.text.normalization import MAX_QUESTION_CHARS

FormField = Annotated[str, Form()]

MAX_LISTED_ITEMS = 200


def add_routes(router: APIRouter, citewell: Citewell) -> None:
    _add_page_routes(router, citewell.curation)
    _add_verdict_routes(router, citewell.curation.verdicts)


def _add_page_routes(router: APIRouter, curation: Curation) -> None:
    @router.get("")
    def show_queue(request: Request) -> HTMLResponse:
        items = curation.queue.list_items()
        return render_template(
            request,
            "queue",
            items=items[:MAX_LISTED_ITEMS],
            group_counts=Counter(item.group for item in items),
            has_documents=curation.has_documents(),
            has_entries=bool(curation.inventory.count_by_state()),
            gate=curation.get_gate_status(),
        )

    @router.get("/")
    def redirect_to_queue() -> RedirectResponse:
        return RedirectResponse("/console")

    @router.get("/samples")
    def list_samples(request: Request) -> HTMLResponse:
        return render_template(request, "queue_items", items=curation.queue.list_samples())

    @router.get("/gate")
    def show_gate_status(request: Request) -> HTMLResponse:
        return render_template(request, "gate", gate=curation.get_gate_status())

    @router.get("/start")
    def get_setup_status() -> dict[str, bool]:
        """The chat page shows the first steps while there is no document."""
        return {"has_documents": curation.has_documents()}

    @router.get("/one")
    def show_single_item(request: Request, entry: str = "", question: str = "") -> HTMLResponse:
        """Without `entry` or `question`, show the form for a new entry."""
        items = [QueueItem(group="sample", question=validate_question(question))] if question else []
        if entry:
            items = [
                QueueItem(
                    group="held", question=curation.cards.build_entry_view(entry).entry.questions[0], entry_id=entry
                )
            ]
        return render_template(request, "single_item", items=items, gate=curation.get_gate_status())

    @router.get("/card")
    def show_card(
        request: Request,
        kind: VerdictKind,
        question: str = "",
        entry: str = "",
        change: str = "",
        query: Annotated[str, Query(max_length=MAX_QUESTION_CHARS)] = "",
    ) -> HTMLResponse:
        if kind == "change":
            return render_template(request, "change_card", batch=curation.planner.list_batches().get(change))
        if kind == "entry":
            entry_card = curation.cards.build_entry_card(entry, query.strip())
            return render_template(request, "entry_card", card=entry_card, query=query)
        question_card = curation.cards.build_question_card(validate_question(question), entry or None, query.strip())
        return render_template(request, "question_card", card=question_card, query=query)


def _add_verdict_routes(router: APIRouter, verdicts: VerdictService) -> None:
    """Each `digest` comes from the card. If it is outdated, the verdict is refused with status 409."""

    @router.post("/label")
    def label_question(
        question: FormField,
        digest: FormField,
        verdict: Annotated[Literal["entry", "no entry", "no document", "dismiss"], Form()],
        entry: FormField = "",
        entry_digest: FormField = "",
    ) -> Receipt:
        if verdict == "dismiss":
            return verdicts.dismiss_question(question)
        answerable = False if verdict == "no document" else None
        row = LabelRow(question=question, entry=entry if verdict == "entry" else None, answerable=answerable)
        return verdicts.label_question(row, digest, entry_digest)

    @router.post("/confirm")
    def confirm_entry(
        entry: FormField,
        digest: FormField,
        document: FormField = "",
        provision: FormField = "",
        revision: FormField = "",
        despite_figures: Annotated[bool, Form()] = False,
    ) -> Receipt:
        source = SourceRow(document=document, provision=provision, revision=revision) if document else None
        return verdicts.confirm_entry(entry, digest, source, despite_figures)

    @router.post("/confirm-change")
    def confirm_change(
        change: FormField, digest: FormField, entries: Annotated[list[str], Form(default_factory=list)]
    ) -> Receipt:
        return verdicts.confirm_change(change, digest, set(entries))

    @router.post("/retire")
    def retire_entry(entry: FormField, digest: FormField) -> Receipt:
        return verdicts.retire_entry(entry, digest)

    @router.post("/save")
    def save_entry(
        questions: FormField = "",
        answer: FormField = "",
        contrasts: FormField = "",
        entry: FormField = "",
        digest: FormField = "",
    ) -> Receipt:
        row = BankRow(
            id=entry or None, questions=_split_lines(questions), contrasts=_split_lines(contrasts), answer=answer
        )
        return verdicts.save_entry(row, digest)

    @router.post("/undo")
    def undo_verdict(verdict_id: FormField) -> None:
        verdicts.undo_verdict(verdict_id)


def _split_lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip()]
