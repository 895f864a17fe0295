"""Time each command and Python entry point as a whole process, on a small and a large workload."""

import statistics
import sys

import pandas as pd

from benchmarks.__main__ import BENCHMARK_DIRECTORY, MLGATE_EXECUTABLE, prepare_workload
from benchmarks.measure import measure_command
from examples.nyc_taxi.layout import TARGET, TIME, ZONE

CONFIG_OPTIONS = ["--config", "project.yaml"]
SCORE_OPTIONS = ["--actual", TARGET, "--prediction", "forecast", "--time", TIME, "--series", ZONE]
ROUND_COUNT = 3


def build_python_command(code):
    """Return the command that imports mlgate and then runs `code`."""
    return [sys.executable, "-c", f"import mlgate; {code}"]


def build_commands(directory):
    """Return the commands to time in the workload at `directory`, by label."""
    mlgate = MLGATE_EXECUTABLE
    evaluate = [mlgate, "evaluate", *CONFIG_OPTIONS]
    make = ["make", "-C", str(BENCHMARK_DIRECTORY.parent)]
    import_ridge = "from sklearn.linear_model import Ridge"
    backtest_code = f"{import_ridge}; mlgate.backtest('project.yaml', Ridge())"
    init_script = f"rm -f new.yaml && '{mlgate}' init --config new.yaml --labels labels.parquet"
    return {
        "import mlgate": build_python_command(""),
        "mlgate --help": [mlgate, "--help"],
        "mlgate evaluate": evaluate,
        "make evaluate": [*make, "evaluate", f"CONFIG={directory}/project.yaml"],
        "mlgate evaluate --predictions": [*evaluate, "--predictions", "p.parquet"],
        "mlgate.evaluate()": build_python_command("mlgate.evaluate('project.yaml')"),
        "mlgate.backtest()": build_python_command(backtest_code),
        "mlgate schema": [mlgate, "schema"],
        "mlgate promote": [mlgate, "promote", *CONFIG_OPTIONS],
        "mlgate status": [mlgate, "status", *CONFIG_OPTIONS],
        "mlgate.status()": build_python_command("mlgate.status('project.yaml')"),
        "mlgate.split()": build_python_command("mlgate.split('project.yaml')"),
        "mlgate score (Parquet)": [mlgate, "score", "forecasts.parquet", *SCORE_OPTIONS],
        "mlgate score (CSV)": [mlgate, "score", "forecasts.csv", *SCORE_OPTIONS],
        "mlgate init": ["sh", "-c", init_script],
    }


def write_forecast_files(directory):
    """Write seasonal naive forecasts of the last 20% of the labels, as Parquet and as CSV."""
    labels = pd.read_parquet(directory / "labels.parquet")
    is_test = labels[TIME] > labels[TIME].quantile(0.8)
    labels["forecast"] = labels.groupby(ZONE)[TARGET].shift(24).where(is_test)
    labels.to_parquet(directory / "forecasts.parquet")
    labels.to_csv(directory / "forecasts.csv", index=False)


def main():
    """Print the median time of each command on each workload."""
    cells_by_label = {}
    for workload in ("small", "year"):
        directory = prepare_workload(workload)
        write_forecast_files(directory)
        for label, command in build_commands(directory).items():
            durations = [measure_command(command, directory).seconds for _ in range(ROUND_COUNT)]
            cells_by_label.setdefault(label, []).append(f"{statistics.median(durations):.2f}")
    print("| Seconds | small | year |\n| --- | --: | --: |")
    for label, cells in cells_by_label.items():
        print(f"| `{label}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
