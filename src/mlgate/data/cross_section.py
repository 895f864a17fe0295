"""Recognizing a table that is not a time series, such as house sales with a row for each house."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mlgate.core.arrays import FloatArray, IntArray
from mlgate.core.grouping import encode_groups
from mlgate.data.labels import LabelColumns
from mlgate.io.columns import to_groupable

_MAX_TIMES_PER_KEY = 10
# Rounding removes the effect of the order of summation, which depends on the engine and batches.
_SIGNIFICANT_DIGITS = 12


@dataclass(frozen=True)
class CrossSection:
    """The moments of the training labels of a table in which few keys have a history."""

    mean: float
    variance: float
    """The variance of a new label around `mean`, which is s²(1 + 1/n)."""


@dataclass(frozen=True)
class PeriodSummary:
    """The counts of one batch of complete series, and the moments of its training labels."""

    training_row_count: int
    test_row_count: int
    training_key_count: int
    """The number of keys whose first row is a training row."""
    test_key_count: int
    """The number of keys whose first row is a test row."""
    label_count: int
    label_mean: float
    label_variance: float
    """The population variance."""


def summarize_rows(
    series: IntArray, times: IntArray, actual: FloatArray, test_start: int
) -> PeriodSummary:
    """Summarize complete series. The arrays have shape (rows,), and `series` holds dense codes."""
    is_training = times < test_start
    training_key_count = int(np.count_nonzero(np.bincount(series[is_training])))
    labels = actual[is_training & ~np.isnan(actual)]
    return PeriodSummary(
        training_row_count=int(is_training.sum()),
        test_row_count=int((~is_training).sum()),
        training_key_count=training_key_count,
        test_key_count=int(np.count_nonzero(np.bincount(series))) - training_key_count,
        label_count=len(labels),
        label_mean=float(labels.mean()) if len(labels) else 0.0,
        label_variance=float(labels.var()) if len(labels) else 0.0,
    )


def summarize_batches(
    batches: Iterable[pa.Table], columns: LabelColumns, test_start: int
) -> list[PeriodSummary]:
    """Return the summary of each of `batches`, which hold cleaned labels of complete series."""
    return [
        summarize_rows(
            encode_groups([to_groupable(batch[key]) for key in columns.keys], len(batch))[0],
            batch[columns.time_column].cast(pa.int64()).to_numpy(),
            batch[columns.target_column].to_numpy(),
            test_start,
        )
        for batch in batches
    ]


def find_cross_section(
    longest_series_times: IntArray, summarize: Callable[[], Sequence[PeriodSummary]]
) -> CrossSection | None:
    """Return the training labels' moments, or None if the table is a time series.

    It is not one if no key has more than `_MAX_TIMES_PER_KEY` times, and in both periods over half
    of the rows are the first of their key. `summarize` is called only if the former holds.
    """
    if len(longest_series_times) > _MAX_TIMES_PER_KEY:
        return None
    summaries = summarize()
    training_excess = sum(2 * s.training_key_count - s.training_row_count for s in summaries)
    test_excess = sum(2 * s.test_key_count - s.test_row_count for s in summaries)
    return compute_cross_section(summaries) if min(training_excess, test_excess) > 0 else None


def compute_cross_section(summaries: Sequence[PeriodSummary]) -> CrossSection | None:
    """Return the moments of the training labels in `summaries`, or None with fewer than two."""
    counts = np.array([summary.label_count for summary in summaries])
    label_count = counts.sum()
    if label_count < 2:
        return None
    means = np.array([summary.label_mean for summary in summaries])
    variances = np.array([summary.label_variance for summary in summaries])
    mean = np.average(means, weights=counts)
    variance = np.average(variances + (means - mean) ** 2, weights=counts)
    variance *= (label_count + 1) / (label_count - 1)
    return CrossSection(*(float(f"{value:.{_SIGNIFICANT_DIGITS}g}") for value in (mean, variance)))
