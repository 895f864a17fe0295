"""Opening the configured label table, and splitting it by time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlgate.config.settings import DataSettings
from mlgate.core.errors import GateError
from mlgate.data.calendar import DAY
from mlgate.data.cross_section import (
    PeriodSummary,
    compute_cross_section,
    find_cross_section,
    summarize_batches,
)
from mlgate.data.given_split import GivenSplit
from mlgate.data.label_batches import LabelBatches, build_timeline, read_labels
from mlgate.data.label_repeats import check_repeated_labels
from mlgate.data.labels import LabelColumns, LabelSchema
from mlgate.data.monitoring_split import compute_monitoring_split
from mlgate.data.series_keys import infer_series_keys
from mlgate.data.time_split import (
    TimeSplit,
    compute_time_split,
    divide_into_folds,
    resolve_test_end,
)
from mlgate.data.timeline import Timeline
from mlgate.data.window import EvaluationWindow
from mlgate.io.columns import find_column, has_column
from mlgate.io.tables import TableSource, open_source
from mlgate.io.time_zones import TimeZone, detect_time_zone
from mlgate.io.timestamps import UTC_NS, is_timestamp_column


class LabelTable(Protocol):
    """The label rows, independent of where an engine stores them."""

    schema: LabelSchema

    @property
    def arrow_schema(self) -> pa.Schema:
        """The names and types of all the table's columns."""

    def read_time_zone(self) -> TimeZone | None:
        """Return the zone of the timestamps, or None if they have none."""

    def load(self, columns: LabelColumns, batch_rows: int) -> Timeline:
        """Read `columns` into batches of complete series, and return their timestamps.

        With a `columns.revision_column`, only the latest revision of each label is kept.
        """

    def read_rows(self, columns: LabelColumns, max_row_count: int) -> pa.Table:
        """Return up to `max_row_count` cleaned rows of the source, with all their revisions."""

    def read_latest_rows(self, names: Sequence[str], row_count: int) -> pa.Table:
        """Return the columns `names` of about `row_count` of the latest rows that `load` read."""

    def summarize_periods(self, columns: LabelColumns, test_start: int) -> list[PeriodSummary]:
        """Return summaries that together cover the rows that `load` read."""


def load_and_split_labels(
    table: LabelTable,
    columns: LabelColumns,
    window: EvaluationWindow,
    *,
    batch_rows: int,
    timezone: str | None = None,
    has_series_keys: bool = True,
) -> tuple[LabelColumns, TimeSplit]:
    """Load the labels. Return `columns` with the inferred series keys, and the time split.

    If `has_series_keys` is false, the keys are neither inferred nor checked for repeated rows.
    """
    zone = table.read_time_zone()
    columns = replace(columns, end_time=resolve_test_end(window, zone))
    if table.schema.revision_column:
        columns = _add_revision_column(columns, table.schema.revision_column)

    timeline = None
    time_window = window
    if window.split_column:
        columns, time_window, timeline = _resolve_given_split(table, columns, window, batch_rows)
    is_interleaved = columns.request_time_column != columns.time_column

    def split_timeline(timeline: Timeline) -> TimeSplit:
        compute_split = compute_monitoring_split if window.deployment else compute_time_split
        split = compute_split(timeline, time_window, columns.table_name, zone, timezone)
        return replace(split, window=window, is_interleaved=is_interleaved)

    timeline = timeline or table.load(columns, batch_rows)
    split = split_timeline(timeline)
    keys = columns.keys
    if has_series_keys:
        keys = infer_series_keys(columns, split, table.read_latest_rows)
    if keys != columns.keys:  # The batches and the calendar both depend on the keys.
        columns = replace(columns, keys=keys)
        timeline = table.load(columns, batch_rows)
        split = split_timeline(timeline)
    if has_series_keys:
        check_repeated_labels(columns, timeline, table.arrow_schema, table.read_rows)
    if window.fold_count:
        split = divide_into_folds(split, timeline, window.fold_count)
    summarize = partial(table.summarize_periods, columns, split.start)
    if has_series_keys and is_interleaved:
        split = replace(split, cross_section=compute_cross_section(summarize()))
    elif has_series_keys and keys:
        cross_section = find_cross_section(timeline.longest_series_times, summarize)
        split = replace(split, cross_section=cross_section)
    return columns, split


