"""Time the overhead of a cached environment, with one model under two scikit-learn versions."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import mlflow
from uv import find_uv_bin

from benchmarks.__main__ import GATE_COMMANDS, prepare_workload
from benchmarks.measure import measure_command
from mlgate.models.environments.pip_settings import get_uv_index_variables

SAVE_MODEL_SCRIPT = """
import sys, mlflow, pandas, sklearn.linear_model
lags = pandas.DataFrame([[0.0] * 4, [1.0] * 4], columns=["lag_1", "lag_2", "lag_24", "lag_168"])
model = sklearn.linear_model.Ridge(1e-9).fit(lags, [0, 1])
options = {"serialization_format": "cloudpickle", "pip_requirements": ["cloudpickle"]}
mlflow.sklearn.save_model(model, sys.argv[1], **options)
"""
OLDER_REQUIREMENTS = ["scikit-learn==1.7.2", "mlflow-skinny==3.9.*", "pandas<3"]
ROUND_COUNT = 5


def main():
    """Print the median time of `mlgate evaluate` in each environment."""
    uv_run = [find_uv_bin(), "run", "--isolated", "--no-project"]
    uv_run += [f"--with={requirement}" for requirement in OLDER_REQUIREMENTS]
    python_commands = {
        "beside mlgate": [sys.executable],
        "in a cached environment": [*uv_run, "python"],
    }
    print("| The model runs | Seconds |\n| --- | --: |")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory, "project")
        shutil.copytree(prepare_workload("lags-small"), directory)
        uri = f"sqlite:///{directory / 'mlflow.db'}"
        client = mlflow.MlflowClient(tracking_uri=uri, registry_uri=uri)
        command = [*GATE_COMMANDS["mlgate"], "--dry-run"]
        variables = get_uv_index_variables() | os.environ
        for label, python_command in python_commands.items():
            model_path = directory / label
            save_command = [*python_command, "-c", SAVE_MODEL_SCRIPT, model_path]
            subprocess.run(save_command, check=True, env=variables)
            client.create_model_version("model", str(model_path))
            measure_command(command, directory)  # A warm-up, which also builds the environment.
            durations = [measure_command(command, directory).seconds for _ in range(ROUND_COUNT)]
            print(f"| {label} | {statistics.median(durations):.2f} |", flush=True)


if __name__ == "__main__":
    main()
