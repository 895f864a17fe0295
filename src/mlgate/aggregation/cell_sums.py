"""Sums in the non-empty cells of a table with several axes, such as groups and times."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mlgate.core.arrays import BoolArray, FloatArray, IntArray, sum_by_group
from mlgate.core.grouping import Groups

type Axes = tuple[NDArray[Any], ...]
"""The distinct values of each axis. A code is an index into one of them."""

_MAX_DENSE_CELLS_PER_ROW = 4


@dataclass(frozen=True)
class CellSums:
    """Mergeable sums. Two tables with equal axes still have equal axes after the same merges."""

    axes: Axes
    cells: IntArray
    """The row-major index of each non-empty cell, in ascending order."""
    values: Mapping[Hashable, FloatArray]
    """Each has shape (cells,). In a merge, a value that one side lacks is zero."""

    @classmethod
    def collect(
        cls,
        axes: Axes,
        codes: Sequence[IntArray],
        values: Mapping[Hashable, FloatArray | BoolArray],
    ) -> CellSums:
        """Sum `values` by `codes`, which has an array for each axis. All have shape (rows,)."""
        indices = None
        for axis, axis_codes in zip(axes, codes, strict=True):
            if len(axis) > 1:
                indices = axis_codes if indices is None else indices * len(axis) + axis_codes
        indices = codes[0] if indices is None else indices
        cell_count = math.prod(map(len, axes))
        if cell_count > _MAX_DENSE_CELLS_PER_ROW * len(indices):
            groups = Groups(indices)
            return cls(axes, groups.keys, {name: groups.sum(values[name]) for name in values})
        cells = np.flatnonzero(np.bincount(indices))
        sums = {name: sum_by_group(indices, values[name], cell_count)[cells] for name in values}
        return cls(axes, cells, sums)

    @property
    def codes(self) -> list[IntArray]:
        """Each cell's code on each axis."""
        return list(np.unravel_index(self.cells, [max(len(axis), 1) for axis in self.axes]))

    def __add__(self, other: CellSums) -> CellSums:
        axes = []
        codes = []
        for index, pair in enumerate(zip(self.codes, other.codes, strict=True)):
            axis = self.axes[index]
            new_codes, distinct = pd.factorize(np.r_[axis, other.axes[index]], sort=True)
            axes.append(distinct)
            codes.append(new_codes[np.r_[pair[0], pair[1] + len(axis)]])
        values = {
            name: np.concatenate([sums.get_values(name) for sums in (self, other)])
            for name in {**self.values, **other.values}
        }
        return CellSums.collect(tuple(axes), codes, values)

    def get_values(self, name: Hashable) -> FloatArray:
        """Return the sums `name`, which are zero if no row had that value."""
        return self.values[name] if name in self.values else np.zeros(len(self.cells))

    def merge_axis(
        self, index: int, new_values: IntArray, counts: Mapping[Hashable, BoolArray] = {}
    ) -> CellSums:
        """Replace the axis at `index` with `new_values`, and merge the cells that then coincide.

        `counts` are further values to sum, of shape (cells,).
        """
        distinct, new_codes = np.unique(new_values, return_inverse=True)
        if not counts and np.array_equal(distinct, self.axes[index]):
            return self
        codes = self.codes
        codes[index] = new_codes[codes[index]]
        axes = (*self.axes[:index], distinct, *self.axes[index + 1 :])
        return CellSums.collect(axes, codes, {**self.values, **counts})
