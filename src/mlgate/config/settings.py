"""The complete configuration: the locations of the data, features and models, and the policy."""

import hashlib
import json
import re
from collections.abc import Callable
from copy import deepcopy
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationInfo,
    WithJsonSchema,
    WrapValidator,
    field_validator,
    model_validator,
)

from mlgate.config.durations import DURATION_PATTERN, TimeSpan, normalize_duration, parse_duration
from mlgate.config.monitoring import MonitoringSettings
from mlgate.config.policy import Policy
from mlgate.config.rule_digests import mark_unset_metrics, omit_mae_metrics
from mlgate.config.section import Fraction, Number, Section, SharedSection
from mlgate.core.feature_record import FeatureRecord
from mlgate.core.redaction import redact, redact_uri_credentials

_MAX_ALIAS_LENGTH = 255


def _parse_iso_timestamp(value: Any) -> datetime:
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"cannot be {value}. Write it as 2024-03-18 or 2024-03-18T06:00") from None


def _parse_start_time(value: Any) -> datetime:
    """Parse `value` as a timestamp, which is in UTC if it has no offset."""
    timestamp = _parse_iso_timestamp(value)
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC)


def _parse_end_time(value: Any) -> datetime:
    """Parse `value` as a timestamp. A date means the end of that day."""
    timestamp = _parse_iso_timestamp(value)
    is_date_only = len(str(value)) <= len(date.max.isoformat())
    return datetime.combine(timestamp, time.max) if is_date_only else timestamp


def _parse_test_size(value: Any, parse_fraction: Callable[[Any], float]) -> float | str:
    """Return `value` as a normalized duration such as `28d`, or else as a fraction."""
    if re.fullmatch(r"[\d.]+ ?[a-zA-Z]+", str(value)):
        return normalize_duration(value)
    return parse_fraction(value)


def _validate_feature_reference(text: str) -> str:
    if text.count(":") != 1:
        raise ValueError(f"cannot be {text}. Write it as view:feature")
    return text


StartTime = Annotated[
    datetime, BeforeValidator(_parse_start_time, json_schema_input_type=datetime | date)
]
EndTime = Annotated[
    datetime, BeforeValidator(_parse_end_time, json_schema_input_type=datetime | date)
]
if TYPE_CHECKING:
    TestSize = float | str
else:
    TestSize = Annotated[
        Fraction,
        Field(gt=0, lt=1),
        WrapValidator(_parse_test_size),
        WithJsonSchema({"type": ["number", "string"], "pattern": f"%$|^{DURATION_PATTERN}$"}),
    ]
NonEmptyString = Annotated[str, Field(min_length=1)]
FeatureReferences = Annotated[
    list[Annotated[str, AfterValidator(_validate_feature_reference)]], Field(min_length=1)
]


class LabelSettings(SharedSection):
    """The label table: entity keys, a timestamp and the target."""

    training_dataset_path: NonEmptyString | None = Field(
        None, description="Parquet or CSV; path or URI."
    )
    training_dataset_table: NonEmptyString | None = Field(
        None, description="A table in Spark's catalog."
    )
    timestamp_column: NonEmptyString = "event_timestamp"
    revision_column: NonEmptyString | None = Field(
        None, description="Of rows that share a series and a time, the latest is the label."
    )

    @model_validator(mode="after")
    def _require_single_source(self) -> Self:
        if (self.training_dataset_path is None) == (self.training_dataset_table is None):
            raise ValueError("needs either training_dataset_path or training_dataset_table")
        return self


class FeastSettings(SharedSection):
    """The Feast repository. If no features or service are set, they are resolved from the model."""

    repo_path: NonEmptyString = "feature_repo"
    features: FeatureReferences | None = None
    feature_service: NonEmptyString | None = None
    fast_join: bool = Field(True, description="Use mlgate's as-of store if it is equivalent.")
    filter_by_created_timestamp: bool | None = Field(
        None, description="Unset: as false, but no verdict where late rows would leak."
    )

    @property
    def feature_record(self) -> FeatureRecord:
        """The configured features. The record is empty if neither setting is set."""
        return FeatureRecord(self.features, self.feature_service)

    @model_validator(mode="after")
    def _reject_conflicting_selections(self) -> Self:
        if self.features and self.feature_service:
            raise ValueError("has both features and feature_service. Keep one")
        return self


