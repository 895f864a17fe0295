"""An estimate of a model's error before the test period, from a linear fit on its inputs."""

import numpy as np

from mlgate.core.arrays import FloatArray
from mlgate.diagnosis.variables import DiagnosisSample

_MAX_FITTED_FEATURES = 100
_MIN_ROWS_PER_FEATURE = 10


def estimate_training_mae(sample: DiagnosisSample) -> float:
    """Return the training MAE of a fit on the numeric inputs most correlated with the target."""
    is_training = ~sample.is_test
    actual = sample.rows.actual[is_training]
    inputs = [
        variable.values[is_training]
        for variable in sample.variables
        if variable.is_input and variable.categories is None
    ]
    inputs.sort(key=lambda values: _compute_correlation_score(values, actual), reverse=True)
    is_complete = np.ones(len(actual), bool)
    columns = []
    for values in inputs[: min(_MAX_FITTED_FEATURES, len(actual) // _MIN_ROWS_PER_FEATURE)]:
        if (is_complete & ~np.isnan(values)).mean() >= 0.5:
            is_complete &= ~np.isnan(values)
            columns.append(values)

    design = np.array(columns).reshape(-1, len(actual))[:, is_complete]  # (features, rows)
    design = design - design.mean(axis=1, keepdims=True)
    design /= np.abs(design).mean(axis=1, keepdims=True).clip(min=1e-300)
    target = actual[is_complete] - actual[is_complete].mean()
    weights = np.linalg.lstsq(design @ design.T, design @ target, rcond=1e-12)[0]
    return float(np.abs(target - weights @ design).mean())


def _compute_correlation_score(values: FloatArray, actual: FloatArray) -> float:
    """Return |x . y| / |x| for the centred `values` x and `actual` y."""
    mask = ~np.isnan(values)
    if mask.sum() < _MIN_ROWS_PER_FEATURE:
        return 0.0
    x = values[mask] - values[mask].mean()
    y = actual[mask] - actual[mask].mean()
    x /= np.abs(x).max() or 1  # This prevents overflow in `x @ x`.
    return float(abs(x @ y) / (np.sqrt(x @ x) or 1))
