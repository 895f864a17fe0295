"""The row sample in the form that the diagnosis uses: errors, and encoded variables."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from mlgate.aggregation.row_sample import RowSample
from mlgate.core.arrays import BoolArray, FloatArray, IntArray, divide_or_default, sum_by_group
from mlgate.data.time_split import TimeSplit
from mlgate.io.columns import normalize_unicode, to_floats, to_groupable
from mlgate.io.time_zones import MIXED_OFFSETS
from mlgate.models.spec import ModelSpec

type VariableRole = Literal["feature", "key", "calendar", "target"]

_FORECAST_BIN_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995)
_MIN_ROWS_PER_FORECAST_BIN = 20


@dataclass(frozen=True)
class Variable:
    """A numeric or categorical column of the sample."""

    name: str
    role: VariableRole
    values: FloatArray
    """Numbers, or indices into `categories`, of shape (rows,). NaN represents null."""
    categories: list[str] | None = None
    is_input: bool = False
    """Whether the model's forecasts can depend on the variable."""

    @classmethod
    def from_column(
        cls, name: str, role: VariableRole, column: pa.ChunkedArray, *, is_input: bool
    ) -> Self:
        """Encode `column`. Keys, booleans and non-numeric columns become categorical."""
        if role != "key" and not pa.types.is_boolean(column.type):
            numbers = to_floats(column)
            if numbers is not None:
                values = np.where(np.isfinite(numbers), numbers, np.nan)
                return cls(name, role, values, None, is_input)
        encoded = to_groupable(column).combine_chunks().dictionary_encode()
        dictionary = pa.chunked_array([encoded.dictionary.cast(pa.string())])
        categories = normalize_unicode(dictionary).to_pylist()
        codes = encoded.indices.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return cls(name, role, codes, categories, is_input)


@dataclass(frozen=True)
class DiagnosisSample:
    """The sampled training and test rows.

    Every array and mask has shape (rows,). Training rows have no forecast.
    """

    rows: RowSample
    model_spec: ModelSpec
    split: TimeSplit
    target_name: str

    @cached_property
    def is_test(self) -> BoolArray:
        return self.rows.get_test_mask(self.split)

    @cached_property
    def error(self) -> FloatArray:
        return self.rows.actual - self.rows.forecast

    @cached_property
    def test_mae(self) -> float:
        return self.compute_mae(self.is_test)

    def compute_mae(self, mask: BoolArray) -> float:
        """Return the mean absolute error of the rows in `mask`."""
        return float(np.abs(self.error[mask]).mean())

    @cached_property
    def target(self) -> Variable:
        return Variable(self.target_name, "target", self.rows.actual)

    @cached_property
    def variables(self) -> list[Variable]:
        """The supported features, followed by the keys."""
        selection = self.model_spec.selection
        input_columns = set(self.model_spec.inputs.values())

        def encode_column(name: str, role: VariableRole, column_name: str) -> Variable:
            column = self.rows.get_column(column_name)
            return Variable.from_column(name, role, column, is_input=column_name in input_columns)

        features = [
            encode_column(name, "feature", column_name)
            for name, column_name in selection.columns_by_name.items()
            if name not in self.unsupported_features
        ]
        return features + [encode_column(key, "key", key) for key in selection.keys]

    @cached_property
    def unsupported_features(self) -> list[str]:
        """The features that are neither numeric nor categorical: lists, structs and times."""
        schema = self.rows.table.schema
        dtypes = {
            name: schema.field(column_name).type
            for name, column_name in self.model_spec.selection.columns_by_name.items()
        }
        return [
            name
            for name, dtype in dtypes.items()
            if pa.types.is_nested(dtype) or pa.types.is_temporal(dtype)
        ]

    @cached_property
    def local_times(self) -> tuple[IntArray, pd.DatetimeIndex] | None:
        """Each row's index into the distinct timestamps, and those timestamps in local time.

        It is None if the calendar has no single time zone.
        """
        zone = self.split.calendar.zone
        if zone is None or zone == MIXED_OFFSETS:
            return None
        time_indices, times = pd.factorize(self.rows.time)
        return time_indices, zone.to_local_time(times)

    def derive_calendar_variables(self) -> Iterator[Variable]:
        """Yield `hour` and `weekday`, as slice rules name them, unless a variable has that name."""
        if not self.local_times:
            return
        time_indices, times = self.local_times
        used_names = {variable.name for variable in self.variables}
        day_codes, day_names = pd.factorize(times.day_name())
        if "hour" not in used_names:
            yield Variable("hour", "calendar", times.hour.to_numpy(float)[time_indices])
        if "weekday" not in used_names:
            codes = day_codes[time_indices].astype(float)
            yield Variable("weekday", "calendar", codes, list(day_names))

    def estimate_expected_loss(self, loss: FloatArray, fit_mask: BoolArray) -> FloatArray:
        """Return, for each test row, the mean `loss` of forecasts of the same magnitude.

        The rows in `fit_mask` are binned by forecast, and their bin means are interpolated.
        """
        forecasts = self.rows.forecast[fit_mask]
        losses = loss[fit_mask]
        levels = [
            level
            for level in _FORECAST_BIN_LEVELS
            if min(level, 1 - level) * len(forecasts) >= _MIN_ROWS_PER_FORECAST_BIN
        ]
        bin_indices = np.searchsorted(np.unique(np.quantile(forecasts, levels)), forecasts)
        row_counts = np.bincount(bin_indices)

        def compute_bin_means(values: FloatArray) -> FloatArray:
            sums = sum_by_group(bin_indices, values, len(row_counts))
            return divide_or_default(sums, row_counts)[row_counts > 0]

        return np.interp(
            self.rows.forecast, compute_bin_means(forecasts), compute_bin_means(losses)
        )

    def compute_excess_error_fraction(self, mask: BoolArray) -> float:
        """Return the excess error of the test rows in `mask`, as a fraction of all test error.

        The excess is relative to the other test rows with forecasts of the same magnitude.
        """
        loss = np.abs(self.error)
        excess = loss - self.estimate_expected_loss(loss, self.is_test & ~mask)
        return float(excess[mask].sum() / loss[self.is_test].sum()) if self.test_mae else 0.0
