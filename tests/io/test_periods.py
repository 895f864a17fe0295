"""Periods and indexes, as pandas, sktime, darts and R write them."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mlgate
from mlgate import GateError
from mlgate.io.timestamps import is_timestamp_column, to_timestamps


def create_period_frame(frequency):
    actual = np.random.default_rng(0).normal(100, 10, 120)
    frame = pd.DataFrame({"y": actual}, pd.period_range("1995-01-02", periods=120, freq=frequency))
    return frame.assign(f=frame["y"][-8:] + 1)


def compute_mase(frame, season):
    return 1 / frame["y"][:-8].diff(season).abs().mean()


@pytest.mark.parametrize(
    ("frequency", "season", "format_period"),
    [
        ("Q", 4, str),
        ("Q", 4, lambda period: period.strftime("%Y Q%q")),
        ("Q", 4, lambda period: period.strftime("%Y-q%q")),
        ("Q", 4, lambda period: period.strftime("Q%q %Y")),
        ("Q", 4, lambda period: f"{period.year + (period.quarter - 1) / 4:g}"),
        ("M", 12, str),
        ("M", 12, lambda period: period.strftime("%Y %b")),
        ("M", 12, lambda period: period.strftime("%b %Y")),
        ("M", 12, lambda period: period.strftime("%YM%m")),
        ("M", 12, lambda period: f"{period.year + (period.month - 1) / 12:.3f}"),
        ("W", 52, str),
        ("W", 52, lambda period: period.start_time.strftime("%G W%V")),
    ],
)
def test_period_names_give_the_start_and_the_season(tmp_path, frequency, season, format_period):
    frame = create_period_frame(frequency)
    path = tmp_path / "f.csv"
    frame.assign(t=list(map(format_period, frame.index))).to_csv(path, index=False, na_rep="NA")
    report = mlgate.score(path, "y", "f", time="t")
    assert report.holdout.start == frame.index[-8].start_time.tz_localize("UTC").isoformat()
    assert report.metrics["mase"] == pytest.approx(compute_mase(frame, season))


@settings(max_examples=15)
@given(st.sampled_from(["Q", "M", "W-SUN", "W-WED"]), st.dates(date(1900, 1, 1), date(2200, 1, 1)))
def test_periods_as_pandas_writes_them_round_trip(frequency, start):
    periods = pd.period_range(start, periods=5, freq=frequency)
    times = to_timestamps(pa.chunked_array([list(map(str, periods))]), "t")
    assert times.to_pylist() == list(periods.start_time.tz_localize("UTC"))


@pytest.mark.parametrize(
    ("other_value", "invalid_value"),
    [
        ("2010 Q1", "2010 Q5"),
        ("2010 Q1", "Total"),
        ("2020 W53", "2021 W53"),
        ("2010M12", "2010M13"),
        ("2010.01", "2010.01"),
        ("2024-01-01/2024-01-07", "2024-01-08"),
        ("2024-01-01 00:00", "2024-01-01/2024-01-07"),
    ],
)
def test_invalid_period_is_quoted_in_the_error(other_value, invalid_value):
    with pytest.raises(GateError, match=f"t holds '{invalid_value}'"):
        to_timestamps(pa.chunked_array([[other_value, invalid_value]]), "t")


@pytest.mark.parametrize(
    ("value", "expected"), [("2010-04-01", True), ("2010 Q2", False), ("2010.25", False)]
)
def test_period_column_does_not_compete_with_dates_in_detection(value, expected):
    assert is_timestamp_column(pa.chunked_array([[value]])) is expected


@pytest.mark.parametrize("suffix", [None, "csv", "xlsx", "parquet"])
def test_unnamed_index_is_the_column_index(tmp_path, suffix):
    data = frame = create_period_frame("Q")
    if suffix:
        data = tmp_path / f"f.{suffix}"
        getattr(frame, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(data)
    report = mlgate.score(data, "y", "f", time="index")
    assert report.metrics["mase"] == pytest.approx(compute_mase(frame, 4))
    assert list(frame) == ["y", "f"]


@pytest.mark.parametrize("index_name", [None, "quarter"])
@pytest.mark.parametrize("suffix", [None, "csv", "xlsx"])
def test_header_levels_of_sktime_intervals_are_joined(tmp_path, suffix, index_name):
    data = frame = pd.DataFrame(
        {
            ("sales", 0.8, "lower"): [1, 1, 1, 1],
            ("sales", 0.8, "upper"): [5, 5, 5, 5],
            ("f", "", ""): [3, 3, 3, 3],
            ("y", "", ""): [2, 3, 4, 9],
        },
        pd.period_range("2020Q1", periods=4, freq="Q", name=index_name),
    )
    if suffix:
        data = tmp_path / f"f.{suffix}"
        getattr(frame, "to_excel" if suffix == "xlsx" else "to_csv")(data)
    outputs = {"quantiles": {0.1: "sales_0.8_lower", 0.9: "sales_0.8_upper"}}
    report = mlgate.score(data, "y", "f", time=index_name or "index", outputs=outputs)
    assert (report.metrics["mae"], report.metrics["coverage"]) == (2, 0.75)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_cutoffs_may_be_periods(tmp_path, suffix):
    frame = create_period_frame("Q").rename_axis("ds").reset_index()
    frame["cutoff"] = pd.Series(frame["ds"][111], frame.index).where(frame["f"].notna())
    path = tmp_path / f"f.{suffix}"
    getattr(frame, f"to_{suffix}")(path)
    report = mlgate.score(path, "y", "f")
    assert [int(scores.name) for scores in report.by_horizon] == list(range(1, 9))
