"""Scoring one batch of complete series. Every engine that runs models does these three steps:

1. `Batch(labels, job)` sorts the labels, and selects the rows that need features, `label_rows`.
2. The engine fetches each model's features for those rows.
3. `Batch.score` runs the models on the test rows, and passes the forecasts to `BatchAggregator`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from mlgate.aggregation.aggregator import BatchAggregator, merge_batches
from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.aggregation.feature_statistics import (
    FeatureAggregates,
    FeatureProfiler,
    ViewAggregates,
)
from mlgate.aggregation.panel import Panel
from mlgate.aggregation.row_sample import RowSample, compute_sample_draws
from mlgate.aggregation.series_sample import SeriesSample
from mlgate.core.arrays import BoolArray, IntArray
from mlgate.core.forecasts import Forecast, ForecastProblem
from mlgate.core.roles import Forecaster, Role
from mlgate.core.schemas.checks import RowCounts
from mlgate.data.time_split import LAST_TIMES_COUNT
from mlgate.engines.job import RowSink, ScoringJob
from mlgate.engines.predictions_writer import build_predictions_table
from mlgate.engines.unlabelled_rows import predict_unlabelled_rows
from mlgate.models.predictor import Predictor

type Outcomes = dict[Forecaster, Forecast | ForecastProblem]


@dataclass
class _Submission:
    """The predictions that were started for one batch."""

    masks: dict[Role, BoolArray] = field(default_factory=dict)
    """The rows that each model predicts. The candidate's are the scored rows."""
    pending: dict[Role, Callable[[], Forecast | ForecastProblem]] = field(default_factory=dict)
    """For each model that is running, a function that waits for its outcome."""
    aggregates: BatchAggregates = field(default_factory=BatchAggregates)
    """The statistics of each model's features, and its samples for the probes."""


