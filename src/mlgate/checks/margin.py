"""How far the candidate's errors are from changing the verdict."""

import math
from collections.abc import Iterator

from mlgate.checks.context import CheckContext
from mlgate.checks.verdict import CheckSummary
from mlgate.core.schemas.checks import CheckResult


def compute_margin(context: CheckContext, summary: CheckSummary, rule_id: str = "") -> float:
    """Return the factor, at least 1, by which all errors must change to reverse the verdict.

    With `rule_id`, only the checks of that rule count. A failure that does not depend on the size
    of the errors, such as one of `min_coverage`, may be reversed by any change.
    """
    checks = [check for check in summary.checks if check.id.startswith(rule_id)]
    worst_ratio = max(_list_error_ratios(context, checks), default=0)
    if summary.verdict == "failed":
        return max(worst_ratio, 1)
    return max(1 / worst_ratio, 1) if worst_ratio > 0 else math.inf


def has_failure_without_margin(context: CheckContext, summary: CheckSummary) -> bool:
    """Return whether a check failed that does not limit the size of the errors."""
    failed_checks = [check for check in summary.checks if check.status == "failed"]
    return len(list(_list_error_ratios(context, failed_checks))) < len(failed_checks)


def _list_error_ratios(context: CheckContext, checks: list[CheckResult]) -> Iterator[float]:
    """Yield the error of each of `checks` that limits one, divided by the largest that passes."""
    for check in checks:
        if check.value is None or check.limit is None:
            continue
        metric = context.spec.metrics.get(check.rule_id.removeprefix("max_"))
        if check.rule_id == "champion":
            error, limit = 1 + check.value, 1 + check.limit
        elif check.rule_id == "baseline":
            error, limit = 1 - check.value, 1 - check.limit
        elif check.rule_id == "min_r2":
            error, limit = math.sqrt(max(1 - check.value, 0)), math.sqrt(1 - check.limit)
        elif metric and (metric.loss or metric.name == "max_error"):
            error, limit = check.value, check.limit
        else:
            continue
        if limit > 0:
            yield error / limit
