"""The confidence interval of the champion comparison, on simulated losses."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from mlgate.aggregation.confidence_interval import compute_change_interval
from mlgate.core.roles import Role
from tests.support.arrays import compare_forecasts

MARGIN = 0.02
TIMESTAMP_COUNT = 500
TRIAL_COUNT = 2000


def compute_upper_bound(candidate, champion, power):
    change = (candidate.sum() / champion.sum()) ** power - 1
    return compute_change_interval(change, candidate, champion, power, 0.95)[1]


def simulate_pass_rate(true_change, autocorrelation, power=1.0):
    """Return the pass rate when each error is a shared plus an independent AR(1) process."""
    random = np.random.default_rng(0)
    noise = random.normal(size=(3, TRIAL_COUNT, TIMESTAMP_COUNT + 100))
    shared, candidate, champion = lfilter([1], [1, -autocorrelation], noise)[..., 100:]
    errors = np.abs([(shared + candidate) * (1 + true_change), shared + champion])
    losses = errors ** (1 / power)
    return np.mean(
        [
            compute_upper_bound(candidate_loss, champion_loss, power) <= MARGIN
            for candidate_loss, champion_loss in zip(*losses, strict=True)
        ]
    )


@pytest.mark.parametrize("power", [1.0, 0.5], ids=["mae", "rmse"])
@pytest.mark.parametrize("autocorrelation", [0, 0.5, 0.8])
def test_false_pass_rate_at_margin_is_at_most_8_percent(autocorrelation, power):
    assert 0.02 < simulate_pass_rate(MARGIN, autocorrelation, power) <= 0.08


def test_false_pass_rate_is_bounded_for_autocorrelated_loss_differences():
    random = np.random.default_rng(1)
    differences = lfilter([1], [1, -0.8], random.normal(size=(TRIAL_COUNT, TIMESTAMP_COUNT + 100)))[
        :, 100:
    ]
    champion = np.full(TIMESTAMP_COUNT, 20.0)
    bounds = [
        compute_upper_bound(champion * (1 + MARGIN) + difference, champion, 1)
        for difference in differences
    ]
    assert 0.02 < np.mean(np.array(bounds) <= MARGIN) <= 0.08


def test_clearly_better_model_passes():
    assert simulate_pass_rate(-0.3, 0.8) > 0.99


@given(st.integers(0, 10**6), st.floats(0.01, 100), st.floats(0, 1))
def test_interval_contains_the_change_for_every_metric(seed, factor, noise):
    error, extra_error, actual = np.random.default_rng(seed).normal(size=(3, 3, 40))
    actual += 20
    settings = {"quantile": 0.9, "cost": {"over": 1, "under": 3}}
    settings["losses"] = {"profit": lambda actual, forecast: -np.minimum(actual, forecast)}
    table = compare_forecasts(
        actual, actual + error * factor + extra_error * noise, actual + error, **settings
    ).metric_table
    comparison = table.compare_with(Role.CHAMPION)
    for name in (
        name for name, metric in table.metrics.items() if metric.loss and metric.is_available
    ):
        lower, upper = comparison.compute_interval(name, 0.95)
        assert lower <= comparison.compute_change(name) <= upper, name


def test_rmsse_interval_equals_rmse_interval_for_one_series():
    actual, error, extra_error = np.random.default_rng(0).normal(size=(3, 1, 200))
    table = compare_forecasts(
        actual, actual + 1.09 * error + extra_error / 10, actual + error
    ).metric_table
    scaled, unscaled = (
        table.compare_with(Role.CHAMPION).compute_interval(name, 0.95) for name in ("rmsse", "rmse")
    )
    assert np.ravel(scaled) == pytest.approx(np.ravel(unscaled))
    assert scaled[0] > 0.05
