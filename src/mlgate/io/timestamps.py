"""Converting temporal and string columns to timestamps. Naive values are UTC, as in Feast."""

import re
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlgate.core.errors import GateError, wrap_errors
from mlgate.io.columns import is_string_type, normalize_column
from mlgate.io.periods import parse_period_starts

UTC_NS = pa.timestamp("ns", "UTC")
_FORMAT_REMEDY = "Write timestamps like 2024-03-18 06:00."
_NUMBER = r"(?!\d{8}$)[\d.,]+"  # Eight digits are a date, as in 20240318.
_YEAR_LAST_DATE = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
_YEAR_FIRST_DATE = r"^\d{4}[./-]\d"
_OFFSET = r":\d.*(?:Z|[+-]\d\d)"
_PREFIXED_OFFSET = r"(?i)\s*(?:GMT|UTC)\s*([+-])(\d\d?):?(\d\d)?(?:\s*\(.*\))?\s*$"
_ZONE_ABBREVIATION = r":\d\d(?:[.,]\d+)?(?:\s*[AaPp][Mm])?\s+(?!(?:UTC|GMT|Z|AM|PM)\b)[A-Z]{2,5}\b"
_MONTH_NAME = r"(?i)(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"


def to_timestamps(column: pa.ChunkedArray, column_label: str) -> pa.ChunkedArray:
    """Convert `column` to UTC nanoseconds. `column_label` identifies it in error messages."""
    column = normalize_column(column)
    with wrap_errors(f"{column_label} cannot be read as timestamps", _FORMAT_REMEDY):
        if is_string_type(column.type):
            distinct_values = pc.unique(column).drop_null()
            times = pa.array(
                _parse_timestamps(normalize_utc_offsets(distinct_values).to_pandas(), column_label),
                UTC_NS,
            )
            return pa.chunked_array(times.take(pc.index_in(column, distinct_values)))
        if getattr(column.type, "extension_name", None) == "pandas.period":
            column = pa.chunked_array([pa.array(column.to_pandas().dt.start_time)])
        if pa.types.is_date(column.type) or pa.types.is_null(column.type):
            column = column.cast(pa.timestamp("s"))
        if not pa.types.is_timestamp(column.type):
            raise GateError(
                f"{column_label} holds {column.type} values, not timestamps. {_FORMAT_REMEDY}"
            )
        return column.cast(UTC_NS)


def normalize_utc_offsets(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Rewrite offsets such as `GMT+0100 (Central European Time)` in `text` as `+01:00`.

    pandas would invert the sign of an offset that follows `GMT` or `UTC`.

    >>> normalize_utc_offsets(pa.array(["12:00 GMT+0100 (CET)", "12:00 UTC-5"])).to_pylist()
    ['12:00+01:00', '12:00-05:00']
    """
    if not pc.any(pc.match_substring_regex(text, _PREFIXED_OFFSET)).as_py():
        return text

    def format_offset(match: re.Match[str]) -> str:
        sign, hours, minutes = match.groups()
        return f"{sign}{int(hours):02}:{minutes or '00'}"

    return pa.array([re.sub(_PREFIXED_OFFSET, format_offset, value) for value in text.to_pylist()])


def is_timestamp_column(column: pa.ChunkedArray) -> bool:
    """Return whether `column` converts to timestamps, and is temporal or has a non-null value.

    Names of periods do not count, because a quarter often accompanies a table's dates.
    """
    column = normalize_column(column)
    if is_string_type(column.type):
        distinct_values = pc.unique(column).drop_null().to_pandas()
        if parse_period_starts(distinct_values) is not None:
            return False
    with suppress(GateError):
        has_timestamps = to_timestamps(column, "").null_count < len(column)
        return has_timestamps or pa.types.is_temporal(column.type)
    return False


def _parse_timestamps(text: pd.Series, column_label: str) -> pd.Series:
    """Parse `text` as UTC timestamps. Raise `GateError` if a value is incomplete or ambiguous."""
    period_starts = parse_period_starts(text)
    if period_starts is not None:
        problem = "which is not a valid period in the form of the other values"
        remedy = "Correct it, or remove its row."
        _reject_values(text[period_starts.isna()], column_label, problem, remedy)
        return period_starts
    is_number = text.str.fullmatch(_NUMBER) & (text.str.count(r"\.") < 2)
    _reject_values(text[is_number], column_label, "a number and not a timestamp")
    has_offset = text.str.contains(_OFFSET)
    if 0 < has_offset.sum() < len(text):
        # pandas would apply the previous value's offset to a naive value.
        aware_times = _parse_timestamps(text[has_offset], column_label)
        naive_times = _parse_timestamps(text[~has_offset], column_label)
        return pd.concat([aware_times, naive_times]).sort_index()
    with suppress(ValueError):
        return pd.to_datetime(text, format="ISO8601", utc=True)
    return _parse_non_iso_timestamps(text, column_label)


def _parse_non_iso_timestamps(text: pd.Series, column_label: str) -> pd.Series:
    _reject_values(
        text[text.str.contains(_ZONE_ABBREVIATION)],
        column_label,
        "whose time zone abbreviation is ambiguous",
        remedy="Write its offset instead, as in 2024-03-18 06:00+01:00.",
    )
    _reject_values(
        text[text.str.contains(r"\d{4}-\d\d-\d\d[^/]*/")],
        column_label,
        "which is a range of times",
    )
    date_fields = text.str.extract(_YEAR_LAST_DATE).astype(float)
    first_field = date_fields[0]
    second_field = date_fields[1]
    year = date_fields[2]
    is_year_last = first_field.notna()

    # The parser would supply a default for a missing year or day, and reads `Jan-24` as a day.
    is_complete = text.str.contains(r"\d{4}") | (text.str.count(r"\d+") > 1)
    has_month_name = text.str.contains(_MONTH_NAME)
    is_unambiguous = text.str.contains(_YEAR_FIRST_DATE) | (has_month_name & is_complete)
    _reject_values(text[~is_year_last & ~is_unambiguous], column_label, "which is not a full date")

    if (year < 100).any() and year.nunique() > max(first_field.nunique(), second_field.nunique()):
        _reject_values(text[is_year_last], column_label, "whose year may come first")
    is_day_first = (first_field > 12).any()
    is_month_first = (second_field > 12).any()
    if is_day_first == is_month_first:
        _reject_values(
            text[is_year_last & (first_field != second_field)],
            column_label,
            "and its dates do not show whether the day or the month comes first",
        )
    parsed_subsets = (
        pd.to_datetime(text[is_year_last], format="mixed", dayfirst=is_day_first, utc=True),
        pd.to_datetime(text[~is_year_last], format="mixed", utc=True),
    )
    return pd.concat(parsed_subsets).sort_index()


def _reject_values(
    invalid_values: pd.Series, column_label: str, problem: str, remedy: str = _FORMAT_REMEDY
) -> None:
    """Raise a `GateError` that quotes the first of `invalid_values`, if there are any."""
    if len(invalid_values):
        raise GateError(f"{column_label} holds '{invalid_values.iloc[0]}', {problem}. {remedy}")
