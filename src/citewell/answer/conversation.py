"""Detects and resolves follow-up questions, such as "그럼 계약직은?"."""

import re
from contextlib import suppress
from functools import lru_cache

from citewell.llm.client import ResponseSchema, StructuredClient
from citewell.llm.model import ModelError
from citewell.text.normalization import MAX_QUESTION_CHARS, detect_language, normalize_text
from citewell.text.tokens import STOP_WORDS, tokenize

INSTRUCTIONS = "Rewrite the follow-up as one question that stands alone, in its own language. Do not answer it."
MAX_FOLLOW_UP_WORDS = 8
MAX_FOLLOW_UP_TOPICS = 3

_CONNECTIVE = re.compile(
    r"\W*(?:그럼|그러면|그렇다면|그리고|그래도|그런데|근데|그[건거게걸때]|그 |거기|이때|이 경우|아까|방금|반대로"
    r"|(?:and|but|so|then|also|what about|how about|what if|in that case|same for|even if)\b)",
    re.IGNORECASE,
)
_ANAPHORA = re.compile(
    r"그[건거게걸때것]|거기|(?<![가-힣])그 |경우[는에도]?[는요]?\W*$"
    r"|^\S+[은는도면]요?\W*$|^\S+도 (?:돼|되|가능|같|해당|마찬가지)"
    r"|\b(?:it|that|those|they|them|instead)\b|\b(?:this|these|too)\W*$|^\W*(?:for|in|with|after|during)\b",
    re.IGNORECASE,
)


class Standalone(ResponseSchema):
    question: str


@lru_cache(maxsize=4096)
def is_follow_up(question: str) -> bool:
    """A pronoun counts only in a question that is too short to name its own topic."""
    if _CONNECTIVE.match(question):
        return True
    if len(question.split()) > MAX_FOLLOW_UP_WORDS:
        return False
    topic_count = len(set(tokenize(question)) - STOP_WORDS)
    return topic_count == 0 or (topic_count <= MAX_FOLLOW_UP_TOPICS and bool(_ANAPHORA.search(question)))


def resolve_follow_up(question: str, previous_question: str, client: StructuredClient | None) -> str:
    """Return a standalone question. Without a working language model, it is both questions joined."""
    joined = f"{previous_question} {question}"
    if client:
        with suppress(ModelError):
            data = {"earlier": previous_question, "follow-up": question}
            rewritten = normalize_text(client.generate_object(INSTRUCTIONS, data, Standalone).question)
            shared_tokens = (set(tokenize(rewritten)) - STOP_WORDS) & set(tokenize(joined))
            if shared_tokens and detect_language(rewritten) == detect_language(question):
                return rewritten[:MAX_QUESTION_CHARS]
    return joined[-MAX_QUESTION_CHARS:]
