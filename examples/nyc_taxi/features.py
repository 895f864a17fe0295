"""Features and labels from hourly counts. The label at t counts the hour that starts at t."""

import pandas as pd

from examples.nyc_taxi.layout import TARGET, TIME, ZONE

LAG_HOURS = {
    "pickups_last_hour": 1,
    "pickups_two_hours_ago": 2,
    "pickups_same_hour_yesterday": 24,
    "pickups_same_hour_last_week": 168,
    "pickups_hour_before_last_week": 169,
}


def build_labels(counts: pd.DataFrame) -> pd.DataFrame:
    """Return `counts` with `pickups` renamed to the target column."""
    return counts.rename(columns={"pickups": TARGET})


def compute_demand_features(counts: pd.DataFrame) -> pd.DataFrame:
    """Return the lag features of each row of `counts`, computed from earlier hours only.

    A lag is null if its hour is not in `counts`.
    """
    grid = counts.pivot(index=TIME, columns=ZONE, values="pickups").asfreq("h").astype(float)
    feature_grids = {name: grid.shift(hours) for name, hours in LAG_HOURS.items()}
    feature_grids["mean_pickups_last_day"] = grid.shift(1).rolling(24).mean()
    time_indices = grid.index.get_indexer(counts[TIME])
    zone_indices = grid.columns.get_indexer(counts[ZONE])
    features = {
        name: feature_grid.to_numpy()[time_indices, zone_indices]
        for name, feature_grid in feature_grids.items()
    }
    return counts[[TIME, ZONE]].assign(**features)


def compute_calendar_features(counts: pd.DataFrame) -> pd.DataFrame:
    """Return the hour of the day and the day of the week of each distinct timestamp."""
    times = pd.DatetimeIndex(counts[TIME].unique())
    return pd.DataFrame(
        {
            TIME: times,
            "hour_of_day": times.hour.astype("int64"),
            "day_of_week": times.dayofweek.astype("int64"),
        }
    )