class Batch:
    """The label rows of complete series, and the subset of them that needs features.

    That subset, `label_rows`, is the test rows and the sampled training rows, sorted by series and
    time. Every mask and feature table here is aligned with it, unless its name says `panel`.
    """

    def __init__(self, labels: pa.Table, job: ScoringJob) -> None:
        columns = job.columns
        panel = Panel.from_table(labels, columns.keys, columns.time_column, columns.target_column)
        self._job = job
        self._panel = panel

        # These three masks cover all rows of the panel.
        is_test = job.spec.split.mark_test_times(panel.times)[panel.time_codes]
        has_label = ~np.isnan(panel.actual)
        is_sampled = has_label & _draw_sample(panel, job)
        needs_features = has_label | (panel.times <= job.last_unlabelled_time)[panel.time_codes]
        indices = np.flatnonzero(is_sampled | (is_test & needs_features))
        self._panel_test_mask = is_test
        self._panel_indices = indices

        self.label_rows = labels.take(panel.get_table_indices(indices))
        """The label rows for which the engine must fetch features."""
        self.is_test = is_test[indices]
        self._times = panel.get_times(indices)
        self._is_sampled = is_sampled[indices]
        # With multi-step outputs, a row without a label still has later steps to forecast.
        has_steps = bool(job.spec.policy.outputs.steps) & (self._times <= job.spec.split.end)
        self._needs_forecast = self.is_test & (has_label[indices] | has_steps)
        is_same_series = np.diff(panel.series[indices]) == 0
        self.has_duplicates = bool((is_same_series & (np.diff(self._times) == 0)).any())
        """Whether two of `label_rows` have the same series and time."""

    def score(
        self,
        features: Mapping[Role, pa.Table],
        predictors: Mapping[Role, Predictor],
        aggregates: BatchAggregates,
        row_sink: RowSink | None = None,
    ) -> BatchAggregates:
        """Run each model on its `features`, and return `aggregates` with this batch added.

        `aggregates` covers the earlier batches. `features` is empty if `label_rows` is.
        """
        job = self._job
        panel = self._panel
        indices = self._panel_indices
        submission = self._submit_predictions(features, predictors, aggregates.problems)
        is_scored = submission.masks.get(Role.CANDIDATE, self._needs_forecast)

        # The aggregator computes the baselines and scales while the models run.
        cutoffs = None
        if job.spec.split.fold_cutoffs:
            cutoffs = job.get_fold_cutoffs(panel.times)[panel.time_codes]
        aggregator = BatchAggregator(
            panel, self._panel_test_mask, indices[is_scored], job.spec, cutoffs
        )
        outcomes = self._wait_for_predictions(submission, is_scored)

        if row_sink and is_scored.any():
            scored_features = {role: table.filter(is_scored) for role, table in features.items()}
            row_sink(
                build_predictions_table(
                    job, self.label_rows.filter(is_scored), scored_features, outcomes
                )
            )

        def get_slice_feature(name: str, panel_rows: IntArray) -> pa.ChunkedArray | None:
            column = job.models[Role.CANDIDATE].selection.find_column(name)
            if not column:
                return None
            return features[Role.CANDIDATE][column].take(np.searchsorted(indices, panel_rows))

        samples = self._collect_samples(features, is_scored, outcomes)
        batch_aggregates = aggregator.aggregate(outcomes, get_slice_feature) + samples
        is_unlabelled = self.is_test & ~self._needs_forecast
        if job.spec.policy.has_prediction_limits and is_unlabelled.any():
            problems = (aggregates + batch_aggregates).problems
            unlabelled_features = {
                role: table.filter(is_unlabelled)
                for role, table in features.items()
                if role not in problems
            }
            rows = indices[is_unlabelled]
            batch_aggregates += predict_unlabelled_rows(
                job, rows, unlabelled_features, predictors, aggregator, get_slice_feature
            )
        return merge_batches(aggregates + submission.aggregates, batch_aggregates, job.spec)

    def _submit_predictions(
        self,
        features: Mapping[Role, pa.Table],
        predictors: Mapping[Role, Predictor],
        earlier_problems: Mapping[Forecaster, ForecastProblem],
    ) -> _Submission:
        """Profile each model's features, select its rows, and start its prediction."""
        profiler = FeatureProfiler(self._panel, self._panel_indices, self._job.spec)
        submission = _Submission()
        # The candidate is first, because the other models predict only rows that it is scored on.
        for role in sorted(features, key=lambda role: role is not Role.CANDIDATE):
            is_eligible = self._get_eligible_mask(role)
            views, gap_counts, is_excluded = self._profile_features(
                role, features[role], profiler, is_eligible
            )
            mask = is_eligible & ~is_excluded
            if role is not Role.CANDIDATE:
                mask &= submission.masks[Role.CANDIDATE]
            submission.masks[role] = mask
            feature_aggregates = FeatureAggregates(
                test_row_count=int(is_eligible.sum()),
                last_times=self._get_last_times(mask),
                row_counts_by_block=profiler.row_counts_by_block,
                row_counts_by_bucket=profiler.row_counts_by_bucket,
                views=views,
            )
            submission.aggregates += BatchAggregates(
                row_counts=gap_counts if role is Role.CANDIDATE else RowCounts(),
                features={role: feature_aggregates},
            )
            # A model that crashed on an earlier batch is not run again. Its features are still
            # profiled above, because gaps in them may have caused the crash.
            has_crashed = earlier_problems.get(role, ForecastProblem()).error
            if not mask.any():
                continue
            inputs = self._job.models[role].select_inputs(features[role])
            if not has_crashed:
                predicted_inputs = self._select_predicted_inputs(role, inputs, mask)
                submission.pending[role] = predictors[role].submit_batch(predicted_inputs)
            submission.aggregates += self._collect_series_samples(role, inputs, mask)
        return submission

    def _select_predicted_inputs(self, role: Role, inputs: pa.Table, mask: BoolArray) -> pa.Table:
        withholding = self._job.withholdings.get(role)
        if withholding is None:
            return inputs.filter(mask)
        series = self._panel.series[self._panel_indices[mask]]
        return withholding.apply(inputs.filter(mask), series, self._times[mask])

    def _collect_series_samples(
        self, role: Role, inputs: pa.Table, is_predicted: BoolArray
    ) -> BatchAggregates:
        """Sample consecutive rows of the series in which the model predicts a row."""
        panel = self._panel
        indices = self._panel_indices
        series = panel.series[indices]
        is_predicted_series = np.bincount(series[is_predicted], minlength=len(panel.names)) > 0
        has_history = is_predicted_series[series] & ~np.isnan(panel.actual[indices])
        samples = BatchAggregates(
            look_ahead_samples={role: SeriesSample.collect(panel, indices, inputs, is_predicted)}
        )
        if role is Role.REFIT or not has_history.any():
            return samples
        split = self._job.spec.split
        history_sample = SeriesSample.collect(panel, indices, inputs, has_history, split)
        return replace(samples, history_samples={role: history_sample})

    def _get_eligible_mask(self, role: Role) -> BoolArray:
        """Return the test rows that a model may predict. A champion's training rows are omitted."""
        training_cutoff = self._job.models[role].get_training_cutoff(self._job.spec.split)
        if role is not Role.CHAMPION or training_cutoff is None:
            return self._needs_forecast
        return self._needs_forecast & (self._times > training_cutoff)

    def _profile_features(
        self, role: Role, features: pa.Table, profiler: FeatureProfiler, is_eligible: BoolArray
    ) -> tuple[dict[str, ViewAggregates], RowCounts, BoolArray]:
        """Return each view's aggregates, the counts of rows with gaps, and the rows to exclude."""
        model_spec = self._job.models[role]
        input_columns = set(model_spec.inputs.values())
        views = {}
        has_missing_features = np.zeros(len(features), bool)
        has_null_input = np.zeros(len(features), bool)
        for view, columns in model_spec.selection.views.items():
            views[view], is_empty, is_incomplete = profiler.profile_view(
                features.select(columns), input_columns, is_eligible
            )
            has_missing_features |= is_empty | is_incomplete
            has_null_input |= is_incomplete
        is_excluded = has_null_input & (self._job.spec.policy.missing_features == "exclude")
        for gap in self._job.excluded_gaps.get(role, ()):
            is_excluded |= is_eligible & profiler.mark_gap(gap, features)
        counts = RowCounts(
            missing_features=int(has_missing_features.sum()), excluded=int(is_excluded.sum())
        )
        return views, counts, is_excluded

    def _get_last_times(self, mask: BoolArray) -> frozenset[int]:
        """Return the last `LAST_TIMES_COUNT` distinct times of the rows where `mask` is true."""
        time_codes = np.flatnonzero(np.bincount(self._panel.time_codes[self._panel_indices[mask]]))
        return frozenset(self._panel.times[time_codes[-LAST_TIMES_COUNT:]].tolist())

    def _wait_for_predictions(self, submission: _Submission, is_scored: BoolArray) -> Outcomes:
        """Return each model's forecast, aligned with the scored rows, or its problem."""
        outcomes: Outcomes = {}
        for role, wait_for_outcome in submission.pending.items():
            outcome = wait_for_outcome()
            if isinstance(outcome, Forecast):
                # Rows that this model did not predict become NaN, which comparisons skip.
                outcome = outcome.expand_to_rows(submission.masks[role][is_scored])
            elif outcome.is_model_exception:
                outcome = replace(
                    outcome, error=f"{outcome.error}{self._job.models[role].omitted_inputs_note}"
                )
            outcomes[role] = outcome
        return outcomes

    def _collect_samples(
        self, features: Mapping[Role, pa.Table], is_scored: BoolArray, outcomes: Outcomes
    ) -> BatchAggregates:
        """Return the candidate's sample, and the champion's if it has a separate retrieval."""
        samples = {
            role: self._collect_sample(features[role], is_scored, outcomes)
            for role in (Role.CANDIDATE, Role.CHAMPION)
            if role in features and self._job.retrieval_roles[role] is role
        }
        return BatchAggregates(
            sample=samples.get(Role.CANDIDATE), champion_sample=samples.get(Role.CHAMPION)
        )

    def _collect_sample(
        self, features: pa.Table, is_scored: BoolArray, outcomes: Outcomes
    ) -> RowSample:
        mask = self._is_sampled & (is_scored | ~self.is_test)
        forecasts = {}
        for role in Role:
            values = np.full(len(mask), np.nan)
            outcome = outcomes.get(role)
            if isinstance(outcome, Forecast):
                values[is_scored] = outcome.point
            forecasts[role] = values[mask]
        return RowSample.collect(
            self._panel, self._panel_indices[mask], features.filter(mask), forecasts
        )


def _draw_sample(panel: Panel, job: ScoringJob) -> BoolArray:
    """Return a mask, of shape (panel rows,), of the rows that `job.sample_fractions` selects."""
    fractions = job.sample_fractions
    is_test_time = job.spec.split.mark_test_times(panel.times)
    fraction_by_time = np.where(is_test_time, fractions.test, fractions.training)
    fraction_by_time[panel.times < fractions.min_time] = 0
    return compute_sample_draws(panel) < fraction_by_time[panel.time_codes]
