"""Generation of the configuration file for an existing project."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2

from mlgate import api
from mlgate.cli.init.discovery import DiscoveredLabels, InitOptions, find_labels, find_repository
from mlgate.cli.init.limits import ProposedLimits, propose_limits
from mlgate.cli.init.registered_model import find_model
from mlgate.config.loading import get_project_root, validate_settings
from mlgate.config.settings import Config, FeastSettings
from mlgate.core.arrays import MAX_MAGNITUDE
from mlgate.core.errors import GateError, wrap_errors
from mlgate.core.feature_record import FeatureRecord
from mlgate.core.formatting import ProgressCallback
from mlgate.core.redaction import MASK, redact
from mlgate.data.train_end import format_tagging_call
from mlgate.features.catalog import FeatureCatalog
from mlgate.features.repository import FeatureRepository
from mlgate.features.selection import FeatureSelection
from mlgate.workers.pool import WORKER_COUNTS, start_workers

_TEST_SIZE = 0.2


def write_config(path: Path, init_options: InitOptions, progress: ProgressCallback) -> str:
    """Discover the project's settings, write them to `path`, and return a summary for the user.

    An existing file is never overwritten.
    """
    if path.exists():
        raise GateError(f"{path} exists, and was not overwritten. Name a new file with --config.")
    root = get_project_root(path)
    progress("Inspecting the registry and the feature repository")
    repo_path = Path(init_options.repo or find_repository(root)).absolute()
    feast_options = {
        "repo_path": str(repo_path),
        "features": init_options.features,
        "feature_service": init_options.feature_service,
    }
    with start_workers(WORKER_COUNTS["init"]) as workers:
        feast_settings = validate_settings(FeastSettings, feast_options, "Options")
        repository = FeatureRepository.open(feast_settings, root)
        model = find_model(root, repository, init_options, workers, progress)
    selection = model.selection
    source_paths = _list_source_paths(repository.catalog, [repo_path, root])
    if not selection.references:  # The model's only inputs are the keys and the timestamp.
        selection = replace(selection, keys=repository.catalog.join_keys)
    labels = find_labels(root, selection, source_paths, init_options)
    settings = _build_settings(root, repo_path, selection, labels, model.name, init_options)
    config = validate_settings(Config, settings, "Options", root)

    progress("Scoring the baselines" if model.champion_version is None else "Scoring the champion")
    split = api.split(config)
    limits = propose_limits(config, split, labels, selection, model.champion_version)

    # Credentials are omitted, because the file is likely to be committed.
    has_tracking_credentials = _has_credentials(init_options.tracking_uri or "")
    label_path = settings["features"]["training_dataset_path"]
    settings["features"]["training_dataset_path"] = redact(label_path).replace(f"{MASK}@", "")
    text = _load_template().render(
        settings,
        tracking_uri=None if has_tracking_credentials else init_options.tracking_uri,
        horizon=config.evaluation.horizon,
        limits=limits,
        untagged_versions=model.untagged_versions,
    )
    with wrap_errors(f"{path} cannot be written", "Name another file with --config."):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)

    lines = [
        f"Wrote {path} for {model.name}, with the target {labels.target_column}.",
        *_describe_limits(limits, has_horizon=config.evaluation.horizon is not None),
        f"Review the file, then try: mlgate evaluate --dry-run --config {path}",
    ]
    for version in model.untagged_versions:
        tagging_call = format_tagging_call(model.name, version)
        lines.append(
            f"Version {version} has no train_end tag, so the champion rule is disabled. Tag it "
            f"with the timestamp of the last row that its trainer really used:\n  {tagging_call}"
        )
    if has_tracking_credentials:
        lines.append("The tracking URI's credentials are not in the file: set MLFLOW_TRACKING_URI.")
    if _has_credentials(label_path):
        lines.append("The labels' credentials are not in the file: set them in the environment.")
    return "\n".join(lines)


def _describe_limits(limits: ProposedLimits, *, has_horizon: bool) -> Iterator[str]:
    """Yield the summary's lines on the proposed limits, and on a horizon that is still required."""
    if limits.max_errors:
        values = " and ".join(
            f"{name.upper()} {limit}" for name, limit in limits.max_errors.items()
        )
        yield f"Proposed {values}, from {limits.source_description}."
    if limits.is_intermittent:
        yield "Zero is the best baseline on MAE, as on intermittent demand, so the rules use RMSE."
    if limits.supports_baseline_rule and limits.step_description and not has_horizon:
        yield (
            "Fill in evaluation.horizon: how many steps ahead the model forecasts. There is no "
            f"verdict without it. {limits.step_description}"
        )


def _list_source_paths(catalog: FeatureCatalog, base_directories: Sequence[Path]) -> list[Path]:
    """Return the source path of every view, resolved against each of `base_directories`.

    Feast's stores differ in the directory that a relative path starts from.
    """
    references = [name for name in catalog.feature_names if ":" in name]
    views = catalog.list_stored_views(catalog.select_features(FeatureRecord(references)))
    paths = filter(None, (getattr(view.batch_source, "path", None) for view in views))
    return [
        (directory / path.removeprefix("file://")).resolve()
        for path in paths
        for directory in base_directories
    ]


def _build_settings(
    root: Path,
    repo_path: Path,
    selection: FeatureSelection,
    labels: DiscoveredLabels,
    model_name: str,
    init_options: InitOptions,
) -> dict[str, Any]:
    """Return the sections of the configuration, with a placeholder limit that any model meets."""
    feast_section: dict[str, Any] = {"repo_path": _to_relative_path(str(repo_path), root)}
    if selection.service:
        feast_section["feature_service"] = selection.service
    else:
        feast_section["features"] = list(selection.references) or None
    evaluation_section: dict[str, Any] = {"max_mae": MAX_MAGNITUDE}
    if init_options.horizon is not None:
        evaluation_section["horizon"] = init_options.horizon
    return {
        "features": {
            "training_dataset_path": _to_relative_path(labels.source.name, root),
            "timestamp_column": labels.time_column,
        },
        "feast": feast_section,
        "mlflow": {"registered_model_name": model_name, "tracking_uri": init_options.tracking_uri},
        "training": {"target_column": labels.target_column, "test_size": _TEST_SIZE},
        "evaluation": evaluation_section,
    }


def _has_credentials(uri: str) -> bool:
    return redact(uri) != uri


def _to_relative_path(path: str, root: Path) -> str:
    """Return `path` relative to `root`, or unchanged if it is a URI."""
    return path if "://" in path else Path(os.path.relpath(Path(path).resolve(), root)).as_posix()


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mlgate.cli.init", "."),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quote"] = lambda text: json.dumps(text, ensure_ascii=False)
    return environment.get_template("project.yaml.jinja")
