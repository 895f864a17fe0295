"""The pairing of each forecast in a batch with the label that it is scored against."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.history import History
from mlgate.aggregation.panel import Panel
from mlgate.core.arrays import BoolArray, IntArray
from mlgate.core.errors import GateError
from mlgate.core.forecasts import Forecast
from mlgate.core.grouping import Groups


@dataclass(frozen=True)
class ForecastPairs:
    """Pairs of a forecast and a label. Arrays have shape (pairs,), sorted by series and time.

    With multi-step outputs or overlapping backtest windows, a label is in several pairs.
    """

    rows: IntArray
    """The panel index of the label."""
    input_rows: IntArray
    """The panel index of the model's input. For a later step, it is earlier than the label's."""
    step: IntArray
    """The calendar step of the label."""
    origin: IntArray
    """The last step whose actual was known when the forecast was made."""
    cutoff: IntArray | None = None
    """In a backtest, the time up to which the model was trained."""
    _forecast_indices: tuple[IntArray, IntArray] | None = None
    """With multi-step outputs, the indices into both axes of `Forecast.steps`."""
    unlabelled_count: int = 0
    """The number of multi-step forecasts that were dropped because they have no label."""

    @classmethod
    def from_rows(
        cls,
        panel: Panel,
        history: History,
        rows: IntArray,
        cutoffs: IntArray | None,
        spec: EvaluationSpec,
    ) -> ForecastPairs:
        """Pair the forecasts for the panel indices `rows` with their labels.

        In a backtest, `cutoffs` has shape (panel rows,).
        """
        if spec.policy.outputs.steps:
            return _pair_multiple_steps(panel, history, rows, spec)
        return cls.from_single_step(panel, history, rows, cutoffs, spec)

    @classmethod
    def from_single_step(
        cls,
        panel: Panel,
        history: History,
        rows: IntArray,
        cutoffs: IntArray | None,
        spec: EvaluationSpec,
    ) -> ForecastPairs:
        """Pair each of `rows` with the label in the same row. See `from_rows`."""
        step = history.get_row_steps(rows)
        cutoff = None if cutoffs is None else cutoffs[rows]
        if isinstance(spec.horizon, int):
            origin = step - spec.horizon
        elif cutoff is None:
            origin = history.find_last_training_steps(panel.series[rows], spec.split.start)
        else:
            origin = history.find_cutoff_steps(cutoff)
        return cls(rows, rows, step, origin, cutoff)

    @classmethod
    def from_unlabelled_forecasts(
        cls,
        panel: Panel,
        history: History,
        rows: IntArray,
        cutoffs: IntArray | None,
        spec: EvaluationSpec,
    ) -> ForecastPairs:
        """Pair each forecast for `rows` that has no label with the row that it forecasts.

        Without multi-step outputs, all `rows` must be unlabelled. With them, a pair's entry in
        `rows` is -1 if the table has no row at its step.
        """
        step_count = len(spec.policy.outputs.steps or ())
        if not step_count:
            return cls.from_single_step(panel, history, rows, cutoffs, spec)
        step_offsets, row_indices = np.divmod(np.arange(step_count * len(rows)), len(rows))
        pairs = cls.from_single_step(panel, history, rows[row_indices], cutoffs, spec)
        series = panel.series[pairs.rows]
        steps = pairs.step + step_offsets
        unlabelled_rows = np.flatnonzero(np.isnan(panel.actual))
        row_keys = [panel.series[unlabelled_rows], history.get_row_steps(unlabelled_rows)]
        row_by_key = pd.Series(unlabelled_rows, row_keys).groupby(level=[0, 1]).first()
        pair_keys = pd.MultiIndex.from_arrays([series, steps])
        pairs = replace(
            pairs,
            rows=row_by_key.reindex(pair_keys, fill_value=-1).to_numpy(),
            step=steps,
            _forecast_indices=(step_offsets, row_indices),
        )
        return pairs.select(history.find_panel_rows(series, steps) < 0)

    def select(self, mask: BoolArray) -> ForecastPairs:
        """Return the pairs where `mask` is true."""
        indices = self._forecast_indices
        return ForecastPairs(
            rows=self.rows[mask],
            input_rows=self.input_rows[mask],
            step=self.step[mask],
            origin=self.origin[mask],
            cutoff=None if self.cutoff is None else self.cutoff[mask],
            _forecast_indices=indices and (indices[0][mask], indices[1][mask]),
        )

    def align_forecast(self, forecast: Forecast) -> Forecast:
        """Convert a forecast with one value for each input row to one value for each pair."""
        if self._forecast_indices is None:
            return forecast
        step_offsets, row_indices = self._forecast_indices
        steps = forecast.point[None] if forecast.steps is None else forecast.steps
        has_step = step_offsets < len(steps)  # A champion may output fewer steps.
        values = steps[np.where(has_step, step_offsets, 0), row_indices]
        return Forecast(np.where(has_step, values, np.nan))

    def group_by_series_and_cutoff(self, series: IntArray) -> Groups:
        """Group the pairs of a backtest. `series` holds the series code of each pair."""
        assert self.cutoff is not None
        cutoffs = Groups(self.cutoff)
        return Groups(series * len(cutoffs.keys) + cutoffs.codes)


def _pair_multiple_steps(
    panel: Panel, history: History, rows: IntArray, spec: EvaluationSpec
) -> ForecastPairs:
    """Pair output k of each of `rows` with the label k calendar steps, not k rows, later."""
    if spec.split.calendar.step is None or history.is_duplicate[rows].any():
        raise GateError(
            "evaluation.outputs.steps pairs each step with a later label, which requires regular "
            "timestamps and one row for each series and time. Remove the duplicates, or round them."
        )
    step_count = len(spec.policy.outputs.steps or ())
    input_steps = history.get_row_steps(rows)
    # Shape (steps * rows,): every combination of a step offset and an input row.
    step_offsets, row_indices = np.divmod(np.arange(step_count * len(rows)), max(len(rows), 1))
    label_rows = history.find_panel_rows(
        panel.series[rows][row_indices], input_steps[row_indices] + step_offsets
    )
    # Keep the combinations that have a label, sorted by the label's row.
    labelled = np.flatnonzero(label_rows >= 0)
    labelled = labelled[np.argsort(label_rows[labelled], kind="stable")]
    step_offsets = step_offsets[labelled]
    row_indices = row_indices[labelled]
    return ForecastPairs(
        rows=label_rows[labelled],
        input_rows=rows[row_indices],
        step=input_steps[row_indices] + step_offsets,
        origin=input_steps[row_indices] - int(spec.horizon),
        _forecast_indices=(step_offsets, row_indices),
        unlabelled_count=len(label_rows) - len(labelled),
    )
