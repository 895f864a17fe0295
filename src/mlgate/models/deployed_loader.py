"""Loading the versions that `mlgate monitor` scores: the champion, and its predecessor."""

from functools import cached_property

from mlgate.core.errors import GateError
from mlgate.core.feature_record import FeatureRecord
from mlgate.models.version_loader import FetchedVersion, ModelVersionLoader
from mlgate.registry.entities import ModelVersion
from mlgate.registry.promotion import find_rollback_target


class DeployedVersionLoader(ModelVersionLoader):
    """A loader whose candidate is the champion, and whose champion is the previous one.

    Each is scored as it was deployed: with the features of its promotion, and never as its source.
    """

    def get_champion_number(self) -> int | None:
        return self._previous_champion.number if self._previous_champion else None

    @cached_property
    def _previous_champion(self) -> ModelVersion | None:
        return find_rollback_target(self._registry, self.get_version_under_test().version)

    def _fetch_version_under_test(self, version: int | str | None) -> FetchedVersion:
        number = super().get_champion_number()
        if number is None:
            raise GateError(
                f"No version of {self._registry.name} holds {self._config.mlflow.champion_alias}, "
                "so there is nothing to monitor. Run `mlgate promote` first.",
                check="champion",
            )
        return super()._fetch_version_under_test(number)

    def _fetch_candidate(self) -> FetchedVersion:
        return self.get_version_under_test()

    def _find_evaluated_features(self, version: ModelVersion) -> FeatureRecord:
        return self._find_promoted_features(version) or self._config.feast.feature_record
