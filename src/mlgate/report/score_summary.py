"""The scores that every report contains, regardless of which metrics the policy checks."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mlgate.aggregation.batch_aggregates import ErrorAggregates, ErrorDetails
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.metric_table import MetricTable, PairedComparison
from mlgate.aggregation.slice_aggregates import PairedSums, SliceAggregates
from mlgate.core.arrays import to_finite_or_none
from mlgate.core.roles import ForecastColumn, Role
from mlgate.core.schemas.scores import (
    Comparison,
    GroupScore,
    Quantiles,
    QuantileScore,
    Scale,
    SeriesScore,
)

_MAX_GROUPS = 1000


def summarize_scale(details: ErrorDetails) -> Scale:
    """Return the number of series that have a scale, and their median MASE and RMSSE."""
    mase = np.concatenate(details.series_mase)
    rmsse = np.concatenate(details.series_rmsse)
    has_scale = ~np.isnan(mase)
    return Scale(
        series=int(has_scale.sum()),
        left_out=int((~has_scale).sum()),
        median_mase=np.median(mase[has_scale]) if has_scale.any() else None,
        median_rmsse=to_finite_or_none(np.nanmedian(rmsse)) if has_scale.any() else None,
    )


def summarize_quantiles(table: MetricTable, spec: EvaluationSpec) -> Quantiles | None:
    """Return each level's pinball loss and calibration, or None for a point forecast."""
    levels = spec.policy.outputs.levels
    if not levels:
        return None
    means = (
        table.sums[name][:, 0] / table.sums["weight"]
        for name in ("pinball_by_level", "below", "at_or_below")
    )
    scores = [
        QuantileScore(
            level=level, pinball=pinball, share_below=below, share_at_or_below=at_or_below
        )
        for level, pinball, below, at_or_below in zip(levels, *means, strict=True)
    ]
    return Quantiles(levels=scores, crossed=int(table.sums["crossed"][0]))


def build_group_scores(
    aggregates: SliceAggregates | None, spec: EvaluationSpec
) -> list[GroupScore]:
    """Return the scores and the best baseline of the last `_MAX_GROUPS` horizons or cutoffs."""
    if aggregates is None:
        return []
    table = MetricTable(aggregates, spec.metrics)
    metric = spec.displayed_metrics[0]
    baseline = table.find_best_baseline(metric)
    metrics = {name: table[name] for name in spec.displayed_metrics}
    has_integer_names = all(re.fullmatch(r"-?\d+", name) for name in table.names)
    order = np.argsort(table.names.astype(np.int64 if has_integer_names else str))
    paired_values = {
        name: comparison.compute_candidate_metric(metric)
        for name, comparison in table.baselines.items()
    }

    def build_score(index: int) -> GroupScore:
        name = baseline.name[index] if baseline and np.isfinite(baseline.value[index]) else None
        return GroupScore(
            name=table.names[index],
            rows=int(table.row_counts[index]),
            metrics={key: to_finite_or_none(values[index]) for key, values in metrics.items()},
            metric=metric,
            baseline=name,
            baseline_value=to_finite_or_none(baseline.value[index]) if baseline else None,
            change=to_finite_or_none(baseline.change[index]) if baseline else None,
            baseline_rows=int(table.baselines[name].row_counts[index]) if name else None,
            model_value=to_finite_or_none(paired_values[name][index]) if name else None,
        )

    return [build_score(index) for index in order[-_MAX_GROUPS:]]


def rank_baselines(
    table: MetricTable, fallback_counts: Mapping[str, int], spec: EvaluationSpec
) -> list[Comparison]:
    """Return the comparison with each baseline, the best baseline first."""
    metric = spec.policy.get_comparison_metric("baseline")
    return sort_comparisons(
        comparison.to_comparison(name, metric, fallback_counts.get(name, 0))
        for name, comparison in table.select_reported_baselines(metric).items()
    )


def compare_refit(
    table: MetricTable, spec: EvaluationSpec, refit_version: int | None
) -> Comparison | None:
    """Return the comparison with the refit, or None if there is no refit."""
    comparison = table.compare_with(Role.REFIT)
    if not comparison:
        return None
    return comparison.to_comparison(f"refit v{refit_version}", spec.policy.primary_metric)


