"""The status of a registered model, read from its tags, its aliases and mlgate's runs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, get_args

from pydantic import BaseModel

from mlgate.config.settings import Config
from mlgate.core.errors import GateError
from mlgate.core.schemas.checks import Health
from mlgate.registry.alias_change import AliasChange
from mlgate.registry.binding import (
    describe_invalid_verdict,
    get_own_tags,
    get_scored_version,
    get_verdict,
)
from mlgate.registry.entities import ModelVersion, RecordedRun, VersionTag
from mlgate.registry.promotion import is_rolled_back
from mlgate.registry.proxy import Registry
from mlgate.registry.run_summary import RunSummary, read_run_summary

_METRIC_TAGS = (VersionTag.MAE.value, VersionTag.RMSE.value, VersionTag.R2.value)
_MAX_FETCHED_RUNS = 30


class VersionStatus(BaseModel, frozen=True):
    """The verdict, aliases and metrics of one version."""

    version: int
    verdict: str | None
    """None when the version was never evaluated in this model, or its verdict was cleared."""
    verdict_problem: str | None = None
    """Why the `evaluated` tag does not apply, as when it was copied or overwritten."""
    aliases: list[str]
    rolled_back: bool
    refit_of: int | None = None
    """For a refit, the version whose holdout metrics it is tagged with."""
    refit_of_model: str | None = None
    """The registered model of `refit_of`, if that is another one."""
    metrics: dict[str, float] = {}
    reason: str | None = None
    evaluated_at: str | None = None
    run_id: str | None = None
    data_digest: str | None = None
    current_policy: bool | None = None
    judged_on_same_rows: int = 0
    """The number of versions evaluated on these test rows, this one included.

    A high number risks overfitting the holdout.
    """
    test_start: str | None = None
    test_end: str | None = None
    baseline: str | None = None
    """The best baseline on those rows."""
    baseline_ratio: float | None = None
    """The version's error divided by that of `baseline`, which is comparable between periods."""


class Look(BaseModel, frozen=True):
    """One run of `mlgate monitor` that reached a verdict."""

    version: int
    verdict: str
    at: datetime
    start: str
    end: str
    metrics: dict[str, float]
    baseline_ratio: float | None
    failed_checks: list[str]
    run_id: str


class Status(BaseModel, frozen=True):
    """The versions of a registered model, and its changes of champion."""

    schema_version: Literal[1] = 1
    model: str
    versions: list[VersionStatus]
    moves: list[AliasChange]
    """Each version's latest promotion and rollback, newest first."""
    champion: int | None = None
    health: Look | None = None
    """The latest look at `champion` since it got the alias."""
    looks: list[Look] = []
    """The looks at every version, newest first."""
    runs_problem: str | None = None
    """Why the test periods and the looks, which are stored in runs, could not be read."""


def read_status(registry: Registry, config: Config) -> Status:
    """Return the model's status, from its tags and aliases and from mlgate's runs."""
    model = registry.get_registered_model()
    versions = registry.list_versions()
    runs_problem = None
    try:
        runs = registry.list_runs(config.mlflow.gate_experiment)
    except GateError as error:  # Reading the model needs no permission on the experiment.
        runs_problem = str(error)
        runs = []
    summaries = {} if runs_problem else _read_summaries(registry, versions, runs)
    data_digest_counts = Counter(
        version.tags.get(VersionTag.DATA_DIGEST) for version in versions if get_verdict(version)
    )
    moves = sorted(_list_moves(versions), key=lambda change: change.at, reverse=True)
    looks = list(_list_looks(runs, versions))
    champion = model.get_version_by_alias(config.mlflow.champion_alias)
    health = next((look for look in looks if look.version == champion), None)
    if health and moves and health.at < moves[0].at:
        health = None
    accepted_digests = config.accepted_digests
    return Status(
        model=registry.name,
        versions=[
            _build_version_status(
                version,
                model.aliases,
                data_digest_counts,
                accepted_digests,
                summaries.get(version.number),
            )
            for version in versions
        ],
        moves=moves,
        champion=champion,
        health=health,
        looks=looks,
        runs_problem=runs_problem,
    )


