"""The immutable parts of a snapshot, and their serialisation."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, get_origin

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from citewell.core.access import Asker
from citewell.core.errors import CitewellError
from citewell.core.messages import Message, dump_for_storage, get_adapter
from citewell.core.records import Entry, Floats, ModelStamp, Provision
from citewell.corpus.entry_state import ProvisionNode
from citewell.index.calibration import Calibration
from citewell.text.normalization import normalize_question

Terms = NDArray[np.uint32]

FORMAT_VERSION = 2  # increase it when a part would be built differently; the next command then rebuilds the index


@dataclass(frozen=True, kw_only=True)
class RelevanceThreshold:
    """The abstention threshold that was fitted on the golden rows."""

    value: float | None
    reranker: str  # its fingerprint
    scores: dict[str, float]  # by label and question digest; kept because each score costs a search


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """Names the parts of a snapshot.

    A change is published before any model runs. Until the new parts are built, the manifest keeps the previous ones,
    and `pending_documents` and `bank_changes` withdraw what is outdated in them.
    """

    format_version: int = FORMAT_VERSION
    state: str  # the workspace state that it reflects
    generation: str
    embedder: ModelStamp
    reranker: str
    swapped_models: list[str]  # a setting that names one of these yields to `embedder` and `reranker`
    glossary: dict[str, str]
    unreadable_since: datetime | None
    rules: dict[str, list[str]]
    keys: dict[str, Asker]  # by key hash
    graph: str
    segments: dict[str, str]  # document id: part name
    pending_documents: dict[str, list[int]]  # a document that awaits embedding: its withdrawn provision ids
    suspended_documents: tuple[str, ...] = ()  # their files have changed, and the graph does not show how yet
    shards: list[str]
    gate_model: str | None  # fitted on `shards`
    relevance_threshold: RelevanceThreshold | None
    calibration_digest: str | None  # of the inputs to the three fields above
    bank_changes: str | None  # set until the calibration is up to date

    @property
    def needs_calibration(self) -> bool:
        return self.bank_changes is not None

    def list_parts(self) -> list[str]:
        return [self.graph, *self.segments.values(), *self.shards, *filter(None, [self.gate_model, self.bank_changes])]


@dataclass(frozen=True, kw_only=True)
class Graph:
    """The reference graph. It needs no model, so it is current even while segments are pending."""

    nodes: dict[int, ProvisionNode]  # by provision id


@dataclass(frozen=True, kw_only=True)
class Passage:
    provision_index: int
    text: str


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """A piece of a passage that fits the embedder's window. It is the unit that search scores."""

    passage_index: int
    start: int
    text: str


@dataclass(frozen=True, kw_only=True)
class Segment:
    """One document. Chunk `i` has row `i` of `vectors`, and the next `lengths[i]` items of `terms`."""

    provisions: list[Provision]
    passages: list[Passage]
    chunks: list[Chunk]
    vectors: Floats
    terms: Terms
    lengths: NDArray[np.int32]

    @cached_property
    def vector_sum(self) -> Floats:
        return np.asarray(self.vectors.sum(axis=0))

    @cached_property
    def provision_ids(self) -> NDArray[np.int64]:
        """The provision id of each chunk."""
        passages = (self.passages[chunk.passage_index] for chunk in self.chunks)
        return np.array([self.provisions[passage.provision_index].id for passage in passages], np.int64)

    def get_terms(self, chunk_index: int) -> Terms:
        end = int(self._term_ends[chunk_index])
        return self.terms[end - self.lengths[chunk_index] : end]

    @cached_property
    def _term_ends(self) -> NDArray[np.int64]:
        return self.lengths.cumsum(dtype=np.int64)


@dataclass(frozen=True, kw_only=True)
class EncodedTexts:
    """Questions as the gate compares them. Text `i` has row `i` of `vectors`, and the next `lengths[i]` terms."""

    vectors: NDArray[np.float16]
    terms: Terms
    lengths: NDArray[np.int32]

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        return np.concatenate([[0], self.lengths.cumsum(dtype=np.int64)])

    def slice_rows(self, start: int, stop: int) -> EncodedTexts:
        terms = self.terms[self.offsets[start] : self.offsets[stop]]
        return EncodedTexts(vectors=self.vectors[start:stop], terms=terms, lengths=self.lengths[start:stop])

    @staticmethod
    def concatenate(parts: Sequence[EncodedTexts]) -> EncodedTexts:
        return EncodedTexts(
            vectors=np.concatenate([part.vectors for part in parts]),
            terms=np.concatenate([part.terms for part in parts]),
            lengths=np.concatenate([part.lengths for part in parts]),
        )


