"""Null and stale features, and the ordinary events that resemble them, on simulated frames."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.frame_gate import evaluate_frame
from tests.support.guards import (
    FEATURES,
    build_frame,
    create_daily_sales,
    get_guard_error,
    get_outcome,
    list_findings,
    predict_naive,
)


def predict_last_week(rows):
    return rows["lag_7"].fillna(100)


def open_two_shops(sales):
    sales.iloc[:-20, :2] = np.nan
    return {}


def close_for_two_days(sales):
    sales.iloc[-20:-18] = np.nan
    return {}


def close_for_five_days_with_zeros(sales):
    sales.iloc[-26:-21] = 0
    return {}


def stop_promotions(sales, default=0.0):
    promotions = pd.DataFrame(np.random.default_rng(1).random(sales.shape) < 0.3, sales.index)
    promotions.iloc[-28:] = False
    return {"promotions__active": promotions.map(lambda is_active: 1.0 if is_active else default)}


def quieten_sparse_view(sales):
    return stop_promotions(sales, np.nan)


def stop_rain(sales):
    rain = np.random.default_rng(1).normal(size=(len(sales), 1)).clip(min=0)
    rain[-28:] = 0
    return {"weather__rain": sales * 0 + rain}


@pytest.mark.parametrize(
    "event",
    [
        open_two_shops,
        close_for_two_days,
        close_for_five_days_with_zeros,
        stop_promotions,
        quieten_sparse_view,
        stop_rain,
    ],
)
def test_ordinary_event_is_no_finding_and_changes_no_verdict(event):
    sales = create_daily_sales()
    features = event(sales)
    window = sales.shift(1).rolling(7).mean()
    frame = build_frame(sales, lag_7=sales.shift(7), lag_mean=window, **features)
    report = evaluate_frame(frame, predict_last_week, test_size="28d", max_mae=50)
    assert (report.verdict, list_findings(report)) == ("passed", [])
    assert get_outcome(frame, predict_last_week, test_size="28d", max_mae=1) == "failed"


def test_excluded_warm_up_rows_do_not_count_against_max_missing_features():
    sales = create_daily_sales()
    close_for_two_days(sales)
    frame = build_frame(sales, lag_7=sales.shift(7))
    options = {"test_size": "28d", "missing_features": "exclude"}
    assert evaluate_frame(frame, lambda rows: rows["lag_7"], **options).rows.excluded == 2 * 10


def test_model_may_beat_the_champion_by_handling_new_shops():
    sales = create_daily_sales()
    open_two_shops(sales)
    options = {"test_size": "28d", "tagged": True, "champion": {"max_regression": -0.1}}
    options["champion_predict"] = lambda rows: rows["lag_7"].fillna(0)
    frame = build_frame(sales, lag_7=sales.shift(7))
    assert get_outcome(frame, predict_last_week, **options) == "passed"


def test_feature_outage_names_the_null_rows_of_a_failure(hourly_frame):
    hourly_frame.loc[hourly_frame["t"] >= "2024-01-08 09:00", "lag_1"] = np.nan

    def predict(rows):
        return rows["lag_1"].fillna(0)

    assert get_guard_error(hourly_frame, predict, max_mae=3).startswith(
        "feature_outage: The version would fail, but its features can explain that. The feature "
        "view:lag_1 is null in 138 of 240 test rows (57.5%) from 2024-01-08T09:00:00+00:00 to "
        "2024-01-09T07:00:00+00:00, against 0% of training rows."
    )
    limit = {"view": 0.6}
    assert get_outcome(hourly_frame, predict, max_mae=3, max_missing_features=limit) == "failed"
    report = evaluate_frame(hourly_frame, lambda rows: rows["lag_2"], inputs=["lag_2"])
    assert list_findings(report) == []


@pytest.mark.parametrize("null_condition", ["t < '2024-01-02 12:00'", "t > '2024-01-04'"])
def test_feature_outage_is_found_despite_nulls_in_training(hourly_frame, null_condition):
    is_null = hourly_frame.eval(f"({null_condition}) or t > '2024-01-08 20:00'")
    hourly_frame.loc[is_null, "lag_1"] = np.nan
    report = evaluate_frame(hourly_frame, predict_naive)
    assert list_findings(report) == [("candidate", "feature_outage")]


@pytest.mark.parametrize(
    ("start", "end", "first_time"),
    [
        ("2024-01-05 04:00", "2030", "2024-01-07T16:00"),
        ("2024-01-08", "2024-01-08 20:00", "2024-01-08T00:00"),
    ],
)
def test_frozen_feed_withholds_even_a_pass(hourly_frame, start, end, first_time):
    hourly_frame.loc[hourly_frame["t"].between(start, end, "neither"), FEATURES] = np.nan
    hourly_frame[FEATURES] = hourly_frame.groupby("id")[FEATURES].ffill()
    assert get_guard_error(hourly_frame).startswith(
        f"frozen_feed: No value of the view view changed from {first_time}"
    )


@pytest.mark.parametrize(("shop_count", "day_count"), [(10, 70), (200, 28)], ids=["own", "pooled"])
def test_daily_feature_that_is_frozen_in_most_series_is_stale(shop_count, day_count):
    steps_per_day = 24 if shop_count == 10 else 1
    random = np.random.default_rng(0)
    levels = random.normal(100, 20, (day_count, shop_count)).repeat(steps_per_day, axis=0)
    times = pd.date_range("2024-01-01", periods=len(levels), freq=f"{24 // steps_per_day}h")
    levels = pd.DataFrame(levels, times)
    sales = levels + random.normal(0, 4, levels.shape)
    options = {"predict": lambda rows: rows["level"], "test_size": "7d", "max_mae": 5}
    assert get_outcome(build_frame(sales, level=levels), **options) == "passed"
    levels.iloc[-7 * steps_per_day :, shop_count // 10 :] = np.nan
    message = get_guard_error(build_frame(sales, level=levels.ffill()), **options)
    assert message.startswith("feature_gaps: The version would fail")
    assert "view:level is stale in 1," in message
    assert "(90%)" in message


def test_zeros_in_a_lag_of_an_intermittent_target_are_stale():
    random = np.random.default_rng(0)
    sales = create_daily_sales() * (random.random((140, 10)) < 0.3)
    lag = sales.shift(1)
    lag.iloc[-14:, 5:] = 0
    report = evaluate_frame(build_frame(sales, lag_1=lag), predict_naive, test_size="28d")
    assert list_findings(report) == [("candidate", "feature_gaps")]


def test_lag_whose_job_runs_a_day_late_is_stale():
    sales = create_daily_sales()
    lag = pd.concat([sales.shift(7)[:-28], sales.shift(8)[-28:]])
    message = get_guard_error(build_frame(sales, lag_7=lag), predict_last_week, max_mae=6)
    assert "stale in about 100% of the test rows: it should be lag 7" in message


def test_constant_features_of_a_constant_target_excuse_no_error(hourly_frame):
    hourly_frame.loc[hourly_frame.eval("t > '2024-01-08 01:00' & id > 2"), ["y", *FEATURES]] = 0

    def predict(rows):
        return predict_naive(rows).clip(lower=40)

    assert get_outcome(hourly_frame, predict, max_mae=3, tagged=True) == "failed"
