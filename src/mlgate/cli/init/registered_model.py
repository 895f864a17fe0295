"""Discovery of the registered model that a new configuration is for, and of its features."""

import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from mlgate.cli.init.discovery import InitOptions, require_single_candidate
from mlgate.config.loading import validate_settings
from mlgate.config.output_columns import OutputColumns, OutputSpec
from mlgate.config.settings import EngineSettings, MlflowSettings
from mlgate.core.errors import GateError
from mlgate.core.feature_record import FeatureRecord
from mlgate.core.formatting import ProgressCallback
from mlgate.features.repository import FeatureRepository
from mlgate.features.selection import REQUEST_TIME, FeatureSelection
from mlgate.models.environments.selection import EnvironmentSelector
from mlgate.models.inputs import ModelInputs
from mlgate.models.saved_model import SavedModel, read_saved_model
from mlgate.models.worker_predictor import WorkerPredictor
from mlgate.registry.connection_settings import MlflowConnectionSettings
from mlgate.registry.entities import VersionTag
from mlgate.registry.proxy import connect_to_registry
from mlgate.workers.pool import WorkerPool


@dataclass(frozen=True)
class DiscoveredModel:
    """A registered model, and the features of its latest version."""

    name: str
    champion_version: int | None
    """None if there is no champion, or if it is the latest version."""
    untagged_versions: list[int]
    """The latest version and the champion, if they have no `train_end` or `refit_of` tag."""
    selection: FeatureSelection


def find_model(
    root: Path,
    repository: FeatureRepository,
    init_options: InitOptions,
    workers: WorkerPool,
    progress: ProgressCallback,
) -> DiscoveredModel:
    """Return the model that `init_options` names, or else the only one in the registry."""
    options = {
        "registered_model_name": init_options.model or "?",
        "tracking_uri": init_options.tracking_uri,
    }
    settings = validate_settings(MlflowSettings, options, "Options")
    connection = MlflowConnectionSettings.from_settings(settings, root)
    name = init_options.model
    if name is None:
        with connect_to_registry(connection, "", workers) as registry:
            model_names = registry.list_model_names()
            name = require_single_candidate(model_names, "registered model", "--model")
    with (
        connect_to_registry(connection, name, workers) as registry,
        tempfile.TemporaryDirectory() as download_directory,
    ):
        registered_model = registry.get_registered_model()
        champion_version = registered_model.get_version_by_alias(settings.champion_alias)
        latest = registry.get_latest_version()
        if latest is None:
            raise GateError(f"{name} has no version yet. Register one first.")
        champion = registry.get_version(champion_version) if champion_version else None
        untagged_versions = {
            version.number
            for version in (latest, champion)
            if version
            and version.tags.keys().isdisjoint({VersionTag.TRAIN_END, VersionTag.REFIT_OF})
        }
        record = FeatureRecord(init_options.features, init_options.feature_service)
        record = record or registry.get_recorded_features(latest)
        selection = repository.catalog.select_features(record) if record else None
        if selection is None:
            saved_model = read_saved_model(
                Path(registry.download_version(latest.number, download_directory))
            )
            input_names = saved_model.input_names or _load_recorded_inputs(
                saved_model, root, connection, workers, progress
            )
            time_column = init_options.time or REQUEST_TIME
            inputs = ModelInputs(
                latest.number, saved_model, input_names, time_column, init_options.target or ""
            )
            remedy = "Name them with --feature or --feature-service."
            selection = inputs.find_features(repository.catalog, record, None, remedy)
    if champion_version == latest.number:
        champion_version = None
    return DiscoveredModel(name, champion_version, sorted(untagged_versions), selection)


def _load_recorded_inputs(
    saved_model: SavedModel,
    root: Path,
    connection: MlflowConnectionSettings,
    workers: WorkerPool,
    progress: ProgressCallback,
) -> list[str] | None:
    """Load the model in a worker, and return the input names that it recorded, if any."""
    if not saved_model.may_record_inputs:
        return None
    engine_settings = validate_settings(EngineSettings, {}, "")
    with closing(EnvironmentSelector(engine_settings, root, progress)) as selector:
        output_spec = OutputSpec(OutputColumns.model_construct())
        environments = selector.list_environments(saved_model)
        predictor = WorkerPredictor.load(
            saved_model,
            environments,
            output_spec,
            workers,
            connection,
            engine_settings.model_timeout,
        )
        try:
            return predictor.get_recorded_inputs()
        except GateError as error:
            raise GateError(f"The latest version {error}") from None
