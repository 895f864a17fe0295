"""The report's scores for each level of sums."""

from mlgate.aggregation.level_aggregates import LevelAggregates
from mlgate.aggregation.metric_table import MetricTable
from mlgate.checks.context import CheckContext
from mlgate.config.rule_groups import AggregateRule
from mlgate.config.rules import DEFAULT_METRIC
from mlgate.core.roles import Role
from mlgate.core.schemas.scores import Comparison, LevelScore
from mlgate.report.score_summary import sort_comparisons


def build_level_scores(context: CheckContext, champion: Comparison | None) -> list[LevelScore]:
    """Return the score of each level. `champion` is the comparison on the rows, if there is one."""
    spec = context.spec
    levels = spec.levels if context.aggregates.row_counts.series > 1 else spec.policy.aggregates
    return [
        _build_level_score(rules, context.aggregates.levels[index], champion)
        for index, rules in enumerate(levels)
    ]


def _build_level_score(
    rules: AggregateRule, level: LevelAggregates, champion: Comparison | None
) -> LevelScore:
    score = LevelScore(
        name=rules.name,
        by=rules.by,
        period=rules.period,
        groups=level.group_count,
        rows=0,
        incomplete=level.incomplete_count,
        metrics={},
    )
    if level.overall is None:
        return score
    table = MetricTable(level.overall, level.metrics)
    baseline_metric, champion_metric = (
        rules[rule_id].metric if rules[rule_id] else DEFAULT_METRIC
        for rule_id in ("baseline", "champion")
    )
    baselines = sort_comparisons(
        comparison.to_comparison(name, baseline_metric)
        for name, comparison in table.select_reported_baselines(baseline_metric).items()
    )
    paired = table.compare_with(Role.CHAMPION)
    return score.model_copy(
        update={
            "rows": int(table.row_counts[0]),
            "metrics": table.get_overall_metrics(),
            "baselines": baselines,
            "champion": paired
            and champion
            and paired.to_comparison(champion.name, champion_metric),
        }
    )
