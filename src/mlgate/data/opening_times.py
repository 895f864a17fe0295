"""Inferring the days of the week, and the times of day, that have data.

A week is a sequence of slots, each one step long, from Monday 00:00 local time. Step numbers count
only the open slots. A holiday is an open slot with no data, so it does not shift the season.
"""

from dataclasses import dataclass

import numpy as np

from mlgate.core.arrays import BoolArray, IntArray

_EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday.
_MIN_OCCURRENCE_COUNT = 2
_MAX_CLOSED_FRACTION = 0.05  # A weekday or slot that has data no more often than this is closed.
_RECENT_WEEK_COUNT = 4
_RECENT_DAY_COUNT = 7 * _RECENT_WEEK_COUNT


@dataclass(frozen=True)
class OpeningTimes:
    """A weekly schedule of open weekdays, which all have the same open slots."""

    days: tuple[bool, ...]
    """Whether each weekday is open, from Monday."""
    slots: tuple[bool, ...]
    """Whether each slot of an open day is open. Daily data has one slot."""

    @classmethod
    def infer(cls, slot_numbers: IntArray, slots_per_day: int) -> OpeningTimes | None:
        """Infer the schedule from the `slot_numbers` that have data, counted from the epoch.

        Return None if every slot is open.
        """
        day_numbers, slot_indexes = np.divmod(np.unique(slot_numbers), slots_per_day)
        observed_days = np.unique(day_numbers)
        observed_counts = _count_by_weekday(observed_days)
        calendar_counts = _count_by_weekday(np.arange(day_numbers[0], day_numbers[-1] + 1))
        is_day_open = observed_counts > _MAX_CLOSED_FRACTION * calendar_counts
        is_day_open |= calendar_counts < _MIN_OCCURRENCE_COUNT

        slot_counts = np.bincount(slot_indexes, minlength=slots_per_day)
        is_slot_open = slot_counts > _MAX_CLOSED_FRACTION * slot_counts.max()
        is_slot_open |= len(observed_days) <= _MIN_OCCURRENCE_COUNT

        # A day or slot with frequent recent data is open, however long it was closed before.
        recent_days = observed_days[observed_days > day_numbers[-1] - _RECENT_DAY_COUNT]
        is_day_open |= _count_by_weekday(recent_days) > _RECENT_WEEK_COUNT / 2
        recent_slots = slot_indexes[day_numbers >= observed_days[-_RECENT_DAY_COUNT:][0]]
        is_slot_open |= np.bincount(recent_slots, minlength=slots_per_day) > _RECENT_DAY_COUNT / 4

        if (is_day_open.all() and is_slot_open.all()) or not is_day_open.any():
            return None
        return cls(tuple(is_day_open.tolist()), tuple(is_slot_open.tolist()))

    @property
    def steps_per_day(self) -> int:
        """The number of open slots in an open day."""
        return sum(self.slots)

    @property
    def steps_per_week(self) -> int:
        """The number of open slots in a week."""
        return sum(self.days) * self.steps_per_day

    def to_steps(self, slot_numbers: IntArray) -> IntArray:
        """Convert `slot_numbers` to step numbers. A closed slot maps to the previous open slot.

        >>> friday = 1  # In days since the epoch.
        >>> monday = 4
        >>> weekdays = OpeningTimes((True,) * 5 + (False,) * 2, (True,))
        >>> np.diff(weekdays.to_steps(np.array([friday, monday])))
        array([1])
        """
        week_numbers, slot_indexes = self._split_slot_numbers(slot_numbers)
        return week_numbers * self.steps_per_week + np.cumsum(self._weekly_mask)[slot_indexes]

    def is_open(self, slot_numbers: IntArray) -> BoolArray:
        """Return whether each of `slot_numbers` is open."""
        return self._weekly_mask[self._split_slot_numbers(slot_numbers)[1]]

    def convert_season_to_steps(self, season: int) -> int:
        """Return `season` in open steps.

        A season of one calendar day or of whole calendar weeks, such as 24 hours or 7 days, keeps
        that duration. Any other `season` is already in steps.
        """
        week_count, remainder = divmod(season, 7 * len(self.slots))
        if not remainder and (week_count == 1 or season % self.steps_per_week):
            return week_count * self.steps_per_week
        return self.steps_per_day if season == len(self.slots) else season

    @property
    def _weekly_mask(self) -> BoolArray:
        """Whether each slot of a week is open, with shape (7 * slots,)."""
        return np.outer(self.days, self.slots).ravel()

    def _split_slot_numbers(self, slot_numbers: IntArray) -> tuple[IntArray, IntArray]:
        """Return each slot's week number, and its index within that week."""
        return np.divmod(slot_numbers + _EPOCH_WEEKDAY * len(self.slots), 7 * len(self.slots))


def _count_by_weekday(day_numbers: IntArray) -> IntArray:
    return np.bincount((day_numbers + _EPOCH_WEEKDAY) % 7, minlength=7)
