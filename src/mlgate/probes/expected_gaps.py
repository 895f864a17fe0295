"""The nulls and repeated values that a feature's training period predicts for the test period."""

import numpy as np

from mlgate.aggregation.feature_gaps import (
    MAX_REPEAT_PROBABILITY,
    POOLED_INTERVAL_COUNT,
    StaleCounts,
    list_intervals,
)
from mlgate.aggregation.feature_statistics import FeatureAggregates, NullCounts
from mlgate.core.arrays import FloatArray, divide_or_default
from mlgate.data.time_split import TimeSplit

# A feature that is null this often is sparse: a quiet period cannot be told from an outage.
SPARSE_NULL_FRACTION = 0.5
_MAX_SPELL_ALLOWANCE = 0.1
_MIN_POOLED_PAIRS = 30
_POOLED_MARGIN = 0.05


def estimate_null_fraction(features: FeatureAggregates, nulls: NullCounts) -> float | None:
    """Return the largest null fraction that the training sample predicts for the test period.

    That is the 90th percentile over the training blocks, plus its distance from the median,
    plus three binomial standard errors. Return None if every training value is null.
    """
    row_counts = features.row_counts_by_block
    fractions: FloatArray = nulls.by_block[row_counts > 0] / row_counts[row_counts > 0]
    blocks_with_values = np.flatnonzero(fractions < 1)
    if not len(blocks_with_values):
        return None
    # The feed began in the oldest of those blocks, and may have broken in the most recent.
    steady_fractions = fractions[blocks_with_values[0] + 1 : blocks_with_values[-1]]
    if not len(steady_fractions):
        steady_fractions = fractions[blocks_with_values].min(keepdims=True)
    mean = steady_fractions.mean()
    # Values in only the first or the last of several blocks show a feed that began or ended.
    is_transition = len(fractions) > 2 and blocks_with_values.tolist() in (
        [0],
        [len(fractions) - 1],
    )
    if mean >= SPARSE_NULL_FRACTION and not is_transition:
        return 1.0
    median, percentile_90 = np.quantile(steady_fractions, [0.5, 0.9], method="inverted_cdf")
    standard_error = np.sqrt(mean * (1 - mean) / features.test_row_count)
    return float(percentile_90 + (percentile_90 - median) + 3 * standard_error)


def allow_for_spells(null_fraction: float) -> float:
    """Widen the expected `null_fraction`, since routine gaps come in spells and not row by row."""
    return null_fraction + min(2 * null_fraction, _MAX_SPELL_ALLOWANCE)


def count_pooled_stale_rows(counts: StaleCounts, split: TimeSplit) -> tuple[int, int | None]:
    """Return the stale rows of the pooled series, and the steps from which a run is stale."""
    pair_counts = counts.pooled_pair_counts
    probability = divide_or_default(counts.pooled_repeat_counts + 1.0, pair_counts, 1)
    # Even if the repeats all come from static series, they explain only their own fraction.
    expected_fraction = probability + 3 * np.sqrt(probability / pair_counts.clip(min=1))
    run_fraction = counts.pooled_run_row_counts / max(counts.pooled_row_count, 1)
    is_stale = (pair_counts >= _MIN_POOLED_PAIRS) & (probability <= MAX_REPEAT_PROBABILITY)
    is_stale &= run_fraction > expected_fraction + _POOLED_MARGIN
    if not is_stale.any():
        return 0, None
    index = is_stale.argmax()
    duration = POOLED_INTERVAL_COUNT * list_intervals(split)[index]
    return int(counts.pooled_run_row_counts[index]), int(duration)
