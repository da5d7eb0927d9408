"""Splits a document's provisions into passages and chunks, and builds its segment of the index."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from citewell.core.progress import track_progress
from citewell.core.records import Floats, Provision
from citewell.index.parts import Chunk, Passage, Segment, Terms, hash_terms
from citewell.models.protocols import Embedder
from citewell.text.passages import split_passages, split_text
from citewell.text.sentences import AMENDMENT_NOTE, DEFINITION
from citewell.text.tokens import build_syllable_bigrams, build_word_bigrams, tokenize_batch

MAX_LABEL_CHARS = 60
MAX_CONTEXT_CHARS = 300


@dataclass(frozen=True, kw_only=True)
class _ChunkedDocument:
    provisions: list[Provision]
    passages: list[Passage]
    chunks: list[Chunk]


class SegmentBuilder:
    """Embeds and tokenises only the text that `previous_segments` do not contain."""

    def __init__(self, embedder: Embedder, previous_segments: Iterable[Segment]) -> None:
        self._embedder = embedder
        self._vectors: dict[str, Floats] = {}
        self._terms: dict[str, Terms] = {}
        self.embedded_count = 0
        for segment in previous_segments:
            self._vectors.update(zip((chunk.text for chunk in segment.chunks), segment.vectors, strict=True))
            chunk_terms = map(segment.get_terms, range(len(segment.chunks)))
            self._terms.update(zip(_add_heading_context(segment), chunk_terms, strict=True))

    def build_segments(self, documents: Mapping[str, list[Provision]]) -> Iterator[tuple[str, Segment]]:
        """All embedding is done before this returns; the segments are then assembled one at a time."""
        chunked = {name: self._chunk_document(provisions) for name, provisions in documents.items()}
        all_texts = dict.fromkeys(chunk.text for document in chunked.values() for chunk in document.chunks)
        texts = [text for text in all_texts if text not in self._vectors]
        vectors = track_progress(self._embedder.embed_passages(texts), len(texts), "Embedding")
        self._vectors.update(zip(texts, vectors, strict=True))
        self.embedded_count += len(texts)
        return ((name, self._assemble_segment(document)) for name, document in chunked.items())

    def _chunk_document(self, provisions: list[Provision]) -> _ChunkedDocument:
        document = _ChunkedDocument(provisions=provisions, passages=[], chunks=[])
        for provision_index, provision in enumerate(provisions):
            for text in split_passages(provision.text):
                document.chunks.extend(self._chunk_passage(provision, text, len(document.passages)))
                document.passages.append(Passage(provision_index=provision_index, text=text))
        return document

    def _chunk_passage(self, provision: Provision, passage: str, passage_index: int) -> Iterator[Chunk]:
        label = (provision.title or provision.document_title)[:MAX_LABEL_CHARS]
        while label and not self._embedder.fits_window(label * 2):
            label = label[: len(label) // 2]

        def add_label(text: str) -> str:
            return f"{' '.join([*DEFINITION.findall(text), label])}: {AMENDMENT_NOTE.sub('', text)}"

        def fits_chunk(text: str) -> bool:
            # Each definition in a list is a separate topic, so it gets its own chunk.
            return len(DEFINITION.findall(text)) < 2 and self._embedder.fits_window(add_label(text))

        for piece in split_text(passage, fits_chunk):
            yield Chunk(passage_index=passage_index, start=piece.start, text=add_label(piece.text))

    def _assemble_segment(self, document: _ChunkedDocument) -> Segment:
        texts = _add_heading_context(document)
        new_texts = [text for text in texts if text not in self._terms]
        for text, tokens in zip(new_texts, tokenize_batch(new_texts), strict=True):
            self._terms[text] = hash_terms(tokens + build_word_bigrams(tokens) + build_syllable_bigrams(text))
        chunk_terms = [self._terms[text] for text in texts]
        vectors = np.array([self._vectors[chunk.text] for chunk in document.chunks], np.float32)
        return Segment(
            provisions=document.provisions,
            passages=document.passages,
            chunks=document.chunks,
            vectors=vectors.reshape(len(texts), self._embedder.stamp.dimension),
            terms=np.concatenate([np.empty(0, np.uint32), *chunk_terms]),
            lengths=np.array([len(terms) for terms in chunk_terms], np.int32),
        )


def _add_heading_context(document: _ChunkedDocument | Segment) -> list[str]:
    """Return the text that each chunk's terms come from: its headings, then the chunk."""
    contexts = [
        ", ".join(dict.fromkeys([provision.document_title, *provision.headings, provision.title]))[-MAX_CONTEXT_CHARS:]
        for provision in document.provisions
    ]
    return [
        f"{contexts[document.passages[chunk.passage_index].provision_index]}\n{chunk.text}" for chunk in document.chunks
    ]
