"""Finds the documents that are, or may be, versions of one rule."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import date
from difflib import SequenceMatcher
from itertools import batched
from typing import Literal

from citewell.corpus.versions import scope
from citewell.corpus.versions.metadata import VersionMetadata, estimate_similarity

type Confidence = Literal["certain", "possible"]
# "inferred" is certain unless it would join two documents that are "parallel" (possible) or "distinct" (unrelated).
type Relation = Confidence | Literal["inferred", "parallel", "distinct"]
type DocumentPair = tuple[str, str]
type TextLookup = Callable[[str], str]  # document id: its text

HIGH_SIMILARITY = 0.4  # reached when the texts share about 60% of their bigrams
LOW_SIMILARITY = 0.2
MAX_COMPARISON_COUNT = 8  # per document and bucket, which keeps the work linear
LSH_BAND_COUNT, LSH_BAND_SIZE = 32, 3  # finds 88% of the pairs at HIGH_SIMILARITY, and 99% at 0.52
QUALIFIER_PREFIX_CHARS = 5  # so that "canada" matches "Canadian"
SCOPE_CLAUSE_CHARS = 600  # a rule states whom it covers within this many characters of its start

_GENERIC_TITLE_WORD = re.compile(
    r"\b(?:and|of|the|for|on|polic(?:y|ies)|rules?|regulations?|procedures?|guidelines?)\b|(?<=[a-z]{3})s\b"
    r"|(?:에 ?관한|\b및\b)|(?<!시행)(?:규정|규칙|지침|기준|내규)$"
)
_CURRENCY = re.compile(r"[$€£¥₩₹]|\b(?:USD|CAD|AUD|SGD|EUR|GBP)\b|(?<=[\d만천] )원|(?<=[\d만천])원|달러|유로|위안")


def find_version_pairs(
    documents: Sequence[VersionMetadata], get_text: TextLookup
) -> dict[Confidence, list[DocumentPair]]:
    pairs: dict[Relation, list[DocumentPair]] = defaultdict(list)
    for first, second in _find_candidate_pairs(documents):
        if relation := _compare_documents(first, second, get_text):
            pairs[relation].append((first.document_id, second.document_id))
    certain, possible = pairs["certain"], pairs["possible"] + pairs["parallel"]
    groups = find_connected_components((document.document_id for document in documents), certain + pairs["inferred"])
    roots = {document_id: group[0] for group in groups for document_id in group}
    conflicts = {
        roots[first] for first, second in pairs["parallel"] + pairs["distinct"] if roots[first] == roots[second]
    }
    archived_ids = {document.document_id for document in documents if document.archive_marker}
    for pair in pairs["inferred"]:
        if roots[pair[0]] not in conflicts:
            certain.append(pair)
        elif archived_ids.isdisjoint(pair):
            possible.append(pair)
    return {"certain": certain, "possible": possible}


def find_connected_components(document_ids: Iterable[str], pairs: Iterable[DocumentPair]) -> list[list[str]]:
    components = {document_id: [document_id] for document_id in document_ids}
    for pair in pairs:
        smaller, larger = sorted((components[document_id] for document_id in pair), key=len)
        if smaller is not larger:
            larger += smaller
            components.update(dict.fromkeys(smaller, larger))
    return [sorted(component) for document_id, component in components.items() if document_id == component[0]]


def _find_candidate_pairs(documents: Iterable[VersionMetadata]) -> Iterator[tuple[VersionMetadata, VersionMetadata]]:
    """Pair each document with the latest ones before it that share a bucket. Periods separate two years' notices."""
    buckets: dict[Hashable, list[VersionMetadata]] = defaultdict(list)
    for document in sorted(documents, key=lambda document: (document.start_date or date.min, document.document_id)):
        candidates: dict[str, VersionMetadata] = {}
        for key in _list_bucket_keys(document) if document.has_text else ():
            bucket = buckets[document.period, key]
            for earlier in bucket[-MAX_COMPARISON_COUNT:]:
                # An LSH band only serves to find other titles.
                if not isinstance(key, int) or earlier.title_words != document.title_words:
                    candidates[earlier.document_id] = earlier
            bucket.append(document)
        yield from ((earlier, document) for earlier in candidates.values())


