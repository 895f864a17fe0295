"""Finding the test rows in which a feature that copies a lag of the target failed to do so.

The labels show what such a feature should be. So this finds gaps that are too short to be unusual,
zeros in an intermittent series, and nulls that only resemble the effect of a closure.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from mlgate.aggregation.series_sample import LAGS, mark_equal_values
from mlgate.core.arrays import BoolArray, FloatArray
from mlgate.probes.history_sample import MAX_TRACED_FEATURES, HistorySample, measure_equal_fractions

_MIN_EQUAL_FRACTION = 0.7  # This is among the rows in which the feature changes.
_MIN_MISSED_ROWS = 3
_MIN_TRAINING_ROWS = 50
_MAX_DELAY = 3


class MissedCopies(NamedTuple):
    """The estimated fraction of the test rows in which the feature `name` is not its `lag`."""

    name: str
    lag: int
    is_stale: bool
    """Whether the feature has an older value there. Otherwise it is null."""
    row_fraction: float


def find_missed_copies(sample: HistorySample) -> Iterator[MissedCopies]:
    """Yield the features that miss their lag more often in test rows than in training rows."""
    if not sample.is_test.any():
        return
    # A feature cannot copy a lag that is not known at the horizon.
    lags = LAGS[sample.horizons[sample.is_test].max() <= LAGS]
    lagged_actuals = sample.rows.lagged_actuals.T[np.isin(LAGS, lags)]
    for name, values in islice(sample.features.items(), MAX_TRACED_FEATURES):
        mask = sample.mark_changes(values)
        if (mask & ~sample.is_test).sum() >= _MIN_TRAINING_ROWS:
            mask &= ~sample.is_test
        fractions = measure_equal_fractions(lagged_actuals, values, mask)
        if fractions.max(initial=0) < _MIN_EQUAL_FRACTION:
            continue
        lag = int(lags[fractions.argmax()])
        expected = sample.get_lag(lag)
        is_missed = ~np.isnan(expected) & ~mark_equal_values(values, expected)
        is_old = (values == sample.get_previous_values(values)) | _mark_delays(sample, values, lag)
        masks = {True: is_old, False: np.isnan(values)}
        for is_stale, mask in masks.items():
            if _is_unusual(is_missed & mask, sample.is_test):
                row_fraction = float((is_missed & mask)[sample.is_test].mean())
                yield MissedCopies(name, lag, is_stale, row_fraction)


def _mark_delays(sample: HistorySample, values: FloatArray, lag: int) -> BoolArray:
    """Return where `values` are a slightly longer lag than `lag`, as when their job runs late.

    A lag that counts rows is longer after absent rows too, so those are not marked.
    """
    lagged_actuals = sample.rows.lagged_actuals
    longer_lags = lagged_actuals[:, (lag < LAGS) & (lag + _MAX_DELAY >= LAGS)]
    is_complete = ~np.isnan(lagged_actuals[:, (LAGS > 0) & (lag + _MAX_DELAY >= LAGS)]).any(axis=1)
    return is_complete & mark_equal_values(longer_lags, values[:, None]).any(axis=1)


def _is_unusual(mask: BoolArray, is_test: BoolArray) -> bool:
    """Return whether `mask` is true more than twice as often in test rows as in training rows."""
    training_fraction = mask[~is_test].sum() / max(int((~is_test).sum()), 1)
    return bool(mask[is_test].sum() >= 2 * training_fraction * is_test.sum() + _MIN_MISSED_ROWS)
