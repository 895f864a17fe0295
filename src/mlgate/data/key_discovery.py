"""Finding the columns that distinguish rows with the same series and time, and their roles.

A column is a missing key if its values recur from one time to the next, and yet collide within a
group of repeated rows far less often than they would by chance. A row id does not recur, and a
measurement collides as often as chance predicts.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlgate.core.arrays import BoolArray, FloatArray, IntArray
from mlgate.core.errors import GateError
from mlgate.core.grouping import compute_dense_rank
from mlgate.data.calendar import DAY
from mlgate.io.columns import normalize_column, normalize_column_name
from mlgate.io.numbers import DecimalMark, to_numbers
from mlgate.io.quantile_levels import to_quantile_levels
from mlgate.io.timestamps import to_timestamps

_MAX_CANDIDATE_COUNT = 8  # Combinations are formed from this many columns.
_MAX_COMBINATION_SIZE = 3
_MAX_COLLISION_RATIO = 0.05  # Observed over expected. It allows for a few true duplicates.
_MIN_EXPECTED_COLLISIONS = 6  # For each column. By chance, none has a probability of e^-6.
_MIN_RECURRENCE = 0.1  # The fraction of the groups that a typical value occurs in.
_MIN_AGREEMENT = 0.95
_MIN_AGREEING_GROUPS = 3  # Fewer may have equal actuals by chance.
_MIN_MONOTONIC_FRACTION = 0.8
_MIN_SERIES_DENSITY = 0.9
_MAX_REVISION_COUNT = 10

_REVISION_NAME = "revisions?|revised_(at|on|date)|vintage|as_?of|snapshot|restatement"
# These words have other meanings too, as in app_version, or rev for revenue.
_AMBIGUOUS_REVISION_NAME = "^(data_|label_)?(rev|version|release|published)(_(at|date|id|number))?$"
_QUANTILE_NAME = "q|quantiles?|percentiles?|tau"
_HORIZON_NAME = "h|horizon|lead|steps?|ahead|fold|window"
_CUTOFF_NAME = "cutoff|origin|issued"
_ROW_NUMBER_NAME = "line|row|seq|sequence|index|position"


class KeyRole(Enum):
    """What the values of a missing key are."""

    SERIES = auto()
    REVISION = auto()
    MODEL = auto()
    QUANTILE = auto()
    CUTOFF = auto()
    HORIZON = auto()
    TIME = auto()


@dataclass(frozen=True)
class RepeatSample:
    """All rows of a range of times in which some rows repeat. Arrays have shape (rows,)."""

    groups: IntArray
    """Dense codes, which are equal for the rows that repeat each other."""
    series: IntArray
    times: IntArray
    actual: FloatArray
    forecast: FloatArray | None
    """None for a label table."""
    other_columns: Mapping[str, pa.ChunkedArray]
    """The columns that have no role yet."""
    decimal_mark: DecimalMark


@dataclass(frozen=True)
class MissingKey:
    """A column that distinguishes repeated rows."""

    name: str
    role: KeyRole
    is_ordered: bool
    """Whether it holds numbers or times, and not text."""


def find_missing_keys(sample: RepeatSample) -> list[MissingKey]:
    """Return the fewest columns that together distinguish the repeated rows, if there are any."""
    pair_count = _count_pairs(sample.groups)
    if not pair_count:
        return []
    candidates = [
        candidate
        for name, column in sample.other_columns.items()
        for candidate in [_Candidate.parse(name, column, sample)]
        if _count_pairs(_combine_codes(sample.groups, candidate.codes)) < pair_count
        and _may_be_key(candidate, sample)
    ]
    candidates.sort(key=lambda candidate: candidate.rank)
    for columns in _generate_combinations(candidates):
        if not _are_distinguishing(columns, sample):
            continue
        roles = [_infer_role(column, columns, sample) for column in columns]
        if None not in roles:
            return [
                MissingKey(column.name, role, column.is_ordered)
                for column, role in zip(columns, roles, strict=True)
                if role
            ]
    return []


@dataclass(frozen=True)
class _Candidate:
    """A column that may be a missing key. Arrays have shape (rows,), and NaN for null."""

    name: str
    codes: IntArray
    is_valid: BoolArray
    numbers: FloatArray | None
    lags: FloatArray | None
    """If it holds times, each minus the time of its row, in nanoseconds."""
    levels: FloatArray | None
    """Its values as quantile levels, if they can be."""

    @classmethod
    def parse(cls, name: str, column: pa.ChunkedArray, sample: RepeatSample) -> _Candidate:
        """Encode `column`, and parse its distinct values, which are strings in a CSV file."""
        column = normalize_column(column)
        encoded = pc.dictionary_encode(column, null_encoding="encode").combine_chunks()
        codes = encoded.indices.to_numpy().astype(np.int64)
        values = pa.chunked_array([encoded.dictionary])
        numbers = None
        lags = None
        levels = None
        with suppress(GateError):
            numbers = to_numbers(values, name, sample.decimal_mark).to_numpy()[codes]
        if sample.forecast is not None:
            with suppress(GateError):
                levels = to_quantile_levels(values, name, sample.decimal_mark)[codes]
        if numbers is None:
            with suppress(GateError):
                times = to_timestamps(values, name).cast(pa.int64()).to_numpy()
                lags = times[codes].astype(float) - sample.times
        if lags is not None:  # A revision or a cutoff recurs as a distance from the row's time.
            lag_codes, distinct_lags = pd.factorize(lags, use_na_sentinel=False)
            codes = lag_codes if len(distinct_lags) < len(values) else codes
        return cls(name, codes, column.is_valid().to_numpy(), numbers, lags, levels)

    def has_name(self, pattern: str) -> bool:
        """Return whether a word of the column's name matches the regular expression `pattern`."""
        name = normalize_column_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self.name))
        return bool(re.search(f"(^|_)({pattern})($|_)", name))

    @property
    def is_ordered(self) -> bool:
        return self.numbers is not None or self.lags is not None

    @property
    def is_fractional(self) -> bool:
        return self.numbers is not None and bool(
            (self.numbers != self.numbers.round())[np.isfinite(self.numbers)].any()
        )

    @cached_property
    def is_named_revision(self) -> bool:
        if not self.has_name(_AMBIGUOUS_REVISION_NAME):
            return self.has_name(_REVISION_NAME)
        if self.lags is not None:
            return not (self.lags < 0).any()
        return bool(self.codes.max() < _MAX_REVISION_COUNT)

    @property
    def rank(self) -> tuple[bool, bool, bool, int]:
        """The sort key. Of equivalent columns, such as a name and a size, the first is reported."""
        return (
            not self.is_named_revision,
            self.lags is None,
            self.numbers is not None,
            int(self.codes.max()),
        )


