"""Metrics computed from `SliceAggregates`, and comparisons of the candidate with each reference.

Every array here has shape (slices,), in the order of `MetricTable.names`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlgate.aggregation.baselines import ZERO_BASELINE_NAME
from mlgate.aggregation.confidence_interval import compute_change_interval
from mlgate.aggregation.slice_aggregates import PairedSums, SliceAggregates
from mlgate.config.rules import DEFAULT_METRIC
from mlgate.core.arrays import (
    BoolArray,
    FloatArray,
    NameArray,
    compute_relative_change,
    to_finite_or_none,
)
from mlgate.core.roles import Baseline, Forecaster
from mlgate.core.schemas.scores import Comparison, Metrics
from mlgate.metrics.base import Metric, Sums, select_score_metrics
from mlgate.metrics.scale_dependent import compute_mean_actual


class MetricTable:
    """The candidate's metrics in each non-empty slice. Index it with a metric's name."""

    def __init__(self, aggregates: SliceAggregates, metrics: Mapping[str, Metric]) -> None:
        self.aggregates = aggregates
        self.metrics = metrics
        sums = aggregates.candidate.merge_time_buckets()
        self.names: NameArray = np.array(sorted(sums.slice_names[sums.slice_codes]), object)
        self.sums = sums.sum_by_slice(self.names)
        self.row_counts = self.sums["rows"]
        self.mean_actual = compute_mean_actual(self.sums)

    def __getitem__(self, metric_name: str) -> FloatArray:
        """Return the candidate's value in each slice, with NaN where the metric is undefined."""
        return _compute_metric(self.metrics[metric_name], self.sums)

    def get_overall_metrics(self) -> Metrics:
        """Return every metric of the first slice, which is the only one for the whole test set."""
        return _compute_first_slice_metrics(self.metrics, self.sums)

    def get_undefined_reason(self, metric_name: str, slice_index: int = 0) -> str:
        """Return why the metric is NaN in the slice at `slice_index`."""
        metric = self.metrics[metric_name]
        if not metric.is_available:
            problem = "too short" if metric.setting_value else "not set"
            return f"evaluation.{metric.setting_key} is {problem}"
        if self.sums["weight"][slice_index] == 0:
            return "every weight is zero"
        slice_sums = {name: values[..., slice_index] for name, values in self.sums.items()}
        return metric.get_undefined_reason(slice_sums)  # type: ignore[arg-type]

    def compare_with(self, reference: Forecaster) -> PairedComparison | None:
        """Return the comparison with `reference`, or None if it forecast no row."""
        sums = self.aggregates.references.get(reference)
        if sums is None or not len(sums.reference.cells):
            return None
        return PairedComparison(sums, self.names, self.metrics)

    @cached_property
    def baselines(self) -> dict[str, PairedComparison]:
        """The comparison with each baseline that forecast at least one row, by name."""
        comparisons = {
            reference.name: self.compare_with(reference)
            for reference in self.aggregates.references
            if isinstance(reference, Baseline)
        }
        return {name: comparison for name, comparison in comparisons.items() if comparison}

    def find_best_baseline(self, metric_name: str) -> BestBaseline | None:
        """Return the baseline with the lowest value in each slice, or None if there are none."""
        if not self.baselines:
            return None
        comparisons = self.baselines.values()
        # Both have shape (baselines, slices).
        values = np.array(
            [comparison.compute_reference_metric(metric_name) for comparison in comparisons]
        )
        changes = np.array([comparison.compute_change(metric_name) for comparison in comparisons])
        best_indices = np.nan_to_num(values, nan=np.inf).argmin(axis=0)
        slice_indices = np.arange(len(self.names))
        return BestBaseline(
            name=np.array(list(self.baselines))[best_indices],
            value=values[best_indices, slice_indices],
            change=changes[best_indices, slice_indices],
        )

    def is_zero_best(self, metric_name: str) -> BoolArray:
        """Return whether no baseline has a lower value than the zero baseline, in each slice.

        It is false where every actual is zero, because a forecast of zero is then exact.
        """
        zero = self.baselines.get(ZERO_BASELINE_NAME)
        best_baseline = self.find_best_baseline(metric_name)
        if zero is None or best_baseline is None:
            return np.zeros(len(self.names), bool)
        zero_values = zero.compute_reference_metric(metric_name)
        is_best = np.isclose(zero_values, best_baseline.value, rtol=1e-12, atol=0)
        return is_best & zero.has_nonzero_actual

    def select_reported_baselines(self, metric_name: str) -> dict[str, PairedComparison]:
        """Return `baselines`, without zero unless it is the best on MAE or on `metric_name`."""
        is_zero_reported = (
            self.is_zero_best(DEFAULT_METRIC) | self.is_zero_best(metric_name)
        ).any()
        return {
            name: comparison
            for name, comparison in self.baselines.items()
            if is_zero_reported or name != ZERO_BASELINE_NAME
        }


