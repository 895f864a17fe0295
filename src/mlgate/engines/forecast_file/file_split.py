"""Splitting the rows of a forecast file into history and test rows."""

from dataclasses import dataclass, replace

import numpy as np

from mlgate.aggregation.panel import Panel
from mlgate.config.policy import Policy
from mlgate.core.arrays import BoolArray, IntArray
from mlgate.core.errors import GateError, format_list
from mlgate.core.formatting import format_count
from mlgate.data.calendar import DAY
from mlgate.data.cross_section import CrossSection, find_cross_section, summarize_rows
from mlgate.data.time_split import TimeSplit, end_at_last_label
from mlgate.data.timeline import InMemoryTimeline
from mlgate.engines.forecast_file.file_calendar import adapt_calendar_to_leads, infer_file_calendar
from mlgate.engines.forecast_file.parsed_file import FILE_CUTOFF_COLUMN, ForecastFile

_MAX_WARM_UP = 28 * DAY  # A new series may also take one season, if that is longer.
_MAX_UNFORECAST_FRACTION = 0.2  # The test rows that may be of new series with no forecast yet.


@dataclass(frozen=True)
class FileSplit:
    """The test rows of a forecast file. The arrays have shape (panel rows,)."""

    is_test: BoolArray
    """True from each series' first forecast onwards or, in a backtest, where there is a cutoff."""
    split: TimeSplit
    note: str | None = None
    """A warning for the report."""
    cutoffs: IntArray | None = None
    """In a backtest, the cutoff of each row."""


def split_file(file: ForecastFile, panel: Panel, policy: Policy) -> FileSplit:
    """Find the test rows from the cutoff column, or else from the first prediction column."""
    candidate_column = file.columns.predictions[0]
    has_forecast = (~np.isnan(file.table[candidate_column].to_numpy()))[panel.order]
    if not has_forecast.any():
        raise GateError(f"{file.name} has no forecasts. Check the prediction column.")
    if file.columns.cutoff:
        file_split = _split_by_cutoff(file, panel, has_forecast, policy)
    else:
        file_split = _split_at_first_forecast(file, panel, has_forecast, policy)
        cross_section = _find_cross_section(panel, file_split.split.start)
        split = replace(file_split.split, cross_section=cross_section)
        file_split = replace(file_split, split=split)
    if not np.isnan(panel.actual[file_split.is_test]).any():
        return file_split
    timeline = _build_test_timeline(panel, file_split.is_test)
    return replace(file_split, split=end_at_last_label(file_split.split, timeline))


def _has_row_keys(panel: Panel) -> bool:
    """Return whether most rows are the first of their series."""
    return 2 * len(panel.names) > len(panel.series)


def _find_cross_section(panel: Panel, test_start: int) -> CrossSection | None:
    if not _has_row_keys(panel):
        return None
    summary = summarize_rows(panel.series, panel.times[panel.time_codes], panel.actual, test_start)
    return find_cross_section(panel.get_longest_series_times(), lambda: [summary])


def _build_test_timeline(panel: Panel, is_test: BoolArray) -> InMemoryTimeline:
    """Return the timeline of the test rows, whose times may also be those of history rows."""
    time_codes = panel.time_codes[is_test]
    has_label = ~np.isnan(panel.actual[is_test])
    row_counts = np.bincount(time_codes, minlength=len(panel.times))
    label_counts = np.bincount(time_codes[has_label], minlength=len(panel.times))
    has_rows = row_counts > 0
    times = panel.times[has_rows]
    return InMemoryTimeline(times, row_counts[has_rows], label_counts[has_rows], times)


