"""Reading the parameters of a scikit-learn style estimator as text that can be compared."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

_MAX_VALUE_LENGTH = 6000  # MLflow's limit for a logged parameter.
_MAX_DEPTH = 5


def read_estimator_parameters(estimator: Any) -> dict[str, str]:
    """Return the class of `estimator` and its `get_params`, including those of nested ones."""
    parameters = {"class": type(estimator).__name__}
    for name, value in estimator.get_params().items():
        text = _format_value(value, _MAX_DEPTH)
        if len(text) > _MAX_VALUE_LENGTH:
            digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
            text = f"{type(value).__name__} with digest {digest}"
        parameters[str(name)] = text
    return parameters


def _format_value(value: Any, depth: int) -> str:
    """Return text for `value` that is the same in every process and NumPy version."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, str):
        return value
    if hasattr(value, "__qualname__"):  # A function or a class.
        return str(value.__qualname__)
    if hasattr(value, "get_params") or not depth:  # A nested estimator has its own entries.
        return type(value).__name__
    if isinstance(value, Mapping):
        entries = (f"{key}: {_format_value(item, depth - 1)}" for key, item in value.items())
        return "{" + ", ".join(sorted(entries)) + "}"
    if isinstance(value, (list, tuple, set, frozenset)):
        items = [_format_value(item, depth - 1) for item in value]
        return "[" + ", ".join(items if isinstance(value, (list, tuple)) else sorted(items)) + "]"
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
