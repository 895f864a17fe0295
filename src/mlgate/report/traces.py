"""The data of the charts over time: actuals, the model's forecasts and the champion's."""

import numpy as np

from mlgate.aggregation.batch_aggregates import BucketTimes, ErrorDetails
from mlgate.aggregation.error_sums import ErrorSums
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.slice_aggregates import PairedSums, SliceAggregates
from mlgate.core.arrays import FloatArray, IntArray
from mlgate.core.roles import Role
from mlgate.core.schemas.scores import ChampionTrace, Trace
from mlgate.metrics.base import compute_mean
from mlgate.metrics.scale_dependent import compute_mean_actual

_MAX_TRACED_SERIES = 4


def build_worst_traces(
    details: ErrorDetails, times: BucketTimes, spec: EvaluationSpec, *, has_champion: bool
) -> list[Trace]:
    """Return the traces of the `_MAX_TRACED_SERIES` series with the highest error."""
    aggregates = details.worst_series.aggregates
    names = list(details.worst_series.highest_errors)[:_MAX_TRACED_SERIES]
    return [
        build_trace(
            name,
            _select_slice(aggregates, name),
            times,
            spec,
            is_single_series=True,
            has_champion=has_champion,
        )
        for name in names
    ]


def build_trace(
    name: str,
    aggregates: SliceAggregates,
    times: BucketTimes,
    spec: EvaluationSpec,
    *,
    is_single_series: bool,
    has_champion: bool,
) -> Trace:
    """Return the actuals, forecasts and errors over time of the only slice in `aggregates`.

    Actuals and forecasts are totals per step. They are means per row if the timestamps have no
    regular frequency, if there are several horizons, or if the rows have weights.
    """
    sums = aggregates.candidate.drop_weightless_cells()
    actual, forecast = _compute_actual_and_forecast(sums, spec)
    quantiles = []
    # The sum of several series' quantiles is not a quantile of their sum.
    if is_single_series and "quantile_sums" in sums.values:
        quantiles = (sums.values["quantile_sums"] / _get_divisors(sums, spec)).tolist()
    champion_sums = aggregates.references.get(Role.CHAMPION) if has_champion else None
    return Trace(
        name=name,
        times=spec.split.calendar.format_times(*times.first_times[sums.buckets]),
        actual=actual.tolist(),
        forecast=forecast.tolist(),
        bias=compute_mean(sums.values, "error").tolist(),
        mae=compute_mean(sums.values, "absolute_error").tolist(),
        is_mean=_uses_means(spec),
        quantiles=quantiles,
        rows=sums.values["rows"].astype(int).tolist(),
        champion=_build_champion_trace(champion_sums, sums.buckets, spec),
    )


def _build_champion_trace(
    sums: PairedSums | None, buckets: IntArray, spec: EvaluationSpec
) -> ChampionTrace | None:
    """Return the values on the champion's rows in each of `buckets`, or None if it has no row."""
    if sums is None or not len(sums.reference.cells):
        return None
    sums = PairedSums(
        sums.reference.drop_weightless_cells(), sums.candidate_on_same_rows.drop_weightless_cells()
    )
    indices = np.searchsorted(buckets, sums.reference.buckets)

    def align_values(values: FloatArray) -> list[float | None]:
        aligned = np.full(len(buckets), None)
        aligned[indices] = values
        return aligned.tolist()

    actual, forecast = _compute_actual_and_forecast(sums.reference, spec)
    _, model_forecast = _compute_actual_and_forecast(sums.candidate_on_same_rows, spec)
    return ChampionTrace(
        rows=[int(row_count or 0) for row_count in align_values(sums.reference.values["rows"])],
        actual=align_values(actual),
        forecast=align_values(forecast),
        model_forecast=align_values(model_forecast),
    )


def _compute_actual_and_forecast(
    sums: ErrorSums, spec: EvaluationSpec
) -> tuple[FloatArray, FloatArray]:
    divisors = _get_divisors(sums, spec)
    actual_sums = compute_mean_actual(sums.values) * sums.values["weight"]
    return actual_sums / divisors, (actual_sums - sums.values["error"]) / divisors


def _get_divisors(sums: ErrorSums, spec: EvaluationSpec) -> FloatArray | IntArray:
    """Return the weight or the number of steps of each time bucket of `sums`."""
    return (
        sums.values["weight"] if _uses_means(spec) else spec.split.count_bucket_steps(sums.buckets)
    )


def _uses_means(spec: EvaluationSpec) -> bool:
    is_regular = spec.split.calendar.step is not None and spec.is_time_series
    return not is_regular or spec.has_horizons or spec.policy.weight_column is not None


def _select_slice(aggregates: SliceAggregates, name: str) -> SliceAggregates:
    references = {
        reference: PairedSums(
            sums.reference.select_slices([name]), sums.candidate_on_same_rows.select_slices([name])
        )
        for reference, sums in aggregates.references.items()
    }
    return SliceAggregates(aggregates.candidate.select_slices([name]), references)
