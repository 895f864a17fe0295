"""Probing for predictions that depend on later rows of their batch, which serving does not have.

The model predicts consecutive test rows of a few series. Then the features of the rows after a
cutoff are withheld, by replacing them with an earlier row's. The predictions up to the cutoff must
not change. The batch keeps its shape, so that seeded noise and rounding do not change either.

A model that fails on that small batch is probed in the same way on the batches that it scored.
"""

from collections.abc import Callable, Iterator

import numpy as np

from mlgate.aggregation.withholding import Withholding
from mlgate.core.arrays import FloatArray, IntArray
from mlgate.core.forecasts import Forecast
from mlgate.core.formatting import format_count, format_number
from mlgate.core.roles import Role
from mlgate.probes.context import ProbeContext
from mlgate.probes.findings import Effect, Finding, ProbeOutcome

_GUARD_ID = "look_ahead"
_CUTOFF_QUANTILES = (0.4, 0.8)  # Quantiles of the sample's distinct times.
_RELATIVE_TOLERANCE = 1e-6
_MIN_CHANGE_TO_NOISE_RATIO = 10

type _Predict = Callable[[Withholding | None], FloatArray]
"""Returns predictions of shape (output columns, rows), or raises `_PredictionError`."""


class _PredictionError(Exception):
    """The model gave no valid predictions for a probe's batch."""


def probe_look_ahead(context: ProbeContext) -> Iterator[ProbeOutcome]:
    """Yield whether the model's predictions depend on later rows."""
    model_spec = context.model_spec
    sample = context.aggregates.look_ahead_samples.get(context.role)
    columns = set(model_spec.selection.columns_by_name.values())
    columns -= model_spec.get_columns(context.spec.policy.known_in_advance)
    names = tuple(name for name, column in model_spec.inputs.items() if column in columns)
    if not sample or not context.has_forecasts or not names or not np.ptp(sample.time):
        return
    if context.spec.horizon == "from_cutoff":
        message = "evaluation.horizon says that all features are known at the cutoff."
        yield context.record(_GUARD_ID, "claimed", message)
        return

    def predict_sample(withholding: Withholding | None) -> FloatArray:
        inputs = sample.inputs
        if withholding:
            inputs = withholding.apply(inputs, sample.series_priority, sample.time)
        outcome = context.predictor.predict(inputs)
        if not isinstance(outcome, Forecast):
            raise _PredictionError
        return outcome.values

    def predict_all_rows(withholding: Withholding | None) -> FloatArray:
        aggregates = context.score_withheld(context.role, withholding)
        rows = aggregates.get_sample(context.role)
        if not rows or context.role in aggregates.problems:
            raise _PredictionError
        return rows.get_forecast(context.role)[None, context.is_test]

    attempts = [
        (predict_sample, sample.time),
        (predict_all_rows, context.sample.time[context.is_test]),
    ]
    for predict, time in attempts:
        try:
            yield _test_dependence(context, predict, time, names)
            return
        except _PredictionError:
            continue
    evidence = (
        f"{model_spec.display_name} fails when the features of later rows are replaced, so its "
        "predictions may depend on them."
    )
    remedy = "Make it predict any batch of valid rows."
    yield Finding(_GUARD_ID, context.role, Effect.BETTER, evidence, remedy, is_confirmed=False)


def _test_dependence(
    context: ProbeContext, predict: _Predict, time: IntArray, names: tuple[str, ...]
) -> ProbeOutcome:
    """Withhold the inputs `names` after two cutoffs. `time` holds the times of the rows."""
    original = predict(None)
    times = np.unique(time)
    cutoffs = times[[int(quantile * (len(times) - 1)) for quantile in _CUTOFF_QUANTILES]]
    for attempt, cutoff in enumerate(cutoffs.tolist()):
        withholding = Withholding(names, cutoff, prefer_latest=attempt > 0)
        perturbed = predict(withholding)
        change = np.abs(perturbed - original)
        is_changed = (time <= cutoff) & (change > _RELATIVE_TOLERANCE * np.abs(original).max())
        if is_changed.any():
            # A stochastic model's predictions also differ between calls with the same inputs.
            noise = np.maximum(abs(predict(None) - original), abs(predict(withholding) - perturbed))
            is_changed &= change > _MIN_CHANGE_TO_NOISE_RATIO * noise.max(axis=1, keepdims=True)
        if is_changed.any():
            [cutoff_text] = context.spec.split.calendar.format_times(cutoff)
            predictions = format_count(int((time <= cutoff).sum()), "prediction")
            evidence = (
                f"{is_changed.any(axis=0).sum():,} of {predictions} changed, by up to "
                f"{format_number(change[is_changed].max())}, when the rows after {cutoff_text} "
                "were withheld."
            )
            remedy = (
                "Predict each row without later ones or, if every feature is known at the cutoff, "
                "set evaluation.horizon to from_cutoff."
            )
            effect = Effect.BETTER if context.role is Role.CHAMPION else Effect.DEFECT
            return Finding(_GUARD_ID, context.role, effect, evidence, remedy)
    return context.record(_GUARD_ID, "tested", "No prediction depends on later rows.")
