"""The Feast features that a configuration, a version tag or a run names."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FeatureRecord:
    """A model version's recorded input features, as references or as a feature service."""

    references: list[str] | None = None
    service: str | None = None

    def __bool__(self) -> bool:
        return bool(self.references or self.service)
