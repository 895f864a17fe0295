"""Splitting the label table by time into a training period and a test period."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlgate.config.durations import Months, TimeSpan, to_nanoseconds
from mlgate.core.arrays import BoolArray, IntArray
from mlgate.core.errors import GateError
from mlgate.core.formatting import format_count
from mlgate.data.calendar import DAY, HOUR, MONTH, Calendar
from mlgate.data.cross_section import CrossSection
from mlgate.data.timeline import Timeline
from mlgate.data.train_end import TrainEnd
from mlgate.data.window import EvaluationWindow
from mlgate.io.time_zones import UTC, TimeZone, resolve_local_time

MAX_BUCKETS = 1000
"""The maximum number of time buckets that a test period is aggregated into."""
LAST_TIMES_COUNT = 24
"""Twice `confidence_interval.MIN_TIMESTAMPS`. More would not affect `has_enough_timestamps`."""

# A test period is rejected if the preceding period has over this many times as many rows.
_MAX_ROW_COUNT_RATIO = 5
# Both are fractions of the test rows.
_MAX_PENDING_FRACTION = Fraction(1, 2)
_MAX_OVERLAP_FRACTION = Fraction(1, 5)
_MIN_TIMESTAMP = pd.Timestamp("1700-01-01", tz="UTC")
_MAX_TIMESTAMP = pd.Timestamp("2262-01-01", tz="UTC")


class _BucketLayout(NamedTuple):
    first_step: int
    step_count: int
    steps_per_bucket: int


@dataclass(frozen=True)
class MonitoringPeriods:
    """How the labels of a deployed version divide into periods, which are usually days."""

    last_due_time: int
    """The last time before the rows that are waiting for their labels."""
    coverage: float
    """The monitored steps, as a fraction of those that the limits need. It may exceed 1."""
    required_steps: int
    first_step: int
    """The first step of period 0, from which the previous champion is compared."""
    steps_per_period: int
    comparison_split: TimeSplit | None = None
    """The split from `first_step`, if that is before the latest window."""


@dataclass(frozen=True)
class TimeSplit:
    """The test period, from `start` to `end` inclusive. Times are in the unit of `calendar`.

    The table may have rows after `end`. None of them has a label yet.
    """

    start: int
    end: int
    calendar: Calendar
    label_zone: TimeZone | None = None
    """The zone of the labels' timestamps, or None if they are naive."""
    last_times: tuple[int, ...] = ()
    """The last `LAST_TIMES_COUNT` distinct test times, in ascending order."""
    last_training_time: int = 0
    training_row_count: int = 0
    test_row_count: int = 0
    """The number of rows from `start` to `end`."""
    pending_start: int | None = None
    """The time from which labels are not yet due, or None if all of them are."""
    overlap_row_count: int = 0
    """The number of rows that `window` selects, but that are history due to its `train_end`."""
    window: EvaluationWindow | None = None
    """The window that this split was computed from."""
    fold_cutoffs: tuple[int, ...] = ()
    """In `mlgate.backtest`, the last time before each fold."""
    fold_starts: tuple[int, ...] = ()
    """The first time of each fold."""
    is_trimmed: bool = False
    """Whether `start` is later than `window` specifies, so that the folds have equal lengths."""
    has_row_cutoffs: bool = False
    """Whether the data is a forecast file in which each row has its own cutoff."""
    cross_section: CrossSection | None = None
    """The moments of the training labels, or None if the table is a time series."""
    is_interleaved: bool = False
    """Whether `training.split_column` marks parts that overlap in time. See `given_split`."""
    monitoring: MonitoringPeriods | None = None
    """It is set if the test rows are the latest window of a deployed version."""

    @property
    def candidate_zones(self) -> tuple[TimeZone, ...]:
        """The zones in which a trainer may have expressed a naive timestamp."""
        return (UTC, self.label_zone, self.calendar.zone or UTC) if self.label_zone else (UTC,)

    @property
    def length(self) -> int:
        """The duration of the test period, including its last step."""
        return self.end - self.start + (self.calendar.step or 1)

    @property
    def has_one_row_per_step(self) -> bool:
        """Whether the counted test rows are no more than the steps, as those of one series are."""
        step = self.calendar.step
        return step is not None and 0 < self.test_row_count <= self.length // step + 1

    def mark_test_times(self, times: IntArray) -> BoolArray:
        """Return whether each of `times` is at or after `start`. Earlier times are for training."""
        return times >= self.start

    def to_buckets(self, times: IntArray) -> IntArray:
        """Return the time bucket of each of `times`.

        A bucket is one step, or several if the test period has more than `MAX_BUCKETS` steps.
        Times after `end` are in the last bucket.
        """
        layout = self._bucket_layout
        steps = self.calendar.to_steps(np.minimum(times, self.end))
        return (steps - layout.first_step) // layout.steps_per_bucket

    def count_bucket_steps(self, buckets: IntArray) -> IntArray:
        """Return the number of steps in each of `buckets`. The last bucket may be shorter."""
        _, step_count, steps_per_bucket = self._bucket_layout
        return np.minimum(steps_per_bucket, step_count - buckets * steps_per_bucket)

    @cached_property
    def _bucket_layout(self) -> _BucketLayout:
        first_step, last_step = map(int, self.calendar.to_steps(np.array([self.start, self.end])))
        return _BucketLayout(
            first_step=first_step,
            step_count=last_step - first_step + 1,
            steps_per_bucket=(last_step - first_step) // MAX_BUCKETS + 1,
        )


