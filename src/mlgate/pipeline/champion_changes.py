"""Collecting what differs between the version under test and the champion.

The result is advisory, so nothing here raises, and every wait has a short timeout.
"""

from collections.abc import Iterable

from mlgate.core.errors import describe_error
from mlgate.core.roles import Role
from mlgate.core.schemas.changes import ChampionChanges, ChangeSubject
from mlgate.models.spec import ModelSet, ModelSpec
from mlgate.models.version_loader import FetchedVersion
from mlgate.pipeline.session import Session
from mlgate.registry.entities import VersionTag
from mlgate.report.changes import (
    ParameterPair,
    VersionDescription,
    compare_versions,
    list_input_features,
    list_libraries,
)

_REGISTRY_TIMEOUT_SECONDS = 3  # This counts from the start of the fetch, before the scoring.
_ESTIMATOR_TIMEOUT_SECONDS = 2
_SUBJECTS: tuple[ChangeSubject, ...] = ("features", "parameters", "train_end", "libraries")


class ChampionChangeCollector:
    """Compares the version that gets the verdict with the version that has the champion alias.

    Either may be a refit, and is then compared instead of the source version that was scored.
    """

    def __init__(self, session: Session) -> None:
        self._registry = session.registry
        self._version_loader = session.version_loader
        self._executor = session.executor

    def start_fetching(self) -> None:
        """Start to fetch both versions' logged parameters, while the models are being scored."""
        self._versions_future = self._executor.submit(self._request_parameters)

    def collect_changes(self, models: ModelSet) -> ChampionChanges | None:
        """Return the changes, or None if no other version is the champion.

        Call it after the last prediction, and before the models' workers are closed.
        """
        champion_number = models.champion.number if models.champion else None
        if champion_number is None:
            return None
        try:
            versions = self._versions_future.result()
            if versions is None:
                return None
            champion, model = versions
            model_spec = models.refit.model_spec if models.refit else models.candidate
            champion_spec = models.specs.get(Role.CHAMPION)
            if model.is_refit and champion_number in _list_numbers([models.candidate]):
                champion_spec = models.candidate
            return compare_versions(
                _describe_version(champion, champion_spec),
                _describe_version(model, model_spec),
                self._get_parameters(champion, model, models),
            )
        except Exception as error:
            reason = f"The versions could not be compared ({describe_error(error)})."
            return ChampionChanges(
                champion_version=champion_number, unknown=dict.fromkeys(_SUBJECTS, reason)
            )

    def _request_parameters(self) -> tuple[FetchedVersion, FetchedVersion] | None:
        """Start the fetch, and return the champion and the version under test, if they differ."""
        loader = self._version_loader
        model = loader.get_version_under_test()
        champion_number = loader.get_champion_number()
        if champion_number in (None, model.version.number):
            return None
        # The loader has no separate champion if that is the source of the refit under test.
        champion = loader.get_champion() or loader.get_candidate()
        self._registry.start_fetching_parameters([champion.version, model.version])
        return champion, model

    def _get_parameters(
        self, champion: FetchedVersion, model: FetchedVersion, models: ModelSet
    ) -> ParameterPair:
        """Return the logged parameters if both versions have some, and else the estimators' own."""
        numbers = (champion.version.number, model.version.number)
        logged = [
            self._registry.wait_for_parameters(number, _REGISTRY_TIMEOUT_SECONDS)
            for number in numbers
        ]
        problems = [
            f"The parameters of version {number} could not be read ({parameters.problem})."
            if parameters.problem
            else f"Version {number} has no logged parameters."
            for number, parameters in zip(numbers, logged, strict=True)
            if not parameters.values
        ]
        champion_values, model_values = (parameters.values for parameters in logged)
        run_id = model.version.run_id
        is_same_run = run_id is not None and run_id == champion.version.run_id
        if not problems and is_same_run and champion_values == model_values:
            problems = ["One run logged both versions, so its parameters do not distinguish them."]
        if not problems:
            return ParameterPair("mlflow", champion_values, model_values)

        # A version that was not scored is not loaded only for its parameters.
        if set(numbers) <= _list_numbers(models.specs.values()):
            champion_values, model_values = (
                predictor.get_estimator_parameters(_ESTIMATOR_TIMEOUT_SECONDS)
                for predictor in map(self._version_loader.get_predictor, numbers)
            )
            if champion_values and model_values:
                return ParameterPair("estimator", champion_values, model_values)
        return ParameterPair(problem=" ".join(problems))


def _list_numbers(model_specs: Iterable[ModelSpec | None]) -> set[int]:
    """Return the version numbers of those `model_specs` that are in the configured model."""
    return {spec.number for spec in model_specs if spec and not spec.is_in_other_model}


def _describe_version(fetched: FetchedVersion, model_spec: ModelSpec | None) -> VersionDescription:
    return VersionDescription(
        number=fetched.version.number,
        features=list_input_features(model_spec) if model_spec else None,
        train_end=fetched.version.tags.get(VersionTag.TRAIN_END),
        libraries=list_libraries(fetched.saved_model),
    )
