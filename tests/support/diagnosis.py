"""A simulated table without faults, into which the tests of the diagnosis inject one."""

import numpy as np
import pandas as pd

TEST_START = pd.Timestamp("2024-02-10")
FAULT_TIME = pd.Timestamp("2024-02-16")


def simulate_frame(series_count=20):
    times = pd.date_range("2024-01-01", periods=50 * 24, freq="h")
    index = pd.MultiIndex.from_product([range(series_count), times], names=["id", "t"])
    rows = index.to_frame(index=False)
    random = np.random.default_rng(0)
    rows[["a", "b", "idle"]] = random.uniform(0, 10, (len(rows), 3))
    rows["kind"] = random.choice(["mall", "kiosk"], len(rows))
    return rows.assign(y=predict_true_mean(rows) + random.normal(size=len(rows)))


def predict_true_mean(rows):
    return 10 + 2 * rows["a"].fillna(0) + rows["b"]
