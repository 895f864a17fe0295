"""`mlgate evaluate`: run the evaluation on a registered version, and record its verdict."""

from dataclasses import replace
from pathlib import Path

from mlgate.data.window import EvaluationWindow
from mlgate.engines.predictions_writer import PredictionsWriter
from mlgate.pipeline.champion_changes import ChampionChangeCollector
from mlgate.pipeline.publish import publish_result, revoke_passes_on_leak
from mlgate.pipeline.registered_version import evaluate_registered_version
from mlgate.pipeline.session import Session
from mlgate.report.report import Report


def run_gate(
    session: Session, *, dry_run: bool, waiver: str | None, predictions_path: Path | None
) -> Report:
    """Evaluate the session's version, write its verdict and reports, and return the report.

    With `dry_run`, the registry is not modified. `waiver` is the reason for continuing if the
    champion cannot be scored. The scored rows are written to `predictions_path`, if it is set.
    """
    config = session.config
    change_collector = ChampionChangeCollector(session)
    change_collector.start_fetching()
    writer = None
    if predictions_path:
        writer = PredictionsWriter.open(predictions_path, session.scratch_directory)
    window = EvaluationWindow.from_settings(config.training)
    with revoke_passes_on_leak(session, dry_run=dry_run):
        result, provenance = evaluate_registered_version(
            session, window, config.evaluation, waiver=waiver, writer=writer
        )
    changes = change_collector.collect_changes(result.context.models)
    result = replace(result, champion_changes=changes)
    session.version_loader.close()

    session.progress("Recording the verdict")
    model_version = session.version_loader.get_version_under_test().version
    return publish_result(result, provenance, model_version, session, dry_run=dry_run)
