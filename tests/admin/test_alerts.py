"""Alerts, against a loopback HTTP server and a loopback SMTP server."""

import ipaddress
import logging
import shutil
import ssl
import threading
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from servers import find_free_port
from support import SICK_LEAVE, LoopbackServer, RequestHandler, replace_in_file, run_cli, wait_until

from citewell import Citewell, CitewellError
from citewell.admin import alerts
from citewell.core.settings import load_settings
from citewell.publish.calibrator import record_gate_change

SECRET = "s3cret-t0ken"


class WebhookHandler(RequestHandler):
    def do_POST(self):
        body, status = self.read_json(), self.server.status
        self.server.request_count += 1
        assert self.server.release_event.wait(60)
        if status == 200:
            self.server.texts.append(body["text"])
        self.send_headers(status, {"Content-Length": "0", "Location": self.server.origin})


class Mailbox:
    def __init__(self):
        self.messages = []

    async def handle_DATA(self, server, session, envelope):
        self.messages.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"


@pytest.fixture
def webhook(monkeypatch, isolated_environment):
    with LoopbackServer(WebhookHandler) as server:
        server.texts, server.status, server.request_count, server.release_event = [], 200, 0, threading.Event()
        server.release_event.set()
        monkeypatch.setenv("CITEWELL_ALERTS__WEBHOOK_URL", f"{server.origin}/hooks/{SECRET}")
        monkeypatch.setattr(alerts, "POLL_INTERVAL_SECONDS", 0.05)
        yield server


