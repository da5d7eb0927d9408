"""The real slack-bolt, over a WebSocket to a stand-in."""

import os
import re
import subprocess

import pytest
from company import open_company
from hypothesis import given
from hypothesis import strategies as st
from slack_stand_in import run_slack_server
from support import COMMAND

from citewell.core.errors import BusyError, CitewellError
from citewell.core.settings import load_settings
from citewell.interfaces.cli.integrations import create_slack_bot
from citewell.interfaces.slack.bot import Bot, strip_markup

pytestmark = pytest.mark.integration

MARKUP = "Badges must be worn. <!channel> <@U2> <https://a.example|sign in> @here & more"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    root = tmp_path_factory.mktemp("company")
    (root / "documents").mkdir()
    (root / "documents/badges.txt").write_text(MARKUP)
    with open_company(root) as instance:
        yield instance


@pytest.fixture(scope="module")
def slack(service):
    with run_slack_server() as workspace, create_slack_bot(load_settings(slack=workspace.get_settings()), service.desk):
        yield workspace


def test_it_answers_in_the_thread_and_follows_up_there(slack, service):
    event = slack.build_event("출장 숙박비는 얼마인가요?")
    reply = slack.get_reply(event)
    assert (reply["channel"], reply["thread_ts"], "제3조" in reply["text"]) == ("C1", event["ts"], True)
    assert slack.get_reply(slack.build_event("그럼 사원은?", thread_ts=event["ts"]))["thread_ts"] == event["ts"]
    assert service.log.list_questions()[-1].resolved == "출장 숙박비는 얼마인가요? 그럼 사원은?"


def test_a_documents_markup_stays_text(slack):
    reply = slack.get_reply(slack.build_event("Must badges be worn?"))
    assert "&lt;!channel&gt; &lt;@U2&gt; &lt;https://a.example|sign in&gt; @here &amp; more" in reply["text"]
    assert not any(reply[name] for name in ("mrkdwn", "link_names", "unfurl_links", "unfurl_media"))


def test_only_a_persons_new_question_is_answered(service):
    with run_slack_server() as slack:
        with create_slack_bot(load_settings(slack=slack.get_settings()), service.desk):
            event = slack.build_event("병가는 며칠인가요?")
            for retry in range(3):
                slack.send(event, retry)
            slack.send(slack.build_event("leave", direct=True, bot_id="B2"))
            slack.send(slack.build_event("leave", direct=True, subtype="message_changed"))
            slack.send(slack.build_event("leave", type="message", channel_type="channel"))
        assert slack.posted_messages.qsize() == 1


def test_another_organisation_is_told_nothing(slack):
    assert "60" not in slack.get_reply(slack.build_event("병가는 며칠인가요?"), is_ext_shared_channel=True)["text"]


@pytest.mark.parametrize(("text", "reply"), [("", "Ask me"), ("a " * 1001, "the limit is")], ids=["empty", "long"])
def test_what_is_no_question_gets_a_reason(slack, text, reply):
    assert reply in slack.get_reply(slack.build_event(text))["text"]


def test_when_busy_or_asked_too_often_it_says_to_wait(slack, service):
    def raise_busy(_):
        raise BusyError("Too many")

    def get_reply_texts(bot):
        return [
            bot.build_response({"event": slack.build_event("How soon are receipts due?")})["text"] for _ in range(2)
        ]

    assert ["in a moment" in text for text in get_reply_texts(Bot(service.desk, {}, 1))] == [False, True]
    assert all("in a moment" in text for text in get_reply_texts(Bot(raise_busy, {}, 60)))


@pytest.mark.parametrize("token", ["bot_token", "app_token"])
def test_a_wrong_token_is_named(slack, service, token):
    bot = create_slack_bot(load_settings(slack=slack.get_settings(**{token: "wrong"})), service.desk)
    with pytest.raises(CitewellError, match=f"{token}: invalid_auth"), bot:
        pass


@given(st.text("<>&@|;altmp 가"))
def test_the_question_is_read_as_it_was_typed(typed):
    escaped = re.sub("[&<>]", lambda match: {"&": "&amp;", "<": "&lt;", ">": "&gt;"}[match[0]], typed)
    assert strip_markup(f"<@UBOT> <#C1|hr> {escaped}") == f"hr {typed}".strip()


def test_the_slack_command_answers_until_it_is_stopped(service):
    with run_slack_server() as slack:
        overrides = {f"CITEWELL_SLACK__{name.upper()}": value for name, value in slack.get_settings().items()}
        environment = os.environ | overrides | {"CITEWELL_HOME": str(service.settings.home)}
        with subprocess.Popen([COMMAND, "slack"], env=environment) as bot:
            try:
                assert "60일" in slack.get_reply(slack.build_event("병가는 며칠인가요?", direct=True))["text"]
            finally:
                bot.terminate()
    assert bot.returncode == 0
