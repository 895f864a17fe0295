"""Benchmark projects: data, a Feast repository and a registered model, built once and cached."""

import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

from examples.nyc_taxi import features, simulation
from examples.nyc_taxi.layout import TARGET, TIME, ZONE

type Tables = tuple[pd.DataFrame, dict[str, pd.DataFrame]]
"""The label table, and the source table of each feature view by name."""


@dataclass(frozen=True)
class Workload:
    """The specification of a benchmark project."""

    create_tables: Callable[[], Tables]
    model: BaseEstimator = field(default_factory=LinearRegression)
    has_champion: bool = False
    ttl: timedelta = timedelta(hours=2)


def load_taxi_counts(zone_count: int, day_count: int) -> pd.DataFrame:
    """Return one quarter of real pickups, tiled to `zone_count` zones and `day_count` days.

    If MLGATE_REFERENCE_DATA is not set, the pickups are simulated.
    """
    directory = os.environ.get("MLGATE_REFERENCE_DATA")
    if not directory:
        return simulation.simulate_pickups(zone_count, day_count)
    rows = pd.read_parquet(Path(directory, "taxi", "yellow_hourly_zone_2024q1.parquet"))
    grid = rows.pivot(index="timestamp", columns="zone_id", values="demand")
    grid = grid[grid.sum().nlargest(zone_count).index].to_numpy()
    time_indices = np.arange(day_count * 24) % grid.shape[0]
    zone_indices = np.arange(zone_count) % grid.shape[1]
    grid = grid[time_indices][:, zone_indices]
    times = pd.date_range("2024-01-01", periods=day_count * 24, freq="h")
    index = pd.MultiIndex.from_product([times, range(1, zone_count + 1)], names=[TIME, ZONE])
    return pd.DataFrame({"pickups": grid.ravel()}, index).reset_index()


def create_taxi_tables(zone_count: int, day_count: int) -> Tables:
    """Return taxi pickups with the example's features, in one view."""
    counts = load_taxi_counts(zone_count, day_count)
    view = (
        features.compute_demand_features(counts)
        .fillna(0)
        .merge(features.compute_calendar_features(counts))
    )
    return features.build_labels(counts), {"demand": view}


def create_lag_tables(zone_count: int, day_count: int) -> Tables:
    """Return taxi pickups with four lag features."""
    counts = load_taxi_counts(zone_count, day_count)
    pickups_by_zone = counts.groupby(ZONE)["pickups"]
    lags = {f"lag_{lag}": pickups_by_zone.shift(lag) for lag in (1, 2, 24, 168)}
    return features.build_labels(counts), {"demand": counts[[TIME, ZONE]].assign(**lags).fillna(0)}


def simulate_tables(
    series_count: int, step_count: int, frequency: str, *, view_count: int, features_per_view: int
) -> Tables:
    """Return uniform random features in series order. Over 1,000 series have string keys."""
    rng = np.random.default_rng(0)
    keys = range(series_count)
    if series_count > 1000:
        keys = [f"item-{index}" for index in keys]
    times = pd.date_range("2020-01-01", periods=step_count, freq=frequency)
    rows = pd.MultiIndex.from_product([keys, times], names=[ZONE, TIME]).to_frame(index=False)
    views = {}
    for view_index in range(view_count):
        values = pd.DataFrame(rng.random((len(rows), features_per_view)))
        views[f"view{view_index}"] = rows.join(values.add_prefix(f"x{view_index}_"))
    target = 10 + 5 * views["view0"]["x0_0"] + rng.normal(size=len(rows))
    return rows.assign(**{TARGET: target}), views


WORKLOADS = {
    "small": Workload(lambda: create_taxi_tables(20, 30)),
    "quarter": Workload(lambda: create_taxi_tables(262, 91)),
    "year": Workload(lambda: create_taxi_tables(262, 365)),
    "lags-small": Workload(lambda: create_lag_tables(20, 30), Ridge()),
    "lags-quarter": Workload(lambda: create_lag_tables(262, 91), Ridge()),
    "lags-year": Workload(lambda: create_lag_tables(262, 365), Ridge()),
    "year-champion": Workload(lambda: create_taxi_tables(262, 365), has_champion=True),
    "quarter-trees": Workload(lambda: create_taxi_tables(262, 91), HistGradientBoostingRegressor()),
    "quarter-slow": Workload(
        lambda: create_taxi_tables(262, 91), KNeighborsRegressor(20, algorithm="brute")
    ),
    "short-series": Workload(
        lambda: simulate_tables(50_000, 20, "D", view_count=1, features_per_view=6)
    ),
    "long-series": Workload(
        lambda: simulate_tables(1, 500_000, "min", view_count=1, features_per_view=6)
    ),
    "wide": Workload(lambda: simulate_tables(100, 2000, "h", view_count=5, features_per_view=40)),
    "ten-years": Workload(lambda: create_taxi_tables(2620, 365)),
}


