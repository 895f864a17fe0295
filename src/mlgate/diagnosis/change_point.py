"""Detection of a step increase in the error: the run of time buckets with the highest contrast."""

from dataclasses import dataclass

import numpy as np

from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.core.arrays import BoolArray, FloatArray, IntArray, sum_by_group
from mlgate.core.formatting import format_number
from mlgate.core.schemas.diagnosis import Cause, ErrorStep

_MIN_RUN_BUCKETS = 3
_MIN_RUN_FRACTION = 0.05
_DETECTION_THRESHOLDS = ((1.4, 4.5), (2.0, 3.5))
"""Pairs of a minimum MAE ratio and a minimum t-statistic. Satisfying either pair is sufficient.

The t-statistics are far above 2 because the run is the maximum over all runs.
"""


@dataclass(frozen=True)
class ChangePoint:
    """A time interval in which the error is higher than in the rest of the test period."""

    start: int
    stop: int | None
    """The first timestamp after the interval, or None if it extends to the end of the period."""
    report_entry: ErrorStep
    error_fraction: float
    """The interval's error above the level of the other rows, as a fraction of all error."""
    buckets: IntArray
    """The time buckets in the interval."""

    def get_mask(self, times: IntArray) -> BoolArray:
        """Return whether each of `times` is in the interval."""
        return (times >= self.start) & (True if self.stop is None else times < self.stop)

    @property
    def interval_description(self) -> str:
        return f"From {self.report_entry.span}"

    @property
    def cause(self) -> Cause:
        mae = format_number(self.report_entry.mae, 3)
        other_mae = format_number(self.report_entry.other_mae, 3)
        sentence = f"{self.interval_description}, MAE is {mae}, against {other_mae} at other times."
        return Cause(kind="step", sentence=sentence, share=self.error_fraction)


def find_change_point(aggregates: BatchAggregates, spec: EvaluationSpec) -> ChangePoint | None:
    """Return the interval with a significantly higher MAE, or None if there is none."""
    assert aggregates.errors
    assert aggregates.bucket_times
    sums = aggregates.errors.overall.candidate.drop_weightless_cells()
    steps = spec.policy.outputs.steps
    if spec.has_horizons and not steps:  # The error increases with the distance from each cutoff.
        return None
    # The first timestamps have forecasts for the short horizons only.
    first_bucket = len(steps) - 1 if steps else 0
    absolute_errors = sums.values["absolute_error"][first_bucket:]
    weights = sums.values["weight"][first_bucket:]
    if len(weights) < 4 * _MIN_RUN_BUCKETS or not absolute_errors.any():
        return None
    times = aggregates.bucket_times.first_times[sums.buckets[first_bucket:]]

    # On a logarithmic scale, an outlying bucket has little weight and seasonality is additive.
    offset = 0.05 * absolute_errors.sum() / weights.sum()
    log_maes = _remove_seasonality(np.log(absolute_errors / weights + offset), times, spec)
    start_index, stop_index = _find_highest_run(log_maes)
    is_in_run = np.zeros(len(log_maes), bool)
    is_in_run[start_index:stop_index] = True
    mae = absolute_errors[is_in_run].sum() / weights[is_in_run].sum()
    other_mae = absolute_errors[~is_in_run].sum() / weights[~is_in_run].sum()
    t_statistic = _compute_t_statistic(log_maes, is_in_run)
    is_significant = any(
        mae >= min_ratio * other_mae and t_statistic >= min_t_statistic
        for min_ratio, min_t_statistic in _DETECTION_THRESHOLDS
    )
    if not is_significant:
        return None

    error_fraction = (mae - other_mae) * weights[is_in_run].sum() / absolute_errors.sum()
    stop_time = int(times[stop_index]) if stop_index < len(times) else None
    start, until = spec.split.calendar.format_times(times[start_index], times[stop_index - 1])
    report_entry = ErrorStep(
        start=start, until=None if stop_time is None else until, mae=mae, other_mae=other_mae
    )
    buckets = sums.buckets[first_bucket:][is_in_run]
    return ChangePoint(int(times[start_index]), stop_time, report_entry, error_fraction, buckets)


def _remove_seasonality(values: FloatArray, times: IntArray, spec: EvaluationSpec) -> FloatArray:
    """Subtract from `values` the mean of each phase of the longest season with three cycles."""
    calendar = spec.split.calendar
    steps = calendar.to_steps(times)
    for season in sorted(
        {spec.season or 1, *(calendar.steps_per_day_and_week or ())}, reverse=True
    ):
        if season <= 1:
            continue
        phases = steps % season
        if 3 * len(np.unique(phases)) <= len(values):
            phase_counts = np.bincount(phases, minlength=season).clip(min=1)
            phase_means = sum_by_group(phases, values, season) / phase_counts
            return values - phase_means[phases]
    return values


def _find_highest_run(values: FloatArray) -> tuple[int, int]:
    """Return the half-open index range of the run whose mean most exceeds that of the rest.

    The run cannot begin at the first values, because a step increase has lower values before it.
    """
    value_count = len(values)
    cumulative = np.r_[0, np.cumsum(values - values.mean())]
    min_length = max(_MIN_RUN_BUCKETS, int(_MIN_RUN_FRACTION * value_count))
    best_score = -np.inf
    best_run = (min_length, value_count)
    for length in range(min_length, value_count - min_length + 1):
        run_sums = (
            cumulative[min_length + length :] - cumulative[min_length : value_count + 1 - length]
        )
        # A run that extends to the end is far more probable than one that stops just before it.
        run_sums[-1] *= 1.03
        offset = int(run_sums.argmax())
        score = run_sums[offset] / np.sqrt(length * (value_count - length))
        if score > best_score:
            best_score = score
            best_run = (min_length + offset, min_length + offset + length)
    return best_run


def _compute_t_statistic(values: FloatArray, is_in_run: BoolArray) -> float:
    """Return the t-statistic of the run's mean minus the rest's, corrected for autocorrelation."""
    run_mean = values[is_in_run].mean()
    other_mean = values[~is_in_run].mean()
    residuals = values - np.where(is_in_run, run_mean, other_mean)
    variance = residuals.var(ddof=2)
    if not variance:
        return np.inf if run_mean > other_mean else 0.0
    autocovariance = np.mean(residuals[1:] * residuals[:-1])
    autocorrelation = np.clip(autocovariance / variance + 3 / len(values), 0, 0.95)
    variance *= (1 + autocorrelation) / (1 - autocorrelation)
    standard_error = np.sqrt(variance * (1 / is_in_run.sum() + 1 / (~is_in_run).sum()))
    return float((run_mean - other_mean) / standard_error)
