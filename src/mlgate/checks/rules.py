"""The rules: checks that a policy enables, for the whole test set or for each slice.

`config.rules` declares their settings.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from mlgate.aggregation.confidence_interval import MIN_TIMESTAMPS
from mlgate.aggregation.metric_table import MetricTable
from mlgate.aggregation.unscored_forecasts import include_unscored_forecasts
from mlgate.checks.context import RuleScope
from mlgate.checks.sequential import check_previous_champion
from mlgate.checks.threshold import CheckOutcome, ThresholdComparison
from mlgate.config.rules import LimitSchema, RuleSchema
from mlgate.core.arrays import BoolArray
from mlgate.core.formatting import format_change, format_percent, format_quantity
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import CheckResult
from mlgate.metrics.scaled import ScaledMetric


def check_rule(schema: RuleSchema, scope: RuleScope) -> Iterator[CheckOutcome]:
    """Yield the outcomes of the rule `schema`, which is set in `scope`."""
    if isinstance(schema, LimitSchema):
        return _check_limit(schema, scope)
    return RULE_CHECKS[schema.id](scope)


def _check_limit(schema: LimitSchema, scope: RuleScope) -> Iterator[ThresholdComparison]:
    """Compare one metric with a fixed limit, such as `max_mae`."""
    table = scope.metric_table
    metric = table.metrics[schema.metric]
    if not metric.is_score and scope.extremes:  # This limit also covers rows with no label.
        table = include_unscored_forecasts(table, scope.extremes, schema.metric)
    is_absolute = schema.bound == "max_abs"
    comparison = ThresholdComparison(
        id=schema.id,
        label=f"Absolute {metric.label.lower()}" if is_absolute else metric.label,
        values=np.abs(table[schema.metric]) if is_absolute else table[schema.metric],
        limit=scope.rules[schema.id],
        get_undefined_reason=partial(table.get_undefined_reason, schema.metric),
        is_percentage=metric.is_percentage,
        is_minimum=schema.bound == "min",
        metric_table=table,
    )
    yield _mask_unscaled_slices(comparison, schema.metric, table)


@dataclass(frozen=True, kw_only=True)
class _BaselineComparison(ThresholdComparison):
    """A minimum gain over the best baseline, which a tie with the zero baseline violates.

    Otherwise a forecast of zero would pass `min_improvement: 0` wherever zero is the best baseline.
    """

    ties_with_zero: BoolArray
    """Shape (slices,): whether the tie applies: zero is the best baseline, and the gain is 0."""

    @property
    def is_violated(self) -> BoolArray:
        return super().is_violated | self.ties_with_zero

    def format_outcome(self, slice_index: int) -> str:
        if not self.ties_with_zero[slice_index]:
            return super().format_outcome(slice_index)
        return (
            f"{self.label} is 0% ({self.describe_slice(slice_index)}), and a tie with a forecast "
            "of zero does not pass"
        )


def _check_baseline(scope: RuleScope) -> Iterator[ThresholdComparison]:
    """Compare the candidate's improvement over the best baseline with `min_improvement`."""
    rule = scope.rules["baseline"]
    table = scope.metric_table
    aggregates = scope.context.aggregates
    if aggregates.row_counts.repeated and scope.context.spec.is_time_series:
        reason = (
            f"{aggregates.row_counts.repeated:,} rows repeat a series and time, so the history "
            "of a baseline is ambiguous. Remove the duplicates, add the key that distinguishes "
            "them or, for a backtest, name its cutoff column"
        )
        yield _create_undefined_comparison("baseline", "The gain over the baselines", table, reason)
        return
    metric = table.metrics[rule.metric]
    best_baseline = table.find_best_baseline(rule.metric)

    def get_undefined_reason(slice_index: int) -> str:
        if np.isnan(table[rule.metric][slice_index]):
            return table.get_undefined_reason(rule.metric, slice_index)
        return "no test row has an earlier actual in its series, a horizon away on regular times"

    def describe_best_baseline(slice_index: int) -> str:
        if best_baseline is None:
            return ""
        value = format_quantity(best_baseline.value[slice_index], metric.is_percentage)
        return f"{best_baseline.name[slice_index]}: {value}"

    if best_baseline is None:
        improvements = np.full(len(table.names), np.nan)
        row_counts = np.zeros_like(table.row_counts)
    else:
        improvements = 0.0 - best_baseline.change  # Unary minus would give -0.0 for no change.
        row_counts = np.max([baseline.row_counts for baseline in table.baselines.values()], axis=0)
    has_no_gain = np.isclose(improvements, 0, rtol=0, atol=1e-12)
    ties_with_zero = has_no_gain & table.is_zero_best(rule.metric) & (rule.min_improvement >= 0)
    caption = f"gain in {metric.label}"
    if ties_with_zero.any():
        caption += "; a tie with zero fails"
    comparison: ThresholdComparison = _BaselineComparison(
        id="baseline",
        label=f"The gain in {metric.label} over the best baseline",
        values=improvements,
        limit=rule.min_improvement,
        get_undefined_reason=get_undefined_reason,
        is_percentage=True,
        is_minimum=True,
        caption=caption,
        describe_slice=describe_best_baseline,
        total_row_counts=table.row_counts,
        row_counts=row_counts,
        ties_with_zero=ties_with_zero,
    )
    comparison = comparison.mask_low_coverage(
        row_counts,
        table.row_counts,
        "the other series have no earlier actual; add their history, or use a limit",
    )
    if scope.context.spec.has_row_cutoffs and aggregates.errors:
        # If a backtest file lacks the training rows, seasonal naive has no season to repeat.
        comparison = comparison.mask_low_coverage(
            aggregates.errors.seasonal_fraction * row_counts,
            row_counts,
            "the others have no earlier season; append the training rows, or set the season to 1",
        )
    yield _mask_unscaled_slices(comparison, rule.metric, table)


