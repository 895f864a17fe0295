"""Comparing a model's test error with its error on training rows, which no finding affects."""

import numpy as np

from mlgate.probes.context import ProbeContext


def measure_error_growth(context: ProbeContext) -> float:
    """Return the model's test error divided by its recent training error, or NaN if unknown.

    A quiet test period would hide the growth, so it is also measured relative to that of the naive
    forecast's error. The largest of those ratios, for absolute and for squared errors, is returned.
    """
    sample = context.sample
    rows = context.recent_training_rows
    if not len(rows):
        return np.nan
    test_errors = np.abs(sample.actual - context.forecast)[context.is_test]
    naive_errors = np.nan_to_num(np.abs(sample.actual - sample.previous_actual))
    with np.errstate(divide="ignore", invalid="ignore"):
        growth = np.max(
            [
                (np.mean(test_errors**p) / np.mean(context.recent_training_errors**p)) ** (1 / p)
                for p in (1, 2)
            ]
        )
        naive_growth = naive_errors[context.is_test].mean() / naive_errors[rows].mean()
        return float(growth / np.fmin(naive_growth, 1))
