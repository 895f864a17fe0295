"""Changing the champion alias: promotion to a passed version, and rollback to an earlier one."""

import getpass
import os
from datetime import UTC, datetime
from typing import Literal

from mlgate.config.settings import Config
from mlgate.core.errors import GateError, Refused
from mlgate.core.redaction import redact
from mlgate.registry.alias_change import MAX_REASON_LENGTH, AliasChange
from mlgate.registry.binding import (
    describe_invalid_verdict,
    get_evaluation_time,
    get_own_tags,
    get_scored_version,
    get_verdict,
    has_changed_source,
)
from mlgate.registry.entities import ModelVersion, RegisteredModel, VersionTag
from mlgate.registry.proxy import Registry

# A change is recorded in this tag of the registered model before it starts and until it completes.
# Otherwise, repeating an interrupted rollback would roll back twice.
_PENDING_CHANGE_TAG = "mlgate_move"
_MAX_PREDECESSOR_COUNT = 25
_MAX_ACTOR_LENGTH = 80


def promote(
    registry: Registry,
    config: Config,
    name: int | str | None,
    allow_rolled_back: bool,
    reason: str | None = None,
) -> AliasChange:
    """Set the champion alias to the version `name`, a number or an alias, or else to the candidate.

    Raise `Refused` if it may not be promoted.
    """
    settings = config.mlflow
    model = registry.get_registered_model()
    champion_number = model.get_version_by_alias(settings.champion_alias)
    if name in (settings.candidate_alias, f"@{settings.candidate_alias}"):
        name = None
    number = model.get_version_by_alias(settings.candidate_alias)
    if name is not None:
        number = model.resolve_version(name)
    if number is None:
        raise Refused(
            f"No version holds {settings.candidate_alias}. "
            "Run `mlgate evaluate`, with no --dry-run."
        )
    resumed_change = _resume_pending_change(registry, model, champion_number)
    version = registry.get_version(number)
    if version is None:
        raise GateError(f"{registry.name} has no version {number}. See `mlgate status`.")
    _require_promotable(version, champion_number, config, allow_rolled_back=allow_rolled_back)
    change = _create_change("promote", version, champion_number, reason)
    if number == champion_number:
        return resumed_change or change.model_copy(update={"reason": None})
    _require_gain_over_zero(registry, version, config)
    _require_unchanged_source(registry, version)
    if name is None:
        _require_latest_data(registry, version, config)
    champion = registry.get_version(champion_number) if champion_number else None
    predecessors = [
        predecessor
        for predecessor in (champion_number, *_get_predecessors(champion))
        if predecessor not in (None, number)
    ]
    _begin_change(registry, change)
    run_id = version.tags.get(VersionTag.RUN_ID)
    if run_id:  # That run records which features the new champion takes.
        registry.set_tag(number, VersionTag.PROMOTED_RUN, run_id)
    if predecessors:
        tag_value = ",".join(map(str, predecessors[:_MAX_PREDECESSOR_COUNT]))
        registry.set_tag(number, VersionTag.PREDECESSORS, tag_value)
    return _apply_change(registry, change, settings.champion_alias)


def rollback(registry: Registry, alias: str, reason: str | None = None) -> AliasChange:
    """Set `alias` to the champion's latest predecessor. Raise `Refused` if there is none.

    Predecessors that were deleted or rolled back are skipped.
    """
    model = registry.get_registered_model()
    champion_number = model.get_version_by_alias(alias)
    if champion_number is None:
        raise Refused(f"No version holds {alias}, so there is nothing to roll back.")
    resumed_change = _resume_pending_change(registry, model, champion_number)
    if resumed_change and resumed_change.action == "rollback":
        return resumed_change
    target = find_rollback_target(registry, registry.get_version(champion_number))
    if target is None:
        raise Refused(
            f"Version {champion_number} has no earlier champion to return to. "
            "Choose a passed version with `mlgate promote --version N`."
        )
    change = _create_change("rollback", target, champion_number, reason)
    _begin_change(registry, change)
    return _apply_change(registry, change, alias)