def _check_champion(scope: RuleScope) -> Iterator[CheckOutcome]:
    """Compare the change against the champion with `max_regression` and `max_improvement`."""
    if scope.context.is_monitoring:
        yield check_previous_champion(scope)
        return
    rule = scope.rules["champion"]
    table = scope.metric_table
    champion = scope.champion_result
    if champion and champion.status == "unscorable" and not champion.waiver:
        reason = (champion.note or "").removesuffix(".")
        yield _create_undefined_comparison(
            "champion", "The change from the champion", table, reason
        )
        return
    if champion is None or champion.status != "compared":
        reason = (champion and champion.note) or "Only `evaluate` has a champion."
        yield CheckResult(id="champion", status="not_applicable", message=reason)
        return

    metric = table.metrics[rule.metric]
    paired = table.compare_with(Role.CHAMPION)
    if paired is None:
        row_counts = np.zeros_like(table.row_counts)
        changes = np.full(len(table.names), np.nan)
    else:
        row_counts = paired.row_counts
        changes = paired.compute_change(rule.metric)
    # With a confidence level, the interval's upper bound is compared instead of the change.
    regressions = changes
    if paired and rule.confidence:
        _, regressions = paired.compute_interval(rule.metric, rule.confidence)

    def get_undefined_reason(slice_index: int) -> str:
        if np.isnan(table[rule.metric][slice_index]):
            return table.get_undefined_reason(rule.metric, slice_index)
        if paired is None or np.isnan(changes[slice_index]):
            return "the champion was trained on these rows, or lacks their features"
        return (
            f"an interval takes {MIN_TIMESTAMPS} test timestamps that the champion was not trained "
            f"on, and there are {paired.count_time_buckets(slice_index)}; test on more, or remove "
            "confidence"
        )

    def describe_measured_change(slice_index: int) -> str:
        return f"measured {format_change(changes[slice_index])}" if rule.confidence else ""

    quantity = f"change in {metric.label}"
    caption = quantity
    if rule.confidence:
        caption = f"upper bound of {quantity}"
        quantity = f"{format_percent(rule.confidence)} upper bound on the {quantity}"
    comparison = ThresholdComparison(
        id="champion",
        label=f"The {quantity} against the champion (version {champion.version})",
        values=regressions,
        limit=rule.max_regression,
        get_undefined_reason=get_undefined_reason,
        is_percentage=True,
        caption=caption,
        describe_slice=describe_measured_change,
        total_row_counts=table.row_counts,
        row_counts=row_counts,
    )
    yield _mask_unscaled_slices(comparison, rule.metric, table)
    if rule.max_improvement is not None:
        yield ThresholdComparison(
            id="max_improvement",
            label=f"The gain in {metric.label} over the champion, which a leak would inflate,",
            values=0.0 - changes,
            limit=rule.max_improvement,
            get_undefined_reason=get_undefined_reason,
            is_percentage=True,
            row_counts=row_counts,
            total_row_counts=table.row_counts,
        )


def _create_undefined_comparison(
    rule_id: str, label: str, table: MetricTable, reason: str
) -> ThresholdComparison:
    """Return a comparison that is NaN in every slice: there is no verdict unless a check fails."""
    values = np.full(len(table.names), np.nan)
    return ThresholdComparison(rule_id, label, values, 0.0, lambda _: reason, is_percentage=True)


def _mask_unscaled_slices(
    comparison: ThresholdComparison, metric_name: str, table: MetricTable
) -> ThresholdComparison:
    """For a scaled metric such as MASE, prevent a pass in slices where most rows have no scale."""
    if not isinstance(table.metrics[metric_name], ScaledMetric):
        return comparison
    reason = "the other series have no history to scale by; add that, or use WAPE or MAE"
    return comparison.mask_low_coverage(table.sums["scaled_rows"], table.row_counts, reason)


RULE_CHECKS: dict[str, Callable[[RuleScope], Iterator[CheckOutcome]]] = {
    "baseline": _check_baseline,
    "champion": _check_champion,
}
"""The function of each rule that is not a limit on one metric, by rule id."""
