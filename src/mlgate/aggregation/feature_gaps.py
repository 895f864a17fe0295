"""Marking the rows in which a feature is null or stale, although no ordinary event explains it.

A feature is stale if it keeps one value for far longer than its own update rate allows. That rate
is measured at several intervals, as the probability that two training rows so far apart have the
same value. It is near zero for a lag, and for a daily feature from one day on. It is high at every
interval for rain, promotions and static features, which are therefore never stale.

A series with enough sampled training rows has its own rates. The others are pooled, so their counts
are evaluated only after all batches are merged.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.interruptions import Interruptions, Runs, find_pair_runs
from mlgate.aggregation.panel import Panel
from mlgate.core.arrays import BoolArray, FloatArray, IntArray
from mlgate.data.time_split import TimeSplit

MAX_REPEAT_PROBABILITY = 0.3
POOLED_INTERVAL_COUNT = 3
"""In the pooled series, a run may be stale if it lasts this many intervals."""

_INTERVAL_DIVISORS = (64, 32, 16, 8, 4, 2)  # The intervals are these parts of the test period.
_IRREGULAR_STEP_COUNT = 256  # A test period with irregular times is divided into this many steps.
_MIN_SERIES_TRAINING_ROWS = 30
_MIN_CHANGES = 10
_MIN_RUN_ROWS = 4
_MIN_INTERVAL_COUNT = 2
_MAX_RUN_PROBABILITY = 1e-5
_USUAL_VALUE_FRACTION = 0.2
_NO_DURATION = np.iinfo(np.int64).max


def to_steps(times: IntArray, split: TimeSplit) -> IntArray:
    """Return the calendar steps of `times` or, if they are irregular, short equal steps."""
    if split.calendar.step:
        return split.calendar.to_steps(times)
    return times // max(split.length // _IRREGULAR_STEP_COUNT, 1)


def list_intervals(split: TimeSplit) -> IntArray:
    """Return the intervals, in steps and in ascending order, at which update rates are measured."""
    return np.unique((_count_test_steps(split) // np.array(_INTERVAL_DIVISORS)).clip(min=1))


def _count_test_steps(split: TimeSplit) -> int:
    first_step, last_step = to_steps(np.array([split.start, split.end]), split)
    return int(last_step - first_step + 1)


@dataclass(frozen=True)
class StaleCounts:
    """The stale test rows of one feature. Each array has shape (intervals,)."""

    row_count: int
    """The stale rows of the series that have their own update rates."""
    min_duration: int
    """The shortest duration, in steps, from which a run was stale in one of those series."""
    pooled_pair_counts: IntArray
    """The pairs of training rows in the pooled series, whose later value is not zero."""
    pooled_repeat_counts: IntArray
    """Those pairs in which both values are equal."""
    pooled_run_row_counts: IntArray
    """The test rows in non-zero runs of at least `POOLED_INTERVAL_COUNT` intervals."""
    pooled_row_count: int
    """The test rows of the pooled series whose value is not zero."""

    def __add__(self, other: StaleCounts) -> StaleCounts:
        return StaleCounts(
            self.row_count + other.row_count,
            min(self.min_duration, other.min_duration),
            self.pooled_pair_counts + other.pooled_pair_counts,
            self.pooled_repeat_counts + other.pooled_repeat_counts,
            self.pooled_run_row_counts + other.pooled_run_row_counts,
            self.pooled_row_count + other.pooled_row_count,
        )


class GapDetector:
    """Finds gaps in features that are aligned with the panel indices `rows`.

    Those are a batch's sampled training rows and its test rows. Every mask has shape (rows,).
    """

    def __init__(self, panel: Panel, rows: IntArray, spec: EvaluationSpec) -> None:
        split = spec.split
        time_codes = panel.time_codes[rows]
        self._series = panel.series[rows]
        self._series_count = len(panel.names)
        self._steps = to_steps(panel.times, split)[time_codes]
        self._is_test = split.mark_test_times(panel.times)[time_codes]
        self._intervals = list_intervals(split)
        horizon = spec.horizon if isinstance(spec.horizon, int) else _count_test_steps(split)
        self._interruptions = Interruptions(panel, split.calendar, horizon)
        self.is_same_series = self._series[1:] == self._series[:-1]
        """Shape (rows - 1,): whether rows n and n + 1 are in one series."""

    def mark_unexplained_nulls(self, is_null: BoolArray) -> BoolArray:
        """Return the test rows of `is_null` that no warm-up or absence of labels explains."""
        if not (is_null & self._is_test).any():
            return np.zeros_like(is_null)
        continues_run = is_null[1:] & is_null[:-1] & self.is_same_series
        first_rows = np.flatnonzero(is_null & np.r_[True, ~continues_run])
        last_rows = np.flatnonzero(is_null & np.r_[~continues_run, True])
        first_rows = first_rows[self._is_test[last_rows]]
        last_rows = last_rows[self._is_test[last_rows]]
        has_previous = np.r_[False, self.is_same_series][first_rows]
        previous_steps = np.where(has_previous, self._steps[first_rows - 1], -_NO_DURATION)
        runs = self._describe_runs(first_rows, last_rows)
        is_explained = self._interruptions.explain_nulls(runs, previous_steps)
        return self._mark_test_rows(first_rows[~is_explained], last_rows[~is_explained])

    def find_stale_rows(
        self, values: FloatArray, pooled_duration: int | None = None
    ) -> tuple[BoolArray, StaleCounts]:
        """Return the test rows in which `values` are stale, and their counts. NaN is not stale.

        In the pooled series, the runs of at least `pooled_duration` steps are marked.
        """
        first_rows, last_rows = find_pair_runs((values[1:] == values[:-1]) & self.is_same_series)
        is_long = last_rows - first_rows + 1 >= _MIN_RUN_ROWS
        first_rows = first_rows[is_long]
        last_rows = last_rows[is_long]
        series = self._series[first_rows]
        is_test_run = self._is_test[last_rows]
        # Sampled training rows may be far apart, so each counts as only one step.
        first_test_rows = np.maximum(first_rows, self._first_test_rows[series]).clip(max=last_rows)
        durations = self._steps[last_rows] - self._steps[first_test_rows] + 1
        durations += first_test_rows - first_rows

        is_pooled = self._is_pooled[series]
        is_stale = is_test_run & ~is_pooled & (durations >= self._intervals[0] * 2)
        thresholds = np.full(len(series), _NO_DURATION)
        if is_stale.any():
            # A feed may have stopped before the split, so such runs are not evidence of its rate.
            training_ends = self._first_test_rows.copy()
            np.minimum.at(training_ends, series[is_test_run], first_rows[is_test_run])
            series_thresholds = self._estimate_stale_durations(values, training_ends)
            np.maximum.at(series_thresholds, series[~is_test_run], 2 * durations[~is_test_run])
            thresholds = series_thresholds[series]
            is_stale &= durations >= thresholds
            is_stale[is_stale] = ~self._mark_usual_values(
                values, first_rows[is_stale], training_ends
            )
            runs = self._describe_runs(first_rows[is_stale], last_rows[is_stale])
            is_stale[is_stale] = ~self._interruptions.explain_constants(runs)

        test_row_counts = last_rows - first_test_rows + 1
        is_pooled_run = is_test_run & is_pooled & (values[first_rows] != 0)
        is_long_enough = (
            durations[is_pooled_run] >= POOLED_INTERVAL_COUNT * self._intervals[:, None]
        )
        pair_counts, repeat_counts = self._count_pooled_pairs(values)
        counts = StaleCounts(
            row_count=int(test_row_counts[is_stale].sum()),
            min_duration=int(thresholds[is_stale].min(initial=_NO_DURATION)),
            pooled_pair_counts=pair_counts,
            pooled_repeat_counts=repeat_counts,
            pooled_run_row_counts=is_long_enough @ test_row_counts[is_pooled_run],
            pooled_row_count=int(np.count_nonzero(np.nan_to_num(values[self._pooled_test_rows]))),
        )
        if pooled_duration:
            is_stale |= is_pooled_run & (durations >= pooled_duration)
        return self._mark_test_rows(first_rows[is_stale], last_rows[is_stale]), counts

    @cached_property
    def _training_rows(self) -> IntArray:
        return np.flatnonzero(~self._is_test)

    @cached_property
    def _training_row_counts(self) -> IntArray:
        return np.bincount(self._series[self._training_rows], minlength=self._series_count)

    @cached_property
    def _first_test_rows(self) -> IntArray:
        """Shape (series,): the row after each series' last training row."""
        first_rows = np.searchsorted(self._series, np.arange(self._series_count))
        return first_rows + self._training_row_counts

    @cached_property
    def _is_pooled(self) -> BoolArray:
        return self._training_row_counts < _MIN_SERIES_TRAINING_ROWS

    @cached_property
    def _pooled_test_rows(self) -> IntArray:
        return np.flatnonzero(self._is_test & self._is_pooled[self._series])

    @cached_property
    def _training_pairs(self) -> list[tuple[IntArray, IntArray]]:
        """For each interval, the earlier and later rows of pairs from half to all of it apart."""
        rows = self._training_rows
        steps = self._steps[rows]
        span = (np.ptp(steps) if len(rows) else 0) + self._intervals[-1] + 1
        keys = self._series[rows] * span + steps
        pairs = []
        for interval in self._intervals:
            earlier_indices = np.searchsorted(keys, keys - interval)
            is_far_enough = 2 * (steps - steps[earlier_indices]) > interval
            pairs.append((rows[earlier_indices[is_far_enough]], rows[is_far_enough]))
        return pairs

    @cached_property
    def _pooled_training_pairs(self) -> list[tuple[IntArray, IntArray]]:
        masks = [self._is_pooled[self._series[later]] for _, later in self._training_pairs]
        return [
            (earlier[mask], later[mask])
            for (earlier, later), mask in zip(self._training_pairs, masks, strict=True)
        ]

    def _estimate_stale_durations(self, values: FloatArray, training_ends: IntArray) -> IntArray:
        """Return, for each series, the steps for which `values` are unlikely to stay constant.

        Only a series' rows before its entry of `training_ends` are used.
        """
        rows = self._training_rows[1:]
        is_change = self.is_same_series[rows - 1] & (np.abs(values[rows] - values[rows - 1]) > 0)
        has_rate = np.bincount(self._series[rows], is_change, self._series_count) >= _MIN_CHANGES
        durations = np.full(self._series_count, _NO_DURATION)
        for interval, (earlier, later) in zip(self._intervals, self._training_pairs, strict=True):
            series = self._series[later]
            differences = values[later] - values[earlier]
            is_used = (later < training_ends[series]) & ~np.isnan(differences)
            pair_counts = np.bincount(series, is_used, self._series_count)
            repeat_counts = np.bincount(series, is_used & (differences == 0), self._series_count)
            probability = (repeat_counts + 0.5) / (pair_counts + 1)
            is_regular = has_rate & (probability <= MAX_REPEAT_PROBABILITY)
            interval_counts = np.log(_MAX_RUN_PROBABILITY) / np.log(probability[is_regular])
            durations[is_regular] = np.minimum(
                durations[is_regular], np.ceil(interval * interval_counts.clip(_MIN_INTERVAL_COUNT))
            )
        return durations

    def _mark_usual_values(
        self, values: FloatArray, rows: IntArray, training_ends: IntArray
    ) -> BoolArray:
        """Return which `values` at `rows` were common in their series, as no rain is."""
        if not len(rows):
            return np.zeros(0, bool)
        series = self._series[self._training_rows]
        training_rows = self._training_rows[self._training_rows < training_ends[series]]
        training_values = pd.Series(values[training_rows]).groupby(self._series[training_rows])
        fractions = training_values.value_counts(normalize=True, sort=False)
        keys = pd.MultiIndex.from_arrays([self._series[rows], values[rows]])
        return fractions.reindex(keys).to_numpy() >= _USUAL_VALUE_FRACTION

    def _count_pooled_pairs(self, values: FloatArray) -> tuple[IntArray, IntArray]:
        counts = np.zeros((2, len(self._intervals)), np.int64)
        for index, (earlier, later) in enumerate(self._pooled_training_pairs):
            differences = (values[later] - values[earlier])[values[later] != 0]
            counts[:, index] = np.count_nonzero(~np.isnan(differences)), (differences == 0).sum()
        return counts[0], counts[1]

    def _describe_runs(self, first_rows: IntArray, last_rows: IntArray) -> Runs:
        return Runs(
            self._series[first_rows],
            self._steps[first_rows],
            self._steps[last_rows],
            last_rows - first_rows + 1,
        )

    def _mark_test_rows(self, first_rows: IntArray, last_rows: IntArray) -> BoolArray:
        """Return a mask of the test rows in the ranges from `first_rows` to `last_rows`."""
        row_count = len(self._series)
        if not len(first_rows):
            return np.zeros(row_count, bool)
        # The cumulative sum of +1 at each range's start and -1 after its end is positive inside it.
        edges = np.bincount(first_rows, minlength=row_count + 1)
        edges -= np.bincount(last_rows + 1, minlength=row_count + 1)
        return (np.cumsum(edges[:-1]) > 0) & self._is_test
