"""Converting a model's output to named float64 columns, or to the reason that it cannot be."""

from __future__ import annotations

from typing import Any, NamedTuple, Union

import numpy as np
import pandas as pd
import pyarrow as pa

from mlgate.models.host.arrow_bytes import serialize_table

# The results of `pd.api.types.infer_dtype` for an object array that can be cast to floats.
_NUMERIC_INFERRED_TYPES = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


class OutputTable(NamedTuple):
    """A column for each output, in Arrow's stream format. A non-numeric output is all nulls."""

    data: bytes
    classifier_name: str | None = None
    """The class of the model, if the columns are a classifier's probabilities."""


class MisshapenOutput(NamedTuple):
    """An output whose length differs from the number of input rows, which fails the model."""

    description: str


class UnreadableOutput(NamedTuple):
    """An output that has no numeric column."""

    description: str


PredictReply = Union[OutputTable, MisshapenOutput, UnreadableOutput]


class _ShapeMismatchError(Exception):
    """The output has the wrong number of rows. The argument is its shape."""


def convert_output(output: Any, row_count: int, classifier_name: str | None = None) -> PredictReply:
    """Convert the `output` that a model returned for `row_count` input rows.

    >>> convert_output(np.zeros((1, 2)), 2)
    MisshapenOutput(description='it returned shape (1, 2) for 2 rows')
    """
    unreadable_reply = UnreadableOutput(
        f"it returned a {type(output).__name__} that holds no column of numbers"
    )
    try:
        columns = _extract_columns(output, row_count)
    except _ShapeMismatchError as error:
        return MisshapenOutput(f"it returned shape {error} for {row_count:,} rows")
    except (TypeError, ValueError):
        return unreadable_reply
    arrays = [_to_float_array(values) for _, values in columns]
    if all(pa.types.is_null(array.type) for array in arrays):
        return unreadable_reply
    table = pa.table(arrays, names=[name for name, _ in columns])
    return OutputTable(serialize_table(table), classifier_name)


def _extract_columns(output: Any, row_count: int) -> list[tuple[str, Any]]:
    """Return the name and the values, of shape (row_count,), of each column in `output`."""
    if isinstance(output, list) and output and isinstance(output[0], dict):
        output = pd.DataFrame(output)
    if isinstance(output, dict):
        return _extract_dict_columns(output, row_count)
    if isinstance(output, (pd.Series, pd.DataFrame)):
        return _extract_pandas_columns(output, row_count)
    return _extract_array_columns(output, row_count)


def _extract_dict_columns(output: dict[Any, Any], row_count: int) -> list[tuple[str, Any]]:
    columns_by_key = {str(key): _extract_columns(value, row_count) for key, value in output.items()}
    return [
        (key if len(columns) == 1 else f"{key}.{name}", values)
        for key, columns in columns_by_key.items()
        for name, values in columns
    ]


def _extract_pandas_columns(
    output: pd.Series | pd.DataFrame, row_count: int
) -> list[tuple[str, Any]]:
    if len(output) != row_count:
        raise _ShapeMismatchError(output.shape)
    frame = pd.DataFrame(output)
    index = output.index
    # The input's index is 0..n-1. A permutation of it identifies the input row of each output row.
    if index.dtype.kind in "iu" and index.sort_values().equals(pd.RangeIndex(row_count)):
        frame = frame.sort_index()
    return [(str(name), column.to_numpy()) for name, column in frame.items()]


def _extract_array_columns(output: Any, row_count: int) -> list[tuple[str, Any]]:
    values = np.ma.asarray(output) if np.ma.isMaskedArray(output) else np.asarray(output)
    if not values.ndim or sum(size > 1 for size in values.shape[1:]) > 1:
        raise ValueError(f"An output of shape {values.shape} is not a table.")
    if len(values) != row_count:
        raise _ShapeMismatchError(values.shape)
    return [(str(index), column) for index, column in enumerate(values.reshape(row_count, -1).T)]


def _to_float_array(values: Any) -> pa.Array:
    """Return `values` as float64 with NaN for missing values, or as nulls if not numeric."""
    if values.dtype == object and pd.api.types.infer_dtype(values) in _NUMERIC_INFERRED_TYPES:
        values = np.where(pd.isna(values), np.nan, values).astype(np.float64)
    if values.dtype.kind not in "iuf":
        return pa.nulls(len(values))
    return pa.array(np.ma.filled(values.astype(np.float64), np.nan))
