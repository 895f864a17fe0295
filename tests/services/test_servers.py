"""MLflow servers, PostgreSQL and S3."""

import sqlite3

import mlflow
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy
from pyarrow.fs import FileSelector, copy_files

import mlgate
from tests.support.project import TIME
from tests.support.servers import (
    run_mlflow_server,
    run_postgres,
    serve_s3_bucket,
    use_mlflow_server,
)

pytestmark = pytest.mark.services


def release_twice_and_roll_back(project):
    for offset in (2, 1):
        number = project.register(f"return rows['x'] + {offset}")
        report = project.set("evaluation", champion={}).evaluate()
        assert (report.passed, report.metrics["mae"]) == (True, offset)
        assert mlgate.promote(project.config).champion == number
    assert mlgate.rollback(project.config).champion == 1
    assert project.aliases == {"candidate": 2, "champion": 1}
    assert len(project.client.list_artifacts(report.registry.run_id)) == 4


def test_release_works_with_proxied_artifacts_and_special_model_name(remote_project):
    release_twice_and_roll_back(remote_project)


@pytest.fixture(scope="module")
def database():
    with run_postgres() as port:
        yield port, f"postgresql+psycopg://gate:hunter2@127.0.0.1:{port}/postgres"


def test_release_works_on_postgresql_backed_server(project, database, tmp_path):
    with run_mlflow_server(tmp_path, database[1]) as url:
        release_twice_and_roll_back(use_mlflow_server(project, url, "on postgres"))
    result = project.set("mlflow", tracking_uri=database[1]).run_cli("status")
    assert "on postgres: 2 versions" in result.stdout


def test_feast_postgresql_store_is_queried_once(project, database):
    from feast.infra.offline_stores.contrib.postgres_offline_store.postgres_source import (
        PostgreSQLSource,
    )

    port, uri = database
    engine = sqlalchemy.create_engine(uri)
    project.rows.drop(columns="sales").to_sql("stats", engine, index=False)
    login = {"host": "127.0.0.1", "port": port, "user": "gate", "password": "hunter2"}
    project.use_store("postgres", database="postgres", sslmode="disable", **login)
    source = PostgreSQLSource(name="table", query="SELECT * FROM stats", timestamp_field=TIME)
    project.add_view("warehouse", project.rows, source=source)
    project.set("feast", features=["warehouse:x"]).set("engine", batch_rows=100)
    project.register("return rows['x'] + 3")
    with engine.begin() as connection:  # Each retrieval uploads its requests as a table.
        connection.exec_driver_sql(
            "CREATE SEQUENCE uploads;"
            "CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql "
            "AS $$ BEGIN PERFORM nextval('uploads'); END $$;"
            "CREATE EVENT TRIGGER noted ON ddl_command_end WHEN TAG IN ('CREATE TABLE') "
            "EXECUTE FUNCTION note()"
        )
    report = project.evaluate()
    assert (report.metrics["mae"], report.rows.scored, report.provenance.offline_store) == (
        3,
        100,
        "postgres",
    )
    assert pd.read_sql("SELECT nextval('uploads') AS n", engine)["n"][0] == 2


def test_restated_features_is_detected_in_postgresql_store(project, database):
    from feast.infra.offline_stores.contrib.postgres_offline_store.postgres_source import (
        PostgreSQLSource,
    )

    port, uri = database
    rows = project.rows.drop(columns="sales").assign(created=project.rows[TIME])
    restated_rows = rows[-30:].assign(x=rows["x"] + 1, created=pd.Timestamp("2024-02-01", tz="UTC"))
    pd.concat([rows, restated_rows]).to_sql("revised", sqlalchemy.create_engine(uri), index=False)
    login = {"host": "127.0.0.1", "port": port, "user": "gate", "password": "hunter2"}
    project.use_store("postgres", database="postgres", sslmode="disable", **login)
    timestamp_options = {"timestamp_field": TIME, "created_timestamp_column": "created"}
    source = PostgreSQLSource(name="revised", query="SELECT * FROM revised", **timestamp_options)
    project.add_view("revised", project.rows, source=source)
    project.set("feast", features=["revised:x"]).register()
    with pytest.raises(mlgate.GateError, match="For 30% of the test rows, the view revised"):
        project.evaluate()


