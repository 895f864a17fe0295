"""Inferring which key columns identify a series, so that baselines and MASE are model-independent.

A model's feature views may lack a key, as when it forecasts each shop's items from shop features
only. They may also have an extra key, such as a promotion id, which would fragment a shop's series.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mlgate.core.arrays import IntArray
from mlgate.core.grouping import compute_dense_rank, encode_groups, get_sort_order
from mlgate.data.labels import LabelColumns
from mlgate.data.time_split import TimeSplit
from mlgate.io.columns import to_groupable

_SAMPLE_ROW_COUNT = 200_000
_MIN_MEAN_SERIES_LENGTH = 3  # A key that yields shorter series is effectively a row id.
_MIN_DENSITY = 0.9


def infer_series_keys(
    columns: LabelColumns,
    split: TimeSplit,
    read_latest_rows: Callable[[Sequence[str], int], pa.Table],
) -> tuple[str, ...]:
    """Return the keys that identify a series, starting from `columns.keys`.

    Add each of `columns.optional_keys` that distinguishes duplicate rows, and remove each key that
    only fragments series. `read_latest_rows` takes column names and a row count.
    """
    keys = columns.keys
    step = split.calendar.step
    if not columns.optional_keys and len(keys) < (1 if split.has_one_row_per_step else 2):
        return keys
    sample = read_latest_rows(
        [columns.time_column, *keys, *columns.optional_keys], _SAMPLE_ROW_COUNT
    )
    steps = split.calendar.to_steps(sample[columns.time_column].cast(pa.int64()).to_numpy())
    profile = _profile_series(sample, keys, steps)

    for key in columns.optional_keys:
        if profile.duplicate_count and not sample[key].null_count:
            extended_keys = (*keys, key)
            extended_profile = _profile_series(sample, extended_keys, steps)
            mean_length = len(sample) / extended_profile.series_count
            is_long_enough = mean_length >= min(_MIN_MEAN_SERIES_LENGTH, len(np.unique(steps)))
            if extended_profile.duplicate_count < profile.duplicate_count and is_long_enough:
                keys = extended_keys
                profile = extended_profile

    removable_keys = columns.keys if step else ()
    for key in removable_keys:
        reduced_keys = tuple(name for name in keys if name != key)
        reduced_profile = _profile_series(sample, reduced_keys, steps)
        is_regular = not reduced_profile.duplicate_count and reduced_profile.density >= _MIN_DENSITY
        if is_regular and reduced_profile.series_count < profile.series_count:
            keys = reduced_keys
            profile = reduced_profile
    return tuple(sorted(keys))


@dataclass(frozen=True)
class _SeriesProfile:
    """Statistics of the series that a set of keys defines."""

    series_count: int
    duplicate_count: int
    """The number of rows at the same step as the previous row of their series."""
    density: float
    """The fraction of steps that have a row, between each series' first and last step."""


def _profile_series(table: pa.Table, keys: Sequence[str], steps: IntArray) -> _SeriesProfile:
    """Group `table` by `keys`. `steps` holds each row's step number, with shape (rows,)."""
    series_codes, representative_rows = encode_groups(
        [to_groupable(table[key]) for key in keys], len(table)
    )
    series_count = len(representative_rows)
    order = get_sort_order(series_codes, compute_dense_rank(steps)[0])
    gaps = np.diff(steps[order])[np.diff(series_codes[order]) == 0]
    density = len(table) / (gaps.sum(dtype=float) + series_count)
    return _SeriesProfile(series_count, int(np.count_nonzero(gaps == 0)), density)
