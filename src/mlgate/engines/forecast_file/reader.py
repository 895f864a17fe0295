"""Reading a file or a DataFrame of actuals and forecasts into a validated Arrow table."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlgate.config.policy import Policy
from mlgate.core.errors import GateError
from mlgate.core.grouping import encode_groups
from mlgate.data.labels import WEIGHT_COLUMN, LabelColumns
from mlgate.data.revisions import REVISION_COLUMN, to_revisions
from mlgate.engines.forecast_file.file_columns import FileColumns
from mlgate.engines.forecast_file.file_repeats import check_repeated_rows
from mlgate.engines.forecast_file.long_format import reshape_long_file
from mlgate.engines.forecast_file.parsed_file import (
    FILE_CUTOFF_COLUMN,
    FILE_LEVEL_COLUMN,
    FILE_MODEL_COLUMN,
    FILE_TIME_COLUMN,
    ForecastFile,
)
from mlgate.engines.forecast_file.raw_table import RawTable
from mlgate.io.columns import (
    find_column,
    is_string_type,
    normalize_column,
    normalize_unicode,
    to_groupable,
)
from mlgate.io.numbered_periods import WEEK_PATTERN, parse_numbered_periods
from mlgate.io.numbers import DecimalMark, replace_null_markers, to_numbers
from mlgate.io.quantile_levels import to_quantile_levels
from mlgate.io.time_zones import UTC, detect_time_zone
from mlgate.io.timestamps import to_timestamps


def read_quantile_levels(raw_table: RawTable, column_name: str) -> list[float]:
    """Return the distinct levels in the quantile column `column_name`, in ascending order."""
    source_name = find_column(
        raw_table.column_names, column_name, raw_table.name, "the quantile column"
    )
    table = raw_table.read_columns({column_name: source_name})
    description = f"{raw_table.name}: {column_name}"
    levels = to_quantile_levels(table[column_name], description, raw_table.get_decimal_mark(table))
    if np.isnan(levels).all():
        raise GateError(f"{description} holds no quantile levels. Check the quantile column.")
    return np.unique(levels[~np.isnan(levels)]).tolist()


def read_forecast_file(
    raw_table: RawTable, requested_columns: FileColumns, policy: Policy
) -> ForecastFile:
    """Parse `requested_columns`, and the columns that `policy` names. A long file is reshaped."""
    columns = requested_columns.resolve_defaults(raw_table.column_names, policy.outputs)
    file = _parse_columns(raw_table, columns, policy)
    if not columns.is_long:
        return file
    check_repeated_rows(file, raw_table)
    return reshape_long_file(file, policy.outputs)


def _parse_columns(raw_table: RawTable, columns: FileColumns, policy: Policy) -> ForecastFile:
    table_name = raw_table.name
    table = raw_table.read_columns(
        columns.locate_columns(raw_table.column_names, table_name, policy)
    )
    if not len(table):
        raise GateError(f"{table_name} has no rows. Give it actuals and forecasts.")

    arrays = dict(zip(table.column_names, table.columns, strict=True))
    arrays |= {key: normalize_unicode(to_groupable(table[key])) for key in columns.series}
    weight_column = policy.weight_column
    number_names = dict.fromkeys(
        filter(None, [columns.actual, *columns.forecast_names, weight_column])
    )
    decimal_mark = raw_table.get_decimal_mark(table.select(list(number_names)))
    if weight_column:
        description = f"{table_name}: {weight_column}"
        arrays[WEIGHT_COLUMN] = to_numbers(table[weight_column], description, decimal_mark)
    arrays |= _parse_long_keys(table, columns, table_name, decimal_mark)
    forecasts = {
        name: to_numbers(arrays.pop(name), f"{table_name}: {name}", decimal_mark)
        for name in columns.forecast_names
    }

    time_column = columns.time or FILE_TIME_COLUMN
    series_keys = [arrays[key] for key in columns.series]
    times, cutoffs = _read_times_and_cutoffs(table, columns, series_keys)
    arrays[time_column] = times
    has_step_numbers = times.type == pa.int64()
    zone = None
    if not has_step_numbers:
        zone = detect_time_zone(times.type, lambda: times, f"{table_name}: {time_column}") or UTC
    if cutoffs is not None:
        description = f"{table_name}: {columns.cutoff}"
        arrays[FILE_CUTOFF_COLUMN] = _parse_cutoffs(times, cutoffs, description)
    arrays.pop(columns.cutoff or "", None)

    label_columns = LabelColumns(
        table_name,
        time_column,
        columns.actual,
        tuple(columns.series),
        decimal_mark=decimal_mark,
        has_step_numbers=has_step_numbers,
    )
    table = label_columns.clean_table(pa.table(arrays))
    labels = dict(zip(table.column_names, table.columns, strict=True))
    table = pa.table({**labels, **forecasts, FILE_TIME_COLUMN: table[time_column]})
    return ForecastFile(table_name, columns, table, zone)


def _parse_long_keys(
    table: pa.Table, columns: FileColumns, table_name: str, decimal_mark: DecimalMark
) -> dict[str, pa.ChunkedArray]:
    """Return the parsed model, quantile and revision columns, for those that are named."""
    arrays = {}
    if columns.model:
        models = to_groupable(table[columns.model]).cast(pa.string())
        arrays[FILE_MODEL_COLUMN] = normalize_unicode(models)
    if columns.quantile:
        description = f"{table_name}: {columns.quantile}"
        levels = to_quantile_levels(table[columns.quantile], description, decimal_mark)
        arrays[FILE_LEVEL_COLUMN] = pa.chunked_array([levels])
    if columns.revision:
        description = f"{table_name}: {columns.revision}"
        revisions = to_revisions(table[columns.revision], description, decimal_mark)
        arrays[REVISION_COLUMN] = pa.chunked_array([revisions])
    return arrays


def _read_times_and_cutoffs(
    table: pa.Table, columns: FileColumns, series_keys: Sequence[pa.ChunkedArray]
) -> tuple[pa.ChunkedArray, pa.ChunkedArray | None]:
    """Return the time column, and the cutoff column if there is one.

    Numeric times and cutoffs are parsed together, so that both are steps or both are dates.
    """
    if columns.time is None:
        series = pd.Series(encode_groups(series_keys, len(table))[0])
        return pa.chunked_array([series.groupby(series).cumcount().to_numpy()]), None
    times = normalize_column(table[columns.time])
    if columns.cutoff is None:
        return _parse_numeric_times(times), None
    cutoffs = normalize_column(table[columns.cutoff])
    if is_string_type(cutoffs.type):
        cutoffs = replace_null_markers(cutoffs)
    with suppress(pa.ArrowException):
        if not pa.types.is_temporal(times.type) and not pa.types.is_temporal(cutoffs.type):
            combined = pa.chunked_array(times.chunks + cutoffs.cast(times.type).chunks)
            combined = _parse_numeric_times(combined)
            return combined[: len(times)], combined[len(times) :]
    return _parse_numeric_times(times), cutoffs


def _parse_cutoffs(
    times: pa.ChunkedArray, cutoffs: pa.ChunkedArray, description: str
) -> pa.ChunkedArray:
    """Return `cutoffs` as integers in the unit of `times`. `description` is for error messages."""
    if times.type == pa.int64():
        if cutoffs.type != pa.int64():
            raise GateError(f"{description} must hold step numbers, as the time column does.")
        return cutoffs
    if is_string_type(times.type) and is_string_type(cutoffs.type):
        # The times are parsed too, because they determine whether the day precedes the month.
        combined = to_timestamps(pa.chunked_array(cutoffs.chunks + times.chunks), description)
        return combined[: len(cutoffs)].cast(pa.int64())
    return to_timestamps(cutoffs, description).cast(pa.int64())


def _parse_numeric_times(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Parse integers as step numbers, or as dates if they look like 202403 or 20240318.

    Other numbers are returned as strings, and any other `column` is returned unchanged.
    """
    digits = column
    are_weeks = False
    if is_string_type(column.type):
        has_time_of_day = pc.any(pc.match_substring(column[:100], ":")).as_py()
        if has_time_of_day:
            return column
        digits = pc.replace_substring_regex(column, WEEK_PATTERN, r"\1\3")
        are_weeks = not digits.equals(column)
        # pandas writes 6 as 6.0 in a column that has empty cells.
        digits = pc.replace_substring_regex(digits, r"^(-?\d+)[.,]00?$", r"\1")
    elif not pa.types.is_integer(column.type) and not pa.types.is_floating(column.type):
        return column
    try:
        steps = digits.cast(pa.int64())
    except pa.ArrowInvalid:
        return column.cast(pa.string())  # Fractions may be years, as in 2010.25.
    dates = parse_numbered_periods(steps, are_weeks=are_weeks)
    return steps if dates is None else dates
