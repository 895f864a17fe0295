"""Finding a few features of which the target is a near-exact function.

The target is fitted in four ways: as a weighted sum of the features, as that plus the product of
two of them, as a product of their powers with a factor for each series, and as a sum of flexible
functions of the most important ones, which covers a monotone transform.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from mlgate.aggregation.series_sample import LAGS
from mlgate.core.arrays import FloatArray, IntArray, divide_or_default, sum_by_group
from mlgate.probes.history_sample import HistorySample, find_mode
from mlgate.probes.least_squares import fit_robustly, measure_spread

_MAX_FITTED_FEATURES = 100
_MAX_LEAKING_FEATURES = 5
_MAX_FLEXIBLE_FEATURES = 6
_MAX_MULTIPLIED_FEATURES = 20
_MIN_ROWS = 20
_MIN_ROWS_PER_WEIGHT = 6
_KNOT_QUANTILES = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96)
# The largest error of a near-exact fit, as a fraction of the error without the suspected features.
_MAX_ERROR_RATIO = 0.02
_ROUNDING_TOLERANCE = 1e-6


def find_determining_features(sample: HistorySample) -> list[str]:
    """Return the features that determine the target, unless its past or known features do."""
    # In an intermittent series, any fit is exact in most rows.
    mask = sample.select_fit_rows(sample.actual != find_mode(sample.actual))
    features = {}
    max_feature_count = min(_MAX_FITTED_FEATURES, int(mask.sum()) // _MIN_ROWS_PER_WEIGHT)
    min_row_count = max(_MIN_ROWS, mask.sum() / 2)
    for name, values in list(sample.features.items())[:max_feature_count]:
        if (mask & ~np.isnan(values)).sum() >= min_row_count:
            mask = mask & ~np.isnan(values)
            features[name] = values
    if not features.keys() - sample.known_names:
        return []
    features = {name: values[mask] for name, values in features.items()}
    actual = sample.actual[mask]
    series = np.cumsum(~sample.follows_previous_row)[mask]

    is_past = LAGS > 0
    past = sample.rows.lagged_actuals[mask][:, is_past]
    past = np.nan_to_num(past[:, np.isnan(past).mean(axis=0) < 0.5])
    known_features = {name: features[name] for name in features if name in sample.known_names}
    past = past[:, : len(actual) // _MIN_ROWS_PER_WEIGHT]
    past_residuals, _ = fit_robustly(np.column_stack([past, *known_features.values()]), actual)
    reference_spread = min(
        [
            measure_spread(past_residuals),
            *(spread for spread, _ in _fit(known_features, actual, series)),
        ]
    )
    if reference_spread <= _ROUNDING_TOLERANCE * np.abs(actual).mean():
        return []

    tolerance = _MAX_ERROR_RATIO * reference_spread
    for spread, magnitudes in _fit(features, actual, series):
        names = [name for name in magnitudes if magnitudes[name] > max(tolerance, 3 * spread)]
        if spread <= tolerance and len(names) <= _MAX_LEAKING_FEATURES:
            return [name for name in names if name not in sample.known_names]
    return []


def _fit(
    features: Mapping[str, FloatArray], actual: FloatArray, series: IntArray
) -> Iterator[tuple[float, dict[str, float]]]:
    """Yield the error of each fit, and the magnitude of each feature's term, in target units."""
    if not features:
        return
    linear_bases = {name: x[:, None] for name, x in features.items()}
    spread, magnitudes = _fit_terms(linear_bases, actual)
    yield spread, magnitudes
    if len(features) > 1:
        first, second = _find_best_product(features, actual)
        basis = np.column_stack([features[first], features[first] * features[second]])
        product_spread, product_magnitudes = _fit_terms(linear_bases | {first: basis}, actual)
        yield product_spread, product_magnitudes | {second: product_magnitudes[first]}
    if actual.min() >= 0 and np.mean(actual > 0) > 0.5:
        yield _fit_powers(features, actual, series)

    flexible_count = len(actual) // (_MIN_ROWS_PER_WEIGHT * (len(_KNOT_QUANTILES) + 2))
    names = sorted(magnitudes, key=magnitudes.__getitem__, reverse=True)
    names = names[: min(flexible_count, _MAX_FLEXIBLE_FEATURES)]
    if names:
        yield _fit_terms({name: _build_flexible_basis(features[name]) for name in names}, actual)


def _find_best_product(features: Mapping[str, FloatArray], actual: FloatArray) -> tuple[str, str]:
    """Return the two features whose product best explains what a linear fit leaves."""
    names = list(features)[:_MAX_MULTIPLIED_FEATURES]
    columns = np.column_stack([features[name] - features[name].mean() for name in names])
    columns /= np.abs(columns).max(axis=0, initial=1e-300)
    first, second = np.array(list(combinations(range(len(names)), 2))).T
    basis, _ = np.linalg.qr(np.column_stack([columns, np.ones(len(actual))]))
    products = columns[:, first] * columns[:, second]
    products -= basis @ (basis.T @ products)
    scores = divide_or_default(np.abs(actual @ products), np.linalg.norm(products, axis=0) - 1e-9)
    return names[first[scores.argmax()]], names[second[scores.argmax()]]


def _fit_powers(
    features: Mapping[str, FloatArray], actual: FloatArray, series: IntArray
) -> tuple[float, dict[str, float]]:
    """Fit the logarithm of the positive actuals. A feature may also be a flag for a factor."""
    is_positive = actual > 0
    series = series[is_positive]
    row_counts = np.bincount(series)
    if len(series) < _MIN_ROWS_PER_WEIGHT * np.count_nonzero(row_counts):
        series = np.zeros_like(series)  # The series are too short for a factor of their own.
        row_counts = np.bincount(series)

    def centre(values: FloatArray) -> FloatArray:
        values = values[is_positive]
        return values - sum_by_group(series, values, len(row_counts))[series] / row_counts[series]

    bases = {
        name: centre(_log_positive(x) if np.mean(x[is_positive] > 0) > 0.9 else x)[:, None]
        for name, x in features.items()
    }
    spread, magnitudes = _fit_terms(bases, centre(_log_positive(actual)))
    scale = measure_spread(actual)
    return scale * spread, {name: scale * magnitude for name, magnitude in magnitudes.items()}


def _fit_terms(
    bases: Mapping[str, FloatArray], target: FloatArray
) -> tuple[float, dict[str, float]]:
    """Fit `target` on `bases`, each of shape (rows, weights)."""
    residuals, weights = fit_robustly(np.hstack(list(bases.values())), target)
    bounds = np.cumsum([basis.shape[1] for basis in bases.values()])
    magnitudes = {
        name: float((basis @ basis_weights).std())
        for (name, basis), basis_weights in zip(
            bases.items(), np.split(weights, bounds[:-1]), strict=True
        )
    }
    return measure_spread(residuals), magnitudes


def _build_flexible_basis(values: FloatArray) -> FloatArray:
    """Return the columns of a piecewise linear function of `values`, and their logarithm."""
    knots = np.quantile(values, _KNOT_QUANTILES)
    return np.column_stack([values, _log_positive(values), (values[:, None] - knots).clip(min=0)])


def _log_positive(values: FloatArray) -> FloatArray:
    return np.log(np.where(values > 0, values, 1))
