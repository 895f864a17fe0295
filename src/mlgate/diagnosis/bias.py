"""A persistent bias, and the constant that would correct it for the metric of a failed check."""

from typing import NamedTuple, Self

import numpy as np

from mlgate.aggregation.batch_aggregates import ErrorAggregates
from mlgate.checks.context import CheckContext
from mlgate.core.arrays import BoolArray, FloatArray
from mlgate.core.formatting import format_number, format_percent
from mlgate.core.schemas.diagnosis import Cause
from mlgate.diagnosis.failures import FailedCheck
from mlgate.diagnosis.variables import DiagnosisSample
from mlgate.metrics.probabilistic import QuantileMetric
from mlgate.metrics.scale_dependent import R2, Bias
from mlgate.metrics.scaled import ScaledMetric

_MIN_ROWS = 20
_MIN_GAIN = 0.15
_MAX_TIME_BLOCKS = 8
_MIN_BIASED_BLOCK_FRACTION = 0.75


class ErrorDistribution(NamedTuple):
    """The errors of some test rows."""

    values: FloatArray
    """In ascending order."""
    counts: FloatArray
    """The number of rows that have each of `values`."""
    error_sums: FloatArray
    """Sums of the errors, in time order."""

    @classmethod
    def from_aggregates(cls, errors: ErrorAggregates) -> Self:
        """Return the distribution of all test rows."""
        assert errors.details
        values, counts = errors.details.distribution.get_sorted_counts()
        return cls(values, counts.astype(float), errors.overall.candidate.values["error"])

    @classmethod
    def from_sample(cls, sample: DiagnosisSample, mask: BoolArray) -> Self:
        """Return the distribution of the rows of `sample` in `mask`."""
        errors = sample.error[mask]
        time_order = np.argsort(sample.rows.time[mask], kind="stable")
        return cls(np.sort(errors), np.ones(len(errors)), errors[time_order])


def detect_persistent_bias(
    errors: ErrorDistribution, check: FailedCheck, context: CheckContext
) -> Cause | None:
    """Return a cause if adding a constant to the forecasts would greatly improve `check`.

    The constant's sign must match the bias in most time blocks.
    """
    policy = context.spec.policy
    row_count = errors.counts.sum()
    if policy.quantile or policy.cost or policy.losses:  # Such a model may be biased by design.
        return None
    if policy.weight_column:  # The distribution of the errors counts every row once.
        return None
    if row_count < _MIN_ROWS or not np.abs(errors.values) @ errors.counts:
        return None
    correction = _find_correction(errors, check, context)
    if correction is None:
        return None
    offset, gain = correction
    blocks = np.array_split(errors.error_sums, min(len(errors.error_sums), _MAX_TIME_BLOCKS))
    block_errors = np.array([block.sum() for block in blocks])
    is_persistent = np.mean(block_errors * offset > 0) >= _MIN_BIASED_BLOCK_FRACTION
    if gain < _MIN_GAIN + 5 / row_count or not is_persistent:
        return None
    direction = "low" if offset > 0 else "high"
    operation = "adding" if offset > 0 else "subtracting"
    if isinstance(check.metric, Bias):
        effect = "remove the bias"
    else:
        label = "RMSE" if isinstance(check.metric, R2) else check.metric.label
        effect = f"reduce {label} by {format_percent(gain, 2)}"
    sentence = (
        f"Forecasts are consistently too {direction}: {operation} {format_number(abs(offset), 3)} "
        f"would {effect}."
    )
    return Cause(kind="bias", sentence=check.describe_scope(sentence), share=gain)


def _find_correction(
    errors: ErrorDistribution, check: FailedCheck, context: CheckContext
) -> tuple[float, float] | None:
    """Return the constant that minimizes the metric of `check`, and the relative reduction."""
    metric = check.point_metric
    if metric is None or isinstance(check.metric, QuantileMetric):
        return None
    if isinstance(check.metric, ScaledMetric) and context.aggregates.row_counts.series > 1:
        return None  # Each series has its own weight, which `errors` does not have.
    values, counts, error_sums = errors
    mean = error_sums.sum() / counts.sum()
    if isinstance(metric, Bias):
        return mean, 1.0
    if metric.loss == "squared_error":
        return mean, 1 - np.sqrt((values - mean) ** 2 @ counts / (values**2 @ counts))
    if metric.loss != "absolute_error":
        return None
    # The median minimizes MAE. On skewed or intermittent demand it moves an unbiased forecast
    # towards zero, so it is advised only if it also reduces the mean error.
    median = values[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    is_intermittent = context.metric_table.is_zero_best("mae")[0]
    offset = mean if is_intermittent and abs(mean) < abs(median) else median
    if abs(mean - offset) >= abs(mean):
        return None
    return offset, 1 - np.abs(values - offset) @ counts / (np.abs(values) @ counts)
