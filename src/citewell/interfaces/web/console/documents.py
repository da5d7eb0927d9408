"""Routes for documents, uploads and the glossary."""

from functools import partial
from pathlib import PurePosixPath
from typing import Annotated

from fastapi import APIRouter, Form, Request, UploadFile
from fastapi.responses import HTMLResponse

from citewell.app import Citewell
from citewell.core.access import PathRules, matches_path
from citewell.corpus.documents import DocumentSummary
from citewell.curation.console.uploads import UploadReport
from citewell.interfaces.web.console.rendering import paginate_rows, render_template
from citewell.publish.sync import SyncReport
from citewell.text.normalization import extract_alphanumerics

MAX_RECENT_AMENDMENTS = 20


def add_routes(router: APIRouter, citewell: Citewell) -> None:
    documents, jobs, uploads = citewell.documents, citewell.curation.jobs, citewell.curation.uploads

    @router.get("/documents")
    def show_documents(request: Request, query: str = "", page: int = 1) -> HTMLResponse:
        summaries, path_rules = documents.listing(), citewell.curation.get_path_rules()
        directories = {str(path) for summary in summaries for path in PurePosixPath(summary.document).parents[:-1]}
        return render_template(
            request,
            "documents",
            page=paginate_rows(_search_summaries(summaries, query), page),
            query=query,
            directories=sorted(directories),
            path_rules=path_rules,
            filter_path_rules=partial(_filter_path_rules, path_rules),
            amendments=documents.recent(MAX_RECENT_AMENDMENTS),
            job=jobs.get_recent_job("upload"),
        )

    @router.get("/document")
    def show_document(request: Request, name: str, page: int = 1) -> HTMLResponse:
        summary, provisions = documents.get_summary(name), documents.list_provisions(name)
        return render_template(request, "document", summary=summary, page=paginate_rows(provisions, page))

    @router.post("/upload")
    def upload_files(files: list[UploadFile], subdirectory: Annotated[str, Form()] = "") -> dict[str, str]:
        contents = [(file.filename or "", file.file.read()) for file in files]

        def store_and_sync() -> tuple[UploadReport, SyncReport]:
            return uploads.store_files(subdirectory, contents), citewell.sync()

        jobs.start_job("upload", store_and_sync)
        return {"job": "upload"}

    @router.post("/remove")
    def remove_document(document: Annotated[str, Form()]) -> None:
        uploads.remove_file(document)
        citewell.sync()

    @router.get("/glossary")
    def show_glossary(request: Request) -> HTMLResponse:
        return render_template(request, "glossary", text=uploads.read_glossary())

    @router.post("/glossary")
    def save_glossary(text: Annotated[str, Form()] = "") -> dict[str, bool]:
        uploads.save_glossary(text)
        citewell.sync()
        return {"saved": True}


def _search_summaries(summaries: list[DocumentSummary], query: str) -> list[DocumentSummary]:
    """Documents that need attention come first, then the served ones."""
    term = extract_alphanumerics(query)
    return sorted(
        (summary for summary in summaries if term in extract_alphanumerics(summary.document + summary.title)),
        key=lambda summary: (
            summary.state not in ("refused", "unsettled"),
            summary.state != "served",
            summary.document,
        ),
    )


def _filter_path_rules(path_rules: PathRules, document_id: str) -> PathRules:
    return {pattern: groups for pattern, groups in path_rules.items() if matches_path(pattern, document_id)}
