"""The user's Feast repository: opening it, and retrieving features from it."""

import os
import re
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import yaml
from feast import FeatureStore, RepoConfig
from feast.infra.offline_stores.offline_store import RetrievalJob
from feast.utils import get_default_yaml_file_path

from mlgate.config.settings import FeastSettings
from mlgate.core.errors import GateError, wrap_errors
from mlgate.core.redaction import register_secrets
from mlgate.features.asof_join import ViewLookup
from mlgate.features.catalog import FeatureCatalog
from mlgate.features.lookups import read_rows_in_range
from mlgate.features.read_only_registry import build_read_only_registry_settings
from mlgate.features.requests import restore_versioned_names
from mlgate.features.restatements import find_late_requests, read_warehouse_rows
from mlgate.features.selection import REQUEST_TIME, FeatureSelection
from mlgate.features.source_files import LocalStoreType, SourceFiles, is_readable_source
from mlgate.features.store import AS_OF_STORE_TYPE
from mlgate.features.store_equivalence import find_source_incompatibility
from mlgate.features.view_functions import ViewFunctionLoader

_FEAST_LOCAL_STORE_TYPES = ("file", "dask", "duckdb")
LOCAL_STORE_TYPES = (*_FEAST_LOCAL_STORE_TYPES, AS_OF_STORE_TYPE)


@dataclass(frozen=True)
class StoreChoice:
    """The offline store that retrieves a selection of features."""

    type: str
    fast_join_declined_reason: str | None = None
    """Why the as-of store was not substituted for a store that it normally replaces."""


