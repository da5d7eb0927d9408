"""Shared fixtures, and the hooks that classify and schedule tests."""

import os
from functools import cache

import httpx
import pytest
from hypothesis import settings
from servers import run_opensearch, run_redis
from stand_in import FakeChatServer
from support import EXAMPLES, HANDBOOK, ROOT, RULES

from citewell import Citewell
from citewell.models import local
from citewell.models.store import PINNED_REVISIONS

# A test that depends on one of these loads a model, or starts a server or a browser.
INTEGRATION_FIXTURES = {"browser", "citewell", "example_home", "chat_server", "opensearch", "redis"}
# These tests may request the servers at run time, which collection cannot see.
INDEX_TESTS_DIRECTORY = ROOT / "tests/index"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before `-m` and xdist read the marks
def pytest_collection_modifyitems(items):
    for item in items:
        if INTEGRATION_FIXTURES.intersection(item.fixturenames) or has_module_fixture(item):
            item.add_marker(pytest.mark.integration)
        item.add_marker(pytest.mark.xdist_group(get_worker_group(item)))


def has_module_fixture(item):
    """A fixture is shared by a module only when it is expensive, such as a running server."""
    return any(definitions[-1].scope == "module" for definitions in item._fixtureinfo.name2fixturedefs.values())


def get_worker_group(item):
    """A group runs serially on one worker, so its fixtures are built once and a killed server affects no other test."""
    if {"opensearch", "redis"}.intersection(item.fixturenames) or item.path.is_relative_to(INDEX_TESTS_DIRECTORY):
        return "servers"
    if "example_home" in item.fixturenames:
        return "example"
    return f"{item.path.parent.name}.{item.path.stem}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return reject_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return reject_skip_in_ci((yield))


def reject_skip_in_ci(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"No test may be skipped while CI is set: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def shared_default_models():
    """Load each default model once a process. An encoder keeps no state between calls."""
    encoder_class, cached_encoder_class = local.Encoder, cache(local.Encoder)

    def open_encoder(name, role, store, provider):
        factory = cached_encoder_class if name in PINNED_REVISIONS else encoder_class
        return factory(name, role, store.absolute(), provider)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(local, "Encoder", open_encoder)
        yield


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """Hide the user's settings and state. Only the model store is shared."""
    for name in [name for name in os.environ if name.startswith("CITEWELL_") and name != "CITEWELL_MODEL_STORE"]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def documents_directory(tmp_path):
    directory = tmp_path / "documents"
    directory.mkdir()
    (directory / "규칙.md").write_text(RULES, "utf-8")
    (directory / "handbook.md").write_text(HANDBOOK, "utf-8")
    return directory


@pytest.fixture
def citewell(documents_directory):
    with Citewell() as instance:
        instance.sync(documents_directory)
        yield instance


@pytest.fixture(scope="session")
def example_home(tmp_path_factory):
    """The example workspace, synced and calibrated once. Tests copy it."""
    home = tmp_path_factory.mktemp("example")
    with Citewell(home=home) as instance:
        instance.sync(EXAMPLES / "handbook")
        for report in (
            instance.bank.import_file(EXAMPLES / "bank.jsonl"),
            instance.golden.import_file(EXAMPLES / "golden.jsonl"),
        ):
            assert report.refused + report.notes == []
    return home


@pytest.fixture
def chat_server():
    with FakeChatServer() as server:
        yield server


@pytest.fixture
def citewell_with_writer(citewell, chat_server):
    """The synced workspace, with the fake chat server as its writer."""
    with Citewell(writer=chat_server.get_settings()) as instance:
        yield instance


@pytest.fixture(scope="session")
def opensearch():
    with run_opensearch() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    with run_redis() as server:
        yield server


@pytest.fixture
def server_backend(opensearch, redis, isolated_environment, monkeypatch):
    """Make every Citewell that the test opens use OpenSearch and Redis."""
    monkeypatch.setenv("CITEWELL_INDEX_URL", opensearch.url)
    monkeypatch.setenv("CITEWELL_REDIS_URL", redis.url)
    yield
    httpx.delete(f"{opensearch.url}/citewell-*", timeout=60).raise_for_status()
