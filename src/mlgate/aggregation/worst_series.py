"""The series with the largest errors, whose sums are retained for each time bucket."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlgate.aggregation.slice_aggregates import (
    PairedSums,
    ScoredRows,
    SliceAggregates,
    Slices,
    aggregate_slices,
)
from mlgate.core.arrays import FloatArray, NameArray, sum_by_group
from mlgate.core.forecasts import Forecast
from mlgate.core.roles import Forecaster, Role
from mlgate.metrics.base import Statistic

WORST_SERIES_METRICS = ("mae", "bias", "wape", "mase", "wql")
_MAX_RANKED_SERIES = 10


@dataclass(frozen=True)
class WorstSeries:
    """Two rankings of series. They can be merged because a series is never split across batches."""

    aggregates: SliceAggregates
    """This has one slice for each series that is in either ranking."""
    highest_errors: Mapping[str, float]
    """The largest sums of the candidate's weighted absolute error, by name, largest first."""
    highest_regressions: Mapping[str, float]
    """The same for the candidate's absolute error minus the champion's."""

    @classmethod
    def collect(
        cls,
        rows: ScoredRows,
        series_names: NameArray,
        forecasts: Mapping[Forecaster, Forecast],
        statistics: list[Statistic],
    ) -> WorstSeries:
        """Rank the series of one batch, and sum `statistics` for the worst of them."""
        model_forecasts: dict[Forecaster, Forecast] = {
            role: forecasts[role] for role in (Role.CANDIDATE, Role.CHAMPION) if role in forecasts
        }
        errors = {
            role: np.abs(rows.actual - forecast.point) for role, forecast in model_forecasts.items()
        }
        if rows.weight is not None:
            errors = {role: error * rows.weight for role, error in errors.items()}
        highest_errors = _rank_series(series_names, rows, errors[Role.CANDIDATE])
        highest_regressions = {}
        if Role.CHAMPION in errors:
            regressions = np.nan_to_num(errors[Role.CANDIDATE] - errors[Role.CHAMPION])
            highest_regressions = _rank_series(series_names, rows, regressions)

        ranked_names = pd.Index(list(highest_errors | highest_regressions), object)
        slice_codes = ranked_names.get_indexer(series_names)[rows.series]
        indices = np.flatnonzero(slice_codes >= 0)
        aggregates = aggregate_slices(
            rows.select(indices),
            Slices(slice_codes[indices], ranked_names.to_numpy()),
            {role: forecast.select(indices) for role, forecast in model_forecasts.items()},
            statistics,
            by_time_bucket=True,
        )
        return cls(aggregates, highest_errors, highest_regressions)

    def __add__(self, other: WorstSeries) -> WorstSeries:
        errors = _select_largest({**self.highest_errors, **other.highest_errors})
        regressions = _select_largest({**self.highest_regressions, **other.highest_regressions})
        if errors == self.highest_errors and regressions == self.highest_regressions:
            return self
        names = list(errors | regressions)
        merged = self.aggregates + other.aggregates
        references = {
            reference: PairedSums(
                sums.reference.select_slices(names),
                sums.candidate_on_same_rows.select_slices(names),
            )
            for reference, sums in merged.references.items()
        }
        aggregates = SliceAggregates(merged.candidate.select_slices(names), references)
        return WorstSeries(aggregates, errors, regressions)


def _rank_series(series_names: NameArray, rows: ScoredRows, values: FloatArray) -> dict[str, float]:
    """Sum `values`, of shape (rows,), by series, and return the largest positive sums by name."""
    sums = sum_by_group(rows.series, values, len(series_names))
    threshold = np.sort(sums)[-min(_MAX_RANKED_SERIES, len(sums))]
    is_ranked = (sums >= threshold) & (sums > 0)
    sums_by_name = dict(zip(series_names[is_ranked], sums[is_ranked].tolist(), strict=True))
    return _select_largest(sums_by_name)


def _select_largest(sums_by_name: Mapping[str, float]) -> dict[str, float]:
    """Return the largest sums first. Ties are broken by name, so that batching has no effect."""
    ranking = sorted(sums_by_name.items(), key=lambda item: (-item[1], item[0]))
    return dict(ranking[:_MAX_RANKED_SERIES])
