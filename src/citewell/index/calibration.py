"""The result of a calibration. The field names are the keys of `calibrate --json` and of the saved report."""

from dataclasses import dataclass, field

from citewell.core.messages import Translatable


@dataclass(frozen=True, kw_only=True)
class Trial:
    """A golden row with its best match. `match` is an out-of-fold score."""

    question: str
    label: str | None
    entry: str
    match: float
    rerank: float
    objection: str | None = None

    @property
    def is_correct(self) -> bool:
        return self.entry == self.label


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    match: float | None = None  # None: the gate is off
    rerank: float | None = None
    duplicate: float | None = None
    hint: float = 0.0
    relevance: float | None = None


@dataclass(frozen=True, kw_only=True)
class Evidence:
    rows: int
    answerable: int
    served: int
    wrong: int
    hit_rate: float
    wrong_rate: float
    wrong_bound: float  # the upper bound on `wrong_rate`, at 95% confidence
    stopped_only_by: dict[str, int]  # counts of incorrect matches, by the only check that rejects them
    holding_back: list[Trial]  # the highest-scoring incorrect matches


@dataclass(frozen=True, kw_only=True)
class RequeuedRow:
    """A golden row that was labelled before the entry that now matches it existed."""

    question: str
    entry: str


@dataclass(frozen=True, kw_only=True)
class Calibration:
    open: bool
    verdict: Translatable
    labels_needed: int | None
    thresholds: Thresholds
    evidence: Evidence
    pins: dict[str, str] = field(default_factory=dict)  # digests of the models, the bank and the golden set
    requeued: list[RequeuedRow] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
