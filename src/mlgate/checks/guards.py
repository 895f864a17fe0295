"""The guards that apply whatever the rules say, and the list of all guards for the report.

A guard that finds the data or the test at fault raises `GateError`, and one that finds the model at
fault yields a failed result. Every other finding depends on the verdict: see `decision`.
"""

from collections.abc import Callable, Iterable, Iterator

from mlgate.checks.context import CheckContext
from mlgate.checks.holdout import check_holdout, describe_training_period
from mlgate.checks.predictions import check_predictions
from mlgate.checks.refit import check_refit
from mlgate.checks.threshold import CheckOutcome
from mlgate.core.errors import GateError
from mlgate.core.formatting import format_count, format_percent
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import CheckResult, GuardResult
from mlgate.probes.findings import Effect, Finding

type Guard = Callable[[CheckContext], Iterable[CheckOutcome] | None]


def check_labels(context: CheckContext) -> None:
    """Raise `GateError` if too many test rows have no label."""
    policy = context.spec.policy
    split = context.spec.split
    missing_count = context.aggregates.row_counts.missing_label
    row_count = context.aggregates.row_counts.test
    missing_fraction = missing_count / row_count
    exceeds_limit = missing_fraction > policy.max_missing_labels and policy.has_limits
    if missing_count == row_count or exceeds_limit:
        start, end = split.calendar.format_times(split.start, split.end)
        raise GateError(
            f"{missing_count:,} of {format_count(row_count, 'test row')} "
            f"({format_percent(missing_fraction)}) from {start} to {end} have no label, and "
            f"evaluation.max_missing_labels allows {format_percent(policy.max_missing_labels)}. "
            "Wait for the labels, or repair their source."
        )


def check_weights(context: CheckContext) -> None:
    """Raise `GateError` if every scored row has a weight of zero."""
    if context.aggregates.is_scored and not context.metric_table.sums["weight"][0]:
        raise GateError(
            f"evaluation.weight_column: {context.spec.policy.weight_column} is zero in every "
            "scored row, so there is no score. Correct the weights."
        )


def check_season(context: CheckContext) -> None:
    """Raise `GateError` if `evaluation.season` is set and the timestamps are irregular.

    Without the season, MASE has no scale, and the best baseline is too easy to beat.
    """
    season = context.spec.policy.season
    if (season or 1) > 1 and not context.spec.season:
        raise GateError(
            f"evaluation.season is {season}, but the timestamps have no regular frequency, so it "
            "cannot be used. Round them to their period, or remove the season."
        )


def check_features(context: CheckContext) -> None:
    """Raise `GateError` if a view delivered nothing new, or if every row is excluded."""
    for finding in context.get_findings(Role.CANDIDATE, Effect.NO_TEST):
        raise GateError(finding.message, finding.guard_id)
    if not context.aggregates.row_counts.scored:
        raise GateError("Every test row lacks a feature and was excluded. Check the sources.")


def check_defects(context: CheckContext) -> Iterator[CheckResult]:
    """Yield a failure for each finding that shows the candidate itself to be at fault."""
    for finding in context.get_findings(Role.CANDIDATE, Effect.DEFECT):
        yield CheckResult(id=finding.guard_id, status="failed", message=finding.message)


# Causes are checked before their effects: missing features, for example, before a resulting crash.
GUARDS: dict[str, Guard] = {
    "labels": check_labels,
    "weights": check_weights,
    "season": check_season,
    "features": check_features,
    "predictions": check_predictions,
    "holdout": check_holdout,
    "look_ahead": check_defects,
    "refit": check_refit,
}


def list_guard_results(context: CheckContext) -> list[GuardResult]:
    """Return what was tested, found, claimed and unknown in an evaluation that has a verdict."""
    counts = context.aggregates.row_counts
    test_rows = format_count(counts.test, "test row")
    message = f"{counts.test - counts.missing_label:,} of {test_rows} have a label."
    results = [GuardResult(id="labels", status="tested", message=message)]
    results += describe_training_period(context)
    for outcome in context.probe_outcomes:
        if isinstance(outcome, Finding):
            outcome = GuardResult(
                id=outcome.guard_id,
                role=outcome.role.value,
                status="finding",
                message=outcome.evidence,
            )
        results.append(outcome)
    return results
