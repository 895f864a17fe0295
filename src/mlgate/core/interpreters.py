"""Finding and inspecting Python interpreters other than the one that runs mlgate."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CURRENT_PYTHON_VERSION = "{}.{}".format(*sys.version_info)
ENVIRONMENT_PYTHON = Path("Scripts/python.exe" if os.name == "nt" else "bin/python")
"""The interpreter's path within a virtual environment."""

_INSPECTION_TIMEOUT_SECONDS = 30
_INSPECTION_SCRIPT = """
import json, sys
print(json.dumps(["%d.%d" % sys.version_info[:2], sys.executable, sys.prefix, sys.path]))
"""


@dataclass(frozen=True)
class Interpreter:
    """A working Python interpreter."""

    executable: Path
    version: str
    """The minor version, such as `3.11`."""
    prefix: Path
    package_directories: tuple[str, ...]
    """Its `sys.path` after the standard library: site-packages and editable installs."""


def get_minor_version(version: str) -> str:
    """Return the first two components of `version`.

    >>> get_minor_version("3.11.7")
    '3.11'
    """
    return ".".join(version.split(".")[:2])


def inspect_interpreter(executable: Path | str) -> Interpreter | None:
    """Run `executable` and describe it, or return None if it is not a working Python."""
    try:
        output = subprocess.check_output(
            [executable, "-E", "-c", _INSPECTION_SCRIPT],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_INSPECTION_TIMEOUT_SECONDS,
        )
        version, real_executable, prefix, search_path = json.loads(output.splitlines()[-1])
    except OSError, subprocess.SubprocessError, ValueError, IndexError:
        return None
    is_site_directory = [entry.endswith("-packages") for entry in search_path]
    first_index = is_site_directory.index(True) if any(is_site_directory) else len(search_path)
    return Interpreter(
        Path(real_executable), version, Path(prefix), tuple(search_path[first_index:])
    )


def find_project_interpreter(project_root: Path) -> Interpreter | None:
    """Return the interpreter of the project's own tools, or None if that is mlgate's.

    It is the one in the project's `.venv` or `venv`, or else the `python` on the PATH, which is
    an activated environment's or a CI job's.
    """
    candidates = [project_root / name / ENVIRONMENT_PYTHON for name in (".venv", "venv")]
    for executable in filter(None, [*candidates, shutil.which("python")]):
        interpreter = inspect_interpreter(executable)
        if interpreter:
            is_current = interpreter.prefix.resolve() == Path(sys.prefix).resolve()
            return None if is_current else interpreter
    return None


def find_installed_python(version: str, project_root: Path) -> Path | None:
    """Return an installed interpreter of the minor `version`, or None if there is none."""
    if version == CURRENT_PYTHON_VERSION:
        return Path(sys.executable)
    for executable in _list_candidate_executables(version, project_root):
        interpreter = inspect_interpreter(executable)
        if interpreter and interpreter.version == version:
            return interpreter.executable
    return None


def _list_candidate_executables(version: str, project_root: Path) -> Iterator[Path | str]:
    yield f"python{version}"
    # pyenv's shims run only the versions that are selected, so uv does not find the others.
    pyenv_root = Path(os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv"))  # noqa: PTH111
    yield from sorted(pyenv_root.glob(f"versions/{version}*/bin/python{version}"), reverse=True)
    project_interpreter = find_project_interpreter(project_root)
    if project_interpreter:
        yield project_interpreter.executable
