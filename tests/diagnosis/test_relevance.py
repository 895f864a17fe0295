"""A likely cause concerns a check that failed, and a crash in the diagnosis is visible."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error

from benchmarks.diagnosis import has_false_alarm
from benchmarks.frame_gate import evaluate_frame
from mlgate.diagnosis.causes import try_diagnose
from tests.support.diagnosis import FAULT_TIME, TEST_START, predict_true_mean, simulate_frame
from tests.support.frames import create_panel, create_series, score_frame
from tests.support.intermittent import load_car_parts, simulate_intermittent_demand

# The probes skip these features, which makes each evaluation faster.
POLICY = {"tagged": True, "known_in_advance": ["a", "b", "idle", "kind"]}


@pytest.fixture
def frame():
    return simulate_frame(series_count=6)


@pytest.fixture
def noisy_frame(frame):
    """Return a frame whose errors are three times as large from `FAULT_TIME` on."""
    noise = (frame["y"] - predict_true_mean(frame)) * np.where(frame["t"] >= FAULT_TIME, 3, 1)
    return frame.assign(y=predict_true_mean(frame) + noise)


def find_causes(frame, predict=predict_true_mean, **settings):
    report = evaluate_frame(frame, predict, **POLICY | settings)
    assert report.verdict == "failed"
    return {cause.kind: cause.sentence for cause in report.diagnosis.causes}


def test_crash_fails_tests_and_benchmark_but_keeps_the_verdict(monkeypatch):
    monkeypatch.setattr("mlgate.diagnosis.causes.find_change_point", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        score_frame(create_panel(), max_mae=99)
    monkeypatch.setattr("mlgate.report.builder.try_diagnose", try_diagnose)
    report = score_frame(create_panel(), max_mae=99)
    assert report.passed
    assert "ZeroDivisionError" in report.diagnosis.skipped[0]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        has_false_alarm(0)


@pytest.mark.parametrize("transform", [lambda y: y, lambda y: (y - 25) / 6, lambda y: y / 25])
def test_underfitted_model_is_not_on_another_scale(frame, transform):
    frame["y"] = transform(frame["y"])
    training_rows = frame[frame["t"] < TEST_START]
    model = Ridge(alpha=3e5).fit(training_rows[["a", "b"]], training_rows["y"])
    causes = find_causes(frame, lambda rows: model.predict(rows[["a", "b"]]), max_mae=0)
    assert list(causes) == ["spread"]
    assert "underfitted" in causes["spread"]


def test_small_forecasts_of_a_skewed_target_are_on_another_scale(frame):
    # Their mean is between the quartiles of the target, although far from its mean and median.
    frame["y"] = 100 * (frame["a"] / 10) ** 4 + frame["b"] / 10
    causes = find_causes(frame, lambda rows: 1 + (rows["a"] / 10) ** 4, max_mae=1)
    assert "multiplying by 100 and adding -99" in causes["scale"]


def test_standardized_forecasts_are_on_another_scale(frame):
    causes = find_causes(frame, lambda rows: (predict_true_mean(rows) - 25) / 6, max_rmse=1)
    assert "and adding 25 would reduce RMSE by" in causes["scale"]


@pytest.mark.parametrize("limit", ["max_mae", "max_rmse", "max_mape", "max_mase", "max_max_error"])
def test_noisy_period_is_a_cause_of_failed_error_limits(noisy_frame, limit):
    assert list(find_causes(noisy_frame, horizon=1, **{limit: 0})) == ["step"]


def test_failed_min_prediction_reports_the_forecasts_below_the_limit(noisy_frame):
    test_rows = noisy_frame[noisy_frame["t"] >= TEST_START]
    forecast_fraction = (predict_true_mean(test_rows) < 20).mean()
    actual_fraction = (test_rows["y"] < 20).mean()
    assert find_causes(noisy_frame, min_prediction=20) == {
        "range": f"{forecast_fraction:.0%} of the forecasts are below 20, against "
        f"{actual_fraction:.0%} of the actuals."
    }


def test_failed_min_prediction_names_the_feature_that_is_out_of_range(frame):
    frame.loc[(frame["t"] >= FAULT_TIME) & (frame["id"] == 0), "b"] -= 999
    causes = find_causes(frame, min_prediction=0)
    assert list(causes) == ["feature", "range"]
    assert causes["feature"] == (
        "Rows in which b is outside its training range (6.7% of rows) have 100% of the forecasts "
        "below 0."
    )


def test_failed_coverage_reports_both_tails(noisy_frame):
    errors = (noisy_frame["y"] - predict_true_mean(noisy_frame))[noisy_frame["t"] >= TEST_START]
    causes = find_causes(
        noisy_frame,
        lambda rows: np.add.outer(predict_true_mean(rows).to_numpy(), [-0.1, 0, 1]),
        outputs={"quantiles": {0.1: 0, 0.5: 1, 0.9: 2}},
        min_coverage=0.7,
    )
    assert causes == {
        "coverage": f"{(errors < -0.1).mean():.0%} of the actuals are below the interval and "
        f"{(errors > 1).mean():.0%} are above it, where its quantiles imply 10% and 10%."
    }


@pytest.mark.parametrize("key", ["id", "series"])
def test_failed_slice_gets_its_own_cause_and_no_unrelated_period(noisy_frame, key):
    noisy_frame.loc[noisy_frame["id"] == 3, "y"] += 7
    rules = [{"by": key, "max_mae": 99}, {"by": key, "max_mae": 5}]
    report = evaluate_frame(noisy_frame, predict_true_mean, slices=rules, **POLICY)
    causes = {cause.kind: cause.sentence for cause in report.diagnosis.causes}
    assert report.diagnosis.step
    assert causes.keys() == {"bias", "segment"}
    assert causes["bias"].startswith(f"In the slices that fail max_mae[{key}]#2, forecasts are")


@pytest.mark.parametrize("key", ["id", "day", "kind"])
def test_period_is_a_cause_of_the_slices_that_fail_in_it(noisy_frame, key):
    assert list(find_causes(noisy_frame, slices=[{"by": key, "max_mae": 1.2}])) == ["step"]


def test_period_that_affects_both_models_is_not_a_cause_of_a_regression(noisy_frame):
    def predict_with_noise(rows):
        return predict_true_mean(rows) + np.sin(99 * rows["a"])

    settings = {"champion_predict": predict_true_mean, "champion": {}}
    assert "step" in find_causes(noisy_frame, predict_with_noise, max_mae=0, **settings)
    assert "step" not in find_causes(noisy_frame, predict_with_noise, **settings)


@pytest.mark.parametrize(
    ("settings", "expected_kinds"),
    [
        ({"max_mae": 1}, ["step"]),
        ({"max_rmse": 1}, []),
        ({"min_r2": 0.5}, []),
        ({"max_max_error": 99}, []),
        ({"min_prediction": 1}, []),
    ],
)
def test_period_in_a_file_is_not_a_cause_of_a_failure_from_one_outlier(settings, expected_kinds):
    actual = np.random.default_rng(0).normal(size=200) * np.repeat([1, 5], [150, 50])
    actual[20] = 150
    report = score_frame(create_series(actual, [0] * 200), **settings)
    assert report.verdict == "failed"
    assert [cause.kind for cause in report.diagnosis.causes] == expected_kinds


def test_bias_advice_uses_the_failed_metric():
    actual = 10 + np.random.default_rng(0).exponential(size=400)
    frame = create_series(actual, [9] * 400)
    mean_error = actual.mean() - 9
    gain = 1 - actual.std() / root_mean_squared_error(actual, [9] * 400)
    [cause] = score_frame(frame, max_rmse=1).diagnosis.causes
    assert cause.sentence.endswith(f"adding {mean_error:.3g} would reduce RMSE by {gain:.0%}.")
    [cause] = score_frame(frame, max_abs_bias=1).diagnosis.causes
    assert cause.sentence.endswith(f"adding {mean_error:.3g} would remove the bias.")


def assert_no_bias_advice(frame):
    for settings in ({}, {"max_mae": 0}, {"max_rmse": 0}, {"baseline": {"min_improvement": 0.9}}):
        causes = score_frame(frame, horizon=1, **settings).diagnosis.causes
        assert [cause.sentence for cause in causes if cause.kind == "bias"] == []


def test_unbiased_intermittent_forecast_is_not_moved_towards_zero():
    frame = simulate_intermittent_demand()
    frame["f"] = np.where(frame["t"] >= "2024-02-01", 0.33, np.nan)
    assert_no_bias_advice(frame)
    [cause] = score_frame(frame.eval("f = f + 2"), horizon=1, max_mae=1).diagnosis.causes
    assert "too high: subtracting 2.0" in cause.sentence


def test_ridge_on_car_parts_is_not_moved_towards_zero(reference_data):
    frame = load_car_parts(reference_data)
    is_test = frame["t"] >= pd.Timestamp("2001-08-01")
    inputs = frame[["lag", "mean"]]
    frame["f"] = Ridge().fit(inputs[~is_test], frame["y"][~is_test]).predict(inputs)
    assert_no_bias_advice(frame.assign(f=frame["f"].where(is_test)))
