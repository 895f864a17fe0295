"""Selecting the latest revision among the rows that share a series and a time."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from mlgate.core.arrays import BoolArray, FloatArray, IntArray
from mlgate.core.errors import GateError
from mlgate.core.grouping import Groups, encode_groups
from mlgate.io.columns import normalize_column, to_groupable
from mlgate.io.numbers import DecimalMark, to_numbers
from mlgate.io.timestamps import to_timestamps

REVISION_COLUMN = "mlgate_revision"
"""The result of `to_revisions` in a cleaned label table."""


def to_revisions(
    column: pa.ChunkedArray, column_label: str, decimal_mark: DecimalMark
) -> FloatArray:
    """Convert a `column` of numbers or times to floats in the same order. Null is the earliest.

    >>> to_revisions(pa.chunked_array([["10", "9", None]]), "revision", ".")
    array([ 10.,   9., -inf])
    """
    column = normalize_column(column)
    revisions = None
    with suppress(GateError):
        revisions = to_numbers(column, column_label, decimal_mark)
    if revisions is None:
        try:
            nanoseconds = to_timestamps(column, column_label).cast(pa.int64())
        except GateError as error:
            raise GateError(f"Revisions must be all numbers or all times. {error}") from None
        revisions = nanoseconds.cast(pa.float64(), safe=False)
    values = revisions.to_numpy()
    return np.where(np.isnan(values), -np.inf, values)


def mark_latest_revisions(group_codes: IntArray, revisions: FloatArray) -> BoolArray:
    """Return which rows have the highest of `revisions` in their group. Ties are all true."""
    groups = Groups(group_codes)
    return revisions == groups.broadcast_to_rows(groups.max(revisions))


def mark_latest_rows(table: pa.Table, key_columns: Sequence[str]) -> BoolArray:
    """Return which rows have the highest `REVISION_COLUMN` among those with their `key_columns`."""
    codes, _ = encode_groups([to_groupable(table[name]) for name in key_columns], len(table))
    return mark_latest_revisions(codes, table[REVISION_COLUMN].to_numpy())
