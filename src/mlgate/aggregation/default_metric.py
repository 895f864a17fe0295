"""The metric of a `baseline` or `champion` rule that sets none.

MAE is minimized by the median, which is zero on intermittent demand. There, a forecast of zero has
a lower MAE than any useful forecast, so the rule uses RMSE, which is minimized by the mean.
"""

from dataclasses import replace

from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.metric_table import MetricTable
from mlgate.config.rule_groups import GroupedRules, Rules
from mlgate.config.rules import DEFAULT_METRIC, INTERMITTENT_METRIC


def resolve_default_metrics(spec: EvaluationSpec, aggregates: BatchAggregates) -> EvaluationSpec:
    """Return `spec` with a metric in every `baseline` and `champion` rule.

    An unset metric becomes RMSE if zero is the best baseline on MAE, either on the whole test set
    or in a slice that the rule checks. For a level of sums, only its sums count. Otherwise the
    metric becomes MAE. A resolved `spec` is unchanged.
    """
    policy = spec.policy
    if not policy.all_required_aggregates.default_metric:
        return spec
    errors = aggregates.errors if aggregates.is_scored else None
    is_zero_best_overall = errors is not None and bool(
        MetricTable(errors.overall, spec.metrics).is_zero_best(DEFAULT_METRIC)[0]
    )
    rmse_rule_keys: list[str] = []

    def resolve_rules[Group: Rules](rules: Group, key_prefix: str, is_zero_best: bool) -> Group:
        if not is_zero_best:
            return rules.fill_unset_metrics(DEFAULT_METRIC)
        rmse_rule_keys.extend(key_prefix + rule_id for rule_id in rules.rule_ids_without_metric)
        return rules.fill_unset_metrics(INTERMITTENT_METRIC)

    policy = resolve_rules(policy, "", is_zero_best_overall)
    slice_rules = []
    for rule_index, rule in enumerate(policy.slices):
        is_zero_best = is_zero_best_overall
        if errors and rule.rule_ids_without_metric and not is_zero_best:
            table = MetricTable(errors.slices[rule_index].aggregates, spec.metrics)
            is_zero_best = _is_zero_best_in_any_slice(table, rule)
        slice_rules.append(resolve_rules(rule, f"slices[{rule_index}].", is_zero_best))
    level_rules = []
    for level_index, level_rule in enumerate(policy.aggregates):
        level = aggregates.levels.get(level_index)
        sums = (level.by_group or level.overall) if level else None
        is_zero_best = sums is not None and _is_zero_best_in_any_slice(
            MetricTable(sums, spec.metrics), level_rule
        )
        level_rules.append(resolve_rules(level_rule, f"aggregates[{level_index}].", is_zero_best))
    policy = policy.model_copy(update={"slices": slice_rules, "aggregates": level_rules})
    return replace(spec, policy=policy, rmse_rule_keys=tuple(rmse_rule_keys))


def _is_zero_best_in_any_slice(table: MetricTable, rule: GroupedRules) -> bool:
    """Return whether zero is the best baseline on MAE in a slice that `rule` does not exempt."""
    is_checked = table.row_counts >= rule.min_rows
    if rule.min_mean_actual is not None:
        is_checked &= table.mean_actual >= rule.min_mean_actual
    return bool((table.is_zero_best(DEFAULT_METRIC) & is_checked).any())
