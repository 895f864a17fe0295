"""Copying the output of a worker and its descendants to standard error, redacted and escaped.

A secret may be split across any number of writes, so only complete lines are copied.
"""

import json
import os
import re
import sys
import threading
import time
from contextlib import suppress

from mlgate.core.ci_commands import escape_ci_commands
from mlgate.core.redaction import redact_registered_secrets, register_secrets
from mlgate.core.streams import FailSafeFile
from mlgate.workers.protocol import SECRETS_RECORD_PREFIX

MAX_LINE_LENGTH = 2**20
"""A longer line is broken, which bounds the memory that the relay uses."""
_MAX_SECRET_LENGTH = 2**16
_READ_SIZE = 2**16
_SMALL_READ_SIZE = 2**12
_BATCH_INTERVAL_SECONDS = 0.002
_SECRETS_RECORD = re.compile(re.escape(SECRETS_RECORD_PREFIX) + rb"(.*)\n")


class OutputFilter:
    """Redacts and escapes a byte stream that arrives in arbitrary chunks."""

    def __init__(self) -> None:
        self._partial_line = b""

    def filter_chunk(self, chunk: bytes) -> bytes:
        """Return the lines that `chunk` completes. A carriage return also ends a line."""
        data = _SECRETS_RECORD.sub(_register_record, self._partial_line + chunk)
        end_index = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        lines = _filter_text(data[:end_index])
        self._partial_line = data[end_index:]
        if len(self._partial_line) > MAX_LINE_LENGTH:
            # The line is redacted before it is broken. Its end may be the start of a secret.
            long_line = _filter_text(self._partial_line)
            lines += long_line[:-_MAX_SECRET_LENGTH] + b"\n"
            self._partial_line = long_line[-_MAX_SECRET_LENGTH:]
        return lines

    def flush(self) -> bytes:
        """Return the unterminated last line, if any, with a line feed."""
        return self.filter_chunk(b"\n") if self._partial_line else b""


def start_output_relay(read_fd: int) -> threading.Thread:
    """Return a running thread that relays the pipe `read_fd` until its end, and then closes it."""
    thread = threading.Thread(target=_relay_output, args=(read_fd,), daemon=True)
    thread.start()
    return thread


def _relay_output(read_fd: int) -> None:
    output_filter = OutputFilter()
    with os.fdopen(read_fd, "rb", buffering=0) as pipe:
        while chunk := pipe.read(_READ_SIZE):
            _write_to_stderr(output_filter.filter_chunk(chunk))
            if len(chunk) < _SMALL_READ_SIZE:  # Filtering many lines at once is much cheaper.
                time.sleep(_BATCH_INTERVAL_SECONDS)
    _write_to_stderr(output_filter.flush())


def _write_to_stderr(data: bytes) -> None:
    """Write `data` to the process's original standard error, unless that is closed or broken."""
    if data and sys.__stderr__:
        with suppress(OSError, ValueError), FailSafeFile(sys.__stderr__.fileno()) as file:
            file.write(data)


def _filter_text(data: bytes) -> bytes:
    text = redact_registered_secrets(data.decode(errors="surrogateescape"))
    return escape_ci_commands(text).encode(errors="surrogateescape")


def _register_record(match: re.Match[bytes]) -> bytes:
    """Register the variable in a record of `send_secret_variable`, and remove the record."""
    with suppress(ValueError):
        register_secrets(json.loads(match[1]))
    return b""
