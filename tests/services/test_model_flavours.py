"""Models of real libraries get the same score through mlgate as when called directly."""

import re

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error

from mlgate import GateError
from tests.support.guards import get_guard_status
from tests.support.project import CHECKOUT, TEST_START, TIME

pytestmark = pytest.mark.services
NO_PINS = {"pip_requirements": []}


@pytest.fixture
def categorical_project(project):
    """Return a project with a categorical feature that Feast stores as strings.

    The training categories are in a custom order, and one category occurs only in the test set.
    """
    random = np.random.default_rng(0)
    rows = project.rows.assign(category=random.choice(["mall", "kiosk", "airport"], 500))
    rows["sales"] += rows["category"].map({"mall": 30, "kiosk": 0, "airport": 70}) + random.normal(
        size=500
    )
    rows.loc[499, "category"] = "pop-up"
    project.write_labels(rows[[TIME, "shop", "sales"]])
    project.add_view("stats", rows.drop(columns="sales"))
    project.rows = rows
    project.is_test_row = rows[TIME] >= TEST_START
    project.inputs = rows[["x", "category"]].astype(
        {"category": pd.CategoricalDtype(["mall", "kiosk", "airport"])}
    )
    project.training_data = (
        project.inputs[~project.is_test_row],
        rows["sales"][~project.is_test_row],
    )
    return project.set("feast", features=["stats:category", "stats:x"])


def assert_mae_matches(project, save, forecast):
    project.register_with(save)
    expected = mean_absolute_error(project.rows["sales"][project.is_test_row], forecast)
    assert project.evaluate().metrics["mae"] == pytest.approx(expected, rel=1e-6)


def test_scikit_learn_pipeline_matches_direct_predictions(categorical_project):
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["category"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, Ridge()).fit(*categorical_project.training_data)
    assert_mae_matches(
        categorical_project.set("feast", features=None),
        lambda path: mlflow.sklearn.save_model(
            model, path, serialization_format="cloudpickle", **NO_PINS
        ),
        model.predict(categorical_project.inputs[categorical_project.is_test_row]),
    )


@pytest.mark.parametrize("api", ["scikit-learn", "native", "scikit-learn's flavour"])
def test_lightgbm_with_categories_matches_direct_predictions(categorical_project, api):
    import lightgbm

    model = lightgbm.LGBMRegressor(verbose=-1, min_data_per_group=5).fit(
        *categorical_project.training_data
    )
    saved_model = model.booster_ if api == "native" else model
    flavour = mlflow.sklearn if "flavour" in api else mlflow.lightgbm
    options = {
        "input_example": categorical_project.inputs[:3],
        "serialization_format": "cloudpickle",
        **NO_PINS,
    }
    assert_mae_matches(
        categorical_project,
        lambda path: flavour.save_model(saved_model, path, **options),
        model.predict(categorical_project.inputs[categorical_project.is_test_row]),
    )


@pytest.mark.parametrize("api", ["scikit-learn", "native"])
def test_xgboost_with_categories_matches_direct_predictions(categorical_project, api):
    import xgboost

    model = xgboost.XGBRegressor(n_estimators=20, enable_categorical=True).fit(
        *categorical_project.training_data
    )
    saved_model = model.get_booster() if api == "native" else model
    assert_mae_matches(
        categorical_project,
        lambda path: mlflow.xgboost.save_model(
            saved_model, path, input_example=categorical_project.inputs[:3], **NO_PINS
        ),
        model.predict(categorical_project.inputs[categorical_project.is_test_row]),
    )


def test_xgboost_without_recorded_categories_is_rejected(categorical_project):
    import xgboost

    inputs, target = categorical_project.training_data
    codes = inputs.assign(category=inputs["category"].cat.codes).to_numpy()
    matrix = xgboost.DMatrix(
        codes,
        target,
        feature_names=["x", "category"],
        feature_types=["q", "c"],
        enable_categorical=True,
    )
    categorical_project.register_with(
        lambda path: mlflow.xgboost.save_model(xgboost.train({}, matrix), path, **NO_PINS)
    )
    with pytest.raises(GateError, match=r"does not record its categories.* never guessed"):
        categorical_project.evaluate()
    assert categorical_project.get_tags(1) == {}


