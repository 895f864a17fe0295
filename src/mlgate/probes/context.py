"""What a probe of one model can read and call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.row_sample import RowSample
from mlgate.aggregation.withholding import Withholding
from mlgate.core.arrays import BoolArray, FloatArray, IntArray
from mlgate.core.forecasts import Forecast
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import GuardResult, GuardStatus
from mlgate.features.selection import FeatureSelection
from mlgate.models.predictor import Predictor
from mlgate.models.spec import ModelSpec

_MIN_RECENT_ROWS = 200
_MAX_RECENT_ROWS = 2000


@dataclass(frozen=True)
class ProbeContext:
    """One model after scoring. Arrays and masks are aligned with `sample`."""

    spec: EvaluationSpec
    aggregates: BatchAggregates
    role: Role
    model_spec: ModelSpec
    predictor: Predictor
    find_late_values: Callable[[FeatureSelection, pa.Table], Mapping[str, pa.Table]]
    """See `Engine.find_late_values`."""
    score_withheld: Callable[[Role, Withholding | None], BatchAggregates]
    """Scores all rows again, with some of one model's inputs withheld."""

    def record(self, guard_id: str, status: GuardStatus, message: str) -> GuardResult:
        """Return the report's entry for a guard that has no finding."""
        return GuardResult(id=guard_id, role=self.role.value, status=status, message=message)

    @property
    def has_forecasts(self) -> bool:
        """Whether the model's predictions are valid, and include sampled rows."""
        if not self.aggregates.is_scored or self.role in self.aggregates.problems:
            return False
        return self.aggregates.get_sample(self.role) is not None and bool(self.is_test.any())

    @cached_property
    def sample(self) -> RowSample:
        sample = self.aggregates.get_sample(self.role)
        assert sample
        return sample

    @cached_property
    def inputs(self) -> pa.Table:
        return self.model_spec.select_inputs(self.sample.table)

    @cached_property
    def forecast(self) -> FloatArray:
        """The point forecast, which is NaN outside the model's test rows."""
        return self.sample.get_forecast(self.role)

    @cached_property
    def is_test(self) -> BoolArray:
        """The rows that the model was scored on."""
        return ~np.isnan(self.forecast)

    @cached_property
    def is_early_test(self) -> BoolArray:
        """The first quarter of the rows that the model was scored on."""
        time = self.sample.time
        return self.is_test & (time <= np.quantile(time[self.is_test], 0.25, method="lower"))

    @cached_property
    def is_training(self) -> BoolArray:
        """The rows before those that the model was scored on."""
        return self.sample.time < self.sample.time[self.is_test].min()

    @cached_property
    def recent_training_rows(self) -> IntArray:
        """The indices of the latest rows that the model should have been trained on.

        It may reject nulls, so the rows that have any are omitted, unless most rows have.
        """
        time = self.sample.time
        cutoff = self.model_spec.get_training_cutoff(self.spec.split)
        mask = self.is_training
        if cutoff is not None and (mask & (time <= cutoff)).sum() >= _MIN_RECENT_ROWS:
            mask = mask & (time <= cutoff)
        for column in self.inputs.columns:
            is_null = column.is_null(nan_is_null=True).to_numpy()
            if is_null[mask].sum() <= mask.sum() / 2:
                mask = mask & ~is_null
        rows = np.flatnonzero(mask)
        row_count = np.clip(self.is_test.sum(), _MIN_RECENT_ROWS, _MAX_RECENT_ROWS)
        return np.sort(rows[np.argsort(time[rows], kind="stable")[-row_count:]])

    @cached_property
    def recent_training_errors(self) -> FloatArray:
        """The absolute errors at `recent_training_rows`, which are NaN if the model fails."""
        rows = self.recent_training_rows
        return np.abs(self.sample.actual[rows] - self.predict_points(self.inputs.take(rows)))

    def predict_points(self, inputs: pa.Table) -> FloatArray:
        """Return the point forecasts for `inputs`, which are all NaN if the model fails."""
        outcome = self.predictor.predict(inputs) if len(inputs) else None
        return outcome.point if isinstance(outcome, Forecast) else np.full(len(inputs), np.nan)
