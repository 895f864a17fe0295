"""Unity Catalog's behaviour, emulated on a real store with MLflow's entity classes.

No Databricks workspace is contacted.
"""

import pytest
from mlflow.entities.model_registry.model_version_search import ModelVersionSearch
from mlflow.store.entities import PagedList

import mlgate
from mlgate import GateError
from mlgate.registry import promotion
from mlgate.registry.connection_settings import MlflowConnectionSettings, get_mlflow_variables
from mlgate.registry.verdicts import write_verdict


@pytest.fixture
def unity_registry(empty_project, monkeypatch):
    """Return a registry whose searches are unordered and omit tags, with lowercased aliases."""
    empty_project.client.create_registered_model("sales")
    for _ in range(3):
        empty_project.client.create_model_version("sales", "somewhere")
    registry = empty_project.connect_registry()
    client = registry._client
    search = empty_project.client.search_model_versions
    set_alias = empty_project.set_alias

    def search_like_unity(query, size, order, token):
        assert order is None
        return PagedList(
            [ModelVersionSearch(version.name, version.version, 0) for version in search(query)][
                ::-1
            ],
            None,
        )

    monkeypatch.setattr(registry, "_is_unity_catalog", True)
    monkeypatch.setattr(client, "search_model_versions", search_like_unity)
    monkeypatch.setattr(
        client,
        "set_registered_model_alias",
        lambda _, alias, number: set_alias(alias.lower(), number),
    )
    return registry


def test_verdict_and_promotion_support_capitalized_aliases(empty_project, unity_registry):
    empty_project.set("mlflow", candidate_alias="Candidate", champion_alias="Champion")
    config = mlgate.load_config(empty_project.config)
    assert unity_registry.get_latest_version().number == 3
    version = unity_registry.get_version(2)
    tags = {"policy_digest": config.policy_digest}
    with write_verdict(unity_registry, version, "Candidate", True, tags) as alias_state:
        assert alias_state.number == 2
    assert promotion.promote(unity_registry, config, None, False).champion == 2
    assert (
        unity_registry.get_registered_model().get_version_by_alias("Champion")
        == empty_project.aliases["champion"]
        == 2
    )


@pytest.mark.parametrize("uri", ["uc:http://127.0.0.1:1", "databricks", "databricks://work"])
def test_registry_without_aliases_is_rejected_before_connecting(empty_project, uri):
    with pytest.raises(GateError, match="has no aliases"):
        mlgate.status(empty_project.set("mlflow", registry_uri=uri).config)


def test_notebook_credentials_are_forwarded_and_redacted(empty_project, tmp_path, monkeypatch):
    profiles = tmp_path / "profiles"
    profiles.write_text("[work]\nhost = http://127.0.0.1:1\ntoken = dapi123abc")
    monkeypatch.setenv("DATABRICKS_CONFIG_FILE", str(profiles))
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "16.4")
    monkeypatch.setenv("MLFLOW_ENABLE_DB_SDK", "false")
    empty_project.set(
        "mlflow", tracking_uri="databricks://work", registry_uri="databricks-uc://work"
    )
    config = mlgate.load_config(empty_project.config)
    connection_settings = MlflowConnectionSettings.from_settings(config.mlflow, empty_project.root)
    variables = get_mlflow_variables(connection_settings, 20)
    assert (variables["DATABRICKS_TOKEN"], variables["MLFLOW_TRACKING_URI"]) == (
        "dapi123abc",
        "databricks",
    )
    assert "dapi123abc" not in str(GateError("It said dapi123abc"))
