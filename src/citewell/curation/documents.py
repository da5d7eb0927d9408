"""Reads documents, provisions and their history. It applies no path rules, so it is for curators only."""

import unicodedata
from pathlib import Path

from citewell.core.errors import NotFoundError
from citewell.core.messages import Message
from citewell.core.records import Provision
from citewell.corpus.documents import DocumentSummary
from citewell.corpus.history import Amendment
from citewell.corpus.in_force import get_printings
from citewell.corpus.workspace import Workspace
from citewell.text.normalization import compute_revision, normalize_text


class Documents:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def get_summary(self, document: str) -> DocumentSummary:
        document_id = _normalize_document_id(document)
        if summaries := self._workspace.documents.list_summaries(document_id):
            return summaries[0]
        for refusal in self._workspace.documents.list_refusals():
            if refusal.document == document_id:
                raise NotFoundError(
                    Message("{document} was refused: {reason}", document=document_id, reason=refusal.reason)
                )
        raise NotFoundError(
            Message("There is no document {document}; give its path under the synced folder", document=document_id)
        )

    def list_provisions(self, document: str, key: str | None = None) -> list[Provision]:
        """List the served provisions, then with `id` 0 the others: expired articles, or all of an unserved version."""
        document_id = self.get_summary(document).document
        provisions = self._workspace.provisions.list_provisions(document_id)
        file = self._workspace.documents.get_parsed_file(document_id)
        printings = get_printings(file, self._workspace.metadata.versions_applied_on)
        unserved_sections = ([] if provisions else printings.current) + printings.expired
        provisions = provisions + [
            Provision(
                id=0,
                document=document_id,
                document_title=file.document.title,
                provision=section.key,
                title=section.title,
                headings=section.headings,
                text=section.text,
                revision=compute_revision(section.title, section.text),
                revised=section.dated or file.saved_on,
                page=section.page,
                unsettled=True,
                number=section.number,
            )
            for section in unserved_sections
        ]
        if not key:
            return provisions
        if matches := [provision for provision in provisions if provision.provision == normalize_text(key)]:
            return matches
        raise NotFoundError(Message("{document} has no provision {key}", document=document_id, key=key))

    def listing(self) -> list[DocumentSummary]:
        """List every document, followed by the refused files."""
        refused = [
            DocumentSummary(
                document=refusal.document, title="", state="refused", reason=refusal.reason, provisions=0, dated=None
            )
            for refusal in self._workspace.documents.list_refusals()
        ]
        return self._workspace.documents.list_summaries() + refused

    def recent(self, count: int = 50) -> list[Amendment]:
        """List the latest changes to provisions, newest first."""
        return self._workspace.history.list_recent(count)

    def history(self, document: str, key: str | None = None) -> list[Amendment]:
        """List the changes to one provision or to a whole document, newest first, across renames and versions."""
        document_id = _normalize_document_id(document)
        amendments = self._workspace.history.list_for_provision(document_id, key and normalize_text(key))
        if not amendments:
            self.list_provisions(document, key)  # raises NotFoundError if `document` or `key` is unknown
        return amendments


def _normalize_document_id(document: str) -> str:
    return unicodedata.normalize("NFC", Path(document).as_posix())
