"""The `repeated_rows` guard: rows that repeat a series and time must not differ in a key."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from mlgate.core.arrays import IntArray
from mlgate.core.errors import GateError
from mlgate.data.key_discovery import KeyRole, RepeatSample, find_missing_keys
from mlgate.data.timeline import Timeline
from mlgate.io.columns import get_value_type, is_numeric_type, is_string_type

MAX_SAMPLE_ROWS = 1_000_000
"""The limit on a sample whose few times have more rows than it aims at."""

_SAMPLE_ROWS_PER_SIDE = 100_000
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_DESCRIPTIONS = {
    KeyRole.SERIES: "seems to name different series",
    KeyRole.REVISION: "seems to mark revisions of one label",
    KeyRole.MODEL: "seems to name different models",
    KeyRole.QUANTILE: "seems to hold quantile levels",
    KeyRole.CUTOFF: "seems to hold the cutoffs of a backtest",
    KeyRole.HORIZON: "seems to hold the horizons or the windows of a backtest",
    KeyRole.TIME: "seems to hold more precise times",
}


def find_repeated_times(times: IntArray, keys: Sequence[IntArray]) -> IntArray:
    """Return the time of each row that equals an earlier one in `times` and in all `keys`."""
    # Sorting a hash shows quickly that nothing repeats, which is the common case.
    hashes = times.astype(np.uint64)
    for key in keys:
        hashes *= _HASH_MULTIPLIER
        hashes += key.view(np.uint64)
    hashes.sort()
    if not (hashes[1:] == hashes[:-1]).any():
        return times[:0]
    return times[pd.MultiIndex.from_arrays([times, *keys]).duplicated()]


def get_median_time(times: IntArray) -> int | None:
    """Return the lower median of `times`, or None if there are none."""
    return int(np.sort(times)[(len(times) - 1) // 2]) if len(times) else None


def get_sample_range(timeline: Timeline, repeated_time: int) -> tuple[int, int]:
    """Return the first and the last time of a bounded range of rows around `repeated_time`."""
    first_row = timeline.count_rows_before(repeated_time) - _SAMPLE_ROWS_PER_SIDE
    last_row = timeline.count_rows_before(repeated_time + 1) + _SAMPLE_ROWS_PER_SIDE
    return (
        timeline.get_nth_time(max(first_row, 1)),
        timeline.get_nth_time(min(last_row, timeline.row_count)),
    )


def is_key_type(dtype: pa.DataType) -> bool:
    """Return whether a column of `dtype` can be a key, as a list or a binary one cannot."""
    dtype = get_value_type(dtype)
    is_time = pa.types.is_timestamp(dtype) or pa.types.is_date(dtype)
    return is_string_type(dtype) or is_numeric_type(dtype) or pa.types.is_boolean(dtype) or is_time


def require_no_missing_keys(
    sample: RepeatSample, table_name: str, remedies: Mapping[KeyRole, str]
) -> None:
    """Raise `GateError` if other columns of `sample` distinguish its repeated rows.

    `remedies` has a clause for each role that can be given to a column, with `{name}` for its name.
    """
    keys = find_missing_keys(sample)
    if not keys:
        return
    remedies = dict(remedies)
    names = " and ".join(key.name for key in keys)
    sentences = [f"{table_name} has rows that repeat a series and time, and differ in {names}."]
    for key in keys:
        remedy = remedies.get(key.role, "keep only the rows of one {name}")
        if key.role is KeyRole.REVISION and key.role in remedies and not key.is_ordered:
            remedy = f"write its values as numbers or times, and {remedy}"
        if key.role is not KeyRole.SERIES:  # Any other role is for one column only.
            remedies.pop(key.role, None)
        remedy = remedy.replace("{name}", key.name)
        sentences.append(f"The column {key.name} {_DESCRIPTIONS[key.role]}: {remedy}.")
    raise GateError(" ".join(sentences), check="repeated_rows")
