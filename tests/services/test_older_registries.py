"""Registries created by older releases are not modified, and remain usable by those releases."""

import subprocess

import pytest
import sqlalchemy

import mlgate
from mlgate import GateError
from tests.support.environments import create_environment, find_python_or_skip, run_python
from tests.support.frames import create_panel
from tests.support.on_demand import apply_definitions
from tests.support.project import create_signature
from tests.support.servers import find_postgres_tool, run_postgres

pytestmark = pytest.mark.services

PACKAGES_BY_RELEASE = {"2.22": ["sqlalchemy<2.1", "setuptools"], "3.13": ["sqlalchemy"]}
TRAINING_SCRIPT = """
import sys, mlflow
uri = sys.argv[1].replace("+psycopg", "+psycopg2")  # The driver that these releases support.
client = mlflow.MlflowClient(uri, uri)
if not client.search_registered_models():
    client.create_registered_model("sales")
print(client.create_model_version("sales", "somewhere", client.create_run("0").info.run_id).version)
"""
COMMANDS = [["evaluate"], ["promote"]]  # The others connect as one of these does.


@pytest.fixture(scope="module", params=PACKAGES_BY_RELEASE)
def older_mlflow(request, tmp_path_factory):
    packages = [f"mlflow-skinny=={request.param}.*", *PACKAGES_BY_RELEASE[request.param]]
    directory = tmp_path_factory.mktemp("mlflow")
    packages += ["alembic", "pandas", "psycopg2-binary"]
    return request.param, create_environment(
        directory, *packages, python=find_python_or_skip("3.11")
    )


@pytest.fixture
def database():
    """Yield the URI of a PostgreSQL database and a function that dumps it."""
    with run_postgres() as port:
        address = f"gate:hunter2@127.0.0.1:{port}/postgres"

        def dump_database():
            text = subprocess.check_output(
                [find_postgres_tool("pg_dump"), f"postgresql://{address}"]
            )
            return [line for line in text.splitlines() if b"restrict " not in line]  # A random key.

        yield f"postgresql+psycopg://{address}", dump_database


def assert_refused(project, release, uri, commands):
    project.set("mlflow", tracking_uri=uri)
    for command in [*commands, ["init", "--config", "configs/new.yaml", "--tracking-uri", uri]]:
        result = project.run_cli(*command)
        assert result.returncode == 2
        for fragment in (
            f"{release} (",
            "beside MLflow 3.",
            "`mlflow server`",
            "`mlflow db upgrade`",
        ):
            assert fragment in result.stderr


def test_older_sqlite_registry_is_rejected_and_unchanged(project, older_mlflow):
    release, python = older_mlflow
    uri = f"sqlite:///{project.root / 'older.db'}"
    run_python(python, TRAINING_SCRIPT, uri, cwd=project.root)
    before = project.set("mlflow", tracking_uri=uri).snapshot_files()
    assert_refused(project, release, uri, COMMANDS)
    assert project.snapshot_files() == before
    project.set("mlflow", tracking_uri="sqlite:///mlflow.db", registry_uri=uri)
    with pytest.raises(GateError, match="so it was not opened"):
        mlgate.status(project.config)
    assert run_python(python, TRAINING_SCRIPT, uri, cwd=project.root) == "2\n"


def test_older_postgresql_registry_is_rejected_and_unchanged(project, older_mlflow, database):
    release, python = older_mlflow
    uri, dump_database = database
    run_python(python, TRAINING_SCRIPT, uri, cwd=project.root)
    before = dump_database()
    assert_refused(project, release, uri, COMMANDS[:1])
    assert dump_database() == before
    assert run_python(python, TRAINING_SCRIPT, uri, cwd=project.root) == "2\n"


def test_read_only_commands_do_not_modify_postgresql_registries(project, database):
    import mlflow

    uri, dump_database = database
    sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).execution_options(
        isolation_level="AUTOCOMMIT"
    ).connect().exec_driver_sql("CREATE SCHEMA feast")
    registry = {"registry_type": "sql", "path": f"{uri}?options=-csearch_path=feast"}
    project.use_store("file", registry)
    project.add_shops().client = mlflow.MlflowClient(uri, uri)
    project.set("mlflow", tracking_uri=uri).register(signature=create_signature(x="double"))
    create_panel().to_csv(project.root / "f.csv")
    before = dump_database()
    for command in (
        ["status"],
        ["evaluate", "--dry-run"],
        ["init", "--config", "configs/new.yaml", "--tracking-uri", uri],
        ["score", "f.csv", "--actual", "y", "--prediction", "f", "--series", "id"],
    ):
        assert project.run_cli(*command).returncode == 0
    assert dump_database() == before
    assert "hunter2" not in (project.root / "configs" / "new.yaml").read_text()


def test_older_feast_sql_registry_is_read_and_unchanged(project, tmp_path):
    packages = ["feast==0.54.*", "setuptools"]
    python = create_environment(tmp_path / "feast", *packages, python=find_python_or_skip("3.11"))
    project.use_store("file", {"registry_type": "sql", "path": "sqlite:///older.db"})
    apply_definitions(project, "", python)
    project.register("return rows['x'] + 1")
    before = project.snapshot_files()
    assert project.evaluate(dry_run=True).metrics["mae"] == 1
    assert project.snapshot_files() == before
