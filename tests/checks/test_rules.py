"""Metric limits, baseline rules and slice rules, through `mlgate.score`."""

import uuid

import numpy as np
import pandas as pd
import pytest

from mlgate import GateError
from mlgate.aggregation.slicing import MAX_SLICES
from mlgate.metrics import BUILT_IN_METRICS
from tests.support.frames import create_panel, create_series, score_frame
from tests.support.project import get_check

POINT_METRICS = [
    metric
    for metric in BUILT_IN_METRICS.values()
    if metric.is_score and metric.setting_key != "outputs.quantiles"
]
COST_SETTINGS = {"quantile": 0.9, "cost": {"over": 1, "under": 3}}


@pytest.mark.parametrize("metric", POINT_METRICS, ids=lambda metric: metric.name)
def test_every_metric_has_an_inclusive_limit(metric):
    frame = create_panel()
    [(limit_key, bound)] = metric.get_limit_bounds().items()
    value = abs(score_frame(frame, **COST_SETTINGS).metrics[metric.name])
    tighter_value = value * (1.000001 if bound == "min" else 0.999999)
    assert score_frame(frame, **COST_SETTINGS, **{"max_mae": 99, limit_key: value}).passed
    assert [
        check.id
        for check in score_frame(frame, **COST_SETTINGS, **{limit_key: tighter_value}).failures
    ] == [limit_key]


def test_limit_tolerates_floating_point_rounding():
    assert score_frame(create_series([0.1] * 3, [0] * 3), max_mae=0.1).passed


def test_limit_on_undefined_metric_raises():
    frame = create_series([0, 0, 2], [1, 1, 1])
    assert "zero in 2 of 3 rows; use WAPE or MASE" in score_frame(frame).undefined["mape"]
    with pytest.raises(GateError, match="max_mape cannot be checked: the actual is zero in 2 of 3"):
        score_frame(frame, max_mape=0.5, max_mae=9)


def test_verdict_is_not_judged_without_limits():
    assert score_frame(create_panel()).verdict == "not_judged"


@pytest.mark.parametrize("forecast", [np.nan, np.inf, 1e200])
def test_non_finite_or_huge_forecast_fails_predictions_check(forecast):
    report = score_frame(create_series([1, 2], [1, forecast]), max_mae=9)
    assert [check.id for check in report.failures] == ["predictions"]


@pytest.mark.parametrize(("min_improvement", "status"), [(0.5, "passed"), (0.51, "failed")])
def test_baseline_rule_compares_with_the_best_baseline(min_improvement, status):
    frame = create_series([0, 10, 1, 11, 2, 12], [2.5, 12.5])  # The seasonal naive error is 1.
    check = get_check(
        score_frame(frame, season=2, horizon=1, baseline={"min_improvement": min_improvement}),
        "baseline",
    )
    assert (check.status, check.value) == (status, 0.5)
    assert "seasonal naive: 1" in check.message


def test_baseline_rule_raises_without_history():
    with pytest.raises(GateError, match="baseline cannot be checked: no test row has an earlier"):
        score_frame(create_series([1, 2], [1, 2]), horizon="from_cutoff", baseline={})


@pytest.fixture
def hourly_frame():
    frame = create_panel(step_count=24 * 21, test_step_count=24 * 14, freq="h")
    return frame.assign(region=frame["id"].map({"s0": "north", "s1": "north", "s2": "south"}))


