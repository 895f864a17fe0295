"""`run_evaluation`: from a model version and a window of labels to a verdict.

`evaluate`, `monitor`, `backtest` and `score` all call it. A label row passes through:

1. `engines/local.py`, which reads it in a batch of complete series and fetches its features.
2. `engines/batch.py`, which runs the models on it if it is a test row.
3. `aggregation/aggregator.py`, which adds its errors to small sums that merge across batches.
4. `pipeline/fair_test.py`, which checks those sums against the policy, and probes the test.
5. `pipeline/publish.py`, which `gate.py` calls to write the verdict tag and the reports.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.row_sample import SampleFractions
from mlgate.config.policy import Policy
from mlgate.core.formatting import ProgressCallback
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import ModelName
from mlgate.data.labels import LabelColumns, LabelSchema
from mlgate.data.time_split import TimeSplit
from mlgate.data.train_end import TrainEnd
from mlgate.data.window import EvaluationWindow
from mlgate.engines.base import Engine, score_models
from mlgate.engines.job import ScoringJob
from mlgate.engines.predictions_writer import PredictionsWriter
from mlgate.metrics.base import Metric
from mlgate.models.predictor import Predictor
from mlgate.models.spec import ModelSet
from mlgate.pipeline.fair_test import ScoredModels
from mlgate.pipeline.health import reach_health
from mlgate.report.builder import EvaluationResult


@dataclass(frozen=True)
class RequiredInputs:
    """The label columns that a version needs, and the number of its features."""

    columns: LabelColumns
    feature_count: int = 1
    train_end: TrainEnd | None = None
    """The candidate's tag, which may move the start of the test period."""


@dataclass(frozen=True)
class LoadedModels:
    """The models to score, and a predictor for each."""

    models: ModelSet = field(default_factory=ModelSet)
    predictors: Mapping[Role, Predictor] = field(default_factory=dict)


class VersionProvider(Protocol):
    """Provides the version to evaluate, and the models to compare it with.

    The version is a registered one, an estimator to backtest, or a column of stored forecasts.
    """

    @property
    def name(self) -> ModelName:
        """The name that the report shows."""

    def resolve_inputs(self, schema: LabelSchema) -> RequiredInputs:
        """Determine the features of each model, and so the label columns to read."""

    def load_models(self, columns: LabelColumns, split: TimeSplit) -> LoadedModels:
        """Return the candidate and the models to compare it with, which may depend on `split`."""


def run_evaluation(
    version: VersionProvider,
    window: EvaluationWindow,
    *,
    engine: Engine,
    policy: Policy,
    metrics: Mapping[str, Metric],
    has_details: bool = True,
    predictions_writer: PredictionsWriter | None = None,
    progress: ProgressCallback = lambda _: None,
) -> EvaluationResult:
    """Score `version` on the labels in `window`, and check the scores against `policy`.

    `metrics` is the result of `Policy.load_metrics`. If `has_details` is false, only those metrics
    and the aggregates that the rules require are computed. The only file written is that of
    `predictions_writer`. Raise `GateError` if there can be no verdict.
    """
    inputs = version.resolve_inputs(engine.label_schema)
    window = replace(window, train_end=inputs.train_end)
    progress("Splitting the label table")
    columns, split = engine.load_and_split_labels(inputs.columns, window, inputs.feature_count)
    if not split.cross_section and not split.has_row_cutoffs:
        policy.require_horizon()
    loaded = version.load_models(columns, split)
    is_regular = split.calendar.step is not None and not split.cross_section
    is_panel = is_regular and bool(columns.keys) and not split.has_one_row_per_step
    spec = EvaluationSpec(policy, split, metrics, has_details, is_panel=is_panel)

    sample_fractions = SampleFractions.from_split(split, inputs.feature_count)

    def score(models: ModelSet) -> ScoredModels:
        job = ScoringJob(spec, columns, models.specs, sample_fractions)
        aggregates = score_models(engine, job, loaded.predictors, predictions_writer)
        return ScoredModels(engine, job, models, loaded.predictors, aggregates)

    scored = score(loaded.models)
    models = scored.find_local_clocks()
    if models is not loaded.models:
        scored = score(models)
    progress("Checking")
    context, summary = reach_health(scored) if split.monitoring else scored.reach_verdict()
    return EvaluationResult(version.name, context, summary, columns.keys, columns.target_column)
