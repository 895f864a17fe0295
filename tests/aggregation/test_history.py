"""Baseline forecasts and error scales computed from each series' history."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.frames import create_panel, create_series, get_baseline, score_frame


def compute_baselines_by_loop(values, step, origin, season):
    """Return the four baseline forecasts for `step`. `values` maps each step to its actual."""
    known_steps = sorted(past_step for past_step in values if past_step <= origin)
    if not known_steps:
        return None
    first = known_steps[0]
    last = known_steps[-1]
    same_phase = [past_step for past_step in known_steps if (step - past_step) % season == 0]
    slope = (values[last] - values[first]) / (last - first) if last > first else 0
    return {
        "naive": values[last],
        "seasonal naive": values[same_phase[-1] if same_phase else last],
        "mean": np.mean([values[past_step] for past_step in known_steps]),
        "drift": values[last] + slope * (step - last),
    }


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 5, "from_cutoff"]), st.integers(3, 5))
def test_baselines_and_scales_are_aligned_by_time_across_gaps(seed, horizon, season):
    frame = create_panel(seed, step_count=24, test_step_count=8)
    frame = frame[(np.random.default_rng(seed).random(len(frame)) < 0.7) | (frame["id"] == "s0")]
    errors = []
    mase = []
    for _, rows in frame.assign(step=frame["t"].dt.day).groupby("id"):
        values = dict(zip(rows["step"], rows["y"], strict=True))
        test_rows = rows.dropna()
        training_steps = set(rows["step"]) - set(test_rows["step"])
        for step in test_rows["step"]:
            origin = max(training_steps, default=0) if horizon == "from_cutoff" else step - horizon
            forecasts = compute_baselines_by_loop(values, step, origin, season)
            if forecasts:
                errors.append(
                    {name: abs(values[step] - forecast) for name, forecast in forecasts.items()}
                )
        seasonal_errors = [
            abs(values[past_step] - values[past_step - season])
            for past_step in training_steps
            if past_step - season in training_steps
        ]
        if seasonal_errors and len(test_rows):
            mase.append((test_rows["y"] - test_rows["f"]).abs().mean() / np.mean(seasonal_errors))
    report = score_frame(frame, horizon=horizon, season=season)
    mae_by_baseline = {baseline.name: baseline.metrics["mae"] for baseline in report.baselines}
    assert mae_by_baseline == pytest.approx(pd.DataFrame(errors).mean().to_dict())
    assert report.metrics["mase"] == pytest.approx(np.mean(mase))


@pytest.mark.parametrize("start", ["2024-03-05", "2024-10-29"])
def test_seasonal_naive_uses_local_time_across_dst_changes(start):
    times = pd.date_range(start, periods=24 * 10, freq="h", tz="America/New_York")
    frame = create_series(times.hour.where(times.hour > 3, 0), [0] * 24 * 8, times)
    assert get_baseline(score_frame(frame), "seasonal naive").metrics["mae"] == 0
    assert get_baseline(score_frame(frame, timezone="UTC"), "seasonal naive").metrics["mae"] > 0


@pytest.mark.parametrize(("freq", "field"), [("D", "dayofweek"), ("MS", "month"), ("ME", "month")])
def test_local_days_and_months_stored_in_utc_keep_their_season(freq, field):
    times = pd.date_range("2021-03-01", periods=60, freq=freq, tz="Europe/London")
    frame = create_series(getattr(times, field), [0] * 40, times.tz_convert("UTC"))
    assert get_baseline(score_frame(frame), "seasonal naive").metrics["mae"] == 0


def test_series_without_history_is_excluded_from_baseline_comparison():
    new_series = create_series([100], [0], [2]).assign(id="new")
    naive = get_baseline(
        score_frame(pd.concat([create_series([1, 2, 4], [5]), new_series])), "naive"
    )
    assert (naive.rows, naive.metrics["mae"], naive.model_metrics["mae"]) == (1, 2, 1)


def test_duplicate_rows_do_not_change_baselines():
    frame = create_panel()
    original = score_frame(frame)
    duplicated = score_frame(pd.concat([frame, frame]))
    assert (original.rows.repeated, duplicated.rows.repeated) == (0, 160)
    assert duplicated.metrics["mase"] == pytest.approx(original.metrics["mase"])
    assert get_baseline(duplicated, "naive").metrics["mae"] == pytest.approx(
        get_baseline(original, "naive").metrics["mae"]
    )


@pytest.mark.parametrize("time_format", ["per-series hours", "every 28 days", "202401"])
def test_step_is_inferred_per_series_for_any_timestamp_format(time_format):
    frame = create_panel(freq="MS")
    step = frame.groupby("id").cumcount()
    times = {
        "per-series hours": frame["t"][0]
        + pd.to_timedelta(step * 24 + frame["id"].str[1].astype(int), "h"),
        "every 28 days": frame["t"][0] + pd.to_timedelta(step * 28, "D"),
        "202401": frame["t"].dt.strftime("%Y%m").astype(int),
    }[time_format]
    expected = score_frame(frame.assign(t=step), season=7).metrics["mase"]
    assert score_frame(frame.assign(t=times), season=7).metrics["mase"] == pytest.approx(expected)
