"""The parent process of a group of workers, which ends every process that they start.

Each worker leads its own process group. The supervisor runs no user code, so it still works when a
model has crashed or holds the GIL, and when mlgate's main process was killed by SIGKILL.
"""

from __future__ import annotations

import math
import os
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from mlgate.workers.protocol import Channel, ExitReply, send_message

SHUTDOWN_GRACE_SECONDS = 3
"""The time that a worker has to exit after its request pipe closes."""
TERMINATION_GRACE_SECONDS = 2
"""The time between SIGTERM and SIGKILL for the processes that outlive their worker.

joblib's resource tracker ignores SIGTERM, and uses this time to remove its files in /dev/shm.
"""
_IDLE_POLL_MILLISECONDS = 500
_SHUTDOWN_POLL_MILLISECONDS = 50
_PR_SET_CHILD_SUBREAPER = 36
_INITIAL_PARENT_PID = os.getppid()


def become_subreaper() -> None:
    """On Linux, make this process the parent of every descendant whose own parent exits."""
    if sys.platform == "linux":
        with suppress(ImportError):  # An interpreter may be built without ctypes.
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


class Supervisor:
    """Supervises the child processes in `channels_by_pid`, each of which is a worker."""

    def __init__(self, channels_by_pid: dict[int, Channel]) -> None:
        self._running_workers = dict(channels_by_pid)
        # For each process group that may have members, the monotonic time at which it is killed.
        self._kill_deadlines = dict.fromkeys(channels_by_pid, math.inf)
        self._poller = select.poll()

    def run(self) -> None:
        """Return when every worker and all of its descendants have exited."""
        wakeup_fd = _create_child_exit_pipe()
        self._poller.register(wakeup_fd, select.POLLIN)
        for channel in self._running_workers.values():
            self._poller.register(channel.request_fd, select.POLLHUP)
        while True:
            self._reap_children()
            self._kill_overdue_groups()
            if not self._kill_deadlines:
                break
            is_idle = min(self._kill_deadlines.values()) == math.inf
            timeout = _IDLE_POLL_MILLISECONDS if is_idle else _SHUTDOWN_POLL_MILLISECONDS
            ready_fds = {descriptor for descriptor, _ in self._poller.poll(timeout)}
            if wakeup_fd in ready_fds:
                os.read(wakeup_fd, 4096)
            self._set_shutdown_deadlines(ready_fds)
        while self._reap_children() and _kill_adopted_children():
            self._poller.poll(_SHUTDOWN_POLL_MILLISECONDS)

    def _set_shutdown_deadlines(self, closed_fds: set[int]) -> None:
        """Set a deadline for each worker whose request pipe is in `closed_fds`."""
        # A fork of the main process keeps the pipes open after the main process has died.
        is_orphaned = os.getppid() != _INITIAL_PARENT_PID
        for pid, channel in self._running_workers.items():
            is_disconnected = is_orphaned or channel.request_fd in closed_fds
            if is_disconnected and self._kill_deadlines[pid] == math.inf:
                self._kill_deadlines[pid] = time.monotonic() + SHUTDOWN_GRACE_SECONDS
                self._poller.unregister(channel.request_fd)

    def _reap_children(self) -> bool:
        """Reap the children that have exited, and return whether any child remains."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if pid in self._running_workers:
                self._handle_worker_exit(pid, os.waitstatus_to_exitcode(status))

    def _handle_worker_exit(self, pid: int, exit_code: int) -> None:
        """Terminate the process group of the worker `pid`, and report its `exit_code`."""
        _signal_group(pid, signal.SIGTERM)
        self._kill_deadlines[pid] = time.monotonic() + TERMINATION_GRACE_SECONDS
        channel = self._running_workers.pop(pid)
        with suppress(KeyError):
            self._poller.unregister(channel.request_fd)
        os.close(channel.request_fd)
        os.set_blocking(channel.reply_fd, False)  # The pipe may be full, with no active reader.
        with suppress(OSError), os.fdopen(channel.reply_fd, "wb") as reply_stream:
            send_message(reply_stream, ExitReply(exit_code))

    def _kill_overdue_groups(self) -> None:
        """Kill the groups that are past their deadline, and stop tracking those that have ended."""
        for pid, deadline in list(self._kill_deadlines.items()):
            is_overdue = time.monotonic() >= deadline
            has_members = _signal_group(pid, signal.SIGKILL if is_overdue else 0)
            if pid not in self._running_workers and (is_overdue or not has_members):
                del self._kill_deadlines[pid]


def _create_child_exit_pipe() -> int:
    """Return a descriptor that becomes readable whenever a child process exits."""
    read_fd, write_fd = os.pipe()
    os.set_blocking(write_fd, False)
    signal.set_wakeup_fd(write_fd, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return read_fd


def _signal_group(group_id: int, signal_number: int) -> bool:
    """Send `signal_number` to the process group `group_id`. Return whether a process got it."""
    try:
        os.killpg(group_id, signal_number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _kill_adopted_children() -> bool:
    """Kill this process's children, which left their worker's group. Return whether there is one.

    It reads /proc, because a model's own environment may not have psutil.
    """
    has_killed = False
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            parent_pid = int((path / "stat").read_bytes().rpartition(b")")[2].split()[1])
            if parent_pid == os.getpid():
                os.kill(int(path.name), signal.SIGKILL)
                has_killed = True
    return has_killed
