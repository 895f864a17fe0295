"""The one rule that decides whether a finding withholds a verdict: it must be able to explain it.

| Finding | The candidate would pass | It would fail |
| --- | --- | --- |
| It looks better | No verdict | The failure stands |
| It looks worse | The pass stands | No verdict, unless it fails on other rows too |
| The champion looks better | The pass stands | No verdict, if only the champion rule fails |
| The champion looks worse | No verdict, unless it loses on other rows too | The failure stands |

The findings with the other two effects are applied before the rules, in `guards`.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.checks.context import CheckContext
from mlgate.checks.holdout import find_unknown_training_period
from mlgate.checks.margin import compute_margin, has_failure_without_margin
from mlgate.checks.verdict import CheckSummary, run_checks
from mlgate.core.errors import GateError
from mlgate.core.roles import Role
from mlgate.probes.findings import Effect, Finding

_DEFECT_IDS = {"holdout", "look_ahead"}
# Past this fraction of affected rows, the other test rows no longer represent the test period.
_MAX_REPRESENTATIVE_FRACTION = 0.2
_MAX_RESCORED_FRACTION = 0.95
_NEGLIGIBLE_FRACTION = 0.03


class UnaffectedRows(Protocol):
    """Scores the model in `role` on the rows that `findings` do not affect."""

    def rescore_test_rows(self, role: Role, findings: Sequence[Finding]) -> BatchAggregates:
        """Return the scores of the other test rows."""

    def measure_error_growth(self, role: Role) -> float:
        """Return the model's test error, divided by its error on sampled training rows."""


def find_winner(summary: CheckSummary) -> Role | None:
    """Return the model whose good score the verdict rests on, if there is one."""
    failed_ids = _get_failed_rule_ids(summary)
    if not failed_ids:
        return Role.CANDIDATE
    return Role.CHAMPION if failed_ids == {"champion"} else None


def find_loser(context: CheckContext, summary: CheckSummary) -> Role | None:
    """Return the model whose bad score the verdict rests on, if there is one."""
    failed_ids = _get_failed_rule_ids(summary)
    if failed_ids - {"max_improvement"}:
        return None if failed_ids & _DEFECT_IDS else Role.CANDIDATE
    return Role.CHAMPION if _is_champion_rule_applied(context, summary) else None


def find_decisive_finding(
    context: CheckContext, summary: CheckSummary, unaffected_rows: UnaffectedRows
) -> Finding | None:
    """Return a finding that can explain the verdict of `summary`, or None if the verdict stands."""
    winner = find_winner(summary)
    winning_roles = (winner, Role.REFIT) if winner is Role.CANDIDATE else (winner,)
    for finding in (*context.findings, *_find_untagged_versions(context, summary)):
        if finding.effect is Effect.BETTER and finding.role in winning_roles:
            return finding

    loser = find_loser(context, summary)
    findings = context.get_findings(loser, Effect.WORSE) if loser else []
    if not loser or not findings:
        return None
    largest = max(findings, key=lambda finding: finding.row_fraction)
    rule_id = "champion" if loser is Role.CHAMPION else ""
    if largest.row_fraction > _MAX_REPRESENTATIVE_FRACTION:
        error_growth = unaffected_rows.measure_error_growth(loser)
        if not error_growth < compute_margin(context, summary, rule_id):  # It may be NaN.
            return largest
    if largest.row_fraction > _MAX_RESCORED_FRACTION:
        return None
    try:
        aggregates = unaffected_rows.rescore_test_rows(loser, findings)
        unaffected_context = CheckContext(context.spec, aggregates, context.models)
        unaffected_summary = run_checks(unaffected_context)
    except GateError:
        return largest
    if loser is Role.CANDIDATE and has_failure_without_margin(
        unaffected_context, unaffected_summary
    ):
        return None
    # The affected rows may be the easiest, so the verdict must hold even if they had no error.
    omitted_fraction = min(largest.row_fraction, _MAX_REPRESENTATIVE_FRACTION)
    min_margin = 1 / (1 - omitted_fraction) if omitted_fraction > _NEGLIGIBLE_FRACTION else 1
    is_confirmed = compute_margin(unaffected_context, unaffected_summary, rule_id) >= min_margin
    return None if is_confirmed and unaffected_summary.verdict == summary.verdict else largest


def explain_refusal(finding: Finding, context: CheckContext, summary: CheckSummary) -> str:
    """Return the message for a verdict that `finding` withholds."""
    if finding.role is not Role.CHAMPION:
        if finding.effect is Effect.BETTER:
            return finding.message
        return f"The version would fail, but its features can explain that. {finding.message}"
    assert summary.champion
    champion = f"the {context.get_role_name(Role.CHAMPION)}, version {summary.champion.version}"
    if finding.effect is Effect.BETTER:
        return f"The version loses to {champion}, whose test is not fair. {finding.message}"
    return (
        f"The version would beat {champion}, but that version's features can explain that. "
        f"{finding.message}"
    )


def _find_untagged_versions(context: CheckContext, summary: CheckSummary) -> Iterator[Finding]:
    """Yield a finding for each model of a champion rule whose training period is unknown.

    A few percent decide that rule, which is less than the `memorisation` guard can always detect.
    """
    if _is_champion_rule_applied(context, summary) and not context.is_monitoring:
        for role in (Role.CANDIDATE, Role.CHAMPION):
            yield from find_unknown_training_period(context, role)


def _is_champion_rule_applied(context: CheckContext, summary: CheckSummary) -> bool:
    is_compared = bool(summary.champion and summary.champion.comparison)
    return is_compared and context.spec.policy.all_required_aggregates.champion


def _get_failed_rule_ids(summary: CheckSummary) -> set[str]:
    return {check.rule_id for check in summary.checks if check.status == "failed"}
