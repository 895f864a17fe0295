"""From the scores of a deployed version to its health: the limits, and then the comparison.

The two are decided separately, so that a failed limit never vouches for the evidence of a rollback.
"""

from contextlib import suppress
from dataclasses import replace

from mlgate.checks.context import CheckContext
from mlgate.checks.health import combine_results
from mlgate.checks.verdict import CheckSummary
from mlgate.config.policy import Policy
from mlgate.core.errors import GateError
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import CheckResult
from mlgate.pipeline.fair_test import ScoredModels
from mlgate.probes.findings import Effect


def reach_health(scored: ScoredModels) -> tuple[CheckContext, CheckSummary]:
    """Judge the latest window. Raise `GateError` if a finding in it can explain a failure."""
    context, limits = _check_limits(scored)
    comparison = _skip_comparison(
        "Without valid predictions there is no comparison, and so no automatic rollback. "
        "`mlgate rollback` returns to the previous champion."
    )
    if scored.aggregates.is_scored:
        try:
            comparison = _compare_with_previous(scored)
        except GateError as error:
            is_feed_broken = bool(context.get_findings(Role.CANDIDATE, Effect.WORSE))
            is_cause = any(finding.guard_id == error.check for finding in context.findings)
            if is_feed_broken and is_cause and limits.verdict != "failed":
                raise
            comparison = _skip_comparison(str(error))  # The limits have a verdict without it.
    summary = combine_results(context, limits, comparison)
    return replace(context, spec=scored.spec), summary


def _check_limits(scored: ScoredModels) -> tuple[CheckContext, CheckSummary]:
    """Apply every rule except `champion`. On few labels, omit those that cannot be checked yet."""
    periods = scored.spec.split.monitoring
    assert periods
    policy = scored.spec.policy.omit_rules(["champion"])
    if periods.coverage >= 1:
        return scored.reach_verdict(policy)
    # In the first days, a series that reports late cannot be told from one that lacks labels.
    policy = policy.omit_grouped_rules().model_copy(update={"max_missing_labels": 1})
    while True:
        try:
            return scored.reach_verdict(policy)
        except GateError as error:
            if error.check not in _list_rule_ids(policy):
                raise
            policy = policy.omit_rules([error.check])


def _compare_with_previous(scored: ScoredModels) -> CheckSummary:
    """Apply only the `champion` rule, on all the periods that are compared.

    If a guard rejects them, as after an outage that has ended, only the latest window is compared.
    """
    periods = scored.spec.split.monitoring
    assert periods
    policy = scored.spec.policy.omit_grouped_rules()
    policy = policy.omit_rules(set(_list_rule_ids(policy)) - {"champion"})
    is_runnable = Role.CHAMPION in scored.models.specs.keys() - scored.aggregates.problems.keys()
    if periods.comparison_split and is_runnable:
        with suppress(GateError):
            _, summary = scored.score_period(periods.comparison_split, policy).reach_verdict(policy)
            if summary.champion and summary.champion.status == "compared":
                return summary
    return scored.reach_verdict(policy)[1]


def _skip_comparison(reason: str) -> CheckSummary:
    check = CheckResult(id="champion", status="not_applicable", message=reason)
    return CheckSummary("not_judged", [check], [], None)


def _list_rule_ids(policy: Policy) -> list[str]:
    return [schema.id for schema in policy.rule_schemas]
