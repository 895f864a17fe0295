"""Building the environment that a model recorded, with uv, into a cache.

Each environment is built under a temporary name and then renamed. So two gates may build at once,
and a build that is killed is never mistaken for a complete one.
"""

import hashlib
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mlgate.core.errors import GateError, wrap_errors
from mlgate.core.formatting import BUILD_STEP_PREFIX, ProgressCallback
from mlgate.core.interpreters import ENVIRONMENT_PYTHON, find_installed_python
from mlgate.models.environments.cache import get_environments_directory
from mlgate.models.environments.extra_indexes import FALLBACK_STRATEGY, IndexFallbackAudit
from mlgate.models.environments.local_packages import LocalPackage
from mlgate.models.environments.uv_runner import UvError, UvRunner
from mlgate.models.saved_model import SavedModel

_WORKER_REQUIREMENTS = ("pandas", "psutil", "pyarrow")
_MANIFEST_NAME = "mlgate-manifest.txt"
_ABANDONED_AFTER_SECONDS = 24 * 3600


class EnvironmentBuilder:
    """Builds recorded environments, one at a time."""

    def __init__(self, project_root: Path, progress: ProgressCallback) -> None:
        self._project_root = project_root
        self._progress = progress
        self._uv = UvRunner(progress)
        self._lock = threading.Lock()
        self.built_directories: set[Path] = set()
        """The environments that were absent or damaged when this run started."""

    def build(self, saved_model: SavedModel, local_packages: list[LocalPackage]) -> Path:
        """Return the directory of the model's environment, and build it if it is not intact.

        `local_packages` are left out of it, and their dependencies are installed.
        """
        required_names = saved_model.requirements_file.names
        excluded = [package for package in local_packages if package.name in required_names]
        excluded_names = [package.name for package in excluded]
        additions = _list_additional_requirements(saved_model)
        additions += [line for package in excluded for line in package.dependencies]
        cache_key = self._compute_cache_key(saved_model, [*additions, *excluded_names])
        directory = get_environments_directory() / cache_key
        remedy = "Set MLGATE_CACHE_DIR to a directory with free space"
        with self._lock, wrap_errors(f"{directory.parent} cannot be written", remedy):
            if _is_intact(directory):
                return directory
            reason = "again, because files are missing" if directory.exists() else "once"
            self._progress(
                f"{BUILD_STEP_PREFIX} the model's recorded environment, {reason}, in {directory}"
            )
            self.built_directories.add(directory)
            _remove_abandoned_builds(directory.parent)
            directory.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(".partial", dir=directory.parent) as build_directory:
                environment = Path(build_directory, "environment")
                self._create_environment(environment, saved_model.python_minor_version)
                self._install_packages(environment, saved_model, additions, excluded_names)
                _write_manifest(environment)
                if directory.exists() and not _is_intact(directory):
                    directory.rename(Path(build_directory, "broken"))
                with suppress(OSError):  # Another gate finished first.
                    environment.rename(directory)
        return directory

    def stop(self) -> None:
        """Abort the current build, if there is one."""
        self._uv.stop()

    def _create_environment(self, environment: Path, python_version: str) -> None:
        # Given only a version, uv looks among its own interpreters, and may download one.
        python = find_installed_python(python_version, self._project_root) or python_version
        arguments = ["venv", "--relocatable", "--no-project", "--python", str(python)]
        try:
            self._uv.run([*arguments, environment], self._project_root)
        except UvError as error:
            if isinstance(python, Path):
                raise
            raise GateError(
                f"Python {python} is not installed, and uv could not provide it. Install it, for "
                f"example with `uv python install {python}` or `pyenv install {python}`"
            ) from error

    def _install_packages(
        self,
        environment: Path,
        saved_model: SavedModel,
        additions: list[str],
        excluded_names: list[str],
    ) -> None:
        additions_path = environment.with_name("additions.txt")
        additions_path.write_text("\n".join(additions), "utf-8")
        exclusions_path = environment.with_name("exclusions.txt")
        exclusions_path.write_text("\n".join(excluded_names), "utf-8")
        inputs = list(filter(Path.exists, [saved_model.path / "requirements.txt", additions_path]))
        options = [f"--excludes={exclusions_path}"] if excluded_names else []
        command = ["pip", "install", f"--python={environment}", *options]
        command += [f"--requirements={path}" for path in inputs]
        # A model that bundles wheels names them relative to its own directory.
        has_wheels = (saved_model.path / "wheels").is_dir()
        directory = saved_model.path if has_wheels else self._project_root
        try:
            self._uv.run(command, directory)
        except UvError:
            if not saved_model.requirements_file.extra_index_urls:
                raise
            audit = IndexFallbackAudit(
                self._uv, saved_model.requirements_file, environment, directory
            )
            audit.require_no_confusion([*options, *inputs])
            self._uv.run([*command, FALLBACK_STRATEGY], directory)

    def _compute_cache_key(self, saved_model: SavedModel, other_inputs: list[str]) -> str:
        version = saved_model.python_minor_version
        if saved_model.requirements_file.has_local_paths:
            other_inputs = [*other_inputs, str(self._project_root)]
        digest = hashlib.sha256(" ".join([version, *other_inputs]).encode())
        paths = [saved_model.path / "requirements.txt", saved_model.path / "constraints.txt"]
        for path in filter(Path.is_file, [*paths, *sorted(saved_model.path.glob("wheels/*"))]):
            digest.update(path.read_bytes())
        return f"python{version}-{digest.hexdigest()[:16]}"


