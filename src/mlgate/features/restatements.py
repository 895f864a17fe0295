"""Finding requests that match a source row or a revision that did not exist at their time."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from feast import RepoConfig

from mlgate.core.arrays import BoolArray, IntArray
from mlgate.core.grouping import encode_groups
from mlgate.features.asof_join import ViewLookup, join_features_as_of, to_nanoseconds, to_sortable
from mlgate.features.selection import REQUEST_TIME

LATE_REQUEST_SCHEMA = pa.schema(
    {"request_time": pa.int64(), "created_time": pa.int64(), "is_restated": pa.bool_()}
)

_ROW_INDEX_COLUMN = "mlgate:row"
_MAX_LOOKBACK = timedelta(days=36_500)


def find_late_requests(requests: pa.Table, source: pa.Table, lookup: ViewLookup) -> pa.Table:
    """Return a row of `LATE_REQUEST_SCHEMA` for each request whose value did not yet exist.

    Such a request matches a row that was created after the request's time, and whose features
    differ from those that were visible then. It is restated if it also differs from an earlier
    revision of the same row.
    """
    assert lookup.created_column
    if not len(source):
        return LATE_REQUEST_SCHEMA.empty_table()
    request_times = to_nanoseconds(requests[REQUEST_TIME], REQUEST_TIME)
    event_times = to_nanoseconds(source[lookup.time_column], lookup.time_column)
    created_times = to_nanoseconds(source[lookup.created_column], lookup.created_column)
    indexed_source = source.append_column(_ROW_INDEX_COLUMN, [np.arange(len(source))])

    latest_rows = _find_matching_rows(requests, indexed_source, lookup, filter_by_created=False)
    visible_rows = _find_matching_rows(requests, indexed_source, lookup, filter_by_created=True)
    # With the created times negated, the join matches the first revision instead of the last.
    negated_times = pa.array(-created_times.clip(min=0), pa.timestamp("ns"))
    column_index = indexed_source.column_names.index(lookup.created_column)
    negated_source = indexed_source.set_column(column_index, lookup.created_column, [negated_times])
    original_rows = _find_matching_rows(requests, negated_source, lookup, filter_by_created=False)
    is_same_event = (visible_rows >= 0) & (event_times[visible_rows] == event_times[latest_rows])
    earlier_rows = np.where(is_same_event, visible_rows, original_rows)

    features = source.select(list(lookup.feature_columns.values()))
    late = np.flatnonzero((latest_rows >= 0) & (created_times[latest_rows] > request_times))
    is_restated = _mark_different_values(features, latest_rows[late], earlier_rows[late])
    is_new = _mark_different_values(features, latest_rows[late], visible_rows[late])
    is_new |= visible_rows[late] < 0
    columns = [request_times[late], created_times[latest_rows[late]], is_restated]
    return pa.table(columns, schema=LATE_REQUEST_SCHEMA).filter(is_restated | is_new)


def _mark_different_values(features: pa.Table, rows: IntArray, other_rows: IntArray) -> BoolArray:
    """Return where the `features` at `rows` differ from those at `other_rows`."""
    revisions = features.take(np.r_[rows, other_rows] % len(features))
    value_codes, _ = encode_groups(
        [pa.chunked_array(to_sortable(column)) for column in revisions.columns], len(revisions)
    )
    codes, other_codes = np.split(value_codes, 2)
    return codes != other_codes


def read_warehouse_rows(
    config: RepoConfig, view: Any, lookup: ViewLookup, requests: pa.Table
) -> pa.Table:
    """Read the source rows of `view` for the time range of `requests`.

    They are needed because a warehouse's join does not report which row it matched.
    """
    from feast.infra.offline_stores.offline_utils import get_offline_store_from_config

    times = to_nanoseconds(requests[REQUEST_TIME], REQUEST_TIME)
    start = pd.Timestamp(times.min(), tz="UTC")
    end = pd.Timestamp(times.max(), tz="UTC")
    lookback = pd.Timedelta(lookup.ttl or times.max() - times.min()).floor("us")
    value_columns = [*lookup.feature_columns.values(), str(lookup.created_column)]
    job = get_offline_store_from_config(config.offline_store).pull_all_from_table_or_query(
        config=config,
        data_source=view.batch_source,
        join_key_columns=list(lookup.key_columns.values()),
        feature_name_columns=list(dict.fromkeys(value_columns)),
        timestamp_field=lookup.time_column,
        start_date=(start - min(lookback, _MAX_LOOKBACK)).to_pydatetime(warn=False),
        end_date=end.ceil("s").to_pydatetime(),
    )
    return job.to_arrow()


def _find_matching_rows(
    requests: pa.Table, indexed_source: pa.Table, lookup: ViewLookup, *, filter_by_created: bool
) -> IntArray:
    """Return the `_ROW_INDEX_COLUMN` value of each request's match, or -1 if it has none."""
    index_lookup = replace(
        lookup,
        feature_columns={_ROW_INDEX_COLUMN: _ROW_INDEX_COLUMN},
        filter_by_created=filter_by_created,
    )
    matches = join_features_as_of(requests, REQUEST_TIME, indexed_source, index_lookup)
    return pc.fill_null(matches[_ROW_INDEX_COLUMN], -1).to_numpy()
