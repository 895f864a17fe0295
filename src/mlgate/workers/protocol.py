"""The messages between the parent and a worker, and the process utilities that both use.

A worker first sends its process id. It then sends exactly one reply for each request.
"""

from __future__ import annotations

import json
import os
import pickle
from contextlib import suppress
from typing import IO, Any, NamedTuple, Union

HAS_SUPERVISOR = os.name == "posix"
"""Whether each worker leads a process group, which a supervisor ends. Windows has no groups."""
SECRETS_RECORD_PREFIX = b"\0mlgate-secrets:"


class Channel(NamedTuple):
    """One end of each of a worker's pipes."""

    request_fd: int
    reply_fd: int
    output_fd: int
    """The standard output and standard error of the worker and its descendants."""


class BuildRequest(NamedTuple):
    """Create the worker's hosted object by calling `factory`, which is written `module:name`."""

    factory: str
    arguments: tuple[Any, ...]


class CallRequest(NamedTuple):
    """Call a method of the worker's hosted object."""

    method: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


class PreloadRequest(NamedTuple):
    """Import `modules` until another request arrives."""

    modules: tuple[str, ...]


class ResultReply(NamedTuple):
    """The return value of a request."""

    value: Any


class ErrorReply(NamedTuple):
    """The message of an exception that a request raised."""

    message: str


class ExitReply(NamedTuple):
    """The exit of a worker, sent by its supervisor."""

    exit_code: int | None
    """Negative for a signal, and None if it is unknown."""


Request = Union[BuildRequest, CallRequest, PreloadRequest]
Reply = Union[ResultReply, ErrorReply, ExitReply]


def send_message(stream: IO[bytes], message: Request | Reply) -> None:
    """Pickle `message` to `stream`, and flush it."""
    pickle.dump(message, stream, protocol=5)
    stream.flush()


def send_secret_variable(output_fd: int, name: str, value: str) -> None:
    """Tell the output relay that the environment variable `name` has the secret `value`.

    The record is written to the output pipe, so it arrives before any output that contains `value`.
    """
    record = SECRETS_RECORD_PREFIX + json.dumps({name: value}).encode() + b"\n"
    with suppress(OSError):
        os.write(output_fd, record)


def kill_process_tree(pid: int) -> None:
    """Kill the process `pid` and all of its descendants."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [*root.children(recursive=True), root]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
