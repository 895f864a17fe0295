"""The rows and the periods on which a deployed version is monitored."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from mlgate import GateError
from mlgate.data.monitoring_split import compute_monitoring_split
from mlgate.data.timeline import InMemoryTimeline
from mlgate.data.window import Deployment, EvaluationWindow


def split_times(times, holdout_count, release_count, **options):
    """Return the split of `times`, of which the first `release_count` were known at the release."""
    counts = np.ones(len(times), np.int64)
    timeline = InMemoryTimeline(times.asi8, counts, counts, times.asi8)
    deployment = Deployment(
        holdout_start=times[release_count - holdout_count].to_pydatetime(),
        holdout_end=times[release_count - 1].to_pydatetime(),
        **options,
    )
    window = EvaluationWindow(deployment=deployment)
    return compute_monitoring_split(timeline, window, "labels", None)


@pytest.mark.parametrize(
    ("frequency", "holdout_count", "required_steps", "steps_per_period"),
    [("h", 672, 168, 24), ("h", 20, 10, 2), ("D", 28, 7, 1), ("B", 20, 7, 1), ("MS", 12, 6, 1)],
)
def test_window_has_as_many_steps_as_the_holdout(
    frequency, holdout_count, required_steps, steps_per_period
):
    for extra_count in range(12):
        row_count = 4 * holdout_count + extra_count
        times = pd.date_range("2020-01-01", periods=row_count, freq=frequency, tz="UTC")
        split = split_times(times, holdout_count, 2 * holdout_count)
        periods = split.monitoring
        assert (split.test_row_count, periods.required_steps, periods.steps_per_period) == (
            holdout_count,
            required_steps,
            steps_per_period,
        )
        assert periods.comparison_split.start == times[2 * holdout_count].value


def test_comparison_covers_the_last_90_complete_periods():
    times = pd.date_range("2020-01-01", periods=24 * 300 + 5, freq="h", tz="UTC")
    split = split_times(times, 672, 24 * 50, duration=timedelta(days=14))
    first_time = times[24 * 210].value
    assert split.monitoring.first_step == split.calendar.to_step(first_time)
    assert times[24 * 209].value <= split.monitoring.comparison_split.start <= first_time


def test_mistyped_year_is_rejected_and_an_outage_is_not():
    times = pd.date_range("2020-01-01", periods=80, freq="D", tz="UTC")
    with pytest.raises(GateError, match=r"no row after 2020-03-20.* until 2021-03-20.* 1 row,"):
        split_times(times.append(times[-1:] + pd.DateOffset(years=1)), 14, 60)
    split = split_times(times.append(times[-1:] + pd.DateOffset(days=20)), 14, 60)
    assert split.test_row_count == 1
