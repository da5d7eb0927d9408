"""Audits the provisions in force for references to text that is not loaded, and for quantities that disagree.

Two sentences disagree only if their terms are equal once the quantity and the generic words are removed. Any other
word may be a condition, so it separates them. That favours precision, and makes the comparison a dictionary lookup.
"""

import re
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import PurePosixPath
from zoneinfo import available_timezones

from citewell.core.records import Provision, is_upcoming
from citewell.corpus.entry_state import ProvisionNode
from citewell.corpus.workspace import Workspace
from citewell.text.passages import parse_statements
from citewell.text.quantities import Quantity, find_quantities
from citewell.text.sentences import AMENDMENT_NOTE, CLAUSE, EXCEPTION, ITEM
from citewell.text.tokens import QUESTION_TAGS, STOP_WORDS, stem_word, tokenize_batch

MAX_SENTENCE_CHARS = 300  # a longer sentence has too many terms to equal another
MAX_COMPARED_CLAIMS = 20  # per claim, which keeps the time linear when many share a subject
MAX_SCOPE_PROVISIONS = 4  # a document says whom it applies to near its start
WORKDAYS_PER_WEEK = 5

# Of several quantities in a sentence, the first kind in this order is its value, and the others are conditions.
_VALUE_KINDS = ("won", "dollar", "euro", "pound", "percent", "day", "minute", "month", "times", "km", "mile")
_GENERIC_TERMS = STOP_WORDS | frozenset(
    stem_word(word)
    for word in """employee staff member everyone all each every company receive given give grant granted provide
    provided entitled entitlement eligible accrue earn take use allowed offer pay pays paid amount total set must need
    up maximum max limit limited cap capped within last lasts period length policy rule rules benefit benefits per
    working business calendar worth
    직원 사원 근로자 임직원 구성원 전 모든 누구 회사 사용자 지급 부여 제공 지원 사용 발생
    주 받 쓰 드리 나오 생기 정하 두 유급
    총 최대 한도 이내 범위 내 안 금액 일수 기간 기준
    가능 안내 제도 규정 복리 후생 복리후생 기본 씩 간 다음 아래 같""".split()
)
# These name a category. Beside a more specific term they add nothing: 연차휴가 is 연차.
_CATEGORY_TERMS = frozenset(map(stem_word, "휴가 수당 leave allowance stipend".split()))
_NAMED_BENEFIT = re.compile(
    r"[가-힣] ?(?:휴가|수당)|연차|병가|식대|[가-힣][비금][은는를을로]|\w (?:leave|allowance|stipend)\b"
)
_SYNONYMS = [
    (re.compile(r"\b(?:annual leave|paid time off|pto)\b"), "vacation"),
    (re.compile(r"\bprobationary\b"), "probation"),
    (re.compile(r"식비|식사비"), "식대"),
    (re.compile(r"1년간 80 ?(?:퍼센트|%) 이상 출근한"), ""),  # the statutory condition of all annual leave
]
_PERIODS = {
    "year": r"(?<![가-힣\d])(?:1년(?:에|간|마다)|연간|매년|해마다|연(?= \d| 최대))"
    r"|\b(?:a|per|each|every) (?:calendar )?year\b|\b(?:annually|annual|yearly)\b",
    "month": r"(?<![가-힣\d])(?:한 달에|매월|매달|월(?= \d| 최대))|\b(?:a|per|each|every) month\b|\bmonthly\b",
    "week": r"(?<![가-힣\d])(?:1주(?:일)?에|일주일에|매주|주당|주(?= \d| 최대))"
    r"|\b(?:a|per|each|every) week\b|\bweekly\b",
    "day": r"(?<![가-힣\d])(?:(?:1일|하루)(?:에|당|(?= \d))|매일)|\b(?:a|per|each|every) day\b|\bdaily\b",
    "night": r"(?<![가-힣\d])1박(?:에|당)?|\b(?:a|per|each) night\b",
}
_PERIOD = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _PERIODS.items()))
# These are removed with their quantity; alone, the analyser would read them as nouns.
_PARTICLES = r"(?:(?:으?로|입니다|이다|이에요|예요|까지|[의을를이가은는씩간])+(?![가-힣]))?"
_MAXIMUM = re.compile(r"최대|\b(?:maximum|capped)\b", re.IGNORECASE)
_PAID = re.compile(r"(?<!연차)(?<!연차 )유급|\bpaid\b(?! time off)", re.IGNORECASE)
_EXAMPLE = re.compile(r"예를 들|예시|예[:)]|\b(?:examples?|e\.g|for instance|suppose|previously|used to)\b|종전|기존")
_SCOPE_SENTENCE = re.compile(r"적용(?:한다|된다|합니다|됩니다)|\b(?:appl(?:y|ies) to|covers|is for)\b")
_AUDIENCE = re.compile(
    r"(?<![가-힣])(?:서울|부산|대구|인천|광주|대전|울산|세종|제주|판교|수원|창원|해외|임원|계약직|기간제|단시간|파견|인턴|수습|생산직|사무직|교원)"
    r"|공무원|(?<![가-힣])(?!국내|모든)[가-힣]{2,}(?= ?(?:지사|지점|공장|사업장|사무소|연구소|법인|캠퍼스))"
    r"|\b(?:US|USA|UK|EU|U\.S\.)(?!\w)|\b(?!Our|The|Head|Home)[A-Z]\w+(?= (?i:office|branch|plant|site|campus)\b)"
    r"|(?i:\b(?:overseas|interns?|contractors?|executives?|managers?|part-time|temporary|hourly)\b)"
)

