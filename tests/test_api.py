import inspect
import re

import pytest

import mlgate
from mlgate import api
from scripts.python_reference import render_reference
from tests.support.project import CHECKOUT

FUNCTION_NAMES = [name for name in mlgate.__all__ if name.islower()]


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_public_function_documents_every_parameter(name):
    function = getattr(mlgate, name)
    assert function is getattr(api, name)
    section = inspect.getdoc(function).split("Parameters\n----------\n")[1].split("\n\nReturns")[0]
    documented = re.findall(r"(?m)^\*{0,2}(\w+)", section)
    assert documented == list(inspect.signature(function).parameters)


def test_python_reference_matches_docstrings():
    assert (CHECKOUT / "docs" / "python.md").read_text() == render_reference()
