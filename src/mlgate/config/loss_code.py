"""Importing and fingerprinting the user-defined functions in `evaluation.losses`."""

import ast
import hashlib
import importlib
import inspect
import marshal
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from mlgate.core.errors import GateError, describe_error, suggest_name
from mlgate.metrics.user_loss import LossFunction


def compute_fingerprint(name: str, loss: str | LossFunction, root: Path) -> str:
    """Return a hash of the code of the loss `name`, without executing it.

    For `module:function`, the hash covers that module and the modules under `root` that it imports.
    For a callable, it covers the source and the bound values.
    """
    if callable(loss):
        return _compute_digest(_serialize_callable(loss))
    paths = sorted(_find_project_modules(name, loss, root).values())
    sources = (path.read_bytes().replace(b"\r\n", b"\n") for path in paths)
    return _compute_digest(b"\0".join(sources))


def load_function(name: str, loss: str | LossFunction, root: Path) -> LossFunction:
    """Import `loss`, a `module:function` under `root`, or return it if it is already a callable.

    The import bypasses the module cache, and the caller's imported modules are restored afterwards.
    """
    if callable(loss):
        return loss
    setting_name = f"evaluation.losses.{name}"
    module_name, function_name = loss.split(":")
    with _isolate_imports(root, set(_find_project_modules(name, loss, root))):
        try:
            module = importlib.import_module(module_name)
        except (Exception, SystemExit) as error:
            raise GateError(
                f"{setting_name}: importing {module_name} raised {describe_error(error)}. "
                "Correct the module."
            ) from None
    function = getattr(module, function_name, None)
    if not callable(function):
        function_names = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        suggestion = suggest_name(function_name, function_names)
        raise GateError(
            f"{setting_name}: {module_name} has no function {function_name}. {suggestion}"
        )
    return function


@contextmanager
def _isolate_imports(root: Path, module_names: set[str]) -> Iterator[None]:
    """Make `module_names` import from `root`, and remove them from `sys.modules` on exit.

    A function whose module is not in `sys.modules` is pickled by value for Spark's executors.
    """
    package_names = {name.partition(".")[0] for name in module_names}

    def unload_modules() -> dict[str, ModuleType]:
        loaded_names = [name for name in sys.modules if name.partition(".")[0] in package_names]
        return {name: sys.modules.pop(name) for name in loaded_names}

    original_modules = unload_modules()
    original_dont_write_bytecode = sys.dont_write_bytecode
    original_pycache_prefix = sys.pycache_prefix
    sys.path.insert(0, str(root))
    importlib.invalidate_caches()
    try:
        # No bytecode is written to the project, and no stale bytecode is read from it.
        with tempfile.TemporaryDirectory() as empty_directory:
            sys.dont_write_bytecode = True
            sys.pycache_prefix = empty_directory
            yield
    finally:
        sys.dont_write_bytecode = original_dont_write_bytecode
        sys.pycache_prefix = original_pycache_prefix
        sys.path.remove(str(root))
        unload_modules()
        sys.modules.update(original_modules)


def _find_project_modules(name: str, loss: str, root: Path) -> dict[str, Path]:
    """Return the paths, by module name, of `loss` and of its transitive imports under `root`."""
    loss_module = loss.partition(":")[0]
    if _find_module_path(loss_module, root) is None:
        raise GateError(
            f"evaluation.losses.{name}: there is no {loss_module.replace('.', '/')}.py in {root}. "
            "Name the module by its path from the project's root."
        )
    paths_by_module: dict[str, Path] = {}
    pending_modules = [loss_module]
    while pending_modules:
        module_name = pending_modules.pop()
        parent_package = module_name.rpartition(".")[0]
        if parent_package:
            pending_modules.append(parent_package)
        if module_name in paths_by_module:
            continue
        path = _find_module_path(module_name, root)
        if path:
            paths_by_module[module_name] = path
            pending_modules += _list_imports(path, root)
    return paths_by_module


def _find_module_path(module_name: str, root: Path) -> Path | None:
    path = root.joinpath(*module_name.split("."))
    return next(filter(Path.is_file, [path / "__init__.py", Path(f"{path}.py")]), None)


def _list_imports(path: Path, root: Path) -> Iterator[str]:
    """Yield the absolute dotted name of everything that the module at `path` imports."""
    package_parts = path.relative_to(root).parent.parts
    with suppress(SyntaxError, ValueError):  # Importing the module will report the error.
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                prefix = package_parts[: len(package_parts) + 1 - node.level] if node.level else ()
                module_parts = [*prefix, *filter(None, [node.module])]
                yield from (".".join([*module_parts, alias.name]) for alias in node.names)


def _serialize_callable(function: Any) -> bytes:
    """Return the code of `function`, followed by the values that are bound to it."""
    if isinstance(function, partial):
        arguments = [function.args, function.keywords]
        return _serialize_callable(function.func) + _serialize_values(arguments)
    if not inspect.isfunction(function):  # It is a callable object or a bound method.
        instance = getattr(function, "__self__", function)
        name = getattr(function, "__qualname__", type(function).__qualname__)
        return name.encode() + _serialize_values(getattr(instance, "__dict__", {}))
    defaults = [function.__defaults__, function.__kwdefaults__]
    bound_values = _serialize_values([*defaults, inspect.getclosurevars(function).nonlocals])
    with suppress(OSError):
        return inspect.getsource(function).encode() + bound_values
    return marshal.dumps(function.__code__) + bound_values


def _serialize_values(values: object) -> bytes:
    """Return the `repr` of `values` without memory addresses, which differ between runs."""
    return re.sub(r" at 0x\w+", "", repr(values)).encode()


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
