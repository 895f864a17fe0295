"""Probing whether a model was trained on its test rows, whatever its `train_end` tag says.

1. A screen compares its errors with those of a linear fit. It clears a model that is clearly worse
   on test rows than on training rows, and one whose possible gain could not change the verdict.
2. If the model is still in doubt and can be cloned, `refits` settles it.
3. Otherwise `spikes` examines its predictions.
"""

from collections.abc import Iterator

import numpy as np

from mlgate.core.arrays import BoolArray, FloatArray, IntArray
from mlgate.core.formatting import format_number, format_percent
from mlgate.probes.context import ProbeContext
from mlgate.probes.findings import Effect, Finding, ProbeOutcome
from mlgate.probes.reference_models import ReferenceModels
from mlgate.probes.refits import RefitError, compare_with_refits
from mlgate.probes.spikes import compare_with_references

_GUARD_ID = "memorisation"
_MIN_TRAINING_ROWS = 20
_MIN_TEST_ROWS = 8

# An error ratio is the model's error divided by the linear fit's.
_MAX_TEST_TO_TRAINING_RATIO = 1.5
_NEGLIGIBLE_ERROR_RATIO = 0.3  # Below this, comparing two error ratios is meaningless.
_SUSPICIOUS_ERROR_RATIO = 0.7
_MAX_HONEST_ERROR_RATIO = 1.4
_CLEAR_GAIN = 1.15
"""A model that the test rows made this many times more accurate is reported at any margin."""
_UNCERTAINTY_PER_DOUBLING = 0.04  # The gain that a refit on half of the rows cannot resolve.


def probe_memorisation(context: ProbeContext, margin: float) -> Iterator[ProbeOutcome]:
    """Yield whether the model saw the test rows.

    The verdict would change if its errors were `margin` times as large.
    """
    model_spec = context.model_spec
    split = context.spec.split
    if not model_spec.is_registered or not context.has_forecasts:
        return
    if model_spec.records_series:
        yield context.record(_GUARD_ID, "tested", "It records the series that it was fitted on.")
        return
    if context.spec.policy.require_train_end is False:
        message = "evaluation.require_train_end is false, so the trainer is trusted."
        yield context.record(_GUARD_ID, "claimed", message)
        return
    if model_spec.was_registered_before(int(context.sample.time[context.is_test].min()), split):
        yield context.record(_GUARD_ID, "tested", "It was registered before its test rows existed.")
        return
    if context.aggregates.is_training_sample_missing and not model_spec.train_end:
        evidence = (
            "An on-demand view fails on the training rows, so nothing can show that "
            f"{model_spec.version_name} was not trained on the test rows."
        )
        remedy = "Make the view accept nulls."
        yield Finding(_GUARD_ID, context.role, Effect.BETTER, evidence, remedy, is_confirmed=False)
        return
    if context.is_training.sum() < _MIN_TRAINING_ROWS or context.is_test.sum() < _MIN_TEST_ROWS:
        yield context.record(_GUARD_ID, "unknown", "Too few rows to test what it was trained on.")
        return
    yield _test_training_rows(context, margin)


def _test_training_rows(context: ProbeContext, margin: float) -> ProbeOutcome:
    model_spec = context.model_spec
    keys = model_spec.selection.keys
    key_names = [name for name, column in model_spec.inputs.items() if column in keys]
    actual = context.sample.actual
    references = ReferenceModels.from_inputs(context.inputs, key_names, actual, context.is_training)
    linear_errors = np.abs(actual - references.linear_predictions)
    errors = np.abs(actual - context.forecast)
    errors[context.recent_training_rows] = context.recent_training_errors
    if _has_generalisation_gap(context, errors, linear_errors):
        message = "It does clearly worse on test rows than on training rows, as unseen rows cause."
        return context.record(_GUARD_ID, "tested", message)

    min_gain = min(margin, _CLEAR_GAIN)
    sampled_fraction = min(context.is_training.sum() / context.spec.split.training_row_count, 1)
    error_ratio = _divide_errors(errors, linear_errors, context.is_test)
    # The more rows a model was trained on, the less the test rows can add.
    honest_ratio = 1 + (_MAX_HONEST_ERROR_RATIO - 1) * sampled_fraction
    resolution = 1 - _UNCERTAINTY_PER_DOUBLING * np.log2(sampled_fraction)
    may_decide = honest_ratio > min(error_ratio, 1) * max(margin, resolution)
    if not may_decide and error_ratio > _SUSPICIOUS_ERROR_RATIO:
        message = "Its errors raise no suspicion, so it was not refitted. A small gain can escape."
        return context.record(_GUARD_ID, "unknown", message)

    try:
        errors_pair = compare_with_refits(context, min_gain, sampled_fraction)
        reference = "a clone that was fitted on the training rows"
        clearance = context.record(
            _GUARD_ID, "tested", "A clone that was fitted on the training rows does about as well."
        )
    except RefitError as reason:
        errors_pair = compare_with_references(context, references, key_names, errors)
        reference = "a reference model that was fitted on the training rows"
        message = f"No memorised test rows were detected, but it could not be refitted: {reason}."
        clearance = context.record(_GUARD_ID, "unknown", message)
    if errors_pair is None:
        return clearance
    metric, error, reference_error = errors_pair
    gain = format_percent(1 - error / reference_error, 2)
    claim = ""
    if model_spec.train_end and not context.spec.split.is_interleaved:
        claim = f", although its train_end tag is {model_spec.train_end.text}"
    evidence = (
        f"{model_spec.display_name} seems to have been trained on the test rows{claim}. Its "
        f"{metric} there is {format_number(error)}, {gain} "
        f"below the {format_number(reference_error)} of {reference}."
    )
    remedy = "Train it again on mlgate.split().train only, and register that as a new version."
    return Finding(_GUARD_ID, context.role, Effect.BETTER, evidence, remedy)


def _has_generalisation_gap(
    context: ProbeContext, errors: FloatArray, linear_errors: FloatArray
) -> bool:
    """Return whether the model's advantage is much smaller on test rows than on training rows.

    That must also hold for the first test rows, which a trainer is the most likely to have used.
    """
    training_ratio = _divide_errors(errors, linear_errors, context.recent_training_rows)
    test_ratio = min(
        _divide_errors(errors, linear_errors, mask)
        for mask in (context.is_test, context.is_early_test)
    )
    return test_ratio > max(_MAX_TEST_TO_TRAINING_RATIO * training_ratio, _NEGLIGIBLE_ERROR_RATIO)


def _divide_errors(
    errors: FloatArray, reference_errors: FloatArray, rows: BoolArray | IntArray
) -> float:
    return float(errors[rows].sum() / max(reference_errors[rows].sum(), np.finfo(float).eps))
