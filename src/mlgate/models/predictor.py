"""The interface of a model that makes forecasts, in this process or in a worker."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from mlgate.core.errors import GateError
from mlgate.core.forecasts import Forecast, ForecastProblem

if TYPE_CHECKING:
    import pyarrow as pa

    from mlgate.core.arrays import FloatArray


class Predictor(ABC):
    """A model that returns a forecast, or a problem, for a batch of inputs."""

    @abstractmethod
    def submit_batch(self, inputs: pa.Table) -> Callable[[], Forecast | ForecastProblem]:
        """Submit the batch `inputs`, and return a function that waits for its forecast."""

    def predict(self, inputs: pa.Table) -> Forecast | ForecastProblem:
        """Submit the batch `inputs`, and wait for its forecast."""
        wait_for_forecast = self.submit_batch(inputs)
        return wait_for_forecast()

    def predict_with_clone(
        self, inputs: pa.Table, target: FloatArray, timeout: float
    ) -> FloatArray:
        """Fit a clone on the first `len(target)` rows of `inputs`, and predict the other rows.

        Raise `GateError` if that is impossible, or takes more than `timeout` seconds.
        """
        raise GateError("it has no estimator to clone")
