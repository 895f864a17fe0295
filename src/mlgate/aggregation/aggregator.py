"""The reduction from a batch's labels and forecasts to `BatchAggregates`.

Every command and engine uses it. A test row goes through these steps:

1. `ForecastPairs` pairs its forecast with the label that the forecast is scored against.
2. `History` and `Baselines` derive its error scales and baseline forecasts from earlier actuals.
3. `aggregate_slices` adds its error statistics to those of its slice and time bucket: once for the
   whole test set, and once for each slice rule.
4. `sum_groups` adds its actual and its forecasts to those of its group, for each level of sums.

`merge_batches` then adds up the batches, and `MetricTable` computes the metrics from the sums.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mlgate.aggregation.baselines import Baselines
from mlgate.aggregation.batch_aggregates import (
    BatchAggregates,
    BucketTimes,
    ErrorAggregates,
    ErrorDetails,
    SliceRuleAggregates,
)
from mlgate.aggregation.digest import compute_digest
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.forecast_pairs import ForecastPairs
from mlgate.aggregation.group_sums import require_cell_limit, sum_groups
from mlgate.aggregation.history import History
from mlgate.aggregation.panel import Panel
from mlgate.aggregation.pending_rows import mark_pending_rows
from mlgate.aggregation.residual_statistics import AutocorrelationSums, ErrorCounts
from mlgate.aggregation.scored_rows import build_scored_rows
from mlgate.aggregation.slice_aggregates import (
    SliceAggregates,
    Slices,
    aggregate_slices,
    list_required_statistics,
)
from mlgate.aggregation.slicing import (
    FeatureLookup,
    SliceKeys,
    require_slice_limit,
    slice_by_built_in_key,
    slice_by_rules,
)
from mlgate.aggregation.unscored_forecasts import LIMITED_ROLES, aggregate_extremes
from mlgate.aggregation.worst_series import WORST_SERIES_METRICS, WorstSeries
from mlgate.config.rule_groups import SliceRule
from mlgate.core.arrays import BoolArray, FloatArray, IntArray, divide_or_default, sum_by_group
from mlgate.core.forecasts import Forecast, ForecastProblem
from mlgate.core.grouping import mark_duplicates
from mlgate.core.roles import Baseline, Forecaster, Role
from mlgate.core.schemas.checks import RowCounts
from mlgate.data.clock_changes import mark_clock_change_rows
from mlgate.data.time_split import MAX_BUCKETS

type Forecasts = Mapping[Forecaster, Forecast]


def merge_batches(
    left: BatchAggregates, right: BatchAggregates, spec: EvaluationSpec
) -> BatchAggregates:
    """Return `left + right`. Raise `GateError` if a rule then has too many slices or sums."""
    merged = left + right
    if spec.policy.aggregates:
        for keys, group_sums in merged.group_sums.items():
            require_cell_limit(keys, group_sums)
    if merged.errors:
        for rule_index, rule_aggregates in merged.errors.slices.items():
            sums = rule_aggregates.aggregates.candidate
            require_slice_limit(
                spec.policy.slices[rule_index],
                slice_count=len(sums.slice_names),
                cell_count=len(sums.cells),
            )
    return merged


class BatchAggregator:
    """Reduces one batch of complete series to `BatchAggregates`.

    The constructor does all the work that needs no forecast, so that it can overlap with the
    models' predictions. `aggregate` does the rest.

    `is_test`, of shape (panel rows,), marks the test rows, including those whose labels are not
    yet due. `forecast_rows` holds the panel indices of the rows that forecasts will be passed for.
    In a backtest, `cutoffs`, of shape (panel rows,), holds the cutoff time of each row.
    """

    def __init__(
        self,
        panel: Panel,
        is_test: BoolArray,
        forecast_rows: IntArray,
        spec: EvaluationSpec,
        cutoffs: IntArray | None = None,
    ) -> None:
        self._panel = panel
        self._is_test = is_test
        self._is_due = is_test & ~mark_pending_rows(panel, is_test, spec.split)
        self._spec = spec
        self._cutoffs = cutoffs
        self._forecast_rows = forecast_rows
        self._history = History(panel, is_test, spec.split.calendar)
        self._pairs = ForecastPairs.from_rows(panel, self._history, forecast_rows, cutoffs, spec)
        self._scored_rows = build_scored_rows(panel, self._history, self._pairs, spec)
        self._baselines = Baselines(self._history, self._scored_rows.series, self._pairs, spec)
        self._scored_indices = forecast_rows[~np.isnan(panel.actual[forecast_rows])]
        self._label_aggregates = BatchAggregates(
            row_counts=self._count_rows(),
            digest=compute_digest(panel, self._scored_indices),
            bucket_times=self._compute_bucket_times(),
        )

    def aggregate(
        self,
        outcomes: Mapping[Forecaster, Forecast | ForecastProblem],
        get_feature: FeatureLookup = lambda name, rows: None,
    ) -> BatchAggregates:
        """Return the aggregates of the batch.

        Each forecast in `outcomes` is aligned with `forecast_rows`. `get_feature` supplies the
        values of the features that slice rules name.
        """
        problems: dict[Forecaster, ForecastProblem] = {}
        forecasts: dict[Forecaster, Forecast] = {}
        for forecaster, outcome in outcomes.items():
            if isinstance(outcome, Forecast):
                forecasts[forecaster] = self._pairs.align_forecast(outcome)
            else:
                problems[forecaster] = outcome

        errors = None
        if Role.CANDIDATE in forecasts and len(self._pairs.rows):
            slice_keys = self._build_slice_keys(self._pairs, get_feature)
            errors = self._aggregate_errors(forecasts | self._baselines.forecasts, slice_keys)
        group_sums = sum_groups(
            self._panel, self._pairs, self._scored_rows, forecasts, self._spec, get_feature
        )
        unscored_slices = self._count_unscored_rows_by_slice(get_feature)
        aggregates = self._label_aggregates + BatchAggregates(
            problems=problems, errors=errors, group_sums=group_sums, unscored_slices=unscored_slices
        )
        if self._pairs.unlabelled_count and self._spec.policy.has_prediction_limits:
            for role in LIMITED_ROLES:
                forecast = outcomes.get(role)
                if isinstance(forecast, Forecast):
                    aggregates += self.aggregate_unscored(
                        role, self._forecast_rows, forecast, get_feature
                    )
        return aggregates

    def aggregate_unscored(
        self,
        role: Role,
        rows: IntArray,
        forecast: Forecast,
        get_feature: FeatureLookup = lambda name, rows: None,
    ) -> BatchAggregates:
        """Return the extremes of the unlabelled part of `forecast`, for the panel indices `rows`.

        `aggregate` does this for `forecast_rows`. An engine calls it for the other test rows.
        """
        pairs = ForecastPairs.from_unlabelled_forecasts(
            self._panel, self._history, rows, self._cutoffs, self._spec
        )
        extremes = aggregate_extremes(
            pairs,
            pairs.align_forecast(forecast),
            self._spec.policy,
            lambda sliced_pairs: self._build_slice_keys(sliced_pairs, get_feature),
        )
        return BatchAggregates(unscored_extremes={role: extremes})

    def _count_rows(self) -> RowCounts:
        test_count = int(np.count_nonzero(self._is_test))
        due_count = int(np.count_nonzero(self._is_due))
        return RowCounts(
            test=due_count,
            missing_label=int(np.isnan(self._panel.actual[self._is_due]).sum()),
            pending_label=test_count - due_count,
            training=len(self._is_test) - test_count,
            scored=len(self._scored_indices),
            repeated=self._count_duplicate_rows(),
            series=int(np.count_nonzero(np.bincount(self._scored_rows.series))),
            pairs=len(self._pairs.rows),
            pairs_without_label=self._pairs.unlabelled_count,
        )

    def _count_duplicate_rows(self) -> int:
        """Count the scored rows that have the same series, time and cutoff as another row."""
        panel = self._panel
        indices = self._scored_indices
        if not self._history.is_duplicate[indices].any():
            return 0
        if self._cutoffs is None:
            equals_next = (np.diff(panel.series) == 0) & (np.diff(panel.time_codes) == 0)
            rows = indices[mark_duplicates(equals_next)[indices]]
            cutoffs = None
        else:
            keys = (panel.series[indices], panel.time_codes[indices], self._cutoffs[indices])
            rows = indices[pd.MultiIndex.from_arrays(keys).duplicated(keep=False)]
            cutoffs = self._cutoffs[rows]
        is_clock_change = mark_clock_change_rows(
            panel.series[rows], panel.get_times(rows), cutoffs, self._spec.split.calendar
        )
        return int(np.count_nonzero(~is_clock_change))

    def _compute_bucket_times(self) -> BucketTimes:
        panel = self._panel
        test_times = panel.times[np.flatnonzero(np.bincount(panel.time_codes[self._is_test]))]
        first_times = np.full(MAX_BUCKETS, np.iinfo(np.int64).max)
        np.minimum.at(first_times, self._spec.split.to_buckets(test_times), test_times)
        return BucketTimes(first_times)

    def _build_slice_keys(self, pairs: ForecastPairs, get_feature: FeatureLookup) -> SliceKeys:
        calendar = self._spec.split.calendar
        horizon = pairs.step - pairs.origin
        if calendar.step is None and self._spec.horizon == "from_cutoff":
            # Irregular times have no steps, so a row's horizon is its rank after its origin.
            group_keys = [self._panel.series[pairs.rows], pairs.origin]
            horizon = pd.Series(horizon).groupby(group_keys).rank("dense").to_numpy(np.int64)
        return SliceKeys(
            panel=self._panel,
            rows=pairs.rows,
            calendar=calendar,
            get_feature=lambda name: get_feature(name, pairs.input_rows),
            horizon=horizon,
            cutoff=pairs.cutoff,
        )

    def _aggregate_errors(self, forecasts: Forecasts, slice_keys: SliceKeys) -> ErrorAggregates:
        """Sum the error statistics for the whole test set, for each slice rule, and for reports."""
        spec = self._spec
        rows = self._scored_rows
        statistics = list_required_statistics(spec.metrics.values())
        single_slice = Slices.create_single(len(rows.actual))
        by_time_bucket = spec.has_details or spec.split.monitoring is not None
        overall = aggregate_slices(
            rows, single_slice, forecasts, statistics, by_time_bucket=by_time_bucket
        )
        by_rule = {
            rule_index: SliceRuleAggregates(
                self._aggregate_slice_rule(rule, slices, forecasts), matched_values
            )
            for rule_index, rule, slices, matched_values in slice_by_rules(
                spec.policy.slices, slice_keys
            )
        }
        details = self._aggregate_details(forecasts, slice_keys) if spec.has_details else None
        return ErrorAggregates(overall, by_rule, self._baselines.fallback_counts, details)

    def _aggregate_slice_rule(
        self, rule: SliceRule, slices: Slices, forecasts: Forecasts
    ) -> SliceAggregates:
        """Sum only what the checks and the report of `rule` need, as there may be many slices."""
        required = rule.required_aggregates
        if required.interval:
            bucket_count = int(self._scored_rows.bucket.max() + 1)
            require_slice_limit(rule, cell_count=len(slices.names) * bucket_count)
        required_forecasts: Forecasts = {
            forecaster: forecast
            for forecaster, forecast in forecasts.items()
            if forecaster in (Role.CANDIDATE, Role.REFIT)
            or (isinstance(forecaster, Baseline) and required.baseline_forecasts)
            or (forecaster is Role.CHAMPION and (required.champion or self._spec.has_details))
        }
        statistics = list_required_statistics(self._spec.metrics[name] for name in required.metrics)
        return aggregate_slices(
            self._scored_rows,
            slices,
            required_forecasts,
            statistics,
            by_time_bucket=required.interval,
        )

    def _aggregate_details(self, forecasts: Forecasts, slice_keys: SliceKeys) -> ErrorDetails:
        """Compute the aggregates that reports show and no check reads."""
        spec = self._spec
        rows = self._scored_rows
        distinct = self._select_one_pair_per_step()
        statistics = list_required_statistics(spec.metrics[name] for name in WORST_SERIES_METRICS)
        error = rows.actual - forecasts[Role.CANDIDATE].point
        by_horizon = None
        if spec.has_horizons:
            by_horizon = self._aggregate_by_key("horizon", forecasts, slice_keys)
        by_cutoff = None
        if spec.has_cutoffs:
            by_cutoff = self._aggregate_by_key("cutoff", forecasts, slice_keys)
        return ErrorDetails(
            by_horizon=by_horizon,
            by_cutoff=by_cutoff,
            worst_series=WorstSeries.collect(
                rows, self._panel.names.to_numpy(), forecasts, statistics
            ),
            series_mase=(self._compute_scaled_means(np.abs(error), rows.absolute_scale),),
            series_rmsse=(np.sqrt(self._compute_scaled_means(error**2, rows.squared_scale)),),
            distribution=ErrorCounts.collect(error),
            autocorrelation=AutocorrelationSums.collect(
                rows.series[distinct], self._pairs.step[distinct], error[distinct], spec.season
            ),
            negative_forecast_count=int(np.count_nonzero(forecasts[Role.CANDIDATE].point < 0)),
            negative_actual_count=int(np.count_nonzero(self._panel.actual < 0)),
        )

    def _select_one_pair_per_step(self) -> IntArray | BoolArray:
        """Return indices or a mask that select at most one pair for each series and step.

        If a label is forecast at several horizons, its latest forecast is selected. Otherwise
        duplicate rows are dropped.
        """
        pairs = self._pairs
        series = self._scored_rows.series
        if not self._spec.has_horizons:
            return ~self._history.is_duplicate[pairs.rows]
        order = np.lexsort((-pairs.origin, pairs.step, series))
        differs_from_previous = (np.diff(series[order]) != 0) | (np.diff(pairs.step[order]) != 0)
        return order[np.r_[True, differs_from_previous]]

    def _aggregate_by_key(
        self, key: str, forecasts: Forecasts, slice_keys: SliceKeys
    ) -> SliceAggregates:
        """Sum the statistics of the displayed metrics for each value of the built-in `key`."""
        metrics = [self._spec.metrics[name] for name in self._spec.displayed_metrics]
        statistics = list_required_statistics(metrics)
        slices = slice_by_built_in_key(key, slice_keys)
        return aggregate_slices(
            self._scored_rows, slices, forecasts, statistics, by_time_bucket=False
        )

    def _compute_scaled_means(self, loss: FloatArray, scale: FloatArray) -> FloatArray:
        """Return mean `loss` divided by `scale`, for each scale group that has rows.

        `loss` has shape (pairs,), and `scale` has shape (scale groups,). A scale of 0 gives NaN.
        """
        scale_group = self._scored_rows.scale_group
        row_counts = np.bincount(scale_group, minlength=len(scale))
        loss_sums = sum_by_group(scale_group, loss, len(scale))
        return divide_or_default(loss_sums, row_counts * scale, np.nan)[row_counts > 0]

    def _count_unscored_rows_by_slice(
        self, get_feature: FeatureLookup
    ) -> dict[int, dict[str, int]]:
        """Count the due test rows that are not scored, by slice rule index and slice name."""
        rules = self._spec.policy.slices
        if not rules:
            return {}
        is_unscored = self._is_due.copy()
        is_unscored[self._scored_indices] = False
        rows = np.flatnonzero(is_unscored)
        if not len(rows):
            return {}
        pairs = ForecastPairs.from_single_step(
            self._panel, self._history, rows, self._cutoffs, self._spec
        )
        slice_keys = self._build_slice_keys(pairs, get_feature)
        counts_by_rule = {}
        for rule_index, _, slices, _ in slice_by_rules(rules, slice_keys):
            row_counts = np.bincount(slices.codes[slices.codes >= 0], minlength=len(slices.names))
            has_rows = row_counts > 0
            counts_by_rule[rule_index] = dict(
                zip(slices.names[has_rows], row_counts[has_rows].tolist(), strict=True)
            )
        return counts_by_rule
