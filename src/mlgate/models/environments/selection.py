"""Choosing the interpreter that a model runs in: `engine.model_environment`."""

import os
import platform
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mlgate.config.settings import EngineSettings
from mlgate.core.errors import GateError, format_list
from mlgate.core.formatting import RECORDED_ENVIRONMENT_PREFIX, ProgressCallback
from mlgate.core.interpreters import (
    CURRENT_PYTHON_VERSION,
    ENVIRONMENT_PYTHON,
    Interpreter,
    find_project_interpreter,
    inspect_interpreter,
)
from mlgate.core.packages import find_version_mismatches, get_installed_version, is_same_version
from mlgate.models.environments.builder import EnvironmentBuilder
from mlgate.models.environments.cache import is_cached_interpreter
from mlgate.models.environments.local_packages import find_local_packages, link_packages
from mlgate.models.saved_model import SavedModel

ENVIRONMENT_REMEDY = (
    "Set engine.model_environment to the path of a Python that has its packages, such as "
    ".venv/bin/python, or to `current` to run it beside mlgate."
)


@dataclass(frozen=True)
class Environment:
    """An interpreter to run a model in."""

    description: str
    python: Path | None = None
    """The executable, or None for mlgate's interpreter."""
    fallback_directory: Path | None = None
    """The directory that is searched last for the model's imports."""
    is_new: bool = False
    """Whether this run built it, so that a process started in it earlier cannot be used."""

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables of its workers.

        They make a cached environment keep its bytecode, even if the image disables bytecode.
        """
        if self.python is None or not is_cached_interpreter(self.python):
            return {}
        bytecode_directory = self.python.parents[1] / "bytecode"
        return {"PYTHONPYCACHEPREFIX": str(bytecode_directory), "PYTHONDONTWRITEBYTECODE": ""}


CURRENT_ENVIRONMENT = Environment("current")


class EnvironmentSelector:
    """Lists the environments that a model may run in, and builds recorded ones on demand."""

    def __init__(
        self, engine: EngineSettings, project_root: Path, progress: ProgressCallback
    ) -> None:
        self._engine = engine
        self._project_root = project_root
        self._builder = EnvironmentBuilder(project_root, progress)
        self._cleanup = ExitStack()

    def predict_environments(self, previous_interpreters: Sequence[Path]) -> list[Environment]:
        """Return the environments to start before the models' requirements are known.

        `previous_interpreters` are those that the last run used.
        """
        setting = self._engine.model_environment
        if setting == "current" or self._engine.type == "spark":
            return [CURRENT_ENVIRONMENT]
        if setting == "auto":
            environments = [Environment(setting, python) for python in previous_interpreters]
            return environments or [CURRENT_ENVIRONMENT]
        with suppress(GateError):  # Loading the model will report it.
            return [Environment(setting, self._find_configured_executable(setting))]
        return []

    def list_environments(self, saved_model: SavedModel) -> Iterator[Environment]:
        """Yield the environments to try the model in, the cheapest first.

        The next is requested, and so built, only if the model did not load in the previous one.
        """
        setting = self._engine.model_environment
        if self._engine.type == "spark":
            remedy = (
                f"Spark runs it beside mlgate, so save it under Python {CURRENT_PYTHON_VERSION}"
            )
            _require_compatible_bytecode(saved_model, CURRENT_PYTHON_VERSION, remedy)
            yield CURRENT_ENVIRONMENT
        elif setting == "auto":
            yield from self._list_automatic_environments(saved_model)
        else:
            remedy = "Set engine.model_environment to auto, or to the path of such a Python"
            if setting == "current":
                _require_compatible_bytecode(saved_model, CURRENT_PYTHON_VERSION, remedy)
                yield CURRENT_ENVIRONMENT
                return
            executable = self._find_configured_executable(setting)
            interpreter = inspect_interpreter(executable)
            if interpreter:  # Otherwise loading the model reports the error.
                _require_compatible_bytecode(saved_model, interpreter.version, remedy)
            yield Environment(setting, executable, self._project_root)

    def close(self) -> None:
        """Stop any build, and remove temporary files."""
        self._builder.stop()
        self._cleanup.close()

    def _list_automatic_environments(self, saved_model: SavedModel) -> Iterator[Environment]:
        has_libraries = _has_model_libraries(saved_model, None)
        suits_current = has_libraries and _is_python_compatible(saved_model, CURRENT_PYTHON_VERSION)
        if suits_current:
            yield CURRENT_ENVIRONMENT
        interpreter = self._project_interpreter
        if interpreter and _is_interpreter_compatible(saved_model, interpreter):
            description = f"project: {os.path.relpath(interpreter.executable, self._project_root)}"
            yield Environment(description, interpreter.executable, self._project_root)
        differences = _list_differences(saved_model)
        if not differences:
            return
        # Source code usually runs on a later Python, so mlgate's own is the last resort.
        has_fallback = has_libraries and not suits_current and not saved_model.has_bytecode
        try:
            yield self._build_recorded_environment(saved_model, differences)
        except GateError:
            if has_fallback:
                yield CURRENT_ENVIRONMENT
            raise
        if has_fallback:
            yield CURRENT_ENVIRONMENT

    @cached_property
    def _project_interpreter(self) -> Interpreter | None:
        return find_project_interpreter(self._project_root)

    def _find_configured_executable(self, setting: str) -> Path:
        # Not resolved: a virtual environment's Python is a link to one without its packages.
        path = self._project_root / Path(setting).expanduser()
        if path.is_file() and os.access(path, os.X_OK):
            return path
        executable = shutil.which(setting) if Path(setting).name == setting else None
        if executable:
            return Path(executable)
        raise GateError(
            f"has no interpreter: engine.model_environment is {setting}, and {path} is not a "
            "program. Set it to auto, current, or a path such as .venv/bin/python."
        )

    def _build_recorded_environment(
        self, saved_model: SavedModel, differences: list[str]
    ) -> Environment:
        local_packages = find_local_packages(saved_model.requirements_file)
        try:
            directory = self._builder.build(saved_model, local_packages)
        except GateError as error:
            raise GateError(
                f"was saved with {format_list(differences)}, and its environment could not be "
                f"built ({error}). {ENVIRONMENT_REMEDY}"
            ) from None
        link_directory = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        link_packages(local_packages, link_directory)
        return Environment(
            f"{RECORDED_ENVIRONMENT_PREFIX}{format_list(differences)}",
            directory / ENVIRONMENT_PYTHON,
            link_directory,
            is_new=directory in self._builder.built_directories,
        )


def _require_compatible_bytecode(saved_model: SavedModel, python_version: str, remedy: str) -> None:
    if saved_model.python_minor_version != python_version and saved_model.has_bytecode:
        raise GateError(
            f"holds bytecode of Python {saved_model.python_minor_version}, which Python "
            f"{python_version} cannot run. {remedy}."
        )


def _is_interpreter_compatible(saved_model: SavedModel, interpreter: Interpreter) -> bool:
    directories = interpreter.package_directories
    return (
        all(get_installed_version(name, directories) for name in ("mlflow", "pandas", "pyarrow"))
        and _has_model_libraries(saved_model, directories)
        and _is_python_compatible(saved_model, interpreter.version)
    )


def _is_python_compatible(saved_model: SavedModel, python_version: str) -> bool:
    """Return whether it was saved under this Python, or is only data for a library to load."""
    if saved_model.python_minor_version == python_version:
        return True
    return not saved_model.has_custom_code and not saved_model.has_bytecode


def _has_model_libraries(saved_model: SavedModel, directories: tuple[str, ...] | None) -> bool:
    """Return whether `directories` have each of the model's libraries at its minor version."""
    return all(
        is_same_version(saved_model.requirements[name], get_installed_version(name, directories), 2)
        for name in saved_model.model_libraries
    )


def _list_differences(saved_model: SavedModel) -> list[str]:
    """Return items such as `scikit-learn 1.5.2 (here: 1.9.1)`, the model's libraries first."""
    packages = find_version_mismatches(saved_model.requirements)
    names = sorted(packages, key=lambda name: name not in saved_model.model_libraries)
    differences = [
        f"{name} {packages[name]} (here: {get_installed_version(name) or 'none'})" for name in names
    ]
    if saved_model.python_minor_version != CURRENT_PYTHON_VERSION:
        differences.append(
            f"Python {saved_model.python_version} (here: {platform.python_version()})"
        )
    return differences
