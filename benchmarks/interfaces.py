"""Times each path through Python, the command line, HTTP, the OpenAI route and MCP, then every other command once."""

import argparse
import json
import shlex
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import urllib3
from sets import load_gate_sets, multiply_corpus
from timing import COMMAND, compute_median_ms, create_environment, measure_seconds, run_server
from typer.main import get_command

from citewell import Citewell
from citewell.interfaces.cli import app

PATHS = ("instant", "quoted", "none")
QUESTIONS_PER_PATH, COLD_STARTS_PER_PATH = 20, 3
OTHER_EMBEDDER = "intfloat/e5-small-v2"
ROUTES = {
    "HTTP": ("/api/ask", lambda text: {"question": text}),
    "OpenAI": ("/v1/chat/completions", lambda text: {"messages": [{"role": "user", "content": text}]}),
    "MCP": (
        "/mcp",
        lambda text: (
            {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
            | {"params": {"name": "ask", "arguments": {"question": text}}}
        ),
    ),
}
REFINE_COMMAND = "refine draft.md --scorer 'echo Total: 99' --reviser 'cat draft.md'"
_COMMAND_LINES = """
--help
status
sync
show {document}
search {question}
bank list
bank rejects
bank export bank.jsonl
bank confirm {entry} --despite-figures
bank retire {entry}
bank import bank.jsonl
golden export golden.jsonl
golden import golden.jsonl
golden judge 'Is there a unicorn allowance?' --unanswerable
golden sample
golden stale
golden candidates
calibrate
evaluate
runs list
runs show {run}
runs diff {run} 1 1
runs restore {run} 1
runs report
keys add bench
keys list
keys revoke bench
bundle export bundle
bundle load bundle
model export models.zip
model import models.zip
model rehearse {embedder}
model swap {embedder}
model rollback
model check
model list
backup backup.zip
"""
COMMAND_TEMPLATES = [*_COMMAND_LINES.strip().splitlines(), REFINE_COMMAND]


def group_questions_by_path(citewell, rows):
    questions = defaultdict(list)
    for row in rows:
        questions[citewell.ask(row["question"]).path].append(row["question"])
    return {path: questions[path][:QUESTIONS_PER_PATH] for path in PATHS}


def time_paths(interface, ask, questions_by_path):
    """The cache starts empty, so only the second pass is cached."""
    questions_by_path = questions_by_path | {"cache": questions_by_path["instant"] + questions_by_path["quoted"]}
    medians = {
        path: compute_median_ms(measure_seconds(ask, question) for question in questions)
        for path, questions in questions_by_path.items()
    }
    print(
        f"{interface:8}" + "".join(f"{path} {median:.2f} ms".rjust(22) for path, median in medians.items()), flush=True
    )


def post_question(pool, route, create_body, question):
    headers = {"Accept": "application/json, text/event-stream"}
    response = pool.request("POST", route, json=create_body(question), headers=headers)
    body = json.loads(response.data)
    assert response.status == 200 and "error" not in body and not body.get("result", {}).get("isError"), body


def run_cli(home, *arguments):
    process = subprocess.run(
        [COMMAND, *arguments], env=create_environment(home), cwd=home.parent, capture_output=True, text=True
    )
    if process.returncode not in (0, 1):
        sys.exit(f"citewell {shlex.join(arguments)} failed: {process.stderr}")
    return process.stdout


def list_command_names(command, *parent_names):
    if not (subcommands := getattr(command, "commands", {})):
        return [" ".join(parent_names)]
    return [
        full_name for name in subcommands for full_name in list_command_names(subcommands[name], *parent_names, name)
    ]


def time_commands(home, entry):
    (home.parent / "draft.md").write_text("A sentence.\n" * 500)
    values = {"entry": entry["id"], "question": entry["questions"][0], "document": entry["sources"][0]["document"]}
    run_cli(home, *shlex.split(REFINE_COMMAND))
    values["run"] = json.loads(run_cli(home, "runs", "list", "--json"))["runs"][0]["run"]
    for template in COMMAND_TEMPLATES:
        arguments = [argument.format(**values, embedder=OTHER_EMBEDDER) for argument in shlex.split(template)]
        print(f"{measure_seconds(run_cli, home, *arguments):7.2f} s  citewell {template}", flush=True)
    untimed_names = {
        name
        for name in list_command_names(get_command(app))
        if not any(template.startswith(name) for template in COMMAND_TEMPLATES)
    }
    print("Not timed:", ", ".join(sorted(untimed_names - {"ask", "serve"})))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="a data directory; by default, the example is used")
    parser.add_argument("--times", type=int, default=1, help="multiply the corpus")
    options = parser.parse_args()
    with TemporaryDirectory() as directory:
        home, gate_set = Path(directory, "home"), next(load_gate_sets(options.data, Path(directory), seed=0))
        corpus_directory = multiply_corpus(gate_set.directory, options.times, Path(directory, "corpus"))
        with Citewell(home=home) as citewell:
            replace(gate_set, directory=corpus_directory).load_into(citewell)
            questions_by_path = group_questions_by_path(citewell, gate_set.held_out)
        with Citewell(home=home) as citewell:
            citewell.warm_up()
            time_paths("Python", citewell.ask, questions_by_path)
        for interface, (route, create_body) in ROUTES.items():
            with run_server(home) as url, urllib3.connection_from_url(url) as pool:
                ask = partial(post_question, pool, route, create_body)
                ask("휴가 leave")  # the first request is slower
                time_paths(interface, ask, questions_by_path)
        cold_questions = {path: questions[:COLD_STARTS_PER_PATH] for path, questions in questions_by_path.items()}
        time_paths("CLI", partial(run_cli, home, "ask", "--"), cold_questions)
        time_commands(home, gate_set.bank[0])


if __name__ == "__main__":
    main()
