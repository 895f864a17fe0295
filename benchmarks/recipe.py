"""A typical gate written with MLflow and Feast only.

Run `recipe.py VARIANT` in the directory of a workload.
"""

import json
import math
import sys
from pathlib import Path

import mlflow
import pandas as pd
import yaml
from feast import FeatureStore
from sklearn import metrics


def main(variant: str) -> None:
    """Evaluate the latest version, record the verdict, and print the metrics as JSON."""
    config = yaml.safe_load(Path("project.yaml").read_text())
    target = config["training"]["target_column"]
    limits = config["evaluation"]
    mlflow.set_tracking_uri(config["mlflow"]["tracking_uri"])
    client = mlflow.MlflowClient()
    model_versions = client.search_model_versions("name = 'model'")
    version = max(int(model_version.version) for model_version in model_versions)

    labels = pd.read_parquet("labels.parquet")
    times = pd.to_datetime(labels["event_timestamp"], utc=True)
    training_row_count = len(labels) - math.ceil(len(labels) * config["training"]["test_size"])
    cutoff = times.sort_values().iloc[training_row_count - 1]
    if variant == "split-first":
        labels = labels[times > cutoff]
    settings_path = Path("repo", "file_store.yaml" if variant == "file" else "feature_store.yaml")
    store = FeatureStore("repo", fs_yaml_file=settings_path)
    rows = store.get_historical_features(labels, config["feast"]["features"]).to_df()
    test = rows[rows["event_timestamp"] > cutoff]
    inputs = test[[reference.split(":")[1] for reference in config["feast"]["features"]]]

    uri = f"models:/model/{version}"
    if variant == "mlflow-evaluate":
        scores = score_with_mlflow_evaluate(
            uri, inputs.assign(**{target: test[target]}), target, limits
        )
    else:
        scores = score_with_sklearn(uri, inputs, test[target])
    champion_version = client.get_registered_model("model").aliases.get("champion")
    if champion_version:
        champion_uri = f"models:/model/{champion_version}"
        scores["champion_mae"] = score_with_sklearn(champion_uri, inputs, test[target])["mae"]
    has_passed = scores["mae"] <= limits["max_mae"] and scores["rmse"] <= limits["max_rmse"]
    for key, value in {"evaluated": "passed" if has_passed else "failed", **scores}.items():
        client.set_model_version_tag("model", str(version), key, value)
    if has_passed:
        client.set_registered_model_alias("model", "candidate", str(version))
    print(json.dumps({"metrics": scores}))


def score_with_sklearn(uri: str, inputs: pd.DataFrame, actual: pd.Series) -> dict[str, float]:
    """Return the MAE, RMSE and R2 of the model at `uri`."""
    forecast = mlflow.pyfunc.load_model(uri).predict(inputs)
    return {
        "mae": metrics.mean_absolute_error(actual, forecast),
        "rmse": metrics.root_mean_squared_error(actual, forecast),
        "r2": metrics.r2_score(actual, forecast),
    }


def score_with_mlflow_evaluate(
    uri: str, rows: pd.DataFrame, target: str, limits: dict
) -> dict[str, float]:
    """Return the same metrics from `mlflow.models.evaluate`, validated against `limits`."""
    mlflow_names = {
        "mae": "mean_absolute_error",
        "rmse": "root_mean_squared_error",
        "r2": "r2_score",
    }
    result = mlflow.models.evaluate(
        uri, rows, targets=target, model_type="regressor", evaluators="regressor"
    )
    thresholds = {
        mlflow_names[name]: mlflow.models.MetricThreshold(
            limits[f"max_{name}"], greater_is_better=False
        )
        for name in ("mae", "rmse")
    }
    mlflow.validate_evaluation_results(thresholds, result)
    return {name: float(result.metrics[mlflow_name]) for name, mlflow_name in mlflow_names.items()}


if __name__ == "__main__":
    main(sys.argv[1])
