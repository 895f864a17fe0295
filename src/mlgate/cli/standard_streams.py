"""The command's standard output and standard error, whose failures raise no exception."""

import io
import os
import sys

from mlgate.core.redaction import redact_registered_secrets, register_secrets, watch_environment
from mlgate.core.streams import FailSafeFile, reserve_standard_descriptors


class _RedactingStream(io.TextIOWrapper):
    """A stream that masks credentials. Any library may log a URI."""

    def write(self, text: str) -> int:
        """Write `text` with its credentials masked, and return its original length."""
        super().write(redact_registered_secrets(text))
        return len(text)


def replace_standard_streams() -> FailSafeFile:
    """Replace `sys.stdout` and `sys.stderr`, and return the file of the new `sys.stdout`."""
    reserve_standard_descriptors()
    register_secrets(os.environ)
    watch_environment(lambda name, value: register_secrets(value, name))
    stdout_file = FailSafeFile(1)
    sys.stdout = io.TextIOWrapper(stdout_file, "utf-8", "backslashreplace", line_buffering=True)
    sys.stderr = _RedactingStream(FailSafeFile(2), "utf-8", "backslashreplace", line_buffering=True)
    return stdout_file
