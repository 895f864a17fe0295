"""Mergeable statistics of the forecast errors: their distribution and their autocorrelation."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from mlgate.aggregation.merging import Mergeable
from mlgate.core.arrays import FloatArray, IntArray, divide_or_default
from mlgate.core.grouping import Groups

MAX_LAG = 48
MIN_AUTOCORRELATION_ROWS = 10
SIGNIFICANCE_LEVEL = 0.05
_DROPPED_BITS = 52 - 9  # Nine bits of a float64's mantissa remain: a precision of about 0.1%.


@dataclass(frozen=True)
class ErrorCounts:
    """The frequency of each error value, after rounding to about 0.1%."""

    rounded_bits: IntArray
    """The leading bits of each distinct error, as integers in ascending order."""
    counts: FloatArray

    @classmethod
    def collect(cls, error: FloatArray) -> ErrorCounts:
        """Round `error`, of shape (rows,), and count each distinct value."""
        rounding_offset = 1 << _DROPPED_BITS - 1
        # Adding 0.0 converts -0.0 to 0.0.
        groups = Groups(((error + 0.0).view(np.int64) + rounding_offset) >> _DROPPED_BITS)
        return cls(groups.keys, groups.count())

    def __add__(self, other: ErrorCounts) -> ErrorCounts:
        indices = np.searchsorted(self.rounded_bits, other.rounded_bits)
        is_new = np.r_[self.rounded_bits, np.iinfo(np.int64).max][indices] != other.rounded_bits
        counts = self.counts.copy()
        counts[indices[~is_new]] += other.counts[~is_new]
        return ErrorCounts(
            np.insert(self.rounded_bits, indices[is_new], other.rounded_bits[is_new]),
            np.insert(counts, indices[is_new], other.counts[is_new]),
        )

    def get_sorted_counts(self) -> tuple[FloatArray, FloatArray]:
        """Return the distinct errors in ascending order, and the count of each."""
        errors = (self.rounded_bits << _DROPPED_BITS).view(np.float64)
        order = np.argsort(errors)
        return errors[order], self.counts[order]


@dataclass(frozen=True)
class AutocorrelationSums(Mergeable):
    """Sums over the series that are long enough to test, and whose errors are not constant."""

    correlation: FloatArray
    """Shape (MAX_LAG,): the sum of the autocorrelations at each lag, starting at lag 1."""
    series_counts_by_lag: FloatArray
    """Shape (MAX_LAG,): the number of series in each element of `correlation`."""
    series_count: int = 0
    row_count: int = 0
    rejected_count: int = 0
    """The number of series for which the Ljung-Box test rejects independent errors."""
    statistic: float = 0.0
    p_value: float = 0.0
    """This and `statistic` are sums too, so they are meaningful only for a single series."""

    @classmethod
    def collect(
        cls, series: IntArray, step: IntArray, error: FloatArray, season: int | None
    ) -> AutocorrelationSums:
        """Sum each series' autocorrelations r(k), and the results of its Ljung-Box test.

        Q = n(n + 2) Σ r(k)² / (n - k), for lags k up to two seasons (10 without a season) and up to
        a fifth of the series' length n. The arrays have shape (rows,), and are sorted by series and
        step, without duplicates. A missing step contributes zero to a product.
        """
        correlation = np.zeros(MAX_LAG)
        series_at_lag = np.zeros(MAX_LAG)
        n = np.bincount(series)  # (series,)
        is_long_enough = n >= MIN_AUTOCORRELATION_ROWS
        if not season or not is_long_enough.any():
            return cls(correlation, series_at_lag)
        if n[~is_long_enough].any():
            step = step[is_long_enough[series]]
            error = error[is_long_enough[series]]
        n = n[is_long_enough]
        first_rows = np.cumsum(n) - n
        max_lags = np.minimum(n // 5, min(2 * season, MAX_LAG) if season > 1 else 10)
        offset = error - np.repeat(error[first_rows], n)
        centred = offset - np.repeat(np.add.reduceat(offset, first_rows) / n, n)
        sum_of_squares = np.add.reduceat(centred**2, first_rows)
        # Errors that differ only by floating-point rounding are treated as constant.
        max_lags[sum_of_squares <= 1e-20 * np.add.reduceat(error**2, first_rows)] = 0

        lag_count = int(max_lags.max())
        padded, starts = _concatenate_with_padding(centred, step, first_rows, padding=lag_count + 1)
        k = np.arange(1, lag_count + 1)[:, None]
        products = [np.add.reduceat(padded[:-lag] * padded[lag:], starts) for lag in k[:, 0]]
        has_lag = k <= max_lags  # (lags, series)
        r = divide_or_default(np.reshape(products, (lag_count, len(n))), sum_of_squares) * has_lag
        correlation[:lag_count] = r.sum(axis=1)
        series_at_lag[:lag_count] = has_lag.sum(axis=1)
        q = divide_or_default(n * (n + 2) * r**2, n - k).sum(axis=0)
        is_testable = max_lags > 0
        p_values = chdtrc(max_lags[is_testable], q[is_testable])
        return cls(
            correlation,
            series_at_lag,
            len(p_values),
            int(n[is_testable].sum()),
            int((p_values < SIGNIFICANCE_LEVEL).sum()),
            statistic=q.sum(),
            p_value=p_values.sum(),
        )


def _concatenate_with_padding(
    values: FloatArray, step: IntArray, first_rows: IntArray, padding: int
) -> tuple[FloatArray, IntArray]:
    """Return all series in one array indexed by step, and the index at which each series starts.

    Zeros fill the missing steps. Consecutive series are `padding` elements apart, and no gap within
    a series is longer than that.
    """
    increments = np.minimum(np.diff(step, prepend=0), padding)
    increments[first_rows] = padding
    indices = np.cumsum(increments)
    padded = np.zeros(indices[-1] + padding)
    padded[indices] = values
    return padded, indices[first_rows]
