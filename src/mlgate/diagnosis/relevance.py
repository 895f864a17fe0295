"""Whether a finding about some rows is a cause of one failed check.

Findings are detected on the absolute error of all test rows. A finding is a cause only if its rows
also have an excess of the loss that the check measures, in the rows that the check failed on.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlgate.aggregation.batch_aggregates import ErrorAggregates
from mlgate.core.arrays import BoolArray, FloatArray
from mlgate.core.grouping import Groups
from mlgate.diagnosis.attribution import MIN_ERROR_FRACTION, Attribution
from mlgate.diagnosis.change_point import ChangePoint
from mlgate.diagnosis.failures import FailedCheck
from mlgate.diagnosis.variables import DiagnosisSample
from mlgate.metrics.base import Actuals, ForecastRows, Metric
from mlgate.metrics.scale_dependent import Bias, MaxError

_MIN_REFERENCE_ROWS = 20
_MIN_NOISY_LOSS_FRACTION = 0.2
"""The threshold for a few slices or for a signed loss, where chance gives larger fractions."""


@dataclass(frozen=True)
class RelevanceTest:
    """The test for `check`, which failed on the rows of `sample` in `failed_mask`."""

    check: FailedCheck
    sample: DiagnosisSample
    failed_mask: BoolArray

    def is_cause(self, finding: Attribution) -> bool:
        """Return whether the rows of `finding` account for enough of the check's loss."""
        metric = self.check.point_metric
        if metric is None:
            return False
        if isinstance(metric, MaxError):
            errors = np.where(self.failed_mask, np.abs(self.sample.error), 0)
            is_violation = errors.max() > (self.check.result.limit or 0)
            return bool(is_violation and finding.mask[errors.argmax()])
        losses, is_signed = self._row_losses
        is_noisy = is_signed or self.check.slice_rule is not None
        if metric.loss == "absolute_error" and not is_noisy:  # The finding was detected on this.
            return True
        inside_mask = self.failed_mask & finding.mask
        reference_mask = self.failed_mask & ~finding.mask
        if reference_mask.sum() < _MIN_REFERENCE_ROWS:
            reference_mask = self.sample.is_test & ~finding.mask
        if reference_mask.sum() < _MIN_REFERENCE_ROWS:  # The finding covers nearly all test rows.
            return bool(inside_mask.any())
        if finding.cause.kind == "segment":
            excess_losses = losses - self.sample.estimate_expected_loss(losses, reference_mask)
        else:
            excess_losses = losses - losses[reference_mask].mean()
        min_fraction = _MIN_NOISY_LOSS_FRACTION if is_noisy else MIN_ERROR_FRACTION
        min_excess = min_fraction * losses[self.failed_mask].sum()
        return bool(excess_losses[inside_mask].sum() > min_excess)

    @cached_property
    def _row_losses(self) -> tuple[FloatArray, bool]:
        """Each row's contribution to the failure, and whether a contribution can be negative."""
        metric = self.check.point_metric
        assert metric
        if isinstance(metric, Bias):
            return self.sample.error * np.sign(self.sample.error[self.failed_mask].sum()), True
        losses = self._compute_losses(metric, self.sample.rows.forecast)
        if self.check.result.rule_id == "champion":
            regressions = losses - self._compute_losses(metric, self.sample.rows.champion)
            regressions = np.nan_to_num(regressions)
            if regressions[self.failed_mask].sum() > 0:
                return regressions, True
        return losses, False

    def _compute_losses(self, metric: Metric, forecast: FloatArray) -> FloatArray:
        """Return the loss of `metric` in each row, which is NaN where there is no `forecast`."""
        has_forecast = ~np.isnan(forecast)
        losses = np.full(len(forecast), np.nan)
        if has_forecast.any():
            actual = self.sample.rows.actual[has_forecast]
            actuals = Actuals(actual, Groups(np.zeros(len(actual), np.int64)), *np.ones((2, 1)))
            statistics = {statistic.name: statistic for statistic in metric.statistics}
            statistic = statistics.get(metric.loss or "", metric.statistics[0])
            rows = ForecastRows(actuals, forecast[has_forecast])
            losses[has_forecast] = statistic.compute_row_values(rows)
        return losses


def is_change_point_a_cause(
    change_point: ChangePoint, check: FailedCheck, errors: ErrorAggregates
) -> bool:
    """Return whether `change_point` is a cause of `check`, from the aggregates alone."""
    metric = check.point_metric
    if metric is None or check.slice_rule:
        return False
    sums = errors.overall.candidate
    is_inside = np.isin(sums.buckets, change_point.buckets)
    losses = sums.values[check.metric.loss or metric.loss or metric.statistics[0].name]
    if isinstance(metric, MaxError):
        return bool(is_inside[losses.argmax()])
    min_fraction = MIN_ERROR_FRACTION
    if isinstance(metric, Bias):
        losses = losses * np.sign(losses.sum())
        min_fraction = _MIN_NOISY_LOSS_FRACTION
    weights = sums.values["weight"]
    expected_losses = weights * losses[~is_inside].sum() / weights[~is_inside].sum()
    return bool((losses - expected_losses)[is_inside].sum() > min_fraction * losses.sum())
