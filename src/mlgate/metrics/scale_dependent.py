"""Errors in the unit of the target, and R².

Hyndman and Athanasopoulos, Forecasting: Principles and Practice, 3rd edition, section 5.8.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from mlgate.core.arrays import FloatArray, divide_or_default
from mlgate.metrics.base import (
    WEIGHT,
    ForecastRows,
    Metric,
    Statistic,
    Sums,
    compute_mean,
    merge_by_max,
)

if TYPE_CHECKING:
    from mlgate.core.grouping import Groups

ERROR = Statistic("error", lambda rows: rows.error)
ABSOLUTE_ERROR = Statistic("absolute_error", lambda rows: rows.absolute_error)
SQUARED_ERROR = Statistic("squared_error", lambda rows: rows.squared_error)


class MAE(Metric):
    """Mean absolute error: mean |y - f|.

    >>> MAE().compute_for_series(actual=[10, 20], forecast=[11, 17])
    2.0
    """

    name = "mae"
    label = "MAE"
    statistics = (ABSOLUTE_ERROR, WEIGHT)
    loss = "absolute_error"

    def compute(self, sums: Sums) -> FloatArray:
        return compute_mean(sums, "absolute_error")


class RMSE(Metric):
    """Root mean squared error: the root of mean (y - f)².

    >>> RMSE().compute_for_series(actual=[10, 20], forecast=[11, 13])
    5.0
    """

    name = "rmse"
    label = "RMSE"
    statistics = (SQUARED_ERROR, WEIGHT)
    loss = "squared_error"
    loss_exponent = 0.5

    def compute(self, sums: Sums) -> FloatArray:
        return np.sqrt(compute_mean(sums, "squared_error"))


def _compute_row_moments(rows: ForecastRows) -> FloatArray:
    """Return each row's weight, mean and M2 (sum of squared deviations), with shape (3, rows)."""
    weights = rows.actuals.weights
    zeros = np.zeros(len(rows.actual))
    return np.stack([zeros + 1 if weights is None else weights, rows.actual, zeros])


def _merge_moments(moments: FloatArray, groups: Groups) -> FloatArray:
    """Merge `moments` of shape (3, n) into shape (3, groups).

    The formula of Chan, Golub and LeVeque (1979) preserves precision for data such as 1e9 + noise.
    """
    weights, means, m2 = moments
    # Offsets from one member's mean give constant data a variance of exactly zero.
    pivot = groups.max(means if weights.all() else np.where(weights > 0, means, means.min()))
    offsets = means - groups.broadcast_to_rows(pivot)
    weight = groups.sum(weights)
    mean_offset = divide_or_default(groups.sum(weights * offsets), weight)
    between_m2 = weights * (offsets - groups.broadcast_to_rows(mean_offset)) ** 2
    return np.stack([weight, pivot + mean_offset, groups.sum(m2 + between_m2)])


ACTUAL_MOMENTS = Statistic(
    "actual_moments", _compute_row_moments, _merge_moments, uses_forecast=False
)


def compute_mean_actual(sums: Sums) -> FloatArray:
    """Return the weighted mean of the actuals, with shape (slices,)."""
    weight, mean, _ = sums["actual_moments"]
    return np.where(weight > 0, mean, np.nan)


class R2(Metric):
    """The fraction of variance explained: 1 - Σ(y - f)² / Σ(y - mean y)².

    >>> R2().compute_for_series(actual=[10, 20], forecast=[10, 15])
    0.5
    """

    name = "r2"
    label = "R2"
    statistics = (SQUARED_ERROR, ACTUAL_MOMENTS)
    bounds = ("min",)

    def compute(self, sums: Sums) -> FloatArray:
        _, _, actual_m2 = sums["actual_moments"]
        return 1 - divide_or_default(sums["squared_error"], actual_m2, np.nan)

    def get_undefined_reason(self, sums: Mapping[str, float]) -> str:
        return "every actual is the same; use MAE or RMSE"


class Bias(Metric):
    """Mean error: mean (y - f). It is positive where forecasts are too low.

    >>> Bias().compute_for_series(actual=[10, 20], forecast=[11, 17])
    1.0
    """

    name = "bias"
    label = "Bias"
    statistics = (ERROR, WEIGHT)
    bounds = ("max_abs",)

    def compute(self, sums: Sums) -> FloatArray:
        return compute_mean(sums, "error")


class MaxError(Metric):
    """Maximum absolute error: max |y - f|.

    >>> MaxError().compute_for_series(actual=[10, 20], forecast=[11, 17])
    3.0
    """

    name = "max_error"
    label = "Max error"
    statistics = (Statistic("largest_error", lambda rows: rows.absolute_error, merge_by_max),)

    def compute(self, sums: Sums) -> FloatArray:
        return sums["largest_error"]


FAMILY = (MAE, RMSE, R2, Bias, MaxError)
