"""Consecutive rows of a few series, for the probes that need each row's neighbours in time."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mlgate.aggregation.panel import Panel
from mlgate.aggregation.row_sample import hash_series_names
from mlgate.core.arrays import BoolArray, FloatArray, IntArray
from mlgate.data.calendar import Calendar
from mlgate.data.time_split import TimeSplit

_MAX_ROWS_PER_SERIES = 200
_TARGET_ROW_COUNT = 2000  # A series is included in full if it starts within this many rows.

# A rolling window of n steps is identified by the lags n and n + 1, at which a value leaves it.
_LONG_WINDOWS = (48, 52, 56, 60, 72, 90, 168, 336, 364)
CONSECUTIVE_LAG_COUNT = 32
LAGS = np.array(
    [*range(CONSECUTIVE_LAG_COUNT), -1, -2, *(n + extra for n in _LONG_WINDOWS for extra in (0, 1))]
)
"""The lags of the target that are sampled, the most common first. A negative lag is a lead."""


@dataclass(frozen=True)
class SeriesSample:
    """The last rows of the series with the lowest `series_priority`, by series and time."""

    inputs: pa.Table
    series_priority: IntArray
    """Shape (rows,): a hash of the row's series name, which also identifies the series."""
    time: IntArray
    lagged_actuals: FloatArray
    """Shape (rows, lags): the actual at each of `LAGS`, or NaN. It may have no columns."""

    @classmethod
    def collect(
        cls,
        panel: Panel,
        rows: IntArray,
        inputs: pa.Table,
        mask: BoolArray,
        split: TimeSplit | None = None,
    ) -> SeriesSample:
        """Sample from the model's `inputs` where `mask` is true.

        Both are aligned with the panel indices `rows`. The lagged actuals are collected only if
        there is a `split`.
        """
        input_rows = np.flatnonzero(mask)
        rows = rows[input_rows]
        series = panel.series[rows]
        starts = np.flatnonzero(np.diff(series, prepend=-1))  # (non-empty series,)
        ends = np.r_[starts[1:], len(rows)]
        # A series with constant actuals cannot reveal a leak, so it is sorted last.
        actual = panel.actual[rows]
        is_constant = ~(np.fmin.reduceat(actual, starts) < np.fmax.reduceat(actual, starts))
        hashes = (hash_series_names(panel)[series[starts]] >> 2).astype(np.int64)
        priorities = hashes + is_constant * 2**62
        lengths = np.minimum(ends - starts, _get_max_series_rows(split))
        selected = np.argsort(priorities)[:_TARGET_ROW_COUNT]
        selected = selected[np.cumsum(lengths[selected]) - lengths[selected] < _TARGET_ROW_COUNT]
        indices = np.concatenate(
            [np.arange(ends[index] - lengths[index], ends[index]) for index in selected]
        )
        row_priorities = np.repeat(priorities[selected], lengths[selected])
        lagged_actuals = np.zeros((len(indices), 0))
        if split:
            lagged_actuals = find_lagged_actuals(panel, rows[indices], split.calendar, LAGS)
        times = panel.get_times(rows[indices])
        return cls(inputs.take(input_rows[indices]), row_priorities, times, lagged_actuals)

    def __add__(self, other: SeriesSample) -> SeriesSample:
        priorities = np.r_[self.series_priority, other.series_priority]
        order = np.argsort(priorities, kind="stable")
        series_starts = np.searchsorted(priorities[order], priorities[order])  # (rows,)
        indices = order[series_starts < _TARGET_ROW_COUNT]
        inputs = pa.concat_tables([self.inputs, other.inputs], promote_options="permissive")
        return SeriesSample(
            inputs.take(indices),
            priorities[indices],
            np.r_[self.time, other.time][indices],
            np.vstack([self.lagged_actuals, other.lagged_actuals])[indices],
        )


def _get_max_series_rows(split: TimeSplit | None) -> int:
    """Return the rows to sample from a series, which are more if `split` has only a few series."""
    if split is None or not split.calendar.step:
        return _MAX_ROWS_PER_SERIES
    series_count = max(split.test_row_count * split.calendar.step // split.length, 1)
    return max(_MAX_ROWS_PER_SERIES, _TARGET_ROW_COUNT // series_count)


def mark_equal_values(left: FloatArray, right: FloatArray) -> BoolArray:
    """Return where the values are equal, up to the rounding of either to float32."""
    return np.abs(left - right) <= 2**-23 * np.abs(right)


def find_lagged_actuals(
    panel: Panel, rows: IntArray, calendar: Calendar, lags: IntArray
) -> FloatArray:
    """Return the actuals at `lags` from the panel indices `rows`, with shape (rows, lags).

    A lag counts calendar steps or, if the times are irregular, rows.
    """
    first_rows = panel.starts[panel.series[rows], None]
    last_rows = panel.starts[panel.series[rows] + 1, None] - 1
    sources = rows[:, None] - lags
    if calendar.step is None:
        is_present = (first_rows <= sources) & (sources <= last_rows)
    else:
        steps = calendar.to_steps(panel.times)
        lagged_steps = steps[panel.time_codes[rows], None] - lags
        sources = sources.clip(first_rows, last_rows)
        is_present = steps[panel.time_codes[sources]] == lagged_steps
        # Only in a series with absent or repeated rows can the row be elsewhere.
        first_steps = steps[panel.time_codes[first_rows]]
        last_steps = steps[panel.time_codes[last_rows]]
        is_displaced = ~is_present & (first_steps <= lagged_steps) & (lagged_steps <= last_steps)
        if is_displaced.any():
            time_codes = np.searchsorted(steps, lagged_steps).clip(max=len(steps) - 1)
            keys = panel.series * len(steps) + panel.time_codes
            lagged_keys = panel.series[rows, None] * len(steps) + time_codes
            sources[is_displaced] = np.searchsorted(keys, lagged_keys[is_displaced])
            is_present = steps[panel.time_codes[sources]] == lagged_steps
    return np.where(is_present, panel.actual[sources.clip(first_rows, last_rows)], np.nan)
