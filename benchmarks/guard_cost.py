"""Time the guards on workloads in which they find nothing, as a fraction of the whole command."""

import statistics
import time
from contextlib import ExitStack
from typing import Annotated
from unittest.mock import patch

import typer
from threadpoolctl import threadpool_limits

import mlgate
from benchmarks.__main__ import GATE_COMMANDS, prepare_workload
from benchmarks.measure import measure_command
from mlgate.aggregation.feature_statistics import FeatureProfiler
from mlgate.engines.batch import Batch
from mlgate.pipeline.fair_test import ScoredModels

DEFAULT_WORKLOADS = [
    "lags-small",
    "lags-quarter",
    "lags-year",
    "quarter-trees",
    "short-series",
    "wide",
]
# The last of these also applies the rules, so the total is slightly too high.
GUARD_METHODS = (
    (FeatureProfiler, "__init__"),
    (FeatureProfiler, "profile_view"),
    (Batch, "_collect_series_samples"),
    (ScoredModels, "find_local_clocks"),
    (ScoredModels, "reach_verdict"),
)


def time_guards(config_path):
    """Return the seconds that one evaluation spends in `GUARD_METHODS`."""
    durations = []

    def add_timer(method):
        def timed_method(*arguments):
            start_time = time.perf_counter()
            result = method(*arguments)
            durations.append(time.perf_counter() - start_time)
            return result

        return timed_method

    with ExitStack() as stack, threadpool_limits(1):  # The command also uses one BLAS thread.
        for owner, name in GUARD_METHODS:
            stack.enter_context(patch.object(owner, name, add_timer(getattr(owner, name))))
        mlgate.evaluate(config_path, dry_run=True).raise_if_failed()
    return sum(durations)


def main(workloads: Annotated[list[str] | None, typer.Argument()] = None, rounds: int = 3) -> None:
    """Print the medians of `rounds` runs of each workload."""
    print("| Workload | Guards | Command | Added |\n| --- | --: | --: | --: |")
    for workload in workloads or DEFAULT_WORKLOADS:
        directory = prepare_workload(workload)
        guard_times = []
        command_times = []
        for _ in range(rounds):
            guard_times.append(time_guards(directory / "project.yaml"))
            command_times.append(measure_command(GATE_COMMANDS["mlgate"], directory).seconds)
        guards = statistics.median(guard_times)
        command = statistics.median(command_times)
        cells = f"{guards:.2f} s | {command:.1f} s | {guards / (command - guards):.0%}"
        print(f"| `{workload}` | {cells} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
