"""Numeric ranges in a slice rule's `values`: `10..20` is the half-open interval [10, 20)."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlgate.core.arrays import BoolArray
from mlgate.core.errors import GateError
from mlgate.io.columns import is_string_type, join_as_text
from mlgate.io.numbers import to_numbers

_NUMBER_PATTERN = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_RANGE_PATTERN = re.compile(rf"\s*({_NUMBER_PATTERN})?\s*\.\.\s*({_NUMBER_PATTERN})?\s*")


def has_ranges(values: Sequence[str], columns: Sequence[pa.ChunkedArray]) -> bool:
    """Return whether any of `values` has a range for one of the key `columns`."""
    parts = (part for value in values for part in _split_value(value, columns))
    return any(_RANGE_PATTERN.fullmatch(part) for part in parts)


def match_rows(value: str, columns: Sequence[pa.ChunkedArray]) -> BoolArray:
    """Return a mask of the rows that match every part of a `value` such as `10..20 / north`."""
    parts = _split_value(value, columns)
    if not parts:
        return np.zeros(len(columns[0]), bool)
    return np.logical_and.reduce(list(map(_match_column, columns, parts, strict=True)))


def _split_value(value: str, columns: Sequence[pa.ChunkedArray]) -> Sequence[str]:
    """Return one part for each of `columns`, or no parts. A string part may contain a slash."""
    patterns = ("(.*?)" if is_string_type(column.type) else "([^/]*)" for column in columns)
    match = re.fullmatch(" / ".join(patterns), value, re.DOTALL)
    return match.groups() if match else ()


def _match_column(column: pa.ChunkedArray, part: str) -> BoolArray:
    """Return a mask of the rows of `column` that equal `part`, or are in its range."""
    range_match = _RANGE_PATTERN.fullmatch(part)
    is_float = pa.types.is_floating(column.type)
    if range_match or (is_float and re.fullmatch(_NUMBER_PATTERN, part)):
        with suppress(GateError):  # A non-numeric column may hold a literal such as `10..20`.
            numbers = to_numbers(column, part).to_numpy()
            # Parse in the column's precision: 0.7 as a float32 is below 0.7 as a float64.
            parse_number = column.type.to_pandas_dtype() if is_float else float
            if not range_match:
                return numbers == parse_number(part)
            lower = parse_number(range_match[1] or "-inf")
            upper = parse_number(range_match[2] or "inf")
            return (lower <= numbers) & (numbers < upper)
    return pc.equal(join_as_text([column]), unicodedata.normalize("NFC", part)).to_numpy()
