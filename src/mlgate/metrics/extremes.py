"""The minimum and maximum prediction, including quantiles, for rules on the valid range."""

import numpy as np

from mlgate.core.arrays import FloatArray
from mlgate.metrics.base import Bound, ForecastRows, Metric, Statistic, Sums, merge_by_max


def _stack_predictions(rows: ForecastRows) -> FloatArray:
    """Return the point forecast and any quantiles, with shape (columns, rows)."""
    return np.vstack([rows.forecast, *(() if rows.quantiles is None else rows.quantiles)])


class Extreme(Metric):
    """The base class of the metrics that `min_prediction` and `max_prediction` limit."""

    is_score = False
    setting_key = "has_prediction_limits"

    @classmethod
    def get_limit_bounds(cls) -> dict[str, Bound]:
        return {f"{bound}_prediction": bound for bound in cls.bounds}


class HighestPrediction(Extreme):
    """The maximum over all point and quantile forecasts.

    >>> HighestPrediction().compute_for_series(actual=[10, 20], forecast=[-1, 17])
    17.0
    """

    name = "highest_prediction"
    label = "The highest prediction"
    statistics = (Statistic("highest", lambda rows: _stack_predictions(rows).max(0), merge_by_max),)

    def compute(self, sums: Sums) -> FloatArray:
        return sums["highest"]


class LowestPrediction(Extreme):
    """The minimum over all point and quantile forecasts.

    >>> LowestPrediction().compute_for_series(actual=[10, 20], forecast=[-1, 17])
    -1.0
    """

    name = "lowest_prediction"
    label = "The lowest prediction"
    statistics = (
        Statistic("negated_lowest", lambda rows: -_stack_predictions(rows).min(0), merge_by_max),
    )
    bounds = ("min",)

    def compute(self, sums: Sums) -> FloatArray:
        return 0.0 - sums["negated_lowest"]  # Unary negation would turn 0.0 into -0.0.


FAMILY = (LowestPrediction, HighestPrediction)
