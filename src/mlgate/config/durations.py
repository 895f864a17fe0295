"""Durations as settings write them, such as `28d`."""

import re
import string
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

DURATION_PATTERN = r"([1-9]\d{0,3}) ?([hdwqyHDWQY]|[mM][oO])"
_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}
_MONTH_COUNTS = {"mo": 1, "q": 3, "y": 12}
_MEAN_MONTH = timedelta(days=365.2425 / 12)


@dataclass(frozen=True)
class Months:
    """A number of calendar months, whose length depends on where they end."""

    count: int


type TimeSpan = timedelta | Months


def normalize_duration(value: Any) -> str:
    """Return `value` in lower case and without a space. Raise `ValueError` if it is no duration."""
    match = re.fullmatch(DURATION_PATTERN, str(value))
    if not match:
        raise ValueError(
            f"cannot be {value}. Write whole hours, days, weeks, months, quarters or years: 48h, "
            "28d, 4w, 6mo, 2q or 1y"
        )
    count, unit = match.groups()
    return count + unit.lower()


def parse_duration(duration: str) -> TimeSpan:
    """Convert a result of `normalize_duration`."""
    unit = duration.lstrip(string.digits)
    count = int(duration.removesuffix(unit))
    return count * _UNITS[unit] if unit in _UNITS else Months(count * _MONTH_COUNTS[unit])


def to_nanoseconds(span: TimeSpan) -> int:
    """Return the length of `span`, with months of the mean length."""
    length = span.count * _MEAN_MONTH if isinstance(span, Months) else span
    return length // timedelta(microseconds=1) * 1000


Duration = Annotated[
    str,
    BeforeValidator(normalize_duration),
    WithJsonSchema({"type": "string", "pattern": f"^{DURATION_PATTERN}$"}),
]
