"""Steps and seasons on business calendars. Expected values are computed from row offsets."""

import numpy as np
import pandas as pd
import pytest

from mlgate import GateError
from tests.support.frames import create_series, get_baseline, score_frame

BUSINESS_DAYS = pd.bdate_range("2024-01-01", periods=120)
SHOP_HOURS = pd.date_range("2024-02-19", periods=24 * 42, freq="h", tz="America/New_York")
SHOP_HOURS = SHOP_HOURS[
    (SHOP_HOURS.hour >= 9) & (SHOP_HOURS.hour < 17) & (SHOP_HOURS.dayofweek < 6)
]


def create_noisy_series(times, test_row_count=20):
    values = np.random.default_rng(0).normal(100, 10, len(times))
    return create_series(values, values[-test_row_count:] + 1, times)


def compute_mase_at_row_lag(frame, lag):
    return 1 / frame["y"][frame["f"].isna()].diff(lag).abs().mean()


def compute_mae_at_row_lag(frame, lag):
    return frame["y"].diff(lag)[frame["f"].notna()].abs().mean()


def create_fiscal_months(month_count, leap_index=None):
    weeks = np.resize([4, 4, 5], month_count) + (np.arange(month_count) == leap_index)
    return pd.Timestamp("2005-01-30") + pd.to_timedelta(7 * weeks.cumsum(), "D")


def create_year_weeks(start, template="{}{:02}"):
    mondays = pd.date_range(start, periods=180, freq="7D").isocalendar()
    return [
        template.format(year, week) for year, week in zip(mondays.year, mondays.week, strict=True)
    ]


@pytest.mark.parametrize(
    ("times", "season", "row_lag"),
    [
        (BUSINESS_DAYS, None, 5),
        (BUSINESS_DAYS, 5, 5),
        (BUSINESS_DAYS, 7, 5),
        (BUSINESS_DAYS, 28, 20),
        (SHOP_HOURS, None, 8),
        (SHOP_HOURS, 8, 8),
        (SHOP_HOURS, 24, 8),
        (SHOP_HOURS, 168, 48),
        (list(map(int, create_year_weeks("2021-01-04"))), 52, 52),
        (create_year_weeks("2019-06-03", "{}-W{:02}"), None, 52),
        ([year * 10 + quarter for year in range(2010, 2024) for quarter in range(1, 5)], 4, 4),
        (pd.date_range("2023-12-25", periods=200, freq="h").strftime("%Y%m%d%H"), 24, 24),
        *((create_fiscal_months(month_count), 12, 12) for month_count in (37, 38, 39, 60)),
        (create_fiscal_months(200), None, 12),
        (create_fiscal_months(90, leap_index=59), None, 12),
    ],
)
def test_season_counts_only_open_steps(times, season, row_lag):
    frame = create_noisy_series(times)
    report = score_frame(frame, season=season)
    assert report.metrics["mase"] == pytest.approx(compute_mase_at_row_lag(frame, row_lag))
    assert get_baseline(report, "seasonal naive").metrics["mae"] == pytest.approx(
        compute_mae_at_row_lag(frame, row_lag)
    )


@pytest.mark.parametrize("times", [BUSINESS_DAYS, SHOP_HOURS], ids=["days", "hours"])
def test_horizon_counts_only_open_steps(times):
    frame = create_noisy_series(times)
    assert get_baseline(score_frame(frame, horizon=5), "naive").metrics["mae"] == pytest.approx(
        compute_mae_at_row_lag(frame, 5)
    )


def test_holiday_does_not_shift_the_season():
    days = BUSINESS_DAYS.delete([30, 97, 104])
    report = score_frame(create_series(days.dayofweek, [0] * 20, days), season=5)
    assert get_baseline(report, "seasonal naive").metrics["mae"] == 0


@pytest.mark.parametrize(
    ("season", "lags"),
    [
        (None, {"seasonal naive": 24, "same time last week": 168}),
        (168, {"same time yesterday": 24, "seasonal naive": 168}),
    ],
)
def test_subdaily_data_has_daily_and_weekly_baselines(season, lags):
    frame = create_noisy_series(pd.date_range("2024-01-01", periods=600, freq="h"))
    report = score_frame(frame, season=season)
    assert {name: get_baseline(report, name).metrics["mae"] for name in lags} == pytest.approx(
        {name: compute_mae_at_row_lag(frame, lag) for name, lag in lags.items()}
    )
    assert report.metrics["mase"] == pytest.approx(compute_mase_at_row_lag(frame, season or 24))


def test_season_with_irregular_timestamps_raises():
    times = pd.to_datetime(np.sort(np.random.default_rng(0).integers(0, 10**16, 60)))
    with pytest.raises(
        GateError, match="season is 12, but the timestamps have no regular frequency"
    ):
        score_frame(create_noisy_series(times), season=12)


def test_naive_fallback_rows_after_long_gap_are_counted():
    report = score_frame(create_noisy_series([*range(30), *range(200, 220)]), season=4)
    assert get_baseline(report, "seasonal naive").fallback_rows == 4
    assert any("naive in 4 rows" in note for note in report.notes)


@pytest.mark.parametrize("sunday_count", [1, 7])
def test_newly_open_weekday_keeps_seasonal_baseline(sunday_count):
    days = pd.date_range("2021-01-04", periods=7 * 160)
    days = days[(days.dayofweek < 6) | (days >= days[-1 - 7 * (sunday_count - 1)])]
    sales = pd.Series(np.array([10, 20, 30, 40, 50, 300, 7.0])[days.dayofweek], days)
    report = score_frame(create_series(sales.to_numpy(), np.zeros(21), days))
    # Sales repeat weekly. A first Sunday has no calendar step, so it is excluded.
    seasonal = get_baseline(report, "seasonal naive")
    assert (seasonal.metrics["mae"], seasonal.rows) == (0, 20 if sunday_count == 1 else 21)
