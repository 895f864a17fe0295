"""The cost of weights and sums, and of a look, relative to the gate on a year of taxi data."""

import shutil
import statistics
import subprocess
from datetime import timedelta

import pandas as pd
import yaml

from benchmarks.__main__ import MLGATE_EXECUTABLE, WORK_DIRECTORY, prepare_workload
from benchmarks.measure import measure_command
from examples.nyc_taxi.layout import TIME, ZONE

ROUND_COUNT = 5
LEVELS = [
    {"champion": {"max_regression": "100%"}},
    {"by": "borough", "max_wape": "99%"},
    {"by": "borough", "period": "week", "max_wape": "99%"},
]


def write_config(directory, name, **sections):
    """Write the workload's configuration as `name`, with `sections` merged into it."""
    settings = yaml.safe_load((directory / "project.yaml").read_text())
    for section, values in sections.items():
        settings[section] |= values
    (directory / name).write_text(yaml.safe_dump(settings))
    return ["--config", name]


def prepare_look(source_directory, day_count):
    """Copy the workload, promote both versions `day_count` days before its end, and return it."""
    directory = WORK_DIRECTORY / f"year-look-{day_count}"
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(source_directory, directory)
    end = pd.read_parquet(directory / "labels.parquet", columns=[TIME])[TIME].max()
    test_end = (end - timedelta(days=day_count)).isoformat()
    options = write_config(
        directory, "look.yaml", training={"test_size": "28d", "test_end": test_end}
    )
    for command in ("evaluate", "promote"):
        subprocess.run(
            [MLGATE_EXECUTABLE, command, *options], cwd=directory, check=True, capture_output=True
        )
    return [MLGATE_EXECUTABLE, "monitor", *options], directory


def main():
    """Print the median time of each command, with its range, from interleaved runs."""
    directory = prepare_workload("year-champion")
    labels = pd.read_parquet(directory / "labels.parquet")
    boroughs = "Borough " + (labels[ZONE] % 6).astype(str)
    labels.assign(borough=boroughs, fare=5.0 + labels[ZONE] % 9).to_parquet(directory / "w.parquet")
    evaluate = [MLGATE_EXECUTABLE, "evaluate"]
    weighted_options = write_config(
        directory,
        "weighted.yaml",
        features={"training_dataset_path": "w.parquet"},
        evaluation={"weight_column": "fare", "aggregates": LEVELS, "require_train_end": False},
    )
    commands = {
        "The gate": ([*evaluate, "--config", "project.yaml"], directory),
        "The gate with weights and three levels": ([*evaluate, *weighted_options], directory),
        "A look, 28 days after the release": prepare_look(directory, 28),
        "A look, 120 days after the release": prepare_look(directory, 120),
    }
    durations = {label: [] for label in commands}
    for _ in range(ROUND_COUNT):
        for label, arguments in commands.items():
            durations[label].append(measure_command(*arguments).seconds)
    gate_seconds = statistics.median(durations["The gate"])
    print("| Command | Seconds | Range | Against the gate |\n| --- | --: | --: | --: |")
    for label, seconds in durations.items():
        median = statistics.median(seconds)
        cells = f"{median:.2f} | {min(seconds):.2f} to {max(seconds):.2f}"
        print(f"| {label} | {cells} | {median / gate_seconds - 1:+.0%} |")


if __name__ == "__main__":
    main()
