"""Opening a Parquet, Delta or CSV table, or a workbook, on disk or in an object store."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow import fs

from mlgate.core.errors import GateError, wrap_errors
from mlgate.core.redaction import register_secrets
from mlgate.io import directories
from mlgate.io.columns import is_string_type, normalize_column_name
from mlgate.io.delimited import MAX_BYTES, read_delimited
from mlgate.io.delta import open_delta
from mlgate.io.numbers import DecimalMark, detect_decimal_mark
from mlgate.io.parquet import open_parquet
from mlgate.io.workbooks import read_workbook

_FORMAT_REMEDY = "Give a Parquet file or directory, a Delta table, or a .csv or .xlsx file."


@dataclass(frozen=True)
class TableSource:
    """An open table, with the name that identifies it in messages."""

    name: str
    dataset: ds.Dataset
    decimal_mark: DecimalMark
    is_delimited: bool = False
    """Whether it is a CSV file or a workbook: a table in memory, with only string columns."""

    def read_distinct_values(self, column_name: str) -> pa.ChunkedArray:
        """Return the values of `column_name`, deduplicated within each batch."""
        return _read_distinct_values(self.dataset, column_name)


def open_source(uri: str, known_column: str, *, keep_index: bool = False) -> TableSource:
    """Open the table at `uri`.

    In a CSV file or a workbook, `known_column` identifies the header, and `keep_index` keeps an
    unnamed first column as `INDEX_COLUMN`.
    """
    register_secrets(uri)
    with wrap_errors(f"{uri} cannot be read", _FORMAT_REMEDY):
        filesystem, path = _resolve_uri(uri)
        file_type = filesystem.get_file_info(path).type
        if file_type == fs.FileType.NotFound:
            raise GateError(
                f"{uri} does not exist. Check the path, or run the stage that writes it."
            )
        if file_type != fs.FileType.File:
            return _open_directory(uri, filesystem, path, known_column)
        if directories.is_delimited_path(path):
            return _read_delimited_source(
                uri, [path], filesystem, known_column, keep_index=keep_index
            )
        if directories.is_workbook_path(path):
            with filesystem.open_input_stream(path) as stream:
                table = read_workbook(stream.read(), uri, known_column, keep_index=keep_index)
            decimal_mark = detect_decimal_mark(table.columns)
            return TableSource(uri, ds.dataset(table), decimal_mark, is_delimited=True)
        return _create_typed_source(uri, open_parquet([path], filesystem, None), known_column)


def _open_directory(
    uri: str, filesystem: fs.FileSystem, directory: str, known_column: str
) -> TableSource:
    if directories.is_delta_table(directory, partial(directories.list_names, filesystem)):
        return _create_typed_source(uri, open_delta(uri, filesystem, directory), known_column)
    paths = directories.list_visible_files(filesystem, directory)
    parquet_paths = [path for path in paths if directories.is_parquet_data(filesystem, path)]
    if parquet_paths:
        dataset = open_parquet(parquet_paths, filesystem, directory)
        return _create_typed_source(uri, dataset, known_column)
    # Spark writes a CSV as a directory, such as `sales.csv`, of part files.
    delimited_paths = list(filter(directories.is_delimited_path, paths))
    if delimited_paths and directories.is_delimited_path(directory):
        return _read_delimited_source(uri, delimited_paths, filesystem, known_column)
    raise GateError(f"{uri} holds no Parquet files. {_FORMAT_REMEDY}")


def _create_typed_source(name: str, dataset: ds.Dataset, known_column: str) -> TableSource:
    """Wrap a Parquet or Delta `dataset`.

    If `known_column` stores numbers as strings, its decimal mark is detected from the entire
    column, so that parsing does not depend on how the table is split into batches.
    """
    string_column_names = [
        field.name
        for field in dataset.schema
        if normalize_column_name(field.name) == normalize_column_name(known_column)
        and is_string_type(field.type)
    ]
    columns = (_read_distinct_values(dataset, column_name) for column_name in string_column_names)
    return TableSource(name, dataset, detect_decimal_mark(columns))


def _read_distinct_values(dataset: ds.Dataset, column_name: str) -> pa.ChunkedArray:
    batches = dataset.to_batches({"values": ds.field((column_name,))})
    dtype = dataset.schema.field(column_name).type
    return pa.chunked_array([batch["values"].unique() for batch in batches], dtype)


def _read_delimited_source(
    name: str,
    paths: Sequence[str],
    filesystem: fs.FileSystem,
    known_column: str,
    *,
    keep_index: bool = False,
) -> TableSource:
    """Read the CSV files at `paths` into memory. Together they may have at most `MAX_BYTES`."""
    tables = []
    delimiter = ","
    remaining_bytes = MAX_BYTES
    for path in paths:
        compression = "gzip" if path.lower().endswith(".gz") else None
        with filesystem.open_input_stream(path, compression) as stream:
            data = stream.read(remaining_bytes + 1)
        remaining_bytes -= len(data)
        if remaining_bytes < 0:
            raise GateError(
                f"{name} is over the CSV limit of {MAX_BYTES >> 20} MiB. Save it as Parquet."
            )
        if data or len(paths) == 1:
            table, delimiter = read_delimited(data, name, known_column, keep_index=keep_index)
            tables.append(table)
    table = pa.concat_tables(tables)
    decimal_mark = detect_decimal_mark(table.columns, delimiter)
    return TableSource(name, ds.dataset(table), decimal_mark, is_delimited=True)


def _resolve_uri(uri: str) -> tuple[fs.FileSystem, str]:
    """Return the filesystem of `uri`, and the path within it."""
    if "://" not in uri:
        return fs.LocalFileSystem(), Path(uri).absolute().as_posix()
    filesystem, path = fs.FileSystem.from_uri(uri.replace("s3a://", "s3://", 1))
    return filesystem, path.rstrip("/")
