"""Cross-validation output of real forecasting libraries, with overlapping windows."""

import pandas as pd
import pytest
from utilsforecast import losses

import mlgate
from tests.support.frames import create_panel, get_baseline

pytestmark = pytest.mark.services
HISTORY = (
    create_panel(step_count=90).rename(columns={"id": "unique_id", "t": "ds"}).drop(columns="f")
)
WINDOW_OPTIONS = {"h": 7, "step_size": 3, "n_windows": 4}


def test_statsforecast_cross_validation_matches_utilsforecast(tmp_path):
    from statsforecast import StatsForecast
    from statsforecast.models import HistoricAverage, Naive

    forecaster = StatsForecast([HistoricAverage(), Naive()], "D")
    rows = forecaster.cross_validation(df=HISTORY, level=[80], **WINDOW_OPTIONS)
    file = tmp_path / "cv.csv"
    rows.to_csv(file)
    outputs = {"quantiles": {0.1: "Naive-lo-80", 0.9: "Naive-hi-80"}}
    report = mlgate.score(file, "y", ["Naive", "HistoricAverage"], outputs=outputs)

    assert get_baseline(report, "naive").change == pytest.approx(0, abs=1e-6)
    assert (len(report.by_horizon), len(report.by_cutoff)) == (7, 4)
    for entry in report.ranking:
        pooled = rows.drop(columns="cutoff").assign(unique_id=0)
        mae = losses.mae(pooled, [entry.name])
        coverage = losses.coverage(pooled, [entry.name], 80)
        assert entry.metrics["mae"] == pytest.approx(mae[entry.name].item())
        assert entry.metrics["coverage"] == pytest.approx(coverage[entry.name].item())


@pytest.mark.parametrize("frequency", ["B", "ME", "QS", "W-WED", 1])
def test_statsforecast_horizons_are_steps_at_any_frequency(tmp_path, frequency):
    from statsforecast import StatsForecast
    from statsforecast.models import Naive

    times = range(90) if frequency == 1 else pd.date_range("2000-01-01", periods=90, freq=frequency)
    history = HISTORY.query("unique_id == 's0'").assign(ds=times)
    rows = StatsForecast([Naive()], frequency).cross_validation(df=history, **WINDOW_OPTIONS)
    pd.concat([history[history["ds"] < rows["ds"].min()], rows]).to_csv(tmp_path / "cv.csv")
    errors = (rows["y"] - rows["Naive"]).abs()
    expected = errors.groupby(rows.groupby("cutoff").cumcount() + 1).mean()
    for data in (rows, tmp_path / "cv.csv"):
        by_horizon = mlgate.score(data, "y", "Naive").by_horizon
        mae_by_horizon = {int(scores.name): scores.metrics["mae"] for scores in by_horizon}
        assert mae_by_horizon == pytest.approx(expected.to_dict(), rel=1e-5)


def test_mlforecast_cross_validation_is_scored_per_cutoff():
    from mlforecast import MLForecast
    from sklearn.linear_model import Ridge

    rows = MLForecast([Ridge()], "D", lags=[1, 7]).cross_validation(HISTORY, **WINDOW_OPTIONS)
    report = mlgate.score(rows, "y", "Ridge")
    expected = (rows["y"] - rows["Ridge"]).abs().groupby(rows["cutoff"]).mean()
    assert [scores.metrics["mae"] for scores in report.by_cutoff] == pytest.approx(list(expected))


def test_prophet_cross_validation_matches_prophet_metrics(tmp_path):
    from prophet import Prophet
    from prophet.diagnostics import cross_validation, performance_metrics

    model = Prophet().fit(HISTORY.query("unique_id == 's0'"))
    rows = cross_validation(model, "7 days", "3 days", "70 days", disable_tqdm=True)
    file = tmp_path / "cv.csv"
    rows.to_csv(file)
    outputs = {"quantiles": {0.1: "yhat_lower", 0.9: "yhat_upper"}}
    report = mlgate.score(file, "y", "yhat", outputs=outputs)
    expected = performance_metrics(rows, rolling_window=0)
    assert [scores.metrics["mae"] for scores in report.by_horizon] == pytest.approx(
        list(expected["mae"])
    )
    assert report.metrics["coverage"] == pytest.approx(expected["coverage"].mean())