def test_registry_uri_may_differ_from_tracking_uri(project, server_url):
    project.register()
    tracking_client = mlflow.MlflowClient(server_url, server_url)
    project.set("mlflow", tracking_uri=server_url, registry_uri="sqlite:///mlflow.db")
    report = project.evaluate()
    assert (project.aliases, project.list_runs()) == ({"candidate": 1}, [])
    assert tracking_client.get_run(report.registry.run_id).info.status == "FINISHED"


def test_bearer_token_is_read_from_mlflow_variable(remote_project, proxy):
    remote_project.register()
    statuses = {"Bearer writer": None, "Bearer reader": 403}
    proxy.on_request = lambda request: statuses.get(request.headers["Authorization"], 401)
    results = [
        remote_project.run_cli("evaluate", env={"MLFLOW_TRACKING_TOKEN": token})
        for token in ("x", "reader", "writer")
    ]
    assert [result.returncode for result in results] == [2, 2, 0]
    assert "did not accept the credentials" in results[0].stderr
    assert "denied permission" in results[1].stderr


def test_registry_with_thousands_of_versions_is_supported(project, tmp_path):
    project.register(tags={"evaluated": "failed"})
    # Creating the versions through the API would take minutes.
    with sqlite3.connect(project.root / "mlflow.db") as database:
        for table in ("model_versions", "model_version_tags"):
            first_version = pd.read_sql(f"SELECT * FROM {table}", database)
            copies = first_version.drop(columns="version").merge(
                pd.Series(range(2, 3001), name="version"), "cross"
            )
            copies.to_sql(table, database, if_exists="append", index=False)
    with run_mlflow_server(tmp_path, project.client.tracking_uri) as url:
        project.set("mlflow", tracking_uri=url)
        assert project.evaluate().model.version == project.aliases["candidate"] == 3000
        assert project.evaluate(version=7).registry.holder == 3000
        assert len(mlgate.status(project.config).versions) == 3000


def test_labels_are_read_from_s3(project, tmp_path):
    with serve_s3_bucket(tmp_path) as (filesystem, uri):
        pq.write_table(pa.table(project.rows), "lake/labels.parquet", filesystem=filesystem)
        project.set("features", training_dataset_path=uri).register("return rows['x'] + 1")
        report = project.evaluate()
    assert (report.metrics["mae"], report.rows.scored) == (1, 100)
    assert not any("hunter2" in file.read_text() for file in (project.root / "reports").iterdir())


def test_delta_labels_are_read_from_s3(project, tmp_path):
    from deltalake import write_deltalake

    for offset in (50, 0):
        rows = project.rows.assign(sales=project.rows["sales"] + offset)
        write_deltalake(tmp_path / "delta", rows, mode="overwrite")
    with serve_s3_bucket(tmp_path) as (filesystem, uri):
        copy_files(
            str(tmp_path / "delta"), "lake/labels.parquet", destination_filesystem=filesystem
        )
        project.set("features", training_dataset_path=uri).register("return rows['x'] + 1")
        report = project.evaluate()
    assert (report.metrics["mae"], report.rows.scored) == (1, 100)


def test_missing_feast_registry_in_s3_is_not_created(project, tmp_path):
    with serve_s3_bucket(tmp_path) as (filesystem, uri):
        project.use_store("file", "s3://lake/registry.db")
        project.register()
        env = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
        result = project.run_cli(
            "evaluate", env=env | {"FEAST_S3_ENDPOINT_URL": uri.rpartition("=")[2]}
        )
        assert (result.returncode, "has no registry" in result.stderr) == (2, True)
        assert filesystem.get_file_info(FileSelector("lake")) == []
