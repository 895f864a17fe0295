"""Building a `ViewLookup` from a feature view, and reading the source rows that it needs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from feast import FeatureView
from feast.feature_view import DUMMY_ENTITY_ID

from mlgate.core.errors import GateError, suggest_name
from mlgate.features.asof_join import ViewLookup, get_common_key_type, select_matching_rows
from mlgate.io.columns import normalize_column
from mlgate.io.parquet import scan_batches
from mlgate.io.timestamps import to_timestamps

_MAX_BUFFERED_ROWS = 2_500_000  # This is in addition to one row for each request.
_NANOSECONDS_PER_UNIT = {"day": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_MAX_INT64 = 2**63 - 1


def get_join_key_fields(view: FeatureView, join_key_map: dict[str, str]) -> dict[str, Any]:
    """Return the key fields of `view` by their names in a request, as `join_key_map` sets those."""
    fields = (field for field in view.entity_columns if field.name != DUMMY_ENTITY_ID)
    return {join_key_map.get(field.name, field.name): field for field in fields}


def build_lookups(
    views: Sequence[FeatureView],
    references: Sequence[str],
    *,
    full_feature_names: bool,
    filter_by_created: bool,
) -> list[tuple[FeatureView, ViewLookup]]:
    """Return each of `views` with its lookup.

    The arguments are those that Feast passes to an offline store: the views are projected, and the
    references are written `alias:feature`.
    """
    view_lookups = []
    for view in views:
        alias = view.projection.name_to_use()
        feature_names = [
            reference.split(":")[1] for reference in references if reference.startswith(f"{alias}:")
        ]
        lookup = build_lookup(
            view,
            alias,
            feature_names,
            view.projection.join_key_map,
            full_feature_names=full_feature_names,
        )
        view_lookups.append((view, replace(lookup, filter_by_created=filter_by_created)))
    return view_lookups


def build_lookup(
    view: FeatureView,
    alias: str,
    feature_names: Sequence[str],
    join_key_map: dict[str, str],
    *,
    full_feature_names: bool = True,
) -> ViewLookup:
    """Return the lookup of `feature_names` in `view`, which the request calls `alias`."""
    source = view.batch_source
    source_columns = {field: column for column, field in source.field_mapping.items()}

    def get_source_column(field_name: str) -> str:
        return source_columns.get(field_name, field_name)

    key_fields = get_join_key_fields(view, join_key_map)
    prefix = f"{alias}__" if full_feature_names else ""
    ttl_microseconds = (view.ttl or timedelta()) // timedelta(microseconds=1)
    return ViewLookup(
        view_name=alias,
        key_columns={name: get_source_column(field.name) for name, field in key_fields.items()},
        feature_columns={f"{prefix}{name}": get_source_column(name) for name in feature_names},
        time_column=get_source_column(source.timestamp_field),
        created_column=get_source_column(source.created_timestamp_column) or None,
        ttl=min(ttl_microseconds * 1000, _MAX_INT64),
    )


def require_source_columns(lookup: ViewLookup, available_columns: Sequence[str]) -> None:
    """Raise if `lookup` reads a column that is not in `available_columns`."""
    for name in lookup.source_columns:
        if name not in available_columns:
            raise GateError(
                f"The source of the view {lookup.view_name} has no column {name}. "
                f"{suggest_name(name, available_columns)}"
            )


def build_time_filter(
    schema: pa.Schema, lookup: ViewLookup, min_request_time: int, max_request_time: int
) -> ds.Expression:
    """Return a filter for the source rows that requests in this range of nanoseconds can match."""
    field = ds.field((lookup.time_column,))
    dtype = schema.field(lookup.time_column).type
    if not pa.types.is_timestamp(dtype) and not pa.types.is_date32(dtype):
        return pc.scalar(True)
    nanoseconds_per_unit = _NANOSECONDS_PER_UNIT[getattr(dtype, "unit", "day")]
    min_event_time = max(min_request_time - lookup.ttl, -_MAX_INT64)
    lower_bound = pa.scalar(min_event_time // nanoseconds_per_unit, dtype)
    upper_bound = pa.scalar(max_request_time // nanoseconds_per_unit, dtype)
    return (field >= lower_bound) & (field <= upper_bound) if lookup.ttl else field <= upper_bound


def read_rows_in_range(
    dataset: ds.Dataset, lookup: ViewLookup, requests: pa.Table, time_column: str
) -> pa.Table:
    """Read the columns of `lookup` for the keys and the time range that `requests` can match."""
    return pa.concat_tables(_scan_source(dataset, lookup, requests, time_column, use_threads=True))


def read_matches(
    dataset: ds.Dataset,
    lookup: ViewLookup,
    requests: pa.Table,
    time_column: str,
    max_buffered_rows: int = _MAX_BUFFERED_ROWS,
) -> pa.Table:
    """Read a subset of `read_rows_in_range` that has every request's match, in bounded memory.

    Whenever more than `held + len(requests)` rows are buffered, those that match no request are
    dropped.
    """
    max_row_count = max_buffered_rows + len(requests)
    tables = []
    row_count = 0
    for table in _scan_source(dataset, lookup, requests, time_column, use_threads=True):
        tables.append(table)
        row_count += len(table)
        if row_count > max_row_count:
            break
    else:
        return pa.concat_tables(tables)
    # Start again without threads. Dropping rows is slower than reading them, so a threaded scan
    # would buffer the whole source.
    tables = []
    row_count = 0
    for table in _scan_source(dataset, lookup, requests, time_column, use_threads=False):
        tables.append(table)
        row_count += len(table)
        if row_count > max_row_count:
            tables = [select_matching_rows(requests, time_column, pa.concat_tables(tables), lookup)]
            row_count = len(tables[0])
    return pa.concat_tables(tables)


def _scan_source(
    dataset: ds.Dataset,
    lookup: ViewLookup,
    requests: pa.Table,
    time_column: str,
    *,
    use_threads: bool,
) -> Iterator[pa.Table]:
    """Yield an empty table with the schema, and then the rows that `requests` can match."""
    require_source_columns(lookup, dataset.schema.names)
    projection = {name: ds.field((name,)) for name in lookup.source_columns}
    yield dataset.scanner(projection).projected_schema.empty_table()
    time_range = pc.min_max(
        to_timestamps(requests[time_column], time_column).cast(pa.int64())
    ).as_py()
    if time_range["max"] is None:
        return
    row_filter = build_time_filter(dataset.schema, lookup, time_range["min"], time_range["max"])
    for request_column, source_column in lookup.key_columns.items():
        request_keys = normalize_column(requests[request_column])
        field = ds.field((source_column,))
        source_type = dataset.schema.field(source_column).type
        dtype = get_common_key_type(request_keys.type, source_type)
        distinct_keys = pc.unique(request_keys).cast(dtype)
        if dtype == source_type:  # Only a range filter can skip whole row groups.
            row_filter &= (field >= pc.min(distinct_keys)) & (field <= pc.max(distinct_keys))
        row_filter &= field.cast(dtype).isin(distinct_keys)
    yield from map(pa.table, scan_batches(dataset, projection, row_filter, use_threads))
