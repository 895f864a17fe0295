"""The cache directory, which keeps built environments between runs."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

# `Path.home` raises RuntimeError for a user with no home directory.
_CACHE_ERRORS = (OSError, ValueError, RuntimeError)


def get_cache_directory() -> Path:
    """Return `MLGATE_CACHE_DIR` or, by default, `mlgate` in the user's cache directory."""
    directory = os.environ.get("MLGATE_CACHE_DIR")
    if directory:
        return Path(directory).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mlgate").absolute()


def get_environments_directory() -> Path:
    return get_cache_directory() / "environments"


def is_cached_interpreter(python: Path) -> bool:
    """Return whether `python` belongs to an environment that mlgate built."""
    with suppress(*_CACHE_ERRORS):
        return python.is_relative_to(get_environments_directory())
    return False


class InterpreterHistory:
    """The interpreters that the last run of a registered model used.

    It only lets the next run start them early, so errors in reading or writing it are ignored.
    """

    def __init__(self, project_root: Path, model_name: str) -> None:
        self._file_name = hashlib.sha256(f"{project_root}\0{model_name}".encode()).hexdigest()[:16]

    def read_interpreters(self) -> list[Path]:
        """Return the recorded interpreters, or an empty list if there is no record."""
        with suppress(*_CACHE_ERRORS):
            return list(map(Path, self._path.read_text("utf-8").splitlines()))
        return []

    def write_interpreters(self, interpreters: Sequence[Path]) -> None:
        """Record `interpreters`, or delete the record if there are none."""
        with suppress(*_CACHE_ERRORS):
            if not interpreters:
                self._path.unlink()
                return
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.write_text("\n".join(map(str, interpreters)), "utf-8")

    @property
    def _path(self) -> Path:
        return get_cache_directory() / "last-used" / self._file_name
