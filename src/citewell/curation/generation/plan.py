"""Pure functions that choose the generator's next tasks and decide when it stops."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from citewell.answer.log import QuestionRecord
from citewell.core.files import compute_digest
from citewell.core.records import Entry, Provision
from citewell.text.normalization import extract_alphanumerics
from citewell.text.sentences import AMENDMENT_NOTE
from citewell.text.tokens import STOP_WORDS, tokenize

StopReason = Literal["saturated", "dry", "nothing left", "max calls"]
type Address = tuple[str, str]  # a document id and a provision key

QUESTION_KINDS = ("fact", "condition", "procedure", "exception", "amount")
TASKS_PER_ROUND = 8
MIN_PROVISION_CHARS = 8  # letters and digits; placeholders such as 삭제 and 생략 are shorter
MAX_EMPTY_REPLIES = 2
CONVERGENCE_WINDOW_ROUNDS = 3
MIN_COVERAGE = 0.95
MIN_NOVELTY_RATE = 0.1
MIN_TOPIC_CONVERSATIONS = 3


@dataclass(frozen=True, kw_only=True)
class Task:
    provision: Provision
    kind: str = QUESTION_KINDS[0]
    attempt_index: int = 0
    dead_entry: Entry | None = None  # its question is answered again from the revised text
    topic: tuple[str, ...] = ()  # words that several askers used

    @property
    def key(self) -> str:
        subject = (self.dead_entry.id, self.dead_entry.answer) if self.dead_entry else self.topic
        return compute_digest(get_revision_key(self.provision), *subject)

    @property
    def is_targeted(self) -> bool:
        """A targeted task runs once, and does not count towards convergence."""
        return bool(self.dead_entry or self.topic)


@dataclass(kw_only=True)
class Progress:
    """The checkpoint that is committed with each round's entries. The field names are stored JSON."""

    generator: str = ""  # a digest of the generator's and the judge's settings
    turns: dict[str, int] = field(default_factory=dict)  # the attempt count, by revision key
    empties: dict[str, int] = field(default_factory=dict)  # the count of empty replies, by revision key
    done: set[str] = field(default_factory=set)  # the keys of targeted tasks that have run
    settled: set[str] = field(default_factory=set)  # the revision keys at which a run converged
    rounds: list[tuple[int, int]] = field(default_factory=list)  # proposed and added counts, since convergence

    def record_task(self, task: Task, *, is_empty: bool) -> None:
        if task.is_targeted:
            self.done.add(task.key)
        else:
            key = get_revision_key(task.provision)
            self.turns[key] = task.attempt_index + 1
            self.empties[key] = self.empties.get(key, 0) + is_empty

    def record_convergence(self, provisions: Iterable[Provision]) -> None:
        self.settled.update(map(get_revision_key, provisions))
        self.rounds.clear()

    def is_exhausted(self, provision: Provision) -> bool:
        return self.empties.get(get_revision_key(provision), 0) >= MAX_EMPTY_REPLIES


def get_revision_key(provision: Provision) -> str:
    return f"{provision.id} {provision.revision}"


def select_candidates(provisions: Iterable[Provision], entries: Iterable[Entry], progress: Progress) -> list[Provision]:
    """After convergence, a revised provision that has entries needs only those renewed, so it is no candidate."""
    cited_ids = {pin.provision for entry in entries for pin in entry.pins}
    converged_ids = {int(key.split()[0]) for key in progress.settled}
    return [
        provision
        for provision in provisions
        if len(extract_alphanumerics(AMENDMENT_NOTE.sub("", provision.text))) >= MIN_PROVISION_CHARS
        and get_revision_key(provision) not in progress.settled
        and not (provision.id in converged_ids and provision.id in cited_ids)
    ]


def plan_round(candidates: Sequence[Provision], covered_ids: Collection[int], progress: Progress) -> list[Task]:
    """Uncovered provisions come first and 부칙 last. Ties are shuffled, so that a sparse chapter cannot end the run."""
    tasks = [
        Task(provision=provision, kind=QUESTION_KINDS[attempt_count], attempt_index=attempt_count)
        for provision in candidates
        if (attempt_count := progress.turns.get(get_revision_key(provision), 0)) < len(QUESTION_KINDS)
        and not progress.is_exhausted(provision)
    ]

    def get_priority(task: Task) -> tuple[bool, int, bool, str]:
        provision = task.provision
        return provision.id in covered_ids, task.attempt_index, provision.provision.startswith("부칙"), task.key

    return sorted(tasks, key=get_priority)[:TASKS_PER_ROUND]


def plan_renewals(dead_entries: Iterable[Entry], provisions: Mapping[int, Provision]) -> list[Task]:
    """Renew entries whose one provision was revised. Several provisions, or a changed dependency, need a curator."""
    return [
        Task(provision=provision, dead_entry=entry)
        for entry in dead_entries
        if len({pin.provision for pin in entry.pins}) == 1
        and (provision := provisions.get(entry.pins[0].provision))
        and provision.revision != entry.pins[0].revision
    ]


def compute_coverage(candidates: Sequence[Provision], covered_ids: Collection[int], progress: Progress) -> float:
    """An uncovered provision for which the generator proposes nothing does not count."""
    covered_flags = [
        provision.id in covered_ids
        for provision in candidates
        if provision.id in covered_ids or not progress.is_exhausted(provision)
    ]
    return sum(covered_flags) / len(covered_flags) if covered_flags else 0.0


def get_stop_reason(
    candidates: Sequence[Provision], covered_ids: Collection[int], progress: Progress
) -> StopReason | None:
    recent_rounds = progress.rounds[-CONVERGENCE_WINDOW_ROUNDS:]
    if len(recent_rounds) == CONVERGENCE_WINDOW_ROUNDS:
        is_repeating = all(added < MIN_NOVELTY_RATE * max(1, proposed) for proposed, added in recent_rounds)
        if is_repeating and compute_coverage(candidates, covered_ids, progress) >= MIN_COVERAGE:
            return "saturated"
        if not any(added for _, added in recent_rounds):
            return "dry"
    return None if plan_round(candidates, covered_ids, progress) else "nothing left"


def find_topics(
    records: Iterable[QuestionRecord], is_in_documents: Callable[[str], bool]
) -> dict[Address, tuple[str, ...]]:
    """Map each provision that was quoted, because no entry matched, to the words that several askers used.

    Only words that the documents also contain are kept, so that no asker's personal details reach the model.
    """
    conversations: dict[Address, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for record in records:
        if record.conversation and record.document and record.provision and not record.entry and not record.resolved:
            conversations[record.document, record.provision][record.conversation].add(record.question)
    return {
        address: topic
        for address, questions_by_conversation in conversations.items()
        if (topic := tuple(filter(is_in_documents, _find_common_words(questions_by_conversation.values()))))
    }


def _find_common_words(conversations: Collection[set[str]]) -> list[str]:
    if len(conversations) < MIN_TOPIC_CONVERSATIONS:
        return []
    counts = Counter(word for questions in conversations for word in set(tokenize("\n".join(questions))) - STOP_WORDS)
    return sorted(word for word, count in counts.items() if count >= MIN_TOPIC_CONVERSATIONS)
