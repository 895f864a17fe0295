"""`mlgate.backtest`, compared with an explicit loop over windows."""

from datetime import timedelta

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import mlgate
from mlgate import GateError
from tests.support.intermittent import simulate_intermittent_demand
from tests.support.project import TIME, create_shop_rows


@pytest.fixture
def drift_project(project):
    noise = np.random.default_rng(1).normal(size=len(project.rows))
    project.rows["sales"] += np.arange(len(noise)) / 50 + noise
    project.write_labels(project.rows.drop(columns="x"))
    return project


def test_backtest_trains_each_window_on_all_earlier_rows(drift_project):
    rows = drift_project.rows
    estimator = LinearRegression()
    steps = []
    before = drift_project.snapshot_files()
    report = mlgate.backtest(drift_project.config, estimator, windows=4, progress=steps.append)
    expected = []
    for window in np.split(rows[TIME].unique()[80:], 4):
        train = rows[rows[TIME] < window[0]]
        test = rows[rows[TIME].isin(window)]
        fitted = LinearRegression().fit(train[["x"]], train["sales"])
        expected.append((test["sales"] - fitted.predict(test[["x"]])).abs().mean())
    assert [scores.metrics["mae"] for scores in report.by_cutoff] == pytest.approx(expected)
    assert (report.passed, report.metrics["mae"]) == (
        np.mean(expected) <= 5,
        pytest.approx(np.mean(expected)),
    )
    assert sum("window" in step for step in steps) == 4
    assert not hasattr(estimator, "coef_")
    assert drift_project.snapshot_files() == before


def test_backtest_accepts_quantile_fit_function_and_applies_policy(drift_project):
    training_row_counts = []

    def fit(inputs, target):
        training_row_counts.append(len(inputs))
        offsets = (target - inputs["x"]).quantile([0.1, 0.5, 0.9]).to_numpy()
        return lambda rows: rows[["x"]].to_numpy() + offsets

    quantiles = {"quantiles": {0.1: 0, 0.5: 1, 0.9: 2}}
    drift_project.set("evaluation", outputs=quantiles, min_coverage="70%")
    report = mlgate.backtest(drift_project.config, fit, windows=3)
    assert training_row_counts == [82 * 5, 88 * 5, 94 * 5]
    assert [check.id for check in report.failures] == ["min_coverage"]


@pytest.mark.parametrize(
    ("model", "windows", "message"),
    [
        (LinearRegression(), 21, "20 timestamps, too few"),
        (LinearRegression(), 0, "an integer of at least 1"),
        ("ridge", 2, "estimator"),
        (lambda inputs, target: None, 2, "Return the fitted model"),
        (lambda inputs, target: 1 / 0, 2, "ZeroDivisionError"),
    ],
)
def test_invalid_backtest_arguments_raise(project, model, windows, message):
    with pytest.raises(GateError, match=message):
        mlgate.backtest(project.config, model, windows)


def test_backtest_compares_on_rmse_for_intermittent_demand(project):
    rows = simulate_intermittent_demand().set_axis([TIME, "shop", "x", "sales"], axis=1)
    project.write_labels(rows.drop(columns="x"))
    project.write_source("stats", rows.drop(columns="sales"))
    project.set("evaluation", horizon=1, baseline={})
    report = mlgate.backtest(project.config, LinearRegression(), windows=2)
    assert report.passed
    assert {scores.metric for scores in [*report.baselines, *report.by_cutoff]} == {"rmse"}


def test_backtest_and_evaluate_both_withhold_a_failure_that_a_frozen_feature_explains(project):
    rows = create_shop_rows(10, 24 * 30)
    rows["x"] = rows.groupby(["shop", rows[TIME].dt.date])["x"].transform("first")
    rows["sales"] = rows["x"] + np.random.default_rng(0).normal(size=len(rows))
    project.write_labels(rows.drop(columns="x"))
    daily_rows = rows[rows[TIME].dt.hour == 0].drop(columns="sales")
    is_delivered = (daily_rows[TIME] < "2024-01-25") | (daily_rows["shop"] == 0)
    project.add_view("stats", daily_rows[is_delivered], ttl=timedelta(0))
    project.register()
    for run in (project.evaluate, lambda: mlgate.backtest(project.config, LinearRegression(), 2)):
        with pytest.raises(GateError, match="stats:x is stale in 1,296 of 1,440") as error_info:
            run()
        assert error_info.value.check == "feature_gaps"
