"""The Socket Mode connection. It is outbound, so the bot needs no public address."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

from slack_bolt import App
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry import RateLimitErrorRetryHandler

from citewell.core.errors import CitewellError
from citewell.core.settings import SlackSettings
from citewell.interfaces.slack.bot import Bot

logger = logging.getLogger(__name__)

MAX_WORKER_THREADS = 256  # more than may be searching or writing, so that fast replies do not queue behind those


@contextmanager
def connect_bot(settings: SlackSettings, bot: Bot) -> Iterator[None]:
    """Answer events inside the block. On exit, stop receiving events and finish the pending replies."""
    client = WebClient(settings.bot_token.get_secret_value(), settings.api_url)
    client.retry_handlers.append(RateLimitErrorRetryHandler(max_retry_count=3))

    def handle_event(body: dict[str, Any]) -> None:  # Bolt injects arguments by parameter name
        if response := bot.build_response(body):
            client.chat_postMessage(**response)

    with _convert_slack_errors("bot_token"):
        client.auth_test()
    with ThreadPoolExecutor(MAX_WORKER_THREADS) as executor:
        app = App(client=client, listener_executor=executor)
        for event_type in ("app_mention", "message"):
            app.event(event_type)(handle_event)
        with closing(SocketModeHandler(app, settings.app_token.get_secret_value())) as handler:
            with _convert_slack_errors("app_token"):
                handler.client.connect()
            logger.info("Answering in Slack")
            yield


@contextmanager
def _convert_slack_errors(token_setting: str) -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        raise CitewellError(f"Slack refused the {token_setting}: {error.response['error']}") from None
    except OSError as error:
        raise CitewellError(f"Slack cannot be reached: {error}") from error
