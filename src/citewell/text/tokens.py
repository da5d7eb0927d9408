"""Tokenises text into search terms: Korean morphemes, English stems and bigrams."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import Stemmer

from citewell.core.concurrency import initialize_once
from citewell.text.normalization import HANGUL

CONTENT_TAGS = ("NNG", "NNP", "NNB", "NR", "VV", "VA", "XR", "XPN", "MAG", "SH")
QUESTION_TAGS = (*CONTENT_TAGS, "NP", "MM", "VX", "VCN")  # also 누가, 몇, 않다 and 아니다
SYLLABLE_BIGRAM_PREFIX = "~"  # keeps bigrams distinct from morphemes in the index

# Function words and interrogatives, as morphemes and stems.
STOP_WORDS = frozenset(
    "a an the i me my we our us you your it they their he she is am are was were be been do doe did have has had "
    "can could may might will would shall should to of in on at by for with from as and or if so that this these those "
    "there what which who when where whi how much mani get s t m d ll re ve "
    "하 되 있 것 수 거 어떻 어떻게 뭐 얼마 얼마나 몇 언제 며칠 좀".split()
)

_NON_KOREAN_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_가-힣\u4e00-\u9fff]+")
_SYLLABLE_BIGRAM = re.compile(r"(?=([가-힣]{2}))")


@initialize_once
def load_korean_analyzer() -> Any:
    """Return the shared Kiwi instance. Loading is slow, so start-up may call this early on another thread."""
    from kiwipiepy import Kiwi

    # The optional dictionaries hold mostly proper names, and double the memory.
    analyzer = Kiwi(load_default_dict=False, load_typo_dict=False, load_multi_dict=False)
    analyzer.tokenize("")  # Kiwi finishes loading on its first call
    return analyzer


@lru_cache(maxsize=1024)
def _analyze_morphemes(text: str) -> Any:
    """Cached because the gate and retrieval each tokenise a question more than once."""
    return load_korean_analyzer().tokenize(text)


@lru_cache(maxsize=2**16)
def stem_word(word: str) -> str:
    return str(Stemmer.Stemmer("english", 0).stemWord(word))  # a Stemmer instance is not thread-safe


def tokenize(text: str, tags: tuple[str, ...] = CONTENT_TAGS) -> list[str]:
    return next(tokenize_batch([text], tags))


def tokenize_batch(texts: Sequence[str], tags: tuple[str, ...] = CONTENT_TAGS) -> Iterator[list[str]]:
    """Yield each text's stems and its morphemes that have one of `tags`, in order. English text never loads Kiwi."""
    texts = [unicodedata.normalize("NFKC", text.replace("ㆍ", " ")).casefold() for text in texts]
    korean_texts = [text for text in texts if HANGUL.search(text)]
    if len(korean_texts) > 1:
        analyses = iter(load_korean_analyzer().tokenize(korean_texts))
    else:
        analyses = map(_analyze_morphemes, korean_texts)
    for text in texts:
        tokens = [(match.start(), stem_word(match[0].replace(",", ""))) for match in _NON_KOREAN_TOKEN.finditer(text)]
        if HANGUL.search(text):
            tokens += [(morpheme.start, morpheme.form) for morpheme in next(analyses) if morpheme.tag.startswith(tags)]
        yield [token for _, token in sorted(tokens)]


def build_word_bigrams(tokens: list[str]) -> list[str]:
    return [f"{first} {second}" for first, second in pairwise(tokens)]


def build_syllable_bigrams(text: str) -> list[str]:
    """Syllable bigrams match compounds and misspellings that morphemes miss."""
    return [SYLLABLE_BIGRAM_PREFIX + bigram for bigram in _SYLLABLE_BIGRAM.findall(text)]
