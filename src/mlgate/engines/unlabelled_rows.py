"""Predicting the test rows that have no label, for `min_prediction` and `max_prediction`."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from mlgate.aggregation.aggregator import BatchAggregator
from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.aggregation.slicing import FeatureLookup
from mlgate.aggregation.unscored_forecasts import LIMITED_ROLES
from mlgate.core.arrays import IntArray
from mlgate.core.forecasts import Forecast
from mlgate.core.roles import Role
from mlgate.engines.job import ScoringJob
from mlgate.models.predictor import Predictor


def predict_unlabelled_rows(
    job: ScoringJob,
    rows: IntArray,
    features: Mapping[Role, pa.Table],
    predictors: Mapping[Role, Predictor],
    aggregator: BatchAggregator,
    get_feature: FeatureLookup,
) -> BatchAggregates:
    """Predict the panel indices `rows` from their `features`, and aggregate the extremes.

    A row whose label has not arrived may lack its features too. So rows with a null input are
    predicted in a separate call, and a model that cannot predict them has no problem recorded.
    """
    aggregates = BatchAggregates()
    for role in LIMITED_ROLES:
        if role not in features:
            continue
        inputs = job.models[role].select_inputs(features[role])
        has_null_input = np.zeros(len(rows), bool)
        for column in inputs.columns:
            has_null_input |= column.is_null(nan_is_null=True).to_numpy()
        masks = [~has_null_input]
        if job.spec.policy.missing_features != "exclude":
            masks.append(has_null_input)
        for mask in filter(np.any, masks):
            outcome = predictors[role].predict(inputs.filter(mask))
            if isinstance(outcome, Forecast):
                aggregates += aggregator.aggregate_unscored(role, rows[mask], outcome, get_feature)
            elif mask is not has_null_input:
                aggregates += BatchAggregates(problems={role: outcome})
    return aggregates
