"""Resolves a reference, a link or a mentioned name to the provisions that it means."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import Literal, NamedTuple, Self
from urllib.parse import unquote, urlsplit

from citewell.core.records import Provision
from citewell.corpus.graph.parsing import (
    ParsedText,
    Reference,
    Sentence,
    Span,
    is_glossary_title,
    normalize_phrase,
    parse_provision_text,
)
from citewell.text.normalization import extract_alphanumerics

DependencyKind = Literal["reference", "definition", "heading", "scope", "override"]
# The targets are None for a document outside the corpus, and empty if the document lacks them.
type ResolvedReference = tuple[Reference, list[Provision] | None]

MAX_NAME_WORDS = 12
MAX_SHORT_DOCUMENT_PROVISIONS = 12
MAX_DOCUMENTS_PER_TITLE = 3  # a title in more documents, such as "Purpose", is generic and identifies nothing

_ALIAS = re.compile(r"「([^「」]{1,80})」 ?\(이하 [\"“]([^\"“”]{1,20})[\"”]")
_BRACKETED_NAME = re.compile(r"「([^「」]{1,80})」")
_PREFIX_END = re.compile(r"(?:\([^()]*\))?(?:의|,|'s)? ?$")
_RULE_NOUN = re.compile(r"(?:법|법률|령|규정|규칙|세칙|지침|정관|협약)$|^영$")
_OWN_NAME = re.compile(r"(?:^|\W)(?:이|본|위|개정) ?(?:법|영|규정|규칙|세칙|지침)$")
_SAME_NAME = re.compile(r"(?:^|\W)(?:같은 |동 ?)(?:법|영|규정|규칙|세칙|지침)( 시행\w+)?$")
_ENGLISH_QUALIFIER = re.compile(
    r"(?:\(\w{1,3}\))*(?: \([^()]{1,60}\))? (?:of|in|to) (?:the |our )?((?:[A-Z0-9][\w'-]* ?|and |& ?|of )+)"
)
_GENERIC_NAME = re.compile(r"^(?:시행)?(?:령|규칙|세칙|규정|법률|지침)$")
_VERSION_MARK = re.compile(
    r"\([^()]*\)|\[[^\[\]]*\]|(?<![a-z])v?\d[\d.년월일-]*|최종|개정|\b(?:final|revised|edition|version)\b",
    re.IGNORECASE,
)


class Fragment(NamedTuple):
    """The part of a provision that another depends on."""

    kind: DependencyKind
    provision_id: int
    spans: tuple[Span, ...]

    @classmethod
    def from_provision(cls, kind: DependencyKind, provision: Provision) -> Self:
        return cls(kind, provision.id, ((0, len(provision.text)),))


class PhraseIndex[Value]:
    """Finds which of many phrases a text contains, in time that does not grow with their number."""

    def __init__(self, values: Mapping[str, Value]) -> None:
        self.values = values
        self._phrases_by_prefix: dict[str, list[str]] = defaultdict(list)
        for phrase in values:
            if len(phrase.strip()) > 1:
                self._phrases_by_prefix[_get_prefixes(phrase)[0]].append(phrase)

    def find_phrases(self, text: str) -> list[str]:
        prefixes = self._phrases_by_prefix.keys() & set(_get_prefixes(text))
        return sorted(phrase for prefix in prefixes for phrase in self._phrases_by_prefix[prefix] if phrase in text)


class Resolver:
    """`served_provisions` are each document's in order. `parsed` and `references` are by provision id."""

    def __init__(self, served_provisions: Iterable[Provision]) -> None:
        self.provisions = {provision.id: provision for provision in served_provisions}
        documents: dict[str, list[Provision]] = {}
        for provision in self.provisions.values():
            documents.setdefault(provision.document, []).append(provision)
        self.documents = documents
        self._by_key = {name: {item.provision: item for item in provisions} for name, provisions in documents.items()}
        documents_by_name, provisions_by_title = defaultdict(list), defaultdict(list)
        self._documents_by_path: dict[str, list[str]] = defaultdict(list)
        for document, provisions in documents.items():
            for name in _list_document_names(document, provisions[0].document_title):
                documents_by_name[name].append(document)
            parts = _split_link_path(document)
            for index in range(len(parts)):
                self._documents_by_path["/".join(parts[index:])].append(document)
            for provision in (item for item in provisions if not item.is_addenda):
                for title in {provision.title, *provision.headings[1:]} - {provision.document_title}:
                    provisions_by_title[normalize_phrase(title)].append(provision)
        self.names = PhraseIndex(documents_by_name)
        self.titles = PhraseIndex(provisions_by_title)
        self._aliases: dict[str, dict[str, str]] = {}
        self.parsed = {provision.id: _parse_provision(provision) for provision in self.provisions.values()}
        self.references: dict[int, list[ResolvedReference]] = {
            source.id: [(item, self._resolve_reference(source, item)) for item in self.parsed[source.id].references]
            for source in self.provisions.values()
        }

    def list_references(self, provision: Provision, sentence: Sentence) -> list[ResolvedReference]:
        return [pair for pair in self.references[provision.id] if sentence.span[0] <= pair[0].start < sentence.span[1]]

    def is_short(self, document: str) -> bool:
        return len(self.documents[document]) <= MAX_SHORT_DOCUMENT_PROVISIONS

    def _resolve_reference(self, source: Provision, reference: Reference) -> list[Provision] | None:
        if (documents := self._resolve_qualifier(source, reference)) is None:
            return None
        targets = [target for document in documents for target in self.find_targets(document, source, reference)]
        if not targets and reference.kind in ("annex", "appendix"):
            targets = self._find_detached_annex(documents[0], reference)
        return targets

    def resolve_link(self, source: Provision, address: str) -> Sequence[Provision]:
        """Return the section that a link's anchor names, or else all of the document that it leads to."""
        try:
            url = urlsplit(address)
        except ValueError:
            return []
        path = unquote(url.path)
        if url.scheme not in ("", "http", "https"):
            return []
        relative = posixpath.normpath(posixpath.join(posixpath.dirname(source.document), path))
        lookups = (self._documents_by_path.get("/".join(_split_link_path(option))) for option in (relative, path))
        candidates = next(filter(None, lookups), []) if path or url.netloc else [source.document]
        if not (documents := self.select_nearest(source.document, candidates)):
            return []
        provisions, anchor = self.documents[documents[0]], extract_alphanumerics(unquote(url.fragment))
        section = [
            provision
            for provision in provisions
            if anchor
            and anchor
            in map(
                extract_alphanumerics, (provision.title, provision.number + provision.title, *provision.headings[1:])
            )
        ]
        return section if section or documents[0] == source.document else provisions

    def find_mentioned_documents(self, source: Provision, phrase: str) -> list[str]:
        """Find the other documents that a normalised sentence names. A name inside a longer name does not count."""
        names = [name for name in self.names.find_phrases(phrase) if self.names.values[name] != [source.document]]
        names = [name for name in names if not any(name != longer and name in longer for longer in names)]
        documents = (self.select_nearest(source.document, self.names.values[name]) for name in names)
        return [document for group in documents if source.document not in group for document in group]

    def find_mentioned_provisions(self, phrase: str, documents: Iterable[str] = ()) -> list[Provision]:
        """Find the provisions whose title a normalised text contains, in `documents` or else in any."""
        allowed, mentioned = set(documents), []
        for title in self.titles.find_phrases(phrase):
            provisions = [item for item in self.titles.values[title] if not allowed or item.document in allowed]
            if len({provision.document for provision in provisions}) <= MAX_DOCUMENTS_PER_TITLE:
                mentioned += provisions
        return mentioned

    def select_nearest(self, source: str, documents: Sequence[str]) -> list[str]:
        """Of documents with one name, such as each office's rules, keep those in the closest directory."""
        if len(documents) < 2 or source in documents:
            return [source] if source in documents else list(documents)
        directory = PurePosixPath(source).parent
        depths = [len(PurePosixPath(posixpath.commonpath([directory, name])).parts) for name in documents]
        return [name for name, depth in zip(documents, depths, strict=True) if depth == max(depths)]

    def _get_aliases(self, document: str) -> dict[str, str]:
        """Map the abbreviations that a document gives to other documents, such as 법, to their names."""
        if document not in self._aliases:
            matches = (match for provision in self.documents[document] for match in _ALIAS.finditer(provision.text))
            self._aliases[document] = {match[2]: match[1] for match in matches}
        return self._aliases[document]

    def _find_by_name(self, source: str, name: str) -> list[str] | None:
        return self.select_nearest(source, self.names.values.get(normalize_phrase(name), [])) or None

    def _resolve_qualifier(self, source: Provision, reference: Reference) -> list[str] | None:
        """Return the documents that a reference points into: by default its own."""
        if reference.kind in ("section", "appendix") and (qualifier := _ENGLISH_QUALIFIER.match(reference.suffix)):
            words = qualifier[1].split()
            names = (" ".join(words[:count]) for count in range(len(words), 0, -1))
            if documents := next(filter(None, (self._find_by_name(source.document, name) for name in names)), None):
                return documents
            if len(words) > 1:
                return None
        prefix = _PREFIX_END.sub("", reference.prefix, count=1)
        if same := _SAME_NAME.search(prefix):
            earlier_text = source.text[: reference.start]
            if names_in_brackets := _BRACKETED_NAME.findall(earlier_text):
                return self._find_by_name(source.document, names_in_brackets[-1] + (same[1] or ""))
            mentioned = self.find_mentioned_documents(source, normalize_phrase(earlier_text))
            return mentioned or [source.document]
        if prefix.endswith("」"):
            return self._find_by_name(source.document, prefix.rpartition("「")[2])
        if _OWN_NAME.search(prefix) or not (words := prefix.split()[-MAX_NAME_WORDS:]):
            return [source.document]
        last_word = re.sub(r".*\W", "", words[-1])
        if name := self._get_aliases(source.document).get(last_word):
            return self._find_by_name(source.document, name)
        if _RULE_NOUN.search(last_word) or last_word.isascii():
            suffixes = [*(" ".join(words[index:]) for index in range(len(words))), last_word]
            if documents := next(filter(None, (self._find_by_name(source.document, name) for name in suffixes)), None):
                return documents
        return None if _RULE_NOUN.search(last_word) and not _GENERIC_NAME.match(last_word) else [source.document]

    def find_targets(self, document: str, source: Provision, reference: Reference) -> list[Provision]:
        provisions = self.documents[document]
        if reference.kind == "previous":
            return list(provisions[: provisions.index(source)][-1:]) if document == source.document else []
        targets = self._find_by_label(document, reference.kind, reference.key, source)
        if (
            targets
            and reference.starts_range
            and (first := self._find_by_label(document, reference.kind, reference.starts_range, source))
        ):
            return list(provisions[provisions.index(first[0]) : provisions.index(targets[-1]) + 1]) or targets
        return targets

    def _find_by_label(self, document: str, kind: str, key: str, source: Provision) -> list[Provision]:
        provisions, by_key = self.documents[document], self._by_key[document]
        if kind == "article":
            if key.startswith("부칙") and source.is_addenda:  # an article of the same addenda
                key = f"{source.provision.rpartition(' 제')[0]} {key.removeprefix('부칙 ')}"
            return [by_key[key]] if key in by_key else []
        if kind == "annex":
            return [item for item in provisions if f"{item.provision} ".startswith(f"{key} ")]
        if kind == "section":
            label = re.compile(
                rf"(?:(?:article|section|clause|chapter|§) ?)?{re.escape(key)}(?:\.\d|[.)]?$|[.:)]? )", re.IGNORECASE
            )
            roots = [item for item in provisions if label.match(item.number or item.provision)]
            if not roots and "." in key:
                return self._find_by_label(document, kind, key.rpartition(".")[0], source)
            titles = {item.title for item in roots}
            return [
                item
                for item in provisions
                if item in roots or any(name in titles or label.match(name) for name in item.headings[1:])
            ]
        label = re.compile(re.escape(key).replace("제", "제 ?").replace("장", " ?장") + r"(?![\w])", re.IGNORECASE)
        return [item for item in provisions if any(map(label.match, (item.title, *item.headings)))]

    def _find_detached_annex(self, owner: str, reference: Reference) -> list[Provision]:
        """Find an annex in a file of its own. Prefer one that names `owner`, then the closest."""
        label, candidates = normalize_phrase(reference.key), {}
        for document in self._annex_documents:
            provisions = self.documents[document]
            if label in normalize_phrase(f"{PurePosixPath(document).stem} {provisions[0].document_title}"):
                candidates[document] = list(provisions)
            elif targets := self._find_by_label(document, reference.kind, reference.key, provisions[0]):
                candidates[document] = targets
        owners = {document: self._annex_documents[document] for document in candidates}
        documents = [name for name in candidates if owner in owners[name]] or [
            name for name in candidates if not owners[name]
        ]
        return [target for document in self.select_nearest(owner, documents) for target in candidates[document]]

    @cached_property
    def _annex_documents(self) -> dict[str, list[str]]:
        """Map each document that consists of annexes to the documents that its path or title names."""
        annex_documents = {}
        for document, provisions in self.documents.items():
            heading = f"{document} {provisions[0].document_title} {provisions[0].provision} {provisions[0].title}"
            if re.search(
                r"별 ?표|별첨|별지|\b(?:appendix|annex|schedule|exhibit|attachment)",
                heading.replace("_", " "),
                re.IGNORECASE,
            ):
                annex_documents[document] = self.find_mentioned_documents(provisions[0], normalize_phrase(heading))
        return annex_documents


