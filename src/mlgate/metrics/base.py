"""The base classes of metrics and of their mergeable statistics.

A statistic computes a value for each row, and has a rule that merges values. The rule first merges
rows into cells (one slice at one time), and later merges cells from different batches, so the
result does not depend on the order. A metric is a formula over merged statistics.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from mlgate.core.arrays import FloatArray, divide_or_default

if TYPE_CHECKING:
    from mlgate.core.grouping import Groups

type MergeRule = Callable[[FloatArray, Groups], FloatArray]
"""A function that reduces values of shape (..., n) to shape (..., groups)."""

type Bound = Literal["max", "min", "max_abs"]

type Sums = Mapping[str, FloatArray]
"""Merged statistics by name, each with a value for every slice."""


@dataclass(frozen=True)
class Actuals:
    """The actuals and scales of a set of scored rows, which are the same for every forecast."""

    values: FloatArray
    """Shape (rows,)."""
    series: Groups
    """The rows grouped by series. A series that spans several slices counts once in each."""
    absolute_scale: FloatArray
    """Shape (series,). The in-sample MAE of seasonal naive, or 0 if it is undefined."""
    squared_scale: FloatArray
    """Shape (series,). The in-sample MSE of seasonal naive, or 0 if it is undefined."""
    weights: FloatArray | None = None
    """Shape (rows,), or None if the evaluation has no weights."""
    _cache: dict[Any, FloatArray] = field(default_factory=dict)

    def compute_cached(self, function: Callable[[Actuals], FloatArray]) -> FloatArray:
        """Return `function(self)`, which is computed once and reused for every forecast."""
        if function not in self._cache:
            self._cache[function] = function(self)
        return self._cache[function]


@dataclass(frozen=True)
class ForecastRows:
    """The actuals of a set of rows, paired with one forecast."""

    actuals: Actuals
    forecast: FloatArray
    """Shape (rows,)."""
    quantiles: FloatArray | None = None
    """Shape (levels, rows)."""
    is_baseline: bool = False

    @property
    def actual(self) -> FloatArray:
        return self.actuals.values

    @cached_property
    def error(self) -> FloatArray:
        """Actual minus forecast, so a positive error is a forecast that was too low."""
        return self.actual - self.forecast

    @cached_property
    def absolute_error(self) -> FloatArray:
        return np.abs(self.error)

    @cached_property
    def squared_error(self) -> FloatArray:
        return np.square(self.error)


def merge_by_sum(values: FloatArray, groups: Groups) -> FloatArray:
    """Return the sum of `values` in each group."""
    return groups.sum(values)


def merge_by_max(values: FloatArray, groups: Groups) -> FloatArray:
    """Return the maximum of `values` in each group."""
    return groups.max(values)


@dataclass(frozen=True)
class Statistic:
    """A quantity that is computed for each row, and merged over rows and batches."""

    name: str
    compute_row_values: Callable[[ForecastRows], NDArray[Any]]
    """The function that computes its values, with shape (..., rows)."""
    merge: MergeRule = merge_by_sum
    uses_forecast: bool = True
    """If false, it is computed once and reused for every forecast of the same rows."""
    is_count: bool = False
    """If true, it is a sum that weights do not affect."""

    def aggregate(self, rows: ForecastRows, groups: Groups) -> FloatArray:
        """Return the merged values of `rows` in each group. Any weights multiply a sum's terms."""
        values = self.compute_row_values(rows)
        weights = rows.actuals.weights
        if weights is not None and self.merge is merge_by_sum and not self.is_count:
            values = values * weights
        return self.merge(values, groups)


def _create_ones(rows: ForecastRows) -> FloatArray:
    return np.ones(len(rows.actual))


ROW_COUNT = Statistic("rows", _create_ones, uses_forecast=False, is_count=True)
WEIGHT = Statistic("weight", _create_ones, uses_forecast=False)
"""The sum of the weights, which is the row count if there are none."""


def compute_mean(sums: Sums, name: str) -> FloatArray:
    """Return the weighted mean of the statistic `name`, with NaN where every weight is zero."""
    return divide_or_default(sums[name], sums[WEIGHT.name], np.nan)


class Metric:
    """A formula over merged statistics, with the attributes that rules and reports need."""

    name: str
    label: str
    statistics: Sequence[Statistic]
    loss: str | None = None
    """The name of the statistic that is additive over time. Comparing forecasts requires one."""
    loss_exponent = 1.0
    """The percentage change in the metric per 1% change in `loss`, so 0.5 for a square root."""
    setting_key: str | None = None
    """The key of `evaluation` that the metric requires. `setting_value` holds its value."""
    bounds: Sequence[Bound] = ("max",)
    is_percentage = False
    applies_to_sums = True
    """It is false for a metric of quantiles, because the quantile of a sum is not their sum."""
    is_score = True
    """If false, rules may limit the metric, but reports do not list it."""

    def __init__(self, setting_value: Any = None) -> None:
        self.setting_value = setting_value

    @classmethod
    def get_limit_bounds(cls) -> dict[str, Bound]:
        """Return the bound of each setting that limits this metric, by key, such as `max_mae`."""
        return {f"{bound}_{cls.name}": bound for bound in cls.bounds}

    @property
    def is_available(self) -> bool:
        """Whether the setting that the metric requires, if any, is set."""
        return self.setting_key is None or self.setting_value is not None

    def compute(self, sums: Sums) -> FloatArray:
        """Return the metric with shape (slices,), which is NaN where it is undefined."""
        raise NotImplementedError

    def get_undefined_reason(self, sums: Mapping[str, float]) -> str:
        """Return why the metric is NaN for the slice with `sums`, and which one to use instead."""
        return "it has no value on these rows"

    def compute_for_series(
        self, actual: Sequence[float], forecast: Sequence[Any], scale: float = 1.0
    ) -> float:
        """Return the metric of a single series, for examples and tests.

        `forecast` has shape (rows,) for points, or (levels, rows) for quantiles. `scale` is the
        in-sample error.
        """
        from mlgate.core.grouping import Groups

        series = Groups(np.zeros(len(actual), np.int64))
        scales = np.array([scale], float)
        actuals = Actuals(np.array(actual, float), series, scales, scales**2)
        columns = np.atleast_2d(np.array(forecast, float))
        rows = ForecastRows(actuals, columns[0], columns)
        sums = {statistic.name: statistic.aggregate(rows, series) for statistic in self.statistics}
        return float(self.compute(sums)[0])


def select_score_metrics(metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    """Return the `metrics` that reports list."""
    return {name: metric for name, metric in metrics.items() if metric.is_score}
