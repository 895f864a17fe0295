"""The output directory for reports. It never retains the verdict of an earlier run."""

import itertools
import re
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from types import TracebackType
from typing import Self

from mlgate.core.errors import GateError, describe_error, wrap_errors

_REPORT_FILE_NAMES = ("report.html", "report.md", "junit.xml", "report.json")
_HTML_REPORT_BYTES = 5_000_000
_GENERATOR_MARKER = re.compile(rb'<!-- mlgate -->|"generator": "mlgate"|<testsuites name="mlgate"')
_MARKER_SEARCH_BYTES = 80


class ReportDirectory:
    """A context manager that replaces the reports in `path`.

    On entry, it removes the previous run's reports. If the body raises an exception, it writes
    reports that contain the error.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._staging_directory: Path | None = None

    def __enter__(self) -> Self:
        self._remove_previous_reports()
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error and self.path.is_dir():
            with suppress(GateError):
                self._write_error_reports(error)
        if self._staging_directory:
            shutil.rmtree(self._staging_directory, ignore_errors=True)

    def reserve_space(self) -> None:
        """Stage a placeholder, so that a full or read-only disk fails before any registry write."""
        self.stage({_REPORT_FILE_NAMES[0]: " " * _HTML_REPORT_BYTES})

    @property
    def staging_directory(self) -> Path:
        """The directory that contains the files until `commit`. It is created on first access."""
        if self._staging_directory is None:
            with self._wrap_write_errors():
                self.path.mkdir(parents=True, exist_ok=True)
                self._staging_directory = Path(tempfile.mkdtemp(prefix=".mlgate-", dir=self.path))
        return self._staging_directory

    def stage(self, files: Mapping[str, str]) -> None:
        """Write `files`, a mapping from file name to text, to the staging directory."""
        with self._wrap_write_errors():
            for name, text in files.items():
                (self.staging_directory / name).write_bytes(text.encode())

    def commit(self) -> None:
        """Move the staged reports into `path`."""
        with self._wrap_write_errors():
            for name in _REPORT_FILE_NAMES:
                (self.staging_directory / name).replace(self.path / name)

    def _remove_previous_reports(self) -> None:
        with self._wrap_write_errors():
            for name in _REPORT_FILE_NAMES:
                with suppress(FileNotFoundError):
                    _remove_or_back_up(self.path / name)

    def _write_error_reports(self, error: BaseException) -> None:
        from mlgate.report.render.formats import render_error_files

        self._remove_previous_reports()
        if isinstance(error, GateError):
            gate_error = error
        elif isinstance(error, Exception):
            gate_error = GateError(f"{describe_error(error)}.")
        else:
            gate_error = GateError("The run was interrupted.")
        self.stage(render_error_files(str(gate_error), gate_error.check))
        self.commit()

    def _wrap_write_errors(self) -> AbstractContextManager[None]:
        problem = f"Reports cannot be written in {self.path}"
        remedy = "Make it a writable directory with free space, or pass --output."
        return wrap_errors(problem, remedy)


def _remove_or_back_up(path: Path) -> None:
    """Remove `path` if mlgate wrote it. Otherwise rename it to the first free `NAME.1`, `.2`..."""
    with path.open("rb") as file:
        marker = _GENERATOR_MARKER.search(file.read(_MARKER_SEARCH_BYTES))
    if marker:
        path.unlink()
    else:
        backup_paths = (path.with_name(f"{path.name}.{number}") for number in itertools.count(1))
        path.rename(next(backup for backup in backup_paths if not backup.exists()))
