"""Translating MLflow's exceptions into messages that give the cause and a remedy."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

from mlgate.core.errors import GateError, describe_error

# The problem and the remedy for an exception whose text matches. The first match applies.
_MESSAGES_BY_PATTERN = {
    r"in header value|Invalid header value|'latin-1' codec": (
        "cannot be sent the credentials",
        "Look for a line break or an invalid character in MLFLOW_TRACKING_TOKEN or the password.",
    ),
    r"UNAUTHENTICATED|error code 401|password authentication failed": (
        "did not accept the credentials",
        "Set MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD; "
        "a database takes them from the URI.",
    ),
    r"PERMISSION_DENIED|error code 403|403 Client Error": (
        "denied permission",
        "Use credentials that may read the model and its training experiment, edit the model's "
        "tags and aliases, and log runs in mlflow.gate_experiment.",
    ),
    r"database is locked": (
        "is locked by another process",
        "Wait for that process to end, then run again.",
    ),
    r"RESOURCE_DOES_NOT_EXIST.*Model Version": (
        "no longer has this version",
        "It was deleted during the run; run again to evaluate the latest.",
    ),
    r"Max retries|timed out|timeout|[Cc]onnection": (
        "is unreachable",
        "Check the URI, and that the server is up.",
    ),
}


def get_or_none(getter: Callable[..., Any], *arguments: Any) -> Any:
    """Return `getter(*arguments)`, or None if MLflow reports that the resource does not exist."""
    try:
        return getter(*arguments)
    except Exception as error:
        if getattr(error, "error_code", None) == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise


def call_if_permitted(function: Callable[..., Any], *arguments: Any) -> bool:
    """Call `function(*arguments)`, and return False if MLflow denies the permission for it."""
    try:
        function(*arguments)
    except Exception as error:
        if getattr(error, "error_code", None) == "PERMISSION_DENIED":
            return False
        raise
    return True


def translate_errors[Class: type](cls: Class) -> Class:
    """Make the constructor and the public methods of `cls` raise only `GateError`.

    Its instances must have their `MlflowConnectionSettings` in the attribute `connection`.
    """
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, _wrap_method(method))
    return cls


def _wrap_method(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call_method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return method(self, *arguments, **keywords)
        except GateError:
            raise
        except Exception as error:
            problem, remedy = _classify_error(error, method.__name__)
            uris = " or ".join(self.connection.uris)
            raise GateError(
                f"MLflow at {uris} {problem} ({describe_error(error)}). {remedy}"
            ) from None

    return call_method


def _classify_error(error: Exception, method_name: str) -> tuple[str, str]:
    """Return the problem and the remedy for `error`, which the method `method_name` raised."""
    text = f"{getattr(error, 'error_code', '')} {error}"
    for pattern, messages in _MESSAGES_BY_PATTERN.items():
        if re.search(pattern, text):
            return messages
    return f"failed at {method_name.strip('_')}", "Correct that, then run again."
