"""A proxy for the `MlflowRegistry` that runs in a worker.

MLflow reads its URIs and retry settings from global state, so a separate process leaves the
caller's settings unchanged. It also lets MLflow be imported while this process imports Feast.
"""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, cast

from mlgate.config.settings import Config
from mlgate.core.errors import GateError
from mlgate.registry.connection_settings import (
    RETRY_VARIABLES,
    TIMEOUT_VARIABLE,
    MlflowConnectionSettings,
)
from mlgate.workers.pool import Worker, WorkerLostError, WorkerPool

if TYPE_CHECKING:
    from mlgate.registry.client import MlflowRegistry

type Registry = MlflowRegistry
"""The client or its proxy. The alias is lazy, so importing it does not import MLflow."""

CALL_TIMEOUT_SECONDS = 60
_DISCONNECT_TIMEOUT_SECONDS = 10
_CLIENT_FACTORY = "mlgate.registry.client:MlflowRegistry.create_in_worker"
# The methods of `MlflowRegistry` that transfer files.
_TRANSFER_METHODS = ("download_version", "finish_run")


@contextmanager
def connect_to_registry(
    connection: MlflowConnectionSettings,
    model_name: str,
    workers: WorkerPool,
    transfer_timeout: float = CALL_TIMEOUT_SECONDS,
) -> Iterator[Registry]:
    """Yield a client for the registered model `model_name`, which runs in one of `workers`.

    A file transfer may take `transfer_timeout` seconds, or `CALL_TIMEOUT_SECONDS` if that is more.
    """
    connection.require_usable()
    worker = workers.acquire_worker()
    transfer_timeout = max(transfer_timeout, CALL_TIMEOUT_SECONDS)
    proxy = RegistryProxy(worker, connection, model_name, transfer_timeout)
    try:
        proxy.start_client()
        yield cast(Registry, proxy)
    finally:
        # A run that is being logged must not be left in the RUNNING state.
        worker.wait_for_pending_calls(_DISCONNECT_TIMEOUT_SECONDS)


def connect_with_config(config: Config, workers: WorkerPool) -> AbstractContextManager[Registry]:
    """Return `connect_to_registry` for the registry and the model that `config` names."""
    connection = MlflowConnectionSettings.from_settings(config.mlflow, config.root)
    model_name = config.mlflow.registered_model_name
    return connect_to_registry(connection, model_name, workers, config.engine.model_timeout)


class RegistryProxy:
    """Forwards every public method call to the `MlflowRegistry` in a worker."""

    def __init__(
        self,
        worker: Worker,
        connection: MlflowConnectionSettings,
        model_name: str,
        transfer_timeout: float,
    ) -> None:
        self.connection = connection
        self.name = model_name
        self._worker = worker
        self._transfer_timeout = transfer_timeout
        # If the user sets MLflow's retries or timeout, those alone limit the duration of a call.
        has_user_limits = not os.environ.keys().isdisjoint([*RETRY_VARIABLES, TIMEOUT_VARIABLE])
        self._call_timeout = None if has_user_limits else CALL_TIMEOUT_SECONDS

    def start_client(self) -> None:
        """Make the worker create its client, without waiting for it."""
        self._client_future = self._worker.build_object(
            _CLIENT_FACTORY,
            self.connection,
            self.name,
            self._transfer_timeout,
            timeout=self._call_timeout,
        )

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return functools.partial(self._call_method, method)

    def _call_method(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        timeout = self._transfer_timeout if method in _TRANSFER_METHODS else self._call_timeout
        try:
            self._client_future.result()
            future = self._worker.call_method(
                method, *arguments, keywords=keywords, timeout=timeout
            )
            return future.result()
        except WorkerLostError as error:
            raise GateError(
                f"The client of MLflow at {self.connection.uris[0]} {error}. Check that the "
                "server is up; for a slow one, set MLFLOW_HTTP_REQUEST_TIMEOUT."
            ) from None
