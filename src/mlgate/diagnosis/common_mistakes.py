"""Common modelling mistakes, each detected by the simple correction that would reverse it.

A gain is the relative reduction in the metric of a failed check that a correction achieves.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mlgate.aggregation.batch_aggregates import ErrorAggregates
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.metric_table import MetricTable
from mlgate.config.policy import Policy
from mlgate.core.arrays import FloatArray
from mlgate.core.errors import GateError
from mlgate.core.formatting import format_number, format_percent
from mlgate.core.schemas.diagnosis import Cause, CauseKind
from mlgate.diagnosis.variables import DiagnosisSample
from mlgate.metrics.base import Metric
from mlgate.metrics.scale_dependent import MAE, Bias

_MIN_ROWS = 20
_MIN_INVERSE_TRANSFORM_GAIN = 0.2
_MIN_LINEAR_RESCALING_GAIN = 0.5
_MIN_SPREAD_GAIN = 0.3
_MIN_FAILED_METRIC_GAIN = 0.2
_MIN_HORIZON_JUMP_RATIO = 2.5


class _Transform(NamedTuple):
    """A transform of the target that a model may have been trained on."""

    name: str
    forward: Callable[[FloatArray], FloatArray]
    inverse: Callable[[FloatArray], FloatArray]
    inverse_description: str


class _Correction(NamedTuple):
    """Corrected forecasts, and the minimum gain at which the correction is reported."""

    kind: CauseKind
    description: str
    forecast: FloatArray
    min_gain: float


_TRANSFORMS = (
    _Transform("log1p", np.log1p, np.expm1, "taking expm1"),
    _Transform("the logarithm", np.log, np.exp, "taking exp"),
    _Transform("the base-10 logarithm", np.log10, lambda values: 10**values, "raising 10 to them"),
    _Transform("the square root", np.sqrt, np.square, "squaring them"),
)


def detect_constant_forecast(sample: DiagnosisSample, policy: Policy) -> Cause | None:
    """Return a cause if all test rows have the same forecast, else None."""
    if policy.outputs.quantiles or policy.quantile:  # A quantile of sparse counts is often all 0.
        return None
    forecast = sample.rows.forecast[sample.is_test]
    actual = sample.rows.actual[sample.is_test]
    if len(forecast) < _MIN_ROWS or np.ptp(forecast) >= 1e-6 * np.ptp(actual):
        return None
    sentence = f"Every forecast is {format_number(forecast[0])}, so the model ignores its inputs."
    return Cause(kind="constant", sentence=sentence, share=1)


def detect_scale_mismatch(sample: DiagnosisSample, metric: Metric) -> Cause | None:
    """Return a cause if an inverse transform or a linear rescaling has a large gain in `metric`."""
    forecast = sample.rows.forecast[sample.is_test]
    actual = sample.rows.actual[sample.is_test]
    if len(forecast) < _MIN_ROWS or not (sample.test_mae and np.ptp(forecast) and np.ptp(actual)):
        return None
    if np.corrcoef(forecast, actual)[0, 1] < 0.2:  # Shrinkage improves any uninformative forecast.
        return None
    training_actual = sample.rows.actual[~sample.is_test]
    with np.errstate(all="ignore"):
        for correction in _generate_corrections(forecast, actual, training_actual):
            # MAE identifies the mistake, since a mere constant can improve other metrics.
            mae_gain, gain = (
                _compute_gain(gain_metric, actual, forecast, correction.forecast)
                for gain_metric in (MAE(), metric)
            )
            if mae_gain >= correction.min_gain and gain >= _MIN_FAILED_METRIC_GAIN:
                label = "the bias" if isinstance(metric, Bias) else metric.label
                sentence = (
                    f"Forecasts {correction.description} would reduce {label} "
                    f"by {format_percent(gain, 2)}."
                )
                return Cause(kind=correction.kind, sentence=sentence, share=gain)
    return None


def _compute_gain(
    metric: Metric, actual: FloatArray, forecast: FloatArray, corrected_forecast: FloatArray
) -> float:
    """Return the relative reduction in the magnitude of `metric`, or NaN if it is undefined."""
    try:
        original_value, corrected_value = np.abs(
            [
                metric.compute_for_series(actual.tolist(), values.tolist())
                for values in (forecast, corrected_forecast)
            ]
        )
    except GateError:  # A user's loss may reject the corrected forecasts.
        return np.nan
    return float(1 - corrected_value / original_value)


def _generate_corrections(
    forecast: FloatArray, actual: FloatArray, training_actual: FloatArray
) -> Iterator[_Correction]:
    """Yield the plausible corrections of `forecast`, the most probable first."""

    def compute_mismatch(transformed: FloatArray) -> float:
        standardized_bias = abs(np.mean(forecast - transformed)) / transformed.std()
        return float(np.nan_to_num(standardized_bias, nan=9))

    transform = min(_TRANSFORMS, key=lambda transform: compute_mismatch(transform.forward(actual)))
    # Near 0 or 1 a transform barely moves the mean, and its inverse only changes the spread.
    if compute_mismatch(transform.forward(actual)) < 0.25 and compute_mismatch(actual) > 0.1:
        description = f"look like {transform.name} of the target: {transform.inverse_description}"
        corrected = transform.inverse(forecast)
        yield _Correction("scale", description, corrected, _MIN_INVERSE_TRANSFORM_GAIN)

    centred_forecast = forecast - forecast.mean()
    slope, intercept = np.polyfit(centred_forecast, actual, 1)
    if 0.5 < slope < 2:
        return
    factor = format_number(slope, 3)
    offset = intercept - slope * forecast.mean()
    has_offset = abs(offset) > 0.1 * actual.std()
    is_proportional = not has_offset and abs(actual.mean()) > 0.1 * actual.std()
    if not is_proportional and any(
        _is_central_value(forecast.mean(), values) for values in (actual, training_actual)
    ):
        # Regularization or too few iterations shrink forecasts towards the centre of the target.
        problem = "too little, as an underfitted model's do" if slope > 1 else "too much"
        description = f"vary {problem}: multiplying their deviations from the mean by {factor}"
        corrected = slope * centred_forecast + forecast.mean()
        yield _Correction("spread", description, corrected, _MIN_SPREAD_GAIN)
        return
    description = f"are on a different scale from the target: multiplying by {factor}"
    corrected = slope * forecast
    if has_offset:
        description += f" and adding {format_number(offset, 3)}"
        corrected = slope * centred_forecast + intercept
    yield _Correction("scale", description, corrected, _MIN_LINEAR_RESCALING_GAIN)


def _is_central_value(value: float, values: FloatArray) -> bool:
    """Return whether `value` is close to the mean or the median of `values`."""
    if not len(values):
        return False
    median = np.median(values)
    is_near_median = abs(value - median) < 0.25 * np.median(np.abs(values - median))
    is_near_mean = abs(value - values.mean()) < 0.25 * values.std()
    return bool(is_near_median or is_near_mean)


def detect_horizon_jump(errors: ErrorAggregates, spec: EvaluationSpec) -> Cause | None:
    """Return a cause for the first horizon whose MAE far exceeds the previous one's, else None.

    Errors increase with the horizon, but rarely double from one step to the next.
    """
    if not errors.details or not errors.details.by_horizon:
        return None
    table = MetricTable(errors.details.by_horizon, spec.metrics)
    order = np.argsort(table.names.astype(int))
    maes = table["mae"][order]
    row_counts = table.row_counts[order]
    has_enough_rows = np.minimum(row_counts[1:], row_counts[:-1]) >= 5 * _MIN_ROWS
    is_jump = (maes[1:] > _MIN_HORIZON_JUMP_RATIO * maes[:-1]) & has_enough_rows
    if not is_jump.any():
        return None
    index = int(is_jump.argmax()) + 1
    excess_maes = (maes[index:] - maes[index - 1]).clip(min=0)
    error_fraction = (excess_maes @ row_counts[index:]) / (maes @ row_counts)
    sentence = (
        f"At horizon {table.names[order[index]]}, MAE jumps "
        f"from {format_number(maes[index - 1], 3)} to {format_number(maes[index], 3)}."
    )
    return Cause(kind="segment", features=["horizon"], sentence=sentence, share=error_fraction)
