"""The entry point of a worker group: it starts the workers, and then becomes their supervisor."""

from __future__ import annotations

import gc
import importlib
import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial

from mlgate.core.redaction import watch_environment
from mlgate.workers.native_threads import disable_native_threads, is_single_threaded
from mlgate.workers.protocol import HAS_SUPERVISOR, Channel, send_secret_variable
from mlgate.workers.server import serve_channel
from mlgate.workers.supervisor import Supervisor, become_subreaper

STARTUP_COMMAND = [sys.executable, "-P", "-c", "from mlgate.workers.startup import main; main()"]
_WORKER_FLAG = "--worker"
_INITIAL_ENVIRONMENT = dict(os.environ)
# skops, which loads scikit-learn models, looks for each of SciPy's functions in every module that
# was imported before it. With SciPy ahead of MLflow's thousand modules, it starts in half the time.
_SHARED_IMPORTS = ("scipy.special", "mlflow.pyfunc")
# A `Popen` that is garbage-collected reaps its process, which the supervisor must do instead.
_spawned_processes: list[subprocess.Popen[bytes]] = []


def main(command: list[str] = STARTUP_COMMAND) -> None:
    """Start a worker on the standard streams, and one for each argument, which is a `Channel`.

    `command` starts this function in a new interpreter. With `_WORKER_FLAG` as its only argument,
    that process is a worker itself.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The main process handles Ctrl-C.
    channel = Channel(os.dup(0), os.dup(1), os.dup(2))
    # A model that uses the standard streams must not read or write the protocol's pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stderr = os.fdopen(2, "w", 1, "utf-8", "backslashreplace", closefd=False)  # By line.
    sys.stdout = sys.stderr
    gc.disable()  # Imports create many objects and no garbage.
    if HAS_SUPERVISOR and sys.argv[1:] != [_WORKER_FLAG]:
        channels = [Channel(*map(int, argument.split(","))) for argument in sys.argv[1:]]
        channel = _start_workers([channel, *channels], command)
    _import_shared_modules()
    watch_environment(partial(send_secret_variable, channel.output_fd))
    serve_channel(channel)


def _import_shared_modules() -> None:
    # MLflow imports pyspark to look for a session, and a worker has none. The import is unblocked
    # before a model is loaded, since the model may need it.
    sys.modules["pyspark"] = None  # type: ignore[assignment]
    for module in _SHARED_IMPORTS:
        with suppress(Exception):  # The build request reports a missing or broken module.
            importlib.import_module(module)
    gc.freeze()


def _start_workers(channels: list[Channel], command: list[str]) -> Channel:
    """Start a worker for each of `channels`, and supervise them until this process exits.

    The function returns only in a forked worker, with that worker's channel.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # An inherited SIG_IGN would discard exit codes.
    if len(channels) > 1:
        with disable_native_threads(enabled=True):
            _import_shared_modules()
    become_subreaper()
    channels_by_pid = {}
    for channel in channels:
        # A fork would inherit the other threads' locks.
        pid = os.fork() if is_single_threaded() else _spawn_worker(channel, command)
        if pid == 0:
            os.setsid()
            _select_channel(channels, channel)
            return channel
        channels_by_pid[pid] = channel
    Supervisor(channels_by_pid).run()
    os._exit(0)


def _select_channel(channels: list[Channel], current_channel: Channel) -> None:
    """Send output to `current_channel`, and close the other `channels`."""
    os.dup2(current_channel.output_fd, 1)
    os.dup2(current_channel.output_fd, 2)
    for channel in channels:
        for descriptor in channel:
            if channel is current_channel:
                os.set_inheritable(descriptor, False)
            else:
                os.close(descriptor)


def _spawn_worker(channel: Channel, command: list[str]) -> int:
    """Start a worker for `channel` in a new interpreter, and return its process id."""
    process = subprocess.Popen(
        [*command, _WORKER_FLAG],
        stdin=channel.request_fd,
        stdout=channel.reply_fd,
        stderr=channel.output_fd,
        env=_INITIAL_ENVIRONMENT,
        start_new_session=True,
    )
    _spawned_processes.append(process)
    return process.pid
