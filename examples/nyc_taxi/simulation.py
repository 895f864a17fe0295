"""Simulated pickups, so that a first run needs no download."""

import numpy as np
import pandas as pd

from examples.nyc_taxi.layout import TIME, ZONE


def simulate_boroughs(zones: pd.Series) -> pd.Series:
    """Return one of four made-up boroughs for each of `zones`."""
    return (zones % 4).map(dict(enumerate(["North", "East", "South", "West"])))


def simulate_pickups(zones: int = 20, days: int = 56, seed: int = 0) -> pd.DataFrame:
    """Return hourly Poisson counts with daily and weekly seasonality and autocorrelated shocks."""
    rng = np.random.default_rng(seed)
    times = pd.date_range("2024-01-01", periods=days * 24, freq="h")
    peak_hours = rng.normal(16, 2, zones)
    # The factors and the shocks have shape (times, zones).
    hours_from_peak = times.hour.to_numpy()[:, None] - peak_hours
    daily_factors = 1 + 0.75 * np.cos(2 * np.pi * hours_from_peak / 24)
    is_weekday = times.dayofweek.to_numpy()[:, None] < 5
    weekly_factors = np.where(is_weekday, 1, rng.uniform(0.6, 1.3, zones))
    noise = pd.DataFrame(rng.normal(0, 1, daily_factors.shape))
    shocks = noise.ewm(alpha=0.1).mean().to_numpy()
    base_rates = np.exp(rng.uniform(np.log(2), np.log(70), zones))
    pickups = rng.poisson(base_rates * daily_factors * weekly_factors * np.exp(0.6 * shocks))
    index = pd.MultiIndex.from_product([times, range(1, zones + 1)], names=[TIME, ZONE])
    return pd.DataFrame({"pickups": pickups.ravel()}, index).reset_index()
