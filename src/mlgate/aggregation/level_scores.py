"""Scoring the summed forecasts of each level, once the sums of all batches are merged."""

from dataclasses import replace

import numpy as np

from mlgate.aggregation.baselines import ZERO_BASELINE_NAME, Baselines
from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.group_sums import GroupSums, Summed, reject_misspelled_groups
from mlgate.aggregation.level_aggregates import LevelAggregates
from mlgate.aggregation.level_panel import LevelPanel, build_level_panel
from mlgate.aggregation.scored_rows import build_scored_rows
from mlgate.aggregation.slice_aggregates import (
    ScoredRows,
    SliceAggregates,
    Slices,
    aggregate_slices,
    list_required_statistics,
)
from mlgate.config.rule_groups import AggregateRule
from mlgate.core.arrays import FloatArray
from mlgate.core.forecasts import Forecast
from mlgate.core.roles import Baseline, Forecaster, Role
from mlgate.metrics.user_loss import UserLoss


def score_levels(aggregates: BatchAggregates, spec: EvaluationSpec) -> BatchAggregates:
    """Return `aggregates` with `levels` in place of its `group_sums`."""
    levels = {}
    if aggregates.is_scored:
        levels = {
            index: _score_level(rule, aggregates.group_sums[tuple(rule.by)], spec)
            for index, rule in enumerate(spec.levels)
        }
    return replace(aggregates, group_sums={}, levels=levels)


def _score_level(rule: AggregateRule, sums: GroupSums, spec: EvaluationSpec) -> LevelAggregates:
    reject_misspelled_groups(tuple(rule.by), sums)
    required = rule.required_aggregates
    # A user's loss may be defined for rows only, so it is computed only where a rule asks for it.
    metrics = {
        name: metric
        for name, metric in spec.metrics.items()
        if metric.applies_to_sums and (name in required.metrics or not isinstance(metric, UserLoss))
    }
    level = build_level_panel(sums, rule.period, spec)
    is_complete = level.is_complete
    incomplete_count = int(np.count_nonzero(~is_complete))
    if not is_complete.any():
        return LevelAggregates(metrics, incomplete_count)

    values = {name: values[is_complete] for name, values in level.test.values.items()}
    pairs = level.pairs.select(is_complete)
    rows = build_scored_rows(level.panel, level.history, pairs, level.spec)
    baselines = Baselines(level.history, rows.series, pairs, level.spec).forecasts
    forecasts = _adapt_baselines(
        baselines, level, rows.actual - values[Summed.ACTUAL], values[Summed.ROWS]
    )
    forecasts |= {
        role: Forecast(values[role]) for role in (Role.CANDIDATE, Role.REFIT) if role in values
    }
    rows = replace(rows, actual=values[Summed.ACTUAL], weight=values.get(Summed.WEIGHT))
    has_champion = level.has_champion[is_complete]
    statistics = list_required_statistics(metrics.values())

    def aggregate_forecasts(
        rows: ScoredRows, slices: Slices, forecasts: dict[Forecaster, Forecast]
    ) -> SliceAggregates:
        return aggregate_slices(
            rows, slices, forecasts, statistics, by_time_bucket=required.interval
        )

    def aggregate_level(slices: Slices) -> SliceAggregates:
        aggregates = aggregate_forecasts(rows, slices, forecasts)
        if not has_champion.any():
            return aggregates
        paired = aggregate_forecasts(
            replace(rows, actual=values[Summed.ACTUAL_ON_CHAMPION_ROWS]),
            replace(slices, codes=np.where(has_champion, slices.codes, -1)),
            {
                Role.CANDIDATE: Forecast(values[Summed.CANDIDATE_ON_CHAMPION_ROWS]),
                Role.CHAMPION: Forecast(values[Role.CHAMPION]),
            },
        )
        return replace(aggregates, references={**aggregates.references, **paired.references})

    return LevelAggregates(
        metrics,
        incomplete_count,
        group_count=int(np.count_nonzero(np.bincount(rows.series))),
        overall=aggregate_level(Slices.create_single(len(rows.actual))),
        by_group=aggregate_level(Slices(rows.series, level.test.axes[0])) if rule.each else None,
    )


def _adapt_baselines(
    baselines: dict[Forecaster, Forecast],
    level: LevelPanel,
    unscored_sums: FloatArray,
    row_counts: FloatArray,
) -> dict[Forecaster, Forecast]:
    """Return `baselines`, which forecast whole groups, as forecasts of their scored rows only."""
    adapted = {}
    for baseline, forecast in baselines.items():
        if level.spec.split.cross_section:  # These forecast a single row.
            forecast = Forecast(forecast.point * row_counts)
        elif baseline != Baseline(ZERO_BASELINE_NAME):
            forecast = Forecast(forecast.point - unscored_sums)
        adapted[baseline] = forecast
    return adapted
