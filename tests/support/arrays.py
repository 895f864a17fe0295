"""Aggregates and check contexts built from NumPy arrays, without Feast, MLflow or files."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from mlgate.aggregation.aggregator import BatchAggregator
from mlgate.aggregation.default_metric import resolve_default_metrics
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.panel import Panel
from mlgate.checks.context import CheckContext
from mlgate.config.policy import Policy
from mlgate.core.forecasts import Forecast
from mlgate.core.roles import Role
from mlgate.data.calendar import Calendar
from mlgate.data.time_split import TimeSplit
from mlgate.features.selection import FeatureSelection
from mlgate.models.spec import Champion, ModelSet, ModelSpec

MODEL_SPEC = ModelSpec("m", 2, "", FeatureSelection((), None, {}, {}, {}), {})


def create_spec(step_count, **settings):
    """Return a spec whose test period is the second half of `step_count` steps."""
    policy = Policy(require_train_end=False, **settings)
    return EvaluationSpec(
        policy,
        TimeSplit(step_count // 2, step_count - 1, Calendar(None, 1)),
        policy.load_metrics(Path()),
    )


def aggregate_series(spec, actual, forecasts, series_ids=None):
    """Aggregate `actual` and each of `forecasts`, all of shape (series_count, step_count)."""
    series_count, step_count = actual.shape
    series_ids = np.arange(series_count) if series_ids is None else series_ids
    columns = {
        "id": np.repeat(series_ids, step_count),
        "t": np.tile(np.arange(step_count), series_count),
        "y": actual.ravel(),
    }
    panel = Panel.from_table(pa.table(columns), ["id"], "t", "y")
    is_test_row = panel.time_codes >= step_count // 2
    scored_indices = np.flatnonzero(is_test_row & ~np.isnan(panel.actual))
    scored_forecasts = {
        role: Forecast(values.ravel()[scored_indices]) for role, values in forecasts.items()
    }
    return BatchAggregator(panel, is_test_row, scored_indices, spec).aggregate(scored_forecasts)


def compare_forecasts(actual, candidate_forecast, champion_forecast, **settings):
    """Return a CheckContext. NaN in `champion_forecast` marks the champion's training rows."""
    spec = create_spec(actual.shape[1], **settings)
    aggregates = aggregate_series(
        spec, actual, {Role.CANDIDATE: candidate_forecast, Role.CHAMPION: champion_forecast}
    )
    spec = resolve_default_metrics(spec, aggregates)
    return CheckContext(spec, aggregates, ModelSet(MODEL_SPEC, Champion(1, model_spec=MODEL_SPEC)))
