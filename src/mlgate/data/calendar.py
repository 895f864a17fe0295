"""Inferring the frequency of the data, so that lags are measured in time and not in rows."""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlgate.core.arrays import BoolArray, IntArray
from mlgate.data.opening_times import OpeningTimes
from mlgate.io.time_zones import UTC, TimeZone

# Durations are in nanoseconds.
MINUTE = 60 * 10**9
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MONTH = 2_629_746 * 10**9  # This is the mean length of a Gregorian month.

MAX_INFERENCE_TIMES = 10_000
"""The frequency is inferred from at most this many of the latest distinct times."""

_MIN_SERIES_TIME_COUNT = 10
_EMPTY_TIMES = np.zeros(0, np.int64)
_MIN_STEP = 10**6
_MIN_ON_GRID_FRACTION = 0.95
# This fraction of a step allows for short months, daylight saving and a job that starts late.
_STEP_TOLERANCE = 1 / 8
_FISCAL_MONTH_TOLERANCE = DAY // 3


class _Frequency(NamedTuple):
    name: str
    default_season: int


_FREQUENCIES_BY_STEP = {
    HOUR: _Frequency("hourly", 24),
    DAY: _Frequency("daily", 7),
    7 * DAY: _Frequency("weekly", 52),
    MONTH: _Frequency("monthly", 12),
    3 * MONTH: _Frequency("quarterly", 4),
    12 * MONTH: _Frequency("yearly", 1),
}