def roll_back_on_evidence(
    registry: Registry, alias: str, numbers: tuple[int, int], reason: str, labels_end: datetime
) -> AliasChange | None:
    """Move `alias` from the first of `numbers` to the second, because of labels to `labels_end`.

    Return None, and change nothing, if they are no longer the champion and its predecessor.
    """
    champion_number, target_number = numbers
    if registry.get_registered_model().get_version_by_alias(alias) != champion_number:
        return None
    target = find_rollback_target(registry, registry.get_version(champion_number))
    if target is None or target.number != target_number:
        return None
    change = _create_change("rollback", target, champion_number, reason[:MAX_REASON_LENGTH])
    change = change.model_copy(update={"labels_end": labels_end})
    _begin_change(registry, change)
    return _apply_change(registry, change, alias)


def find_rollback_target(registry: Registry, champion: ModelVersion | None) -> ModelVersion | None:
    """Return the latest predecessor of `champion` that was neither deleted nor rolled back."""
    predecessors = filter(None, map(registry.get_version, _get_predecessors(champion)))
    return next((version for version in predecessors if not is_rolled_back(version)), None)


def find_evidence_end(registry: Registry, alias: str, *, may_write: bool) -> datetime | None:
    """Return the time of the last label that any rollback was based on, or None if none was.

    That includes an interrupted rollback that has moved `alias`. With `may_write`, it is finished.
    """
    model = registry.get_registered_model()
    pending_change = _find_pending_change(model, model.get_version_by_alias(alias))
    if pending_change and may_write:
        _finish_change(registry, pending_change)
    rollbacks = (
        AliasChange.parse_tag(get_own_tags(version).get(VersionTag.ROLLED_BACK))
        for version in registry.list_versions()
    )
    changes = filter(None, [pending_change, *rollbacks])
    return max((change.labels_end for change in changes if change.labels_end), default=None)


def is_rolled_back(version: ModelVersion) -> bool:
    """Return whether the latest alias change of `version` was a rollback from it."""
    tags = get_own_tags(version)
    last_rollback = AliasChange.parse_tag(tags.get(VersionTag.ROLLED_BACK))
    last_promotion = AliasChange.parse_tag(tags.get(VersionTag.PROMOTED))
    if last_rollback is None:
        return False
    return last_promotion is None or last_promotion.at <= last_rollback.at


def _require_gain_over_zero(registry: Registry, version: ModelVersion, config: Config) -> None:
    """Raise `Refused` if `version` passed before zero was a baseline, and has no lower MAE."""
    if not config.evaluation.all_required_aggregates.baseline_forecasts:
        return
    if version.tags.get(VersionTag.POLICY_DIGEST) not in config.digests_before_zero_baseline:
        return
    # WAPE is the version's MAE divided by the MAE of a forecast of zero.
    run = registry.get_run(version.tags.get(VersionTag.RUN_ID))
    wape = run.metrics.get("wape") if run else None
    if wape is not None and round(wape, 9) >= 1:
        raise Refused(
            f"Version {version.number} passed before zero was a baseline, and its MAE is no lower "
            f"than that of a forecast of zero. Run `mlgate evaluate --version {version.number}`."
        )


def _require_promotable(
    version: ModelVersion, champion_number: int | None, config: Config, *, allow_rolled_back: bool
) -> None:
    tags = get_own_tags(version)
    number = version.number
    remedy = _format_evaluation_remedy(version)
    verdict = get_verdict(version)
    problem = describe_invalid_verdict(version)
    if verdict is None:
        raise Refused(f"{problem or f'Version {number} has no verdict.'} {remedy}")
    if verdict == "failed":
        reason = tags.get(VersionTag.REASON, "no reason was recorded")
        raise Refused(f"Version {number} failed the gate: {reason}")
    if tags.get(VersionTag.POLICY_DIGEST) not in config.accepted_digests:
        raise Refused(f"Version {number} passed, but not under the policy now configured. {remedy}")
    if number == champion_number:
        return
    if problem:
        raise Refused(f"{problem} {remedy}")
    if is_rolled_back(version) and not allow_rolled_back:
        raise Refused(f"Version {number} was rolled back. To promote it again, add --again.")
    if not config.evaluation.all_required_aggregates.champion:
        return
    if tags.get(VersionTag.CHAMPION_VERSION) != str(champion_number or "none"):
        current_champion = f"version {champion_number}" if champion_number else "no version"
        raise Refused(
            f"The champion has changed, to {current_champion}, since version {number} passed. "
            f"{remedy}"
        )


def _require_unchanged_source(registry: Registry, version: ModelVersion) -> None:
    """Raise `Refused` if `version` is a refit whose source has another `train_end` by now."""
    reference = get_scored_version(version)
    source = registry.get_version(reference.number, reference.model_name) if reference else None
    if source and has_changed_source(version, source):
        raise Refused(
            f"The train_end tag of {reference} has changed since its refit, version "
            f"{version.number}, passed. {_format_evaluation_remedy(version)}"
        )


