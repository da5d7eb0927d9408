"""The data that the scripts run on: the example, or a data directory as docs/benchmarks.md describes it."""

import json
import random
import re
import shutil
from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from timing import ROOT

from citewell.text.normalization import extract_alphanumerics

POLICY_CORPORA = {"policy-ko": "statutes-2026", "policy-en": "tts-2025"}
PHRASING_COUNT = 5
MAX_GOLDEN_ROWS = 1000
COPY_MARKERS = ["".join(pair) for pair in product("BCDFGHJKLMNPQRSTWXZ", "aeiou")]
_TITLE = re.compile(r"^((?:#|title:|제목:) +['\"]?)", re.MULTILINE)
_FIRST_WORD = re.compile(r"((?:^(?![#|])|\. )[^\n.]*?[^\W\d]{2} )(?=[^\W\d])", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class SearchSet:
    name: str
    directory: Path
    questions: list[dict]  # shuffled; each has its `gold` sources


@dataclass(frozen=True, kw_only=True)
class GateSet:
    name: str
    directory: Path
    bank: list[dict]
    golden: list[dict]
    held_out: list[dict]  # shuffled questions that are in neither the bank nor the golden rows

    def load_into(self, citewell):
        citewell.sync(self.directory)
        refused_rows = citewell.bank.add(self.bank).refused + citewell.golden.add(self.golden).refused
        assert not refused_rows, refused_rows


def read_rows(file):
    return [json.loads(line) for line in file.read_bytes().splitlines()]


def load_search_sets(data_directory, temporary_directory, seed):
    if not data_directory:
        example = _load_example_set(seed)
        sources = {entry["id"]: entry["sources"] for entry in example.bank}
        questions = [row | {"gold": sources[row["entry"]]} for row in example.held_out + example.golden if row["entry"]]
        return [SearchSet(name=example.name, directory=example.directory, questions=questions)]
    corpora_directory, questions_directory = data_directory / "corpora", data_directory / "questions"
    orsharc_texts = {row["document"]: row["text"] for row in read_rows(corpora_directory / "orsharc.jsonl")}
    orsharc_directory = _write_corpus(temporary_directory / "orsharc", orsharc_texts)
    sets = []
    for name, corpus in POLICY_CORPORA.items():
        entries = read_rows(questions_directory / name / "entries.jsonl")
        sets.append((name, corpora_directory / corpus, [row for entry in entries for row in _list_questions(entry)]))
    sets += [
        (
            "court-ko",
            corpora_directory / POLICY_CORPORA["policy-ko"],
            read_rows(questions_directory / "court-ko.jsonl"),
        ),
        ("orsharc-en", orsharc_directory, read_rows(questions_directory / "orsharc-en.jsonl")),
    ]
    return [
        SearchSet(name=name, directory=directory, questions=_shuffle_items(rows, seed))
        for name, directory, rows in sets
    ]


def load_gate_sets(data_directory, temporary_directory, seed):
    if not data_directory:
        yield _load_example_set(seed)
        return
    for name in POLICY_CORPORA:
        yield _load_policy_set(data_directory, name, seed)
    for file in sorted(data_directory.glob("paraphrases/*.jsonl")):
        yield _load_paraphrase_set(file, temporary_directory, seed)


def multiply_corpus(directory, factor, output_directory):
    """Copy a Markdown corpus `factor` times. A marker in every title and sentence makes each copy a distinct rule."""
    shutil.copytree(directory, output_directory, copy_function=shutil.copyfile)
    texts = {file.relative_to(directory): file.read_text("utf-8") for file in directory.rglob("*.md")}
    for marker in (COPY_MARKERS[index] for index in range(factor - 1)):
        marked_texts = {
            path.with_stem(f"{marker} {path.stem}"): _TITLE.sub(rf"\1{marker} ", _FIRST_WORD.sub(rf"\1{marker} ", text))
            for path, text in texts.items()
        }
        _write_corpus(output_directory / marker, marked_texts)
    return output_directory


def _load_example_set(seed):
    directory = ROOT / "examples"
    rows = _shuffle_items(read_rows(directory / "golden.jsonl"), seed)
    split_index = len(rows) // 3
    return GateSet(
        name="example",
        directory=directory / "handbook",
        bank=read_rows(directory / "bank.jsonl"),
        golden=rows[split_index:],
        held_out=rows[:split_index],
    )


def _load_policy_set(data_directory, name, seed):
    """The golden rows ask about one half of the entries, and the held-out questions about the other."""
    entries = _shuffle_items(read_rows(data_directory / "questions" / name / "entries.jsonl"), seed)
    unanswerable_rows = read_rows(data_directory / "questions" / name / "unanswerable.jsonl")
    halves = [[row | {"entry": None, "answerable": False} for row in unanswerable_rows[start::2]] for start in (0, 1)]
    for index, entry in enumerate(entries):
        contrast_rows = [{"question": contrast["question"], "entry": None} for contrast in entry["near"]]
        halves[index % 2] += _list_questions(entry) + contrast_rows
    return GateSet(
        name=name,
        directory=data_directory / "corpora" / POLICY_CORPORA[name],
        bank=[entry | {"sources": _list_sources(entry)} for entry in entries],
        golden=halves[0],
        held_out=_shuffle_items(halves[1], seed),
    )


def _load_paraphrase_set(file, temporary_directory, seed):
    """Seven clusters in ten enter the bank, each with PHRASING_COUNT texts. The remaining texts are the questions."""
    clusters = defaultdict(list)
    for row in _shuffle_items({extract_alphanumerics(row["text"]): row for row in read_rows(file)}.values(), seed):
        clusters[row["cluster"]].append(row["text"])
    bank, questions = [], []
    for index, texts in enumerate(cluster for cluster in clusters.values() if len(cluster) > PHRASING_COUNT + 1):
        entry_id = f"topic{index}" if index % 10 < 7 else None
        questions += [{"question": text, "entry": entry_id} for text in texts[PHRASING_COUNT:]]
        if entry_id:
            sources = [{"document": "topics.md", "provision": entry_id}]
            bank.append(
                {"id": entry_id, "questions": texts[:PHRASING_COUNT], "answer": f"See {entry_id}.", "sources": sources}
            )
    document = "".join(f"## {entry['id']}\n{entry['answer']}\n\n" for entry in bank)
    directory = _write_corpus(temporary_directory / file.stem, {"topics.md": document})
    questions, split_index = _shuffle_items(questions, seed), min(MAX_GOLDEN_ROWS, len(questions) // 2)
    return GateSet(
        name=file.stem, directory=directory, bank=bank, golden=questions[:split_index], held_out=questions[split_index:]
    )


def _list_sources(entry):
    return [{"document": entry["document"], "quote": entry["quote"]}]


def _list_questions(entry):
    return [{"question": text, "entry": entry["id"], "gold": _list_sources(entry)} for text in entry["asked"]]


def _shuffle_items(items, seed):
    items = list(items)
    return random.Random(seed).sample(items, len(items))


def _write_corpus(directory, texts):
    for name, text in texts.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, "utf-8")
    return directory
