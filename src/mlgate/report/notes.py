"""The notes of a report: caveats about the evaluation that no check reports."""

from collections.abc import Iterator

from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.checks.context import CheckContext
from mlgate.checks.verdict import CheckSummary
from mlgate.core.errors import format_list
from mlgate.core.formatting import RECORDED_ENVIRONMENT_PREFIX, format_count, format_percent
from mlgate.core.roles import Role
from mlgate.core.schemas.run_details import Provenance


def generate_notes(
    context: CheckContext, summary: CheckSummary, provenance: Provenance
) -> Iterator[str]:
    """Yield the notes, in the order in which the report shows them."""
    yield from _generate_row_notes(context)
    yield from _generate_time_notes(context)
    if context.aggregates.is_training_sample_missing:
        yield "An on-demand view fails on the training rows, so no feature was compared with them."
    if context.models.refit and context.models.candidate:
        version = context.models.candidate.version_name
        yield f"The scores are {version}'s, of which this is a refit."
    if context.aggregates.is_scored:
        yield from _generate_negative_forecast_notes(context)
        yield from _generate_zero_baseline_notes(context)
        yield from _generate_baseline_notes(context)
        yield from _generate_level_notes(context)
        yield from _generate_champion_notes(context, summary)
    yield from _generate_provenance_notes(context, provenance)


def _generate_time_notes(context: CheckContext) -> Iterator[str]:
    split = context.spec.split
    if split.overlap_row_count:
        overlap = format_count(split.overlap_row_count, "row")
        yield f"Not scored: the first {overlap} of the test period, which train_end covers."
    for role, model_spec in context.models.specs.items():
        if model_spec.clock:
            yield (
                f"The {context.get_role_name(role)} fits its training rows better on the clock of "
                f"{model_spec.clock.name} than in UTC, so it was given local time."
            )


def _generate_row_notes(context: CheckContext) -> Iterator[str]:
    aggregates = context.aggregates
    counts = aggregates.row_counts
    candidate_views = _list_views_with_gaps(aggregates, Role.CANDIDATE)
    champion_views = _list_views_with_gaps(aggregates, Role.CHAMPION)
    if counts.repeated:
        yield f"{counts.repeated:,} rows repeat a series and time: duplicates, or a missing key?"
    if counts.missing_label:
        yield f"Excluded: {format_count(counts.missing_label, 'test row')} with no label."
    if counts.pending_label:
        pending_rows = format_count(counts.pending_label, "trailing row")
        yield f"Not scored: {pending_rows} with no label yet."
    if counts.pairs_without_label:
        scored_steps = format_count(counts.pairs, "step")
        yield f"Scored {scored_steps}; {counts.pairs_without_label:,} more have no label."
    if counts.missing_features:
        outcome = f"{counts.excluded:,} excluded" if counts.excluded else "none excluded"
        affected_rows = format_count(counts.missing_features, "row")
        views = format_list(candidate_views)
        yield f"Features of {views} are missing in {affected_rows}: {outcome}."
    champion_only_views = [view for view in champion_views if view not in candidate_views]
    if champion_only_views:
        views = format_list(champion_only_views)
        name = context.get_role_name(Role.CHAMPION)
        yield f"Some of the {name}'s features, of {views}, are missing."


def _list_views_with_gaps(aggregates: BatchAggregates, role: Role) -> list[str]:
    views = aggregates.features[role].views if role in aggregates.features else {}
    return [
        name for name, view in views.items() if view.empty.test_count or view.incomplete.test_count
    ]


def _generate_negative_forecast_notes(context: CheckContext) -> Iterator[str]:
    details = context.aggregates.errors.details if context.aggregates.errors else None
    has_lower_limit = context.spec.policy["min_prediction"] is not None
    if details and details.negative_forecast_count and not details.negative_actual_count:
        percentage = format_percent(
            details.negative_forecast_count / context.aggregates.row_counts.pairs, 2
        )
        remedy = "" if has_lower_limit else " min_prediction: 0 would reject that."
        yield f"{percentage} of forecasts are negative, and no actual is.{remedy}"


