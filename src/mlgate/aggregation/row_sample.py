"""A bounded sample of training and test rows with their features, for guards and the diagnosis.

Rows are sampled by a hash of their series and time, so the sample is independent of batching, row
order and engine.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from pandas.util import hash_array

from mlgate.aggregation.panel import Panel
from mlgate.core.arrays import BoolArray, FloatArray, IntArray
from mlgate.core.roles import Role
from mlgate.data.time_split import TimeSplit
from mlgate.io.columns import normalize_column

# The limits apply to each side of the split. A cell is one feature of one row.
MAX_SAMPLE_ROWS = 20_000
_MIN_SAMPLE_ROWS = 2_000
_MAX_SAMPLE_CELLS = 4_000_000

_SERIES_COLUMN = "mlgate:series"
_TIME_COLUMN = "mlgate:time"
_ACTUAL_COLUMN = "mlgate:actual"
_PREVIOUS_ACTUAL_COLUMN = "mlgate:previous"


@dataclass(frozen=True)
class SampleFractions:
    """The probability that a training row and a test row are sampled."""

    training: float
    test: float
    min_time: int = np.iinfo(np.int64).min
    """Earlier rows are never sampled."""

    @classmethod
    def from_split(cls, split: TimeSplit, feature_count: int) -> SampleFractions:
        """Return the fractions that give the same expected sample size on each side of `split`."""
        row_count = max(_MIN_SAMPLE_ROWS, min(MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // feature_count))
        return cls(
            row_count / max(split.training_row_count, 1), row_count / max(split.test_row_count, 1)
        )


def hash_series_names(panel: Panel) -> IntArray:
    """Return a 64-bit hash of each series name, of shape (series,)."""
    return hash_array(panel.names.to_numpy(), categorize=False)


def compute_sample_draws(panel: Panel) -> FloatArray:
    """Return a number in [0, 1) for each row, which depends only on its series and time."""
    time_hashes = hash_array(panel.times) | np.uint64(1)
    row_hashes = hash_series_names(panel)[panel.series] * time_hashes[panel.time_codes]
    return (row_hashes >> np.uint64(40)).astype(np.float64) / 2**24


@dataclass(frozen=True)
class RowSample:
    """The sampled rows. Every array has shape (rows,), and is sorted by series and time."""

    batch_tables: tuple[pa.Table, ...]

    @classmethod
    def collect(
        cls, panel: Panel, rows: IntArray, features: pa.Table, forecasts: Mapping[Role, FloatArray]
    ) -> RowSample:
        """Return the sample of the panel indices `rows`.

        `features` and `forecasts` are aligned with `rows`. Forecasts are NaN in training rows.
        """
        has_previous = (rows > 0) & (panel.series[rows - 1] == panel.series[rows])
        columns = dict(zip(features.column_names, features.columns, strict=True))
        columns |= {
            _SERIES_COLUMN: panel.names.take(panel.series[rows]),
            _TIME_COLUMN: panel.get_times(rows),
            _ACTUAL_COLUMN: panel.actual[rows],
            _PREVIOUS_ACTUAL_COLUMN: np.where(has_previous, panel.actual[rows - 1], np.nan),
        }
        columns |= {f"mlgate:{role.value}": values for role, values in forecasts.items()}
        return cls((pa.table(columns, metadata=features.schema.metadata),))

    def __add__(self, other: RowSample) -> RowSample:
        return RowSample(self.batch_tables + other.batch_tables)

    @cached_property
    def table(self) -> pa.Table:
        """The columns that Feast returned, and those that the other properties read."""
        table = pa.concat_tables(self.batch_tables, promote_options="permissive")
        sort_keys = (_SERIES_COLUMN, _TIME_COLUMN, _ACTUAL_COLUMN)
        return table.sort_by([(name, "ascending") for name in sort_keys])

    def get_column(self, name: str) -> pa.ChunkedArray:
        """Return the normalized values of the column `name`."""
        return normalize_column(self.table[name])

    @property
    def series_names(self) -> pa.ChunkedArray:
        return self.table[_SERIES_COLUMN]

    @cached_property
    def time(self) -> IntArray:
        return self.table[_TIME_COLUMN].to_numpy()

    @cached_property
    def actual(self) -> FloatArray:
        return self.table[_ACTUAL_COLUMN].to_numpy()

    @cached_property
    def previous_actual(self) -> FloatArray:
        """The actual of the previous row in the full series, or NaN for a series' first row."""
        return self.table[_PREVIOUS_ACTUAL_COLUMN].to_numpy()

    @cached_property
    def forecast(self) -> FloatArray:
        """The candidate's point forecast."""
        return self.get_forecast(Role.CANDIDATE)

    @cached_property
    def champion(self) -> FloatArray:
        """The champion's point forecast."""
        return self.get_forecast(Role.CHAMPION)

    def get_forecast(self, role: Role) -> FloatArray:
        """Return the point forecast of the model in `role`, which is NaN where it made none."""
        return self.table[f"mlgate:{role.value}"].to_numpy()

    def get_test_mask(self, split: TimeSplit) -> BoolArray:
        """Return which rows are in the test period of `split`."""
        return split.mark_test_times(self.time)
