"""Quantile and interval metrics, compared with utilsforecast, scoringrules and formulas."""

import numpy as np
import pytest
import scoringrules
from scipy.stats import norm
from utilsforecast import losses

from mlgate import GateError
from tests.support.frames import create_panel, create_series, get_baseline, score_frame
from tests.support.project import get_check

LEVELS = {0.1: "lo", 0.5: "f", 0.9: "hi"}
OUTPUTS = {"quantiles": LEVELS}


@pytest.fixture
def frame():
    rows = create_panel()
    spread = np.random.default_rng(1).uniform(0.5, 4, (2, len(rows)))
    return rows.assign(lo=rows["f"] - spread[0], hi=rows["f"] + spread[1])


def test_quantile_metrics_match_other_libraries(frame):
    report = score_frame(frame, outputs=OUTPUTS, season=7)
    test = frame.dropna()
    train = frame[frame["f"].isna()]
    actual, lower, upper = (test[name].to_numpy() for name in ("y", "lo", "hi"))
    pinball = [
        scoringrules.quantile_score(actual, test[name].to_numpy(), level)
        for level, name in LEVELS.items()
    ]
    winkler = test.assign(score=scoringrules.interval_score(actual, lower, upper, 0.2))
    scale = train.groupby("id")["y"].apply(lambda y: y.diff(7).abs().mean())
    pooled = test.assign(unique_id=0).rename(columns={"lo": "f-lo-80", "hi": "f-hi-80"})
    columns = {"f": ["f-lo-80", "f", "f-hi-80"]}
    expected = {
        "wql": losses.scaled_crps(pooled, columns, np.array(list(LEVELS)))["f"].item(),
        "coverage": losses.coverage(pooled, ["f"], 80)["f"].item(),
        "width": (upper - lower).mean(),
        "winkler": winkler["score"].mean(),
        "msis": (winkler.groupby("id")["score"].mean() / scale).mean(),
    }
    assert {name: report.metrics[name] for name in expected} == pytest.approx(expected)
    assert [level.pinball for level in report.quantiles.levels] == pytest.approx(
        np.mean(pinball, 1)
    )
    fractions = [(test["y"] <= test[name]).mean() for name in LEVELS.values()]
    assert [level.share_at_or_below for level in report.quantiles.levels] == pytest.approx(
        fractions
    )


def test_crossed_quantiles_are_counted_and_scored_unsorted():
    frame = create_series([5, 10, 10], [10, 10]).assign(lo=[None, 8, 13], hi=[None, 12, 7])
    report = score_frame(frame, outputs=OUTPUTS)
    assert (report.quantiles.crossed, report.metrics["coverage"]) == (1, 0.5)
    assert report.metrics["winkler"] == pytest.approx((4 + (-6 + 30 + 30)) / 2)
    assert "cross in 1 row" in str(report)


def test_actuals_equal_to_a_quantile_report_a_coverage_range():
    frame = create_series([0, 0, 0, 5], [0, 0, 0, 0]).assign(lo=0, hi=9)
    assert "0% to 75% (q0.1)" in " ".join(str(score_frame(frame, outputs=OUTPUTS)).split())


def test_baseline_quantiles_use_errors_before_the_origin():
    actual = np.random.default_rng(0).normal(size=30).cumsum()
    frame = create_series(actual, [0] * 5).eval("lo = f - 1").eval("hi = f + 1")
    widths = [
        2 * norm.ppf(0.9) * np.sqrt(2 * np.mean(np.diff(actual[: row - 1]) ** 2))
        for row in range(25, 30)
    ]
    naive = get_baseline(score_frame(frame, outputs=OUTPUTS, horizon=2), "naive")
    assert naive.metrics["width"] == pytest.approx(np.mean(widths))


@pytest.mark.parametrize("metric", ["wql", "winkler"])
def test_baseline_rule_fails_excessively_wide_interval(frame, metric):
    settings = {"outputs": OUTPUTS, "horizon": 1, "baseline": {"metric": metric}}
    assert score_frame(frame, **settings).passed
    assert not score_frame(frame.eval("hi = hi + 500"), **settings).passed


def test_coverage_limits_apply_to_both_bounds_and_slices(frame):
    coverage = frame.dropna().eval("lo <= y <= hi").groupby(frame["id"]).mean()
    assert not score_frame(frame, outputs=OUTPUTS, max_coverage=coverage.mean() - 0.01).passed
    rule = {"by": "id", "min_coverage": coverage.min() + 0.01, "min_rows": 1}
    report = score_frame(frame, outputs=OUTPUTS, min_coverage=coverage.mean() - 0.01, slices=[rule])
    assert get_check(report, "min_coverage").status == "passed"
    assert not report.passed
    assert coverage.idxmin() in str(report)


def test_missing_quantile_forecast_fails(frame):
    frame.loc[frame.index[-1], "hi"] = np.nan
    assert not score_frame(frame, outputs=OUTPUTS, max_mae=100).passed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"outputs": {"quantiles": {10: "lo"}}}, "between 0 and 1"),
        ({"outputs": {"quantiles": {0.1: "low"}}}, "low"),
        ({"max_wql": 0.2}, "outputs.quantiles"),
        ({"outputs": {"quantiles": {0.5: "f"}}, "min_coverage": 0.8}, "two"),
        ({"horizon": 1, "baseline": {"metric": "winkler"}}, "outputs.quantiles"),
        ({"outputs": OUTPUTS, "horizon": 1, "baseline": {"metric": "coverage"}}, "wql"),
        ({"outputs": OUTPUTS | {"steps": ["f", "hi"]}}, "not supported"),
    ],
)
def test_invalid_quantile_settings_raise(frame, settings, message):
    with pytest.raises(GateError, match=message):
        score_frame(frame, **settings)


def test_prediction_column_is_scored_only_on_its_matching_quantiles(frame):
    frame = frame.rename(columns={"lo": "f-lo", "hi": "f-hi"}).assign(g=frame["f"])
    outputs = {"quantiles": {0.1: "f-lo", 0.9: "f-hi"}}
    with pytest.raises(GateError, match="no column g-lo"):
        score_frame(frame, "g", outputs=outputs)
    narrow = frame.assign(**{"g-lo": frame["g"], "g-hi": frame["g"] + 1})
    assert score_frame(narrow, "g", outputs=outputs).metrics["width"] == pytest.approx(1)
    with pytest.raises(GateError, match="no other prediction column"):
        score_frame(frame, "g", outputs={"steps": ["f", "f-hi"]})
