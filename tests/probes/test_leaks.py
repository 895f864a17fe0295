"""Features that contain the target, or a lag shorter than the horizon, on simulated frames."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.datasets import build_tabular_frame
from benchmarks.frame_gate import evaluate_frame
from tests.support.guards import (
    build_frame,
    create_daily_sales,
    get_guard_error,
    get_outcome,
    list_findings,
    predict_naive,
)

SALES = create_daily_sales()
SHARES = pd.DataFrame(np.random.default_rng(1).uniform(0.2, 0.8, SALES.shape), SALES.index)
LAGS = {"lag_1": SALES.shift(1), "lag_2": SALES.shift(2)}
LEAKS = {
    "copy": ({"x": SALES}, "The feature x equals the target"),
    "float32": ({"x": SALES.astype("float32")}, "The feature x equals the target"),
    "rolling mean": ({"x": SALES.rolling(3).mean()}, "the mean of the target's lags 0 to 2"),
    "long rolling mean": ({"x": SALES.rolling(56).mean()}, "including the row's own actual"),
    "exponential mean": ({"x": SALES.ewm(alpha=0.2).mean()}, "including the row's own actual"),
    "rolling maximum": ({"x": SALES.rolling(7).max()}, "maximum of the target's lags 0 to 6"),
    "lead": ({"x": SALES.shift(-1)}, "equals the actual 1 step later"),
    "weekly mean": ({"x": SALES.groupby(np.arange(140) // 7).transform("mean")}, "over a period"),
    "mean to date": (
        {"x": SALES.groupby(np.arange(140) // 7).transform(lambda week: week.expanding().mean())},
        "mean or total to date",
    ),
    "growth": ({"x": SALES.pct_change()}, "near-exact function of x,"),
    "revenue": ({"x": SALES * SHARES.iloc[0]}, "near-exact function of x,"),
    "parts": ({"a": SALES * SHARES, "b": SALES * (1 - SHARES)}, "near-exact function of"),
    "ratio": ({"a": SALES * SHARES, "b": SHARES}, "near-exact function of a and b"),
}


def predict_constant(rows):
    return np.full(len(rows), 100.0)


@pytest.mark.parametrize("name", LEAKS)
def test_target_copy_withholds_a_pass_unless_the_features_are_known_in_advance(name):
    features, evidence = LEAKS[name]
    frame = build_frame(SALES, **LAGS, **features)
    message = get_guard_error(frame)
    assert message.startswith("target_copy: ")
    assert evidence in message
    assert get_outcome(frame, known_in_advance=list(features)) == "passed"


@pytest.mark.parametrize(("shift", "outcome"), [(0, "target_copy"), (1, "horizon"), (7, "passed")])
def test_window_that_counts_rows_is_traced_across_absent_days(shift, outcome):
    frame = build_frame(SALES.mask(SHARES < 0.3))
    frame["x"] = frame.groupby("id")["y"].transform(lambda y: y.shift(shift).rolling(7).mean())
    assert get_outcome(frame, predict_constant, horizon=7) == outcome


def test_daily_mean_leaks_into_the_hours_of_a_single_series():
    hours = pd.date_range("2024-01-01", periods=24 * 35, freq="h")
    frame = pd.DataFrame({"id": 0, "t": hours, "y": SALES.to_numpy().ravel()[: len(hours)]})
    frame["x"] = frame.groupby(hours.date)["y"].transform("mean")
    assert get_outcome(frame, predict_constant) == "target_copy"


def test_target_copy_is_found_with_float32_labels():
    frame = build_frame(SALES.astype("float32"), x=SALES, **LAGS)
    assert get_guard_error(frame).startswith("target_copy: The feature x equals the target")


def test_monotone_transform_of_the_target_is_found_in_a_plain_table():
    random = np.random.default_rng(0)
    target = random.gamma(3, 20, 1000)
    inputs = np.column_stack([random.normal(size=1000), np.sqrt(target)])
    frame = build_tabular_frame(inputs, target, random)
    assert "near-exact function of x_1," in get_guard_error(frame, predict_constant)


def test_bike_rentals_leak_through_their_two_parts(reference_data):
    rows = pd.read_csv(reference_data / "reference" / "bike_sharing_hourly.csv")
    times = pd.to_datetime(rows["dteday"]) + pd.to_timedelta(rows["hr"], "h")
    frame = rows[["temp", "hr", "casual", "registered"]].assign(id=0, t=times, y=rows["cnt"])
    assert "function of registered and casual" in get_guard_error(frame, predict_constant)
    assert get_outcome(frame.drop(columns=["casual", "registered"]), predict_constant) == "passed"


def test_failure_stands_and_its_diagnosis_names_the_leak():
    report = evaluate_frame(build_frame(SALES, **LAGS, x=SALES), predict_naive, max_mae=1)
    assert (report.verdict, list_findings(report)) == ("failed", [("candidate", "target_copy")])
    assert (report.diagnosis.causes[0].kind, report.diagnosis.causes[0].features) == ("leak", ["x"])


@settings(max_examples=25)
@given(
    shortest_lag=st.integers(1, 9),
    window=st.integers(1, 7),
    horizon=st.sampled_from([1, 2, 7, "from_cutoff"]),
)
def test_horizon_withholds_a_pass_exactly_if_a_lag_is_too_short(shortest_lag, window, horizon):
    frame = build_frame(SALES, x=SALES.shift(shortest_lag).rolling(window).mean())
    is_too_short = shortest_lag < (28 if horizon == "from_cutoff" else horizon)
    outcome = get_outcome(frame, predict_constant, horizon=horizon)
    assert outcome == ("horizon" if is_too_short else "passed")


def test_horizon_accepts_a_permitted_lag_of_a_target_that_seldom_changes():
    sales = pd.DataFrame(SALES.to_numpy()[np.arange(140) // 20], SALES.index)
    frame = build_frame(sales, lag_7=sales.shift(7))
    assert get_outcome(frame, predict_constant, horizon=7) == "passed"
    assert get_outcome(frame, predict_constant, horizon=8) == "horizon"


def test_horizon_accepts_a_short_lag_that_is_given_only_while_it_is_known():
    lag = SALES.shift(7)
    lag.iloc[-21:] = np.nan
    frame = build_frame(SALES, lag_7=lag, lag_28=SALES.shift(28))
    assert get_outcome(frame, predict_constant, horizon="from_cutoff") == "passed"


def test_feature_that_falls_to_zero_with_a_closure_is_not_a_total_to_date():
    sales = pd.concat([SALES] * 3, axis=1, ignore_index=True)
    rain = pd.DataFrame(np.random.default_rng(2).gamma(2, 2, sales.shape), sales.index)
    rain.iloc[112:] = 0
    sales.iloc[112] = 0
    frame = build_frame(sales, lag_1=sales.shift(1), rain=rain)
    assert get_outcome(frame) == "passed"