@pytest.mark.parametrize(
    ("by", "get_group_key"),
    [
        ("series", lambda rows: rows["id"]),
        ("region", lambda rows: rows["region"].fillna("(null)")),
        ("hour", lambda rows: rows["local"].dt.hour.astype(str)),
        ("weekday", lambda rows: rows["local"].dt.day_name()),
        ("day", lambda rows: rows["local"].dt.date.astype(str)),
        ("week", lambda rows: rows["local"].dt.isocalendar().week.map("2024-W{:02}".format)),
        (["id", "weekday"], lambda rows: rows["id"] + " / " + rows["local"].dt.day_name()),
    ],
)
def test_slices_match_groupby_in_the_configured_time_zone(hourly_frame, by, get_group_key):
    rows = hourly_frame.dropna(subset="f").assign(
        local=lambda rows: rows["t"] + pd.Timedelta(hours=9)
    )
    expected = (rows["y"] - rows["f"]).abs().groupby(get_group_key(rows)).mean()
    limit = expected.median()
    report = score_frame(hourly_frame, timezone="Asia/Tokyo", slices=[{"by": by, "max_mae": limit}])
    assert {
        slice_result.name: slice_result.value for slice_result in report.slices[0].worst
    } == pytest.approx(expected.to_dict())
    assert report.slices[0].failed == (expected > limit).sum()
    assert report.failures[0].value == pytest.approx(expected.max())


def test_slice_mase_is_the_mean_over_its_series(hourly_frame):
    report = score_frame(
        hourly_frame, slices=[{"by": "region", "values": "north", "max_rmsse": 9, "max_mase": 9}]
    )
    north_metrics = score_frame(hourly_frame[hourly_frame["region"] == "north"]).metrics
    assert [result.worst[0].value for result in report.slices] == pytest.approx(
        [north_metrics["mase"], north_metrics["rmsse"]]
    )


def test_slice_values_are_checked_separately_or_together(hourly_frame):
    rule = {"by": "hour", "values": ["07", 8], "max_mae": 9}
    separate, combined = score_frame(hourly_frame, slices=[rule, rule | {"together": True}]).slices
    assert {slice_result.name for slice_result in separate.worst} == {"07", "8"}
    assert (combined.check, combined.worst[0].rows) == ("max_mae[hour]#2", 2 * 14 * 4)


def create_store_rows(*rows):
    return pd.DataFrame(rows, columns=["id", "y", "f"]).reset_index(names="t")


def test_small_slices_are_exempt_and_their_errors_are_reported():
    frame = create_store_rows(("few", 50, 0), *[("low", 1, 9), ("fine", 40, 41)] * 2)
    rule = {"by": "id", "min_rows": 2, "min_mean_actual": 5, "max_mape": 0.1}
    report = score_frame(frame, slices=[rule])
    [result] = report.slices
    assert report.passed
    assert result.not_judged == {"under min_rows": 1, "under min_mean_actual": 1}
    assert [
        (slice_result.name, slice_result.value) for slice_result in result.worst_not_judged
    ] == [("low", 8), ("few", 1)]


def test_undefined_slice_metric_raises_unless_another_check_fails():
    frame = create_store_rows(*[("zero", 0, 9000), ("zero", 100, 9000), ("fine", 40, 41)] * 2)
    with pytest.raises(GateError, match="max_mape cannot be checked for zero: the actual is zero"):
        score_frame(frame, slices=[{"by": "id", "max_mape": 0.1}])
    assert score_frame(frame, slices=[{"by": "id", "max_mape": 0.01}]).verdict == "failed"
    assert score_frame(frame, max_mae=9, slices=[{"by": "id", "max_mape": 0.1}]).verdict == "failed"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"by": "id", "min_rows": 10**6}, r"checks no slice \(4 under min_rows\)"),
        ({"by": "region", "values": ["North"]}, "no test row has North"),
        ({"by": "id", "values": ["s0", "S3"], "together": True}, "no test row has S3"),
        ({"by": "regoin"}, "Did you mean region"),
    ],
)
def test_slice_rule_that_checks_no_slice_raises(hourly_frame, rule, message):
    with pytest.raises(GateError, match=message):
        score_frame(hourly_frame, slices=[rule | {"max_mae": 9}])


def test_slice_count_above_limit_raises():
    frame = create_series(*[np.arange(MAX_SLICES + 1.0)] * 2)
    with pytest.raises(GateError, match="too many slices"):
        score_frame(frame, slices=[{"by": "y", "max_mae": 1}])


