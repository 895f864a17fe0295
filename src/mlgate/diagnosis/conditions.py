"""The conditions that a segment may impose on one variable. Each is a range of its bins."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlgate.core.arrays import BoolArray, FloatArray, IntArray
from mlgate.core.formatting import format_number
from mlgate.diagnosis.bins import assign_bins, compute_rounded_edges, format_range
from mlgate.diagnosis.variables import Variable
from mlgate.io.columns import NULL_NAME

_EDGE_LEVELS = np.array([0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95])
_MAX_CATEGORIES = 300
_MAX_DISCRETE_VALUES = 24


@dataclass(frozen=True)
class ConditionSet:
    """All candidate conditions on one variable. Methods take the index of a condition."""

    name: str
    bin_indices: IntArray
    """The bin of each row, of shape (rows,)."""
    membership: FloatArray
    """1 where a condition includes a bin and 0 elsewhere, of shape (conditions, bins)."""
    bin_ranges: list[tuple[int, int]]
    """The half-open range of bins of each condition."""
    labels: dict[int, str]
    """The value of each bin that contains a single value."""
    edges: list[float | None]
    """The bounds of the bins of a numeric variable."""

    @classmethod
    def from_variable(cls, variable: Variable, mask: BoolArray) -> Self:
        """Bin the rows of `variable` that are in `mask`.

        A numeric variable has a condition for every range of bins, and a categorical variable for
        every category. Nulls have the last bin and the last condition.
        """
        values = variable.values[mask]
        categories = variable.categories
        is_valid = ~np.isnan(values)
        edges: list[float | None] = []
        labels: dict[int, str] = {}
        if categories is not None:
            codes = values[is_valid].astype(int)
            row_counts = np.bincount(codes, minlength=len(categories))
            frequent_codes = np.argsort(-row_counts, kind="stable")[:_MAX_CATEGORIES]
            # All less frequent categories are in one further bin.
            bin_by_code = np.full(len(categories), len(frequent_codes))
            bin_by_code[frequent_codes] = np.arange(len(frequent_codes))
            bin_count = len(frequent_codes) + 1
            valid_bin_indices = bin_by_code[codes]
            labels = {index: categories[code] for index, code in enumerate(frequent_codes)}
            bin_ranges = [(index, index + 1) for index in labels]
        else:
            distinct = np.unique(values[is_valid])
            if len(distinct) <= _MAX_DISCRETE_VALUES and np.array_equal(distinct, distinct.round()):
                inner_edges = distinct[1:]
                labels = {index: _format_literal(value) for index, value in enumerate(distinct)}
            else:
                inner_edges = compute_rounded_edges(values[is_valid], _EDGE_LEVELS)
            bin_count = len(inner_edges) + 1
            valid_bin_indices = assign_bins(values[is_valid], inner_edges)
            edges = [None, *inner_edges.tolist(), None]
            bin_ranges = [
                (start, stop)
                for start in range(bin_count)
                for stop in range(start + 1, bin_count + 1)
                if stop - start < bin_count
            ]

        null_bin = bin_count
        labels[null_bin] = NULL_NAME
        bin_ranges.append((null_bin, null_bin + 1))
        bin_indices = np.full(len(values), null_bin)
        bin_indices[is_valid] = valid_bin_indices
        starts, stops = np.array(bin_ranges).T[:, :, None]
        all_bins = np.arange(null_bin + 1)
        is_member = (starts <= all_bins) & (all_bins < stops)
        return cls(variable.name, bin_indices, is_member * 1.0, bin_ranges, labels, edges)

    def get_mask(self, condition_index: int) -> BoolArray:
        """Return whether each row satisfies the condition."""
        return self.membership[condition_index][self.bin_indices] > 0

    def describe_condition(self, condition_index: int) -> str:
        """Return the condition as a clause, such as `price is below 2`."""
        label = self._get_label(condition_index)
        if label is not None:
            return f"{self.name} is {'null' if label == NULL_NAME else label}"
        start, stop = self.bin_ranges[condition_index]
        return f"{self.name} is {format_range(self.edges[start], self.edges[stop])}"

    def format_rule_value(self, condition_index: int) -> str:
        """Return the condition as an entry of a slice rule's `values`, such as `0.5..2`."""
        label = self._get_label(condition_index)
        if label is not None:
            return label
        bounds = (self.edges[index] for index in self.bin_ranges[condition_index])
        return "..".join(map(_format_literal, bounds))

    def _get_label(self, condition_index: int) -> str | None:
        """Return the only value that satisfies the condition, or None if there are several."""
        start, stop = self.bin_ranges[condition_index]
        return self.labels.get(start) if stop == start + 1 else None


def _format_literal(value: float | None) -> str:
    """Format `value` without thousands separators. None, an open bound, is the empty string."""
    return "" if value is None else format_number(value, 15).replace(",", "")
