"""The `Engine` protocol: split the labels, and score models on them batch by batch."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

import pyarrow as pa

from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.aggregation.level_scores import score_levels
from mlgate.core.roles import Role
from mlgate.data.labels import LabelColumns, LabelSchema
from mlgate.data.time_split import TimeSplit
from mlgate.data.window import EvaluationWindow
from mlgate.engines.job import RetrievalError, RowSink, ScoringJob
from mlgate.engines.predictions_writer import PredictionsWriter
from mlgate.features.selection import FeatureSelection
from mlgate.models.predictor import Predictor

_MAX_BATCH_ROWS = 2_500_000
_MAX_BATCH_CELLS = 100_000_000  # Rows times features.


class Engine(Protocol):
    """Reads and processes the labels and features of one evaluation."""

    @property
    def label_schema(self) -> LabelSchema:
        """The name and columns of the label table, which are known before it is loaded."""

    def load_and_split_labels(
        self, columns: LabelColumns, window: EvaluationWindow, feature_count: int
    ) -> tuple[LabelColumns, TimeSplit]:
        """Load the labels. Return `columns` with the keys that identify a series, and the split."""

    def score(
        self, job: ScoringJob, predictors: Mapping[Role, Predictor], row_sink: RowSink | None
    ) -> BatchAggregates:
        """Fetch features, predict and aggregate, for each batch of the loaded labels."""

    def find_late_values(
        self, selection: FeatureSelection, requests: pa.Table
    ) -> dict[str, pa.Table]:
        """Return, for each view with created timestamps, the `requests` whose value came late.

        Each table has the columns `request_time` and `created_time`, in nanoseconds, and
        `is_restated`, which is true if the value replaced an earlier revision.
        """


def score_models(
    engine: Engine,
    job: ScoringJob,
    predictors: Mapping[Role, Predictor],
    writer: PredictionsWriter | None,
) -> BatchAggregates:
    """Run `job` on `engine`, and write the scored rows to `writer` if there is one.

    An on-demand view may reject the nulls in a series' first rows, which trainers drop. So if the
    retrieval fails, the job is retried with only recent training rows, and then with none.
    """
    attempts = [job]
    candidate = job.models.get(Role.CANDIDATE)
    if candidate and candidate.selection.is_on_demand:
        attempts += [job.with_recent_training_sample(), job.without_training_sample()]
    for attempt in attempts:
        if writer:
            writer.discard_rows()
        try:
            aggregates = engine.score(attempt, predictors, writer.add_rows if writer else None)
            break
        except RetrievalError:
            if attempt is attempts[-1]:
                raise
    if writer:
        writer.write_file()
    aggregates = score_levels(aggregates, job.spec)
    is_training_sample_missing = bool(candidate) and not attempt.sample_fractions.training
    return replace(aggregates, is_training_sample_missing=is_training_sample_missing)


def get_default_batch_rows(feature_count: int) -> int:
    """Return the number of label rows in a batch, which falls with `feature_count`."""
    return min(_MAX_BATCH_ROWS, _MAX_BATCH_CELLS // feature_count)
