"""Everything that one asker can do. Each interface gets a ScopedClient, so none can omit the asker."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime
from unicodedata import normalize

from citewell.answer.log import Feedback, Rating
from citewell.answer.pipeline import AnswerPipeline, Mode, Request
from citewell.core.access import Asker
from citewell.core.errors import CitewellError, NotFoundError
from citewell.core.files import compute_digest
from citewell.core.messages import Message
from citewell.core.records import Provision, Reply, Source
from citewell.corpus.timeline import Change
from citewell.text.normalization import MAX_QUESTION_CHARS, normalize_text
from citewell.verification.claims import ClaimCheck

MAX_SEARCH_RESULTS = 100


class ScopedClient:
    """`interface` labels this client's requests for the pipeline's observers."""

    def __init__(self, pipeline: AnswerPipeline, asker: Asker, interface: str | None = None) -> None:
        self._pipeline, self.asker, self._interface = pipeline, asker, interface

    def ask(
        self,
        question: str,
        conversation: str | None = None,
        *,
        earlier: str | None = None,
        instant_only: bool = False,
        rejected: str | None = None,
        as_of: date | str | None = None,
    ) -> Reply:
        """`earlier` is the previous question, for a caller that stores the conversation itself.

        `rejected` is an entry whose answer was not what the asker meant; the documents are searched instead.
        With `as_of`, the reply quotes the text in force on that day.
        """
        *_, reply = self.replies(
            question, conversation, earlier=earlier, instant_only=instant_only, rejected=rejected, as_of=as_of
        )
        return reply

    def replies(
        self,
        question: str,
        conversation: str | None = None,
        *,
        earlier: str | None = None,
        instant_only: bool = False,
        rejected: str | None = None,
        as_of: date | str | None = None,
    ) -> Iterator[Reply]:
        """Like `ask`, but while the writer runs, first yield the quotes, marked `pending`."""
        mode: Mode = "search only" if rejected else "instant only" if instant_only else "full"
        request = self._build_request(question, conversation, earlier, mode, rejected)
        return self._pipeline.answer_question(replace(request, as_of=parse_date("as_of", as_of)))

    def get_cached_reply(
        self, question: str, conversation: str | None = None, *, earlier: str | None = None
    ) -> Reply | None:
        """Return what `ask` would, if it is cached. No model runs."""
        return self._pipeline.answer_from_cache(self._build_request(question, conversation, earlier, "full", None))

    def search(self, question: str, top: int = 5) -> list[Source]:
        if not 1 <= top <= MAX_SEARCH_RESULTS:
            raise CitewellError(f"top must be between 1 and {MAX_SEARCH_RESULTS}, got {top}")
        return [hit.to_source() for hit in self._pipeline.search(validate_question(question), self.asker, top)]

    def changes(self, since: date | str | None = None, *, document: str | None = None) -> list[Change]:
        """List the provisions that a sync on or after `since` changed, the latest first."""
        return self._pipeline.list_changes(
            self.asker, parse_date("since", since), document and normalize("NFC", document)
        )

    def provision(self, document: str, key: str) -> Provision:
        snapshot = self._pipeline.get_snapshot()
        if provision := snapshot.get_provision(document, key, snapshot.get_scope(self.asker)):
            return provision
        raise NotFoundError(Message("{document} has no provision {key}", document=document, key=key))

    def verify(self, claim: str) -> ClaimCheck:
        """Check whether the documents support `claim`."""
        return self._pipeline.verify_claim(validate_question(claim), self.asker)

    def rate(self, question: str, entry: str | None, feedback: Feedback) -> None:
        question, entry = validate_question(question), entry and normalize_text(entry)
        self._pipeline.log.record(Rating(rated_at=time.time(), question=question, entry=entry, feedback=feedback))

    def _build_request(
        self, question: str, conversation: str | None, earlier: str | None, mode: Mode, rejected: str | None
    ) -> Request:
        return Request(
            question=validate_question(question),
            asker=self.asker,
            mode=mode,
            # The same id from two askers is two conversations, and the log stores neither name.
            conversation=compute_digest(ascii(self.asker.name), ascii(conversation)) if conversation else None,
            previous_question=normalize_text(earlier[-MAX_QUESTION_CHARS:]) if earlier else None,
            rejected_entry=rejected and normalize_text(rejected),
            interface=self._interface,
        )


def parse_date(name: str, value: date | str | None) -> date | None:
    """`name` is the parameter's, for the error message."""
    if not isinstance(value, str):
        return value.date() if isinstance(value, datetime) else value
    try:
        return date.fromisoformat(value)
    except ValueError:
        raise CitewellError(f"{name} must be a date such as 2025-03-01, got {value[:40]!r}") from None


def validate_question(question: str) -> str:
    """Return the normalised question."""
    if len(question) > MAX_QUESTION_CHARS:
        raise CitewellError(
            Message(
                "The question has {length:,} characters; the limit is {limit:,}",
                length=len(question),
                limit=MAX_QUESTION_CHARS,
            )
        )
    if not (question := normalize_text(question)):
        raise CitewellError(Message("The question is empty"))
    return question
