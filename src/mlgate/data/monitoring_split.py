"""Selecting the rows on which a deployed version is monitored.

They follow its release. The limits apply to the latest window of them, and the comparison with the
previous champion to the latest `MAX_PERIODS` periods.
"""

import math
from dataclasses import replace

import pandas as pd

from mlgate.core.errors import GateError
from mlgate.core.formatting import format_count, format_short_time
from mlgate.data.calendar import DAY, Calendar
from mlgate.data.time_split import (
    MonitoringPeriods,
    TimeSplit,
    compute_duration_cutoff,
    compute_time_split,
    count_period_rows,
    infer_calendar,
)
from mlgate.data.timeline import Timeline
from mlgate.data.window import EvaluationWindow
from mlgate.io.time_zones import TimeZone, resolve_local_time

MAX_PERIODS = 90
_MIN_PERIODS_PER_WINDOW = 7
_MIN_LIMIT_STEPS = 7
_MAX_OUTAGE = 300 * DAY


class NoMonitoredLabels(GateError):
    """No label follows the release. `split` has a calendar, and starts and ends at the release."""

    def __init__(self, table_name: str, split: TimeSplit, last_label_time: int | None) -> None:
        [release_end] = split.calendar.format_times(split.end)
        super().__init__(f"No label that is due is later than {format_short_time(release_end)}.")
        self.table_name = table_name
        self.split = split
        self.last_label_time = last_label_time


def compute_monitoring_split(
    timeline: Timeline,
    window: EvaluationWindow,
    table_name: str,
    label_zone: TimeZone | None,
    timezone: str | None = None,
) -> TimeSplit:
    """Return the split of the latest window after the release in `window.deployment`.

    The parameters are those of `compute_time_split`. Unlike a test period, the window counts back
    from the last label that is due. Raise `NoMonitoredLabels` if there is none after the release.
    """
    deployment = window.deployment
    assert deployment
    if not timeline.row_count:
        raise GateError(f"{table_name} has no rows. Run the stage that writes it.")
    calendar = infer_calendar(timeline, timeline.get_latest_times(), label_zone, timezone)
    split = TimeSplit(0, 0, calendar, label_zone, window=window)
    release_ends = [deployment.holdout_end, window.train_end and window.train_end.timestamp]
    release_end = max(
        resolve_local_time(end, split.candidate_zones)[-1] for end in release_ends if end
    )
    pending_start = timeline.find_unlabelled_suffix(release_end + 1)
    last_due_time = _find_last_due_time(timeline, pending_start)
    if last_due_time is None or last_due_time <= release_end:
        empty_split = replace(split, start=release_end, end=release_end)
        raise NoMonitoredLabels(table_name, empty_split, timeline.last_label_time)

    if deployment.duration:
        window_cutoff = compute_duration_cutoff(
            timeline, calendar, last_due_time, deployment.duration
        )
    elif deployment.holdout_start and deployment.holdout_end:
        holdout_duration = pd.Timedelta(deployment.holdout_end - deployment.holdout_start).value
        # Months differ in length, and a whole step could then add one to the window.
        first_step_duration = (calendar.step or 1) - (calendar.step or 0) // 4
        window_cutoff = last_due_time - holdout_duration - first_step_duration
    else:
        gate_split = compute_time_split(timeline, window, table_name, label_zone, timezone)
        window_cutoff = last_due_time - gate_split.length
    duration = last_due_time - window_cutoff
    start = timeline.get_next_time(max(min(window_cutoff, last_due_time - 1), release_end))
    assert start is not None
    assert timeline.last_label_time is not None
    split = replace(split, start=start, end=timeline.last_label_time, pending_start=pending_start)
    comparison_cutoff = release_end
    if deployment.evidence_end:
        comparison_cutoff = max(release_end, pd.Timestamp(deployment.evidence_end).value)
    comparison_start = timeline.get_next_time(comparison_cutoff)
    periods = _divide_into_periods(split, last_due_time, duration, comparison_start)
    split = count_period_rows(replace(split, monitoring=periods), timeline)
    if split.last_training_time > release_end:
        _reject_isolated_rows(split, timeline, duration, table_name)
    if comparison_start is None or comparison_start >= start:
        return split
    earliest_time = last_due_time - _get_max_comparison_duration(calendar, periods)
    comparison_start = timeline.get_next_time(max(comparison_cutoff, earliest_time)) or start
    comparison_split = count_period_rows(replace(split, start=comparison_start), timeline)
    return replace(split, monitoring=replace(periods, comparison_split=comparison_split))


