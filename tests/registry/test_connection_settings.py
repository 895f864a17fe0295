"""Resolving the MLflow URIs of a configuration."""

from mlgate.config.settings import MlflowSettings
from mlgate.registry.connection_settings import MlflowConnectionSettings


def test_relative_sqlite_uri_uses_working_directory_if_only_that_store_exists(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    root = tmp_path / "forecasting"
    (root / "forecasting").mkdir(parents=True)
    uri = "sqlite:///forecasting/mlflow.db"
    settings = MlflowSettings(registered_model_name="sales", tracking_uri=uri)

    def resolve_uri():
        return MlflowConnectionSettings.from_settings(settings, root).tracking_uri

    assert resolve_uri() == f"sqlite:///{root}/forecasting/mlflow.db"
    (root / "mlflow.db").touch()
    assert resolve_uri() == f"sqlite:///{root}/mlflow.db"
    (root / "forecasting" / "mlflow.db").touch()
    assert resolve_uri() == f"sqlite:///{root}/forecasting/mlflow.db"
