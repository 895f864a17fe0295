"""The `holdout` guard: what a version's tag and registration time say of its training period."""

from collections.abc import Iterator

from mlgate.checks.context import CheckContext
from mlgate.core.errors import GateError
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import CheckResult, CheckStatus, GuardResult, GuardStatus
from mlgate.data.time_split import TimeSplit
from mlgate.data.train_end import TrainEnd
from mlgate.io.time_zones import resolve_local_time
from mlgate.models.spec import ModelSpec
from mlgate.probes.findings import Effect, Finding

_INTERLEAVED_MESSAGE = "The split is not by time, so no tag can show which rows it was trained on."


def check_holdout(context: CheckContext) -> Iterator[CheckResult]:
    """Yield whether the candidate's training ended before the test period.

    The test rows of a backtest and of a deployed version follow its training by construction.
    """
    candidate = context.models.candidate
    if candidate is None or context.spec.has_cutoffs or context.is_monitoring:
        return
    if context.spec.split.is_interleaved:
        yield CheckResult(id="holdout", status="not_applicable", message=_INTERLEAVED_MESSAGE)
        return
    if candidate.train_end is None:
        status, message = _evaluate_untagged_version(context, candidate)
    else:
        status, message = _evaluate_train_end(context, candidate, candidate.train_end)
    yield CheckResult(id="holdout", status=status, message=message)


def describe_training_period(context: CheckContext) -> Iterator[GuardResult]:
    """Yield what is known, and from whom, of the rows that each model was trained on."""
    split = context.spec.split
    if not context.models.candidate:
        message = "Nothing in a file shows which actuals its forecasts were made from."
        yield GuardResult(id="holdout", status="unknown", message=message)
    for role, model_spec in context.models.specs.items():
        status: GuardStatus
        if role is Role.REFIT:
            continue
        if not model_spec.is_registered:
            status = "tested"
            message = "Each window's model was fitted here, on earlier rows only."
        elif split.is_interleaved:
            status = "unknown"
            message = _INTERLEAVED_MESSAGE
        elif model_spec.train_end and model_spec.records_series:
            status = "tested"
            message = f"Its recorded series ends at or before {model_spec.train_end.text}."
        elif model_spec.train_end:
            status = "claimed"
            message = f"Its train_end tag says that training ended at {model_spec.train_end.text}."
        elif model_spec.was_registered_before(
            split.start if role is Role.CANDIDATE else split.end, split
        ):
            status = "tested"
            message = "It was registered before the rows that it is scored on."
        elif context.is_monitoring:
            status = "claimed"
            message = "It has no train_end tag, and is taken to have seen no row after its holdout."
        else:
            status = "unknown"
            message = "It has no train_end tag, so its training period is unknown."
        yield GuardResult(id="holdout", role=role.value, status=status, message=message)


def find_unknown_training_period(context: CheckContext, role: Role) -> Iterator[Finding]:
    """Yield a finding if neither a tag, a registration time nor the policy vouches for `role`."""
    model_spec = context.models.specs[role]
    is_trusted = context.spec.policy.require_train_end is False or context.spec.split.is_interleaved
    if is_trusted or model_spec.get_training_cutoff(context.spec.split) is not None:
        return
    evidence = (
        f"{model_spec.display_name} has no train_end tag, so it may have been trained on the "
        "rows that the two versions are compared on."
    )
    remedy = (
        "Tag it with the timestamp of the last row that it was really trained on: "
        f"{model_spec.format_tagging_call()}."
    )
    yield Finding("champion", role, Effect.BETTER, evidence, remedy, is_confirmed=False)


def _evaluate_untagged_version(
    context: CheckContext, candidate: ModelSpec
) -> tuple[CheckStatus, str]:
    split = context.spec.split
    require_train_end = context.spec.policy.require_train_end
    if require_train_end:
        raise GateError(
            f"{candidate.display_name} has no train_end tag, which evaluation.require_train_end "
            "demands. Tag it with its last training time, as in "
            f"{candidate.format_tagging_call()}."
        )
    if candidate.was_registered_before(split.start, split):
        [start] = split.calendar.format_times(split.start)
        return "passed", f"It was registered before the test period from {start}."
    if require_train_end is False:
        return "not_applicable", "No train_end tag, and the trainer is trusted."
    return "not_applicable", "No train_end tag, so its training period is unknown."


def _evaluate_train_end(
    context: CheckContext, candidate: ModelSpec, train_end: TrainEnd
) -> tuple[CheckStatus, str]:
    split = context.spec.split
    [start] = split.calendar.format_times(split.start)
    # A tag without a time zone can mean several instants, which are in ascending order.
    instants = train_end.resolve_instants(split.candidate_zones)
    earliest = instants[0]
    latest = instants[-1]
    if earliest < split.start <= latest:
        earliest_text, latest_text = split.calendar.format_times(earliest, latest)
        raise GateError(
            f"The train_end tag, {train_end.text}, has no time zone. It may mean {earliest_text}, "
            f"or {latest_text}, which is in the test period from {start}. Set it to a time with "
            "its offset."
        )
    if earliest < split.start:
        return "passed", f"Its train_end, {train_end.text}, is before the test from {start}."
    _require_unambiguous_test_start(train_end.text, earliest, split)
    subject = candidate.display_name if context.models.refit else "The model"
    overlap = f"{subject} was trained up to {train_end.text}, into the test period from {start}."
    remedy = "To ship a model trained on all the data, tag it refit_of a version that was not."
    return "failed", f"{overlap} {remedy}"


def _require_unambiguous_test_start(tag_text: str, train_end: int, split: TimeSplit) -> None:
    """Raise `GateError` if reading `test_start` in the labels' time zone removes the overlap."""
    test_start = split.window and split.window.test_start
    if not test_start or test_start.utcoffset():
        return
    latest_start = resolve_local_time(test_start.replace(tzinfo=None), split.candidate_zones)[-1]
    if train_end < latest_start:
        [start] = split.calendar.format_times(split.start)
        raise GateError(
            f"The train_end tag, {tag_text}, is inside the test period from {start} only because "
            "training.test_start is read as UTC. If you mean the labels' time zone, write it with "
            "its offset."
        )
