"""Logging an evaluation or a look as an MLflow run, and reading such runs."""

import json
import re
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress

from mlflow import MlflowClient, entities
from mlflow.exceptions import MlflowException

from mlgate.core.errors import GateError
from mlgate.core.feature_record import FeatureRecord
from mlgate.registry.connection_settings import get_local_path
from mlgate.registry.entities import RecordedRun, RunResults
from mlgate.registry.error_messages import call_if_permitted

VERDICT_TAG = "mlgate.verdict"
_SUMMARY_TAG = "mlgate.summary"
_REQUEST_ID_TAG = "mlgate.request_id"
# Feast's MLflow integration sets these two on a training run, and mlgate on an evaluation run.
_FEATURE_SERVICE_TAG = "feast.feature_service"
_FEATURE_REFERENCES_TAG = "feast.feature_refs"
_MAX_VALUE_LENGTH = 6000
_MAX_RUN_NAME_LENGTH = 250
_MAX_SEARCHED_RUNS = 1000


def parse_feature_tags(tags: Mapping[str, str]) -> FeatureRecord:
    """Return the feature references and service in `tags`. A truncated list is ignored."""
    tag_value = tags.get(_FEATURE_REFERENCES_TAG, "")
    is_complete = tag_value and not tag_value.endswith("...")
    references = [part.strip() for part in tag_value.split(",") if part.strip()]
    return FeatureRecord(references if is_complete else None, tags.get(_FEATURE_SERVICE_TAG))


def get_or_create_experiment(client: MlflowClient, name: str) -> str:
    """Return the id of the experiment `name`, and create it if it does not exist."""
    experiment = client.get_experiment_by_name(name)
    if not experiment:
        artifact_location = _get_artifact_location(client.tracking_uri)
        try:
            return client.create_experiment(name, artifact_location)
        except MlflowException:
            experiment = client.get_experiment_by_name(name)  # Another process may have created it.
            if not experiment:
                raise
    if experiment.lifecycle_stage != "active":
        raise GateError(
            f"The MLflow experiment {name} is deleted. Restore it, or name another in "
            "mlflow.gate_experiment."
        )
    return experiment.experiment_id


def create_run(
    client: MlflowClient,
    experiment_id: str,
    run_name: str,
    tags: dict[str, str],
    features: FeatureRecord,
) -> str:
    """Create a run with `tags` and the tags that record `features`, and return its id."""
    feature_values = {
        _FEATURE_SERVICE_TAG: features.service,
        _FEATURE_REFERENCES_TAG: ",".join(features.references or []),
    }
    feature_tags = {
        key: value
        for key, value in feature_values.items()
        if value and len(value) < _MAX_VALUE_LENGTH
    }
    request_id = uuid.uuid4().hex
    run_tags = feature_tags | tags | {_REQUEST_ID_TAG: request_id}
    run_name = run_name[-_MAX_RUN_NAME_LENGTH:]
    # A request whose reply is lost has still created a run. Some releases of MLflow's client then
    # raise, and others repeat the request.
    try:
        run_id = client.create_run(experiment_id, tags=run_tags, run_name=run_name).info.run_id
    except MlflowException:
        created_run_id = _deduplicate_runs(client, experiment_id, request_id, None)
        if created_run_id is None:
            raise
        return created_run_id
    if get_local_path(client.tracking_uri) is None:
        _deduplicate_runs(client, experiment_id, request_id, run_id)
    return run_id


def log_results(
    client: MlflowClient, run_id: str, results: RunResults, report_directory: str
) -> None:
    """Log `results` and the files in `report_directory` to the run `run_id`, and end it."""
    if results.time is None:
        timestamp = int(time.time() * 1000)
        metrics = [entities.Metric(*item, timestamp, 0) for item in results.metrics.items()]
    else:
        metrics = [_create_timed_metric(*item, results.time) for item in results.metrics.items()]
    metrics += [
        _create_timed_metric(key, value, timestamp)
        for key, values in results.series.items()
        for timestamp, value in values.items()
    ]
    params = [
        entities.Param(key, value[:_MAX_VALUE_LENGTH]) for key, value in results.params.items()
    ]
    tags = [entities.RunTag(_SUMMARY_TAG, results.summary)]
    client.log_batch(run_id, metrics, params, tags, synchronous=True)
    _log_inputs(client, run_id, results)
    client.log_artifacts(run_id, report_directory)
    client.set_terminated(run_id)


