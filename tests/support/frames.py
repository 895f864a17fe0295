"""Forecast DataFrames for `mlgate.score`, and assertions on its reports."""

import numpy as np
import pandas as pd
import pytest

import mlgate


def create_series(actual, forecast, times=None):
    """Return one series whose last rows have `forecast`. The earlier rows are history."""
    padded = [np.nan] * (len(actual) - len(forecast)) + list(forecast)
    times = range(len(actual)) if times is None else times
    return pd.DataFrame({"id": "a", "t": times, "y": actual, "f": padded})


def create_panel(seed=0, series_count=4, step_count=60, test_step_count=20, freq="D"):
    """Simulate series of different scales, with noisy forecasts of the last `test_step_count`."""
    random = np.random.default_rng(seed)
    times = pd.date_range("2024-01-01", periods=step_count, freq=freq)
    frames = []
    for index in range(series_count):
        actual = random.gamma(4, 1 + 3 * index, step_count)
        forecast = actual[-test_step_count:] + random.normal(0.3, 1 + index, test_step_count)
        frames.append(create_series(actual, forecast, times).assign(id=f"s{index}"))
    return pd.concat(frames, ignore_index=True)


def score_frame(frame, prediction="f", **settings):
    return mlgate.score(frame, "y", prediction, time="t", series="id", **settings)


def get_baseline(report, name):
    [baseline] = [baseline for baseline in report.baselines if baseline.name == name]
    return baseline


def flatten_json(value, path=""):
    """Flatten the nested JSON `value` into a mapping from path to leaf value."""
    if not isinstance(value, dict | list):
        return {path: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        leaf_path: leaf
        for key, child in children
        for leaf_path, leaf in flatten_json(child, f"{path}/{key}").items()
    }


def assert_same_report(first, second):
    """Assert that two reports are equal, with floats within 1e-9, except for their run metadata."""
    run_metadata = {"provenance": {"evaluated_at", "engine", "offline_store", "data"}}
    first_values, second_values = (
        flatten_json(report.model_dump(exclude=run_metadata)) for report in (first, second)
    )
    assert first_values.keys() == second_values.keys()
    for path, value in first_values.items():
        expected = pytest.approx(value, rel=1e-9, abs=1e-9) if isinstance(value, float) else value
        assert second_values[path] == expected, path