type Terms = frozenset[str]


@dataclass(frozen=True, kw_only=True)
class MissingReference:
    label: str  # as written, such as "별표 2"
    provision_keys: list[str]  # the provisions that refer to it


@dataclass(frozen=True, kw_only=True)
class QuantityClaim:
    """A sentence that gives one quantity for its subject."""

    provision: Provision
    sentence: str
    quantity: Quantity
    period: str  # such as "month" for a monthly amount; empty if it is not stated
    terms: Terms  # of the sentence and its lead
    title_terms: Terms  # those of the provision's title that `terms` lacks
    names_benefit: bool  # the sentence names its subject without the title, as in "the meal allowance"


@dataclass(frozen=True, kw_only=True)
class Audit:
    missing_references: dict[str, list[MissingReference]]  # by document
    conflicts: list[list[QuantityClaim]]

    @property
    def missing_count(self) -> int:
        return sum(map(len, self.missing_references.values()))

    @property
    def finding_count(self) -> int:
        return self.missing_count + len(self.conflicts)


class Auditor:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, threading.Lock()
        self._cached: tuple[str, Audit] | None = None

    def get_audit(self) -> Audit:
        """The result is cached until the served text changes. An edit to the bank does not outdate it."""
        with self._lock:
            graph_digest = self._workspace.metadata.graph_digest
            if not self._cached or self._cached[0] != graph_digest:
                self._cached = graph_digest, self._build_audit()
            return self._cached[1]

    def _build_audit(self) -> Audit:
        provisions = self._workspace.provisions.list_all()
        groups = _group_disagreeing_claims(provisions)
        related_pairs = set(map(frozenset, self._workspace.graph.list_edges(("reference", "override"))))
        return Audit(
            missing_references=_find_missing_references(provisions, self._workspace.graph.get_nodes()),
            conflicts=_select_conflicts(groups, related_pairs),
        )


def _find_missing_references(
    provisions: Sequence[Provision], nodes: Mapping[int, ProvisionNode]
) -> dict[str, list[MissingReference]]:
    references: defaultdict[str, dict[str, MissingReference]] = defaultdict(dict)
    # The graph does not resolve an article that is loaded but not yet in force.
    upcoming_labels = {provision.provision.split()[0] for provision in provisions if is_upcoming(provision.provision)}
    for provision in (provision for provision in provisions if provision.id in nodes):
        links = nodes[provision.id].links
        annex_labels = [label for label, target_ids in links.annexes if not target_ids]
        for label in annex_labels + [label for label in links.missing_articles if label not in upcoming_labels]:
            reference = MissingReference(label=label, provision_keys=[])
            reference = references[provision.document].setdefault(label.replace(" ", "").casefold(), reference)
            reference.provision_keys.append(provision.provision)
    return {document: list(by_label.values()) for document, by_label in references.items()}


# Comparing claims


