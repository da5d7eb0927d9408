"""Tells the curator, by webhook and email, when answers stop, the gate closes or a sync fails.

Alerts are derived from the workspace's state, so they do not depend on which process made the change. The outbox is a
file beside the database, because a failed database is one of the events.
"""

import json
import logging
import re
import sqlite3
import threading
import time
import unicodedata
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from filelock import FileLock

from citewell.core.concurrency import PeriodicTask
from citewell.core.files import write_atomically
from citewell.core.messages import Message, get_adapter, translate
from citewell.core.settings import EmailSettings, Settings
from citewell.corpus.workspace import Workspace
from citewell.publish.calibrator import get_gate_change
from citewell.publish.failures import FailureLog

logger = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 2.0
RETRY_SECONDS = 30.0
SEND_TIMEOUT_SECONDS = 5.0
MAX_QUEUED_ALERTS = 50
MAX_NAMED_DOCUMENTS = 10
MAX_TEXT_CHARS = 2000
STOPPED_STATES = ("dead", "paused")
SMTP_PORTS = {"starttls": 587, "tls": 465, "none": 25}

_CHAT_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# A zero-width space after these disables a mention such as @channel, a Markdown link and an automatic link.
_CHAT_TRIGGER = re.compile(r"@|\](?=[(\[])|:(?=//)")


@dataclass(frozen=True, kw_only=True)
class Alert:
    subject: str
    text: str
    channels: list[str]  # those that have not accepted it yet


@dataclass(frozen=True, kw_only=True)
class _AlertState:
    """What has been reported, and what is still to be delivered."""

    workspace_state: str = ""
    stopped_entries: dict[str, str] = field(default_factory=dict)  # entry id: record version
    gate_closed_at: datetime | None = None
    is_failing: bool = False
    outbox: list[Alert] = field(default_factory=list)


class Alerter:
    def __init__(self, settings: Settings, workspace: Workspace, failures: FailureLog) -> None:
        self._workspace, self._failures, self._language = workspace, failures, settings.alerts.language
        self._channels: dict[str, Callable[[Alert], None]] = {}
        if url := settings.alerts.webhook_url:
            self._channels["webhook"] = partial(_post_webhook, url.get_secret_value())
        if email := settings.alerts.email:
            self._channels["email"] = partial(_send_email, email)
        self._file, self._file_lock = settings.home / "alerts.json", FileLock(settings.home / "alerts.lock")
        self._thread_lock, self._executor = threading.Lock(), ThreadPoolExecutor(1, "alerts")
        self._unsaved_state: _AlertState | None = None  # set while the disk is full
        self._retry_times: dict[str, float] = {}  # by channel, while it is failing

    def run_in_background(self) -> AbstractContextManager[object]:
        return PeriodicTask("alerts", self.send_alerts, POLL_INTERVAL_SECONDS) if self._channels else nullcontext()

    @contextmanager
    def send_afterwards(self) -> Iterator[None]:
        """Send on another thread once the block has ended, however it ends. Only `close` waits for that."""
        try:
            yield
        finally:
            if self._channels:
                self._executor.submit(self._send_and_log_errors)

    def send_alerts(self) -> None:
        """Queue an alert for each new event, and deliver the outbox."""
        with self._thread_lock, ExitStack() as stack:
            with suppress(OSError):  # a full disk may not have room for the lock file
                stack.enter_context(self._file_lock)
            old_state = self._load_state()
            state = self._detect_failure(old_state)
            with suppress(sqlite3.Error):  # the next sync fails too, and is reported
                state = self._detect_closed_gate(self._detect_stopped_entries(state))
            if state != old_state or self._unsaved_state:
                self._save_state(state)
            for channel in self._channels:
                state = self._deliver_outbox(state, channel)

    def close(self) -> None:
        self._executor.shutdown()

    def _send_and_log_errors(self) -> None:
        try:
            self.send_alerts()
        except Exception:  # a future would hide it
            logger.exception("Alerts could not be sent")

    def _detect_failure(self, state: _AlertState) -> _AlertState:
        failure = self._failures.get_first_failure()
        if failure and not state.is_failing:
            text = Message("Changes to the documents are not being published. {reason}", reason=failure.reason)
            state = self._queue_alert(state, Message("Citewell: a sync failed"), text)
        return replace(state, is_failing=bool(failure))

    def _detect_stopped_entries(self, state: _AlertState) -> _AlertState:
        workspace = self._workspace
        if (workspace_state := workspace.metadata.state) == state.workspace_state:
            return state
        versions = workspace.entries.get_versions()
        entries = [
            entry for entry in workspace.entries.list_all() if workspace.get_entry_state(entry) in STOPPED_STATES
        ]
        if workspace.metadata.state != workspace_state:  # the reads may span a commit; the next call repeats them
            return state
        # An entry that was confirmed and stopped again between two calls has a new version.
        if new_entries := [entry for entry in entries if state.stopped_entries.get(entry.id) != versions[entry.id]]:
            pins = {pin for entry in new_entries for pin in entry.pins}
            names = sorted({workspace.provisions.get_status(pin).document for pin in pins})
            text = Message(
                "Verified answers that are no longer served: {count}. They cite: {documents}. "
                "Please review them in the console.",
                count=len(new_entries),
                documents=", ".join(names[:MAX_NAMED_DOCUMENTS] + ["…"] * (len(names) > MAX_NAMED_DOCUMENTS)),
            )
            state = self._queue_alert(state, Message("Citewell: answers have stopped"), text)
        stopped_entries = {entry.id: versions[entry.id] for entry in entries}
        return replace(state, workspace_state=workspace_state, stopped_entries=stopped_entries)

    def _detect_closed_gate(self, state: _AlertState) -> _AlertState:
        change = get_gate_change(self._workspace)
        if not change or change.open or change.at == state.gate_closed_at:
            return state
        text = Message("Only exact phrasings get instant answers now. {verdict}", verdict=change.verdict)
        state = self._queue_alert(state, Message("Citewell: the gate has closed"), text)
        return replace(state, gate_closed_at=change.at)

    def _queue_alert(self, state: _AlertState, subject: Message, text: Message) -> _AlertState:
        alert = Alert(
            subject=str(translate(subject, self._language)),
            text=_replace_control_characters(translate(text, self._language))[:MAX_TEXT_CHARS],
            channels=list(self._channels),
        )
        return replace(state, outbox=[*state.outbox, alert][-MAX_QUEUED_ALERTS:])

    def _deliver_outbox(self, state: _AlertState, channel: str) -> _AlertState:
        """Deliver in order, and stop at the channel's first failure."""
        if time.monotonic() < self._retry_times.get(channel, 0):
            return state
        for alert in [alert for alert in state.outbox if channel in alert.channels]:
            try:
                self._channels[channel](alert)
            except Exception as error:  # whatever one channel raises, the other must still be tried
                if channel not in self._retry_times:
                    logger.warning("An alert could not be sent by %s, and is kept: %s", channel, _redact_error(error))
                self._retry_times[channel] = time.monotonic() + RETRY_SECONDS
                break
            self._retry_times.pop(channel, None)
            remainder = replace(alert, channels=[name for name in alert.channels if name != channel])
            outbox = (remainder if queued is alert else queued for queued in state.outbox)
            state = replace(state, outbox=[queued for queued in outbox if queued.channels])
            self._save_state(state)
        return state

    def _load_state(self) -> _AlertState:
        with suppress(OSError, ValueError):
            return self._unsaved_state or get_adapter(_AlertState).validate_json(self._file.read_bytes())
        return _AlertState()

    def _save_state(self, state: _AlertState) -> None:
        self._unsaved_state = state
        with suppress(OSError):
            write_atomically(self._file, get_adapter(_AlertState).dump_json(state))
            self._unsaved_state = None


