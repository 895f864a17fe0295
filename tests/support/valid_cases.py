"""Simulated valid cases that resemble faults, which the guards must pass.

Each function takes a random generator. It returns a frame, a predict function and, optionally,
keyword arguments for `evaluate_frame`.
"""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

from benchmarks.datasets import add_lags, build_tabular_frame
from benchmarks.frame_gate import get_feature_names, get_training_mask

_FORMULAS = (
    lambda x: 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3],
    lambda x: 100 * x[:, 0] * x[:, 1],
    lambda x: np.exp(3 * x[:, 0]) / (0.5 + x[:, 1]),
    lambda x: 3 * x[:, 0] - x[:, 1],
    lambda x: 10.0 * (x[:, 0] > 0.5) + np.abs(x[:, 1] - 0.3),
)


def _build_hourly_frame(values):
    """Return a frame with the feature `lag_1`, from `values` of shape (hours, series)."""
    times = pd.date_range("2024-01-01", periods=len(values), freq="h")
    return add_lags(pd.DataFrame(values, times), (1,))


def _simulate_random_walks(rng):
    shape = (rng.integers(60, 600), rng.integers(1, 8))
    return _build_hourly_frame(100 + rng.normal(size=shape).cumsum(axis=0))


def _predict_naive(rows):
    return rows["lag_1"]


def simulate_sparse_feature(rng):
    """Simulate a feature that is null in 10% to 97% of the rows."""
    frame = _simulate_random_walks(rng)
    is_null = rng.random(len(frame)) < rng.uniform(0.1, 0.97)
    return frame.assign(promotion=np.where(is_null, np.nan, 1.0)), _predict_naive


def simulate_weekend_nulls(rng):
    """Simulate a feature that is null at weekends, with a test period of at most a week."""
    frame = _build_hourly_frame(rng.normal(size=(24 * rng.integers(30, 60), 3)))
    frame["traffic"] = frame["lag_1"].where(frame["t"].dt.dayofweek < 5)
    return frame, _predict_naive, {"test_size": f"{rng.integers(1, 8)}d"}


def simulate_static_view(rng):
    """Simulate a single feature that is constant within each series."""
    frame = _simulate_random_walks(rng).drop(columns="lag_1")
    return frame.assign(size=frame["id"] * 1.0), lambda rows: rows["size"] + 100


def simulate_weekly_view(rng):
    """Simulate a feature that is updated once a week."""
    frame = _simulate_random_walks(rng)
    weeks = frame["t"].dt.isocalendar().week
    frame["lag_1"] = frame.groupby(["id", weeks])["lag_1"].transform("first")
    return frame, _predict_naive


def simulate_random_model(rng):
    """Simulate a model whose predictions differ between calls."""
    return _simulate_random_walks(rng), lambda rows: rng.poisson(rows["lag_1"].clip(lower=1))


def simulate_seeded_random_model(rng):
    """Simulate a model whose noise depends on the index of the row in the call."""

    def predict(rows):
        return rows["lag_1"] + np.random.default_rng(0).normal(size=len(rows))

    return _simulate_random_walks(rng), predict


def simulate_exact_formula(rng, noise_scale=0.0):
    """Simulate a model that is the formula from which the target was generated."""
    inputs = rng.random((rng.integers(100, 3000), 4))
    formula = _FORMULAS[rng.integers(len(_FORMULAS))]
    target = formula(inputs) + noise_scale * rng.normal(size=len(inputs))
    frame = build_tabular_frame(inputs, target, rng)
    # Without noise, only the user can tell such features from a leak.
    known_features = [] if noise_scale else get_feature_names(frame)
    return frame, lambda rows: formula(rows.to_numpy()), {"known_in_advance": known_features}


def simulate_true_formula_with_noise(rng):
    """Simulate the generating formula as the model of a noisy target."""
    return simulate_exact_formula(rng, noise_scale=0.3)


def simulate_forest_on_noise_free_data(rng):
    """Simulate a random forest that is fitted to the training rows of a noise-free target."""
    frame, _, options = simulate_exact_formula(rng)
    training_rows = frame[get_training_mask(frame)]
    forest = RandomForestRegressor(30, random_state=0)
    forest.fit(training_rows[get_feature_names(frame)], training_rows["y"])
    return frame, forest.predict, options


def simulate_model_of_time_alone(rng):
    """Simulate a model whose only input is the timestamp."""

    def compute_signal(times):
        hours = (times.dt.tz_localize(None) - pd.Timestamp("2024-01-01")) / pd.Timedelta(hours=1)
        return hours**1.5 / 500 + 5 * np.sin(hours / 9)

    frame = _simulate_random_walks(rng)
    frame["y"] = compute_signal(frame["t"]) + rng.normal(0, 0.3, len(frame))
    return frame, lambda rows: compute_signal(rows["t"]), {"inputs": ["t"]}


def simulate_intermittent_target(rng):
    """Simulate counts that are mostly zero."""
    shape = (rng.integers(60, 600), rng.integers(1, 4))
    return _build_hourly_frame(rng.poisson(rng.uniform(0.01, 0.3), shape)), _predict_naive


def simulate_slow_moving_target(rng):
    """Simulate a target that changes in at most about 5% of the steps."""
    shape = (rng.integers(200, 2000), rng.integers(1, 4))
    is_increment = rng.random(shape) < rng.uniform(0.002, 0.05)
    return _build_hourly_frame(50 + is_increment.cumsum(axis=0)), _predict_naive


def simulate_short_series(rng):
    """Simulate series of fewer than 40 steps."""
    shape = (rng.integers(8, 40), rng.integers(1, 30))
    return _build_hourly_frame(rng.poisson(4, shape)), _predict_naive


CASES = (
    simulate_sparse_feature,
    simulate_weekend_nulls,
    simulate_static_view,
    simulate_weekly_view,
    simulate_random_model,
    simulate_seeded_random_model,
    simulate_exact_formula,
    simulate_true_formula_with_noise,
    simulate_forest_on_noise_free_data,
    simulate_model_of_time_alone,
    simulate_intermittent_target,
    simulate_slow_moving_target,
    simulate_short_series,
)
