"""Routes for the bank as a whole: search, import, export and generation."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response, UploadFile
from fastapi.responses import HTMLResponse

from citewell.app import Citewell
from citewell.core.errors import CitewellError
from citewell.core.messages import Message
from citewell.corpus.entry_state import EntryState
from citewell.curation.rows.files import ImportReport
from citewell.interfaces.web.console.rendering import paginate_rows, render_template

TableName = Literal["bank", "golden"]

MAX_SUFFIX_CHARS = 10


def add_routes(router: APIRouter, citewell: Citewell) -> None:
    inventory, jobs = citewell.curation.inventory, citewell.curation.jobs

    @router.get("/bank")
    def show_bank(
        request: Request, query: str = "", state: EntryState | Literal[""] = "", page: int = 1
    ) -> HTMLResponse:
        return render_template(
            request,
            "bank",
            page=paginate_rows(inventory.search_entries(query, state or None), page),
            entry_counts=inventory.count_by_state(),
            query=query,
            selected_state=state,
            job=jobs.get_recent_job("import"),
        )

    @router.post("/import")
    def import_rows(table: Annotated[TableName, Form()], file: UploadFile) -> dict[str, str]:
        import_file = (citewell.bank if table == "bank" else citewell.golden).import_file
        file_name, data = file.filename or "", file.file.read()
        jobs.start_job("import", lambda: _import_upload(import_file, file_name, data))
        return {"job": "import"}

    @router.get("/export")
    def export_rows(table: TableName, extension: Literal["xlsx", "csv", "jsonl"] = "xlsx") -> Response:
        with TemporaryDirectory(dir=citewell.settings.home) as directory:
            file = Path(directory, f"{table}.{extension}")
            (citewell.bank if table == "bank" else citewell.golden).export_file(file)
            headers = {"Content-Disposition": f'attachment; filename="{file.name}"'}
            return Response(file.read_bytes(), headers=headers, media_type="application/octet-stream")

    @router.get("/generation")
    def show_generation(request: Request, page: int = 1) -> HTMLResponse:
        rejects = sorted(citewell.bank.rejects(), key=lambda reject: (reject.document, reject.provision))
        return render_template(
            request,
            "generation",
            job=jobs.get_job("generate"),
            has_model="generator" in citewell.settings.get_roles(),
            entry_counts=inventory.count_by_state(),
            rejects=paginate_rows(rejects, page),
        )

    @router.post("/generate")
    def start_generation(max_calls: Annotated[int, Form(ge=1)]) -> None:
        jobs.start_job("generate", lambda: citewell.generate(max_calls))

    @router.get("/job")
    async def get_job_status(name: str) -> dict[str, bool]:
        """It reads no database, so it responds while an import holds the workspace's lock."""
        return {"running": jobs.is_running(name)}


def _import_upload(import_file: Callable[[Path], ImportReport], file_name: str, data: bytes) -> ImportReport:
    """`file_name` is untrusted, so only an alphanumeric suffix of it is used in a path."""
    suffix = file_name.rpartition(".")[2][:MAX_SUFFIX_CHARS]
    with TemporaryDirectory() as directory:
        file = Path(directory, f"rows.{suffix if suffix.isalnum() else 'unknown'}")
        file.write_bytes(data)
        try:
            return import_file(file)
        except CitewellError as error:
            raise CitewellError(_replace_in_message(error.message, str(file), file_name)) from error


def _replace_in_message(text: str, old: str, new: str) -> str:
    """Like `str.replace`, but a Message stays translatable."""
    if not isinstance(text, Message):
        return text.replace(old, new)
    parameters = {
        name: _replace_in_message(value, old, new) if isinstance(value, str) else value
        for name, value in text.parameters.items()
    }
    return Message(text.template, **parameters)
