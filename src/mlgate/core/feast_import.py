"""Importing Feast in half the time, when mlgate's command line owns the process.

typeguard takes most of the import time, instrumenting Feast's classes to check their arguments. A
library call must leave those checks as its caller configured them, and so must a model's process.
"""

import gc
import importlib
import os
from contextlib import ExitStack

_DISABLE_TYPEGUARD_VARIABLE = "TYPEGUARD_DISABLE"
_is_fast_import_enabled = False


def enable_fast_import() -> None:
    """Allow `import_feast` to disable typeguard, unless the user has set its variable."""
    global _is_fast_import_enabled
    _is_fast_import_enabled = _DISABLE_TYPEGUARD_VARIABLE not in os.environ


def import_feast() -> None:
    """Import Feast with the garbage collector paused.

    The import allocates about a million objects and produces no garbage.
    """
    with ExitStack() as cleanup:
        if gc.isenabled():
            gc.disable()
            cleanup.callback(gc.enable)
        if _is_fast_import_enabled:
            os.environ[_DISABLE_TYPEGUARD_VARIABLE] = "1"
            cleanup.callback(os.environ.pop, _DISABLE_TYPEGUARD_VARIABLE)
        importlib.import_module("feast")


def get_user_environment() -> dict[str, str]:
    """Return a copy of `os.environ` without the variable that `import_feast` sets temporarily.

    Use it for a subprocess, which another thread may start during the import.
    """
    variables = os.environ.copy()
    if _is_fast_import_enabled:
        variables.pop(_DISABLE_TYPEGUARD_VARIABLE, None)
    return variables
