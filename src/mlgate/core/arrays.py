"""Type aliases for NumPy arrays, and small operations on arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
NameArray = NDArray[Any]

MAX_MAGNITUDE = 1e100
"""The largest accepted absolute value. Squares of such values can be summed without overflow."""


def sum_by_group(codes: IntArray, values: FloatArray | BoolArray, group_count: int) -> FloatArray:
    """Return the sum of `values` for each group code, with shape (group_count,)."""
    return np.bincount(codes, values, group_count).astype(np.float64, copy=False)


def divide_or_default(
    numerator: FloatArray, denominator: FloatArray | IntArray, default: float = 0.0
) -> FloatArray:
    """Return the quotient where `denominator` is positive, and `default` elsewhere."""
    with np.errstate(divide="ignore", invalid="ignore"):
        quotient = numerator / denominator
    np.copyto(quotient, default, where=~(denominator > 0))
    return quotient


def compute_relative_change(value: FloatArray, reference: FloatArray) -> FloatArray:
    """Return (`value` - `reference`) / |`reference`|, so -0.1 means 10% lower.

    The denominator is absolute because a user's loss may be negative, as a profit is, and lower is
    still better.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(value == reference, 0.0, (value - reference) / np.abs(reference))


def to_finite_or_none(value: float) -> float | None:
    """Return `value`, or None if it is NaN or infinite, which JSON cannot represent."""
    return float(value) if np.isfinite(value) else None
