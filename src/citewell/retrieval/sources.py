"""Turns hits into a reply's sources, adding what the reference graph says must be read with them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from citewell.core.access import Scope
from citewell.core.records import Provision, Source, SourceRelation
from citewell.index.snapshot import Snapshot
from citewell.retrieval.quotes import extract_quote
from citewell.retrieval.retriever import Hit
from citewell.text.passages import split_passages
from citewell.text.sentences import is_table_row
from citewell.text.tokens import build_syllable_bigrams, tokenize

MAX_OVERRIDES = 3  # for each quote; the newest are kept


def collect_sources(hits: Sequence[Hit], question: str, snapshot: Snapshot, scope: Scope) -> list[Source]:
    """Each hit is followed by the provisions that override it. The best hit is also followed by its annex rows."""
    sources: dict[tuple[int, str], Source] = {}
    for hit in hits:
        provision, source = hit.match.provision, hit.to_source()
        sources.setdefault((provision.id, source.text), add_change_date(source, provision, snapshot))
        related = list(_quote_overrides(provision, snapshot, scope))
        if hit is hits[0]:
            related += _quote_annexes(provision, source.quote, question, snapshot, scope)
        for related_provision, related_source in related:
            key = related_provision.id, related_source.text
            sources[key] = add_change_date(related_source, related_provision, snapshot)
    return list(sources.values())


def add_change_date(source: Source, provision: Provision, snapshot: Snapshot) -> Source:
    changed_on = snapshot.get_node(provision).changed_on
    return replace(source, changed_on=changed_on) if changed_on else source


def find_missing_annexes(source: Source, snapshot: Snapshot, scope: Scope) -> list[str]:
    """List the annexes that the quote refers to and that the asker cannot read. A hidden one counts as missing."""
    if not (provision := snapshot.get_provision(source.document, source.provision, scope)):
        return []
    return [
        label
        for label, provision_ids in snapshot.get_node(provision).links.annexes
        if label in source.quote and not snapshot.find_by_ids(provision_ids, scope)
    ]


def _quote_overrides(provision: Provision, snapshot: Snapshot, scope: Scope) -> Iterator[tuple[Provision, Source]]:
    offsets = dict(reversed(snapshot.get_node(provision).links.overrides))
    overriding = sorted(snapshot.find_by_ids(offsets, scope), key=lambda item: (item.revised, item.id), reverse=True)
    for override in overriding[:MAX_OVERRIDES]:
        line = override.text[offsets[override.id] :].partition("\n")[0]
        yield override, _quote_line(override, line, "overrides")


def _quote_annexes(
    provision: Provision, quote: str, question: str, snapshot: Snapshot, scope: Scope
) -> Iterator[tuple[Provision, Source]]:
    """Quote the row of each cited annex that shares the most terms with the question."""
    question_terms = _extract_terms(question)
    for label, provision_ids in snapshot.get_node(provision).links.annexes:
        annexes = snapshot.find_by_ids(provision_ids, scope) if label in quote else []
        lines = [(annex, line) for annex in annexes for line in annex.text.split("\n") if line]
        # Rows come first, and the header ties with them, so an unspecific question gets the top of the table.
        if lines := sorted(lines, key=lambda pair: not is_table_row(pair[1])):
            # Terms that the article itself has, such as the allowance's name, cannot tell its rows apart.
            specific_terms = question_terms - _extract_terms(f"{provision.title} {quote}")
            annex, line = max(lines, key=lambda pair: sum(term in pair[1].casefold() for term in specific_terms))
            yield annex, _quote_line(annex, line, "annex")


def _quote_line(provision: Provision, line: str, relation: SourceRelation) -> Source:
    passages = split_passages(provision.text)
    passage = next((passage for passage in passages if line[:80] in passage), passages[0])
    quote = extract_quote(passage, max(0, passage.find(line[:80])))
    return replace(Source.from_provision(provision, passage, quote), relation=relation)


def _extract_terms(text: str) -> set[str]:
    return {*tokenize(text), *(bigram[1:] for bigram in build_syllable_bigrams(text))}
