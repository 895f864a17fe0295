"""`Timeline`: the number of rows and of labels at each time of a table."""

from typing import Protocol

import numpy as np

from mlgate.core.arrays import IntArray

MAX_TIME = int(np.iinfo(np.int64).max)


class Timeline(Protocol):
    """The label table's timestamps, independent of where an engine stores them."""

    row_count: int
    last_label_time: int | None
    """The last time at which a row has a label, or None if no row has one."""
    longest_series_times: IntArray
    """The distinct times of the series with the most rows. The lowest key breaks a tie."""
    repeated_time: int | None
    """The median time of the rows that repeat a series, time and revision, or None if none do."""

    def get_nth_time(self, n: int) -> int:
        """Return the time of row `n` in time order, counting from 1."""

    def get_next_time(self, time: int) -> int | None:
        """Return the first time after `time`, or None if there is none."""

    def count_rows_before(self, time: int) -> int:
        """Return the number of rows that are earlier than `time`."""

    def get_latest_times(self, end: int = MAX_TIME) -> IntArray:
        """Return the sorted distinct times up to `end`: at least the last `MAX_INFERENCE_TIMES`."""

    def find_unlabelled_suffix(self, start: int) -> int | None:
        """Return the time, from `start`, from which unlabelled rows most outnumber labelled ones.

        The latest time breaks a tie. Return None if they outnumber them from no time.
        """


class InMemoryTimeline:
    """A `Timeline` of the sorted distinct `times`, each with its number of rows and of labels."""

    def __init__(
        self,
        times: IntArray,
        row_counts: IntArray,
        label_counts: IntArray,
        longest_series_times: IntArray,
        repeated_time: int | None = None,
    ) -> None:
        self.repeated_time = repeated_time
        self.longest_series_times = longest_series_times
        self.row_count = int(row_counts.sum())
        self.last_label_time = int(times[label_counts > 0][-1]) if label_counts.any() else None
        self._times = times
        self._cumulative_counts = row_counts.cumsum()
        self._unlabelled_excess = row_counts - 2 * label_counts

    def get_nth_time(self, n: int) -> int:
        return int(self._times[np.searchsorted(self._cumulative_counts, n)])

    def get_next_time(self, time: int) -> int | None:
        later_times = self._times[np.searchsorted(self._times, time, "right") :]
        return int(later_times[0]) if len(later_times) else None

    def count_rows_before(self, time: int) -> int:
        return int(np.r_[0, self._cumulative_counts][np.searchsorted(self._times, time)])

    def get_latest_times(self, end: int = MAX_TIME) -> IntArray:
        return self._times[: np.searchsorted(self._times, end, "right")]

    def find_unlabelled_suffix(self, start: int) -> int | None:
        excess = self._unlabelled_excess[np.searchsorted(self._times, start) :]
        suffix_length = int(np.r_[0, excess[::-1].cumsum()].argmax())
        return int(self._times[-suffix_length]) if suffix_length else None