def strip_version_marks(title: str) -> str:
    return " ".join(_VERSION_MARK.sub(" ", title.replace("_", " ")).split())


def _parse_provision(provision: Provision) -> ParsedText:
    is_in_glossary = bool(provision.headings) and is_glossary_title(provision.headings[-1])
    return parse_provision_text(provision.title, provision.text, is_in_glossary=is_in_glossary)


def _list_document_names(document: str, title: str) -> set[str]:
    """A document is called by its title or file name, with or without the organisation's name in front."""
    names = {strip_version_marks(title), strip_version_marks(PurePosixPath(document).stem)}
    for words in [name.split() for name in names if name]:
        if words[-1].isascii():
            names.add(" ".join(words[-2:]))
        elif _RULE_NOUN.search(words[-1]) and not _GENERIC_NAME.match(words[-1]):
            names.add(words[-1])
    return set(map(normalize_phrase, names)) - {""}


def _split_link_path(path: str) -> list[str]:
    """A site serves `leave.md` and `leave/index.md` both as `/leave/`."""
    parts = re.sub(r"\.\w{2,8}$", "", path.casefold()).split("/")
    return [part for part in parts if part not in ("", ".", "..", "index", "readme")]


def _get_prefixes(phrase: str) -> list[str]:
    """Return each English word, and each pair of adjacent syllables."""
    return [
        prefix
        for token in phrase.split()
        for prefix in (
            [token] if token.isascii() or len(token) < 2 else map(str.__add__, token, token[1:], strict=False)
        )
    ]
