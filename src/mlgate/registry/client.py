"""The only client of MLflow's model registry. It runs in a worker; see `proxy`."""

import itertools
import logging
import math
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mlflow

from mlgate.core.errors import GateError, suggest_name
from mlgate.core.feature_record import FeatureRecord
from mlgate.registry import runs
from mlgate.registry.binding import has_valid_pass
from mlgate.registry.connection_settings import (
    TIMEOUT_VARIABLE,
    MlflowConnectionSettings,
    get_mlflow_variables,
)
from mlgate.registry.database_schema import require_current_schema
from mlgate.registry.databricks import require_alias_support
from mlgate.registry.entities import (
    LoggedParameters,
    ModelVersion,
    RecordedRun,
    RegisteredModel,
    RunResults,
    VersionReference,
    VersionTag,
)
from mlgate.registry.error_messages import call_if_permitted, get_or_none, translate_errors
from mlgate.registry.parameters import ParameterFetcher

_FIRST_PAGE_SIZE = 20  # Most searches end within the first few versions.
_LATER_PAGE_SIZE = 1000
_REQUEST_TIMEOUT_SECONDS = 20
_HAS_USER_TIMEOUT = TIMEOUT_VARIABLE in os.environ


@translate_errors
class MlflowRegistry:
    """A client for one registered model. Writes are idempotent, and failures raise `GateError`."""

    def __init__(
        self, connection: MlflowConnectionSettings, model_name: str, transfer_timeout: float = 60
    ) -> None:
        self.connection = connection
        self.name = model_name
        self._transfer_timeout = transfer_timeout
        for uri in connection.uris:
            require_current_schema(uri)
        if not connection.registry_uri and connection.tracking_uri.startswith("databricks"):
            # For this tracking URI, the default registry depends on MLflow's version.
            registry_uri = mlflow.get_registry_uri()
        else:
            registry_uri = connection.uris[0]
        require_alias_support(registry_uri)
        self._client = mlflow.MlflowClient(connection.tracking_uri, registry_uri)
        self._is_unity_catalog = registry_uri.startswith("databricks-uc")
        self._run_id: str | None = None
        self._parameter_fetcher = ParameterFetcher(self._client)

    @classmethod
    def create_in_worker(
        cls, connection: MlflowConnectionSettings, model_name: str, transfer_timeout: float
    ) -> MlflowRegistry:
        """Create a client after setting process-wide state, which only a worker may change."""
        os.chdir(connection.root)
        logging.disable(logging.CRITICAL)  # Each failure is reported once, as a `GateError`.
        os.environ.update(get_mlflow_variables(connection, _REQUEST_TIMEOUT_SECONDS))
        return cls(connection, model_name, transfer_timeout)

    def list_model_names(self) -> list[str]:
        """Return the names of at most 200 registered models."""
        return [model.name for model in self._client.search_registered_models(max_results=200)]

    def get_registered_model(self) -> RegisteredModel:
        """Return the model's aliases and tags. Raise if it is not registered."""
        model = get_or_none(self._client.get_registered_model, self.name)
        if model is None:
            raise GateError(
                f"mlflow.registered_model_name: {self.connection.uris[0]} has no model named "
                f"{self.name}. {suggest_name(self.name, self.list_model_names())}"
            )
        return RegisteredModel(
            aliases={alias: int(number) for alias, number in model.aliases.items()},
            tags=dict(model.tags),
            has_lowercase_aliases=self._is_unity_catalog,
        )

    def get_version(self, number: int, model_name: str | None = None) -> ModelVersion | None:
        """Return version `number` of this model or of `model_name`, or None if there is none."""
        name = self._normalize_name(model_name)
        mlflow_version = get_or_none(self._client.get_model_version, name, str(number))
        return None if mlflow_version is None else _convert_version(name, mlflow_version)

    def list_versions(self, min_number: int = 1) -> list[ModelVersion]:
        """Return every version whose number is at least `min_number`, the newest first."""
        return list(self._iterate_versions_from(min_number))

    def get_latest_version(self) -> ModelVersion | None:
        """Return the newest version that is ready."""
        return next((version for version in self._iterate_versions() if version.is_ready), None)

    def find_newest_passed_version(self, min_number: int) -> int | None:
        """Return the highest number, of at least `min_number`, of a version with a valid pass."""
        versions = self._iterate_versions_from(min_number)
        return next((version.number for version in versions if has_valid_pass(version)), None)

    def download_version(
        self, number: int, output_directory: str, model_name: str | None = None
    ) -> str:
        """Download version `number` into `output_directory`, and return the model's directory."""
        name = self._normalize_name(model_name)
        if self._is_unity_catalog:
            uri = f"models:/{name}/{number}"
        else:  # Other registries allow names with characters that break a `models:` URI.
            uri = self._client.get_model_version_download_uri(name, str(number))
        with _override_request_timeout(self._transfer_timeout):
            path = mlflow.artifacts.download_artifacts(
                uri, dst_path=output_directory, tracking_uri=self.connection.tracking_uri
            )
        return str(path)

    def get_recorded_features(self, version: ModelVersion) -> FeatureRecord:
        """Return the features that Feast's MLflow integration recorded for `version`.

        As in that integration, the version's tags take precedence over its run's.
        """
        return runs.parse_feature_tags(version.tags) or self.get_run_features(version.run_id)

    def get_run_features(self, run_id: str | None) -> FeatureRecord:
        """Return the features in the tags of the run `run_id`. It is empty if there is no run."""
        run = get_or_none(self._client.get_run, run_id) if run_id else None
        return runs.parse_feature_tags(run.data.tags if run else {})

    def get_run(self, run_id: str | None) -> RecordedRun | None:
        """Return the run `run_id`, or None if it does not exist."""
        run = get_or_none(self._client.get_run, run_id) if run_id else None
        return runs.convert_run(run) if run else None

    def list_runs(self, experiment_name: str) -> list[RecordedRun]:
        """Return the model's latest runs in `experiment_name`, the newest first."""
        return runs.search_model_runs(self._client, experiment_name, self.name)

    def read_run_report(self, run_id: str) -> bytes:
        """Return the contents of the run's `report.json`."""
        with tempfile.TemporaryDirectory(prefix="mlgate-") as directory:
            path = self._client.download_artifacts(run_id, "report.json", directory)
            return Path(path).read_bytes()

    def start_fetching_parameters(self, versions: list[ModelVersion]) -> None:
        """Start to fetch the logged parameters of `versions` in the background."""
        self._parameter_fetcher.start_fetching(versions)

    def wait_for_parameters(self, number: int, timeout: float) -> LoggedParameters:
        """Return those of version `number`, at most `timeout` seconds after the fetch started."""
        return self._parameter_fetcher.wait_for_parameters(number, timeout)

    def set_tag(self, number: int, key: VersionTag, value: str) -> None:
        """Set a tag of version `number`."""
        self._client.set_model_version_tag(self.name, str(number), str(key), value)

    def delete_tag(self, number: int, key: VersionTag) -> bool:
        """Delete a tag of version `number`. Return False if the credentials may not delete."""
        delete = self._client.delete_model_version_tag
        return call_if_permitted(delete, self.name, str(number), str(key))

    def set_model_tag(self, key: str, value: str) -> None:
        self._client.set_registered_model_tag(self.name, key, value)

    def delete_model_tag(self, key: str) -> None:
        self._client.delete_registered_model_tag(self.name, key)

    def set_alias(self, alias: str, number: int) -> None:
        self._client.set_registered_model_alias(self.name, alias, str(number))

    def delete_alias(self, alias: str) -> bool:
        """Delete `alias`. Return False if the credentials may not delete."""
        return call_if_permitted(self._client.delete_registered_model_alias, self.name, alias)

    def start_run(
        self,
        experiment_name: str,
        run_name: str,
        tags: dict[str, str],
        features: FeatureRecord,
    ) -> str:
        """Create the run of an evaluation or a look, and return its id."""
        experiment_id = runs.get_or_create_experiment(self._client, experiment_name)
        self._run_id = runs.create_run(self._client, experiment_id, run_name, tags, features)
        return self._run_id

    def finish_run(self, results: RunResults, report_directory: str) -> None:
        """Log `results` and the files in `report_directory` to the last started run, and end it."""
        assert self._run_id
        with _override_request_timeout(self._transfer_timeout):
            runs.log_results(self._client, self._run_id, results, report_directory)

    def set_run_verdict(self, verdict: str) -> None:
        """Tag the last started run, if any. An interrupted caller may not know its id."""
        if self._run_id:
            self._client.set_tag(self._run_id, runs.VERDICT_TAG, verdict)
            if verdict == "error":
                self._client.set_terminated(self._run_id, "FAILED")

    def _normalize_name(self, model_name: str | None) -> str:
        """Return `model_name`, or `self.name` if it is None or names the same model."""
        is_same_model = self._is_unity_catalog and (model_name or "").lower() == self.name.lower()
        return self.name if model_name is None or is_same_model else model_name

    def _iterate_versions_from(self, min_number: int) -> Iterator[ModelVersion]:
        return itertools.takewhile(
            lambda version: version.number >= min_number, self._iterate_versions()
        )

    def _iterate_versions(self) -> Iterator[ModelVersion]:
        """Return a lazy iterator over the versions, the newest first."""
        query = f"name {runs.format_name_condition(self.name)}"
        # Unity Catalog neither orders search results nor includes their tags.
        if self._is_unity_catalog:
            numbers = [int(match.version) for match in self._search_versions(query, None)]
            return filter(None, map(self.get_version, sorted(numbers, reverse=True)))
        matches = self._search_versions(query, ["version_number DESC"])
        return (_convert_version(self.name, match) for match in matches)

    def _search_versions(self, query: str, order_by: list[str] | None) -> Iterator[Any]:
        page_size = _FIRST_PAGE_SIZE
        page_token = None
        yielded_numbers = set()  # A version that is registered between two pages shifts the second.
        while True:
            page = self._client.search_model_versions(query, page_size, order_by, page_token)
            for mlflow_version in page:
                # Unity Catalog returns names in lower case.
                is_same_model = mlflow_version.name == self.name or self._is_unity_catalog
                if is_same_model and mlflow_version.version not in yielded_numbers:
                    yielded_numbers.add(mlflow_version.version)
                    yield mlflow_version
            page_size = _LATER_PAGE_SIZE
            page_token = page.token
            if not page_token:
                return