def _require_latest_data(registry: Registry, version: ModelVersion, config: Config) -> None:
    """Raise `Refused` if a newer version has failed since `version` passed, on other test rows."""
    accepted_digests = config.accepted_digests
    for newer in registry.list_versions(version.number + 1):
        if (
            get_verdict(newer) == "failed"
            and get_evaluation_time(newer) >= get_evaluation_time(version)
            and newer.tags.get(VersionTag.POLICY_DIGEST) in accepted_digests
            and newer.tags.get(VersionTag.DATA_DIGEST) != version.tags.get(VersionTag.DATA_DIGEST)
        ):
            raise Refused(
                f"Version {version.number} passed, but version {newer.number} has since failed "
                f"on other test rows. {_format_evaluation_remedy(version)}"
            )


def _format_evaluation_remedy(version: ModelVersion) -> str:
    return f"Run `mlgate evaluate --version {version.number}`."


def _begin_change(registry: Registry, change: AliasChange) -> None:
    """Record `change` as pending. Its reason applies only once the change itself is recorded."""
    number = change.champion if change.action == "promote" else change.previous
    version = registry.get_version(number) if change.reason and number else None
    if version:
        old_value = get_own_tags(version).get(VersionTag.MOVE_REASONS, "")
        registry.set_tag(
            version.number, VersionTag.MOVE_REASONS, change.format_reasons_tag(old_value)
        )
    registry.set_model_tag(_PENDING_CHANGE_TAG, change.format_tag())


def _apply_change(registry: Registry, change: AliasChange, alias: str) -> AliasChange:
    registry.set_alias(alias, change.champion)
    aliased_number = registry.get_registered_model().get_version_by_alias(alias)
    if aliased_number != change.champion:
        raise GateError(
            f"Alias {alias!r} was concurrently set to version {aliased_number}. "
            "See `mlgate status`."
        )
    return _finish_change(registry, change)


def _resume_pending_change(
    registry: Registry, model: RegisteredModel, champion_number: int | None
) -> AliasChange | None:
    """Finish and return a change that was interrupted after it set the alias, if there is one.

    A change that was interrupted before it set the alias is ignored.
    """
    change = _find_pending_change(model, champion_number)
    return _finish_change(registry, change) if change else None


def _find_pending_change(model: RegisteredModel, champion_number: int | None) -> AliasChange | None:
    change = AliasChange.parse_tag(model.tags.get(_PENDING_CHANGE_TAG))
    return change if change and change.champion == champion_number else None


def _finish_change(registry: Registry, change: AliasChange) -> AliasChange:
    if change.action == "promote":
        registry.set_tag(change.champion, VersionTag.PROMOTED, change.format_tag())
    elif change.previous and registry.get_version(change.previous):
        registry.set_tag(change.previous, VersionTag.ROLLED_BACK, change.format_tag())
    registry.delete_model_tag(_PENDING_CHANGE_TAG)
    return change


def _get_predecessors(version: ModelVersion | None) -> list[int]:
    """Return the numbers of the champions before `version`, the latest first."""
    tag_value = get_own_tags(version).get(VersionTag.PREDECESSORS, "") if version else ""
    return [int(part) for part in tag_value.split(",") if part.isdigit()]


def _create_change(
    action: Literal["promote", "rollback"],
    target: ModelVersion,
    previous_number: int | None,
    reason: str | None,
) -> AliasChange:
    reason = " ".join(redact(reason or "").split())
    if len(reason) > MAX_REASON_LENGTH:
        raise GateError(
            f"--reason has {len(reason):,} characters, and the limit is {MAX_REASON_LENGTH}. "
            "Shorten it."
        )
    return AliasChange(
        action=action,
        champion=target.number,
        passed=get_verdict(target) == "passed",
        previous=previous_number,
        by=_get_actor_name(),
        at=datetime.now(UTC),
        reason=reason or None,
    )


def _get_actor_name() -> str:
    for variable in ("MLGATE_ACTOR", "GITHUB_ACTOR", "GITLAB_USER_LOGIN"):
        name = os.environ.get(variable)
        if name:
            return name[:_MAX_ACTOR_LENGTH]
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A container may run as a user with no name.
        return "unknown"
