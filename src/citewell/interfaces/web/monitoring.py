"""Health probes and Prometheus metrics."""

import logging
from collections.abc import Callable
from typing import Literal, get_args

from fastapi import APIRouter, Response
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from citewell.answer.pipeline import Request
from citewell.core.errors import CitewellError, UnavailableError
from citewell.core.records import Reply, ReplyPath

logger = logging.getLogger(__name__)

Interface = Literal["api", "openai", "mcp", "slack"]

PROBE_PATHS = {"/healthz", "/readyz"}
LATENCY_BUCKETS_SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    """Every label has a small, fixed set of values."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        latency = Histogram(
            "citewell_reply_seconds",
            "Time to the final reply.",
            ("way", "path"),
            registry=registry,
            buckets=LATENCY_BUCKETS_SECONDS,
        )
        self._histograms = {
            interface: {path: latency.labels(interface, path) for path in get_args(ReplyPath)}
            for interface in get_args(Interface)
        }
        self.errors = Counter("citewell_http_errors", "Responses of 400 and above.", ("status",), registry=registry)
        self.in_flight = Gauge("citewell_requests_in_flight", "Requests being served.", registry=registry)

    def observe_reply(self, request: Request, reply: Reply, seconds: float) -> None:
        """An observer for `AnswerPipeline.observers`."""
        if histograms := self._histograms.get(request.interface):
            histograms[reply.path].observe(seconds)


def create_monitoring_router(check_ready: Callable[[], None], metrics: Metrics) -> APIRouter:
    router = APIRouter()

    @router.get("/healthz", name="is_alive")
    async def get_liveness() -> dict[str, str]:
        """The process is answering."""
        return {"status": "alive"}

    @router.get("/readyz", name="is_ready")
    def get_readiness() -> dict[str, str]:
        """Questions can be answered."""
        try:
            check_ready()
        except CitewellError as error:
            logger.warning("Not ready: %s", error)
            raise UnavailableError(error.message) from error
        return {"status": "ready"}

    @router.get("/metrics", name="scrape", response_class=Response)
    def get_metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
