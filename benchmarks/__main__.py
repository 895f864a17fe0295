"""Time mlgate and its peers alternately on the same inputs, and check that their metrics agree."""

import json
import math
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.measure import Measurement, measure_command
from benchmarks.workloads import WORKLOADS

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
WORK_DIRECTORY = BENCHMARK_DIRECTORY / "work"
MLGATE_EXECUTABLE = str(Path(sys.executable).with_name("mlgate"))
EVALUATE_COMMAND = [MLGATE_EXECUTABLE, "evaluate", "--format", "json"]
RECIPES = ("duckdb", "split-first", "mlflow-evaluate", "file")

GATE_COMMANDS = {
    "mlgate": [*EVALUATE_COMMAND, "--config", "project.yaml"],
    "mlgate-spark": [*EVALUATE_COMMAND, "--config", "spark.yaml"],
    **{name: [sys.executable, str(BENCHMARK_DIRECTORY / "recipe.py"), name] for name in RECIPES},
}
DEFAULT_PEERS = RECIPES[:2]
PEERS_BY_WORKLOAD = {
    "small": RECIPES,
    "quarter": RECIPES,
    "ten-years": [],
    "long-series": [],  # Feast's own stores take minutes on one long series.
}


def main(
    workloads: Annotated[list[str] | None, typer.Argument(help=", ".join(WORKLOADS))] = None,
    peer: Annotated[list[str] | None, typer.Option(help=", ".join(GATE_COMMANDS))] = None,
    rounds: int = 3,
) -> None:
    """Print the time and the peak memory of each gate on each workload."""
    print("| Workload | Gate | Seconds | Against mlgate | Peak GB | First process |")
    print("| --- | --- | --: | --: | --: | --: |")
    for workload in workloads or WORKLOADS:
        peers = peer or PEERS_BY_WORKLOAD.get(workload, DEFAULT_PEERS)
        compare_gates(workload, list(dict.fromkeys(["mlgate", *peers])), rounds)


def compare_gates(workload: str, gates: list[str], round_count: int) -> None:
    """Print a row for each of `gates`, with its median time over `round_count` runs."""
    directory = prepare_workload(workload)
    # The first run warms the disk cache and measures memory. The later runs measure time.
    warmups = {
        gate: measure_command(GATE_COMMANDS[gate], directory, track_pss=True) for gate in gates
    }
    completed = {gate: warmup for gate, warmup in warmups.items() if not warmup.abort_reason}
    require_equal_metrics(completed)
    durations: dict[str, list[float]] = {gate: [] for gate in completed}
    for _ in range(round_count):
        for gate in completed:
            durations[gate].append(measure_command(GATE_COMMANDS[gate], directory).seconds)
    mlgate_seconds = statistics.median(durations["mlgate"])
    for gate, warmup in warmups.items():
        if warmup.abort_reason:
            print(f"| {workload} | {gate} | stopped: {warmup.abort_reason} | | | |", flush=True)
            continue
        seconds = statistics.median(durations[gate])
        time_cells = f"{seconds:.2f} | {seconds / mlgate_seconds:.2f}x"
        memory_cells = f"{warmup.peak_bytes / 1e9:.2f} | {warmup.parent_peak_bytes / 1e9:.2f}"
        print(f"| {workload} | {gate} | {time_cells} | {memory_cells} |", flush=True)


def prepare_workload(workload: str) -> Path:
    """Return the directory of `workload`, and build it if it is absent.

    The build runs in a subprocess, so that its memory is released before the measurements.
    """
    directory = WORK_DIRECTORY / workload
    if not (directory / "project.yaml").exists():
        command = [sys.executable, "-W", "ignore", "-m", "benchmarks.workloads"]
        subprocess.run([*command, workload, str(directory)], check=True)
    return directory


def require_equal_metrics(measurements: dict[str, Measurement]) -> None:
    """Exit if the MAE, RMSE or R2 that any gate printed differs from mlgate's."""
    metrics_by_gate = {
        gate: json.loads(measurement.stdout)["metrics"]
        for gate, measurement in measurements.items()
    }
    for gate, metrics in metrics_by_gate.items():
        for name in ("mae", "rmse", "r2"):
            if not math.isclose(metrics[name], metrics_by_gate["mlgate"][name], rel_tol=1e-9):
                raise SystemExit(f"{gate} and mlgate disagree on {name}: {metrics_by_gate}")


if __name__ == "__main__":
    typer.run(main)
