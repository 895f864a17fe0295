"""Weights, sums and `training.split_column` through Feast and MLflow."""

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor

import mlgate
from mlgate import GateError
from tests.support.deployment import Deployment
from tests.support.frames import assert_same_report
from tests.support.given_split import add_marked_customers
from tests.support.project import TEST_START, TIME, get_check


def test_weights_and_sums_apply_to_the_gate_a_refit_and_a_backtest(project, tmp_path):
    labels = project.rows.assign(Price=1.0 + project.rows["shop"], state=project.rows["shop"] // 3)
    project.write_labels(labels.drop(columns="x"))
    levels = [{"by": "state", "max_mae": 8}]
    project.set("evaluation", weight_column="price", aggregates=levels)
    project.register("return rows['x'] + 2 * (-1) ** (rows['x'] % 2)")
    path = tmp_path / "rows.parquet"
    report = project.evaluate(dry_run=True, predictions=path)
    rows = pd.read_parquet(path).eval("error = sales - candidate")
    sums = rows.groupby(["state", TIME])[["error", "price"]].sum()
    expected = np.average(sums["error"].abs(), weights=sums["price"])
    assert get_check(report, "max_mae[sum:state]").value == pytest.approx(expected)
    assert_same_report(report, project.set("engine", batch_rows=100).evaluate(dry_run=True))

    project.set("evaluation", aggregates=[{"max_mae": 8}])
    project.register("return rows['x'] + 2", tags={"refit_of": "1"})
    [failure] = project.evaluate().failures
    assert "refit itself violates max_mae[sum:all]" in failure.message

    report = mlgate.backtest(project.config, lambda *_: lambda inputs: inputs["x"] + 1, 2)
    assert get_check(report, "max_mae[sum:all]").value == 5


def test_look_applies_the_limits_of_sums(empty_project):
    deployment = Deployment(empty_project).release("return rows['x']").add_days(14, sales=1)
    levels = [{"max_abs_bias": 5, "champion": {}}, {"period": "month", "max_mae": 1}]
    empty_project.set("evaluation", weight_column="sales", aggregates=levels)
    statuses = {check.id: check.status for check in deployment.monitor().checks if "[" in check.id}
    assert statuses == {
        "max_abs_bias[sum:all]": "failed",
        "max_mae[sum:all:month]": "not_applicable",
    }


@pytest.mark.parametrize("day_count", [1, 90])
def test_marked_rows_are_the_split_and_a_model_that_saw_them_is_stopped(empty_project, day_count):
    project = empty_project
    rows = add_marked_customers(project, day_count)
    is_test = rows["part"] == " Test"
    split = mlgate.split(project.config)
    pd.testing.assert_frame_equal(
        split.train[[TIME, "shop"]], rows.loc[~is_test, [TIME, "shop"]].reset_index(drop=True)
    )
    assert split.test["shop"].tolist() == rows["shop"][is_test].tolist()

    def register_forest(training_rows):
        model = RandomForestRegressor(10, random_state=0)
        model.fit(training_rows[["x", "z"]], training_rows["sales"])
        options = {"serialization_format": "cloudpickle", "pip_requirements": []}
        project.register_with(
            lambda path: mlflow.sklearn.save_model(model, path, **options),
            {"train_end": split.train_end},
        )
        return (rows["sales"] - model.predict(rows[["x", "z"]]))[is_test].abs().mean()

    mae = register_forest(rows[~is_test])
    project.set_alias("champion", 1)
    register_forest(rows[~is_test])
    report = project.evaluate()
    assert (report.passed, report.metrics["mae"]) == (True, pytest.approx(mae))
    assert report.rows.scored == report.champion.comparison.rows == is_test.sum()
    training_mean = rows["sales"][~is_test].mean()
    baseline_mae = (rows["sales"][is_test] - training_mean).abs().mean()
    assert report.baselines[0].metrics["mae"] == pytest.approx(baseline_mae)
    assert mlgate.backtest(project.config, DummyRegressor(), 1).metrics["mae"] == (
        pytest.approx(baseline_mae)
    )
    with pytest.raises(GateError, match="cannot be divided into 2 windows"):
        mlgate.backtest(project.config, DummyRegressor(), 2)
    register_forest(rows)
    with pytest.raises(GateError, match="trained on the test rows"):
        project.evaluate()


def test_marks_that_follow_time_give_the_report_of_a_split_by_time(project):
    project.register("return rows['x'] + 1")
    expected = project.evaluate(dry_run=True)
    project.write_labels(
        project.rows.assign(part=np.where(project.rows[TIME] < TEST_START, "train", "test"))
    )
    report = project.set("training", test_size=None, split_column="part").evaluate(dry_run=True)
    assert (report.metrics, report.checks) == (expected.metrics, expected.checks)


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        (["train", "valid"], "part is 'valid' in some rows"),
        (["test", None], "part is empty in some rows"),
        (["train", "train"], "has the part test"),
        (["test", "test"], "has the part train"),
    ],
)
def test_invalid_marks_raise(project, marks, message):
    project.write_labels(project.rows.assign(part=marks * 250))
    with pytest.raises(GateError, match=message):
        mlgate.split(project.set("training", test_size=None, split_column="part").config)


@pytest.mark.parametrize(
    ("frequency", "end", "test_size", "first_test_time"),
    [
        ("MS", "2024-03-01", "12mo", "2023-04-01"),
        ("ME", "2024-02-29", "1q", "2023-12-31"),
        ("QE", "2024-06-30", "2y", "2022-09-30"),
        ("D", "2024-04-30", "1 MO", "2024-04-01"),
        ("D", "2024-04-15", "2mo", "2024-02-16"),
        ("h", "2024-03-31 23:00", "1mo", "2024-03-01"),
    ],
)
def test_test_size_counts_calendar_months(tmp_path, frequency, end, test_size, first_test_time):
    row_count = 3000 if frequency == "h" else 200
    times = pd.date_range(end=end, periods=row_count, freq=frequency, tz="America/New_York")
    pd.DataFrame({TIME: times, "y": 1.0}).to_parquet(tmp_path / "labels.parquet")
    settings = {
        "features": {"training_dataset_path": str(tmp_path / "labels.parquet")},
        "training": {"target_column": "y", "test_size": test_size},
    }
    expected = pd.Timestamp(first_test_time, tz="America/New_York")
    assert mlgate.split(settings).test[TIME].min() == expected
