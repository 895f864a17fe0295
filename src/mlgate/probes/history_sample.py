"""A model's numeric features beside the target's lags, as the probes for leaks read them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlgate.aggregation.series_sample import LAGS, SeriesSample, mark_equal_values
from mlgate.core.arrays import MAX_MAGNITUDE, BoolArray, FloatArray, IntArray
from mlgate.io.columns import normalize_column, to_floats
from mlgate.probes.context import ProbeContext

MAX_TRACED_FEATURES = 40
"""The costlier comparisons with the lags are made for this many of `HistorySample.features`."""
MIN_MATCHED_ROWS = 10
_MIN_TEST_ROWS_TO_FIT = 150
_MAX_COMPARED_ROWS = 150


@dataclass(frozen=True)
class HistorySample:
    """Consecutive rows of a few series. Every array has the rows as its first axis."""

    context: ProbeContext
    rows: SeriesSample

    @cached_property
    def actual(self) -> FloatArray:
        return self.get_lag(0)

    def get_lag(self, lag: int) -> FloatArray:
        """Return the actual `lag` steps earlier, which is NaN if there is none."""
        return self.rows.lagged_actuals[:, LAGS.tolist().index(lag)]

    @cached_property
    def is_test(self) -> BoolArray:
        return self.context.spec.split.mark_test_times(self.rows.time)

    def select_fit_rows(self, mask: BoolArray) -> BoolArray:
        """Return the test rows of `mask` or, if they are too few for a fit, all of its rows."""
        return mask & self.is_test if (mask & self.is_test).sum() >= _MIN_TEST_ROWS_TO_FIT else mask

    @cached_property
    def follows_previous_row(self) -> BoolArray:
        """Whether the row is in the series of the sample's previous row."""
        return np.diff(self.rows.series_priority, prepend=-1) == 0

    def get_previous_values(self, values: FloatArray) -> FloatArray:
        """Return each row's previous value in its series, or NaN."""
        return np.where(self.follows_previous_row, np.roll(values, 1), np.nan)

    def mark_changes(self, values: FloatArray) -> BoolArray:
        """Return the rows in which `values` change. Where nothing changes, every lag is equal."""
        previous = self.get_previous_values(values)
        previous[np.isnan(previous)] = find_mode(values)
        return ~np.isnan(values) & (values != previous)

    @cached_property
    def horizons(self) -> IntArray:
        """The shortest lag of the target that is known for each row."""
        spec = self.context.spec
        if isinstance(spec.horizon, int):
            return np.full(len(self.actual), spec.horizon)
        starts = np.array(spec.split.fold_starts or [spec.split.start])
        row_starts = starts[(np.searchsorted(starts, self.rows.time, "right") - 1).clip(min=0)]
        calendar = spec.split.calendar
        if calendar.step:
            return (calendar.to_steps(self.rows.time) - calendar.to_steps(row_starts) + 1).clip(1)
        # With irregular times, a lag counts rows.
        indices = np.arange(len(self.actual))
        is_first = ~(self.follows_previous_row & (np.roll(self.rows.time, 1) >= row_starts))
        return indices - np.maximum.accumulate(np.where(is_first, indices, 0)) + 1

    @cached_property
    def features(self) -> dict[str, FloatArray]:
        """The numeric feature inputs that vary, the most correlated with the target first."""
        model_spec = self.context.model_spec
        names = {column: name for name, column in model_spec.selection.columns_by_name.items()}
        features = {}
        for input_name, column in model_spec.inputs.items():
            values = to_floats(normalize_column(self.rows.inputs[input_name]))
            if values is None or column not in names:
                continue
            values = np.where(np.abs(values) <= MAX_MAGNITUDE, values, np.nan)
            if np.fmin.reduce(values) < np.fmax.reduce(values):
                features[names[column]] = values
        return dict(sorted(features.items(), key=lambda item: -self._correlate(item[1])))

    @cached_property
    def known_names(self) -> set[str]:
        """The features that the policy declares as known in advance."""
        model_spec = self.context.model_spec
        columns = model_spec.get_columns(self.context.spec.policy.known_in_advance)
        names = model_spec.selection.columns_by_name
        return {name for name, column in names.items() if column in columns}

    def _correlate(self, values: FloatArray) -> float:
        """Return the absolute correlation of `values` with the target, up to a common factor."""
        is_valid = ~np.isnan(values)
        x = values[is_valid] - values[is_valid].mean()
        x /= np.abs(x).max()
        return float(abs(x @ self.actual[is_valid]) / np.sqrt(x @ x))


def select_evenly(mask: BoolArray, max_count: int) -> IntArray:
    """Return at most `max_count` of the indices where `mask` is true."""
    rows = np.flatnonzero(mask)
    return rows[:: len(rows) // max_count + 1]


def measure_equal_fractions(
    candidates: FloatArray, values: FloatArray, mask: BoolArray
) -> FloatArray:
    """Return how often each row of `candidates` equals `values` in `mask`, or 0 if by chance."""
    rows = select_evenly(mask, _MAX_COMPARED_ROWS)
    if len(rows) < MIN_MATCHED_ROWS:
        return np.zeros(len(candidates))
    candidates = candidates[:, rows]
    is_equal = mark_equal_values(candidates, values[rows])
    compared_counts = (~np.isnan(candidates)).sum(axis=1)
    is_varied = mark_varied_matches(is_equal, values[rows], compared_counts)
    # A long lag that few rows have can match them by chance.
    has_evidence = is_varied & (compared_counts >= max(MIN_MATCHED_ROWS, len(rows) // 3))
    return np.where(has_evidence, is_equal.sum(axis=1) / compared_counts.clip(1), 0)


def mark_varied_matches(
    is_equal: BoolArray, values: FloatArray, compared_counts: IntArray | int
) -> BoolArray:
    """Return whether each row of `is_equal` matches more of `values` than their mode.

    A flag that turns off equals any lag of sparse counts, and any statistic of a closure.
    """
    return np.asarray(is_equal[..., values != find_mode(values)].sum(axis=-1) > compared_counts / 5)


def find_mode(values: FloatArray) -> float:
    """Return the most frequent of `values` other than NaN."""
    distinct_values, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return float(distinct_values[counts.argmax()])
