"""Publishing an `EvaluationResult`: as an MLflow run, a verdict on the version, and report files.

They are written in that order, so that a verdict never exists without the run that supports it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from mlgate.core.errors import GateError, format_list
from mlgate.core.redaction import redact
from mlgate.core.roles import Role
from mlgate.core.schemas.run_details import Provenance, RegistryOutcome
from mlgate.pipeline.run_logging import build_run_results, open_run
from mlgate.pipeline.session import Session
from mlgate.registry.entities import ModelVersion, VersionTag
from mlgate.registry.verdicts import (
    AliasState,
    predict_alias_version,
    revoke_passes,
    write_verdict,
)
from mlgate.report.builder import EvaluationResult, build_report
from mlgate.report.render.formats import render_files
from mlgate.report.report import Report


def publish_result(
    result: EvaluationResult,
    provenance: Provenance,
    version: ModelVersion,
    session: Session,
    *,
    dry_run: bool,
) -> Report:
    """Record the verdict of `result` on `version`, write the report files, and return the report.

    With `dry_run`, only the report files are written.
    """
    registry = session.registry
    report_directory = session.report_directory
    settings = session.config.mlflow
    alias = settings.candidate_alias
    has_passed = result.summary.verdict == "passed"
    # The report is built in a thread, while this one waits for the registry.
    report_future = session.executor.submit(build_report, result, provenance)

    def stage_report(alias_state: AliasState, run_id: str | None) -> Report:
        """Render the report into the staging directory."""
        outcome = RegistryOutcome(
            uri=redact(registry.connection.uris[0]),
            dry_run=dry_run,
            alias=alias,
            holder=alias_state.number,
            run_id=run_id,
        )
        report = report_future.result()
        notes = [alias_state.problem, *report.notes] if alias_state.problem else report.notes
        report = report.model_copy(update={"registry": outcome, "notes": notes})
        report_directory.stage(render_files(report))
        return report

    if dry_run:
        alias_version = registry.get_registered_model().get_version_by_alias(alias)
        report = stage_report(AliasState(alias_version), run_id=None)
        report_directory.commit()
        return report

    with open_run(session, f"{registry.name} v{version.number}", version, provenance) as run_id:
        # Log the run, with the report files as its artifacts.
        expected_state = AliasState(
            predict_alias_version(registry, version.number, alias, has_passed)
        )
        report = stage_report(expected_state, run_id)
        run_results = build_run_results(report, version)
        registry.finish_run(run_results, str(report_directory.staging_directory))

        # Write the verdict tag, and move the alias. An error in the block undoes both.
        tags = _build_version_tags(report, run_id)
        refit_source = session.version_loader.get_candidate().version if report.refit_of else None
        with write_verdict(registry, version, alias, has_passed, tags, refit_source) as alias_state:
            # They differ if another gate ran concurrently, or the alias could not be removed.
            if alias_state != expected_state:
                report = stage_report(alias_state, run_id)
            report_directory.commit()
            # This is last, so that the run never records a verdict that the version does not have.
            registry.set_run_verdict(report.verdict)
    return report


@contextmanager
def revoke_passes_on_leak(session: Session, *, dry_run: bool) -> Iterator[None]:
    """If the block finds a leak in the version under test, clear the passes that it invalidates."""
    try:
        yield
    except GateError as error:
        role = error.leak_role
        if dry_run or role in (None, Role.CHAMPION):
            raise
        outcome = _revoke_passes(session, role)
        if not outcome:
            raise
        raise GateError(f"{error} {outcome}", error.check, leak_role=role) from None


def _revoke_passes(session: Session, role: Role | None) -> str | None:
    """Clear the passes that depend on the model in `role`, and return a message if any existed."""
    loader = session.version_loader
    fetched = loader.get_version_under_test() if role is Role.REFIT else loader.get_candidate()
    alias = session.config.mlflow.candidate_alias
    try:
        numbers, alias_state = revoke_passes(session.registry, fetched.version, alias)
    except GateError as error:
        return f"An earlier pass could not be revoked. {error}"
    if not numbers:
        return None
    versions = format_list(f"version {number}" for number in numbers)
    return f"The earlier pass of {versions} is revoked. {alias_state.problem or ''}".rstrip()


def _build_version_tags(report: Report, run_id: str) -> dict[VersionTag, str | None]:
    """Return the tags that accompany the verdict tag. A value of None deletes the tag."""
    tags: dict[VersionTag, str | None] = {}
    for metric_tag in (VersionTag.MAE, VersionTag.RMSE, VersionTag.R2):
        value = report.metrics[metric_tag]
        tags[metric_tag] = None if value is None else repr(value)
    champion = report.champion
    return tags | {
        VersionTag.REASON: _format_verdict_reason(report),
        VersionTag.EVALUATED_AT: report.provenance.evaluated_at,
        VersionTag.RUN_ID: run_id,
        VersionTag.DATA_DIGEST: report.provenance.data_digest,
        VersionTag.POLICY_DIGEST: report.provenance.policy_digest,
        VersionTag.CHAMPION_VERSION: str(champion.version or "none") if champion else None,
        VersionTag.WAIVER: champion.waiver if champion else None,
    }


def _format_verdict_reason(report: Report) -> str:
    if not report.failures:
        return "Every check that applies held."
    first_failure, *other_failures = report.failures
    if not other_failures:
        return first_failure.message
    other_ids = ", ".join(check.id for check in other_failures)
    return f"{first_failure.message} Also failed: {other_ids}."
