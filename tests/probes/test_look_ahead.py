"""Predictions that depend on later rows, and the clock of a model's time input."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.datasets import add_lags
from benchmarks.frame_gate import evaluate_frame
from tests.support.guards import (
    FEATURES,
    create_daily_sales,
    get_guard_error,
    get_outcome,
)

LOOK_AHEAD_MODELS = {
    "centred": lambda rows: rows["lag_1"].rolling(3, center=True, min_periods=1).mean(),
    "batch mean": lambda rows: rows["lag_1"] - rows["lag_2"].mean() + 50,
    "next row": lambda rows: rows["lag_1"].shift(-1).fillna(50),
    "noisy": lambda rows: rows["lag_1"].shift(-1).fillna(50) + np.random.normal(0, 1e-3, len(rows)),
}


@pytest.mark.parametrize("model_name", LOOK_AHEAD_MODELS)
@pytest.mark.parametrize("series_count", [1, 6])
def test_look_ahead_detects_dependence_on_later_rows(hourly_frame, model_name, series_count):
    frame = hourly_frame[hourly_frame["id"] < series_count]
    predict = LOOK_AHEAD_MODELS[model_name]
    for batch_count in (1, 6):
        report = evaluate_frame(frame, predict, batch_count=batch_count)
        assert [check.id for check in report.failures] == ["look_ahead"]
    assert get_outcome(frame, predict, horizon="from_cutoff") == "horizon"
    assert get_outcome(frame, predict, known_in_advance=FEATURES) == "passed"


def test_look_ahead_allows_earlier_rows_and_other_series_at_the_same_time(hourly_frame):
    def predict(rows):
        expanding_mean = rows.groupby("id")["lag_1"].transform(lambda lag: lag.expanding().mean())
        return (expanding_mean + rows.groupby("t")["lag_2"].transform("mean")) / 2

    assert evaluate_frame(hourly_frame, predict, inputs=["id", "t", *FEATURES]).passed


def test_look_ahead_in_champion_raises_instead_of_failing_the_candidate(hourly_frame):
    options = {"champion_predict": LOOK_AHEAD_MODELS["next row"], "tagged": True, "champion": {}}
    message = get_guard_error(hourly_frame, **options)
    assert message.startswith("look_ahead: The version loses to the champion, version 1")
    assert "were withheld" in message


@pytest.mark.parametrize("seed", range(6))
def test_look_ahead_is_detected_in_intermittent_series(seed):
    random = np.random.default_rng(seed)
    sales = random.poisson(4, (450, 1)) * (random.random((450, 1)) < 0.15)
    frame = add_lags(pd.DataFrame(sales * 1.0, pd.date_range("2024-01-01", periods=450)), (1,))
    report = evaluate_frame(frame, LOOK_AHEAD_MODELS["centred"], tagged=True)
    assert [check.id for check in report.failures] == ["look_ahead"]


@pytest.mark.parametrize(("shift", "verdict"), [(-1, "failed"), (0, "passed")])
def test_model_that_rejects_a_small_batch_is_probed_on_its_whole_batch(shift, verdict):
    frame = add_lags(create_daily_sales(shop_count=100), (1,))

    def predict(rows):
        return rows["lag_1"].shift(shift).fillna(100).to_numpy().reshape(100 * 28)

    assert get_outcome(frame, predict, test_size="28d") == verdict


def test_model_that_rejects_every_probe_gets_no_pass(hourly_frame):
    def predict(rows):
        assert rows["lag_1"].is_unique
        return rows["lag_1"].shift(-1).fillna(50)

    assert get_guard_error(hourly_frame, predict).startswith("look_ahead: Version 2 fails when")


@pytest.mark.parametrize("model_zone", ["America/New_York", "UTC"])
def test_model_of_the_hour_gets_the_clock_that_it_was_trained_on(model_zone):
    times = pd.date_range("2024-02-20", periods=24 * 25, freq="h", tz="America/New_York")
    noise = np.random.default_rng(0).normal(size=len(times))
    hours = times.tz_convert(model_zone).hour
    frame = pd.DataFrame({"id": 0, "t": times, "y": 20 * np.sin(hours / 4) + noise})
    report = evaluate_frame(frame, lambda rows: 20 * np.sin(rows["t"].dt.hour / 4), inputs=["t"])
    assert report.metrics["mae"] == pytest.approx(np.abs(noise[-120:]).mean())
    assert any("America/New_York" in note for note in report.notes) == (model_zone != "UTC")
