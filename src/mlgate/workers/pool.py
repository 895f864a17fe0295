"""The parent's side: start workers, call them with a timeout, and reap them all on exit."""

import os
import pickle
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from mlgate.core.errors import GateError
from mlgate.workers.group import WorkerGroup
from mlgate.workers.protocol import (
    HAS_SUPERVISOR,
    BuildRequest,
    CallRequest,
    ErrorReply,
    ExitReply,
    PreloadRequest,
    Reply,
    Request,
    ResultReply,
    kill_process_tree,
    send_message,
)

# Importing MLflow takes most of a worker's run time, so one interpreter imports it for a group of
# workers and then forks; see `startup.main`. On macOS and Windows, where forking is unsafe, each
# worker is a separate group.
CAN_FORK = sys.platform == "linux"
# A command needs one worker for the registry, and one for each model. The models of `evaluate` are
# the candidate, the champion and the refit.
WORKER_COUNTS = {"evaluate": 4, "monitor": 3, "init": 3, "promote": 1, "rollback": 1, "status": 1}
_prestarted_pools: list[WorkerPool] = []


class WorkerLostError(GateError):
    """The worker's process died or timed out. The message completes "Its process ..."."""


class Worker:
    """A handle on one process that hosts one object."""

    def __init__(self, group: WorkerGroup, index: int) -> None:
        self._group = group
        self._request_stream = group.request_streams[index]
        self._reply_stream = group.reply_streams[index]
        # Calls run on one thread, so an interrupted caller leaves no half-read reply.
        self._executor = ThreadPoolExecutor(1)
        self._pid_future: Future[int] = self._executor.submit(self._receive_reply)
        self._last_future: Future[Any] = self._pid_future
        self._has_timed_out = False

    @property
    def has_started(self) -> bool:
        """Whether the process has sent its id, or has died before that."""
        return self._pid_future.done()

    def build_object(self, factory: str, *arguments: Any, timeout: float | None) -> Future[Any]:
        """Create the hosted object by calling `factory`, which is written `module:name`."""
        return self._submit_request(BuildRequest(factory, arguments), timeout)

    def call_method(
        self, method: str, *arguments: Any, keywords: Mapping[str, Any] = {}, timeout: float | None
    ) -> Future[Any]:
        """Call `method` of the hosted object. The process is killed after `timeout` seconds."""
        return self._submit_request(CallRequest(method, arguments, dict(keywords)), timeout)

    def preload_modules(self, modules: Sequence[str]) -> None:
        """Import `modules` until another request arrives. Import errors are ignored."""
        self._submit_request(PreloadRequest(tuple(modules)), None)

    def wait_for_pending_calls(self, timeout: float) -> None:
        """Wait at most `timeout` seconds for the submitted calls to complete."""
        if self.has_started:
            wait([self._last_future], timeout)

    def close_input(self) -> None:
        """Close the request pipe, which makes the process exit. Do not wait for it."""
        self._executor.shutdown(wait=False, cancel_futures=True)
        with suppress(OSError):
            self._request_stream.close()

    def _submit_request(self, request: Request, timeout: float | None) -> Future[Any]:
        self._last_future = self._executor.submit(self._execute_request, request, timeout)
        return self._last_future

    def _execute_request(self, request: Request, timeout: float | None) -> Any:
        pid = self._pid_future.result()
        timer = threading.Timer(timeout or 0, self._kill_on_timeout, [pid])
        if timeout:
            timer.start()
        try:
            with suppress(OSError):  # If the process has exited, the reply gives its exit code.
                send_message(self._request_stream, request)
            return self._receive_reply()
        except WorkerLostError:
            if self._has_timed_out:
                raise WorkerLostError(f"timed out after {timeout:g} s") from None
            raise
        finally:
            timer.cancel()

    def _kill_on_timeout(self, pid: int) -> None:
        self._has_timed_out = True
        if not HAS_SUPERVISOR:
            kill_process_tree(pid)
            return
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)  # The supervisor ends its descendants.

    def _receive_reply(self) -> Any:
        try:
            reply: Reply = pickle.load(self._reply_stream)
        except EOFError, pickle.UnpicklingError:
            # The supervisor did not report an exit code, so it may have died itself.
            reply = ExitReply(self._group.get_failure_exit_code(timeout=1))
        match reply:
            case ExitReply(None):
                raise WorkerLostError("died")
            case ExitReply(int(exit_code)) if exit_code < 0:
                raise WorkerLostError(f"died on signal {-exit_code}")
            case ExitReply(exit_code):
                raise WorkerLostError(f"died with exit code {exit_code}")
            case ErrorReply(message):
                raise GateError(message)
            case ResultReply(value):
                return value


