"""The main process's handle on one supervisor, and on the pipes of the workers that it starts."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mlgate.core.feast_import import get_user_environment
from mlgate.core.redaction import register_secrets
from mlgate.core.streams import reserve_standard_descriptors
from mlgate.workers.output_relay import start_output_relay
from mlgate.workers.protocol import Channel, kill_process_tree
from mlgate.workers.startup import STARTUP_COMMAND
from mlgate.workers.supervisor import SHUTDOWN_GRACE_SECONDS, TERMINATION_GRACE_SECONDS

_EXIT_TIMEOUT_SECONDS = SHUTDOWN_GRACE_SECONDS + TERMINATION_GRACE_SECONDS + 2
_OUTPUT_TIMEOUT_SECONDS = 5


class WorkerGroup:
    """The `worker_count` workers that `command` starts, with the environment `variables` added."""

    def __init__(self, command: list[str], variables: Mapping[str, str], worker_count: int) -> None:
        environment = {"MLFLOW_DISABLE_TELEMETRY": "true", **get_user_environment(), **variables}
        register_secrets(environment)
        reserve_standard_descriptors()
        pairs = [_create_channel_pair() for _ in range(worker_count)]
        try:
            self._process = start_process(command, environment, [child for _, child in pairs])
        except OSError:
            _close_channels([parent for parent, _ in pairs])
            raise
        finally:
            _close_channels([child for _, child in pairs])
        self.request_streams = [os.fdopen(parent.request_fd, "wb") for parent, _ in pairs]
        self.reply_streams = [os.fdopen(parent.reply_fd, "rb") for parent, _ in pairs]
        self._relay_threads = [start_output_relay(parent.output_fd) for parent, _ in pairs]

    @classmethod
    def start(cls, worker_count: int) -> WorkerGroup:
        """Start `worker_count` workers in mlgate's interpreter."""
        variables = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        return cls(STARTUP_COMMAND, variables, worker_count)

    @classmethod
    def start_foreign(cls, python: Path, variables: Mapping[str, str]) -> WorkerGroup:
        """Start one worker in the interpreter `python`, which does not have mlgate installed."""
        return cls([str(python), str(Path(__file__).with_name("bootstrap.py"))], variables, 1)

    def get_failure_exit_code(self, timeout: float) -> int | None:
        """Return the supervisor's exit code if it fails within `timeout` seconds, else None."""
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(timeout) or None
        return None

    def kill(self) -> None:
        """Kill the supervisor and all of its descendants."""
        if self._process.poll() is None:
            kill_process_tree(self._process.pid)

    def wait_for_exit(self) -> None:
        """Wait for the processes to exit after their request pipes close, and for their output."""
        kill_timer = threading.Timer(_EXIT_TIMEOUT_SECONDS, self.kill)
        kill_timer.start()
        try:
            self._process.wait()
        finally:
            kill_timer.cancel()
        for stream in self.reply_streams:
            stream.close()
        # A relay does not end while standard error is blocked, or another process has its pipe.
        deadline = time.monotonic() + _OUTPUT_TIMEOUT_SECONDS
        for thread in self._relay_threads:
            thread.join(deadline - time.monotonic())


def start_process(
    command: list[str], environment: Mapping[str, str], channels: Sequence[Channel]
) -> subprocess.Popen[bytes]:
    """Run `command`. The first of `channels` is its standard streams. The rest are arguments."""
    first_channel, *other_channels = channels
    return subprocess.Popen(
        command + [",".join(map(str, channel)) for channel in other_channels],
        stdin=first_channel.request_fd,
        stdout=first_channel.reply_fd,
        stderr=first_channel.output_fd,
        env=environment,
        pass_fds=[descriptor for channel in other_channels for descriptor in channel],
        # A signal to the job reaches only the main process, which then stops its workers.
        start_new_session=True,
    )


def _create_channel_pair() -> tuple[Channel, Channel]:
    """Return the main process's ends and the worker's ends of three new pipes."""
    request_read_fd, request_write_fd = os.pipe()
    reply_read_fd, reply_write_fd = os.pipe()
    output_read_fd, output_write_fd = os.pipe()
    return (
        Channel(request_write_fd, reply_read_fd, output_read_fd),
        Channel(request_read_fd, reply_write_fd, output_write_fd),
    )


def _close_channels(channels: Sequence[Channel]) -> None:
    for channel in channels:
        for descriptor in channel:
            os.close(descriptor)
