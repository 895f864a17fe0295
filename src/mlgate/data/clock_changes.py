"""Recognizing the hour that wall-clock timestamps repeat when daylight saving time ends."""

import numpy as np
import pandas as pd

from mlgate.core.arrays import BoolArray, IntArray
from mlgate.data.calendar import HOUR, Calendar
from mlgate.io.time_zones import UTC

# Each zone stands for all those that change their clocks at the same local time.
_DAYLIGHT_SAVING_ZONES = (
    "Africa/Cairo",
    "America/Havana",
    "America/Mexico_City",
    "America/New_York",
    "America/Santiago",
    "America/Sao_Paulo",
    "Asia/Beirut",
    "Asia/Jerusalem",
    "Atlantic/Azores",
    "Australia/Sydney",
    "Europe/Athens",
    "Europe/Berlin",
    "Europe/London",
    "Pacific/Auckland",
)


def mark_clock_change_rows(
    series: IntArray, times: IntArray, cutoffs: IntArray | None, calendar: Calendar
) -> BoolArray:
    """Return which repeated rows a clock change explains. All arrays have shape (repeated rows,).

    It explains those of a series if they are all pairs, in the hour that one zone repeats.
    """
    if not len(series) or calendar.zone != UTC or not calendar.step or calendar.step > HOUR:
        return np.zeros(len(series), bool)
    keys = [series, times] if cutoffs is None else [series, times, cutoffs]
    is_pair = (pd.Series(times).groupby(keys).transform("size") <= 2).to_numpy()
    time_codes, distinct_times = pd.factorize(times)
    is_explained = np.zeros(series.max() + 1, bool)
    for zone in _DAYLIGHT_SAVING_ZONES:
        is_clock_change = is_pair & _mark_ambiguous_times(distinct_times, zone)[time_codes]
        is_explained |= np.bincount(series, ~is_clock_change) == 0
    return is_explained[series]


def _mark_ambiguous_times(local_times: IntArray, zone: str) -> BoolArray:
    """Return which of `local_times`, in nanoseconds, occur twice in `zone`."""
    index = pd.DatetimeIndex(local_times)
    return index.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward").isna()
