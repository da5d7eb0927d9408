"""Rules that reject a match, whatever its score, when a small edit has changed the question's meaning."""

import re
from difflib import SequenceMatcher
from functools import cache, lru_cache
from itertools import combinations

from citewell.core.records import Entry
from citewell.text.glossary import load_builtin_glossary
from citewell.text.normalization import detect_language, normalize_question
from citewell.text.quantities import find_quantities
from citewell.text.tokens import QUESTION_TAGS, STOP_WORDS, stem_word, tokenize

NOUN_TAGS = ("NNG", "NNP", "SH")
MIN_JACCARD_SIMILARITY = 0.6  # of two questions, for a negation to count
TYPO_SIMILARITY = 0.8

_NEGATION = re.compile(
    r"\b(?:not|no|never|without|cannot|non|(?:ca|do|does|did|is|are|was|were|wo|have|has|should|would|could)n['’]?t)\b"
    r"|(?<![가-힣])(?:안(?= |[되돼된됨될됩됐하해한할했함합주줘준줌줄쓰써쓴썼받나가내낸])"
    r"|못|미(?=사용|지급|제출|신청|가입|이수|달|납))"
    r"|[않없]|아니(?!면)|아닌|불가|금지|자제|삼가|말고|지 ?[마말]"
)
# In both patterns, the marker groups are in the order agent, source, goal.
_KOREAN_ROLE = re.compile(
    r"([가-힣]+?)(?:(께서|이|가)|(에게서|한테서|로부터|에서|부터)|(에게|한테|으로|까지|께|로|에|을|를))(?![가-힣])"
)
_ENGLISH_ROLE = re.compile(r"\b(?:(by)|(from)|(to|into|for)) (?:(?:my|the|an?|our) )?([a-z]+)")
_CANONICAL_TOKENS = {"me": "i", "my": "", "the": "", "a": "", "an": "", "doe": "do", "us": "we", "our": ""}

# Policies usually treat the members of each group differently.
_PARTY_GROUPS = (
    "본인 부모 아버지 어머니 조부모 할아버지 할머니 외조부모 외할아버지 외할머니 형제 자매 형 누나 언니 오빠 동생 "
    "자녀 아들 딸 손자 손녀 배우자 남편 아내 장인 장모 "
    "시부모 시아버지 시어머니 삼촌 이모 고모 사촌 조카 친구 "
    "parent father mother grandparent grandfather grandmother grandma grandpa sibling brother sister child son "
    "daughter spouse husband wife partner uncle aunt cousin niece nephew friend",
    "정규직 계약직 기간제 단시간 일용직 파견 인턴 알바 프리랜서 임원 공무원 contractor intern freelancer apprentice",
)


def find_objection(question: str, entry: Entry, phrasing: str) -> str | None:
    """Return the name of the first rule that rejects the match. `phrasing` is the entry's nearest."""
    if normalize_question(question) in map(normalize_question, entry.contrasts):
        return "contrast"
    if _has_new_quantity(question, entry):
        return "number"
    if _has_changed_negation(question, entry, phrasing):
        return "negation"
    if _has_swapped_roles(question, phrasing):
        return "direction"
    if _has_new_party(question, entry) or _has_substituted_noun(question, entry, phrasing):
        return "subject"
    return None


def _has_new_quantity(question: str, entry: Entry) -> bool:
    quantities = find_quantities(question)
    known_quantities = find_quantities(_join_entry_text(entry)) if quantities else []
    return not all(
        any(
            quantity == known or (quantity.number == known.number and not (quantity.kind and known.kind))
            for known in known_quantities
        )
        for quantity in quantities
    )


def _has_changed_negation(question: str, entry: Entry, phrasing: str) -> bool:
    """A negation counts only if the remaining words are similar; in a long question it is rarely decisive."""
    negation_count = _count_negations(question)
    if _count_negations(phrasing) == negation_count or not _is_similar(question, phrasing, MIN_JACCARD_SIMILARITY):
        return False
    return _is_similar(question, phrasing, 1) or not any(
        _count_negations(alternative) == negation_count and _is_similar(question, alternative, MIN_JACCARD_SIMILARITY)
        for alternative in entry.questions
    )


