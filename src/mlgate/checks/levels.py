"""Applying the rules of `evaluation.aggregates` to the sums of their level."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mlgate.aggregation.metric_table import MetricTable
from mlgate.checks.context import CheckContext, RuleScope, SliceScope
from mlgate.checks.threshold import CheckOutcome, ThresholdComparison
from mlgate.config.rule_groups import AggregateRule
from mlgate.core.schemas.checks import ChampionResult, CheckResult


def create_level_scope(
    context: CheckContext, index: int, champion: ChampionResult | None
) -> RuleScope | None:
    """Return the scope of the level at `index`, or None if it has no complete sum."""
    rules = context.spec.policy.aggregates[index]
    level = context.aggregates.levels[index]
    if level.by_group:
        table = MetricTable(level.by_group, level.metrics)
        return SliceScope(context, rules, table, champion, None, f"aggregates[{index}]")
    if level.overall:
        return RuleScope(context, rules, MetricTable(level.overall, level.metrics), champion, None)
    return None


def list_unchecked_rules(context: CheckContext, rules: AggregateRule) -> Iterator[CheckOutcome]:
    """Yield the outcomes of a level with no complete sum: no verdict, except in a moving window."""
    reason = f"the test period has no complete {rules.period}; lengthen it, or shorten period"
    for schema in rules.rule_schemas:
        if context.is_monitoring:
            message = f"The window has no complete {rules.period}."
            yield CheckResult(id=schema.id, status="not_applicable", message=message)
        else:
            values = np.array([np.nan])
            yield ThresholdComparison(schema.id, "", values, 0, lambda _: reason)


def rename_outcome(outcome: CheckOutcome, check_id: str, rules: AggregateRule) -> CheckOutcome:
    """Return `outcome` under `check_id`, with a message that names the level."""
    if isinstance(outcome, CheckResult):
        return outcome.model_copy(update={"id": check_id})
    return replace(outcome, id=check_id, label=f"{outcome.label} for {rules.description}")
