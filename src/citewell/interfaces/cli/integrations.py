"""The commands that run until they are stopped: `serve`, `mcp` and `slack`."""

import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from citewell.core.errors import CitewellError
from citewell.interfaces.cli.common import DirectoryArgument, open_citewell
from citewell.interfaces.cli.curation import format_import_report
from citewell.interfaces.cli.documents import format_sync_report

if TYPE_CHECKING:
    from citewell.answer.client import ScopedClient
    from citewell.app import Citewell, Service
    from citewell.core.access import Asker
    from citewell.core.settings import Settings

logger = logging.getLogger(__name__)

IDLE_SLEEP_SECONDS = 3600

ReplicaFlag = Annotated[bool, typer.Option("--replica", help="Answer from the shared index and Redis; keep nothing.")]

app = typer.Typer()


@app.command("serve")
def serve_http(
    directory: DirectoryArgument = None,
    host: Annotated[str, typer.Option(help="Any address but loopback needs sign-in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    bank: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, dir_okay=False, help="Import these entries if there are none yet."),
    ] = None,
    golden: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", exists=True, dir_okay=False, help="Import these golden rows if there are none yet."
        ),
    ] = None,
    replica: ReplicaFlag = False,
    slack: Annotated[bool, typer.Option("--slack", help="Run the Slack bot too.")] = False,
) -> None:
    """Serve the chat page, the console and the APIs, and keep up with the directory."""
    if replica and (bank or golden):
        raise CitewellError("--bank and --golden cannot be used with --replica, which has no workspace to import into")

    from citewell.interfaces.web.callers import Authenticator, is_loopback
    from citewell.interfaces.web.server import create_http_server, create_listener, format_listener_url

    with _open_service(replica) as service, ExitStack() as stack:
        is_exposed = not is_loopback(host)
        Authenticator(service, is_exposed).check_settings()
        bot = create_slack_bot(service.settings, lambda asker: service.desk(asker, "slack")) if slack else nullcontext()
        listener = stack.enter_context(create_listener(host, port))
        with ThreadPoolExecutor(1) as pool:  # the import overlaps the loading of the models
            pool.submit(import_module, "citewell.interfaces.web.api")
            stack.enter_context(_run_service(service, directory, bank, golden))
        from citewell.interfaces.web.api import create_app

        stack.enter_context(bot)
        web_app = create_app(service, is_exposed=is_exposed)
        gc.freeze()  # otherwise every full collection traverses all that start-up loaded
        print(f"Citewell is at {format_listener_url(listener)}", flush=True)
        create_http_server(web_app).run([listener])


@app.command("mcp")
def serve_mcp(
    directory: Annotated[
        Path,
        typer.Option(
            "--directory",
            metavar="DIRECTORY",
            exists=True,
            file_okay=False,
            help="Where citewell.toml and the workspace are.",
        ),
    ] = Path(),
    group: Annotated[
        list[str] | None, typer.Option(help="Read only what this group may. Repeat for more. By default, read all.")
    ] = None,
) -> None:
    """Serve MCP tools on standard input and output, and keep up with the synced directory."""
    from citewell.core.access import OWNER, Asker
    from citewell.interfaces.mcp import create_server

    os.chdir(directory)  # an MCP client starts its servers in an arbitrary working directory
    with _open_service(is_replica=False) as service:
        _require_synced_directory(service)
        client = service.desk(Asker("stdio:", frozenset(group)) if group else OWNER)
        with _run_service(service):
            # The SDK's read of standard input cannot be interrupted, so it runs off the thread that handles signals.
            server_thread = threading.Thread(target=create_server(lambda _: client).run, daemon=True)
            server_thread.start()
            server_thread.join()


@app.command("slack")
def serve_slack(replica: ReplicaFlag = False) -> None:
    """Answer in Slack, and keep up with the synced directory."""
    with _open_service(replica) as service:
        bot = create_slack_bot(service.settings, service.desk)
        _require_synced_directory(service)
        with _run_service(service), bot:
            while True:
                time.sleep(IDLE_SLEEP_SECONDS)  # on Windows, Ctrl+C interrupts a sleep but not `Event.wait`


def create_slack_bot(settings: Settings, get_client: Callable[[Asker], ScopedClient]) -> AbstractContextManager[None]:
    """Validate the settings now. The bot connects when the returned context is entered."""
    if not settings.slack:
        raise CitewellError("Set bot_token and app_token under [slack] in citewell.toml")
    try:
        from citewell.interfaces.slack.connection import connect_bot
    except ModuleNotFoundError as error:
        raise CitewellError("The Slack bot needs the `slack` extra: pip install '.[slack]'") from error
    from citewell.interfaces.slack.bot import Bot

    access = settings.access
    server_url = access.oidc.public_url if access.oidc else None
    return connect_bot(settings.slack, Bot(get_client, settings.slack.groups, access.requests_per_minute, server_url))


@contextmanager
def _open_service(is_replica: bool) -> Iterator[Service]:
    """Ctrl+C and SIGTERM both end the block and close the service."""
    from citewell.app import Replica

    _configure_logging()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Replica() if is_replica else open_citewell() as service:
        yield service
    logger.info("Stopped")


@contextmanager
def _run_service(
    service: Service, directory: Path | None = None, bank_file: Path | None = None, golden_file: Path | None = None
) -> Iterator[None]:
    """Load the models. The node that owns the workspace also syncs, imports the files and watches the directory."""
    from citewell.app import Replica

    if isinstance(service, Replica):
        if directory:
            raise CitewellError("A replica reads no directory; the node that owns the workspace does")
        service.warm_up()
        yield
        return
    with service.run_service(directory) as report:
        if report:
            logger.info(format_sync_report(report))
        _import_initial_rows(service, bank_file, golden_file)
        yield


def _import_initial_rows(citewell: Citewell, bank_file: Path | None, golden_file: Path | None) -> None:
    """Import only into an empty table, so that a restart never overwrites a curator's edits."""
    for file, table, import_file, row_kind in (
        (bank_file, citewell.workspace.entries, citewell.bank.import_file, "entries"),
        (golden_file, citewell.workspace.golden, citewell.golden.import_file, "golden rows"),
    ):
        if not file:
            continue
        if row_count := len(table.get_versions()):
            logger.info("Skipped %s: the workspace already has %d %s", file, row_count, row_kind)
        else:
            report = import_file(file)
            level = logging.WARNING if report.refused else logging.INFO
            logger.log(level, "Imported %s: %s", file, format_import_report(report))


def _require_synced_directory(service: Service) -> None:
    """`run_service` would start an empty workspace, and `mcp` and `slack` have no console to upload to."""
    from citewell.app import Citewell

    if isinstance(service, Citewell) and not service.workspace.metadata.directory:
        raise CitewellError(f"No directory has been synced to {service.settings.home}; run `citewell sync DIRECTORY`")


def _configure_logging() -> None:
    """Log to standard error: plain text on a terminal, and JSON lines otherwise."""
    from pythonjsonlogger.json import JsonFormatter

    handler = logging.StreamHandler()
    if not sys.stderr.isatty():
        field_names = {"levelname": "level", "name": "logger"}
        formatter = JsonFormatter(["levelname", "name", "message"], rename_fields=field_names, timestamp="time")
        handler.setFormatter(formatter)
    logging.getLogger("citewell").handlers.clear()
    logging.basicConfig(handlers=[handler], format="%(message)s", force=True)
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # otherwise an outage logs every retry of every request
    logging.captureWarnings(True)
