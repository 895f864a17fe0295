"""`ScoringJob`: the input of an engine, as picklable data that can be sent to a Spark executor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.feature_statistics import Gap
from mlgate.aggregation.row_sample import SampleFractions
from mlgate.aggregation.withholding import Withholding
from mlgate.core.arrays import IntArray
from mlgate.core.errors import GateError
from mlgate.core.forecasts import ForecastProblem
from mlgate.core.roles import Role
from mlgate.data.labels import LabelColumns
from mlgate.data.timeline import MAX_TIME
from mlgate.models.spec import ModelSpec

type RowSink = Callable[[pa.Table], None]
"""A callback that receives each batch's scored rows, with their forecasts and features."""


@dataclass(frozen=True)
class ScoringJob:
    """The parameters of one scoring pass over the label table."""

    spec: EvaluationSpec
    columns: LabelColumns
    models: Mapping[Role, ModelSpec]
    sample_fractions: SampleFractions
    excluded_gaps: Mapping[Role, tuple[Gap, ...]] = field(default_factory=dict)
    """A model is not scored on the rows that its gaps identify."""
    withholdings: Mapping[Role, Withholding | None] = field(default_factory=dict)
    """For a probe, the inputs to withhold from a model."""

    @property
    def last_unlabelled_time(self) -> int:
        """The time up to which unlabelled test rows need features too.

        They need them for a limit on predictions, for their later steps or for their slice.
        """
        policy = self.spec.policy
        split = self.spec.split
        if policy.has_prediction_limits:
            return MAX_TIME
        return split.end if policy.slices or policy.outputs.steps else split.start - 1

    @property
    def retrieval_roles(self) -> dict[Role, Role]:
        """For each model, the role whose feature retrieval it uses.

        That is the candidate, if its features include the model's, and otherwise the model itself.
        """
        candidate_selection = self.models[Role.CANDIDATE].selection
        return {
            role: Role.CANDIDATE if candidate_selection.covers(model_spec.selection) else role
            for role, model_spec in self.models.items()
        }

    def get_fold_cutoffs(self, times: IntArray) -> IntArray:
        """Return the last fold cutoff of the backtest before each of the test `times`."""
        cutoffs = self.spec.split.fold_cutoffs
        return np.array(cutoffs)[np.searchsorted(cutoffs, times) - 1]

    def with_recent_training_sample(self) -> ScoringJob:
        """Return a job that samples training rows only one test period's length back."""
        split = self.spec.split
        fractions = self.sample_fractions
        min_time = max(split.start - split.length, fractions.min_time)
        recent_fractions = replace(fractions, training=fractions.test, min_time=min_time)
        return replace(self, sample_fractions=recent_fractions)

    def without_training_sample(self) -> ScoringJob:
        """Return a job that samples no training rows."""
        return replace(self, sample_fractions=replace(self.sample_fractions, training=0))


class RetrievalError(GateError):
    """The candidate's features could not be fetched."""


def handle_retrieval_error(role: Role, error: GateError) -> BatchAggregates:
    """Return aggregates that mark `role` as unscorable. For the candidate, raise instead."""
    if role is Role.CANDIDATE:
        raise RetrievalError(str(error)) from error
    return BatchAggregates(problems={role: ForecastProblem(f"has no features. {error}")})
