"""The sequential test of a champion against its predecessor."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.monitoring import HISTORY_DAYS, find_first_alarm, simulate_streams
from mlgate.aggregation.sequential_test import compute_sequential_bound

LOSS_PAIRS = st.lists(st.tuples(*[st.integers(-5, 1000).map(float)] * 2), min_size=3, max_size=40)


def find_alarm_days(streams, max_regression):
    pairs = zip(streams.losses, streams.reference_losses, strict=True)
    return np.array(
        [
            find_first_alarm(*(part[HISTORY_DAYS:] for part in pair), max_regression)
            for pair in pairs
        ]
    )


def test_bound_of_a_constant_ratio_has_the_documented_width():
    # The third look spends 5% * 30 / (33 * 32), and only the prior residual gives a variance.
    margin = stats.t(2).isf(0.05 * 30 / (33 * 32)) * np.sqrt(0.1**2 / 2 / 3) / (1 - 0.5)
    ratio = (9 - 1) / 5 - margin
    bound = compute_sequential_bound(np.full(3, 9.0), np.ones(3), 0.5)
    assert (bound.change, bound.lower) == pytest.approx((2, ((2 + ratio) / (2 - ratio)) ** 0.5 - 1))


def test_daily_looks_at_equal_models_seldom_raise_an_alarm():
    streams = simulate_streams(np.random.default_rng(0), 40, autocorrelation=0.5)
    assert np.isfinite(find_alarm_days(streams, 0)).mean() <= 0.05


@pytest.mark.parametrize("first_day", [1, 45])
def test_regression_is_caught_within_21_days(first_day):
    streams = simulate_streams(np.random.default_rng(0), 15, 0.5).add_regression(first_day)
    assert 1 <= np.median(find_alarm_days(streams, 0.05)) - first_day + 1 <= 21


def test_regression_that_has_ended_is_not_reported():
    losses = np.r_[np.full(40, 3.0), np.ones(7)]
    assert compute_sequential_bound(losses[:40], np.ones(40)).lower > 1
    assert compute_sequential_bound(losses, np.ones(47)).lower <= 0


@given(LOSS_PAIRS, st.sampled_from([2.0**-40, 2.0**40]))
def test_bound_is_at_most_the_change_and_has_no_unit(pairs, scale):
    losses, reference_losses = np.array(pairs).T
    bound = compute_sequential_bound(losses, reference_losses)
    assert bound.lower <= bound.change
    assert compute_sequential_bound(scale * losses, scale * reference_losses) == bound
