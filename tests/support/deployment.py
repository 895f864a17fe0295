"""A project whose labels keep arriving after two releases, for tests of `mlgate monitor`."""

import numpy as np
import pandas as pd

import mlgate
from tests.support.project import TIME

FIRST_DAY = pd.Timestamp("2024-01-01", tz="UTC")
RELEASE_DAY_COUNT = 60
SHOP_COUNT = 10


class Deployment:
    """Daily sales that equal `x` plus noise. The holdout is the last 14 of the first 60 days.

    Version 1 predicts `x`. Version 2 adds `z` - 1, which is 0 until `add_days` changes it.
    """

    def __init__(self, project):
        self.project = project
        times = pd.date_range(FIRST_DAY, periods=200, freq="D")
        index = pd.MultiIndex.from_product([times, range(SHOP_COUNT)], names=[TIME, "shop"])
        rng = np.random.default_rng(0)
        x = rng.uniform(10, 50, len(index))
        noise = rng.choice([-1, 1], len(index)) * rng.uniform(0.8, 1.2, len(index))
        self.rows = index.to_frame(index=False).assign(x=x, z=1.0, sales=x + noise)
        self.day_count = RELEASE_DAY_COUNT
        project.add_view("stats", self.rows.drop(columns="sales"))
        project.set("feast", features=["stats:x", "stats:z"])
        project.set("training", test_size="14d")
        project.set("evaluation", max_mae=2, max_rmse=None)
        self.write_rows()

    @property
    def visible_rows(self):
        return self.rows[: self.day_count * SHOP_COUNT]

    def write_rows(self):
        self.project.write_labels(self.visible_rows[[TIME, "shop", "sales"]])
        self.project.write_source("stats", self.visible_rows.drop(columns="sales"))

    def add_days(self, day_count, **offsets):
        """Publish `day_count` more days, after adding `offsets` to the columns that they name."""
        start = self.day_count * SHOP_COUNT
        self.day_count += day_count
        for column, offset in offsets.items():
            self.rows.loc[start : self.day_count * SHOP_COUNT - 1, column] += offset
        self.write_rows()
        return self

    def release(self, body, **options):
        self.project.register(body, **options)
        self.project.evaluate().raise_if_failed()
        mlgate.promote(self.project.config)
        return self

    def release_both(self):
        return self.release("return rows['x']").release("return rows['x'] + rows['z'] - 1")

    def monitor(self, **options):
        return mlgate.monitor(self.project.config, **options)
