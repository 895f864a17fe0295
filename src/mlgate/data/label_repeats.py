"""The `repeated_rows` guard for the label table."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from mlgate.core.arrays import IntArray
from mlgate.core.grouping import encode_groups
from mlgate.data.key_discovery import KeyRole, RepeatSample
from mlgate.data.labels import LabelColumns
from mlgate.data.repeated_rows import (
    MAX_SAMPLE_ROWS,
    get_sample_range,
    is_key_type,
    require_no_missing_keys,
)
from mlgate.data.revisions import REVISION_COLUMN
from mlgate.data.timeline import Timeline
from mlgate.io.columns import to_groupable

_JOIN_KEY_REMEDY = (
    "make it a join key, by declaring a Feast entity for it and running `feast apply`"
)


def check_repeated_labels(
    columns: LabelColumns,
    timeline: Timeline,
    schema: pa.Schema,
    read_rows: Callable[[LabelColumns, int], pa.Table],
) -> None:
    """Raise `GateError` if rows repeat, and a column unknown to Feast distinguishes them.

    `schema` and `read_rows` are those of the `LabelTable` that `timeline` was loaded from.
    """
    if timeline.repeated_time is None:
        return
    # Any extra column but these is used only by slices, and may be a missing key.
    request_columns = dict.fromkeys(columns.extra_columns.keys() & columns.declared_types, "")
    columns = replace(columns, extra_columns=request_columns)
    used_names = columns.locate_columns(schema.names).values()
    other_names = [
        field.name
        for field in schema
        if field.name not in used_names
        and schema.names.count(field.name) == 1
        and is_key_type(field.type)
    ]
    if not other_names:
        return
    start, end = get_sample_range(timeline, timeline.repeated_time)
    other_columns = dict.fromkeys(other_names, "")
    columns = replace(columns, extra_columns=other_columns, start_time=start, end_time=end)
    rows = read_rows(columns, MAX_SAMPLE_ROWS)

    def encode_rows(*names: str) -> IntArray:
        return encode_groups([to_groupable(rows[name]) for name in names], len(rows))[0]

    revision_names = [REVISION_COLUMN] if columns.revision_column else []
    sample = RepeatSample(
        groups=encode_rows(*columns.keys, columns.time_column, *revision_names),
        series=encode_rows(*columns.keys),
        times=rows[columns.time_column].cast(pa.int64()).to_numpy(),
        actual=rows[columns.target_column].to_numpy(),
        forecast=None,
        other_columns={name: rows[name] for name in other_names},
        decimal_mark=columns.decimal_mark,
    )
    remedies = {
        KeyRole.SERIES: _JOIN_KEY_REMEDY,
        KeyRole.TIME: "set features.timestamp_column to {name}",
    }
    if not columns.revision_column:
        remedies[KeyRole.REVISION] = "set features.revision_column to {name}"
    require_no_missing_keys(sample, columns.table_name, remedies)
