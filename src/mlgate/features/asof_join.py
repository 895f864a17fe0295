"""The point-in-time join, in one sort and one binary search. This module does not import Feast."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlgate.core.arrays import IntArray
from mlgate.core.grouping import compute_dense_rank, encode_groups, get_sort_order, mark_duplicates
from mlgate.io.columns import get_value_type, is_string_type, normalize_column
from mlgate.io.timestamps import to_timestamps

_NULL_TIME = np.iinfo(np.int64).min


@dataclass(frozen=True)
class ViewLookup:
    """How one feature view is joined in a retrieval. Its columns have their names in the source."""

    view_name: str
    """The view's name, or its alias in the request."""
    key_columns: Mapping[str, str]
    """The source column of each join key, by the key's name in the request."""
    feature_columns: Mapping[str, str]
    """The source column of each feature, by the feature's name in the result."""
    time_column: str
    created_column: str | None
    ttl: int
    """The maximum age of a matching row, in nanoseconds. Zero means unlimited."""
    filter_by_created: bool = False
    """Whether rows that were created after a request's time are hidden from that request."""

    @property
    def source_columns(self) -> list[str]:
        """The distinct names of the source columns that the join reads."""
        names = (
            *self.key_columns.values(),
            self.time_column,
            self.created_column,
            *self.feature_columns.values(),
        )
        return list(dict.fromkeys(filter(None, names)))


def join_features_as_of(
    requests: pa.Table, time_column: str, source: pa.Table, lookup: ViewLookup
) -> pa.Table:
    """Return the features of `lookup` for each row of `requests`, or nulls if no row matches."""
    match_indices = _find_matches(requests, time_column, source, lookup)
    return _select_features(source, lookup).take(pa.array(match_indices, mask=match_indices < 0))


def append_features_as_of(
    requests: pa.Table, time_column: str, source: pa.Table, lookup: ViewLookup
) -> pa.Table:
    """Return `requests`, in the same order, with the columns of `join_features_as_of` appended."""
    features = join_features_as_of(requests, time_column, source, lookup)
    names = requests.column_names + features.column_names
    return pa.table(requests.columns + features.columns, names)


def select_matching_rows(
    requests: pa.Table, time_column: str, source: pa.Table, lookup: ViewLookup
) -> pa.Table:
    """Return the rows of `source` that match a request.

    The other rows cannot become matches, whatever rows are later added to the source.
    """
    match_indices = _find_matches(requests, time_column, source, lookup)
    return source.take(np.unique(match_indices[match_indices >= 0]))


def get_common_key_type(request_type: pa.DataType, source_type: pa.DataType) -> pa.DataType:
    """Return the type in which request keys and source keys of these types are compared."""
    source_type = get_value_type(source_type)
    if is_string_type(request_type) or is_string_type(source_type):
        return pa.string()
    are_integers = pa.types.is_integer(request_type) and pa.types.is_integer(source_type)
    if are_integers and request_type != source_type:
        return pa.int64()
    return pa.float64() if pa.types.is_floating(request_type) else source_type


def to_nanoseconds(column: pa.ChunkedArray, column_name: str) -> IntArray:
    """Return `column` as nanoseconds since the epoch. A null becomes the minimum int64.

    `column_name` is used in error messages.
    """
    return pc.fill_null(to_timestamps(column, column_name).cast(pa.int64()), _NULL_TIME).to_numpy()


