"""Metrics of quantile forecasts, and of the closed interval between the outermost quantiles.

Hyndman and Athanasopoulos, Forecasting: Principles and Practice, 3rd edition, section 5.9; and for
MSIS, Makridakis, Spiliotis and Assimakopoulos (2020), "The M4 Competition". Crossed quantiles are
counted, and are scored without being sorted.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from mlgate.core.arrays import BoolArray, FloatArray, divide_or_default
from mlgate.metrics.asymmetric import compute_asymmetric_loss
from mlgate.metrics.base import WEIGHT, ForecastRows, Metric, Statistic, Sums, compute_mean
from mlgate.metrics.percentage import ABSOLUTE_ACTUAL
from mlgate.metrics.scaled import SCALED_COUNTS, ScaledMetric, compute_mase_weights


class QuantileMetric(Metric):
    """The base class of the metrics that require quantile forecasts."""

    setting_key = "outputs.quantiles"
    applies_to_sums = False

    def __init__(self, levels: Sequence[float] | None) -> None:
        self.setting_value = levels
        self.levels = np.array(list(levels or ()))

    def get_quantiles(self, rows: ForecastRows) -> FloatArray:
        """Return the quantiles with shape (levels, rows), or NaN for a reference that has none."""
        if rows.quantiles is None:
            return np.full((len(self.levels), len(rows.actual)), np.nan)
        return rows.quantiles

    def compute_pinball_losses(self, rows: ForecastRows) -> FloatArray:
        """Return the pinball losses, with shape (levels, rows)."""
        levels = self.levels[:, None]
        return compute_asymmetric_loss(
            rows.actual - self.get_quantiles(rows), over=1 - levels, under=levels
        )


class WeightedQuantileLoss(QuantileMetric):
    """The mean over quantiles of twice the summed pinball loss, divided by Σ|y|.

    >>> metric = WeightedQuantileLoss([0.25, 0.75])
    >>> metric.compute_for_series(actual=[10], forecast=[[6], [18]])  # (2 + 4) / 2 / 10
    0.3
    """

    name = "wql"
    label = "WQL"
    loss = "quantile_loss"
    is_percentage = True

    @property
    def statistics(self) -> Sequence[Statistic]:  # type: ignore[override]
        return (
            Statistic(
                "quantile_loss", lambda rows: 2 * self.compute_pinball_losses(rows).mean(axis=0)
            ),
            ABSOLUTE_ACTUAL,
            # Reports show these for each quantile.
            Statistic("pinball_by_level", self.compute_pinball_losses),
            Statistic("below", lambda rows: rows.actual < self.get_quantiles(rows)),
            Statistic("at_or_below", lambda rows: rows.actual <= self.get_quantiles(rows)),
            Statistic("quantile_sums", self.get_quantiles),
            Statistic("crossed", self.is_crossed, is_count=True),
        )

    def is_crossed(self, rows: ForecastRows) -> BoolArray:
        """Return whether a lower quantile exceeds a higher one, with shape (rows,)."""
        return np.diff(self.get_quantiles(rows), axis=0).min(axis=0, initial=0) < 0

    def compute(self, sums: Sums) -> FloatArray:
        return divide_or_default(sums["quantile_loss"], sums["abs_actual"], np.nan)

    def get_undefined_reason(self, sums: Mapping[str, float]) -> str:
        return "every actual is zero; use the Winkler score"


class IntervalMetric(QuantileMetric):
    """The base class of the metrics that are the mean of an interval score over rows."""

    @property
    def is_available(self) -> bool:
        return len(self.levels) > 1

    @property
    def statistics(self) -> Sequence[Statistic]:  # type: ignore[override]
        return Statistic(self.name, self.compute_row_scores), WEIGHT

    def compute_row_scores(self, rows: ForecastRows) -> FloatArray:
        """Return the score of each row, with shape (rows,)."""
        raise NotImplementedError

    def compute(self, sums: Sums) -> FloatArray:
        return compute_mean(sums, self.name)


class Coverage(IntervalMetric):
    """The fraction of actuals inside the interval.

    >>> Coverage([0.1, 0.9]).compute_for_series(actual=[10, 20], forecast=[[10, 21], [12, 25]])
    0.5
    """

    name = "coverage"
    label = "Coverage"
    bounds = ("min", "max")
    is_percentage = True

    def compute_row_scores(self, rows: ForecastRows) -> FloatArray:
        lower, *_, upper = self.get_quantiles(rows)
        return np.where(np.isnan(lower), np.nan, (lower <= rows.actual) & (rows.actual <= upper))


class Width(IntervalMetric):
    """The interval's mean width.

    >>> Width([0.1, 0.9]).compute_for_series(actual=[10, 20], forecast=[[10, 21], [12, 25]])
    3.0
    """

    name = "width"
    label = "Width"

    def compute_row_scores(self, rows: ForecastRows) -> FloatArray:
        lower, *_, upper = self.get_quantiles(rows)
        return np.abs(upper - lower)  # A negative width would offset the wide intervals.


class Winkler(IntervalMetric):
    """The width, plus any distance outside the interval divided by that side's tail probability.

    >>> metric = Winkler([0.25, 0.75])
    >>> metric.compute_for_series(actual=[10, 20], forecast=[[10, 21], [12, 25]])  # (2 + 4 + 4) / 2
    5.0
    """

    name = "winkler"
    label = "Winkler"
    loss = "winkler"

    def compute_row_scores(self, rows: ForecastRows) -> FloatArray:
        lower, *_, upper = self.get_quantiles(rows)
        lower_level, *_, upper_level = self.levels
        distance_below = (lower - rows.actual).clip(min=0)
        distance_above = (rows.actual - upper).clip(min=0)
        return upper - lower + distance_below / lower_level + distance_above / (1 - upper_level)


class MSIS(ScaledMetric, Winkler):
    """Mean scaled interval score: the mean, over series, of Winkler score over MASE scale.

    >>> metric = MSIS([0.25, 0.75])
    >>> metric.compute_for_series(actual=[10, 20], forecast=[[10, 21], [12, 25]], scale=4)
    1.25
    """

    name = "msis"
    label = "MSIS"
    loss = "msis"

    @property
    def statistics(self) -> Sequence[Statistic]:  # type: ignore[override]
        def compute_contributions(rows: ForecastRows) -> FloatArray:
            return self.compute_row_scores(rows) * rows.actuals.compute_cached(compute_mase_weights)

        return Statistic("msis", compute_contributions), *SCALED_COUNTS


FAMILY = (WeightedQuantileLoss, Coverage, Width, Winkler, MSIS)
