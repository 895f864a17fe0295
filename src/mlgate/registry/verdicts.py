"""Writing a verdict so that the registry is consistent at whichever step the process dies."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from mlgate.core.errors import GateError
from mlgate.registry.binding import (
    Binding,
    RecordedVerdict,
    get_own_tags,
    get_scored_version,
    get_verdict,
)
from mlgate.registry.entities import (
    HISTORY_TAGS,
    MAX_TAG_LENGTH,
    UNSET_VALUE,
    ModelVersion,
    VersionReference,
    VersionTag,
)
from mlgate.registry.proxy import Registry

_MAX_RECONCILE_ATTEMPTS = 20


@dataclass(frozen=True)
class AliasState:
    """The state of the candidate alias after a write."""

    number: int | None
    """The version that has the alias."""
    problem: str | None = None
    """A message if the alias could not be removed from a version that has no pass."""


@contextmanager
def write_verdict(
    registry: Registry,
    version: ModelVersion,
    alias: str,
    passed: bool,
    result_tags: Mapping[VersionTag, str | None],
    refit_source: ModelVersion | None = None,
) -> Iterator[AliasState]:
    """Tag `version` with `evaluated` (its verdict) and `result_tags`, and yield the alias's state.

    The verdict is bound to the tags of `version` and `refit_source`, which must be those that were
    evaluated. Any exception, including one in the body, clears the verdict. A tag whose value is
    None is removed, so that none from an earlier run remains.
    """
    number = version.number
    verdict: RecordedVerdict = "passed" if passed else "failed"
    binding = Binding.create(version, refit_source, verdict, result_tags.get(VersionTag.RUN_ID))
    tags = {key: value and value[:MAX_TAG_LENGTH] for key, value in result_tags.items()}
    tags[VersionTag.SCORED_VERSION] = _format_scored_version(version, refit_source)
    tags[VersionTag.BINDING] = binding.format_tag()
    try:
        had_alias = _get_aliased_number(registry, alias) == number
        is_alias_retained = had_alias and not registry.delete_alias(alias)
        current = _remove_verdict_tag(registry, number)
        # The binding claims every tag for this version, so a copied history is removed before it.
        own_tags = get_own_tags(current)
        _update_tags(registry, current, {key: own_tags.get(key) for key in HISTORY_TAGS})
        _update_tags(registry, current, tags)
        registry.set_tag(number, VersionTag.VERDICT, verdict)
        if passed or had_alias:
            reconcile_alias(registry, number, alias)
        _verify_tags(registry, number, tags | {VersionTag.VERDICT: verdict})
        yield _get_alias_state(
            registry, alias, number if is_alias_retained and not passed else None
        )
    except BaseException:
        with suppress(GateError):
            clear_verdict(registry, number, alias)
        raise


def revoke_passes(
    registry: Registry, affected: ModelVersion, alias: str
) -> tuple[list[int], AliasState]:
    """Clear each pass that depends on the scores of `affected`: its own, and those of its refits.

    Return the numbers of those versions in ascending order, and the state of `alias`.
    """
    references = {affected.reference}
    if affected.model_name == registry.name:
        references.add(VersionReference(affected.number))
    numbers = sorted(
        version.number
        for version in registry.list_versions()
        if get_verdict(version) == "passed"
        and references & {version.reference, get_scored_version(version)}
    )
    aliased_number = _get_aliased_number(registry, alias)
    for number in numbers:
        clear_verdict(registry, number, alias)
    if aliased_number is None or aliased_number not in numbers:
        return numbers, AliasState(aliased_number)
    reconcile_alias(registry, aliased_number, alias)
    return numbers, _get_alias_state(registry, alias, aliased_number)


def predict_alias_version(registry: Registry, number: int, alias: str, passed: bool) -> int | None:
    """Return the version with `alias` after `write_verdict`, if no other gate writes first."""
    aliased_number = _get_aliased_number(registry, alias)
    if not passed and aliased_number != number:
        return aliased_number
    return registry.find_newest_passed_version(number + 1) or (number if passed else None)


def clear_verdict(registry: Registry, number: int, alias: str) -> None:
    """Remove `alias`, if the credentials may, and then the verdict tag from version `number`."""
    if _get_aliased_number(registry, alias) == number:
        registry.delete_alias(alias)
    _remove_verdict_tag(registry, number)


def reconcile_alias(registry: Registry, min_number: int, alias: str) -> None:
    """Set `alias` to the newest passed version whose number is at least `min_number`.

    MLflow has no compare-and-set. Every gate writes its verdict before it reads the others, and
    reads them again after it sets the alias. So the last gate to set the alias has read the verdict
    of every gate that set it earlier.
    """
    for _ in range(_MAX_RECONCILE_ATTEMPTS):
        newest_number = registry.find_newest_passed_version(min_number)
        if newest_number is None or _get_aliased_number(registry, alias) == newest_number:
            return
        try:
            registry.set_alias(alias, newest_number)
        except GateError:
            if not _get_aliased_number(registry, alias):
                raise
            # Another gate created the alias at the same time.
            registry.set_alias(alias, newest_number)
    raise GateError(
        f"Alias {alias!r} was modified concurrently in {_MAX_RECONCILE_ATTEMPTS} attempts. "
        "Stop other writers and retry."
    )


def _get_aliased_number(registry: Registry, alias: str) -> int | None:
    return registry.get_registered_model().get_version_by_alias(alias)


def _get_alias_state(registry: Registry, alias: str, retaining_number: int | None) -> AliasState:
    """Read `alias`. `retaining_number` is a version from which its removal may have been denied."""
    number = _get_aliased_number(registry, alias)
    if number is None or number != retaining_number:
        return AliasState(number)
    return AliasState(
        number,
        f"The alias {alias} could not be removed from version {number}, because deleting needs the "
        "MANAGE permission on the model. `mlgate promote` refuses that version.",
    )


def _format_scored_version(version: ModelVersion, source: ModelVersion | None) -> str | None:
    if source is None:
        return None
    model_name = None if source.model_name == version.model_name else source.model_name
    return VersionReference(source.number, model_name).format_tag()[:MAX_TAG_LENGTH]


def _remove_verdict_tag(registry: Registry, number: int) -> ModelVersion:
    """Remove the verdict tag of version `number`, and return the version as it was before."""
    version = registry.get_version(number)
    if version is None:
        raise GateError(f"Version {number} was deleted during the run. Run again for the latest.")
    _update_tags(registry, version, {VersionTag.VERDICT: None})
    return version


def _update_tags(
    registry: Registry, version: ModelVersion, tags: Mapping[VersionTag, str | None]
) -> None:
    """Write the `tags` that differ from those of `version`, in order. None removes a tag."""
    for key, value in tags.items():
        if value == version.tags.get(key):
            continue
        if value is not None:
            registry.set_tag(version.number, key, value)
        elif not registry.delete_tag(version.number, key):
            registry.set_tag(version.number, key, UNSET_VALUE)


def _verify_tags(
    registry: Registry, number: int, expected_tags: Mapping[VersionTag, str | None]
) -> None:
    version = registry.get_version(number)
    if version is None or any(
        value not in (None, version.tags.get(key)) for key, value in expected_tags.items()
    ):
        raise GateError(
            f"Version {number} changed while its verdict was written. "
            "Run one gate on a version at a time."
        )
