"""Casting retrieved columns to the types that Feast's `file` or `duckdb` store would return.

Models and on-demand views were written against those types: `.dt.hour` depends on a column's time
zone, and `.cat.codes` on its categories.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlgate.features.source_files import SourceFiles
from mlgate.io.columns import get_value_type, is_string_type
from mlgate.io.parquet import NULL_PARTITION

ISO_DATE_PATTERN = r"\d{4}-\d\d-\d\d"


def cast_to_duckdb_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `column` in the type that it has after passing through DuckDB."""
    dtype = get_value_type(column.type)
    if is_string_type(dtype):
        dtype = pa.string()
    elif pa.types.is_timestamp(dtype) and (dtype.tz or dtype.unit != "ns"):
        dtype = pa.timestamp("us", "UTC" if dtype.tz else None)
    elif pa.types.is_float16(dtype):
        dtype = pa.float32()
    return column.cast(dtype, safe=False)


def cast_to_store_type(
    column: pa.ChunkedArray, files: SourceFiles, source_column: str
) -> pa.ChunkedArray:
    """Return `column` in the type in which the emulated store reads `source_column` of `files`."""
    is_in_every_file = all(source_column in schema.names for schema in files.file_schemas)
    partition_values = [] if is_in_every_file else files.get_partition_values(source_column)
    if any(partition_values):
        return _cast_partition_column(column, partition_values, files)
    if files.emulated_store == "duckdb":
        return column
    first_schema = files.file_schemas[0]
    if source_column in first_schema.names:
        stored_type = first_schema.field(source_column).type
        if pa.types.is_dictionary(stored_type):
            categories = list(read_categories(files, source_column))
            return _to_categorical(column, categories, ordered=stored_type.ordered)
    if pa.types.is_integer(column.type) and files.has_nulls(source_column):
        pandas_dtype = get_pandas_dtypes(files, {source_column: source_column}).get(source_column)
        is_nullable = pd.api.types.is_extension_array_dtype(pandas_dtype)
        return column if is_nullable else column.cast(pa.float64(), safe=False)
    return column


def read_categories(files: SourceFiles, source_column: str) -> Iterator[pa.Array]:
    """Yield the dictionary of each row group that stores `source_column` as categorical."""
    for fragment in files.dataset.get_fragments():
        if source_column not in fragment.physical_schema.names:
            continue
        for row_group in fragment.split_by_row_group():
            first_row = row_group.head(1, columns=[source_column])
            for chunk in first_row[source_column].chunks:
                if pa.types.is_dictionary(chunk.type):
                    yield chunk.dictionary


def get_pandas_dtypes(files: SourceFiles, source_columns: Mapping[str, str]) -> dict[str, Any]:
    """Return the pandas dtype, such as `Int64`, to which the file store converts each column.

    `source_columns` maps each key of the result to the name of a column in `files`.
    """
    schema = files.file_schemas[0]
    fields = [field for field in schema if field.name in source_columns.values()]
    empty_frame = pa.schema(fields, schema.metadata).empty_table().to_pandas()
    if files.is_declared_delta:
        empty_frame = empty_frame.select_dtypes(["integer", "bool"]).convert_dtypes()
    dtypes = empty_frame.dtypes
    return {name: dtypes[column] for name, column in source_columns.items() if column in dtypes}


def attach_pandas_dtypes(table: pa.Table, dtypes: Mapping[str, Any]) -> pa.Table:
    """Return `table` with metadata from which `to_pandas` restores the nullable `dtypes`."""
    arrow_native_dtypes = pd.CategoricalDtype | pd.DatetimeTZDtype
    empty_columns = {
        name: pd.Series(dtype=dtype)
        for name, dtype in dtypes.items()
        if pd.api.types.is_extension_array_dtype(dtype)
        and not isinstance(dtype, arrow_native_dtypes)
    }
    if not empty_columns:
        return table
    schema = pa.Schema.from_pandas(pd.DataFrame(empty_columns), preserve_index=False)
    return table.replace_schema_metadata(schema.metadata)


def _cast_partition_column(
    column: pa.ChunkedArray, partition_values: list[str | None], files: SourceFiles
) -> pa.ChunkedArray:
    """Cast a column whose value in each file, `partition_values`, comes from a directory name."""
    if files.emulated_store == "duckdb":
        is_date = pd.Series(partition_values).str.fullmatch(ISO_DATE_PATTERN).all()
        return column.cast(pa.date32()) if is_date else column
    distinct_values = list(set(partition_values) - {None, NULL_PARTITION})
    if pa.types.is_integer(column.type):
        column = column.cast(pa.int32())
    categories = pa.array(distinct_values, pa.string()).cast(column.type).sort()
    return _to_categorical(column, [categories], ordered=False)


def _to_categorical(
    column: pa.ChunkedArray, known_categories: list[pa.Array], *, ordered: bool
) -> pa.ChunkedArray:
    """Dictionary-encode `column`, with `known_categories` first in the dictionary."""
    values = column.cast(get_value_type(column.type))
    chunks = [categories.cast(values.type) for categories in known_categories] + values.chunks
    dictionary = pc.unique(pa.chunked_array(chunks, values.type)).drop_null()
    codes = pc.index_in(values, dictionary).combine_chunks()
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, dictionary, ordered=ordered)])