def compute_time_split(
    timeline: Timeline,
    window: EvaluationWindow,
    table_name: str,
    label_zone: TimeZone | None,
    timezone: str | None = None,
) -> TimeSplit:
    """Split `timeline` as `window` specifies. Raise `GateError` if either period is empty.

    `label_zone` is the zone of the table's timestamps, and `timezone` is `evaluation.timezone`.

    The test size counts back from the last row, and not from the last label. So the start does not
    move when labels are filled in or withdrawn, and a trainer's split agrees with a later gate's.
    """
    if not timeline.row_count:
        if window.test_end:
            raise GateError(f"{table_name} has no rows up to training.test_end. Set a later one.")
        raise GateError(f"{table_name} has no rows. Run the stage that writes it.")
    latest_times = timeline.get_latest_times()
    calendar = infer_calendar(timeline, latest_times, label_zone, timezone)
    first_time = timeline.get_nth_time(1)
    end = int(latest_times[-1])
    start = timeline.get_next_time(_compute_cutoff(timeline, calendar, window, first_time, end))
    if start is None or start == first_time:
        setting = "test_start" if window.test_start else "test_size"
        empty_period = "test" if start is None else "training"
        time_range = " to ".join(calendar.format_times(first_time, end))
        raise GateError(
            f"training.{setting} leaves no {empty_period} rows: {table_name} has "
            f"{timeline.row_count:,} rows from {time_range}, and a timestamp is never on both "
            "sides. Change the split."
        )
    split = TimeSplit(start, end, calendar, label_zone, window=window)
    split = count_period_rows(split, timeline)
    if window.test_duration and not window.test_end:
        duration = to_nanoseconds(window.test_duration)
        _reject_sparse_test_period(split, timeline, duration, table_name)
    split = end_at_last_label(split, timeline)
    if split.end != end:
        split = count_period_rows(split, timeline)
    if window.train_end:
        split = _start_after_train_end(split, timeline, window.train_end)
    return split


def infer_calendar(
    timeline: Timeline, latest_times: IntArray, label_zone: TimeZone | None, timezone: str | None
) -> Calendar:
    """Return the calendar of `latest_times`, in `timezone` or else in the labels' own zone."""
    zone = TimeZone(timezone) if timezone else label_zone or UTC
    return Calendar.infer(latest_times, zone, timeline.longest_series_times)


def end_at_last_label(split: TimeSplit, timeline: Timeline) -> TimeSplit:
    """Return `split` with `pending_start` set, if its last rows are waiting for their labels.

    A few early labels among those rows make no difference. If the rows are over half of the test
    period, `split` is returned unchanged, so that their labels count as missing.
    """
    pending_start = timeline.find_unlabelled_suffix(split.start)
    if pending_start is None or timeline.last_label_time is None:
        return split
    suffix_row_count = timeline.row_count - timeline.count_rows_before(pending_start)
    test_row_count = timeline.row_count - timeline.count_rows_before(split.start)
    if suffix_row_count > _MAX_PENDING_FRACTION * test_row_count:
        return split
    return replace(split, end=timeline.last_label_time, pending_start=pending_start)


def divide_into_folds(split: TimeSplit, timeline: Timeline, fold_count: int) -> TimeSplit:
    """Return the part of `split` that `fold_count` equal folds cover, counted back from its end."""
    if split.is_interleaved and fold_count > 1:
        raise GateError(
            "The parts of training.split_column overlap in time, so they cannot be divided into "
            f"{fold_count} windows. Ask for one, or set training.test_size instead."
        )
    times = timeline.get_latest_times(split.end)
    test_time_count = int(split.mark_test_times(times).sum())
    fold_length = test_time_count // fold_count
    if fold_length == 0:
        raise GateError(
            f"The test period has {format_count(test_time_count, 'timestamp')}, too few for "
            f"{fold_count} windows. Ask for fewer, or raise training.test_size."
        )
    start_indexes = len(times) - fold_length * np.arange(fold_count, 0, -1)
    starts = tuple(times[start_indexes].tolist())
    cutoffs = tuple(times[start_indexes - 1].tolist())
    split = replace(
        split,
        start=starts[0],
        fold_cutoffs=cutoffs,
        fold_starts=starts,
        is_trimmed=starts[0] != split.start,
    )
    return count_period_rows(split, timeline)


