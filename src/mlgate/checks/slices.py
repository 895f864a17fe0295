"""Reducing a `ThresholdComparison` over the slices of a rule to one check result."""

from collections import Counter
from collections.abc import Set
from dataclasses import dataclass, replace

import numpy as np

from mlgate.aggregation.metric_table import MetricTable
from mlgate.checks.context import SliceScope
from mlgate.checks.threshold import ThresholdComparison
from mlgate.config.rule_groups import AggregateRule
from mlgate.config.rules import LimitSchema
from mlgate.core.arrays import FloatArray, IntArray, NameArray, to_finite_or_none
from mlgate.core.errors import GateError, format_list
from mlgate.core.formatting import format_count
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import CheckResult, CheckStatus, SliceResult, SliceScore

_MAX_REPORTED_SLICES = 50
_MAX_REPORTED_SKIPPED_SLICES = 10

# The reasons for skipping a slice. They are the keys of `not_judged` in the JSON report.
_UNDER_MIN_ROWS = "under min_rows"
_UNDER_MIN_MEAN_ACTUAL = "under min_mean_actual"
_WEIGHTLESS = "with no weight"
_UNDEFINED = "undefined"
_UNLABELLED = "with no labels"


@dataclass(frozen=True)
class _ChampionScores:
    """One metric of the champion and the candidate on the same rows, as arrays of (slices,)."""

    label: str
    is_percentage: bool
    row_counts: FloatArray
    champion_values: FloatArray
    candidate_values: FloatArray


def require_slice_values(scope: SliceScope, values: list[str], matched_values: Set[str]) -> None:
    """Raise `GateError` if one of the rule's `values` matches no test row, scored or not.

    After a release, the gate has accepted the values, and an absent one is a series that ended.
    """
    present_values = {*matched_values, *scope.unscored_row_counts}
    absent_values = [value for value in values if value not in present_values]
    if absent_values and not scope.context.is_monitoring:
        raise GateError(
            f"{_format_setting(scope)}: no test row has {format_list(absent_values)}. Correct or "
            "remove it."
        )


def check_slices(
    check_id: str, comparison: ThresholdComparison, scope: SliceScope
) -> tuple[CheckResult, SliceResult, GateError | None]:
    """Return the result of the check, its results by slice, and any error that prevents a pass.

    There is an error if no slice failed, and either none was checked or one was skipped without
    being exempt.
    """
    table = comparison.metric_table or scope.metric_table
    scope = replace(scope, metric_table=table)
    noun = "summed group" if isinstance(scope.rules, AggregateRule) else "slice"
    slice_keys = ", ".join(scope.rules.by) or "all"
    skip_reasons = _get_skip_reasons(comparison, scope)
    unscored_reasons = _get_unscored_slice_reasons(scope)
    skip_counts = Counter(str(reason) for reason in skip_reasons[skip_reasons != ""])
    skip_counts.update(unscored_reasons.values())
    skip_summary = ", ".join(f"{count:,} {reason}" for reason, count in skip_counts.items())

    # These hold slice indices, with the worst value first.
    values = comparison.values
    ranking = np.argsort(values if comparison.is_minimum else -values, kind="stable")
    checked = ranking[skip_reasons[ranking] == ""]
    skipped = ranking[(skip_reasons[ranking] != "") & ~np.isnan(values[ranking])]
    failed_count = int(comparison.is_violated[checked].sum())
    champion = _compute_champion_scores(comparison, scope)
    slice_result = SliceResult(
        check=check_id,
        by=slice_keys,
        measure=comparison.label,
        percent=comparison.is_percentage,
        judged=len(checked),
        failed=failed_count,
        not_judged=skip_counts,
        worst=_build_scores(
            checked[:_MAX_REPORTED_SLICES], comparison, table, champion, is_checked=True
        ),
        worst_not_judged=_build_scores(
            skipped[:_MAX_REPORTED_SKIPPED_SLICES], comparison, table, champion, is_checked=False
        ),
        champion_measure=champion.label if champion else None,
        champion_percent=bool(champion and champion.is_percentage),
    )

    if not failed_count:
        problem = _describe_uncheckable_slices(comparison, table, skip_reasons, unscored_reasons)
        if problem is None and not len(checked):
            problem = f"{comparison.id} checks no {noun} ({skip_summary or 'there are no rows'})."
            if scope.context.is_monitoring:
                result = CheckResult(id=check_id, status="not_applicable", message=problem)
                return result, slice_result, None
            problem += " Loosen or remove it."
        if problem:
            error = GateError(f"{_format_setting(scope)}: {problem}", check_id)
            result = CheckResult(id=check_id, status="not_applicable", message=str(error))
            return result, slice_result, error

    worst_index = checked[0]
    worst_name = table.names[worst_index]
    message = (
        f"{format_count(len(checked), noun)} by {slice_keys}, of which "
        f"{failed_count or 'none'} failed. The worst is {worst_name}: "
        f"{comparison.format_outcome(worst_index)}."
    )
    if failed_count:
        detail = f"{failed_count:,} of {len(checked):,} fail"
    else:
        detail = f"{len(checked):,} checked"
    if skip_counts:
        message += f" Not checked: {skip_summary}."
        detail += f", {skip_counts.total():,} not checked"
    detail += f"; worst: {worst_name}"
    return comparison.to_result(check_id, worst_index, message, detail), slice_result, None


