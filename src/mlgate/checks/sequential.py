"""The `champion` rule of `mlgate monitor`: whether the previous champion is shown to be better."""

import numpy as np

from mlgate.aggregation.period_sums import sum_by_period
from mlgate.aggregation.sequential_test import MIN_PERIODS, compute_sequential_bound
from mlgate.checks.context import CheckContext, RuleScope
from mlgate.checks.threshold import CheckOutcome, ThresholdComparison
from mlgate.core.arrays import to_finite_or_none
from mlgate.core.formatting import format_change, format_short_time
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import CheckResult, SequentialResult

# A measured change that is this far above the limit is not reported as a pass.
_MIN_INCONCLUSIVE_EXCESS = 0.25


def run_sequential_test(context: CheckContext, metric_name: str) -> SequentialResult | None:
    """Return the test on the rows that both versions forecast, or None with too few periods."""
    aggregates = context.aggregates
    split = context.spec.split
    metric = context.spec.metrics[metric_name]
    assert aggregates.errors
    assert aggregates.bucket_times
    assert metric.loss
    paired = aggregates.errors.overall.references[Role.CHAMPION]
    deployed, previous = (
        sum_by_period(sums, aggregates.bucket_times, split)
        for sums in (paired.candidate_on_same_rows, paired.reference)
    )
    is_compared = deployed.indices >= 0
    bound = compute_sequential_bound(
        deployed.sums[metric.loss][is_compared],
        previous.sums[metric.loss][is_compared],
        metric.loss_exponent,
        look_count=int(deployed.indices.max(initial=0)) + 1,
    )
    if bound is None:
        return None
    [since] = split.calendar.format_times(int(deployed.start_times[-bound.period_count]))
    return SequentialResult(
        metric=metric_name,
        periods=int(is_compared.sum()),
        since=since,
        change=to_finite_or_none(bound.change),
        lower=to_finite_or_none(bound.lower),
        recent_change=to_finite_or_none(bound.recent_change),
    )


def check_previous_champion(scope: RuleScope) -> CheckOutcome:
    """Compare the lower bound of the regression with `max_regression`, if there is a bound."""
    previous = scope.champion_result
    assert previous
    if previous.status != "compared":
        return CheckResult(id="champion", status="not_applicable", message=previous.note or "")
    result = previous.sequential
    if result is None:
        message = f"Version {previous.version} is compared once {MIN_PERIODS} periods have labels."
        window = scope.context.spec.split.window
        if window and window.deployment and window.deployment.evidence_end:
            message += " Labels that an earlier rollback was based on do not count."
        return CheckResult(id="champion", status="not_applicable", message=message)

    quantity = f"change in {scope.metric_table.metrics[result.metric].label}"
    change = "infinite" if result.change is None else format_change(result.change)
    limit = scope.rules["champion"].max_regression
    lower, *changes = (
        np.inf if value is None else value
        for value in (result.lower, result.change, result.recent_change)
    )
    if lower <= limit and min(changes) > limit + _MIN_INCONCLUSIVE_EXCESS:
        message = (
            f"The {quantity} against version {previous.version} is {change} since "
            f"{format_short_time(result.since)}, but its lower bound is {format_change(lower)}, "
            "so more periods are needed."
        )
        return CheckResult(
            id="champion", status="not_applicable", message=message, detail="inconclusive"
        )
    return ThresholdComparison(
        id="champion",
        label=f"The lower bound on the {quantity} against version {previous.version}",
        values=np.array([lower]),
        limit=limit,
        is_percentage=True,
        caption=f"lower bound of {quantity}",
        describe_slice=lambda _: f"measured {change} since {format_short_time(result.since)}",
    )
