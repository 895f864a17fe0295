"""Unpickling a function that dill serialized, without running another Python's bytecode.

Bytecode is specific to a minor version of Python. Even constructing a code object from another
version's can crash the interpreter. So such code is compiled again from its source, while the
constants, defaults and closures that were pickled with it are kept.
"""

import ast
import io
import opcode
import pickle
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from types import CodeType
from typing import Any, Self

import dill

from mlgate.core.errors import GateError
from mlgate.core.interpreters import find_installed_python

_OTHER_PYTHON_VERSIONS = ("3.13", "3.12", "3.11", "3.10", "3.9")
# Run by another Python: the name and `ForeignCode.fingerprint` of each function in a source file.
_FINGERPRINT_SCRIPT = """
import pickle, sys, types
def get_fingerprint(value):
    if not isinstance(value, types.CodeType):
        return value
    constants = tuple(map(get_fingerprint, value.co_consts))
    return value.co_code, constants, value.co_names, value.co_varnames
def walk(code):
    yield code.co_name, code.co_firstlineno, get_fingerprint(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from walk(constant)
module = compile(sys.stdin.buffer.read(), "", "exec")
pickle.dump(list(walk(module)), sys.stdout.buffer)
"""


def is_current_bytecode(bytecode: bytes) -> bool:
    """Return whether this minor version of Python compiled `bytecode`.

    Every function has a RESUME instruction, which is the highest opcode that 3.14 stores. It is
    higher in 3.11 to 3.13, does not exist before that, and is followed by a cache entry in 3.15.

    >>> is_current_bytecode((lambda x: x).__code__.co_code)
    True
    """
    opcodes = bytecode[::2]
    resume = opcode.opmap["RESUME"]
    return max(opcodes) == resume and opcodes[opcodes.index(resume) + 1] != opcode.opmap["CACHE"]


@dataclass(frozen=True)
class ForeignCode:
    """The fields of a pickled code object, as inert data."""

    bytecode: bytes
    constants: tuple[Any, ...]
    names: tuple[str, ...]
    variable_names: tuple[str, ...]
    filename: str
    name: str
    free_variables: tuple[str, ...]

    @classmethod
    def from_arguments(cls, arguments: tuple[Any, ...]) -> Self:
        """Parse the arguments of dill's `_create_code`, whose number varies with the Python."""
        index = next(index for index, value in enumerate(arguments) if isinstance(value, tuple))
        bytecode, constants, names, variable_names, filename, name = arguments[index - 1 :][:6]
        return cls(bytecode, constants, names, variable_names, filename, name, arguments[-2])

    @property
    def fingerprint(self) -> tuple[Any, ...]:
        """Everything that determines the code's behaviour, nested functions included."""
        constants = tuple(
            constant.fingerprint if isinstance(constant, ForeignCode) else constant
            for constant in self.constants
        )
        return self.bytecode, constants, self.names, self.variable_names


class RecompilingUnpickler(dill.Unpickler):
    """Loads one function of a Feast registry, and the functions that were pickled with it.

    `source` is the registry's text of that function. Any other function must be found in a file
    under `source_directories`, the last of which is the project's root.
    """

    def __init__(self, body: bytes, source: str, source_directories: list[Path]) -> None:
        super().__init__(io.BytesIO(body))
        self._source = source
        self._source_directories = source_directories

    def find_class(self, module: str, name: str) -> Any:
        constructor = super().find_class(module, name)
        if module == "dill._dill" and name == "_create_code":
            return lambda *arguments: self._create_code(constructor, arguments)
        if module == "dill._dill" and name == "_create_function":
            return lambda code, *arguments: constructor(self._resolve_code(code), *arguments)
        return constructor

    def _create_code(
        self, constructor: Callable[..., CodeType], arguments: tuple[Any, ...]
    ) -> CodeType | ForeignCode:
        code = ForeignCode.from_arguments(arguments)
        return constructor(*arguments) if is_current_bytecode(code.bytecode) else code

    def _resolve_code(self, code: CodeType | ForeignCode) -> CodeType:
        if isinstance(code, CodeType):
            return code
        recompiled = _compile_definition(self._source, code) or _compile_from_file(
            code, self._source_directories
        )
        if recompiled is None:
            raise GateError(
                f"the registry holds {code.name} of {code.filename} only as another Python's "
                "bytecode, and no source file of the project was shown to match it. Install that "
                "Python, or make it a top-level function of the feature repository and run "
                "`feast apply`"
            )
        return recompiled


def _compile_definition(source: str, code: ForeignCode) -> CodeType | None:
    """Compile `code` from `source` if that is its `def` statement. Nothing is executed."""
    try:
        tree = ast.parse(f"if True:\n{source}" if source[:1].isspace() else source)
    except SyntaxError:
        return None
    definition = next((node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)), None)
    if definition is None or definition.name != code.name:
        return None
    definition.decorator_list = []
    # An enclosing function makes the same variables free as in the original.
    module: Any = ast.parse(f"def enclosing({', '.join(code.free_variables)}): pass")
    module.body[0].body = [ast.Global([code.name]), definition]
    if code.name in code.free_variables:
        module.body[0].body = [definition]
    compiled = compile(ast.fix_missing_locations(module), code.filename, "exec")
    function = next(nested for nested in _walk_code(compiled) if nested.co_name == code.name)
    return function if function.co_freevars == code.free_variables else None


def _compile_from_file(code: ForeignCode, directories: list[Path]) -> CodeType | None:
    """Compile `code` from its file, if another installed Python compiles that to the same bytes."""
    path = _find_source_file(code.filename, directories)
    if path is None:
        return None
    source = path.read_bytes()
    for version in _OTHER_PYTHON_VERSIONS:
        python = find_installed_python(version, directories[-1])
        functions = _list_fingerprints(python, source) if python else []
        for name, line_number, fingerprint in functions:
            if (name, fingerprint) != (code.name, code.fingerprint):
                continue
            # Several lambdas may share a line.
            location = (name, line_number)
            line_fingerprints = [entry[2] for entry in functions if entry[:2] == location]
            recompiled = [
                nested
                for nested in _walk_code(compile(source, path, "exec"))
                if (nested.co_name, nested.co_firstlineno) == location
            ]
            return recompiled[line_fingerprints.index(fingerprint)]
    return None


def _find_source_file(filename: str, directories: list[Path]) -> Path | None:
    """Return the file with the longest suffix of `filename`, which is another machine's path."""
    parts = PurePosixPath(filename.replace("\\", "/").lstrip("/")).parts
    paths = (
        directory.joinpath(*parts[index:])
        for index in range(len(parts))
        for directory in directories
    )
    return next(filter(Path.is_file, paths), None)


def _list_fingerprints(python: Path, source: bytes) -> list[tuple[str, int, Any]]:
    with suppress(subprocess.CalledProcessError):  # The file has syntax that this Python lacks.
        command = [str(python), "-I", "-c", _FINGERPRINT_SCRIPT]
        output = subprocess.check_output(command, input=source, stderr=subprocess.DEVNULL)
        return pickle.loads(output)
    return []


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)
