"""The review console's routes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter
from starlette.concurrency import run_in_threadpool

from citewell.app import Citewell
from citewell.interfaces.web.console import bank, documents, reports, review
from citewell.interfaces.web.console.errors import TranslatedErrorRoute


def create_console_router(citewell: Citewell) -> APIRouter:
    """Every path starts with /console. The caller must restrict the router to curators."""

    @asynccontextmanager
    async def publish_pending_verdicts(_: object) -> AsyncIterator[None]:
        citewell.curation.journal.start_worker()
        yield
        await run_in_threadpool(citewell.curation.journal.join_worker)

    router = APIRouter(
        prefix="/console", route_class=TranslatedErrorRoute, include_in_schema=False, lifespan=publish_pending_verdicts
    )
    for module in (review, bank, documents, reports):
        module.add_routes(router, citewell)
    return router
