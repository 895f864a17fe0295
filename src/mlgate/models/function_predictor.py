"""Predictors that run in this process, such as the models that a backtest fits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mlgate.config.output_columns import OutputSpec
from mlgate.core.arrays import FloatArray
from mlgate.core.errors import describe_error
from mlgate.core.forecasts import Forecast, ForecastProblem
from mlgate.features.asof_join import to_nanoseconds
from mlgate.models.forecast_parsing import parse_forecast
from mlgate.models.host.classifiers import get_classifier_name, get_predict_method
from mlgate.models.host.cloning import predict_with_clone
from mlgate.models.host.output_conversion import convert_output
from mlgate.models.predictor import Predictor

FOLD_TIME = "mlgate:time"
"""The extra input from which `FoldPredictor` reads each row's time."""


@dataclass(frozen=True)
class FunctionPredictor(Predictor):
    """A predictor that calls `function` on a DataFrame of the inputs."""

    function: Callable[[pd.DataFrame], Any]
    output_spec: OutputSpec

    def submit_batch(self, inputs: pa.Table) -> Callable[[], Forecast | ForecastProblem]:
        return partial(self._compute_forecast, inputs)

    def predict_with_clone(
        self, inputs: pa.Table, target: FloatArray, timeout: float
    ) -> FloatArray:
        model = getattr(self.function, "__self__", None)
        return np.array(
            predict_with_clone(model, inputs, target.tolist(), timeout, pa.Table.to_pandas)
        )

    def _compute_forecast(self, inputs: pa.Table) -> Forecast | ForecastProblem:
        model = getattr(self.function, "__self__", None)
        classifier_name = get_classifier_name(model)
        function = get_predict_method(model) if classifier_name else self.function
        try:
            output = function(inputs.to_pandas())
        except Exception as error:
            return ForecastProblem(
                f"could not predict: {describe_error(error)}.", is_model_exception=True
            )
        reply = convert_output(output, len(inputs), classifier_name)
        return parse_forecast(reply, self.output_spec)


class FoldPredictor(Predictor):
    """A predictor that passes each row to the model of its backtest fold.

    `predictors[i]` gets the rows whose `FOLD_TIME` is in `(cutoffs[i], cutoffs[i + 1]]`.
    """

    def __init__(self, cutoffs: Sequence[int], predictors: Sequence[Predictor]) -> None:
        self._cutoffs = cutoffs
        self._predictors = predictors

    def submit_batch(self, inputs: pa.Table) -> Callable[[], Forecast | ForecastProblem]:
        return partial(self._compute_forecast, inputs)

    def _compute_forecast(self, inputs: pa.Table) -> Forecast | ForecastProblem:
        fold_indices = (
            np.searchsorted(self._cutoffs, to_nanoseconds(inputs[FOLD_TIME], FOLD_TIME)) - 1
        )
        model_inputs = inputs.drop_columns(FOLD_TIME)
        outputs = [
            self._predictors[fold_index].predict(model_inputs.filter(fold_indices == fold_index))
            for fold_index in np.unique(fold_indices).tolist()
        ]
        problems = [output for output in outputs if isinstance(output, ForecastProblem)]
        if problems:
            return reduce(add, problems)
        forecasts = [output for output in outputs if isinstance(output, Forecast)]
        input_order = np.argsort(np.argsort(fold_indices, kind="stable"))
        return Forecast.concatenate(forecasts).select(input_order)
