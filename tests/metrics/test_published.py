"""Published results on public datasets, reproduced through `mlgate.score`."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from tests.support.frames import create_series, get_baseline, score_frame

BASELINE_NAMES = {"Drift": "drift", "Mean": "mean", "Naive": "naive", "sNaive": "seasonal naive"}


@pytest.fixture
def read_csv(reference_data):
    return lambda name, **options: pd.read_csv(reference_data / "reference" / name, **options)


@pytest.fixture
def assert_matches_published(read_csv):
    def assert_matches_published(source, get_value):
        rows = read_csv("published.csv", dtype=str).query("source == @source")
        assert len(rows)
        for _, method, metric, published in rows.itertuples(index=False):
            value = get_value(method, metric.lower()) * (100 if metric.endswith("MAPE") else 1)
            tolerance = 0.5 * 10.0 ** -len(published.split(".")[1])
            assert abs(value - float(published)) <= tolerance * (1 + 1e-9), (method, metric, value)

    return assert_matches_published


def create_baseline_lookup(frame, **settings):
    report = score_frame(frame, horizon="from_cutoff", **settings)
    return lambda method, metric: get_baseline(report, BASELINE_NAMES[method]).metrics[metric]


def test_beer_baselines_match_fpp3(read_csv, assert_matches_published):
    beer = read_csv("aus_production.csv").query("Quarter >= '1992'")
    assert_matches_published(
        "fpp3 5.8 beer",
        create_baseline_lookup(create_series(beer["Beer"], [0] * 10, beer["Quarter"])),
    )


def test_google_baselines_and_residuals_match_fpp3(read_csv, assert_matches_published):
    days = read_csv("gafa_stock.csv").query("Symbol == 'GOOG' and '2015' <= Date < '2016-02'")
    close = days["Close"].to_numpy()
    training_row_count = (days["Date"] < "2016").sum()
    assert_matches_published(
        "fpp3 5.8 GOOG",
        create_baseline_lookup(create_series(close, [0] * (len(close) - training_row_count))),
    )

    naive = score_frame(create_series(close[:training_row_count], close[: training_row_count - 1]))
    ljung_box = naive.residuals.ljung_box
    assert_matches_published(
        "fpp3 5.4 GOOG",
        lambda _, metric: ljung_box.p_value if metric == "lb_p" else ljung_box.statistic,
    )

    lower = close[training_row_count - 1] + norm.ppf(0.1) * naive.metrics["rmse"]
    pinball = score_frame(
        create_series([close[training_row_count]], [lower]), quantile=0.1
    ).metrics["pinball"]
    assert_matches_published(
        "fpp3 5.9 GOOG", lambda _, metric: lower if metric == "lo80" else 2 * pinball
    )


def test_m4_hourly_baselines_match_published_results(read_csv, assert_matches_published):
    train, test = (read_csv(f"Hourly-{part}.csv", index_col=0) for part in ("train", "test"))
    series = [
        create_series([*train.loc[series_id].dropna(), *test.loc[series_id]], [0] * 48).assign(
            id=series_id
        )
        for series_id in train.index
    ]
    frame = pd.concat(series).eval("lo = f - 1").eval("hi = f + 1")
    get_value = create_baseline_lookup(
        frame, season=24, outputs={"quantiles": {0.025: "lo", 0.975: "hi"}}
    )
    assert_matches_published("M4 Hourly", get_value)
    assert_matches_published("M4 Hourly interval", lambda *_: get_value("Naive", "msis"))


def test_taxi_seasonal_naive_matches_published_results(reference_data, assert_matches_published):
    rows = pd.read_parquet(reference_data / "taxi" / "yellow_hourly_zone_2024q1.parquet")
    rows = rows.rename(columns={"timestamp": "t", "zone_id": "id", "demand": "y"})

    def get_value(method, metric):
        start = pd.Timestamp(method.split()[1][:10])
        frame = rows[rows["t"] < start + pd.Timedelta(days=14)]
        report = score_frame(frame.assign(f=np.where(frame["t"] >= start, 0, np.nan)), season=168)
        return get_baseline(report, "seasonal naive").metrics[metric]

    assert_matches_published("taxi 2024q1", get_value)


def test_intermittent_car_parts_metrics_match_pandas(read_csv):
    wide = read_csv("carparts.csv", index_col="month")
    forecast = wide[:-12].mean()
    frame = wide.melt(ignore_index=False, var_name="id", value_name="y").reset_index(names="t")
    report = score_frame(
        frame.assign(f=frame["id"].map(forecast).where(frame["t"] >= wide.index[-12]))
    )
    errors = (wide[-12:] - forecast).abs()
    scale = wide[:-12].diff(12).abs().mean()
    mase = (errors.mean() / scale.where(scale > 0)).dropna()
    assert report.metrics["mape"] is None
    assert report.metrics["wape"] == pytest.approx(errors.sum().sum() / wide[-12:].sum().sum())
    assert (report.metrics["mase"], report.scale.series) == (pytest.approx(mase.mean()), len(mase))
    assert report.rows.missing_label == wide[-12:].isna().sum().sum()


def test_google_winkler_score_matches_fpp3(read_csv, assert_matches_published):
    days = read_csv("gafa_stock.csv").query("Symbol == 'GOOG' and '2015' <= Date <= '2016-01-04'")
    frame = create_series(days["Close"].to_numpy(), [0]).eval("lo = f - 1").eval("hi = f + 1")
    get_value = create_baseline_lookup(frame, outputs={"quantiles": {0.1: "lo", 0.9: "hi"}})
    assert_matches_published("fpp3 5.9 GOOG interval", lambda *_: get_value("Naive", "winkler"))


def test_google_cross_validation_matches_fpp3(read_csv, assert_matches_published):
    close = read_csv("gafa_stock.csv").query("Symbol == 'GOOG' and '2015' <= Date < '2016'")[
        "Close"
    ]
    frame = create_series(close.to_numpy(), [0] * (len(close) - 3))
    report = score_frame(frame.assign(cutoff=(frame["t"] - 1).where(frame["f"].notna())))
    assert_matches_published(
        "fpp3 5.10 GOOG", lambda _, metric: get_baseline(report, "drift").metrics[metric]
    )
