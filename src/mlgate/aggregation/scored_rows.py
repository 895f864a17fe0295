"""Building the `ScoredRows` of forecast pairs: their actuals, time buckets, scales and weights."""

import numpy as np

from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.forecast_pairs import ForecastPairs
from mlgate.aggregation.history import History
from mlgate.aggregation.panel import Panel
from mlgate.aggregation.slice_aggregates import ScoredRows
from mlgate.core.arrays import MAX_MAGNITUDE, FloatArray, IntArray
from mlgate.core.errors import GateError
from mlgate.core.formatting import format_number


def build_scored_rows(
    panel: Panel, history: History, pairs: ForecastPairs, spec: EvaluationSpec
) -> ScoredRows:
    """Return the labels of `pairs`. Raise `GateError` if one has an invalid weight."""
    series = panel.series[pairs.rows]
    if pairs.cutoff is None:
        scale_group = series
        scales = history.compute_training_scales(spec.season)
    else:
        # In a backtest, each series is scaled by the actuals up to each of its cutoffs.
        groups = pairs.group_by_series_and_cutoff(series)
        scale_group = groups.codes
        representatives = np.zeros(len(groups.keys), np.int64)  # One pair of each group.
        representatives[scale_group] = np.arange(len(scale_group))
        last_steps = history.find_cutoff_steps(pairs.cutoff[representatives])
        scales = history.compute_scales_up_to(spec.season, series[representatives], last_steps)
    bucket = spec.split.to_buckets(panel.times)[panel.time_codes[pairs.rows]]
    weights = _read_weights(panel, pairs.rows, spec)
    return ScoredRows(series, bucket, panel.actual[pairs.rows], scale_group, *scales, weights)


def _read_weights(panel: Panel, rows: IntArray, spec: EvaluationSpec) -> FloatArray | None:
    weights = panel.get_weights(rows)
    if weights is None:
        return None
    invalid_indices = np.flatnonzero(~((weights >= 0) & (weights <= MAX_MAGNITUDE)))
    if not len(invalid_indices):
        return weights
    weight = weights[invalid_indices[0]]
    row = rows[invalid_indices[0]]
    [time] = spec.split.calendar.format_times(panel.times[panel.time_codes[row]])
    value = "empty" if np.isnan(weight) else format_number(weight)
    raise GateError(
        f"evaluation.weight_column: {spec.policy.weight_column} is {value} for "
        f"{panel.names[panel.series[row]]} at {time}. Give every test row that has a label a "
        "finite weight of 0 or more."
    )
