"""The entry point of the `mlgate` command.

It starts the worker processes before any heavy import, because their start-up is the critical path.
"""

import gc
import sys
from contextlib import nullcontext

from mlgate.cli.console import run_program
from mlgate.core.feast_import import enable_fast_import
from mlgate.workers.native_threads import disable_native_threads
from mlgate.workers.pool import WORKER_COUNTS, prestart_workers


def main() -> None:
    """Run the command in `sys.argv`, and exit with its exit code."""
    sys.exit(run_program(_run_app))


def _run_app() -> None:
    # Importing Feast allocates a million objects and no garbage, so collections would take a third
    # of its time for nothing.
    gc.set_threshold(1_000_000)
    enable_fast_import()
    worker_count = WORKER_COUNTS.get(sys.argv[1]) if sys.argv[1:] else None
    try:
        with prestart_workers(worker_count) if worker_count else nullcontext():
            if worker_count:
                # This process has only small matrices, and its BLAS threads would compete with the
                # workers for cores.
                with disable_native_threads(enabled=True):
                    import numpy  # noqa: F401
            from mlgate.cli.commands import app

            app(prog_name="mlgate")
    finally:
        gc.freeze()  # This skips the collections at exit. Exit handlers still run.


if __name__ == "__main__":
    main()
