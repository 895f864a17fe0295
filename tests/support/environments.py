"""Virtual environments with other releases of Python, MLflow and Feast, installed by uv."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from mlgate.core.interpreters import inspect_interpreter

UV = Path(sys.executable).with_name("uv")


def create_environment(directory, *packages, python=sys.executable):
    """Install `packages` in a new environment at `directory`, and return its interpreter's path."""
    variables = os.environ | {"UV_PYTHON_DOWNLOADS": "never"}
    subprocess.run([UV, "venv", "-q", "--python", python, directory], env=variables, check=True)
    subprocess.run(
        [UV, "pip", "install", "-q", "-p", directory, *packages], env=variables, check=True
    )
    return directory / "bin" / "python"


def run_python(python, code, *arguments, cwd=None):
    result = subprocess.run(
        [python, "-c", code, *map(str, arguments)], cwd=cwd, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def find_python_or_skip(version):
    """Return the interpreter of the minor `version`, or skip the test if none is installed.

    Search the interpreters that `.ci/run` installs under `sys.prefix`, then pyenv, then the PATH.
    """
    install_roots = [Path(sys.prefix, "pythons"), Path.home() / ".pyenv" / "versions"]
    executables = [
        path
        for root in install_roots
        for path in sorted(root.glob(f"{version}*/bin/python{version}"))
    ]
    for path in [*executables, f"python{version}"]:
        interpreter = inspect_interpreter(path)
        if interpreter and interpreter.version == version:
            return interpreter.executable
    pytest.skip(f"Python {version} is not installed")
