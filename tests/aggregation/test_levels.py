"""`evaluation.aggregates`: scores of sums, against hierarchicalforecast and pandas."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mlgate
from benchmarks.frame_gate import evaluate_frame
from mlgate import GateError
from tests.support.frames import assert_same_report, create_panel, get_baseline, score_frame
from tests.support.project import get_check


def create_grouped_panel(**options):
    """Return 6 series in 2 states, from Monday 1 January. The forecasts start on Wednesday."""
    frame = create_panel(**{"series_count": 6, "step_count": 68, "test_step_count": 24} | options)
    return frame.assign(state=np.where(frame["id"] < "s2", "north", "south"))


def compute_mae(rows, keys):
    sums = rows.groupby(keys)[["y", "f"]].sum()
    return (sums["y"] - sums["f"]).abs().mean()


def test_every_level_of_tourism_equals_hierarchicalforecast(reference_data):
    from hierarchicalforecast.evaluation import evaluate
    from hierarchicalforecast.utils import aggregate
    from utilsforecast import losses

    frame = pd.read_csv(reference_data / "reference" / "tourism.csv", parse_dates=["Quarter"])
    frame = frame.rename(columns={"Quarter": "ds", "Trips": "y"}).assign(Country="Australia")
    keys = ["State", "Region", "Purpose"]
    forecast = frame.groupby(keys)["y"].transform(lambda y: y.shift().rolling(6).mean())
    frame["f"] = forecast.where(frame["ds"] >= "2016")
    levels = [[], keys[:1], keys[2:], keys[:2], keys[::2], keys]
    sums, _, tags = aggregate(
        frame.fillna(0), [["Country", *level] for level in levels], target_cols=("y", "f")
    )
    is_test = sums["ds"] >= "2016"
    sums["seasonal"] = sums.groupby("unique_id")["y"].shift(4)
    functions = [partial(function, seasonality=4) for function in (losses.mase, losses.rmsse)]
    expected = evaluate(
        sums[is_test], [losses.mae, losses.mse, *functions], tags, train_df=sums[~is_test]
    ).set_index(["level", "metric"])

    rules = [{"by": level} if level else {} for level in levels]
    report = mlgate.score(frame, "y", "f", time="ds", series=keys, aggregates=rules, horizon=1)
    for tag, level in zip(tags, report.aggregates, strict=True):
        assert level.groups == len(tags[tag])
        for column, metrics in {
            "f": level.metrics,
            "seasonal": get_baseline(level, "seasonal naive").metrics,
        }.items():
            values = [metrics["mae"], metrics["rmse"] ** 2, metrics["mase"], metrics["rmsse"]]
            assert values == pytest.approx(expected.loc[tag, column].tolist(), rel=1e-9)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([1, 3, "from_cutoff"]), st.booleans())
def test_one_group_for_each_series_equals_the_plain_scores(seed, horizon, has_weights):
    rng = np.random.default_rng(seed)
    frame = create_panel(seed).assign(w=rng.random(240))
    frame["y"] = frame["y"].mask(rng.random(240) < 0.03)
    options = {"weight": "w" if has_weights else None, "horizon": horizon}
    report = score_frame(frame, aggregates={"by": "series"}, **options)
    level = report.aggregates[0]
    assert level.metrics == pytest.approx({name: report.metrics[name] for name in level.metrics})
    assert {baseline.name: baseline.metrics["mase"] for baseline in level.baselines} == (
        pytest.approx({baseline.name: baseline.metrics["mase"] for baseline in report.baselines})
    )


def test_weeks_are_complete_and_their_baselines_come_from_the_summed_history():
    frame = create_grouped_panel()
    frame.loc[(frame["id"] == "s0") & (frame["t"] == "2024-02-27"), "y"] = np.nan
    frame.loc[(frame["state"] == "south") & (frame["t"] == "2024-02-27"), "y"] = np.nan
    rule = {"by": "state", "period": "week", "max_mae": 99, "each": True}
    report = score_frame(frame, aggregates=rule, max_missing_labels=0.1)
    level = report.aggregates[0]
    frame["week"] = frame["t"].dt.isocalendar().week
    complete = frame.dropna().query("week == 8 or (week == 9 and state == 'north')")
    assert (level.name, level.rows, level.incomplete) == ("sum:state:week", 3, 5)
    assert level.metrics["mae"] == pytest.approx(compute_mae(complete, ["state", "week"]))
    assert "2 summed groups" in get_check(report, "max_mae[sum:state:week]").message

    frame = create_grouped_panel()
    totals = frame.groupby(frame["t"].dt.isocalendar().week)["y"].sum()
    level = score_frame(frame, aggregates={"period": "week"}).aggregates[0]
    naive_mae = get_baseline(level, "naive").metrics["mae"]
    assert naive_mae == pytest.approx(totals.diff().abs()[[8, 9]].mean())


@pytest.mark.parametrize(
    ("frequency", "start", "step_count", "period", "expected_counts"),
    [
        ("MS", "2020-01-01", 27, "quarter", (3, 1)),
        ("ME", "2020-01-01", 26, "quarter", (2, 2)),
        ("B", "2024-01-01", 30, "week", (2, 0)),
        ("B", "2024-01-01", 29, "week", (1, 2)),
        ("W-WED", "2024-01-01", 26, "month", (2, 1)),
        ("12h", "2024-01-01", 41, "day", (4, 2)),
        ("D", "2024-02-28", 33, "week", (1, 1)),
    ],
)
def test_only_periods_that_the_test_rows_cover_are_scored(
    frequency, start, step_count, period, expected_counts
):
    frame = create_panel(series_count=2, step_count=step_count, test_step_count=10)
    zone = "Europe/Berlin" if frequency == "D" else None
    frame["t"] = [*pd.date_range(start, periods=step_count, freq=frequency, tz=zone)] * 2
    level = score_frame(frame, aggregates={"period": period}).aggregates[0]
    assert (level.rows, level.incomplete) == expected_counts


def test_missing_labels_do_not_weaken_the_baselines_of_a_sum():
    frame = create_panel().assign(y=10.0)
    frame["f"] = frame["f"] * 0 + 10.1
    frame.loc[[30, 45, 110], "y"] = np.nan
    report = score_frame(frame, aggregates={"baseline": {}}, horizon=1)
    assert get_baseline(report.aggregates[0], "naive").metrics["mae"] == 0
    assert [check.id for check in report.failures] == ["baseline[sum:all]"]


def test_backtest_sums_only_forecasts_with_the_same_cutoff():
    frame = create_grouped_panel()
    windows = [
        frame[frame["t"] > cutoff].assign(cutoff=cutoff, f=frame["f"] + index)
        for index, cutoff in enumerate(pd.to_datetime(["2024-02-18", "2024-02-21"]))
    ]
    test = pd.concat(windows)
    rows = pd.concat([frame[frame["t"] <= "2024-02-18"].assign(f=np.nan), test])
    total, weekly, _ = score_frame(
        rows, aggregates=[{"by": "state"}, {"period": "week"}]
    ).aggregates
    assert total.metrics["mae"] == pytest.approx(compute_mae(test, ["state", "cutoff", "t"]))
    assert (weekly.rows, weekly.incomplete) == (3, 3)
    weeks = frame.groupby(frame["t"].dt.isocalendar().week)["y"].sum()
    naive_mae = (weeks[[8, 9, 9]] - weeks[7]).abs().mean()
    assert get_baseline(weekly, "naive").metrics["mae"] == pytest.approx(naive_mae)


def test_steps_are_summed_with_those_of_the_same_lead():
    frame = create_panel().eval("g = f + 1")
    report = score_frame(frame, outputs={"steps": ["f", "g"]}, horizon=1, aggregates={})
    second = frame.assign(f=frame.groupby("id")["g"].shift())
    pairs = pd.concat([frame.assign(lead=1), second.assign(lead=2)]).dropna(subset="f")
    assert report.aggregates[0].metrics["mae"] == pytest.approx(compute_mae(pairs, ["lead", "t"]))


def create_biased_models():
    """Return a frame, and two models: the first wins in each series, and shares a small bias."""
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(60), pd.date_range("2024", periods=50)])
    frame = index.to_frame(index=False, name=["id", "t"]).assign(x=rng.uniform(50, 150, 3000))
    frame = frame.assign(y=frame["x"] + rng.normal(0, 10, 3000), z=rng.normal(0, 7, 3000))
    frame["region"] = frame["id"] % 3
    return frame, lambda rows: rows["x"] + 3, lambda rows: rows["x"] + rows["z"]


def test_common_bias_wins_each_series_and_fails_the_total():
    frame, predict, predict_champion = create_biased_models()
    rules = {"champion": {}, "require_train_end": False}
    report = evaluate_frame(frame, predict, predict_champion, **rules)
    assert report.passed
    assert "Total of all series: MAE" in str(report)
    test = frame[frame["t"] >= "2024-02-10"]
    champion_mae = compute_mae(test.assign(f=predict_champion), "t")
    assert report.aggregates[0].champion.metrics["mae"] == pytest.approx(champion_mae)

    rules["aggregates"] = [{"champion": {}}, {"by": "region", "max_mae": 999, "each": True}]
    report = evaluate_frame(frame, predict, predict_champion, **rules)
    assert [check.id for check in report.failures] == ["champion[sum:all]"]
    assert "the total are too high" in report.diagnosis.causes[0].sentence
    region_mae = compute_mae(test.assign(f=predict), ["region", "t"])
    assert report.aggregates[1].metrics["mae"] == pytest.approx(region_mae)
    batched = evaluate_frame(frame, predict, predict_champion, batch_count=4, **rules)
    assert_same_report(report, batched)


def test_champion_is_compared_on_the_sums_that_it_forecast():
    frame, predict, predict_champion = create_biased_models()
    options = {"champion_tagged": "2024-01-30", "test_size": 0.5, "require_train_end": False}
    report = evaluate_frame(
        frame, predict, predict_champion, aggregates={"period": "week"}, **options
    )
    level = report.aggregates[0]
    rows = frame[frame["t"].between("2024-02-05", "2024-02-18")]
    weeks = rows["t"].dt.isocalendar().week
    assert (level.rows, level.champion.rows) == (3, 2)
    expected = [compute_mae(rows.assign(f=model), weeks) for model in (predict, predict_champion)]
    assert [level.champion.model_metrics["mae"], level.champion.metrics["mae"]] == (
        pytest.approx(expected)
    )


def test_groups_that_a_feature_changes_have_no_baselines():
    frame, predict, _ = create_biased_models()
    frame["promotion"] = (frame["z"] > 0).astype(float)
    report = evaluate_frame(frame, predict, aggregates=[{"by": "promotion"}, {"by": "region"}])
    changing, constant, _ = report.aggregates
    assert (changing.groups, changing.baselines, changing.metrics["mase"]) == (2, [], None)
    assert constant.baselines


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"max_wql": 0.1}, "quantiles do not add"),
        ({"by": "weekday"}, "To sum over time, set period"),
        ({"by": "stat"}, "Did you mean state"),
        ({"by": "state", "min_rows": 9}, "Set each to true"),
        ({"period": "month", "max_mae": 9}, "the test period has no complete month"),
    ],
)
def test_unusable_level_raises(rule, message):
    with pytest.raises(GateError, match=message):
        score_frame(create_grouped_panel(), aggregates=rule)


@pytest.mark.parametrize("name", ["North", "north."])
def test_group_that_is_misspelled_in_one_row_is_rejected(name):
    rows = create_grouped_panel().assign(region="north")
    rows.loc[3, "region"] = name
    with pytest.raises(GateError, match=f"named both 'north' and '{name}'"):
        score_frame(rows, aggregates={"by": "region"})


def test_too_many_sums_are_refused(monkeypatch):
    monkeypatch.setattr("mlgate.aggregation.group_sums.MAX_CELLS", 200)
    assert score_frame(create_grouped_panel(), aggregates={"by": "state"}).aggregates[0].groups == 2
    with pytest.raises(GateError, match="by id makes over 200 sums"):
        score_frame(create_grouped_panel(), aggregates={"by": "id"})