class WorkerPool:
    """Idle workers, which import MLflow in the background from the moment that they start.

    A foreign worker runs in an interpreter other than mlgate's.
    """

    def __init__(self) -> None:
        self._workers_by_group: dict[WorkerGroup, list[Worker]] = {}
        self._idle_workers: list[Worker] = []
        self._idle_foreign_workers: dict[Path, list[Worker]] = defaultdict(list)
        self._is_closed = False
        self._lock = threading.Lock()

    @classmethod
    def start(cls, worker_count: int) -> WorkerPool:
        """Return a pool of `worker_count` new workers."""
        group_sizes = [worker_count] if CAN_FORK else [1] * worker_count
        pool = cls()
        for size in group_sizes:
            pool._idle_workers += pool._add_group(WorkerGroup.start(size))
        return pool

    def acquire_worker(self) -> Worker:
        """Return an idle worker, or start one if none is idle."""
        with self._lock:
            self._require_open()
            if self._idle_workers:
                return self._idle_workers.pop(0)
            return self._add_group(WorkerGroup.start(1))[0]

    def acquire_external_worker(
        self, python: Path, variables: Mapping[str, str], *, is_new_environment: bool
    ) -> Worker:
        """Return a worker that runs in the interpreter `python`, without mlgate's dependencies.

        If `is_new_environment`, idle workers are not reused, because they were started in the
        environment that it replaced.
        """
        with self._lock:
            self._require_open()
            idle_workers = self._idle_foreign_workers[python]
            if idle_workers and not is_new_environment:
                return idle_workers.pop()
            return self._start_foreign_worker(python, variables)

    def preload_modules(
        self, python: Path | None, variables: Mapping[str, str], modules: Sequence[str]
    ) -> None:
        """Import `modules` in the next worker to be acquired for `python` (None for mlgate's)."""
        with self._lock:
            if python is None:
                worker = self._idle_workers[0]
            else:
                worker = self._start_foreign_worker(python, variables)
                self._idle_foreign_workers[python].append(worker)
            worker.preload_modules(modules)

    def stop_idle_workers(self) -> None:
        """Make every idle worker exit, without waiting for it."""
        with self._lock:
            for idle_workers in (self._idle_workers, *self._idle_foreign_workers.values()):
                while idle_workers:
                    idle_workers.pop().close_input()

    def close(self) -> None:
        """Stop every worker, and wait until all have exited."""
        with self._lock:
            self._is_closed = True
            workers_by_group = self._workers_by_group
            self._workers_by_group = {}
        for group, workers in workers_by_group.items():
            if not any(worker.has_started for worker in workers):
                group.kill()
            for worker in workers:
                worker.close_input()
        for group in workers_by_group:
            group.wait_for_exit()

    def _require_open(self) -> None:
        if self._is_closed:
            raise WorkerLostError("was stopped")

    def _start_foreign_worker(self, python: Path, variables: Mapping[str, str]) -> Worker:
        return self._add_group(WorkerGroup.start_foreign(python, variables))[0]

    def _add_group(self, group: WorkerGroup) -> list[Worker]:
        workers = [Worker(group, index) for index in range(len(group.request_streams))]
        self._workers_by_group[group] = workers
        return workers


def start_workers(worker_count: int) -> closing[WorkerPool]:
    """Return a context for the prestarted pool, or else for a new one of `worker_count` workers."""
    pool = _prestarted_pools.pop() if _prestarted_pools else WorkerPool.start(worker_count)
    return closing(pool)


@contextmanager
def prestart_workers(worker_count: int) -> Iterator[None]:
    """Start the pool that the first call of `start_workers` in the body will return."""
    with closing(WorkerPool.start(worker_count)) as pool:
        _prestarted_pools.append(pool)
        yield
