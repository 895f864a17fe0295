"""Attribution of error to the changes in the data that are associated with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mlgate.core.arrays import BoolArray
from mlgate.core.formatting import format_number, format_short_time
from mlgate.core.schemas.diagnosis import Cause, FeatureChange
from mlgate.diagnosis.change_point import ChangePoint
from mlgate.diagnosis.drift import MIN_DRIFT_ROWS, DriftDetector
from mlgate.diagnosis.variables import DiagnosisSample

MIN_ERROR_FRACTION = 0.03
"""The fraction of all absolute error that a finding must account for to be a cause."""
_MIN_SHIFT_AT_CHANGE_POINT = 0.25  # A few days differ from the training period by their weekdays.


@dataclass(frozen=True)
class Drift:
    """A variable's change in the rows of `mask`: all test rows, or those of `change_point`."""

    detector: DriftDetector
    change: FeatureChange
    mask: BoolArray
    change_point: ChangePoint | None = None

    @property
    def is_target(self) -> bool:
        return self.detector.variable.role == "target"


@dataclass(frozen=True)
class Attribution:
    """A cause, and the rows of the sample that it affects."""

    cause: Cause
    mask: BoolArray


def find_coincident_drifts(
    change_point: ChangePoint, detectors: Sequence[DriftDetector], sample: DiagnosisSample
) -> Iterator[Drift]:
    """Yield the drifts that are far larger during `change_point` than in the other test rows."""
    is_inside = sample.is_test & change_point.get_mask(sample.rows.time)
    is_outside = sample.is_test & ~is_inside
    if min(is_inside.sum(), is_outside.sum()) < MIN_DRIFT_ROWS:
        return
    for detector in detectors:
        change = detector.measure_change(is_inside)
        is_minor_shift = change.kind == "shift" and change.effect < _MIN_SHIFT_AT_CHANGE_POINT
        if not change.kind or is_minor_shift:
            continue
        if change.effect > 2 * detector.measure_change(is_outside).effect:
            yield Drift(detector, change, is_inside, change_point)


def attribute_error(
    drifts: Sequence[Drift], sample: DiagnosisSample, training_mae: float
) -> list[Attribution]:
    """Return, for each variable, the first of its `drifts` that accounts for enough error."""
    reportable = [drift for drift in drifts if drift.change.kind]
    target_shift = max((drift.change.shift for drift in reportable if drift.is_target), default=0)
    attributions: dict[str, Attribution] = {}
    for drift in reportable:
        change = drift.change
        # Lag features shift with the target, and are then not an independent cause.
        is_explained_by_target = change.kind == "shift" and change.shift < 2 * target_shift
        is_independent_input = drift.detector.variable.is_input and not is_explained_by_target
        if not (drift.is_target or is_independent_input) or change.name in attributions:
            continue
        mask = drift.detector.get_affected_mask(change.kind, drift.mask)
        error_fraction = _estimate_error_fraction(drift, mask, sample, training_mae)
        if error_fraction >= MIN_ERROR_FRACTION:
            cause = _build_cause(drift, error_fraction, _describe_time_range(drift, mask, sample))
            attributions[change.name] = Attribution(cause, mask)

    # If a feature's drift accounts for a similar fraction, it explains the target's drift.
    causes = [attribution.cause for attribution in attributions.values()]
    max_feature_fraction = max(
        (cause.share for cause in causes if cause.kind == "feature"), default=0
    )
    return [
        attribution
        for attribution in attributions.values()
        if attribution.cause.kind == "feature"
        or 0.8 * attribution.cause.share > max_feature_fraction
    ]


def _estimate_error_fraction(
    drift: Drift, mask: BoolArray, sample: DiagnosisSample, training_mae: float
) -> float:
    """Return the fraction of all test error that `drift` accounts for in the rows of `mask`."""
    change = drift.change
    if not sample.test_mae:
        return 0
    if change.affected_mae is None or change.other_mae is None:  # Nearly every row is affected.
        return min(1 - training_mae / sample.test_mae, _compute_association(drift, mask, sample))
    if drift.change_point or change.kind == "nulls":
        excess_mae = change.affected_mae - change.other_mae
        fraction = excess_mae * mask.sum() / sample.is_test.sum() / sample.test_mae
    else:  # The affected rows may belong to large series, whose errors are larger in any case.
        fraction = sample.compute_excess_error_fraction(mask)
    if change.kind == "shift":
        return min(fraction, _compute_association(drift, mask, sample))
    return fraction


def _compute_association(drift: Drift, mask: BoolArray, sample: DiagnosisSample) -> float:
    """Return, from 0 to 1, how biased the errors in `mask` are or how correlated with `drift`."""
    values = drift.detector.variable.values[mask]
    errors = sample.error[mask]
    relative_bias = abs(errors.mean()) / (np.abs(errors).mean() or 1)
    if drift.is_target:
        # Errors always correlate with the target, so require a bias in the direction of its shift.
        mean_shift = values.mean() - sample.rows.actual[~sample.is_test].mean()
        return float(min(1, 2 * relative_bias) * (mean_shift * errors.mean() > 0))
    if drift.change.kind in ("nulls", "unseen"):
        return 1.0
    is_valid = ~np.isnan(values)
    has_variation = np.ptp(values[is_valid]) and np.ptp(errors[is_valid])
    correlation = abs(np.corrcoef(values[is_valid], errors[is_valid])[0, 1]) if has_variation else 0
    return float(min(1, 2 * max(correlation, relative_bias * drift.change.effect)))


def _describe_time_range(drift: Drift, mask: BoolArray, sample: DiagnosisSample) -> str:
    """Return a clause with the time range of `mask`.

    It is empty if a change point gives the range, or if the range covers most of the test rows.
    """
    first_time = int(sample.rows.time[mask].min())
    last_time = int(sample.rows.time[mask].max())
    test_times = sample.rows.time[sample.is_test]
    if drift.change_point or np.mean((first_time <= test_times) & (test_times <= last_time)) > 0.75:
        return ""
    start, end = sample.split.calendar.format_times(first_time, last_time)
    return f", all from {format_short_time(start)} to {format_short_time(end)}"


def _build_cause(drift: Drift, error_fraction: float, time_range_clause: str) -> Cause:
    change = drift.change
    period = drift.change_point.interval_description if drift.change_point else "In the test period"
    subject = f"the target, {change.name}," if drift.is_target else change.name
    mae_clause = ""
    if change.other_mae is not None:
        affected_mae = format_number(change.affected_mae, 3)
        other_mae = format_number(change.other_mae, 3)
        mae_clause = f"; MAE is {affected_mae} there and {other_mae} elsewhere"
    return Cause(
        kind="target" if drift.is_target else "feature",
        features=[change.name],
        sentence=f"{period}, {subject} {change.meaning}{time_range_clause}{mae_clause}.",
        share=error_fraction,
    )
