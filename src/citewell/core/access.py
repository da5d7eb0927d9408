"""Who is asking, and which documents they may read."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

type PathRules = Mapping[str, Sequence[str]]  # path pattern: the groups that may read the documents that it matches


@dataclass(frozen=True)
class Asker:
    name: str
    groups: frozenset[str] = frozenset()
    is_curator: bool = False  # curators review every answer, so they read every document


OWNER = Asker("", is_curator=True)  # a process with direct access to the workspace


@dataclass(frozen=True, kw_only=True)
class ApiKey:
    """Stored under the key's hash; the key itself is never stored."""

    holder: Asker
    created: date


@dataclass(frozen=True)
class Scope:
    """Every document except those that `hidden_patterns` match."""

    hidden_patterns: tuple[str, ...] = ()

    def allows(self, document: str) -> bool:
        return not any(matches_path(pattern, document) for pattern in self.hidden_patterns)


FULL_SCOPE = Scope()


def hash_key(key: str) -> str:
    """Keys are long and random, so a fast hash is sufficient."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def get_scope(asker: Asker, rules: PathRules) -> Scope:
    """A document is readable if every rule that matches it names one of the asker's groups."""
    if asker.is_curator:
        return FULL_SCOPE
    return Scope(tuple(pattern for pattern, groups in rules.items() if asker.groups.isdisjoint(groups)))


def matches_path(pattern: str, document: str) -> bool:
    """Match a file or directory from the root, ignoring case. Only `*` is special, so `[대외비]` is literal."""
    return bool(_compile_pattern(pattern).match(document))


@lru_cache(maxsize=4096)
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    path = unicodedata.normalize("NFC", pattern).replace("\\", "/").removeprefix("./").strip("/")
    tokens = re.split(r"(\*\*/|\*+)", path)
    fragments = ("(?:.*/)?" if token == "**/" else ".*" if "*" in token else re.escape(token) for token in tokens)
    return re.compile("".join(fragments) + r"(?:/|\Z)", re.IGNORECASE | re.DOTALL)
