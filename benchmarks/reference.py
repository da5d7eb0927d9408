"""Writes the reference outputs for tests/models. Run it in the peers' environment."""

import json
from pathlib import Path

from sentence_transformers import CrossEncoder, SentenceTransformer

KOREAN_TEXTS = ["연차는 며칠인가요?", "1년간 80퍼센트 이상 출근한 직원에게 15일의 연차휴가를 준다."]
ENGLISH_TEXTS = ["How many days can I work from home?", "You may work from home on up to three days a week."]
EMBEDDERS = {
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (KOREAN_TEXTS, "", ""),
    "intfloat/e5-small-v2": (ENGLISH_TEXTS, "query: ", "passage: "),
    "sentence-transformers/all-MiniLM-L6-v2": (ENGLISH_TEXTS, "", ""),
}
RERANKERS = {
    "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1": KOREAN_TEXTS,
    "cross-encoder/ms-marco-MiniLM-L6-v2": ENGLISH_TEXTS,
}

reference = {}
for name, (texts, *prefixes) in EMBEDDERS.items():
    prefixed_texts = [prefix + text for prefix, text in zip(prefixes, texts, strict=True)]
    vectors = SentenceTransformer(name).encode(prefixed_texts, normalize_embeddings=True)
    reference[name] = {"texts": texts, "vectors": vectors.astype(float).round(3).tolist()}
for name, (question, answer) in RERANKERS.items():
    texts = [answer, "Submit receipts within 30 days of a purchase."]
    logits = CrossEncoder(name).predict([(question, text) for text in texts], activation_fn=lambda logit: logit)
    reference[name] = {"question": question, "texts": texts, "logits": logits.astype(float).round(3).tolist()}
output_file = Path(__file__).parents[1] / "tests/models/reference.json"
output_file.write_text(json.dumps(reference, ensure_ascii=False) + "\n", "utf-8")
