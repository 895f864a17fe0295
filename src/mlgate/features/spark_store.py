"""Feast's Spark offline store, with the as-of join instead of its SQL.

That SQL pairs every request with every source row of its key, and only then compares times. Here
both sides are sharded by key, and each shard is joined by `asof_join.append_features_as_of`.
"""

import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from feast import FeatureView, OnDemandFeatureView, RepoConfig
from feast.infra.offline_stores.contrib.spark_offline_store.spark import (
    SparkOfflineStore,
    SparkOfflineStoreConfig,
    SparkRetrievalJob,
)
from feast.infra.offline_stores.contrib.spark_offline_store.spark_source import SparkSource
from feast.infra.offline_stores.offline_store import RetrievalMetadata
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import StructField, StructType

from mlgate.core.errors import GateError
from mlgate.data.calendar import DAY
from mlgate.features.asof_join import ViewLookup, append_features_as_of, to_nanoseconds
from mlgate.features.feast_private import SparkFrameMixin
from mlgate.features.lookups import build_lookups, build_time_filter, require_source_columns
from mlgate.features.restatements import LATE_REQUEST_SCHEMA, find_late_requests
from mlgate.features.selection import REQUEST_TIME, ROW_ID
from mlgate.features.source_files import LocalStoreType, SourceFiles, is_readable_source
from mlgate.io.spark_frames import get_arrow_schema, get_column, scan_table
from mlgate.io.spark_shards import SHARD_COLUMN, compute_shard, map_shards
from mlgate.io.spark_time_zone import use_source_time_zone

SPARK_STORE_TYPE = "mlgate.features.spark_store.SparkAsOfOfflineStore"
_REQUESTS_PER_SHARD = 250_000

type _TimeRange = tuple[int, int]
"""The minimum and maximum request time, in nanoseconds since the epoch."""


def is_joinable(view: FeatureView, repository_path: Path) -> bool:
    """Return whether this store can read the source of `view`, and the view uses it unchanged.

    A view with a transformation or aggregations needs Feast's own store.
    """
    source = view.batch_source
    is_computed = getattr(view, "feature_transformation", None) or getattr(
        view, "aggregations", None
    )
    is_readable = is_readable_source(source, repository_path) or isinstance(source, SparkSource)
    return is_readable and not is_computed


class SparkAsOfOfflineStoreConfig(SparkOfflineStoreConfig):
    """The settings of Feast's Spark store, and those of `AsOfOfflineStoreConfig`."""

    type: str = SPARK_STORE_TYPE
    like: LocalStoreType = "file"
    filter_by_created_timestamp: bool = False


class SparkAsOfOfflineStore(SparkOfflineStore):
    """A Spark offline store whose point-in-time join is not quadratic."""

    supports_filter_by_created_timestamp = True

    @staticmethod
    def get_historical_features(
        config: RepoConfig,
        feature_views: list[FeatureView],
        feature_refs: list[str],
        entity_df: DataFrame,
        registry: Any,
        project: str,
        full_feature_names: bool = False,
        **options: Any,
    ) -> SparkRetrievalJob:
        session = entity_df.sparkSession
        microseconds = functions.unix_micros(get_column(REQUEST_TIME))
        request_count, min_microseconds, max_microseconds = entity_df.agg(
            functions.count("*"), functions.min(microseconds), functions.max(microseconds)
        ).first()
        time_range = ((min_microseconds or 0) * 1000, (max_microseconds or 0) * 1000 + 999)
        shard_count = request_count // _REQUESTS_PER_SHARD + session.sparkContext.defaultParallelism
        view_lookups = build_lookups(
            feature_views,
            feature_refs,
            full_feature_names=full_feature_names,
            filter_by_created=config.offline_store.filter_by_created_timestamp,
        )
        all_keys = {key for _, lookup in view_lookups for key in lookup.key_columns}
        result = entity_df
        for view, lookup in view_lookups:
            source = _read_source(session, config, view, lookup, time_range)
            if all_keys and set(lookup.key_columns) == all_keys:
                result = _join_source(result, source, lookup, shard_count)
                continue
            # Sharding every request by fewer keys would skew the shards, so only the distinct
            # combinations of those keys and the time are sharded.
            join_columns = [*lookup.key_columns, REQUEST_TIME]
            distinct_requests = entity_df.select(*map(get_column, join_columns)).distinct()
            features = _join_source(distinct_requests, source, lookup, shard_count)
            result = result.join(features, join_columns, "left")
        job = _SparkAsOfRetrievalJob(
            session,
            "",
            full_feature_names,
            config,
            OnDemandFeatureView.get_requested_odfvs(feature_refs, project, registry),
            RetrievalMetadata(feature_refs, sorted(all_keys)),
        )
        job.frame = result
        return job


