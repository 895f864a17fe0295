"""Metrics that weight over-forecasts and under-forecasts differently."""

from typing import Any

import numpy as np

from mlgate.core.arrays import FloatArray
from mlgate.metrics.base import WEIGHT, ForecastRows, Metric, Statistic, Sums, compute_mean


def compute_asymmetric_loss(
    error: FloatArray, over: float | FloatArray, under: float | FloatArray
) -> FloatArray:
    """Return the loss at a cost of `over` per unit too high and `under` per unit too low."""
    return np.maximum(under * error, -over * error)


class Pinball(Metric):
    """The loss that a forecast of the quantile q minimises: mean max(q e, (q - 1) e).

    Koenker and Bassett (1978), "Regression quantiles".

    >>> # (0.25 * 4 + 0.75 * 4) / 2
    >>> Pinball(0.75).compute_for_series(actual=[10, 20], forecast=[14, 16])
    2.0
    """

    name = "pinball"
    label = "Pinball"
    setting_key = "quantile"
    loss = "pinball"
    applies_to_sums = False

    def __init__(self, quantile: float) -> None:
        def compute_row_losses(rows: ForecastRows) -> FloatArray:
            return compute_asymmetric_loss(rows.error, over=1 - quantile, under=quantile)

        self.setting_value = quantile
        self.statistics = (Statistic("pinball", compute_row_losses), WEIGHT)

    def compute(self, sums: Sums) -> FloatArray:
        return compute_mean(sums, "pinball")


class Cost(Metric):
    """The total cost of the errors, at separate unit prices for over- and under-forecasts.

    >>> from types import SimpleNamespace as Prices
    >>> Cost(Prices(over=1, under=6)).compute_for_series(actual=[10, 20], forecast=[14, 18])
    16.0
    """

    name = "cost"
    label = "Cost"
    setting_key = "cost"
    loss = "cost"

    def __init__(self, prices: Any) -> None:
        def compute_row_costs(rows: ForecastRows) -> FloatArray:
            return compute_asymmetric_loss(rows.error, prices.over, prices.under)

        self.setting_value = prices
        self.statistics = (Statistic("cost", compute_row_costs),)

    def compute(self, sums: Sums) -> FloatArray:
        return sums["cost"]


FAMILY = (Pinball, Cost)
