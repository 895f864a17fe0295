"""The nulls and value changes of each feature view, before the test period and during it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.feature_gaps import GapDetector, StaleCounts
from mlgate.aggregation.merging import Mergeable
from mlgate.aggregation.panel import Panel
from mlgate.aggregation.series_sample import find_lagged_actuals, mark_equal_values
from mlgate.core.arrays import BoolArray, FloatArray, IntArray, sum_by_group
from mlgate.data.time_split import MAX_BUCKETS
from mlgate.io.columns import normalize_column, to_floats

_MAX_TRAINING_BLOCKS = 200


@dataclass(frozen=True)
class NullCounts:
    """The number of null rows in the test period and in the training sample."""

    test_count: int
    unexplained_count: int
    """The null test rows that no warm-up or absence of labels explains."""
    first_time: int
    """The time of the first null test row."""
    last_time: int
    """The time of the last null test row."""
    by_block: FloatArray
    """Shape (blocks,): the number of null rows of the training sample in each block.

    A block is a training period as long as the test period. The most recent block is first.
    """

    def __add__(self, other: NullCounts) -> NullCounts:
        return NullCounts(
            self.test_count + other.test_count,
            self.unexplained_count + other.unexplained_count,
            min(self.first_time, other.first_time),
            max(self.last_time, other.last_time),
            self.by_block + other.by_block,
        )


@dataclass(frozen=True)
class ViewAggregates(Mergeable):
    """The null and change statistics of one feature view."""

    empty: NullCounts
    """The rows in which every feature is null."""
    incomplete: NullCounts
    """The rows in which at least one of the model's inputs is null."""
    nulls_by_column: Mapping[str, NullCounts]
    """Columns without nulls are omitted."""
    stale_counts_by_column: Mapping[str, StaleCounts]
    change_counts: FloatArray
    """Shape (MAX_BUCKETS,): the test rows in which a feature differs from the previous test row."""


@dataclass(frozen=True)
class FeatureAggregates(Mergeable):
    """How completely one model's features cover its test rows and the training sample."""

    test_row_count: int
    """The number of labelled test rows that the model was not trained on."""
    last_times: frozenset[int]
    """The last few distinct times of the rows that the model forecasts."""
    row_counts_by_block: FloatArray
    """Shape (blocks,): the number of sampled training rows in each block. See `NullCounts`."""
    row_counts_by_bucket: FloatArray
    """Shape (MAX_BUCKETS,): the test rows that follow another test row of their series."""
    views: Mapping[str, ViewAggregates]


@dataclass(frozen=True)
class Gap:
    """Identifies the rows in which the feature `column` is unexpectedly null, or stale."""

    column: str
    is_stale: bool
    pooled_duration: int | None = None
    """See `GapDetector.find_stale_rows`."""
    lag: int | None = None
    """If it is set, the rows are those in which the feature differs from this lag of the target."""


