"""Building a table from the text cells of a CSV file or of a worksheet."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from mlgate.core.concurrency import map_in_threads
from mlgate.core.errors import GateError, suggest_name
from mlgate.io.columns import INDEX_COLUMN, has_column, join_column_levels

HEADER_SEARCH_ROW_COUNT = 50
_MAX_HEADER_LEVELS = 3  # sktime's intervals have a variable, a coverage and a bound.


def find_header(rows: Sequence[Sequence[str]], table_name: str, known_column: str) -> int:
    """Return the index of the row that has `known_column` and the most distinct cells."""
    indices = [index for index, row in enumerate(rows) if has_column(row, known_column)]
    if indices:
        # A title above the header may consist of just the column's name.
        return max(indices, key=lambda index: len(set(rows[index]) - {""}))
    widest_row = max(rows, key=lambda row: (len(set(row) - {""}), len(row)), default=[])
    suggestion = suggest_name(known_column, [cell for cell in widest_row if cell])
    raise GateError(f"{table_name} has no column {known_column}. {suggestion}")


def build_table(
    header: Sequence[str], columns: Sequence[pa.ChunkedArray], *, keep_index: bool
) -> pa.Table:
    """Name the string `columns` by `header`, and drop blank rows and unnamed columns.

    With `keep_index`, an unnamed first column is kept as `INDEX_COLUMN`, after the others.
    """
    names = [name.strip() for name in header]
    columns = list(map_in_threads(_trim_cells, columns))
    table = pa.table(columns, names).filter(pc.is_valid(pc.coalesce(*columns)))
    if not names[0] and table.column(0).null_count < len(table):
        table = _merge_header_levels(table)
        names = table.column_names
    indices = [index for index, name in enumerate(names) if name]
    has_index = not names[0] and table.column(0).null_count < len(table)
    if keep_index and has_index and not has_column(names, INDEX_COLUMN):
        indices.append(0)
    return table.select(indices).rename_columns([names[index] or INDEX_COLUMN for index in indices])


def _merge_header_levels(table: pa.Table) -> pa.Table:
    """Move the lower levels of a header, as pandas writes a `MultiIndex`, into the column names.

    Such a header repeats a name, and its rows have no value in the first column.
    """
    names = [name for name in table.column_names if name]
    if len(set(names)) == len(names):
        return table
    first_cells = (column[:_MAX_HEADER_LEVELS].fill_null("").to_pylist() for column in table)
    rows = list(zip(*first_cells, strict=True))
    level_count = next((index for index, row in enumerate(rows) if row[0]), 0)
    if not level_count:
        return table
    levels = [table.column_names, *rows[:level_count]]
    next_row = rows[level_count]
    has_index_names = not any(map(str.isdigit, next_row[0])) and not any(
        cell for name, cell in zip(table.column_names, next_row, strict=True) if name
    )
    if has_index_names:
        levels.append(next_row)
    merged_names = [join_column_levels(parts) for parts in zip(*levels, strict=True)]
    return table.slice(len(levels) - 1).rename_columns(merged_names)


def _trim_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Strip the whitespace around each cell, and replace empty strings with null."""
    column = pc.utf8_trim_whitespace(column)
    is_empty = pc.equal(column, "")
    return pc.if_else(is_empty, None, column) if pc.any(is_empty).as_py() else column
