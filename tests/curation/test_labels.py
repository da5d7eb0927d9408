"""The golden set: importing labels, stale rows, sampling and evaluation."""

import json

import pytest
from support import SICK_LEAVE, replace_in_file, run_cli, write_rows

ROWS = [
    {"question": "병가 며칠 돼요", "entry": "sick"},
    {"question": "연차 며칠", "entry": None, "sources": [{"document": "규칙.md", "provision": "제1조"}]},
    {"question": "고양이 사료 추천", "entry": None, "answerable": False},
]


@pytest.fixture
def with_labels(citewell):
    citewell.bank.add([SICK_LEAVE])
    assert citewell.golden.add(ROWS).added == 3
    return citewell


def test_calibrate_succeeds_with_closed_gate_and_check_detects_new_label(with_labels):
    result = run_cli("calibrate", "--json", "--report", "report.json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["open"], report["labels_needed"] > 50) == (0, False, True)
    with_labels.golden.judge("하나 더", None)
    assert run_cli("calibrate", "--check").returncode == 0
    result = run_cli("calibrate", "--check", "--report", "report.json")
    assert (result.returncode, "another golden set" in result.stdout) == (1, True)


def test_rows_of_revised_provision_are_stale_until_judged_again(with_labels, documents_directory):
    replace_in_file(documents_directory / "규칙.md", "60일", "45일")
    with_labels.sync()
    (row,) = json.loads(run_cli("golden", "stale", "--json").stdout)["rows"]
    assert (row["question"], row["provision"], row["reason"]) == ("병가 며칠 돼요", "제2조", "revised")
    assert [(line[0], "45일" in line) for line in row["diff"].splitlines()] == [("-", False), ("+", True)]
    assert with_labels.calibration().evidence.rows == 2
    assert with_labels.golden.add(ROWS).unchanged == 3
    assert len(with_labels.golden.stale()) == 1
    assert run_cli("golden", "judge", "병가 며칠 돼요", "--no-entry").returncode == 0
    assert (with_labels.golden.stale(), with_labels.calibration().evidence.rows) == ([], 3)


def test_rows_of_deleted_provision_are_stale(with_labels, documents_directory):
    (documents_directory / "규칙.md").unlink()
    with_labels.sync()
    assert [row.reason for row in with_labels.golden.stale()] == ["deleted", "deleted"]


@pytest.mark.parametrize("file", ["golden.jsonl", "golden.csv", "golden.xlsx"])
def test_export_imports_unchanged(with_labels, file):
    assert run_cli("golden", "export", file).returncode == 0
    assert with_labels.golden.import_file(file).unchanged == 3


@pytest.mark.parametrize(
    ("row", "expected_reason"),
    [
        ({"question": "a", "suggested": "sick"}, "entry: Field required"),
        ({"question": "a", "entry": "nothing"}, "no entry nothing"),
        ({"question": "a", "entry": "sick", "answerable": False}, "can have no entry"),
        ({"question": "병가 며칠 돼요?", "entry": None}, "another label"),
    ],
)
def test_incomplete_or_inconsistent_label_is_refused(with_labels, row, expected_reason):
    result = run_cli("golden", "import", write_rows("g.jsonl", [ROWS[0], row]))
    assert (result.returncode, "Line 2 was refused" in result.stdout, expected_reason in result.stdout) == (
        1,
        True,
        True,
    )


def test_golden_question_never_becomes_phrasing(with_labels):
    report = with_labels.bank.add([SICK_LEAVE | {"questions": [*SICK_LEAVE["questions"], "병가 며칠 돼요?"]}])
    assert "golden question" in report.notes[0].reason
    assert with_labels.bank.entries()[0].row.questions == SICK_LEAVE["questions"]


def test_phrasing_is_no_evidence_and_label_overrides_it(with_labels):
    with_labels.golden.judge(SICK_LEAVE["questions"][0], None)
    assert with_labels.calibration().evidence.rows == 3
    assert with_labels.ask(SICK_LEAVE["questions"][0]).entry is None


def test_rows_of_retired_entry_are_queued(with_labels):
    with_labels.bank.retire("sick")
    assert "was retired" in run_cli("golden", "candidates").stdout


def test_sample_draws_unlabelled_questions_from_log(with_labels):
    for question in ("병가 며칠 돼요", "병가 한도", SICK_LEAVE["questions"][0]):
        with_labels.ask(question)
    assert [row["question"] for row in json.loads(run_cli("golden", "sample", "--json").stdout)["rows"]] == [
        "병가 한도"
    ]


def test_evaluate_reports_metrics_and_logs_nothing(with_labels):
    result = run_cli("evaluate", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["recall_at_10"], report["unanswerable_declined"]) == (0, 1, 1)
    assert report["paths"] == pytest.approx({"quoted": 2 / 3, "none": 1 / 3})
    assert with_labels.status().questions == {}


def test_evaluate_fails_below_min_recall(with_labels, documents_directory):
    (documents_directory / "many.md").write_text(
        "".join(f"## Parking {index}\nParking lot {index} is free.\n" for index in range(20))
    )
    with_labels.sync()
    with_labels.golden.add([ROWS[1] | {"question": "Is parking free?"}])
    assert run_cli("evaluate").returncode == 1
