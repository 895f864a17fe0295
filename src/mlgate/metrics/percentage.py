"""Errors relative to the magnitude of the actuals.

Hyndman and Athanasopoulos, Forecasting: Principles and Practice, 3rd edition, section 5.8.
"""

from collections.abc import Mapping

import numpy as np

from mlgate.core.arrays import BoolArray, FloatArray, divide_or_default
from mlgate.metrics.base import (
    ROW_COUNT,
    WEIGHT,
    Actuals,
    ForecastRows,
    Metric,
    Statistic,
    Sums,
    compute_mean,
)
from mlgate.metrics.scale_dependent import ABSOLUTE_ERROR


def _compute_absolute_actual(actuals: Actuals) -> FloatArray:
    return np.abs(actuals.values)


def _compute_inverse_absolute_actual(actuals: Actuals) -> FloatArray:
    """Return 1 / |y| with shape (rows,), or 0 where the actual y is 0."""
    return divide_or_default(
        np.ones(len(actuals.values)), actuals.compute_cached(_compute_absolute_actual)
    )


ABSOLUTE_ACTUAL = Statistic(
    "abs_actual",
    lambda rows: rows.actuals.compute_cached(_compute_absolute_actual),
    uses_forecast=False,
)


def _mark_zero_actuals(rows: ForecastRows) -> BoolArray:
    weights = rows.actuals.weights
    return rows.actual == 0 if weights is None else (rows.actual == 0) & (weights > 0)


class MAPE(Metric):
    """Mean absolute percentage error: mean |y - f| / |y|.

    >>> MAPE().compute_for_series(actual=[4, 8], forecast=[5, 2])
    0.5
    """

    name = "mape"
    label = "MAPE"
    statistics = (
        Statistic(
            "percentage_error",
            lambda rows: (
                rows.absolute_error * rows.actuals.compute_cached(_compute_inverse_absolute_actual)
            ),
        ),
        Statistic("zero_actuals", _mark_zero_actuals, uses_forecast=False, is_count=True),
        ROW_COUNT,
        WEIGHT,
    )
    loss = "percentage_error"
    is_percentage = True

    def compute(self, sums: Sums) -> FloatArray:
        return np.where(sums["zero_actuals"] == 0, compute_mean(sums, "percentage_error"), np.nan)

    def get_undefined_reason(self, sums: Mapping[str, float]) -> str:
        zero_count = sums["zero_actuals"]
        row_count = sums["rows"]
        return f"the actual is zero in {zero_count:,.0f} of {row_count:,.0f} rows; use WAPE or MASE"


def _compute_symmetric_error(rows: ForecastRows) -> FloatArray:
    return divide_or_default(
        rows.absolute_error,
        rows.actuals.compute_cached(_compute_absolute_actual) + np.abs(rows.forecast),
    )


class SMAPE(Metric):
    """Symmetric MAPE, as in the M4 competition: mean 2|y - f| / (|y| + |f|), with 0/0 as 0.

    >>> SMAPE().compute_for_series(actual=[0, 3], forecast=[0, 1])
    0.5
    """

    name = "smape"
    label = "sMAPE"
    statistics = (Statistic("symmetric_error", _compute_symmetric_error), WEIGHT)
    loss = "symmetric_error"
    is_percentage = True

    def compute(self, sums: Sums) -> FloatArray:
        return 2 * compute_mean(sums, "symmetric_error")


class WAPE(Metric):
    """Weighted absolute percentage error: Σ|y - f| / Σ|y|.

    >>> WAPE().compute_for_series(actual=[0, 20], forecast=[1, 16])
    0.25
    """

    name = "wape"
    label = "WAPE"
    statistics = (ABSOLUTE_ERROR, ABSOLUTE_ACTUAL)
    loss = "absolute_error"
    is_percentage = True

    def compute(self, sums: Sums) -> FloatArray:
        return divide_or_default(sums["absolute_error"], sums["abs_actual"], np.nan)

    def get_undefined_reason(self, sums: Mapping[str, float]) -> str:
        return "every actual is zero; use MAE"


FAMILY = (MAPE, SMAPE, WAPE)
