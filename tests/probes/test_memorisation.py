"""Models that were trained on their test rows, on simulated frames."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from benchmarks.datasets import build_tabular_frame
from benchmarks.frame_gate import evaluate_frame, get_feature_names, get_training_mask
from mlgate import GateError
from tests.support.guards import (
    FEATURES,
    get_guard_error,
    get_guard_status,
    get_outcome,
)


def fit(estimator, rows):
    return estimator.fit(rows[FEATURES], rows["y"])


def wrap(model):
    """Return a function that hides `model`, as a custom MLflow model does."""
    return lambda rows: model.predict(rows)


@pytest.mark.parametrize("is_wrapped", [False, True], ids=["cloned", "wrapped"])
@pytest.mark.parametrize("extent", ["all", "shuffled", "part"])
def test_forest_that_saw_test_rows_is_stopped_despite_its_tag(hourly_frame, extent, is_wrapped):
    rows = {
        "all": hourly_frame,
        "shuffled": hourly_frame.sample(frac=0.8, random_state=0),
        "part": hourly_frame.query("t < '2024-01-08 12:00'"),
    }[extent]
    model = fit(RandomForestRegressor(10, random_state=0), rows)
    predict = wrap(model) if is_wrapped else model.predict
    with pytest.raises(GateError, match="trained on the test rows, although its train_end") as info:
        evaluate_frame(hourly_frame, predict, tagged=True, max_mae=1.4)
    assert info.value.check == "memorisation"
    report = evaluate_frame(hourly_frame, predict, require_train_end=False)
    assert get_guard_status(report, "memorisation") == "claimed"


def test_classifier_that_saw_test_rows_is_refitted_through_its_probabilities(hourly_frame):
    frame = hourly_frame.assign(y=(hourly_frame["y"] > hourly_frame["y"].median()) * 1.0)
    options = {"outputs": {"point": "probability_1.0"}, "max_rmse": 0.3}
    model = fit(RandomForestClassifier(10, random_state=0), frame)
    with pytest.raises(GateError, match=r"trained on the test rows.* of a clone"):
        evaluate_frame(frame, model.predict, **options)


@pytest.mark.parametrize("inputs", [["t", "temp"], ["t"]])
def test_wrapped_model_that_reads_the_hour_from_the_time_is_not_stopped(reference_data, inputs):
    rows = pd.read_csv(reference_data / "reference" / "bike_sharing_hourly.csv")[-4000:]
    times = pd.to_datetime(rows["dteday"]) + pd.to_timedelta(rows["hr"], "h")
    frame = pd.DataFrame({"id": 0, "t": times, "y": rows["cnt"], "temp": rows["temp"]})

    def encode(rows):
        return rows.assign(t=rows["t"].dt.hour, is_weekend=rows["t"].dt.dayofweek > 4)

    training_rows = frame[get_training_mask(frame)]
    model = HistGradientBoostingRegressor(max_iter=40)
    model.fit(encode(training_rows[inputs]), training_rows["y"])
    assert get_outcome(frame, lambda rows: model.predict(encode(rows)), inputs=inputs) == "passed"


def test_outcome_is_independent_of_batching(hourly_frame):
    model = fit(DecisionTreeRegressor(random_state=0), hourly_frame)
    assert get_guard_error(hourly_frame, model.predict).startswith("memorisation: Version 2 seems")


@pytest.mark.parametrize(
    "estimator", [HistGradientBoostingRegressor(max_iter=30), KNeighborsRegressor(8), Ridge()]
)
def test_refit_settles_a_small_gain_that_decides_the_verdict(hourly_frame, estimator):
    is_training = get_training_mask(hourly_frame)
    hourly_frame.loc[~is_training, "y"] += 0.5
    test_rows = hourly_frame[~is_training]

    def compute_mae(model):
        return (test_rows["y"] - model.predict(test_rows[FEATURES])).abs().mean()

    honest_mae = compute_mae(fit(estimator, hourly_frame[is_training]))
    report = evaluate_frame(hourly_frame, estimator.predict, max_mae=honest_mae * 1.01)
    assert (report.verdict, get_guard_status(report, "memorisation")) == ("passed", "tested")
    limit = (honest_mae + compute_mae(fit(estimator, hourly_frame))) / 2
    assert get_outcome(hourly_frame, estimator.predict, max_mae=limit) == "memorisation"


def test_report_separates_the_tag_from_what_could_not_be_tested(hourly_frame):
    predict = wrap(fit(Ridge(), hourly_frame))
    for tagged, status in [(True, "claimed"), (False, "unknown")]:
        report = evaluate_frame(hourly_frame, predict, tagged=tagged)
        assert get_guard_status(report, "holdout") == status
        assert get_guard_status(report, "memorisation") == "unknown"


def test_champion_that_saw_test_rows_cannot_fail_a_version(hourly_frame):
    champion = fit(RandomForestRegressor(10, random_state=0), hourly_frame)
    options = {"champion_predict": champion.predict, "champion": {}, "tagged": True}
    assert get_guard_error(hourly_frame, **options).startswith(
        "memorisation: The version loses to the champion, version 1, whose test is not fair."
    )
    assert get_outcome(hourly_frame, max_mae=0.1, **options) == "failed"


def test_refit_that_times_out_falls_back_to_the_predictions(hourly_frame, monkeypatch):
    monkeypatch.setattr("mlgate.probes.refits.MAX_REFIT_SECONDS", 0)
    model = fit(RandomForestRegressor(10, random_state=0), hourly_frame)
    with pytest.raises(GateError, match="of a reference model"):
        evaluate_frame(hourly_frame, model.predict)


def test_model_with_more_rows_than_the_sample_is_not_taken_for_contaminated(monkeypatch):
    monkeypatch.setattr("mlgate.aggregation.row_sample._MIN_SAMPLE_ROWS", 400)
    monkeypatch.setattr("mlgate.aggregation.row_sample.MAX_SAMPLE_ROWS", 400)
    random = np.random.default_rng(0)
    inputs = random.random((8000, 3))
    target = np.sin(9 * inputs[:, 0] * inputs[:, 1]) + random.normal(0, 0.1, 8000)
    frame = build_tabular_frame(inputs, target, random)
    rows = frame[get_training_mask(frame)]
    model = KNeighborsRegressor(10).fit(rows[get_feature_names(frame)], rows["y"])
    assert get_guard_status(evaluate_frame(frame, model.predict), "memorisation") == "tested"
