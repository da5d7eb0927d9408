"""Thresholds, verdicts and the plot, from synthetic trials."""

import random
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citewell.gate.plot import render_calibration_plot
from citewell.gate.thresholds import MARGIN_LOG_ODDS, calibrate_thresholds, compute_error_bound, find_failed_checks
from citewell.index.calibration import Trial


def create_trial(question, label, match, rerank):
    return Trial(question=question, label=label, entry="a", match=match, rerank=rerank)


def create_correct(count, start=2.0):
    return [create_trial(f"r{index}", "a", start + index / 100, 3.0 + index % 7) for index in range(count)]


def create_incorrect(count, start=-3.0, rerank=-5.0):
    return [create_trial(f"w{index}", None, start - index / 100, rerank) for index in range(count)]


@pytest.mark.parametrize(("served", "bound"), [(59, 0.05), (149, 0.02), (299, 0.01)])
def test_the_error_bound_has_its_known_values(served, bound):
    assert compute_error_bound(0, served) <= bound < compute_error_bound(0, served - 1)


def test_it_opens_with_59_clean_rows_and_not_with_58():
    assert calibrate_thresholds(create_correct(59) + create_incorrect(20)).open
    calibration = calibrate_thresholds(create_correct(58) + create_incorrect(20))
    assert (calibration.open, calibration.thresholds.match, calibration.labels_needed) == (False, None, 1)
    assert "too few rows" in calibration.verdict


def test_rows_within_the_margin_of_a_wrong_match_do_not_count():
    calibration = calibrate_thresholds(
        create_correct(70) + create_incorrect(20) + create_incorrect(1, start=2.0, rerank=9)
    )
    assert not calibration.open
    assert calibration.labels_needed > 0
    assert calibration.evidence.holding_back[0].match == 2.0


def test_it_stays_off_without_negatives():
    assert "no negatives" in calibrate_thresholds(create_correct(500)).verdict


@pytest.mark.parametrize("score_name", ["match", "rerank"])
def test_either_score_being_constant_keeps_it_off(score_name):
    trials = create_correct(600) + create_incorrect(10)
    assert calibrate_thresholds(trials).open
    calibration = calibrate_thresholds([replace(trial, **{score_name: 1.0}) for trial in trials])
    assert not calibration.open
    assert "no safe band" in calibration.verdict


def test_only_a_large_set_tolerates_a_mislabelled_row():
    mislabelled = create_incorrect(1, start=99, rerank=9)
    large = calibrate_thresholds(create_correct(400) + create_incorrect(50) + mislabelled)
    assert (large.open, large.evidence.wrong, large.evidence.wrong_bound) == (True, 1, 0.02)
    assert "no safe band" in calibrate_thresholds(create_correct(200) + create_incorrect(50) + mislabelled).verdict


def test_a_4_percent_error_rate_passes_no_more_often_than_the_significance_level():
    rng, opened_count = random.Random(0), 0
    for _ in range(100):
        trials = [replace(trial, label=None) if rng.random() < 0.04 else trial for trial in create_correct(600)]
        opened_count += calibrate_thresholds(trials + create_incorrect(300)).evidence.wrong > 0
    assert opened_count <= 5


def test_the_report_counts_what_each_check_alone_stops():
    evidence = calibrate_thresholds(
        create_correct(100) + create_incorrect(12, rerank=9) + create_incorrect(1, start=2.5) + create_incorrect(40)
    ).evidence
    assert evidence.stopped_only_by == {"match": 12, "rerank": 1}


@given(st.integers(0, 200), st.lists(st.tuples(st.floats(-5, 5), st.floats(-5, 9)), max_size=60), st.randoms())
def test_an_open_gate_has_served_no_row_wrongly_and_order_does_not_matter(count, scores, rng):
    trials = create_correct(min(count, 170)) + [create_trial("w", None, match, rerank) for match, rerank in scores]
    calibration = calibrate_thresholds(trials)
    served = [trial for trial in trials if not find_failed_checks(trial, calibration.thresholds)]
    assert all(trial.is_correct for trial in served)
    assert len(served) >= 59 if calibration.open else not served
    assert not calibration.open or calibration.thresholds.hint <= calibration.thresholds.match - MARGIN_LOG_ODDS
    assert calibrate_thresholds(rng.sample(trials, len(trials))).open == calibration.open


def test_the_duplicate_and_hint_thresholds():
    thresholds = calibrate_thresholds(
        create_correct(100) + create_incorrect(20, start=1.0, rerank=9) + create_incorrect(60)
    ).thresholds
    assert thresholds.duplicate == pytest.approx(0.9)  # 100 right, 11 wrong
    assert thresholds.hint == pytest.approx(1.0)  # kept under the gate
    assert calibrate_thresholds(create_correct(50)).thresholds.hint == pytest.approx(2.05)  # 45 of 50


@pytest.mark.integration
def test_a_closed_calibration_does_not_import_scipy():
    script = """
import sys
import citewell.app
from citewell.gate.fitting import fit_logistic_regression
from citewell.gate.thresholds import compute_binomial_cdf, create_closed_calibration
create_closed_calibration("off"), compute_binomial_cdf(1, 10, 0.1), fit_logistic_regression([])
assert "scipy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_plot_escapes_questions():
    svg = ElementTree.fromstring(
        render_calibration_plot(
            calibrate_thresholds([*create_correct(60), *create_incorrect(10), create_trial("<b>&", None, -9, -9)])
        )
    )
    assert "<b>& → a" in [title.text for title in svg.iterfind(".//{*}title")]
