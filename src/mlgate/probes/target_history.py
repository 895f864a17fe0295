"""Identifying the features that are computed from the target, and the nearest lag that each uses.

A feature is compared with single lags and with rolling statistics, and is then regressed on all
lags, which finds any weighted sum: a mean, a difference or an exponential average. It is reported
only if the lags that the horizon permits cannot explain it equally well.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from mlgate.aggregation.series_sample import CONSECUTIVE_LAG_COUNT, LAGS
from mlgate.core.arrays import BoolArray, FloatArray
from mlgate.probes.history_sample import (
    MAX_TRACED_FEATURES,
    MIN_MATCHED_ROWS,
    HistorySample,
    select_evenly,
)
from mlgate.probes.lag_formulas import Derivation, LagFormulas, describe_lag, match_period_mean
from mlgate.probes.least_squares import fit_robustly, measure_spread

_MIN_ROWS_PER_LAG = 4
_MAX_FITTED_ROWS = 600
_MAX_UNEXPLAINED_RATIO = 0.7  # If one fit leaves more of a feature's spread, no other is tried.
_MAX_RESIDUAL_RATIO = 0.02
_ROUNDING_TOLERANCE = 1e-5  # A fraction of a value. It covers float32.
_NEGLIGIBLE_FRACTION = 0.02  # A fraction of the change in a feature from row to row.
_MIN_RELATIVE_WEIGHT = 0.2


def find_derivations(sample: HistorySample) -> Iterator[tuple[str, Derivation]]:
    """Yield the name and the derivation of each feature that is computed from the target."""
    finders = [_DerivationFinder(sample, lags) for lags in _list_lag_matrices(sample)]
    for rank, (name, values) in enumerate(sample.features.items()):
        if name in sample.known_names:
            continue
        is_traced = rank < MAX_TRACED_FEATURES
        derivations = (finder.find_derivation(values, is_traced=is_traced) for finder in finders)
        derivation = next(filter(None, derivations), None)
        if derivation is None and is_traced:
            derivation = match_period_mean(sample, values)
        if derivation:
            yield name, derivation


def is_too_recent(sample: HistorySample, name: str, lag: int) -> bool:
    """Return whether the feature `name` has values in test rows for which `lag` is not known."""
    is_unknown = sample.is_test & (sample.horizons > lag)
    return bool((is_unknown & ~np.isnan(sample.features[name])).sum() >= MIN_MATCHED_ROWS)


def _list_lag_matrices(sample: HistorySample) -> list[FloatArray]:
    """Return the lags in steps and, if rows are absent, the lags in rows, as pandas counts them."""
    by_step = sample.rows.lagged_actuals
    consecutive = by_step[:, :CONSECUTIVE_LAG_COUNT]
    is_absent = np.isnan(consecutive)
    if not (is_absent[:, :-1] & ~is_absent[:, 1:]).any():
        return [by_step]
    by_row = np.full_like(by_step, np.nan)
    order = np.argsort(is_absent, kind="stable")
    by_row[:, :CONSECUTIVE_LAG_COUNT] = np.take_along_axis(consecutive, order, axis=1)
    return [by_step, by_row]


class _DerivationFinder:
    """Explains features by `lagged_actuals`, which has a column for each of `LAGS`."""

    def __init__(self, sample: HistorySample, lagged_actuals: FloatArray) -> None:
        self._sample = sample
        self._lagged_actuals = lagged_actuals
        self._max_horizon = int(sample.horizons[sample.is_test].max())

    def find_derivation(self, values: FloatArray, *, is_traced: bool) -> Derivation | None:
        """Return how `values` follow from the lags. Unless `is_traced`, try only fixed formulas."""
        is_informative = self._sample.mark_changes(values)
        is_compared = is_informative & self._sample.is_test
        if is_compared.sum() < MIN_MATCHED_ROWS:
            return None
        derivation = self._formulas.match_fixed_window(values, is_compared)
        if derivation or not is_traced:
            return derivation
        derivation = self._formulas.match_growing_window(values, is_compared)
        return derivation or self._regress_on_lags(values, is_informative)

    @cached_property
    def _formulas(self) -> LagFormulas:
        return LagFormulas(self._lagged_actuals, range(min(self._max_horizon, 2)))

    def _regress_on_lags(self, values: FloatArray, is_informative: BoolArray) -> Derivation | None:
        """Return a derivation if a weighted sum of lags gives `values`."""
        sample = self._sample
        previous = sample.get_previous_values(values)
        rows = select_evenly(sample.select_fit_rows(is_informative), _MAX_FITTED_ROWS)
        lagged_actuals = self._lagged_actuals[rows]
        is_used = np.isnan(lagged_actuals).mean(axis=0) < 0.5
        is_used &= np.cumsum(is_used) <= len(rows) // _MIN_ROWS_PER_LAG
        lags = LAGS[is_used]
        is_permitted = lags >= self._max_horizon
        is_test = sample.is_test[rows]
        if is_permitted.all() or not is_test.any():
            return None

        # A lag that is absent from a row has no weight, or else the row is an outlier.
        lagged = np.nan_to_num(lagged_actuals[:, is_used])
        # The previous value turns a long window or an exponential average into a few lags.
        designs = [(lagged, np.nan_to_num(previous[rows, None])), (lagged, lagged[:, :0])]
        if lagged.min() >= 0:
            designs.append((np.log1p(lagged), lagged[:, :0]))
        negligible_spread = max(
            _ROUNDING_TOLERANCE * np.abs(values[rows]).mean(),
            _NEGLIGIBLE_FRACTION * measure_spread(np.nan_to_num(values - previous)[rows]),
        )
        total_spread = measure_spread(values[rows] - values[rows].mean())
        permitted_spread = np.inf
        fits: list[tuple[float, FloatArray]] = []
        for lag_columns, extra_columns in designs:
            residuals, weights = fit_robustly(np.hstack([lag_columns, extra_columns]), values[rows])
            if not fits and measure_spread(residuals) > _MAX_UNEXPLAINED_RATIO * total_spread:
                return None
            # A window or an average keeps part of its previous value, and never negates it.
            spread = (
                measure_spread(residuals[is_test]) if all(weights[len(lags) :] > -0.01) else np.inf
            )
            fits.append((spread, np.abs(weights[: len(lags)])))
            design = np.hstack([lag_columns[:, is_permitted], extra_columns])
            residuals, _ = fit_robustly(design, values[rows], residuals)
            permitted_spread = min(permitted_spread, measure_spread(residuals[is_test]))
            if permitted_spread <= negligible_spread:
                return Derivation(self._max_horizon, "is computed from lags that are known")
        spread, weights = min(fits, key=lambda fit: fit[0])
        if spread > _MAX_RESIDUAL_RATIO * permitted_spread:
            return None
        weights[is_permitted] = 0
        lag = int(lags[weights >= _MIN_RELATIVE_WEIGHT * weights.max()].min())
        return Derivation(lag, f"is computed from the target, including {describe_lag(lag)}")