def _list_bucket_keys(document: VersionMetadata) -> list[Hashable]:
    """Return its names in its directory, its title anywhere and, if it is dated, its LSH bands as integers."""
    keys: list[Hashable] = [("".join(document.directory_words), name) for name in sorted(_get_names(document))]
    keys.append("".join(document.title_words))
    if document.start_date:
        keys += map(hash, batched(document.minhash[: LSH_BAND_COUNT * LSH_BAND_SIZE], LSH_BAND_SIZE, strict=True))
    return keys


def _compare_documents(first: VersionMetadata, second: VersionMetadata, get_text: TextLookup) -> Relation | None:
    is_same_directory = _are_same_words(first.directory_words, second.directory_words)
    has_same_name = _are_same_words(first.name_words, second.name_words) or (
        _are_same_words(first.title_words, second.title_words) and _get_qualifiers(first) == _get_qualifiers(second)
    )
    if is_same_directory and has_same_name:
        return _compare_same_name(first, second)
    is_doubtful = is_same_directory and not _get_names(first).isdisjoint(_get_names(second))
    title_additions = _find_title_additions(first, second)
    if first.fingerprint == second.fingerprint or (title_additions is None and not is_doubtful):
        return None
    if estimate_similarity(first, second) < HIGH_SIMILARITY:
        return None
    if _have_distinct_scopes(first, second, title_additions or (), get_text):
        return "distinct"
    if title_additions is None or not _is_replaceable(first, second):
        return "possible" if is_doubtful else None
    if _have_parallel_paths(first, second):
        return "parallel"
    is_dated = first.start_date and second.start_date and first.start_date != second.start_date
    if is_dated or first.archive_marker or second.archive_marker:
        return "inferred"
    return "possible" if is_doubtful or not title_additions else None


def _compare_same_name(first: VersionMetadata, second: VersionMetadata) -> Confidence | None:
    if first.fingerprint == second.fingerprint:
        return "certain"
    similarity, has_same_title = estimate_similarity(first, second), _are_titles_compatible(first, second)
    if similarity >= HIGH_SIMILARITY and _is_replaceable(first, second):
        if has_same_title:
            return "certain"
        additions = _find_title_additions(first, second)
        if additions is not None and first.start_date and second.start_date:
            return "possible" if any(map(scope.is_scope_word, additions)) else "certain"
    return "possible" if similarity >= LOW_SIMILARITY or (first.is_rule and second.is_rule and has_same_title) else None


def _is_replaceable(first: VersionMetadata, second: VersionMetadata) -> bool:
    """Whether a later document of this kind replaces an earlier one, as it does not in a series."""
    has_declared_order = bool(first.stated_date and second.stated_date) or (
        first.is_marked_obsolete != second.is_marked_obsolete
    )
    return (first.is_rule and second.is_rule) or has_declared_order or not (first.is_serial or second.is_serial)


def _are_titles_compatible(first: VersionMetadata, second: VersionMetadata) -> bool:
    """A file without a title has its name as its title, which contradicts no other title."""
    return _are_same_words(first.title_words, second.title_words) or any(
        _are_same_words(document.title_words, document.name_words) for document in (first, second)
    )


def _find_title_additions(first: VersionMetadata, second: VersionMetadata) -> list[str] | None:
    """Return the words that the longer title adds to the shorter, or None if the titles differ in any other way."""
    if _are_same_words(first.title_words, second.title_words):
        return []
    shorter, longer = sorted((_tokenize_title(first.title_words), _tokenize_title(second.title_words)), key=len)
    remaining = iter(longer)
    if not shorter or not all(token in remaining for token in shorter):
        return None
    additions = []
    for operation, _, _, start, end in SequenceMatcher(None, shorter, longer, autojunk=False).get_opcodes():
        if operation != "equal":
            additions += re.sub(r"(?<=[가-힣]) (?=[가-힣])", "", " ".join(longer[start:end])).split()
    return None if any(map(str.isdigit, additions)) else additions


def _tokenize_title(words: Sequence[str]) -> list[str]:
    """Korean is spaced inconsistently, so each syllable is a token."""
    return re.findall(r"[가-힣]|[^\W가-힣]+", _GENERIC_TITLE_WORD.sub("", " ".join(words)))


