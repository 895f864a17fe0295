"""The worker's side: host one object, and serve calls to it until the request pipe closes."""

from __future__ import annotations

import gc
import importlib
import os
import pickle
import pkgutil
import queue
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import IO

from mlgate.core.errors import GateError, describe_error
from mlgate.workers.protocol import (
    HAS_SUPERVISOR,
    BuildRequest,
    Channel,
    ErrorReply,
    PreloadRequest,
    Reply,
    Request,
    ResultReply,
    kill_process_tree,
    send_message,
)
from mlgate.workers.supervisor import SHUTDOWN_GRACE_SECONDS


def serve_channel(channel: Channel) -> None:
    """Serve the requests on `channel` until it closes, and prepare the process to exit."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with suppress(BrokenPipeError), os.fdopen(channel.reply_fd, "wb") as reply_stream:
        _serve_requests(os.fdopen(channel.request_fd, "rb"), reply_stream)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    gc.freeze()  # This skips the interpreter's final collections. Exit handlers still run.


def _serve_requests(request_stream: IO[bytes], reply_stream: IO[bytes]) -> None:
    request_queue: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
    busy_event = threading.Event()
    threading.Thread(
        target=_read_requests, args=(request_stream, request_queue, busy_event), daemon=True
    ).start()
    send_message(reply_stream, ResultReply(os.getpid()))
    hosted_object = None
    pending_modules: list[str] = []
    while (request := _wait_for_request(request_queue, pending_modules, busy_event)) is not None:
        busy_event.set()
        reply: Reply = ResultReply(None)
        try:
            if isinstance(request, PreloadRequest):
                pending_modules = list(request.modules)
            elif isinstance(request, BuildRequest):
                pending_modules = []
                factory = pkgutil.resolve_name(request.factory)
                hosted_object = factory(*request.arguments)
                gc.freeze()
                gc.enable()
            elif hosted_object is None:
                raise GateError(f"{request.method} was called before the worker's object was built")
            else:
                method = getattr(hosted_object, request.method)
                reply = ResultReply(method(*request.arguments, **request.keywords))
        except GateError as error:
            reply = ErrorReply(str(error))
        except Exception as error:
            reply = ErrorReply(describe_error(error))
        busy_event.clear()
        del request  # Free the batch while the parent builds the next one.
        send_message(reply_stream, reply)


def _wait_for_request(
    request_queue: queue.SimpleQueue[Request | None],
    pending_modules: list[str],
    busy_event: threading.Event,
) -> Request | None:
    """Return the next request, or None at the end. Import `pending_modules` until it arrives."""
    while pending_modules and request_queue.empty():
        busy_event.set()
        with suppress(Exception):
            importlib.import_module(pending_modules.pop(0))
        busy_event.clear()
    return request_queue.get()


def _read_requests(
    request_stream: IO[bytes],
    request_queue: queue.SimpleQueue[Request | None],
    busy_event: threading.Event,
) -> None:
    """Queue requests until the parent closes the pipe or dies, and then end this process."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            request_queue.put(pickle.load(request_stream))
    request_queue.put(None)
    if busy_event.is_set():
        _terminate_process_group()
    time.sleep(SHUTDOWN_GRACE_SECONDS)
    os._exit(1)


def _terminate_process_group() -> None:
    """Terminate this worker and its child processes."""
    if HAS_SUPERVISOR:
        os.killpg(os.getpid(), signal.SIGTERM)
        return
    with suppress(ImportError):  # A user's interpreter may not have psutil.
        kill_process_tree(os.getpid())
    os._exit(1)
