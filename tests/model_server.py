"""A fake model server, with the formats and limits of OpenAI's embeddings route and TEI's and vLLM's rerank routes."""

import json
import math
import time
import zlib

import numpy as np
from support import LoopbackServer, RequestHandler

MAX_BATCH_SIZE = 32
SPECIAL_TOKEN_COUNT = 2
TEXT_FIELDS = {"/v1/embeddings": "input", "/rerank": "texts", "/v1/rerank": "documents"}


def compute_vector(text, dimension):
    """Count the text's hashed byte bigrams."""
    data = text.encode()
    buckets = [zlib.crc32(data[offset : offset + 2]) % dimension for offset in range(len(data))]
    return np.bincount(buckets, minlength=dimension).tolist()


def compute_logit(question, text):
    question_trigrams = extract_trigrams(question.lower())
    return 20 * len(question_trigrams & extract_trigrams(text.lower())) / len(question_trigrams) - 5


def extract_trigrams(text):
    return {text[offset : offset + 3] for offset in range(len(text))}


def generate_slow_body():
    for _ in range(100):
        yield " "
        time.sleep(0.05)


FAULTS = {
    "busy": lambda: (503, "overloaded"),
    "crash": lambda: (500, "oops"),
    "hang": lambda: time.sleep(2),
    "slow body": lambda: (200, generate_slow_body()),
    "disconnect": lambda: None,
    "redirect": lambda: (307, ""),
    "not JSON": lambda: (200, "<html>"),
    "wrong schema": lambda: (200, '{"answer": 1}'),
}


class ModelServer(LoopbackServer):
    def __init__(self, window=512, truncates=True, port=0):
        super().__init__(ModelHandler, port)
        self.url = self.origin
        self.embedder, self.reranker = f"{self.url}/v1/embeddings#stand-in", f"{self.url}/rerank#stand-in"
        self.window, self.truncates, self.dimension = window, truncates, 64
        self.has_byte_tokens = False  # otherwise a token is a word
        self.supports_logits = True
        self.fault = None  # a function that replaces each response
        self.transform_results = list
        self.requests, self.keys, self.embedded_texts = [], set(), []

    def build_response(self, path, request):
        texts = request[TEXT_FIELDS[path]]
        if not 0 < len(texts) <= MAX_BATCH_SIZE or not all(texts):
            return 422, "batch size or empty input"
        if path == "/v1/embeddings":
            return self.embed_texts(texts)
        return self._rerank_texts(request, texts, is_tei=path == "/rerank")

    def embed_texts(self, texts):
        truncated_texts = [self._truncate_text(text) for text in texts]
        if truncated_texts != texts and not self.truncates:
            return 400, "the input is longer than the model's context"
        self.embedded_texts += truncated_texts
        results = [
            {"index": index, "embedding": compute_vector(text, self.dimension)}
            for index, text in enumerate(truncated_texts)
        ]
        return 200, json.dumps({"data": self.transform_results(reversed(results))})

    def _truncate_text(self, text):
        max_tokens = self.window - SPECIAL_TOKEN_COUNT
        if self.has_byte_tokens:
            return text.encode()[:max_tokens].decode(errors="ignore")
        return " ".join(text.split(" ")[:max_tokens])

    def _rerank_texts(self, request, texts, *, is_tei):
        requests_logits = request.get("raw_scores") if is_tei else request.get("use_activation") is False
        scores = [compute_logit(request["query"], text) for text in texts]
        if not (requests_logits and self.supports_logits):
            scores = [1 / (1 + math.exp(-score)) for score in scores]
        score_field = "score" if is_tei else "relevance_score"
        ranking = sorted(enumerate(scores), key=lambda item: -item[1])
        results = self.transform_results({"index": index, score_field: score} for index, score in ranking)
        return 200, json.dumps(results if is_tei else {"results": results})


class ModelHandler(RequestHandler):
    def do_POST(self):
        request = self.read_json()
        self.server.requests.append(request)
        self.server.keys.add(self.headers["Authorization"])
        if response := self.server.fault() if self.server.fault else self.server.build_response(self.path, request):
            status, body = response
            self.send_headers(status, {"Location": self.path})
            for chunk in [body] if isinstance(body, str) else body:
                self.wfile.write(chunk.encode())
