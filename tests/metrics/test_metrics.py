"""Point metrics, compared with scikit-learn, utilsforecast and statsmodels."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa.stattools import acf
from utilsforecast import losses

import mlgate
from tests.support.frames import create_panel, create_series, score_frame

VALUES = st.floats(-1e6, 1e6).map(lambda value: round(value, 3))
SEEDS = st.integers(0, 10**6)


@given(
    st.lists(
        st.tuples(VALUES.filter(bool), VALUES),
        min_size=2,
        max_size=30,
        unique_by=lambda pair: pair[0],
    )
)
def test_metrics_match_scikit_learn_and_reference_formulas(pairs):
    actual, forecast = zip(*pairs, strict=True)
    report = score_frame(
        create_series(actual, forecast), quantile=0.8, cost={"over": 2, "under": 5}
    )
    expected = {
        "mae": metrics.mean_absolute_error(actual, forecast),
        "rmse": metrics.root_mean_squared_error(actual, forecast),
        "r2": metrics.r2_score(actual, forecast),
        "max_error": metrics.max_error(actual, forecast),
        "mape": metrics.mean_absolute_percentage_error(actual, forecast),
        "pinball": metrics.mean_pinball_loss(actual, forecast, alpha=0.8),
        "bias": sum(y - f for y, f in pairs) / len(pairs),
        "smape": sum(2 * abs(y - f) / (abs(y) + abs(f)) for y, f in pairs) / len(pairs),
        "wape": sum(abs(y - f) for y, f in pairs) / sum(map(abs, actual)),
        "cost": sum(5 * (y - f) if y > f else 2 * (f - y) for y, f in pairs),
    }
    assert {name: report.metrics[name] for name in expected} == pytest.approx(
        expected, rel=1e-6, abs=1e-6
    )


@given(SEEDS, st.integers(1, 9))
def test_scaled_metrics_match_utilsforecast(seed, season):
    frame = create_panel(seed)
    report = score_frame(frame.sample(frac=1, random_state=seed), season=season)
    frame = frame.rename(columns={"id": "unique_id", "t": "ds"})
    train = frame[frame["f"].isna()]
    test = frame.dropna()
    for name in ("mase", "rmsse"):
        compute_loss = partial(getattr(losses, name), seasonality=season)
        expected = compute_loss(test, ["f"], train_df=train)["f"]
        assert report.metrics[name] == pytest.approx(expected.mean())
        assert getattr(report.scale, f"median_{name}") == pytest.approx(expected.median())


@given(SEEDS, st.sampled_from([(1, 10), (7, 14), (24, 20)]))
def test_residual_diagnostics_match_statsmodels(seed, season_and_lags):
    season, lags = season_and_lags
    frame = create_panel(seed, series_count=3, step_count=100, test_step_count=100)
    errors = [(rows["y"] - rows["f"]).to_numpy() for _, rows in frame.groupby("id")]
    expected_results = [acorr_ljungbox(series_errors, [lags]).iloc[0] for series_errors in errors]
    pooled = score_frame(frame, season=season).residuals
    assert pooled.autocorrelation.values == pytest.approx(
        np.mean([acf(series_errors, nlags=lags)[1:] for series_errors in errors], 0)
    )
    assert pooled.ljung_box.rejected == sum(
        result["lb_pvalue"] < 0.05 for result in expected_results
    )
    assert sum(pooled.histogram.counts) + pooled.histogram.outside == 300
    single_series = score_frame(frame[:100], season=season).residuals.ljung_box
    assert [single_series.statistic, single_series.p_value] == pytest.approx(
        list(expected_results[0])
    )


def test_r2_is_numerically_stable_for_large_means():
    random = np.random.default_rng(0)
    actual = 1e9 + random.normal(size=5000)
    forecast = actual + random.normal(0, 0.5, 5000)
    expected = metrics.r2_score(actual - 1e9, forecast - 1e9)
    assert score_frame(create_series(actual, forecast)).metrics["r2"] == pytest.approx(
        expected, abs=1e-7
    )


def test_r2_of_constant_target_is_undefined_despite_rounding():
    assert score_frame(create_series([0.1] * 3001, [0.1] * 3001)).metrics["r2"] is None


def test_series_without_scale_are_excluded_and_counted():
    constant_series = create_series([5, 5, 5, 9], [0]).assign(id="flat")
    report = score_frame(
        pd.concat(
            [
                create_series([1, 3, 5, 7], [6]),
                constant_series,
                create_series([4], [0]).assign(id="new"),
            ]
        )
    )
    assert (report.metrics["mase"], report.scale.series, report.scale.left_out) == (
        0.5,
        1,
        2,
    )


@pytest.mark.parametrize("layout", ["one row each", "irregular", "repeated", "one timestamp"])
def test_non_time_series_data_gets_applicable_metrics(layout):
    random = np.random.default_rng(0)
    frame = create_panel(series_count=1, step_count=200, test_step_count=100)
    random_times = pd.to_datetime(np.sort(random.integers(0, 10**16, 200)))
    frame = {
        "one row each": frame.assign(id=range(200)),
        "irregular": frame.assign(t=random_times),
        "repeated": frame.assign(t=frame["t"][::4].repeat(4).to_numpy()),
        "one timestamp": frame[100:].assign(t=random_times[0]),
    }[layout]
    report = score_frame(frame)
    rows = frame.dropna()
    assert report.metrics["r2"] == pytest.approx(metrics.r2_score(rows["y"], rows["f"]))
    assert (report.metrics["mase"] is None) == (layout != "repeated")


def test_prediction_columns_are_ranked_and_the_first_is_checked():
    frame = create_series([1, 2, 3], [4, 5]).assign(good=[9, 2, 3.5], holed=[None, 2, None])
    report = score_frame(frame, ["f", "good", "holed"], max_mae=1)
    assert [(entry.name, entry.metrics["mae"]) for entry in report.ranking] == [
        ("good", 0.25),
        ("f", 2),
    ]
    assert not report.passed
    assert "holed is not ranked: it lacks 1 forecast." in report.notes


def test_time_column_may_be_a_period_index():
    frame = pd.DataFrame(
        {"y": range(14), "f": [None] * 13 + [7]},
        pd.period_range("2023-01", periods=14, freq="M", name="month"),
    )
    assert mlgate.score(frame, "y", "f", time="month").metrics["mase"] == 6 / 12