def rank_columns(
    table: MetricTable, by_cutoff: SliceAggregates | None, spec: EvaluationSpec, candidate_name: str
) -> list[Comparison]:
    """Return a file's prediction columns, the best first.

    They are ranked by the policy's primary metric if it is defined for all of them, else by MAE.
    """
    comparisons = _compare_columns(table, candidate_name)
    metric = spec.policy.primary_metric
    if any(
        np.isnan(comparison.compute_reference_metric(metric)[0])
        for comparison in comparisons.values()
    ):
        metric = "mae"
    win_rates: Sequence[float | None] = []
    if by_cutoff:
        win_rates = _compute_win_rates(MetricTable(by_cutoff, spec.metrics), candidate_name, metric)
    win_rates = win_rates or [None] * len(comparisons)
    return sort_comparisons(
        comparison.to_comparison(name, metric, win_rate=win_rate)
        for (name, comparison), win_rate in zip(comparisons.items(), win_rates, strict=True)
    )


def _compute_win_rates(window_table: MetricTable, candidate_name: str, metric: str) -> list[float]:
    """Return the fraction of windows in which each column is best, with ties split equally.

    The list is empty if no window has `metric` for every column.
    """
    comparisons = _compare_columns(window_table, candidate_name).values()
    # The shape is (columns, windows).
    values = np.array([comparison.compute_reference_metric(metric) for comparison in comparisons])
    values = values[:, ~np.isnan(values).any(axis=0)]
    if not values.size:
        return []
    is_best = np.isclose(values, values.min(axis=0), rtol=1e-12, atol=0)
    return (is_best / is_best.sum(axis=0)).mean(axis=1).tolist()


def _compare_columns(table: MetricTable, candidate_name: str) -> dict[str, PairedComparison]:
    """Return a comparison with each prediction column as the reference, the candidate included."""
    candidate_sums = table.aggregates.candidate
    identity_sums = PairedSums(candidate_sums, candidate_sums)
    comparisons = {candidate_name: PairedComparison(identity_sums, table.names, table.metrics)}
    for reference in table.aggregates.references:
        if isinstance(reference, ForecastColumn):
            comparison = table.compare_with(reference)
            if comparison:
                comparisons[reference.name] = comparison
    return comparisons


def sort_comparisons(comparisons: Iterable[Comparison]) -> list[Comparison]:
    """Sort by the reference's metric in ascending order, with undefined values last."""

    def get_sort_key(comparison: Comparison) -> tuple[bool, float | None]:
        value = comparison.metrics[comparison.metric]
        return value is None, value

    return sorted(comparisons, key=get_sort_key)


def build_series_scores(
    names: Iterable[str], errors: ErrorAggregates, spec: EvaluationSpec, *, has_champion: bool
) -> list[SeriesScore]:
    """Return the scores of the series in `names`, which must be among the worst series."""
    assert errors.details
    table = MetricTable(errors.details.worst_series.aggregates, spec.metrics)
    champion = table.compare_with(Role.CHAMPION) if has_champion else None
    total_absolute_error = errors.overall.candidate.values["absolute_error"].sum()

    def build_score(index: int) -> SeriesScore:
        champion_mae = None
        change = None
        champion_rows = 0 if has_champion else None
        model_mae = None
        if champion:
            champion_rows = int(champion.row_counts[index])
            model_mae = to_finite_or_none(champion.compute_candidate_metric("mae")[index])
            champion_mae = to_finite_or_none(champion.compute_reference_metric("mae")[index])
            change = to_finite_or_none(champion.compute_change("mae")[index])
        return SeriesScore(
            name=table.names[index],
            rows=int(table.row_counts[index]),
            mean_actual=table.mean_actual[index],
            mae=table["mae"][index],
            bias=table["bias"][index],
            wape=to_finite_or_none(table["wape"][index]),
            mase=to_finite_or_none(table["mase"][index]),
            error_share=table.sums["absolute_error"][index] / total_absolute_error,
            champion_mae=champion_mae,
            change=change,
            champion_rows=champion_rows,
            model_mae=model_mae,
        )

    return [build_score(list(table.names).index(name)) for name in names]
