"""Publishing a look at the champion: as an MLflow run, as any rollback, and as report files.

They are written in that order, so that a rollback never exists without the run that supports it.
No tag of an evaluation is modified.
"""

from dataclasses import replace
from datetime import datetime

from mlgate.core.formatting import format_change, format_short_time
from mlgate.core.redaction import redact
from mlgate.core.schemas.run_details import RegistryOutcome
from mlgate.pipeline.run_logging import build_run_results, open_run
from mlgate.pipeline.session import Session
from mlgate.registry.entities import ModelVersion, RunResults
from mlgate.registry.promotion import roll_back_on_evidence
from mlgate.report.render.formats import render_files
from mlgate.report.report import Report


def publish_look(
    report: Report, version: ModelVersion, session: Session, *, may_roll_back: bool, dry_run: bool
) -> Report:
    """Record the look at `version` in `report`, and return the report with the outcome."""
    registry = session.registry
    report_directory = session.report_directory
    alias = session.config.mlflow.champion_alias
    monitoring = report.monitoring
    assert monitoring
    target = monitoring.rollback_target if may_roll_back and not dry_run else None

    def stage_report(run_id: str | None, holder: int | None, *, rolled_back: bool) -> Report:
        """Render the report into the staging directory."""
        uri = redact(registry.connection.uris[0])
        outcome = RegistryOutcome(
            uri=uri, dry_run=dry_run, alias=alias, holder=holder, run_id=run_id
        )
        staged_monitoring = monitoring.model_copy(update={"rolled_back": rolled_back})
        staged = report.model_copy(update={"registry": outcome, "monitoring": staged_monitoring})
        report_directory.stage(render_files(staged))
        return staged

    if dry_run:
        staged = stage_report(None, version.number, rolled_back=False)
        report_directory.commit()
        return staged

    run_name = f"{registry.name} v{version.number} monitor"
    with open_run(session, run_name, version, report.provenance) as run_id:
        staged = stage_report(run_id, target or version.number, rolled_back=target is not None)
        run_results = _build_look_results(staged, version)
        registry.finish_run(run_results, str(report_directory.staging_directory))
        if target:
            reason = _describe_evidence(report)
            labels_end = datetime.fromisoformat(report.holdout.end)
            numbers = (version.number, target)
            if not roll_back_on_evidence(registry, alias, numbers, reason, labels_end):
                holder = registry.get_registered_model().get_version_by_alias(alias)
                staged = stage_report(run_id, holder, rolled_back=False)
        report_directory.commit()
        registry.set_run_verdict(report.verdict)
    return staged


def _describe_evidence(report: Report) -> str:
    assert report.champion
    test = report.champion.sequential
    assert test
    change = "infinitely higher" if test.change is None else format_change(test.change)
    return (
        f"Monitored {report.metric_labels[test.metric].label} is {change} against version "
        f"{report.champion.version} since {format_short_time(test.since)}."
    )


def _build_look_results(report: Report, version: ModelVersion) -> RunResults:
    """Return the run's values. Their times are those of the labels, so that they plot in order."""
    monitoring = report.monitoring
    assert monitoring
    results = build_run_results(report, version)
    previous = report.champion
    metrics = {
        "change_from_previous": previous and previous.comparison and previous.comparison.change,
        "change_lower_bound": previous and previous.sequential and previous.sequential.lower,
        "label_age_days": monitoring.label_age_seconds and monitoring.label_age_seconds / 86400,
    }
    series: dict[str, dict[int, float]] = {}
    for period in monitoring.periods:
        for prefix, value in (("period", period.value), ("previous_period", period.previous_value)):
            if value is not None:
                values = series.setdefault(f"{prefix}_{monitoring.metric}", {})
                values[_to_milliseconds(period.start)] = value
    defined_metrics = {name: value for name, value in metrics.items() if isinstance(value, float)}
    return replace(
        results,
        metrics=results.metrics | defined_metrics,
        time=_to_milliseconds(report.holdout.end),
        series=series,
    )


def _to_milliseconds(iso_time: str) -> int:
    return int(datetime.fromisoformat(iso_time).timestamp() * 1000)
