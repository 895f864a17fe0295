"""The error sums of each level of `evaluation.aggregates`."""

from collections.abc import Mapping
from dataclasses import dataclass

from mlgate.aggregation.slice_aggregates import SliceAggregates
from mlgate.metrics.base import Metric


@dataclass(frozen=True)
class LevelAggregates:
    """The errors of one level's summed forecasts. A row here is one sum."""

    metrics: Mapping[str, Metric]
    """Those that apply to sums."""
    incomplete_count: int
    """The number of sums that were left out, because their period is incomplete."""
    group_count: int = 0
    overall: SliceAggregates | None = None
    """All sums as one slice, or None if none is complete."""
    by_group: SliceAggregates | None = None
    """A slice for each group, if the rule has `each`."""
