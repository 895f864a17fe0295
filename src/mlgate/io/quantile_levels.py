"""Parsing a column that holds the quantile level of each row."""

import pyarrow as pa
import pyarrow.compute as pc

from mlgate.core.arrays import FloatArray
from mlgate.core.errors import GateError
from mlgate.io.columns import is_string_type, normalize_column
from mlgate.io.numbers import DecimalMark, to_numbers

_LEVEL_DECIMALS = 6  # This makes a float32 level equal to the one in the configuration.


def to_quantile_levels(
    column: pa.ChunkedArray, column_label: str, decimal_mark: DecimalMark
) -> FloatArray:
    """Convert `column` to fractions, with NaN where it is empty or marks a point forecast.

    The values are percentages if they have a `%`, or if the largest is above 1.

    >>> to_quantile_levels(pa.chunked_array([["p10", "P90", "mean"]]), "level", ".")
    array([0.1, 0.9, nan])
    """
    column = normalize_column(column)
    is_percentage = False
    if is_string_type(column.type):
        is_percentage = bool(pc.any(pc.ends_with(column, "%")).as_py())
        column = pc.replace_substring_regex(column, r"(?i)^(mean|point)$|^[pq]_?|\s*%$", "")
    levels = to_numbers(column, column_label, decimal_mark).to_numpy()
    fractions = levels / 100 if is_percentage or (levels > 1).any() else levels
    is_invalid = (fractions <= 0) | (fractions >= 1)
    if is_invalid.any():
        raise GateError(
            f"{column_label} holds {levels[is_invalid][0]:g}, which is not a quantile level. "
            "Write levels between 0 and 1, such as 0.1."
        )
    return fractions.round(_LEVEL_DECIMALS)
