"""The files of a `FileSource`, chosen as one of Feast's local stores chooses them."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.dataset as ds
from feast import FeatureView, FileSource
from feast.data_format import DeltaFormat, ParquetFormat
from feast.types import String
from pyarrow import fs

from mlgate.core.errors import GateError
from mlgate.io import directories
from mlgate.io.delta import get_endpoint_options, open_delta
from mlgate.io.parquet import open_parquet, parse_partition_values

LocalStoreType = Literal["file", "duckdb"]

# Both stores read hidden files too, and recognize Parquet by a lower-case suffix.
_PARQUET_SUFFIXES = {"file": (".parquet", ".parq", ".pq"), "duckdb": (".parquet",)}


def get_source_uri(source: FileSource, repository_path: Path | None) -> str:
    """Return the URI of `source` or, if it is local, its path under `repository_path`."""
    return FileSource.get_uri_for_file_path(repository_path, source.path).removeprefix("file://")


def is_readable_source(source: Any, repository_path: Path | None) -> bool:
    """Return whether `source` is a Parquet or Delta `FileSource`, on disk or in S3."""
    readable_formats = ParquetFormat | DeltaFormat | None
    if type(source) is not FileSource or not isinstance(source.file_format, readable_formats):
        return False
    uri = get_source_uri(source, repository_path)
    return uri.startswith("s3://") or Path(uri).exists()


@dataclass(frozen=True)
class SourceFiles:
    """The files of a view's batch source, as the Feast store `emulated_store` would read them."""

    view: FeatureView
    repository_path: Path | None
    emulated_store: LocalStoreType

    @property
    def uri(self) -> str:
        return get_source_uri(self.view.batch_source, self.repository_path)

    @property
    def is_declared_delta(self) -> bool:
        """Whether the source's `file_format` is `DeltaFormat`."""
        return isinstance(self.view.batch_source.file_format, DeltaFormat)

    @cached_property
    def is_delta(self) -> bool:
        """Whether the source is a Delta table, declared or not.

        Read as Parquet files, a Delta table would include the rows that it has deleted.
        """
        filesystem, path = self._filesystem_and_path
        list_names = partial(directories.list_names, filesystem)
        return self.is_declared_delta or directories.is_delta_table(path, list_names)

    @cached_property
    def dataset(self) -> ds.Dataset:
        source = self.view.batch_source
        filesystem, path = self._filesystem_and_path
        if self.is_delta:
            credentials = source.resolve_credentials() or {}
            storage_options = {
                key: value for key, value in credentials.items() if value and key.startswith("AWS_")
            }
            storage_options |= get_endpoint_options(source.s3_endpoint_override)
            return open_delta(self.uri, filesystem, path, storage_options)
        if filesystem.get_file_info(path).is_file:
            return open_parquet([path], filesystem, None)
        string_columns = {field.name for field in self.view.schema if field.dtype == String}
        string_columns |= {
            source_column
            for source_column, field_name in source.field_mapping.items()
            if field_name in string_columns
        }
        return open_parquet(self._list_parquet_files(), filesystem, path, string_columns)

    @cached_property
    def file_schemas(self) -> list[pa.Schema]:
        """The schema of each Parquet file, or the single schema of a Delta table."""
        if self.is_delta:
            return [self.dataset.schema]
        return [fragment.physical_schema for fragment in self.dataset.get_fragments()]

    def get_partition_values(self, column: str) -> list[str | None]:
        """Return, for each file, the value of `column` in its directories' names, or None."""
        files = [] if self.is_delta else self.dataset.files
        return [parse_partition_values(file).get(column) for file in files]

    def has_nulls(self, column: str) -> bool:
        """Return whether the statistics of any row group count a null in `column`."""
        for fragment in self.dataset.get_fragments():
            file_metadata = fragment.metadata
            names = file_metadata.schema.names
            if column not in names:
                continue
            column_index = names.index(column)
            for row_group in map(file_metadata.row_group, range(file_metadata.num_row_groups)):
                statistics = row_group.column(column_index).statistics
                if statistics and statistics.null_count:
                    return True
        return False

    @cached_property
    def _filesystem_and_path(self) -> tuple[fs.FileSystem, str]:
        source = self.view.batch_source
        filesystem, path = FileSource.create_filesystem_and_path(
            self.uri, source.s3_endpoint_override, source.resolve_credentials()
        )
        if filesystem is None:
            return fs.LocalFileSystem(), Path(path).absolute().as_posix()
        return filesystem, path.rstrip("/")

    def _list_parquet_files(self) -> list[str]:
        filesystem, path = self._filesystem_and_path
        files = directories.list_files(filesystem, path)
        metadata_path = f"{path}/_metadata"
        if self.emulated_store == "file" and metadata_path in files:
            return ds.parquet_dataset(metadata_path, filesystem=filesystem).files
        suffixes = _PARQUET_SUFFIXES[self.emulated_store]
        parquet_files = [file for file in files if file.endswith(suffixes)]
        if not parquet_files:
            raise GateError(
                f"The source of the view {self.view.name}, {self.uri}, has no .parquet file."
            )
        return parquet_files