@dataclass(frozen=True)
class BestBaseline:
    """For each slice, the best baseline, its metric, and the candidate's change relative to it."""

    name: NameArray
    value: FloatArray
    change: FloatArray


class PairedComparison:
    """The candidate and one reference, on the rows that both forecast."""

    def __init__(
        self, sums: PairedSums, slice_names: NameArray, metrics: Mapping[str, Metric]
    ) -> None:
        self._paired_sums = sums
        self._slice_names = slice_names
        self._metrics = metrics
        self._candidate_sums = sums.candidate_on_same_rows.sum_by_slice(slice_names)
        self._reference_sums = sums.reference.sum_by_slice(slice_names)
        self.row_counts = np.nan_to_num(self._reference_sums["rows"])

    @property
    def has_nonzero_actual(self) -> BoolArray:
        """Whether any compared row of each slice has an actual other than zero."""
        _, mean_actual, actual_m2 = self._reference_sums["actual_moments"]
        return (np.abs(mean_actual) > 0) | (actual_m2 > 0)

    def compute_reference_metric(self, metric_name: str) -> FloatArray:
        """Return the reference's value in each slice."""
        return _compute_metric(self._metrics[metric_name], self._reference_sums)

    def compute_candidate_metric(self, metric_name: str) -> FloatArray:
        """Return the candidate's value in each slice, on the rows that the reference forecast."""
        return _compute_metric(self._metrics[metric_name], self._candidate_sums)

    def compute_change(self, metric_name: str) -> FloatArray:
        """Return the candidate's change relative to the reference: -0.1 is 10% lower."""
        candidate = _compute_metric(self._metrics[metric_name], self._candidate_sums)
        return compute_relative_change(candidate, self.compute_reference_metric(metric_name))

    def compute_interval(
        self, metric_name: str, confidence: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the lower and upper bounds of `compute_change`, from the losses by time bucket."""
        metric = self._metrics[metric_name]
        assert metric.loss
        candidate = self._paired_sums.candidate_on_same_rows.select_slices(self._slice_names)
        reference = self._paired_sums.reference.select_slices(self._slice_names)
        # Both have the same cells, sorted by slice and then by time.
        slice_starts = np.searchsorted(candidate.slice_codes, np.arange(1, len(self._slice_names)))
        candidate_losses = np.split(candidate.values[metric.loss], slice_starts)
        reference_losses = np.split(reference.values[metric.loss], slice_starts)
        changes = self.compute_change(metric_name)
        bounds = [
            compute_change_interval(*slice_arguments, metric.loss_exponent, confidence)
            for slice_arguments in zip(changes, candidate_losses, reference_losses, strict=True)
        ]
        lower, upper = np.array(bounds).T
        return lower, upper

    def count_time_buckets(self, slice_index: int) -> int:
        """Count the time buckets in which both forecast a row of the slice at `slice_index`."""
        slice_name = self._slice_names[slice_index]
        return len(self._paired_sums.reference.select_slices([slice_name]).cells)

    def to_comparison(
        self, name: str, metric: str, fallback_rows: int = 0, win_rate: float | None = None
    ) -> Comparison:
        """Return the report's record of the first slice, with the reference labelled `name`."""
        reference_metrics = _compute_first_slice_metrics(self._metrics, self._reference_sums)
        candidate_metrics = _compute_first_slice_metrics(self._metrics, self._candidate_sums)
        reference_cost = reference_metrics["cost"]
        candidate_cost = candidate_metrics["cost"]
        saving = None
        if reference_cost is not None and candidate_cost is not None:
            saving = reference_cost - candidate_cost
        return Comparison(
            name=name,
            rows=int(self.row_counts[0]),
            metrics=reference_metrics,
            model_metrics=candidate_metrics,
            metric=metric,
            change=to_finite_or_none(self.compute_change(metric)[0]),
            saving=saving,
            fallback_rows=fallback_rows,
            win_rate=win_rate,
        )


def _compute_metric(metric: Metric, sums: Sums) -> FloatArray:
    return metric.compute(sums) if metric.is_available else np.full(len(sums["rows"]), np.nan)


def _compute_first_slice_metrics(metrics: Mapping[str, Metric], sums: Sums) -> Metrics:
    return {
        name: to_finite_or_none(_compute_metric(metric, sums)[0])
        for name, metric in select_score_metrics(metrics).items()
    }