class MlflowSettings(SharedSection):
    """The model registry. A URI that is not set is read from MLflow's environment variables."""

    registered_model_name: NonEmptyString
    tracking_uri: NonEmptyString | None = None
    registry_uri: NonEmptyString | None = None
    candidate_alias: str = Field("candidate", pattern=r"^[\w-]+$")
    champion_alias: str = Field("champion", pattern=r"^[\w-]+$")
    gate_experiment: NonEmptyString = Field(
        "mlgate", description="Where evaluation runs are logged."
    )

    @field_validator("candidate_alias", "champion_alias")
    @classmethod
    def _reject_invalid_alias(cls, alias: str) -> str:
        if re.fullmatch(r"latest|v\d+", alias, re.IGNORECASE):
            raise ValueError(f"cannot be {alias}, which MLflow reserves. Choose another name")
        if len(alias) > _MAX_ALIAS_LENGTH:
            raise ValueError(
                f"exceeds MLflow's limit of {_MAX_ALIAS_LENGTH} characters. Shorten it"
            )
        return alias

    @model_validator(mode="after")
    def _require_distinct_aliases(self) -> Self:
        if self.candidate_alias.lower() == self.champion_alias.lower():
            raise ValueError("sets candidate_alias and champion_alias to the same name. Change one")
        return self


class TrainingSettings(SharedSection):
    """The target column and the split."""

    target_column: NonEmptyString
    test_size: TestSize | None = Field(
        None, description="A fraction of the rows, or a duration such as 28d or 12mo."
    )
    test_start: StartTime | None = None
    split_column: NonEmptyString | None = Field(
        None, description="A label column that marks each row as train or test."
    )
    test_end: EndTime | None = Field(
        None, description="Later rows are ignored. A date includes that entire day."
    )

    @property
    def test_duration(self) -> TimeSpan | None:
        """`test_size` as a duration, or None if it is a fraction or is not set."""
        return parse_duration(self.test_size) if isinstance(self.test_size, str) else None

    @model_validator(mode="after")
    def _require_single_split_setting(self) -> Self:
        if [self.test_size, self.test_start, self.split_column].count(None) != 2:
            raise ValueError("needs exactly one of test_size, test_start and split_column")
        if self.split_column and self.test_end:
            raise ValueError("has split_column, which selects the test rows. Remove test_end")
        return self


class EngineSettings(Section):
    """The execution engine and its resources. These settings are not part of the policy."""

    type: Literal["local", "spark"] = "local"
    master: NonEmptyString | None = Field(
        None, description="Spark's master, when no session is active."
    )
    options: dict[str, str] = Field({}, description="Spark's options, when no session is active.")
    batch_rows: PositiveInt | None = Field(None, description="Label rows in a batch of series.")
    model_timeout: Number = Field(
        600, gt=0, le=1e6, description="Seconds to fetch or load a model, or to predict a batch."
    )
    model_environment: NonEmptyString = Field(
        "auto", description="auto, current, or the path of a Python."
    )

    @model_validator(mode="after")
    def _reject_interpreter_on_spark(self) -> Self:
        if self.type == "spark" and self.model_environment not in ("auto", "current"):
            raise ValueError(
                "names a Python in model_environment, but on Spark a model runs in the executors' "
                "own. Remove it, and set spark.pyspark.python instead"
            )
        return self


class DataSettings(SharedSection):
    """The sections that determine the split, which are all that a trainer requires."""

    features: LabelSettings
    training: TrainingSettings
    feast: FeastSettings = Field(default_factory=dict, validate_default=True)
    _root: Path

    @model_validator(mode="after")
    def _set_root(self, info: ValidationInfo) -> Self:
        self._root = info.context or Path.cwd()
        return self

    @property
    def root(self) -> Path:
        """The directory that relative paths are resolved against."""
        return self._root

    def resolve_path(self, path: str) -> str:
        """Return `path` unchanged if it is a URI, and otherwise resolved against `root`."""
        return path if "://" in path else str(self.root / Path(path).expanduser())


