"""Finds the text that overrides a provision, or may: exceptions, addenda and notices."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from citewell.core.records import Provision
from citewell.corpus.graph.parsing import OWN_PARAGRAPH, Reference, Sentence, Signal, find_block_span, normalize_phrase
from citewell.corpus.graph.resolution import Fragment, Resolver
from citewell.text.dates import find_dates
from citewell.text.sentences import AMENDMENT_NOTE

_OVERRIDING = Signal.NOTWITHSTANDING | Signal.DISAPPLIES | Signal.REPEALS | Signal.TEMPORARY
_AMENDING = _OVERRIDING | Signal.CHANGES

_NOTICE_NAME = re.compile(
    r"공지|변경|합의|공고|공문|안내|알림|통보|회람"
    r"|\b(?:notices?|news|changes|announcements?|memos?|memorandum|bulletin|updates?|amendments?|addendum)\b",
    re.IGNORECASE,
)
_CONSEQUENTIAL_TITLE = re.compile(r"다른 \w+의 개정")  # its numbers are those of other statutes
_TRANSITIONAL_TITLE = re.compile(r"경과 ?조치|적용례")
_MEMBERSHIP = re.compile(r"[^.,제]{0,20}에 해당하")  # the reference only identifies whom the sentence is about
_CLAUSE_BOUNDARY = re.compile(r"(?<![하되])[은는을를] ")
_SUBJECT_PREFIX = re.compile(r"^(?: (?:\d+|the|all|our) )*")


class _Override(NamedTuple):
    target: Provision
    fragment: Fragment
    is_shown: bool  # otherwise it is only a dependency, because it is historical or too general to quote


def find_overrides(resolver: Resolver) -> dict[int, dict[Fragment, bool]]:
    """Map each overridden provision's id to the fragments that override it, and whether a reply shows each."""
    overrides: dict[int, dict[Fragment, bool]] = defaultdict(dict)
    for source in resolver.provisions.values():
        if _CONSEQUENTIAL_TITLE.search(source.title) or source.is_upcoming:
            continue
        is_notice = _is_notice(resolver, source.document)
        for target, fragment, is_shown in _find_in_notice(resolver, source) if is_notice else ():
            overrides[target.id][fragment] = is_shown
        for target, fragment, is_shown in _find_in_rule(resolver, source):
            if target.id != source.id and not (is_notice and target.document != source.document):
                overrides[target.id][fragment] = is_shown
    return dict(overrides)


def _is_notice(resolver: Resolver, document: str) -> bool:
    name = f"{document} {resolver.documents[document][0].document_title}".replace("_", " ")
    return resolver.is_short(document) and bool(_NOTICE_NAME.search(name))


def _find_in_notice(resolver: Resolver, source: Provision) -> Iterator[_Override]:
    """A notice affects what it cites or, if it announces a change and cites nothing, each title that it names."""
    sentences = resolver.parsed[source.id].sentences
    phrase = "|".join([normalize_phrase(source.title), *(sentence.phrase for sentence in sentences)])
    # The rule's name may stand apart from the number, as in "취업규칙을 바꿉니다. 제4조의 한도는 …".
    documents = resolver.find_mentioned_documents(source, f"{normalize_phrase(source.document_title)}|{phrase}")
    targets: list[Provision] = []
    for reference, cited in resolver.references[source.id]:
        targets += cited or [item for name in documents for item in resolver.find_targets(name, source, reference)]
    is_external = any(target.document != source.document for target in targets)
    announces_change = any(sentence.signals & _AMENDING for sentence in sentences)
    if announces_change and not is_external:
        targets = _find_by_document_name(resolver, source, phrase, sentences) or resolver.find_mentioned_provisions(
            phrase
        )
    is_guide = "안내" in source.document_title + source.document and not announces_change  # it only repeats the rule
    fragment = Fragment.from_provision("override", source)
    return (_Override(target, fragment, not is_guide) for target in targets if target.document != source.document)


def _find_in_rule(resolver: Resolver, source: Provision) -> Iterator[_Override]:
    # A short document that changes another's article amends it, whatever the document is called.
    cited = (target for _, targets in resolver.references[source.id] for target in targets or ())
    cites_others = any(target.document != source.document for target in cited)
    signals = _AMENDING if source.is_addenda or (cites_others and resolver.is_short(source.document)) else _OVERRIDING
    has_transitional_title = bool(_TRANSITIONAL_TITLE.search(source.title))
    for sentence in resolver.parsed[source.id].sentences:
        is_transitional = has_transitional_title or Signal.TRANSITIONAL in sentence.signals
        if not sentence.signals & (_OVERRIDING if is_transitional else signals):
            continue
        fragment = Fragment("override", source.id, (find_block_span(source.text, sentence.span[0]),))
        references = resolver.list_references(source, sentence)
        if not references and not is_transitional:
            yield from (_Override(target, fragment, True) for target in _find_by_title(resolver, source, sentence))
        for reference, targets in references:
            for target in targets if targets and _is_overridden(reference, sentence, source.text) else ():
                is_historical = is_transitional or (source.is_addenda and _is_amended_after(target, source))
                yield _Override(target, fragment, not is_historical and reference.kind != "chapter")


def _find_by_title(resolver: Resolver, source: Provision, sentence: Sentence) -> list[Provision]:
    """Find what a sentence without a numbered reference overrides."""
    if targets := _find_by_document_name(resolver, source, sentence.phrase, [sentence]):
        return targets
    if OWN_PARAGRAPH.search(source.text, *sentence.span):
        return []
    # A short document, such as an agreement, is about other documents; a rule book is about itself.
    is_about_others = resolver.is_short(source.document) and sentence.signals & (Signal.REPEALS | Signal.TEMPORARY)
    targets = resolver.find_mentioned_provisions(sentence.phrase, () if is_about_others else [source.document])
    is_explicit = source.is_addenda or sentence.signals & (Signal.TEMPORARY | Signal.NOTWITHSTANDING)
    subject = _SUBJECT_PREFIX.sub("", sentence.phrase)
    return [
        target
        for target in targets
        if (is_explicit and target.document == source.document) or subject.startswith(normalize_phrase(target.title))
    ]


def _find_by_document_name(
    resolver: Resolver, source: Provision, phrase: str, sentences: Iterable[Sentence]
) -> list[Provision]:
    """In the documents that `phrase` names, find the titles that it names; or else all of a repealed document."""
    documents = resolver.find_mentioned_documents(source, phrase)
    for name in resolver.names.find_phrases(phrase):  # a title that is only part of a document's name is no mention
        phrase = phrase.replace(name, "|")
    if documents and (targets := resolver.find_mentioned_provisions(phrase, documents)):
        return targets
    repealing = "|".join(sentence.phrase for sentence in sentences if Signal.REPEALS in sentence.signals)
    return [item for name in resolver.find_mentioned_documents(source, repealing) for item in resolver.documents[name]]


def _is_overridden(reference: Reference, sentence: Sentence, text: str) -> bool:
    """In "제3조에 따른 직원은 제5조에도 불구하고 제7조에 따라 …", only 제5조 is overridden."""
    if _MEMBERSHIP.match(reference.suffix):
        return False
    if Signal.DISAPPLIES in sentence.signals or "불구하고" not in text[slice(*sentence.span)]:
        return True
    gap, phrase, _ = text[reference.end : sentence.span[1]].partition("불구하고")
    return bool(phrase) and not _CLAUSE_BOUNDARY.search(gap)


def _is_amended_after(target: Provision, addenda: Provision) -> bool:
    return any(day > addenda.revised for day in find_dates(" ".join(AMENDMENT_NOTE.findall(target.text))))