def _group_disagreeing_claims(provisions: Sequence[Provision]) -> list[list[QuantityClaim]]:
    """Group the claims by audience, kind of unit and terms, and keep the groups with several amounts."""
    documents: defaultdict[str, list[Provision]] = defaultdict(list)
    for provision in provisions:
        documents[provision.document].append(provision)
    audiences = {name: _find_document_audience(group) for name, group in documents.items()}
    groups: defaultdict[tuple[Terms, str, Terms], list[QuantityClaim]] = defaultdict(list)
    for claim in _extract_claims(provisions):
        audience = audiences[claim.provision.document] | _find_audience(
            " / ".join([*claim.provision.headings, claim.provision.title])
        )
        for terms in dict.fromkeys([claim.terms | claim.title_terms, *([claim.terms] if claim.names_benefit else [])]):
            if terms:
                groups[audience, claim.quantity.kind, terms].append(claim)
    return [claims for claims in groups.values() if len({claim.quantity.amount for claim in claims}) > 1]


def _select_conflicts(
    groups: Iterable[list[QuantityClaim]], related_pairs: set[frozenset[int]]
) -> list[list[QuantityClaim]]:
    conflicts: dict[frozenset[QuantityClaim], list[QuantityClaim]] = {}
    for group in groups:
        amounts = defaultdict(set)
        for claim in group:
            amounts[claim.provision.id].add(claim.quantity.amount)
        # A provision with several amounts for the same terms has a condition that the terms do not show.
        claims = [claim for claim in group if len(amounts[claim.provision.id]) == 1]
        conflict = dict.fromkeys(
            member
            for index, second in enumerate(claims)
            for first in claims[: min(index, MAX_COMPARED_CLAIMS)]
            if _is_conflict(first, second) and {first.provision.id, second.provision.id} not in related_pairs
            for member in (first, second)
        )
        if conflict:
            conflicts[frozenset(conflict)] = list(conflict)
    return list(conflicts.values())


def _is_conflict(first: QuantityClaim, second: QuantityClaim) -> bool:
    if _are_equivalent(first.quantity, second.quantity) or len({first.period, second.period} - {""}) > 1:
        return False
    if (
        first.title_terms
        and second.title_terms
        and first.terms | first.title_terms != second.terms | second.title_terms
    ):
        return False  # each title gives its own context
    return not _is_part_of_whole(first, second) and not _are_parallel(first.provision, second.provision)


def _is_part_of_whole(*claims: QuantityClaim) -> bool:
    """Whether the smaller quantity can be the base under a maximum, or the paid part of a longer leave."""
    smaller, larger = (claim.sentence for claim in sorted(claims, key=lambda claim: claim.quantity.amount))
    is_under_maximum = _MAXIMUM.search(larger) and not _MAXIMUM.search(smaller)
    is_paid_part = claims[0].quantity.kind in ("day", "month") and _PAID.search(smaller) and not _PAID.search(larger)
    return bool(is_under_maximum or is_paid_part)


def _are_equivalent(first: Quantity, second: Quantity) -> bool:
    """Three weeks equal 21 days, and also 15 working days."""

    def list_amounts(quantity: Quantity) -> set[object]:
        is_in_weeks = quantity.kind == "day" and quantity.amount != quantity.number
        return {quantity.amount, quantity.number * WORKDAYS_PER_WEEK if is_in_weeks else quantity.amount}

    return bool(list_amounts(first) & list_amounts(second))


def _are_parallel(first: Provision, second: Provision) -> bool:
    """Whether they fill the same slot in two sections or two directories, as each office's rules do."""
    if first.document == second.document:
        return first.title == second.title and first.headings != second.headings
    return PurePosixPath(first.document).name == PurePosixPath(second.document).name


# Audiences


def _find_document_audience(provisions: Sequence[Provision]) -> Terms:
    """Find the offices, countries and classes of staff in a document's path, title and first scope sentence."""
    sentences = (
        provision.text[statement.start : statement.end]
        for provision in provisions[:MAX_SCOPE_PROVISIONS]
        for statement in parse_statements(provision.text)
    )
    scope = next(filter(_SCOPE_SENTENCE.search, sentences), "")
    path = re.sub(r"[_-]", " ", provisions[0].document).title()
    path = re.sub(r"\b(?:Usa?|Uk|Eu)\b", lambda code: code[0].upper(), path)
    return _find_audience(f"{path} / {provisions[0].document_title} / {scope}")


