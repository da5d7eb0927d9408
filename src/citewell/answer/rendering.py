"""Builds replies, and formats them as plain text in the asker's language."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from citewell.core.access import Asker
from citewell.core.messages import Language, Message, translate
from citewell.core.records import PREAMBLE, Check, Provision, Reply, Source, is_upcoming
from citewell.gate.gate import GateDecision
from citewell.index.snapshot import Snapshot
from citewell.retrieval.quotes import extract_quote
from citewell.retrieval.sources import add_change_date, find_missing_annexes
from citewell.text.normalization import detect_language, extract_alphanumerics
from citewell.text.passages import split_passages

type LinkFormatter = Callable[[Source], str]

UNREADABLE_NOTICE_DELAY = timedelta(minutes=10)

NOTHING_FOUND = Message("I found nothing on this in the documents. Try other words, or ask the person in charge.")
NO_INSTANT_ANSWER = Message("There is no verified answer to this question.")


def build_instant_reply(decision: GateDecision, snapshot: Snapshot) -> Reply:
    entry = decision.entry
    quotes: dict[Provision, list[str]] = {}
    for provision, pin in zip(decision.cited_provisions, entry.pins, strict=True):
        quotes.setdefault(provision, []).append(pin.quote)
    return Reply(
        answer=entry.answer,
        path="instant",
        entry=entry.id,
        sources=tuple(
            add_change_date(_build_entry_source(provision, texts, entry.answer), provision, snapshot)
            for provision, texts in quotes.items()
        ),
        question=entry.questions[0],
        checks=decision.checks,
    )


def build_quoted_reply(sources: Sequence[Source], relevance: Check, language: Language) -> Reply:
    """Without sources, the reply says that nothing was found."""
    if not sources:
        return replace(build_refusal(NOTHING_FOUND, language), checks=(relevance,))
    introduction = translate(Message("This is what the documents say."), language)
    answer = "\n\n".join([introduction, *_format_quotes(sources, language)])
    return Reply(answer=answer, path="quoted", sources=tuple(sources), checks=(relevance,))


def build_refusal(reason: Message, language: Language) -> Reply:
    return Reply(answer=str(translate(reason, language)), path="none")


def add_notice(reply: Reply, question: str, snapshot: Snapshot, asker: Asker) -> Reply:
    """Tell the asker what the reply may lack, or where it may not be the rule in force."""
    if not (messages := list(_list_notices(reply, snapshot, asker))):
        return reply
    notice = " ".join(translate(message, detect_language(question)) for message in messages)
    return replace(reply, notice=" ".join(filter(None, [reply.notice, notice])), answer=f"{reply.answer}\n\n{notice}")


def format_reply(reply: Reply, language: Language, format_link: LinkFormatter | None = None) -> str:
    """Format the whole reply as plain text. `format_link` says how this interface's user reaches a source's diff."""
    parts = [reply.answer]
    if reply.question:
        parts = [f"Q. {reply.question}\nA. {reply.answer}", *_format_quotes(reply.sources, language)]
    elif reply.changes_since or any(check.name == "verify" and check.passed for check in reply.checks):
        parts += _format_quotes(reply.sources, language)
    if change_notes := list(_format_change_notes(reply.sources, language, format_link)):
        parts.append("\n".join(change_notes))
    if reply.related:
        parts.append(translate(Message("Related question: {question}", question=reply.related.question), language))
    return "\n\n".join(parts)


def create_url_formatter(base_url: str) -> LinkFormatter:
    return lambda source: f"{base_url.rstrip('/')}{source.diff_url}"


def format_address(document_title: str, provision_key: str, provision_title: str) -> str:
    key = "" if provision_key == PREAMBLE else provision_key
    title = "" if provision_title in key else f"({provision_title})"
    document = "" if key.startswith(document_title) else document_title
    return " ".join(filter(None, [document, key, title]))


def format_citation(source: Source, language: Language) -> str:
    address = format_address(source.document_title, source.provision, source.title)
    page = translate(Message("p. {page}", page=source.page), language) if source.page else ""
    revised = translate(Message("as of {date}", date=source.revised), language)
    citation = ", ".join(filter(None, [address, page, revised]))
    if source.relation == "overrides":
        return translate(Message("{citation} (it changes or limits the rule above)", citation=citation), language)
    return citation


def _list_notices(reply: Reply, snapshot: Snapshot, asker: Asker) -> Iterator[Message]:
    manifest = snapshot.manifest
    if manifest.unreadable_since and datetime.now(UTC) - manifest.unreadable_since >= UNREADABLE_NOTICE_DELAY:
        yield Message(
            "The document folder has been unreadable since {time}. This reply lacks any change made after that.",
            time=manifest.unreadable_since.astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        )
    if reply.entry:
        return
    scope = snapshot.get_scope(asker)
    if any(map(scope.allows, manifest.pending_documents)):
        yield Message("A document has just changed, and its new text is not searched yet. Please ask again shortly.")
    if not reply.sources:
        return
    provision = snapshot.get_provision(reply.sources[0].document, reply.sources[0].provision, scope)
    if provision and provision.unsettled and not is_upcoming(provision.provision):
        yield Message(
            "It is unclear which version of this document is in force. Please check with the person in charge."
        )
    if labels := find_missing_annexes(reply.sources[0], snapshot, scope):
        yield Message("This rule refers to {annex}, which is not among the documents.", annex=", ".join(labels))


def _format_change_notes(
    sources: Sequence[Source], language: Language, format_link: LinkFormatter | None
) -> Iterator[str]:
    noted_urls = set()
    for number, source in enumerate(sources, 1):
        if source.diff_url and source.diff_url not in noted_urls:
            noted_urls.add(source.diff_url)
            note = translate(Message("[{number}] changed on {day}.", number=number, day=source.changed_on), language)
            link = Message("See what changed: {link}", link=format_link(source)) if format_link else ""
            yield f"{note} {translate(link, language)}".rstrip()


def _format_quotes(sources: Sequence[Source], language: Language) -> list[str]:
    return [
        f"[{number}] {format_citation(source, language)}\n{source.quote}" for number, source in enumerate(sources, 1)
    ]


def _build_entry_source(provision: Provision, quotes: list[str], answer: str) -> Source:
    """Quote what the entry quotes or, if that is not in one passage, the line that is most similar."""
    passages = split_passages(provision.text)
    for passage in passages:
        flat = passage.replace("\n", " ")
        if spans := [(start, start + len(quote)) for quote in quotes if quote and (start := flat.find(quote)) >= 0]:
            quote = extract_quote(passage, min(spans)[0], max(end for _, end in spans))
            return Source.from_provision(provision, passage, quote)
    bigrams = _build_character_bigrams(" ".join(quotes).strip() or answer)
    lines = [(passage, line) for passage in passages for line in passage.split("\n")]
    passage, line = max(lines, key=lambda pair: len(bigrams & _build_character_bigrams(pair[1])))
    return Source.from_provision(provision, passage, extract_quote(passage, passage.find(line)))


def _build_character_bigrams(text: str) -> set[str]:
    characters = extract_alphanumerics(text)
    return {characters[index : index + 2] for index in range(len(characters) - 1)}
