"""Detecting the table format of a directory, and listing its data files."""

import re
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from pyarrow import fs

from mlgate.core.errors import GateError

_DELIMITED_SUFFIX = re.compile(r"\.(csv|tsv|txt)(\.gz)?$", re.I)
_WORKBOOK_SUFFIX = re.compile(r"\.(xlsx|xlsm|xlsb|xls|ods)$", re.I)
_PARQUET_SUFFIX = re.compile(r"\.(parquet|parq|pq)(\.(gz|gzip|snappy|zst|zstd|br|lz4))?$", re.I)
_BACKUP_SUFFIX = re.compile(r"\.(parquet|parq|pq)[^a-z]|(\.(bak|backup|old|orig|tmp)|~)$", re.I)
# These formats store the files of earlier snapshots alongside the current ones.
_FORMATS_BY_METADATA_DIRECTORY = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata": "Iceberg"}


def is_delimited_path(path: str) -> bool:
    """Return whether `path` ends in `.csv`, `.tsv` or `.txt`, optionally followed by `.gz`."""
    return bool(_DELIMITED_SUFFIX.search(path))


def is_workbook_path(path: str) -> bool:
    """Return whether `path` has the suffix of an Excel or OpenDocument workbook."""
    return bool(_WORKBOOK_SUFFIX.search(path))


def list_names(filesystem: fs.FileSystem, directory: str) -> list[str]:
    """Return the base names of the entries in `directory`, or [] if it cannot be listed."""
    selector = fs.FileSelector(directory, allow_not_found=True)
    try:
        return [entry.base_name for entry in filesystem.get_file_info(selector)]
    except OSError:  # It is a file, or permission is denied.
        return []


def is_delta_table(path: str, list_directory: Callable[[str], Sequence[str]]) -> bool:
    """Return True if `path` is the root of a Delta table, and False if it has no table format.

    Raise `GateError` for an Iceberg or Hudi table, and for a subdirectory of a table in any of the
    three formats. `list_directory` returns the base names of a directory's entries.
    """
    path = path.rstrip("/")
    directory = path
    while True:
        for metadata_directory, table_format in _FORMATS_BY_METADATA_DIRECTORY.items():
            names = list_directory(f"{directory}/{metadata_directory}")
            if not any(table_format != "Iceberg" or "metadata.json" in name for name in names):
                continue
            if table_format != "Delta":
                raise GateError(
                    f"{directory} is an Apache {table_format} table, whose files include rows that "
                    "it no longer has. Export its current snapshot as Parquet, or read it on Spark "
                    "through a catalog."
                )
            if directory != path:
                raise GateError(
                    f"{path} is part of a Delta table, and may hold rows that the table no longer "
                    f"has. Name the table, {directory}."
                )
            return True
        directory, _, base_name = directory.rpartition("/")
        may_be_inside_table = "=" in base_name or base_name == "data"
        if not may_be_inside_table or not directory:
            return False


def list_files(filesystem: fs.FileSystem, directory: str) -> list[str]:
    """Return the sorted paths of all files under `directory`, recursively."""
    entries = filesystem.get_file_info(fs.FileSelector(directory, recursive=True))
    return sorted(entry.path for entry in entries if entry.is_file)


def list_visible_files(filesystem: fs.FileSystem, directory: str) -> list[str]:
    """Return the files under `directory`, except those with a hidden path component."""
    return [
        path
        for path in list_files(filesystem, directory)
        if not any(map(_is_hidden, PurePosixPath(path).relative_to(directory).parts))
    ]


def is_parquet_data(filesystem: fs.FileSystem, path: str) -> bool:
    """Return whether `path` is a Parquet data file, by its suffix or else its magic bytes.

    Hive and Athena write files with no suffix.
    """
    name = PurePosixPath(path).name
    if _PARQUET_SUFFIX.search(name):
        return True
    if _BACKUP_SUFFIX.search(name) or is_delimited_path(name):
        return False
    with filesystem.open_input_file(path) as stream:
        return stream.read(4) == b"PAR1"


def _is_hidden(name: str) -> bool:
    """Return whether `name` is internal to a tool, as `_temporary` is. `_date=` is a partition."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)
