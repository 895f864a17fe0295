"""Summing a batch's actuals and forecasts over groups of series, for `evaluation.aggregates`.

A group may span batches, so these sums are merged first, and `level_scores` then scores them.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pandas as pd
import pyarrow as pa

from mlgate.aggregation.cell_sums import CellSums
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.forecast_pairs import ForecastPairs
from mlgate.aggregation.merging import Mergeable
from mlgate.aggregation.panel import Panel
from mlgate.aggregation.slice_aggregates import ScoredRows
from mlgate.aggregation.slicing import FeatureLookup
from mlgate.core.arrays import BoolArray, FloatArray, IntArray, NameArray
from mlgate.core.errors import GateError
from mlgate.core.forecasts import Forecast
from mlgate.core.grouping import Groups, compute_dense_rank, encode_groups
from mlgate.core.roles import Forecaster, Role
from mlgate.io.columns import join_as_text, normalize_spelling, normalize_unicode, to_groupable

MAX_CELLS = 20_000_000
TIME_AXIS = 1

type GroupKeys = tuple[str, ...]
"""The `by` of a level. Levels that differ only in their period share their sums."""


class Summed(Enum):
    """The values of `GroupSums`, apart from each model's forecast, which is under its `Role`."""

    ACTUAL = auto()
    ROWS = auto()
    """The number of rows that have a label."""
    WEIGHT = auto()
    # The champion may lack some rows, so these three cover only the rows that it forecast.
    CHAMPION_ROWS = auto()
    ACTUAL_ON_CHAMPION_ROWS = auto()
    CANDIDATE_ON_CHAMPION_ROWS = auto()


@dataclass(frozen=True)
class GroupSums(Mergeable):
    """The sums of one grouping. Both tables have the same groups and times."""

    history: CellSums
    """By group and time, over all rows. A missing label counts as its series' previous one."""
    test: CellSums
    """By group, time and origin, over the scored rows.

    The origin is a backtest's cutoff, the lead of a multi-step forecast, or else 0.
    """
    moving_batch_count: int
    """The batches in which a feature moves a series between groups, which then have no history."""


def sum_groups(
    panel: Panel,
    pairs: ForecastPairs,
    rows: ScoredRows,
    forecasts: Mapping[Forecaster, Forecast],
    spec: EvaluationSpec,
    get_feature: FeatureLookup,
) -> dict[GroupKeys, GroupSums]:
    """Return the sums of each grouping in `spec.levels`. `forecasts` are aligned with `pairs`."""
    if not spec.levels:
        return {}
    times, step_codes = spec.split.calendar.group_by_step(panel.times)
    time_codes = (
        panel.time_codes if len(times) == len(panel.times) else step_codes[panel.time_codes]
    )
    has_label = ~np.isnan(panel.actual)
    actual = _fill_missing_labels(panel, has_label)
    if spec.has_row_cutoffs:  # Overlapping windows repeat a label, which must count once.
        labels = Groups(panel.series * len(panel.times) + panel.time_codes)
        actual = actual / labels.broadcast_to_rows(labels.count())
    history_values: dict[Hashable, FloatArray | BoolArray] = {
        Summed.ACTUAL: actual,
        Summed.ROWS: has_label,
    }
    origin_codes, origins = compute_dense_rank(_get_origins(pairs, spec))
    test_values = _list_test_values(rows, forecasts)

    sums_by_keys = {}
    for keys in dict.fromkeys(tuple(level.by) for level in spec.levels):
        codes, names, moving_count = _encode_groups(panel, pairs, keys, get_feature)
        known: BoolArray | slice = codes >= 0 if keys and codes.min() < 0 else slice(None)
        history = CellSums.collect(
            (names, times),
            (codes[known], time_codes[known]),
            {name: values[known] for name, values in history_values.items()},
        )
        test_codes = (codes[pairs.rows], time_codes[pairs.rows], origin_codes)
        test = CellSums.collect((names, times, origins), test_codes, test_values)
        sums_by_keys[keys] = GroupSums(history, test, moving_count)
    return sums_by_keys


def require_cell_limit(keys: GroupKeys, sums: GroupSums) -> None:
    """Raise `GateError` if the grouping by `keys` has more than `MAX_CELLS` sums."""
    if keys and max(len(sums.history.cells), len(sums.test.cells)) > MAX_CELLS:
        raise GateError(
            f"evaluation.aggregates by {', '.join(keys)} makes over {MAX_CELLS:,} sums, one for "
            "each group and timestamp. Sum by a coarser key, or shorten the table's history."
        )


def reject_misspelled_groups(keys: GroupKeys, sums: GroupSums) -> None:
    """Raise `GateError` if a group has few timestamps, and almost the name of one that has many.

    Its rows would be missing from the other group's sums.
    """
    names = sums.history.axes[0]
    spellings = pd.Series(normalize_spelling(pa.array(names, pa.string())))
    if spellings.is_unique:
        return
    time_counts = pd.Series(np.bincount(sums.history.codes[0], minlength=len(names)))
    longest_indices = time_counts.groupby(spellings).transform("idxmax").to_numpy()
    for index in np.flatnonzero(2 * time_counts < time_counts.to_numpy()[longest_indices]):
        raise GateError(
            f"evaluation.aggregates by {', '.join(keys)} has a group named both "
            f"'{names[longest_indices[index]]}' and '{names[index]}'. Use one name or, if they are "
            "two groups, rename one."
        )


