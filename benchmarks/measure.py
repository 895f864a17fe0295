"""Measurement of the wall time and peak memory of a command and all its subprocesses."""

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from mlgate.workers.protocol import kill_process_tree

MEMORY_LIMIT_BYTES = 12e9
TIMEOUT_SECONDS = 300
_PSS_POLL_SECONDS = 0.05
_RSS_POLL_SECONDS = 0.005


@dataclass(frozen=True)
class Measurement:
    """The resource usage and the output of one run of a command."""

    seconds: float
    peak_bytes: float
    """The total proportional set size (PSS), which counts a shared page once."""
    parent_peak_bytes: float
    """The PSS of the command's own process, without its subprocesses."""
    stdout: str
    abort_reason: str | None
    """The limit that the command exceeded, if it was killed."""


def measure_command(command: list[str], directory: Path, *, track_pss: bool = False) -> Measurement:
    """Run `command` in `directory`. Kill it if it exceeds a limit, and exit if it fails.

    Reading PSS slows a process. Without `track_pss`, only the parent's resident set size is read,
    to enforce the memory limit.
    """
    variables = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "PYTHONDONTWRITEBYTECODE": ""}
    peak_bytes = 0
    parent_peak_bytes = 0
    abort_reason = None
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=directory, stdout=stdout, stderr=stderr, env=variables
        )
        parent = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):
                if track_pss:
                    sizes = list(map(_read_pss, [parent, *parent.children(recursive=True)]))
                else:
                    sizes = [parent.memory_info().rss]
                peak_bytes = max(peak_bytes, sum(sizes))
                parent_peak_bytes = max(parent_peak_bytes, sizes[0])
            if peak_bytes > MEMORY_LIMIT_BYTES:
                abort_reason = f"over {MEMORY_LIMIT_BYTES / 1e9:g} GB"
            elif time.perf_counter() - start_time > TIMEOUT_SECONDS:
                abort_reason = f"over {TIMEOUT_SECONDS} s"
            if abort_reason:
                kill_process_tree(process.pid)
            time.sleep(_PSS_POLL_SECONDS if track_pss else _RSS_POLL_SECONDS)
        seconds = time.perf_counter() - start_time
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode and not abort_reason:
            raise SystemExit(f"{' '.join(command)} failed:\n{stderr.read()[-2000:]}")
        return Measurement(seconds, peak_bytes, parent_peak_bytes, stdout.read(), abort_reason)


def _read_pss(process: psutil.Process) -> int:
    """Return the PSS of `process` in bytes, or its resident set size on platforms without PSS."""
    memory = process.memory_full_info()
    return getattr(memory, "pss", memory.rss)
