"""The periods in which a series' own labels are absent or constant.

Features that derive from the target repeat such a period later: after a closure of two days, a lag
is null or zero for two days. That is how the features behave in production, and not a broken feed.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlgate.aggregation.panel import Panel
from mlgate.core.arrays import BoolArray, IntArray
from mlgate.data.calendar import DAY, Calendar

_MAX_LAG_DURATION = 35 * DAY
_MIN_DENSITY = 0.5  # A series with labels in fewer of its steps is a list of events.
# An aggregate over days stays constant a little longer than the hourly labels that it repeats.
_MIN_CONSTANT_LENGTH_RATIO = 0.75


@dataclass(frozen=True)
class Runs:
    """Ranges of steps within series. Each array has shape (runs,), sorted by series and step."""

    series: IntArray
    first_steps: IntArray
    last_steps: IntArray
    lengths: IntArray


class Interruptions:
    """Answers whether the labels of `panel` explain runs of null or constant feature values.

    `horizon` is the number of steps ahead that the models forecast, and so their shortest lag.
    """

    def __init__(self, panel: Panel, calendar: Calendar, horizon: int) -> None:
        self._horizon = horizon
        self._panel = panel
        self._calendar = calendar

    def explain_nulls(self, runs: Runs, previous_steps: IntArray) -> BoolArray:
        """Return which `runs` of nulls are a warm-up, or repeat a period without labels.

        `previous_steps` holds the step of the last known value before each run.
        """
        if not self._calendar.step or not len(runs.series):
            return np.zeros(len(runs.series), bool)
        earliest_steps = np.maximum(previous_steps, runs.first_steps - self._max_lag)
        is_explained = self._find_max_repeated_lengths(self._absences, runs) >= runs.lengths
        for lag in {0, self._horizon}:  # A window is incomplete from the first absent step on.
            lengths = self._find_max_lengths(
                self._absences, runs.series, earliest_steps - lag, runs.first_steps - lag
            )
            is_explained |= lengths >= 0
        return self._is_dense[runs.series] & is_explained

    def explain_constants(self, runs: Runs) -> BoolArray:
        """Return which `runs` of one value repeat a period of constant or absent labels."""
        if not self._calendar.step or not len(runs.series):
            return np.zeros(len(runs.series), bool)
        lengths = np.maximum(
            self._find_max_repeated_lengths(self._absences, runs),
            self._find_max_repeated_lengths(self._constant_periods, runs),
        )
        return lengths >= _MIN_CONSTANT_LENGTH_RATIO * runs.lengths

    @cached_property
    def _max_lag(self) -> int:
        """The longest usual lag in steps, other than a year."""
        assert self._calendar.step
        season = self._calendar.get_season(None) or 1
        return max(_MAX_LAG_DURATION // self._calendar.step, 2 * season) + self._horizon

    @cached_property
    def _labelled_rows(self) -> tuple[IntArray, IntArray, BoolArray]:
        """The series and the step of each labelled row, and whether it is its series' first."""
        panel = self._panel
        has_label = ~np.isnan(panel.actual)
        series = panel.series[has_label]
        steps = self._calendar.to_steps(panel.times)[panel.time_codes[has_label]]
        return series, steps, np.diff(series, prepend=-1) != 0

    @cached_property
    def _is_dense(self) -> BoolArray:
        """Shape (series,): whether the series has several labels, in most of its steps."""
        series, steps, is_first = self._labelled_rows
        first_rows = np.flatnonzero(is_first)
        last_rows = np.r_[first_rows[1:], len(series)] - 1
        row_counts = last_rows - first_rows + 1
        spans = steps[last_rows] - steps[first_rows] + 1
        is_dense = np.zeros(len(self._panel.names), bool)
        is_dense[series[first_rows]] = (spans > 1) & (row_counts >= _MIN_DENSITY * spans)
        return is_dense

    @cached_property
    def _absences(self) -> Runs:
        """The steps without a label. The time before a series starts has the length 0."""
        series, steps, is_first = self._labelled_rows
        lengths = np.where(is_first, 1, np.diff(steps, prepend=0) - 1)
        rows = np.flatnonzero(lengths > 0)
        first_steps = steps[rows] - lengths[rows]
        return Runs(series[rows], first_steps, steps[rows] - 1, lengths[rows] - is_first[rows])

    @cached_property
    def _constant_periods(self) -> Runs:
        series, steps, is_first = self._labelled_rows
        actual = self._panel.actual[~np.isnan(self._panel.actual)]
        first_rows, last_rows = find_pair_runs((actual[1:] == actual[:-1]) & ~is_first[1:])
        lengths = steps[last_rows] - steps[first_rows] + 1
        return Runs(series[first_rows], steps[first_rows], steps[last_rows], lengths)

    def _find_max_repeated_lengths(self, periods: Runs, runs: Runs) -> IntArray:
        """Return the longest of `periods` that a lag could have shifted to each of `runs`."""
        assert self._calendar.step
        series = runs.series
        lengths = self._find_max_lengths(
            periods, series, runs.first_steps - self._max_lag, runs.last_steps
        )
        year = 365 * DAY // self._calendar.step
        margin = DAY // self._calendar.step
        yearly_lengths = self._find_max_lengths(
            periods, series, runs.first_steps - year - margin, runs.first_steps - year + margin
        )
        return np.maximum(lengths, yearly_lengths)

    @staticmethod
    def _find_max_lengths(
        periods: Runs, series: IntArray, first_steps: IntArray, last_steps: IntArray
    ) -> IntArray:
        """Return the length of the longest of `periods` that overlaps each range, or -1."""
        all_steps = np.r_[periods.first_steps, periods.last_steps, first_steps, last_steps]
        span = np.ptp(all_steps) + 1
        period_offsets = periods.series * span
        starts = np.searchsorted(period_offsets + periods.last_steps, series * span + first_steps)
        stops = np.searchsorted(
            period_offsets + periods.first_steps, series * span + last_steps, "right"
        )
        bounds = np.column_stack([starts, stops]).ravel()
        max_lengths = np.maximum.reduceat(np.r_[periods.lengths, 0], bounds)[::2]
        return np.where(starts < stops, max_lengths, -1)


def find_pair_runs(is_linked: BoolArray) -> tuple[IntArray, IntArray]:
    """Return the first and last row of each run, where `is_linked[n]` joins rows n and n + 1.

    >>> find_pair_runs(np.array([True, True, False, True]))
    (array([0, 3]), array([2, 4]))
    """
    edges = np.flatnonzero(np.diff(is_linked, prepend=False, append=False))
    return edges[::2], edges[1::2]
