"""Export and import of prepared models."""

import json
import os
import shutil
from pathlib import Path
from zipfile import ZipFile

import pytest
from support import run_cli

from citewell import CitewellError
from citewell.models.archive import export_models, import_models
from citewell.models.store import ModelSpec, prepare_model

MODELS = [ModelSpec(name=f"tiny-{role}", role=role, int8=True) for role in ("embedder", "reranker")]


@pytest.fixture
def archive():
    """An export of two local models, whose source directories are then deleted."""
    for model, architecture in zip(MODELS, ("BertModel", "BertForSequenceClassification"), strict=True):
        (directory := Path(model.name)).mkdir()
        (directory / "config.json").write_text(json.dumps({"architectures": [architecture]}))
        (directory / "tokenizer.json").write_text("{}")
        (directory / "model.onnx").write_text(f"weights of {model.name}")
    export_models(Path("models.zip"), MODELS, Path("outside"))
    for model in MODELS:
        shutil.rmtree(model.name)
    return Path("models.zip")


def replace_in_archive(file, old, new):
    """Replace text in member names and contents, and keep the ZIP file well-formed."""
    with ZipFile(file) as source:
        members = {name: source.read(name).decode() for name in source.namelist()}
    with ZipFile(file, "w") as target:
        for name, text in members.items():
            target.writestr(name.replace(old, new), text.replace(old, new))


def test_a_local_model_opens_by_its_name_after_any_number_of_imports(archive):
    for _ in range(2):
        assert import_models(archive, Path("inside")) == MODELS
        directory, card = prepare_model(MODELS[1], Path("inside"))
        assert (directory / card.graph).read_text() == "weights of tiny-reranker"


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-200]), "damaged"),
        (lambda file: file.write_bytes(file.read_bytes().replace(b"of tiny-r", b"of tidy-r")), "damaged"),
        (lambda file: replace_in_archive(file, "of tiny-r", "of tidy-r"), "checksums"),
        (lambda file: replace_in_archive(file, "tokenizer.json", "../../../escaped"), "damaged"),
        (lambda file: replace_in_archive(file, "manifest.json", "other.json"), "not from"),
        (lambda file: replace_in_archive(file, '"recipe": ', '"recipe": 9'), "another version"),
    ],
)
def test_a_corrupt_archive_imports_nothing(archive, corrupt, cause):
    corrupt(archive)
    with pytest.raises(CitewellError, match=cause):
        import_models(archive, Path("inside"))
    assert {path.name for path in Path("inside").glob("*")} <= {"lock"}
    assert not list(Path().rglob("escaped"))


def test_a_model_that_an_index_may_depend_on_is_never_replaced(archive):
    import_models(archive, Path("inside"))
    (weights := MODELS[0].get_directory(Path("inside")) / "model.onnx").write_text("an earlier release")
    with pytest.raises(CitewellError, match="another build"):
        import_models(archive, Path("inside"))
    assert weights.read_text() == "an earlier release"


@pytest.mark.integration
def test_the_models_in_use_start_with_the_hub_unreachable(documents_directory, tmp_path):
    assert run_cli("model", "export", "models.zip").returncode == 0
    assert not Path(".citewell").exists()
    environment = os.environ | {
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(tmp_path / "hub"),
        "CITEWELL_MODEL_STORE": "inside",
    }
    assert "download failed" in run_cli("sync", documents_directory, env=environment).stderr
    assert len(json.loads(run_cli("model", "import", "models.zip", "--json", env=environment).stdout)["models"]) == 2
    assert run_cli("sync", documents_directory, env=environment).returncode == 0
    assert "15일" in run_cli("ask", "연차 며칠?", env=environment).stdout
