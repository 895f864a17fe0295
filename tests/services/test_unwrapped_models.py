"""statsmodels results, `DictVectorizer` pipelines and classifiers get the right verdict."""

import mlflow
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from mlflow.models import infer_signature
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, mean_absolute_error
from sklearn.pipeline import make_pipeline

from mlgate import GateError
from tests.support.project import TIME, create_shop_rows

pytestmark = pytest.mark.services


def write_rows(project, rows, **evaluation):
    project.write_labels(rows[[TIME, "shop", "sales"]])
    project.add_view("stats", rows.drop(columns="sales"))
    project.set("feast", features=None).settings["evaluation"] = {"max_mae": 50, **evaluation}


def register_model(project, model, tags=None, **options):
    flavour = mlflow.sklearn if hasattr(model, "get_params") else mlflow.statsmodels
    if flavour is mlflow.sklearn:
        options["serialization_format"] = "cloudpickle"
    return project.register_with(
        lambda path: flavour.save_model(model, path, pip_requirements=[], **options), tags
    )


def simulate_rows(shop_count):
    rows = create_shop_rows(shop_count, 500 // shop_count)
    random = np.random.default_rng(1)
    rows["z"] = random.normal(size=500)
    rows["sales"] += 20 * np.sin(rows[TIME].dt.hour / 24 * 2 * np.pi) + random.normal(0, 2, 500)
    return rows


def assert_passes_with_mae(project, rows, forecast):
    report = project.evaluate()
    assert report.passed
    assert report.metrics["mae"] == pytest.approx(mean_absolute_error(rows["sales"], forecast))


@pytest.mark.parametrize("is_signed", [False, True])
def test_ols_is_scored_whatever_the_order_of_the_configured_features(empty_project, is_signed):
    rows = simulate_rows(5)
    write_rows(empty_project, rows)
    exog = sm.add_constant(rows[["z", "x"]])
    result = sm.OLS(rows["sales"][:400], exog[:400]).fit()
    register_model(empty_project, result, signature=is_signed and infer_signature(exog))
    empty_project.set("feast", features=["stats:x", "stats:z"])
    assert_passes_with_mae(empty_project, rows[400:], result.predict(exog[400:]))


def test_sarimax_is_scored_from_its_own_last_observation(empty_project):
    rows = simulate_rows(1)
    is_labelled = rows.index != 450
    write_rows(empty_project, rows.assign(sales=rows["sales"].where(is_labelled)))
    series = rows.set_index(TIME).asfreq("h")

    def fit_sarimax(row_count):
        training = series[:row_count]
        model = sm.tsa.SARIMAX(training["sales"], training[["x"]], order=(2, 0, 0))
        return model.fit(disp=False)

    result = fit_sarimax(390)
    signature = infer_signature(pd.DataFrame({"start": ["2024"], "end": ["2025"]}))
    register_model(empty_project, result, {"train_end": None}, signature=signature)
    forecast = result.forecast(110, exog=series[["x"]][390:])[10:]
    assert_passes_with_mae(empty_project, rows[400:].drop(450), forecast[is_labelled[400:]])

    register_model(empty_project, fit_sarimax(500))  # Its tag claims an earlier end.
    assert [check.id for check in empty_project.evaluate().failures] == ["holdout"]
    register_model(empty_project, fit_sarimax(500), {"refit_of": "1", "train_end": None})
    assert empty_project.evaluate().passed

    write_rows(empty_project, simulate_rows(2))
    with pytest.raises(GateError, match="Version 1 forecasts one series"):
        empty_project.evaluate(version=1)


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
def test_time_series_fitted_on_naive_local_times_is_aligned(empty_project, zone):
    rows = simulate_rows(1)
    rows[TIME] = rows[TIME].dt.tz_convert(zone)
    write_rows(empty_project, rows)
    series = rows.set_index(TIME)["sales"][:400].tz_localize(None).asfreq("h")
    result = sm.tsa.ExponentialSmoothing(series, seasonal="add", seasonal_periods=24).fit()
    register_model(empty_project, result, {"train_end": rows[TIME][399].isoformat()})
    assert_passes_with_mae(empty_project, rows[400:], result.forecast(100))


@pytest.mark.parametrize("is_signed", [False, True])
def test_dict_vectorizer_passes_unless_it_was_trained_on_the_test_rows(empty_project, is_signed):
    rows = simulate_rows(5)
    write_rows(empty_project, rows)
    records = rows[["shop", "x", "z"]].astype({"shop": str}).to_dict("records")
    pipeline = make_pipeline(DictVectorizer(), ExtraTreesRegressor(10, random_state=0))
    options = {"signature": is_signed and infer_signature(records[:3])}
    register_model(empty_project, pipeline.fit(records[:400], rows["sales"][:400]), **options)
    assert_passes_with_mae(empty_project, rows[400:], pipeline.predict(records[400:]))
    register_model(empty_project, pipeline.fit(records, rows["sales"]), **options)
    with pytest.raises(GateError, match=r"trained on the test rows.* of a clone"):
        empty_project.evaluate()


def test_classifier_gets_a_verdict_only_on_its_probability(empty_project):
    rows = simulate_rows(5)
    rows["sales"] = (rows["sales"] > 30).astype(int)
    write_rows(empty_project, rows)
    model = LogisticRegression().fit(rows[["x"]][:400], rows["sales"][:400])
    register_model(empty_project, model)
    with pytest.raises(GateError, match=r"classifier \(LogisticRegression\).* probability_1"):
        empty_project.evaluate()
    assert empty_project.get_tags(1) == {}
    report = empty_project.set("evaluation", outputs={"point": "probability_1"}).evaluate()
    expected = brier_score_loss(rows["sales"][400:], model.predict_proba(rows[["x"]][400:])[:, 1])
    assert report.passed
    assert report.metrics["rmse"] ** 2 == pytest.approx(expected)


def test_time_input_that_is_typed_as_text_follows_the_input_example(empty_project):
    rows = simulate_rows(5)
    write_rows(empty_project, rows)
    empty_project.register(
        "return rows['x'] + pd.to_datetime(rows['ds'], format='%d.%m.%Y %H:%M').dt.hour",
        input_example=pd.DataFrame({"ds": ["18.03.2023 06:00"], "x": 1.0}),
    )
    assert_passes_with_mae(empty_project, rows[400:], (rows["x"] + rows[TIME].dt.hour)[400:])