@dataclass(frozen=True)
class Calendar:
    """The time grid of the data.

    Times are int64 values: UTC nanoseconds or, if `zone` is None, step numbers.
    """

    zone: TimeZone | None
    step: int | None = None
    """The spacing of the grid, or None if the times have no regular frequency."""
    anchor: int = 0
    """A time that lies on the grid."""
    opening_times: OpeningTimes | None = None
    """The days and hours that have data, or None if all of them do."""

    @classmethod
    def infer(
        cls,
        all_times: IntArray,
        zone: TimeZone | None,
        longest_series_times: IntArray = _EMPTY_TIMES,
    ) -> Calendar:
        """Infer the calendar from `longest_series_times` or, failing that, from `all_times`.

        Both are sorted and distinct. A single series is preferred, because daily series with
        timestamps at different hours appear hourly when they are combined.
        """
        recent_times = all_times[-MAX_INFERENCE_TIMES:]
        if zone and not (recent_times % DAY).any():
            zone = UTC  # These are dates. A negative offset would move each to the previous day.
        candidates = [all_times]
        if zone and len(longest_series_times) >= _MIN_SERIES_TIME_COUNT:
            candidates.insert(0, longest_series_times)
        for times in candidates:
            grid = _fit_grid(times[-MAX_INFERENCE_TIMES:], has_step_numbers=zone is None)
            if grid:
                return cls(zone, *grid)._add_opening_times(recent_times)
        return cls(zone)

    @property
    def frequency(self) -> str:
        """The name of the frequency in reports, such as `hourly`."""
        if self.step is None:
            return "irregular"
        if self.zone is None:
            return "steps"
        if self._standard_frequency:
            return self._standard_frequency.name
        return f"every {pd.Timedelta(self.step)}".replace(" 0 days", "").replace(" 00:00:00", "")

    def get_season(self, configured_season: int | None) -> int | None:
        """Return `configured_season` or the default, in steps, or None for irregular times."""
        if self.step is None:
            return None
        if configured_season:
            season = configured_season
        elif self._standard_frequency:
            season = self._standard_frequency.default_season
        else:
            season = self._slots_per_day or 1
        return self.opening_times.convert_season_to_steps(season) if self.opening_times else season

    @property
    def steps_per_day_and_week(self) -> tuple[int, int] | None:
        """The steps per day and per week, or None unless a day divides into several steps."""
        if not self._slots_per_day or self.step == DAY:
            return None
        if self.opening_times:
            return self.opening_times.steps_per_day, self.opening_times.steps_per_week
        return self._slots_per_day, 7 * self._slots_per_day

    def to_steps(self, times: IntArray) -> IntArray:
        """Return the number of the step nearest to each of `times`.

        If there is no grid, each nanosecond is a step.

        >>> months = pd.to_datetime(["2023-12-31", "2024-01-31", "2024-02-29", "2024-04-30"]).asi8
        >>> Calendar.infer(months, UTC).to_steps(months)
        array([-4, -3, -2,  0])
        """
        if self.opening_times:
            return self.opening_times.to_steps(self._to_slot_numbers(times))
        if self.step is None:
            return times
        return (times - self.anchor + self.step // 2) // self.step

    def to_step(self, time: int) -> int:
        """Return `to_steps` of a single time."""
        return int(self.to_steps(np.array([time]))[0])

    def group_by_step(self, times: IntArray) -> tuple[IntArray, IntArray]:
        """Return the first of `times` in each distinct step, and each time's index into those."""
        _, first_indices, codes = np.unique(
            self.to_steps(times), return_index=True, return_inverse=True
        )
        return times[first_indices], codes

    def get_open_mask(self, times: IntArray) -> BoolArray:
        """Return whether each of `times` is within the opening times, and so has its own step."""
        if self.opening_times:
            return self.opening_times.is_open(self._to_slot_numbers(times))
        return np.ones(len(times), bool)

    def compute_clock_shift(self, times: IntArray, season: int) -> IntArray | None:
        """Return the UTC offset at each of `times`, in steps, to align seasons in local time.

        Return None if no shift applies. One applies only to sub-daily steps outside UTC, with no
        opening times, and with a `season` of whole days.
        """
        if self.zone is None or self.zone == UTC or not self.step or self.step >= DAY:
            return None
        if self.opening_times or season * self.step % DAY:
            return None
        return self.zone.get_utc_offsets(times) // self.step

    def format_times(self, *times: int) -> list[str]:
        """Format `times` in ISO 8601 with the zone's offset, or as step numbers."""
        if self.zone is None:
            return [str(time) for time in times]
        return self.zone.format_times(np.array(times, np.int64))

    @property
    def _standard_frequency(self) -> _Frequency | None:
        if self.step and self.zone and abs(self.step - MONTH) < _FISCAL_MONTH_TOLERANCE:
            return _FREQUENCIES_BY_STEP[MONTH]
        return _FREQUENCIES_BY_STEP.get(self.step or 0)

    @property
    def _slots_per_day(self) -> int | None:
        return DAY // self.step if self.zone and self.step and DAY % self.step == 0 else None

    def _to_slot_numbers(self, times: IntArray) -> IntArray:
        """Return the local-time slot of each of `times`, counting all slots since the epoch."""
        assert self.zone
        assert self.step
        local_times = times + self.zone.get_utc_offsets(times)
        local_anchor = self.anchor + self.zone.get_utc_offsets(np.array([self.anchor]))[0]
        anchor_slot = local_anchor // self.step
        return (local_times - local_anchor + self.step // 2) // self.step + anchor_slot

    def _add_opening_times(self, times: IntArray) -> Calendar:
        """Return this calendar with the opening times inferred from `times`."""
        if not self._slots_per_day or self._slots_per_day > DAY // MINUTE:
            return self
        opening = OpeningTimes.infer(self._to_slot_numbers(times), self._slots_per_day)
        return replace(self, opening_times=opening)


def _fit_grid(times: IntArray, *, has_step_numbers: bool) -> tuple[int, int] | None:
    """Return the step and anchor of a grid that nearly all `times` lie on, or None."""
    gaps = np.sort(np.diff(times))
    if not len(gaps):
        return None
    if has_step_numbers:
        return int(np.gcd.reduce(gaps)), int(times[0])
    fiscal_grid = _fit_fiscal_months(times)
    if fiscal_grid:
        return fiscal_grid
    median_gap = int(gaps[(len(gaps) - 1) // 2])
    fifth_percentile_gap = int(gaps[len(gaps) // 20])
    anchors = times[[-1, len(times) // 2]]
    for gap in (median_gap, fifth_percentile_gap):
        standard_steps = [
            step for step in _FREQUENCIES_BY_STEP if abs(gap - step) <= step * _STEP_TOLERANCE
        ]
        for step, anchor in itertools.product([*standard_steps, gap], anchors):
            residuals = (times - anchor + step // 2) % step - step // 2
            on_grid_fraction = np.mean(abs(residuals) <= step * _STEP_TOLERANCE)
            if on_grid_fraction >= _MIN_ON_GRID_FRACTION and step >= _MIN_STEP:
                return step, int(anchor)
    return None


def _fit_fiscal_months(times: IntArray) -> tuple[int, int] | None:
    """Return the step and anchor of a retail calendar, or None if `times` do not follow one.

    Such a calendar has months of 4, 4 and 5 weeks, and a 53rd week every few years.
    """
    gap_days = (np.diff(times) + DAY // 2) // DAY
    if (gap_days % 7).any() or not {28, 35} <= set(gap_days.tolist()) or gap_days.min() < 28:
        return None
    month_numbers = np.r_[0, np.cumsum(np.round(gap_days * DAY / MONTH))]
    elapsed = times - times[0]
    step, intercept = np.polyfit(month_numbers, elapsed, 1)
    if abs(step - MONTH) >= _FISCAL_MONTH_TOLERANCE:  # There are too few months to estimate it.
        step = MONTH
        intercept = np.mean(elapsed - month_numbers * MONTH)
    max_residual = np.abs(elapsed - intercept - month_numbers * step).max()
    if max_residual > step / 3:
        return None
    return int(step), int(times[0] + intercept)
