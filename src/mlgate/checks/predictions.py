"""The `predictions` guard: whether a model ran and returned a finite number for each row.

The champion and a refit are checked with the same functions as the candidate.
"""

from collections.abc import Iterator

from mlgate.checks.context import CheckContext
from mlgate.core.errors import GateError
from mlgate.core.forecasts import ForecastProblem
from mlgate.core.formatting import format_count
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import CheckResult
from mlgate.probes.findings import Effect


def check_predictions(context: CheckContext) -> Iterator[CheckResult]:
    """Yield whether the candidate's predictions are valid. Raise `GateError` if it did not run."""
    candidate = context.models.candidate
    if candidate:
        require_no_model_error(context, Role.CANDIDATE, subject=candidate.display_name)
    reason = describe_invalid_predictions(context, Role.CANDIDATE)
    if reason:
        yield CheckResult(id="predictions", status="failed", message=reason)
    else:
        message = (
            f"All {format_count(context.aggregates.row_counts.scored, 'prediction')} are finite."
        )
        yield CheckResult(id="predictions", status="passed", message=message)


def require_no_model_error(context: CheckContext, role: Role, *, subject: str) -> None:
    """Raise `GateError` if the model in `role` did not run. `subject` begins the message."""
    problem = context.aggregates.problems.get(role, ForecastProblem())
    if problem.is_model_exception:
        for finding in context.get_findings(role, Effect.WORSE):
            if finding.guard_id == "feature_outage":
                raise GateError(f"{finding.message} {subject} {problem.error}", finding.guard_id)
        remedy = _describe_missing_features(context, role) or " Correct the model, or its features."
        raise GateError(f"{subject} {problem.error}{remedy}")
    if problem.error:
        raise GateError(f"{subject} {problem.error}")


def describe_invalid_predictions(context: CheckContext, role: Role) -> str | None:
    """Return a failure message, or None if the model that ran in `role` gave finite numbers."""
    problem = context.aggregates.problems.get(role)
    if problem is None:
        return None
    if problem.shape_error:
        return f"The model must return one number for each row, and {problem.shape_error}."
    predictions = format_count(context.aggregates.row_counts.scored, "prediction")
    return (
        f"{problem.non_finite_count:,} of {predictions} are missing, infinite or absurdly large."
        f"{_describe_missing_features(context, role)}"
    )


def _describe_missing_features(context: CheckContext, role: Role) -> str:
    """Return a hint with a leading space if the model received null inputs, else ""."""
    features = context.aggregates.features.get(role)
    if features is None or context.spec.policy.missing_features == "exclude":
        return ""
    incomplete_views = [
        f"{view_name} in {format_count(view.incomplete.test_count, 'row')}"
        for view_name, view in features.views.items()
        if view.incomplete.test_count
    ]
    if not incomplete_views:
        return ""
    return (
        f" Features are missing from {', '.join(incomplete_views)}; if the model cannot take "
        "nulls, set evaluation.missing_features to exclude."
    )
