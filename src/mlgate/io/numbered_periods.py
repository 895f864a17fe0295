"""Parsing dates that are encoded as integers, such as 202401.

If they were treated as step numbers, 202401 would be 89 steps after 202312.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_YEAR = r"(19|20)\d\d"
_MONTH = r"(0[1-9]|1[0-2])"
_DAY = r"[0-3]\d"
_DATE_FORMATS_BY_PATTERN = {
    f"{_YEAR}{_MONTH}": "%Y%m",
    f"{_YEAR}{_MONTH}{_DAY}": "%Y%m%d",
    rf"{_YEAR}{_MONTH}{_DAY}[0-2]\d": "%Y%m%d%H",
    rf"{_YEAR}{_MONTH}{_DAY}[0-2]\d[0-5]\d": "%Y%m%d%H%M",
    rf"{_YEAR}[0-3]\d\d": "%Y%j",
}
WEEK_PATTERN = rf"^({_YEAR})-?[Ww](\d\d)$"


def parse_numbered_periods(
    numbers: pa.ChunkedArray, *, are_weeks: bool = False
) -> pa.ChunkedArray | None:
    """Return the start of the month, day, hour, week or quarter that each of `numbers` encodes.

    Return None if they do not all match one format. Set `are_weeks` if they are known to be weeks,
    because 202401 is otherwise parsed as a month.

    >>> parse_numbered_periods(pa.chunked_array([[202152, 202201]])).cast(pa.date32()).to_pylist()
    [datetime.date(2021, 12, 27), datetime.date(2022, 1, 3)]
    """
    distinct_numbers = pc.unique(numbers).drop_null()
    dates = _parse_periods(distinct_numbers.to_pandas(), are_weeks=are_weeks)
    if dates is None:
        return None
    return pa.chunked_array(pa.array(dates).take(pc.index_in(numbers, distinct_numbers)))


def _parse_periods(numbers: pd.Series, *, are_weeks: bool) -> pd.Series | None:
    if numbers.empty or numbers.min() < 19_000:
        return None
    text = numbers.astype(str)
    for pattern, date_format in _DATE_FORMATS_BY_PATTERN.items():
        if text.str.fullmatch(pattern).all() and not are_weeks:
            dates = pd.to_datetime(text, format=date_format, errors="coerce")
            return None if dates.isna().any() else dates
    if text.str.fullmatch(rf"{_YEAR}([0-4]\d|5[0-3])").all():
        return _compute_week_starts(numbers // 100, numbers % 100)
    if text.str.fullmatch(f"{_YEAR}[1-4]").all():  # The last digit is a quarter.
        return pd.to_datetime({"year": numbers // 10, "month": numbers % 10 * 3 - 2, "day": 1})
    return None


def _compute_week_starts(year: pd.Series, week: pd.Series) -> pd.Series:
    """Return the Monday of each `year` and `week`.

    Week numbering conventions vary, so a year has a week 53 only if the data contains it.
    """
    years = np.arange(year.min(), year.max() + 1)
    week_counts = 52 + np.isin(years, year[week == 53])
    week_offsets = (np.cumsum(week_counts) - week_counts)[year - year.min()]
    first_monday = pd.Timestamp.fromisocalendar(year.min(), 1, 1)
    return first_monday + pd.to_timedelta(7 * (week_offsets + week - 1), "D")
