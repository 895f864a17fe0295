"""Public data sets, of which each `load_*` function returns a random part."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
import statsmodels.datasets as statsmodels_datasets
from sklearn.datasets import load_diabetes

from benchmarks.datasets import get_reference_path


@dataclass
class History:
    """The data of a project. Each frame has a row for each time, and a column for each series."""

    actuals: pd.DataFrame
    """NaN is a row that the label table does not have."""
    test_steps: int
    season: int = 1
    """It is 1 for a plain table, whose single column holds unrelated rows."""
    lags: tuple[int, ...] = ()
    features: dict[str, pd.DataFrame] = field(default_factory=dict)
    """The features other than lags, named `view__feature`."""
    is_unlabelled: pd.DataFrame | None = None
    """The rows that the label table has, but without their label."""
    created_times: dict[str, pd.DataFrame] = field(default_factory=dict)
    """For the views that record it, the time at which each row was written."""
    hidden_steps: int = 0
    """The first steps, which the trainer has and the label table does not."""
    trainer: str = "all rows"

    @property
    def is_table(self):
        return self.season == 1

    @property
    def test_index(self):
        """The index of the first test time."""
        return len(self.actuals) - self.test_steps

    def broadcast(self, values):
        """Return a frame like `actuals` from `values`, which NumPy broadcasts to its shape."""
        values = np.broadcast_to(values, self.actuals.shape).copy()
        return pd.DataFrame(values, self.actuals.index, self.actuals.columns)

    def draw_noise(self, rng, scale):
        """Return Gaussian noise of `scale` times each series' mean change between steps."""
        return rng.normal(size=self.actuals.shape) * scale * self.actuals.diff().abs().mean().values


@cache
def _read_csv(name, **options):
    return pd.read_csv(get_reference_path("reference", name), **options)


@cache
def _read_taxi():
    rows = pd.read_parquet(get_reference_path("taxi", "yellow_hourly_zone_2024q1.parquet"))
    return rows.pivot(index="timestamp", columns="zone_id", values="demand").astype(float)


def _select_steps(rng, frame, step_count):
    start = rng.integers(len(frame) - step_count + 1)
    return frame.iloc[start : start + step_count]


def _add_calendar(history, *fields):
    for name in fields:
        values = getattr(history.actuals.index, name).to_numpy(float)
        history.features[f"calendar__{name}"] = history.broadcast(values[:, None])
    return history


def load_taxi(rng):
    """Load hourly pickups in a few zones, large and small, or now and then in 50."""
    actuals = _read_taxi()
    weights = np.sqrt(actuals.sum()) + 1
    zone_count = 50 if rng.random() < 0.1 else rng.integers(4, 11)
    actuals = actuals.sample(zone_count, axis=1, weights=weights, random_state=rng, replace=True)
    actuals = _select_steps(rng, actuals.loc[:, ~actuals.columns.duplicated()], 24 * 42)
    history = History(actuals, 24 * rng.choice([4, 7]), 24, (1, 2, 24, 168))
    return _add_calendar(history, "hour", "dayofweek")


def load_bike_sharing(rng):
    """Load a few months of hourly rentals, with the weather and the hours that are missing."""
    rows = _read_csv("bike_sharing_hourly.csv")
    times = pd.to_datetime(rows["dteday"]) + pd.to_timedelta(rows["hr"], "h")
    rows = _select_steps(rng, rows.set_index(times).asfreq("h"), 24 * rng.integers(70, 180))
    history = History(rows[["cnt"]].set_axis([0], axis=1), 24 * rng.choice([14, 28]), 24)
    history.lags = (1, 24, 168)
    for name in ("temp", "hum", "windspeed", "weathersit"):
        history.features[f"weather__{name}"] = history.broadcast(rows[[name]].to_numpy())
    history.features["calendar__workingday"] = history.broadcast(rows[["workingday"]].to_numpy())
    return _add_calendar(history, "hour")


def load_tourism(rng):
    """Load the quarterly trips of up to 80 series."""
    rows = _read_csv("tourism.csv")
    actuals = rows.pivot(index="Quarter", columns=["Region", "Purpose"], values="Trips")
    actuals = actuals.sample(rng.integers(10, 81), axis=1, random_state=rng)
    actuals = pd.DataFrame(actuals.to_numpy(), pd.to_datetime(actuals.index))
    return _add_calendar(History(actuals, rng.choice([8, 12]), 4, (1, 2, 4, 8)), "quarter")


def load_car_parts(rng):
    """Load the intermittent monthly sales of some car parts, or now and then of 1,200."""
    actuals = _read_csv("carparts.csv", index_col="month", parse_dates=True)
    part_count = 1200 if rng.random() < 0.1 else rng.integers(40, 160)
    actuals = actuals.sample(part_count, axis=1, random_state=rng).astype(float)
    return History(actuals, rng.choice([6, 12]), 12, (1, 2, 3, 12))


def load_m4_hourly(rng):
    """Load a few consecutive hourly series of the M4 competition, each divided by its mean."""
    actuals = _read_csv("Hourly-train.csv", index_col=0).T[:700]
    start = rng.integers(400)
    actuals = actuals.iloc[:, start : start + rng.integers(4, 11)]
    actuals = actuals.set_axis(pd.date_range("2015-01-05", periods=700, freq="h"))
    history = History(100 * actuals / actuals.mean(), rng.choice([48, 96]), 24, (1, 2, 24, 168))
    return _add_calendar(history, "hour")


def load_plain_table(rng):
    """Load the diabetes data, or some rows of the RAND Health Insurance Experiment."""
    if rng.random() < 0.3:
        inputs, target = load_diabetes(return_X_y=True, as_frame=True)
        rows = inputs.assign(y=target).sample(frac=1, random_state=rng)
    else:
        rows = statsmodels_datasets.randhie.load_pandas().data.rename(columns={"mdvis": "y"})
        rows = rows.sample(rng.integers(1000, 5000), random_state=rng)
    seconds = np.sort(rng.choice(10**7, len(rows), replace=False))
    rows.index = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s")
    history = History(rows[["y"]].astype(float), len(rows) // 5)
    for name in rows.columns.drop("y"):
        history.features[f"table__{name}"] = history.broadcast(rows[[name]].to_numpy(float))
    return history


LOADERS = {
    "Taxi": load_taxi,
    "Bike sharing": load_bike_sharing,
    "Tourism": load_tourism,
    "Car parts": load_car_parts,
    "Plain tables": load_plain_table,
    "M4 hourly": load_m4_hourly,
}
