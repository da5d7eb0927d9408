"""Haystack's hybrid retrieval, wired as in its tutorial and with its defaults. It runs in the peers' environment."""

from pathlib import Path

from haystack import Document, Pipeline
from haystack.components.joiners import DocumentJoiner
from haystack.components.preprocessors import MarkdownHeaderSplitter
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever, InMemoryEmbeddingRetriever
from haystack.components.writers import DocumentWriter
from haystack.document_stores.in_memory import InMemoryDocumentStore
from haystack_integrations.components.embedders.sentence_transformers import (
    SentenceTransformersDocumentEmbedder,
    SentenceTransformersTextEmbedder,
)
from haystack_integrations.components.rankers.sentence_transformers import SentenceTransformersSimilarityRanker


class Peer:
    def __init__(self, embedder, reranker):
        self._embedder_name, self._reranker_name = embedder, reranker

    def prepare_indexing(self):
        """Load the model and build the pipeline, so that `index_directory` times only the indexing."""
        self._store = InMemoryDocumentStore(embedding_similarity_function="cosine")
        self._embedder = SentenceTransformersDocumentEmbedder(model=self._embedder_name, progress_bar=False)
        self._indexing_pipeline = _build_pipeline(
            [("splitter", "embedder"), ("embedder", "writer")],
            splitter=MarkdownHeaderSplitter(secondary_split="word"),
            embedder=self._embedder,
            writer=DocumentWriter(self._store),
        )

    def index_directory(self, directory):
        documents = [
            Document(content=file.read_text("utf-8"), meta={"document": file.relative_to(directory).as_posix()})
            for file in sorted(Path(directory).rglob("*.md"))
        ]
        self._indexing_pipeline.run({"splitter": {"documents": documents}})

    def compute_embedded_share(self):
        """The remaining tokens exceed the embedder's maximum sequence length."""
        model = self._embedder.embedding_backend.model
        token_counts = [len(model.tokenizer(document.content).input_ids) for document in self._store.filter_documents()]
        return sum(min(token_count, model.max_seq_length) for token_count in token_counts) / sum(token_counts)

    def save_store(self, file):
        self._store.save_to_disk(file)

    def load_store(self, file):
        store = InMemoryDocumentStore.load_from_disk(file)
        self._search_pipeline = _build_pipeline(
            [
                ("embedder", "dense_retriever"),
                ("dense_retriever", "joiner"),
                ("lexical_retriever", "joiner"),
                ("joiner", "ranker"),
            ],
            embedder=SentenceTransformersTextEmbedder(model=self._embedder_name, progress_bar=False),
            dense_retriever=InMemoryEmbeddingRetriever(store),
            lexical_retriever=InMemoryBM25Retriever(store),
            joiner=DocumentJoiner(),
            ranker=SentenceTransformersSimilarityRanker(model=self._reranker_name, top_k=5),
        )

    def search(self, question):
        inputs = {
            "embedder": {"text": question},
            "lexical_retriever": {"query": question},
            "ranker": {"query": question},
        }
        return [
            {
                "document": document.meta["document"],
                "provision": document.meta.get("header", ""),
                "text": document.content,
            }
            for document in self._search_pipeline.run(inputs)["ranker"]["documents"]
        ]


def _build_pipeline(connections, **components):
    pipeline = Pipeline()
    for name, component in components.items():
        pipeline.add_component(name, component)
    for sender, receiver in connections:
        pipeline.connect(sender, receiver)
    pipeline.warm_up()
    return pipeline
