"""Writes a short answer from the quotes. An answer that fails verification is discarded, never repaired."""

import logging
import re
from dataclasses import replace

from citewell.core.errors import UNAVAILABLE
from citewell.core.records import Check, Reply
from citewell.llm.client import ResponseSchema, StructuredClient
from citewell.llm.model import ModelError
from citewell.text.normalization import detect_language, normalize_text
from citewell.verification.verdict import split_cited_sentences
from citewell.verification.verifier import Verifier

logger = logging.getLogger(__name__)

INSTRUCTIONS = """\
Answer an employee's question in {language}, in at most four short sentences, from the numbered sources alone.
Give each sentence the numbers of the sources that say it. Keep their figures, conditions and exceptions as they are.
If the sources do not answer the question, give no sentences.
A style example, if there is one, answers another question: take no fact from it."""
LANGUAGE_NAMES = {"ko": "Korean", "en": "English"}

_CITATION = re.compile(r" ?\[\d+\]")


class Sentence(ResponseSchema):
    text: str
    sources: list[int]


class Draft(ResponseSchema):
    sentences: list[Sentence]


class Writer:
    def __init__(self, client: StructuredClient, verifier: Verifier, min_score: float) -> None:
        self._client, self._verifier, self._min_score = client, verifier, min_score

    def write_answer(self, question: str, quoted: Reply, style_example: str | None) -> Reply:
        """Return the written reply, or else `quoted`. Either way, the verifier's check is appended."""
        language = detect_language(question)
        sources = {number: f"{source.title}\n{source.quote}" for number, source in enumerate(quoted.sources, 1)}
        data = {"question": question, "sources": sources} | ({"style example": style_example} if style_example else {})
        try:
            draft = self._client.generate_object(INSTRUCTIONS.format(language=LANGUAGE_NAMES[language]), data, Draft)
            sentences = [
                Sentence(text=normalize_text(_CITATION.sub("", sentence.text)), sources=sorted(set(sentence.sources)))
                for sentence in draft.sentences
            ]
            if not sentences or not all(_is_cited(sentence, len(sources)) for sentence in sentences):
                return self._add_check(quoted, 0, "uncited")
            if detect_language(" ".join(sentence.text for sentence in sentences)) != language:
                return self._add_check(quoted, 0, "language")
            cited_sentences = [
                cited
                for sentence in sentences
                for cited in split_cited_sentences(sentence.text, [sources[number] for number in sentence.sources])
            ]
            verdict = self._verifier.verify_answer(question, cited_sentences)
        except ModelError as error:
            logger.warning("%s", error)
            return self._add_check(quoted, 0, UNAVAILABLE)
        if not verdict.passed:  # the problems quote the rejected answer, so the reply omits them
            return self._add_check(quoted, verdict.score, "unsupported")
        answer = " ".join(map(_format_sentence, sentences))
        return self._add_check(replace(quoted, answer=answer, path="written"), verdict.score, None)

    def _add_check(self, reply: Reply, score: float, failure: str | None) -> Reply:
        check = Check(name="verify", score=score, threshold=self._min_score, passed=not failure, reason=failure)
        return replace(reply, checks=(*reply.checks, check))


def _is_cited(sentence: Sentence, source_count: int) -> bool:
    return bool(sentence.text and sentence.sources) and all(1 <= number <= source_count for number in sentence.sources)


def _format_sentence(sentence: Sentence) -> str:
    return f"{sentence.text} {''.join(f'[{number}]' for number in sentence.sources)}"
