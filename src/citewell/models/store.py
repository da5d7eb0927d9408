"""The model store: a model is downloaded and prepared once, and then opens with no network."""

import hashlib
import json
import logging
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self

from filelock import FileLock

from citewell.core.errors import CitewellError
from citewell.core.settings import DEFAULT_EMBEDDER, DEFAULT_RERANKER

type Role = Literal["embedder", "reranker"]

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1  # increment it when the prepared files change
CPU_PROVIDER = "CPUExecutionProvider"
MAX_WINDOW_TOKENS = 512
# The default relevance floor was fitted on these commits' safetensors.
PINNED_REVISIONS = {
    DEFAULT_EMBEDDER: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    DEFAULT_RERANKER: "1427fd652930e4ba29e8149678df786c240d8825",
}

TOKENIZER_FILE = "tokenizer.json"
CARD_FILE = "card.json"
INT8_ONNX_FILE = "onnx/model_quantized.onnx"
FLOAT_ONNX_FILES = ("onnx/model.onnx", "model.onnx")
SAFETENSORS_FILE = "model.safetensors"
MODEL_CONFIG_FILE = "config.json"
MODULES_FILE = "modules.json"
POOLING_FILE = "1_Pooling/config.json"
PROMPTS_FILE = "config_sentence_transformers.json"
WINDOW_FILE = "sentence_bert_config.json"
METADATA_FILES = (TOKENIZER_FILE, MODEL_CONFIG_FILE, MODULES_FILE, POOLING_FILE, PROMPTS_FILE, WINDOW_FILE)

POOLING_MODES = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max", "lasttoken": "lasttoken"}


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    """How to run a prepared model. It is stored as `card.json`."""

    graph: str  # the ONNX file's name
    window: int  # in tokens
    pooling: str
    query_prefix: str
    passage_prefix: str
    fingerprint: str


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    name: str  # a hub repository or a local directory
    role: Role
    int8: bool

    @classmethod
    def for_provider(cls, provider: str, name: str, role: Role) -> Self:
        """Only the CPU has kernels for the int8 graphs; any other provider would fall back to it."""
        return cls(name=name, role=role, int8=provider == CPU_PROVIDER)

    def get_directory(self, store: Path, source_files: Iterable[Path] = ()) -> Path:
        """A local model's `source_files` are part of the name, so that it is prepared again when they change."""
        file_stats = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in source_files]
        digest = hashlib.sha256(repr((FORMAT_VERSION, self.name, self.role, file_stats)).encode()).hexdigest()[:12]
        return store / f"{Path(self.name).name}-{digest}{'' if self.int8 else '-float'}"


def prepare_model(spec: ModelSpec, store: Path) -> tuple[Path, ModelCard]:
    """Return the model's directory in `store` and its card. The first call downloads and converts the model."""
    source = Path(spec.name).expanduser()
    source_files = sorted(file for file in source.rglob("*") if file.is_file()) if source.is_dir() else []
    directory = spec.get_directory(store, source_files)
    if not directory.exists():
        with open_staging_directory(store) as staging_directory:
            if not directory.exists():  # another thread or process may have held the lock
                download_directory = store / f"{directory.name}.download"
                try:
                    source = source if source.is_dir() else _download_source(spec, download_directory)
                    _build_model(spec, source, staging_directory / "model")
                except (CitewellError, OSError, ValueError) as error:
                    raise CitewellError(f"The {spec.role} {spec.name} cannot be used: {error}") from error
                (staging_directory / "model").rename(directory)
                shutil.rmtree(download_directory, ignore_errors=True)
    return directory, ModelCard(**_read_json(directory / CARD_FILE))


@contextmanager
def open_staging_directory(store: Path) -> Iterator[Path]:
    """Lock `store` and yield a temporary directory in it, from which a model is added by an atomic rename."""
    store.mkdir(parents=True, exist_ok=True)
    with FileLock(store / "lock"), TemporaryDirectory(dir=store) as directory:
        yield Path(directory)


def get_default_prefixes(name: str) -> tuple[str, str]:
    """Return the query and passage prefixes. E5 states them only in its README."""
    return ("query: ", "passage: ") if re.search(r"\be5-(small|base|large)", name) else ("", "")


def _download_source(spec: ModelSpec, directory: Path) -> Path:
    from citewell.models.download import download_model

    return download_model(spec.name, PINNED_REVISIONS.get(spec.name), partial(_select_files, spec), directory)


