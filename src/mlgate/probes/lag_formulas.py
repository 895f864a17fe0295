"""Recognizing a feature that equals a lag of the target, or a common statistic of its lags."""

from typing import NamedTuple

import numpy as np

from mlgate.aggregation.series_sample import CONSECUTIVE_LAG_COUNT, LAGS, mark_equal_values
from mlgate.core.arrays import BoolArray, FloatArray, divide_or_default, sum_by_group
from mlgate.core.formatting import format_count
from mlgate.probes.history_sample import (
    HistorySample,
    mark_varied_matches,
    measure_equal_fractions,
    select_evenly,
)
from mlgate.probes.least_squares import fit_robustly, measure_spread

_MIN_EQUAL_FRACTION = 0.95
_WINDOW_LENGTHS = (2, 3, 4, 5, 6, 7, 8, 12, 14, 24, 28, 30)
_MAX_COMPARED_ROWS = 100
_MIN_PERIOD_COUNT = 6


class Derivation(NamedTuple):
    """How a feature is computed from the target."""

    nearest_lag: int
    description: str
    """Completes a sentence that starts with the feature's name."""


def describe_lag(lag: int) -> str:
    """Return a noun phrase for the actual at `lag`, where a negative lag is a lead."""
    if lag == 0:
        return "the row's own actual"
    return f"the actual {format_count(abs(lag), 'step')} {'earlier' if lag > 0 else 'later'}"


class LagFormulas:
    """The single lags of `lagged_actuals`, and statistics of windows from `window_lags`."""

    def __init__(self, lagged_actuals: FloatArray, window_lags: range) -> None:
        self._lagged_actuals = lagged_actuals
        self._window_lags = window_lags
        formulas = {
            Derivation(lag, f"equals {describe_lag(lag) if lag else 'the target'}"): values
            for lag, values in zip(LAGS.tolist(), lagged_actuals.T, strict=True)
        }
        for lag in window_lags:
            for length in _WINDOW_LENGTHS:
                window = lagged_actuals[:, lag : lag + length]
                for name, values in _compute_window_statistics(window).items():
                    text = f"is the {name} of the target's lags {lag} to {lag + length - 1}"
                    formulas[Derivation(lag, text)] = values
        self._derivations = list(formulas)
        self._formula_values = np.array(list(formulas.values()))

    def match_fixed_window(self, values: FloatArray, mask: BoolArray) -> Derivation | None:
        """Return the formula that equals `values` most often in `mask`, if nearly always."""
        fractions = measure_equal_fractions(self._formula_values, values, mask)
        # Of equally good formulas, the one with the longest lag is assumed.
        lags = np.array([derivation.nearest_lag for derivation in self._derivations])
        best = np.lexsort((lags, fractions))[-1]
        return self._derivations[best] if fractions[best] >= _MIN_EQUAL_FRACTION else None

    def match_growing_window(self, values: FloatArray, mask: BoolArray) -> Derivation | None:
        """Return a derivation if `values` are means or totals to date, as of a week or a month."""
        rows = select_evenly(mask, _MAX_COMPARED_ROWS)

        def mark_matches(lag: int) -> BoolArray:
            window = self._lagged_actuals[rows, lag:CONSECUTIVE_LAG_COUNT]
            totals = np.nancumsum(window, axis=1)
            means = totals / np.cumsum(~np.isnan(window), axis=1).clip(min=1)
            is_equal = mark_equal_values(np.hstack([totals, means]), values[rows, None])
            return np.asarray(is_equal.any(axis=1))

        for lag in self._window_lags:
            is_match = mark_matches(lag)
            if (
                is_match.mean() >= _MIN_EQUAL_FRACTION
                and mark_varied_matches(is_match, values[rows], len(rows))
                # Small counts equal some window by chance, wherever it starts.
                and mark_matches(lag + 1).mean() < 0.5
            ):
                text = f"is a mean or total to date that includes {describe_lag(lag)}"
                return Derivation(lag, text)
        return None


def match_period_mean(sample: HistorySample, values: FloatArray) -> Derivation | None:
    """Return a derivation if each run of equal `values` follows the target's mean in it."""
    previous = sample.get_previous_values(values)
    starts_run = values != previous
    run_codes = np.cumsum(starts_run) - 1
    row_counts = np.bincount(run_codes)
    means = sum_by_group(run_codes, sample.actual, len(row_counts)) / row_counts
    # The first and last run of a series may be incomplete.
    is_inner = sample.follows_previous_row[starts_run]
    is_used = is_inner & np.r_[is_inner[1:], False] & (row_counts > 1)
    if row_counts[is_used].sum() < len(values) / 4:
        return None
    run_values = values[starts_run][is_used]
    if len(np.unique(run_values)) < _MIN_PERIOD_COUNT:
        return None
    residuals, _ = fit_robustly(means[is_used, None], run_values)
    changes = (values - previous)[starts_run][is_used]
    variation = min(measure_spread(changes), measure_spread(run_values - np.median(run_values)))
    if not measure_spread(residuals) < 0.01 * variation:
        return None
    return Derivation(0, "is the target's mean or total over a period that includes its row")


def _compute_window_statistics(window: FloatArray) -> dict[str, FloatArray]:
    """Return statistics of each row of `window`, of shape (rows, lags), that skip NaN."""
    window = np.sort(window)  # NaN is sorted last.
    rows = np.arange(len(window))
    counts = (~np.isnan(window)).sum(axis=1)
    means = divide_or_default(np.nansum(window, axis=1), counts, np.nan)
    square_sums = np.nansum((window - means[:, None]) ** 2, axis=1)
    return {
        "mean": means,
        "minimum": window[:, 0],
        "maximum": window[rows, counts - 1],
        "median": (window[rows, counts // 2] + window[rows, (counts - 1) // 2]) / 2,
        "standard deviation": np.sqrt(divide_or_default(square_sums, counts - 1, np.nan)),
    }
