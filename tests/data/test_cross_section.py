"""A table that is not a time series is compared with the mean of its training rows."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import mean_pinball_loss

import mlgate
from mlgate.cli.init.discovery import InitOptions
from mlgate.cli.init.proposal import write_config
from mlgate.data.cross_section import find_cross_section, summarize_rows
from tests.support.houses import add_house_sales, simulate_house_sales
from tests.support.project import TIME, create_shop_rows, create_signature

SALES = simulate_house_sales()["sales"]
TRAINING_MEAN_MAE = (SALES[240:] - SALES[:240].mean()).abs().mean()


def score_rows(rows, forecast, **evaluation):
    is_test = np.arange(len(rows)) >= 0.8 * len(rows)
    rows = rows.assign(forecast=np.where(is_test, forecast, np.nan))
    config = {"evaluation": {"baseline": {"min_improvement": 0.1}, **evaluation}}
    return mlgate.score(rows, "sales", "forecast", time=TIME, series="shop", config=config)


def test_init_and_evaluate_need_no_horizon_and_do_not_mention_seasons(empty_project):
    project = add_house_sales(empty_project)
    path = project.root / "configs" / "new.yaml"
    summary = write_config(path, InitOptions(), print)
    assert mlgate.load_config(path).evaluation.max_mae == pytest.approx(TRAINING_MEAN_MAE, 0.005)
    report = project.set("engine", batch_rows=1000).evaluate()
    assert report.passed
    [baseline] = report.baselines
    assert (baseline.name, baseline.rows) == ("training mean", 60)
    assert baseline.metrics["mae"] == pytest.approx(TRAINING_MEAN_MAE)
    pages = [path.read_text() for path in (project.root / "reports").glob("*.[hm][td]*")]
    assert len(pages) == 2
    text = "\n".join([summary, path.read_text(), str(report), *pages])
    text = re.sub(r"(?s)<(script|style).*?</\1>|/tmp\S*", "", text)
    assert not re.findall(r"(?i).{0,40}(?:season|horizon|mase|series|naive).{0,40}", text)


def test_score_fails_a_forecast_that_is_no_better_than_the_training_mean():
    rows = simulate_house_sales()
    assert score_rows(rows, 3 * rows["x"]).passed
    report = score_rows(rows, SALES[:240].mean())
    assert [check.id for check in report.failures] == ["baseline"]
    assert report.baselines[0].metrics["mae"] == pytest.approx(TRAINING_MEAN_MAE)
    assert not re.search("(?i)season|horizon|mase", str(report))


def test_training_mean_has_normal_quantiles():
    rows = simulate_house_sales().assign(p90=500.0)
    report = score_rows(rows, 3 * rows["x"], outputs={"quantiles": {0.9: "p90"}})
    quantile = stats.norm.ppf(0.9, SALES[:240].mean(), SALES[:240].std() * np.sqrt(1 + 1 / 240))
    pinball = mean_pinball_loss(SALES[240:], np.full(60, quantile), alpha=0.9)
    assert report.baselines[0].metrics["wql"] == pytest.approx(2 * pinball / SALES[240:].mean())


@pytest.mark.parametrize("hour_count", [5, 100])
def test_baseline_rule_on_a_time_series_requires_a_horizon(hour_count):
    rows = create_shop_rows(hour_count=hour_count)
    with pytest.raises(mlgate.GateError, match="a baseline rule and no horizon"):
        score_rows(rows, rows["x"] + 1)


@given(st.integers(0, 1000), st.integers(1, 40))
def test_moments_do_not_depend_on_the_batches(seed, batch_count):
    random = np.random.default_rng(seed)
    times = random.permutation(100)
    actual = random.normal(1e6, 10, 100)
    summaries = [
        summarize_rows(np.arange(len(rows)), times[rows], actual[rows], test_start=80)
        for rows in np.array_split(np.arange(100), batch_count)
    ]
    cross_section = find_cross_section(times[:1], lambda: summaries)
    labels = actual[times < 80]
    assert cross_section.mean == float(f"{labels.mean():.12g}")
    assert cross_section.variance == pytest.approx(labels.var(ddof=1) * (1 + 1 / 80))


def test_score_refuses_a_table_whose_hardest_rows_have_no_forecast():
    rows = simulate_house_sales()
    is_hard = (rows["sales"] - 3 * rows["x"]).abs() > 60
    with pytest.raises(mlgate.GateError, match="There is no forecast for"):
        score_rows(rows, (3 * rows["x"]).mask(is_hard))


def test_init_asks_for_a_horizon_where_the_gate_reads_one_series(empty_project):
    rows = simulate_house_sales()[::5]
    empty_project.write_labels(rows.drop(columns="x"))
    empty_project.add_view("stats", rows.drop(columns="sales"))
    empty_project.register("return 3 * rows['x']", signature=create_signature(x="double"))
    path = empty_project.root / "configs" / "new.yaml"
    write_config(path, InitOptions(), print)
    assert "horizon:" in path.read_text()
