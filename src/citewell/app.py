"""`Citewell` and `Replica`: the only module that chooses the parts and wires them together."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from citewell.admin.alerts import Alerter
from citewell.admin.bundles import Bundles
from citewell.admin.keys import Keys
from citewell.admin.models import Models
from citewell.admin.status import Monitor
from citewell.answer.cache import MemoryCache
from citewell.answer.client import ScopedClient
from citewell.answer.history import History
from citewell.answer.log import SqliteQuestionLog
from citewell.answer.pipeline import AnswerPipeline
from citewell.answer.registry import ModelRegistry
from citewell.core.access import OWNER, Asker
from citewell.core.concurrency import PeriodicTask
from citewell.core.errors import CitewellError
from citewell.core.settings import Settings, load_settings
from citewell.corpus.workspace import Workspace
from citewell.curation.bank import AnswerBank
from citewell.curation.console import Curation
from citewell.curation.documents import Documents
from citewell.curation.evaluation import Evaluation, evaluate_golden_rows
from citewell.curation.generation.run import GenerationReport, generate_bank
from citewell.curation.labels import GoldenSet
from citewell.curation.review import Review
from citewell.index.calibration import Calibration
from citewell.index.embedded import EmbeddedIndex
from citewell.index.store import SnapshotStore
from citewell.publish.calibrator import compare_calibrations, get_calibration
from citewell.publish.publisher import Publisher
from citewell.publish.sync import Synchronizer, SyncReport
from citewell.publish.watcher import RESCAN_INTERVAL_SECONDS, watch_directory
from citewell.text.tokens import tokenize

if TYPE_CHECKING:
    from citewell.answer.redis import RedisConnection
    from citewell.index.cluster.index import ClusterIndex

logger = logging.getLogger(__name__)

MAINTENANCE_INTERVAL_SECONDS = 2.0
WARM_UP_QUESTIONS = ("휴가", "leave")


class Citewell:
    """The node that owns the workspace. Keyword arguments override the settings.

    It is thread-safe, and loads its models on first use. Its own `ask`, `search` and so on read every document.
    """

    def __init__(self, **overrides: Any) -> None:
        self.settings = settings = load_settings(**overrides)
        self.workspace = workspace = Workspace(settings.home)
        namespace = settings.namespace or workspace.get_namespace()
        backend = (
            _connect_cluster(settings, namespace) if settings.index_url else EmbeddedIndex(settings.home / "index")
        )
        redis = _connect_redis(settings, namespace) if settings.redis_url else None
        self.log = log = SqliteQuestionLog(
            settings.home / "questions.db", settings.log_days, redis.drain_log if redis else None
        )
        registry = ModelRegistry(settings)

        self.publisher = publisher = Publisher(settings, workspace, SnapshotStore(backend), registry)
        cache, question_log = (redis.create_cache(), redis.create_log(log)) if redis else (MemoryCache(), log)
        history = History(workspace, registry)
        self.pipeline = pipeline = AnswerPipeline(settings, publisher, registry, cache, question_log, history)
        self.synchronizer = Synchronizer(settings, partial(load_settings, **overrides), workspace, publisher)
        self.synchronizer.apply_path_rules(settings.access.paths)
        pipeline.readiness_checks.append(self.synchronizer.check_published)
        self.alerter = Alerter(settings, workspace, publisher.failures)

        self.documents = Documents(workspace)
        self.bank = AnswerBank(workspace, publisher, pipeline)
        self.golden = GoldenSet(workspace, publisher)
        self.keys = Keys(settings, workspace, publisher)
        self.models = Models(workspace, publisher, pipeline)
        self.bundles = Bundles(settings, workspace, publisher, pipeline, log)
        self.monitor = Monitor(settings, workspace, publisher, self.synchronizer, log, self.models)
        review = Review(workspace, pipeline, log)
        self.curation = Curation(settings, workspace, publisher, self.synchronizer, pipeline, log, review)

        client = self.desk(OWNER)
        self.ask, self.replies, self.search, self.changes = client.ask, client.replies, client.search, client.changes
        self.provision, self.verify, self.rate = client.provision, client.verify, client.rate
        self.show, self.status = self.documents.list_provisions, self.monitor.get_status
        self.sample, self.candidates = review.sample_questions, review.list_candidates

    def desk(self, asker: Asker, interface: str | None = None) -> ScopedClient:
        """Return a client that reads only what the path rules give `asker`."""
        return ScopedClient(self.pipeline, asker, interface)

    def sync(self, folder: str | PathLike[str] | None = None, *, reindex: bool = False) -> SyncReport:
        """Make `folder`, by default the directory synced last, the whole corpus."""
        with self.alerter.send_afterwards():
            return self.synchronizer.sync_directory(_resolve_path(folder) if folder else None, reindex=reindex)

    @contextmanager
    def watch(self, every: float = RESCAN_INTERVAL_SECONDS) -> Iterator[None]:
        """Inside the block, sync when a file is saved, and at an interval of `every` seconds."""
        with (
            self.publisher.run_in_background(),
            self.alerter.run_in_background(),
            watch_directory(self.synchronizer, self.settings.home, every),
        ):
            yield

    @contextmanager
    def run_service(self, directory: str | PathLike[str] | None = None) -> Iterator[SyncReport | None]:
        """Sync, load the models and keep up with changes. Calibration runs in the background."""
        metadata = self.workspace.metadata
        if not directory and not metadata.directory:  # the console uploads into it
            (directory := self.settings.home / "documents").mkdir(exist_ok=True)
        with ExitStack() as stack:
            stack.enter_context(self.publisher.run_in_background(defer_calibration=True))
            with _load_analyzer_in_background():
                try:
                    report = self.sync(directory)
                except CitewellError as error:
                    # If a share is down at start-up, what was read from it is still served.
                    if not metadata.unreadable_since or (directory and _resolve_path(directory) != metadata.directory):
                        raise
                    logger.warning("%s", error)
                    report = None
                self.warm_up()
            stack.enter_context(watch_directory(self.synchronizer, self.settings.home, RESCAN_INTERVAL_SECONDS))
            stack.enter_context(self.alerter.run_in_background())
            for function in (self.synchronizer.reload_path_rules, self.log.flush, self.pipeline.check_ready):
                stack.enter_context(PeriodicTask(function.__name__, function, MAINTENANCE_INTERVAL_SECONDS))
            yield report

    def warm_up(self) -> None:
        """Load now what the first question would wait for."""
        _warm_up(self.pipeline)

    def generate(self, max_calls: int | None = None, *, afresh: bool = False) -> GenerationReport:
        """Write verified entries until more rounds would add little. `afresh` forgets what earlier runs tried."""
        return generate_bank(self.settings, self.workspace, self.publisher, self.pipeline, self.log, max_calls, afresh)

    def calibration(self) -> Calibration:
        return get_calibration(self.pipeline.get_snapshot())

    def calibrate(self) -> Calibration:
        self.pipeline.get_snapshot()
        self.publisher.calibrate(force=True)
        return self.calibration()

    def check_calibration(self, kept: Calibration | None = None) -> list[str]:
        """List how a fresh calibration would differ from `kept`, by default the one in use."""
        fresh = self.publisher.compute_calibration().calibration
        return list(compare_calibrations(kept or self.calibration(), fresh))

    def evaluate(self, min_recall: float = 0.8) -> Evaluation:
        return evaluate_golden_rows(self.workspace.list_valid_golden_rows(), self.pipeline, min_recall)

    def close(self) -> None:
        self.alerter.close()
        self.synchronizer.close()
        self.publisher.close()
        self.workspace.close()
        self.pipeline.log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Replica:
    """A stateless node that answers from the index server and Redis."""

    def __init__(self, **overrides: Any) -> None:
        self.settings = settings = load_settings(**overrides)
        if not (settings.index_url and settings.redis_url):
            raise CitewellError("A replica needs both index_url and redis_url")
        backend = _connect_cluster(settings, settings.namespace)
        redis = _connect_redis(settings, backend.namespace)
        store, registry = SnapshotStore(backend), ModelRegistry(settings)
        self.pipeline = AnswerPipeline(settings, store, registry, redis.create_cache(), redis.create_log(None))

        client = self.desk(OWNER)
        self.ask, self.replies, self.search, self.changes = client.ask, client.replies, client.search, client.changes
        self.provision, self.verify, self.rate = client.provision, client.verify, client.rate

    def desk(self, asker: Asker, interface: str | None = None) -> ScopedClient:
        """Return a client that reads only what the path rules give `asker`."""
        return ScopedClient(self.pipeline, asker, interface)

    def warm_up(self) -> None:
        """Load now what the first question would wait for."""
        _warm_up(self.pipeline)

    def close(self) -> None:
        self.pipeline.log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


type Service = Citewell | Replica


def _warm_up(pipeline: AnswerPipeline) -> None:
    with _load_analyzer_in_background():
        for question in WARM_UP_QUESTIONS:
            pipeline.search(question, OWNER, 1)


@contextmanager
def _load_analyzer_in_background() -> Iterator[None]:
    """The Korean analyser and the models each take seconds to load, so they load in parallel."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(tokenize, WARM_UP_QUESTIONS[0])
        yield


def _connect_cluster(settings: Settings, namespace: str | None) -> ClusterIndex:
    """Without `namespace`, use the only one that the server has."""
    from citewell.index.cluster.client import ClusterClient
    from citewell.index.cluster.index import ClusterIndex, find_only_namespace

    assert settings.index_url
    key = settings.index_key.get_secret_value() if settings.index_key else None
    client = ClusterClient(settings.index_url.get_secret_value(), key, settings.index_ca)
    return ClusterIndex(client, namespace or find_only_namespace(client))


def _connect_redis(settings: Settings, namespace: str) -> RedisConnection:
    try:
        from citewell.answer.redis import RedisConnection
    except ModuleNotFoundError as error:
        raise CitewellError("redis_url needs the `scale` extra: pip install '.[scale]'") from error

    assert settings.redis_url
    return RedisConnection(settings.redis_url.get_secret_value(), namespace)


def _resolve_path(path: str | PathLike[str]) -> Path:
    return Path(path).expanduser().absolute()
