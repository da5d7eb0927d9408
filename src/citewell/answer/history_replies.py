"""Builds the replies that concern another time: the text of a day, the list of changes, and links to diffs."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from urllib.parse import urlencode

from citewell.answer import rendering
from citewell.answer.change_questions import ChangeQuestion
from citewell.answer.history import DaySnapshot, History
from citewell.core.access import Asker
from citewell.core.messages import Language, Message, translate
from citewell.core.records import PREAMBLE, Reply, Source
from citewell.corpus.timeline import Change
from citewell.index.snapshot import Snapshot
from citewell.retrieval.quotes import extract_quote
from citewell.text.normalization import detect_language, extract_alphanumerics
from citewell.text.passages import split_passages
from citewell.text.periods import RECENT_DAYS, find_past_period

CHANGES_PATH = "/changes"
MAX_LISTED_CHANGES = 5
DEFAULT_PERIOD = timedelta(days=365)

NO_HISTORY = Message("This server is a replica, and keeps no history. Ask the server that owns the workspace.")

_PERIOD_PARTICLE = re.compile(r"^(?:에는|에도|에|의|은|는|엔| 당시에?는?| 기준(?:으로)?)(?!\w)")


def remove_past_period(question: str, today: date) -> str:
    """`as_of` has already selected the text, in which a date would only match addenda and amendment notes."""
    if not (period := find_past_period(question, today)):
        return question
    start, end = period.span
    remainder = " ".join(f"{question[:start]} {_PERIOD_PARTICLE.sub('', question[end:])}".split())
    return remainder if extract_alphanumerics(remainder) else question


def mark_historical(reply: Reply, day: date, today: date, day_snapshot: DaySnapshot, language: Language) -> Reply:
    """Rebuild a reply from `day_snapshot` without its stand-ins, under a heading that names `day`."""
    notice = ""
    if reply.sources and day_snapshot.is_later(best_source := reply.sources[0]):
        reason = Message(
            "The text of {title} in force on {day} was never synced. The oldest stored text took effect later.",
            title=best_source.document_title,
            day=day,
        )
        notice = translate(reason, language)
    if sources := [source for source in reply.sources if not day_snapshot.is_later(source)]:
        reply = rendering.build_quoted_reply(sources, reply.checks[-1], language)
    elif notice:
        reply = Reply(answer="", path="none", checks=reply.checks)
    heading = (
        Message("As of {day}, as far as is known today. This is not a current answer.", day=day)
        if day > today
        else Message("As of {day}. This is a historical reply, and may not be the rule today.", day=day)
    )
    answer = "\n\n".join(filter(None, [translate(heading, language), reply.answer, notice]))
    return replace(reply, answer=answer, notice=str(notice) or None, as_of=day)


def answer_change_question(
    question: str, parsed: ChangeQuestion, history: History | None, asker: Asker, snapshot: Snapshot
) -> Reply | None:
    """Return None if the question has a topic on which nothing has changed; the documents then answer it."""
    language = detect_language(question)
    if not history:
        return None if parsed.topic_words else rendering.build_refusal(NO_HISTORY, language)
    since = parsed.since or history.get_today() - DEFAULT_PERIOD
    changes = [
        change for change in history.list_changes(asker, snapshot, since, parsed.until) if _has_topic(change, parsed)
    ]
    if parsed.topic_words and not changes:
        return None
    lines = [translate(_describe_period(since, parsed.until, len(changes)), language)]
    listed = _select_changes(changes)
    lines += [f"- {translate(_describe_change(change), language)}" for change in listed]
    if len(changes) > len(listed):
        lines.append(translate(Message("There are {count} more.", count=len(changes) - len(listed)), language))
    if (first_day := history.get_first_day()) and first_day > since:
        lines.append(translate(Message("Changes have been recorded since {day}.", day=first_day), language))
    sources = tuple(filter(None, (_quote_change(change, asker, snapshot) for change in listed)))
    return Reply(
        answer="\n".join(lines),
        path="quoted" if sources else "none",
        sources=sources,
        changes_since=since,
    )


def filter_change_dates(
    sources: Sequence[Source], history: History | None, asker: Asker, snapshot: Snapshot
) -> tuple[Source, ...]:
    """Keep `changed_on` only for a change that the asker may see, which a replica can tell only if none is hidden."""
    scope = snapshot.get_scope(asker)

    def find_change_date(source: Source) -> date | None:
        if not history:
            return None if scope.hidden_patterns else source.changed_on
        provision = snapshot.get_provision(source.document, source.provision, scope)
        return history.find_change_date(provision, asker, snapshot) if provision else None

    return tuple(
        replace(source, changed_on=find_change_date(source)) if source.changed_on else source for source in sources
    )


def add_history_links(reply: Reply, question: str, today: date) -> Reply:
    """Add the fields that depend on today's date, and so cannot be cached."""
    if any(source.changed_on for source in reply.sources):
        reply = replace(reply, sources=tuple(_add_diff_url(source, today) for source in reply.sources))
    if not reply.changes_since and (period := find_past_period(question, today)):
        reply = replace(reply, suggested_as_of=period.last)
    return reply


