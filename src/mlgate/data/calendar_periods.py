"""Numbering the days, weeks, months, quarters or years of timestamps, on the wall clock."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mlgate.config.rule_groups import PeriodName
from mlgate.core.arrays import IntArray
from mlgate.core.errors import GateError
from mlgate.data.calendar import DAY, MONTH, Calendar
from mlgate.io.time_zones import MIXED_OFFSETS


class _Period(NamedTuple):
    frequency: str
    duration: int
    season: int


_PERIODS: dict[PeriodName, _Period] = {
    "day": _Period("D", DAY, 7),
    "week": _Period("W-SUN", 7 * DAY, 52),
    "month": _Period("M", MONTH, 12),
    "quarter": _Period("Q", 3 * MONTH, 4),
    "year": _Period("Y", 12 * MONTH, 1),
}
_MIN_MONTHLY_STEP = 30 * DAY


class CalendarPeriods:
    """The periods called `name`, with consecutive numbers. A week starts on Monday."""

    def __init__(self, calendar: Calendar, name: PeriodName) -> None:
        """Raise `GateError` if the times of `calendar` cannot be divided into such periods."""
        self._calendar = calendar
        self._period = _PERIODS[name]
        self.season = self._period.season
        subject = f"evaluation.aggregates has the period {name}"
        if calendar.zone is None:
            raise GateError(f"{subject}, which needs timestamps. Name their column with --time.")
        if calendar.zone == MIXED_OFFSETS:
            raise GateError(f"{subject}, which needs one time zone. Set evaluation.timezone.")
        if (calendar.step or 0) > 1.1 * self._period.duration:
            raise GateError(f"{subject}, but the rows are {calendar.frequency}. Use a longer one.")
        self._zone = calendar.zone

    def to_numbers(self, times: IntArray) -> IntArray:
        """Return the number of the period of each of `times`."""
        return self._number_local_times(self._zone.to_local_time(times))

    def find_adjacent_number(self, time: int, direction: int) -> int:
        """Return the period of the step after `time` or, if `direction` is -1, the one before it.

        Irregular times have no such step, and give the period of `time`.
        """
        step = self._calendar.step or 0
        local_time = self._zone.to_local_time(np.array([time]))
        if step >= _MIN_MONTHLY_STEP:
            offset = pd.DateOffset(months=direction * round(step / MONTH))
        else:
            step_counts = direction * np.arange(1, 7 * DAY // (step or DAY) + 2)[:100_000]
            is_open = self._calendar.get_open_mask(time + step * step_counts)
            offset = pd.Timedelta(step * step_counts[is_open.argmax()])
        return int(self._number_local_times(local_time + offset)[0])

    def count_periods(self, step_counts: IntArray) -> IntArray:
        """Return the least number of periods that covers each of `step_counts`."""
        calendar = self._calendar
        step = calendar.step or 1
        if calendar.opening_times:
            step = 7 * DAY // calendar.opening_times.steps_per_week
        # The tolerance allows for months of unequal length.
        return np.ceil(step_counts * step / self._period.duration - 0.03).astype(np.int64).clip(1)

    def _number_local_times(self, local_times: pd.DatetimeIndex) -> IntArray:
        return local_times.to_period(self._period.frequency).asi8
