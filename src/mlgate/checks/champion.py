"""The comparison with the champion on the whole test set, and the conditions for it to be valid.

Reports show this result. The `champion` rule, which can fail a version, is in `rules`.
"""

from collections.abc import Iterator

import numpy as np

from mlgate.aggregation.confidence_interval import MIN_TIMESTAMPS, has_enough_timestamps
from mlgate.aggregation.metric_table import PairedComparison
from mlgate.checks.context import CheckContext
from mlgate.checks.holdout import find_unknown_training_period
from mlgate.checks.predictions import describe_invalid_predictions, require_no_model_error
from mlgate.checks.sequential import run_sequential_test
from mlgate.core.arrays import to_finite_or_none
from mlgate.core.errors import GateError
from mlgate.core.formatting import format_count, format_duration
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import ChampionResult
from mlgate.metrics.probabilistic import QuantileMetric
from mlgate.models.spec import ModelSpec
from mlgate.probes.findings import Effect

_DEFAULT_CONFIDENCE = 0.95  # This applies to the reported interval if no rule sets a confidence.


def compare_with_champion(context: CheckContext) -> ChampionResult:
    """Return the comparison with the champion, or the reason that there is none."""
    champion = context.models.champion
    policy = context.spec.policy
    assert champion
    name = context.get_role_name(Role.CHAMPION)
    if champion.number is None:
        note = f"There is no {name} yet."
        if context.is_monitoring:
            note = f"There is no {name}: no `mlgate promote` replaced a version that still exists."
        return ChampionResult(status="absent", note=note)
    if champion.is_under_test:
        subject = "This version, or its refit," if context.models.refit else "This version"
        note = f"{subject} is the champion. `mlgate monitor` judges it on later labels."
        return ChampionResult(status="under_test", version=champion.number, note=note)

    features = list(champion.model_spec.selection.references) if champion.model_spec else []
    affects_verdict = policy.all_required_aggregates.champion
    is_waivable = affects_verdict and not context.is_monitoring
    try:
        model_spec, comparison = _require_scored_champion(context)
        if is_waivable:
            _require_comparable_period(context)
        if affects_verdict:
            _require_quantile_outputs(context, comparison)
    except GateError as error:
        note = f"The {name}, version {champion.number}, cannot be scored. {error}"
        waiver = champion.waiver if affects_verdict else None
        # A feed or a tag can be repaired, so only a champion that does not run may need a waiver.
        does_not_run = champion.model_spec is None or Role.CHAMPION in context.aggregates.problems
        is_feed_at_fault = any(finding.role is Role.CHAMPION for finding in context.findings)
        if is_waivable and does_not_run and not is_feed_at_fault and not waiver:
            note += " If it cannot be repaired, --waive-champion records a reason to skip it."
        return ChampionResult(
            status="unscorable",
            version=champion.number,
            note=f"Waived ({waiver}). {note}" if waiver else note,
            waiver=waiver,
            features=features,
        )

    rule = policy["champion"]
    metric_name = policy.get_comparison_metric("champion")
    is_substitute = model_spec.is_in_other_model or model_spec.number != champion.number
    result = ChampionResult(
        status="compared",
        version=champion.number,
        through=model_spec.number if is_substitute else None,
        note=_describe_comparison(context, comparison, model_spec if is_substitute else None),
        features=features,
        comparison=comparison.to_comparison(f"{name} v{champion.number}", metric_name),
    )
    if context.is_monitoring:
        return result.model_copy(update={"sequential": run_sequential_test(context, metric_name)})
    confidence = (rule and rule.confidence) or _DEFAULT_CONFIDENCE
    [lower], [upper] = comparison.compute_interval(metric_name, confidence)
    bounds = {"lower": to_finite_or_none(lower), "upper": to_finite_or_none(upper)}
    return result.model_copy(update=bounds | {"confidence": confidence})


