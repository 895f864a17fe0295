"""Simulated house sales: a table that is not a time series."""

import numpy as np
import pandas as pd

from tests.support.project import TIME, create_signature


def simulate_house_sales():
    """Return 5 sales a day for 60 days. `shop` is the house, and three houses are sold twice."""
    random = np.random.default_rng(0)
    times = pd.date_range("2024-01-01", periods=60, tz="UTC").repeat(5)
    area = random.uniform(40, 200, 300)
    prices = 3 * area + random.normal(0, 40, 300)
    return pd.DataFrame({TIME: times, "shop": np.arange(300) % 297, "x": area, "sales": prices})


def add_house_sales(project):
    """Give `project` the sales, a model of them, and a `baseline` rule with no horizon."""
    project.rows = simulate_house_sales()
    project.write_labels(project.rows.drop(columns="x"))
    project.add_view("stats", project.rows.drop(columns="sales"))
    project.register("return 3 * rows['x']", signature=create_signature(x="double"))
    project.settings["evaluation"] = {"baseline": {"min_improvement": 0.1}}
    return project
