"""Summaries of the residuals, each with a description. They do not affect the verdict."""

import numpy as np

from mlgate.aggregation.batch_aggregates import ErrorDetails
from mlgate.aggregation.metric_table import MetricTable
from mlgate.aggregation.residual_statistics import (
    MIN_AUTOCORRELATION_ROWS,
    SIGNIFICANCE_LEVEL,
    AutocorrelationSums,
)
from mlgate.core.arrays import FloatArray
from mlgate.core.formatting import format_count, format_number, format_percent
from mlgate.core.schemas.scores import Autocorrelation, Histogram, LjungBox, Residuals

_HISTOGRAM_BIN_COUNT = 41
_NORMAL_RMSE_MAE_RATIO = 1.2533  # sqrt(pi / 2), for normally distributed errors.


def summarize_residuals(details: ErrorDetails, table: MetricTable) -> Residuals:
    """Return all residual summaries. `table` has a single slice, which contains all rows."""
    [mae] = table["mae"]
    [rmse] = table["rmse"]
    [bias] = table["bias"]
    ratio = rmse / mae if mae else None
    bucket_sums = table.aggregates.candidate.drop_weightless_cells().values
    return Residuals(
        rmse_mae_ratio=ratio,
        large_misses=describe_error_tails(ratio),
        over_time=describe_error_trend(bucket_sums["absolute_error"], bucket_sums["weight"]),
        histogram=build_histogram(*details.distribution.get_sorted_counts(), bias, mae),
        autocorrelation=summarize_autocorrelation(details.autocorrelation),
        ljung_box=summarize_ljung_box(details.autocorrelation),
    )


def describe_error_tails(ratio: float | None) -> str:
    """Describe the tails of the errors from `ratio`, RMSE / MAE, which is None if MAE is 0."""
    if ratio is None:
        return "Every forecast is exact."
    if ratio > 2:
        conclusion = "a few large errors dominate"
    elif ratio > 1.15 * _NORMAL_RMSE_MAE_RATIO:
        conclusion = "some errors are much larger than the rest"
    else:
        conclusion = "no outliers dominate"
    return f"RMSE is {ratio:.2f} times MAE (normal errors give 1.25): {conclusion}."


def describe_error_trend(absolute_errors: FloatArray, weights: FloatArray) -> str:
    """Compare the MAE of the two halves of the test period.

    `absolute_errors` and `weights` are sums for each time bucket, of shape (buckets,).
    """
    if len(weights) < 2:
        return "The test period has one timestamp, so it shows no trend."
    midpoint = len(weights) // 2
    first_mae = absolute_errors[:midpoint].sum() / weights[:midpoint].sum()
    second_mae = absolute_errors[midpoint:].sum() / weights[midpoint:].sum()
    if second_mae > 1.25 * first_mae:
        conclusion = "errors increase"
    elif first_mae > 1.25 * second_mae:
        conclusion = "errors decrease"
    else:
        conclusion = "errors are stable"
    return (
        f"MAE is {format_number(first_mae)} in the first half "
        f"and {format_number(second_mae)} in the second: {conclusion}."
    )


def build_histogram(values: FloatArray, counts: FloatArray, bias: float, mae: float) -> Histogram:
    """Return a histogram of the central 99% of the errors.

    `values` are the distinct errors in ascending order, and `counts` are their frequencies.
    """
    lower, upper = values[np.searchsorted(counts.cumsum() / counts.sum(), [0.005, 0.995])]
    half_range = max(abs(lower), abs(upper)) or 1.0
    edges = np.linspace(-half_range, half_range, _HISTOGRAM_BIN_COUNT + 1)
    if np.array_equal(values, values.round()):
        # With an integer width, every bin covers the same number of integer errors.
        bin_width = np.ceil(2 * half_range / _HISTOGRAM_BIN_COUNT)
        edges = (np.arange(_HISTOGRAM_BIN_COUNT + 1) - _HISTOGRAM_BIN_COUNT / 2) * bin_width
    bin_counts = np.histogram(values, edges, weights=counts)[0]
    if abs(bias) <= 0.1 * mae:
        conclusion = "have little bias"
    else:
        conclusion = "are biased low" if bias > 0 else "are biased high"
    too_low_percentage = format_percent(counts[values > 0].sum() / counts.sum(), 2)
    return Histogram(
        edges=edges.tolist(),
        counts=bin_counts.astype(int).tolist(),
        outside=int(counts.sum() - bin_counts.sum()),
        meaning=(
            f"Forecasts {conclusion}: the mean error is {format_number(bias)}, "
            f"and {too_low_percentage} are too low."
        ),
    )


def summarize_autocorrelation(sums: AutocorrelationSums) -> Autocorrelation | None:
    """Return the mean autocorrelation of the series at each lag, or None if none was tested."""
    if not sums.series_count:
        return None
    is_tested = sums.series_counts_by_lag > 0
    correlations = sums.correlation[is_tested] / sums.series_counts_by_lag[is_tested]
    confidence_band = 1.96 / np.sqrt(sums.row_count / sums.series_count)
    peak_index = int(np.abs(correlations).argmax())
    if abs(correlations[peak_index]) > confidence_band:
        description = (
            f"Errors {format_count(peak_index + 1, 'step')} apart are correlated "
            f"({correlations[peak_index]:.2f}): the model may be leaving a pattern unused."
        )
    else:
        description = "Every lag is within the band: in a typical series, errors are uncorrelated."
    return Autocorrelation(values=correlations.tolist(), band=confidence_band, meaning=description)


def summarize_ljung_box(sums: AutocorrelationSums) -> LjungBox:
    """Return the Ljung-Box test of a single series, or the rejection count of several."""
    is_single_series = sums.series_count == 1
    lag_count = int((sums.series_counts_by_lag > 0).sum())
    if not sums.series_count:
        description = (
            f"Ljung-Box needs a regular series of {MIN_AUTOCORRELATION_ROWS} or more errors "
            "that vary."
        )
    elif is_single_series:
        conclusion = (
            "are autocorrelated" if sums.rejected_count else "are consistent with white noise"
        )
        description = (
            f"Ljung-Box gives {format_number(sums.statistic)} on {format_count(lag_count, 'lag')} "
            f"(p = {format_number(sums.p_value, 3)}): the errors {conclusion}."
        )
    else:
        description = (
            f"Ljung-Box finds autocorrelation in the errors of {sums.rejected_count:,} of "
            f"{sums.series_count:,} series; {format_percent(SIGNIFICANCE_LEVEL)} is expected by "
            "chance."
        )
    return LjungBox(
        series=sums.series_count,
        rejected=sums.rejected_count,
        lags=lag_count,
        statistic=sums.statistic if is_single_series else None,
        p_value=sums.p_value if is_single_series else None,
        meaning=description,
    )
