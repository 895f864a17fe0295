"""Reading Parquet files as one dataset, with a column for each Hive partition key."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow import fs

from mlgate.io.columns import get_value_type

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

_INTEGER = r"-?\d{1,18}"
_UNPADDED_INTEGER = r"0|-?[1-9]\d{0,17}"


def open_parquet(
    paths: Sequence[str],
    filesystem: fs.FileSystem,
    base_directory: str | None,
    string_columns: Container[str] | None = None,
) -> ds.Dataset:
    """Open `paths` as a dataset, partitioned by the `key=value` directories in `base_directory`.

    A partition such as `zip=02134` keeps its leading zeros if its key is in `string_columns`, or if
    `string_columns` is None.
    """
    pa.array(pd.array([], "period[D]"))  # This makes pandas register its Arrow extension types.
    location = {"filesystem": filesystem, "partition_base_dir": base_directory}
    fragments = ds.dataset(paths, **location).get_fragments()
    # Files written at different times may have different columns or types.
    file_schemas = [_decode_dictionary_types(fragment.physical_schema) for fragment in fragments]
    stored_schema = pa.unify_schemas(file_schemas, promote_options="permissive")
    path_fields = (
        _infer_partition_schema(paths, base_directory, string_columns) if base_directory else []
    )
    partition_fields = [field for field in path_fields if field.name not in stored_schema.names]
    partitioning = ds.partitioning(pa.schema(partition_fields), flavor="hive")
    schema = pa.schema([*stored_schema, *partition_fields], stored_schema.metadata)
    return ds.dataset(paths, schema, partitioning=partitioning, **location)


def scan_batches(
    dataset: ds.Dataset,
    columns: Mapping[str, ds.Expression],
    row_filter: ds.Expression,
    use_threads: bool,
) -> Iterator[pa.RecordBatch]:
    """Return the batches of `columns` for the rows of `dataset` that match `row_filter`.

    With `use_threads`, Arrow reads ahead without backpressure, however slow the consumer is.
    """
    is_remote = (
        isinstance(dataset, ds.FileSystemDataset) and dataset.filesystem.type_name != "local"
    )
    # `pre_buffer` holds all the required parts of a file in memory, which helps only remote reads.
    options = ds.ParquetFragmentScanOptions(pre_buffer=is_remote)
    return dataset.to_batches(
        columns,
        row_filter,
        batch_readahead=2,
        fragment_readahead=1,
        fragment_scan_options=options,
        use_threads=use_threads,
    )


def parse_partition_values(path: str) -> dict[str, str]:
    """Return the decoded keys and values of the `key=value` directories in `path`.

    >>> parse_partition_values("sales/_date=2024-03-18/town=New%20York/0.parquet")
    {'_date': '2024-03-18', 'town': 'New York'}
    """
    partitions = re.findall(r"([^/=]+)=([^/]*)(?=/)", path)
    return {unquote(key): unquote(value) for key, value in partitions}


def _infer_partition_schema(
    paths: Sequence[str], base_directory: str, string_columns: Container[str] | None
) -> pa.Schema:
    values_by_key: dict[str, set[str]] = {}
    for path in paths:
        for key, value in parse_partition_values(path.removeprefix(base_directory)).items():
            values_by_key.setdefault(key, set()).update({value} - {NULL_PARTITION})

    def infer_type(key: str) -> pa.DataType:
        may_be_string = string_columns is None or key in string_columns
        pattern = _UNPADDED_INTEGER if may_be_string else _INTEGER
        is_integer = all(re.fullmatch(pattern, value) for value in values_by_key[key])
        return pa.int64() if is_integer else pa.string()

    return pa.schema({key: infer_type(key) for key in values_by_key})


def _decode_dictionary_types(schema: pa.Schema) -> pa.Schema:
    fields = (field.with_type(get_value_type(field.type)) for field in schema)
    return pa.schema(fields, schema.metadata)
