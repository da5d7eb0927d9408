"""Derives a verdict from the judge's findings. Every function is pure."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from citewell.core.messages import Message
from citewell.llm.client import ResponseSchema
from citewell.text.normalization import extract_alphanumerics
from citewell.text.quantities import find_quantities, find_unsupported_quantities
from citewell.text.sentences import split_sentences

MIN_SPAN_CHARS = 4  # a shorter span occurs in almost any text

_CONDITION = re.compile(
    r"경우|다만|한하여|제외|이상|이하|미만|초과|이내|[가-힣]면[ ,]|\b(?:if|unless|only|except|provided|when|until)\b",
    re.IGNORECASE,
)


class Claim(ResponseSchema):
    sentence: int
    claim: str
    span: str
    is_condition: bool
    verdict: Literal["supported", "contradicted", "unsupported"]


@dataclass(frozen=True)
class CitedSentence:
    """A sentence of an answer, with the text that it cites."""

    sentence: str
    source: str


@dataclass(frozen=True, kw_only=True)
class Verdict:
    score: float  # the fraction of claims that are supported
    problems: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return not self.problems


def split_cited_sentences(text: str, sources: Iterable[str]) -> list[CitedSentence]:
    """Pair each sentence of `text` with the sources that it is checked against."""
    source = "\n".join(sources)
    return [CitedSentence(sentence, source) for sentence in split_sentences(text)]


def find_quantity_problems(answer: Sequence[CitedSentence]) -> tuple[str, ...]:
    return tuple(
        Message("the source lacks {figure}", figure=quantity.text)
        for cited in answer
        for quantity in find_unsupported_quantities(cited.sentence, cited.source)
    )


def compute_verdict(answer: Sequence[CitedSentence], claims: Sequence[Claim], min_score: float) -> Verdict:
    """`Claim.sentence` is an index into `answer`, starting from 1."""
    sentences = dict(enumerate(answer, 1))
    unjudged_indices = sentences.keys() - {claim.sentence for claim in claims}
    problems = [
        *find_quantity_problems(answer),
        *(Message("sentence {index} was not judged", index=index) for index in unjudged_indices),
    ]
    supported_count = 0
    for claim in claims:
        if claim.verdict == "supported" and _is_span_in_source(claim.span, sentences.get(claim.sentence)):
            supported_count += 1
        elif claim.verdict == "contradicted":
            problems.append(Message("contradicted: {claim}", claim=claim.claim))
        elif claim.is_condition or _CONDITION.search(claim.claim) or find_quantities(claim.claim):
            problems.append(Message("unsupported figure or condition: {claim}", claim=claim.claim))
    score = supported_count / max(1, len(claims))
    if not claims or score < min_score:
        problems.append(
            Message("{supported} of {count} claims are supported", supported=supported_count, count=len(claims))
        )
    return Verdict(score=score, problems=tuple(problems))


def _is_span_in_source(span: str, cited: CitedSentence | None) -> bool:
    characters = extract_alphanumerics(span)
    return cited is not None and len(characters) >= MIN_SPAN_CHARS and characters in extract_alphanumerics(cited.source)
