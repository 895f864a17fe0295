"""Combining the limits and the comparison of a deployed version into one verdict.

A `CheckSummary` keeps the gate's terms: `passed` is healthy, `failed` is degraded, and
`not_judged` is pending.
"""

from dataclasses import replace

from mlgate.checks.context import CheckContext
from mlgate.checks.margin import compute_margin
from mlgate.checks.verdict import CheckSummary, has_accuracy_check
from mlgate.core.schemas.checks import CheckResult, Verdict
from mlgate.metrics.base import merge_by_max


def combine_results(
    context: CheckContext, limits: CheckSummary, comparison: CheckSummary
) -> CheckSummary:
    """Return the summary of `limits`, on the window of `context`, and the `comparison`'s check."""
    periods = context.spec.split.monitoring
    assert periods
    checks = [_defer_early_failure(check, context, limits) for check in limits.checks]
    checks += [check for check in comparison.checks if check.id == "champion"]
    verdict: Verdict = "not_judged"
    if any(check.status == "failed" for check in checks):
        verdict = "failed"
    elif periods.coverage >= 1 and has_accuracy_check(checks):
        verdict = "passed"
    previous = limits.champion
    if previous:
        sequential = comparison.champion.sequential if comparison.champion else None
        previous = previous.model_copy(update={"sequential": sequential})
    return replace(limits, verdict=verdict, checks=checks, champion=previous)


def _defer_early_failure(
    check: CheckResult, context: CheckContext, summary: CheckSummary
) -> CheckResult:
    """Return `check`, as not applicable if it failed on so few labels that more could reverse it.

    A failure stands if it would remain even with no error in the labels that are still needed.
    """
    periods = context.spec.split.monitoring
    assert periods
    policy = context.spec.policy
    schema = next((schema for schema in policy.rule_schemas if schema.id == check.id), None)
    if periods.coverage >= 1 or check.status != "failed" or schema is None:
        return check
    [metric_name] = schema.get_required_aggregates(policy[schema.id]).metrics
    statistics = context.spec.metrics[metric_name].statistics
    is_extreme = all(statistic.merge is merge_by_max for statistic in statistics)
    row_counts = context.aggregates.row_counts
    coverage = periods.coverage * (1 - row_counts.missing_label / row_counts.test)
    if is_extreme or compute_margin(context, summary, check.id) * coverage > 1:
        return check
    detail = "too few labels to decide"
    message = f"{check.message} There are {detail}."
    return check.model_copy(
        update={"status": "not_applicable", "message": message, "detail": detail}
    )
