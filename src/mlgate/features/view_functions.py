"""Loading the functions of a Feast registry's views, as the project's own tools would."""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from mlgate.core.errors import GateError, describe_error
from mlgate.core.interpreters import find_project_interpreter
from mlgate.features.bytecode import RecompilingUnpickler
from mlgate.features.feast_private import override_function_loading


class ViewFunctionLoader:
    """Replaces Feast's own loading, which runs whatever bytecode the registry holds.

    Feast loads the function of every view, used or not. So one that cannot be loaded raises only
    when it is called.
    """

    def __init__(self, repository_path: Path, project_root: Path) -> None:
        self._source_directories = [repository_path, project_root]
        self._project_root = project_root
        self._functions: dict[tuple[str, bytes], Callable[..., Any]] = {}

    def activate(self) -> AbstractContextManager[None]:
        """Return a context in which Feast loads functions through this object."""
        return override_function_loading(self._get_function)

    @contextmanager
    def allow_project_imports(self) -> Iterator[None]:
        """Make the repository's and the project's modules importable, after mlgate's own.

        The project's modules are unloaded afterwards. So two repositories may each have their
        `definitions`, and dill sends a helper to Spark's executors by value.
        """
        directories = [path for path in self._import_directories if path not in sys.path]
        loaded_names = set(sys.modules)
        dont_write_bytecode = sys.dont_write_bytecode
        sys.dont_write_bytecode = True  # No cache is left in the project.
        sys.path.extend(directories)
        importlib.invalidate_caches()
        try:
            yield
        finally:
            source_directories = [path for path in directories if not path.endswith("-packages")]
            _unload_modules(sys.modules.keys() - loaded_names, source_directories)
            sys.path[:] = [path for path in sys.path if path not in directories]
            sys.dont_write_bytecode = dont_write_bytecode

    @cached_property
    def _import_directories(self) -> list[str]:
        # Another Python's pure-Python packages can be imported. Its extensions are not found.
        interpreter = find_project_interpreter(self._project_root)
        directories = [*self._source_directories, self._project_root / "src"]
        installed = interpreter.package_directories if interpreter else ()
        return list(dict.fromkeys([*map(str, directories), *installed]))

    def _get_function(self, source: str, body: bytes, name: str | None) -> Callable[..., Any]:
        if (source, body) not in self._functions:
            self._functions[source, body] = self._unpickle(source, body, name)
        return self._functions[source, body]

    def _unpickle(self, source: str, body: bytes, name: str | None) -> Callable[..., Any]:
        try:
            with self.allow_project_imports():
                return RecompilingUnpickler(body, source, self._source_directories).load()
        except GateError as error:
            problem = str(error)
        except (Exception, SystemExit) as error:
            problem = (
                f"{describe_error(error)}. Its imports must be in the feature repository, in the "
                "project, or installed beside mlgate"
            )
        message = f"The function {name or 'of a Feast view'} cannot be loaded: {problem}."

        def raise_load_error(*_: object) -> NoReturn:
            raise GateError(message)

        raise_load_error.__annotations__ = {}  # Feast accepts only its own return types.
        return raise_load_error


def _unload_modules(names: set[str], directories: list[str]) -> None:
    """Remove those of `names` from `sys.modules` whose top-level package is in `directories`."""
    packages = set()
    for name in names:
        spec = getattr(sys.modules[name], "__spec__", None)
        if spec and "." not in name:
            locations = spec.submodule_search_locations or [spec.origin or ""]
            if any(str(Path(location).parent) in directories for location in locations):
                packages.add(name)
    for name in names:
        if name.partition(".")[0] in packages:
            del sys.modules[name]
