"""Assigning rows to slices, by label columns, features and built-in keys."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from mlgate.aggregation.panel import Panel
from mlgate.aggregation.slice_aggregates import Slices
from mlgate.aggregation.slice_ranges import has_ranges, match_rows
from mlgate.config.rule_groups import SliceRule
from mlgate.core.arrays import IntArray
from mlgate.core.errors import GateError
from mlgate.core.grouping import encode_groups
from mlgate.data.calendar import Calendar
from mlgate.io.columns import join_as_text, normalize_unicode, to_groupable
from mlgate.io.time_zones import MIXED_OFFSETS

MAX_SLICES = 100_000
MAX_CELLS = 2_000_000  # Slices times time buckets, where a rule needs an interval for each slice.

_CALENDAR_KEYS = {
    "hour": lambda local_times: local_times.hour,
    "weekday": lambda local_times: local_times.day_name(),
    "day": lambda local_times: local_times.strftime("%Y-%m-%d"),
    "week": lambda local_times: local_times.strftime("%G-W%V"),
    "month": lambda local_times: local_times.strftime("%Y-%m"),
}
BUILT_IN_SLICE_KEYS = ("series", "horizon", "cutoff", *_CALENDAR_KEYS)

type FeatureLookup = Callable[[str, IntArray], pa.ChunkedArray | None]
"""Takes a name and panel indices of test rows. Returns that feature, or None if there is none."""


def slice_by_rules(
    rules: Sequence[SliceRule], keys: SliceKeys
) -> Iterator[tuple[int, SliceRule, Slices, frozenset[str]]]:
    """Yield each rule's index, the rule, its slices, and those of its `values` that match a row.

    The slices are computed once for all rules that have the same `by`, `values` and `together`.
    """
    indices_by_definition: dict[object, list[int]] = {}
    for index, rule in enumerate(rules):
        definition = (*rule.by, None, *(rule.values or ()), rule.together)
        indices_by_definition.setdefault(definition, []).append(index)
    for indices in indices_by_definition.values():
        slices, matched_values = _slice_by_rule(rules[indices[0]], keys)
        for index in indices:
            yield index, rules[index], slices, matched_values


def slice_by_built_in_key(key: str, keys: SliceKeys) -> Slices:
    """Return one slice for each value of `key`, which is one of `BUILT_IN_SLICE_KEYS`."""
    codes, names = pd.factorize(keys.get_built_in_values(key).cast(pa.string()).to_numpy())
    return Slices(codes, names)


def require_slice_limit(rule: SliceRule, *, slice_count: int = 0, cell_count: int = 0) -> None:
    """Raise `GateError` if `rule` has more than `MAX_SLICES` slices or `MAX_CELLS` cells."""
    if slice_count > MAX_SLICES or cell_count > MAX_CELLS:
        raise GateError(
            f"The rule by {', '.join(rule.by)} makes too many slices: the limit is {MAX_SLICES:,}, "
            f"and {MAX_CELLS:,} slices times timestamps with a confidence. Slice by a coarser "
            "key, or list the relevant values."
        )


def _slice_by_rule(rule: SliceRule, keys: SliceKeys) -> tuple[Slices, frozenset[str]]:
    """Return the slices of `rule`, and those of its `values` that match a row."""
    columns = [keys.get_values(key) for key in rule.by]
    values = list(dict.fromkeys(rule.values or ()))
    if has_ranges(values, columns):
        return _slice_by_ranges(rule, values, columns)
    group_codes, representative_rows = encode_groups(columns, len(keys.rows))
    if not values:
        require_slice_limit(rule, slice_count=len(representative_rows))
    group_names = join_as_text([column.take(representative_rows) for column in columns]).to_numpy()
    if not values:
        slice_codes, slice_names = pd.factorize(group_names)
        return Slices(slice_codes[group_codes], slice_names), frozenset()

    # String keys match exactly. For numbers and weekdays, `07` is 7 and `monday` is Monday.
    is_exact = rule.by != ["weekday"] and any(column.type == pa.string() for column in columns)
    normalize = partial(unicodedata.normalize, "NFC") if is_exact else _normalize_value
    index_by_value = {normalize(value): index for index, value in enumerate(values)}
    slice_codes = np.array(
        [index_by_value.get(normalize(name), -1) for name in group_names], np.int64
    )
    matched_values = frozenset(
        value for value in values if index_by_value[normalize(value)] in slice_codes
    )
    if rule.together:
        slice_codes = np.minimum(slice_codes, 0)
        values = [", ".join(values)]
    return Slices(slice_codes[group_codes], np.array(values, object)), matched_values


def _slice_by_ranges(
    rule: SliceRule, values: list[str], columns: list[pa.ChunkedArray]
) -> tuple[Slices, frozenset[str]]:
    codes = np.full(len(columns[0]), -1)
    matched_values = set()
    for index, value in enumerate(values):
        is_match = match_rows(value, columns)
        if rule.together:
            codes[is_match] = 0
        else:
            overlapping_index = codes[is_match].max(initial=-1)
            if overlapping_index >= 0:
                raise GateError(
                    f"The rule by {', '.join(rule.by)} has {values[overlapping_index]} and "
                    f"{value}, which overlap. Put them in separate rules."
                )
            codes[is_match] = index
        if is_match.any():
            matched_values.add(value)
    names = [", ".join(values)] if rule.together else values
    return Slices(codes, np.array(names, object)), frozenset(matched_values)


def _normalize_value(value: str) -> str:
    """Return `value` in lower case and, if it is an integer, without redundant zeros."""
    return re.sub(r"^(-?)0*(\d+)(?:\.0*)?$", r"\1\2", value.lower())


@dataclass(frozen=True)
class SliceKeys:
    """The keys that the test rows at the panel indices `rows` can be sliced by.

    `horizon`, `cutoff` and the columns that the methods return are aligned with `rows`.
    """

    panel: Panel
    rows: IntArray
    calendar: Calendar
    get_feature: Callable[[str], pa.ChunkedArray | None]
    horizon: IntArray
    cutoff: IntArray | None

    def get_values(self, key: str) -> pa.ChunkedArray:
        """Return the feature named `key`, or else the label column, or else the built-in key."""
        column = self.get_feature(key)
        if column is None:
            if key not in self.panel.table.column_names:
                return self.get_built_in_values(key)
            column = self.panel.get_column(key, self.rows)
        return normalize_unicode(to_groupable(column))

    def get_built_in_values(self, key: str) -> pa.ChunkedArray:
        """Return the values of `key`, which is one of `BUILT_IN_SLICE_KEYS`."""
        match key:
            case "series":
                return self.panel.names.take(self.panel.series[self.rows])
            case "horizon":
                return pa.chunked_array([self.horizon])
            case "cutoff":
                return self._format_cutoffs()
            case _:
                return self._get_calendar_values(key)

    def _get_calendar_values(self, key: str) -> pa.ChunkedArray:
        zone = self.calendar.zone
        if zone is None:
            raise GateError(
                f"Slicing by {key} needs timestamps. Name a column of them with --time."
            )
        if zone == MIXED_OFFSETS:
            raise GateError(
                f"Slicing by {key} needs one time zone, and the timestamps give the same instant "
                f"with different offsets. Set evaluation.timezone, or add a column called {key}."
            )
        codes, distinct_time_codes = pd.factorize(self.panel.time_codes[self.rows])
        local_times = zone.to_local_time(self.panel.times[distinct_time_codes])
        return pa.chunked_array([pa.array(_CALENDAR_KEYS[key](local_times)).take(codes)])

    def _format_cutoffs(self) -> pa.ChunkedArray:
        """Return the cutoffs as a user would write them: a date, or a date and a time."""
        if self.cutoff is None:
            raise GateError("Slicing by cutoff needs a backtest. Name its column with --cutoff.")
        codes, distinct_cutoffs = pd.factorize(self.cutoff)
        names = (
            re.sub(r"(T00:00:00)?[+-]\d\d:\d\d$", "", timestamp)
            for timestamp in self.calendar.format_times(*distinct_cutoffs)
        )
        return pa.chunked_array([pa.array(names, pa.string()).take(codes)])
