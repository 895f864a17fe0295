"""Construction of the `Report` of a look at the champion."""

from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.period_sums import sum_by_period
from mlgate.checks.context import CheckContext
from mlgate.config.policy import Policy
from mlgate.core.arrays import to_finite_or_none
from mlgate.core.formatting import format_duration
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import Health, ModelName, RowCounts, Verdict
from mlgate.core.schemas.monitoring import Monitoring, PeriodScore, Release, choose_release_metric
from mlgate.core.schemas.run_details import Provenance
from mlgate.data.calendar import Calendar
from mlgate.data.monitoring_split import NoMonitoredLabels
from mlgate.report.builder import EvaluationResult, build_holdout, build_report
from mlgate.report.report import Report

_HEALTH_BY_VERDICT: dict[Verdict, Health] = {
    "passed": "healthy",
    "failed": "degraded",
    "not_judged": "pending",
}
# A shock raises the champion's error by at least this factor since its release,
_MIN_SHOCK_GROWTH = 1.2
# and the previous champion's by at least this fraction of that increase.
_MIN_SHARED_FRACTION = 0.75


def build_look(
    result: EvaluationResult, provenance: Provenance, release: Release | None, now: float
) -> Report:
    """Return the report of `result`. `now` is in seconds since the Unix epoch."""
    context = result.context
    split = context.spec.split
    report = build_report(result, provenance)
    metric = context.spec.policy.get_comparison_metric("champion")
    is_shared_shock = bool(report.failures) and _is_shared_shock(report, release)
    is_shown_worse = any(check.id == "champion" for check in report.failures)
    previous_number = report.champion.version if report.champion else None
    monitoring = _describe_labels(split.calendar, split.end, release, now).model_copy(
        update={
            "pending_reason": _explain_pending(result),
            "metric": metric,
            "periods": _list_period_scores(context, metric, has_previous=_has_previous(report)),
            "is_shared_shock": is_shared_shock,
            "rollback_target": previous_number if is_shown_worse and not is_shared_shock else None,
        }
    )
    verdict = _HEALTH_BY_VERDICT[result.summary.verdict]
    return report.model_copy(update={"verdict": verdict, "monitoring": monitoring})


def build_empty_look(
    model: ModelName,
    error: NoMonitoredLabels,
    provenance: Provenance,
    release: Release | None,
    now: float,
) -> Report:
    """Return the report of a champion that has no labels after its release."""
    monitoring = _describe_labels(error.split.calendar, error.last_label_time, release, now)
    return Report(
        verdict="pending",
        model=model,
        rows=RowCounts(),
        metrics={},
        undefined={},
        checks=[],
        holdout=build_holdout(EvaluationSpec(Policy.model_construct(), error.split, {})),
        monitoring=monitoring.model_copy(update={"pending_reason": str(error)}),
        provenance=provenance,
    )


def _describe_labels(
    calendar: Calendar, last_time: int | None, release: Release | None, now: float
) -> Monitoring:
    if last_time is None:
        return Monitoring(last_label=None, label_age_seconds=None, release=release)
    [last_label] = calendar.format_times(last_time)
    age = max(now - last_time / 1e9, 0.0)
    return Monitoring(last_label=last_label, label_age_seconds=age, release=release)


def _explain_pending(result: EvaluationResult) -> str | None:
    if result.summary.verdict != "not_judged":
        return None
    split = result.context.spec.split
    periods = split.monitoring
    assert periods
    if periods.coverage >= 1:
        return "No rule on accuracy has a result yet. A limit such as max_mae would have one."
    required_seconds = periods.required_steps * (split.calendar.step or 1) / 1e9
    return (
        f"The limits need {format_duration(required_seconds)} of labels after the release, and "
        f"there are {format_duration(required_seconds * periods.coverage)}."
    )


def _has_previous(report: Report) -> bool:
    return bool(report.champion and report.champion.comparison)


def _is_shared_shock(report: Report, release: Release | None) -> bool:
    """Return whether the error has grown since `release`, and about as much for the predecessor."""
    if not release or not report.champion or not report.champion.comparison:
        return False
    comparison = report.champion.comparison
    metric = choose_release_metric(comparison.metric)
    release_error = release.metrics.get(metric)
    error = comparison.model_metrics.get(metric)
    previous_error = comparison.metrics.get(metric)
    if release_error is None or error is None or previous_error is None:
        return False
    previous_release_error = release_error
    if release.champion_version == report.champion.version and release.champion_change:
        previous_release_error /= min(max(1 + release.champion_change, 0.01), 1)
    growth = error - release_error
    has_grown = growth > (_MIN_SHOCK_GROWTH - 1) * abs(release_error)
    return has_grown and previous_error - previous_release_error > _MIN_SHARED_FRACTION * growth


def _list_period_scores(
    context: CheckContext, metric_name: str, *, has_previous: bool
) -> list[PeriodScore]:
    aggregates = context.aggregates
    if not aggregates.is_scored:
        return []
    assert aggregates.errors
    assert aggregates.bucket_times
    split = context.spec.split
    metric = context.spec.metrics[metric_name]
    overall = aggregates.errors.overall
    periods = sum_by_period(overall.candidate, aggregates.bucket_times, split)
    previous_values = {}
    if has_previous:
        previous_sums = overall.references[Role.CHAMPION].reference
        previous = sum_by_period(previous_sums, aggregates.bucket_times, split)
        previous_values = dict(zip(previous.indices, metric.compute(previous.sums), strict=True))
    starts = split.calendar.format_times(*periods.start_times)
    return [
        PeriodScore(
            start=start,
            value=to_finite_or_none(value),
            previous_value=to_finite_or_none(previous_values.get(index, float("nan"))),
        )
        for index, start, value in zip(
            periods.indices, starts, metric.compute(periods.sums), strict=True
        )
    ]
