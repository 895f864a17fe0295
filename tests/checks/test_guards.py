"""The guards that need no probe, and valid cases that resemble faults, on simulated frames."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.frame_gate import evaluate_frame, get_training_mask
from mlgate import GateError
from tests.support import valid_cases
from tests.support.frames import assert_same_report, create_panel, score_frame
from tests.support.guards import (
    get_guard_error,
    list_findings,
    predict_naive,
)
from tests.support.project import get_check


@pytest.mark.parametrize("case", valid_cases.CASES, ids=lambda case: case.__name__)
def test_guards_pass_valid_cases_that_resemble_faults(case):
    frame, predict, *options = case(np.random.default_rng(1))
    report = evaluate_frame(frame, predict, **dict(*options))
    assert (report.verdict, list_findings(report)) == ("passed", [])


def test_holdout_raises_when_required_train_end_tag_is_missing(hourly_frame):
    message = get_guard_error(hourly_frame, require_train_end=True)
    assert message.startswith("holdout: Version 2 has no train_end")


def test_holdout_scores_the_rows_after_a_small_overlap_and_says_so(hourly_frame):
    report = evaluate_frame(hourly_frame, predict_naive, tagged="2024-01-07")
    assert (report.verdict, report.rows.scored) == ("passed", 6 * 32)
    assert any("the first 48 rows of the test period" in note for note in report.notes)
    report = evaluate_frame(hourly_frame, predict_naive, tagged="2024-01-08 00:00")
    assert [check.id for check in report.failures] == ["holdout"]


def test_row_sample_and_report_are_independent_of_batching(hourly_frame, monkeypatch):
    monkeypatch.setattr("mlgate.aggregation.row_sample._MIN_SAMPLE_ROWS", 100)
    monkeypatch.setattr("mlgate.aggregation.row_sample.MAX_SAMPLE_ROWS", 100)
    shuffled = hourly_frame.sample(frac=1, random_state=0)
    assert_same_report(
        evaluate_frame(hourly_frame, predict_naive),
        evaluate_frame(shuffled, predict_naive, batch_count=5),
    )


def test_slice_without_labels_is_counted_and_prevents_a_pass(hourly_frame):
    frame = hourly_frame
    frame.loc[(frame["id"] == 3) & ~get_training_mask(frame), "y"] = np.nan
    options = {"max_missing_labels": 0.2, "slices": [{"by": "id", "max_mae": 9}]}
    assert "no row of 3 can be scored" in get_guard_error(frame, **options)
    report = evaluate_frame(frame, predict_naive, max_mae=0, **options)
    assert (report.verdict, report.slices[0].not_judged) == ("failed", {"with no labels": 1})
    assert get_check(report, "max_mae[id]").status == "not_applicable"


@pytest.mark.parametrize("rules", [{"champion": {}}, {"max_abs_bias": 5}, {"min_prediction": 0}])
def test_accuracy_raises_when_a_constant_meets_every_rule(hourly_frame, rules):
    message = get_guard_error(
        hourly_frame, lambda rows: 0 * rows["lag_1"] + 50, max_mae=None, **rules
    )
    assert message.startswith("accuracy: No rule")


def test_accuracy_applies_to_a_file_of_forecasts():
    with pytest.raises(GateError, match="No rule checked the model's accuracy"):
        score_frame(create_panel(), min_prediction=-99)
    assert score_frame(create_panel(), min_prediction=99).verdict == "failed"


def test_accuracy_raises_when_only_rule_is_min_coverage(hourly_frame):
    def predict_wide_interval(rows):
        return pd.DataFrame({"low": -1e9, "middle": 0.0, "high": 1e9}, rows.index)

    outputs = {"quantiles": {0.1: "low", 0.5: "middle", 0.9: "high"}}
    options = {"max_mae": None, "min_coverage": 0.8, "outputs": outputs}
    message = get_guard_error(hourly_frame, predict_wide_interval, **options)
    assert message.startswith("accuracy: No rule")
