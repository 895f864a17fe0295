"""Logging a report as an MLflow run, for `evaluate` and `monitor`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mlgate.core.errors import GateError
from mlgate.core.feature_record import FeatureRecord
from mlgate.core.schemas.run_details import Provenance
from mlgate.pipeline.session import Session
from mlgate.registry.entities import ModelVersion, RunResults
from mlgate.registry.run_summary import RunSummary
from mlgate.report.report import Report


@contextmanager
def open_run(
    session: Session, run_name: str, version: ModelVersion, provenance: Provenance
) -> Iterator[str]:
    """Start a run for `version`, and yield its id. An exception makes its verdict `error`."""
    registry = session.registry
    tags = {
        "mlgate.model_name": registry.name,
        "mlgate.model_version": str(version.number),
        "mlgate.policy_digest": provenance.policy_digest,
        "mlflow.source.git.commit": provenance.git_commit,
    }
    try:
        yield registry.start_run(
            session.config.mlflow.gate_experiment,
            run_name,
            {key: value for key, value in tags.items() if value},
            FeatureRecord(provenance.features, provenance.feature_service),
        )
    except BaseException:
        with suppress(GateError):
            registry.set_run_verdict("error")
        raise


def build_run_results(report: Report, version: ModelVersion) -> RunResults:
    """Return the metrics, the policy and the dataset of `report`."""
    policy_params = {
        f"{section}.{key}": value if isinstance(value, str) else json.dumps(value)
        for section, settings in report.provenance.policy.items()
        for key, value in settings.items()
    }
    metrics = report.metrics | {"baseline_ratio": report.baseline_ratio}
    return RunResults(
        metrics={name: value for name, value in metrics.items() if value is not None},
        params=policy_params,
        dataset=report.provenance.data,
        digest=report.provenance.data_digest,
        model_id=version.model_id,
        summary=RunSummary.from_report(report).model_dump_json(),
    )
