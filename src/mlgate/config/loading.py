"""Loading validated settings from a path or a mapping, and formatting validation errors."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from mlgate.config.misplaced_keys import find_misplaced_keys
from mlgate.config.policy import Policy
from mlgate.config.section import SharedSection
from mlgate.config.settings import BacktestSettings, Config, DataSettings
from mlgate.config.yaml_document import read_document
from mlgate.core.errors import GateError
from mlgate.core.redaction import redact, register_secrets

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | Config

_MAX_REPORTED_ERROR_COUNT = 10


class _PolicyFile(SharedSection):
    """A configuration of which only the `evaluation` section is read."""

    evaluation: Policy


def get_project_root(source: ConfigSource) -> Path:
    """Return the directory that relative paths in `source` are resolved against.

    For a file, this is its directory, or the parent if that directory is named `configs`. For a
    mapping, it is the working directory.
    """
    if isinstance(source, Config):
        return source.root
    if isinstance(source, Mapping):
        return Path.cwd()
    directory = Path(source).parent.resolve()
    return directory.parent if directory.name == "configs" else directory


def get_report_directory(
    source: ConfigSource, output: str | os.PathLike[str] | None, subdirectory: str = ""
) -> Path:
    """Return `output`, or by default `subdirectory` of `reports` in the project's root."""
    return Path(output or get_project_root(source) / "reports" / subdirectory)


def load_config(source: ConfigSource) -> Config:
    """Read and validate a configuration. A mapping's paths start from the working directory."""
    return _load_settings(Config, source)


def load_data_settings(source: ConfigSource) -> DataSettings:
    """Read and validate only the sections of `source` that define the labels and the split."""
    return _load_settings(DataSettings, source)


def load_backtest_settings(source: ConfigSource) -> BacktestSettings | Config:
    """Read and validate only the sections of `source` that a backtest requires."""
    return _load_settings(BacktestSettings, source)


def load_policy(
    source: ConfigSource | None, overrides: Mapping[str, Any], default_levels: Sequence[float] = ()
) -> Policy:
    """Read the `evaluation` section of `source`, and apply the `overrides` that are not None.

    `default_levels` become `outputs.quantiles`, if that is not set.
    """
    overrides = {key: value for key, value in overrides.items() if value is not None}
    if source is None:
        return validate_settings(Policy, _add_levels(overrides, default_levels), "Options")
    if isinstance(source, Config):
        dumped_policy = source.evaluation.model_dump(
            exclude_none=True, exclude_unset=True, round_trip=True
        )
        source = {"evaluation": dumped_policy}
    document, origin = _read_source(source)
    section = document.get("evaluation")
    if not isinstance(section, Mapping):
        raise GateError(f"{origin} has no evaluation section. Put the limits under `evaluation:`.")
    _reject_misplaced_keys(_PolicyFile, document, origin)
    section = _add_levels({**section, **overrides}, default_levels)
    merged_document = {**document, "evaluation": section}
    return validate_settings(_PolicyFile, merged_document, origin).evaluation


def validate_settings[Settings: BaseModel](
    settings_class: type[Settings], data: Any, origin: str, root: Path | None = None
) -> Settings:
    """Validate `data` as `settings_class`, with relative paths resolved against `root`.

    Raise a `GateError` with a line for each invalid key, prefixed with `origin`.
    """
    register_secrets(data)
    try:
        return settings_class.model_validate(data, context=root)
    except ValidationError as error:
        messages_by_key: dict[str, str] = {}
        for details in error.errors():
            key, message = _describe_validation_error(details)
            messages_by_key.setdefault(key, message)
        # An error in the top-level model has an empty key, which would leave two spaces.
        lines = [
            f"{origin}: {key} {message}".replace(":  ", ": ")
            for key, message in messages_by_key.items()
        ]
        raise GateError("\n".join(lines[:_MAX_REPORTED_ERROR_COUNT])) from None


def _add_levels(section: dict[str, Any], levels: Sequence[float]) -> dict[str, Any]:
    """Return the unvalidated `evaluation` section with `levels` as its default quantiles."""
    outputs = section.get("outputs") or {}
    if not levels or not isinstance(outputs, Mapping) or outputs.get("quantiles"):
        return section
    return section | {"outputs": {**outputs, "quantiles": {level: str(level) for level in levels}}}


def _load_settings[Settings: BaseModel](
    settings_class: type[Settings], source: ConfigSource
) -> Settings | Config:
    if isinstance(source, Config):
        return source
    document, origin = _read_source(source)
    _reject_misplaced_keys(settings_class, document, origin)
    return validate_settings(settings_class, document, origin, root=get_project_root(source))


def _reject_misplaced_keys(
    settings_class: type[BaseModel], document: Mapping[str, Any], origin: str
) -> None:
    messages = find_misplaced_keys(document, settings_class.model_fields)
    if messages:
        lines = [f"{origin}: {message}" for message in messages[:_MAX_REPORTED_ERROR_COUNT]]
        raise GateError("\n".join(lines))


def _read_source(source: str | os.PathLike[str] | Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    """Return the contents of `source`, and its name for error messages."""
    if isinstance(source, Mapping):
        return dict(source), "Configuration"
    if not isinstance(source, str | os.PathLike):
        raise GateError(f"The configuration must be a path or a mapping, not {source!r}.")
    return read_document(Path(source)), str(source)


def _describe_validation_error(details: ErrorDetails) -> tuple[str, str]:
    """Return the dotted key of a pydantic error, and a message that completes the sentence."""
    # pydantic adds the branch of a union to the location, as a name with a bracket or a hyphen.
    location = [part for part in details["loc"] if not {"[", "-"} & set(str(part))]
    context = details.get("ctx", {})
    value = details["input"]
    error_type = details["type"]
    if error_type == "key":
        location.append(context["key"])
        message = context["problem"]
    elif error_type == "missing":
        message = "is missing. Add it"
    elif value is None:
        message = "is empty. Fill it in"
    elif error_type == "model_type":
        message = "must hold `key: value` settings"
    elif "could not convert" in details["msg"] or error_type == "float_parsing":
        message = f"is {value!r}, which is not a number. Write it like 1234.5"
    elif error_type == "value_error":
        message = str(context["error"])
    else:
        requirement = details["msg"].replace("Input ", "it ")
        message = f"is {redact(str(value))[:60]!r}, but {requirement}"
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    return key.lstrip("."), message if message.endswith(("?", ".")) else f"{message}."
