"""`mlgate monitor`: run the evaluation on the champion, with the labels after its release."""

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from mlgate.config.durations import parse_duration, to_nanoseconds
from mlgate.config.settings import Config
from mlgate.core.errors import GateError
from mlgate.core.formatting import format_duration
from mlgate.core.schemas.checks import ModelName
from mlgate.core.schemas.monitoring import Release
from mlgate.data.monitoring_split import NoMonitoredLabels
from mlgate.data.window import Deployment, EvaluationWindow
from mlgate.pipeline.publish_look import publish_look
from mlgate.pipeline.registered_version import evaluate_registered_version
from mlgate.pipeline.session import Session
from mlgate.registry.binding import get_own_tags
from mlgate.registry.entities import ModelVersion, VersionTag
from mlgate.registry.promotion import find_evidence_end
from mlgate.registry.proxy import Registry
from mlgate.registry.run_summary import read_run_summary
from mlgate.report.look import build_empty_look, build_look
from mlgate.report.provenance import collect_provenance
from mlgate.report.report import Report

_DEFAULT_WINDOW = timedelta(days=28)  # For a given split, if no release shows its length.


def run_monitor(session: Session, *, may_roll_back: bool, dry_run: bool) -> Report:
    """Judge the champion, log the look as a run, write its reports, and return the report.

    With `may_roll_back`, the alias returns to a previous champion that is shown to be better. With
    `dry_run`, MLflow is not modified.
    """
    config = session.config
    registry = session.registry
    version = session.version_loader.get_version_under_test().version
    release = _read_release(registry, version)
    evidence_end = find_evidence_end(
        registry, config.mlflow.champion_alias, may_write=may_roll_back and not dry_run
    )
    window = _create_window(config, version, release, evidence_end)
    policy = config.monitoring.create_policy(
        config.evaluation, has_given_split=bool(config.training.split_column)
    )
    try:
        result, provenance = evaluate_registered_version(session, window, policy)
    except NoMonitoredLabels as error:
        provenance = collect_provenance(
            error.table_name,
            0,
            config.root,
            policy=config.dump_policy(),
            policy_digest=config.policy_digest,
            engine=config.engine.type,
        )
        model = ModelName(name=registry.name, version=version.number)
        report = build_empty_look(model, error, provenance, release, time.time())
    else:
        report = build_look(result, provenance, release, time.time())
    session.version_loader.close()
    _require_recent_labels(report, config.monitoring.max_label_age)

    session.progress("Recording the look")
    return publish_look(report, version, session, may_roll_back=may_roll_back, dry_run=dry_run)


def _read_release(registry: Registry, version: ModelVersion) -> Release | None:
    """Return the evaluation that `version` was promoted on or, with no promotion, its latest."""
    tags = get_own_tags(version)
    run = registry.get_run(tags.get(VersionTag.PROMOTED_RUN) or tags.get(VersionTag.RUN_ID))
    summary = read_run_summary(registry, run) if run else None
    if run is None or summary is None:
        return None
    return Release(
        run_id=run.run_id,
        metrics={name: value for name, value in run.metrics.items() if name != "baseline_ratio"},
        **summary.model_dump(include=set(Release.model_fields)),
    )


def _create_window(
    config: Config, version: ModelVersion, release: Release | None, evidence_end: datetime | None
) -> EvaluationWindow:
    """Return the window of the labels after `release`. `training.test_end` does not limit it."""
    duration = config.training.test_duration
    holdout_start = None
    holdout_end = None
    if release:
        holdout_end = datetime.fromisoformat(release.end)
        holdout_start = datetime.fromisoformat(release.start)
    elif VersionTag.TRAIN_END not in version.tags:
        holdout_end = datetime.fromtimestamp((version.registered_at or 0) / 1e9, UTC)
    if config.training.split_column and not release:
        duration = _DEFAULT_WINDOW
    if config.monitoring.window:
        duration = parse_duration(config.monitoring.window)
    deployment = Deployment(
        holdout_start=holdout_start,
        holdout_end=holdout_end,
        duration=duration,
        evidence_end=evidence_end,
    )
    window = EvaluationWindow.from_settings(config.training)
    return replace(window, test_end=None, split_column=None, deployment=deployment)


def _require_recent_labels(report: Report, max_label_age: str | None) -> None:
    monitoring = report.monitoring
    assert monitoring
    age = monitoring.label_age_seconds
    if not max_label_age:
        return
    if age is not None and age <= to_nanoseconds(parse_duration(max_label_age)) / 1e9:
        return
    problem = "There is no label"
    if age is not None:
        problem = f"The newest label, at {monitoring.last_label}, is {format_duration(age)} old"
    raise GateError(
        f"{problem}, and monitoring.max_label_age allows {max_label_age}. Repair the job that "
        f"writes {report.provenance.data}.",
        check="max_label_age",
    )
