"""Library models that MLflow's own `predict` cannot feed, called as their worker calls them."""

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
from lightgbm import LGBMClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from mlgate import GateError
from mlgate.config.output_columns import OutputColumns, OutputSpec
from mlgate.models.forecast_parsing import parse_forecast
from mlgate.models.host.arrow_bytes import serialize_table
from mlgate.models.host.loaded_model import LoadedModel
from mlgate.models.signature_casts import cast_to_signature_type
from tests.support.project import TIME

RANDOM = np.random.default_rng(0)
TIMES = pd.date_range("2024-01-01", periods=100, name=TIME)
ROWS = pd.DataFrame({"b": RANDOM.normal(size=100), "a": RANDOM.normal(size=100)}, TIMES)
TARGET = 5 + 3 * ROWS["b"] - ROWS["a"] + RANDOM.normal(size=100).cumsum()
IS_HIGH = (ROWS["b"] + RANDOM.normal(size=100) > 0).astype(int)


@pytest.fixture
def load_model(tmp_path):
    def load_model(flavour, model, **options):
        if flavour is not mlflow.statsmodels:
            options["serialization_format"] = "cloudpickle"
        flavour.save_model(model, tmp_path / "model", pip_requirements=[], **options)
        return LoadedModel(mlflow.pyfunc.load_model(tmp_path / "model", suppress_warnings=True))

    return load_model


def serialize_frame(frame):
    return serialize_table(pa.Table.from_pandas(frame, preserve_index=False))


def predict_rows(model, frame, **outputs):
    frame = frame.reset_index()[model.get_recorded_inputs() or frame.columns]
    reply = model.predict(serialize_frame(frame))
    return parse_forecast(reply, OutputSpec(OutputColumns(**outputs)))


@pytest.mark.parametrize(
    ("exog", "remove_data", "input_names"),
    [
        (sm.add_constant(ROWS), False, ["b", "a"]),
        (sm.add_constant(ROWS, prepend=False), False, ["b", "a"]),
        (sm.add_constant(ROWS, prepend=False), True, None),
        (sm.add_constant(ROWS.to_numpy()), False, None),
        (sm.add_constant(ROWS.to_numpy()), True, None),
        (ROWS, False, ["b", "a"]),
    ],
)
def test_ols_gets_its_intercept_even_for_one_row(load_model, exog, remove_data, input_names):
    result = sm.OLS(TARGET, exog).fit()
    expected = np.asarray(result.fittedvalues)[:1]
    model = load_model(mlflow.statsmodels, result, remove_data=remove_data)
    assert model.get_recorded_inputs() == input_names
    assert predict_rows(model, ROWS[:1]).point == pytest.approx(expected)


@pytest.mark.parametrize(
    ("fit", "has_exog"),
    [
        (lambda y, x: sm.tsa.SARIMAX(y, x, order=(1, 1, 0)).fit(disp=False), True),
        (lambda y, x: sm.tsa.ARIMA(y, x, order=(1, 0, 0), trend="ct").fit(), True),
        (lambda y, x: sm.tsa.ARIMA(y.to_period(), order=(1, 0, 0)).fit(), False),
        (lambda y, x: sm.tsa.AutoReg(y.tz_localize("UTC"), 2).fit(), False),
        (lambda y, x: sm.tsa.ExponentialSmoothing(y, trend="add").fit(), False),
    ],
)
def test_time_series_forecasts_are_matched_with_rows_by_time(load_model, fit, has_exog):
    result = fit(TARGET[:80], ROWS[:80])
    expected = np.asarray(result.forecast(20, **({"exog": ROWS[80:]} if has_exog else {})))
    steps = np.array([19, 4, 5, 11])  # A late start, gaps, and another order.
    forecast = predict_rows(load_model(mlflow.statsmodels, result), ROWS.iloc[80 + steps])
    assert forecast.point == pytest.approx(expected[steps])


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (sm.tsa.AutoReg(TARGET[:80], 1, exog=ROWS[:80]), ROWS[83:], "3 of those steps are not"),
        (sm.tsa.AutoReg(TARGET[:80], 1), ROWS.iloc[[80, 80]], "forecasts one series"),
        (sm.tsa.AutoReg(TARGET[:80], 1), ROWS[80:].shift(freq="5h"), "between two of them"),
        (sm.tsa.AutoReg(TARGET[:80].to_numpy(), 1), ROWS[80:], "without dates"),
        (sm.tsa.AutoReg(TARGET[:80], 1, exog=ROWS[:80].to_numpy()), ROWS[80:], "no column names"),
        (sm.tsa.VAR(ROWS[:80]), ROWS[80:], "several variables"),
        (
            sm.tsa.SARIMAX(TARGET[:80], order=(1, 1, 0), simple_differencing=True),
            ROWS[80:],
            "forecasts differences",
        ),
    ],
)
def test_time_series_that_cannot_be_aligned_is_refused(load_model, model, rows, message):
    with pytest.raises(GateError, match=message):
        predict_rows(load_model(mlflow.statsmodels, model.fit()), rows)


