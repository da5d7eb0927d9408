"""Turns a Slack event into a reply. It has no dependency on Slack's SDK."""

import html
import re
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from citewell.answer.client import ScopedClient
from citewell.answer.rendering import create_url_formatter, format_reply
from citewell.core.access import Asker
from citewell.core.errors import CitewellError, UnavailableError
from citewell.core.messages import LANGUAGES, Message, translate
from citewell.interfaces.web.rate_limit import RateLimiter
from citewell.text.normalization import detect_language

MAX_TRACKED_MESSAGES = 10_000  # for deduplication; far more than arrive within Slack's retry window

_MARKUP_PATTERN = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")  # <target> or <target|label>
_USER_MESSAGE_SUBTYPES = (None, "file_share", "thread_broadcast")
_PLAIN_TEXT_OPTIONS = {
    "mrkdwn": False,
    "parse": "none",
    "link_names": False,
    "unfurl_links": False,
    "unfurl_media": False,
}
_USAGE_HINT = Message("Ask me about the rules.")
_RETRY_LATER = Message("I cannot answer now. Ask again in a moment.")
_SHARED_CHANNEL_REFUSAL = Message("I do not answer in a conversation that is shared with another organisation.")


class Bot:
    """`members_by_group` maps an access group to its Slack user ids. Without `server_url`, a reply has no links."""

    def __init__(
        self,
        get_client: Callable[[Asker], ScopedClient],
        members_by_group: Mapping[str, Sequence[str]],
        requests_per_minute: int,
        server_url: str | None = None,
    ) -> None:
        self._format_link = create_url_formatter(server_url) if server_url else None
        self._get_client, self._members_by_group = get_client, members_by_group
        self._rate_limiter = RateLimiter(requests_per_minute)
        self._seen_messages: deque[tuple[str, str]] = deque(maxlen=MAX_TRACKED_MESSAGES)
        self._lock = threading.Lock()

    def build_response(self, payload: Mapping[str, Any]) -> dict[str, Any] | None:
        """Return the arguments for chat.postMessage, or None if the event needs no reply."""
        event = payload["event"]
        is_direct = event.get("channel_type") == "im"
        is_from_user = "user" in event and "bot_id" not in event and event.get("subtype") in _USER_MESSAGE_SUBTYPES
        if not (is_from_user and (is_direct or event["type"] == "app_mention") and self._claim_message(event)):
            return None
        channel, thread = event["channel"], event.get("thread_ts", event["ts"])
        question = strip_markup(event.get("text", ""))
        if payload.get("is_ext_shared_channel"):
            text = translate(_SHARED_CHANNEL_REFUSAL, detect_language(question))
        else:
            # Everyone in a channel reads the reply, so the user's groups apply only in a direct message.
            groups = self._get_groups(event["user"]) if is_direct else frozenset()
            conversation = channel if is_direct else f"{channel} {thread}"
            text = self._answer_question(Asker(f"slack:{event['user']}", groups), question, conversation)
        return {"channel": channel, "thread_ts": thread, "text": html.escape(text, quote=False), **_PLAIN_TEXT_OPTIONS}

    def _answer_question(self, asker: Asker, question: str, conversation: str) -> str:
        language = detect_language(question)
        if self._rate_limiter.count_request(asker.name):
            return translate(_RETRY_LATER, language)
        if not question:  # there is no text to detect a language from
            return " ".join(translate(_USAGE_HINT, hint_language) for hint_language in LANGUAGES)
        try:
            return format_reply(self._get_client(asker).ask(question, conversation), language, self._format_link)
        except UnavailableError:
            return translate(_RETRY_LATER, language)
        except CitewellError as error:
            return str(error)

    def _get_groups(self, user_id: str) -> frozenset[str]:
        return frozenset(group for group, members in self._members_by_group.items() if user_id in members)

    def _claim_message(self, event: Mapping[str, Any]) -> bool:
        """Mark the message as seen. Return False for a duplicate delivery."""
        message_id = event["channel"], event["ts"]
        with self._lock:
            if message_id in self._seen_messages:
                return False
            self._seen_messages.append(message_id)
            return True


def strip_markup(text: str) -> str:
    """Replace links with their labels, and remove mentions so that the question log names no user."""
    text = _MARKUP_PATTERN.sub(lambda match: " " if match[1].startswith(("@", "!")) else match[2] or match[1], text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()
