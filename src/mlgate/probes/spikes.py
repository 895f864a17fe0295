"""Detecting that a model that cannot be cloned was trained on the test rows.

Three conditions must all hold. Each one rules out a class of correctly trained models:

1. On the test rows, its error is far below that of quick reference models that are fitted on the
   training rows only. This rules out most models.
2. Its advantage is as large on the test rows as on training rows. This rules out a flexible model,
   whose advantage is much smaller out of sample.
3. Its predictions have spikes at exactly the rows of the data. This rules out a model that has
   learned the true function, as on noise-free data, since that is smooth around them.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mlgate.core.arrays import BoolArray, FloatArray, IntArray, divide_or_default
from mlgate.data.calendar import DAY
from mlgate.io.columns import normalize_column, to_floats
from mlgate.probes.context import ProbeContext
from mlgate.probes.least_squares import measure_spread
from mlgate.probes.reference_models import ReferenceModels
from mlgate.probes.refits import ErrorPair

# Condition 1. The ratio is the model's RMSE to a reference's, and is normally near or above 1.
_SUSPICIOUS_RMSE_RATIO = 0.8
_EXACT_FIT_TOLERANCE = 1e-4  # This is a fraction of the target's standard deviation.

# Condition 2. An error ratio is the model's absolute error divided by the reference's.
_MAX_TEST_TO_TRAINING_RATIO = 1.8
_NEGLIGIBLE_ERROR_RATIO = 0.1  # Below this, comparing two error ratios is meaningless.

# Condition 3.
_NOISE_QUANTILE = 0.85
_MIN_PROBED_ROWS = 5
_MAX_PROBED_ROWS = 300
_MIN_DISTINCT_VALUES = 25  # A feature with fewer may be categorical, and is not perturbed.
_ROUGHNESS_TOLERANCE = 0.15


def compare_with_references(
    context: ProbeContext,
    references: ReferenceModels,
    key_names: Collection[str],
    error: FloatArray,
) -> ErrorPair | None:
    """Return the model's and the reference's test RMSE if all three conditions hold, else None.

    They are tried on all test rows, and on the first ones, which may be all that it saw.

    `error` holds the model's absolute errors in its test rows and its recent training rows, and
    `key_names` names the inputs that are entity keys.
    """
    for is_test in (context.is_test, context.is_early_test):
        errors = _test_conditions(context, references, key_names, error, is_test)
        if errors:
            return errors
    return None


def _test_conditions(
    context: ProbeContext,
    references: ReferenceModels,
    key_names: Collection[str],
    error: FloatArray,
    is_test: BoolArray,
) -> ErrorPair | None:
    """Apply the three conditions to the test rows in `is_test`."""
    if is_test.sum() < _MIN_PROBED_ROWS:
        return None
    inputs = context.inputs
    forecast = context.forecast
    training_rows = context.recent_training_rows
    predict = context.predict_points

    # Condition 1.
    reference = _find_outperformed_reference(references, error, is_test)
    if reference is None:
        return None

    # Condition 2.
    test_ratio = _compute_median_error_ratio(error[is_test], reference.error[is_test])
    training_ratio = _compute_median_error_ratio(
        error[training_rows], reference.error[training_rows]
    )
    if test_ratio > max(_MAX_TEST_TO_TRAINING_RATIO * training_ratio, _NEGLIGIBLE_ERROR_RATIO):
        return None

    # Condition 3, on the third of the test rows where the model's advantage is largest.
    advantage = np.where(is_test, reference.error - error, -np.inf)
    probed_count = np.clip(is_test.sum() // 3, _MIN_PROBED_ROWS, _MAX_PROBED_ROWS)
    probed_rows = np.argsort(-advantage)[:probed_count]
    tolerance = _ROUGHNESS_TOLERANCE * min(np.median(advantage[probed_rows]), reference.noise)
    if np.median(np.abs(predict(inputs.take(probed_rows)) - forecast[probed_rows])) > tolerance:
        return None  # The advantage comes from neighbouring rows of the batch, not from training.
    roughness = _measure_roughness(context, key_names, probed_rows)
    if roughness is None:
        # Without that measurement, require the model to have memorised the training rows too.
        reference_rmse = _compute_rmse(reference.error[training_rows])
        is_memorised = _compute_rmse(error[training_rows]) < _SUSPICIOUS_RMSE_RATIO * reference_rmse
    else:
        is_memorised = roughness > tolerance
    if not is_memorised:
        return None
    return ErrorPair("RMSE", _compute_rmse(error[is_test]), _compute_rmse(reference.error[is_test]))


class _ReferenceErrors(NamedTuple):
    error: FloatArray
    """Shape (rows,): the absolute error of the reference model with the lowest test RMSE."""
    noise: float
    """The `_NOISE_QUANTILE` quantile, over training rows, of the lowest error of any reference."""


def _find_outperformed_reference(
    references: ReferenceModels, error: FloatArray, is_test: BoolArray
) -> _ReferenceErrors | None:
    """Return the reference errors if `error` is far and significantly below all, else None."""
    actual = references.actual
    test_rmse = _compute_rmse(error[is_test])
    reference_errors = []
    # The linear fit takes milliseconds and rules out most models, so the others are seldom needed.
    for predictions in references.generate_predictions():
        reference_error = np.abs(actual - predictions)
        if test_rmse >= _SUSPICIOUS_RMSE_RATIO * _compute_rmse(reference_error[is_test]):
            return None
        # A few outliers can decide the RMSE.
        if measure_spread(error[is_test]) > _SUSPICIOUS_RMSE_RATIO * measure_spread(
            reference_error[is_test]
        ):
            return None
        reference_errors.append(reference_error)
    best_error = min(reference_errors, key=lambda errors: _compute_rmse(errors[is_test]))
    is_exact = _compute_rmse(best_error[is_test]) <= _EXACT_FIT_TOLERANCE * actual.std()
    if is_exact or not _is_significantly_positive((best_error - error)[is_test]):
        return None
    noise = np.quantile(np.min(reference_errors, axis=0)[references.is_training], _NOISE_QUANTILE)
    return _ReferenceErrors(best_error, noise)


def _compute_median_error_ratio(error: FloatArray, reference_error: FloatArray) -> float:
    """Return the median of `error / reference_error`, where `reference_error` is in its top half.

    The median is robust to a few rows that the model was not trained on.
    """
    is_difficult = reference_error >= np.median(reference_error)
    return float(np.median(divide_or_default(error[is_difficult], reference_error[is_difficult])))


def _compute_rmse(error: FloatArray) -> float:
    return float(np.sqrt(np.mean(error**2)))


def _is_significantly_positive(values: FloatArray) -> bool:
    """Return whether the mean of `values` exceeds two standard errors."""
    return bool(values.mean() > 2 * values.std() / np.sqrt(len(values)))


def _measure_roughness(
    context: ProbeContext, key_names: Collection[str], rows: IntArray
) -> float | None:
    """Return the median rise in the error at `rows`, if each is predicted from points around it.

    Return None if no feature can be perturbed, or if the model rejects the perturbed rows.
    """
    inputs = context.inputs
    columns = {}
    for name in inputs.column_names:
        values = _to_continuous_values(normalize_column(inputs[name]))
        if values is not None and name not in key_names:
            columns[name] = values
    if not columns:
        return None
    # A model may read the hour or the weekday from a time, and those are not continuous.
    has_calendar = 0 < (context.spec.split.calendar.step or 0) <= DAY
    times = {field.name: field.type for field in inputs.schema if pa.types.is_timestamp(field.type)}
    if has_calendar and columns.keys() - times.keys():
        columns = {name: values for name, values in columns.items() if name not in times}
    directions = [_find_neighbour_directions(np.column_stack(list(columns.values())), rows)]
    if has_calendar and columns.keys() <= times.keys():
        week = [np.timedelta64(7, "D") / np.timedelta64(1, times[name].unit) for name in columns]
        directions.append(np.tile(week, (len(rows), 1)))

    actual = context.sample.actual[rows]
    rises = []
    for direction in directions:
        interpolated = _interpolate(context, columns, rows, direction)
        if not np.isnan(interpolated).all():  # A lookup table gives none.
            rise = np.abs(actual - interpolated) - np.abs(actual - context.forecast[rows])
            rises.append(float(np.median(np.nan_to_num(rise))))
    return min(rises, default=None)


def _find_neighbour_directions(points: FloatArray, rows: IntArray) -> FloatArray:
    """Return the vector from each of the `points` at `rows` to its nearest distinct neighbour."""
    from sklearn.neighbors import NearestNeighbors

    standardised = np.nan_to_num((points - np.nanmean(points, axis=0)) / np.nanstd(points, axis=0))
    distinct_points, first_rows = np.unique(standardised, axis=0, return_index=True)
    search = NearestNeighbors(n_neighbors=2).fit(distinct_points)
    _, neighbours = search.kneighbors(standardised[rows])  # The first is the row itself.
    return np.nan_to_num(points[first_rows[neighbours[:, 1]]] - points[rows])


def _interpolate(
    context: ProbeContext, columns: dict[str, FloatArray], rows: IntArray, directions: FloatArray
) -> FloatArray:
    """Return, at `rows`, the cubic through the predictions -2, -1, 1 and 2 `directions` away."""
    multiples = np.array([-2, -1, 1, 2])
    cubic_weights = np.array([-1, 4, 4, -1]) / 6
    table = context.inputs.take(np.tile(rows, len(multiples)))
    for (name, values), direction in zip(columns.items(), directions.T, strict=True):
        perturbed = (values[rows] + multiples[:, None] * direction).ravel()
        column = _cast_values(perturbed, normalize_column(table[name]).type)
        table = table.set_column(table.column_names.index(name), name, column)
    return cubic_weights @ context.predict_points(table).reshape(len(multiples), len(rows))


def _to_continuous_values(column: pa.ChunkedArray) -> FloatArray | None:
    """Return `column` as floats, or None if it is non-numeric, infinite or possibly categorical."""
    is_timestamp = pa.types.is_timestamp(column.type)
    values = to_floats(column.cast(pa.int64()) if is_timestamp else column)
    if values is None or np.isinf(values).any():
        return None
    is_continuous = len(np.unique(values)) >= min(_MIN_DISTINCT_VALUES, len(values) // 2)
    return values if is_continuous else None


def _cast_values(values: FloatArray, dtype: pa.DataType) -> pa.Array:
    """Convert `values` to `dtype`, with truncation, and with NaN as null."""
    if pa.types.is_unsigned_integer(dtype):
        values = values.clip(min=0)
    column = pa.array(values, from_pandas=True)
    if pa.types.is_timestamp(dtype):
        column = column.cast(pa.int64(), safe=False)
    return column.cast(dtype, safe=False)
