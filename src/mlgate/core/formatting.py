"""Formatting of numbers, times and progress for messages and reports."""

import math
from collections.abc import Callable

ProgressCallback = Callable[[str], None]
"""A callback that receives a short description of each step of a long job."""
RECORDED_ENVIRONMENT_PREFIX = "recorded: "
"""The prefix of the description of an environment that mlgate built."""
BUILD_STEP_PREFIX = "Building"
"""The prefix of the progress messages of steps that are known to be slow."""

_MAX_SIGNIFICANT_DIGITS = 12


def format_number(value: float | None, digits: int = 4) -> str:
    """Format `value` with `digits` significant digits, or as an integer if it has more.

    >>> format_number(3.835867), format_number(1234567.8), format_number(5.0), format_number(None)
    ('3.836', '1,234,568', '5', '-')
    """
    if value is None or math.isnan(value):
        return "-"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"  # Adding 0.0 converts -0.0 to 0.0.


def format_percent(value: float | None, digits: int = 3) -> str:
    """Format the fraction `value` as a percentage with `digits` significant digits."""
    if value is None or math.isnan(value):
        return "-"
    return f"{format_number(value * 100, digits)}%"


def format_change(value: float | None) -> str:
    """Format the relative change `value` as a signed percentage."""
    sign = "+" if value is not None and value > 0 else ""
    return sign + format_percent(value)


def format_quantity(value: float | None, as_percent: bool) -> str:
    """Format `value` as a percentage if `as_percent` is true, and as a number otherwise."""
    return format_percent(value) if as_percent else format_number(value)


def format_distinctly(value: float, limit: float, as_percent: bool) -> tuple[str, str]:
    """Format `value` and `limit` with enough significant digits to distinguish them.

    >>> format_distinctly(5.00001, 5.0, False)
    ('5.00001', '5')
    """
    formatter = format_percent if as_percent else format_number
    min_digits = 3 if as_percent else 4
    distinguishing_digits = (
        digits
        for digits in range(min_digits, _MAX_SIGNIFICANT_DIGITS + 1)
        if formatter(value, digits) != formatter(limit, digits)
    )
    digits = next(distinguishing_digits, min_digits)
    return formatter(value, digits), formatter(limit, max(digits, 6))


def format_count(count: int, noun: str) -> str:
    """Format `count` followed by the singular or plural of `noun`.

    >>> format_count(1, "row"), format_count(1200, "row"), format_count(2, "series")
    ('1 row', '1,200 rows', '2 series')
    """
    suffix = "" if count == 1 or noun.endswith("s") else "s"
    return f"{count:,} {noun}{suffix}"


def format_duration(seconds: float) -> str:
    """Format `seconds` in the largest of days, hours and minutes of which it has at least two.

    >>> format_duration(7 * 86400), format_duration(86400), format_duration(60)
    ('7 days', '24 hours', '1 minute')
    """
    for unit, unit_seconds in (("day", 86400), ("hour", 3600)):
        if seconds >= 2 * unit_seconds:
            return format_count(round(seconds / unit_seconds), unit)
    return format_count(round(seconds / 60), "minute")


def format_short_time(iso_time: str) -> str:
    """Truncate the ISO 8601 string `iso_time` to minutes, or to its date if it is midnight.

    >>> format_short_time("2024-03-18T06:00:00+00:00")
    '2024-03-18 06:00'
    >>> format_short_time("2024-03-18T00:00:00+00:00")
    '2024-03-18'
    """
    return iso_time[:16].replace("T", " ").removesuffix(" 00:00")