def _split_at_first_forecast(
    file: ForecastFile, panel: Panel, has_forecast: BoolArray, policy: Policy
) -> FileSplit:
    forecast_rows = np.flatnonzero(has_forecast)
    # Shape (series,): the time code of each series' first forecast.
    first_time_codes = np.full(len(panel.names), len(panel.times))
    np.minimum.at(first_time_codes, panel.series[forecast_rows], panel.time_codes[forecast_rows])
    period_rows = np.flatnonzero(panel.time_codes >= first_time_codes.min())
    series = panel.series[period_rows]
    time_codes = panel.time_codes[period_rows]
    has_started = time_codes >= first_time_codes[series]
    is_test = np.zeros(len(has_forecast), bool)
    is_test[period_rows] = has_started
    start, end = panel.times[[first_time_codes.min(), time_codes[has_started].max()]].tolist()
    split = TimeSplit(start, end, infer_file_calendar(file, panel, policy))

    # Series may have different cutoffs, and then all have the same number of forecasts. Otherwise a
    # late start is indistinguishable from a model that omitted the rows that it predicts badly.
    # These are the series codes of the labelled rows that precede their series' first forecast.
    skipped = series[~has_started][~np.isnan(panel.actual[period_rows[~has_started]])]
    if not len(skipped):
        return FileSplit(is_test, split)
    test_row_counts = np.bincount(series[has_started], minlength=len(panel.names))
    omitted = skipped[test_row_counts[skipped] < test_row_counts.max()]
    if not len(omitted):
        return FileSplit(is_test, split)
    is_new = _mark_new_series(panel, is_test, split, policy)[omitted]
    has_no_forecast = test_row_counts[omitted] == 0
    if has_no_forecast.sum() > _MAX_UNFORECAST_FRACTION * len(period_rows) or _has_row_keys(panel):
        is_new &= ~has_no_forecast  # Otherwise a model could omit whatever it predicts badly.
    unexplained = omitted[~is_new]
    if len(unexplained) and policy.has_limits:
        raise GateError(f"{_describe_omitted_rows(panel, unexplained)} Add those forecasts.")
    reason = "They count as history" if len(unexplained) else "They count as a new series' history"
    return FileSplit(is_test, split, f"{_describe_omitted_rows(panel, omitted)} {reason}.")


def _describe_omitted_rows(panel: Panel, series: IntArray) -> str:
    """Describe the rows that have no forecast. `series` has the series code of each."""
    names = format_list(panel.names.take(np.unique(series)).to_pylist(), max_items=3)
    rows_text = format_count(len(series), "row")
    return f"There is no forecast for {rows_text} of {names} in the test period."


def _mark_new_series(
    panel: Panel, is_test: BoolArray, split: TimeSplit, policy: Policy
) -> BoolArray:
    """Return which series began after the others, and have only a warm-up before their forecasts.

    A warm-up lasts at most one season or, in a series that has forecasts, `_MAX_WARM_UP`.
    """
    history_rows = np.flatnonzero(~is_test & ~np.isnan(panel.actual))
    first_codes = np.full(len(panel.names), len(panel.times) - 1)
    last_codes = np.zeros(len(panel.names), np.int64)
    np.minimum.at(first_codes, panel.series[history_rows], panel.time_codes[history_rows])
    np.maximum.at(last_codes, panel.series[history_rows], panel.time_codes[history_rows])
    calendar = split.calendar
    steps = calendar.to_steps(panel.times)
    is_warm_up = steps[last_codes] - steps[first_codes] < (calendar.get_season(policy.season) or 1)
    if calendar.zone:
        has_forecasts = np.bincount(panel.series[is_test], minlength=len(panel.names)) > 0
        durations = panel.times[last_codes] - panel.times[first_codes]
        is_warm_up |= has_forecasts & (durations < _MAX_WARM_UP)
    first_label_code = panel.time_codes[~np.isnan(panel.actual)].min()
    return is_warm_up & (first_codes > first_label_code)


def _split_by_cutoff(
    file: ForecastFile, panel: Panel, has_forecast: BoolArray, policy: Policy
) -> FileSplit:
    times = panel.times[panel.time_codes]
    calendar = infer_file_calendar(file, panel, policy)
    is_test = file.table[FILE_CUTOFF_COLUMN].is_valid().to_numpy()[panel.order]
    cutoffs = file.table[FILE_CUTOFF_COLUMN].fill_null(0).to_numpy()[panel.order]
    rows_without_cutoff = np.flatnonzero(has_forecast & ~is_test)
    if len(rows_without_cutoff):
        [time] = calendar.format_times(times[rows_without_cutoff[0]])
        raise GateError(
            f"{file.name}: the forecast for {time} has no {file.columns.cutoff}. Give every "
            "forecast the last time that was known for it."
        )
    in_sample_rows = np.flatnonzero(is_test & (times <= cutoffs))
    if len(in_sample_rows):
        time, cutoff = calendar.format_times(times[in_sample_rows[0]], cutoffs[in_sample_rows[0]])
        raise GateError(
            f"{file.name} has {format_count(len(in_sample_rows), 'row')} not after the cutoff, "
            f"such as {time} with the cutoff {cutoff}. A cutoff is the last time known: remove "
            "fitted values."
        )
    start = int(times[is_test].min())
    end = int(times[is_test].max())
    lead_calendar = adapt_calendar_to_leads(calendar, panel, is_test, cutoffs)
    note = None
    if calendar.opening_times and not lead_calendar.opening_times:
        note = (
            "The file omits some weekdays or hours, which still count towards the horizon. If they "
            "are closures, append two weeks or more of training rows, with an empty cutoff."
        )
    split = TimeSplit(start, end, lead_calendar, has_row_cutoffs=True)
    return FileSplit(is_test, split, note, cutoffs)
