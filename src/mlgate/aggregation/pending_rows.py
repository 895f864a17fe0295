"""Finding the rows whose labels are not yet due, as opposed to missing."""

import numpy as np

from mlgate.aggregation.panel import Panel
from mlgate.core.arrays import BoolArray
from mlgate.data.time_split import TimeSplit


def mark_pending_rows(panel: Panel, is_test: BoolArray, split: TimeSplit) -> BoolArray:
    """Return which of the rows in `is_test` are pending. Both masks have shape (panel rows,).

    An unlabelled row is pending if it is at or after `split.pending_start`. It is also pending if
    its series reports late: the row follows the series' last label, and the series has more test
    labels than such rows.
    """
    is_pending = np.zeros(len(is_test), bool)
    is_unlabelled = np.isnan(panel.actual)
    rows = np.flatnonzero(is_test & is_unlabelled)
    if not len(rows):
        return is_pending
    series_count = len(panel.names)
    labelled_rows = np.flatnonzero(is_test & ~is_unlabelled)
    label_counts = np.bincount(panel.series[labelled_rows], minlength=series_count)
    last_label_codes = np.full(series_count, -1)
    np.maximum.at(last_label_codes, panel.series[labelled_rows], panel.time_codes[labelled_rows])

    series = panel.series[rows]
    is_trailing = panel.time_codes[rows] > last_label_codes[series]
    trailing_counts = np.bincount(series[is_trailing], minlength=series_count)
    is_pending[rows] = is_trailing & (trailing_counts < label_counts)[series]
    if split.pending_start is not None:
        is_pending[rows] |= panel.get_times(rows) >= split.pending_start
    return is_pending
