"""Feature values that were created after the rows that use them, on simulated sources."""

import pandas as pd
import pytest

from benchmarks.datasets import add_lags
from tests.support.guards import (
    create_daily_sales,
    get_outcome,
)

DELAYS = {
    "two days late": (lambda rows: rows["t"] + pd.to_timedelta(2, "D"), "restated_features"),
    "weekly loads": (lambda rows: rows["t"].dt.ceil("7D"), "restated_features"),
    "written at 02:00": (lambda rows: rows["t"] + pd.to_timedelta(2, "h"), "passed"),
    "one bulk load": (lambda rows: pd.Timestamp("2025-01-01"), "passed"),
    "a load for each shop": (
        lambda rows: pd.Timestamp("2025-01-01") + pd.to_timedelta(7 * rows["id"], "D"),
        "passed",
    ),
    "one backfill": (
        lambda rows: rows["t"].mask(rows["t"].between("2024-05-01", "2024-05-05"), "2024-05-06"),
        "passed",
    ),
}


@pytest.mark.parametrize("name", DELAYS)
def test_regularly_late_values_withhold_a_pass_and_bulk_loads_do_not(name):
    get_created_times, outcome = DELAYS[name]
    frame = add_lags(create_daily_sales(), (1,))
    source = frame.assign(view__lag_1=frame["lag_1"], created=get_created_times)
    assert get_outcome(frame, sources={"view": source}) == outcome
    assert get_outcome(frame, sources={"view": source}, max_mae=1) == "failed"


def test_late_rewrites_of_unchanged_values_are_no_finding():
    frame = add_lags(create_daily_sales(), (1,)).assign(shops__size=lambda rows: rows["id"] * 1.0)
    source = frame.assign(created=frame["t"] + pd.to_timedelta(2, "D"))
    assert get_outcome(frame, sources={"shops": source}) == "passed"
