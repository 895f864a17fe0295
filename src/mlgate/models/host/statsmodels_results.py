"""Calling a fitted statsmodels result, which matches its regressors by position and not by name."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlgate.core.errors import GateError
from mlgate.models.host.adapter import ModelAdapter

_TIME_INPUT = "event_timestamp"
_INTERCEPT_NAMES = ("const", "constant", "intercept")
_WRAPPER_REMEDY = "log it inside a pyfunc that takes the keys and the time"


def inspect_statsmodels(result: Any, signature_names: list[str] | None) -> ModelAdapter:
    """Return the adapter of `result`. `signature_names` apply if it was fitted on arrays."""
    model = result.model
    if any(cls.__name__ == "TimeSeriesModel" for cls in type(model).__mro__):
        return _inspect_time_series(result)
    if getattr(model, "formula", None) or not hasattr(model, "exog_names"):
        return ModelAdapter(signature_names)  # A formula selects its columns by name.
    # `remove_data` may erase the names, but keeps the index of the intercept.
    exog_names = model.exog_names or [
        "const" if index == model.data.const_idx else f"x{index}"
        for index in range(len(result.params))
    ]
    regressors = _Regressors(model.data.orig_exog, exog_names)
    input_names = regressors.input_names
    if not regressors.has_names:
        input_names = [name for name in signature_names or () if name not in _INTERCEPT_NAMES]
    return ModelAdapter(
        input_names or None, lambda frame: result.predict(regressors.build_matrix(frame))
    )


class _Regressors:
    """The columns of the training matrix `exog`, which is None after `remove_data`."""

    def __init__(self, exog: Any, exog_names: Sequence[Any]) -> None:
        names = list(exog_names)
        self.has_names = not all(re.fullmatch(r"const|x?\d+", str(name)) for name in names)
        is_all_ones = np.ones(len(names), bool)
        if exog is not None:
            values = np.asarray(exog).reshape(len(exog), -1)
            names = names[: values.shape[1]]  # Some models append parameters, such as `alpha`.
            is_all_ones = (values == 1).all(axis=0)
            self.has_names = isinstance(exog, (pd.DataFrame, pd.Series)) and all(
                isinstance(name, str) for name in names
            )
        self._is_intercept = np.array(
            [
                str(name).lower() in _INTERCEPT_NAMES and is_all_ones[index]
                for index, name in enumerate(names)
            ],
            bool,
        )
        self.input_names = [
            str(name) for index, name in enumerate(names) if not self._is_intercept[index]
        ]

    def build_matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """Return shape (rows, regressors): the columns of `frame`, and ones for an intercept."""
        if self.has_names:
            frame = frame[self.input_names]
        if frame.shape[1] == len(self._is_intercept):
            return frame.to_numpy(float)
        if frame.shape[1] != len(self.input_names):
            raise GateError(f"it takes {len(self.input_names)} columns, not {frame.shape[1]}")
        matrix = np.ones((len(frame), len(self._is_intercept)))
        matrix[:, ~self._is_intercept] = frame.to_numpy(float)
        return matrix


def _inspect_time_series(result: Any) -> ModelAdapter:
    model = result.model
    exog = getattr(model, "_input_exog", model.data.orig_exog)  # ARIMA adds its trend to `exog`.
    if exog is not None and not exog.size:
        exog = None
    regressors = _Regressors(exog, [] if exog is None else list(pd.DataFrame(exog).columns))
    problem = _find_time_series_problem(model, exog is None or regressors.has_names)
    if problem:
        return ModelAdapter([_TIME_INPUT], partial(_raise_problem, problem))
    last_time = model._index[-1]
    if isinstance(last_time, pd.Period):
        last_time = last_time.end_time.floor("us")
    return ModelAdapter(
        [_TIME_INPUT, *regressors.input_names],
        partial(_predict_time_series, result, None if exog is None else regressors),
        last_observation=last_time.isoformat(),
    )


def _find_time_series_problem(model: Any, has_regressor_names: bool) -> str | None:
    """Return why the forecasts of `model` cannot be matched with rows, and the remedy, or None."""
    index = model._index
    if not isinstance(index, (pd.DatetimeIndex, pd.PeriodIndex)) or index.freq is None:
        return (
            "it was fitted without dates of a regular frequency, so the times of its forecasts "
            "are unknown. Fit it on a series with such an index, as from Series.asfreq"
        )
    if model.endog is None:
        return "its observations were removed. Log it with remove_data=False"
    if model.endog.size > len(model.endog):
        return f"it forecasts several variables at once. To score one, {_WRAPPER_REMEDY}"
    if (
        getattr(model, "simple_differencing", False)
        and model.orig_k_diff + model.orig_k_seasonal_diff
    ):
        return (
            "with simple_differencing it forecasts differences, and not the target. Fit it with "
            "simple_differencing=False"
        )
    if not has_regressor_names:
        return "its exog has no column names. Fit it with exog as a DataFrame of features"
    return None


def _raise_problem(problem: str, frame: pd.DataFrame) -> None:
    raise GateError(problem)


def _predict_time_series(
    result: Any, regressors: _Regressors | None, frame: pd.DataFrame
) -> np.ndarray:
    """Return each row's forecast from the last observation or, up to that, its fitted value.

    Fitted values are for probes and refits. The `holdout` guard keeps them out of a pass.
    """
    index = result.model._index
    steps = _count_steps_ahead(index, frame[_TIME_INPUT])
    is_future = steps > 0
    fitted_values = pd.Series(result.fittedvalues).reindex(index).bfill().to_numpy()
    predictions = fitted_values[(len(index) - 1 + steps).clip(0, len(index) - 1)]
    if is_future.any():
        exog = regressors.build_matrix(frame[is_future]) if regressors else None
        predictions[is_future] = _forecast_steps(result, steps[is_future], exog)
    return predictions


def _count_steps_ahead(index: Any, column: pd.Series) -> np.ndarray:
    """Return the number of steps from the end of the training `index` to each time in `column`."""
    times = pd.DatetimeIndex(pd.to_datetime(column, utc=True))
    if isinstance(index, pd.PeriodIndex):
        times = times.tz_localize(None).to_period(index.freq)
        create_range = pd.period_range
    else:
        times = times.tz_convert(index.tz)
        create_range = pd.date_range
    if times.has_duplicates:
        raise GateError(
            f"it forecasts one series, and several rows are at {times[times.duplicated()][0]}. "
            f"For several series, {_WRAPPER_REMEDY}"
        )
    grid = create_range(index[0], max(times.max(), index[-1]), freq=index.freq)
    positions = grid.get_indexer(times)
    off_grid_times = times[(positions < 0) & (times > index[0])]
    if len(off_grid_times):
        raise GateError(
            f"its steps have the frequency {index.freqstr} and end at {index[-1]}, and a row at "
            f"{off_grid_times[0]} is between two of them. Fit it on the labels' own timestamps, "
            "with their time zone"
        )
    return np.asarray(positions) - (len(index) - 1)


def _forecast_steps(result: Any, steps: np.ndarray, exog: np.ndarray | None) -> np.ndarray:
    """Return the forecasts at `steps`, counted from 1. `exog` has shape (steps, regressors)."""
    step_count = int(steps.max())
    if exog is None:
        return np.asarray(result.forecast(step_count))[steps - 1]

    def forecast_with_fill(fill_value: float) -> np.ndarray:
        matrix = np.full((step_count, exog.shape[1]), fill_value)
        matrix[steps - 1] = exog
        return np.asarray(result.forecast(step_count, exog=matrix))[steps - 1]

    # In a regression with ARIMA errors, the regressors of one step affect no other step.
    forecasts = forecast_with_fill(0.0)
    missing_count = step_count - len(steps)
    if missing_count and not np.allclose(forecasts, forecast_with_fill(1e6), rtol=1e-9, atol=0):
        raise GateError(
            f"its forecasts depend on the regressors of every step after {result.model._index[-1]}"
            f", and {missing_count:,} of those steps are not scored rows. Fit it up to the start "
            "of the test period, and give every step a label"
        )
    return forecasts
