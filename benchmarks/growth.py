"""Measure memory and CPU time on simulated worst-case data shapes.

python -m benchmarks.growth [SHAPE]...
"""

import resource
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import yaml

from benchmarks.__main__ import EVALUATE_COMMAND, GATE_COMMANDS, MLGATE_EXECUTABLE, WORK_DIRECTORY
from benchmarks.measure import measure_command
from benchmarks.workloads import Workload, build_workload, simulate_tables
from examples.nyc_taxi.layout import TARGET, TIME, ZONE


def simulate_long_source(series_count, step_count, frequency, labelled_step_count, time_type=None):
    """Return a view in time order, with labels for its last `labelled_step_count` steps only."""
    rng = np.random.default_rng(0)
    times = pd.date_range("2010-01-01", periods=step_count, freq=frequency)
    view = pd.DataFrame(
        {TIME: times.repeat(series_count), ZONE: np.tile(np.arange(series_count), step_count)}
    )
    view["x"] = rng.random(len(view))
    labels = view[-series_count * labelled_step_count :].reset_index(drop=True)
    labels[TARGET] = 5 * labels.pop("x") + rng.normal(size=len(labels))
    if time_type:
        view[TIME] = pd.arrays.ArrowExtensionArray(pa.array(view[TIME]).cast(time_type))
    return labels, {"view": view}


def simulate_single_row_series(series_count):
    """Return tables with one row for each series, distributed over 1,000 timestamps."""
    labels, views = simulate_tables(series_count, 1, "D", view_count=1, features_per_view=2)
    for table in (labels, *views.values()):
        table[TIME] += pd.to_timedelta(table.index % 1000, "h")
    return labels, views


SHAPES = {
    "no-ttl": Workload(lambda: simulate_long_source(1000, 50_000, "h", 1000), ttl=timedelta()),
    "dates": Workload(
        lambda: simulate_long_source(10_000, 3000, "D", 100, pa.date32()), ttl=timedelta(days=2)
    ),
    "1m-keys": Workload(lambda: simulate_single_row_series(1_000_000)),
    "5m-keys": Workload(lambda: simulate_single_row_series(5_000_000)),
    "batches": Workload(lambda: simulate_long_source(2000, 2000, "h", 2000)),
    "slice-rules": Workload(
        lambda: simulate_tables(5000, 200, "D", view_count=1, features_per_view=1)
    ),
}


def generate_commands(shape, directory):
    """Yield the label and the command of each run of `shape`, after writing its configuration."""
    config_path = directory / "other.yaml"
    if shape == "batches":
        config = yaml.safe_load((directory / "project.yaml").read_text())
        for batch_count in (2, 200):
            settings = config | {"engine": {"batch_rows": 4_000_000 // batch_count}}
            config_path.write_text(yaml.safe_dump(settings))
            yield f"{batch_count} batches", [*EVALUATE_COMMAND, "--config", config_path.name]
    elif shape == "slice-rules":
        labels = pd.read_parquet(directory / "labels.parquet")
        labels.assign(f=12.0).to_parquet(directory / "forecasts.parquet")
        command = [MLGATE_EXECUTABLE, "score", "forecasts.parquet"]
        command += ["--actual", TARGET, "--prediction", "f", "--time", TIME, "--series", ZONE]
        for rule_count in (10, 100):
            rules = [
                {"by": [ZONE, "weekday"], "max_mae": 100 + index} for index in range(rule_count)
            ]
            config_path.write_text(yaml.safe_dump({"evaluation": {"slices": rules}}))
            yield f"{rule_count} slice rules", [*command, "--config", config_path.name]
    else:
        yield shape, GATE_COMMANDS["mlgate"]


def get_child_cpu_seconds():
    """Return the total user and system time of all terminated child processes."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(shapes):
    """Print the wall time, the CPU time and the peak memory of each of `shapes`."""
    print("| Shape | Seconds | CPU seconds | Peak GB |\n| --- | --: | --: | --: |")
    for shape in shapes:
        directory = WORK_DIRECTORY / shape
        if not (directory / "project.yaml").exists():
            build_command = [sys.executable, "-W", "ignore", "-m", __spec__.name, "--build", shape]
            subprocess.run(build_command, check=True)
        for label, command in generate_commands(shape, directory):
            initial_cpu_seconds = get_child_cpu_seconds()
            measurement = measure_command(command, directory, track_pss=True)
            cpu_seconds = get_child_cpu_seconds() - initial_cpu_seconds
            print(
                f"| {label} | {measurement.seconds:.1f} | {cpu_seconds:.1f} "
                f"| {measurement.peak_bytes / 1e9:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--build"]:
        build_workload(SHAPES[sys.argv[2]], WORK_DIRECTORY / sys.argv[2])
    else:
        main(sys.argv[1:] or SHAPES)
