"""Running every check on a `CheckContext`, and deriving the verdict.

`run_checks` has three outcomes:

- If the test is invalid, or a rule cannot be evaluated, it raises `GateError`: there is no verdict.
  A guard's error is dropped if an earlier guard failed, and an undefined metric if any check did.
- Otherwise, if any check fails, the verdict is `failed`.
- Otherwise the verdict is `passed`, or `not_judged` for unregistered forecasts without any limit.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from mlgate.aggregation.metric_table import MetricTable
from mlgate.checks.champion import compare_with_champion
from mlgate.checks.context import CheckContext, RuleScope, SliceScope
from mlgate.checks.guards import GUARDS
from mlgate.checks.levels import create_level_scope, list_unchecked_rules, rename_outcome
from mlgate.checks.refit import build_refit_context
from mlgate.checks.rules import check_rule
from mlgate.checks.slices import check_slices, require_slice_values
from mlgate.checks.threshold import CheckOutcome
from mlgate.core.errors import GateError, format_list
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import ChampionResult, CheckResult, SliceResult, Verdict

# A constant forecast can satisfy these rules, so they do not measure accuracy.
_NON_ACCURACY_RULE_IDS = {
    "min_prediction",
    "max_prediction",
    "max_abs_bias",
    "max_width",
    "max_coverage",
}


@dataclass(frozen=True)
class CheckSummary:
    """The verdict, with the result of every check."""

    verdict: Verdict
    checks: list[CheckResult]
    slices: list[SliceResult]
    champion: ChampionResult | None
    """None if there is no registry, or the candidate has no scores."""


def run_checks(context: CheckContext) -> CheckSummary:
    """Run the guards and then the policy's rules. Raise `GateError` if there can be no verdict."""
    guards = _run_guards(context)
    champion = None
    rules = _CheckResults()
    refit_limits = _CheckResults()
    if context.aggregates.is_scored:  # Otherwise the `predictions` guard has failed.
        champion = compare_with_champion(context) if context.models.champion else None
        rules = _run_rules(context, champion)
        refit_limits = _check_refit_limits(context)

    verdict: Verdict
    deferred_errors = rules.deferred_errors + refit_limits.deferred_errors
    candidate = context.models.candidate
    if rules.failures or guards.failures or refit_limits.failures:
        verdict = "failed"
    elif deferred_errors:
        raise deferred_errors[0]
    elif context.is_monitoring:
        verdict = "passed"  # `health` decides whether enough was checked.
    elif (candidate and candidate.is_registered) or _get_evaluated_rule_ids(rules.checks):
        check_accuracy(rules.checks)
        verdict = "passed"
    else:
        verdict = "not_judged"
    checks = [*rules.checks, *guards.checks, *refit_limits.checks]
    return CheckSummary(verdict, checks, rules.slices, champion)


def check_accuracy(rule_results: list[CheckResult]) -> None:
    """Raise `GateError` unless at least one of `rule_results` measures the model's accuracy."""
    if not has_accuracy_check(rule_results):
        raise GateError(
            "No rule checked the model's accuracy: the policy has only "
            f"{format_list(result.id for result in rule_results)}. {rule_results[-1].message} "
            "Add a limit such as max_mae, or a baseline rule.",
            check="accuracy",
        )


def has_accuracy_check(results: list[CheckResult]) -> bool:
    """Return whether one of `results` compared a measure of accuracy with a limit."""
    rule_ids = _get_evaluated_rule_ids(results)
    if "max_width" not in rule_ids:  # An interval that is wide enough has any coverage.
        rule_ids.discard("min_coverage")
    return bool(rule_ids - _NON_ACCURACY_RULE_IDS)


def _get_evaluated_rule_ids(rule_results: list[CheckResult]) -> set[str]:
    """Return the ids, without slice suffixes, of the rules that compared a value with a limit."""
    return {result.rule_id for result in rule_results if result.limit is not None}


