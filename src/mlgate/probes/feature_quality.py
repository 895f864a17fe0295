"""Probing whether a model's features were as complete and fresh in the test as in training.

| Guard | The feed's fault | Effect |
| --- | --- | --- |
| `features` | A dense view returns no row, as when its ttl has expired. | No test |
| `frozen_feed` | A dense view stopped updating in every series. | No test |
| `feature_outage` | One feature is null in more rows than `max_missing_features` allows. | Worse |
| `feature_gaps` | A feature is null in fewer rows, or stale. | Worse |
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mlgate.aggregation.feature_gaps import to_steps
from mlgate.aggregation.feature_statistics import FeatureAggregates, Gap, NullCounts
from mlgate.aggregation.interruptions import find_pair_runs
from mlgate.core.errors import format_list
from mlgate.core.formatting import format_count, format_percent
from mlgate.core.roles import Role
from mlgate.probes.context import ProbeContext
from mlgate.probes.copied_lags import MissedCopies, find_missed_copies
from mlgate.probes.expected_gaps import (
    SPARSE_NULL_FRACTION,
    allow_for_spells,
    count_pooled_stale_rows,
    estimate_null_fraction,
)
from mlgate.probes.findings import Effect, Finding, ProbeOutcome
from mlgate.probes.history_sample import HistorySample

# The fraction of test rows that warm-ups and closures may leave empty, by whether it is excluded.
_MAX_EXPLAINED_FRACTIONS = {False: 0.9, True: 0.5}
_MIN_STALE_FRACTION_OF_FROZEN = 0.2  # The other rows may have values that seldom change, such as 0.
_MIN_FROZEN_STEPS = 3

_CLEAR_MESSAGES = {
    "features": "Every view returned as many rows as its training period predicts.",
    "frozen_feed": "No view that updated regularly in training stopped updating.",
    "feature_outage": "No feature is null far more often than in training.",
    "feature_gaps": "No feature is stale, or null without a warm-up or closure to explain it.",
}


class _AffectedRows(NamedTuple):
    gap: Gap
    row_count: int
    min_duration: int = 0
    """For stale rows, the shortest duration in steps that is too long for the feature."""


def probe_feature_quality(
    context: ProbeContext, sample: HistorySample | None
) -> Iterator[ProbeOutcome]:
    """Yield the findings on each of the model's views, and the guards that have none."""
    features = context.aggregates.features.get(context.role)
    if not features or not features.test_row_count or not features.views:
        return
    missed_copies = list(find_missed_copies(sample)) if sample else []
    findings = [
        finding
        for view_name in features.views
        for finding in _ViewProbe(context, features, view_name).find_faults(missed_copies)
    ]
    yield from findings
    for guard_id, message in _CLEAR_MESSAGES.items():
        if any(finding.guard_id == guard_id for finding in findings):
            continue
        if features.row_counts_by_block.any():
            yield context.record(guard_id, "tested", message)
        else:
            yield context.record(guard_id, "unknown", "No training row has features to compare.")