def _post_webhook(url: str, alert: Alert) -> None:
    """The URL is a secret, so this uses urllib, which logs nothing. A redirect is an error: it would drop the body."""
    from urllib import request

    text = _CHAT_TRIGGER.sub("\\g<0>\u200b", f"{alert.subject}\n\n{alert.text}").translate(_CHAT_ESCAPES)
    opener = request.OpenerDirector()
    for handler in (
        request.ProxyHandler(),
        request.HTTPHandler(),
        request.HTTPSHandler(),
        request.HTTPErrorProcessor(),
        request.HTTPDefaultErrorHandler(),
    ):
        opener.add_handler(handler)
    post = request.Request(url, json.dumps({"text": text}).encode(), {"Content-Type": "application/json"})
    opener.open(post, timeout=SEND_TIMEOUT_SECONDS).close()


def _send_email(settings: EmailSettings, alert: Alert) -> None:
    import smtplib
    import ssl
    from email.message import EmailMessage
    from email.utils import formatdate, make_msgid

    message = EmailMessage()
    message["Subject"], message["From"], message["To"] = alert.subject, settings.sender, ", ".join(settings.recipients)
    message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain=settings.sender.partition("@")[2])
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(alert.text, cte="quoted-printable")
    context = ssl.create_default_context()
    connect = partial(smtplib.SMTP_SSL, context=context) if settings.security == "tls" else smtplib.SMTP
    with connect(settings.host, settings.port or SMTP_PORTS[settings.security], timeout=SEND_TIMEOUT_SECONDS) as client:
        if settings.security == "starttls":
            client.starttls(context=context)
        if settings.username and settings.password:
            client.login(settings.username, settings.password.get_secret_value())
        client.send_message(message)


def _redact_error(error: Exception) -> str:
    """A server's reply can echo a secret, so only the type, the status code and the system's reason are kept."""
    cause = reason if isinstance(reason := getattr(error, "reason", None), OSError) else error
    detail = getattr(cause, "code", None) or getattr(cause, "smtp_code", None) or getattr(cause, "strerror", None)
    return f"{type(cause).__name__} ({detail})" if detail else type(cause).__name__


def _replace_control_characters(text: str) -> str:
    """A file name can contain line breaks and direction overrides."""
    return "".join(" " if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char for char in text)
