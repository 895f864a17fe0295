"""Casting features to the types in a model's signature. A cast is exact, or else it raises."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from mlgate.core.errors import GateError
from mlgate.io.columns import is_string_type, normalize_column
from mlgate.models.saved_model import SignatureInput
from mlgate.models.time_formats import format_timestamps

_ARROW_TYPES = {
    "boolean": pa.bool_(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "datetime": pa.timestamp("ns"),
}


def cast_to_signature(inputs: pa.Table, signature: Sequence[SignatureInput]) -> pa.Table:
    """Return `inputs` in the types of `signature`. Unnamed entries are matched by position."""
    if not signature or signature[0].type == "tensor":
        return inputs
    if signature[0].name is None and len(signature) != inputs.num_columns:
        raise GateError(f"it takes {len(signature)} columns, not {inputs.num_columns}")
    entries = {
        entry.name or inputs.column_names[index]: entry for index, entry in enumerate(signature)
    }
    columns = {name: inputs[name] for name in inputs.column_names}
    for name, entry in entries.items():
        if name not in columns:
            continue
        column = cast_to_signature_type(inputs[name], name, entry.type, entry.examples)
        if column.null_count and entry.is_required and pa.types.is_integer(column.type):
            raise GateError(f"it takes {name} as {entry.type}, which cannot be null")
        columns[name] = column
    return pa.table(columns)


def cast_to_signature_type(
    column: pa.ChunkedArray, name: str, type_name: str, examples: Sequence[str] = ()
) -> pa.ChunkedArray:
    """Cast `column`, which is the input `name`, to the MLflow type `type_name`.

    Only a cast to a float may round, as it did in training. Timestamps become text in the format of
    `examples`.

    >>> cast_to_signature_type(pa.chunked_array([[0.0, 1.0]]), "open", "boolean").to_pylist()
    [False, True]
    """
    target_type = _ARROW_TYPES.get(type_name)
    if target_type is None or column.type == target_type:
        return column
    column = normalize_column(column)
    try:
        is_time = pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)
        if is_time and is_string_type(target_type):
            return format_timestamps(column, examples)
        problem = _find_cast_ambiguity(column, target_type)
        if problem is None:
            return column.cast(target_type, safe=not pa.types.is_floating(target_type))
    except (pa.ArrowException, ValueError) as error:
        problem = str(error)
    raise GateError(f"it takes {name} as {type_name}, but {problem}")


def _find_cast_ambiguity(column: pa.ChunkedArray, target_type: pa.DataType) -> str | None:
    """Return why Arrow's cast to `target_type` might differ from the training code's, or None."""
    source_type = column.type
    if is_string_type(source_type) or column.null_count == len(column):
        return None
    if is_string_type(target_type):
        # pandas stores integers as floats if one is missing, and then formats 7 as "7.0".
        if pa.types.is_integer(source_type) and not column.null_count:
            return None
        return f"Feast gives {source_type} values, which have several string representations"
    if pa.types.is_temporal(source_type) != pa.types.is_temporal(target_type):
        return f"Feast gives {source_type} values"
    if pa.types.is_boolean(target_type):
        values = column.cast(pa.float64())
        invalid_values = values.filter(pc.and_(pc.not_equal(values, 0), pc.not_equal(values, 1)))
        if len(invalid_values):
            return f"it holds {invalid_values[0]}, which is neither 0 nor 1"
    return None
