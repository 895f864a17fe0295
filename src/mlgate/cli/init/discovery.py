"""Discovery of a project's Feast repository and label table.

If there are several candidates, the error names the option that selects one.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from mlgate.core.errors import GateError, format_list
from mlgate.engines.predictions_writer import is_predictions_file
from mlgate.features.selection import FeatureSelection
from mlgate.io.columns import find_column, normalize_column, normalize_column_name
from mlgate.io.directories import is_delimited_path
from mlgate.io.numbers import to_numbers
from mlgate.io.tables import TableSource, open_source
from mlgate.io.timestamps import is_timestamp_column

_MAX_SEARCH_DEPTH = 3
_MAX_INSPECTED_TABLES = 200
_SAMPLE_ROW_COUNT = 1000
_DEFAULT_TIME_COLUMN = "event_timestamp"
_IGNORED_DIRECTORIES = {"mlruns", "mlartifacts", "node_modules", "site-packages", "venv"}


@dataclass(frozen=True)
class InitOptions:
    """The options of `mlgate init`. A value that is None is discovered, except `horizon`."""

    model: str | None = None
    tracking_uri: str | None = None
    repo: Path | None = None
    labels: str | None = None
    target: str | None = None
    time: str | None = None
    features: list[str] | None = None
    feature_service: str | None = None
    horizon: str | None = None


@dataclass(frozen=True)
class DiscoveredLabels:
    """A label table, and the names of its timestamp and target columns."""

    source: TableSource
    time_column: str
    target_column: str


def require_single_candidate(candidates: Sequence[str], description: str, option: str) -> str:
    """Return the only one of `candidates`, or raise `GateError` that suggests `option`."""
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        problem = f"Found more than one {description}: {format_list(candidates)}"
    else:
        problem = f"Found no {description}"
    raise GateError(f"{problem}. Name it with {option}.")


def find_repository(root: Path) -> str:
    """Return the only directory under `root` that contains a `feature_store.yaml`."""
    directories = [
        str(path.parent) for path in _walk_project(root) if path.name == "feature_store.yaml"
    ]
    return require_single_candidate(directories, "Feast repository", "--repo")


def find_labels(
    root: Path,
    selection: FeatureSelection,
    source_paths: Sequence[Path],
    init_options: InitOptions,
) -> DiscoveredLabels:
    """Return the label table, with its timestamp and target columns."""
    known_column = init_options.target or next(
        iter(selection.keys), init_options.time or _DEFAULT_TIME_COLUMN
    )
    path = init_options.labels
    if path is None:
        table_paths = _list_tables(root, [*selection.keys, known_column])
        label_paths = [
            table_path
            for table_path in table_paths
            if not any(map(Path(table_path).resolve().is_relative_to, source_paths))
        ]
        if init_options.target and not label_paths:  # A view's source may also have the target.
            label_paths = table_paths
        path = require_single_candidate(label_paths, "label table", "--labels")
    source = open_source(path, known_column)
    sample = source.dataset.head(_SAMPLE_ROW_COUNT)
    input_columns = [*selection.keys, *selection.request_columns, *selection.columns_by_name]
    input_names = set(map(normalize_column_name, input_columns))
    other_columns = [
        name for name in sample.column_names if normalize_column_name(name) not in input_names
    ]

    time_columns = [name for name in other_columns if is_timestamp_column(sample[name])]
    if init_options.time or _DEFAULT_TIME_COLUMN in map(normalize_column_name, other_columns):
        time_name = init_options.time or _DEFAULT_TIME_COLUMN
        time_columns = [find_column(other_columns, time_name, path, "--time")]
    time_column = require_single_candidate(time_columns, f"timestamp column in {path}", "--time")

    numeric_columns = [
        name for name in other_columns if not name.startswith("__") and _is_numeric(sample[name])
    ]
    target_column = init_options.target or require_single_candidate(
        numeric_columns, f"target in {path}", "--target"
    )
    return DiscoveredLabels(source, time_column, target_column)


def _list_tables(root: Path, column_names: Sequence[str]) -> list[str]:
    """Return the tables under `root` that have `column_names`, except `--predictions` files."""
    table_paths = [
        path
        for path in _walk_project(root)
        if path.is_dir() or path.suffix == ".parquet" or is_delimited_path(path.name)
    ]
    required_columns = set(map(normalize_column_name, column_names))
    return [
        str(path)
        for path in table_paths[:_MAX_INSPECTED_TABLES]
        if required_columns <= _read_column_names(str(path), column_names[-1])
        and not is_predictions_file(path)
    ]


def _walk_project(root: Path) -> Iterator[Path]:
    """Yield the files within `_MAX_SEARCH_DEPTH` levels of `root`.

    A Delta table, or a directory named `*.parquet`, is yielded as one path.
    """
    for parent, directory_names, file_names in os.walk(root):
        directory = Path(parent)
        table_names = [
            name
            for name in directory_names
            if name.endswith(".parquet") or (directory / name / "_delta_log").is_dir()
        ]
        yield from (directory / name for name in sorted(file_names + table_names))
        if len(directory.relative_to(root).parts) >= _MAX_SEARCH_DEPTH:
            directory_names.clear()
        excluded_names = {*_IGNORED_DIRECTORIES, *table_names}
        directory_names[:] = sorted(
            name
            for name in directory_names
            if not name.startswith(".") and name not in excluded_names
        )


def _read_column_names(path: str, known_column: str) -> set[str]:
    """Return the normalized column names of the table at `path`, or none if it is unreadable."""
    try:
        return set(map(normalize_column_name, open_source(path, known_column).dataset.schema.names))
    except GateError:
        return set()


def _is_numeric(column: pa.ChunkedArray) -> bool:
    """Return whether `column` converts to numbers, and has at least one non-null value."""
    try:
        to_numbers(column, "")
        return normalize_column(column).null_count < len(column)
    except GateError:
        return False
