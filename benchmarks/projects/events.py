"""Simulated ordinary events. Each changes a `History` in place, and must not change a verdict."""

import numpy as np
import pandas as pd


def _select_series(rng, history):
    """Return the indices of a few series, but not of all."""
    series_count = history.actuals.shape[1]
    return rng.choice(series_count, rng.integers(1, series_count // 4 + 2), replace=False)


def _select_holiday(rng, history):
    """Return a range of steps near the start of the test period: one to three days, or steps."""
    length = 24 * rng.integers(1, 4) if history.season == 24 else rng.integers(1, 3)
    start = history.test_index + rng.integers(-history.test_steps // 2, history.test_steps // 2)
    return slice(start, start + min(length, history.test_steps // 3))


def _draw_spells(rng, history, fraction, series_count):
    """Return a mask, of shape (times, series_count), of spells that cover about `fraction`."""
    length = 24 if history.season == 24 else 1
    is_active = rng.random((len(history.actuals) // length + 1, series_count)) < fraction
    return is_active.repeat(length, axis=0)[: len(history.actuals)]


def open_series(rng, history):
    for series in _select_series(rng, history):
        start = history.test_index + rng.integers(-history.test_steps // 2, history.test_steps - 1)
        history.actuals.iloc[:start, series] = np.nan


def close_series(rng, history):
    for series in _select_series(rng, history):
        history.actuals.iloc[-rng.integers(1, 2 * history.test_steps) :, series] = np.nan


def close_for_holiday_without_rows(rng, history):
    history.actuals.iloc[_select_holiday(rng, history)] = np.nan


def close_for_holiday_with_zeros(rng, history):
    history.actuals.iloc[_select_holiday(rng, history)] *= 0


def stop_promotions(rng, history, default=0.0):
    is_promoted = _draw_spells(rng, history, rng.uniform(0.05, 0.3), history.actuals.shape[1])
    is_promoted[history.test_index - rng.integers(history.test_steps) :] = False
    history.actuals *= np.where(is_promoted, rng.uniform(1.2, 1.8), 1)
    history.features["promotions__discount"] = history.broadcast(np.where(is_promoted, 1, default))


def quieten_sparse_view(rng, history):
    """Stop the promotions of a view that has rows only while there is one."""
    stop_promotions(rng, history, default=np.nan)


def stop_rain(rng, history):
    is_raining = _draw_spells(rng, history, rng.uniform(0.15, 0.5), 1)
    is_raining[history.test_index :] = False
    rain = is_raining * rng.gamma(2, 2, is_raining.shape).round(1)
    history.actuals *= np.exp(-0.05 * rain)
    history.features["rain__millimetres"] = history.broadcast(rain)


def delay_labels(rng, history):
    history.is_unlabelled = history.broadcast(False)
    history.is_unlabelled.iloc[-max(int(history.test_steps * rng.uniform(0.05, 0.3)), 1) :] = True


def withdraw_labels(rng, history):
    is_withdrawn = rng.random(history.actuals.shape) < rng.uniform(0.002, 0.02)
    if rng.random() < 0.5:
        history.actuals = history.actuals.mask(is_withdrawn)
    else:
        history.is_unlabelled = history.broadcast(is_withdrawn)


def cross_daylight_saving(rng, history):
    """Move the times to New York, with a transition in the test period."""
    transition = pd.Timestamp(rng.choice(["2023-11-05 06:00Z", "2024-03-10 07:00Z"]).item())
    hours = np.arange(len(history.actuals)) - history.test_index - rng.integers(history.test_steps)
    times = (transition + pd.to_timedelta(hours, "h")).tz_convert("America/New_York")
    for frame in (history.actuals, *history.features.values(), history.is_unlabelled):
        if frame is not None:
            frame.index = times


def add_static_view(rng, history):
    sizes = history.actuals.iloc[: history.test_index].mean().fillna(0).round(1)
    history.features["profile__size"] = history.broadcast(sizes.to_numpy())


def add_slow_view(rng, history):
    """Add an index that is published every few steps or days."""
    period = 24 * rng.choice([1, 7, 14]) if history.season == 24 else rng.choice([3, 4, 12])
    values = 100 + rng.normal(size=len(history.actuals) // period + 1).cumsum()
    values = values.repeat(period)[: len(history.actuals), None]
    history.features["economy__index"] = history.broadcast(values)


def freeze_prices(rng, history):
    """Add prices that change now and then, and for the last time before the test period."""
    is_changed = rng.random(history.actuals.shape) < rng.uniform(1, 6) / history.test_index
    is_changed[history.test_index :] = False
    prices = np.exp((is_changed * rng.normal(0, 0.05, is_changed.shape)).cumsum(axis=0))
    history.actuals /= prices
    history.features["prices__price"] = history.broadcast((10 * prices).round(2))


def add_bookings(rng, history):
    """Add a strong predictor that really is known in advance."""
    noise = history.draw_noise(rng, rng.uniform(0.4, 1.2))
    history.features["bookings__count"] = (history.actuals + noise).fillna(0)


def add_unreliable_sensor(rng, history):
    values = rng.normal(size=history.actuals.shape)
    is_null = _draw_spells(rng, history, rng.uniform(0.01, 0.1), history.actuals.shape[1])
    history.features["sensor__reading"] = history.broadcast(np.where(is_null, np.nan, values))


def shift_level(rng, history):
    start = history.test_index + rng.integers(-history.test_steps, history.test_steps // 2)
    history.actuals.iloc[start:] *= rng.uniform(0.7, 1.4)


def bulk_load_history(rng, history):
    """Write all rows of the lags up to some time in one load, and later ones on time."""
    times = history.actuals.index.as_unit("ns").asi8
    load_time = times[history.test_index + rng.integers(history.test_steps)] + 10**9
    load_times = load_time + rng.integers(600 * 10**9, size=history.actuals.shape)
    created_times = np.where(times[:, None] < load_time, load_times, times[:, None] + 60 * 10**9)
    history.created_times["lags"] = history.broadcast(created_times)


def train_on_recent_rows(rng, history):
    history.trainer = "recent rows"


def train_with_weights(rng, history):
    history.trainer = "weighted rows"


def train_on_longer_history(rng, history):
    history.hidden_steps = int(history.test_index * rng.uniform(0.2, 0.5))


def _is_series(history):
    return not history.is_table


def _is_panel(history):
    return history.actuals.shape[1] > 1


def _is_any(history):
    return True


# Each has the condition under which it can happen. They are applied in this order.
EVENTS = {
    "Series open": (open_series, _is_panel),
    "Series close": (close_series, _is_panel),
    "A holiday, as absent rows": (close_for_holiday_without_rows, _is_series),
    "A holiday, as zeros": (close_for_holiday_with_zeros, _is_series),
    "Promotions stop": (stop_promotions, _is_series),
    "A sparse view is quiet": (quieten_sparse_view, _is_any),
    "A dry period": (stop_rain, _is_series),
    "Prices stop changing": (freeze_prices, _is_series),
    "A level shift": (shift_level, _is_any),
    "Labels are withdrawn": (withdraw_labels, _is_any),
    "Labels come late": (delay_labels, _is_any),
    "A static view": (add_static_view, _is_panel),
    "A slow view": (add_slow_view, _is_series),
    "A strong known predictor": (add_bookings, _is_any),
    "An unreliable sensor": (add_unreliable_sensor, _is_any),
    "Daylight saving": (cross_daylight_saving, lambda history: history.season == 24),
    "Bulk-loaded history": (bulk_load_history, _is_series),
    "Trained on recent rows": (train_on_recent_rows, _is_any),
    "Trained with weights": (train_with_weights, _is_any),
    "Trained on a longer history": (train_on_longer_history, _is_any),
}