@dataclass
class _CheckResults:
    """The accumulated results of a group of checks."""

    checks: list[CheckResult] = field(default_factory=list)
    slices: list[SliceResult] = field(default_factory=list)
    deferred_errors: list[GateError] = field(default_factory=list)
    """Errors that withhold the verdict, unless another check has failed."""
    _id_counts: Counter[str] = field(default_factory=Counter)

    def create_id(self, rule_id: str, scope_name: str) -> str:
        """Return an id like `max_mae[store]`, or `max_mae[store]#2` if that is taken."""
        check_id = f"{rule_id}[{scope_name}]"
        self._id_counts[check_id] += 1
        count = self._id_counts[check_id]
        return check_id if count == 1 else f"{check_id}#{count}"

    @property
    def failures(self) -> list[CheckResult]:
        return [check for check in self.checks if check.status == "failed"]

    def add_overall_outcome(self, outcome: CheckOutcome) -> None:
        """Record the outcome of a check on the whole test set, which is slice 0."""
        if isinstance(outcome, CheckResult):
            self.checks.append(outcome)
        elif np.isnan(outcome.values[0]):
            reason = outcome.get_undefined_reason(0)
            message = f"evaluation.{outcome.id} cannot be checked: {reason}."
            self.deferred_errors.append(GateError(message, outcome.id))
            self.checks.append(CheckResult(id=outcome.id, status="not_applicable", message=message))
        else:
            message = f"{outcome.format_outcome(0)}."
            self.checks.append(outcome.to_result(outcome.id, 0, message, outcome.caption))

    def add_slice_outcome(self, check_id: str, outcome: CheckOutcome, scope: SliceScope) -> None:
        """Record the outcome of a check on the slices of `scope`, under `check_id`."""
        if isinstance(outcome, CheckResult):
            self.checks.append(outcome.model_copy(update={"id": check_id}))
            return
        result, slice_result, error = check_slices(check_id, outcome, scope)
        self.checks.append(result)
        self.slices.append(slice_result)
        if error:
            self.deferred_errors.append(error)


def _run_guards(context: CheckContext) -> _CheckResults:
    """Run `GUARDS` in order. An error is raised unless an earlier guard has failed the model."""
    results = _CheckResults()
    for guard_id, guard in GUARDS.items():
        guard_results = _CheckResults()
        try:
            with _attribute_errors_to(guard_id):
                for outcome in guard(context) or ():
                    guard_results.add_overall_outcome(outcome)
            if guard_results.deferred_errors:
                raise guard_results.deferred_errors[0]
        except GateError:
            if not results.failures:  # A failure stands whether or not the test is valid.
                raise
        else:
            results.checks += guard_results.checks
    return results


def _run_rules(
    context: CheckContext, champion: ChampionResult | None, *, limits_only: bool = False
) -> _CheckResults:
    """Run the policy's top-level rules, and then those of its slices and of its levels of sums."""
    policy = context.spec.policy
    errors = context.aggregates.errors
    assert errors
    extremes = context.aggregates.unscored_extremes.get(Role.CANDIDATE, {})
    results = _CheckResults()

    overall_scope = RuleScope(context, policy, context.metric_table, champion, extremes.get(None))
    for outcome in _run_scope(overall_scope, limits_only=limits_only):
        results.add_overall_outcome(outcome)

    for index, rules in enumerate(policy.slices):
        rule_aggregates = errors.slices[index]
        scope = SliceScope(
            context,
            rules,
            MetricTable(rule_aggregates.aggregates, context.spec.metrics),
            champion,
            extremes.get(index),
            f"slices[{index}]",
            context.aggregates.unscored_slices.get(index, {}),
        )
        require_slice_values(scope, rules.values or [], rule_aggregates.matched_values)
        for outcome in _run_scope(scope, limits_only=limits_only):
            check_id = results.create_id(outcome.id, ",".join(rules.by))
            results.add_slice_outcome(check_id, outcome, scope)

    for index, level_rules in enumerate(policy.aggregates):
        level_scope = create_level_scope(context, index, champion)
        if level_scope:
            outcomes = _run_scope(level_scope, limits_only=limits_only)
        else:
            outcomes = list_unchecked_rules(context, level_rules)
        for outcome in outcomes:
            check_id = results.create_id(outcome.id, level_rules.name)
            if isinstance(level_scope, SliceScope):
                results.add_slice_outcome(check_id, outcome, level_scope)
            else:
                results.add_overall_outcome(rename_outcome(outcome, check_id, level_rules))
    return results


def _run_scope(scope: RuleScope, *, limits_only: bool) -> Iterator[CheckOutcome]:
    """Yield the outcomes of the rules that are set in `scope`."""
    schemas = scope.rules.limit_schemas if limits_only else scope.rules.rule_schemas
    for schema in schemas:
        with _attribute_errors_to(schema.id):
            yield from check_rule(schema, scope)


def _check_refit_limits(context: CheckContext) -> _CheckResults:
    """Apply the limits to the refit. They give one result, as in-sample scores are not listed."""
    refit_context = build_refit_context(context)
    if refit_context is None:
        return _CheckResults()
    results = _run_rules(refit_context, None, limits_only=True)
    if results.failures:
        failure = results.failures[0]
        message = f"The refit itself violates {failure.id}. {failure.message}"
        return _CheckResults([CheckResult(id="refit_limits", status="failed", message=message)])
    if results.deferred_errors or not results.checks:
        return _CheckResults(deferred_errors=results.deferred_errors)
    message = "The refit meets every limit."
    return _CheckResults([CheckResult(id="refit_limits", status="passed", message=message)])


@contextmanager
def _attribute_errors_to(check_id: str) -> Iterator[None]:
    """Set `check` to `check_id` on a `GateError` that the block raises without one."""
    try:
        yield
    except GateError as error:
        error.check = error.check or check_id
        raise
