"""Converts between the sources that a row names and references to revisions of provisions."""

import re
from bisect import bisect
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from citewell.core.errors import CitewellError
from citewell.core.messages import Message
from citewell.core.records import Provision, RevisionReference
from citewell.corpus.workspace import Workspace
from citewell.curation.rows.shapes import SourceRow
from citewell.text.normalization import extract_alphanumerics, normalize_text

MAX_LISTED_PROVISIONS = 3

_HIDDEN_MARKUP_PATTERN = re.compile(r"(?<=\])\([^()]*\)|</?[a-z][^<>]*>")  # link targets and HTML tags


class _QuoteIndex:
    """A document's provisions, searchable by their letters and digits."""

    def __init__(self, provisions: list[Provision]) -> None:
        self.provisions_by_key = {provision.provision: provision for provision in provisions}
        texts = [extract_alphanumerics(f"{provision.title} {provision.text}") + "\n" for provision in provisions]
        self._provisions, self._text = provisions, "".join(texts)
        self._end_offsets = list(accumulate(map(len, texts)))

    def find_provisions(self, alphanumerics: str) -> Iterator[Provision]:
        start = 0
        while (offset := self._text.find(alphanumerics, start)) >= 0:
            index = bisect(self._end_offsets, offset)
            yield self._provisions[index]
            start = self._end_offsets[index]


class SourceResolver:
    """It caches the documents that it reads, so an instance must not outlive one import, request or round."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._indexes: dict[str, _QuoteIndex] = {}

    def resolve_source(self, source: SourceRow) -> RevisionReference:
        """A stated revision is kept even if it is outdated; otherwise the reference is to the current text."""
        document_id = source.document.replace("\\", "/").removeprefix("./")
        if source.revision:
            key = source.provision or self._locate_quote(document_id, source.quote or "")[0].provision
            provision_id = self._workspace.provisions.resolve_provision_id(document_id, key, source.revision)
            return RevisionReference(
                provision=provision_id,
                revision=source.revision,
                quote=normalize_text(source.quote or ""),
                fingerprint=source.fingerprint or "",
            )
        if source.quote:
            provision, quote = self._locate_quote(document_id, source.quote, source.provision)
        else:
            provision, quote = self._get_provision(document_id, source.provision or ""), ""
        return self._workspace.graph.create_pin(provision, quote)

    def confirm_source(self, source: SourceRow) -> RevisionReference:
        """A curator chose `source` just now, so it takes the current dependencies unless its text has changed since."""
        pin = self.resolve_source(source)
        renewed = self.renew_reference(pin)
        return renewed if renewed and renewed.revision == pin.revision else pin

    def get_current_provision(self, pin: RevisionReference) -> Provision | None:
        """Return None if the provision has been deleted."""
        return self._workspace.provisions.get_provision(pin.provision)

    def renew_reference(self, pin: RevisionReference) -> RevisionReference | None:
        """Refer to the same provision's current revision. The quote is kept only if the text still contains it."""
        if not (provision := self._workspace.provisions.get_provision(pin.provision)):
            return None
        has_quote = extract_alphanumerics(pin.quote) in extract_alphanumerics(provision.text)
        return self._workspace.graph.create_pin(provision, pin.quote if has_quote else "")

    @cached_property
    def _document_ids(self) -> set[str]:
        return set(self._workspace.documents.get_file_digests())

    @cached_property
    def _unserved_reasons(self) -> dict[str, str | None]:
        statuses = self._workspace.documents.get_version_statuses()
        return {document_id: status.reason for document_id, status in statuses.items() if not status.is_served}

    def _get_index(self, document_id: str) -> _QuoteIndex:
        if document_id not in self._document_ids:
            raise CitewellError(
                Message("there is no document {document}; give its path under the synced folder", document=document_id)
            )
        if document_id in self._unserved_reasons:
            reason = self._unserved_reasons[document_id]
            raise CitewellError(Message("{document} is not served: {reason}", document=document_id, reason=reason))
        if document_id not in self._indexes:
            self._indexes[document_id] = _QuoteIndex(self._workspace.provisions.list_provisions(document_id))
        return self._indexes[document_id]

    def _get_provision(self, document_id: str, key: str) -> Provision:
        if provision := self._get_index(document_id).provisions_by_key.get(key):
            return provision
        raise CitewellError(Message("{document} has no provision {key}", document=document_id, key=key))

    def _locate_quote(self, document_id: str, quote: str, key: str | None = None) -> tuple[Provision, str]:
        """Return the one provision that contains `quote`, and the quote as that provision spells it."""
        index = self._get_index(document_id)
        for alphanumerics in filter(None, map(extract_alphanumerics, (quote, _HIDDEN_MARKUP_PATTERN.sub("", quote)))):
            matches = [
                provision for provision in index.find_provisions(alphanumerics) if key in (None, provision.provision)
            ]
            if len(matches) > 1:
                raise CitewellError(
                    Message(
                        "the quote fits {count} provisions of {document} ({keys}); name the provision",
                        count=len(matches),
                        document=document_id,
                        keys=", ".join(provision.provision for provision in matches[:MAX_LISTED_PROVISIONS]),
                    )
                )
            if matches:
                return matches[0], find_verbatim_text(matches[0].text, alphanumerics)
        address = f"{document_id} {key}" if key else document_id
        raise CitewellError(Message("the quote is not in {address}", address=address))


def export_source(pin: RevisionReference, workspace: Workspace) -> SourceRow:
    """A live pin's revision can be outdated by renumbering alone, so the current one is exported."""
    status = workspace.provisions.get_status(pin)
    return SourceRow(
        document=status.document,
        provision=status.provision,
        quote=pin.quote or None,
        revision=status.current_revision if status.state == "live" else pin.revision,
        fingerprint=status.pinned_fingerprint or None,
    )


def find_verbatim_text(text: str, alphanumerics: str) -> str:
    """Return the span of `text` whose letters and digits are `alphanumerics`, or an empty string."""
    characters = [extract_alphanumerics(character) for character in text]
    if (offset := "".join(characters).find(alphanumerics)) < 0:
        return ""
    end_offsets = list(accumulate(map(len, characters)))
    return normalize_text(text[bisect(end_offsets, offset) : bisect(end_offsets, offset + len(alphanumerics) - 1) + 1])
