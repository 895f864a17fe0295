"""A file or a DataFrame of forecasts, whose columns are read on demand."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from mlgate.core.errors import wrap_errors
from mlgate.io.columns import INDEX_COLUMN, has_column, join_column_levels
from mlgate.io.numbers import DecimalMark, detect_decimal_mark
from mlgate.io.tables import TableSource, open_source

_PARQUET_INDEX_COLUMN = "__index_level_0__"


@dataclass(frozen=True)
class RawTable:
    """The user's table, before its values are parsed."""

    name: str
    column_names: list[str]
    _source: TableSource | pd.DataFrame

    @classmethod
    def open(cls, data: pd.DataFrame | str | os.PathLike[str], known_column: str) -> RawTable:
        """Open `data`. `known_column` names a column, and identifies a CSV's header."""
        if isinstance(data, pd.DataFrame):
            frame = _flatten_frame(data)
            return cls("The frame", list(frame.columns), frame)
        source = open_source(os.fspath(data), known_column=known_column, keep_index=True)
        names = source.dataset.schema.names
        if not has_column(names, INDEX_COLUMN):
            names = [INDEX_COLUMN if name == _PARQUET_INDEX_COLUMN else name for name in names]
        return cls(source.name, names, source)

    @property
    def is_frame(self) -> bool:
        """Whether the table is a DataFrame, and not a file."""
        return isinstance(self._source, pd.DataFrame)

    def read_columns(self, source_names: Mapping[str, str]) -> pa.Table:
        """Return the columns that are the values of `source_names`, named by its keys."""
        with wrap_errors(f"{self.name} cannot be read", "Give each column values of one type."):
            if isinstance(self._source, TableSource):
                dataset = self._source.dataset
                stored_names = dict(zip(self.column_names, dataset.schema.names, strict=True))
                return dataset.to_table(
                    {
                        name: ds.field((stored_names[source_name],))
                        for name, source_name in source_names.items()
                    }
                )
            return pa.table(
                {
                    name: _to_arrow_array(
                        self._source.iloc[:, self.column_names.index(source_name)]
                    )
                    for name, source_name in source_names.items()
                }
            )

    def get_decimal_mark(self, numeric_columns: pa.Table) -> DecimalMark:
        """Return the decimal mark of a CSV file, or else that of strings in `numeric_columns`."""
        if isinstance(self._source, TableSource) and self._source.is_delimited:
            return self._source.decimal_mark
        return detect_decimal_mark(numeric_columns.columns)


def _flatten_frame(data: pd.DataFrame) -> pd.DataFrame:
    """Return `data` with one level of string column names, and with its index in columns."""
    frame = data.copy(deep=False)
    has_levels = data.columns.nlevels > 1
    frame.columns = [join_column_levels(name) if has_levels else str(name) for name in data.columns]
    if any(data.index.names):
        return frame.reset_index(allow_duplicates=True).rename(columns=str, copy=False)
    if data.index.nlevels == 1 and not has_column(frame.columns, INDEX_COLUMN):
        frame[INDEX_COLUMN] = data.index
    return frame


def _to_arrow_array(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    elif column.dtype == "category" and isinstance(column.cat.categories, pd.IntervalIndex):
        column = column.cat.rename_categories(str)
    elif column.dtype == object and pd.api.types.infer_dtype(column) == "datetime":
        # Arrow would convert every value to the time zone of the first.
        column = column.map(lambda timestamp: timestamp.isoformat(), na_action="ignore")
    elif column.dtype == np.float64:  # Keeping NaN instead of null saves a pass over the column.
        return pa.array(column.to_numpy())
    return pa.array(column, from_pandas=True)