def _find_last_due_time(timeline: Timeline, pending_start: int | None) -> int | None:
    """Return the last time before `pending_start` or, if that is None, the last label's time."""
    if pending_start is None or timeline.last_label_time is None:
        return timeline.last_label_time
    due_row_count = timeline.count_rows_before(pending_start)
    return timeline.get_nth_time(due_row_count) if due_row_count else None


def _reject_isolated_rows(
    split: TimeSplit, timeline: Timeline, duration: int, table_name: str
) -> None:
    """Raise `GateError` if a few rows after a gap of over `duration` hide all earlier labels.

    The window counts back from the last label, so one mistyped date would keep every look pending.
    A table that resumes after an outage has whole timestamps, and rarely a gap of a year.
    """
    assert split.monitoring
    gap = split.start - split.last_training_time
    preceding_row_count = split.training_row_count - timeline.count_rows_before(
        split.last_training_time
    )
    is_sparse = 2 * split.test_row_count < preceding_row_count
    is_distant = gap > _MAX_OUTAGE and split.monitoring.coverage < 1
    if gap > duration and (is_sparse or is_distant):
        previous_time, start = split.calendar.format_times(split.last_training_time, split.start)
        raise GateError(
            f"{table_name} has no row after {previous_time} until {start}, and then "
            f"{format_count(split.test_row_count, 'row')}, which would be the whole window. "
            "Correct the last dates or, if they are right, wait for more rows."
        )


def _divide_into_periods(
    split: TimeSplit, last_due_time: int, duration: int, comparison_start: int | None
) -> MonitoringPeriods:
    """Return the periods from `comparison_start`, for a window of `duration` nanoseconds."""
    calendar = split.calendar
    window_steps = _count_steps(calendar, last_due_time - duration, last_due_time)
    week_steps = _count_steps(calendar, last_due_time - 7 * DAY, last_due_time)
    # A whole week has every weekday. Irregular times may be few, and so need half of the window.
    required_steps = math.ceil(window_steps / 2)
    if calendar.step:
        required_steps = min(required_steps, max(week_steps, _MIN_LIMIT_STEPS))
    required_steps = max(required_steps, 1)

    day_steps = calendar.steps_per_day_and_week[0] if calendar.steps_per_day_and_week else None
    steps_per_period = min(day_steps or week_steps // 7, window_steps // _MIN_PERIODS_PER_WINDOW)
    steps_per_period = max(steps_per_period, math.ceil(window_steps / MAX_PERIODS), 1)
    first_step = calendar.to_step(split.end) + 1
    if comparison_start is not None:
        first_step = calendar.to_step(comparison_start)
    period_count = (calendar.to_step(last_due_time) + 1 - first_step) // steps_per_period
    return MonitoringPeriods(
        last_due_time=last_due_time,
        coverage=(_count_steps(calendar, split.start, last_due_time) + 1) / required_steps,
        required_steps=required_steps,
        first_step=first_step + max(period_count - MAX_PERIODS, 0) * steps_per_period,
        steps_per_period=steps_per_period,
    )


def _get_max_comparison_duration(calendar: Calendar, periods: MonitoringPeriods) -> int:
    """Return a duration that covers `MAX_PERIODS` complete periods and an incomplete one."""
    step_count = (MAX_PERIODS + 1) * periods.steps_per_period
    if calendar.opening_times:
        return math.ceil(step_count / calendar.opening_times.steps_per_week) * 7 * DAY
    return step_count * (calendar.step or 1)


def _count_steps(calendar: Calendar, start: int, end: int) -> int:
    return calendar.to_step(end) - calendar.to_step(start)