def _get_origins(pairs: ForecastPairs, spec: EvaluationSpec) -> IntArray:
    if pairs.cutoff is not None:
        return pairs.cutoff
    if spec.policy.outputs.steps:
        return pairs.step - pairs.origin
    return np.zeros(len(pairs.rows), np.int64)


def _fill_missing_labels(panel: Panel, has_label: BoolArray) -> FloatArray:
    """Return the actuals, with each missing one replaced by its series' previous label, or by 0.

    A missing label would otherwise be a dip in the history, which makes baselines easy to beat.
    """
    if has_label.all():
        return panel.actual
    previous = np.maximum.accumulate(np.where(has_label, np.arange(len(has_label)), 0))
    is_available = has_label[previous] & (panel.series[previous] == panel.series)
    return np.where(is_available, panel.actual[previous], 0)


def _list_test_values(
    rows: ScoredRows, forecasts: Mapping[Forecaster, Forecast]
) -> dict[Hashable, FloatArray | BoolArray]:
    values: dict[Hashable, FloatArray | BoolArray] = {
        Summed.ACTUAL: rows.actual,
        Summed.ROWS: np.ones(len(rows.actual)),
    }
    if rows.weight is not None:
        values[Summed.WEIGHT] = rows.weight
    values |= {role: forecasts[role].point for role in Role if role in forecasts}
    if Role.CHAMPION in forecasts and Role.CANDIDATE in forecasts:
        is_covered = forecasts[Role.CHAMPION].is_covered
        values |= {
            Role.CHAMPION: np.where(is_covered, values[Role.CHAMPION], 0),
            Summed.CHAMPION_ROWS: is_covered,
            Summed.ACTUAL_ON_CHAMPION_ROWS: rows.actual * is_covered,
            Summed.CANDIDATE_ON_CHAMPION_ROWS: values[Role.CANDIDATE] * is_covered,
        }
    return values


def _encode_groups(
    panel: Panel, pairs: ForecastPairs, keys: GroupKeys, get_feature: FeatureLookup
) -> tuple[IntArray, NameArray, int]:
    """Return each panel row's group code, the groups' names, and 1 if a series moves, else 0.

    Only scored rows have features. Any other row takes those of its series' first scored row, and
    has the code -1 if there is none.
    """
    row_count = len(panel.series)
    if not keys:
        return np.broadcast_to(np.int64(0), row_count), np.array(["all"], object), 0
    if keys == ("series",) and "series" not in panel.table.column_names:
        codes, names = pd.factorize(panel.names.to_numpy())
        return codes[panel.series], names, 0
    features = {key: get_feature(key, pairs.input_rows) for key in keys}
    label_keys = {key for key in panel.table.column_names if features.get(key, key) is None}
    if label_keys == set(keys):  # The table's own order needs no copy of a column.
        codes, names = _name_groups([panel.table[key] for key in keys], len(panel.table))
        return codes[panel.order], names, 0

    pair_indices = _find_feature_pairs(panel, pairs)
    has_features = any(feature is not None for feature in features.values()) or not len(pairs.rows)
    rows = np.flatnonzero(pair_indices >= 0) if has_features else np.arange(row_count)
    columns = []
    for key, feature in features.items():
        if feature is not None:
            columns.append(feature.take(pair_indices[rows]))
        elif key in label_keys:
            columns.append(panel.get_column(key, rows))
        else:
            columns.append(panel.names.take(panel.series[rows]))
    codes = np.full(row_count, -1)
    codes[rows], names = _name_groups(columns, len(rows))
    is_moving = (np.diff(codes[pairs.rows]) != 0) & (np.diff(panel.series[pairs.rows]) == 0)
    return codes, names, int(is_moving.any() and has_features)


def _find_feature_pairs(panel: Panel, pairs: ForecastPairs) -> IntArray:
    """Return, for each panel row, its own pair, or else its series' first pair, or else -1."""
    indices = np.arange(len(pairs.rows))
    first_indices = np.full(len(panel.names), -1)
    first_indices[panel.series[pairs.rows][::-1]] = indices[::-1]
    pair_indices = first_indices[panel.series]
    pair_indices[pairs.rows] = indices
    return pair_indices


def _name_groups(columns: list[pa.ChunkedArray], row_count: int) -> tuple[IntArray, NameArray]:
    """Return the code of each row's values in `columns`, and the distinct names of the codes."""
    columns = list(map(to_groupable, columns))
    codes, representative_rows = encode_groups(columns, row_count)
    name_parts = [normalize_unicode(column.take(representative_rows)) for column in columns]
    name_codes, names = pd.factorize(join_as_text(name_parts).to_numpy())
    return name_codes[codes], names
