"""Turns one task into a verified entry, or into a reject with its reason."""

from collections.abc import Iterable, Sequence

from citewell.core.files import compute_digest
from citewell.core.messages import Message, join_messages
from citewell.core.records import Entry
from citewell.corpus.graph.repository import GraphRepository
from citewell.corpus.workspace import RejectedEntry
from citewell.curation.entries import index_phrasings
from citewell.curation.generation.plan import Task
from citewell.curation.rows.shapes import MAX_ANSWER_CHARS, MAX_PHRASINGS
from citewell.curation.rows.sources import find_verbatim_text
from citewell.llm.client import ResponseSchema, StructuredClient
from citewell.llm.model import BadReplyError
from citewell.text.normalization import MAX_QUESTION_CHARS, extract_alphanumerics, normalize_question, normalize_text
from citewell.text.passages import split_passages
from citewell.text.quantities import find_unsupported_quantities
from citewell.verification.verdict import MIN_SPAN_CHARS, split_cited_sentences
from citewell.verification.verifier import Verifier

# The generator and the judge read one provision, so they cannot know what another does to it.
OVERRIDDEN = Message("another provision changes or limits its source; check the answer against both")

INSTRUCTIONS = """\
You write one entry of an FAQ for employees, from the given text alone and in its language.
- question: of the given kind, and understandable with no sight of the text. If a question is given, keep it.
  If topic words are given, ask about them. Repeat none of the questions already covered.
- answer: one or two sentences, with the text's figures, conditions and exceptions as they are.
- quote: the words of the text that prove the answer, copied exactly.
- phrasings: 14 other ways in which people really type that question: casual, keywords only, abbreviated.
- contrasts: 10 look-alike questions that the answer does not answer: another person, number, direction or attribute.
If the text gives an employee no such question, give no entries."""


class Proposal(ResponseSchema):
    question: str
    answer: str
    quote: str
    phrasings: list[str]
    contrasts: list[str]


class Proposals(ResponseSchema):
    entries: list[Proposal]


class RejectedProposalError(Exception):
    """A proposal failed a check."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class Drafter:
    def __init__(self, generator: StructuredClient, verifier: Verifier, graph: GraphRepository) -> None:
        self._generator, self._verifier, self._graph = generator, verifier, graph

    def draft_entry(self, task: Task, covered_questions: Sequence[str]) -> Entry | RejectedEntry | None:
        """Return None if the generator proposes nothing."""
        passage = _select_passage(task)
        try:
            proposal = self._request_proposal(task, passage, covered_questions)
        except BadReplyError as error:
            return build_reject(task, error.message)
        if not proposal:
            return None
        try:
            return self._verify_proposal(task, proposal, passage)
        except (BadReplyError, RejectedProposalError) as error:
            return build_reject(
                task, error.message, question=normalize_text(proposal.question), answer=normalize_text(proposal.answer)
            )

    def _request_proposal(self, task: Task, passage: str, covered_questions: Sequence[str]) -> Proposal | None:
        provision = task.provision
        inputs: dict[str, object] = {"document": provision.document_title, "title": provision.title, "text": passage}
        if task.dead_entry:
            inputs["question"] = task.dead_entry.questions[0]
        else:
            inputs |= {"kind": task.kind, "already covered": covered_questions}
        if task.topic:
            inputs["topic words"] = task.topic
        return next(iter(self._generator.generate_object(INSTRUCTIONS, inputs, Proposals).entries), None)

    def _verify_proposal(self, task: Task, proposal: Proposal, passage: str) -> Entry:
        provision, dead_entry, answer = task.provision, task.dead_entry, normalize_text(proposal.answer)
        source, quote = f"{provision.title}\n{passage}", _locate_quote(proposal.quote, passage)
        question = dead_entry.questions[0] if dead_entry else normalize_text(proposal.question)
        questions = _filter_phrasings([question, *(dead_entry.questions if dead_entry else proposal.phrasings)], source)
        contrasts = _filter_phrasings(dead_entry.contrasts if dead_entry else proposal.contrasts, source)
        if question not in questions or not 0 < len(answer) <= MAX_ANSWER_CHARS:
            raise RejectedProposalError(
                Message(
                    "the question or answer is empty or too long, or the question has a figure that the source lacks"
                )
            )
        verdict = self._verifier.verify_answer(question, split_cited_sentences(answer, [source]))
        if not verdict.passed:
            raise RejectedProposalError(join_messages("; ", verdict.problems))
        is_answered = self._verifier.judge_questions(answer, list(index_phrasings([*questions, *contrasts]).values()))
        if not is_answered.get(question):
            raise RejectedProposalError(Message("the answer does not answer the question"))
        node = self._graph.get_node(provision.id)
        new_id = f"g{compute_digest(provision.revision, normalize_question(question))[:10]}"
        return Entry(
            id=dead_entry.id if dead_entry else new_id,
            questions=tuple(phrasing for phrasing in questions if is_answered.get(phrasing)),
            contrasts=tuple(contrast for contrast in contrasts if is_answered.get(contrast) is False),
            answer=answer,
            pins=(self._graph.create_pin(provision, quote),),
            held=OVERRIDDEN if node and node.links.overrides else None,
        )


def build_reject(task: Task, reason: str, *, question: str = "", answer: str = "") -> RejectedEntry:
    provision = task.provision
    return RejectedEntry(
        document=provision.document, provision=provision.provision, question=question, answer=answer, reason=reason
    )


def _select_passage(task: Task) -> str:
    """A targeted task gets the passage with most of its words; otherwise the attempts cycle through the passages."""
    passages = split_passages(task.provision.text)
    if words := task.dead_entry.answer.split() if task.dead_entry else task.topic:
        return max(passages, key=lambda passage: sum(word in passage for word in words))
    return passages[task.attempt_index % len(passages)]


def _locate_quote(quote: str, passage: str) -> str:
    alphanumerics = extract_alphanumerics(quote)
    if len(alphanumerics) >= MIN_SPAN_CHARS and (verbatim_quote := find_verbatim_text(passage, alphanumerics)):
        return verbatim_quote
    raise RejectedProposalError(Message("the quote is not in the provision"))


def _filter_phrasings(phrasings: Iterable[str], source: str) -> list[str]:
    """Drop phrasings that are empty, too long or repeated, or that have a figure which `source` lacks."""
    valid_phrasings = (
        phrasing
        for phrasing in map(normalize_text, phrasings)
        if extract_alphanumerics(phrasing)
        and len(phrasing) <= MAX_QUESTION_CHARS
        and not find_unsupported_quantities(phrasing, source)
    )
    return list(index_phrasings(valid_phrasings).values())[:MAX_PHRASINGS]
