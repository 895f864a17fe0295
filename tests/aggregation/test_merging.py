"""Merging batch aggregates gives the same report for any batching."""

import pickle
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlgate.aggregation.default_metric import resolve_default_metrics
from mlgate.aggregation.digest import format_digest
from mlgate.checks.context import CheckContext
from mlgate.checks.verdict import run_checks
from mlgate.core.grouping import get_sort_order
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import ModelName
from mlgate.core.schemas.run_details import Provenance
from mlgate.models.spec import Champion, ModelSet
from mlgate.report.builder import EvaluationResult, build_report
from tests.support.arrays import MODEL_SPEC, aggregate_series, create_spec
from tests.support.frames import assert_same_report, create_panel, score_frame

SERIES_COUNT = 14
STEP_COUNT = 48
SPEC = create_spec(
    STEP_COUNT,
    season=3,
    horizon=2,
    quantile=0.9,
    losses={"cubed": lambda actual, forecast: np.abs(actual - forecast) ** 3},
    champion={"metric": "rmsse", "confidence": 0.9},
    slices=[
        {"by": "series", "max_cubed": 1, "baseline": {}, "champion": {"confidence": 0.9}},
        {"by": "t", "min_r2": 0.5, "max_mase": 1, "max_max_error": 2},
    ],
)


def create_report(aggregates):
    spec = resolve_default_metrics(SPEC, aggregates)
    context = CheckContext(
        spec, aggregates, ModelSet(MODEL_SPEC, Champion(1, model_spec=MODEL_SPEC))
    )
    provenance = Provenance(
        evaluated_at="", data="", data_digest=format_digest(aggregates.digest), policy={}
    )
    return build_report(
        EvaluationResult(ModelName(name="m"), context, run_checks(context), ["id"], "y"), provenance
    )


@settings(max_examples=12)
@given(
    st.integers(0, 10**6), st.lists(st.integers(0, 4), min_size=SERIES_COUNT, max_size=SERIES_COUNT)
)
def test_report_is_independent_of_batching_and_merge_order(seed, batch_by_series):
    random = np.random.default_rng(seed)
    level, candidate_error, champion_error = random.normal(size=(3, SERIES_COUNT, STEP_COUNT))
    actual = level * random.gamma(2, 5, (SERIES_COUNT, 1)) + random.choice(
        [0, 1000], (SERIES_COUNT, 1)
    )
    actual[random.random(actual.shape) < 0.01] = np.nan
    champion_error[:, : STEP_COUNT // 2 + 3] = np.nan

    def aggregate_batch(series_ids):
        forecasts = {
            Role.CANDIDATE: (actual + candidate_error)[series_ids],
            Role.CHAMPION: (actual + champion_error)[series_ids],
        }
        return pickle.loads(
            pickle.dumps(aggregate_series(SPEC, actual[series_ids], forecasts, series_ids))
        )

    order = random.permutation(np.unique(batch_by_series))
    batch_aggregates = [
        aggregate_batch(np.flatnonzero(np.equal(batch_by_series, batch))) for batch in order
    ]
    right_folded = reduce(
        lambda accumulated, aggregates: aggregates + accumulated, batch_aggregates
    )
    for merged in (reduce(add, batch_aggregates), right_folded):
        assert_same_report(
            create_report(aggregate_batch(np.arange(SERIES_COUNT))), create_report(merged)
        )


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([1, 100, 250]), st.booleans(), st.booleans())
def test_forecast_file_report_is_independent_of_batch_size(
    seed, batch_rows, is_shuffled, is_irregular
):
    frame = create_panel(seed, series_count=7).assign(
        g=lambda rows: rows["f"] + 1, half=lambda rows: rows["y"] > 9
    )
    frame = frame.drop(frame[frame["f"].isna()].sample(seed % 9, random_state=seed).index)
    if is_irregular:
        frame["t"] += pd.to_timedelta(np.random.default_rng(seed).random(len(frame)) * 20, "h")
    frame = frame.sample(frac=1, random_state=0) if is_shuffled else frame
    options = {"slices": [{"by": "half", "max_mae": 9}], "prediction": ["f", "g"]}
    unbatched = score_frame(frame, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mlgate.engines.forecast_file.engine.BATCH_ROWS", batch_rows)
        assert_same_report(unbatched, score_frame(frame, **options))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=20))
def test_get_sort_order_is_stable(pairs):
    major, minor = np.array(pairs).T
    expected = sorted(range(len(pairs)), key=pairs.__getitem__)
    assert np.arange(len(pairs))[get_sort_order(major, minor)].tolist() == expected
