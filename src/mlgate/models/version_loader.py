"""Finding, downloading and loading the model versions of an evaluation, in the background."""

import tempfile
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mlgate.config.output_columns import OutputSpec
from mlgate.config.settings import Config
from mlgate.core.errors import GateError
from mlgate.core.feature_record import FeatureRecord
from mlgate.core.formatting import ProgressCallback
from mlgate.models.environments.cache import InterpreterHistory
from mlgate.models.environments.selection import EnvironmentSelector
from mlgate.models.saved_model import SavedModel, read_saved_model
from mlgate.models.worker_predictor import WorkerPredictor
from mlgate.registry.entities import ModelVersion, VersionReference, VersionTag
from mlgate.registry.proxy import Registry
from mlgate.registry.refit_source import find_refit_source, have_common_origin
from mlgate.workers.pool import WorkerPool

# The modules that most regressors import, including LightGBM's and XGBoost's, the likeliest first.
_PRELOADED_MODULES = [
    f"sklearn.{name}"
    for name in ("base", "preprocessing", "metrics", "model_selection", "linear_model", "ensemble")
]


@dataclass(frozen=True)
class FetchedVersion:
    """A model version whose files have been downloaded."""

    version: ModelVersion
    saved_model: SavedModel
    features: FeatureRecord
    """The features that it is known to take. The record is empty if none are known."""

    @property
    def is_refit(self) -> bool:
        return VersionTag.REFIT_OF in self.version.tags


