"""The sums of one level as a panel of their own, with a series for each group."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from mlgate.aggregation.cell_sums import CellSums
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.forecast_pairs import ForecastPairs
from mlgate.aggregation.group_sums import TIME_AXIS, GroupSums, Summed
from mlgate.aggregation.history import History
from mlgate.aggregation.panel import Panel
from mlgate.config.output_columns import OutputColumns
from mlgate.config.rule_groups import PeriodName
from mlgate.core.arrays import BoolArray, IntArray
from mlgate.data.calendar import Calendar
from mlgate.data.calendar_periods import CalendarPeriods

_STEPS = "steps"
_CHAMPION_STEPS = "champion steps"


@dataclass(frozen=True)
class LevelPanel:
    """A level's summed history, and its test sums. The masks have shape (test cells,)."""

    spec: EvaluationSpec
    """With a period, its times and steps are the periods' numbers."""
    panel: Panel
    history: History
    test: CellSums
    pairs: ForecastPairs
    """A pair for each test cell."""
    is_complete: BoolArray
    has_champion: BoolArray


def build_level_panel(
    sums: GroupSums, period_name: PeriodName | None, spec: EvaluationSpec
) -> LevelPanel:
    """Return the panel of `sums`, after summing each calendar period if there is `period_name`.

    A period is complete if the table covers it, and the group was scored at each of its times.
    """
    calendar = spec.split.calendar
    # Batches may represent one step by different times.
    step_times, codes = calendar.group_by_step(sums.history.axes[TIME_AXIS])
    history = sums.history.merge_axis(TIME_AXIS, step_times[codes])
    test = sums.test.merge_axis(TIME_AXIS, step_times[codes])
    times = history.axes[TIME_AXIS]
    has_champion = test.get_values(Summed.CHAMPION_ROWS) > 0
    periods = CalendarPeriods(calendar, period_name) if period_name else None
    level_spec = _create_level_spec(spec, periods)
    is_covered_time = np.ones(len(times), bool)
    if periods:
        numbers = periods.to_numbers(times)
        history = history.merge_axis(TIME_AXIS, numbers, {_STEPS: history.cells >= 0})
        counts: dict[Hashable, BoolArray] = {_STEPS: test.cells >= 0, _CHAMPION_STEPS: has_champion}
        test = test.merge_axis(TIME_AXIS, numbers, counts)
        first_number = periods.find_adjacent_number(int(times[0]), -1) + 1
        stop_number = periods.find_adjacent_number(int(times[-1]), 1)
        times = history.axes[TIME_AXIS]
        is_covered_time = (times >= first_number) & (times < stop_number)

    series, time_codes = history.codes
    rows = np.searchsorted(history.cells, test.cells // len(test.axes[-1]))
    is_complete = is_covered_time[time_codes[rows]]
    if periods:
        is_complete &= test.values[_STEPS] == history.values[_STEPS][rows]
        has_champion = test.values[_CHAMPION_STEPS] == test.values[_STEPS]
    is_known = (history.values[Summed.ROWS] > 0) & is_covered_time[time_codes]
    actual = np.where(
        is_known & (not sums.moving_batch_count), history.values[Summed.ACTUAL], np.nan
    )
    names = pa.chunked_array([history.axes[0]], pa.string())
    panel = Panel(pa.table({}), names, times, series, time_codes, actual, slice(None))

    # A group's test period starts with its first scored sum, even if that is incomplete.
    first_codes = np.full(len(names), len(times))
    np.minimum.at(first_codes, series[rows], time_codes[rows])
    level_history = History(panel, time_codes >= first_codes[series], level_spec.split.calendar)
    first_steps = level_spec.split.calendar.to_steps(times[first_codes[series[rows]]])
    pairs = _pair_sums(rows, test, level_history, first_steps, spec, periods)
    return LevelPanel(level_spec, panel, level_history, test, pairs, is_complete, has_champion)


def _create_level_spec(spec: EvaluationSpec, periods: CalendarPeriods | None) -> EvaluationSpec:
    policy = spec.policy.model_copy(update={"outputs": OutputColumns.model_construct()})
    if periods is None:
        return replace(spec, policy=policy)
    start, end = periods.to_numbers(np.array([spec.split.start, spec.split.end])).tolist()
    split = replace(spec.split, start=start, end=end, calendar=Calendar(None, step=1))
    season = periods.season if spec.is_time_series else None
    return replace(spec, policy=policy.model_copy(update={"season": season}), split=split)


def _pair_sums(
    rows: IntArray,
    test: CellSums,
    history: History,
    first_steps: IntArray,
    spec: EvaluationSpec,
    periods: CalendarPeriods | None,
) -> ForecastPairs:
    """Give each test sum the last step that was complete when its first forecast was made."""
    steps = history.get_row_steps(rows)
    origins = test.axes[-1]
    origin_codes = test.codes[-1]
    cutoffs = None
    if spec.has_cutoffs:
        if periods:
            origins = np.array([periods.find_adjacent_number(time, 1) - 1 for time in origins])
        cutoffs = origins[origin_codes]
    if isinstance(spec.horizon, int):
        leads = origins if spec.policy.outputs.steps else np.full(len(origins), spec.horizon)
        origin = steps - (periods.count_periods(leads) if periods else leads)[origin_codes]
    else:
        origin = first_steps - 1 if cutoffs is None else history.find_cutoff_steps(cutoffs)
    return ForecastPairs(rows, rows, steps, origin, cutoffs)
