"""A bias that series have in common, which is small in each of them and large in their sums."""

from collections.abc import Iterator

from mlgate.aggregation.metric_table import MetricTable
from mlgate.checks.context import CheckContext
from mlgate.checks.verdict import CheckSummary
from mlgate.core.formatting import format_number, format_percent
from mlgate.core.schemas.diagnosis import Cause

_MIN_BIAS_FRACTION = 0.6


def detect_common_bias(context: CheckContext, summary: CheckSummary) -> Iterator[Cause]:
    """Yield a cause for each failed level whose sums are nearly all off in one direction."""
    failed_ids = [check.id for check in summary.checks if check.status == "failed"]
    for index, rules in enumerate(context.spec.policy.aggregates):
        level = context.aggregates.levels[index]
        if not level.overall or not any(map(rules.has_check, failed_ids)):
            continue
        table = MetricTable(level.overall, level.metrics)
        [bias] = table["bias"]
        [mae] = table["mae"]
        if abs(bias) > _MIN_BIAS_FRACTION * mae:
            fraction = abs(bias) / mae
            sentence = (
                f"Forecasts of {rules.description} are too {'low' if bias > 0 else 'high'} by "
                f"{format_number(abs(bias), 3)} on average, which is {format_percent(fraction, 2)} "
                "of their MAE. A bias that series share adds up, while their noise cancels."
            )
            yield Cause(kind="bias", sentence=sentence, share=fraction)