class _ViewProbe:
    """The findings on one view of one model."""

    def __init__(self, context: ProbeContext, features: FeatureAggregates, name: str) -> None:
        self._context = context
        self._features = features
        self._name = name
        self._view = features.views[name]
        self._limit = context.spec.policy.get_missing_limit(name)
        self._is_limit_set = context.spec.policy.has_missing_limit(name)
        self._excludes_rows = context.spec.policy.missing_features == "exclude"

    def find_faults(self, missed_copies: list[MissedCopies]) -> Iterator[Finding]:
        """Yield why the view was no test of the model, or else its features' gaps."""
        missed_rows = list(self._find_missed_rows(missed_copies))
        stale_rows = [*self._find_stale_rows(), *(row for row in missed_rows if row.gap.is_stale)]
        null_rows = [*self._find_null_rows(), *(row for row in missed_rows if not row.gap.is_stale)]
        fault = self._find_empty_view() or self._find_frozen_view(stale_rows)
        if fault:
            yield fault
            return
        if null_rows and not self._excludes_rows:
            yield self._describe_gaps(null_rows)
        if stale_rows:
            yield self._describe_gaps(stale_rows)

    def _find_empty_view(self) -> Finding | None:
        nulls = self._view.empty
        returned = "nothing"
        expected_fraction = 0.0
        max_explained_fraction = _MAX_EXPLAINED_FRACTIONS[self._excludes_rows]
        # Excluded rows count towards the limit, or a version could pass on only a few rows.
        if self._excludes_rows and self._view.incomplete.test_count > nulls.test_count:
            nulls = self._view.incomplete
            returned = "nulls"
        elif not self._excludes_rows and not self._is_limit_set:
            expected_fraction = allow_for_spells(estimate_null_fraction(self._features, nulls) or 0)
        row_count = nulls.unexplained_count
        if self._to_fraction(nulls.test_count - row_count) > max_explained_fraction:
            row_count = nulls.test_count
        if self._to_fraction(row_count) <= self._limit + expected_fraction:
            return None
        # A view that often has gaps is not dense, so more of them are only an outage.
        if expected_fraction > self._limit and self._to_fraction(row_count) < SPARSE_NULL_FRACTION:
            return None
        allowance = format_percent(self._limit)
        if expected_fraction:
            allowance += f" beyond the expected {format_percent(expected_fraction)}"
        evidence = (
            f"The view {self._name} returned {returned} for {self._describe_null_rows(nulls)}, and "
            f"evaluation.max_missing_features allows {allowance}."
        )
        remedy = "Check that its source covers that period and those keys, and check its ttl."
        return Finding("features", self._context.role, Effect.NO_TEST, evidence, remedy)

    def _find_frozen_view(self, stale_rows: list[_AffectedRows]) -> Finding | None:
        """Return a finding if no series changed for as long as makes a feature stale."""
        row_counts = self._features.row_counts_by_bucket
        buckets = np.flatnonzero(row_counts)
        bucket_times = self._context.aggregates.bucket_times
        starts, stops = find_pair_runs(self._view.change_counts[buckets] == 0)
        if not stale_rows or not len(starts) or not bucket_times:
            return None
        split = self._context.spec.split
        # A run's values are those of the bucket before it.
        times = np.r_[split.start, bucket_times.first_times[buckets]]
        durations = to_steps(times[stops], split) - to_steps(times[starts], split) + 1
        longest = durations.argmax()
        row_fraction = (
            row_counts[buckets[starts[longest] : stops[longest]]].sum() / row_counts.sum()
        )
        is_stale = durations[longest] >= min(rows.min_duration for rows in stale_rows)
        stale_fraction = self._to_fraction(max(rows.row_count for rows in stale_rows))
        is_dense = stale_fraction >= _MIN_STALE_FRACTION_OF_FROZEN * row_fraction
        if row_fraction <= self._limit or not is_dense or not (is_stale or row_fraction == 1):
            return None
        first_time, last_time = split.calendar.format_times(
            times[starts[longest]], times[stops[longest]]
        )
        evidence = (
            f"No value of the view {self._name} changed from {first_time} to {last_time}, which "
            f"covers {format_percent(row_fraction)} of the test rows, though it changed regularly "
            "before."
        )
        remedy = "Check the job that updates its source."
        return Finding("frozen_feed", self._context.role, Effect.NO_TEST, evidence, remedy)

    def _find_null_rows(self) -> Iterator[_AffectedRows]:
        has_training_values = estimate_null_fraction(self._features, self._view.empty) is not None
        for column, nulls in self._view.nulls_by_column.items():
            expected_fraction = estimate_null_fraction(self._features, nulls)
            if expected_fraction is None and has_training_values:
                continue  # This column was always null, so the model learned nothing from it.
            row_count = nulls.unexplained_count
            allowed_fraction = allow_for_spells(expected_fraction or 0)
            if self._is_unexpected(column, self._to_fraction(row_count) - allowed_fraction):
                yield _AffectedRows(Gap(column, is_stale=False), row_count)

    def _find_stale_rows(self) -> Iterator[_AffectedRows]:
        for column, counts in self._view.stale_counts_by_column.items():
            pooled_count, pooled_duration = count_pooled_stale_rows(
                counts, self._context.spec.split
            )
            row_count = min(counts.row_count + pooled_count, self._features.test_row_count)
            if self._is_unexpected(column, self._to_fraction(row_count)):
                min_duration = min(counts.min_duration, pooled_duration or counts.min_duration)
                yield _AffectedRows(Gap(column, True, pooled_duration), row_count, min_duration)

    def _find_missed_rows(self, missed_copies: list[MissedCopies]) -> Iterator[_AffectedRows]:
        for name, lag, is_stale, row_fraction in missed_copies:
            column = self._context.model_spec.selection.columns_by_name[name]
            nulls = self._view.nulls_by_column.get(column)
            if column not in self._view.stale_counts_by_column or not (is_stale or nulls):
                continue
            excess_fraction = row_fraction
            if nulls and not is_stale:
                excess_fraction -= estimate_null_fraction(self._features, nulls) or 0
            if self._is_unexpected(column, excess_fraction):
                row_count = round(row_fraction * self._features.test_row_count)
                yield _AffectedRows(Gap(column, is_stale, lag=lag), row_count, _MIN_FROZEN_STEPS)

    def _is_unexpected(self, column: str, excess_fraction: float) -> bool:
        """Return whether the model's `column` has more gaps than the policy declares as normal."""
        allowance = self._limit if self._is_limit_set else 0
        return excess_fraction > allowance and self._context.model_spec.depends_on_column(column)

    def _describe_gaps(self, affected_rows: list[_AffectedRows]) -> Finding:
        """Return one finding for `affected_rows`, which are all null or all stale."""
        gap, row_count, _ = max(affected_rows, key=lambda rows: rows.row_count)
        names = sorted({rows.gap.column.replace("__", ":", 1) for rows in affected_rows})
        subject = f"The feature {gap.column.replace('__', ':', 1)}"
        guard_id = "feature_gaps"
        if gap.is_stale and gap.lag:
            evidence = (
                f"{subject} is stale in about {format_percent(self._to_fraction(row_count), 2)} of "
                f"the test rows: it should be lag {gap.lag} of the target, and has an older value."
            )
        elif gap.is_stale:
            evidence = (
                f"{subject} is stale in {self._describe_row_count(row_count)}: it keeps one value "
                "for far longer than it did in training."
            )
        else:
            nulls = self._view.nulls_by_column[gap.column]
            training_fraction = nulls.by_block.sum() / max(
                self._features.row_counts_by_block.sum(), 1
            )
            evidence = (
                f"{subject} is null in {self._describe_null_rows(nulls)}, against "
                f"{format_percent(training_fraction)} of training rows."
            )
            if self._to_fraction(row_count) > self._limit + (
                estimate_null_fraction(self._features, nulls) or 0
            ):
                guard_id = "feature_outage"
        if len(names) > 1:
            evidence += f" The affected features are {format_list(names, max_items=4)}."
        remedy = "Repair that feed."
        if self._context.role is Role.CANDIDATE:
            remedy += (
                " If production has such gaps too, count them against the model by setting "
                f"evaluation.max_missing_features for {self._name}."
            )
        return Finding(
            guard_id,
            self._context.role,
            Effect.WORSE,
            evidence,
            remedy,
            features=tuple(names),
            gaps=tuple(rows.gap for rows in affected_rows),
            row_fraction=self._to_fraction(row_count),
        )

    def _to_fraction(self, row_count: int) -> float:
        return row_count / self._features.test_row_count

    def _describe_row_count(self, row_count: int) -> str:
        test_rows = format_count(self._features.test_row_count, "test row")
        return f"{row_count:,} of {test_rows} ({format_percent(self._to_fraction(row_count))})"

    def _describe_null_rows(self, nulls: NullCounts) -> str:
        calendar = self._context.spec.split.calendar
        first_time, last_time = calendar.format_times(nulls.first_time, nulls.last_time)
        return f"{self._describe_row_count(nulls.test_count)} from {first_time} to {last_time}"