def convert_run(run: entities.Run) -> RecordedRun:
    """Return what mlgate has recorded in `run`."""
    tags = run.data.tags
    version = tags.get("mlgate.model_version", "")
    return RecordedRun(
        run_id=run.info.run_id,
        started_at=run.info.start_time,
        version=int(version) if version.isdecimal() else None,
        verdict=tags.get(VERDICT_TAG),
        metrics=dict(run.data.metrics),
        summary=tags.get(_SUMMARY_TAG),
    )


def search_model_runs(
    client: MlflowClient, experiment_name: str, model_name: str
) -> list[RecordedRun]:
    """Return the latest `_MAX_SEARCHED_RUNS` runs of `model_name`, the newest first."""
    experiment = client.get_experiment_by_name(experiment_name)
    if not experiment:
        return []
    query = f"tags.`mlgate.model_name` {format_name_condition(model_name)}"
    matches = client.search_runs([experiment.experiment_id], query, max_results=_MAX_SEARCHED_RUNS)
    return [convert_run(run) for run in matches if run.data.tags["mlgate.model_name"] == model_name]


def format_name_condition(name: str) -> str:
    """Return the operator and operand of a filter that matches `name`, and maybe other names.

    Filter strings have no escapes, so a quote or a backslash is replaced by a wildcard.
    """
    pattern = re.sub(r"['\"\\]", "_", name)
    return f"{'=' if pattern == name else 'LIKE'} '{pattern}'"


def _create_timed_metric(key: str, value: float, timestamp: int) -> entities.Metric:
    """Return a metric whose step is the hour of `timestamp`, so that runs share both axes."""
    timestamp = max(timestamp, 0)  # MLflow rejects a time before 1970.
    return entities.Metric(key, value, timestamp, timestamp // 3_600_000)


def _deduplicate_runs(
    client: MlflowClient, experiment_id: str, request_id: str, run_id: str | None
) -> str | None:
    """Keep `run_id`, or else the first run that `request_id` created, and return its id.

    The other runs are ended and deleted. No verdict depends on that, so errors are ignored.
    """
    with suppress(MlflowException):
        query = f"tags.`{_REQUEST_ID_TAG}` = '{request_id}'"
        for run in client.search_runs([experiment_id], query):
            run_id = run_id or run.info.run_id
            if run.info.run_id != run_id:
                client.set_terminated(run.info.run_id, "KILLED")
                call_if_permitted(client.delete_run, run.info.run_id)
    return run_id


def _log_inputs(client: MlflowClient, run_id: str, results: RunResults) -> None:
    """Log the dataset, and link the logged model if that is possible.

    The link needs the permission to update the model's experiment, and a model that still exists.
    """
    datasets = [_create_dataset_input(results)]
    if results.model_id:
        try:
            client.log_inputs(run_id, datasets, [entities.LoggedModelInput(results.model_id)])
            return
        except MlflowException as error:
            if error.error_code not in ("PERMISSION_DENIED", "RESOURCE_DOES_NOT_EXIST"):
                raise
    client.log_inputs(run_id, datasets)


def _get_artifact_location(tracking_uri: str) -> str | None:
    """Return a location beside a SQLite database, or None for any other store's default.

    The default of a SQLite store is in the working directory, which varies between runs.
    """
    database_path = get_local_path(tracking_uri)
    if database_path is None or not database_path.is_file():
        return None
    return (database_path.parent / "mlruns" / "mlgate").as_uri()


def _create_dataset_input(results: RunResults) -> entities.DatasetInput:
    source = json.dumps({"uri": results.dataset})
    dataset = entities.Dataset("test rows", results.digest, "external", source)
    return entities.DatasetInput(dataset, [entities.InputTag("mlflow.data.context", "eval")])
