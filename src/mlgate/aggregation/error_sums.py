"""The metric statistics of one forecast, aggregated into cells.

A cell is one slice in one time bucket. The whole test set is a single slice. Time buckets are kept
separate only where a confidence interval or a chart needs them. Otherwise all rows are in bucket 0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mlgate.core.arrays import FloatArray, IntArray, NameArray
from mlgate.core.grouping import Groups
from mlgate.data.time_split import MAX_BUCKETS
from mlgate.metrics.base import MergeRule, Sums, merge_by_sum


def encode_cells(slice_codes: IntArray, buckets: IntArray | int) -> IntArray:
    """Return a cell id for each slice code and time bucket. Ids sort by slice, then by bucket."""
    return slice_codes * MAX_BUCKETS + buckets


@dataclass(frozen=True)
class ErrorSums:
    """The value of each statistic in each non-empty cell."""

    slice_names: NameArray
    """The distinct slice names. A slice code is an index into this array."""
    cells: IntArray
    """The id of each non-empty cell, from `encode_cells`, in ascending order."""
    values: Mapping[str, FloatArray]
    """For each statistic, an array of shape (..., cells)."""
    merge_rules: Mapping[str, MergeRule]

    @property
    def slice_codes(self) -> IntArray:
        """The slice code of each cell."""
        return self.cells // MAX_BUCKETS

    @property
    def buckets(self) -> IntArray:
        """The time bucket of each cell."""
        return self.cells % MAX_BUCKETS

    def __add__(self, other: ErrorSums) -> ErrorSums:
        has_same_cells = np.array_equal(self.cells, other.cells)
        if has_same_cells and np.array_equal(self.slice_names, other.slice_names):
            return self._add_aligned(other)
        codes, names = pd.factorize(np.concatenate([self.slice_names, other.slice_names]))
        slice_codes = codes[np.r_[self.slice_codes, other.slice_codes + len(self.slice_names)]]
        cells = encode_cells(slice_codes, np.r_[self.buckets, other.buckets])
        values = {
            name: np.concatenate([cell_values, other.values[name]], axis=-1)
            for name, cell_values in self.values.items()
        }
        return ErrorSums(names, cells, values, self.merge_rules)._merge_duplicate_cells()

    def merge_time_buckets(self) -> ErrorSums:
        """Return the sums with one cell for each slice."""
        if not self.buckets.any():
            return self
        return replace(self, cells=encode_cells(self.slice_codes, 0))._merge_duplicate_cells()

    def merge_into_periods(self, periods: IntArray) -> ErrorSums:
        """Return the sums of one slice, with the cells merged by `periods`, of shape (cells,).

        The result's `cells` are the distinct `periods`.
        """
        return replace(self, cells=periods)._merge_duplicate_cells()

    def drop_weightless_cells(self) -> ErrorSums:
        """Return the cells whose weight is positive. The others have no mean."""
        mask = self.values["weight"] > 0
        values = {name: cell_values[..., mask] for name, cell_values in self.values.items()}
        return replace(self, cells=self.cells[mask], values=values)

    def select_slices(self, names: Sequence[str] | NameArray) -> ErrorSums:
        """Return the cells of the slices `names`, with slice codes that index into `names`."""
        codes = pd.Index(names).get_indexer(self.slice_names)[self.slice_codes]
        cells = encode_cells(codes, self.buckets)
        indices = np.flatnonzero(codes >= 0)
        indices = indices[np.argsort(cells[indices])]
        values = {name: cell_values[..., indices] for name, cell_values in self.values.items()}
        return ErrorSums(np.asarray(names, object), cells[indices], values, self.merge_rules)

    def sum_by_slice(self, names: Sequence[str] | NameArray) -> Sums:
        """Return each statistic in the shape (..., len(names)), with NaN for an empty slice."""
        selected = self.merge_time_buckets().select_slices(names)
        sums = {}
        for name, values in selected.values.items():
            sums[name] = np.full((*values.shape[:-1], len(names)), np.nan)
            sums[name][..., selected.slice_codes] = values
        return sums

    def _add_aligned(self, other: ErrorSums) -> ErrorSums:
        """Add sums that have the same cells. In this common case, additions need no grouping."""
        groups = Groups(np.tile(self.cells, 2))
        values = {}
        for name, left in self.values.items():
            right = other.values[name]
            merge = self.merge_rules[name]
            if merge is merge_by_sum:
                values[name] = left + right
            else:
                values[name] = merge(np.hstack([left, right]), groups)
        return replace(self, values=values)

    def _merge_duplicate_cells(self) -> ErrorSums:
        groups = Groups(self.cells)
        values = {
            name: self.merge_rules[name](cell_values, groups)
            for name, cell_values in self.values.items()
        }
        return replace(self, cells=groups.keys, values=values)
