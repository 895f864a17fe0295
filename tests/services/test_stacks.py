"""The lowest versions that mlgate declares, and the oldest MLflow server that it supports."""

import os
import subprocess

import pytest

from tests.support.environments import UV, create_environment, find_python_or_skip
from tests.support.project import CHECKOUT
from tests.support.servers import run_mlflow_server, use_mlflow_server

pytestmark = pytest.mark.services

END_TO_END = [
    "pipeline/test_evaluate.py::test_passing_version_is_tagged_aliased_and_logged_as_a_run",
    "pipeline/test_refit.py::test_refit_inherits_source_metrics_and_gets_the_alias",
    "pipeline/test_no_harm.py::test_feast_sql_registry_is_not_modified",
    "features/test_store.py::test_as_of_store_matches_feast_file_and_duckdb_stores",
    "features/test_retrieval.py::test_backfill_is_used_unless_filtered_by_created_timestamp",
    "features/test_retrieval.py::test_duckdb_store_filters_by_created_timestamp",
    "features/test_feast_private.py",
    "features/test_view_functions.py",
    "models/test_extra_indexes.py",
]


@pytest.fixture(autouse=True)
def write_bytecode(monkeypatch):
    """These environments are new, and would otherwise be compiled again by every process."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


def test_the_lowest_version_of_every_dependency(tmp_path):
    lowest = [UV, "pip", "compile", "-q", "--resolution=lowest-direct", "--no-annotate"]
    pins = subprocess.check_output([*lowest, "--no-deps", CHECKOUT / "pyproject.toml"], text=True)
    assert {"feast==0.67.0", "mlflow==3.9.0"} <= set(pins.split())
    (tmp_path / "pins.txt").write_text(pins)
    packages = [f"--constraints={tmp_path}/pins.txt", CHECKOUT, "feast[duckdb]"]
    python = create_environment(
        tmp_path / "env",
        "--only-binary=:all:",
        "--no-binary=mlgate",
        *packages,
        "pytest",
        "hypothesis",
    )
    tests = [f"tests/{test}" for test in END_TO_END]
    command = [python, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *tests]
    variables = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    result = subprocess.run(command, cwd=CHECKOUT, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-20_000:]


def test_the_newest_client_against_the_oldest_server(project, tmp_path):
    from tests.services.test_servers import release_twice_and_roll_back

    packages = ["mlflow==2.22.*", "sqlalchemy<2.1", "setuptools<81"]
    programs = create_environment(
        tmp_path / "env", *packages, python=find_python_or_skip("3.11")
    ).parent
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    with run_mlflow_server(tmp_path, env={"PATH": path}, bin_directory=programs) as url:
        release_twice_and_roll_back(use_mlflow_server(project, url, "sales"))
