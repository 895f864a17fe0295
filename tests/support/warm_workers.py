"""Workers that start with MLflow already imported, which dominates an end-to-end test's runtime.

They run the same code on the same libraries. Only the interpreter's start-up differs, which is
covered by the tests that run the CLI and those marked `cold`.
"""

import multiprocessing
import operator
import os
import subprocess
import sys
from multiprocessing.reduction import DupFd

from mlgate.workers.group import start_process
from mlgate.workers.startup import STARTUP_COMMAND

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        __name__,
        "scipy.special",
        "mlflow.pyfunc",
        "mlflow.store.model_registry.sqlalchemy_store",
        "mlflow.store.tracking.sqlalchemy_store",
        "mlflow.tracking._model_registry.client",
        "mlflow.store.model_registry.sqlalchemy_workspace_store",
        "mlflow.store.tracking.sqlalchemy_workspace_store",
        "sqlalchemy.dialects.sqlite",
        "alembic.command",
        "alembic.script",
        "sklearn.ensemble",
        "skops.io",
        "mlgate.config.settings",
        "mlgate.models.host.loaded_model",
        "mlgate.registry.client",
    ]
)


def start_warm_process(command, environment, channels):
    """Replace `start_process`. A model's own interpreter starts as usual."""
    if command != STARTUP_COMMAND:
        return start_process(command, environment, channels)
    return _WarmProcess(environment, channels)


class _WarmProcess:
    """The subset of the `subprocess.Popen` interface that a worker group uses."""

    def __init__(self, environment, channels):
        descriptors = [list(map(_InheritedDescriptor, channel)) for channel in channels]
        self._process = _CONTEXT.Process(target=_run_startup, args=(environment, descriptors))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self._process.exitcode is None:
            raise subprocess.TimeoutExpired("worker", timeout)
        return self._process.exitcode


class _InheritedDescriptor:
    """A file descriptor that is unpickled as its duplicate in the child process."""

    def __init__(self, descriptor):
        self._descriptor = descriptor

    def __reduce__(self):
        return operator.methodcaller("detach"), (DupFd(self._descriptor),)


def _run_startup(environment, channels):
    from mlgate.workers import startup, supervisor

    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    supervisor._INITIAL_PARENT_PID = os.getppid()  # The fork server imported the module.
    for standard_descriptor, descriptor in enumerate(channels[0]):
        os.dup2(descriptor, standard_descriptor)
        os.close(descriptor)
    sys.argv[1:] = [",".join(map(str, channel)) for channel in channels[1:]]
    startup.main()
