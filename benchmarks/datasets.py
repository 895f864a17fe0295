"""Public data sets as frames with the columns `id`, `t`, `y` and features without leakage.

Each `load_*` function takes a random generator, with which it selects a subset of the data or
assigns timestamps.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd


def get_reference_path(*parts):
    """Return the path of `parts` under MLGATE_REFERENCE_DATA, or exit if that is not set."""
    directory = os.environ.get("MLGATE_REFERENCE_DATA")
    if not directory:
        raise SystemExit("Set MLGATE_REFERENCE_DATA to the directory of public data.")
    return Path(directory, *parts)


def add_lags(wide_frame, lags, calendar_fields=()):
    """Return `wide_frame` in long format, with a feature for each lag and calendar field.

    `wide_frame` has a column for each series, and timestamps as its index.
    """
    wide_columns = {"y": wide_frame} | {f"lag_{lag}": wide_frame.shift(lag) for lag in lags}
    long_columns = {
        name: values.rename_axis(index="t", columns="id").stack()
        for name, values in wide_columns.items()
    }
    frame = pd.DataFrame(long_columns).dropna().astype(float).reset_index()
    calendar = {field: getattr(frame["t"].dt, field).astype(float) for field in calendar_fields}
    return frame.assign(**calendar)


def build_tabular_frame(inputs, target, rng):
    """Return unordered regression rows, each as its own series with a random timestamp."""
    frame = pd.DataFrame(inputs).rename(columns=lambda name: f"x_{name}")
    frame = frame.assign(y=np.asarray(target))
    seconds = rng.choice(10**7, len(frame), replace=False)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s")
    frame = frame.dropna().astype(float).assign(id=range(len(frame)), t=times)
    return frame.reset_index(drop=True)


def load_bike_rentals():
    """Load two years of hourly rentals in Washington, with the calendar and the weather."""
    rows = pd.read_csv(get_reference_path("reference", "bike_sharing_hourly.csv"))
    times = pd.to_datetime(rows["dteday"]) + pd.to_timedelta(rows["hr"], "h")
    names = ["yr", "mnth", "hr", "weekday", "workingday", "weathersit", "temp", "hum", "windspeed"]
    return rows[names].astype(float).assign(id=1, t=times, y=rows["cnt"].astype(float))


def load_taxi(rng, zone_count=12, day_count=42):
    """Load hourly NYC taxi pickups, with three quarters of the zones from the 53 largest."""
    rows = pd.read_parquet(get_reference_path("taxi", "yellow_hourly_zone_2024q1.parquet"))
    wide_frame = rows.pivot(index="timestamp", columns="zone_id", values="demand")
    large_zones = wide_frame.sum().nlargest(53).index
    small_zones = wide_frame.sum().nsmallest(209).index
    small_zone_count = zone_count // 4
    zones = [
        *rng.choice(large_zones, zone_count - small_zone_count, replace=False),
        *rng.choice(small_zones, small_zone_count, replace=False),
    ]
    start = 24 * rng.integers(0, 91 - day_count + 1)
    wide_frame = wide_frame[zones][start : start + 24 * day_count]
    return add_lags(wide_frame, (1, 2, 24, 168), ("hour", "dayofweek"))
