"""`Panel`: label rows as arrays that are sorted by series and time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from mlgate.core.arrays import FloatArray, IntArray
from mlgate.core.concurrency import run_in_threads
from mlgate.core.grouping import (
    compute_dense_rank,
    encode_groups,
    find_longest_series,
    get_sort_order,
)
from mlgate.data.labels import WEIGHT_COLUMN
from mlgate.io.columns import join_as_text, to_groupable

_DEFAULT_SERIES_NAME = "all"  # The name of the only series of a table without key columns.


@dataclass(frozen=True)
class Panel:
    """A label table, with its series, times and actuals encoded and sorted.

    A panel index, or panel row, is an index into the arrays of shape (rows,).
    """

    table: pa.Table
    """The source table, in its original row order."""
    names: pa.ChunkedArray
    """Shape (series,): the name of each series."""
    times: IntArray
    """The distinct times, in ascending order."""
    series: IntArray
    """Shape (rows,): indices into `names`."""
    time_codes: IntArray
    """Shape (rows,): indices into `times`."""
    actual: FloatArray
    """Shape (rows,). It is NaN where the label is missing."""
    order: IntArray | slice
    """Shape (rows,): indices into `table`. It is a full slice if `table` is already sorted."""

    @classmethod
    def from_table(
        cls, table: pa.Table, key_columns: Sequence[str], time_column: str, target_column: str
    ) -> Panel:
        """Encode and sort `table`. Each combination of values in `key_columns` is one series."""
        keys = [to_groupable(table[name]) for name in key_columns]
        (series, representative_rows), (time_codes, times) = run_in_threads(
            lambda: encode_groups(keys, len(table)),
            lambda: compute_dense_rank(table[time_column].cast(pa.int64()).to_numpy()),
            row_count=len(table),
        )
        name_parts = [key.take(representative_rows) for key in keys]
        name_parts = name_parts or [pa.chunked_array([[_DEFAULT_SERIES_NAME]])]
        order = get_sort_order(series, time_codes)
        actual = table[target_column].to_numpy()
        if not isinstance(order, slice):
            actual, time_codes, series = run_in_threads(
                partial(actual.take, order),
                partial(time_codes.take, order),
                partial(_sort_codes, series),
                row_count=len(table),
            )
        return cls(table, join_as_text(name_parts), times, series, time_codes, actual, order)

    @cached_property
    def starts(self) -> IntArray:
        """Shape (series + 1,): each series' first row, then the number of rows."""
        return np.searchsorted(self.series, np.arange(len(self.names) + 1))

    def get_longest_series_times(self) -> IntArray:
        """Return the distinct times of the longest series. Ties are broken by the first name."""
        longest = find_longest_series(np.diff(self.starts), pa.table({"name": self.names}))
        time_codes = self.time_codes[self.starts[longest] : self.starts[longest + 1]]
        return self.times[np.unique(time_codes)]

    def list_batches(self, batch_rows: int) -> list[slice]:
        """Partition the rows into ranges of complete series, of about `batch_rows` rows each."""
        row_count = len(self.series)
        batch_count = -(-row_count // batch_rows)
        even_bounds = np.linspace(0, row_count, batch_count + 1)
        bounds = np.unique(self.starts[np.searchsorted(self.starts, even_bounds)]).tolist()
        return [slice(start, stop) for start, stop in pairwise(bounds)]

    def select_batch(self, rows: slice) -> Panel:
        """Return the panel of `rows`, which is one of the ranges from `list_batches`."""
        series = self.series[rows]
        time_codes = self.time_codes[rows]
        times = self.times
        if len(times) > len(series):  # Irregular times mostly belong to other batches.
            time_codes, used_codes = compute_dense_rank(time_codes)
            times = times[used_codes]
        table = self.table
        order = self.order
        if isinstance(order, slice):
            table = table[rows]
        else:
            order = order[rows]
        names = self.names[series[0] : series[-1] + 1]
        return Panel(table, names, times, series - series[0], time_codes, self.actual[rows], order)

    def get_table_indices(self, rows: IntArray) -> IntArray:
        """Convert the panel indices `rows` to indices into `table`."""
        return rows if isinstance(self.order, slice) else self.order[rows]

    def get_column(self, name: str, rows: IntArray) -> pa.ChunkedArray:
        """Return the column `name` of `table` at the panel indices `rows`."""
        return self.table[name].take(self.get_table_indices(rows))

    def get_weights(self, rows: IntArray) -> FloatArray | None:
        """Return the weights at the panel indices `rows`, or None if the table has none."""
        if WEIGHT_COLUMN not in self.table.column_names:
            return None
        return self.get_column(WEIGHT_COLUMN, rows).to_numpy()

    def get_times(self, rows: IntArray) -> IntArray:
        """Return the time of each of the panel indices `rows`."""
        return self.times[self.time_codes[rows]]


def _sort_codes(codes: IntArray) -> IntArray:
    """Return the non-negative `codes` in ascending order, by counting sort."""
    counts = np.bincount(codes)
    return np.repeat(np.arange(len(counts)), counts)