@dataclass(frozen=True, kw_only=True)
class Shard:
    """A share of the bank. `texts` holds each entry's questions, then its contrasts."""

    entries: list[Entry]
    texts: EncodedTexts
    keys: Terms  # the hash of each normalised text
    centroids: Floats  # of each entry's questions
    vocabulary: Terms  # the distinct terms of each entry, concatenated

    def find_by_phrasing(self, normalized_question: str) -> list[Entry]:
        """Hashes can collide, so each candidate is compared as text."""
        candidates = self._entries_by_key.get(zlib.crc32(normalized_question.encode()), ())
        return [entry for entry in candidates if normalized_question in map(normalize_question, entry.questions)]

    @cached_property
    def _entries_by_key(self) -> dict[int, list[Entry]]:
        entries_by_key, keys, start = defaultdict(list), self.keys.tolist(), 0
        for entry in self.entries:
            for key in set(keys[start : start + len(entry.questions)]):
                entries_by_key[key].append(entry)
            start += len(entry.questions) + len(entry.contrasts)
        return entries_by_key


@dataclass(frozen=True, kw_only=True)
class GateModel:
    """What was fitted on the whole bank and the golden rows."""

    mean: Floats
    whitening_matrix: Floats
    weights: NDArray[np.float64]
    golden_negatives: EncodedTexts  # the golden questions that no entry answers
    labels: dict[str, str | None]  # a golden question's digest: its entry
    calibration: Calibration


@dataclass(frozen=True, kw_only=True)
class BankChanges:
    """How the bank and the labels differ from those that the gate was calibrated on."""

    entries: list[Entry]  # new or edited; only their exact phrasings are served
    withdrawn_ids: frozenset[str]  # edited or retired
    labels: dict[str, str | None]  # replaces `GateModel.labels`

    @cached_property
    def entries_by_phrasing(self) -> dict[str, list[Entry]]:
        entries_by_phrasing = defaultdict(list)
        for entry in self.entries:
            for phrasing in set(map(normalize_question, entry.questions)):
                entries_by_phrasing[phrasing].append(entry)
        return entries_by_phrasing


def check_same_model(index_model: ModelStamp, embedder: ModelStamp) -> None:
    if not index_model.is_same_model(embedder):
        built, requested = (
            f"{model.name} ({model.fingerprint}, {model.dimension} dimensions)" for model in (index_model, embedder)
        )
        raise CitewellError(
            Message(
                "The index was built with {built}, not {requested}. "
                "Set the embedder back and run `citewell model swap`, or run `citewell sync --reindex`.",
                built=built,
                requested=requested,
            )
        )


def hash_terms(terms: Iterable[str]) -> Terms:
    """Hashes need no shared vocabulary, so each document is indexed independently."""
    return np.array([zlib.crc32(term.encode()) for term in terms], np.uint32)


def serialize_part(part: Any) -> bytes:
    """Write safetensors, in which each field that is not an array is a JSON byte string."""
    return save(dict(_flatten_fields(part, "")))


def deserialize_part[Part](part_type: type[Part], data: bytes) -> Part:
    return _restore_fields(part_type, load(data), "")


def _is_array(field_type: object) -> bool:
    return bool(get_origin(field_type) == NDArray)


def _flatten_fields(part: Any, prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, field_type in type(part).__annotations__.items():
        value = getattr(part, name)
        if field_type is EncodedTexts:
            yield from _flatten_fields(value, f"{name}.")
        elif _is_array(field_type):
            yield prefix + name, np.ascontiguousarray(value)
        else:
            yield prefix + name, np.frombuffer(dump_for_storage(get_adapter(field_type), value), np.uint8)


def _restore_fields[Part](part_type: type[Part], arrays: dict[str, NDArray[Any]], prefix: str) -> Part:
    fields: dict[str, Any] = {}
    for name, field_type in part_type.__annotations__.items():
        if field_type is EncodedTexts:
            fields[name] = _restore_fields(EncodedTexts, arrays, f"{name}.")
        elif _is_array(field_type):
            fields[name] = arrays[prefix + name]
        else:
            fields[name] = get_adapter(field_type).validate_json(arrays[prefix + name].tobytes())
    return part_type(**fields)
