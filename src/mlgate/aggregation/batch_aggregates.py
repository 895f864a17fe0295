"""`BatchAggregates`: everything that is retained of a batch. `a + b` aggregates both batches."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mlgate.aggregation.feature_statistics import FeatureAggregates
from mlgate.aggregation.group_sums import GroupKeys, GroupSums
from mlgate.aggregation.level_aggregates import LevelAggregates
from mlgate.aggregation.merging import Mergeable
from mlgate.aggregation.residual_statistics import AutocorrelationSums, ErrorCounts
from mlgate.aggregation.row_sample import RowSample
from mlgate.aggregation.series_sample import SeriesSample
from mlgate.aggregation.slice_aggregates import SliceAggregates
from mlgate.aggregation.unscored_forecasts import Extremes
from mlgate.aggregation.worst_series import WorstSeries
from mlgate.core.arrays import FloatArray, IntArray
from mlgate.core.forecasts import ForecastProblem
from mlgate.core.roles import Baseline, Forecaster, Role
from mlgate.core.schemas.checks import RowCounts


@dataclass(frozen=True)
class SliceRuleAggregates(Mergeable):
    """The error sums for one entry of `evaluation.slices`."""

    aggregates: SliceAggregates
    matched_values: frozenset[str]
    """The entries of the rule's `values` that match at least one row."""


@dataclass(frozen=True)
class BucketTimes:
    """The timestamps that label the time buckets."""

    first_times: IntArray
    """Shape (MAX_BUCKETS,): the first test time in each bucket."""

    def __add__(self, other: BucketTimes) -> BucketTimes:
        return BucketTimes(np.minimum(self.first_times, other.first_times))


@dataclass(frozen=True)
class ErrorDetails(Mergeable):
    """The aggregates that reports show and no check reads."""

    by_horizon: SliceAggregates | None
    by_cutoff: SliceAggregates | None
    worst_series: WorstSeries
    series_mase: tuple[FloatArray, ...]
    """An array for each batch, with a value for each series. It is NaN if there is no scale."""
    series_rmsse: tuple[FloatArray, ...]
    """The same layout as `series_mase`."""
    distribution: ErrorCounts
    autocorrelation: AutocorrelationSums
    negative_forecast_count: int
    """The number of negative point forecasts of the candidate."""
    negative_actual_count: int
    """The number of negative actuals in training and test rows."""


@dataclass(frozen=True)
class ErrorAggregates(Mergeable):
    """The error sums that metrics are computed from."""

    overall: SliceAggregates
    """The whole test set, as a single slice."""
    slices: Mapping[int, SliceRuleAggregates]
    """Keyed by the rule's index in `evaluation.slices`."""
    fallback_counts: Mapping[str, int]
    """For each seasonal baseline, the number of rows where it fell back to naive."""
    details: ErrorDetails | None

    @property
    def seasonal_fraction(self) -> float:
        """The fraction of the rows with baselines for which seasonal naive did not fall back."""
        naive = self.overall.references.get(Baseline("naive"))
        row_count = naive.reference.values["rows"].sum() if naive else 0
        return 1 - self.fallback_counts.get("seasonal naive", 0) / max(row_count, 1)


@dataclass(frozen=True)
class BatchAggregates(Mergeable):
    """The result of scoring any number of batches. The default is that of no batch."""

    row_counts: RowCounts = field(default_factory=RowCounts)
    digest: int = 0
    bucket_times: BucketTimes | None = None
    features: Mapping[Role, FeatureAggregates] = field(default_factory=dict)
    problems: Mapping[Forecaster, ForecastProblem] = field(default_factory=dict)
    errors: ErrorAggregates | None = None
    """This covers the batches that the candidate forecast: all, unless it is in `problems`."""
    group_sums: Mapping[GroupKeys, GroupSums] = field(default_factory=dict)
    levels: Mapping[int, LevelAggregates] = field(default_factory=dict)
    """By index in `EvaluationSpec.levels`. They replace `group_sums` after the last batch."""
    unscored_slices: Mapping[int, Mapping[str, int]] = field(default_factory=dict)
    """By rule index and slice name, the number of test rows that are unlabelled or excluded."""
    unscored_extremes: Mapping[Role, Extremes] = field(default_factory=dict)
    """The extremes of the forecasts that have no label, if a rule limits predictions."""
    sample: RowSample | None = None
    champion_sample: RowSample | None = None
    """The sample with the champion's features, if the candidate's do not include them."""
    is_training_sample_missing: bool = False
    """Whether the features of the training rows could not be fetched."""
    look_ahead_samples: Mapping[Role, SeriesSample] = field(default_factory=dict)
    """The inputs of test rows that each model predicted."""
    history_samples: Mapping[Role, SeriesSample] = field(default_factory=dict)
    """The inputs of each model's last test and training rows, with the target's lags."""

    @property
    def is_scored(self) -> bool:
        """Whether the candidate forecast every row, so that there are metrics."""
        return self.errors is not None and Role.CANDIDATE not in self.problems

    def get_sample(self, role: Role) -> RowSample | None:
        """Return the sample that has the features of the model in `role`."""
        if role is Role.CHAMPION and self.champion_sample:
            return self.champion_sample
        return self.sample