def _list_additional_requirements(saved_model: SavedModel) -> list[str]:
    """Return what `requirements.txt` may omit: the flavour's library, MLflow and Arrow."""
    requirements_file = saved_model.requirements_file
    mlflow_version = saved_model.mlflow_version
    pinned_names = {
        name.removesuffix("-cpu") for name in (*requirements_file.pins, *requirements_file.urls)
    }
    requirements = [
        f"{name}=={saved_model.requirements[name].partition('+')[0]}"
        for name in sorted(saved_model.model_libraries - pinned_names)
    ]
    if requirements_file.names.isdisjoint({"mlflow", "mlflow-skinny"}):
        requirements.append(f"mlflow=={mlflow_version}" if mlflow_version else "mlflow")
    if (mlflow_version or "").startswith(("1.", "2.")):
        requirements.append("setuptools<81")  # These import pkg_resources without declaring it.
    return [*requirements, *_WORKER_REQUIREMENTS]


def _write_manifest(environment: Path) -> None:
    (environment / _MANIFEST_NAME).write_text("\n".join(_list_library_files(environment)), "utf-8")


def _is_intact(environment: Path) -> bool:
    """Return whether its interpreter and every file that was installed still exist.

    A cache that CI restores may link to a Python that is gone, and cleaners delete old files.
    """
    try:
        expected_files = (environment / _MANIFEST_NAME).read_text("utf-8").splitlines()
    except OSError:
        return False
    has_interpreter = all(
        (environment / path).exists() for path in (ENVIRONMENT_PYTHON, "pyvenv.cfg")
    )
    return has_interpreter and set(_list_library_files(environment)).issuperset(expected_files)


def _list_library_files(environment: Path) -> Iterator[str]:
    """Yield the installed files as relative paths. Strings are several times faster than `Path`."""
    prefix_length = len(str(environment)) + 1
    for directory, _, names in os.walk(environment / "lib"):
        if not directory.endswith("__pycache__"):
            yield from (f"{directory[prefix_length:]}/{name}" for name in names)


def _remove_abandoned_builds(cache_directory: Path) -> None:
    for build_directory in cache_directory.glob("*.partial"):
        with suppress(OSError):
            if time.time() - build_directory.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                shutil.rmtree(build_directory)
