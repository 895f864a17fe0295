"""A simulated frame for the guards' tests, and ways to read the outcome of gating it."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.datasets import add_lags
from benchmarks.frame_gate import evaluate_frame
from mlgate import GateError

FEATURES = ["lag_1", "lag_2"]


def create_hourly_frame():
    """Return 6 series of 200 hours. The last 40, from 16:00 on 7 January, are the test period."""
    noise = np.random.default_rng(0).normal(size=(202, 6))
    hours = pd.date_range("2023-12-31 22:00", periods=202, freq="h")
    return add_lags(pd.DataFrame(50 + noise.cumsum(axis=0) / 3 + noise[::-1], hours), (1, 2))


def create_daily_sales(shop_count=10, day_count=140):
    """Return daily sales with a weekly pattern, with a column for each shop."""
    random = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=day_count)
    pattern = 100 + 20 * np.sin(np.arange(day_count) * 2 * np.pi / 7)[:, None]
    return pd.DataFrame(pattern + random.normal(0, 4, (day_count, shop_count)), days)


def build_frame(sales, **features):
    """Return the rows of `sales` that have a value, with the `features`, which have its shape."""
    columns = {
        name: values.rename_axis(index="t", columns="id").stack(future_stack=True)
        for name, values in {"y": sales, **features}.items()
    }
    return pd.DataFrame(columns).dropna(subset="y").reset_index()


def predict_naive(rows):
    return rows["lag_1"].fillna(50)


def get_guard_error(frame, predict=predict_naive, **options):
    """Return "<guard id>: <message>", and assert that it is the same for 1 and 4 batches."""
    messages = set()
    for batch_count in (1, 4):
        with pytest.raises(GateError) as error_info:
            evaluate_frame(frame, predict, batch_count=batch_count, **options)
        messages.add(f"{error_info.value.check}: {error_info.value}")
    [message] = messages
    return message


def get_outcome(frame, predict=predict_naive, **options):
    """Return the verdict, or the id of the guard that withholds it."""
    try:
        return evaluate_frame(frame, predict, **options).verdict
    except GateError as error:
        return error.check


def list_findings(report):
    return [(guard.role, guard.id) for guard in report.guards if guard.status == "finding"]


def get_guard_status(report, guard_id, role="candidate"):
    [guard] = [guard for guard in report.guards if (guard.id, guard.role) == (guard_id, role)]
    return guard.status