@pytest.mark.parametrize("forecast_count", [0, 1])
def test_missing_forecasts_at_start_of_test_period_prevent_a_pass(forecast_count):
    frame = create_panel()
    frame.loc[frame.index[frame["id"] == "s3"][: 60 - forecast_count], "f"] = np.nan
    with pytest.raises(GateError, match=f"no forecast for {20 - forecast_count} rows of s3"):
        score_frame(frame, max_mae=99)
    assert any("count as history" in note for note in score_frame(frame).notes)


def test_series_may_have_different_cutoffs():
    frame = pd.concat(
        [create_series([1, 2, 3], [4]), create_series([1, 2, 3, 4], [5]).assign(id="b")]
    )
    assert score_frame(frame, max_mae=1).passed


def test_champion_rule_alone_does_not_pass_a_forecast_file():
    assert score_frame(create_panel(), champion={}).verdict == "not_judged"


def test_intervals_and_uuids_are_valid_slice_and_series_keys():
    frame = create_panel().assign(band=lambda rows: pd.cut(rows["y"], [0, 10, 1000]))
    frame["id"] = frame["id"].map(lambda name: uuid.UUID(int=int(name[1])))
    report = score_frame(frame, slices=[{"by": "band", "max_mae": 99}])
    assert {slice_result.name for slice_result in report.slices[0].worst} == {
        "(0, 10]",
        "(10, 1000]",
    }
    assert report.worst_series[0].name == str(uuid.UUID(int=3))


def test_date_slices_are_independent_of_time_zone():
    rule = {"by": "weekday", "values": "Monday", "max_mae": 99}
    utc_report, chicago_report = (
        score_frame(create_panel(), slices=[rule], timezone=zone)
        for zone in ("UTC", "America/Chicago")
    )
    assert utc_report.slices == chicago_report.slices


def test_report_is_truthy_only_if_passed():
    reports = [score_frame(create_panel(), max_mae=limit) for limit in (99, 0, None)]
    assert [bool(report) for report in reports] == [True, False, False]


@pytest.mark.parametrize("rule", [{"max_mase": 1}, {"baseline": {}, "horizon": 1}])
@pytest.mark.parametrize("is_slice_rule", [False, True])
def test_rule_raises_when_less_than_half_of_rows_have_history(rule, is_slice_rule):
    old_series = create_series(np.arange(30.0) % 5, np.arange(20.0, 30) % 5)
    new_series = [
        create_series([10.0], [500.0], [29]).assign(id=f"new{index}") for index in range(11)
    ]
    if is_slice_rule:
        rule = {
            "horizon": 1,
            "slices": [{"by": "all"} | {next(iter(rule)): next(iter(rule.values()))}],
        }
    assert score_frame(pd.concat([old_series, *new_series[:10]]).assign(all=1), **rule).passed
    with pytest.raises(GateError, match="would be computed on 10 of 21 rows"):
        score_frame(pd.concat([old_series, *new_series]).assign(all=1), **rule)


def test_undefined_metric_does_not_hide_a_failed_limit():
    report = score_frame(create_series([0.0, 0.0], [9.0, 9.0]), max_mae=1, max_mape=0.1)
    assert [(check.id, check.status) for check in report.checks[:2]] == [
        ("max_mae", "failed"),
        ("max_mape", "not_applicable"),
    ]


@pytest.mark.parametrize("rule", [{"baseline": {}}, {"slices": {"by": "id", "baseline": {}}}])
def test_repeated_rows_withhold_the_verdict_unless_a_limit_fails(rule):
    frame = create_series([1, 2, 3, 4], [5, 6], times=[0, 1, 2, 2])
    with pytest.raises(GateError, match="2 rows repeat a series and time"):
        score_frame(frame, horizon=1, max_mae=2, **rule)
    report = score_frame(frame, horizon=1, max_mae=1, **rule)
    assert [check.status for check in report.checks[:2]] == ["failed", "not_applicable"]
