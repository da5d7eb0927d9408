"""Finds the references, definitions and signal phrases in one provision's text. Nothing is resolved here."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from citewell.text.references import format_article_key
from citewell.text.sentences import CLAUSE, EXCEPTION, ITEM, find_sentence_spans, is_table_row

type Span = tuple[int, int]
type ReferenceKind = Literal["article", "chapter", "annex", "section", "appendix", "previous"]

PARSE_CACHE_SIZE = 2**16
MAX_CONTEXT_CHARS = 120  # searched for a document's name, before and after a reference
MAX_TERM_CHARS = 40
MAX_TERM_WORDS = 5
MAX_ABBREVIATED_WORDS = 8  # before `(이하 "…"라 한다)`

OWN_PARAGRAPH = re.compile(r"(?<![조\d])제\d+항")  # a reference within one article

_CONNECTOR = r"(?:까지| ?(?:본문|단서|전단|후단|각 ?호))*(?: ?[,ㆍ·~] ?| 및 | 또는 | 내지 |[와과] |이나 |나 |부터 )"
_SECTION_NUMBER = r"\d{1,4}(?:\.\d{1,3})*[a-z]?\b|[IVX]{1,5}\b"
_REFERENCE = re.compile(
    r"(?:(?P<addenda>부칙 ?)?제 ?(?P<article>\d{1,4}) ?조(?:의 ?(?P<branch>\d{1,3}))?"
    r"|(?P<same>같은 조|동조)(?= ?제?\d))"
    r"(?: ?제? ?(?P<paragraph>\d{1,2}) ?항)?(?: ?제? ?(?P<item>\d{1,3})호(?:의(?P<item_branch>\d{1,2}))?)?"
    rf"(?P<more_units>(?:{_CONNECTOR}제\d{{1,3}}[항호](?:의\d{{1,2}})?){{0,20}})"
    r"|제 ?(?P<chapter>\d{1,3}) ?장(?:의(?P<chapter_branch>\d))?"
    r"|(?P<annex>별 ?표|별첨|별지)(?: ?제? ?(?P<annex_number>\d{1,3}(?:의\d{1,2})?)호?|(?=[\]와과에의를]))"
    r"|(?<![가-힣])(?P<previous>전조|앞 조)(?=[에의를와 ])"
    rf"|(?:\b(?i:articles?|sections?|clauses?|paragraphs?|chapters?) |§§? ?)(?P<section>{_SECTION_NUMBER})"
    rf"(?P<more_sections>(?:(?:,? and|,? or|,| to| through) (?:{_SECTION_NUMBER})(?! (?:days?|weeks?|hours?))){{0,20}})"
    r"|\b(?P<appendix>(?i:appendix|annex|schedule|exhibit|attachment|table) (?:\d{1,3}|[A-Z]|[IVX]{1,5}))\b"
)
_CHAIN_GAP = re.compile(rf"(?:[가-하]목)?(?:\([^()]{{1,60}}\))?{_CONNECTOR}")
_RANGE_GAP = re.compile(r"(?:부터|내지|~) ?$")
_SECTION_LIST_ITEM = re.compile(rf"(to |through )?({_SECTION_NUMBER})")

_QUOTED_TERM = rf"[\"“'‘]([^\"“”'‘’\n]{{1,{MAX_TERM_CHARS}}})[\"”'’]"
_DEFINING_VERB = r" (?:means|mean|refers to|includes|(?:is|are) defined as|shall mean)\b"
_DEFINITION = re.compile(
    rf"{_QUOTED_TERM}(?:\(.{{1,30}}\))?(?:이?란|이?라 ?함은|(?:은|는)(?= [^\n]*말한다\.)|{_DEFINING_VERB})"
)
_UNQUOTED_DEFINITION = re.compile(
    rf"(?:In this \w+, |An? |The term )?([A-Za-z][\w -]{{1,{MAX_TERM_CHARS}}}?) (?:means|(?:is|are) defined as)\b"
    rf"|(?:이 \w+에서 )?([가-힣][가-힣 ]{{1,20}}?)(?:이?란 |이?라 ?함은 |[은는] (?=[^().]*말한다\.))"
)
_ABBREVIATION = re.compile(
    rf"\((?:[^()]{{0,200}}이하[^()\"“]{{0,30}}|the |an? |hereinafter |collectively,? )?{_QUOTED_TERM}[^()]{{0,12}}\)"
)
_GLOSSARY_TITLE = re.compile(
    r"(?<![가-힣])(?:용어|정의(?![가-힣]))|\b(?:definitions?|glossary|defined terms|key terms|terminology)\b",
    re.IGNORECASE,
)
_GLOSSARY_LINE = re.compile(rf"(?:\| )?[\"“]?([^|:\"“”\n]{{2,{MAX_TERM_CHARS}}}?)[\"”]?(?: ?[:|] | [-–—] )")
_PRONOUNS = frozenset("this that it which what these those 이 그 이것".split())


class Signal(Flag):
    """What a sentence's wording suggests that it does to other provisions."""

    NOTWITHSTANDING = auto()
    DISAPPLIES = auto()
    CHANGES = auto()
    REPEALS = auto()
    TEMPORARY = auto()
    TRANSITIONAL = auto()
    DEFERS = auto()
    LIMITS_SCOPE = auto()


