"""Models saved with other package versions and other Python versions."""

import json
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from mlgate import GateError
from tests.support.environments import create_environment, find_python_or_skip, run_python

pytestmark = pytest.mark.services

TRAINING_SCRIPT = """
import sys, mlflow, numpy, pandas, sklearn
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
inputs = pandas.DataFrame({"x": [1.0, 2.0, 3.0], "shop": [0, 1, 0]})
scale = make_column_transformer((StandardScaler(), ["x"]), remainder="passthrough")
model = make_pipeline(scale, LinearRegression()).fit(inputs, inputs["x"] + 3)
pins = [f"scikit-learn=={sklearn.__version__}", f"numpy=={numpy.__version__}", "cloudpickle"]
mlflow.sklearn.save_model(model, sys.argv[1], pip_requirements=pins)
"""


@pytest.fixture(scope="module")
def old_python(tmp_path_factory):
    packages = ["mlflow-skinny==2.22.*", "scikit-learn==1.5.2", "numpy<2", "pandas<3", "pyarrow<20"]
    return create_environment(
        tmp_path_factory.mktemp("old"), *packages, python=find_python_or_skip("3.10")
    )


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv(
        "PATH", f"{find_python_or_skip('3.10').parent}{os.pathsep}{os.environ['PATH']}"
    )
    return tmp_path / "cache" / "environments"


@pytest.fixture
def old_model_project(project, old_python):
    project.register_with(lambda path: run_python(old_python, TRAINING_SCRIPT, path))
    return project


def test_champion_with_older_packages_runs_in_its_recorded_environment(
    old_model_project, cache_directory
):
    old_model_project.set_alias("champion", 1)
    old_model_project.set("evaluation", champion={}).register("return rows['x'] + 2")
    processes = [
        old_model_project.start_cli("evaluate", "--dry-run", "--format", "json", "--output", name)
        for name in "ab"
    ]
    for process in processes:  # Both build the environment concurrently.
        stdout, stderr = process.communicate(timeout=400)
        assert "Building the model's recorded environment" in stderr
        assert json.loads(stdout)["champion"]["comparison"]["metrics"]["mae"] == pytest.approx(3)
    [environment] = cache_directory.iterdir()
    assert environment.name.startswith("python3.10-")
    assert not list(environment.glob("lib/*/site-packages/mlgate*"))

    steps = []
    environments = old_model_project.evaluate(progress=steps.append).provenance.model_environments
    assert environments["candidate"] == "current"
    assert environments["champion"].startswith("recorded: scikit-learn 1.5.2 (here: ")
    assert not any("Building" in step for step in steps)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_interrupted_environment_build_is_not_reused(
    old_model_project, cache_directory, signal_number
):
    process = old_model_project.start_cli("evaluate")
    while (
        not list(cache_directory.glob("*.partial/environment/bin/python"))
        and process.poll() is None
    ):
        time.sleep(0.01)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal_number)
    process.communicate(timeout=100)
    psutil.wait_procs(children, 20)
    assert [path.suffix for path in cache_directory.iterdir()] == [".partial"] * (
        signal_number == signal.SIGKILL
    )
    assert old_model_project.evaluate().metrics["mae"] == pytest.approx(3)


def test_model_environment_accepts_current_or_an_interpreter_path(
    old_model_project, old_python, cache_directory
):
    with pytest.raises(GateError, match="did not load: AttributeError"):
        old_model_project.set("engine", model_environment="current").evaluate()
    report = old_model_project.set("engine", model_environment=str(old_python)).evaluate()
    assert report.metrics["mae"] == pytest.approx(3)
    assert report.provenance.model_environments == {"candidate": str(old_python)}
    with pytest.raises(
        GateError, match=r"model_environment is env/bin/python, and .* not a program"
    ):
        old_model_project.set("engine", model_environment="env/bin/python").evaluate()
    assert not cache_directory.exists()


def test_missing_package_is_installed_in_recorded_environment(project):
    pins = ["humanize==4.9.0"]
    project.register("return rows['x'] + 1", on_load="import humanize", pip_requirements=pins)
    report = project.evaluate()
    assert (report.metrics["mae"], report.provenance.model_environments["candidate"]) == (
        1,
        "recorded: humanize 4.9.0 (here: none)",
    )


def test_configured_index_is_used_and_build_error_lists_remedies(
    old_model_project, proxy, cache_directory, monkeypatch
):
    request_paths = []
    proxy.on_request = lambda request: request_paths.append(request.path) or 404
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", proxy.url.replace("//", "//me:Zq8hunter2@") + "/simple")
    for name in ("PIP_EXTRA_INDEX_URL", "UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    result = old_model_project.run_cli("evaluate")
    assert (result.returncode, old_model_project.get_tags(1), list(cache_directory.iterdir())) == (
        2,
        {},
        [],
    )
    assert "/simple/scikit-learn/" in request_paths
    for fragment in (
        "scikit-learn 1.5.2 (here: ",
        "could not be built",
        "`current`",
        "path of a Python",
    ):
        assert fragment in result.stderr
    assert "hunter2" not in result.stderr


def test_last_environment_is_prestarted_but_not_used_for_another_model(
    old_model_project, cache_directory
):
    old_model_project.evaluate()
    [last_used_file] = (cache_directory.parent / "last-used").iterdir()
    assert [Path(last_used_file.read_text()).parents[1]] == list(cache_directory.iterdir())
    assert old_model_project.evaluate().metrics["mae"] == pytest.approx(3)

    old_model_project.register("return rows['x'] + 2")
    report = old_model_project.evaluate()
    assert report.provenance.model_environments == {"candidate": "current"}
    assert not last_used_file.exists()
    last_used_file.write_text("one-that-was-deleted")
    assert old_model_project.evaluate().metrics["mae"] == pytest.approx(2)
