"""`mlgate.score` on files with a cutoff column."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlgate
from mlgate import GateError
from tests.support.frames import assert_same_report, get_baseline

DAYS = pd.date_range("2024-01-01", periods=60)


def create_random_walks(seed=0):
    """Return simulated random walks, with one column per series."""
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(60, 2)).cumsum(axis=0) + 50)


def create_naive_backtest(actuals, origins=(30, 33, 36), horizon=7):
    rows = [
        (name, DAYS[origin + step], DAYS[origin], y[origin + step], y[origin])
        for name, y in actuals.items()
        for origin in origins
        for step in range(1, horizon + 1)
    ]
    return pd.DataFrame(rows, columns=["unique_id", "ds", "cutoff", "y", "Naive"])


def prepend_history(frame, actuals, day_count=31):
    history = actuals[:day_count].assign(ds=DAYS[:day_count]).melt("ds", None, "unique_id", "y")
    return pd.concat([history, frame]).astype({"unique_id": int})


@given(
    seed=st.integers(0, 99),
    origins=st.sets(st.integers(31, 50), min_size=1, max_size=4),
    horizon=st.integers(1, 9),
)
def test_baselines_use_only_rows_up_to_each_cutoff(seed, origins, horizon):
    frame = prepend_history(
        create_naive_backtest(create_random_walks(seed), sorted(origins), horizon),
        create_random_walks(seed),
    )
    report = mlgate.score(frame.sample(frac=1, random_state=seed), "y", "Naive", season=1)
    unique_rows = frame.drop_duplicates(["unique_id", "ds"]).sort_values("ds")
    errors = {"naive": [], "mean": []}
    for row in frame.dropna().itertuples():
        past = unique_rows["y"][
            (unique_rows["unique_id"] == row.unique_id) & (unique_rows["ds"] <= row.cutoff)
        ]
        errors["naive"].append(abs(row.y - past.iloc[-1]))
        errors["mean"].append(abs(row.y - past.mean()))
    for name, baseline_errors in errors.items():
        assert get_baseline(report, name).metrics["mae"] == pytest.approx(np.mean(baseline_errors))


def test_naive_forecast_has_no_improvement_over_naive_baseline():
    report = mlgate.score(
        create_naive_backtest(create_random_walks()),
        "y",
        "Naive",
        baseline={"min_improvement": "5%"},
    )
    assert get_baseline(report, "naive").change == pytest.approx(0)
    assert not report.passed


def test_baseline_rule_raises_without_a_season_of_history():
    frame = create_naive_backtest(create_random_walks(), (30, 33), horizon=3)
    rule = {"min_improvement": "-900%"}
    with pytest.raises(GateError, match="append the training rows"):
        mlgate.score(frame, "y", "Naive", baseline=rule)
    assert mlgate.score(
        prepend_history(frame, create_random_walks()), "y", "Naive", baseline=rule
    ).passed


def test_scale_is_per_window_and_scores_are_per_horizon_and_cutoff():
    actuals = create_random_walks()
    frame = create_naive_backtest(actuals)
    report = mlgate.score(prepend_history(frame, actuals), "y", "Naive", season=1)
    error = (frame["y"] - frame["Naive"]).abs()
    scaled = [
        mae / actuals[name][cutoff >= DAYS].diff().abs().mean()
        for (name, cutoff), mae in error.groupby([frame["unique_id"], frame["cutoff"]])
        .mean()
        .items()
    ]
    assert report.metrics["mase"] == pytest.approx(np.mean(scaled))
    for scores, by in (
        (report.by_horizon, frame["ds"] - frame["cutoff"]),
        (report.by_cutoff, frame["cutoff"]),
    ):
        assert [group.metrics["mae"] for group in scores] == pytest.approx(
            list(error.groupby(by).mean())
        )


def test_ranked_columns_have_win_rates():
    frame = create_naive_backtest(create_random_walks())
    is_first = frame["cutoff"] == frame["cutoff"].min()
    frame["Other"] = np.where(is_first, frame["y"], frame["y"] + 100)
    report = mlgate.score(frame, "y", ["Naive", "Other"])
    rates = {entry.name: entry.win_rate for entry in report.ranking}
    assert rates == pytest.approx({"Naive": 2 / 3, "Other": 1 / 3})


def test_csv_with_custom_cutoff_column_gives_the_same_report(tmp_path):
    frame = create_naive_backtest(create_random_walks())
    frame.rename(columns={"cutoff": "origin"}).to_csv(tmp_path / "cv.csv")
    report = mlgate.score(tmp_path / "cv.csv", "y", "Naive", cutoff="origin")
    assert_same_report(report, mlgate.score(frame, "y", "Naive"))


def test_row_at_or_before_its_cutoff_raises():
    frame = create_naive_backtest(create_random_walks())
    with pytest.raises(GateError, match="6 rows not after the cutoff"):
        mlgate.score(frame.assign(cutoff=frame["cutoff"] + pd.Timedelta(days=1)), "y", "Naive")


def test_baseline_rule_raises_on_duplicate_rows_without_cutoff():
    frame = prepend_history(
        create_naive_backtest(create_random_walks()), create_random_walks()
    ).drop(columns="cutoff")
    with pytest.raises(GateError, match="cutoff"):
        mlgate.score(frame, "y", "Naive", time="ds", series="unique_id", horizon=1, baseline={})
