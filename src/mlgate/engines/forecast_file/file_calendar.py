"""Inferring the calendar of a forecast file."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mlgate.aggregation.panel import Panel
from mlgate.config.policy import Policy
from mlgate.core.arrays import BoolArray, IntArray
from mlgate.core.errors import GateError
from mlgate.data.calendar import DAY, HOUR, Calendar
from mlgate.engines.forecast_file.parsed_file import ForecastFile
from mlgate.io.time_zones import TimeZone

_MIN_NUMERIC_DATE = 20_000  # Spreadsheets' serial dates and Unix times are larger than this.
_MIN_HISTORY_DAYS = 14  # In this many days, each weekday occurs twice.
_MIN_OPEN_DAY_COUNT = 5
_MIN_OPEN_SLOT_FRACTION = 0.25
_MIN_REGULAR_FRACTION = 0.8  # This allows for holidays.


def infer_file_calendar(file: ForecastFile, panel: Panel, policy: Policy) -> Calendar:
    """Return the calendar of the times in `panel`."""
    if file.zone:
        zone = TimeZone(policy.timezone) if policy.timezone else file.zone
        return Calendar.infer(panel.times, zone, panel.get_longest_series_times())
    if panel.times[0] >= _MIN_NUMERIC_DATE and policy.season is None:
        raise GateError(
            f"{file.name}: {file.columns.time} starts at {panel.times[0]}, which may be a date "
            "stored as a number. Write dates like 2024-03-18 or, if these are steps, set the "
            "season."
        )
    return Calendar.infer(panel.times, None)


def adapt_calendar_to_leads(
    calendar: Calendar, panel: Panel, is_test: BoolArray, cutoffs: IntArray
) -> Calendar:
    """Correct `calendar` for a backtest that keeps only some leads, such as 1, 7 and 14.

    The times that such a file omits are not closures, so they count towards the horizon.
    `is_test` and `cutoffs` have shape (panel rows,).
    """
    if calendar.zone and calendar.step and not calendar.opening_times:
        return calendar
    has_history = np.bincount(panel.time_codes[~is_test], minlength=len(panel.times)) > 0
    history_times = panel.times[has_history]
    windows = pd.DataFrame(
        {"cutoff": cutoffs[is_test], "time": panel.times[panel.time_codes[is_test]]}
    ).drop_duplicates()
    if calendar.zone is None:
        if len(history_times) > 1:
            return calendar
        return Calendar.infer(np.union1d(panel.times, windows["cutoff"]), None)
    if calendar.step is None:
        return calendar if len(history_times) else _fit_grid_to_leads(calendar, windows)
    if len(history_times) and np.ptp(history_times) >= (_MIN_HISTORY_DAYS - 1) * DAY:
        has_closures = bool(Calendar.infer(history_times, calendar.zone).opening_times)
    else:
        has_closures = _has_business_schedule(calendar, windows)
    return calendar if has_closures else replace(calendar, opening_times=None)


def _fit_grid_to_leads(calendar: Calendar, windows: pd.DataFrame) -> Calendar:
    """Return a daily or hourly `calendar` if most `windows` share their leads in that unit."""
    assert calendar.zone
    times, cutoffs = (
        calendar.zone.to_local_time(windows[name].to_numpy()).asi8 for name in ("time", "cutoff")
    )
    leads, counts = np.unique(times - cutoffs, return_counts=True)
    if counts.mean() >= _MIN_REGULAR_FRACTION * windows["cutoff"].nunique():
        for step in (DAY, HOUR):
            if not (leads % step).any():
                return replace(calendar, step=step, anchor=int(windows["time"].max()))
    return calendar


def _has_business_schedule(calendar: Calendar, windows: pd.DataFrame) -> bool:
    """Return whether the opening times of `calendar` are plausible without history to show them.

    They must be those of a working week, and most `windows` must run through consecutive open
    steps. Intraday windows must also have their cutoffs within the opening times.
    """
    opening_times = calendar.opening_times
    assert opening_times
    if sum(opening_times.days) < _MIN_OPEN_DAY_COUNT:
        return False
    if np.mean(opening_times.slots) < _MIN_OPEN_SLOT_FRACTION:
        return False
    cutoffs = windows["cutoff"].to_numpy()
    if not all(opening_times.slots) and not calendar.get_open_mask(cutoffs).any():
        return False
    steps = pd.Series(calendar.to_steps(windows["time"].to_numpy())).groupby(cutoffs)
    spans = steps.max() - steps.min() + 1
    return bool(steps.nunique().sum() >= _MIN_REGULAR_FRACTION * spans.sum())
