"""Checks a statement against the passages that search finds for it."""

from dataclasses import dataclass
from typing import Literal

from citewell.core.messages import Message
from citewell.core.records import Source
from citewell.llm.model import ModelError
from citewell.verification.verdict import find_quantity_problems, split_cited_sentences
from citewell.verification.verifier import Verifier


@dataclass(frozen=True, kw_only=True)
class ClaimCheck:
    verdict: Literal["supported", "unsupported", "unjudged"]
    problems: list[str]
    sources: list[Source]


def check_claim(claim: str, sources: list[Source], verifier: Verifier | None) -> ClaimCheck:
    """Without a judge, a wrong quantity can still fail a claim, but nothing can pass it."""
    if not sources:
        return ClaimCheck(verdict="unsupported", problems=[Message("No document speaks of this.")], sources=[])
    sentences = split_cited_sentences(claim, (f"{source.title}\n{source.text}" for source in sources))
    if problems := find_quantity_problems(sentences):
        return ClaimCheck(verdict="unsupported", problems=list(problems), sources=sources)
    if not verifier:
        problem = Message("No judge is configured, so only its figures were checked.")
        return ClaimCheck(verdict="unjudged", problems=[problem], sources=sources)
    try:
        verdict = verifier.verify_answer("Is this statement true?", sentences)
    except ModelError:
        problem = Message("The judge failed, so only its figures were checked.")
        return ClaimCheck(verdict="unjudged", problems=[problem], sources=sources)
    return ClaimCheck(
        verdict="supported" if verdict.passed else "unsupported", problems=list(verdict.problems), sources=sources
    )
