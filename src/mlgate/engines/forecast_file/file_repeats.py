"""The `repeated_rows` guard for a forecast file."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlgate.core.errors import GateError
from mlgate.core.grouping import encode_groups
from mlgate.data.key_discovery import KeyRole, RepeatSample
from mlgate.data.repeated_rows import (
    MAX_SAMPLE_ROWS,
    find_repeated_times,
    get_median_time,
    get_sample_range,
    is_key_type,
    require_no_missing_keys,
)
from mlgate.data.timeline import InMemoryTimeline
from mlgate.engines.forecast_file.file_columns import FileColumns
from mlgate.engines.forecast_file.parsed_file import FILE_TIME_COLUMN, ROW_KEY_COLUMNS, ForecastFile
from mlgate.engines.forecast_file.raw_table import RawTable
from mlgate.io.columns import INDEX_COLUMN, to_groupable

_MIN_DISTINCT_ACTUALS = 3


def check_repeated_rows(file: ForecastFile, raw_table: RawTable) -> None:
    """Raise `GateError` if an unused column of `raw_table` distinguishes the repeated rows.

    `file` must have the rows of `raw_table`, in the same order.
    """
    times = file.table[FILE_TIME_COLUMN].cast(pa.int64()).to_numpy()
    repeated_time = get_median_time(find_repeated_times(times, [file.encode_rows(ROW_KEY_COLUMNS)]))
    if repeated_time is None:
        return
    distinct_times, row_counts = np.unique(times, return_counts=True)
    timeline = InMemoryTimeline(distinct_times, row_counts, row_counts, distinct_times)
    start, end = get_sample_range(timeline, repeated_time)
    rows = np.flatnonzero((times >= start) & (times <= end))[:MAX_SAMPLE_ROWS]

    columns = file.columns
    other_columns = {
        name: column.take(rows) for name, column in _read_unused_columns(file, raw_table)
    }
    sampled_file = replace(file, table=file.table.take(rows))
    sample = RepeatSample(
        groups=sampled_file.encode_rows([FILE_TIME_COLUMN, *ROW_KEY_COLUMNS]),
        series=sampled_file.encode_rows([]),
        times=times[rows],
        actual=sampled_file.table[columns.actual].to_numpy(),
        forecast=sampled_file.table[columns.predictions[0]].to_numpy(),
        other_columns=other_columns,
        decimal_mark=raw_table.get_decimal_mark(pa.table({})),
    )
    require_no_missing_keys(sample, file.name, _get_remedies(columns, is_frame=raw_table.is_frame))


def check_stacked_rows(file: ForecastFile, raw_table: RawTable) -> None:
    """Raise `GateError` if a file with no times has the same actuals for each value of a column.

    Such a file holds several models or quantiles, one after another.
    """
    actual = np.nan_to_num(file.table[file.columns.actual].to_numpy())
    value_counts = pc.value_counts(actual).field("counts").to_numpy()
    if len(value_counts) < _MIN_DISTINCT_ACTUALS or np.gcd.reduce(value_counts) == 1:
        return
    for name, column in _read_unused_columns(file, raw_table):
        codes, first_rows = encode_groups([to_groupable(column)], len(column))
        if len(first_rows) < 2 or np.ptp(np.bincount(codes)):
            continue
        sequences = actual[np.argsort(codes, kind="stable")].reshape(len(first_rows), -1)
        if (sequences == sequences[0]).all():
            raise GateError(
                f"{file.name} has the same actuals for each of the {len(first_rows):,} values of "
                f"{name}, so its rows cannot be scored together. Name the time column, and pass "
                f"{name} as the model, quantile or revision column.",
                "repeated_rows",
            )


def _read_unused_columns(
    file: ForecastFile, raw_table: RawTable
) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """Yield the name and the values of each column that has no role and could be a key."""
    used_names = file.columns.locate_role_columns(raw_table.column_names, file.name).values()
    for name in raw_table.column_names:
        if name not in used_names and name != INDEX_COLUMN:  # An index only numbers the rows.
            with suppress(GateError):  # A column that Arrow cannot read is not a key.
                column = raw_table.read_columns({name: name})[name]
                if is_key_type(column.type):
                    yield name, column


def _get_remedies(columns: FileColumns, *, is_frame: bool) -> dict[KeyRole, str]:
    """Return the remedy for each role that `columns` leaves free. A frame has no command line."""

    def format_option(parameter: str) -> str:
        flag = f"--{parameter.replace('_', '-')} {{name}}"
        return (
            f'pass {parameter}="{{name}}" ({flag} on the command line)'
            if is_frame
            else f"pass {flag}"
        )

    remedies = {KeyRole.SERIES: format_option("series"), KeyRole.TIME: format_option("time")}
    if columns.series:
        remedies[KeyRole.SERIES] += f", in addition to {', '.join(columns.series)}"
    if not columns.revision:
        remedies[KeyRole.REVISION] = format_option("revision_column")
    if not columns.model:
        remedies[KeyRole.MODEL] = format_option("model_column")
    if not columns.quantile:
        remedies[KeyRole.QUANTILE] = format_option("quantile_column")
    if not columns.cutoff:
        remedies[KeyRole.CUTOFF] = format_option("cutoff")
        remedies[KeyRole.HORIZON] = (
            "add a column named cutoff, with the last time that was known for each forecast"
        )
    return remedies
