"""Small least-squares fits that tolerate outliers, for the probes that look for exact relations."""

import numpy as np

from mlgate.core.arrays import FloatArray

_INLIER_QUANTILE = 0.8
_TRIMMING_ROUNDS = 2


def fit_robustly(
    design: FloatArray, target: FloatArray, earlier_residuals: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """Return the residuals, of shape (rows,), and the weight of each column of `design`.

    An intercept is added. The fit is repeated without its worst rows, since even an exact relation
    breaks at a few rows, such as those next to a gap. `earlier_residuals`, from a related fit,
    identify the first outliers.

    >>> x = np.arange(20.0)
    >>> fit_robustly(x[:, None], np.where(x == 7, 100, 2 * x))[1].round(6)
    array([2.])
    """
    centred = design - design.mean(axis=0)
    scales = np.abs(centred).max(axis=0, initial=1e-300)
    columns = np.column_stack([centred / scales, np.ones(len(target))])
    residuals = np.zeros(len(target)) if earlier_residuals is None else earlier_residuals
    for _ in range(_TRIMMING_ROUNDS + 1):
        is_inlier = np.abs(residuals) <= measure_spread(residuals)
        inliers = columns[is_inlier]
        gram_matrix = inliers.T @ inliers + 1e-11 * len(inliers) * np.eye(columns.shape[1])
        weights = np.linalg.solve(gram_matrix, inliers.T @ target[is_inlier])
        residuals = target - columns @ weights
    return residuals, weights[:-1] / scales


def measure_spread(residuals: FloatArray) -> float:
    """Return the size of `residuals` without their outliers."""
    index = int(_INLIER_QUANTILE * len(residuals))
    return float(np.partition(np.abs(residuals), index)[index])
