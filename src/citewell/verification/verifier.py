"""Asks the judge model about an answer's claims, and about the questions that it answers."""

from collections.abc import Sequence

from citewell.llm.client import ResponseSchema, StructuredClient
from citewell.verification.verdict import CitedSentence, Claim, Verdict, compute_verdict, find_quantity_problems

CLAIMS_PROMPT = """\
You check an answer against its sources, using no knowledge of your own.
Split each numbered sentence into its claims, leaving out no sentence. For each claim give:
- span: the words of a source that decide it, copied exactly, or "" if there are none;
- is_condition: whether it states a condition, a limit or an exception;
- verdict: "supported" only if the span says it, "contradicted" if a source says otherwise, else "unsupported".
What the sources do not mention is unsupported. So is a claim that drops a condition or exception of its source,
or that applies a rule to someone it does not cover."""

QUESTIONS_PROMPT = """\
For each numbered question, say whether the given answer, alone, answers it fully and correctly.
It does not if the question is about another person, case, number or attribute. When in doubt, say false."""


class Findings(ResponseSchema):
    claims: list[Claim]


class Answered(ResponseSchema):
    number: int
    answered: bool


class AnsweredList(ResponseSchema):
    questions: list[Answered]


class Verifier:
    """Raises ModelError if the judge fails, so that a failure is never taken for a pass."""

    def __init__(self, judge: StructuredClient, min_score: float) -> None:
        self._judge, self._min_score = judge, min_score

    def verify_answer(self, question: str, answer: Sequence[CitedSentence]) -> Verdict:
        if problems := find_quantity_problems(answer):  # no finding could make it pass, so the judge is not called
            return Verdict(score=0.0, problems=problems)
        payload = {
            "question": question,
            "sources": list(dict.fromkeys(cited.source for cited in answer)),
            "sentences": {index: cited.sentence for index, cited in enumerate(answer, 1)},
        }
        findings = self._judge.generate_object(CLAIMS_PROMPT, payload, Findings)
        return compute_verdict(answer, findings.claims, self._min_score)

    def judge_questions(self, answer: str, questions: Sequence[str]) -> dict[str, bool]:
        """Map each question to whether `answer` answers it. Omit those that the judge skips or judges both ways."""
        questions_by_index = dict(enumerate(questions, 1))
        payload = {"answer": answer, "questions": questions_by_index}
        response = self._judge.generate_object(QUESTIONS_PROMPT, payload, AnsweredList)
        accepted = {judgement.number for judgement in response.questions if judgement.answered}
        rejected = {judgement.number for judgement in response.questions if not judgement.answered}
        unambiguous = accepted ^ rejected
        return {question: index in accepted for index, question in questions_by_index.items() if index in unambiguous}
