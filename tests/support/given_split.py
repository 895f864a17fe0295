"""A table that states its own split."""

import numpy as np
import pandas as pd

from tests.support.project import TIME


def add_marked_customers(project, day_count):
    """Add 600 keys with one row each on `day_count` days, a random fifth marked as test."""
    rng = np.random.default_rng(0)
    days = pd.to_timedelta(rng.integers(day_count, size=600), "D")
    rows = pd.DataFrame({"x": rng.uniform(0, 9, 600), "z": rng.uniform(0, 9, 600)})
    rows = rows.assign(
        **{TIME: pd.Timestamp("2024-01-01", tz="UTC") + days},
        shop=range(600),
        sales=rows["x"] * 3 + rng.normal(0, 2, 600),
        part=np.where(rng.random(600) < 0.2, " Test", "train"),
    )
    project.write_labels(rows.drop(columns=["x", "z"]))
    project.add_view("stats", rows[[TIME, "shop", "x", "z"]])
    project.set("feast", features=["stats:x", "stats:z"])
    project.set("training", test_size=None, split_column="part")
    project.set("evaluation", known_in_advance=None, baseline={}, champion={})
    return rows