def _count_negations(text: str) -> int:
    return len(_NEGATION.findall(text.lower()))


def _is_similar(question: str, phrasing: str, min_jaccard: float) -> bool:
    """Compare the content words, ignoring negations."""
    left, right = (set(tokenize(_NEGATION.sub(" ", text.lower()))) - STOP_WORDS for text in (question, phrasing))
    return len(left & right) >= min_jaccard * len(left | right)


def _has_swapped_roles(question: str, phrasing: str) -> bool:
    roles, known_roles = _find_roles(question), _find_roles(phrasing)
    pairs = combinations(roles.keys() & known_roles.keys(), 2)
    if any(roles[first] == known_roles[second] != roles[second] == known_roles[first] for first, second in pairs):
        return True
    if detect_language(question) == "ko":  # particles mark the roles, so word order does not
        return False
    tokens, known_tokens = _tokenize_canonical(question), _tokenize_canonical(phrasing)
    changed = [index for index, (token, known) in enumerate(zip(tokens, known_tokens, strict=False)) if token != known]
    return sorted(tokens) == sorted(known_tokens) and len(changed) == 2 and changed[1] - changed[0] > 1


def _find_roles(text: str) -> dict[str, int]:
    """Map each marked word to its semantic role: 0 for the agent, 1 for the source and 2 for the goal."""
    matches = [(word, markers) for word, *markers in _KOREAN_ROLE.findall(text)]
    matches += [(word, markers) for *markers, word in _ENGLISH_ROLE.findall(text.lower())]
    return {word: [bool(marker) for marker in markers].index(True) for word, markers in matches}


def _has_new_party(question: str, entry: Entry) -> bool:
    """Whether the answer names a relative or a kind of worker, and the question names a different one."""
    tokens = set(tokenize(question))
    return any(
        (parties := tokens & group)
        and parties - _build_vocabulary(entry)
        and not group.isdisjoint(tokenize(entry.answer))
        for group in _stem_party_groups()
    )


@cache
def _stem_party_groups() -> list[frozenset[str]]:
    return [frozenset(map(stem_word, group.split())) for group in _PARTY_GROUPS]


def _has_substituted_noun(question: str, entry: Entry, phrasing: str) -> bool:
    """Whether the only new word is a noun that the entry never uses, and that is neither a typo nor a synonym."""
    tokens, known_tokens = _tokenize_canonical(question), set(_tokenize_canonical(phrasing))
    added, removed = set(tokens) - known_tokens, known_tokens - set(tokens)
    if len(added) != 1 or len(removed) > 1:
        return False
    (word,) = added
    if word in STOP_WORDS or word not in tokenize(question, NOUN_TAGS):
        return False
    glossary, vocabulary = load_builtin_glossary(detect_language(question)), _build_vocabulary(entry)
    meanings = [
        glossary.tokenize_meaning(meaning) for phrase, meaning in glossary.find_meanings(tokens) if word in phrase
    ]
    if word in vocabulary or any(map(vocabulary.issuperset, meanings)):
        return False
    return not any(SequenceMatcher(None, word, original).ratio() > TYPO_SIMILARITY for original in removed)


def _tokenize_canonical(text: str) -> list[str]:
    return list(filter(None, (_CANONICAL_TOKENS.get(token, token) for token in tokenize(text, QUESTION_TAGS))))


@lru_cache(maxsize=4096)
def _build_vocabulary(entry: Entry) -> frozenset[str]:
    return frozenset(tokenize(_join_entry_text(entry), QUESTION_TAGS))


def _join_entry_text(entry: Entry) -> str:
    return "\n".join([*entry.questions, entry.answer])
