"""The error sums of the candidate and of each reference, for one partition of rows into slices.

A reference is a forecaster that the candidate is compared with, such as a champion or a baseline.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mlgate.aggregation.error_sums import ErrorSums, encode_cells
from mlgate.aggregation.merging import Mergeable
from mlgate.core.arrays import BoolArray, FloatArray, IntArray, NameArray
from mlgate.core.forecasts import Forecast
from mlgate.core.grouping import Groups
from mlgate.core.roles import Baseline, Forecaster, Role
from mlgate.metrics.base import ROW_COUNT, WEIGHT, Actuals, ForecastRows, Metric, Statistic
from mlgate.metrics.scale_dependent import ACTUAL_MOMENTS


@dataclass(frozen=True)
class PairedSums(Mergeable):
    """A reference's sums, and the candidate's on exactly the rows that the reference forecast."""

    reference: ErrorSums
    candidate_on_same_rows: ErrorSums


@dataclass(frozen=True)
class SliceAggregates(Mergeable):
    """The candidate's sums on all rows, and its paired sums with each reference."""

    candidate: ErrorSums
    references: Mapping[Forecaster, PairedSums]


@dataclass(frozen=True)
class ScoredRows:
    """The labels that forecasts are scored against, sorted by series and time."""

    series: IntArray  # (rows,)
    bucket: IntArray  # (rows,)
    actual: FloatArray  # (rows,)
    scale_group: IntArray  # (rows,)
    """The unit that MASE is averaged over: the series or, in a backtest, the series and cutoff."""
    absolute_scale: FloatArray  # (scale groups,)
    squared_scale: FloatArray  # (scale groups,)
    weight: FloatArray | None = None  # (rows,)

    def select(self, rows: BoolArray | IntArray | slice) -> ScoredRows:
        """Return the subset `rows`, with the same scale groups."""
        return replace(
            self,
            series=self.series[rows],
            bucket=self.bucket[rows],
            actual=self.actual[rows],
            scale_group=self.scale_group[rows],
            weight=None if self.weight is None else self.weight[rows],
        )


@dataclass(frozen=True)
class Slices:
    """An assignment of rows to slices."""

    codes: IntArray
    """Shape (rows,): indices into `names`, or -1 for a row that is in no slice."""
    names: NameArray
    """The distinct slice names."""

    @classmethod
    def create_single(cls, row_count: int) -> Slices:
        """Return one slice that has all `row_count` rows."""
        return cls(np.zeros(row_count, np.int64), np.array(["all"], object))


def list_required_statistics(metrics: Iterable[Metric]) -> list[Statistic]:
    """Return the distinct statistics of `metrics`, plus the three that describe every slice."""
    statistics = [ROW_COUNT, WEIGHT, ACTUAL_MOMENTS]
    for metric in metrics:
        if metric.is_available:
            statistics += metric.statistics
    return list({statistic.name: statistic for statistic in statistics}.values())


def aggregate_slices(
    rows: ScoredRows,
    slices: Slices,
    forecasts: Mapping[Forecaster, Forecast],
    statistics: list[Statistic],
    *,
    by_time_bucket: bool,
) -> SliceAggregates:
    """Sum `statistics` in each slice, for each of `forecasts`, which are aligned with `rows`.

    With `by_time_bucket`, the candidate's and the champion's sums keep time buckets separate.
    """
    is_in_slice = slices.codes >= 0
    candidate = forecasts[Role.CANDIDATE]
    # References often cover the same rows, so their grouping and the candidate's sums are cached.
    cache: list[_CellAggregator] = []

    def get_aggregator(mask: BoolArray, *, has_buckets: bool) -> _CellAggregator:
        for cached in cache:
            if cached.has_buckets == has_buckets and np.array_equal(cached.mask, mask):
                return cached
        cache.append(
            _CellAggregator(rows, slices, mask, statistics, candidate, has_buckets=has_buckets)
        )
        return cache[-1]

    references: dict[Forecaster, PairedSums] = {}
    for forecaster, forecast in forecasts.items():
        if forecaster is Role.CANDIDATE:
            continue
        aggregator = get_aggregator(
            is_in_slice & forecast.is_covered,
            has_buckets=by_time_bucket and forecaster is Role.CHAMPION,
        )
        sums = aggregator.aggregate(forecast, is_baseline=isinstance(forecaster, Baseline))
        references[forecaster] = PairedSums(sums, aggregator.candidate_sums)
    candidate_sums = get_aggregator(is_in_slice, has_buckets=by_time_bucket).candidate_sums
    return SliceAggregates(candidate_sums, references)


class _CellAggregator:
    """Groups the rows where `mask` is true into cells, and sums forecasts' statistics in them."""

    def __init__(
        self,
        rows: ScoredRows,
        slices: Slices,
        mask: BoolArray,
        statistics: list[Statistic],
        candidate: Forecast,
        *,
        has_buckets: bool,
    ) -> None:
        self.mask = mask
        self.has_buckets = has_buckets
        self._slice_names = slices.names
        self._statistics = statistics
        self._selection = slice(None) if mask.all() else mask
        rows = rows.select(self._selection)
        slice_codes = slices.codes[self._selection]
        self._cells = Groups(encode_cells(slice_codes, rows.bucket if has_buckets else 0))
        groups = Groups(rows.scale_group * len(slices.names) + slice_codes)
        scale_groups = groups.keys // len(slices.names)
        self._actuals = Actuals(
            rows.actual,
            groups,
            rows.absolute_scale[scale_groups],
            rows.squared_scale[scale_groups],
            rows.weight,
        )
        self._forecast_independent_values: dict[str, FloatArray] = {}
        self.candidate_sums = self.aggregate(candidate)

    def aggregate(self, forecast: Forecast, *, is_baseline: bool = False) -> ErrorSums:
        """Compute each statistic for each row of `forecast`, and merge the rows of each cell."""
        forecast = forecast.select(self._selection)
        rows = ForecastRows(self._actuals, forecast.point, forecast.quantiles, is_baseline)
        values = dict(self._forecast_independent_values)
        for statistic in self._statistics:
            if statistic.name not in values:
                values[statistic.name] = statistic.aggregate(rows, self._cells)
            if not statistic.uses_forecast:
                self._forecast_independent_values[statistic.name] = values[statistic.name]
        merge_rules = {statistic.name: statistic.merge for statistic in self._statistics}
        return ErrorSums(self._slice_names, self._cells.keys, values, merge_rules)
