"""Time zones: named zones, and zones inferred from the UTC offsets in timestamp strings.

An instant is an int64 count of nanoseconds since the Unix epoch, in UTC. A local time has the same
unit, and is an instant plus its UTC offset.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta, timezone
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlgate.core.arrays import IntArray
from mlgate.io.columns import get_value_type, is_string_type, normalize_column
from mlgate.io.timestamps import normalize_utc_offsets, to_timestamps

_TRAILING_OFFSET = r"(?i)(:\d\d(?:[.,]\d+)?(?:\s*[ap]m)?)\s*(?:Z|[+-]\d\d(?::?\d\d)?)$"
_DAY = 86_400 * 10**9
_EPOCH = datetime.fromisoformat("1970-01-01T00:00Z")
_MAX_NANOSECONDS = 9 * 10**18  # An offset can be added to this without overflowing an int64.


@dataclass(frozen=True)
class TimeZone:
    """A named time zone. In its methods, `times` are instants with shape (n,)."""

    name: str

    def get_utc_offsets(self, times: IntArray) -> IntArray:
        """Return local time minus UTC at each of `times`, in nanoseconds."""
        return (
            pd.DatetimeIndex(times, tz="UTC").tz_convert(self.name).tz_localize(None).asi8 - times
        )

    def to_local_time(self, times: IntArray) -> pd.DatetimeIndex:
        """Convert `times` to naive local timestamps."""
        return pd.DatetimeIndex(times + self.get_utc_offsets(times))

    def find_instants(self, local_time: int) -> list[int]:
        """Return the instants that `local_time` may denote.

        There are two if a daylight saving transition repeats or skips that time.
        """
        nearby_offsets = np.unique(self.get_utc_offsets(local_time + np.array([-_DAY, 0, _DAY])))
        is_valid = self.get_utc_offsets(local_time - nearby_offsets) == nearby_offsets
        offsets = nearby_offsets[is_valid] if is_valid.any() else nearby_offsets
        return (local_time - offsets).tolist()

    def format_times(self, times: IntArray) -> list[str]:
        """Format `times` in ISO 8601, as local time with the UTC offset."""
        offsets = self.get_utc_offsets(times)
        local_times = times + offsets
        if (times % 10**9).any():  # pandas writes fractional digits only where a time has them.
            strings = [timestamp.isoformat() for timestamp in pd.DatetimeIndex(local_times)]
        else:
            strings = np.datetime_as_string(local_times.view("datetime64[ns]"), "s").tolist()
        return [
            text + _format_offset(offset)
            for text, offset in zip(strings, offsets.tolist(), strict=True)
        ]


UTC = TimeZone("UTC")
MIXED_OFFSETS = TimeZone("Etc/UTC")
"""The zone of a table that has different offsets at one instant, and so no common local time."""


@dataclass(frozen=True)
class InferredTimeZone(TimeZone):
    """A zone defined by the offsets in strings such as `00:00+11:00`, which name no zone."""

    transition_times: IntArray = field(compare=False)
    """The instants at which the offset changes, in ascending order."""
    offsets: IntArray = field(compare=False)
    """The UTC offset that applies from each of `transition_times`."""

    def get_utc_offsets(self, times: IntArray) -> IntArray:
        return self.offsets[(np.searchsorted(self.transition_times, times, "right") - 1).clip(0)]


def detect_time_zone(
    dtype: pa.DataType, read_values: Callable[[], pa.ChunkedArray], column_label: str
) -> TimeZone | None:
    """Return the zone of a timestamp column of type `dtype`, or None if it is naive.

    `read_values` is called only for a string column. `column_label` identifies it in errors.
    """
    if not is_string_type(get_value_type(dtype)):
        return TimeZone(dtype.tz) if getattr(dtype, "tz", None) else None
    distinct_values = pc.unique(normalize_column(read_values())).drop_null()
    text = pa.chunked_array([normalize_utc_offsets(distinct_values)])
    if not pc.any(pc.match_substring_regex(text, _TRAILING_OFFSET)).as_py():
        return None

    def parse_nanoseconds(strings: pa.ChunkedArray) -> IntArray:
        return to_timestamps(strings, column_label).cast(pa.int64()).to_numpy()

    instants = parse_nanoseconds(text)
    local_times = parse_nanoseconds(pc.replace_substring_regex(text, _TRAILING_OFFSET, r"\1"))
    instants, offsets = np.unique([instants, local_times - instants], axis=1)
    if (np.diff(instants) == 0).any():
        return MIXED_OFFSETS
    if not offsets.any():
        return UTC
    is_transition = np.r_[True, np.diff(offsets) != 0]
    name = " and ".join(str(_create_fixed_zone(offset)) for offset in pd.unique(offsets).tolist())
    return InferredTimeZone(name, instants[is_transition], offsets[is_transition])


def resolve_local_time(timestamp: datetime, zones: Iterable[TimeZone]) -> list[int]:
    """Return the sorted instants that `timestamp` may denote in any of `zones`.

    A timezone-aware `timestamp` denotes exactly one instant.
    """
    elapsed = timestamp.replace(tzinfo=timestamp.tzinfo or _EPOCH.tzinfo) - _EPOCH
    nanoseconds = elapsed // datetime.resolution * 1000
    nanoseconds = min(max(nanoseconds, -_MAX_NANOSECONDS), _MAX_NANOSECONDS)
    if timestamp.tzinfo:
        return [nanoseconds]
    return sorted({instant for zone in zones for instant in zone.find_instants(nanoseconds)})


@cache
def _format_offset(offset: int) -> str:
    """Format `offset`, in nanoseconds, as an ISO 8601 suffix such as `+11:00`."""
    return time(tzinfo=_create_fixed_zone(offset)).isoformat().removeprefix("00:00:00")


def _create_fixed_zone(offset: int) -> timezone:
    return timezone(timedelta(microseconds=offset // 1000))