# For each signal, the Korean and the English wording. They are matched against lower-case text.
_SIGNAL_PATTERNS = {
    Signal.NOTWITHSTANDING: (
        r"(?<![음함됨임])에도? ?불구하고|[조항][와과] 달리|우선(?:하여|해서)? 적용|에 우선한",
        r"notwithstanding|despite|regardless of|in (?:place|lieu) of|instead of|exception to|overrides?\b"
        r"|takes? precedence|prevails? over",
    ),
    Signal.DISAPPLIES: (
        r"적용(?:하지|되지) (?:아니|않)|(?:적용|효력|시행)을 (?:\S+ )?(?:배제|정지|중지|유예|제외|보류)",
        r"(?:do|does|shall|will) not apply|no longer appl|suspend|waived",
    ),
    Signal.CHANGES: (
        r"변경|개정|조정|인상|인하|축소|확대|중단|중지|정지|유예|폐지|삭제|대체|종료|상향|하향|단축|연장|동결"
        r"|바뀝|바꿉|줄입|늘립|지급하지",
        r"chang|amend|revis|replac|supersed|increas|reduc|rais|lower|suspend|paus|discontinu|rescind|withdraw"
        r"|no longer|now\b|will (?:be|end|rise)|effective|starting|beginning",
    ),
    Signal.REPEALS: (
        r"폐지(?:한다|합니다|됩니다|된다|되었|하였|했|함)|대체한다|대체합니다",
        r"rescind|repeal|revok|supersed|replace(?:s|d by|d with)?\b|discontinu|withdrawn|no longer appl",
    ),
    Signal.TEMPORARY: (
        r"한시적|당분간|(?:중단|중지)(?:한다|합니다)|(?:다른|어떠한) (?:규정|조항|조문)\w* (?:\w+ )?불구하고",
        r"temporar(?:y|ily)|until further notice|(?:is|are|been|be) (?:suspended|discontinued|paused)"
        r"|no longer (?:offered|available|paid)|notwithstanding (?:any|the|this)",
    ),
    Signal.TRANSITIONAL: (r"개정규정|종전의|시행 (?:전|당시|이후|후)", r"transitional"),
    Signal.DEFERS: (
        r"참조|참고|(?:규정|규칙|지침|세칙)[이을] |에 따[른르라]|에 의[한하]|에서 정[한하]"
        r"|[을를] (?:따른다|따릅니다|준용)",
        r"(?:see|refer to|(?:described|set out|listed|defined|explained|shown|given) in|according to|in accordance with"
        r"|subject to|governed by|under|per|follows?|policy|handbook|manual|guidelines)\b",
    ),
    Signal.LIMITS_SCOPE: (
        r"적용|대상|폐지|효력|유효|한하|제외|상태 ?:",
        r"appl(?:y|ies|icable)|covers?|eligible|open (?:only )?to|only (?:for|to)|is for|exclud|rescind|repeal|supersed"
        r"|suspend|withdrawn|deprecated|obsolete|no longer|status ?[:|]",
    ),
}
_SIGNALS = {signal: re.compile(rf"{korean}|\b(?:{english})") for signal, (korean, english) in _SIGNAL_PATTERNS.items()}
_PHRASE_TOKEN = re.compile(r"[가-힣]+|[^\W_가-힣]+")


@dataclass(frozen=True, kw_only=True, slots=True)
class Reference:
    start: int
    end: int
    number_end: int  # where the number that renumbering would change ends
    kind: ReferenceKind
    key: str
    paragraph: int | None = None
    item: str | None = None
    starts_range: str | None = None  # the first key, if this reference ends a range
    prefix: str = ""  # the text before it, or before the first reference of its list; it may name a document
    suffix: str = ""


@dataclass(frozen=True, kw_only=True, slots=True)
class Definition:
    term: str  # as `normalize_phrase` gives it
    span: Span
    is_abbreviation: bool = False  # introduced in passing, so other documents do not inherit it