def _generate_combinations(candidates: Sequence[_Candidate]) -> Iterator[Sequence[_Candidate]]:
    yield from combinations(candidates, 1)
    for size in range(2, _MAX_COMBINATION_SIZE + 1):
        yield from combinations(candidates[:_MAX_CANDIDATE_COUNT], size)


def _may_be_key(candidate: _Candidate, sample: RepeatSample) -> bool:
    """Return false for a row id, a continuous measurement, and a row number within each group."""
    if candidate.is_named_revision:
        return True
    if candidate.is_fractional and candidate.levels is None:
        return False
    collisions = _Collisions.count(candidate.codes, sample.groups, sample.series)
    return collisions.recurrence >= _MIN_RECURRENCE and not _is_row_number(candidate, sample)


def _is_row_number(candidate: _Candidate, sample: RepeatSample) -> bool:
    """Return whether `candidate` counts the rows of each group, as the line of an order does.

    Series that are numbered from 1 do too, but each of them has a row at nearly every time.
    """
    if candidate.numbers is None:
        return False
    rows = pd.DataFrame(
        {"series": sample.series, "time": sample.times, "number": candidate.numbers}
    )
    numbers = rows.groupby(sample.groups)["number"].agg(["min", "max", "size"])
    is_consecutive = numbers["max"] - numbers["min"] + 1 == numbers["size"]
    if numbers["min"].nunique() > 1 or not is_consecutive.all():
        return False
    rows["step"] = rows.groupby("series")["time"].rank("dense")
    steps = rows.groupby(["series", "number"])["step"].agg(["min", "max"])
    density = len(rows) / (steps["max"] - steps["min"] + 1).sum()
    return bool(density < _MIN_SERIES_DENSITY) or candidate.has_name(_ROW_NUMBER_NAME)


@dataclass(frozen=True)
class _Collisions:
    """The number of pairs of rows that have both the same group and the same value."""

    observed: int
    expected: float
    """The number if values were drawn independently, overall or within each series."""
    recurrence: float
    """The approximate fraction of the groups that a typical value occurs in."""

    @classmethod
    def count(cls, codes: IntArray, groups: IntArray, series: IntArray) -> _Collisions:
        """Count the collisions of `codes` among the rows whose group has several."""
        group_sizes = np.bincount(groups)[groups]
        is_repeated = group_sizes > 1
        codes = codes[is_repeated]
        series = series[is_repeated]
        group_sizes = group_sizes[is_repeated]
        if not len(codes):
            return cls(0, 0.0, 0.0)

        def estimate_match_probability(strata: IntArray) -> FloatArray:
            """Return the chance that another row of each row's stratum has the same value."""
            cells = _combine_codes(strata, codes)
            return (np.bincount(cells)[cells] - 1) / (np.bincount(strata)[strata] - 1)

        probability = max(
            map(estimate_match_probability, (series, np.zeros_like(series))), key=np.sum
        )
        return cls(
            observed=_count_pairs(_combine_codes(groups[is_repeated], codes)),
            expected=float((probability * (group_sizes - 1)).sum() / 2),
            recurrence=float((probability * group_sizes).mean()),
        )

    @property
    def are_rare(self) -> bool:
        return self.observed <= _MAX_COLLISION_RATIO * self.expected


