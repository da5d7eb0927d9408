"""The record of a rehearsed model swap, and the timer and traffic that a rehearsal uses."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import cycle
from typing import Literal

from citewell.core.errors import CitewellError

RecallBasis = Literal["golden rows", "bank questions", "provision titles"]

RECALL_TOLERANCE = 0.02
MAX_REHEARSAL_AGE = timedelta(days=92)
QUESTION_INTERVAL_SECONDS = 0.01


@dataclass(frozen=True, kw_only=True)
class RecallComparison:
    """The recall of two generations, without the bank's hints."""

    basis: RecallBasis
    questions: int
    current: float
    candidate: float

    @property
    def holds(self) -> bool:
        return self.candidate >= self.current - RECALL_TOLERANCE


@dataclass(frozen=True, kw_only=True)
class Rehearsal:
    at: datetime
    embedder: str
    seconds: dict[str, float]  # by step
    recall: RecallComparison
    asked: int
    problems: list[str]


@dataclass(kw_only=True)
class Traffic:
    count: int = 0
    failures: list[str] = field(default_factory=list)


class StepTimer:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def measure(self, step: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self.seconds[step] = round(time.perf_counter() - start_time, 2)


@contextmanager
def ask_continuously(questions: list[str], ask: Callable[[str], object]) -> Iterator[Traffic]:
    traffic, stop_event = Traffic(), threading.Event()

    def send_questions() -> None:
        for question in cycle(questions):
            traffic.count += 1
            try:
                ask(question)
            except CitewellError as error:
                traffic.failures.append(str(error))
            if stop_event.wait(QUESTION_INTERVAL_SECONDS):
                return

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(send_questions)
        try:
            yield traffic
        finally:
            stop_event.set()
        future.result()


def get_rehearsal_warning(rehearsals: list[Rehearsal], now: datetime) -> str | None:
    if not (latest := max(rehearsals, key=lambda rehearsal: rehearsal.at, default=None)):
        return None
    if latest.problems:
        return "The last rehearsal of a model swap failed; see `citewell model list`."
    if now - latest.at > MAX_REHEARSAL_AGE:
        return f"The last rehearsal of a model swap was on {latest.at:%Y-%m-%d}, over a quarter ago."
    return None