@dataclass(frozen=True, kw_only=True, slots=True)
class Sentence:
    span: Span
    signals: Signal
    phrase: str  # as `normalize_phrase` gives it


@dataclass(frozen=True, kw_only=True, slots=True)
class ParsedText:
    references: tuple[Reference, ...]
    definitions: tuple[Definition, ...]
    sentences: tuple[Sentence, ...]


@lru_cache(PARSE_CACHE_SIZE)
def parse_provision_text(title: str, text: str, *, is_in_glossary: bool) -> ParsedText:
    """`is_in_glossary` says that a parent heading introduces definitions, so the title is a term."""
    sentences = tuple(
        Sentence(span=(start, end), signals=_detect_signals(text[start:end]), phrase=normalize_phrase(text[start:end]))
        for line_start, line_end in list_line_spans(text)
        for offsets in find_sentence_spans(text[line_start:line_end])
        for start, end in [(line_start + offsets[0], line_start + offsets[1])]
    )
    definitions = [definition for definition in _find_definitions(title, text, is_in_glossary) if definition.term]
    return ParsedText(references=tuple(_find_references(text)), definitions=tuple(definitions), sentences=sentences)


@lru_cache(PARSE_CACHE_SIZE)
def normalize_phrase(text: str) -> str:
    """Normalise so that `phrase in text` finds a mention: in Korean with any spacing, in English as whole words."""
    tokens = _PHRASE_TOKEN.findall(unicodedata.normalize("NFKC", text.replace("ㆍ", " ")).casefold())
    return "".join(token if "가" <= token[0] <= "힣" else f" {_singularize(token)} " for token in tokens)


def is_glossary_title(title: str) -> bool:
    return bool(_GLOSSARY_TITLE.search(title))


def has_overlap(spans: Iterable[Span], span: Span) -> bool:
    return any(start < span[1] and span[0] < end for start, end in spans)


def list_line_spans(text: str) -> list[Span]:
    return [match.span() for match in re.finditer(r"[^\n]+", text)]


@lru_cache(PARSE_CACHE_SIZE)
def find_unit_spans(text: str, paragraph: int | None, item: str | None) -> tuple[Span, ...]:
    """Return a numbered paragraph, or an item with its paragraph's lead. If it is not found, return all the text."""
    start, end = 0, len(text)
    for span in list_paragraph_spans(text) if paragraph and text else ():
        if CLAUSE.match(text, span[0]) and unicodedata.numeric(text[span[0]]) == paragraph:
            start, end = span
    if item:
        items = list(re.compile(r"^(\d+(?:의\d+)?)\. ", re.MULTILINE).finditer(text, start, end))
        if len(matches := [index for index, match in enumerate(items) if match[1] == item]) == 1:
            index = matches[0]
            item_end = items[index + 1].start() - 1 if index + 1 < len(items) else end
            return (start, items[0].start()), (items[index].start(), item_end)
    return ((start, end),)


def list_paragraph_spans(text: str) -> list[Span]:
    starts = sorted({0, *(match.start() for match in re.finditer(rf"^{CLAUSE.pattern}", text, re.MULTILINE))})
    return list(pairwise([*starts, len(text)]))


def find_block_span(text: str, offset: int) -> Span:
    """Return the line at `offset`, with the sub-items, rows and exceptions that follow it."""
    start, end = text.rfind("\n", 0, offset) + 1, _find_line_end(text, offset)
    own_style = _get_marker_style(text[start:end])
    while end < len(text):
        line = text[end + 1 : _find_line_end(text, end + 1)]
        style = _get_marker_style(line)
        is_nested = style and style != own_style and not (own_style and style[0].isdigit())
        if not (is_nested or EXCEPTION.match(line)) or _DEFINITION.search(line):
            break
        end += 1 + len(line)
    return start, end


def _singularize(word: str) -> str:
    return word[:-3] + "y" if word.endswith("ies") else word.removesuffix("s") if len(word) > 3 else word


def _detect_signals(sentence: str) -> Signal:
    signals, lowered = Signal(0), sentence.lower()
    for signal, pattern in _SIGNALS.items():
        if pattern.search(lowered):
            signals |= signal
    return signals


def _find_line_end(text: str, offset: int) -> int:
    return len(text) if (end := text.find("\n", offset)) < 0 else end


def _get_marker_style(line: str) -> str:
    """Return a list marker with its number replaced, "|" for a table row, or "" for prose."""
    if not (marker := ITEM.match(line)):
        return "|" if is_table_row(line) else ""
    return re.sub(r"[a-z]+", "a", re.sub(r"[가-힣]", "가", re.sub(r"\d+(?:의\d+)?", "1", marker[0])))


