"""A lower bound on the change in loss between two forecasts, which stays valid if it is repeated.

The losses are summed in periods, which are usually days. After each period, a one-sided t-test is
run on all periods, and on the latest few for each of `_SEGMENT_LENGTHS`, since a regression may
have started late. Look t spends c / ((t + c) (t + c - 1)) of the error rate, which sums to 1 over
all looks (Lan and DeMets, 1983), and its segments divide that equally.
"""

from dataclasses import dataclass

import numpy as np

from mlgate.core.arrays import FloatArray
from mlgate.data.monitoring_split import MAX_PERIODS

ERROR_RATE = 0.05
MIN_PERIODS = 3

_SEGMENT_LENGTHS = (MIN_PERIODS, *range(7, MAX_PERIODS, 7))
_SPENDING_HALF_LIFE = 30  # The c above: half of the error rate is spent in this many periods.
_RECENT_PERIODS = 7
# A short series cannot show its autocorrelation, so at least the first of these is assumed.
_AUTOCORRELATION_RANGE = (0.5, 0.9)
# One residual of this size is added, so that a few periods which happen to agree prove nothing.
_PRIOR_RESIDUAL = 0.1


@dataclass(frozen=True)
class SequentialBound:
    """The largest regression that the latest `period_count` periods show."""

    lower: float
    """The lower bound of `change`."""
    change: float
    """The measured change in those periods: 0.1 is 10% worse than the reference."""
    period_count: int
    recent_change: float
    """The measured change in the last `_RECENT_PERIODS`."""


def compute_sequential_bound(
    losses: FloatArray, reference_losses: FloatArray, loss_exponent: float = 1, look_count: int = 0
) -> SequentialBound | None:
    """Return the highest lower bound of any segment, or None with fewer than `MIN_PERIODS`.

    Both arrays have shape (periods,), in time order. The bound never exceeds the change in the last
    `_RECENT_PERIODS`, so that a regression which has ended is not reported. `look_count` is the
    number of periods since the release, if some of them are not in the arrays.

    >>> bound = compute_sequential_bound(np.full(28, 3.0), np.full(28, 2.0))
    >>> round(bound.change, 2), bound.period_count, 0.4 < bound.lower < 0.5
    (0.5, 28, True)
    """
    from scipy.special import stdtrit

    period_count = len(losses)
    if period_count < MIN_PERIODS:
        return None
    differences = losses - reference_losses
    # Unlike a log ratio, the ratio to this size is defined for losses of zero or less.
    sizes = (np.abs(losses) + np.abs(reference_losses)) / 2
    lengths = [*(length for length in _SEGMENT_LENGTHS if length < period_count), period_count]
    look_index = max(period_count, look_count) + _SPENDING_HALF_LIFE
    look_error_rate = ERROR_RATE * _SPENDING_HALF_LIFE / (look_index * (look_index - 1))

    bounds = []
    for length in lengths:
        estimate = _divide_sums(differences[-length:], sizes[-length:])
        standard_error, degrees_of_freedom = _estimate_standard_error(differences, sizes, length)
        critical_value = stdtrit(degrees_of_freedom, 1 - look_error_rate / len(lengths))
        bounds.append((estimate - critical_value * standard_error, estimate, length))
    lower, estimate, length = max(bounds)
    recent_estimate = _divide_sums(differences[-_RECENT_PERIODS:], sizes[-_RECENT_PERIODS:])
    return SequentialBound(
        lower=_to_relative_change(min(lower, recent_estimate), loss_exponent),
        change=_to_relative_change(estimate, loss_exponent),
        period_count=length,
        recent_change=_to_relative_change(recent_estimate, loss_exponent),
    )


def _estimate_standard_error(
    differences: FloatArray, sizes: FloatArray, length: int
) -> tuple[float, int]:
    """Return the standard error of the last `length` periods' ratio, and its degrees of freedom.

    The residuals are those of the delta method, and are modelled as an AR(1) process. The earlier
    periods have a ratio of their own, and are used only if the pooled variance is the larger.
    """
    segment_size = sizes[-length:].mean()
    parts = [slice(-length, None)]
    if length < len(sizes):
        parts.append(slice(None, -length))
    residuals = []
    for part in parts:
        deviations = differences[part] - _divide_sums(differences[part], sizes[part]) * sizes[part]
        scale = min(sizes[part].mean(), segment_size)
        residuals.append(deviations / scale if scale else np.zeros(len(deviations)))

    autocorrelation = _estimate_autocorrelation(residuals)
    square_sums = [np.sum((part[1:] - autocorrelation * part[:-1]) ** 2) for part in residuals]
    degrees_of_freedom = len(sizes) - len(parts)
    variance = max(
        (sum(square_sums) + _PRIOR_RESIDUAL**2) / degrees_of_freedom, square_sums[0] / (length - 1)
    )
    return float(np.sqrt(variance / length) / (1 - autocorrelation)), degrees_of_freedom


def _estimate_autocorrelation(residuals: list[FloatArray]) -> float:
    """Return the lag-1 autocorrelation, with Kendall's (1954) correction for each part's mean."""
    square_sum = sum(part @ part for part in residuals)
    if not square_sum:
        return _AUTOCORRELATION_RANGE[0]
    estimate = sum(part[1:] @ part[:-1] for part in residuals) / square_sum
    bias = len(residuals) * (1 + 3 * max(estimate, 0)) / sum(map(len, residuals))
    return float(np.clip(estimate + bias, *_AUTOCORRELATION_RANGE))


def _divide_sums(differences: FloatArray, sizes: FloatArray) -> float:
    total_size = sizes.sum()
    return float(differences.sum() / total_size) if total_size else 0.0


def _to_relative_change(ratio: float, loss_exponent: float) -> float:
    """Convert (a - b) / ((a + b) / 2) to (a / b) ** `loss_exponent` - 1."""
    if ratio >= 2:
        return np.inf
    return float((max(2 + ratio, 0) / (2 - ratio)) ** loss_exponent - 1)
