"""Finds the text that says to whom a document or a chapter applies, and whether it is in force."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from citewell.core.records import PREAMBLE, Provision
from citewell.corpus.graph.parsing import OWN_PARAGRAPH, Sentence, Signal, has_overlap, list_paragraph_spans
from citewell.corpus.graph.resolution import Fragment, Resolver
from citewell.text.dates import find_dates

type HeadingPath = tuple[str, ...]

MAX_DATE_LINE_CHARS = 40

_ENDS_RULE = Signal.REPEALS | Signal.DISAPPLIES
_SCOPE_TITLE = re.compile(
    r"적용의? ?(?:범위|대상|제외)(?: 등)?|대상자?"
    r"|scope\b.*|.*\band scope|applicability|application|coverage|eligibility|status"
    r"|who (?:is (?:eligible|covered)|this .*(?:applies to|covers|is for))\??",
    re.IGNORECASE,
)
_GENERAL_HEADING = re.compile(r"총 ?칙|\b(?:general|introduction|about|overview)\b", re.IGNORECASE)
_THIS_DOCUMENT = re.compile(
    r"(?<![가-힣])[이본] ?(?:법|영|규정|규칙|지침|세칙)[은는을를]|\bthis (?:policy|handbook|manual|document|program)",
    re.IGNORECASE,
)


def find_scopes(resolver: Resolver, document: str) -> dict[HeadingPath, list[Fragment]]:
    """Map each heading path to the fragments that govern every provision under it. The empty path is the document."""
    scopes: dict[HeadingPath, list[Fragment]] = defaultdict(list)
    for provision in resolver.documents[document]:
        for path, fragment in _find_in_provision(provision, resolver.parsed[provision.id].sentences):
            scopes[path].append(fragment)
    return dict(scopes)


def _find_in_provision(provision: Provision, sentences: Sequence[Sentence]) -> Iterator[tuple[HeadingPath, Fragment]]:
    current = [sentence for sentence in sentences if Signal.TRANSITIONAL not in sentence.signals]
    if provision.is_addenda or provision.is_upcoming:
        selected = [sentence for sentence in current if _is_about_document(provision, sentence, _ENDS_RULE)]
    elif provision.provision == PREAMBLE or provision.title == provision.document_title:
        # A welcome or a "last updated" line limits nothing, so only some sentences of the opening count.
        selected = [
            item for item in current if Signal.LIMITS_SCOPE in item.signals and not _is_date_line(provision, item)
        ]
    elif _SCOPE_TITLE.fullmatch(provision.title):
        is_general = any(map(_GENERAL_HEADING.search, provision.headings)) or _THIS_DOCUMENT.search(provision.text)
        limits = [sentence.span for sentence in sentences if Signal.LIMITS_SCOPE in sentence.signals]
        for span in list_paragraph_spans(provision.text):
            # A paragraph that only elaborates on another says nothing of whom the rule covers.
            if has_overlap(limits, span) or not OWN_PARAGRAPH.search(provision.text, *span):
                yield () if is_general else provision.headings, Fragment("scope", provision.id, (span,))
        return
    else:
        yield (*provision.headings, provision.title), Fragment.from_provision("scope", provision)
        selected = [sentence for sentence in current if _is_about_document(provision, sentence, Signal.REPEALS)]
    yield from (((), Fragment("scope", provision.id, (sentence.span,))) for sentence in selected)


def _is_about_document(provision: Provision, sentence: Sentence, signals: Signal) -> bool:
    return bool(
        sentence.signals & signals and _THIS_DOCUMENT.match(provision.text[slice(*sentence.span)].lstrip("①- "))
    )


def _is_date_line(provision: Provision, sentence: Sentence) -> bool:
    text = provision.text[slice(*sentence.span)]
    return len(text) < MAX_DATE_LINE_CHARS and not sentence.signals & _ENDS_RULE and bool(find_dates(text))