class FeatureProfiler:
    """Computes feature statistics over the panel indices `rows`.

    Those are a batch's sampled training rows and its test rows. Every mask has shape (rows,).
    """

    def __init__(self, panel: Panel, rows: IntArray, spec: EvaluationSpec) -> None:
        split = spec.split
        self._detector = GapDetector(panel, rows, spec)
        self._panel = panel
        self._rows = rows
        self._calendar = split.calendar
        self._time = panel.get_times(rows)
        self._is_training = self._time < split.start
        self._blocks = ((split.start - 1 - self._time[self._is_training]) // split.length).clip(
            max=_MAX_TRAINING_BLOCKS - 1
        )
        block_sizes = np.bincount(self._blocks, minlength=_MAX_TRAINING_BLOCKS)
        self.row_counts_by_block = block_sizes.astype(float)

        # Pair n is rows n and n + 1.
        is_test_pair = self._detector.is_same_series & ~self._is_training[:-1]
        self._test_pairs = np.flatnonzero(is_test_pair & (self._time[1:] <= split.end))
        self._buckets = split.to_buckets(self._time[self._test_pairs + 1])
        self.row_counts_by_bucket = np.bincount(self._buckets, minlength=MAX_BUCKETS).astype(float)

    def profile_view(
        self, features: pa.Table, input_columns: set[str], is_eligible: BoolArray
    ) -> tuple[ViewAggregates, BoolArray, BoolArray]:
        """Return the aggregates of one view, and masks of its empty and its incomplete rows.

        `features` holds the view's columns, and `input_columns` names those that the model takes.
        Test nulls are counted, and the masks are true, only where `is_eligible` is true.
        """
        is_empty = np.ones(len(features), bool)
        is_incomplete = np.zeros(len(features), bool)
        is_changed = np.zeros(max(len(features) - 1, 0), bool)
        is_empty_unexplained = is_empty.copy()
        is_incomplete_unexplained = is_incomplete.copy()
        nulls_by_column = {}
        stale_counts_by_column = {}
        for name in features.column_names:
            is_null = features[name].is_null(nan_is_null=True).to_numpy()
            is_empty &= is_null
            if is_null.any():
                is_unexplained = self._detector.mark_unexplained_nulls(is_null)
                nulls_by_column[name] = self._count_nulls(is_null, is_unexplained, is_eligible)
                is_empty_unexplained &= is_unexplained
                if name in input_columns:
                    is_incomplete |= is_null
                    is_incomplete_unexplained |= is_unexplained
            values = _to_comparable(features[name])
            _, stale_counts_by_column[name] = self._detector.find_stale_rows(values)
            is_changed |= (values[1:] > values[:-1]) | (values[1:] < values[:-1])
        aggregates = ViewAggregates(
            empty=self._count_nulls(is_empty, is_empty_unexplained, is_eligible),
            incomplete=self._count_nulls(is_incomplete, is_incomplete_unexplained, is_eligible),
            nulls_by_column=nulls_by_column,
            stale_counts_by_column=stale_counts_by_column,
            change_counts=sum_by_group(self._buckets, is_changed[self._test_pairs], MAX_BUCKETS),
        )
        return aggregates, is_empty & is_eligible, is_incomplete & is_eligible

    def mark_gap(self, gap: Gap, features: pa.Table) -> BoolArray:
        """Return a mask of the test rows of `features` that `gap` identifies."""
        column = features[gap.column]
        if gap.lag:
            lags = np.array([gap.lag])
            [expected] = find_lagged_actuals(self._panel, self._rows, self._calendar, lags).T
            is_equal = mark_equal_values(_to_comparable(column), expected)
            return ~self._is_training & ~np.isnan(expected) & ~is_equal
        if gap.is_stale:
            return self._detector.find_stale_rows(_to_comparable(column), gap.pooled_duration)[0]
        return self._detector.mark_unexplained_nulls(column.is_null(nan_is_null=True).to_numpy())

    def _count_nulls(
        self, is_null: BoolArray, is_unexplained: BoolArray, is_eligible: BoolArray
    ) -> NullCounts:
        is_counted = is_null & is_eligible
        times = self._time[is_counted]
        int64 = np.iinfo(np.int64)
        return NullCounts(
            test_count=len(times),
            unexplained_count=int(np.count_nonzero(is_counted & is_unexplained)),
            first_time=int(times.min(initial=int64.max)),
            last_time=int(times.max(initial=int64.min)),
            by_block=sum_by_group(self._blocks, is_null[self._is_training], _MAX_TRAINING_BLOCKS),
        )


def _to_comparable(column: pa.ChunkedArray) -> FloatArray:
    """Return finite numbers that are equal where the values are, and NaN for nulls and lists."""
    if column.type.num_fields or column.null_count == len(column):
        return np.full(len(column), np.nan)
    values = to_floats(column)
    if values is None:
        codes = normalize_column(column).combine_chunks().dictionary_encode().indices
        return codes.cast(pa.float64()).to_numpy(zero_copy_only=False) + 1  # Zero means "none".
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values
