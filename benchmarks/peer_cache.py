"""GPTCache on SQLite and FAISS, as `init_similar_cache` sets it up. It runs in the peers' environment."""

from gptcache import Cache, Config
from gptcache.adapter.api import get, init_similar_cache
from gptcache.embedding import SBERT
from gptcache.manager import manager_factory


class Peer:
    def __init__(self, embedder, _reranker):
        """GPTCache's default check is the distance alone, which is also its fastest."""
        self._embedding = SBERT(embedder)

    def get_default_threshold(self):
        return Config().similarity_threshold

    def load_bank(self, directory, bank):
        questions, entry_ids = zip(*((text, entry["id"]) for entry in bank for text in entry["questions"]), strict=True)
        vector_parameters = {"dimension": self._embedding.dimension}
        store = manager_factory("sqlite,faiss", directory, max_size=2 * len(questions), vector_params=vector_parameters)
        store.import_data(questions, entry_ids, self._embedding.model.encode(list(questions)), [None] * len(entry_ids))
        self._cache = Cache()
        accept_all_config = Config(similarity_threshold=0)  # so that any threshold can be tried afterwards
        init_similar_cache(
            cache_obj=self._cache, embedding=self._embedding, data_manager=store, config=accept_all_config
        )

    def find_nearest_entry(self, question):
        """Return the nearest entry's id and its similarity."""
        hits = []
        entry = get(question, cache_obj=self._cache, hit_callback=hits.extend)
        return entry, hits[0][1]
