"""Binning of numbers, with rounded edges that are easy to read and to copy into a slice rule."""

import numpy as np

from mlgate.core.arrays import FloatArray, IntArray
from mlgate.core.formatting import format_number


def compute_rounded_edges(values: FloatArray, levels: FloatArray) -> FloatArray:
    """Return the distinct quantiles of `values` at `levels` that exceed the minimum.

    Each is rounded to two significant digits of its distance to the nearest neighbouring edge.
    """
    if not len(values):
        return np.array([])
    edges = np.unique(np.quantile(values, levels, method="higher"))
    if len(edges) and edges[0] == values.min() < values.max():
        edges = np.unique(np.r_[edges[1:], values[values > edges[0]].min()])
    gaps = np.diff(np.r_[values.min(), edges, values.max()])
    nearest_gaps = np.minimum(gaps[:-1], np.where(gaps[1:] > 0, gaps[1:], gaps[:-1]))
    has_gap = nearest_gaps > 0
    decimal_counts = 1 - np.floor(np.log10(nearest_gaps[has_gap])).astype(int)
    rounded_edges = [
        round(float(edge), int(decimal_count))
        for edge, decimal_count in zip(edges[has_gap], decimal_counts, strict=True)
    ]
    return np.unique(rounded_edges)


def format_range(lower: float | None, upper: float | None) -> str:
    """Describe the half-open interval from `lower` to `upper`. None means unbounded.

    >>> format_range(None, 2.0), format_range(0.5, 2.0), format_range(1000.0, None)
    ('below 2', 'from 0.5 to below 2', '1,000 or more')
    """
    if lower is None:
        return "any number" if upper is None else f"below {format_number(upper, 12)}"
    if upper is None:
        return f"{format_number(lower, 12)} or more"
    return f"from {format_number(lower, 12)} to below {format_number(upper, 12)}"


def assign_bins(values: FloatArray, edges: FloatArray) -> IntArray:
    """Return the bin index of each of `values`.

    Values that were stored as float32 are compared with `edges` at that precision, as in a slice
    rule.
    """
    with np.errstate(over="ignore"):
        is_float32 = np.array_equal(values, values.astype(np.float32), equal_nan=True)
        is_float32 &= not np.array_equal(values, values.round(), equal_nan=True)
        return np.searchsorted(edges.astype(np.float32) if is_float32 else edges, values, "right")
