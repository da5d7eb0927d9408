"""Connects the loop and the article pipeline to the workspace, the configured models and an article's sources."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from citewell.core.errors import CitewellError, UnreadableError
from citewell.core.records import Provision
from citewell.core.settings import LanguageModelSettings, Settings
from citewell.corpus.graph.repository import GraphRepository
from citewell.corpus.workspace import Workspace
from citewell.llm.client import LanguageModelClient, create_client
from citewell.readers.documents import check_file_type, parse_documents
from citewell.refine.checks import FactChecker
from citewell.refine.files import refine_file
from citewell.refine.loop import DEFAULT_ROUNDS, validate_max_rounds
from citewell.refine.pipeline import ArticlePipeline, ArticleRequest, ArticleSource, Piece
from citewell.refine.roles import DEFAULT_RUBRIC, Roles
from citewell.refine.runs import Run, RunRepository
from citewell.sources.directory import read_file
from citewell.text.normalization import MAX_QUESTION_CHARS, extract_alphanumerics
from citewell.verification.verifier import Verifier

DEFAULT_COMMANDS = {"scorer": "codex", "reviser": "claude"}
DEFAULT_TIMEOUT_SECONDS = 600  # a long draft takes longer to generate than an answer
MAX_SOURCE_CHARS = 200_000
MAX_SEARCHED_PARAGRAPHS = 20
PROVISIONS_PER_BRIEF, PROVISIONS_PER_PARAGRAPH = 8, 3


class Authoring:
    def __init__(self, settings: Settings, workspace: Workspace) -> None:
        self._settings, self._workspace = settings, workspace
        self.runs = RunRepository(workspace.open_table("runs", Run))
        self._pieces = workspace.open_table("pieces", Piece)

    def refine_file(
        self, file: Path, max_rounds: int = DEFAULT_ROUNDS, rubric: str = DEFAULT_RUBRIC
    ) -> tuple[Run, str | None]:
        """Return the final state of the run and, if it was aborted, the reason."""
        return refine_file(file, replace(self._create_roles(), rubric=rubric), self.runs, max_rounds)

    def write_article(self, request: ArticleRequest) -> Piece:
        validate_max_rounds(request.max_rounds)
        source_texts = [source.text for source in request.sources]
        if sum(map(len, source_texts)) > MAX_SOURCE_CHARS:
            raise CitewellError(
                f"The sources have more than {MAX_SOURCE_CHARS:,} characters; sync them and use --corpus"
            )
        roles, fact_checker = self._create_roles(), None
        if source_texts:
            judge = create_client("judge", self._settings.judge) if self._settings.judge else roles.scorer
            verifier = Verifier(judge, self._settings.min_score)
            fact_checker = FactChecker(judge=judge, verifier=verifier, sources=source_texts)
        piece = ArticlePipeline(request, roles, self.runs, fact_checker).write_article()
        if piece.published:
            self._pieces.put(str(piece.file), piece)
        return piece

    def list_outdated_files(self) -> list[Path]:
        """List the published pieces whose sources have been revised since."""
        return [
            piece.file
            for piece in self._pieces.list_all()
            if piece.file.exists() and not self._workspace.are_current(piece.pins)
        ]

    def _create_roles(self) -> Roles:
        settings = self._settings
        return Roles(
            scorer=_create_role_client("scorer", settings.scorer or settings.judge or settings.writer),
            reviser=_create_role_client("reviser", settings.reviser or settings.writer),
        )


def read_file_source(file: Path) -> ArticleSource:
    try:
        check_file_type(file.name)
        ((_, document),) = parse_documents([(file.name, read_file(file)[0])])
        if isinstance(document, UnreadableError):
            raise document
    except UnreadableError as error:
        raise CitewellError(f"{file} cannot be a source: {error}") from error
    text = "\n".join(f"{section.title}\n{section.text}" for section in document.sections)
    return ArticleSource(name=file.name, text=text)


def search_corpus_sources(
    topic: str, search: Callable[[str, int], list[Provision]], graph: GraphRepository
) -> list[ArticleSource]:
    """Return the best provisions for a brief, or for each paragraph of a draft. `search` takes a query and a limit."""
    paragraphs = [paragraph for paragraph in topic.split("\n\n") if extract_alphanumerics(paragraph)]
    queries = [paragraph[:MAX_QUESTION_CHARS] for paragraph in paragraphs[:MAX_SEARCHED_PARAGRAPHS]]
    limit = PROVISIONS_PER_BRIEF if len(queries) == 1 else PROVISIONS_PER_PARAGRAPH
    provisions = dict.fromkeys(provision for query in queries for provision in search(query, limit))
    if not provisions:
        raise CitewellError("The synced documents have nothing to write from")
    return [_create_provision_source(provision, graph) for provision in provisions]


def _create_provision_source(provision: Provision, graph: GraphRepository) -> ArticleSource:
    return ArticleSource(
        name=f"{provision.document} {provision.provision}",
        text=f"{provision.title}\n{provision.text}",
        pin=graph.create_pin(provision),
    )


def _create_role_client(role: str, model_settings: LanguageModelSettings | None) -> LanguageModelClient:
    if not model_settings and not shutil.which(DEFAULT_COMMANDS[role]):
        raise CitewellError(f"There is no {role}: give --{role} COMMAND, or set `{role}` in citewell.toml")
    model_settings = model_settings or LanguageModelSettings(command=DEFAULT_COMMANDS[role])
    if "timeout" not in model_settings.model_fields_set:
        model_settings = model_settings.model_copy(update={"timeout": DEFAULT_TIMEOUT_SECONDS})
    return create_client(role, model_settings)
