"""Horizons, clock changes, new series and quantile columns in simulated forecast files."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss

import mlgate
from mlgate import GateError


def create_backtest(cutoffs, leads, step):
    """Return a backtest in which the error of each forecast equals its lead."""
    rows = [(cutoff + lead * step, cutoff, 100, 100 + lead) for cutoff in cutoffs for lead in leads]
    return pd.DataFrame(rows, columns=["ds", "cutoff", "y", "f"])


def assert_horizons_equal_leads(data, leads):
    report = mlgate.score(data, "y", "f")
    errors = {int(scores.name): scores.metrics["mae"] for scores in report.by_horizon}
    assert errors == {lead: lead for lead in leads}


@pytest.mark.parametrize("history_days", [0, 21])
@pytest.mark.parametrize(
    ("leads", "cutoff_frequency", "unit"),
    [
        ([1, 7, 14], "14D", "D"),
        ([1, 7], "7D", "D"),
        ([1, 2, 3, 7], "7D", "D"),
        ([7, 14, 30], "30D", "D"),
        ([1, 6, 24], "D", "h"),
        (range(12, 19), "D", "h"),
    ],
)
def test_chosen_leads_keep_their_horizons(leads, cutoff_frequency, unit, history_days):
    cutoffs = pd.date_range("2024-03-31", periods=12, freq=cutoff_frequency)
    history = pd.date_range(cutoffs[0] - pd.Timedelta(days=history_days), cutoffs[0], freq=unit)
    frame = create_backtest(cutoffs, leads, pd.Timedelta(1, unit))
    assert_horizons_equal_leads(
        pd.concat([pd.DataFrame({"ds": history[1:], "y": 1}), frame]), leads
    )


def test_business_day_backtest_counts_only_business_days():
    cutoffs = pd.date_range("2024-03-01", periods=8, freq="3B")
    assert_horizons_equal_leads(create_backtest(cutoffs, [1, 2, 3], pd.offsets.BDay()), [1, 2, 3])


def test_history_establishes_unusual_opening_days():
    step = pd.offsets.CustomBusinessDay(weekmask="Sat Sun")
    days = pd.date_range("2024-01-06", periods=16, freq=step)
    frame = create_backtest(days[9::2], [1, 2], step)
    assert any("append two weeks" in note for note in mlgate.score(frame, "y", "f").notes)
    assert_horizons_equal_leads(pd.concat([pd.DataFrame({"ds": days[:10], "y": 1}), frame]), [1, 2])


def test_chosen_step_leads_keep_their_horizons():
    assert_horizons_equal_leads(create_backtest([0, 6, 12], [1, 3, 5], 1), [1, 3, 5])


def test_monthly_backtest_with_cutoffs_between_months_counts_months():
    months = pd.date_range("2023-01-01", periods=12, freq="MS")
    frame = create_backtest(months, [1, 2, 3], pd.offsets.MonthBegin())
    frame["cutoff"] += pd.Timedelta(days=25)
    assert_horizons_equal_leads(frame, [1, 2, 3])


@pytest.mark.parametrize("null_marker", ["", "NA"])
@pytest.mark.parametrize(
    ("start", "step"), [(6, 1), (20240306, 1), (pd.Timestamp("2024-03-06"), pd.Timedelta(days=1))]
)
def test_training_rows_may_have_an_empty_cutoff_in_csv(tmp_path, start, step, null_marker):
    history = pd.DataFrame({"ds": [start - step, start], "y": 1})
    frame = pd.concat([history, create_backtest([start, start + 2 * step], [1, 2], step)])
    frame.to_csv(tmp_path / "f.csv", na_rep=null_marker)
    assert_horizons_equal_leads(tmp_path / "f.csv", [1, 2])


def create_wall_clock_frame(zone, start, frequency="h"):
    times = pd.date_range(start, periods=600, freq=frequency, tz=zone)
    actual = np.random.default_rng(0).normal(100, 10, len(times))
    frame = pd.DataFrame(
        {"t": times.tz_localize(None), "y": actual, "offset": times.strftime("%z")}
    )
    return frame.assign(f=frame["y"][200:] + 1)


@pytest.mark.parametrize(
    ("zone", "start", "frequency"),
    [
        ("Europe/Madrid", "2024-10-10", "h"),
        ("America/Chicago", "2024-10-30", "15min"),
        ("Australia/Adelaide", "2024-03-25", "h"),
    ],
)
def test_hour_repeated_by_a_clock_change_passes_a_baseline_rule(zone, start, frequency):
    frame = create_wall_clock_frame(zone, start, frequency)
    assert frame["t"][200:].duplicated().any()
    report = mlgate.score(frame, "y", "f", time="t", horizon=1, baseline={})
    assert (report.passed, report.rows.scored) == (True, 400)


@pytest.mark.parametrize("time", ["2024-10-27 02:00", "2024-10-26 02:00"])
def test_other_repeated_hours_still_prevent_a_baseline_verdict(time):
    frame = create_wall_clock_frame("Europe/Madrid", "2024-10-10").drop(columns="offset")
    frame = pd.concat([frame, frame[frame["t"] == time][:1]])
    with pytest.raises(GateError, match="rows repeat a series and time"):
        mlgate.score(frame, "y", "f", time="t", horizon=1, baseline={})


def score_with_late_item(first_day, first_forecast_day):
    """Score an item beside another, which has forecasts from day 60 of 88."""
    days = pd.Series(pd.date_range("2024-01-01", periods=88))
    frames = [
        pd.DataFrame({"id": name, "t": days[start:], "y": 5}).assign(
            f=pd.Series(6.0, days.index[forecast_start:])
        )
        for name, start, forecast_start in [("old", 0, 60), ("new", first_day, first_forecast_day)]
    ]
    return mlgate.score(pd.concat(frames), "y", "f", time="t", series="id", max_mae=2)


@pytest.mark.parametrize(("first_day", "first_forecast_day"), [(60, 67), (57, 64), (85, 88)])
def test_warm_up_of_a_new_item_is_history(first_day, first_forecast_day):
    report = score_with_late_item(first_day, first_forecast_day)
    assert (report.passed, report.rows.scored) == (True, 28 + 88 - first_forecast_day)
    assert any("new series' history" in note for note in report.notes)


@pytest.mark.parametrize(("first_day", "first_forecast_day"), [(0, 67), (20, 67), (70, 88)])
def test_omitted_forecasts_after_a_warm_up_raise(first_day, first_forecast_day):
    with pytest.raises(GateError, match=r"no forecast for \d+ rows of new"):
        score_with_late_item(first_day, first_forecast_day)


@pytest.mark.parametrize("configured_index", [0, 1])
@pytest.mark.parametrize(
    "models",
    [
        [
            ["NHITS-lo-90", "NHITS-median", "NHITS-hi-90"],
            ["NBEATS-lo-90", "NBEATS-median", "NBEATS-hi-90"],
        ],
        [["ETS-lo-90", "ETS", "ETS-hi-90"], ["NBEATS-lo-90", "NBEATS-median", "NBEATS-hi-90"]],
        [["y_q0.050", "y_q0.500", "y_q0.950"], ["tft_q0.050", "tft_q0.500", "tft_q0.950"]],
    ],
)
def test_each_prediction_has_its_own_quantile_columns(models, configured_index):
    levels = [0.05, 0.5, 0.95]
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"y": generator.normal(100, 10, 30)})
    expected = {}
    for names in models:
        frame[names] = np.sort(generator.normal(100, 10, (30, 3)))
        losses = [
            mean_pinball_loss(frame["y"], frame[name], alpha=level)
            for name, level in zip(names, levels, strict=True)
        ]
        expected[names[1]] = 2 * np.mean(losses) / frame["y"].mean()
    outputs = {"quantiles": dict(zip(levels, models[configured_index], strict=True))}
    report = mlgate.score(frame, "y", list(expected), outputs=outputs)
    assert {entry.name: entry.metrics["wql"] for entry in report.ranking} == pytest.approx(expected)
