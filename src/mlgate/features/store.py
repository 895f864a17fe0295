"""A Feast offline store for Parquet and Delta sources whose point-in-time join is not quadratic.

To use it, set this in feature_store.yaml:

    offline_store:
      type: mlgate.features.store.AsOfOfflineStore
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
from feast import FeatureView, OnDemandFeatureView, RepoConfig
from feast.infra.offline_stores.offline_store import OfflineStore, RetrievalJob, RetrievalMetadata
from feast.infra.offline_stores.offline_utils import infer_event_timestamp_from_entity_df
from feast.repo_config import FeastConfigBaseModel

from mlgate.core.errors import GateError
from mlgate.features.asof_join import ViewLookup, join_features_as_of
from mlgate.features.column_types import (
    attach_pandas_dtypes,
    cast_to_duckdb_type,
    cast_to_store_type,
    get_pandas_dtypes,
)
from mlgate.features.feast_private import ArrowRetrievalJob, with_offline_store
from mlgate.features.lookups import build_lookups, read_matches
from mlgate.features.source_files import LocalStoreType, SourceFiles, is_readable_source
from mlgate.io.timestamps import to_timestamps

AS_OF_STORE_TYPE = "mlgate.features.store.AsOfOfflineStore"


class AsOfOfflineStoreConfig(FeastConfigBaseModel):
    """The `offline_store` section of feature_store.yaml for `AsOfOfflineStore`."""

    type: str = AS_OF_STORE_TYPE
    like: LocalStoreType = "file"
    """The Feast store whose choice of files and column types is emulated."""
    filter_by_created_timestamp: bool = False
    """Whether to filter in every retrieval, and not only in those that pass this option."""


def _delegate_to_file_store(method_name: str) -> Any:
    """Return a static method that calls the method `method_name` of Feast's file store.

    That store is imported on the first call, because Dask is slow to import.
    """

    def call_file_store(config: RepoConfig, *arguments: Any, **options: Any) -> Any:
        from feast.infra.offline_stores.dask import DaskOfflineStore, DaskOfflineStoreConfig

        config = with_offline_store(config, DaskOfflineStoreConfig())
        return getattr(DaskOfflineStore, method_name)(config, *arguments, **options)

    return staticmethod(call_file_store)


class AsOfOfflineStore(OfflineStore):
    """An offline store that performs the join itself, and delegates the rest to the file store."""

    supports_filter_by_created_timestamp = True

    pull_latest_from_table_or_query = _delegate_to_file_store("pull_latest_from_table_or_query")
    pull_all_from_table_or_query = _delegate_to_file_store("pull_all_from_table_or_query")
    write_logged_features = _delegate_to_file_store("write_logged_features")
    offline_write_batch = _delegate_to_file_store("offline_write_batch")

    @staticmethod
    def get_historical_features(
        config: RepoConfig,
        feature_views: list[FeatureView],
        feature_refs: list[str],
        entity_df: pd.DataFrame | str | None,
        registry: Any,
        project: str,
        full_feature_names: bool = False,
        **options: Any,
    ) -> RetrievalJob:
        are_all_readable = all(
            is_readable_source(view.batch_source, config.repo_path) for view in feature_views
        )
        if not are_all_readable or not isinstance(entity_df, pd.DataFrame):
            return _delegate_to_file_store("get_historical_features")(
                config,
                feature_views,
                feature_refs,
                entity_df,
                registry,
                project,
                full_feature_names,
                **options,
            )
        request_dtypes = dict(entity_df.dtypes)
        time_column = infer_event_timestamp_from_entity_df(request_dtypes)
        requests = pa.Table.from_pandas(entity_df, preserve_index=False, nthreads=1)
        times = to_timestamps(requests[time_column], time_column)
        requests = requests.set_column(requests.column_names.index(time_column), time_column, times)
        filter_by_created = (
            options.get("filter_by_created_timestamp")
            or config.offline_store.filter_by_created_timestamp
        )
        view_lookups = build_lookups(
            feature_views,
            feature_refs,
            full_feature_names=full_feature_names,
            filter_by_created=filter_by_created,
        )
        time_range = pa.compute.min_max(times.cast(pa.timestamp("us", "UTC"), safe=False)).as_py()
        keys = [name for name in requests.column_names if name != time_column]
        return _AsOfRetrievalJob(
            partial(_join_views, requests, time_column, request_dtypes, view_lookups, config),
            config,
            OnDemandFeatureView.get_requested_odfvs(feature_refs, project, registry),
            RetrievalMetadata(feature_refs, keys, time_range["min"], time_range["max"]),
            full_feature_names=full_feature_names,
        )


def _join_views(
    requests: pa.Table,
    time_column: str,
    request_dtypes: Mapping[str, Any],
    view_lookups: Sequence[tuple[FeatureView, ViewLookup]],
    config: RepoConfig,
) -> pa.Table:
    """Return `requests`, whose pandas dtypes are `request_dtypes`, with every lookup's features."""
    emulated_store = config.offline_store.like
    columns = dict(zip(requests.column_names, requests.columns, strict=True))
    dtypes = {name: dtype for name, dtype in request_dtypes.items() if name != time_column}
    for view, lookup in view_lookups:
        missing_keys = lookup.key_columns.keys() - set(requests.column_names)
        if missing_keys:
            raise GateError(f"Add the join key {min(missing_keys)} of {view.name} to entity_df.")
        duplicate_names = lookup.feature_columns.keys() & columns.keys()
        if duplicate_names:
            raise GateError(f"Remove {min(duplicate_names)} from entity_df: it is also a feature.")
        files = SourceFiles(view, config.repo_path, emulated_store)
        source = read_matches(files.dataset, lookup, requests, time_column)
        features = join_features_as_of(requests, time_column, source, lookup)
        for name, source_column in lookup.feature_columns.items():
            columns[name] = cast_to_store_type(features[name], files, source_column)
        dtypes |= get_pandas_dtypes(files, lookup.feature_columns)
    if emulated_store == "duckdb":
        return pa.table({name: cast_to_duckdb_type(column) for name, column in columns.items()})
    return attach_pandas_dtypes(pa.table(columns), dtypes)


class _AsOfRetrievalJob(ArrowRetrievalJob):
    # These override abstract properties of `RetrievalJob`.
    full_feature_names: bool = False
    on_demand_feature_views: Any = None
    metadata: Any = None

    def __init__(
        self,
        join: Callable[[], pa.Table],
        config: RepoConfig,
        on_demand_feature_views: list[OnDemandFeatureView],
        metadata: RetrievalMetadata,
        *,
        full_feature_names: bool,
    ) -> None:
        self.join = join
        self.repo_path = str(config.repo_path)
        self.full_feature_names = full_feature_names
        self.metadata = metadata
        self.on_demand_feature_views = on_demand_feature_views

    def persist(
        self, storage: Any, allow_overwrite: bool = False, timeout: int | None = None
    ) -> None:
        from feast.infra.offline_stores.dask import DaskRetrievalJob

        DaskRetrievalJob.persist(self, storage, allow_overwrite, timeout)
