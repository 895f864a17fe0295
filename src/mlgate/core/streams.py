"""Writing to standard streams that may be closed, full, non-blocking or without a reader."""

import io
import os
import select
from typing import Any


def reserve_standard_descriptors() -> None:
    """Open the null device on each of the descriptors 0, 1 and 2 that is closed.

    Otherwise the next pipe or file would get that number, and be used as a standard stream.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


class FailSafeFile(io.FileIO):
    """A writer on an open descriptor. After an error, it discards all data instead of raising."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self.error: OSError | None = None
        """The error of the write that failed, if any."""

    def write(self, data: Any) -> int:
        """Write all of `data`, waiting for the reader if necessary, and return its byte count."""
        remaining = memoryview(data).cast("B")
        byte_count = len(remaining)
        while remaining and self.error is None:
            try:
                remaining = remaining[os.write(self.fileno(), remaining) :]
            except BlockingIOError:  # Any process that shares the pipe can make it non-blocking.
                select.select([], [self], [])
            except OSError as error:
                self.error = error
        return byte_count