def _read_summaries(
    registry: Registry, versions: list[ModelVersion], runs: list[RecordedRun]
) -> dict[int, RunSummary | None]:
    """Return the summary of each version's evaluation, by version number.

    A run that is not in `runs`, or that an earlier release logged, needs requests of its own. They
    are made only for the latest `_MAX_FETCHED_RUNS` such versions.
    """
    runs_by_id = {run.run_id: run for run in runs}
    summaries = {}
    fetched_count = 0
    for version in filter(get_verdict, versions):
        run_id = version.tags.get(VersionTag.RUN_ID)
        run = runs_by_id.get(run_id or "")
        if not run or not run.summary:
            fetched_count += 1
            if fetched_count > _MAX_FETCHED_RUNS:
                continue
            # A server with authentication denies access to a run that no longer exists.
            with suppress(GateError):
                run = run or registry.get_run(run_id)
        summaries[version.number] = read_run_summary(registry, run) if run else None
    return summaries


def _list_moves(versions: list[ModelVersion]) -> Iterator[AliasChange]:
    for version in versions:
        tags = get_own_tags(version)
        for key in (VersionTag.PROMOTED, VersionTag.ROLLED_BACK):
            change = AliasChange.parse_tag(tags.get(key))
            if change:
                yield change.with_reason_from(tags.get(VersionTag.MOVE_REASONS, ""))


def _list_looks(runs: list[RecordedRun], versions: list[ModelVersion]) -> Iterator[Look]:
    """Yield the looks in `runs`. One that is older than its version is of a deleted model."""
    registration_times = {version.number: version.registered_at or 0 for version in versions}
    for run in runs:
        if run.verdict not in get_args(Health) or not run.summary or not run.version:
            continue
        if run.started_at * 10**6 < registration_times.get(run.version, 0):
            continue
        summary = RunSummary.model_validate_json(run.summary)
        yield Look(
            version=run.version,
            verdict=str(run.verdict),
            at=datetime.fromtimestamp(run.started_at / 1000, UTC),
            metrics={name: run.metrics[name] for name in _METRIC_TAGS if name in run.metrics},
            run_id=run.run_id,
            **summary.model_dump(include=set(Look.model_fields)),
        )


def _build_version_status(
    version: ModelVersion,
    aliases: dict[str, int],
    data_digest_counts: Counter[str | None],
    accepted_digests: set[str],
    summary: RunSummary | None,
) -> VersionStatus:
    # Result tags without a verdict were left by an interrupted run, and are ignored.
    verdict = get_verdict(version)
    tags = get_own_tags(version) if verdict else {}
    metrics = {}
    for key in _METRIC_TAGS:
        with suppress(KeyError, ValueError):
            metrics[key] = float(tags[key])
    refit_source = get_scored_version(version) if verdict else None
    data_digest = tags.get(VersionTag.DATA_DIGEST)
    return VersionStatus(
        version=version.number,
        verdict=verdict,
        verdict_problem=describe_invalid_verdict(version),
        aliases=sorted(alias for alias, number in aliases.items() if number == version.number),
        rolled_back=is_rolled_back(version),
        refit_of=refit_source.number if refit_source else None,
        refit_of_model=refit_source.model_name if refit_source else None,
        metrics=metrics,
        reason=tags.get(VersionTag.REASON),
        evaluated_at=tags.get(VersionTag.EVALUATED_AT),
        run_id=tags.get(VersionTag.RUN_ID),
        data_digest=data_digest,
        current_policy=tags.get(VersionTag.POLICY_DIGEST) in accepted_digests if tags else None,
        judged_on_same_rows=0 if data_digest is None else data_digest_counts[data_digest],
        test_start=summary.start if summary else None,
        test_end=summary.end if summary else None,
        baseline=summary.baseline if summary else None,
        baseline_ratio=summary.baseline_ratio if summary else None,
    )
