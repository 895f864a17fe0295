"""Comparing the value of each slice with a limit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mlgate.aggregation.metric_table import MetricTable
from mlgate.core.arrays import BoolArray, FloatArray, to_finite_or_none
from mlgate.core.formatting import format_distinctly
from mlgate.core.schemas.checks import CheckResult

type CheckOutcome = ThresholdComparison | CheckResult
"""What a check yields: values to compare with a limit, or a finished result."""


@dataclass(frozen=True)
class ThresholdComparison:
    """A value for each slice, and the limit for all. The whole test set is a single slice."""

    id: str
    label: str
    """The name of the value, which begins a sentence."""
    values: FloatArray
    """Shape (slices,). NaN means that the value is undefined."""
    limit: float
    get_undefined_reason: Callable[[int], str] = lambda _: "it has no value on these rows"
    """Returns why the value at a slice index is NaN."""
    is_percentage: bool = False
    is_minimum: bool = False
    """Whether `limit` is a minimum instead of a maximum."""
    caption: str = ""
    """A short description of the value, if `id` is not enough."""
    describe_slice: Callable[[int], str] = lambda _: ""
    """Returns a detail to show in parentheses after the value at a slice index."""
    row_counts: FloatArray | None = None
    """Shape (slices,): the rows behind each value, if a reference may not have forecast all."""
    total_row_counts: FloatArray | None = None
    """Shape (slices,): all scored rows. A message gives both counts where they differ."""
    metric_table: MetricTable | None = None
    """The table whose slices `values` has. The default is that of the rule's scope."""

    @property
    def is_violated(self) -> BoolArray:
        """Shape (slices,): whether the value is beyond the limit. It is false for NaN."""
        is_beyond = self.values < self.limit if self.is_minimum else self.values > self.limit
        # The order of a floating-point sum must not decide whether a value equals its limit.
        absolute_tolerance = 1e-12 if self.is_percentage else 0
        return is_beyond & ~np.isclose(self.values, self.limit, rtol=1e-12, atol=absolute_tolerance)

    def mask_low_coverage(
        self, covered_counts: FloatArray, total_counts: FloatArray, reason: str
    ) -> ThresholdComparison:
        """Return a copy with NaN in each slice that would pass on under half of its rows.

        Both row counts have shape (slices,). `reason` says why the other rows are not covered.
        """
        would_pass = ~self.is_violated & ~np.isnan(self.values)
        is_masked = would_pass & (covered_counts < total_counts / 2)

        def get_undefined_reason(slice_index: int) -> str:
            if not is_masked[slice_index]:
                return self.get_undefined_reason(slice_index)
            return (
                f"it would be computed on {covered_counts[slice_index]:,.0f} of "
                f"{total_counts[slice_index]:,.0f} rows, since {reason}"
            )

        values = np.where(is_masked, np.nan, self.values)
        return replace(self, values=values, get_undefined_reason=get_undefined_reason)

    def format_outcome(self, slice_index: int) -> str:
        """Return a clause such as "MAE is 12, above the limit of 10"."""
        value, limit = format_distinctly(self.values[slice_index], self.limit, self.is_percentage)
        is_violated = self.is_violated[slice_index]
        if self.is_minimum:
            relation = "below the minimum" if is_violated else "at or above the minimum"
        else:
            relation = "above the limit" if is_violated else "within the limit"
        detail = self.describe_slice(slice_index)
        if detail:
            value += f" ({detail})"
        return f"{self.label} is {value}{self._format_coverage(slice_index)}, {relation} of {limit}"

    def _format_coverage(self, slice_index: int) -> str:
        """Return a phrase such as " on 50 of 100 rows", or "" if the value covers every row."""
        if self.row_counts is None or self.total_row_counts is None:
            return ""
        row_count = self.row_counts[slice_index]
        total_count = self.total_row_counts[slice_index]
        return f" on {row_count:,.0f} of {total_count:,.0f} rows" if row_count < total_count else ""

    def to_result(self, check_id: str, worst_index: int, message: str, detail: str) -> CheckResult:
        """Return the check's result, which has the status and value of its worst slice."""
        return CheckResult(
            id=check_id,
            status="failed" if self.is_violated[worst_index] else "passed",
            value=to_finite_or_none(self.values[worst_index]),
            limit=self.limit,
            at_least=self.is_minimum,
            percent=self.is_percentage,
            message=message,
            detail=detail,
        )
