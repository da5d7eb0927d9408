"""A real Ollama, with a model so small that it invents figures."""

from pathlib import Path

import pytest
from real_ollama import run_ollama
from support import run_cli

from citewell import Citewell
from citewell.text.quantities import find_unsupported_quantities

pytestmark = pytest.mark.integration

TEMPLATE = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"


@pytest.fixture(scope="module")
def ollama_settings(tmp_path_factory):
    # Ollama's threads busy-wait for each other, which is very slow while other tests use the cores.
    create_options = {"template": TEMPLATE, "parameters": {"stop": ["<|im_end|>"], "num_thread": 1}}
    with run_ollama(
        tmp_path_factory.mktemp("ollama"), "HuggingFaceTB/SmolLM2-135M-Instruct", "smol", **create_options
    ) as url:
        yield {"url": f"{url}/v1", "model": "smol", "max_tokens": 150, "timeout": 180, "concurrency": 1}


def test_the_pipeline_publishes_no_invented_figure(documents_directory, ollama_settings):
    Path("citewell.toml").write_text(
        "[writer]\n" + "".join(f"{name} = {value!r}\n" for name, value in ollama_settings.items())
    )
    Path("note.md").write_text("You may work from home on 9 days a week.")
    process = run_cli("write", "--draft", "note.md", "--source", documents_directory / "handbook.md", "--max-rounds", 1)
    assert (process.returncode, Path("out").exists()) == (1, False)
    assert "DO NOT PUBLISH" in Path("_blocked/note.md").read_text("utf-8")


@pytest.mark.parametrize("judge", ["itself", "a judge that approves everything"])
def test_no_invented_figure_reaches_a_user_or_the_bank(
    citewell, documents_directory, ollama_settings, chat_server, judge
):
    (documents_directory / "규칙.md").unlink()
    with Citewell(
        writer=ollama_settings, judge=ollama_settings if judge == "itself" else chat_server.get_settings()
    ) as instance:
        instance.sync()
        assert instance.status().roles["writer"] == "ready"
        for question in ("How many days can I work from home?", "When are receipts due?"):
            reply = instance.ask(question)
            assert reply.checks[-1].name == "verify"
            if reply.path != "quoted":
                assert find_unsupported_quantities(reply.answer.replace("[1]", ""), reply.sources[0].text) == []
        report = instance.generate(max_calls=4)
        assert report.usage.calls >= 2
        for entry in instance.bank.entries():
            source = instance.provision(entry.row.sources[0].document, entry.row.sources[0].provision)
            assert find_unsupported_quantities("\n".join([entry.row.answer, *entry.row.questions]), source.text) == []
