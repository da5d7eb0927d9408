"""Merges a generated entry into the entry that it duplicates, found by MinHash or else by the gate's match score."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from rensa import RMinHash

from citewell.core.records import Entry
from citewell.curation.entries import index_phrasings
from citewell.curation.rows.shapes import MAX_PHRASINGS
from citewell.gate.fitting import fit_gate_model
from citewell.gate.gate import Gate
from citewell.gate.shards import build_shard
from citewell.index.parts import Shard
from citewell.models.protocols import Embedder, Reranker
from citewell.text.normalization import extract_alphanumerics, normalize_question
from citewell.text.quantities import find_quantities
from citewell.verification.verifier import Verifier

MIN_JACCARD_SIMILARITY = 0.7
DEFAULT_DUPLICATE_THRESHOLD = 0.0  # log-odds; used until the golden rows yield a threshold
MINHASH_PERMUTATION_COUNT = 64
SHINGLE_CHARS = 3


class Deduplicator:
    """Collects one round's entries. `gate` covers the stored bank, and `batch` holds what the round adds or changes."""

    def __init__(
        self,
        *,
        live_entries: Iterable[Entry],
        gate: Gate | None,
        embedder: Embedder,
        reranker: Reranker,
        verifier: Verifier,
    ) -> None:
        self._live_entries = {entry.id: entry for entry in live_entries}
        self._gate, self._embedder, self._reranker, self._verifier = gate, embedder, reranker, verifier
        self._batch_shards: list[Shard] = []
        self.batch: dict[str, Entry] = {}

    def add_entry(self, entry: Entry) -> bool:
        """Return whether `entry` is new. A duplicate adds only the phrasings that the existing answer answers."""
        for candidate in self._find_candidates(entry.questions[0]):
            if merged_entry := self._merge_phrasings(candidate, entry):
                self.batch[merged_entry.id] = merged_entry
                return False
        self.batch[entry.id] = entry
        return True

    def _merge_phrasings(self, target: Entry, entry: Entry) -> Entry | None:
        """Return None unless both answers have the same figures and `target` answers the question of `entry`."""
        if set(find_quantities(target.answer)) != set(find_quantities(entry.answer)):
            return None
        is_answered = self._verifier.judge_questions(target.answer, entry.questions)
        if not is_answered.get(entry.questions[0]):
            return None
        existing_keys = index_phrasings(target.questions + target.contrasts)
        new_phrasings = [
            phrasing
            for phrasing in entry.questions
            if is_answered.get(phrasing) and normalize_question(phrasing) not in existing_keys
        ]
        return replace(target, questions=(*target.questions, *new_phrasings)[:MAX_PHRASINGS])

    def _find_candidates(self, question: str) -> Iterator[Entry]:
        """The models run only if the caller rejects every lexical match."""
        entries = self._live_entries | self.batch
        for entry_id in _find_lexical_matches(question, entries):
            yield entries.pop(entry_id)
        for entry_id in self._find_semantic_matches(question):
            if entry_id in entries:
                yield entries.pop(entry_id)

    def _find_semantic_matches(self, question: str) -> Iterator[str]:
        gates = [self._gate] if self._gate else []
        if self.batch:
            gates.append(self._build_batch_gate())
        vector = self._embedder.embed_query(question)
        for gate in gates:
            match, threshold = gate.find_match(question, vector), gate.thresholds.duplicate
            if match.score >= (DEFAULT_DUPLICATE_THRESHOLD if threshold is None else threshold):
                yield match.entry.id

    def _build_batch_gate(self) -> Gate:
        shards = self._batch_shards = [build_shard(list(self.batch.values()), self._embedder, self._batch_shards)]
        model = self._gate.model if self._gate else fit_gate_model(shards, [], self._embedder, self._reranker)
        return Gate(shards, model, self._reranker)


def _find_lexical_matches(question: str, entries: Mapping[str, Entry]) -> list[str]:
    minhash = _compute_minhash(question)
    return [
        entry_id
        for entry_id, entry in entries.items()
        if minhash.jaccard(_compute_minhash(entry.questions[0])) >= MIN_JACCARD_SIMILARITY
    ]


@lru_cache(maxsize=2**16)
def _compute_minhash(question: str) -> RMinHash:
    text, minhash = extract_alphanumerics(question), RMinHash(MINHASH_PERMUTATION_COUNT, 0)
    offsets = range(max(1, len(text) - SHINGLE_CHARS + 1))
    minhash.update([text[offset : offset + SHINGLE_CHARS] for offset in offsets])
    return minhash