def test_catboost_matches_direct_predictions(categorical_project):
    import catboost

    inputs = categorical_project.rows[["x", "category"]]
    options = {"verbose": 0, "allow_writing_files": False}
    model = catboost.CatBoostRegressor(30, cat_features=["category"], **options).fit(
        inputs[:400], categorical_project.training_data[1]
    )
    assert_mae_matches(
        categorical_project,
        lambda path: mlflow.catboost.save_model(model, path, **NO_PINS),
        model.predict(inputs[400:]),
    )
    categorical_project.set("evaluation", max_mae=3)
    assert get_guard_status(categorical_project.evaluate(), "memorisation") == "tested"
    assert not list(categorical_project.root.rglob("catboost_info"))


@pytest.mark.parametrize("has_regressor", [False, True])
def test_prophet_without_wrapper_matches_direct_predictions(categorical_project, has_regressor):
    from prophet import Prophet

    rows = categorical_project.rows.assign(
        ds=categorical_project.rows[TIME].dt.tz_localize(None), y=categorical_project.rows["sales"]
    )
    model = (Prophet().add_regressor("x") if has_regressor else Prophet()).fit(rows[:400])
    signature = mlflow.models.infer_signature(model.history)  # As in MLflow's own example.
    assert_mae_matches(
        categorical_project.set("feast", features=None),
        lambda path: mlflow.prophet.save_model(model, path, signature=signature, **NO_PINS),
        model.predict(rows[400:])["yhat"],
    )


def test_statsmodels_regression_matches_direct_predictions(categorical_project):
    from statsmodels.formula.api import ols

    model = ols("sales ~ x", categorical_project.rows[:400]).fit()
    assert_mae_matches(
        categorical_project,
        lambda path: mlflow.statsmodels.save_model(model, path, **NO_PINS),
        model.predict(categorical_project.rows[400:]),
    )


def save_with_documented_wrapper(name, model, path):
    """Save `model` wrapped in the class `name`, executed verbatim from docs/models.md."""
    blocks = re.findall(r"(?s)```python\n(.*?)```", (CHECKOUT / "docs" / "models.md").read_text())
    namespace = {"__name__": "__main__", "mlflow": mlflow, "pd": pd}
    exec(next(block for block in blocks if f"class {name}" in block), namespace)
    example = pd.DataFrame({"shop": [0], TIME: TEST_START.tz_localize(None)})
    signature = mlflow.models.infer_signature(example)
    mlflow.pyfunc.save_model(
        path, python_model=namespace[name](model), signature=signature, **NO_PINS
    )


@pytest.fixture
def history(categorical_project):
    categorical_project.set("feast", features=None).set("evaluation", horizon="from_cutoff")
    return categorical_project.rows[:400].assign(
        **{TIME: lambda rows: rows[TIME].dt.tz_localize(None)}
    )


def test_statsmodels_arima_in_documented_wrapper_matches_direct_predictions(
    categorical_project, history
):
    from statsmodels.tsa.arima.model import ARIMA

    wide = history.pivot(index=TIME, columns="shop", values="sales").asfreq("h")
    models = {shop: ARIMA(wide[shop], order=(1, 0, 0)).fit() for shop in wide}
    forecast = np.column_stack([model.forecast(20) for model in models.values()]).ravel()
    assert_mae_matches(
        categorical_project,
        lambda path: save_with_documented_wrapper("PerSeries", models, path),
        forecast,
    )


def test_mlforecast_in_documented_wrapper_matches_direct_predictions(categorical_project, history):
    from mlforecast import MLForecast
    from sklearn.linear_model import Ridge

    model = MLForecast({"yhat": Ridge()}, freq="h", lags=[1, 24])
    model.fit(history[["shop", TIME, "sales"]], "shop", TIME, "sales")
    forecast = model.predict(20).sort_values([TIME, "shop"])["yhat"]
    assert_mae_matches(
        categorical_project,
        lambda path: save_with_documented_wrapper("FromCutoff", model, path),
        forecast,
    )