@pytest.fixture
def certificate_file(tmp_path):
    """A self-signed certificate for 127.0.0.1, followed by its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, file = serialization.Encoding.PEM, tmp_path / "certificate.pem"
    key_bytes = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + key_bytes)
    return file


@contextmanager
def run_smtp_server(certificate_file=None, security="starttls"):
    """Yield the mailbox and the settings. With a certificate, the server requires TLS and a password."""
    options, settings = {}, {"host": "127.0.0.1", "port": find_free_port(), "security": security}
    settings |= {"sender": "citewell@example.com", "recipients": ["curator@example.com"]}
    if certificate_file:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(certificate_file)
        options["authenticator"] = lambda *args: AuthResult(success=args[-1].password.decode() == SECRET, handled=False)
        if security == "tls":
            options |= {"ssl_context": context, "auth_require_tls": False}
        else:
            options |= {"tls_context": context, "require_starttls": True, "auth_required": True}
        settings |= {"username": "citewell", "password": SECRET}
    controller = Controller(mailbox := Mailbox(), hostname="127.0.0.1", port=settings["port"], **options)
    controller.start()
    try:
        yield mailbox, settings
    finally:
        controller.stop()


@pytest.fixture
def amended(citewell, documents_directory):
    """A workspace whose next sync stops one entry."""
    citewell.bank.add([SICK_LEAVE])
    replace_in_file(documents_directory / "규칙.md", "60일", "45일")
    return citewell


def sync_once(**settings):
    with Citewell(**settings) as instance:
        instance.sync()


def test_the_command_reports_stopped_answers_once_and_without_their_text(amended, webhook):
    assert run_cli("sync").returncode == 0
    sync_once()
    (text,) = webhook.texts
    assert "no longer served: 1. They cite: 규칙.md." in text
    assert not any(fragment in text for fragment in ("60일", "45일", "병가"))


def test_a_server_reports_each_event_once_and_retries(amended, webhook, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(alerts, "RETRY_SECONDS", 0.1)
    webhook.status = 503
    with Citewell() as server, server.watch(every=0.2):
        wait_until(lambda: webhook.request_count >= 3)
        webhook.status = 200
        wait_until(lambda: webhook.texts and not server.publisher.needs_calibration())
        calibration = server.calibration()
        for is_open in (True, False):
            record_gate_change(server.workspace, replace(calibration, open=is_open))
        wait_until(lambda: len(webhook.texts) == 2)
        server.alerter.send_alerts()
    assert [text.splitlines()[0] for text in webhook.texts] == [
        "Citewell: answers have stopped",
        "Citewell: the gate has closed",
    ]
    assert caplog.text.count("could not be sent by webhook, and is kept: HTTPError (503)") == 1
    assert SECRET not in caplog.text


def test_a_failed_sync_is_reported_once_until_a_sync_succeeds(citewell, documents_directory, webhook):
    for expected_count in (1, 2):
        moved = shutil.move(documents_directory, "moved")
        for _ in range(2):
            with pytest.raises(CitewellError):
                sync_once()
        shutil.move(moved, documents_directory)
        sync_once()
        assert ["cannot be read" in text for text in webhook.texts] == [True] * expected_count


@pytest.mark.parametrize("status", [302, 500])
def test_the_next_command_delivers_what_an_outage_left(amended, webhook, status):
    with run_smtp_server(security="none") as (mailbox, email):
        for webhook.status in (status, 200, 200):
            sync_once(alerts={"email": email})
    assert (len(webhook.texts), len(mailbox.messages)) == (1, 1)


def test_a_sync_does_not_wait_for_the_webhook(amended, webhook):
    webhook.release_event.clear()
    with Citewell() as instance:
        assert instance.sync().revised == 1
        wait_until(lambda: webhook.request_count)
        assert (instance.sync().revised, webhook.texts) == (0, [])
        webhook.release_event.set()


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_email_needs_a_trusted_certificate_and_is_translated(amended, certificate_file, monkeypatch, caplog, security):
    with run_smtp_server(certificate_file, security) as (mailbox, email):
        monkeypatch.setenv("CITEWELL_ALERTS__EMAIL__PASSWORD", email.pop("password"))
        settings = {"email": email, "language": "ko"}
        sync_once(alerts=settings)
        assert (mailbox.messages, "SSLCertVerificationError" in caplog.text) == ([], True)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate_file))
        sync_once(alerts=settings)
    ((recipients, message),) = mailbox.messages
    assert (recipients, message["Subject"]) == (["curator@example.com"], "Citewell: 답변이 중지되었습니다")
    assert "규칙.md" in message.get_content()


def test_email_is_not_sent_to_a_server_without_starttls(amended, caplog):
    with run_smtp_server() as (mailbox, email):
        sync_once(alerts={"email": email})
    assert (mailbox.messages, "SMTPNotSupportedError" in caplog.text) == ([], True)


def test_a_file_name_adds_no_header_mention_or_link(amended, documents_directory, webhook):
    (documents_directory / "규칙.md").rename(documents_directory / "<!channel> @here [a](b)\r\nBcc: x@example.com.md")
    with run_smtp_server(security="none") as (mailbox, email):
        sync_once(alerts={"email": email})
    (text,), ((recipients, message),) = webhook.texts, mailbox.messages
    assert "&lt;!channel&gt;" in text
    assert not any(fragment in text for fragment in ("<", "@here", "](", "\nBcc"))
    assert (recipients, message["Bcc"]) == (["curator@example.com"], None)


EMAIL = {"host": "mail.example.com", "sender": "a@example.com", "recipients": ["b@example.com"]}


@pytest.mark.parametrize(
    "settings",
    [
        {"webhook_url": f"http://example.com/{SECRET}"},
        {"webhook_url": f"https://example.com/{SECRET} x"},
        {"email": EMAIL | {"sender": "a@example.com\nBcc: c@example.com"}},
        {"email": EMAIL | {"recipients": []}},
        {"email": EMAIL | {"password": SECRET}},
        {"email": EMAIL | {"username": "a", "password": SECRET, "security": "none"}},
        {"language": "fr"},
    ],
)
def test_invalid_settings_are_refused_without_their_secrets(settings):
    with pytest.raises(CitewellError, match="Invalid settings: alerts") as error:
        load_settings(alerts=settings)
    assert SECRET not in str(error.value)
