"""`min_prediction` and `max_prediction` on the forecasts that have no label."""

import numpy as np
import pandas as pd
import pytest

import mlgate
from benchmarks.frame_gate import evaluate_frame
from tests.support.frames import create_series, score_frame
from tests.support.project import TIME, get_check


@pytest.fixture
def frame():
    """Return 5 series by 100 days. The last 2 days and one earlier test row have no label."""
    days = pd.date_range("2024-01-01", periods=100)
    frame = pd.MultiIndex.from_product([range(5), days], names=["id", "t"]).to_frame(index=False)
    random = np.random.default_rng(0)
    frame["x"] = random.uniform(20, 80, 500)
    frame["y"] = frame["x"] + random.normal(0, 5, 500)
    frame.loc[(frame["t"] >= days[98]) | (frame.index == 190), "y"] = np.nan
    return frame


def evaluate(frame, predict=lambda rows: rows["x"], **settings):
    return evaluate_frame(frame, predict, tagged=True, **settings)


def evaluate_in_batches(frame, **settings):
    return evaluate(frame, batch_count=3, **settings)


def score(frame, **settings):
    forecasts = frame.assign(f=frame["x"].where(frame.index % 100 >= 80))
    return score_frame(forecasts, max_mae=99, **settings)


@pytest.mark.parametrize("run", [evaluate_in_batches, score])
@pytest.mark.parametrize("row", [190, 199], ids=["missing", "pending"])
@pytest.mark.parametrize(("limit", "value"), [("min_prediction", -50), ("max_prediction", 150)])
def test_limit_covers_unlabelled_rows_overall_and_in_slices(frame, run, row, limit, value):
    rule = {limit: 0 if value < 0 else 100}
    settings = rule | {"slices": [{"by": "id", **rule}, {"by": "day", **rule}]}
    passing = run(frame, **settings)
    frame.loc[row, "x"] = value
    report = run(frame, **settings)
    assert (passing.verdict, report.metrics) == ("passed", passing.metrics)
    assert [check.value for check in report.failures] == [value] * 3
    by_id, by_day = report.slices
    assert (by_id.failed, by_id.worst[0].name, by_id.worst[0].rows) == (1, "1", 20)
    assert by_id.worst[0].mean_actual == pytest.approx(frame["y"][180:200].mean())
    assert (by_day.judged, by_day.worst[0].name) == (20, str(frame["t"][row].date()))


def test_slice_with_no_label_is_rendered_and_reloaded(frame, tmp_path):
    frame.loc[199, "x"] = -np.inf
    score(frame, slices=[{"by": "day", "min_prediction": 0}], output=tmp_path)
    report = mlgate.Report.load(tmp_path / "report.json")
    assert (report.verdict, report.slices[0].worst[0].mean_actual) == ("failed", None)


def test_unlabelled_row_of_a_file_needs_no_forecast(frame):
    frame.loc[frame["y"].isna(), "x"] = np.nan
    assert score(frame, min_prediction=0).verdict == "passed"


def test_unlabelled_rows_are_predicted_only_under_a_limit(frame):
    frame.loc[199, "x"] = -50

    def predict(rows):
        return rows["x"].where(rows["x"] > 0)

    assert evaluate(frame, predict, slices=[{"by": "id", "max_mae": 99}]).verdict == "passed"
    failures = evaluate(frame, predict, min_prediction=0).failures
    assert [check.id for check in failures] == ["predictions"]


@pytest.mark.parametrize(
    ("predict", "settings", "verdict"),
    [
        (lambda rows: rows["x"].astype(int), {}, "passed"),
        (lambda rows: rows["x"], {}, "passed"),
        (lambda rows: rows["x"].fillna(-1), {}, "failed"),
        (lambda rows: rows["x"].fillna(-1), {"missing_features": "exclude"}, "passed"),
    ],
)
def test_model_need_not_predict_pending_rows_without_features(frame, predict, settings, verdict):
    frame.loc[frame.index % 100 >= 98, "x"] = np.nan
    assert evaluate(frame, predict, min_prediction=0, **settings).verdict == verdict


def test_limit_covers_quantiles_of_unlabelled_rows():
    frame = create_series([5, 5, 5, 5, None], [5, 5, 5]).assign(low=[None, None, 4, 4, -3])
    outputs = {"quantiles": {0.1: "low", 0.5: "f"}}
    report = score_frame(frame, outputs=outputs, min_prediction=0)
    assert get_check(report, "min_prediction").value == -3


@pytest.mark.parametrize(
    ("last_actual", "row", "failed_slices"), [(5, 5, []), (None, 4, ["2"]), (None, 5, [])]
)
def test_limit_covers_steps_after_the_last_label(last_actual, row, failed_slices):
    frame = create_series([5, 5, 5, 5, 5, last_actual], [5] * 4)
    frame["next"] = frame["f"].mask(frame.index == row, -3)
    slices = [{"by": "horizon", "min_prediction": 0}]
    report = score_frame(frame, outputs={"steps": ["f", "next"]}, min_prediction=0, slices=slices)
    assert get_check(report, "min_prediction").value == -3
    worst_slices = report.slices[0].worst
    assert [score.name for score in worst_slices if score.status == "failed"] == failed_slices


def test_limit_covers_unlabelled_rows_of_a_refit(project):
    last_time = project.rows[TIME].max()
    is_pending = project.rows[TIME] == last_time
    project.write_labels(project.rows.assign(sales=project.rows["sales"].mask(is_pending)))
    project.write_source("stats", project.rows.assign(x=project.rows["x"].mask(is_pending, -50)))
    project.register("return rows['x'].clip(0)")
    project.register(tags={"refit_of": "1", "train_end": last_time.isoformat()})
    report = project.set("evaluation", min_prediction=0).evaluate()
    assert [check.id for check in report.failures] == ["refit_limits"]
