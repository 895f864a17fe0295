"""`ForecastFile`, and the names of the columns that parsing adds to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from mlgate.core.arrays import IntArray
from mlgate.core.grouping import encode_groups
from mlgate.data.revisions import REVISION_COLUMN
from mlgate.engines.forecast_file.file_columns import FileColumns
from mlgate.io.time_zones import TimeZone

FILE_TIME_COLUMN = "mlgate:time"
FILE_CUTOFF_COLUMN = "mlgate:cutoff"
FILE_MODEL_COLUMN = "mlgate:model"
FILE_LEVEL_COLUMN = "mlgate:level"
ROW_KEY_COLUMNS = (FILE_CUTOFF_COLUMN, FILE_MODEL_COLUMN, FILE_LEVEL_COLUMN, REVISION_COLUMN)
"""The optional columns that identify a row, along with its series and its time."""


@dataclass(frozen=True)
class ForecastFile:
    """The parsed contents of a forecast file."""

    name: str
    columns: FileColumns
    table: pa.Table
    """The required columns, with `FILE_TIME_COLUMN` and those of `ROW_KEY_COLUMNS` that apply.

    If the file has no time column, each series' rows are numbered as consecutive steps.
    """
    zone: TimeZone | None
    """None if the times are step numbers."""

    def encode_rows(self, key_columns: Sequence[str]) -> IntArray:
        """Return a code for each combination of the series and any of `key_columns` that exist."""
        names = [
            *self.columns.series,
            *(name for name in key_columns if name in self.table.column_names),
        ]
        return encode_groups([self.table[name] for name in names], len(self.table))[0]
