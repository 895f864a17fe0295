"""Building the feature requests for label rows, and aligning the retrieved features with the rows.

Offline stores reorder rows, and one of them collapses duplicates. So each distinct request is sent
once, with an id, and must be returned exactly once. The target is never sent.
"""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from mlgate.core.arrays import BoolArray, IntArray
from mlgate.core.errors import GateError
from mlgate.core.grouping import encode_groups
from mlgate.features.selection import REQUEST_TIME, ROW_ID, FeatureSelection


def get_request_columns(selection: FeatureSelection, time_column: str) -> dict[str, str]:
    """Return the label table's column for each column of a request."""
    columns = {name: name for name in (*selection.keys, *selection.request_columns)}
    return columns | {REQUEST_TIME: time_column}


def build_distinct_requests(
    rows: pa.Table,
    selection: FeatureSelection,
    time_column: str,
    first_id: int,
    has_duplicates: bool,
) -> tuple[pa.Table, IntArray]:
    """Return the requests for `rows`, and the id of each row's request, of shape (rows,).

    Ids start at `first_id`. Unless `has_duplicates`, each row is assumed to be a distinct request.
    """
    columns = get_request_columns(selection, time_column)
    requests = pa.table({name: rows[label_column] for name, label_column in columns.items()})
    request_indices = np.arange(len(rows))
    if has_duplicates:
        request_indices, representative_rows = encode_groups(requests.columns, len(rows))
        requests = requests.take(representative_rows)
    requests = requests.append_column(ROW_ID, [np.arange(len(requests)) + first_id])
    return requests, request_indices + first_id


def restore_versioned_names(features: pa.Table, selection: FeatureSelection) -> pa.Table:
    """Return `features` with the pinned view versions of `selection` in its column names.

    Some stores name the column of the feature `stats@v2:x` as if it were `stats:x`.
    """
    missing_names = set(selection.columns_by_name.values()) - set(features.column_names)
    renames = {re.sub(r"@v\d+__", "__", name): name for name in missing_names}
    return features.rename_columns([renames.get(name, name) for name in features.column_names])


def align_features(features: pa.Table, request_ids: IntArray, is_test: BoolArray) -> pa.Table:
    """Return the row of `features` for each of `request_ids`, in their order.

    A training row that the store dropped gets nulls. Raise if it dropped a row for which `is_test`
    is true, or repeated any row.
    """
    returned_ids = pd.Index(features[ROW_ID].to_numpy())
    if np.array_equal(returned_ids, request_ids) and returned_ids.is_unique:
        return features
    row_indices = returned_ids.get_indexer(request_ids) if returned_ids.is_unique else None
    if row_indices is None or (row_indices < 0)[is_test].any():
        problem = "repeated" if row_indices is None else "dropped"
        raise GateError(
            f"Feast's offline store {problem} some of the test rows, so they cannot all be scored "
            "once. Check the sources for rows that tie on key and time; for Parquet sources, leave "
            "feast.fast_join on."
        )
    return features.take(pa.array(row_indices, mask=row_indices < 0))
