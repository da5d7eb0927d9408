"""Maps askers' colloquial phrases to the terms that rules use."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files

from citewell.core.errors import UnreadableError
from citewell.core.messages import Language, Message
from citewell.text.normalization import detect_language, normalize_text
from citewell.text.tokens import tokenize, tokenize_batch

GLOSSARY_FILE = "citewell-glossary.txt"
MAX_PHRASE_TOKENS = 6


def parse_glossary(text: str) -> dict[str, str]:
    """Map each phrase to its meaning. A line has the form `phrase, another phrase = meaning`."""
    meanings: dict[str, str] = {}
    for line_number, line in enumerate(map(normalize_text, text.splitlines()), 1):
        if line and not line.startswith("#"):
            phrases, _, meaning = (part.strip() for part in line.partition("="))
            if not phrases or not meaning:
                raise UnreadableError(Message("line {line} does not read `word = meaning`", line=line_number))
            for phrase in filter(None, map(str.strip, phrases.split(","))):
                meanings[phrase] = f"{meanings.get(phrase, '')} {meaning}".strip()
    return meanings


class Glossary:
    """Looks up phrases by their tokens, so that inflected forms match."""

    def __init__(self, meanings: Mapping[str, str]) -> None:
        self._meanings_by_phrase: dict[tuple[str, ...], list[str]] = {}
        for phrase, meaning in zip(tokenize_batch(list(meanings)), meanings.values(), strict=True):
            self._meanings_by_phrase.setdefault(tuple(phrase), []).append(meaning)
        self.tokenize_meaning = cache(tokenize)  # per instance, so the cache is freed with the glossary

    def find_meanings(self, tokens: list[str]) -> Iterator[tuple[list[str], str]]:
        """Yield every phrase that occurs in `tokens`, once for each of its meanings."""
        for start in range(len(tokens)):
            for end in range(start + 1, min(start + MAX_PHRASE_TOKENS, len(tokens)) + 1):
                for meaning in self._meanings_by_phrase.get(tuple(tokens[start:end]), ()):
                    yield tokens[start:end], meaning


@cache
def load_builtin_glossary(language: Language) -> Glossary:
    meanings = parse_glossary(files(__package__).joinpath("everyday.txt").read_text("utf-8"))
    return Glossary({phrase: meaning for phrase, meaning in meanings.items() if detect_language(meaning) == language})