def _generate_zero_baseline_notes(context: CheckContext) -> Iterator[str]:
    spec = context.spec
    is_zero_best = context.metric_table.is_zero_best("mae")[0]
    rows = "the test rows" if is_zero_best else "a slice"
    cause = f"Zero is the best baseline on MAE for {rows}, so MAE favours a forecast of zero."
    if spec.rmse_rule_keys:
        yield f"{cause} RMSE is therefore the default metric of {format_list(spec.rmse_rule_keys)}."
    elif is_zero_best and "mae" in spec.policy.all_required_aggregates.metrics:
        yield f"{cause} RMSE does not."


def _generate_baseline_notes(context: CheckContext) -> Iterator[str]:
    naive = context.metric_table.baselines.get("naive")
    if not naive:
        return
    excluded_count = int(context.metric_table.row_counts[0] - naive.row_counts[0])
    if excluded_count:
        excluded_rows = format_count(excluded_count, "row")
        yield f"Baselines exclude {excluded_rows} with no earlier actual, or at an irregular time."
    errors = context.aggregates.errors
    fallback_count = errors.fallback_counts.get("seasonal naive") if errors else None
    if fallback_count:
        remedy = " Append the training rows." if context.spec.has_row_cutoffs else ""
        fallback_rows = format_count(fallback_count, "row")
        yield (
            f"Seasonal naive falls back to naive in {fallback_rows} with no earlier season "
            f"available.{remedy}"
        )
    if context.spec.policy.horizon is None and not context.spec.has_row_cutoffs:
        yield "Baselines assume a horizon of 1 step, as none is set."


def _generate_level_notes(context: CheckContext) -> Iterator[str]:
    policy = context.spec.policy
    for index, rules in enumerate(policy.aggregates):
        incomplete_count = context.aggregates.levels[index].incomplete_count
        if incomplete_count:
            sums = format_count(incomplete_count, "sum")
            yield f"Left out of {rules.name}: {sums} of an incomplete {rules.period}."
    if policy.aggregates and (policy.outputs.levels or policy.quantile):
        yield "Quantiles do not add, so the sums are those of the point forecast."


def _generate_champion_notes(context: CheckContext, summary: CheckSummary) -> Iterator[str]:
    champion = summary.champion
    if not champion or not context.models.champion:
        return
    is_in_checks = any((champion.note or "") in check.message for check in summary.checks)
    if champion.note and champion.status in ("compared", "unscorable") and not is_in_checks:
        yield champion.note
    if context.models.champion.waiver and not champion.waiver:
        if not context.spec.policy.all_required_aggregates.champion:
            reason = "there is no champion rule"
        elif champion.comparison:
            reason = "the champion could be scored"
        else:
            reason = "there is no champion to compare with"
        yield f"--waive-champion waived nothing: {reason}."


def _generate_provenance_notes(context: CheckContext, provenance: Provenance) -> Iterator[str]:
    configured_column = provenance.policy.get("features", {}).get("timestamp_column")
    if configured_column and configured_column != provenance.timestamp_column:
        yield (
            f"The labels have no {configured_column}, so {provenance.timestamp_column} is the "
            "timestamp column."
        )
    if provenance.fast_join_declined:
        yield (
            f"Feast's slower {provenance.offline_store} store fetched the features: "
            f"{provenance.fast_join_declined}."
        )
    if provenance.saved_with:
        mismatches = (
            f"{name} {saved_version} (here: {provenance.libraries.get(name, 'none')})"
            for name, saved_version in provenance.saved_with.items()
        )
        is_spark = provenance.engine == "spark"
        spark_note = " On Spark, it runs with the cluster's packages." if is_spark else ""
        yield f"The model was saved with {format_list(mismatches)}.{spark_note}"
    for role, environment in provenance.model_environments.items():
        if environment.startswith(RECORDED_ENVIRONMENT_PREFIX):
            difference = environment.removeprefix(RECORDED_ENVIRONMENT_PREFIX).partition(" (")[0]
            name = context.get_role_name(Role(role))
            yield f"The {name} ran in its recorded environment, with {difference}."