def resolve_test_end(window: EvaluationWindow, label_zone: TimeZone | None) -> int | None:
    """Return `window.test_end` in UTC nanoseconds. A naive value is local to `label_zone`."""
    if not window.test_end:
        return None
    return resolve_local_time(window.test_end, [label_zone or UTC])[-1]


def count_period_rows(split: TimeSplit, timeline: Timeline) -> TimeSplit:
    """Return `split` with the row counts and the times that follow from its `start` and `end`."""
    times = timeline.get_latest_times(split.end)
    training_row_count = timeline.count_rows_before(split.start)
    return replace(
        split,
        last_times=tuple(times[times >= split.start][-LAST_TIMES_COUNT:].tolist()),
        last_training_time=timeline.get_nth_time(training_row_count),
        training_row_count=training_row_count,
        test_row_count=timeline.count_rows_before(split.end + 1) - training_row_count,
    )


def _start_after_train_end(split: TimeSplit, timeline: Timeline, train_end: TrainEnd) -> TimeSplit:
    """Move the start of `split` after `train_end`, if that keeps at least 80% of its due rows."""
    latest_instant = train_end.resolve_instants(split.candidate_zones)[-1]
    if not split.start <= latest_instant < split.end:
        return split
    start = timeline.get_next_time(latest_instant)
    assert start is not None
    due_end = split.end + 1 if split.pending_start is None else split.pending_start
    due_row_count = timeline.count_rows_before(due_end) - split.training_row_count
    overlap_row_count = timeline.count_rows_before(start) - split.training_row_count
    if overlap_row_count > _MAX_OVERLAP_FRACTION * due_row_count:
        return split
    split = replace(split, start=start, overlap_row_count=overlap_row_count)
    return count_period_rows(split, timeline)


def _compute_cutoff(
    timeline: Timeline, calendar: Calendar, window: EvaluationWindow, first_time: int, end: int
) -> int:
    """Return the time after which rows are test rows. `timeline` spans `first_time` to `end`."""
    if window.test_start:
        test_start = min(max(pd.Timestamp(window.test_start), _MIN_TIMESTAMP), _MAX_TIMESTAMP)
        return test_start.value - 1
    if window.test_duration:
        return compute_duration_cutoff(timeline, calendar, end, window.test_duration)
    # In floating point, 100 * 0.07 is slightly more than 7, and would be rounded up to 8.
    test_row_count = math.ceil(timeline.row_count * Fraction(str(window.test_fraction)))
    training_row_count = timeline.row_count - test_row_count
    return timeline.get_nth_time(training_row_count) if training_row_count else first_time - 1


def compute_duration_cutoff(
    timeline: Timeline, calendar: Calendar, end: int, span: TimeSpan
) -> int:
    """Return the cutoff that is `span` before `end`, adjusted for daily and monthly data."""
    duration = to_nanoseconds(span)
    cutoff = max(end - duration, _MIN_TIMESTAMP.value)
    if isinstance(span, Months) and cutoff > _MIN_TIMESTAMP.value:
        return _subtract_months(calendar, end, span)
    next_time = timeline.get_next_time(cutoff) or end
    # Across a daylight saving transition, 28 local days may be an hour shorter than 28 * 24 hours.
    # That hour must not add a 29th midnight to the test period.
    if next_time - cutoff <= HOUR:
        following_time = timeline.get_next_time(next_time) or next_time
        is_daily = following_time - next_time > DAY - 2 * HOUR
        if is_daily and duration % DAY == 0:
            return next_time
    return cutoff


def _subtract_months(calendar: Calendar, end: int, months: Months) -> int:
    """Return the same wall-clock time `months` before `end`. A month's last day stays one."""
    # Such steps are whole months, also in a retail calendar.
    if (calendar.step or 0) > MONTH - DAY:
        return end - to_nanoseconds(months) + MONTH // 2
    zone = calendar.zone or UTC
    [local_end] = zone.to_local_time(np.array([end]))
    local_cutoff = local_end - pd.DateOffset(months=months.count)
    if local_end.is_month_end:
        local_cutoff += pd.offsets.MonthEnd(0)
    return max(zone.find_instants(local_cutoff.value))


def _reject_sparse_test_period(
    split: TimeSplit, timeline: Timeline, duration: int, table_name: str
) -> None:
    """Raise `GateError` if the test period has far fewer rows than the preceding `duration`.

    A duration counts back from the last row, so one mistyped year would leave a single test row.
    """
    previous_start = max(split.last_training_time - duration + 1, _MIN_TIMESTAMP.value)
    previous_row_count = split.training_row_count - timeline.count_rows_before(previous_start)
    if split.test_row_count * _MAX_ROW_COUNT_RATIO < previous_row_count:
        [end] = split.calendar.format_times(split.end)
        raise GateError(
            f"training.test_size counts back from the last row of {table_name}, at {end}, and that "
            f"leaves {format_count(split.test_row_count, 'test row')}, against "
            f"{previous_row_count:,} in the preceding period of equal length. Correct the last "
            "dates or, if they are right, set training.test_end."
        )
