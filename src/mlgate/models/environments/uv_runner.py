"""Running uv with the user's index settings, in processes that can be stopped."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from mlgate.core.errors import GateError
from mlgate.core.formatting import BUILD_STEP_PREFIX, ProgressCallback
from mlgate.core.redaction import redact
from mlgate.models.environments.pip_settings import get_uv_index_variables

_MAX_ERROR_LENGTH = 500


class UvError(GateError):
    """uv exited with an error."""

    def __init__(self, output: str) -> None:
        self.output = redact(output, is_third_party=True)
        super().__init__(f"uv: {self.output[-_MAX_ERROR_LENGTH:].rstrip('.')}")


class UvRunner:
    """Runs uv commands, and reports their milestones as progress."""

    def __init__(self, progress: ProgressCallback) -> None:
        self._progress = progress
        self._processes: set[subprocess.Popen[str]] = set()
        self._is_stopped = False

    @cached_property
    def variables(self) -> dict[str, str]:
        """The environment variables that uv runs with by default."""
        return get_uv_index_variables() | dict(os.environ)

    def run(
        self,
        arguments: Sequence[str | Path],
        working_directory: Path,
        variables: Mapping[str, str] | None = None,
    ) -> str:
        """Run `uv ARGUMENTS` and return its output. Raise `UvError` if it fails."""
        from uv import find_uv_bin

        lines = []
        with subprocess.Popen(
            [find_uv_bin(), "--color", "never", *arguments],
            cwd=working_directory,
            env=variables or self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process:
            self._processes.add(process)
            if self._is_stopped:
                process.kill()
            for line in process.stdout or ():
                lines.append(line.strip())
                if re.match(r"(Resolved|Downloading|Building|Installed) ", line):
                    self._progress(f"{BUILD_STEP_PREFIX}: {redact(lines[-1], is_third_party=True)}")
        self._processes.discard(process)
        if process.returncode:
            raise UvError(" ".join(lines))
        return "\n".join(lines)

    def stop(self) -> None:
        """Kill the running commands, and any that are started later."""
        self._is_stopped = True
        for process in list(self._processes):
            process.kill()
