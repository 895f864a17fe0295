"""Determining whether a model reads its time input as UTC or as the labels' local time."""

from dataclasses import replace

import numpy as np

from mlgate.features.selection import REQUEST_TIME
from mlgate.io.time_zones import UTC, TimeZone
from mlgate.probes.context import ProbeContext

_MIN_STANDARD_ERRORS = 3


def find_local_clock(context: ProbeContext) -> TimeZone | None:
    """Return the local zone in which the model fits its training rows better than in UTC, if any.

    No test row is used, so the choice cannot flatter the model.
    """
    split = context.spec.split
    zones = [zone for zone in (split.label_zone, split.calendar.zone) if zone and zone != UTC]
    model_spec = context.model_spec
    takes_time = model_spec.is_registered and REQUEST_TIME in model_spec.inputs.values()
    if not zones or not takes_time or not context.has_forecasts:
        return None
    rows = context.recent_training_rows
    if not len(rows):
        return None
    for zone in dict.fromkeys(zones):
        inputs = replace(model_spec, clock=zone).select_inputs(context.sample.table)
        errors = np.abs(context.sample.actual[rows] - context.predict_points(inputs.take(rows)))
        gains = context.recent_training_errors - errors
        if gains.mean() > _MIN_STANDARD_ERRORS * gains.std() / np.sqrt(len(rows)):
            return zone
    return None
