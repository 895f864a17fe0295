"""Retrain, gate, promote and monitor each week for 26 weeks of bike rentals, on MLflow and Feast.

Each week registers a validated model and its refit, and first a pair with a planted regression.
The deployed models' error in the following week is compared with that of the newest refits.
The arguments are keys of `RECIPES`, and the default is all of them.
"""

import copy
import logging
import os
import shutil
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import yaml
from scipy.optimize import brentq
from sklearn.ensemble import HistGradientBoostingRegressor

import mlgate
from benchmarks.__main__ import BENCHMARK_DIRECTORY
from benchmarks.datasets import load_bike_rentals
from benchmarks.workloads import create_feature_repository
from examples.nyc_taxi.layout import TIME, ZONE

WEEKLY_DIRECTORY = BENCHMARK_DIRECTORY / "work" / "weekly"
MONDAYS = pd.date_range("2012-06-25", periods=26, freq="7D")
PLANTED_REGRESSION = 0.15
COMMON_FEATURES = ["hr", "weekday", "workingday", "weathersit", "temp", "hum", "windspeed"]
RECIPES = {"day-ahead": ["lag_24", "lag_168"], "year": ["yr"], "month": ["yr", "mnth"]}


def create_project(root, rows, feature_names):
    """Replace `root` with a project for `rows`, and return the path of its configuration."""
    shutil.rmtree(root, ignore_errors=True)
    (root / "repo").mkdir(parents=True)
    views = {"bike": rows[[TIME, ZONE, *feature_names]]}
    references = create_feature_repository(root / "repo", views, timedelta(hours=1))
    settings = {
        "features": {"training_dataset_path": "labels.parquet"},
        "feast": {"repo_path": "repo", "features": references},
        "mlflow": {"registered_model_name": "bike", "tracking_uri": f"sqlite:///{root}/mlflow.db"},
        "training": {"target_column": "y", "test_size": "28d"},
        "evaluation": {"max_mae": 100, "champion": {"max_regression": "2%"}},
    }
    path = root / "project.yaml"
    path.write_text(yaml.safe_dump(settings))
    return path


def register_pair(root, models, inputs, split):
    """Register the validated model and the refit in `models`."""
    import mlflow

    uri = f"sqlite:///{root}/mlflow.db"
    client = mlflow.MlflowClient(uri, uri)
    if not client.search_registered_models():
        client.create_registered_model("bike")
    tags = {"train_end": split.train_end}
    for model in models:
        path = root / "models" / str(len(list(root.glob("models/*"))))
        mlflow.sklearn.save_model(
            model,
            path,
            signature=mlflow.models.infer_signature(inputs),
            serialization_format="cloudpickle",
            pip_requirements=[],
        )
        version = client.create_model_version("bike", str(path), tags=tags)
        tags = {"train_end": split.test_end, "refit_of": str(version.version)}


def plant_regression(models, inputs, actual):
    """Return `models` with an offset that raises the first one's MAE by `PLANTED_REGRESSION`."""
    errors = actual - models[0].predict(inputs)
    planted_mae = (1 + PLANTED_REGRESSION) * np.abs(errors).mean()
    offset = brentq(lambda offset: np.abs(errors + offset).mean() - planted_mae, 0, 1000)
    planted_models = copy.deepcopy(models)
    for model in planted_models:
        model._baseline_prediction -= offset
    return planted_models


def replay_weeks(root, names):
    """Print a line for each week, and then the totals, for a model of the features `names`."""
    rows = load_bike_rentals().rename(columns={"t": TIME, "id": ZONE})
    for hours in (24, 168):
        earlier_times = rows[TIME] - timedelta(hours=hours)
        rows[f"lag_{hours}"] = rows.set_index(TIME)["y"].reindex(earlier_times).to_numpy()
    config = create_project(root, rows, names)
    weeks = []
    deployed = None
    for monday in MONDAYS:
        known = rows[rows[TIME] < monday]
        known[[TIME, ZONE, "y"]].to_parquet(root / "labels.parquet")
        split = mlgate.split(config)
        training = known[: len(split.train)]
        test = known[len(split.train) :]
        models = [
            HistGradientBoostingRegressor(random_state=0).fit(part[names], part["y"])
            for part in (training, known)
        ]
        week = {"monday": monday.date(), "health": None, "planted": None}
        if deployed:
            week["health"] = mlgate.monitor(config, rollback=True).verdict
            register_pair(
                root, plant_regression(models, test[names], test["y"]), test[names], split
            )
            week["planted"] = mlgate.evaluate(config).verdict
        register_pair(root, models, test[names], split)
        week["honest"] = mlgate.evaluate(config).verdict
        if week["honest"] == "passed":
            mlgate.promote(config, reason="The weekly retraining")
            deployed = models[1]
        forward = rows[rows[TIME].between(monday, monday + timedelta(weeks=1), inclusive="left")]
        for name, model in {"deployed": deployed, "newest": models[1]}.items():
            week[name] = round(np.abs(forward["y"] - model.predict(forward[names])).mean(), 2)
        weeks.append(week)
        print(*week.values(), flush=True)

    table = pd.DataFrame(weeks)
    for column in ("honest", "planted", "health"):
        print(column, table[column].value_counts().to_dict())
    deployed_mae, newest_mae = table[["deployed", "newest"]].mean()
    print(f"Forward MAE {deployed_mae:.2f}, against {newest_mae:.2f} for the newest refits")
    rollback_count = sum(move.action == "rollback" for move in mlgate.status(config).moves)
    print(f"Change {deployed_mae / newest_mae - 1:+.1%}, with {rollback_count} rollbacks")


if __name__ == "__main__":
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    logging.disable(logging.WARNING)
    for recipe in sys.argv[1:] or RECIPES:
        print(f"Recipe {recipe}")
        replay_weeks(WEEKLY_DIRECTORY / recipe, COMMON_FEATURES + RECIPES[recipe])