class FeatureRepository:
    """A Feast repository, opened read-only. Use `open` to create one."""

    def __init__(self, path: Path, settings: FeastSettings, project_root: Path) -> None:
        self.path = path
        self.settings = settings
        self._function_loader = ViewFunctionLoader(path, project_root)
        self._filter_by_created = bool(settings.filter_by_created_timestamp)
        self._store_choices: dict[object, StoreChoice] = {}

    @classmethod
    def open(cls, settings: FeastSettings, project_root: Path) -> FeatureRepository:
        """Read `feature_store.yaml` and the registry of the repository that `settings` name."""
        path = project_root / Path(settings.repo_path).expanduser()
        repository = cls(path, settings, project_root)
        repository._read_registry()
        return repository

    def choose_store(self, selection: FeatureSelection) -> StoreChoice:
        """Return the as-of store if it can replace the configured store, or else that store."""
        cache_key = (selection.service, selection.references)
        if cache_key not in self._store_choices:
            self._store_choices[cache_key] = self._choose_store_uncached(selection)
        return self._store_choices[cache_key]

    def uses_as_of_store(self, selection: FeatureSelection) -> bool:
        return self.choose_store(selection).type == AS_OF_STORE_TYPE

    def find_fast_join_incompatibility(self, selection: FeatureSelection) -> str | None:
        """Return why the as-of join might differ from Feast's `file` or `duckdb` store, or None."""
        if self.store_type not in _FEAST_LOCAL_STORE_TYPES:
            return None
        for view, lookup in self.catalog.list_view_lookups(selection):
            reason = find_source_incompatibility(self._get_source_files(view), lookup)
            if reason:
                return f"the source of {view.name} {reason}"
        return None

    def fetch_features(self, selection: FeatureSelection, requests: pa.Table) -> pa.Table:
        """Return `requests` with the features of `selection`. The row order is unspecified."""
        if not selection.references:
            return requests
        store_type = self.choose_store(selection).type
        with self.wrap_retrieval(store_type):
            job = self.create_retrieval_job(store_type, selection, requests.to_pandas())
            # An on-demand view's function may import a module of the project when it is called.
            with (
                self._function_loader.allow_project_imports()
                if selection.is_on_demand
                else nullcontext()
            ):
                return restore_versioned_names(job.to_arrow(), selection)

    def create_retrieval_job(
        self, store_type: str, selection: FeatureSelection, requests: Any
    ) -> RetrievalJob:
        """Return the job that joins `selection` to `requests`, a pandas or Spark DataFrame."""
        feature_store = self.get_feature_store(store_type)
        if selection.service:
            features = feature_store.get_feature_service(selection.service)
        else:
            features = self.catalog.sort_references_by_key_count(selection.references)
        return feature_store.get_historical_features(
            requests,
            features,
            full_feature_names=True,
            filter_by_created_timestamp=self._filter_by_created,
        )

    @contextmanager
    def wrap_retrieval(self, store_type: str) -> Iterator[None]:
        """Set up a retrieval from the store `store_type`, and convert its errors to `GateError`."""
        problem = f"Feast's offline store, {store_type}, could not fetch the features"
        with (
            wrap_errors(problem, f"Check the views and their sources in {self.path}."),
            # Only the DuckDB store resolves a source's path against the working directory.
            chdir(self.path) if store_type == "duckdb" else nullcontext(),
            self._function_loader.activate(),
        ):
            yield

    def get_feature_store(self, store_type: str) -> FeatureStore:
        """Return this repository's `FeatureStore` with the offline store `store_type`."""
        if store_type not in self._feature_stores:
            self._feature_stores[store_type] = self._open_feature_store(store_type)
        return self._feature_stores[store_type]

    def list_views_to_check_for_restatements(
        self, selection: FeatureSelection
    ) -> list[tuple[Any, ViewLookup]]:
        """Return the views that have created timestamps, each with its lookup.

        The list is empty if `feast.filter_by_created_timestamp` is set.
        """
        if self.settings.filter_by_created_timestamp is not None:
            return []
        view_lookups = self.catalog.list_view_lookups(selection)
        return [(view, lookup) for view, lookup in view_lookups if lookup.created_column]

    def find_late_values(
        self, selection: FeatureSelection, requests: pa.Table
    ) -> dict[str, pa.Table]:
        """Return, for each view with created timestamps, the `requests` whose value came late."""
        tables = {}
        with self.wrap_retrieval(self.store_type):
            for view, lookup in self.list_views_to_check_for_restatements(selection):
                if is_readable_source(view.batch_source, self.path):
                    dataset = self._get_source_files(view).dataset
                    source = read_rows_in_range(dataset, lookup, requests, REQUEST_TIME)
                else:
                    config = self.get_feature_store(self.store_type).config
                    source = read_warehouse_rows(config, view, lookup, requests)
                tables[lookup.view_name] = find_late_requests(requests, source, lookup)
        return tables

    def _read_registry(self) -> None:
        with (
            wrap_errors(
                f"The Feast repository at {self.path} cannot be opened",
                "Check feast.repo_path and the feature_store.yaml there.",
            ),
            self._function_loader.activate(),
        ):
            self._repository_settings = _read_repository_settings(self.path)
            section = self._repository_settings.get("offline_store") or {}
            self.store_settings = section if isinstance(section, dict) else {"type": section}
            self.store_type: str = self.store_settings.get("type", "file")
            self._emulated_store: LocalStoreType = (
                "duckdb" if self.store_type == "duckdb" else "file"
            )
            # Configuring one of Feast's stores imports Dask or Ibis. The as-of store needs neither.
            feature_store = self._open_feature_store(AS_OF_STORE_TYPE)
            self._feature_stores = {AS_OF_STORE_TYPE: feature_store}
            self.catalog = FeatureCatalog(feature_store, self.path, self._function_loader)

    def _choose_store_uncached(self, selection: FeatureSelection) -> StoreChoice:
        if self.store_type not in LOCAL_STORE_TYPES:
            return StoreChoice(self.store_type)
        views = self.catalog.list_stored_views(selection)
        readable_sources = [
            self._get_source_files(view)
            for view in views
            if is_readable_source(view.batch_source, self.path)
        ]
        are_all_readable = len(readable_sources) == len(views)
        if are_all_readable and self.store_type == AS_OF_STORE_TYPE:
            return StoreChoice(AS_OF_STORE_TYPE)
        declined_reason = None
        with self.wrap_retrieval(AS_OF_STORE_TYPE):
            if are_all_readable and self.settings.fast_join:
                declined_reason = self.find_fast_join_incompatibility(selection)
                if not declined_reason:
                    return StoreChoice(AS_OF_STORE_TYPE)
            for files in readable_sources:
                if files.is_delta and not files.is_declared_delta:
                    raise GateError(
                        f"The source of the view {files.view.name} is a Delta table, in which "
                        "Feast would read old versions' rows too. Declare it with "
                        "file_format=DeltaFormat()."
                    )
        store_type = "file" if self.store_type == AS_OF_STORE_TYPE else self.store_type
        return StoreChoice(store_type, declined_reason)

    def _get_source_files(self, view: Any) -> SourceFiles:
        return SourceFiles(view, self.path, self._emulated_store)

    def _get_store_settings(self, store_type: str) -> dict[str, Any]:
        """Return the `offline_store` section of feature_store.yaml for the store `store_type`."""
        is_configured_store = store_type == self.store_type
        if not store_type.startswith("mlgate."):
            return self.store_settings if is_configured_store else {"type": store_type}
        if is_configured_store:
            settings = self.store_settings
        else:
            settings = {"type": store_type, "like": self._emulated_store}
        # mlgate's setting overrides that of the store.
        return settings | {"filter_by_created_timestamp": self._filter_by_created}

    def _open_feature_store(self, store_type: str) -> FeatureStore:
        store_settings = dict(self._get_store_settings(store_type))
        config = RepoConfig(**self._repository_settings | {"offline_store": store_settings})
        config.repo_path = self.path
        with self._function_loader.activate():
            return FeatureStore(str(self.path), config)


def _read_repository_settings(repository_path: Path) -> dict[str, Any]:
    """Return the contents of feature_store.yaml, changed so that Feast writes nothing."""
    text = get_default_yaml_file_path(repository_path).read_text("utf-8")
    # Each variable's raw value is registered too, since YAML may truncate or misparse a secret.
    for key, variable in re.findall(r"(\w+)[\"']?:\s*[\"']?\$\{?(\w+)", text):
        register_secrets(os.environ.get(variable), key)
    settings = yaml.safe_load(os.path.expandvars(text))
    register_secrets(settings)
    settings.pop("mlflow", None)  # Feast's logging would change the caller's MLflow settings.
    registry_settings = build_read_only_registry_settings(
        settings["registry"], settings["project"], repository_path
    )
    return settings | {"registry": registry_settings}
