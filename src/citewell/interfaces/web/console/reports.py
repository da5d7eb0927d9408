"""Routes for the read-only pages: the dashboard, the audit and the refine runs."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from citewell.app import Citewell
from citewell.gate.plot import Captions, render_calibration_plot
from citewell.interfaces.web.console.rendering import paginate_rows, render_template
from citewell.refine.loop import PASS_SCORE


def add_routes(router: APIRouter, citewell: Citewell) -> None:
    curation = citewell.curation

    @router.get("/dashboard")
    def show_dashboard(request: Request, days: Annotated[int, Query(ge=1, le=366)] = 30) -> HTMLResponse:
        gate = curation.get_gate_status()
        return render_template(
            request,
            "dashboard",
            day_count=days,
            dashboard=curation.get_dashboard(days),
            problems=citewell.monitor.list_problems(check_models=False),
            gate=gate,
            render_plot=lambda **captions: Markup(render_calibration_plot(gate.calibration, Captions(**captions))),
        )

    @router.get("/audit")
    def show_audit(request: Request, page: int = 1) -> HTMLResponse:
        audit = curation.auditor.get_audit()
        return render_template(request, "audit", audit=audit, page=paginate_rows(audit.conflicts, page))

    @router.get("/audit-summary")
    def show_audit_summary(request: Request) -> HTMLResponse:
        """The dashboard fetches it separately, because the first audit after a sync can take seconds."""
        return render_template(request, "audit_summary", audit=curation.auditor.get_audit())

    @router.get("/runs")
    def show_runs(request: Request, page: int = 1) -> HTMLResponse:
        summaries = [run.summarize() for run in reversed(curation.runs.list_runs())]
        return render_template(request, "runs", page=paginate_rows(summaries, page), pass_mark=PASS_SCORE)
