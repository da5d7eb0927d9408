"""Builds the reference graph: each provision's dependencies, and a fingerprint of it together with them. It is pure."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from citewell.core.files import compute_digest
from citewell.core.records import Provision
from citewell.corpus.entry_state import ProvisionLinks
from citewell.corpus.graph.overrides import find_overrides
from citewell.corpus.graph.parsing import (
    PARSE_CACHE_SIZE,
    Reference,
    Sentence,
    Signal,
    find_unit_spans,
    has_overlap,
    is_glossary_title,
    normalize_phrase,
)
from citewell.corpus.graph.resolution import DependencyKind, Fragment, Resolver, strip_version_marks
from citewell.corpus.graph.scope import find_scopes
from citewell.readers.blocks import Link
from citewell.text.normalization import compute_revision
from citewell.text.sentences import AMENDMENT_NOTE, CLAUSE

MAX_DELEGATING_CHARS = 200  # a dependency this short says little by itself, so what it refers to counts too

_HEADING_NUMBER = re.compile(r"^(?:제 ?\d+ ?[편장절관](?:의 ?\d+)?|(?i:part|chapter) [\dIVXL]+|\d+(?:\.\d+)*)[.:) -]*")
_LEADING_NUMBER = re.compile(rf"^(?:{CLAUSE.pattern}|\d+(?:의\d+)?\. )", re.MULTILINE)
_ANNEX_LABEL = re.compile(r"^별[표첨]|\b(?:appendix|annex|schedule|exhibit)\b", re.IGNORECASE)
# "Schedule 30 minutes" has a verb, so only a capital inside a sentence marks a schedule that may be missing.
_CERTAIN_APPENDIX = re.compile(r"(?i:appendix|annex|exhibit)|(?:(?<=[a-z,] )|(?<=\())Schedule")

_compute_revision = lru_cache(PARSE_CACHE_SIZE)(compute_revision)


@dataclass(frozen=True, kw_only=True)
class Dependency:
    kind: DependencyKind
    provision_id: int | None  # None for a heading
    text: str
    digest: str  # ignores article numbers, amendment notes and line wrapping


@dataclass(frozen=True, kw_only=True)
class GraphNode:
    fingerprint: str
    dependencies: tuple[Dependency, ...]
    links: ProvisionLinks


class _Term(NamedTuple):
    fragment: Fragment
    is_abbreviation: bool


def build_graph(
    provisions: Iterable[Provision], links: Mapping[str, Sequence[Link]], titled_ids: Container[str]
) -> dict[int, GraphNode]:
    """`provisions` are all those served, each document's in order.

    `links` are each document's hyperlinks, and `titled_ids` are the documents that state their title.
    """
    resolver = Resolver(provisions)
    builder = _GraphBuilder(resolver, links, titled_ids)
    return {provision.id: builder.build_node(provision) for provision in resolver.provisions.values()}


class _GraphBuilder:
    def __init__(self, resolver: Resolver, links: Mapping[str, Sequence[Link]], titled_ids: Container[str]) -> None:
        self._titled_ids = titled_ids
        self._resolver, self._links, self._overrides = resolver, links, find_overrides(resolver)
        self._scopes = {document: find_scopes(resolver, document) for document in resolver.documents}
        self._own_terms = {document: self._collect_own_terms(document) for document in resolver.documents}
        self._glossaries = [
            name for name, items in resolver.documents.items() if is_glossary_title(items[0].document_title)
        ]
        self._get_terms = cache(self._collect_terms)
        self._get_references = cache(self._find_references)
        self._get_inherited = cache(self._find_inherited)
        self._get_dependency = cache(self._create_dependency)

    def build_node(self, provision: Provision) -> GraphNode:
        root, terms = Fragment.from_provision("reference", provision), self._find_used_terms(provision)
        scopes = self._scopes[provision.document]
        leaves = [
            *(term.fragment for term in terms if term.is_abbreviation),
            *(
                item
                for depth in range(len(provision.headings) + 1)
                for item in scopes.get(provision.headings[:depth], ())
            ),
        ]
        frontier = [
            *self._get_references(root),
            *(term.fragment for term in terms if not term.is_abbreviation),
            *self._overrides.get(provision.id, ()),
        ]
        fragments: dict[Fragment, None] = {}
        while frontier := [edge for edge in frontier if edge not in fragments and edge.provision_id != provision.id]:
            fragments |= dict.fromkeys(frontier)
            frontier = [edge for fragment in dict.fromkeys(frontier) for edge in self._get_inherited(fragment)]
        fragments |= dict.fromkeys(leaf for leaf in leaves if leaf.provision_id != provision.id)
        headings = _list_heading_dependencies(provision, has_title=provision.document in self._titled_ids)
        dependencies = (*headings, *map(self._get_dependency, fragments))
        # The direct targets also count in order, so swapping two references changes the fingerprint.
        target_digests = [self._get_dependency(fragment).digest for fragment in self._get_references(root)]
        own_digest = _compute_revision(provision.title, self._mask_reference_numbers(root))
        return GraphNode(
            fingerprint=compute_digest(own_digest, *target_digests, *sorted({item.digest for item in dependencies})),
            dependencies=dependencies,
            links=self._build_links(provision),
        )

    def _build_links(self, provision: Provision) -> ProvisionLinks:
        annexes, missing_articles = {}, []
        for reference, targets in () if provision.is_addenda else self._resolver.references[provision.id]:
            label = provision.text[reference.start : reference.number_end]
            if targets is None or provision in targets:
                continue
            is_appendix = targets or _CERTAIN_APPENDIX.match(provision.text, reference.start)
            if reference.kind == "annex" or (reference.kind == "appendix" and is_appendix):
                annexes[label] = tuple(target.id for target in targets)
            elif not targets and reference.kind == "article":
                missing_articles.append(label)
        overrides = self._overrides.get(provision.id, {}).items()
        return ProvisionLinks(
            overrides=tuple((item.provision_id, item.spans[0][0]) for item, is_shown in overrides if is_shown),
            annexes=tuple(annexes.items()),
            missing_articles=tuple(dict.fromkeys(missing_articles)),
        )

    def _find_inherited(self, fragment: Fragment) -> list[Fragment]:
        """Find the dependencies of a dependency. Following them all would tie a provision to most of the corpus."""
        if fragment.kind == "override":
            return []
        references, provisions = self._get_references(fragment), self._resolver.provisions
        if sum(end - start for start, end in fragment.spans) > MAX_DELEGATING_CHARS:
            return [edge for edge in references if _ANNEX_LABEL.search(provisions[edge.provision_id].provision)]
        overrides = self._overrides.get(fragment.provision_id, {}) if fragment.kind == "reference" else {}
        return [*references, *(edge for edge, is_shown in overrides.items() if is_shown)]

    def _find_references(self, fragment: Fragment) -> list[Fragment]:
        resolver, provision = self._resolver, self._resolver.provisions[fragment.provision_id]
        edges = [
            self._narrow_target(provision, reference, target)
            for reference, targets in resolver.references[provision.id]
            if has_overlap(fragment.spans, (reference.start, reference.start + 1))
            for target in targets or ()
        ]
        sentences = (item for item in resolver.parsed[provision.id].sentences if has_overlap(fragment.spans, item.span))
        targets = [target for sentence in sentences for target in self._find_named_targets(provision, sentence)]
        for link in self._links.get(provision.document, ()):
            if any(provision.text.find(link.text, start, end) >= 0 for start, end in fragment.spans):
                targets += resolver.resolve_link(provision, link.address)
        return [*edges, *(Fragment.from_provision("reference", target) for target in targets)]

    def _narrow_target(self, source: Provision, reference: Reference, target: Provision) -> Fragment:
        """Select the paragraph or item that is cited or, in a glossary, the terms that `source` uses."""
        paragraph, item = (None, None) if reference.starts_range else (reference.paragraph, reference.item)
        spans = find_unit_spans(target.text, paragraph, item)
        if not item and is_glossary_title(target.title):
            phrase, definitions = normalize_phrase(source.text), self._resolver.parsed[target.id].definitions
            spans = tuple(definition.span for definition in definitions if definition.term in phrase) or spans
        return Fragment("reference", target.id, spans)

    def _find_named_targets(self, provision: Provision, sentence: Sentence) -> list[Provision]:
        """Find what a sentence defers to by name, as in "see Jury duty" or "여비규정에 따른다"."""
        resolver = self._resolver
        if Signal.DEFERS not in sentence.signals or resolver.list_references(provision, sentence):
            return []
        if documents := resolver.find_mentioned_documents(provision, sentence.phrase):
            entire = [item for name in documents if resolver.is_short(name) for item in resolver.documents[name]]
            return resolver.find_mentioned_provisions(sentence.phrase, documents) or entire
        if provision.provision.startswith(("제", "부칙")):  # a numbered rule book refers by number
            return []
        return resolver.find_mentioned_provisions(sentence.phrase, [provision.document])

    def _find_used_terms(self, provision: Provision) -> list[_Term]:
        phrases = (sentence.phrase for sentence in self._resolver.parsed[provision.id].sentences)
        text = "|".join([normalize_phrase(provision.title), *phrases])
        return [term for name, terms in self._get_terms(provision.document).items() if name in text for term in terms]

    def _collect_own_terms(self, document: str) -> dict[str, list[_Term]]:
        terms = defaultdict(list)
        for provision in self._resolver.documents[document]:
            for definition in self._resolver.parsed[provision.id].definitions:
                if len(definition.term) > 1 and not (provision.is_addenda or provision.is_upcoming):
                    fragment = Fragment("definition", provision.id, (definition.span,))
                    terms[definition.term].append(_Term(fragment, definition.is_abbreviation))
        return dict(terms)

    def _collect_terms(self, document: str) -> dict[str, list[_Term]]:
        """A document also uses a glossary's terms, and those of the rules that it cites. Its own take precedence."""
        resolver = self._resolver
        references = (pair for provision in resolver.documents[document] for pair in resolver.references[provision.id])
        cited = dict.fromkeys(target.document for _, targets in references for target in targets or ())
        inherited: dict[str, list[_Term]] = defaultdict(list)
        for source in [*resolver.select_nearest(document, self._glossaries), *cited]:
            for name, terms in self._own_terms[source].items():
                inherited[name] += [term for term in terms if not term.is_abbreviation]
        return inherited | self._own_terms[document]

    def _create_dependency(self, fragment: Fragment) -> Dependency:
        provision = self._resolver.provisions[fragment.provision_id]
        return Dependency(
            kind=fragment.kind,
            provision_id=provision.id,
            text="\n".join(provision.text[start:end].strip() for start, end in fragment.spans),
            digest=_compute_dependency_digest(fragment.kind, self._mask_reference_numbers(fragment, with_units=True)),
        )

    def _mask_reference_numbers(self, fragment: Fragment, *, with_units: bool = False) -> str:
        """Return the text without the numbers of resolved references, which renumbering changes.

        `with_units` also masks their paragraph and item numbers.
        """
        text, pieces = self._resolver.provisions[fragment.provision_id].text, []
        for start, end in fragment.spans:
            for reference, targets in self._resolver.references[fragment.provision_id]:
                if targets and start <= reference.start and reference.number_end <= end:
                    pieces += [text[start : reference.start], "§"]
                    start = reference.end if with_units and reference.end <= end else reference.number_end
            pieces += [text[start:end], "\n"]
        return "".join(pieces)


@lru_cache(PARSE_CACHE_SIZE)
def _compute_dependency_digest(kind: DependencyKind, text: str) -> str:
    return compute_revision(kind, _LEADING_NUMBER.sub("", AMENDMENT_NOTE.sub("", text)))


def _list_heading_dependencies(provision: Provision, *, has_title: bool) -> Iterator[Dependency]:
    """A stated title counts as the outermost heading in every format. A file's name does not count."""
    for heading in dict.fromkeys([provision.document_title] * has_title + [*provision.headings]):
        text = AMENDMENT_NOTE.sub("", heading)
        text = strip_version_marks(text) if heading == provision.document_title else _HEADING_NUMBER.sub("", text)
        yield Dependency(kind="heading", provision_id=None, text=heading, digest=compute_digest(normalize_phrase(text)))
