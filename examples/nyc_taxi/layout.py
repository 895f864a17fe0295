"""The example's paths, model name and column names."""

from pathlib import Path

from mlgate import Config
from mlgate.registry.connection_settings import MlflowConnectionSettings

PROJECT_ROOT = Path(__file__).resolve().parents[2]
CONFIG_PATH = PROJECT_ROOT / "configs" / "project.yaml"
FEATURE_REPO_PATH = PROJECT_ROOT / "feature_repo"
DATA_DIRECTORY = PROJECT_ROOT / "data"
COUNTS_PATH = DATA_DIRECTORY / "hourly_pickups.parquet"
ORIGIN_PATH = DATA_DIRECTORY / "origin.txt"
LABELS_PATH = DATA_DIRECTORY / "labels.parquet"
TRAINED_MARKER_PATH = DATA_DIRECTORY / ".trained"
REGISTRY_URI = f"sqlite:///{PROJECT_ROOT / 'mlflow.db'}"

MODEL_NAME = "nyc_taxi_demand_forecaster"
TIME = "event_timestamp"
ZONE = "pickup_location_id"
BOROUGH = "borough"
TARGET = "next_hour_pickup_count"


def is_example_config(config: Config) -> bool:
    """Return whether `config` and MLflow's environment variables refer to this example."""
    connection = MlflowConnectionSettings.from_settings(config.mlflow, config.root)
    return (
        connection.uris == [REGISTRY_URI]
        and config.mlflow.registered_model_name == MODEL_NAME
        and config.resolve_path(config.features.training_dataset_path or "") == str(LABELS_PATH)
        and config.resolve_path(config.feast.repo_path) == str(FEATURE_REPO_PATH)
    )
