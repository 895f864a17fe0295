"""Training on the split that mlgate evaluates, and registration with a `train_end` tag."""

import logging
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import mlflow
import pandas as pd
import skops.io
from feast import FeatureStore
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor

import mlgate
from examples.nyc_taxi.layout import (
    FEATURE_REPO_PATH,
    MODEL_NAME,
    ORIGIN_PATH,
    PROJECT_ROOT,
    REGISTRY_URI,
    TARGET,
)

type ModelVariant = Literal["point", "bad", "quantiles"]

QUANTILE_LEVELS = {"p10": 0.1, "p50": 0.5, "p90": 0.9}


def train_and_register(config: mlgate.Config, variant: ModelVariant) -> None:
    """Train `variant` and register it with a signature. `bad` always forecasts the overall mean."""
    split = mlgate.split(config)
    store = FeatureStore(str(FEATURE_REPO_PATH))
    service = store.get_feature_service("demand_forecast")
    rows = store.get_historical_features(split.train, service).to_df().dropna()
    if rows.empty:
        raise mlgate.GateError("Training needs more than a week of history. Provide more data.")
    inputs = rows.drop(columns=split.train.columns)

    _configure_mlflow()
    log_options = {
        "name": "model",
        "signature": mlflow.models.infer_signature(inputs),
        "pip_requirements": [f"{name}=={version(name)}" for name in ("scikit-learn", "skops")],
    }
    with mlflow.start_run(tags={"data": ORIGIN_PATH.read_text("utf-8").strip()}):
        if variant == "quantiles":
            model_info = _log_quantile_model(inputs, rows[TARGET], log_options)
        else:
            model = DummyRegressor() if variant == "bad" else _create_regressor()
            model.fit(inputs, rows[TARGET])
            trusted_types = skops.io.get_untrusted_types(data=skops.io.dumps(model))
            model_info = mlflow.sklearn.log_model(
                model, skops_trusted_types=trusted_types, **log_options
            )
    name = f"{MODEL_NAME}_quantiles" if variant == "quantiles" else MODEL_NAME
    mlflow.register_model(model_info.model_uri, name, tags={"train_end": split.train_end})
    print(f"Trained the {variant} model on {len(rows):,} rows up to {split.train_end}.")


def _configure_mlflow() -> None:
    """Select the example's registry and experiment, and suppress MLflow's warnings."""
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    # Feast enables deprecation warnings when it is imported, and MLflow has some on Python 3.14.
    warnings.simplefilter("ignore", DeprecationWarning)
    mlflow.set_tracking_uri(REGISTRY_URI)
    mlflow.set_registry_uri(REGISTRY_URI)
    if not mlflow.get_experiment_by_name(MODEL_NAME):
        mlflow.create_experiment(MODEL_NAME, (PROJECT_ROOT / "mlruns" / MODEL_NAME).as_uri())
    mlflow.set_experiment(MODEL_NAME)


def _create_regressor(**options: Any) -> HistGradientBoostingRegressor:
    return HistGradientBoostingRegressor(max_iter=200, random_state=0, **options)


def _log_quantile_model(
    inputs: pd.DataFrame, target: pd.Series, log_options: dict[str, Any]
) -> Any:
    """Fit a regressor for each of `QUANTILE_LEVELS`, and log them as one pyfunc model."""
    models = {
        name: _create_regressor(loss="quantile", quantile=level).fit(inputs, target)
        for name, level in QUANTILE_LEVELS.items()
    }
    code_path = str(Path(__file__).with_name("quantile_model.py"))
    with tempfile.TemporaryDirectory() as directory:
        models_path = f"{directory}/models.skops"
        skops.io.dump(models, models_path)
        return mlflow.pyfunc.log_model(
            python_model=code_path, artifacts={"models": models_path}, **log_options
        )