class BacktestSettings(DataSettings):
    """The settings of a backtest, which requires neither a registry nor a limit."""

    evaluation: Policy = Field(default_factory=dict, validate_default=True)


class Config(DataSettings):
    """mlgate's configuration. Sections and keys of other pipeline stages are ignored."""

    mlflow: MlflowSettings
    evaluation: Policy
    monitoring: Annotated[MonitoringSettings, BeforeValidator(lambda value: value or {})] = Field(
        default_factory=dict, validate_default=True
    )
    engine: EngineSettings = Field(default_factory=dict, validate_default=True)

    @model_validator(mode="after")
    def _validate_across_sections(self) -> Self:
        if not self.evaluation.has_limits:
            raise ValueError("evaluation has no limit. Add one, such as max_mae")
        if self.features.training_dataset_table and self.engine.type != "spark":
            raise ValueError("features.training_dataset_table needs `engine: {type: spark}`")
        return self

    def dump_policy(self) -> dict[str, Any]:
        """Return the settings that a verdict depends on, with credentials redacted."""
        return self._dump_policy_sections(redact, exclude_defaults=False)

    @property
    def policy_digest(self) -> str:
        """A hash of the settings that a verdict depends on.

        Defaults are omitted, so that a setting added in a later release changes no digest.
        """
        policy = self._dump_policy_sections(redact_uri_credentials, exclude_defaults=True)
        return self._compute_digest(mark_unset_metrics(policy))

    @property
    def accepted_digests(self) -> set[str]:
        """The digests of the policies whose passing verdicts are valid under this policy."""
        return (
            self._compute_accepted_digests(mark_unset_metrics) | self.digests_before_zero_baseline
        )

    @property
    def digests_before_zero_baseline(self) -> set[str]:
        """The `accepted_digests` that only a release without the zero baseline has stored."""
        current_digests = self._compute_accepted_digests(mark_unset_metrics)
        return self._compute_accepted_digests(omit_mae_metrics) - current_digests

    def _compute_accepted_digests(
        self, encode_metrics: Callable[[dict[str, Any]], dict[str, Any]]
    ) -> set[str]:
        """Return the digests of this policy and of stricter ones, after `encode_metrics`.

        Two settings relax the gate when they are false, so a pass with them unset is also valid.
        Release 0.1.0, in which false was the default, stored its verdicts under that digest.
        """
        dump = self._dump_policy_sections(redact_uri_credentials, exclude_defaults=True)
        policies = [encode_metrics(dump)]
        relaxing_keys = {"evaluation": "require_train_end", "feast": "filter_by_created_timestamp"}
        for section, key in relaxing_keys.items():
            if policies[0].get(section, {}).get(key) is False:
                stricter_policies = deepcopy(policies)
                for policy in stricter_policies:
                    del policy[section][key]
                policies += stricter_policies
        return {self._compute_digest(_drop_empty_sections(policy)) for policy in policies}

    def _compute_digest(self, policy: dict[str, Any]) -> str:
        if self.evaluation.losses:
            policy = policy | {"loss code": self.evaluation.compute_loss_fingerprints(self.root)}
        return hashlib.sha256(json.dumps(policy, sort_keys=True).encode()).hexdigest()[:16]

    def _dump_policy_sections(
        self, redact_text: Callable[[str], str], *, exclude_defaults: bool
    ) -> dict[str, Any]:
        """Dump the settings that a verdict depends on, applying `redact_text` to `features`."""
        include: dict[str, Any] = dict.fromkeys(("evaluation", "training", "features"), True)
        include["feast"] = {"filter_by_created_timestamp"}
        policy = self.model_dump(
            mode="json", include=include, exclude_none=True, exclude_defaults=exclude_defaults
        )
        policy["features"] = {key: redact_text(text) for key, text in policy["features"].items()}
        return _drop_empty_sections(policy)


def _drop_empty_sections(policy: dict[str, Any]) -> dict[str, Any]:
    return {section: settings for section, settings in policy.items() if settings}