def test_dict_vectorizer_and_its_clone_get_ids_as_the_text_of_training(load_model):
    zones = pd.Series([7, 12, None, 40] * 25, TIMES)
    records = ROWS.assign(zone=["7", "12", "nan", "40"] * 25).to_dict("records")
    target = TARGET + zones.fillna(-30)
    pipeline = make_pipeline(DictVectorizer(), Ridge()).fit(records[:80], target[:80])
    expected = pipeline.predict(records[80:])
    model = load_model(mlflow.sklearn, pipeline)
    rows = ROWS.assign(zone=zones)
    assert predict_rows(model, rows[80:]).point == pytest.approx(expected)
    cloned = model.predict_with_clone(serialize_frame(rows), target[:80].tolist(), 60)
    assert cloned == pytest.approx(expected)
    with pytest.raises(GateError, match="trained on a as numbers, but Feast gives text"):
        predict_rows(model, rows.astype({"a": str}))


@pytest.mark.parametrize(
    ("estimator", "name", "options"),
    [
        (make_pipeline(StandardScaler(), LogisticRegression()), "LogisticRegression", {}),
        (
            make_pipeline(LogisticRegression()),
            "LogisticRegression",
            {"pyfunc_predict_fn": "predict_proba"},
        ),
        (LGBMClassifier(n_estimators=3, verbose=-1), "LGBMClassifier", {}),
    ],
)
def test_classifier_is_refused_unless_a_probability_is_selected(
    load_model, estimator, name, options
):
    model = load_model(mlflow.sklearn, estimator.fit(ROWS, IS_HIGH), **options)
    assert f"it is a classifier ({name})" in predict_rows(model, ROWS).error
    expected = estimator.predict_proba(ROWS)[:, 1]
    for point in ("probability_1", 1):
        assert predict_rows(model, ROWS, point=point).point == pytest.approx(expected)


def test_native_booster_that_classifies_is_refused(load_model):
    booster = LGBMClassifier(n_estimators=3, verbose=-1).fit(ROWS, IS_HIGH).booster_
    assert "is a classifier" in predict_rows(load_model(mlflow.lightgbm, booster), ROWS).error


def test_logit_is_refused(load_model):
    model = load_model(mlflow.statsmodels, sm.Logit(IS_HIGH, ROWS).fit(disp=False))
    assert "is a classifier (Logit)" in predict_rows(model, ROWS).error


def test_class_labels_cannot_be_selected(load_model):
    model = load_model(mlflow.sklearn, LinearSVC().fit(ROWS, IS_HIGH))
    with pytest.raises(GateError, match=r"classifier \(LinearSVC\) that gives no probabilities"):
        predict_rows(model, ROWS, point=0)


@pytest.mark.parametrize(
    ("examples", "expected"),
    [
        (["2023-01-02"], "2024-03-04"),
        (["2023-01-02T05:00:00Z"], "2024-03-04T00:00:00Z"),
        (["2023-01-02 05:00:00+00:00"], "2024-03-04 00:00:00+00:00"),
        (["01/02/2023", "13/02/2023"], "04/03/2024"),
        (["02/13/2023"], "03/04/2024"),
    ],
)
def test_timestamp_as_text_has_the_format_of_the_input_example(examples, expected):
    column = pa.chunked_array([[pd.Timestamp("2024-03-04", tz="UTC")]])
    assert cast_to_signature_type(column, "ds", "string", examples).to_pylist() == [expected]
    with pytest.raises(GateError, match="does not determine their format"):
        cast_to_signature_type(column, "ds", "string", ["01/02/2023"])
