"""The label table on a Spark cluster. The driver never holds its rows, nor all its timestamps."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from pyspark.sql import DataFrame, SparkSession, Window, functions

from mlgate.aggregation.panel import Panel
from mlgate.aggregation.row_sample import compute_sample_draws
from mlgate.config.settings import DataSettings
from mlgate.core.arrays import IntArray
from mlgate.core.errors import GateError
from mlgate.data.calendar import MAX_INFERENCE_TIMES
from mlgate.data.cross_section import PeriodSummary
from mlgate.data.label_table import find_time_column, open_label_source, read_label_zone
from mlgate.data.labels import LabelColumns, LabelSchema
from mlgate.data.revisions import REVISION_COLUMN
from mlgate.data.timeline import MAX_TIME
from mlgate.io.columns import normalize_column
from mlgate.io.directories import is_delimited_path, is_workbook_path
from mlgate.io.numbers import DecimalMark
from mlgate.io.spark_frames import get_arrow_schema, get_column, read_with_hadoop, scan_table
from mlgate.io.spark_shards import SHARD_COLUMN, compute_shard
from mlgate.io.time_zones import TimeZone

DRAW_COLUMN = "mlgate_draw"
"""The result of `compute_sample_draws` for each row."""

_HADOOP_SCHEMES = ("s3a:", "hdfs:", "dbfs:", "abfss:", "wasbs:")
_MIN_BATCHES_PER_TASK = 8  # This is enough for Spark's hash partitioning to balance the tasks.


class SparkLabelTable:
    """A `LabelTable` on Spark. After `load`, `rows` has each batch index in `SHARD_COLUMN`."""

    def __init__(
        self,
        session: SparkSession,
        source: DataFrame | ds.Dataset,
        schema: LabelSchema,
        cleanup: ExitStack,
    ) -> None:
        self.schema = schema
        self._session = session
        self._source = source
        self._cleanup = cleanup

    @classmethod
    def open(
        cls, session: SparkSession, settings: DataSettings, cleanup: ExitStack
    ) -> SparkLabelTable:
        """Open the catalog table or the files that `settings` name."""
        path = settings.features.training_dataset_path
        decimal_mark: DecimalMark = "."
        if path is None:
            name = str(settings.features.training_dataset_table)
            source = session.read.table(name)
        elif is_delimited_path(path) or is_workbook_path(path):
            raise GateError(f"The spark engine cannot read {path}. Save the labels as Parquet.")
        elif path.startswith(_HADOOP_SCHEMES):
            name = path
            source = read_with_hadoop(session, path)
        else:
            files = open_label_source(settings)
            name = files.name
            source = files.dataset
            decimal_mark = files.decimal_mark
        arrow_schema = get_arrow_schema(source)
        time_column = find_time_column(settings, arrow_schema.empty_table())
        revision_column = settings.features.revision_column
        schema = LabelSchema(name, arrow_schema.names, time_column, decimal_mark, revision_column)
        return cls(session, source, schema, cleanup)

    @property
    def arrow_schema(self) -> pa.Schema:
        """The names and types of all the table's columns."""
        return get_arrow_schema(self._source)

    def read_time_zone(self) -> TimeZone | None:
        """Return the time zone of the time column, or None if its values have none."""
        return read_label_zone(self.schema, self.arrow_schema, self._read_distinct_values)

    def load(self, columns: LabelColumns, batch_rows: int) -> SparkTimeline:
        """Cache `columns` on the cluster, in batches of at most about `batch_rows` rows."""
        rows = persist_frame(self._scan_rows(columns), self._cleanup)
        repeated_time = _find_repeated_time(rows, columns)
        if columns.revision_column:
            rows = persist_frame(_select_latest_revisions(rows, columns), self._cleanup)
        self._timeline = SparkTimeline.from_labels(rows, columns, repeated_time, self._cleanup)
        min_batch_count = _MIN_BATCHES_PER_TASK * self._session.sparkContext.defaultParallelism
        self.batch_count: int = max(self._timeline.row_count // batch_rows + 1, min_batch_count)
        shard = compute_shard(list(columns.keys), self.batch_count)
        self.rows = rows.withColumn(SHARD_COLUMN, shard)
        return self._timeline

    def read_latest_rows(self, names: Sequence[str], row_count: int) -> pa.Table:
        """Return the columns `names` of about the `row_count` most recent rows."""
        first_time = self._timeline.get_nth_time(max(self._timeline.row_count - row_count, 1))
        latest_rows = self.rows.where(get_column(self.schema.time_column) >= first_time)
        latest_rows = latest_rows.select(*map(get_column, names)).limit(2 * row_count)
        return pa.Table.from_pandas(latest_rows.toPandas(), preserve_index=False)

    def read_rows(self, columns: LabelColumns, max_row_count: int) -> pa.Table:
        """Return up to `max_row_count` cleaned rows of the source, with all their revisions."""
        rows = self._scan_rows(columns).limit(max_row_count)
        return pa.Table.from_pandas(rows.toPandas(), preserve_index=False)

    def summarize_periods(self, columns: LabelColumns, test_start: int) -> list[PeriodSummary]:
        """Return one summary of all rows."""
        is_training = get_column(columns.time_column) < test_start
        label = functions.when(is_training, get_column(columns.target_column))
        keys = self.rows.groupBy(*map(get_column, columns.keys)).agg(
            functions.max(is_training).alias("mlgate_has_training_row")
        )
        has_training_row = functions.col("mlgate_has_training_row")
        row_counts = (functions.count_if(is_training), functions.count_if(~is_training))
        key_counts = (functions.count_if(has_training_row), functions.count_if(~has_training_row))
        moments = (functions.count(label), functions.mean(label), functions.var_pop(label))
        totals = [total or 0 for total in self.rows.agg(*row_counts, *moments).first()]
        return [PeriodSummary(*totals[:2], *keys.agg(*key_counts).first(), *totals[2:])]

    def _scan_rows(self, columns: LabelColumns) -> DataFrame:
        names = columns.locate_columns(self.schema.column_names)
        return scan_table(self._session, self._source, names, partial(_prepare_labels, columns))

    def _read_distinct_values(self, name: str) -> pa.ChunkedArray:
        frame = scan_table(self._session, self._source, {"values": name}, lambda table: table)
        values = [row["values"] for row in frame.distinct().collect()]
        return pa.chunked_array([values], pa.string())


def persist_frame(frame: DataFrame, cleanup: ExitStack) -> DataFrame:
    """Cache `frame` on the cluster until `cleanup` closes."""
    cleanup.callback(frame.unpersist)
    return frame.persist()


def _find_repeated_time(rows: DataFrame, columns: LabelColumns) -> int | None:
    """Return `Timeline.repeated_time` for `rows`, which have all their revisions."""
    key_names = [*columns.keys, *([REVISION_COLUMN] if columns.revision_column else [])]
    groups = rows.groupBy(
        get_column(columns.time_column).alias("mlgate_time"), *map(get_column, key_names)
    )
    repeats = groups.agg((functions.count("*") - 1).alias("mlgate_repeats")).where(
        "mlgate_repeats > 0"
    )
    counts = repeats.groupBy("mlgate_time").agg(functions.sum("mlgate_repeats").alias("count"))
    cumulative_count = functions.sum("count").over(Window.orderBy("mlgate_time"))
    total_count = functions.sum("count").over(Window.partitionBy())
    counts = counts.withColumn("is_upper_half", 2 * cumulative_count >= total_count)
    return counts.where("is_upper_half").agg(functions.min("mlgate_time")).first()[0]


def _select_latest_revisions(rows: DataFrame, columns: LabelColumns) -> DataFrame:
    """Keep the rows that `mark_latest_rows` marks, and drop `REVISION_COLUMN`."""
    revisions = Window.partitionBy(*map(get_column, columns.revision_keys))
    is_latest = get_column(REVISION_COLUMN) == functions.max(REVISION_COLUMN).over(revisions)
    return rows.withColumn(REVISION_COLUMN, is_latest).where(REVISION_COLUMN).drop(REVISION_COLUMN)


def _prepare_labels(columns: LabelColumns, table: pa.Table) -> pa.Table:
    """Clean `table` on an executor, and append `DRAW_COLUMN`.

    Times become integers, because Spark's timestamps would lose nanoseconds. NaN targets become
    null.
    """
    table = columns.clean_table(table)
    panel = Panel.from_table(table, columns.keys, columns.time_column, columns.target_column)
    draws = np.zeros(len(table))
    draws[panel.order] = compute_sample_draws(panel)
    for name in {columns.time_column, columns.request_time_column}:
        table = table.set_column(table.column_names.index(name), name, table[name].cast(pa.int64()))
    target_index = table.column_names.index(columns.target_column)
    table = table.set_column(
        target_index, columns.target_column, normalize_column(table[columns.target_column])
    )
    return table.append_column(DRAW_COLUMN, [draws])


class SparkTimeline:
    """A `Timeline` that queries `counts_by_time`, a frame of `time`, `count` and `label_count`."""

    def __init__(
        self,
        counts_by_time: DataFrame,
        row_count: int,
        last_label_time: int | None,
        longest_series_times: IntArray,
        repeated_time: int | None,
    ) -> None:
        self.repeated_time = repeated_time
        self._counts_by_time = counts_by_time
        self.row_count = row_count
        self.last_label_time = last_label_time
        self.longest_series_times = longest_series_times

    @classmethod
    def from_labels(
        cls, labels: DataFrame, columns: LabelColumns, repeated_time: int | None, cleanup: ExitStack
    ) -> SparkTimeline:
        """Count the rows of `labels` at each time, and cache the counts until `cleanup` closes."""
        time = get_column(columns.time_column).alias("time")
        keys = list(map(get_column, columns.keys))
        counts_by_time = labels.groupBy(time).agg(
            functions.count("*").alias("count"),
            functions.count(get_column(columns.target_column)).alias("label_count"),
        )
        counts_by_time = persist_frame(counts_by_time, cleanup)
        series_lengths = labels.groupBy(*keys).agg(functions.count("*").alias("mlgate_rows"))
        longest_key = series_lengths.orderBy(functions.desc("mlgate_rows"), *keys).limit(1)
        longest_series = labels
        if keys:
            longest_series = labels.join(
                functions.broadcast(longest_key), list(columns.keys), "semi"
            )
        longest_series_times = _collect_latest_times(longest_series.select(time).distinct())
        label_time = functions.when(functions.col("label_count") > 0, functions.col("time"))
        totals = counts_by_time.agg(functions.sum("count"), functions.max(label_time))
        row_count, last_label_time = totals.first()
        return cls(
            counts_by_time, row_count or 0, last_label_time, longest_series_times, repeated_time
        )

    def get_nth_time(self, n: int) -> int:
        """Return the time of the nth row in time order, counted from 1."""
        cumulative_count = functions.sum("count").over(Window.orderBy("time"))
        counts = self._counts_by_time.withColumn("cumulative_count", cumulative_count)
        from_nth_row = counts.where(functions.col("cumulative_count") >= n)
        return int(from_nth_row.agg(functions.min("time")).first()[0])

    def get_next_time(self, time: int) -> int | None:
        """Return the first time after `time`, or None if there is none."""
        later_counts = self._counts_by_time.where(functions.col("time") > time)
        return later_counts.agg(functions.min("time")).first()[0]

    def count_rows_before(self, time: int) -> int:
        """Count the rows that are earlier than `time`."""
        earlier_counts = self._counts_by_time.where(functions.col("time") < time)
        return earlier_counts.agg(functions.sum("count")).first()[0] or 0

    def get_latest_times(self, end: int = MAX_TIME) -> IntArray:
        """Return the last `MAX_INFERENCE_TIMES` distinct times up to `end`, in ascending order."""
        return _collect_latest_times(self._counts_by_time.where(functions.col("time") <= end))

    def find_unlabelled_suffix(self, start: int) -> int | None:
        """Return the time from which unlabelled rows most outnumber labelled ones, if any."""
        excess = functions.col("count") - 2 * functions.col("label_count")
        suffix_excess = functions.sum(excess).over(Window.orderBy(functions.desc("time")))
        suffixes = self._counts_by_time.where(functions.col("time") >= start)
        suffixes = suffixes.withColumn("excess", suffix_excess).where(functions.col("excess") > 0)
        best_suffix = suffixes.orderBy(functions.desc("excess"), functions.desc("time")).first()
        return best_suffix["time"] if best_suffix else None


def _collect_latest_times(distinct_times: DataFrame) -> IntArray:
    rows = distinct_times.orderBy(functions.desc("time")).limit(MAX_INFERENCE_TIMES).collect()
    return np.array([row["time"] for row in reversed(rows)], np.int64)
