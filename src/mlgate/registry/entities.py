"""The data that is exchanged with the registry's worker, and the tags that mlgate sets."""

import re
from dataclasses import dataclass, field
from enum import StrEnum

from mlgate.core.errors import GateError, suggest_name


class VersionTag(StrEnum):
    """The keys of version tags. Users' registries store them, so their meanings never change."""

    VERDICT = "evaluated"
    """`passed` or `failed`. Without it, the other tags of an evaluation mean nothing."""
    MAE = "mae"
    RMSE = "rmse"
    R2 = "r2"
    REASON = "evaluated_reason"
    EVALUATED_AT = "evaluated_at"
    RUN_ID = "evaluated_run"
    CHAMPION_VERSION = "evaluated_against"
    """The champion at the time of the evaluation, or `none`."""
    WAIVER = "evaluated_waiver"
    SCORED_VERSION = "evaluated_as"
    """On a refit, the source version whose scores it carries."""
    DATA_DIGEST = "data_digest"
    POLICY_DIGEST = "policy_digest"
    BINDING = "evaluated_binding"
    """The version that these tags were written for, and the inputs of its verdict."""
    PROMOTED = "promoted"
    PROMOTED_RUN = "promoted_run"
    """The evaluation run that it was promoted on, which fixes its features as champion."""
    PREDECESSORS = "promoted_over"
    """The champions before it, the latest first."""
    ROLLED_BACK = "rolled_back"
    MOVE_REASONS = "move_reasons"
    """A line with the reason for its promotion, and one for its rollback."""
    TRAIN_END = "train_end"
    """Set by the trainer: the last timestamp that it was trained on."""
    REFIT_OF = "refit_of"
    """Set by the trainer: the version with the same procedure that excluded the test rows."""


MAX_TAG_LENGTH = 250  # This is within Unity Catalog's reported limit.
HISTORY_TAGS = (
    VersionTag.PROMOTED,
    VersionTag.PREDECESSORS,
    VersionTag.ROLLED_BACK,
    VersionTag.MOVE_REASONS,
)
UNSET_VALUE = "none"
"""The value that replaces a tag which the credentials may edit but not delete."""


@dataclass(frozen=True)
class VersionReference:
    """A version as a tag or a copy's source names it: `3`, or `models:/sales/3`."""

    number: int
    model_name: str | None = None
    """None for the model in which the tag was written."""

    def __str__(self) -> str:
        suffix = f" of {self.model_name}" if self.model_name else ""
        return f"version {self.number}{suffix}"

    @classmethod
    def parse(cls, text: str) -> VersionReference | None:
        """Return the reference in `text`, or None if it has neither form."""
        match = re.fullmatch(r"(?:models:/(.+)/)?0*([1-9][0-9]{0,9})", text.strip())
        if match is None or int(match[2]) >= 2**31:  # MLflow stores a 32-bit integer.
            return None
        return cls(int(match[2]), match[1])

    def format_tag(self) -> str:
        """Return the text that `parse` reads."""
        return f"models:/{self.model_name}/{self.number}" if self.model_name else str(self.number)


@dataclass(frozen=True)
class ModelVersion:
    """One version of a registered model."""

    model_name: str
    number: int
    is_ready: bool = True
    tags: dict[str, str] = field(default_factory=dict)
    """All its tags. Those of a copy include another version's; see `binding.get_own_tags`."""
    run_id: str | None = None
    model_id: str | None = None
    registered_at: int | None = None
    """The creation time, in nanoseconds since the Unix epoch."""
    copied_from: VersionReference | None = None
    """The registered version that it was copied from, if any."""

    @property
    def reference(self) -> VersionReference:
        """Its number, with the name of its model."""
        return VersionReference(self.number, self.model_name)

    @property
    def is_tagged_passed(self) -> bool:
        """Whether its verdict tag is `passed`, for whichever version that was written."""
        return self.tags.get(VersionTag.VERDICT) == "passed"


@dataclass(frozen=True)
class LoggedParameters:
    """The parameters of a version's run and logged model. They are not redacted."""

    values: dict[str, str] = field(default_factory=dict, repr=False)
    problem: str | None = None
    """Why they could not be read."""


@dataclass(frozen=True)
class RegisteredModel:
    """The aliases and tags of a registered model."""

    aliases: dict[str, int]
    tags: dict[str, str]
    has_lowercase_aliases: bool = False
    """Whether the registry stores aliases in lower case, as Unity Catalog does."""

    def get_version_by_alias(self, alias: str) -> int | None:
        """Return the number of the version that has `alias`, or None if no version has it."""
        return self.aliases.get(alias.lower() if self.has_lowercase_aliases else alias)

    def resolve_version(self, version: int | str) -> int:
        """Return the number of `version`, which is a number, or an alias with or without `@`."""
        text = str(version).strip()
        reference = VersionReference.parse(text.removeprefix("v"))
        if reference and not reference.model_name:
            return reference.number
        number = self.get_version_by_alias(text.removeprefix("@"))
        if number is None:
            raise GateError(
                f"--version is {text!r}, which is neither a version number nor an alias. "
                f"{suggest_name(text, self.aliases) if self.aliases else 'See `mlgate status`.'}"
            )
        return number


@dataclass(frozen=True)
class RunResults:
    """The values that are logged to an evaluation's MLflow run, in addition to its reports."""

    metrics: dict[str, float]
    params: dict[str, str]
    dataset: str
    """The URI of the test data."""
    digest: str
    """The digest of the test rows."""
    model_id: str | None
    summary: str
    """A `RunSummary` as JSON."""
    time: int | None = None
    """The time of `metrics` in milliseconds since the Unix epoch. The default is now."""
    series: dict[str, dict[int, float]] = field(default_factory=dict)
    """Further metrics, each with its values by such a time."""


@dataclass(frozen=True)
class RecordedRun:
    """An MLflow run that mlgate has logged."""

    run_id: str
    started_at: int
    """In milliseconds since the Unix epoch."""
    version: int | None
    verdict: str | None
    metrics: dict[str, float]
    summary: str | None
    """A `RunSummary` as JSON. Earlier releases wrote none."""
