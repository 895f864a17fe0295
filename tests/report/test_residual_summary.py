"""The text that summarizes residuals, computed from arrays."""

import numpy as np
import pytest
from scipy.signal import lfilter

from mlgate.aggregation.residual_statistics import AutocorrelationSums
from mlgate.report import residual_summary as residuals

NOISE = np.random.default_rng(3).normal(size=400)


@pytest.mark.parametrize(
    ("ratio", "message"),
    [(None, "exact"), (1.25, "no outliers"), (1.6, "some errors"), (3, "a few large errors")],
)
def test_large_error_summary_depends_on_rmse_to_mae_ratio(ratio, message):
    assert message in residuals.describe_error_tails(ratio)


@pytest.mark.parametrize(
    ("errors", "message"),
    [
        ([20, 20, 44, 44], "2 in the first half and 2.2 in the second: errors are stable"),
        ([10, 10, 80, 80], "errors increase"),
        ([40, 40, 20, 20], "errors decrease"),
    ],
)
def test_errors_over_time_are_weighted_by_row_count(errors, message):
    assert message in residuals.describe_error_trend(np.array(errors), np.array([10, 10, 20, 20]))


@pytest.mark.parametrize(
    ("counts", "bias", "message"),
    [
        ([1, 3], 0.5, "are biased low: the mean error is 0.5, and 75% are too low"),
        ([3, 1], -0.5, "are biased high"),
        ([2, 2], 0, "have little bias"),
    ],
)
def test_histogram_summary_reports_bias_direction(counts, bias, message):
    histogram = residuals.build_histogram(
        np.array([-1.0, 1.0]), np.array(counts, float), bias, mae=1
    )
    assert (message in histogram.meaning, sum(histogram.counts)) == (True, 4)


def collect_sums(errors, series_count=1):
    steps = np.tile(np.arange(len(errors) // series_count), series_count)
    return AutocorrelationSums.collect(
        np.repeat(range(series_count), len(errors) // series_count), steps, errors, 1
    )


def test_autocorrelation_summary_names_the_lag():
    sums = collect_sums(lfilter([1], [1, 0, 0, -0.8], NOISE))
    assert residuals.summarize_autocorrelation(sums).meaning.startswith(
        "Errors 3 steps apart are correlated"
    )
    assert residuals.summarize_ljung_box(sums).meaning.endswith("the errors are autocorrelated.")


def test_white_noise_is_reported_as_uncorrelated():
    assert residuals.summarize_ljung_box(collect_sums(NOISE)).meaning.endswith(
        "are consistent with white noise."
    )
    assert (
        "Every lag is within" in residuals.summarize_autocorrelation(collect_sums(NOISE, 8)).meaning
    )


def test_short_series_skip_autocorrelation_tests():
    sums = collect_sums(NOISE, 100)
    assert residuals.summarize_autocorrelation(sums) is None
    assert "needs a regular series of 10" in residuals.summarize_ljung_box(sums).meaning