def build_workload(workload: Workload, root: Path) -> None:
    """Replace the directory `root` with the project of `workload`."""
    shutil.rmtree(root, ignore_errors=True)
    (root / "repo").mkdir(parents=True)
    labels, views = workload.create_tables()
    labels.to_parquet(root / "labels.parquet")
    references = create_feature_repository(root / "repo", views, workload.ttl)
    training_slice = slice(0, len(labels) * 3 // 4, len(labels) // 20_000 + 1)
    training_views = (view[-len(labels) :].iloc[training_slice] for view in views.values())
    inputs = pd.concat([view.drop(columns=[TIME, ZONE]) for view in training_views], axis=1)
    _register_models(root, workload, inputs, labels[TARGET].iloc[training_slice])
    config = {
        "features": {"training_dataset_path": "labels.parquet"},
        "feast": {"repo_path": "repo", "features": references},
        "mlflow": {"registered_model_name": "model", "tracking_uri": "sqlite:///mlflow.db"},
        "training": {"target_column": TARGET, "test_size": 0.2},
        "evaluation": {"max_mae": 1000, "max_rmse": 1000},
    }
    spark_config = config | {"engine": {"type": "spark", "master": "local[2]"}}
    (root / "spark.yaml").write_text(yaml.safe_dump(spark_config))
    (root / "project.yaml").write_text(yaml.safe_dump(config))


def create_feature_repository(
    repo_path: Path, views: dict[str, pd.DataFrame], ttl: timedelta
) -> list[str]:
    """Write and apply a Feast repository for `views`, and return its feature references."""
    import feast

    settings = {
        "project": "bench",
        "provider": "local",
        "registry": "registry.db",
        "online_store": None,
        "entity_key_serialization_version": 3,
    }
    for file_name, store_type in {
        "feature_store.yaml": "duckdb",
        "file_store.yaml": "file",
    }.items():
        store_settings = settings | {"offline_store": {"type": store_type}}
        (repo_path / file_name).write_text(yaml.safe_dump(store_settings))
    has_string_keys = next(iter(views.values()))[ZONE].dtype == object
    key_type = feast.ValueType.STRING if has_string_keys else feast.ValueType.INT64
    entity = feast.Entity(name="series", join_keys=[ZONE], value_type=key_type)
    feature_views = []
    references = []
    for name, table in views.items():
        path = repo_path / f"{name}.parquet"
        table.to_parquet(path)
        source = feast.FileSource(path=str(path), timestamp_field=TIME)
        feature_views.append(
            feast.FeatureView(name=name, entities=[entity], source=source, ttl=ttl)
        )
        references += [f"{name}:{column}" for column in table if column not in (TIME, ZONE)]
    feast.FeatureStore(str(repo_path)).apply([entity, *feature_views])
    return references


def _register_models(
    root: Path, workload: Workload, inputs: pd.DataFrame, target: pd.Series
) -> None:
    """Fit and register the workload's model, after a champion if it has one."""
    import mlflow
    import skops.io

    uri = f"sqlite:///{root / 'mlflow.db'}"
    mlflow.set_tracking_uri(uri)
    mlflow.set_registry_uri(uri)
    experiment_id = mlflow.create_experiment("bench", (root / "mlruns").as_uri())
    mlflow.set_experiment(experiment_id=experiment_id)
    models = [Ridge(1e5), workload.model] if workload.has_champion else [workload.model]
    for model in models:
        model.fit(inputs, target)
        with mlflow.start_run():
            mlflow.sklearn.log_model(
                model,
                name="model",
                registered_model_name="model",
                signature=mlflow.models.infer_signature(inputs),
                pip_requirements=["scikit-learn"],
                skops_trusted_types=skops.io.get_untrusted_types(data=skops.io.dumps(model)),
            )
    if workload.has_champion:
        mlflow.MlflowClient().set_registered_model_alias("model", "champion", "1")


if __name__ == "__main__":
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    build_workload(WORKLOADS[sys.argv[1]], Path(sys.argv[2]))
