"""The error sums of a deployed version in each of its `MonitoringPeriods`."""

from dataclasses import dataclass

import numpy as np

from mlgate.aggregation.batch_aggregates import BucketTimes
from mlgate.aggregation.error_sums import ErrorSums
from mlgate.core.arrays import IntArray
from mlgate.data.time_split import TimeSplit
from mlgate.metrics.base import Sums


@dataclass(frozen=True)
class PeriodSums:
    """The complete periods that have rows, in time order."""

    indices: IntArray
    """Period 0 is the first in which the previous champion is compared."""
    start_times: IntArray
    """The first test time in each period."""
    sums: Sums


def sum_by_period(sums: ErrorSums, bucket_times: BucketTimes, split: TimeSplit) -> PeriodSums:
    """Merge the time buckets of `sums`, which covers the whole test set, into complete periods.

    The last period is omitted until all its labels are due, so that hourly runs add no looks.
    """
    periods = split.monitoring
    assert periods
    calendar = split.calendar
    times = bucket_times.first_times[sums.buckets]
    indices = (calendar.to_steps(times) - periods.first_step) // periods.steps_per_period
    merged = sums.merge_into_periods(indices)
    due_step_count = calendar.to_step(periods.last_due_time) + 1 - periods.first_step
    is_complete = merged.cells < due_step_count // periods.steps_per_period
    return PeriodSums(
        merged.cells[is_complete],
        times[np.searchsorted(indices, merged.cells[is_complete])],
        {name: values[..., is_complete] for name, values in merged.values.items()},
    )
