"""Resolving a `refit_of` tag. On a copy, its number refers to the model that it was set in."""

from collections.abc import Iterator

from mlgate.core.errors import GateError
from mlgate.registry.binding import Binding
from mlgate.registry.entities import ModelVersion, VersionReference, VersionTag
from mlgate.registry.proxy import Registry


def find_refit_source(registry: Registry, refit: ModelVersion) -> ModelVersion:
    """Return the version that the `refit_of` tag of `refit` names. Raise if it is unusable."""
    source = _resolve_tag(registry, refit, refit)
    if _parse_tag(refit) is None:
        problem = "is no version number"
    elif source is None or not source.is_ready:
        problem = "is missing or not READY"
    elif VersionTag.REFIT_OF in source.tags:
        problem = "is itself a refit"
    else:
        return source
    if refit.copied_from:
        reason = f"it is a copy of {refit.copied_from}, whose source version {problem}"
        raise _create_copied_tag_error(refit, reason)
    raise GateError(
        f"{_describe_tag(refit)}, which {problem}. Set it to the number of the version that was "
        "trained in the same way without the test rows."
    )


def have_common_origin(registry: Registry, first: ModelVersion, second: ModelVersion) -> bool:
    """Return whether the two versions are, or were copied from, the same version."""
    first_lineage = {version.reference for version in _iterate_lineage(registry, first)}
    return any(version.reference in first_lineage for version in _iterate_lineage(registry, second))


def _resolve_tag(
    registry: Registry, version: ModelVersion, refit: ModelVersion
) -> ModelVersion | None:
    """Return the version that the tag of `version` names. `refit` is `version` or a copy of it."""
    reference = _parse_tag(version)
    if reference is None:
        return None
    if reference.model_name:
        return registry.get_version(reference.number, reference.model_name)
    if not version.copied_from:
        binding = Binding.parse_tag(version)
        if binding and not binding.identifies(version):
            tagged_version = VersionReference(binding.version, binding.model)
            raise _create_copied_tag_error(refit, f"its tags were copied from {tagged_version}")
        return registry.get_version(reference.number, version.model_name)

    origin = _get_origin(registry, version)
    if origin is None:
        reason = f"it is a copy of {version.copied_from}, which no longer exists"
        raise _create_copied_tag_error(refit, reason)
    origin_source = _resolve_tag(registry, origin, refit)
    if _parse_tag(origin) == reference:
        return origin_source
    # One of the two tags was set after the copy. If it is the copy's, it names a copied source.
    source = registry.get_version(reference.number, version.model_name)
    if source and origin_source and have_common_origin(registry, source, origin_source):
        return source
    reason = f"it is a copy of {version.copied_from}, whose tag differs"
    raise _create_copied_tag_error(refit, reason)


def _iterate_lineage(registry: Registry, version: ModelVersion | None) -> Iterator[ModelVersion]:
    """Yield `version`, the version that it was copied from, and so on."""
    while version:
        yield version
        version = _get_origin(registry, version)


def _get_origin(registry: Registry, version: ModelVersion) -> ModelVersion | None:
    """Return the version that `version` was copied from, or None if there is none any more."""
    if not version.copied_from:
        return None
    origin = registry.get_version(version.copied_from.number, version.copied_from.model_name)
    # A model that is deleted and created again reuses its version numbers.
    is_older = origin and (origin.registered_at or 0) < (version.registered_at or 0)
    return origin if is_older else None


def _parse_tag(version: ModelVersion) -> VersionReference | None:
    return VersionReference.parse(version.tags.get(VersionTag.REFIT_OF, ""))


def _describe_tag(refit: ModelVersion) -> str:
    tag_value = refit.tags[VersionTag.REFIT_OF].strip()
    return f"The refit_of tag of version {refit.number} is {tag_value!r}"


def _create_copied_tag_error(refit: ModelVersion, reason: str) -> GateError:
    return GateError(
        f"{_describe_tag(refit)}, but {reason}. Set it to models:/NAME/NUMBER, naming the version "
        "that was trained in the same way without the test rows."
    )