def _get_skip_reasons(comparison: ThresholdComparison, scope: SliceScope) -> NameArray:
    """Return why each slice of `scope.metric_table` is skipped, or "" if it is checked."""
    rule = scope.rules
    table = scope.metric_table
    min_mean = -np.inf if rule.min_mean_actual is None else rule.min_mean_actual
    equals_min_mean = np.isclose(table.mean_actual, min_mean, rtol=1e-12, atol=0)
    compared_counts = table.row_counts if comparison.row_counts is None else comparison.row_counts
    has_few_compared_rows = (compared_counts < rule.min_rows) & rule.has_min_rows
    masks_by_reason = {
        _UNDER_MIN_ROWS: (table.row_counts < rule.min_rows) | has_few_compared_rows,
        _UNDER_MIN_MEAN_ACTUAL: (table.mean_actual < min_mean) & ~equals_min_mean,
        _WEIGHTLESS: np.isnan(comparison.values) & (table.sums.get("weight", 1) == 0),
        _UNDEFINED: np.isnan(comparison.values),
    }
    return np.select(list(masks_by_reason.values()), list(masks_by_reason), "")


def _get_unscored_slice_reasons(scope: SliceScope) -> dict[str, str]:
    """Return the skip reason of each slice that has test rows but no scored row, by name."""
    scored_names = set(scope.metric_table.names)
    return {
        name: _UNDER_MIN_ROWS if row_count < scope.rules.min_rows else _UNLABELLED
        for name, row_count in sorted(scope.unscored_row_counts.items())
        if name not in scored_names
    }


def _describe_uncheckable_slices(
    comparison: ThresholdComparison,
    table: MetricTable,
    skip_reasons: NameArray,
    unscored_reasons: dict[str, str],
) -> str | None:
    """Return an error message if a slice was skipped although the rule does not exempt it."""
    remedy = "or exempt such slices with min_rows, min_mean_actual or values"
    undefined_indices = np.flatnonzero(skip_reasons == _UNDEFINED)
    if len(undefined_indices):
        names = format_list(table.names[undefined_indices], max_items=3)
        reason = comparison.get_undefined_reason(int(undefined_indices[0]))
        return f"{comparison.id} cannot be checked for {names}: {reason}, {remedy}."
    unlabelled_names = [name for name, reason in unscored_reasons.items() if reason == _UNLABELLED]
    if unlabelled_names:
        names = format_list(unlabelled_names, max_items=3)
        return f"no row of {names} can be scored. Wait for its data, {remedy}."
    return None


def _compute_champion_scores(
    comparison: ThresholdComparison, scope: SliceScope
) -> _ChampionScores | None:
    """Return both models' values of the checked metric, or None if the champion has no scores."""
    table = scope.metric_table
    if not scope.champion_result or not scope.champion_result.comparison:
        return None
    paired = table.compare_with(Role.CHAMPION)
    if paired is None:
        return None
    schemas = {schema.id: schema for schema in scope.rules.rule_schemas}
    # `max_improvement` is a second check of the champion rule.
    schema = schemas.get(comparison.id) or schemas.get("champion")
    metric_names = schema.get_required_aggregates(scope.rules[schema.id]).metrics if schema else ()
    if not metric_names:
        return None
    metric = table.metrics[metric_names[0]]
    label = metric.label
    champion_values = paired.compute_reference_metric(metric.name)
    candidate_values = paired.compute_candidate_metric(metric.name)
    if isinstance(schema, LimitSchema) and schema.bound == "max_abs":
        label = comparison.label
        champion_values = np.abs(champion_values)
        candidate_values = np.abs(candidate_values)
    return _ChampionScores(
        label, metric.is_percentage, paired.row_counts, champion_values, candidate_values
    )


def _build_scores(
    indices: IntArray,
    comparison: ThresholdComparison,
    table: MetricTable,
    champion: _ChampionScores | None,
    *,
    is_checked: bool,
) -> list[SliceScore]:
    """Return the report's record of each slice in `indices`."""
    is_violated = comparison.is_violated
    value_row_counts = table.row_counts if comparison.row_counts is None else comparison.row_counts

    def get_status(index: int) -> CheckStatus:
        if not is_checked:
            return "not_applicable"
        return "failed" if is_violated[index] else "passed"

    return [
        SliceScore(
            name=table.names[index],
            rows=int(table.row_counts[index]),
            mean_actual=to_finite_or_none(table.mean_actual[index]),
            value=to_finite_or_none(comparison.values[index]),
            status=get_status(index),
            value_rows=int(value_row_counts[index]),
            champion_rows=int(champion.row_counts[index]) if champion else None,
            champion_value=to_finite_or_none(champion.champion_values[index]) if champion else None,
            model_value=to_finite_or_none(champion.candidate_values[index]) if champion else None,
        )
        for index in indices
    ]


def _format_setting(scope: SliceScope) -> str:
    return f"evaluation.{scope.setting} (by {','.join(scope.rules.by)})"
