"""Model version lookup and the resolution of MLflow URIs."""

import sqlite3

import pytest
from mlflow import MlflowException

from mlgate import GateError, load_config
from mlgate.registry.connection_settings import MlflowConnectionSettings


def test_latest_version_is_highest_ready_number_across_pages(empty_project):
    empty_project.client.create_registered_model("sales")
    for _ in range(45):
        empty_project.client.create_model_version("sales", "somewhere")
    empty_project.client.update_model_version("sales", "9", "The last to be updated.")
    with sqlite3.connect(empty_project.root / "mlflow.db") as database:
        database.execute(
            "UPDATE model_versions SET status = 'PENDING_REGISTRATION' WHERE version > 11"
        )
    assert empty_project.connect_registry().get_latest_version().number == 11
    assert [version.number for version in empty_project.connect_registry().list_versions()] == list(
        range(45, 0, -1)
    )


@pytest.mark.parametrize("name", ["it's", 'say "it\'s" 100%?', "back\\slash"])
def test_model_name_with_special_characters_matches_only_its_versions(empty_project, name):
    for model_name, version_count in {
        name: 1,
        name.replace("'", "x").replace("\\", "x"): 2,
    }.items():
        empty_project.client.create_registered_model(model_name)
        for _ in range(version_count):
            empty_project.client.create_model_version(model_name, "somewhere")
    registry = empty_project.set("mlflow", registered_model_name=name).connect_registry()
    assert registry.get_latest_version().number == 1


@pytest.mark.parametrize(
    "alias", ["latest", "Latest", "v1", "V20", "a" * 256, "v", "v1a", "latest2"]
)
def test_configuration_rejects_exactly_the_aliases_that_mlflow_rejects(empty_project, alias):
    empty_project.client.create_registered_model("sales")
    empty_project.client.create_model_version("sales", "somewhere")
    key = "candidate_alias" if alias.islower() else "champion_alias"
    config_path = empty_project.set("mlflow", **{key: alias}).config
    try:
        empty_project.set_alias(alias, 1)
    except MlflowException:
        with pytest.raises(GateError, match=f"mlflow.{key}.*MLflow"):
            load_config(config_path)
    else:
        assert getattr(load_config(config_path).mlflow, key) == alias


def test_configured_uri_takes_precedence_over_environment(empty_project, monkeypatch):
    def resolve_uris():
        return MlflowConnectionSettings.from_settings(
            load_config(empty_project.config).mlflow, empty_project.root
        ).uris

    project_uri = f"sqlite:///{empty_project.root / 'mlflow.db'}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")
    assert resolve_uris() == [project_uri]
    empty_project.set("mlflow", tracking_uri=None)
    assert resolve_uris() == ["http://127.0.0.1:1"]
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "http://127.0.0.1:2")
    assert resolve_uris() == ["http://127.0.0.1:2", project_uri]