@contextmanager
def _override_request_timeout(timeout: float) -> Iterator[None]:
    """Set MLflow's request timeout to `timeout` seconds in the body, unless the user has set it.

    A server that proxies artifacts may send nothing until it has fetched a whole file.
    """
    previous_value = os.environ.get(TIMEOUT_VARIABLE, "")
    if not _HAS_USER_TIMEOUT:
        os.environ[TIMEOUT_VARIABLE] = str(math.ceil(timeout))
    try:
        yield
    finally:
        os.environ[TIMEOUT_VARIABLE] = previous_value or str(_REQUEST_TIMEOUT_SECONDS)


def _convert_version(model_name: str, mlflow_version: Any) -> ModelVersion:
    source = mlflow_version.source or ""
    creation_milliseconds = mlflow_version.creation_timestamp
    return ModelVersion(
        model_name=model_name,
        number=int(mlflow_version.version),
        is_ready=mlflow_version.status == "READY",
        tags=dict(mlflow_version.tags),
        run_id=mlflow_version.run_id or None,
        model_id=mlflow_version.model_id or _parse_logged_model_id(source),
        registered_at=creation_milliseconds * 10**6 if creation_milliseconds else None,
        copied_from=VersionReference.parse(source) if source.startswith("models:/") else None,
    )


def _parse_logged_model_id(source: str) -> str | None:
    match = re.fullmatch(r"models:/(m-\w+)", source)
    return match[1] if match else None
