"""The differences between a version and the champion, redacted and bounded in size."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from mlgate.core.redaction import redact, redact_parameter
from mlgate.core.schemas.changes import ChampionChanges, ChangeSubject, ParameterSource, ValueChange
from mlgate.features.selection import to_column_name
from mlgate.models.saved_model import SavedModel
from mlgate.models.spec import ModelSpec

MAX_ENTRIES = 50
MAX_TEXT_LENGTH = 120
_CONTEXT_LENGTH = 20  # The characters that are kept before the first difference in a long value.


@dataclass(frozen=True)
class VersionDescription:
    """The properties of a version that are compared."""

    number: int
    features: Sequence[str] | None
    """None if they could not be resolved."""
    train_end: str | None
    libraries: Mapping[str, str]


@dataclass(frozen=True)
class ParameterPair:
    """The parameters of both versions from one `source`, or the `problem` that prevents that."""

    source: ParameterSource | None = None
    champion: Mapping[str, str] = field(default_factory=dict, repr=False)
    model: Mapping[str, str] = field(default_factory=dict, repr=False)
    problem: str | None = None


def list_input_features(model_spec: ModelSpec) -> list[str]:
    """Return the model's inputs: a reference for a feature, and a column name for any other.

    Features that are retrieved but that the model does not take are omitted.
    """
    references = {to_column_name(name): name for name in model_spec.selection.references}
    return [references.get(column, column) for column in model_spec.inputs.values()]


def list_libraries(saved_model: SavedModel) -> dict[str, str]:
    """Return the version of Python and of each requirement, with the model's own library first."""
    file = saved_model.requirements_file
    versions = {name: file.urls.get(name, "unpinned") for name in file.names - file.pins.keys()}
    versions |= saved_model.requirements
    names = sorted(versions, key=lambda name: (name not in saved_model.model_libraries, name))
    return {"python": saved_model.python_version} | {name: versions[name] for name in names}


def compare_versions(
    champion: VersionDescription, model: VersionDescription, parameters: ParameterPair
) -> ChampionChanges:
    """Return the changes from `champion` to `model`, with at most `MAX_ENTRIES` in each list."""
    unknown: dict[ChangeSubject, str] = {}
    omitted: dict[str, int] = {}

    def limit_names(field_name: str, names: list[str]) -> list[str]:
        if len(names) > MAX_ENTRIES:
            omitted[field_name] = len(names) - MAX_ENTRIES
        return names[:MAX_ENTRIES]

    def list_extra_features(
        field_name: str, features: Sequence[str] | None, others: Sequence[str] | None
    ) -> list[str]:
        if features is None or others is None:
            return []
        names = limit_names(field_name, sorted(set(features) - set(others)))
        return [_truncate_text(name) for name in names]

    def compare_values(
        field_name: str,
        old: Mapping[str, str],
        new: Mapping[str, str],
        redact_value: Callable[[str, str], str],
    ) -> list[ValueChange]:
        names = [name for name in {**new, **old} if old.get(name) != new.get(name)]
        # A value that both versions have is listed before one that was added or removed.
        names.sort(key=lambda name: name not in old or name not in new)
        return [
            _build_change(name, old.get(name), new.get(name), redact_value)
            for name in limit_names(field_name, names)
        ]

    for version in (champion, model):
        if version.features is None:
            unknown["features"] = f"The features of version {version.number} were not resolved."
    if parameters.problem:
        unknown["parameters"] = parameters.problem
    added = list_extra_features("features_added", model.features, champion.features)
    removed = list_extra_features("features_removed", champion.features, model.features)
    parameter_changes = compare_values(
        "parameters",
        dict(sorted(parameters.champion.items())),
        dict(sorted(parameters.model.items())),
        redact_parameter,
    )
    library_changes = compare_values("libraries", champion.libraries, model.libraries, _redact_text)
    return ChampionChanges(
        champion_version=champion.number,
        features_added=added,
        features_removed=removed,
        parameters=parameter_changes,
        parameter_source=parameters.source,
        train_end=_build_change("train_end", champion.train_end, model.train_end, _redact_text),
        libraries=library_changes,
        omitted=omitted,
        unknown=unknown,
    )


def _redact_text(name: str, value: str) -> str:
    return redact(value)


def _build_change(
    name: str, old: str | None, new: str | None, redact_value: Callable[[str, str], str]
) -> ValueChange:
    """Redact both values and then truncate them, so that no part of a secret is left unmatched."""
    old = old and redact_value(name, old)
    new = new and redact_value(name, new)
    start = 0
    if old and new and max(len(old), len(new)) > MAX_TEXT_LENGTH:
        common_length = min(len(old), len(new))
        differences = (index for index in range(common_length) if old[index] != new[index])
        start = max(next(differences, common_length) - _CONTEXT_LENGTH, 0)
    return ValueChange(
        name=_truncate_text(redact(name)),
        champion=old and _truncate_text(old, start),
        model=new and _truncate_text(new, start),
    )


def _truncate_text(text: str, start: int = 0) -> str:
    """Return at most `MAX_TEXT_LENGTH` characters from index `start`, with "..." at each cut."""
    if start:
        text = f"...{text[start:]}"
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[: MAX_TEXT_LENGTH - 3]}..."
