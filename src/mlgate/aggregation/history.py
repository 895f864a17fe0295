"""The observations of each series, from which baselines and the scale of MASE are computed."""

import numpy as np
import pandas as pd

from mlgate.aggregation.panel import Panel
from mlgate.core.arrays import BoolArray, FloatArray, IntArray, divide_or_default
from mlgate.core.grouping import mark_duplicates
from mlgate.data.calendar import Calendar

# Above this mean series length, a Python loop over the series is faster than pandas' groupby.
_LONG_SERIES_LENGTH = 200


class History:
    """One observation for each series and calendar step that has an actual, sorted by both.

    Rows with the same series and step are averaged, and rows outside the calendar's opening times
    are ignored. For binary search, each observation has one sortable key: its series code times the
    number of distinct steps, plus the index of its step among those.
    """

    def __init__(self, panel: Panel, is_test: BoolArray, calendar: Calendar) -> None:
        self._panel = panel
        self._calendar = calendar
        # Several times may round to one step.
        self._steps, first_time_codes, self._step_index_by_time = np.unique(
            calendar.to_steps(panel.times), return_index=True, return_inverse=True
        )
        self._step_times = panel.times[first_time_codes]
        if len(self._steps) == len(panel.times):
            step_indices = panel.time_codes
        else:
            step_indices = self._step_index_by_time[panel.time_codes]
        keys = self._encode_keys(panel.series, step_indices)
        self.is_duplicate = mark_duplicates(keys[1:] == keys[:-1])
        """Shape (panel rows,): whether another row has the same series and step."""

        rows: IntArray | slice = slice(None)  # The first panel row of each observation.
        self.actual = panel.actual
        """Shape (observations,)."""
        self._is_training = ~is_test
        self._is_open_time = calendar.get_open_mask(panel.times)
        is_ignored = np.isnan(panel.actual)
        if not self._is_open_time.all():
            is_ignored |= ~self._is_open_time[panel.time_codes]
        if self.is_duplicate.any() or is_ignored.any():
            valid_rows = np.flatnonzero(~is_ignored)
            group_starts = np.flatnonzero(np.diff(keys[valid_rows], prepend=-1))
            group_sizes = np.diff(group_starts, append=len(valid_rows))
            self.actual = np.add.reduceat(panel.actual[valid_rows], group_starts) / group_sizes
            self._is_training = np.logical_and.reduceat(self._is_training[valid_rows], group_starts)
            rows = valid_rows[group_starts]
        self._rows = rows
        self._keys = keys[rows]
        self._step_indices = step_indices[rows]
        self._series = panel.series[rows]
        self.starts = np.searchsorted(self._series, np.arange(len(panel.names) + 1))
        """Shape (series + 1,): each series' first observation, then the number of observations."""

    def get_row_steps(self, rows: IntArray) -> IntArray:
        """Return the calendar step of each of the panel indices `rows`."""
        return self._steps[self._step_index_by_time[self._panel.time_codes[rows]]]

    def get_open_mask(self, rows: IntArray) -> BoolArray:
        """Return which of the panel indices `rows` are within the calendar's opening times."""
        return self._is_open_time[self._panel.time_codes[rows]]

    def get_observation_steps(self, observations: IntArray) -> IntArray:
        """Return the calendar step of each of the observation indices `observations`."""
        return self._steps[self._step_indices[observations]]

    def find_observations(self, series: IntArray, steps: IntArray) -> IntArray:
        """Return the index of the observation for each series and step, or -1 if there is none."""
        step_indices = _find_indices(self._steps, steps)
        observations = _find_indices(self._keys, self._encode_keys(series, step_indices))
        return np.where(step_indices < 0, -1, observations)

    def find_last_observations(self, series: IntArray, steps: IntArray) -> IntArray:
        """Return the index of each series' last observation at or before its entry of `steps`.

        If there is none, the index is `starts[series] - 1`.
        """
        keys = self._encode_keys(series, _find_floor_indices(self._steps, steps))
        return _find_floor_indices(self._keys, keys)

    def find_panel_rows(self, series: IntArray, steps: IntArray) -> IntArray:
        """Return the panel index of the labelled row for each series and step, or -1."""
        if not len(self.actual):
            return np.full(len(series), -1)
        observations = self.find_observations(series, steps)
        if isinstance(self._rows, slice):
            return observations
        return np.where(observations < 0, -1, self._rows[observations])

    def find_last_training_steps(self, series: IntArray, test_start: int) -> IntArray:
        """Return each series' last training step, or the step before `test_start` by default."""
        training_counts = self._sum_by_series(self._is_training).astype(np.int64)
        default_step = self._calendar.to_step(test_start) - 1
        last_steps = np.full(len(training_counts), default_step)
        has_training = training_counts > 0
        last_observations = (self.starts[:-1] + training_counts - 1)[has_training]
        last_steps[has_training] = self.get_observation_steps(last_observations)
        return last_steps[series]

    def find_cutoff_steps(self, cutoffs: IntArray) -> IntArray:
        """Return the last step at or before each of `cutoffs`, which may lie between two steps."""
        times = self._panel.times
        nearest_steps = self._calendar.to_steps(cutoffs)
        next_time_codes = np.searchsorted(times, cutoffs, "right").clip(max=len(times) - 1)
        is_after_cutoff = times[next_time_codes] > cutoffs
        is_after_cutoff &= self._steps[self._step_index_by_time[next_time_codes]] <= nearest_steps
        return nearest_steps - is_after_cutoff

    def subtract_seasons(
        self, steps: IntArray, season: int, season_count: IntArray | int
    ) -> IntArray:
        """Return the step `season_count` seasons before each of `steps`, in local time.

        Across a daylight saving transition, this is the same wall-clock time.
        """
        earlier_steps = steps - season_count * season
        clock_shifts = self._calendar.compute_clock_shift(self._step_times, season)
        if clock_shifts is None:
            return earlier_steps
        current_shifts = clock_shifts[np.searchsorted(self._steps, steps)]
        earlier_shifts = clock_shifts[np.searchsorted(self._steps, earlier_steps)]
        return earlier_steps + current_shifts - earlier_shifts

    def compute_cumulative_sum(self, values: FloatArray | BoolArray) -> FloatArray:
        """Return the cumulative sum of `values`, of shape (observations,), within each series."""
        # With one sum over all series, a small series would lose precision after a large one.
        if len(values) > _LONG_SERIES_LENGTH * len(self.starts):
            parts = np.split(values, self.starts[1:-1])
            return np.concatenate([np.cumsum(part, dtype=float) for part in parts])
        series = pd.Categorical.from_codes(self._series, range(len(self.starts)), validate=False)
        return pd.Series(values, dtype=float).groupby(series, observed=False).cumsum().to_numpy()

    def compute_offsets_from_first(self) -> FloatArray:
        """Return each actual minus the first actual of its series."""
        return self.actual - self.actual[self.starts[self._series]]

    def compute_scaled_differences(self) -> FloatArray:
        """Return each first difference divided by the square root of the steps that it spans.

        The value is 0 for the first observation of a series.
        """
        step_counts = np.diff(self._steps[self._step_indices], prepend=0)
        series_starts = self.starts[:-1]
        step_counts[series_starts[series_starts < len(step_counts)]] = 0
        return divide_or_default(np.diff(self.actual, prepend=0), np.sqrt(step_counts))

    def compute_training_scales(self, season: int | None) -> tuple[FloatArray, FloatArray]:
        """Return the mean absolute and the mean squared seasonal naive error on the training rows.

        Both have shape (series,), and are 0 for a series that has no such error.
        """
        if not season or not len(self.actual):
            return np.zeros(len(self._panel.names)), np.zeros(len(self._panel.names))
        error, has_error = self._compute_seasonal_differences(season, self._is_training)
        counts = self._sum_by_series(has_error)
        absolute_sums = self._sum_by_series(np.abs(error, out=error))
        squared_sums = self._sum_by_series(np.square(error, out=error))
        return divide_or_default(absolute_sums, counts), divide_or_default(squared_sums, counts)

    def compute_scales_up_to(
        self, season: int | None, series: IntArray, steps: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the scales of `compute_training_scales`, from all observations up to `steps`.

        `series`, `steps` and both results have the same shape.
        """
        if not season or not len(self.actual):
            return np.zeros(len(series)), np.zeros(len(series))
        error, has_error = self._compute_seasonal_differences(
            season, np.ones(len(self.actual), bool)
        )
        last_indices = self.find_last_observations(series, steps)
        has_history = last_indices >= self.starts[series]
        counts = self.compute_cumulative_sum(has_error)[last_indices] * has_history
        absolute_sums = self.compute_cumulative_sum(np.abs(error))[last_indices]
        squared_sums = self.compute_cumulative_sum(error**2)[last_indices]
        return divide_or_default(absolute_sums, counts), divide_or_default(squared_sums, counts)

    def _compute_seasonal_differences(
        self, season: int, mask: BoolArray
    ) -> tuple[FloatArray, BoolArray]:
        """Return each actual minus the actual one season earlier, and where that is defined.

        The difference is 0 where `mask` is false or there is no earlier actual. All three arrays
        have shape (observations,).
        """
        steps = self._steps
        earlier_step_indices = _find_indices(steps, self.subtract_seasons(steps, season, 1))
        lag_by_step = np.where(
            earlier_step_indices >= 0, np.arange(len(steps)) - earlier_step_indices, 0
        )
        key_lags = lag_by_step[self._step_indices]  # (observations,)
        earlier_keys = self._keys - key_lags
        mask = mask & (key_lags > 0)

        # In a series without gaps, the earlier observation's index is lower by exactly `season`.
        differences = np.zeros(len(self.actual))
        is_defined = np.zeros(len(self.actual), bool)
        np.subtract(self.actual[season:], self.actual[:-season], out=differences[season:])
        np.equal(self._keys[:-season], earlier_keys[season:], out=is_defined[season:])
        is_defined &= mask

        # Only the remaining observations need a binary search.
        remaining = np.flatnonzero(mask ^ is_defined)
        earlier_indices = _find_indices(self._keys, earlier_keys[remaining])
        differences[remaining] = self.actual[remaining] - self.actual[earlier_indices]
        is_defined[remaining] = earlier_indices >= 0
        differences *= is_defined
        return differences, is_defined

    def _encode_keys(self, series: IntArray, step_indices: IntArray) -> IntArray:
        return series * len(self._steps) + step_indices

    def _sum_by_series(self, values: FloatArray | BoolArray) -> FloatArray:
        starts = self.starts[:-1]
        sums = np.zeros(len(starts))
        has_observations = starts < self.starts[1:]
        sums[has_observations] = np.add.reduceat(values, starts[has_observations], dtype=np.float64)
        return sums


def _find_floor_indices(sorted_values: IntArray, queries: IntArray) -> IntArray:
    """Return the index of the last of the distinct `sorted_values` that is <= each query, or -1."""
    if _is_consecutive(sorted_values):  # In a regular panel, a subtraction replaces the search.
        return (queries - sorted_values[0]).clip(-1, len(sorted_values) - 1)
    return np.searchsorted(sorted_values, queries, "right") - 1


def _find_indices(sorted_values: IntArray, queries: IntArray) -> IntArray:
    """Return the index of each of `queries` in the distinct `sorted_values`, or -1."""
    indices = _find_floor_indices(sorted_values, queries)
    return np.where(sorted_values[indices] == queries, indices, -1)


def _is_consecutive(sorted_values: IntArray) -> bool:
    count = len(sorted_values)
    return count > 0 and int(sorted_values[-1]) - int(sorted_values[0]) == count - 1
