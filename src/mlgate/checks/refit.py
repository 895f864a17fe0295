"""The `refit` guard.

A refit was trained on the test rows, so it reports the scores of the candidate, its source version.
Its own predictions must be valid, and not much worse than the candidate's.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from mlgate.aggregation.slice_aggregates import SliceAggregates
from mlgate.checks.context import CheckContext
from mlgate.checks.predictions import describe_invalid_predictions, require_no_model_error
from mlgate.checks.threshold import CheckOutcome, ThresholdComparison
from mlgate.core.arrays import compute_relative_change
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import CheckResult
from mlgate.probes.findings import Effect


def check_refit(context: CheckContext) -> Iterator[CheckOutcome]:
    """Yield a failure if the refit is unusable, and otherwise its change against the candidate."""
    refit = context.models.refit
    candidate = context.models.candidate
    if refit is None or candidate is None or not context.aggregates.is_scored:
        return
    reason: str | None
    if refit.model_spec is None:
        reason = f"A refit must take the inputs of {candidate.version_name}. {refit.difference}"
    else:
        require_no_model_error(context, Role.REFIT, subject=f"Version {refit.number}")
        reason = describe_invalid_predictions(context, Role.REFIT)
        defects = context.get_findings(Role.REFIT, Effect.DEFECT)
        reason = reason or next((finding.message for finding in defects), None)
    comparison = None if reason else context.metric_table.compare_with(Role.REFIT)
    if comparison is None:
        yield CheckResult(id="refit", status="failed", message=f"The refit is unusable. {reason}")
        return

    policy = context.spec.policy
    metric = context.spec.metrics[policy.primary_metric]
    refit_values = comparison.compute_reference_metric(metric.name)
    yield ThresholdComparison(
        id="refit",
        label=f"The refit's in-sample change in {metric.label} against {candidate.version_name}",
        values=compute_relative_change(refit_values, context.metric_table[metric.name]),
        limit=policy.refit_tolerance,
        get_undefined_reason=partial(context.metric_table.get_undefined_reason, metric.name),
        is_percentage=True,
        caption=f"its in-sample {metric.label} against {candidate.version_name}",
    )


def build_refit_context(context: CheckContext) -> CheckContext | None:
    """Return a context with the refit's error sums as the candidate's, or None if it has none."""
    aggregates = context.aggregates
    errors = aggregates.errors
    if not errors or Role.REFIT not in errors.overall.references:
        return None
    if Role.REFIT in aggregates.problems:
        return None
    refit_errors = replace(
        errors,
        overall=_select_refit_sums(errors.overall),
        slices={
            rule_index: replace(rule, aggregates=_select_refit_sums(rule.aggregates))
            for rule_index, rule in errors.slices.items()
        },
    )
    extremes = {Role.CANDIDATE: aggregates.unscored_extremes.get(Role.REFIT, {})}
    levels = {
        index: replace(
            level,
            overall=level.overall and _select_refit_sums(level.overall),
            by_group=level.by_group and _select_refit_sums(level.by_group),
        )
        for index, level in aggregates.levels.items()
    }
    aggregates = replace(aggregates, errors=refit_errors, levels=levels, unscored_extremes=extremes)
    return CheckContext(context.spec, aggregates)


def _select_refit_sums(aggregates: SliceAggregates) -> SliceAggregates:
    return SliceAggregates(candidate=aggregates.references[Role.REFIT].reference, references={})
