"""Intermittent demand, as frames with the series `id`, the time `t` and the actual `y`."""

import numpy as np
import pandas as pd


def simulate_intermittent_demand(series_count=30, day_count=60):
    """Simulate daily Poisson counts that are mostly zero. `rate` is each row's true mean."""
    random = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=day_count, tz="UTC")
    index = pd.MultiIndex.from_product([days, range(series_count)], names=["t", "id"])
    rate = random.uniform(0.02, 0.6, len(index))
    return index.to_frame(index=False).assign(rate=rate, y=random.poisson(rate).astype(float))


def load_car_parts(reference_data):
    """Return the monthly car-part sales, with the previous month's and the previous year's mean."""
    wide = pd.read_csv(reference_data / "reference" / "carparts.csv", parse_dates=["month"])
    frame = wide.melt("month", var_name="id", value_name="y").rename(columns={"month": "t"})
    by_part = frame.groupby("id")["y"]
    frame["lag"] = by_part.shift()
    frame["mean"] = frame.groupby("id")["lag"].rolling(12).mean().droplevel("id")
    return frame.dropna().astype({"id": "int64"}).reset_index(drop=True)
