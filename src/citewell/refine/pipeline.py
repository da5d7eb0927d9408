"""The article pipeline: draft, factcheck, stylecheck, release gate. Only a piece that passes all is published."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from citewell.core.files import compute_digest
from citewell.core.records import RevisionReference
from citewell.llm.model import BadReplyError
from citewell.refine.checks import FactChecker, find_cited_numbers, find_release_problems
from citewell.refine.files import write_draft
from citewell.refine.loop import DEFAULT_ROUNDS, PASS_SCORE, Refined, Review, Round, Scorer, refine
from citewell.refine.roles import Roles, generate_draft
from citewell.refine.runs import RunRepository

DRAFT_INSTRUCTIONS = """\
Write the article that the brief asks for, in the brief's language, as Markdown. Reply with only the article.
If there are sources, take every fact from them, cite each as [1] or [2], and add no list of sources."""
FACT_RUBRIC = (
    "Judge only its facts: each must be true, and agree with the sources if there are any. Keep citations like [1]."
)
STYLE_RUBRIC = "Judge only its writing: order, clarity, tone and economy. Change no fact, and keep citations like [1]."
NO_SOURCES_NOTE = "There were no sources, so the facts rest on the scorer's own knowledge."


@dataclass(frozen=True, kw_only=True)
class ArticleSource:
    name: str
    text: str
    pin: RevisionReference | None = None  # set if the source is a provision


@dataclass(frozen=True, kw_only=True)
class ArticleRequest:
    name: str  # the stem of the output file
    brief: str = ""
    draft: str = ""
    sources: Sequence[ArticleSource] = ()
    output_directory: Path = Path("out")
    blocked_directory: Path = Path("_blocked")
    max_rounds: int = DEFAULT_ROUNDS
    fact_rubric: str = FACT_RUBRIC
    style_rubric: str = STYLE_RUBRIC
    style_guide: str = ""
    banned_phrases: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Stage:
    name: str
    passed: bool
    score: float | None = None
    findings: tuple[str, ...] = ()
    run: str | None = None  # the run's id, if the stage is a loop


@dataclass(frozen=True, kw_only=True)
class Piece:
    """The pipeline's result. Its field names, and those of Stage, are stored JSON and `--json` keys."""

    published: bool
    file: Path
    stages: list[Stage]
    notes: list[str] = field(default_factory=list)
    pins: tuple[RevisionReference, ...] = ()


class ArticlePipeline:
    """One instance writes one article."""

    def __init__(
        self, request: ArticleRequest, roles: Roles, runs: RunRepository, fact_checker: FactChecker | None
    ) -> None:
        self._request, self._runs, self._fact_checker = request, runs, fact_checker
        sources = "\n\n".join(
            f"[{number}] {source.name}\n{source.text}" for number, source in enumerate(request.sources, 1)
        )
        self._fact_roles = replace(roles, rubric=request.fact_rubric, sources=sources)
        style_guide = f"\nThe style guide:\n{request.style_guide}" if request.style_guide else ""
        self._style_roles = replace(roles, rubric=request.style_rubric + style_guide)
        self._notes = [] if fact_checker else [NO_SOURCES_NOTE]

    def write_article(self) -> Piece:
        request, fact_roles, style_roles = self._request, self._fact_roles, self._style_roles
        inputs = {"brief": request.brief, "sources": fact_roles.sources}
        draft = request.draft or generate_draft(fact_roles.reviser, DRAFT_INSTRUCTIONS, inputs, "")

        fact_stage, checked = self._run_stage("factcheck", draft, self._score_facts, fact_roles, request.max_rounds)
        if not fact_stage.passed:
            return self._save_piece(checked.text, [fact_stage])

        style_stage, styled = self._run_stage(
            "stylecheck", checked.text, style_roles.score_draft, style_roles, DEFAULT_ROUNDS
        )
        text, problems = styled.text, []
        if text != checked.text and (recheck := self._recheck_facts(text)).rank < (True, PASS_SCORE):
            text, problems = checked.text, ["styling broke a fact", *recheck.review.findings]
            self._notes.append(
                f"Kept: round {len(checked.rounds)} of run {fact_stage.run}, the last draft that passed factcheck."
            )

        problems += find_release_problems(text, request.banned_phrases, len(request.sources))
        release_stage = Stage(name="release gate", passed=not problems, findings=tuple(problems))
        return self._save_piece(text, [fact_stage, style_stage, release_stage])

    def _score_facts(self, text: str) -> Review:
        review = self._fact_roles.score_draft(text)
        if not self._fact_checker or review.score is None:
            return review
        try:
            problems = self._fact_checker.find_problems(text)
        except BadReplyError as error:
            problems = [str(error)]
        return Review(review.score, (*problems, *review.findings), verified=not problems)

    def _recheck_facts(self, text: str) -> Round:
        return refine(text, self._score_facts, self._fact_roles.revise_draft, max_rounds=1).rounds[0]

    def _run_stage(self, name: str, text: str, score: Scorer, roles: Roles, max_rounds: int) -> tuple[Stage, Refined]:
        digest = compute_digest(
            roles.scorer.settings.identity, roles.reviser.settings.identity, roles.rubric, roles.sources
        )
        run = self._runs.resume_or_create(str(Path(f"{self._request.name}.{name}.md").resolve()), digest, text)
        refined = self._runs.execute_run(run, score, roles.revise_draft, max_rounds)
        review, has_passed = (refined.best or refined.rounds[0]).review, refined.outcome == "passed"
        return Stage(name=name, passed=has_passed, score=review.score, findings=review.findings, run=run.id), refined

    def _save_piece(self, text: str, stages: list[Stage]) -> Piece:
        request, cited_numbers = self._request, find_cited_numbers(text)
        failed_stages = [stage for stage in stages if not stage.passed]
        text += "".join(
            f"\n[{number}] {source.name}\n"
            for number, source in enumerate(request.sources, 1)
            if number in cited_numbers
        )
        directory = request.blocked_directory if failed_stages else request.output_directory
        directory.mkdir(parents=True, exist_ok=True)
        file = _find_unused_path(directory, request.name)
        write_draft(file, _format_blocked_notice(failed_stages, self._notes) + text if failed_stages else text)
        # A sentence with no citation was checked against every source, so the piece depends on all of them.
        pins = tuple(source.pin for source in request.sources if source.pin)
        return Piece(published=not failed_stages, file=file.resolve(), stages=stages, notes=self._notes, pins=pins)


def _find_unused_path(directory: Path, stem: str) -> Path:
    paths = (directory / (f"{stem}-{number}.md" if number > 1 else f"{stem}.md") for number in count(1))
    return next(path for path in paths if not path.exists())


def _format_blocked_notice(failed_stages: list[Stage], notes: list[str]) -> str:
    lines = ["**DO NOT PUBLISH / 게시 금지**", ""]
    for stage in failed_stages:
        score = "" if not stage.run else ", not scored" if stage.score is None else f", score {stage.score:g}"
        findings = (f"- {' '.join(finding.split())}" for finding in stage.findings)
        lines += [f"Failed {stage.name}{score}:", *findings, ""]
    return "".join(f"> {line}".rstrip() + "\n" for line in [*lines, *notes]) + "\n"