def _select_files(spec: ModelSpec, file_names: Collection[str]) -> list[str]:
    """Select the metadata, one weights file, and its external data such as `model.onnx_data`."""
    weights_pattern = re.compile(re.escape(_select_weights_file(spec, file_names)) + r"[\w.-]*")
    return [name for name in file_names if name in METADATA_FILES or weights_pattern.fullmatch(name)]


def _select_weights_file(spec: ModelSpec, file_names: Collection[str]) -> str:
    if spec.name in PINNED_REVISIONS:
        candidates = [SAFETENSORS_FILE]
    else:
        candidates = [*([INT8_ONNX_FILE] if spec.int8 else []), *FLOAT_ONNX_FILES, SAFETENSORS_FILE]
    weights_file = next((name for name in candidates if name in file_names), None)
    if weights_file is None or TOKENIZER_FILE not in file_names:
        raise CitewellError(f"it needs {TOKENIZER_FILE} and one of {', '.join(candidates)}")
    return weights_file


def _build_model(spec: ModelSpec, source: Path, target: Path) -> None:
    logger.info("Preparing %s (once)", spec.name)
    weights_file = _select_weights_file(spec, [file.relative_to(source).as_posix() for file in source.rglob("*")])
    is_reranker = spec.role == "reranker"
    architectures = _read_json(source / MODEL_CONFIG_FILE).get("architectures") or [""]
    if architectures[0].endswith("ForSequenceClassification") != is_reranker:
        raise CitewellError("it is not a cross-encoder" if is_reranker else "it is not an embedder")
    options = _read_encoding_options(spec.name, source)

    target.mkdir()
    tokenizer = _read_json(source / TOKENIZER_FILE) | {"padding": None, "truncation": None}
    (target / TOKENIZER_FILE).write_text(json.dumps(tokenizer, ensure_ascii=False, sort_keys=True), "utf-8")
    if weights_file == SAFETENSORS_FILE:
        from citewell.models.convert import convert_to_onnx

        graph_name = "model.onnx"
        convert_to_onnx(source, target / graph_name, is_classifier=is_reranker, int8=spec.int8)
    else:
        graph_name = Path(weights_file).name
        for file in source.glob(f"{weights_file}*"):
            shutil.copyfile(file, target / file.name)

    digest = hashlib.sha256(repr(options).encode())
    for file in sorted(target.iterdir()):
        digest.update(file.read_bytes())
    card = ModelCard(graph=graph_name, fingerprint=digest.hexdigest()[:16], **options)
    (target / CARD_FILE).write_text(json.dumps(asdict(card)), "utf-8")


def _read_encoding_options(name: str, source: Path) -> dict[str, Any]:
    """Read the publisher's window, pooling and prefixes. The result's `repr` is part of the fingerprint."""
    for module in _read_json(source / MODULES_FILE):
        if not module["type"].endswith(("Transformer", "Pooling", "Normalize")):
            raise CitewellError(f"its {module['type']} layer is not supported")
    prompts = _read_json(source / PROMPTS_FILE).get("prompts") or {}
    if not any(prompts.values()):
        prompts = dict(zip(("query", "passage"), get_default_prefixes(name), strict=True))
    window = _read_json(source / WINDOW_FILE).get("max_seq_length") or MAX_WINDOW_TOKENS
    position_count = _read_json(source / MODEL_CONFIG_FILE).get("max_position_embeddings", window)
    return {
        "window": min(window, MAX_WINDOW_TOKENS, position_count),
        "pooling": _read_pooling_mode(source),
        "query_prefix": prompts.get("query", ""),
        "passage_prefix": prompts.get("passage") or prompts.get("document", ""),
    }


def _read_pooling_mode(source: Path) -> str:
    config = _read_json(source / POOLING_FILE)
    flags = [key.removeprefix("pooling_mode_") for key, value in config.items() if value is True and "_mode_" in key]
    mode: str = config.get("pooling_mode") or "+".join(POOLING_MODES.get(flag, flag) for flag in flags) or "mean"
    if mode not in POOLING_MODES.values():
        raise CitewellError(f"its pooling mode, {mode}, is not supported")
    return mode


def _read_json(file: Path) -> Any:
    return json.loads(file.read_text("utf-8")) if file.exists() else {}
