"""Settling whether a model saw the test rows, by fitting clones of it with and without them.

The model saw them if it is better than the clone that did not, and resembles the clone that did.
The clones are fitted on the row sample, at most `MAX_REFIT_SECONDS` in all.
"""

import time
from functools import partial
from typing import NamedTuple

import numpy as np

from mlgate.core.arrays import BoolArray, FloatArray
from mlgate.core.errors import GateError
from mlgate.probes.context import ProbeContext

MAX_REFIT_SECONDS = 60

_METRIC_EXPONENTS = {"MAE": 1, "RMSE": 2}
_NEGLIGIBLE_GAIN = 1.03
_MIN_ATTAINABLE_GAIN = 1.07  # Below this, the clones of a flexible model differ by chance.
_MIN_EARLY_ROWS = 30
_RECENT_QUANTILES = (0.5, 0.75)
_ROUNDING_TOLERANCE = 1e-12


class _Resemblance(NamedTuple):
    """Two measures of how far a model resembles the clone that saw the test rows."""

    distance_ratio: float
    """Its squared distance from that clone's predictions, over that from any honest clones'."""
    attained_fraction: float
    """Its gain from the test rows, as a fraction of that clone's."""

    def reaches(self, threshold: _Resemblance) -> bool:
        is_close = self.distance_ratio <= threshold.distance_ratio
        return is_close or self.attained_fraction >= threshold.attained_fraction


_CERTAIN = _Resemblance(0.1, 0.7)
_PROBABLE = _Resemblance(0.5, 0.55)  # This counts only if the gain can change the verdict.


class RefitError(Exception):
    """The model cannot be refitted. The message completes a sentence."""


class ErrorPair(NamedTuple):
    """The test errors of a model, and of a reference that did not see the test rows."""

    metric: str
    error: float
    reference_error: float


def compare_with_refits(
    context: ProbeContext, min_gain: float, sampled_fraction: float
) -> ErrorPair | None:
    """Return the errors if the model certainly saw the test rows, and otherwise None.

    If it is `min_gain` times as accurate as the clone that did not, probable evidence is enough.
    `sampled_fraction` is the fraction of the training rows that the sample has.
    """
    fit_clone = partial(_fit_clone, context, deadline=time.monotonic() + MAX_REFIT_SECONDS)
    is_training = context.is_training
    actual = context.sample.actual[context.is_test]
    forecast = context.forecast[context.is_test]
    honest = fit_clone(is_training)
    errors = _measure_errors(actual, forecast)
    honest_errors = _measure_errors(actual, honest)
    min_reportable_gain = min(min_gain, _NEGLIGIBLE_GAIN) + 1e-9
    allowance = 1.0
    if sampled_fraction < 0.9 and (honest_errors > errors * min_reportable_gain).any():
        # The model had more rows than the clone. Each doubling gains at most what the last did.
        quarter = fit_clone(is_training & (np.cumsum(is_training) % 4 == 0))
        gain_per_doubling = np.sqrt(_measure_errors(actual, quarter) / honest_errors).max(initial=1)
        allowance = gain_per_doubling ** -np.log2(sampled_fraction)
    gains = honest_errors / allowance / errors
    if gains.max() < min_reportable_gain:
        return None

    contaminated = fit_clone(is_training | context.is_test)
    # A trainer who favours recent rows also adapts to a change that continues in the test period.
    times = context.sample.time
    recent = [
        fit_clone(is_training & (times >= start))
        for start in np.quantile(times[is_training], _RECENT_QUANTILES, method="lower")
    ]
    predictions = np.array([actual, forecast, contaminated, honest, *recent])
    # A model may have seen only the start of the test period.
    is_early = context.is_early_test[context.is_test]
    subsets = [predictions, predictions[:, is_early]][: 1 + (is_early.sum() >= _MIN_EARLY_ROWS)]
    threshold = _PROBABLE if gains.max() >= min_gain else _CERTAIN
    if not any(_measure_resemblance(subset, allowance).reaches(threshold) for subset in subsets):
        return None
    index = 0 if gains[0] >= min_reportable_gain else 1
    return ErrorPair(list(_METRIC_EXPONENTS)[index], errors[index], honest_errors[index])


def _measure_errors(actual: FloatArray, predictions: FloatArray) -> FloatArray:
    """Return the value of each of `_METRIC_EXPONENTS`, which is never zero."""
    errors = np.abs(actual - predictions)
    values = np.array([np.mean(errors**p) ** (1 / p) for p in _METRIC_EXPONENTS.values()])
    return values + _ROUNDING_TOLERANCE * (np.abs(actual).mean() or 1)


def _measure_resemblance(predictions: FloatArray, allowance: float) -> _Resemblance:
    """Compare the rows of `predictions`, of shape (6, test rows).

    They are the actuals, the model's predictions, and those of the clones that were fitted on all
    rows, on the training rows, and on their latest half and quarter.
    """
    actual, forecast, contaminated, honest, *recent = predictions
    mae, contaminated_mae, *honest_maes = np.abs(predictions[1:] - actual).mean(axis=1)
    attained_fraction = 0.0
    if honest_maes[0] > _MIN_ATTAINABLE_GAIN * contaminated_mae:
        gain = min(honest_maes) / allowance - mae
        attained_fraction = gain / (honest_maes[0] - contaminated_mae)
    # Any window or weighting of the training rows is close to a combination of the honest clones.
    directions = (recent - honest).T
    weights = np.linalg.lstsq(directions, forecast - honest)[0]
    honest_distance = np.sum((forecast - honest - directions @ weights) ** 2)
    distance = np.sum((forecast - contaminated) ** 2)
    return _Resemblance(
        distance / honest_distance if honest_distance else np.inf, attained_fraction
    )


def _fit_clone(context: ProbeContext, mask: BoolArray, deadline: float) -> FloatArray:
    """Return the test predictions of a clone that is fitted on the sampled rows in `mask`."""
    rows = np.flatnonzero(mask)
    rows = rows[np.argsort(context.sample.time[rows], kind="stable")]
    try:
        return context.predictor.predict_with_clone(
            context.inputs.take(np.r_[rows, np.flatnonzero(context.is_test)]),
            context.sample.actual[rows],
            deadline - time.monotonic(),
        )
    except GateError as error:
        raise RefitError(str(error)) from None
