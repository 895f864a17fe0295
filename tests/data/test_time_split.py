"""Splitting labels by time, inferring their frequency and parsing the `train_end` tag."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlgate
from mlgate import GateError
from mlgate.data.calendar import Calendar
from mlgate.data.train_end import parse_train_end
from mlgate.io.time_zones import UTC, TimeZone


def split_hours(directory, hours, **training):
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")
    pd.DataFrame({"event_timestamp": times, "y": hours}).to_parquet(directory / "labels.parquet")
    return mlgate.split(
        {
            "features": {"training_dataset_path": str(directory / "labels.parquet")},
            "training": {"target_column": "y", **training},
        }
    )


@given(st.lists(st.integers(0, 20), min_size=1, max_size=60), st.integers(1, 99))
def test_split_puts_rows_after_last_training_timestamp_in_test_set(tmp_path, hours, percent):
    training_hours = sorted(hours)[: len(hours) - math.ceil(Fraction(len(hours) * percent, 100))]
    expected = [hour for hour in hours if training_hours and hour > training_hours[-1]]
    if not expected:
        with pytest.raises(GateError, match=r"leaves no (test|training) rows"):
            split_hours(tmp_path, hours, test_size=percent / 100)
        return
    train, test = split_hours(tmp_path, hours, test_size=percent / 100)
    assert list(test["y"]) == expected
    assert len(train) + len(test) == len(hours)


def test_fractional_test_size_has_no_rounding_error(tmp_path):
    assert len(split_hours(tmp_path, range(100), test_size=0.07).test) == 7


def test_split_includes_test_start_and_reports_train_end(tmp_path):
    split = split_hours(tmp_path, range(48), test_start="2024-01-02")
    assert list(split.test["y"]) == list(range(24, 48))
    assert split.train_end == "2024-01-01T23:00:00+00:00"


@pytest.mark.parametrize(
    ("training", "first_test_hour", "last_test_hour"),
    [
        ({"test_size": "2d"}, 72, 119),
        ({"test_size": "36H", "test_end": "2024-01-04"}, 60, 95),
        ({"test_size": 0.25, "test_end": "2024-01-04T07:00"}, 60, 79),
        ({"test_start": "2024-01-03", "test_end": "2024-01-04T01:00+01:00"}, 48, 72),
    ],
)
def test_split_counts_back_from_test_end(tmp_path, training, first_test_hour, last_test_hour):
    train, test = split_hours(tmp_path, range(120), **training)
    assert (list(train["y"]), list(test["y"])) == (
        list(range(first_test_hour)),
        list(range(first_test_hour, last_test_hour + 1)),
    )


@pytest.mark.parametrize("end", ["2024-03-20", "2024-11-20"])
def test_duration_test_size_uses_label_time_zone(tmp_path, end):
    days = pd.date_range("2024-01-01", "2024-12-31", tz="America/New_York")
    pd.DataFrame({"event_timestamp": days, "y": 1}).to_parquet(tmp_path / "l.parquet")
    training = {"target_column": "y", "test_size": "4w", "test_end": end}
    split = mlgate.split(
        {"features": {"training_dataset_path": str(tmp_path / "l.parquet")}, "training": training}
    )
    assert (len(split.test), split.test_end[:10]) == (28, end)


@pytest.mark.parametrize(
    ("training", "message"),
    [
        ({"test_size": "1m"}, "Write whole hours, days, weeks, months"),
        ({"test_size": "9999w"}, "leaves no training rows"),
        ({"test_size": "1d", "test_end": "2020-01-01"}, "no rows up to training.test_end"),
    ],
)
def test_invalid_test_size_or_test_end_raises(tmp_path, training, message):
    with pytest.raises(GateError, match=message):
        split_hours(tmp_path, range(48), **training)


@pytest.mark.parametrize(("start", "subset"), [("0001-01-01", "training"), ("9999-01-01", "test")])
def test_empty_training_or_test_set_raises(tmp_path, start, subset):
    with pytest.raises(GateError, match=f"test_start leaves no {subset} rows"):
        split_hours(tmp_path, range(48), test_start=start)


@pytest.mark.parametrize(
    ("freq", "frequency", "season"),
    [
        ("h", "hourly", 24),
        ("30min", "every 00:30:00", 48),
        ("D", "daily", 7),
        ("B", "daily", 5),
        ("W", "weekly", 52),
        ("MS", "monthly", 12),
        ("ME", "monthly", 12),
        ("QS", "quarterly", 4),
        ("YE", "yearly", 1),
    ],
)
def test_frequency_and_season_are_inferred_across_gaps(freq, frequency, season):
    times = pd.date_range("1990-01-01", periods=200, freq=freq, tz="Europe/London")
    calendar = Calendar.infer(np.delete(times.asi8, [5, 6, 90]), UTC)
    assert (calendar.frequency, calendar.get_season(None)) == (frequency, season)


def test_random_timestamps_have_irregular_frequency():
    times = np.unique(np.random.default_rng(0).integers(0, 10**7, 300)) * 10**9
    assert Calendar.infer(times, UTC).frequency == "irregular"


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("2024-03-17T23:00:00", "2024-03-17 23:00"),
        ("2024-03-17 23:00:00-04:00", "2024-03-18 03:00"),
        ("2024-03-17", "2024-03-17 23:59:59.999999"),
    ],
)
def test_train_end_defaults_to_utc_and_date_means_end_of_day(tag, expected):
    assert parse_train_end(tag, 1).resolve_instants([UTC]) == [pd.Timestamp(expected).value]


@pytest.mark.parametrize(
    ("tag", "instants"),
    [
        ("2024-07-01T12:00", ["2024-07-01 19:00"]),
        ("2024-11-03T01:30", ["2024-11-03 08:30", "2024-11-03 09:30"]),  # Ambiguous under DST.
        ("2024-07-01T12:00Z", ["2024-07-01 12:00"]),
    ],
)
def test_naive_train_end_resolves_in_label_time_zone(tag, instants):
    resolved = parse_train_end(tag, 1).resolve_instants([TimeZone("America/Los_Angeles")])
    assert resolved == [pd.Timestamp(instant).value for instant in instants]


def test_unix_timestamp_train_end_is_rejected():
    with pytest.raises(GateError, match="ISO 8601"):
        parse_train_end("1711011600000", 1)