def to_sortable(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Return `column` in a type that Arrow can sort. Nested values become their `repr`."""
    if column.type.num_fields:
        return pa.array(map(repr, column.to_pylist()))
    return normalize_column(column)


def _select_features(source: pa.Table, lookup: ViewLookup) -> pa.Table:
    return pa.table({name: source[column] for name, column in lookup.feature_columns.items()})


def _find_matches(
    requests: pa.Table, time_column: str, source: pa.Table, lookup: ViewLookup
) -> IntArray:
    """Return the index in `source` of each request's match, or -1. The shape is (requests,).

    The match for a request at time `t` is the newest row of its key with `t - ttl <= time <= t`.
    Ties are broken by the latest created timestamp, then by the greatest feature values, so the
    result does not depend on the order of files or rows. A null key or timestamp matches nothing.
    """
    request_keys, source_keys = _encode_keys(requests, source, lookup.key_columns)
    request_times = to_nanoseconds(requests[time_column], time_column)
    event_times = to_nanoseconds(
        source[lookup.time_column], f"{lookup.view_name}: {lookup.time_column}"
    )
    created_times = event_times
    visible_times = event_times
    is_valid = (source_keys >= 0) & (event_times != _NULL_TIME)
    if lookup.created_column:
        created_times = to_nanoseconds(
            source[lookup.created_column], f"{lookup.view_name}: {lookup.created_column}"
        )
        if lookup.filter_by_created:
            visible_times = np.maximum(event_times, created_times)
            is_valid &= created_times != _NULL_TIME
    row_indices = np.flatnonzero(is_valid)
    if not len(row_indices):
        return np.full(len(requests), -1)

    row_indices = _sort_by_precedence(
        row_indices, source_keys, event_times, created_times, _select_features(source, lookup)
    )
    visible_ranks, distinct_times = compute_dense_rank(visible_times[row_indices])
    best_positions = np.arange(len(row_indices))
    if visible_times is not event_times:
        # In the order in which rows become visible, the position in `row_indices` of the best
        # visible row is a running maximum.
        order = get_sort_order(source_keys[row_indices], visible_ranks)
        visible_ranks = visible_ranks[order]
        best_positions = np.maximum.accumulate(best_positions[order])
    request_ranks = np.searchsorted(distinct_times, request_times, "right") - 1
    # key * len(distinct_times) + rank sorts by key and then by time, so one search finds each
    # request's last visible row.
    insertion_indices = np.searchsorted(
        source_keys[row_indices] * len(distinct_times) + visible_ranks,
        request_keys * len(distinct_times) + request_ranks,
        "right",
    )
    match_indices = row_indices[best_positions[insertion_indices - 1]]
    has_match = (
        (insertion_indices > 0)
        & (source_keys[match_indices] == request_keys)
        & (request_times != _NULL_TIME)
    )
    if lookup.ttl:
        has_match &= request_times - event_times[match_indices] <= lookup.ttl
    return np.where(has_match, match_indices, -1)


def _encode_keys(
    requests: pa.Table, source: pa.Table, key_columns: Mapping[str, str]
) -> tuple[IntArray, IntArray]:
    """Return the key codes of `requests` and of `source`. Equal keys have equal codes.

    A source row with a null key has the code -1.
    """
    combined_columns = []
    has_null_key = np.zeros(len(source), bool)
    for request_column, source_column in key_columns.items():
        request_values = normalize_column(requests[request_column])
        source_values = normalize_column(source[source_column])
        dtype = get_common_key_type(request_values.type, source_values.type)
        chunks = request_values.cast(dtype).chunks + source_values.cast(dtype).chunks
        combined_columns.append(pa.chunked_array(chunks, dtype))
        if source_values.null_count:
            has_null_key |= source_values.is_null().to_numpy()
    codes, _ = encode_groups(combined_columns, len(requests) + len(source))
    return codes[: len(requests)], np.where(has_null_key, -1, codes[len(requests) :])


def _sort_by_precedence(
    row_indices: IntArray,
    keys: IntArray,
    event_times: IntArray,
    created_times: IntArray,
    features: pa.Table,
) -> IntArray:
    """Return `row_indices` sorted by key, and within a key by ascending precedence."""
    row_indices = row_indices[
        get_sort_order(keys[row_indices], compute_dense_rank(event_times[row_indices])[0])
    ]
    ties_with_next = (np.diff(keys[row_indices]) == 0) & (np.diff(event_times[row_indices]) == 0)
    tied_positions = np.flatnonzero(mark_duplicates(ties_with_next))
    if len(tied_positions):
        tied_rows = row_indices[tied_positions]
        sort_columns = [
            keys[tied_rows],
            event_times[tied_rows],
            created_times[tied_rows],
            *map(to_sortable, features.take(tied_rows).columns),
        ]
        row_indices[tied_positions] = tied_rows[_get_lexicographic_order(sort_columns)]
    return row_indices


def _get_lexicographic_order(columns: Sequence[object]) -> IntArray:
    names = [str(index) for index in range(len(columns))]
    table = pa.table(columns, names)
    sort_keys = [(name, "ascending") for name in names]
    return pc.sort_indices(table, sort_keys, null_placement="at_start").to_numpy()
