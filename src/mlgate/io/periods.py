"""Parsing the names of periods, as pandas and R write them, with pandas."""

import pandas as pd

_FRACTIONAL_YEAR = r"(?:19|20)\d\d(?:[.,]\d+)?"
_MONTH_TOLERANCE = 0.01  # R rounds February 2010 to 2010.083.


def parse_period_starts(text: pd.Series) -> pd.Series | None:
    """Return the UTC start of each period in `text`, or None if `text` does not name periods.

    The forms are `2010 Q1`, `2010M01`, the ISO week `2010 W01`, pandas' week
    `2010-01-04/2010-01-10`, and the fractional years of R's `time()`. If some values have one of
    the first four forms, any other value gives NaT.

    >>> parse_period_starts(pd.Series(["2010 Q2", "Q3 2010"])).dt.month.tolist()
    [4, 7]
    """
    if text.empty or ":" in text.iloc[0]:  # Times of day are numerous, and are not periods.
        return None
    names = text.str.upper().str.replace(r"\s", "", regex=True)
    for pattern, parse_starts in _PARSERS_BY_PATTERN.items():
        matches = names[names.str.fullmatch(pattern)]
        if len(matches):
            starts = pd.DatetimeIndex(parse_starts(matches.str.replace("-", "")), tz="UTC")
            return pd.Series(starts, matches.index).reindex(text.index)
    return _parse_fractional_years(names)


def _parse_quarters(names: pd.Series) -> pd.DatetimeIndex:
    return pd.PeriodIndex(names.str.replace(r"^Q(\d)", r"\1Q", regex=True), freq="Q").start_time


def _parse_months(names: pd.Series) -> pd.Series:
    return pd.to_datetime(names, format="%YM%m", errors="coerce")


def _parse_iso_weeks(names: pd.Series) -> pd.Series:
    mondays = pd.to_datetime(names + " 1", format="%GW%V %u", errors="coerce")
    # pandas reads week 53 of a year that has 52 as the next year's first.
    return mondays.where(mondays.dt.strftime("%G") == names.str[:4])


def _parse_date_ranges(names: pd.Series) -> pd.Series:
    # `pd.Period` would read the year of the second date as a time of day.
    return pd.to_datetime(names.str.partition("/")[0], format="%Y%m%d", errors="coerce")


def _parse_fractional_years(names: pd.Series) -> pd.Series | None:
    """Return None unless all `names` are the starts of months, and some are not whole years."""
    if not names.str.fullmatch(_FRACTIONAL_YEAR).all():
        return None
    months = 12 * (names.str.replace(",", ".").astype(float) - 1970)
    if ((months - months.round()).abs() > _MONTH_TOLERANCE).any() or not (months % 12).any():
        return None
    periods = pd.PeriodIndex.from_ordinals(months.round().astype(int), freq="M")
    return pd.Series(periods.start_time.tz_localize("UTC"), names.index)


_PARSERS_BY_PATTERN = {
    r"\d{4}-?Q[1-4]|(?:Q[1-4]|[1-4]Q)-?\d{4}": _parse_quarters,
    r"\d{4}-?M\d\d?": _parse_months,
    r"\d{4}-?W\d\d?": _parse_iso_weeks,
    r"\d{4}-\d\d-\d\d/\d{4}-\d\d-\d\d": _parse_date_ranges,
}