def _resolve_given_split(
    table: LabelTable, columns: LabelColumns, window: EvaluationWindow, batch_rows: int
) -> tuple[LabelColumns, EvaluationWindow, Timeline]:
    """Load the labels so that `window.split_column` is a split by time, and return its window."""
    assert window.split_column
    given_split = GivenSplit(window.split_column)
    test_columns = replace(columns, given_split=replace(given_split, is_test_only=True))
    test_timeline = table.load(test_columns, batch_rows)
    test_count = test_timeline.row_count
    start = test_timeline.get_nth_time(1) if test_count else 0
    columns = replace(columns, given_split=given_split)
    timeline = table.load(columns, batch_rows)
    if test_count in (0, timeline.row_count):
        raise GateError(
            f"training.split_column: no row of {columns.table_name} has the {given_split.column} "
            f"{'train' if test_count else 'test'}. Mark some."
        )
    window = replace(window, test_start=pd.Timestamp(start, tz="UTC"))
    if timeline.count_rows_before(start) == timeline.row_count - test_count:
        return columns, window, timeline
    offset = ((timeline.get_nth_time(timeline.row_count) - start) // DAY + 1) * DAY
    columns = replace(columns, given_split=replace(given_split, training_offset=offset))
    return columns, replace(window, train_end=None), table.load(columns, batch_rows)


def _add_revision_column(columns: LabelColumns, revision_column: str) -> LabelColumns:
    """Return `columns` with `revision_column`.

    A label is identified by every join key that the table has, so that the selected revisions
    depend neither on the model nor on the inferred series keys.
    """
    revision_keys = (*columns.keys, *columns.optional_keys, columns.time_column)
    if has_column([*revision_keys, columns.target_column], revision_column):
        raise GateError(
            f"features.revision_column is {revision_column}, which is the timestamp, the target or "
            "a join key. Name the column that orders the revisions of a label."
        )
    return replace(columns, revision_column=revision_column, revision_keys=revision_keys)


class LocalLabelTable:
    """A `LabelTable` on this machine. A large table is spilled to `scratch_directory`."""

    def __init__(self, source: TableSource, schema: LabelSchema, scratch_directory: Path) -> None:
        self.schema = schema
        self._source = source
        self._scratch_directory = scratch_directory
        self.batches: LabelBatches
        """The rows that the last call of `load` read."""
        self._timeline: Timeline

    @classmethod
    def open(cls, settings: DataSettings, scratch_directory: Path = Path()) -> LocalLabelTable:
        """Open the table that `settings` name. A single batch needs no `scratch_directory`."""
        source = open_label_source(settings)
        return cls(source, read_label_schema(settings, source), scratch_directory)

    @property
    def arrow_schema(self) -> pa.Schema:
        return self._source.dataset.schema

    def read_time_zone(self) -> TimeZone | None:
        return read_label_zone(self.schema, self.arrow_schema, self._source.read_distinct_values)

    def load(self, columns: LabelColumns, batch_rows: int) -> Timeline:
        batches = LabelBatches.load(self._source, columns, batch_rows, self._scratch_directory)
        self._timeline = build_timeline(batches, columns)
        self.batches = batches.select_latest_revisions(columns.revision_keys)
        return self._timeline

    def read_rows(self, columns: LabelColumns, max_row_count: int) -> pa.Table:
        chunks = []
        for chunk in read_labels(self._source, columns, in_chunks=True):
            chunks.append(chunk[:max_row_count])
            max_row_count -= len(chunks[-1])
            if not max_row_count:
                break
        return pa.concat_tables(chunks)

    def read_latest_rows(self, names: Sequence[str], row_count: int) -> pa.Table:
        first_time = self._timeline.get_nth_time(max(self._timeline.row_count - row_count, 1))
        is_recent = pc.field(self.schema.time_column) >= pa.scalar(first_time, UTC_NS)
        return pa.concat_tables(batch.select(names).filter(is_recent) for batch in self.batches)

    def summarize_periods(self, columns: LabelColumns, test_start: int) -> list[PeriodSummary]:
        return summarize_batches(self.batches, columns, test_start)


def open_label_source(settings: DataSettings) -> TableSource:
    """Open the table at `features.training_dataset_path`."""
    if settings.features.training_dataset_path is None:
        raise GateError("A catalog table can be read on Spark only. Use training_dataset_path.")
    path = settings.resolve_path(settings.features.training_dataset_path)
    return open_source(path, known_column=settings.training.target_column)


def find_time_column(settings: DataSettings, first_rows: pa.Table) -> str:
    """Return the name of the timestamp column, which is normally `features.timestamp_column`.

    If that setting is unset and its default is absent from `first_rows`, return their only
    timestamp column, provided that there is exactly one.
    """
    configured_name = settings.features.timestamp_column
    is_explicit = "timestamp_column" in settings.features.model_fields_set
    if is_explicit or has_column(first_rows.column_names, configured_name):
        return configured_name
    revision_names = [settings.features.revision_column or ""]
    candidates = [
        name
        for name in first_rows.column_names
        if not has_column(revision_names, name) and is_timestamp_column(first_rows[name])
    ]
    return candidates[0] if len(candidates) == 1 else configured_name


def read_label_schema(settings: DataSettings, source: TableSource) -> LabelSchema:
    """Return the schema of `source`. Rows are read only if the timestamp column is not found."""
    dataset = source.dataset
    if settings.features.timestamp_column in dataset.schema.names:
        first_rows = dataset.schema.empty_table()
    else:
        first_rows = dataset.head(1000)
    time_column = find_time_column(settings, first_rows)
    revision_column = settings.features.revision_column
    return LabelSchema(
        source.name, dataset.schema.names, time_column, source.decimal_mark, revision_column
    )


def read_label_zone(
    label_schema: LabelSchema,
    arrow_schema: pa.Schema,
    read_column: Callable[[str], pa.ChunkedArray],
) -> TimeZone | None:
    """Return the zone of the table's timestamps, or None if they are naive.

    `read_column` takes a column's name and returns its values, which may be deduplicated.
    """
    table_name = label_schema.table_name
    time_column = find_column(
        arrow_schema.names, label_schema.time_column, table_name, "features.timestamp_column"
    )
    dtype = arrow_schema.field(time_column).type
    read_values = partial(read_column, time_column)
    return detect_time_zone(dtype, read_values, f"{table_name}: {time_column}")
