"""mlgate writes its tags, aliases, runs and reports, and modifies nothing else."""

import sqlite3

import pytest

import mlgate
from mlgate import GateError
from tests.support.frames import create_panel
from tests.support.project import create_signature

SQL_REGISTRY = {"registry_type": "sql", "path": "sqlite:///feast.db", "cache_mode": "sync"}


@pytest.mark.services
def test_read_only_commands_modify_no_files(project):
    module = project.root / "helper.py"
    module.write_text("OFFSET = 1")
    body = "import helper\nwith mlflow.start_span('traced'): return rows['x'] + helper.OFFSET"
    for _ in range(2):
        project.register(body, signature=create_signature(x="double"), code_paths=[str(module)])
    project.set_alias("champion", 1)
    create_panel().to_csv(project.root / "f.csv")
    before = project.snapshot_files()
    for command in (
        ["status"],
        ["evaluate", "--dry-run"],
        ["init", "--config", "configs/new.yaml"],
        ["score", "f.csv", "--actual", "y", "--prediction", "f", "--series", "id"],
    ):
        assert project.run_cli(*command).returncode == 0
    (project.root / "configs" / "new.yaml").unlink()
    assert project.snapshot_files() == before


@pytest.mark.parametrize(
    ("revision", "message"),
    [
        ("dc11669786a5", r"MLflow 3\.17 \(dc11669786a5\).*mlflow==3\.17.*`mlflow db upgrade`"),
        ("0123456789ab", r"a newer MLflow \(0123456789ab\).* that version beside mlgate\.$"),
    ],
)
def test_database_with_other_mlflow_schema_is_not_opened(empty_project, revision, message):
    with sqlite3.connect(empty_project.root / "mlflow.db") as database:
        database.execute("UPDATE alembic_version SET version_num = ?", [revision])
    before = empty_project.snapshot_files()
    with pytest.raises(GateError, match=message):
        empty_project.connect_registry()
    assert empty_project.snapshot_files() == before


def test_existing_directory_is_not_initialized_as_a_file_store(empty_project, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    before = empty_project.set("mlflow", tracking_uri="repo").snapshot_files()
    with pytest.raises(GateError, match=r"no MLflow store at .* Correct mlflow\.tracking_uri"):
        mlgate.status(empty_project.config)
    assert empty_project.snapshot_files() == before


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT 1", None),
        ("DELETE FROM feast_metadata", None),
        ("DROP TABLE permissions", None),
        ("DELETE FROM projects", None),
        ("DELETE FROM projects; DELETE FROM feast_metadata", "no project test"),
    ],
)
def test_feast_sql_registry_is_not_modified(empty_project, monkeypatch, sql, message):
    from mlgate.features.repository import FeatureRepository

    empty_project.use_store("file", SQL_REGISTRY)
    with monkeypatch.context() as patch:
        patch.chdir(empty_project.repo)
        empty_project.add_shops()
    with sqlite3.connect(empty_project.repo / "feast.db") as database:
        database.executescript(sql)
    empty_project.use_store("file", SQL_REGISTRY | {"purge_feast_metadata": True})
    before = empty_project.snapshot_files()
    settings = mlgate.load_config(empty_project.config).feast
    if message:
        with pytest.raises(GateError, match=message):
            FeatureRepository.open(settings, empty_project.root)
    else:
        assert FeatureRepository.open(settings, empty_project.root).catalog.view_names == {"stats"}
    assert empty_project.snapshot_files() == before


def test_champion_that_fails_to_load_executes_none_of_its_files(project):
    executed_marker = project.root / "ran"
    module = project.root / "predict.py"
    module.write_text(f"open({str(executed_marker)!r}, 'w')")
    project.register_champion(on_load="1 / 0", code_paths=[str(module)])
    project.register()
    assert "did not load: ZeroDivisionError" in project.evaluate().champion.note
    assert not executed_marker.exists()


@pytest.mark.services
def test_nested_model_is_loaded_from_the_configured_registry(project):
    project.set("mlflow", registered_model_name="other").register("return rows['x'] + 2")
    project.set("mlflow", registered_model_name="sales").register(
        "return self.other.predict(rows)",
        "self.other = mlflow.pyfunc.load_model('models:/other/1')",
    )
    (project.root / "store").mkdir()
    (project.root / "mlflow.db").rename(project.root / "store" / "mlflow.db")
    before = project.set("mlflow", tracking_uri="sqlite:///store/mlflow.db").snapshot_files()
    result = project.run_cli("evaluate", "--dry-run", "--format", "json")
    assert mlgate.Report.model_validate_json(result.stdout).metrics["mae"] == 2
    assert project.snapshot_files() == before
