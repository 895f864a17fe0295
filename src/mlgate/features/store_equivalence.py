"""Checking that the as-of store would return the same result as the repository's configured store.

It replaces that store only for sources that both are known to read identically. Each function that
finds an incompatibility returns a clause that completes "the source of the view ...", or else None.
"""

import re
from itertools import pairwise
from pathlib import Path

import pyarrow as pa

from mlgate.features.asof_join import ViewLookup
from mlgate.features.column_types import ISO_DATE_PATTERN, read_categories
from mlgate.features.source_files import SourceFiles
from mlgate.io.columns import get_value_type, is_string_type
from mlgate.io.parquet import NULL_PARTITION, parse_partition_values

# DuckDB infers a partition column's type from directory names. For values that all match one of
# these patterns, it infers an integer, a date or a string.
_UNAMBIGUOUS_PARTITION_PATTERNS = (
    r"0|-?[1-9]\d{0,8}",
    ISO_DATE_PATTERN,
    r"(?!(?i:null|-?inf\w*|epoch)$)[^\W\d_].*",
)
_FAMILIES_THAT_DUCKDB_PRESERVES = ("text", "integer", "float", "bool", "binary", "date32[day]")


def find_source_incompatibility(files: SourceFiles, lookup: ViewLookup) -> str | None:
    """Return why the emulated store might read `lookup` from `files` differently, or None."""
    if files.is_delta:
        is_incompatible = files.is_declared_delta and files.emulated_store == "duckdb"
        return "is declared as Delta" if is_incompatible else None
    reason = _find_layout_incompatibility(files, lookup)
    if reason:
        return reason
    for name in lookup.source_columns:
        is_feature = name in lookup.feature_columns.values()
        reason = _find_column_incompatibility(files, name, is_feature=is_feature)
        if reason:
            return reason
    return None


def _find_layout_incompatibility(files: SourceFiles, lookup: ViewLookup) -> str | None:
    if re.search(r"[*?\[]", files.uri):
        return "has a path that the store reads as a glob pattern"
    if parse_partition_values(f"{files.uri}/").keys() & set(lookup.source_columns):
        return "is one partition of a table"
    if "://" not in files.uri and _has_symlinked_directory(files):
        return "has a symbolic link to another directory"
    time_columns = filter(None, [lookup.time_column, lookup.created_column])
    if files.emulated_store == "file" and any(map(files.has_nulls, time_columns)):
        return "has rows with no timestamp, which that store matches to every request"
    return None


def _has_symlinked_directory(files: SourceFiles) -> bool:
    root = Path(files.uri).absolute()
    directories = {directory for file in files.dataset.files for directory in Path(file).parents}
    return any(directory.is_symlink() for directory in directories if root in directory.parents)


def _find_column_incompatibility(files: SourceFiles, name: str, *, is_feature: bool) -> str | None:
    stored_types = [
        schema.field(name).type for schema in files.file_schemas if name in schema.names
    ]
    partition_values = files.get_partition_values(name)
    if any(partition_values):
        has_nulls = None in partition_values or NULL_PARTITION in partition_values
        if stored_types or has_nulls or (is_feature and _is_type_ambiguous(partition_values)):
            return f"has partition directories that give {name} an ambiguous type"
        return None
    if stored_types and len(stored_types) < len(files.file_schemas):
        return f"lacks {name} in some files"
    if not is_feature or not stored_types:
        families = set(map(_get_type_family, stored_types))
        return f"has {name} in several types" if len(families) > 1 else None
    if files.emulated_store == "duckdb":
        return _find_duckdb_incompatibility(files, name, stored_types)
    return _find_file_store_incompatibility(files, name, stored_types)


def _is_type_ambiguous(partition_values: list[str | None]) -> bool:
    return not any(
        all(re.fullmatch(pattern, value or "") for value in partition_values)
        for pattern in _UNAMBIGUOUS_PARTITION_PATTERNS
    )


def _find_duckdb_incompatibility(
    files: SourceFiles, name: str, stored_types: list[pa.DataType]
) -> str | None:
    # DuckDB casts every file to the types of the first, and may round to do so.
    widest_type = files.dataset.schema.field(name).type
    is_narrowed = stored_types[0] != widest_type and _get_type_family(widest_type) != "text"
    if is_narrowed or len(set(map(_get_type_family, stored_types))) > 1:
        return f"has {name} in several types"
    element_type = widest_type.value_type if pa.types.is_list(widest_type) else widest_type
    is_preserved = (
        _get_type_family(element_type) in _FAMILIES_THAT_DUCKDB_PRESERVES
        or pa.types.is_decimal128(element_type)
        or pa.types.is_timestamp(widest_type)
    )
    return None if is_preserved else f"has {name} as {widest_type}, which DuckDB converts"


def _find_file_store_incompatibility(
    files: SourceFiles, name: str, stored_types: list[pa.DataType]
) -> str | None:
    pandas_types = {_get_pandas_type(schema, name) for schema in files.file_schemas} - {None}
    families = set(map(_get_type_family, stored_types))
    differs_only_in_width = families in ({"integer"}, {"float"}) and all(
        re.fullmatch(r"(int|float)\d+", str(pandas_type)) for pandas_type in pandas_types
    )
    if not differs_only_in_width and (len(set(stored_types)) > 1 or len(pandas_types) > 1):
        return f"has {name} in several types"
    if pa.types.is_dictionary(stored_types[0]):
        dictionaries = read_categories(files, name)
        if any(previous != current for previous, current in pairwise(dictionaries)):
            return f"has different categories of {name} in each file"
        return None
    return f"has {name} as categories that are not text" if "categorical" in pandas_types else None


def _get_type_family(dtype: pa.DataType) -> str:
    """Return a name that is equal for types that differ only in width, unit or encoding."""
    dtype = get_value_type(dtype)
    if is_string_type(dtype):
        return "text"
    if pa.types.is_integer(dtype):
        return "integer"
    if pa.types.is_floating(dtype):
        return "float"
    if pa.types.is_timestamp(dtype):
        return "timestamp"
    return str(dtype)


def _get_pandas_type(schema: pa.Schema, name: str) -> str | None:
    """Return the dtype that the pandas metadata of `schema` records for the column `name`."""
    for column in (schema.pandas_metadata or {}).get("columns", []):
        if column["name"] == name:
            is_categorical = column["pandas_type"] == "categorical"
            return "categorical" if is_categorical else column["numpy_type"]
    return None
