"""Errors relative to each series' in-sample seasonal naive error, averaged over series.

Hyndman and Koehler (2006), "Another look at measures of forecast accuracy".

A mean over series is not a sum over rows. So each row is assigned its contribution to its series'
score, and to the series count. These are additive like any other statistic, including over time.
With weights, a series counts with its total weight instead of 1, as in the M5 competition's WRMSSE.
"""

from collections.abc import Mapping

import numpy as np

from mlgate.core.arrays import FloatArray, divide_or_default
from mlgate.metrics.base import Actuals, ForecastRows, Metric, Statistic, Sums
from mlgate.metrics.scale_dependent import SQUARED_ERROR


def _compute_row_weights(actuals: Actuals) -> FloatArray:
    """Return the factor of each series' rows, or 0 if it has no scale, with shape (series,).

    It is 1 / row count, or 1 if `Statistic.aggregate` applies weights.
    """
    row_counts = actuals.series.count() if actuals.weights is None else 1.0
    return (actuals.absolute_scale > 0) / row_counts


def compute_mase_weights(actuals: Actuals) -> FloatArray:
    """Return the weights that make a series' absolute errors sum to its MASE, as shape (rows,)."""
    row_weights = actuals.compute_cached(_compute_row_weights)
    return actuals.series.broadcast_to_rows(divide_or_default(row_weights, actuals.absolute_scale))


SCALED_COUNTS = (
    Statistic(
        "scaled_series",
        lambda rows: rows.actuals.series.broadcast_to_rows(
            rows.actuals.compute_cached(_compute_row_weights)
        ),
        uses_forecast=False,
    ),
    Statistic(
        "scaled_rows",
        lambda rows: rows.actuals.series.broadcast_to_rows(np.sign(rows.actuals.absolute_scale)),
        uses_forecast=False,
        is_count=True,
    ),
)
"""The number, or the weight, of the series that have a scale, and the number of their rows."""


class ScaledMetric(Metric):
    """The base class of the metrics that are a mean over the series that have a scale."""

    loss: str

    def compute(self, sums: Sums) -> FloatArray:
        return divide_or_default(sums[self.loss], sums["scaled_series"], np.nan)

    def get_undefined_reason(self, sums: Mapping[str, float]) -> str:
        return (
            "no series has a usable scale, which requires regular times and more than a season of "
            "history that is not constant; use WAPE or MAE"
        )


def _compute_mase_contributions(rows: ForecastRows) -> FloatArray:
    return rows.absolute_error * rows.actuals.compute_cached(compute_mase_weights)


class MASE(ScaledMetric):
    """Mean absolute scaled error: a series' MAE over its mean absolute in-sample error.

    >>> MASE().compute_for_series(actual=[10, 20], forecast=[11, 17], scale=4)
    0.5
    """

    name = "mase"
    label = "MASE"
    statistics = (Statistic("mase", _compute_mase_contributions), *SCALED_COUNTS)
    loss = "mase"


def _compute_rmsse_contributions(rows: ForecastRows) -> FloatArray:
    """Distribute each series' RMSSE over its rows, in proportion to their squared errors."""
    actuals = rows.actuals
    squared_error = SQUARED_ERROR.aggregate(rows, actuals.series)  # (series,)
    factors = actuals.compute_cached(_compute_row_weights)
    if actuals.weights is not None:  # This makes `rmsse` the series' RMSSE times its weight.
        factors = factors * actuals.series.sum(actuals.weights)
    rmsse = np.sqrt(divide_or_default(squared_error * factors, actuals.squared_scale))
    return rows.squared_error * actuals.series.broadcast_to_rows(
        divide_or_default(rmsse, squared_error)
    )


class RMSSE(ScaledMetric):
    """Root mean squared scaled error: the root of a series' MSE over its in-sample MSE.

    >>> RMSSE().compute_for_series(actual=[10, 20], forecast=[11, 13], scale=4)
    1.25
    """

    name = "rmsse"
    label = "RMSSE"
    statistics = (Statistic("rmsse", _compute_rmsse_contributions), *SCALED_COUNTS)
    loss = "rmsse"
    # Contributions are proportional to squared errors, so 1% more at one time is 0.5% more RMSSE.
    loss_exponent = 0.5


FAMILY = (MASE, RMSSE)
