"""The zero baseline, and the metric of a comparison that sets none."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

from benchmarks.frame_gate import evaluate_frame
from mlgate.checks.verdict import run_checks
from tests.support.arrays import compare_forecasts
from tests.support.frames import create_panel, create_series, get_baseline, score_frame
from tests.support.intermittent import load_car_parts, simulate_intermittent_demand
from tests.support.project import get_check

DEMAND = simulate_intermittent_demand()
IS_TEST = DEMAND["t"] >= DEMAND["t"].unique()[-12]


def score_demand(forecast, frame=DEMAND, **settings):
    return score_frame(frame.assign(f=np.where(IS_TEST, forecast, np.nan)), horizon=1, **settings)


@pytest.mark.parametrize("details", [True, False])
def test_unset_metric_is_rmse_where_zero_is_the_best_baseline(details):
    report = score_demand(DEMAND["rate"], baseline={}, details=details)
    running_mean = DEMAND.groupby("id")["y"].transform(lambda y: y.expanding().mean().shift())
    actual = DEMAND["y"][IS_TEST]
    model_rmse = root_mean_squared_error(actual, DEMAND["rate"][IS_TEST])
    baseline_rmse = root_mean_squared_error(actual, running_mean[IS_TEST])
    assert report.passed
    assert get_check(report, "baseline").value == pytest.approx(1 - model_rmse / baseline_rmse)
    assert get_baseline(report, "zero").metrics["mae"] == pytest.approx(
        mean_absolute_error(actual, 0 * actual)
    )
    assert any("RMSE is therefore the default metric of baseline." in note for note in report.notes)
    assert score_demand(0, baseline={}, details=details).verdict == "failed"


def test_report_omits_a_zero_baseline_that_is_not_the_best():
    report = score_frame(create_panel(), horizon=1, baseline={})
    assert {baseline.metric for baseline in report.baselines} == {"mae"}
    assert "zero" not in [baseline.name for baseline in report.baselines]
    assert report.notes == []


def test_explicit_mae_is_kept_and_a_tie_with_zero_fails():
    report = score_demand(0, baseline={"metric": "mae"})
    [failure] = report.failures
    assert (failure.id, failure.value) == ("baseline", 0)
    assert "a tie with a forecast of zero does not pass" in failure.message
    assert any("MAE favours a forecast of zero" in note for note in report.notes)
    assert score_demand(0, baseline={"metric": "mae", "min_improvement": -0.01}).passed


def test_tie_with_another_baseline_passes():
    assert score_frame(create_series([1, 5, 9, 9, 9], [9, 9]), horizon=1, baseline={}).passed


@given(
    actual=st.lists(st.sampled_from([0, 0, 0, 0.1, 1, 7, -2]), min_size=4, max_size=12),
    rule=st.sampled_from([{}, {"metric": "mae"}, {"metric": "rmse"}, {"metric": "wql"}]),
    horizon=st.sampled_from([1, "from_cutoff"]),
)
def test_all_zero_forecast_passes_only_if_it_is_exact(actual, rule, horizon):
    is_exact = not any(actual[-3:])
    if is_exact and rule == {"metric": "wql"}:  # WQL divides by the sum of the actuals.
        rule = {}
    report = score_frame(
        create_series(actual, [0, 0, 0]).eval("low = f").eval("high = f"),
        outputs={"quantiles": {0.1: "low", 0.9: "high"}},
        horizon=horizon,
        baseline=rule,
        details=False,
    )
    assert report.passed == is_exact


@pytest.mark.parametrize("batch_count", [1, 3])
@pytest.mark.parametrize("rule_id", ["baseline", "champion"])
def test_slice_rule_uses_rmse_if_zero_is_best_in_a_checked_slice(rule_id, batch_count):
    is_dense = DEMAND["id"] % 2 == 0
    frame = DEMAND.assign(y=DEMAND["y"] + 50 * is_dense, rate=DEMAND["rate"] + 50 * is_dense)
    frame["group"] = is_dense.astype(float)

    def evaluate(predict, **slice_settings):
        return evaluate_frame(
            frame,
            predict,
            lambda rows: rows["rate"],
            tagged=True,
            batch_count=batch_count,
            horizon=1,
            baseline={},
            slices=[{"by": "group", rule_id: {}} | slice_settings],
        )

    def zero_sparse_series(rows):
        return rows["rate"] * rows["group"]

    report = evaluate(lambda rows: rows["rate"])
    assert report.passed
    assert "MAE" in get_check(report, "baseline").message
    assert any(f"default metric of slices[0].{rule_id}." in note for note in report.notes)
    assert get_check(evaluate(zero_sparse_series), f"{rule_id}[group]").status == "failed"
    assert "MAE" in evaluate(zero_sparse_series, min_mean_actual=10).slices[0].measure


@pytest.mark.parametrize("rule", [{}, {"confidence": 0.9}])
def test_all_zero_forecast_does_not_beat_a_champion_by_default(rule):
    actual = DEMAND.pivot(index="id", columns="t", values="y").to_numpy()
    rate = DEMAND.pivot(index="id", columns="t", values="rate").to_numpy()
    summary = run_checks(compare_forecasts(actual, 0 * rate, rate, champion=rule))
    assert (summary.verdict, summary.champion.comparison.metric) == ("failed", "rmse")
    assert run_checks(compare_forecasts(actual, rate, 0 * rate, champion=rule)).verdict == "passed"


def test_ridge_passes_and_zeros_fail_on_car_parts(reference_data):
    frame = load_car_parts(reference_data)
    is_test = frame["t"] >= pd.Timestamp("2001-08-01")
    inputs = frame[["lag", "mean"]]
    frame["f"] = Ridge().fit(inputs[~is_test], frame["y"][~is_test]).predict(inputs)
    frame["f"] = frame["f"].where(is_test)
    assert score_frame(frame, horizon=1, baseline={}).passed
    assert score_frame(frame.eval("f = 0 * f"), horizon=1, baseline={}).verdict == "failed"