def _have_parallel_paths(first: VersionMetadata, second: VersionMetadata) -> bool:
    """Whether each path has a word of its own that may name a scope, as in "alder/rules" and "birch/rules"."""
    has_same_depth = first.document_id.count("/") == second.document_id.count("/")
    return all(
        _get_own_qualifiers(document, counterpart)
        or (has_same_depth and not all(map(scope.is_department_word, _get_own_directory_words(document, counterpart))))
        for document, counterpart in ((first, second), (second, first))
    )


def _have_distinct_scopes(
    first: VersionMetadata, second: VersionMetadata, title_additions: Sequence[str], get_text: TextLookup
) -> bool:
    """Whether the paths, titles or texts show that the two cover different places or people."""
    first_words = _get_own_qualifiers(first, second) | _get_own_directory_words(first, second)
    second_words = _get_own_qualifiers(second, first) | _get_own_directory_words(second, first)
    if any(map(scope.is_scope_word, [*first_words, *second_words, *title_additions])):
        return True
    if _find_path_place_names(first) != _find_path_place_names(second):
        return True
    first_text, second_text = get_text(first.document_id), get_text(second.document_id)
    first_currencies, second_currencies = set(_CURRENCY.findall(first_text)), set(_CURRENCY.findall(second_text))
    if first_currencies and second_currencies and first_currencies.isdisjoint(second_currencies):
        return True
    first_body, second_body = _remove_title(first, first_text), _remove_title(second, second_text)
    if any(len(word) > 1 and (word in first_body) != (word in second_body) for word in title_additions):
        return True
    has_own_scope = []
    for words, text, counterpart_text in (
        (first_words, first_text, second_text),
        (second_words, second_text, first_text),
    ):
        if any(_is_own_mention(word, text, counterpart_text) for word in words if not scope.is_department_word(word)):
            return True
        # An amendment may add a place or a department, so these count only if each scope clause has its own.
        clause, counterpart_clause = text[:SCOPE_CLAUSE_CHARS], counterpart_text[:SCOPE_CLAUSE_CHARS]
        has_own_scope.append(
            bool(scope.find_place_names(clause) - scope.find_place_names(counterpart_clause))
            or any(_is_own_mention(word, clause, counterpart_clause) for word in words)
        )
    return all(has_own_scope)


def _find_path_place_names(document: VersionMetadata) -> set[str]:
    """Unlike a check of single words, this finds "new york"."""
    return set(filter(str.isascii, scope.find_place_names(document.document_id.replace("_", " ").title())))


def _is_own_mention(word: str, text: str, counterpart_text: str) -> bool:
    """Whether `text` has `word` as a name, in a form that `counterpart_text` lacks."""
    proper_noun = rf"\b(?=[A-Z])(?i:{re.escape(word[:QUALIFIER_PREFIX_CHARS])})\w*"
    pattern = re.compile(proper_noun if word.isascii() else re.escape(word))
    return len(word) > 1 and not set(pattern.findall(text)).issubset(pattern.findall(counterpart_text))


def _remove_title(document: VersionMetadata, text: str) -> str:
    return re.sub(r"\W*".join(map(re.escape, document.title_words)), "", text.casefold())


def _are_same_words(first: Sequence[str], second: Sequence[str]) -> bool:
    return "".join(first) == "".join(second)


def _get_names(document: VersionMetadata) -> set[str]:
    return {"".join(document.name_words), "".join(document.title_words)}


def _get_qualifiers(document: VersionMetadata) -> set[str]:
    """Return the words that the file name adds to the title."""
    title = "".join(document.title_words)
    return {word.replace(title, "") for word in document.name_words if word not in document.title_words} - {""}


def _get_own_qualifiers(document: VersionMetadata, counterpart: VersionMetadata) -> set[str]:
    """Leave out single characters, filing words and abbreviations of the title, none of which names a scope."""
    title = "".join(document.title_words)
    return {
        word
        for word in _get_qualifiers(document) - _get_qualifiers(counterpart)
        if len(word) > 1 and not scope.is_filing_word(word) and (word.isascii() or not set(word) <= set(title))
    }


def _get_own_directory_words(document: VersionMetadata, counterpart: VersionMetadata) -> set[str]:
    """Leave out filing words and the rule's own topic, as in "travel/Travel policy"."""
    words = set(document.directory_words).difference(counterpart.directory_words, document.title_words)
    return {word for word in words if not scope.is_filing_word(word)}