def find_late_requests_on_spark(
    session: SparkSession,
    config: RepoConfig,
    view: FeatureView,
    lookup: ViewLookup,
    requests: pa.Table,
) -> pa.Table:
    """Return `find_late_requests` for a few `requests` and a source that stays on Spark."""
    times = to_nanoseconds(requests[REQUEST_TIME], REQUEST_TIME)
    pandas_requests = (
        requests.select(list(lookup.key_columns))
        .to_pandas()
        .assign(**{ROW_ID: range(len(times)), REQUEST_TIME: times // 1000})
    )
    spark_requests = session.createDataFrame(pandas_requests).withColumn(
        REQUEST_TIME, functions.timestamp_micros(get_column(REQUEST_TIME))
    )
    source = _read_source(session, config, view, lookup, (int(times.min()), int(times.max())))

    shard_count = 8 * session.sparkContext.defaultParallelism
    late_requests = _map_key_shards(
        spark_requests,
        source,
        lookup,
        shard_count,
        partial(find_late_requests, lookup=lookup),
        "request_time long, created_time long, is_restated boolean",
    )
    rows = [row.asDict() for row in late_requests.collect()]
    return pa.Table.from_pylist(rows, LATE_REQUEST_SCHEMA)


def bind_source_queries(
    session: SparkSession, job: SparkRetrievalJob, views: list[FeatureView], cleanup: ExitStack
) -> None:
    """Replace each source query in a `job` of Feast's own store with a view in the sources' zone.

    The rest of Feast's SQL stays in UTC, in which it writes the bounds of its time filters.
    `cleanup` drops the views.
    """
    for view in views:
        source = view.batch_source
        if isinstance(source, SparkSource) and source.query and not source.table:
            name = f"mlgate_source_{uuid.uuid4().hex}"
            _query_source(session, source).createTempView(name)
            cleanup.callback(session.catalog.dropTempView, name)
            job.query = job.query.replace(source.get_table_query_string(), name)


class _SparkAsOfRetrievalJob(SparkFrameMixin, SparkRetrievalJob):
    """A Spark retrieval job whose rows are the joined DataFrame in `frame`."""


def _read_source(
    session: SparkSession,
    config: RepoConfig,
    view: FeatureView,
    lookup: ViewLookup,
    time_range: _TimeRange,
) -> DataFrame:
    """Return the columns of `lookup` for the source rows that `time_range` can match."""
    source = view.batch_source
    if not isinstance(source, SparkSource):
        dataset = SourceFiles(view, config.repo_path, config.offline_store.like).dataset
        require_source_columns(lookup, dataset.schema.names)
        if config.offline_store.like == "file":
            _require_utc_features(dataset.schema, lookup)
        columns = {name: name for name in lookup.source_columns}
        time_filter = build_time_filter(dataset.schema, lookup, *time_range)
        return scan_table(session, dataset, columns, lambda table: table, time_filter)
    frame = _query_source(session, source)
    require_source_columns(lookup, frame.columns)
    frame = _filter_date_partitions(frame, source, lookup, time_range)
    frame = _filter_event_times(frame, lookup, time_range)
    return frame.select(*map(get_column, lookup.source_columns))


def _query_source(session: SparkSession, source: SparkSource) -> DataFrame:
    with use_source_time_zone(session):
        return session.sql(f"SELECT * FROM {source.get_table_query_string()}")


def _filter_event_times(frame: DataFrame, lookup: ViewLookup, time_range: _TimeRange) -> DataFrame:
    if not pa.types.is_timestamp(get_arrow_schema(frame).field(lookup.time_column).type):
        return frame
    min_time, max_time = time_range
    event_time = get_column(lookup.time_column).cast("timestamp")
    frame = frame.where(event_time <= functions.timestamp_micros(functions.lit(max_time // 1000)))
    if not lookup.ttl:
        return frame
    min_microseconds = (min_time - lookup.ttl) // 1000
    return frame.where(event_time >= functions.timestamp_micros(functions.lit(min_microseconds)))


def is_sortable_date_format(date_format: str) -> bool:
    """Return whether dates that are written with `date_format` sort as text in order of time."""
    fields = "".join(re.findall(r"%(.)", date_format))
    return bool(fields) and "YmdHMS".startswith(fields.replace("F", "Ymd"))


def _filter_date_partitions(
    frame: DataFrame, source: SparkSource, lookup: ViewLookup, time_range: _TimeRange
) -> DataFrame:
    """Keep the date partitions that requests in `time_range` can match.

    The range is extended by a day at each end, since partitions may be named in another time zone.
    """
    if not source.date_partition_column:
        return frame
    min_time, max_time = time_range
    date_format = source.date_partition_column_format or "%Y-%m-%d"
    first_date = pd.Timestamp(max(min_time - lookup.ttl - DAY, 0)).strftime(date_format)
    last_date = pd.Timestamp(max_time + DAY).strftime(date_format)
    if not is_sortable_date_format(date_format):
        return frame
    partition = get_column(source.date_partition_column)
    if lookup.ttl:
        return frame.where((partition <= last_date) & (partition >= first_date))
    return frame.where(partition <= last_date)


def _require_utc_features(schema: pa.Schema, lookup: ViewLookup) -> None:
    for name in lookup.feature_columns.values():
        zone = getattr(schema.field(name).type, "tz", None)
        if zone not in (None, "UTC"):
            raise GateError(
                f"The feature {lookup.view_name}:{name} is in the time zone {zone}, which Feast's "
                "file store keeps and Spark cannot. Store it in UTC, or use the local engine."
            )


def _join_source(
    requests: DataFrame, source: DataFrame, lookup: ViewLookup, shard_count: int
) -> DataFrame:
    """Return `requests` with the features of `lookup` appended."""
    feature_fields = [
        StructField(name, source.schema[source_column].dataType)
        for name, source_column in lookup.feature_columns.items()
    ]
    schema = StructType([*requests.schema, *feature_fields])

    def join_shard(shard_requests: pa.Table, shard_source: pa.Table) -> pa.Table:
        return append_features_as_of(shard_requests, REQUEST_TIME, shard_source, lookup)

    return _map_key_shards(requests, source, lookup, shard_count, join_shard, schema)


def _map_key_shards(
    requests: DataFrame,
    source: DataFrame,
    lookup: ViewLookup,
    shard_count: int,
    function: Callable[[pa.Table, pa.Table], pa.Table],
    result_schema: Any,
) -> DataFrame:
    """Shard `requests` and `source` by key, and call `function` on both tables of each shard."""
    request_shard = compute_shard(list(lookup.key_columns), shard_count)
    source_shard = compute_shard(list(lookup.key_columns.values()), shard_count)
    frames = {
        "requests": requests.withColumn(SHARD_COLUMN, request_shard),
        "source": source.withColumn(SHARD_COLUMN, source_shard),
    }

    def apply_function(shards: Iterator[dict[str, pa.Table]]) -> Iterator[pa.RecordBatch]:
        for shard in shards:
            if len(shard["requests"]):
                yield from function(shard["requests"], shard["source"]).to_batches()

    return map_shards(frames, None, apply_function, result_schema)
