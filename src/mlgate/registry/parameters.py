"""Reading the parameters that were logged with model versions, without delaying other calls."""

import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from mlgate.core.errors import describe_error
from mlgate.registry.entities import LoggedParameters, ModelVersion


class ParameterFetcher:
    """Fetches parameters with the `MlflowClient` `client`, in daemon threads.

    The registry's worker serves one call at a time, and is killed if a call times out. A verdict
    does not depend on the parameters, so their requests must not occupy it.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        self._futures: dict[int, Future[LoggedParameters]] = {}
        self._start_time = time.monotonic()

    def start_fetching(self, versions: Iterable[ModelVersion]) -> None:
        """Start to fetch the parameters of each of `versions`, and return immediately."""
        self._start_time = time.monotonic()
        for version in versions:
            future: Future[LoggedParameters] = Future()
            self._futures[version.number] = future
            threading.Thread(target=self._fetch, args=(version, future), daemon=True).start()

    def wait_for_parameters(self, number: int, timeout: float) -> LoggedParameters:
        """Return those of version `number`, waiting until `timeout` seconds after the start."""
        remaining_seconds = self._start_time + timeout - time.monotonic()
        try:
            return self._futures[number].result(max(remaining_seconds, 0))
        except TimeoutError:
            return LoggedParameters(problem=f"MLflow did not reply within {timeout:g} s")

    def _fetch(self, version: ModelVersion, future: Future[LoggedParameters]) -> None:
        """Set `future` to the run's parameters, overridden by those of the logged model."""
        values: dict[str, str] = {}
        try:
            if version.run_id:
                values |= self._client.get_run(version.run_id).data.params
            if version.model_id:
                values |= self._client.get_logged_model(version.model_id).params or {}
        except Exception as error:
            # With only some of the values, the others would be reported as removed.
            future.set_result(LoggedParameters(problem=describe_error(error)))
        else:
            future.set_result(LoggedParameters(values))
