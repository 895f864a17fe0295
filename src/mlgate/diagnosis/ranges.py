"""The causes of a failed limit on the range of the forecasts, or on the coverage of intervals."""

from collections.abc import Iterator, Sequence

from mlgate.checks.context import CheckContext
from mlgate.core.arrays import BoolArray
from mlgate.core.formatting import format_number, format_percent
from mlgate.core.schemas.diagnosis import Cause
from mlgate.diagnosis.drift import DriftDetector
from mlgate.diagnosis.failures import FailedCheck
from mlgate.diagnosis.variables import DiagnosisSample

_MIN_EXPLAINED_FRACTION = 0.8
_MIN_VIOLATION_RATIO = 2
_CHANGE_DESCRIPTIONS = {
    "nulls": "null",
    "unseen": "a category absent from training",
    "outside": "outside its training range",
}


def explain_prediction_limit(
    check: FailedCheck,
    sample: DiagnosisSample,
    failed_mask: BoolArray,
    detectors: Sequence[DriftDetector],
) -> Iterator[Cause]:
    """Yield the fraction of forecasts beyond the limit, and each input that changed there."""
    limit = check.result.limit
    assert limit is not None
    sign = -1 if check.result.at_least else 1
    is_violation = failed_mask & (sign * sample.rows.forecast > sign * limit)
    if not is_violation.any():
        return
    relation = f"{'below' if check.result.at_least else 'above'} {format_number(limit)}"
    for detector in detectors:
        variable = detector.variable
        if not variable.is_input:
            continue
        for change_type in ("nulls", "unseen" if variable.categories else "outside"):
            mask = detector.get_affected_mask(change_type, failed_mask)
            fraction = mask[is_violation].mean()
            row_fraction = mask[failed_mask].mean()
            if fraction >= max(_MIN_EXPLAINED_FRACTION, _MIN_VIOLATION_RATIO * row_fraction):
                sentence = (
                    f"Rows in which {variable.name} is {_CHANGE_DESCRIPTIONS[change_type]} "
                    f"({format_percent(row_fraction, 2)} of rows) have "
                    f"{format_percent(fraction, 2)} of the forecasts {relation}."
                )
                yield Cause(
                    kind="feature", features=[variable.name], sentence=sentence, share=fraction
                )
    forecast_fraction = is_violation[failed_mask].mean()
    actual_fraction = (sign * sample.rows.actual[failed_mask] > sign * limit).mean()
    sentence = (
        f"{format_percent(forecast_fraction, 2)} of the forecasts are {relation}, against "
        f"{format_percent(actual_fraction, 2)} of the actuals."
    )
    yield Cause(kind="range", sentence=check.describe_scope(sentence), share=1)


def explain_coverage(context: CheckContext) -> Cause:
    """Return the fractions of all actuals that are below and above the interval."""
    table = context.metric_table
    lowest_level, *_, highest_level = context.spec.policy.outputs.levels
    below_fraction = table.sums["below"][0, 0] / table.row_counts[0]
    above_fraction = 1 - table.sums["at_or_below"][-1, 0] / table.row_counts[0]
    sentence = (
        f"{format_percent(below_fraction, 2)} of the actuals are below the interval and "
        f"{format_percent(above_fraction, 2)} are above it, where its quantiles imply "
        f"{format_percent(lowest_level, 2)} and {format_percent(1 - highest_level, 2)}."
    )
    return Cause(kind="coverage", sentence=sentence, share=1)
