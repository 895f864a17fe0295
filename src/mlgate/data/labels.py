"""The required columns of the label table, and their conversion and validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from mlgate.core.arrays import MAX_MAGNITUDE
from mlgate.core.errors import GateError
from mlgate.data.given_split import GivenSplit
from mlgate.data.revisions import REVISION_COLUMN, to_revisions
from mlgate.io.columns import find_column, is_string_type, normalize_column
from mlgate.io.numbers import DecimalMark, to_numbers
from mlgate.io.timestamps import to_timestamps

WEIGHT_COLUMN = "mlgate_weight"
"""The numbers in `LabelColumns.weight_column`, which may also be a key or the target."""
_TRUE_TIME_COLUMN = "mlgate_true_time"


@dataclass(frozen=True)
class LabelSchema:
    """The metadata of the label table that an engine has before it loads the rows."""

    table_name: str
    column_names: Sequence[str]
    time_column: str
    """The name of the timestamp column."""
    decimal_mark: DecimalMark = "."
    revision_column: str | None = None


@dataclass(frozen=True)
class LabelColumns:
    """The columns to read from the label table, and how to parse them."""

    table_name: str
    time_column: str
    target_column: str
    keys: tuple[str, ...]
    """The join keys that identify a series."""
    extra_columns: Mapping[str, str] = field(default_factory=dict)
    """Additional columns to read, each mapped to its purpose for error messages."""
    declared_types: Mapping[str, pa.DataType | None] = field(default_factory=dict)
    """The types that Feast declares, to which string columns are converted."""
    decimal_mark: DecimalMark = "."
    has_step_numbers: bool = False
    """Whether times are step numbers, as they may be in a forecast file."""
    end_time: int | None = None
    """Rows later than this are dropped."""
    optional_keys: tuple[str, ...] = ()
    """The table's other Feast join keys, which may be required to identify a series."""
    start_time: int | None = None
    """Rows earlier than this are dropped."""
    revision_column: str | None = None
    revision_keys: tuple[str, ...] = ()
    """The columns, the time among them, that are equal in all revisions of a label."""
    weight_column: str | None = None
    given_split: GivenSplit | None = None

    @property
    def request_time_column(self) -> str:
        """The column with the true times, which differ if `given_split` moves the training rows."""
        is_moved = self.given_split and self.given_split.training_offset
        return _TRUE_TIME_COLUMN if is_moved else self.time_column

    @property
    def purposes(self) -> dict[str, str]:
        """The purpose of each required column, by name."""
        join_keys = (*self.keys, *self.optional_keys, *self.revision_keys)
        return {
            **self.extra_columns,
            **({self.given_split.column: "training.split_column"} if self.given_split else {}),
            **dict.fromkeys(join_keys, "a join key in Feast"),
            **({self.revision_column: "features.revision_column"} if self.revision_column else {}),
            self.time_column: "features.timestamp_column",
            self.target_column: "training.target_column",
        }

    def locate_columns(self, available_names: Sequence[str]) -> dict[str, str]:
        """Map each required column to its name in `available_names`, which are the table's."""
        return {
            name: find_column(available_names, name, self.table_name, purpose)
            for name, purpose in self.purposes.items()
        }

    def clean_table(self, table: pa.Table) -> pa.Table:
        """Convert times to UTC nanoseconds and the target to float64, and apply the time range.

        With a `revision_column`, append `REVISION_COLUMN`, and with a `weight_column`,
        `WEIGHT_COLUMN`. Raise `GateError` if a time or a key is null, or if the target exceeds
        `MAX_MAGNITUDE`.
        """
        columns = {name: self._convert_column(name, table[name]) for name in table.column_names}
        for name in (self.time_column, *self.keys):
            if columns[name].null_count:
                raise GateError(
                    f"{self.table_name}: {name} is empty in some rows, so they cannot be assigned "
                    "to a series or a time. Fill them in or remove them."
                )
        target = columns[self.target_column].to_numpy()
        if (target > MAX_MAGNITUDE).any() or (target < -MAX_MAGNITUDE).any():
            raise GateError(
                f"{self.table_name}: {self.target_column} holds a value that is infinite or beyond "
                f"{MAX_MAGNITUDE:g}. Correct it, or leave it empty."
            )
        if self.revision_column:
            column_label = f"{self.table_name}: {self.revision_column}"
            revisions = to_revisions(table[self.revision_column], column_label, self.decimal_mark)
            columns[REVISION_COLUMN] = pa.chunked_array([revisions])
        if self.weight_column in columns:
            column_label = f"{self.table_name}: {self.weight_column}"
            weights = to_numbers(table[self.weight_column], column_label, self.decimal_mark)
            columns[WEIGHT_COLUMN] = weights
        if self.given_split:
            columns[self.request_time_column] = columns[self.time_column]
            table = self.given_split.apply(pa.table(columns), self.time_column, self.table_name)
        else:
            table = pa.table(columns)
        for bound, compare in ((self.start_time, pc.greater_equal), (self.end_time, pc.less_equal)):
            if bound is not None:
                table = table.filter(compare(table[self.time_column].cast(pa.int64()), bound))
        return table

    def _convert_column(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """Convert `column` to the type of the target, of a time, or that Feast declares."""
        column_label = f"{self.table_name}: {name}"
        if name == self.target_column:
            return to_numbers(column, column_label, self.decimal_mark)
        column = normalize_column(column)
        if name == self.time_column:
            return column if self.has_step_numbers else to_timestamps(column, column_label)
        dtype = self.declared_types.get(name)
        if not is_string_type(column.type) or dtype is None or is_string_type(dtype):
            return column
        if pa.types.is_timestamp(dtype):
            return to_timestamps(column, column_label)
        try:
            return column.cast(dtype)
        except pa.ArrowInvalid:
            numbers = to_numbers(column, column_label, self.decimal_mark)
        try:
            return numbers.cast(dtype)  # A string such as "7.0" casts to an integer only via float.
        except pa.ArrowInvalid:
            raise GateError(
                f"{column_label} must hold {dtype} values, as Feast declares. Correct it."
            ) from None
