"""Looking up columns by name, and normalizing and converting their values."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from mlgate.core.arrays import FloatArray
from mlgate.core.errors import GateError, format_list, suggest_name

NULL_NAME = "(null)"
INDEX_COLUMN = "index"
"""The name of a frame's unnamed index, as in `DataFrame.reset_index`."""


def normalize_column_name(name: str) -> str:
    """Case-fold `name`, and replace each run of spaces, hyphens and underscores with `_`."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def join_column_levels(levels: Iterable[object]) -> str:
    """Return one name for a column of a `MultiIndex`, such as `y_0.1` for `("y", 0.1)`."""
    return "_".join(filter(None, map(str, levels)))


def has_column(column_names: Sequence[str], expected_name: str) -> bool:
    """Return whether `column_names` contains `expected_name`, ignoring case and separators."""
    return normalize_column_name(expected_name) in map(normalize_column_name, column_names)


def find_column(
    column_names: Sequence[str], expected_name: str, table_name: str, purpose: str
) -> str:
    """Return `expected_name` if it is present, or else its only match after normalization.

    Raise `GateError`, naming `table_name` and `purpose`, unless exactly one column matches.
    """
    matches = [name for name in column_names if name == expected_name]
    if not matches:
        normalized_name = normalize_column_name(expected_name)
        matches = [name for name in column_names if normalize_column_name(name) == normalized_name]
    if not matches:
        suggestion = suggest_name(expected_name, column_names)
        raise GateError(f"{table_name} has no column {expected_name} ({purpose}). {suggestion}")
    if len(matches) > 1:
        raise GateError(
            f"{table_name} has {expected_name} more than once ({format_list(matches)}). Keep one."
        )
    return matches[0]


def is_string_type(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is any of Arrow's string types."""
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


def get_value_type(dtype: pa.DataType) -> pa.DataType:
    """Return the value type of `dtype` if it is a dictionary type, and `dtype` otherwise."""
    return dtype.value_type if pa.types.is_dictionary(dtype) else dtype


def normalize_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Decode dictionary encoding, cast every string type to `string`, and replace NaN with null."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if is_string_type(column.type):
        return column.cast(pa.string())
    if pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py():
        return pc.if_else(pc.is_nan(column), None, column)
    return column


def is_numeric_type(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is an integer, floating-point or decimal type."""
    return pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_decimal(dtype)


def to_floats(column: pa.ChunkedArray) -> FloatArray | None:
    """Convert a numeric or boolean `column` to float64, with NaN for null. Else return None."""
    if not (is_numeric_type(column.type) or pa.types.is_boolean(column.type)):
        return None
    return column.cast(pa.float64(), safe=False).to_numpy()


def to_groupable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `column` in a type that can group and name rows.

    UUIDs, bytes and lists are converted to strings.
    """
    column = normalize_column(column)
    dtype = column.type
    if is_string_type(dtype) or pa.types.is_primitive(dtype) or pa.types.is_decimal(dtype):
        return column
    strings = [None if value is None else str(value) for value in column.to_pylist()]
    return pa.chunked_array([strings], pa.string())


def normalize_spelling(names: pa.Array) -> pa.Array:
    """Return `names` without differences in case, Unicode form, or trailing spaces and dots."""
    return pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(names, "NFKC")), " .")


def normalize_unicode(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert a string `column` to Unicode NFC, so that equivalent accented names are equal."""
    if not is_string_type(column.type) or pc.all(pc.string_is_ascii(column)).as_py():
        return column
    distinct_values = pc.unique(column).drop_null()
    normalized_values = pa.array(
        [unicodedata.normalize("NFC", text) for text in distinct_values.to_pylist()], pa.string()
    )
    return pa.chunked_array(normalized_values.take(pc.index_in(column, distinct_values)))


def join_as_text(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Join each row's values in `columns` into one string, such as `north / 7`."""
    string_columns = [pc.fill_null(column.cast(pa.string()), NULL_NAME) for column in columns]
    return pc.binary_join_element_wise(*string_columns, " / ")