def _find_audience(text: str) -> Terms:
    words = re.findall(r"\w+", text)
    names = {*words, *map(" ".join, pairwise(words))} & _load_location_names()
    return frozenset(stem_word(name.casefold().replace(".", "")) for name in (*names, *_AUDIENCE.findall(text)))


@cache
def _load_location_names() -> frozenset[str]:
    """Return the countries in both languages, and the cities that name a time zone."""
    from babel import Locale

    countries = (name for code in ("en", "ko") for key, name in Locale(code).territories.items() if key.isalpha())
    cities = (zone.rpartition("/")[2].replace("_", " ") for zone in available_timezones() if "/" in zone)
    return frozenset([*countries, *cities]) - {"General", "Center", "Christmas", "Easter"}


# Extracting claims


def _extract_claims(provisions: Iterable[Provision]) -> Iterator[QuantityClaim]:
    candidates = [
        (provision, sentence, *parsed)
        for provision in provisions
        if not provision.provision.startswith("부칙") and not is_upcoming(provision.provision)
        for lead, sentence in _list_rule_sentences(provision.text)
        if (parsed := _parse_sentence(lead, sentence))
    ]
    sentence_terms = _extract_terms([text for *_, text in candidates])
    title_terms = _extract_terms([_PERIOD.sub(" ", _normalize_wording(item[0].title)) for item in candidates])
    for candidate, terms, title in zip(candidates, sentence_terms, title_terms, strict=True):
        provision, sentence, quantity, period, _ = candidate
        yield QuantityClaim(
            provision=provision,
            sentence=sentence,
            quantity=quantity,
            period=period,
            terms=terms,
            title_terms=title - terms,
            names_benefit=bool(_NAMED_BENEFIT.search(sentence.casefold())),
        )


def _list_rule_sentences(text: str) -> Iterator[tuple[str, str]]:
    """Yield each sentence that is neither an exception nor a lead, after its own list's or table's lead."""
    statements = parse_statements(text)
    lead_indices = {statement.lead_index for statement in statements}  # a lead's conditions are in its items
    for statement in (statement for index, statement in enumerate(statements) if index not in lead_indices):
        sentence = text[statement.start : statement.end]
        if len(sentence) <= MAX_SENTENCE_CHARS and not EXCEPTION.match(CLAUSE.sub("", sentence)):
            lead = None if statement.lead_index is None else statements[statement.lead_index]
            yield text[lead.start : lead.end] if lead else "", sentence


def _parse_sentence(lead: str, sentence: str) -> tuple[Quantity, str, str] | None:
    """Return the sentence's value, its period and the text without them; or None unless it has exactly one value."""
    text = _normalize_wording(sentence)
    period = next((match.lastgroup or "" for match in _PERIOD.finditer(text)), "")
    text = _PERIOD.sub(" ", text)
    quantities = find_quantities(text)
    kinds = {quantity.kind for quantity in quantities}
    value_kind = next((kind for kind in _VALUE_KINDS if kind in kinds), None)
    values = [quantity for quantity in quantities if quantity.kind == value_kind]
    if len(values) != 1 or "calendar month" in kinds or _EXAMPLE.search(f"{lead.casefold()} {text}"):
        return None
    (value,) = values
    unit_words = re.findall(r"(?<= )[a-z]+(?= )", value.text)  # "sick" in "10 sick days" is part of the subject
    text = re.sub(re.escape(value.text) + _PARTICLES, f" {' '.join(unit_words)} ", text, count=1)
    return value, period, f"{_normalize_wording(lead)} {text}"


def _normalize_wording(text: str) -> str:
    text = AMENDMENT_NOTE.sub("", CLAUSE.sub("", text)).strip()
    if marker := ITEM.match(text):
        text = text[marker.end() :]
    text = unicodedata.normalize("NFKC", text).lower()
    for pattern, replacement in _SYNONYMS:
        text = pattern.sub(replacement, text)
    return text


def _extract_terms(texts: Sequence[str]) -> list[Terms]:
    return [frozenset(tokens) - _GENERIC_TERMS - _CATEGORY_TERMS for tokens in tokenize_batch(texts, QUESTION_TAGS)]
