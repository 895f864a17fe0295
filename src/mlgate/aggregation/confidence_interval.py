"""A confidence interval for the relative change in loss between two forecasts of the same rows.

Losses are summed over all series in each time bucket, which absorbs any dependence between series.
A bucket is one step, unless the test period has over 1,000 steps. Serial dependence is handled by
the equal-weighted cosine estimator of long-run variance, with 0.4 T^(2/3) terms and Student's t
(Lazarus, Lewis, Stock and Watson, 2018).
"""

import numpy as np

from mlgate.core.arrays import FloatArray

MIN_TIMESTAMPS = 12  # The smallest T that gives two cosine terms.


def has_enough_timestamps(compared_count: int, test_count: int) -> bool:
    """Return whether `compared_count` of `test_count` timestamps represent the test period."""
    return compared_count >= min(MIN_TIMESTAMPS, test_count / 2)


def compute_change_interval(
    change: float,
    candidate_losses: FloatArray,
    reference_losses: FloatArray,
    loss_exponent: float,
    confidence: float,
) -> tuple[float, float]:
    """Return the lower and upper bound of the measured `change`, each one-sided at `confidence`.

    The losses have shape (non-empty time buckets,), in time order. With fewer than
    `MIN_TIMESTAMPS`, both bounds are NaN. The losses determine only the width, so the bounds always
    enclose `change`.

    >>> compute_change_interval(1.0, np.arange(20.0) * 2, np.arange(20.0), 1, 0.95)
    (1.0, 1.0)
    """
    if len(candidate_losses) < MIN_TIMESTAMPS:
        return np.nan, np.nan
    candidate_sum = candidate_losses.sum()
    reference_sum = reference_losses.sum()
    if not candidate_sum or not reference_sum:
        return change, change
    if min(candidate_losses.min(), reference_losses.min()) < 0:
        # A user-defined loss can be negative, and then the ratio may have no logarithm.
        residuals = candidate_losses - reference_losses * candidate_sum / reference_sum
        margin = _compute_margin_of_error(residuals / abs(reference_sum), confidence)
        return change - margin, change + margin
    # By the delta method, the error of log(candidate_sum / reference_sum) is the sum of these.
    influence = candidate_losses / candidate_sum - reference_losses / reference_sum
    log_margin = loss_exponent * _compute_margin_of_error(influence, confidence)
    # This is (1 + change) * exp(±log_margin) - 1, in a form that is exact for a margin of zero.
    lower, upper = change + (1 + change) * np.expm1([-log_margin, log_margin])
    return float(lower), float(upper)


def _compute_margin_of_error(influence: FloatArray, confidence: float) -> float:
    """Return Student's t times the standard error of the sum of `influence`, whose mean is zero."""
    from scipy.special import stdtrit

    time_count = len(influence)
    term_count = int(0.4 * time_count ** (2 / 3) + 1e-9)
    frequencies = np.arange(1, term_count + 1)
    midpoints = np.arange(time_count) + 0.5
    # Shape (terms, times).
    cosines = np.sqrt(2) * np.cos(np.pi * np.outer(frequencies, midpoints) / time_count)
    # Projections on low-frequency cosines are nearly independent, each with the sum's variance.
    standard_error = np.sqrt(np.mean((cosines @ influence) ** 2))
    return float(stdtrit(term_count, confidence) * standard_error)
