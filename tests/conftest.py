"""Fixtures and process-wide settings for all tests."""

import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# This runs before MLflow is imported, so that no test reaches the user's registry or CI job.
for name in [name for name in os.environ if name.startswith(("MLFLOW_", "GITHUB_"))]:
    del os.environ[name]
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# The tests run in parallel, where the idle threads of BLAS and OpenMP would busy-wait for a core.
THREAD_VARIABLES = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], "1")
os.environ |= THREAD_VARIABLES
os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])  # For the warm workers' fork server.

gc.set_threshold(100_000)  # As in the CLI: imports allocate many objects and no garbage.

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def use_warm_workers(request, monkeypatch):
    from mlgate.workers import group
    from tests.support.warm_workers import start_warm_process

    if request.node.get_closest_marker("cold"):
        for name in THREAD_VARIABLES:
            monkeypatch.delenv(name)
    else:
        monkeypatch.setattr(group, "start_process", start_warm_process)


@pytest.fixture(scope="module")
def use_warm_workers_in_module():
    from mlgate.workers import group
    from tests.support.warm_workers import start_warm_process

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(group, "start_process", start_warm_process)
        yield


@pytest.fixture(autouse=True)
def raise_diagnosis_errors(monkeypatch):
    """Let an exception in the diagnosis fail the test. The product only records it."""
    from mlgate.diagnosis.causes import diagnose

    monkeypatch.setattr("mlgate.report.builder.try_diagnose", diagnose)


@pytest.fixture(autouse=True)
def isolate_secrets_and_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("mlgate.core.redaction._registered_secrets", set())
    monkeypatch.setenv("MLGATE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def empty_registry(tmp_path_factory):
    import mlflow

    path = tmp_path_factory.mktemp("registry") / "mlflow.db"
    mlflow.MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@pytest.fixture
def empty_project(tmp_path, empty_registry):
    """Return a project that has an MLflow registry, but no labels or features."""
    from tests.support.project import Project

    return Project(tmp_path / "a project", empty_registry)


@pytest.fixture
def project(empty_project):
    """Return a project of 5 shops by 100 hours, where `sales` equals `x`, with no model version."""
    return empty_project.add_shops()


@pytest.fixture(scope="session")
def reference_data():
    directory = os.environ.get("MLGATE_REFERENCE_DATA")
    if not directory:
        pytest.skip("MLGATE_REFERENCE_DATA is not set to the directory of the public datasets")
    return Path(directory)


@pytest.fixture
def hourly_frame():
    from tests.support.guards import create_hourly_frame

    return create_hourly_frame()
