"""Construction of a `Report` from the result of an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mlgate.aggregation.batch_aggregates import ErrorAggregates, ErrorDetails
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.checks.context import CheckContext
from mlgate.checks.guards import list_guard_results
from mlgate.checks.verdict import CheckSummary
from mlgate.core.schemas.changes import ChampionChanges
from mlgate.core.schemas.checks import ModelName
from mlgate.core.schemas.run_details import Holdout, Provenance
from mlgate.core.schemas.scores import MetricLabel, Prices
from mlgate.diagnosis.causes import try_diagnose
from mlgate.metrics.base import select_score_metrics
from mlgate.report import score_summary
from mlgate.report.level_summary import build_level_scores
from mlgate.report.notes import generate_notes
from mlgate.report.report import Report
from mlgate.report.residual_summary import summarize_residuals
from mlgate.report.traces import build_trace, build_worst_traces


@dataclass(frozen=True)
class EvaluationResult:
    """The aggregates and check results of one evaluation, from which its report is built."""

    model: ModelName
    context: CheckContext
    summary: CheckSummary
    series_keys: Sequence[str]
    target: str
    is_ranked: bool = False
    """Whether the report ranks several prediction columns of a file."""
    champion_changes: ChampionChanges | None = None


def build_report(
    result: EvaluationResult, provenance: Provenance, extra_notes: Sequence[str] = ()
) -> Report:
    """Return the report of `result`.

    `extra_notes` are those that only the caller can provide, such as how it parsed a file.
    """
    context = result.context
    summary = result.summary
    candidate = context.models.candidate
    metric_labels = {
        name: MetricLabel(
            label=metric.label, percent=metric.is_percentage, setting=metric.setting_key
        )
        for name, metric in select_score_metrics(context.spec.metrics).items()
    }
    build_scores = _build_score_fields if context.aggregates.is_scored else _build_unscored_fields
    return Report(
        verdict=summary.verdict,
        model=result.model,
        refit_of=candidate.number if candidate and context.models.refit else None,
        refit_of_model=candidate.name if candidate and candidate.is_in_other_model else None,
        rows=context.aggregates.row_counts,
        metric_labels=metric_labels,
        checks=summary.checks,
        guards=list_guard_results(context),
        slices=summary.slices,
        champion=summary.champion,
        notes=[*generate_notes(context, summary, provenance), *extra_notes],
        holdout=build_holdout(context.spec, result.series_keys),
        provenance=provenance,
        champion_changes=result.champion_changes,
        **build_scores(result),
    )


def build_holdout(spec: EvaluationSpec, series_keys: Sequence[str] = ()) -> Holdout:
    """Return the test period and the calendar of `spec`."""
    calendar = spec.split.calendar
    start, end = calendar.format_times(spec.split.start, spec.split.end)
    return Holdout(
        start=start,
        end=end,
        frequency=calendar.frequency,
        timezone=calendar.zone.name if calendar.zone else None,
        open_steps_a_week=calendar.opening_times.steps_per_week if calendar.opening_times else None,
        season=spec.season,
        horizon=spec.horizon,
        series_keys=list(series_keys),
        is_time_series=spec.is_time_series,
        weight_column=spec.policy.weight_column,
        split_column=spec.split.window.split_column if spec.split.window else None,
    )


def _build_unscored_fields(result: EvaluationResult) -> dict[str, Any]:
    """Return the fields of `Report` that mark every metric as undefined."""
    metrics = select_score_metrics(result.context.spec.metrics)
    return {
        "metrics": dict.fromkeys(metrics),
        "undefined": dict.fromkeys(metrics, "the predictions are unusable"),
    }


def _build_score_fields(result: EvaluationResult) -> dict[str, Any]:
    """Return the fields of `Report` that require a forecast for every row."""
    table = result.context.metric_table
    spec = result.context.spec
    errors = result.context.aggregates.errors
    assert errors
    metrics = table.get_overall_metrics()
    champion = result.summary.champion
    ranking = []
    if result.is_ranked:
        by_cutoff = errors.details.by_cutoff if errors.details else None
        ranking = score_summary.rank_columns(table, by_cutoff, spec, result.model.name)
    return {
        "metrics": metrics,
        "undefined": {
            name: table.get_undefined_reason(name) for name in metrics if metrics[name] is None
        },
        "prices": spec.policy.cost and Prices(**spec.policy.cost.model_dump()),
        "baselines": score_summary.rank_baselines(table, errors.fallback_counts, spec),
        "refit": score_summary.compare_refit(table, spec, result.model.version),
        "ranking": ranking,
        "aggregates": build_level_scores(result.context, champion.comparison if champion else None),
        "quantiles": score_summary.summarize_quantiles(table, spec),
        **(_build_detail_fields(result, errors, errors.details) if errors.details else {}),
    }


def _build_detail_fields(
    result: EvaluationResult, errors: ErrorAggregates, details: ErrorDetails
) -> dict[str, Any]:
    """Return the fields of `Report` that `details=False` omits."""
    context = result.context
    spec = context.spec
    times = context.aggregates.bucket_times
    assert times
    series_count = context.aggregates.row_counts.series
    has_champion = bool(result.summary.champion and result.summary.champion.comparison)
    highest_errors = details.worst_series.highest_errors
    highest_regressions = details.worst_series.highest_regressions if has_champion else {}
    return {
        "scale": score_summary.summarize_scale(details),
        "by_horizon": score_summary.build_group_scores(details.by_horizon, spec),
        "by_cutoff": score_summary.build_group_scores(details.by_cutoff, spec),
        "worst_series": score_summary.build_series_scores(
            highest_errors, errors, spec, has_champion=has_champion
        ),
        "lost_to_champion": score_summary.build_series_scores(
            highest_regressions, errors, spec, has_champion=has_champion
        ),
        "timeline": build_trace(
            "all series",
            errors.overall,
            times,
            spec,
            is_single_series=series_count == 1,
            has_champion=has_champion,
        ),
        "traces": (
            build_worst_traces(details, times, spec, has_champion=has_champion)
            if series_count > 1 and spec.is_time_series
            else []
        ),
        "residuals": summarize_residuals(details, context.metric_table),
        "diagnosis": try_diagnose(context, result.summary, result.target),
    }
