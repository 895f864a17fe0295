"""The checks that failed, each with its metric and the sampled rows that it covers."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.panel import Panel
from mlgate.aggregation.slicing import BUILT_IN_SLICE_KEYS, SliceKeys, slice_by_rules
from mlgate.checks.verdict import CheckSummary
from mlgate.config.rule_groups import Rules, SliceRule
from mlgate.core.arrays import BoolArray
from mlgate.core.schemas.checks import CheckResult
from mlgate.diagnosis.variables import DiagnosisSample
from mlgate.metrics.base import Metric
from mlgate.metrics.extremes import Extreme
from mlgate.metrics.probabilistic import Coverage, QuantileMetric, Width
from mlgate.metrics.scale_dependent import MAE, R2, RMSE
from mlgate.metrics.scaled import RMSSE, ScaledMetric

# The sample has neither the cutoff nor the horizon of a row.
_SAMPLED_SLICE_KEYS = set(BUILT_IN_SLICE_KEYS) - {"horizon", "cutoff"}


@dataclass(frozen=True)
class FailedCheck:
    """A rule that failed, on the whole test set or on some slices."""

    result: CheckResult
    metric: Metric
    slice_rule: SliceRule | None = None
    slice_names: list[str] = field(default_factory=list)
    """The worst of the slices that failed."""

    @property
    def point_metric(self) -> Metric | None:
        """The metric closest to `metric` that needs only actuals and point forecasts.

        It is None if `metric` does not depend on the size of the errors.
        """
        if isinstance(self.metric, Extreme | Coverage | Width):
            return None
        if isinstance(self.metric, R2 | RMSSE):
            return RMSE()
        return MAE() if isinstance(self.metric, ScaledMetric | QuantileMetric) else self.metric

    def describe_scope(self, sentence: str) -> str:
        """Return `sentence`, which for a slice rule begins by naming the failed slices."""
        if self.slice_rule is None:
            return sentence
        return f"In the slices that fail {self.result.id}, {sentence[0].lower()}{sentence[1:]}"

    def compute_row_mask(self, sample: DiagnosisSample) -> BoolArray | None:
        """Return the sampled test rows that failed, or None if `sample` lacks a slice key."""
        if self.slice_rule is None:
            return sample.is_test
        columns_by_name = sample.model_spec.selection.columns_by_name | {
            key: key for key in sample.model_spec.selection.keys
        }
        if not set(self.slice_rule.by) <= _SAMPLED_SLICE_KEYS | columns_by_name.keys():
            return None
        keys = _create_slice_keys(sample, columns_by_name)
        [(_, _, slices, _)] = slice_by_rules([self.slice_rule], keys)
        failed_codes = np.flatnonzero(np.isin(slices.names, self.slice_names))
        mask = sample.is_test.copy()
        mask[sample.is_test] = np.isin(slices.codes, failed_codes)
        return mask if mask.any() else None


def list_failed_checks(summary: CheckSummary, spec: EvaluationSpec) -> list[FailedCheck]:
    """Return the failed rules that have a metric, those on the whole test set first.

    If nothing failed, return MAE on the whole test set, since a report still lists findings.
    """
    if summary.verdict != "failed":
        return [FailedCheck(CheckResult(id="max_mae", status="passed", message=""), MAE())]
    results = (result for result in summary.checks if result.status == "failed")
    return [check for result in results for check in _resolve_rule(result, summary, spec)]


def _resolve_rule(
    result: CheckResult, summary: CheckSummary, spec: EvaluationSpec
) -> Iterator[FailedCheck]:
    """Yield the check of `result`, unless it is a guard, a rule on sums, or has no metric."""
    if any(level.has_check(result.id) for level in spec.policy.aggregates):
        return
    slice_results = {slice_result.check: slice_result for slice_result in summary.slices}
    rules: Rules = spec.policy
    slice_rule = None
    slice_names = []
    if result.id in slice_results:
        slice_rule = _find_slice_rule(result, spec)
        if slice_rule is None:
            return
        rules = slice_rule
        scores = slice_results[result.id].worst
        slice_names = [score.name for score in scores if score.status == "failed"]
    for schema in rules.rule_schemas:
        if schema.id == result.rule_id:
            for name in schema.get_required_aggregates(rules[schema.id]).metrics[:1]:
                yield FailedCheck(result, spec.metrics[name], slice_rule, slice_names)


def _find_slice_rule(result: CheckResult, spec: EvaluationSpec) -> SliceRule | None:
    """Return the rule of `result`, whose id is like `max_mae[store]` or `max_mae[store]#2`."""
    base_id, _, suffix = result.id.rpartition("]")
    matching_rules = [
        rule
        for rule in spec.policy.slices
        if rule[result.rule_id] is not None and base_id == f"{result.rule_id}[{','.join(rule.by)}"
    ]
    return matching_rules[int(suffix[1:] or 1) - 1] if matching_rules else None


def _create_slice_keys(sample: DiagnosisSample, columns_by_name: dict[str, str]) -> SliceKeys:
    """Return the slice keys of the sampled test rows."""
    rows = np.flatnonzero(sample.is_test)
    times, time_codes = np.unique(sample.rows.time, return_inverse=True)
    # Each row is a separate series, which keeps the rows in the order of the sample.
    series = np.arange(len(time_codes))
    names = sample.rows.series_names
    panel = Panel(pa.table({}), names, times, series, time_codes, sample.rows.actual, slice(None))

    def get_feature(name: str) -> pa.ChunkedArray | None:
        column_name = columns_by_name.get(name)
        return sample.rows.get_column(column_name).take(rows) if column_name else None

    return SliceKeys(panel, rows, sample.split.calendar, get_feature, np.ones_like(rows), None)
