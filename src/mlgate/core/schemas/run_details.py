"""The parts of a report that say what was tested, with what, and what the registry now holds."""

from typing import Any, Literal

from mlgate.core.schemas.scores import ReportModel


class Holdout(ReportModel):
    """The test period and its calendar."""

    start: str
    end: str
    frequency: str
    timezone: str | None
    open_steps_a_week: int | None = None
    """The steps per week, if some days or hours never have data. Steps exclude those times."""
    season: int | None
    horizon: int | Literal["from_cutoff"]
    series_keys: list[str]
    is_time_series: bool = True
    """False if few keys have a history, so that `season` and `horizon` do not apply."""
    weight_column: str | None = None
    split_column: str | None = None


class Provenance(ReportModel):
    """The data, policy and software that produced a report."""

    evaluated_at: str
    data: str
    data_digest: str
    policy: dict[str, Any]
    policy_digest: str | None = None
    features: list[str] = []
    feature_service: str | None = None
    offline_store: str | None = None
    fast_join_declined: str | None = None
    """Why the as-of store did not replace the repository's offline store."""
    filter_by_created_timestamp: bool | None = None
    engine: str = "local"
    model_environments: dict[str, str] = {}
    """By role: `current`, the configured interpreter, or `recorded:` and its differences."""
    timestamp_column: str | None = None
    git_commit: str | None = None
    libraries: dict[str, str] = {}
    saved_with: dict[str, str] = {}
    """The model's recorded package versions, where another version or none is installed."""


class RegistryOutcome(ReportModel):
    """The state of the registry after the evaluation."""

    uri: str
    dry_run: bool
    run_id: str | None = None
    alias: str
    holder: int | None = None
    """The version that `alias` points to."""
