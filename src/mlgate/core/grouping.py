"""Grouping and sorting of rows by integer codes, for the feature join and for aggregation."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mlgate.core.arrays import BoolArray, FloatArray, IntArray, sum_by_group

_MIN_MEAN_RUN_LENGTH = 16


class Groups:
    """Rows grouped by an integer. `keys` holds the distinct integers in ascending order.

    Long runs of equal values, as in sorted data, are run-length encoded. Otherwise each row is
    treated as a run of length 1.

    >>> groups = Groups(np.array([30, 10, 30]))
    >>> groups.keys, groups.codes, groups.sum(np.array([1.0, 2.0, 4.0]))
    (array([10, 30]), array([1, 0, 1]), array([2., 5.]))
    """

    def __init__(self, values: IntArray) -> None:
        is_boundary = values[1:] != values[:-1]
        self._run_starts = None
        self._run_lengths = None
        if np.count_nonzero(is_boundary) < len(values) // _MIN_MEAN_RUN_LENGTH:
            self._run_starts = np.r_[0, np.flatnonzero(is_boundary) + 1]
            self._run_lengths = np.diff(self._run_starts, append=len(values))
            values = values[self._run_starts]
        self._run_codes, self.keys = _factorize_integers(values)

    @cached_property
    def codes(self) -> IntArray:
        """Each row's index in `keys`, with shape (rows,)."""
        return self._expand_runs(self._run_codes)

    def broadcast_to_rows(self, group_values: FloatArray) -> FloatArray:
        """Return each row's entry of `group_values`, mapping shape (groups,) to (rows,)."""
        return self._expand_runs(group_values[self._run_codes])

    def count(self) -> FloatArray:
        """Return the row count of each group, with shape (groups,)."""
        return np.bincount(self._run_codes, self._run_lengths).astype(np.float64)

    def sum(self, values: FloatArray | BoolArray) -> FloatArray:
        """Return the sum of `values` in each group, mapping shape (..., rows) to (..., groups)."""
        if values.ndim > 1:
            return np.array([self.sum(subarray) for subarray in values])
        return sum_by_group(self._run_codes, self._reduce_runs(np.add, values), len(self.keys))

    def max(self, values: FloatArray) -> FloatArray:
        """Return the maximum of `values` in each group, mapping shape (rows,) to (groups,)."""
        maxima = np.full(len(self.keys), -np.inf)
        np.maximum.at(maxima, self._run_codes, self._reduce_runs(np.maximum, values))
        return maxima

    def _expand_runs(self, run_values: NDArray[Any]) -> NDArray[Any]:
        if self._run_lengths is None:
            return run_values
        return np.repeat(run_values, self._run_lengths)

    def _reduce_runs(
        self, ufunc: np.ufunc, values: FloatArray | BoolArray
    ) -> FloatArray | BoolArray:
        if self._run_starts is None:
            return values
        return ufunc.reduceat(values, self._run_starts, dtype=float)


def _factorize_integers(values: IntArray) -> tuple[IntArray, IntArray]:
    """Return each value's dense rank, and the distinct values in ascending order."""
    if len(values):
        minimum = values.min()
        if int(values.max()) - int(minimum) <= 4 * len(values):  # A narrow range needs no hashing.
            offsets = values - minimum
            is_present = np.bincount(offsets) > 0
            return (np.cumsum(is_present) - 1)[offsets], np.flatnonzero(is_present) + minimum
    return pd.factorize(values, sort=True, size_hint=1024)


def compute_dense_rank(values: IntArray) -> tuple[IntArray, IntArray]:
    """Return each value's rank among the distinct `values`, and those values in ascending order."""
    groups = Groups(values)
    return groups.codes, groups.keys


def encode_groups(columns: Sequence[pa.ChunkedArray], row_count: int) -> tuple[IntArray, IntArray]:
    """Assign a code to each combination of values in `columns`. Null counts as a value.

    Return each row's code, with shape (row_count,), and the index of a representative row of each
    group, with shape (groups,).
    """
    codes = np.zeros(row_count, np.int64)
    group_count = min(row_count, 1)
    for column in columns:
        encoded = pc.dictionary_encode(column, null_encoding="encode").combine_chunks()
        column_codes = encoded.indices.to_numpy().astype(np.int64)
        cardinality = len(encoded.dictionary)
        if group_count > 1:
            codes, distinct_codes = pd.factorize(codes * cardinality + column_codes)
            group_count = len(distinct_codes)
        else:
            codes = column_codes
            group_count = cardinality
    representative_rows = np.empty(group_count, np.int64)
    representative_rows[codes] = np.arange(row_count)
    return codes, representative_rows


def find_longest_series(row_counts: IntArray, keys: pa.Table) -> int:
    """Return the index of the series with the most rows. The lowest `keys` break a tie.

    >>> find_longest_series(np.array([5, 2, 5]), pa.table({"shop": ["c", "a", "b"]}))
    2
    """
    tied_indexes = np.flatnonzero(row_counts == row_counts.max())
    sort_keys = [(name, "ascending") for name in keys.column_names]
    lowest_index = pc.select_k_unstable(keys.take(tied_indexes), 1, sort_keys)[0].as_py()
    return int(tied_indexes[lowest_index])


def mark_duplicates(equals_next: BoolArray) -> BoolArray:
    """Return a mask of the sorted rows that equal an adjacent row, with shape (rows,).

    `equals_next` has shape (rows - 1,), and is true where a row equals the next row.
    """
    return np.r_[equals_next, False] | np.r_[False, equals_next]


def is_sorted(values: IntArray) -> bool:
    """Return whether `values` are in non-decreasing order."""
    return bool((values[1:] >= values[:-1]).all())


def get_sort_order(major: IntArray, minor: IntArray) -> IntArray | slice:
    """Return the indexes of a stable sort by the codes `major` and then `minor`.

    If the rows are already sorted, return `slice(None)`.
    """
    if is_sorted(major) and ((minor[1:] >= minor[:-1]) | (major[1:] != major[:-1])).all():
        return slice(None)
    order = _argsort_on_grid(major, minor)
    if order is not None:
        return order
    if is_sorted(minor):
        return _argsort_codes(major)
    order = _argsort_codes(minor)
    return order[_argsort_codes(major[order])]


def _argsort_on_grid(major: IntArray, minor: IntArray) -> IntArray | None:
    """Sort by writing each row's index into its cell of a `major` by `minor` grid.

    Return None if over half of the cells would be empty, or if two rows have the same cell.
    """
    width = int(minor.max()) + 1
    cell_count = (int(major.max()) + 1) * width
    if cell_count > 2 * len(major):
        return None
    grid = np.full(cell_count, -1)
    grid[major * width + minor] = np.arange(len(major))
    is_occupied = grid >= 0
    if np.count_nonzero(is_occupied) < len(major):
        return None
    return grid if cell_count == len(major) else grid[is_occupied]


def _argsort_codes(codes: IntArray) -> IntArray:
    # NumPy uses radix sort for integers of up to 16 bits, which is several times faster.
    return np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