def _are_distinguishing(columns: Sequence[_Candidate], sample: RepeatSample) -> bool:
    """Return whether `columns` together distinguish the repeated rows, and not by chance.

    A column that is named like a revision need not recur, since its time may be that of a write.
    """
    revision_codes = [column.codes for column in columns if column.is_named_revision]
    others = [column for column in columns if not column.is_named_revision]
    if not others:
        codes = _combine_codes(*revision_codes)
        return _Collisions.count(codes, sample.groups, sample.series).are_rare
    groups = _combine_codes(sample.groups, *revision_codes)
    codes = _combine_codes(*(column.codes for column in others))
    collisions = _Collisions.count(codes, groups, sample.series)
    if not collisions.are_rare or collisions.recurrence < _MIN_RECURRENCE:
        return False
    if collisions.expected >= _MIN_EXPECTED_COLLISIONS * len(others):
        return True
    # A small table needs other evidence: competing forecasts of one actual, or a full grid.
    if len(others) == 1 and _are_competing_forecasts(groups, sample, _MIN_AGREEING_GROUPS):
        return True
    group_sizes = np.bincount(groups)[groups]
    is_repeated = group_sizes > 1
    is_full_grid = (group_sizes[is_repeated] == len(np.unique(codes[is_repeated]))).all()
    is_valid = np.logical_and.reduce([column.is_valid for column in others])
    return bool(is_full_grid and 2 * is_repeated.sum() >= is_valid.sum())


def _infer_role(
    column: _Candidate, columns: Sequence[_Candidate], sample: RepeatSample
) -> KeyRole | None:
    """Return the role of `column`, which is one of `columns`, or None if it is a measurement."""
    other_codes = (other.codes for other in columns if other is not column)
    groups = _combine_codes(sample.groups, *other_codes)
    lags = None if column.lags is None else column.lags[column.is_valid]
    if _are_competing_forecasts(groups, sample):
        if _is_quantile_level(column, groups, sample):
            return KeyRole.QUANTILE
        if (lags is not None and (lags < 0).all()) or column.has_name(_CUTOFF_NAME):
            return KeyRole.CUTOFF
        if column.has_name(_HORIZON_NAME):
            return KeyRole.HORIZON
        is_revision = column.is_named_revision and not column.has_name("version")
        return (
            KeyRole.REVISION
            if lags is not None or (is_revision and column.is_ordered)
            else KeyRole.MODEL
        )
    if column.is_named_revision:
        return KeyRole.REVISION
    if lags is not None and (lags >= 0).all():
        return KeyRole.TIME if (lags < DAY).all() else KeyRole.REVISION
    return None if column.is_fractional else KeyRole.SERIES


def _are_competing_forecasts(
    groups: IntArray, sample: RepeatSample, min_group_count: int = 1
) -> bool:
    """Return whether the rows of a group have the same actual, and not the same forecast."""
    if sample.forecast is None:
        return False
    forecasts = pd.Series(sample.forecast).groupby(groups)
    actuals = pd.Series(sample.actual).groupby(groups).agg(["min", "max", "count"])
    # Different intermittent series are often all zero at one time.
    actuals = actuals[(actuals["count"] > 1) & actuals[["min", "max"]].any(axis=1)]
    agreement_count = (actuals["min"] == actuals["max"]).sum()
    has_same_actual = agreement_count >= max(_MIN_AGREEMENT * len(actuals), min_group_count)
    return bool(has_same_actual and (forecasts.min() < forecasts.max()).any())


def _is_quantile_level(column: _Candidate, groups: IntArray, sample: RepeatSample) -> bool:
    """Return whether `column` is named as a level, or holds levels that the forecasts rise with."""
    if column.levels is None:
        return False
    if column.has_name(_QUANTILE_NAME):
        return True
    rows = pd.DataFrame({"group": groups, "level": column.levels, "forecast": sample.forecast})
    changes = rows.dropna().sort_values("level").groupby("group")["forecast"].diff().dropna()
    # Small integers are more likely to number models than to be percentages.
    is_numbering = not column.is_fractional and np.nanmax(column.levels) < 0.5
    return not is_numbering and bool((changes >= 0).mean() >= _MIN_MONOTONIC_FRACTION)


def _combine_codes(first: IntArray, *others: IntArray) -> IntArray:
    """Return a code for each combination of the non-negative codes."""
    for codes in others:
        first, _ = compute_dense_rank(first * (codes.max() + 1) + codes)
    return first


def _count_pairs(codes: IntArray) -> int:
    """Return the number of pairs of rows that have the same code."""
    counts = np.bincount(codes)
    return int((counts * (counts - 1)).sum() // 2)
