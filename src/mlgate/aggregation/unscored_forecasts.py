"""The extremes of forecasts that have no label, for `min_prediction` and `max_prediction`."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from mlgate.aggregation.error_sums import ErrorSums
from mlgate.aggregation.forecast_pairs import ForecastPairs
from mlgate.aggregation.metric_table import MetricTable
from mlgate.aggregation.slice_aggregates import (
    ScoredRows,
    SliceAggregates,
    Slices,
    aggregate_slices,
)
from mlgate.aggregation.slicing import SliceKeys, slice_by_rules
from mlgate.config.policy import Policy
from mlgate.core.arrays import FloatArray
from mlgate.core.forecasts import Forecast
from mlgate.core.roles import Role
from mlgate.metrics.base import ROW_COUNT
from mlgate.metrics.extremes import HighestPrediction, LowestPrediction
from mlgate.metrics.scale_dependent import ACTUAL_MOMENTS

LIMITED_ROLES = (Role.CANDIDATE, Role.REFIT)
"""The models that limits apply to."""

_STATISTICS = [ROW_COUNT, *LowestPrediction.statistics, *HighestPrediction.statistics]

type Extremes = Mapping[int | None, ErrorSums]
"""The sums of one model for each slice rule, by its index, and for all rows under None."""


def aggregate_extremes(
    pairs: ForecastPairs,
    forecast: Forecast,
    policy: Policy,
    build_slice_keys: Callable[[ForecastPairs], SliceKeys],
) -> Extremes:
    """Return the extremes of `forecast`, which is aligned with `pairs`. NaN values are skipped.

    A step for which the table has no row has no slice keys, and counts only overall.
    """
    values = forecast.values
    has_value = ~np.isnan(values).all(axis=0)
    if not has_value.any():
        return {}
    single_slice = Slices.create_single(int(has_value.sum()))
    extremes: dict[int | None, ErrorSums] = {None: _sum_slices(values[:, has_value], single_slice)}
    is_sliced = has_value & (pairs.rows >= 0)
    if policy.slices and is_sliced.any():
        slice_keys = build_slice_keys(pairs.select(is_sliced))
        for rule_index, _, slices, _ in slice_by_rules(policy.slices, slice_keys):
            extremes[rule_index] = _sum_slices(values[:, is_sliced], slices)
    return extremes


def include_unscored_forecasts(
    table: MetricTable, unscored: ErrorSums, metric_name: str
) -> MetricTable:
    """Return a table of the extreme `metric_name` over the forecasts of `table` and `unscored`.

    The mean actual is that of the labelled rows, and is NaN in a slice that has none.
    """
    scored = table.aggregates.candidate
    statistics = (ROW_COUNT, *table.metrics[metric_name].statistics)
    values = {statistic.name: scored.values[statistic.name] for statistic in statistics}
    merged = (replace(scored, values=values) + unscored).merge_time_buckets()
    moments = scored.sum_by_slice(merged.slice_names[merged.slice_codes])[ACTUAL_MOMENTS.name]
    merged = replace(merged, values={**merged.values, ACTUAL_MOMENTS.name: moments})
    return MetricTable(SliceAggregates(merged, references={}), table.metrics)


def _sum_slices(values: FloatArray, slices: Slices) -> ErrorSums:
    """Return the count and the extremes of `values`, of shape (columns, rows), in each slice."""
    zeros = np.zeros(values.shape[1], np.int64)
    no_scale = np.zeros(1)
    rows = ScoredRows(zeros, zeros, np.full(len(zeros), np.nan), zeros, no_scale, no_scale)
    bounds = Forecast(np.nanmin(values, axis=0), quantiles=np.nanmax(values, axis=0)[None])
    return aggregate_slices(
        rows, slices, {Role.CANDIDATE: bounds}, _STATISTICS, by_time_bucket=False
    ).candidate
