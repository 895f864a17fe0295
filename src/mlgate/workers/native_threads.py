"""Keeping a process single-threaded until it has forked.

OpenBLAS and Arrow's allocator start threads when they are loaded. Each has an environment variable
that prevents this.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SINGLE_THREAD_VARIABLES = {
    "OPENBLAS_NUM_THREADS": "1",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
}
_overridden_variables: set[str] = set()


def is_single_threaded() -> bool:
    """Return whether the kernel counts one thread, native threads included. False off Linux."""
    return len(list(Path("/proc/self/task").glob("*"))) == 1


@contextmanager
def disable_native_threads(*, enabled: bool) -> Iterator[None]:
    """If `enabled`, keep the libraries that are loaded in the body from starting threads.

    Variables that are already set are not overridden, and `os.environ` is restored on exit.
    """
    added_variables = {
        name: value
        for name, value in _SINGLE_THREAD_VARIABLES.items()
        if enabled and name not in os.environ
    }
    os.environ.update(added_variables)
    _overridden_variables.update(added_variables)
    try:
        yield
    finally:
        for name in added_variables:
            del os.environ[name]


def restore_blas_threads() -> None:
    """Set the OpenBLAS thread count to what it would be without `disable_native_threads`."""
    if "OPENBLAS_NUM_THREADS" in _overridden_variables:
        from threadpoolctl import ThreadpoolController

        setting = os.environ.get("OMP_NUM_THREADS", "")
        thread_count = int(setting) if setting.isdigit() else len(os.sched_getaffinity(0))
        ThreadpoolController().select(internal_api="openblas").limit(limits=thread_count)
