"""The metric for a user-defined loss function from `evaluation.losses`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlgate.core.arrays import MAX_MAGNITUDE, FloatArray
from mlgate.core.errors import GateError, describe_error
from mlgate.metrics.base import WEIGHT, ForecastRows, Metric, Statistic, Sums, compute_mean

type LossFunction = Callable[[FloatArray, FloatArray], Any]


class UserLoss(Metric):
    """The mean of `function(actual, forecast)`, which returns one value for each row.

    >>> stockout = UserLoss("stockout", lambda actual, forecast: 3 * (actual > forecast))
    >>> stockout.compute_for_series(actual=[10, 20], forecast=[11, 17])
    1.5
    """

    setting_key = "losses"
    loss: str

    def __init__(self, name: str, function: LossFunction) -> None:
        self.name = name
        self.label = name
        self.setting_value = function
        self.loss = f"loss {name}"
        self.statistics = (Statistic(self.loss, self._compute_row_losses), WEIGHT)

    def compute(self, sums: Sums) -> FloatArray:
        return compute_mean(sums, self.loss)

    def _compute_row_losses(self, rows: ForecastRows) -> FloatArray:
        try:
            return self._call_function(rows.actual, rows.forecast)
        except GateError:
            if not rows.is_baseline:
                raise
            # A baseline may forecast zero or less, where a deviance is undefined. That is not an
            # error in the function, so NaN excludes the baseline from comparisons on this loss.
            return np.full(len(rows.actual), np.nan)

    def _call_function(self, actual: FloatArray, forecast: FloatArray) -> FloatArray:
        """Return the validated losses of `actual` and `forecast`, all with shape (rows,)."""
        setting_name = f"evaluation.losses.{self.name}"
        try:
            with np.errstate(all="ignore"):
                # Pass copies, because the function may modify its arguments.
                losses: Any = np.ma.asarray(self.setting_value(actual.copy(), forecast.copy()))
        except (Exception, SystemExit) as error:
            raise GateError(
                f"{setting_name} raised {describe_error(error)}. Correct the function."
            ) from None
        if losses.shape != actual.shape or losses.dtype.kind not in "biuf":
            raise GateError(
                f"{setting_name} returned {losses.dtype.name} values of shape {losses.shape} for "
                f"{len(actual):,} rows. Return one number for each row; mlgate takes their mean."
            )
        losses = np.ma.filled(losses.astype(np.float64), np.nan)
        invalid_rows = np.flatnonzero(~(np.abs(losses) <= MAX_MAGNITUDE))
        if len(invalid_rows):
            row = invalid_rows[0]
            raise GateError(
                f"{setting_name} returned {losses[row]:g} for the actual {actual[row]:g} and the "
                f"forecast {forecast[row]:g}. Return a finite number for every row."
            )
        return losses