def _add_diff_url(source: Source, today: date) -> Source:
    if not source.changed_on or (today - source.changed_on).days > RECENT_DAYS:
        return source
    query = urlencode({"since": source.changed_on, "document": source.document, "provision": source.provision})
    return replace(source, diff_url=f"{CHANGES_PATH}?{query}")


def _has_topic(change: Change, parsed: ChangeQuestion) -> bool:
    """An English word must match whole. A Korean one may be part of a compound, however that is spaced."""
    names = f"{change.document_title} {change.provision} {change.title}".casefold()
    words = {word.removesuffix("s") for word in re.findall(r"\w+", names)}
    return all(
        word.removesuffix("s") in words if word.isascii() else word in extract_alphanumerics(names)
        for word in parsed.topic_words
    )


def _select_changes(changes: Sequence[Change]) -> list[Change]:
    """Each document gets a line before any gets a second, so that one large amendment does not fill the list."""
    counts: Counter[str] = Counter()
    ranks = {}
    for change in sorted(changes, key=_is_formality):
        counts[change.document] += 1
        ranks[change] = _is_formality(change), counts[change.document]
    selected = set(sorted(changes, key=ranks.__getitem__)[:MAX_LISTED_CHANGES])
    return [change for change in changes if change in selected]


def _is_formality(change: Change) -> bool:
    """Addenda and the dated opening text change with every amendment, and say little by themselves."""
    return change.provision.startswith("부칙") or change.provision in (PREAMBLE, change.document_title)


def _describe_period(since: date, until: date | None, change_count: int) -> Message:
    if until and change_count:
        return Message("These provisions changed between {since} and {until}:", since=since, until=until)
    if until:
        return Message("No change is recorded between {since} and {until}.", since=since, until=until)
    if change_count:
        return Message("These provisions have changed since {since}:", since=since)
    return Message("No change is recorded since {since}.", since=since)


def _describe_change(change: Change) -> Message:
    address = rendering.format_address(change.document_title, change.provision, change.title)
    if change.change == "added":
        return Message("{address}: added, effective {day}", address=address, day=change.effective)
    if change.change == "removed":
        return Message("{address}: removed, effective {day}", address=address, day=change.effective)
    return Message("{address}: revised, effective {day}", address=address, day=change.effective)


def _quote_change(change: Change, asker: Asker, snapshot: Snapshot) -> Source | None:
    """Quote the first changed line. Only current text is a source, so a removed provision has none."""
    provision = snapshot.get_provision(change.document, change.provision, snapshot.get_scope(asker))
    if not provision or provision.text != change.new_text or not (passages := split_passages(provision.text)):
        return None
    old_lines = set(change.old_text.splitlines())
    line = next((line for line in provision.text.splitlines() if line not in old_lines), "")[:80]
    passage = next((passage for passage in passages if line in passage), passages[0])
    source = Source.from_provision(provision, passage, extract_quote(passage, max(0, passage.find(line))))
    return replace(source, changed_on=change.on)
