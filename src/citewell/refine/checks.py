"""The checks on an article: its facts against the sources, and the release gate's mechanical checks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

from citewell.llm.client import ResponseSchema, StructuredClient
from citewell.text.quantities import find_quantities
from citewell.text.sentences import split_sentences
from citewell.verification.verdict import CitedSentence, split_cited_sentences
from citewell.verification.verifier import Verifier

OPINION_INSTRUCTIONS = (
    "List the numbers of the sentences that state no checkable fact: opinions, advice, titles and transitions."
)
SENTENCES_PER_BATCH = 12  # in one call to the judge

_CITATION = re.compile(r" ?\[(\d+)\](?![(:])")
_CITATIONS_AFTER_FULL_STOP = re.compile(r"([.!?])((?: ?\[\d+\])+)")
_FOOTNOTE_REFERENCE = re.compile(r"\[(\^\w+)\](?!:)")
_FOOTNOTE_DEFINITION = re.compile(r"^\[(\^\w+)\]:", re.MULTILINE)
_SOURCE_LIST_ITEM = re.compile(r"^\[(\^?\w+)\]:? ", re.MULTILINE)
_CODE = re.compile(r"^(```|~~~).*?^\1|`[^`\n]+`", re.DOTALL | re.MULTILINE)
_PLACEHOLDER = re.compile(
    r"\b(?:TODO|TBD|FIXME|XXX)\b|(?i:lorem ipsum|\[(?:insert|citation needed|placeholder|your)\b[^\]]*\](?!\())"
    r"|\{\{[^{}]*\}\}|[○〇]{2,}|[\[(](?:추후|여기에|출처 필요|확인 필요)[^\])]*[\])]"
)
_EMPTY_LINK = re.compile(r"\[[^\[\]]*\]\(\s*#?\s*\)")


class Opinions(ResponseSchema):
    sentences: list[int]


@dataclass(frozen=True, kw_only=True)
class FactChecker:
    judge: StructuredClient
    verifier: Verifier
    sources: Sequence[str]

    def find_problems(self, text: str) -> list[str]:
        """Verify each sentence, unless the judge classifies it as an opinion and it has no quantity."""
        sentences = dict(enumerate(self._extract_sentences(text), 1))
        inputs = {str(number): cited.sentence for number, cited in sentences.items()}
        opinion_numbers = self.judge.generate_object(OPINION_INSTRUCTIONS, inputs, Opinions).sentences
        facts = [
            cited
            for number, cited in sentences.items()
            if number not in opinion_numbers or find_quantities(cited.sentence)
        ]
        batches = batched(facts, SENTENCES_PER_BATCH, strict=False)
        return [problem for batch in batches for problem in self.verifier.verify_answer("", batch).problems]

    def _extract_sentences(self, text: str) -> Iterator[CitedSentence]:
        # A citation after the full stop belongs to the preceding sentence.
        prose = _CITATIONS_AFTER_FULL_STOP.sub(r"\2\1", _remove_code(text))
        for line in prose.splitlines():
            for sentence in split_sentences(line.strip("#> ")):
                if re.search(r"\w", sentence):
                    yield from split_cited_sentences(_CITATION.sub("", sentence), self._select_sources(sentence))

    def _select_sources(self, sentence: str) -> list[str]:
        """A sentence with no citation is checked against every source."""
        numbers = set(map(int, _CITATION.findall(sentence)))
        return [source for number, source in enumerate(self.sources, 1) if number in numbers or not numbers]


def find_cited_numbers(text: str) -> set[int]:
    return set(map(int, _CITATION.findall(_remove_code(text))))


def find_release_problems(text: str, banned_phrases: Sequence[str], source_count: int) -> list[str]:
    """Find placeholders, banned phrases, broken citations and empty links outside code."""
    prose = _remove_code(text)
    folded_prose = " ".join(prose.split()).casefold()
    cited_labels = [*_CITATION.findall(prose), *_FOOTNOTE_REFERENCE.findall(prose)]
    source_labels = map(str, range(1, source_count + 1)) if source_count else _SOURCE_LIST_ITEM.findall(prose)
    defined_labels = {*source_labels, *_FOOTNOTE_DEFINITION.findall(prose)}
    problems = [
        *(f"placeholder: {placeholder}" for placeholder in _PLACEHOLDER.findall(prose)),
        *(f"banned phrase: {phrase}" for phrase in banned_phrases if phrase.casefold() in folded_prose),
        *(f"broken citation: [{label}]" for label in cited_labels if label not in defined_labels),
        *(f"empty link: {link}" for link in _EMPTY_LINK.findall(prose)),
    ]
    return list(dict.fromkeys(problems))


def _remove_code(text: str) -> str:
    return _CODE.sub("", text)