def _find_references(text: str) -> Iterator[Reference]:
    previous: Reference | None = None
    last_article: Reference | None = None
    for match in _REFERENCE.finditer(text):
        line_start = text.rfind("\n", 0, match.start()) + 1
        prefix = text[max(line_start, match.start() - MAX_CONTEXT_CHARS) : match.start()]
        gap = (
            text[previous.end : match.start()] if previous and match.start() - previous.end < MAX_CONTEXT_CHARS else ""
        )
        is_chained = bool(previous and _CHAIN_GAP.fullmatch(gap))
        base = Reference(
            start=match.start(),
            end=match.end(),
            number_end=match.end(),
            kind="article",
            key="",
            prefix=previous.prefix if previous and is_chained else prefix,
            suffix=text[match.end() : match.end() + MAX_CONTEXT_CHARS].partition("\n")[0],
            starts_range=previous.key if previous and is_chained and _RANGE_GAP.search(gap) else None,
        )
        for previous in _interpret_match(match, base, last_article):
            last_article = previous if previous.kind == "article" else last_article
            yield previous


def _interpret_match(match: re.Match[str], base: Reference, last_article: Reference | None) -> Iterator[Reference]:
    if match["article"] or match["same"]:
        if match["article"]:
            key = ("부칙 " if match["addenda"] else "") + format_article_key(match["article"], match["branch"])
        elif last_article:
            key, base = last_article.key, replace(base, prefix=last_article.prefix)
        else:
            return
        # A list of units widens the reference to the unit that contains them all.
        more_units = match["more_units"]
        paragraph = int(match["paragraph"]) if match["paragraph"] and "항" not in more_units else None
        item = "의".join(filter(None, [match["item"], match["item_branch"]])) if not more_units else ""
        # Only the article's number is left out of a fingerprint, so a change of paragraph still counts.
        end = match.end("branch") if match["branch"] else match.string.index("조", match.start()) + 1
        yield replace(base, key=key, paragraph=paragraph, item=item or None, number_end=end)
    elif match["chapter"]:
        branch = f"의{match['chapter_branch']}" if match["chapter_branch"] else ""
        yield replace(base, kind="chapter", key=f"제{int(match['chapter'])}장{branch}")
    elif match["annex"]:
        yield replace(
            base, kind="annex", key=f"{match['annex'].replace(' ', '')} {match['annex_number'] or ''}".strip()
        )
    elif match["previous"]:
        yield replace(base, kind="previous")
    elif match["appendix"]:
        yield replace(base, kind="appendix", key=match["appendix"])
    else:
        previous_number = None
        for range_word, number in _SECTION_LIST_ITEM.findall(match["section"] + match["more_sections"]):
            yield replace(base, kind="section", key=number, starts_range=previous_number if range_word else None)
            previous_number = number


def _find_definitions(title: str, text: str, is_in_glossary: bool) -> Iterator[Definition]:
    is_glossary, title_phrase = is_glossary_title(title), normalize_phrase(title)
    # An article such as "제6조(장기근속자) 장기근속자는 …" defines its own title.
    opening = normalize_phrase(re.sub(rf"^(?:{CLAUSE.pattern} ?|An? |The )", "", text[: 4 * MAX_TERM_CHARS]))
    defines_title = opening.startswith(title_phrase) and re.match(
        r"은|는|이란|란| (?:is|are|mean) ", opening[len(title_phrase) :]
    )
    if title and not is_glossary and (is_in_glossary or defines_title):
        yield Definition(term=title_phrase, span=(0, len(text)) if is_in_glossary else find_block_span(text, 0))
    for start, end in list_line_spans(text):
        line = text[start:end]
        marker = ITEM.match(line) or re.match(rf"{CLAUSE.pattern} ?", line)
        body = line[marker.end() :] if marker else line
        terms = _DEFINITION.findall(line)
        if not terms and (match := _UNQUOTED_DEFINITION.match(body) or (is_glossary and _GLOSSARY_LINE.match(body))):
            term = match[match.lastindex or 1]
            terms = [term] if term.lower() not in _PRONOUNS and len(term.split()) <= MAX_TERM_WORDS else []
        for term in terms:
            span = find_block_span(text, start)
            yield Definition(term=normalize_phrase(term), span=(end - len(body), span[1]))
        for match in _ABBREVIATION.finditer(line):
            if not re.search("이하 이 [조항호]", match[0]):  # otherwise it holds in this article only
                words = line[len(line) - len(body) : match.start()].split(" ")[-MAX_ABBREVIATED_WORDS:]
                span = start + match.start() - len(" ".join(words)), start + match.end()
                yield Definition(term=normalize_phrase(match[1]), span=span, is_abbreviation=True)
