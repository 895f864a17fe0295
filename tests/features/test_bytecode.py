"""Loading functions pickled by other Python versions without executing their bytecode."""

import subprocess
import sys
from pathlib import Path

import dill
import pytest

from mlgate import GateError
from mlgate.features.bytecode import RecompilingUnpickler, is_current_bytecode
from tests.support.environments import find_python_or_skip

SCRIPT = """
import inspect, math, sys, dill
FACTOR = 3
STEPS = [lambda x: x + 1, lambda x: x * 10]
def add_offset(x):
    return x + 100
def create_function(closed_over):
    def uses_constants(x, default=7):
        return [math.floor(x * FACTOR) + closed_over + default for _ in range(2)]
    return uses_constants
def uses_helpers(x):
    return add_offset(STEPS[1](STEPS[0](x)))
function = uses_helpers if sys.argv[1] == "helpers" else create_function(0.5)
open("body", "wb").write(dill.dumps(function, recurse=True))
open("source", "w").write(inspect.getsource(function))
"""


@pytest.fixture(params=["3.10", "3.11", "3.13"])
def other_python(request):
    return find_python_or_skip(request.param)


def pickle_function(python, directory, name):
    """Return the unpickler's arguments. dill is pure Python, so any Python can import this copy."""
    (directory / "dill").symlink_to(Path(dill.__file__).parent)
    (directory / "apply.py").write_text(SCRIPT)
    subprocess.run([python, "-B", directory / "apply.py", name], cwd=directory, check=True)
    return (directory / "body").read_bytes(), (directory / "source").read_text(), [directory]


def test_constants_defaults_and_closures_are_restored_from_the_pickle(other_python, tmp_path):
    arguments = pickle_function(other_python, tmp_path, "constants")
    (tmp_path / "apply.py").unlink()
    assert RecompilingUnpickler(*arguments).load()(1.5) == [11.5, 11.5]


@pytest.mark.services
def test_helpers_pickled_by_value_are_compiled_from_a_matching_file(other_python, tmp_path):
    arguments = pickle_function(other_python, tmp_path, "helpers")
    (tmp_path / "apply.py").write_text(f"# This line shifts the others.\n{SCRIPT}")
    assert RecompilingUnpickler(*arguments).load()(1) == 120


@pytest.mark.services
def test_helper_edited_after_feast_apply_is_rejected(other_python, tmp_path):
    arguments = pickle_function(other_python, tmp_path, "helpers")
    (tmp_path / "apply.py").write_text(SCRIPT.replace("x + 100", "x - 100"))
    with pytest.raises(GateError, match=r"add_offset of .*apply.py only as another Python's"):
        RecompilingUnpickler(*arguments).load()


def test_current_python_bytecode_loads_without_source(tmp_path):
    body, _, _ = pickle_function(sys.executable, tmp_path, "helpers")
    assert RecompilingUnpickler(body, "", []).load()(1) == 120


@pytest.mark.parametrize("version", ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"])
def test_bytecode_is_current_only_if_this_python_compiled_it(version):
    script = """
import argparse, json.decoder, types
def walk(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from walk(constant)
for module in (argparse, json.decoder):
    for code in walk(compile(open(module.__file__).read(), "", "exec")):
        print(code.co_code.hex())
"""
    lines = subprocess.check_output([find_python_or_skip(version), "-c", script], text=True).split()
    assert {is_current_bytecode(bytes.fromhex(line)) for line in lines} == {version == "3.14"}