class ModelVersionLoader:
    """Fetches each version once, in the background.

    After `start_fetching`, each getter waits for its background task, and raises its exception.
    """

    def __init__(
        self,
        registry: Registry,
        config: Config,
        workers: WorkerPool,
        download_directory: Path,
        progress: ProgressCallback,
    ) -> None:
        self._registry = registry
        self._config = config
        self._workers = workers
        self._download_directory = download_directory
        self._environment_selector = EnvironmentSelector(config.engine, config.root, progress)
        self._history = InterpreterHistory(config.root, config.mlflow.registered_model_name)
        # The source of a copied refit is in another model, so a number is not a unique key.
        self._evaluated_versions: set[VersionReference] = set()
        self._saved_models: dict[VersionReference, SavedModel] = {}
        self._predictors: dict[VersionReference, WorkerPredictor] = {}

    def start_fetching(self, executor: Executor, version: int | str | None) -> None:
        """Start to load `version`, or else the latest, and the versions compared with it."""
        previous_interpreters = self._history.read_interpreters()
        for environment in self._environment_selector.predict_environments(previous_interpreters):
            # If a model needs this interpreter, starting it again reports the error.
            with suppress(OSError):
                self._workers.preload_modules(
                    environment.python, environment.variables, _PRELOADED_MODULES
                )
        self._registered_model_future = executor.submit(self._registry.get_registered_model)
        self._under_test_future = executor.submit(self._fetch_version_under_test, version)
        self._candidate_future = executor.submit(self._fetch_candidate)
        self._champion_future = executor.submit(self._fetch_champion)

    def get_version_under_test(self) -> FetchedVersion:
        """Return the version that gets the verdict."""
        return self._under_test_future.result()

    def get_candidate(self) -> FetchedVersion:
        """Return the version to score on the holdout: the one under test, or a refit's source."""
        return self._candidate_future.result()

    def get_champion_number(self) -> int | None:
        """Return the number of the version that has the champion alias, or None."""
        registered_model = self._registered_model_future.result()
        return registered_model.get_version_by_alias(self._config.mlflow.champion_alias)

    def get_champion(self) -> FetchedVersion | None:
        """Return the champion, or None if there is none or it is itself being evaluated."""
        return self._champion_future.result()

    def fetch_refit_source(self, refit: FetchedVersion) -> FetchedVersion:
        """Fetch the version that `refit` is a refit of, which takes the same features."""
        source = find_refit_source(self._registry, refit.version)
        return self._download_version(source, refit.features)

    def is_candidate(self, version: ModelVersion) -> bool:
        """Return whether `version` is the candidate, or its counterpart in another model."""
        candidate = self.get_candidate().version
        if version.model_name == candidate.model_name:
            return version.number == candidate.number
        return have_common_origin(self._registry, version, candidate)

    def get_predictor(self, number: int, model_name: str | None = None) -> WorkerPredictor:
        """Return the predictor of the fetched version `number`. The first call starts its load.

        `model_name` defaults to the configured model.
        """
        reference = VersionReference(number, model_name or self._registry.name)
        if reference not in self._predictors:
            saved_model = self._saved_models[reference]
            is_lenient = reference not in self._evaluated_versions
            self._predictors[reference] = WorkerPredictor.load(
                saved_model,
                self._environment_selector.list_environments(saved_model),
                OutputSpec(self._config.evaluation.outputs, is_lenient=is_lenient),
                self._workers,
                self._registry.connection,
                self._config.engine.model_timeout,
            )
        return self._predictors[reference]

    def get_input_names(self, fetched: FetchedVersion) -> list[str] | None:
        """Return the signature's input names, or else wait for those that the model records."""
        saved_model = fetched.saved_model
        if saved_model.input_names or not saved_model.may_record_inputs:
            return saved_model.input_names
        number = fetched.version.number
        try:
            return self.get_predictor(number, fetched.version.model_name).get_recorded_inputs()
        except GateError as error:
            raise GateError(f"Version {number} {error}") from None

    def close(self) -> None:
        """Make the models' workers exit, without waiting for them."""
        self._environment_selector.close()
        # The predictors are copied to a list, because a background task may still add one.
        environments = [
            predictor.environment
            for predictor in list(self._predictors.values())
            if predictor.environment
        ]
        if environments:
            self._history.write_interpreters(
                [environment.python for environment in environments if environment.python]
            )
        self._workers.stop_idle_workers()
        for predictor in list(self._predictors.values()):
            predictor.close()

    def _fetch_version_under_test(self, version: int | str | None) -> FetchedVersion:
        # If the model is not registered, this raises the most specific error.
        registered_model = self._registered_model_future.result()
        number = None if version is None else registered_model.resolve_version(version)
        return self._fetch_evaluated_version(self._find_ready_version(number))

    def _fetch_candidate(self) -> FetchedVersion:
        fetched = self.get_version_under_test()
        if not fetched.is_refit:
            return fetched
        return self._fetch_evaluated_version(find_refit_source(self._registry, fetched.version))

    def _fetch_evaluated_version(self, version: ModelVersion) -> FetchedVersion:
        """Download a candidate or a refit, and start loading it."""
        fetched = self._download_version(version, self._find_evaluated_features(version))
        self._evaluated_versions.add(version.reference)
        self.get_predictor(version.number, version.model_name)
        return fetched

    def _find_evaluated_features(self, version: ModelVersion) -> FeatureRecord:
        return self._config.feast.feature_record or self._registry.get_recorded_features(version)

    def _find_promoted_features(self, version: ModelVersion) -> FeatureRecord:
        """Return the features that a champion, or a former one, was deployed with."""
        passed_run_id = version.tags.get(VersionTag.RUN_ID) if version.is_tagged_passed else None
        # Its latest evaluation may have used a newer version's features, so that run is tried last.
        return (
            self._registry.get_run_features(version.tags.get(VersionTag.PROMOTED_RUN))
            or self._registry.get_recorded_features(version)
            or self._registry.get_run_features(passed_run_id)
        )

    def _fetch_champion(self) -> FetchedVersion | None:
        under_test_number = self.get_version_under_test().version.number
        champion_number = self.get_champion_number()
        if champion_number in (None, under_test_number):
            return None
        champion = self._find_ready_version(champion_number)
        if self.is_candidate(champion):
            return None
        fetched = self._download_version(champion, self._find_promoted_features(champion))
        if not fetched.is_refit:  # Whether a refit or its source is scored depends on the split.
            self.get_predictor(champion.number)
        return fetched

    def _find_ready_version(self, number: int | None) -> ModelVersion:
        """Return version `number` or, if that is None, the latest. Raise if it is not ready."""
        if number is None:
            version = self._registry.get_latest_version()
        else:
            version = self._registry.get_version(number)
        if version is None or not version.is_ready:
            description = "version" if number is None else f"version {number}"
            raise GateError(
                f"{self._registry.name} has no {description} that is READY. "
                "Register one, or list the existing versions with `mlgate status`."
            )
        return version

    def _download_version(self, version: ModelVersion, features: FeatureRecord) -> FetchedVersion:
        reference = version.reference
        if reference not in self._saved_models:
            prefix = f"version-{version.number}-"
            directory = tempfile.mkdtemp(prefix=prefix, dir=self._download_directory)
            path = self._registry.download_version(version.number, directory, version.model_name)
            self._saved_models[reference] = read_saved_model(Path(path))
        return FetchedVersion(version, self._saved_models[reference], features)
