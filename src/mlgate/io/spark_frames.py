"""Reading tables as Spark DataFrames."""

import inspect
from collections.abc import Callable, Iterator, Mapping

import pyarrow as pa
import pyarrow.dataset as ds
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from mlgate.io.columns import normalize_column
from mlgate.io.directories import is_delta_table

_MAX_TASKS_PER_CORE = 4


def get_column(name: str) -> Column:
    """Return the column `name`, quoted so that it may contain dots and backticks."""
    return functions.col("`" + name.replace("`", "``") + "`")


def read_with_hadoop(session: SparkSession, uri: str) -> DataFrame:
    """Read `uri` with Spark's own reader, as Parquet or, if the cluster supports it, as Delta."""

    def list_directory(directory: str) -> list[str]:
        path = session._jvm.org.apache.hadoop.fs.Path(directory)
        filesystem = path.getFileSystem(session._jsc.hadoopConfiguration())
        if not filesystem.exists(path):
            return []
        return [status.getPath().getName() for status in filesystem.listStatus(path)]

    table_format = "delta" if is_delta_table(uri, list_directory) else "parquet"
    return session.read.format(table_format).load(uri)


def get_arrow_schema(table: DataFrame | ds.Dataset) -> pa.Schema:
    """Return the Arrow schema of a Spark DataFrame or of an Arrow dataset."""
    if not isinstance(table, DataFrame):
        return table.schema
    # Older versions of Spark have no `timezone` parameter, and always use UTC.
    if "timezone" in inspect.signature(to_arrow_schema).parameters:
        return to_arrow_schema(table.schema, timezone="UTC")
    return to_arrow_schema(table.schema)


def scan_table(
    session: SparkSession,
    table: DataFrame | ds.Dataset,
    source_names: Mapping[str, str],
    convert_table: Callable[[pa.Table], pa.Table],
    row_filter: ds.Expression | None = None,
) -> DataFrame:
    """Select columns of `table`, and apply `convert_table` to them on the executors.

    `source_names` maps each selected column's alias to its name in `table`. `row_filter` applies
    only if `table` is an Arrow dataset.

    Executors read a dataset's row groups with Arrow, as the local engine does. So both engines
    accept the same files (Spark's reader rejects pandas' nanosecond timestamps), and S3 requires no
    Hadoop jars.
    """
    schema = get_arrow_schema(table)
    empty_table = pa.table(
        {alias: pa.array([], schema.field(name).type) for alias, name in source_names.items()}
    )
    output_schema = from_arrow_schema(_cast_to_spark_types(convert_table(empty_table)).schema)

    def convert_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield from _cast_to_spark_types(convert_table(pa.table(batch))).to_batches()

    if isinstance(table, DataFrame):
        aliased_columns = (get_column(name).alias(alias) for alias, name in source_names.items())
        return table.select(*aliased_columns).mapInArrow(convert_batches, output_schema)
    row_groups = [
        row_group
        for fragment in table.get_fragments(row_filter)
        for row_group in fragment.split_by_row_group(row_filter, schema)
    ]
    projection = {alias: ds.field((name,)) for alias, name in source_names.items()}

    def read_row_groups(index_batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for index_batch in index_batches:
            for index in index_batch["id"].to_pylist():
                batches = row_groups[index].to_batches(schema, projection, row_filter)
                yield from convert_batches(batches)

    max_task_count = _MAX_TASKS_PER_CORE * session.sparkContext.defaultParallelism
    task_count = max(1, min(len(row_groups), max_task_count))
    indexes = session.range(len(row_groups), numPartitions=task_count)
    return indexes.mapInArrow(read_row_groups, output_schema)


def _cast_to_spark_types(table: pa.Table) -> pa.Table:
    """Cast timestamps to microseconds, and unsigned integers, which Spark lacks, to int64."""
    columns = {name: normalize_column(table[name]) for name in table.column_names}
    for name, column in columns.items():
        if pa.types.is_timestamp(column.type):
            columns[name] = column.cast(pa.timestamp("us", "UTC"), safe=False)
        elif pa.types.is_unsigned_integer(column.type):
            columns[name] = column.cast(pa.int64())
    return pa.table(columns)
