"""The end of the test period while labels are pending, and its start after `train_end`."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

import mlgate
from benchmarks.frame_gate import evaluate_frame
from mlgate import GateError
from mlgate.config.loading import load_data_settings
from mlgate.data.label_table import LocalLabelTable, load_and_split_labels
from mlgate.data.labels import LabelColumns
from mlgate.data.train_end import parse_train_end
from mlgate.data.window import EvaluationWindow
from tests.support.project import TEST_START, TIME, get_check

DAYS = pd.date_range("2024-01-01", periods=100, tz="UTC")


def create_days(unlabelled="day < 0", series_count=10):
    """Simulate 100 days, with no label in the rows that match the query `unlabelled`."""
    index = pd.MultiIndex.from_product([range(series_count), range(100)], names=["id", "day"])
    frame = index.to_frame(index=False)
    random = np.random.default_rng(0)
    frame["t"] = DAYS[frame["day"]]
    frame["x"] = random.normal(50, 10, len(frame))
    frame["y"] = (frame["x"] + random.normal(0, 3, len(frame))).mask(frame.eval(unlabelled))
    return frame


def evaluate_days(frame, batch_count=1):
    inputs = frame.drop(columns="day")
    return evaluate_frame(
        inputs, lambda rows: rows["x"], tagged=True, test_size="28d", batch_count=batch_count
    )


def score_days(frame):
    frame = frame.assign(f=frame["x"].where(frame["day"] >= 72))
    return mlgate.score(frame, "y", "f", time="t", series="id", max_mae=9)


def score_backtest_days(frame):
    frame = frame[frame["day"] >= 72].assign(cutoff=DAYS[71])
    return mlgate.score(frame, "y", "x", time="t", series="id", max_mae=9)


def write_labels(directory, frame, test_size="28d"):
    frame.to_parquet(directory / "labels.parquet")
    path = str(directory / "labels.parquet")
    return {
        "features": {"training_dataset_path": path, "timestamp_column": "t"},
        "training": {"target_column": "y", "test_size": test_size},
    }


RUNNERS = [evaluate_days, lambda frame: evaluate_days(frame, 4), score_days, score_backtest_days]


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize(
    ("unlabelled", "last_day", "pending_count", "missing_count"),
    [
        pytest.param("day >= 98", 97, 20, 0, id="two days"),
        pytest.param("day >= 86", 85, 140, 0, id="half of the period"),
        pytest.param("day >= 96 and id >= 2", 99, 32, 0, id="early series"),
        pytest.param("day >= 98 or (day >= 90 and id < 3)", 97, 44, 0, id="late series"),
        pytest.param("day >= 95 and not (day == 99 and id == 0)", 99, 49, 0, id="stray label"),
        pytest.param("day >= 98 or day == 80", 97, 20, 10, id="earlier gap"),
    ],
)
def test_trailing_unlabelled_rows_are_pending(
    run, unlabelled, last_day, pending_count, missing_count
):
    frame = create_days(unlabelled)
    report = run(frame)
    test_rows = frame[frame["day"] >= 72]
    assert (report.verdict, report.holdout.end) == ("passed", DAYS[last_day].isoformat())
    assert (report.rows.pending_label, report.rows.missing_label) == (pending_count, missing_count)
    assert report.rows.test == 280 - pending_count == report.rows.scored + missing_count
    assert report.metrics["mae"] == pytest.approx((test_rows["y"] - test_rows["x"]).abs().mean())
    assert f"Not scored: {pending_count} trailing rows with no label yet." in report.notes


@pytest.mark.parametrize("run", [evaluate_days, score_days])
@pytest.mark.parametrize(
    "unlabelled",
    [
        "day >= 72",
        "day >= 73",
        "day >= 85",
        "day >= 72 and id > 0",
        "day >= 72 and id == 0",
        "72 <= day < 99",
        "80 <= day < 82",
    ],
)
def test_labels_that_are_not_pending_count_as_missing(run, unlabelled):
    with pytest.raises(GateError) as error:
        run(create_days(unlabelled))
    assert error.value.check == "labels"


def test_pending_rows_of_a_table_with_one_row_for_each_key():
    frame = create_days("day >= 97").assign(id=range(1000))
    assert evaluate_days(frame).rows.pending_label == 30


def test_pending_rows_form_no_slice():
    frame = create_days("day >= 98").drop(columns="day")
    slices = [{"by": "day", "max_mae": 9}]
    report = evaluate_frame(frame, lambda rows: rows["x"], tagged=True, slices=slices)
    assert (report.verdict, report.slices[0].judged) == ("passed", 18)


@settings(max_examples=12)
@given(st.integers(60, 99), st.integers(0, 30), st.sampled_from(["28d", 0.2]))
def test_split_start_is_independent_of_the_labels(tmp_path, last_day, unlabelled_count, test_size):
    complete = create_days(series_count=1)[: last_day + 1]
    partial = complete.assign(y=complete["y"].where(complete["day"] <= last_day - unlabelled_count))
    expected = mlgate.split(write_labels(tmp_path, complete, test_size))
    assert mlgate.split(write_labels(tmp_path, partial, test_size)).train_end == expected.train_end


def test_split_ends_at_the_last_label(tmp_path):
    split = mlgate.split(write_labels(tmp_path, create_days("day >= 98")))
    assert (split.train_end, split.test_end) == (DAYS[71].isoformat(), DAYS[97].isoformat())
    assert (len(split.test), split.test["y"].isna().sum()) == (260, 0)


def test_backtest_folds_end_at_the_last_label(project):
    is_pending = project.rows[TIME] >= TEST_START + pd.Timedelta(hours=16)
    project.write_labels(project.rows.assign(sales=project.rows["sales"].mask(is_pending)))
    report = mlgate.backtest(project.config, LinearRegression(), windows=4)
    assert [scores.rows for scores in report.by_cutoff] == [20] * 4
    assert (report.verdict, report.rows.pending_label) == ("passed", 20)


@pytest.mark.parametrize(
    ("train_end", "unlabelled", "first_day", "overlap_row_count"),
    [
        (DAYS[79].isoformat(), "day < 0", 80, 0),
        (DAYS[80].isoformat(), "day < 0", 81, 10),
        (DAYS[83].isoformat(), "day < 0", 84, 40),
        (DAYS[84].isoformat(), "day < 0", 80, 0),
        (DAYS[83].isoformat(), "day >= 98", 80, 0),
        (DAYS[99].isoformat(), "day < 0", 80, 0),
        ("9999-01-01", "day < 0", 80, 0),
        # In New York, these are after the midnight in UTC at which day 81 starts.
        (str(DAYS[80].date()), "day < 0", 82, 20),
        (f"{DAYS[80].date()}T22:00", "day < 0", 82, 20),
    ],
)
def test_period_starts_after_train_end_if_80_percent_remain(
    tmp_path, train_end, unlabelled, first_day, overlap_row_count
):
    frame = create_days(unlabelled)
    frame["t"] = frame["t"].dt.tz_convert("America/New_York")
    config = load_data_settings(write_labels(tmp_path, frame, 0.2))
    window = EvaluationWindow.from_settings(config.training)
    _, split = load_and_split_labels(
        LocalLabelTable.open(config),
        LabelColumns("labels", "t", "y", ("id",)),
        replace(window, train_end=parse_train_end(train_end, 1)),
        batch_rows=sys.maxsize,
    )
    assert (split.start, split.overlap_row_count) == (DAYS[first_day].value, overlap_row_count)
    assert split.training_row_count == 10 * first_day


def test_rows_up_to_train_end_are_history_and_are_not_scored(project):
    is_overlap = project.rows[TIME] == TEST_START
    project.write_labels(project.rows.assign(sales=project.rows["sales"] + 900 * is_overlap))
    project.register(tags={"train_end": TEST_START.isoformat()})
    report = project.evaluate()
    assert (report.rows.training, report.rows.scored, report.metrics["mae"]) == (405, 95, 0)
    assert (report.verdict, get_check(report, "holdout").status) == ("passed", "passed")
