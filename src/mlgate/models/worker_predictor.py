"""The predictor of a registered model, which runs in a separate worker."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from mlgate.config.output_columns import OutputSpec
from mlgate.core.errors import GateError
from mlgate.core.forecasts import Forecast, ForecastProblem
from mlgate.models.environments.selection import ENVIRONMENT_REMEDY, Environment
from mlgate.models.predictor import Predictor
from mlgate.models.saved_model import SavedModel
from mlgate.registry.connection_settings import MlflowConnectionSettings, get_mlflow_variables
from mlgate.workers.pool import Worker, WorkerLostError, WorkerPool

if TYPE_CHECKING:
    import pyarrow as pa

    from mlgate.core.arrays import FloatArray

_MODEL_FACTORY = "mlgate.models.host.loaded_model:LoadedModel.load"
_LOAD_REMEDY = f"Check that it loads with mlflow.pyfunc.load_model. {ENVIRONMENT_REMEDY}"
_WORKER_LOST_REMEDY = (
    "If it needs more time, raise engine.model_timeout; if it ran out of memory, lower "
    "engine.batch_rows."
)


class WorkerPredictor(Predictor):
    """A `Predictor` in a worker. Use `load` to create one.

    Its error messages complete a sentence that starts with the model's name.
    """

    def __init__(
        self, saved_model: SavedModel, output_spec: OutputSpec, workers: WorkerPool, timeout: float
    ) -> None:
        self.environment: Environment | None = None
        """The environment that the model runs in, or None until it has loaded."""
        self._saved_model = saved_model
        self._output_spec = output_spec
        self._workers = workers
        self._timeout = timeout
        self._worker: Worker | None = None
        self._executor = ThreadPoolExecutor(1)
        self._load_future: Future[Worker]

    @classmethod
    def load(
        cls,
        saved_model: SavedModel,
        environments: Iterable[Environment],
        output_spec: OutputSpec,
        workers: WorkerPool,
        connection: MlflowConnectionSettings,
        timeout: float,
    ) -> WorkerPredictor:
        """Start loading the model in the background, so that features can be fetched meanwhile.

        It runs in the first of `environments` in which it loads. `timeout` limits the load and
        each later call, in seconds.
        """
        predictor = cls(saved_model, output_spec, workers, timeout)
        variables = get_mlflow_variables(connection, timeout)
        predictor._load_future = predictor._executor.submit(
            predictor._load_model, environments, variables
        )
        return predictor

    def get_recorded_inputs(self) -> list[str] | None:
        """Wait for the model to load, and return the input names that it records, if any."""
        worker = self._load_future.result()
        return worker.call_method("get_recorded_inputs", timeout=self._timeout).result()

    def get_last_observation(self) -> str | None:
        """Return the end of the series that a statsmodels result was fitted on, or else None."""
        worker = self._load_future.result()
        return worker.call_method("get_last_observation", timeout=self._timeout).result()

    def get_estimator_parameters(self, timeout: float) -> dict[str, str]:
        """Return the result of the model's `get_params`, or nothing if that is unavailable.

        The worker is killed after `timeout` seconds, so call this after the last prediction.
        """
        if self.environment is None or self._worker is None:
            return {}
        try:
            return self._worker.call_method("get_estimator_parameters", timeout=timeout).result()
        except GateError:
            return {}

    def submit_batch(self, inputs: pa.Table) -> Callable[[], Forecast | ForecastProblem]:
        return self._executor.submit(self._compute_forecast, inputs).result

    def predict_with_clone(
        self, inputs: pa.Table, target: FloatArray, timeout: float
    ) -> FloatArray:
        import numpy as np

        worker = self._load_future.result()
        arguments = (self._serialize_inputs(inputs), target.tolist(), timeout)
        reply = worker.call_method(
            "predict_with_clone", *arguments, timeout=timeout + self._timeout
        )
        return np.array(reply.result())

    def close(self) -> None:
        """Cancel the pending batches and make the worker exit, without waiting for it."""
        self._executor.shutdown(wait=False, cancel_futures=True)
        if self._worker:
            self._worker.close_input()

    def _load_model(self, environments: Iterable[Environment], variables: dict[str, str]) -> Worker:
        failures = []
        remedy = _LOAD_REMEDY
        try:
            for environment in environments:
                failure = "did not load"
                if environment.python:
                    failure += f" in its environment ({environment.description})"
                self._worker = self._acquire_worker(environment)
                try:
                    self._load_in_worker(self._worker, environment, variables)
                except WorkerLostError as error:
                    failures.append(f"{failure}: its process {error}")
                    remedy = _WORKER_LOST_REMEDY
                except GateError as error:
                    failures.append(f"{failure}: {error}")
                else:
                    self.environment = environment
                    return self._worker
                self._worker.close_input()
        except GateError as error:  # The next environment is unavailable. That error has a remedy.
            raise GateError(". It also ".join([*failures, str(error)])) from None
        raise GateError(f"{'. It also '.join(failures)}. {remedy}")

    def _load_in_worker(
        self, worker: Worker, environment: Environment, variables: dict[str, str]
    ) -> None:
        fallback_directory = environment.fallback_directory
        worker.build_object(
            _MODEL_FACTORY,
            str(self._saved_model.path),
            variables,
            str(fallback_directory) if fallback_directory else None,
            timeout=self._timeout,
        ).result()

    def _acquire_worker(self, environment: Environment) -> Worker:
        if environment.python is None:
            return self._workers.acquire_worker()
        return self._workers.acquire_external_worker(
            environment.python, environment.variables, is_new_environment=environment.is_new
        )

    def _serialize_inputs(self, inputs: pa.Table) -> bytes:
        # These imports are deferred so that a model can start loading before Arrow is imported.
        from mlgate.models.host.arrow_bytes import serialize_table
        from mlgate.models.signature_casts import cast_to_signature

        return serialize_table(cast_to_signature(inputs, self._saved_model.signature))

    def _compute_forecast(self, inputs: pa.Table) -> Forecast | ForecastProblem:
        from mlgate.models.forecast_parsing import parse_forecast

        try:
            worker = self._load_future.result()
        except GateError as error:
            return ForecastProblem(str(error))
        try:
            data = self._serialize_inputs(inputs)
            reply = worker.call_method("predict", data, timeout=self._timeout).result()
            return parse_forecast(reply, self._output_spec)
        except WorkerLostError as error:
            return ForecastProblem(f"could not predict: its process {error}. {_WORKER_LOST_REMEDY}")
        except GateError as error:
            return ForecastProblem(f"could not predict: {error}.", is_model_exception=True)
