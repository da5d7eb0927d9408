"""The package as users install it: outside the checkout, with no constraints."""

import runpy
import shutil
import subprocess
import tomllib
from zipfile import ZipFile

import httpx
import pytest
from support import ROOT, replace_in_file, run_cli, run_server
from uv import find_uv_bin

PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
PYPROJECT = (ROOT / "pyproject.toml").read_text("utf-8")


def run_command(*arguments):
    process = subprocess.run(arguments, capture_output=True, encoding="utf-8")
    assert process.returncode == 0, process.stderr


@pytest.fixture
def wheel(tmp_path):
    run_command(find_uv_bin(), "build", "--wheel", "--out-dir", tmp_path / "dist", ROOT)
    return next((tmp_path / "dist").glob("*.whl"))


@pytest.fixture
def git_url(tmp_path):
    """A repository of the working tree, so that uncommitted changes are tested too."""
    repository = tmp_path / "repository"
    shutil.copytree(ROOT / "src", repository / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    git = ("git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.com")
    run_command(*git, "init")
    run_command(*git, "add", ".")
    run_command(*git, "commit", "--no-gpg-sign", "--message", "Snapshot")
    return f"git+{repository.as_uri()}"


@pytest.fixture(params=["wheel", "git_url"])
def installed_command(request, tmp_path, monkeypatch):
    """The `citewell` command, installed as the README says."""
    monkeypatch.setenv("UV_TOOL_DIR", str(tmp_path / "tools"))
    monkeypatch.setenv("UV_TOOL_BIN_DIR", str(tmp_path / "bin"))
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)
    run_command(find_uv_bin(), "tool", "install", "--python", PYTHON_VERSION, request.getfixturevalue(request.param))
    return tmp_path / "bin/citewell"


@pytest.mark.integration
def test_an_installation_answers_and_follows_an_edit(installed_command, documents_directory):
    sync = run_cli("sync", documents_directory, command=installed_command)
    assert sync.returncode == 0, sync.stderr
    assert "15일" in run_cli("ask", "월차 며칠?", command=installed_command).stdout
    replace_in_file(documents_directory / "규칙.md", "15일", "18일")
    run_cli("sync", documents_directory, command=installed_command, check=True)
    with run_server(documents_directory, command=installed_command) as url:
        assert httpx.get(f"{url}/chat.js").is_success
        answer = httpx.post(f"{url}/api/ask", json={"question": "월차 며칠?"}, timeout=60).json()["answer"]
    assert "18일" in answer
    assert "15일" not in answer


@pytest.mark.integration
def test_the_wheel_has_the_message_catalogues(wheel):
    with ZipFile(wheel) as archive:
        assert {"citewell/locale/en.po", "citewell/locale/ko.po"} <= set(archive.namelist())


def test_every_lower_bound_is_the_pinned_version():
    project = tomllib.loads(PYPROJECT)["project"]
    extras = [requirement for extra in project["optional-dependencies"].values() for requirement in extra]
    assert [name for name in project["dependencies"] + extras if ">=" not in name] == ["citewell[scale,slack]"]
    update_lower_bounds = runpy.run_path(ROOT / ".ci/update_lower_bounds.py")["update_lower_bounds"]
    assert update_lower_bounds(PYPROJECT, (ROOT / "constraints.txt").read_text("utf-8")) == PYPROJECT


def test_every_file_names_the_same_python():
    assert tomllib.loads(PYPROJECT)["project"]["requires-python"] == f"=={PYTHON_VERSION}.*"
    assert f"FROM python:{PYTHON_VERSION}-slim" in (ROOT / "Dockerfile").read_text("utf-8")
    assert f"uv tool install --python {PYTHON_VERSION} " in (ROOT / "README.md").read_text("utf-8")
