"""Withholding the features of later rows from a model, without changing the shape of its batch."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mlgate.core.arrays import BoolArray, IntArray
from mlgate.core.grouping import compute_dense_rank, encode_groups
from mlgate.io.columns import to_groupable

_MAX_COMPARED_INPUTS = 20


@dataclass(frozen=True)
class Withholding:
    """Replaces the inputs `names`, in the rows after `cutoff`, with those of an earlier row."""

    names: tuple[str, ...]
    cutoff: int
    prefer_latest: bool
    """Which of the equally suitable earlier rows is the source."""

    def apply(self, inputs: pa.Table, series: IntArray, time: IntArray) -> pa.Table:
        """Return `inputs` with the values replaced. `series` and `time` have shape (rows,)."""
        is_later = time > self.cutoff
        if is_later.all():
            return inputs
        source_rows = self._select_source_rows(inputs, series, is_later)
        columns = {
            name: inputs[name].take(source_rows) if name in self.names else inputs[name]
            for name in inputs.column_names
        }
        return pa.table(columns)

    def _select_source_rows(
        self, inputs: pa.Table, series: IntArray, is_later: BoolArray
    ) -> IntArray:
        """Return, for each row, the index of the row whose features it receives.

        A later row receives those of the earlier row of its series that differs in the most
        features from the series' first later row. In a series of mostly zeros, any other row would
        change nothing.
        """
        rows = np.arange(len(is_later))
        series, _ = compute_dense_rank(series)
        first_later_rows = np.full(series.max() + 1, rows[-1])  # (series,)
        np.minimum.at(first_later_rows, series[is_later], rows[is_later])
        difference_counts = np.zeros(len(rows), np.int64)
        for name in self.names[:_MAX_COMPARED_INPUTS]:
            codes, _ = encode_groups([to_groupable(inputs[name])], len(rows))
            difference_counts += codes != codes[first_later_rows[series]]
        earlier_rows = rows[~is_later]
        tie_breaker = earlier_rows if self.prefer_latest else -earlier_rows
        # The most suitable rows are sorted last, because the last assignment takes effect.
        ranked_rows = earlier_rows[np.lexsort((tie_breaker, difference_counts[earlier_rows]))]
        # A series without an earlier row uses the best row of any series.
        source_by_series = np.full(len(first_later_rows), ranked_rows[-1])
        source_by_series[series[ranked_rows]] = ranked_rows
        return np.where(is_later, source_by_series[series], rows)