def _describe_comparison(
    context: CheckContext, comparison: PairedComparison, substitute: ModelSpec | None
) -> str | None:
    """Return a note if another version was scored for the champion, or only on some rows."""
    notes = []
    if substitute:
        reason = "is a refit that was trained on these rows"
        notes.append(f"The champion {reason}, so {substitute.version_name} is compared instead.")
    if substitute or context.models.refit:
        notes += _describe_training_difference(context)
    compared_count = comparison.row_counts[0]
    row_count = context.metric_table.row_counts[0]
    if compared_count < row_count:
        inputs = "features or steps" if context.spec.policy.outputs.steps else "features"
        notes.append(
            f"The {context.get_role_name(Role.CHAMPION)} is compared on {compared_count:,.0f} of "
            f"{row_count:,.0f} rows: "
            f"it was trained on the others, or lacks their {inputs}."
        )
    return " ".join(notes) or None


def _describe_training_difference(context: CheckContext) -> Iterator[str]:
    """Yield by how much the two scored versions' `train_end` tags differ, if they do."""
    split = context.spec.split
    cutoffs = {
        model_spec.version_name: model_spec.get_training_cutoff(split) or 0
        for role, model_spec in context.models.specs.items()
        if role is not Role.REFIT and model_spec.train_end
    }
    if len(set(cutoffs.values())) == 2:
        earlier, later = sorted(cutoffs, key=cutoffs.__getitem__)
        duration = format_duration((cutoffs[later] - cutoffs[earlier]) / 1e9)
        yield f"The training data of {later} ends {duration} after that of {earlier}."


def _require_scored_champion(context: CheckContext) -> tuple[ModelSpec, PairedComparison]:
    """Return the champion's spec and comparison. Raise `GateError` if it has no valid scores."""
    champion = context.models.champion
    assert champion
    if champion.model_spec is None:
        raise GateError(str(champion.problem))
    for finding in context.get_findings(Role.CHAMPION, Effect.NO_TEST):
        raise GateError(finding.message)
    require_no_model_error(context, Role.CHAMPION, subject="It")
    reason = describe_invalid_predictions(context, Role.CHAMPION)
    if reason:
        raise GateError(reason)
    comparison = context.metric_table.compare_with(Role.CHAMPION)
    if comparison is None:
        split = context.spec.split
        [end] = split.calendar.format_times(split.end)
        raise GateError(f"Its train_end leaves no test row unseen: the test period ends at {end}.")
    return champion.model_spec, comparison


def _require_comparable_period(context: CheckContext) -> None:
    """Raise `GateError` if the champion lacks a required tag, or saw nearly all test rows."""
    if context.spec.policy.require_train_end:
        for finding in find_unknown_training_period(context, Role.CHAMPION):
            raise GateError(finding.message)
    features = context.aggregates.features
    if Role.CHAMPION in features:
        compared_count = len(features[Role.CHAMPION].last_times)
        test_count = len(features[Role.CANDIDATE].last_times)
        if not has_enough_timestamps(compared_count, test_count):
            raise GateError(
                f"It was trained on all but {format_count(compared_count, 'test timestamp')}, and "
                f"a comparison takes {MIN_TIMESTAMPS}, or half of the test period's. Wait for more "
                "labels."
            )


def _require_quantile_outputs(context: CheckContext, comparison: PairedComparison) -> None:
    """Raise `GateError` if a champion rule uses a quantile metric that only the candidate has."""
    policy = context.spec.policy
    for rules in (policy, *policy.slices):
        rule = rules["champion"]
        if not rule or not isinstance(context.spec.metrics[rule.metric], QuantileMetric):
            continue
        champion_value = comparison.compute_reference_metric(rule.metric)[0]
        if np.isnan(champion_value) and not np.isnan(context.metric_table[rule.metric][0]):
            raise GateError(
                "It does not give the columns of evaluation.outputs.quantiles, so it has no "
                f"{rule.metric}. Compare on a metric that both give, such as mae."
            )
