"""Probing whether a model was given feature values that did not exist at the time of their row."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from mlgate.core.arrays import BoolArray, IntArray
from mlgate.core.errors import GateError
from mlgate.core.formatting import format_percent
from mlgate.data.calendar import DAY, HOUR
from mlgate.data.time_split import TimeSplit
from mlgate.features.selection import REQUEST_TIME
from mlgate.probes.context import ProbeContext
from mlgate.probes.findings import Effect, Finding, ProbeOutcome

_GUARD_ID = "restated_features"
_MAX_LATE_FRACTION = 0.01
_MAX_LOAD_FRACTION = 0.05  # One load may take this fraction of the test period, or an hour.


def probe_late_values(context: ProbeContext) -> Iterator[ProbeOutcome]:
    """Yield a finding for each view whose values were restated or created after their use."""
    sample = context.aggregates.get_sample(context.role)
    selection = context.model_spec.selection
    split = context.spec.split
    if not sample or not selection.views or not sample.get_test_mask(split).any():
        return
    requests = sample.table.select([*selection.keys, REQUEST_TIME])
    requests = requests.filter(sample.get_test_mask(split))
    try:
        tables = context.find_late_values(selection, requests)
    except GateError as error:
        evidence = "The features could not be checked for values that were created late."
        yield Finding(
            _GUARD_ID, context.role, Effect.BETTER, evidence, str(error), is_confirmed=False
        )
        return
    fractions = {
        view_name: _count_unavailable_values(table, split) / len(requests)
        for view_name, table in tables.items()
    }
    late_views = [name for name, fraction in fractions.items() if fraction > _MAX_LATE_FRACTION]
    for view_name in late_views:
        evidence = (
            f"For {format_percent(fractions[view_name])} of the test rows, the view {view_name} "
            "gives values that were created or restated after the row's time, and so were not "
            "available then."
        )
        remedy = "Set feast.filter_by_created_timestamp to true, to score on what was known."
        yield Finding(_GUARD_ID, context.role, Effect.BETTER, evidence, remedy)
    if tables and not late_views:
        message = "The views that have created timestamps had their values in time."
        yield context.record(_GUARD_ID, "tested", message)


def _count_unavailable_values(late_values: pa.Table, split: TimeSplit) -> int:
    """Count the rows of `late_values`, other than those of bulk loads and of short delays.

    A job that writes a row in the first half of its own step is in time.
    """
    request_times = late_values["request_time"].to_numpy()
    created_times = late_values["created_time"].to_numpy()
    is_restated = late_values["is_restated"].to_numpy()
    max_delay = min(split.calendar.step or 2 * HOUR, 2 * DAY) // 2
    is_late = ~is_restated & (created_times - request_times > max_delay)
    is_bulk = _mark_bulk_loads(request_times[is_late], created_times[is_late], split)
    return int(is_restated.sum() + (~is_bulk).sum())


def _mark_bulk_loads(
    request_times: IntArray, created_times: IntArray, split: TimeSplit
) -> BoolArray:
    """Mark the rows of the largest load, and of each other that spans most of the test period."""
    load_duration = max(HOUR, int(_MAX_LOAD_FRACTION * split.length))
    is_bulk = np.zeros(len(created_times), bool)
    while not is_bulk.all():
        times = np.sort(created_times[~is_bulk])
        row_counts = np.searchsorted(times, times + load_duration) - np.arange(len(times))
        start = times[row_counts.argmax()]
        is_in_load = (start <= created_times) & (created_times < start + load_duration)
        if is_bulk.any() and np.ptp(request_times[is_in_load & ~is_bulk]) < split.length / 2:
            break
        is_bulk |= is_in_load
    return is_bulk
