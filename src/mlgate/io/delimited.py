"""Reading CSV files. Every cell is read as a string, so `007` and `NA` are preserved."""

import csv
import io
import itertools
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from mlgate.core.errors import GateError, wrap_errors
from mlgate.io.cell_tables import HEADER_SEARCH_ROW_COUNT, build_table, find_header

MAX_BYTES = 256 * 2**20
_DELIMITERS = ",;\t|"


class _ParsedLine(NamedTuple):
    """A line of the file, split on one candidate delimiter."""

    line_index: int
    delimiter: str
    cells: list[str]


def read_delimited(
    data: bytes, table_name: str, known_column: str, *, keep_index: bool
) -> tuple[pa.Table, str]:
    """Parse `data` below the header line that contains `known_column`.

    Return the table and its delimiter. See `build_table` for `keep_index`.
    """
    _require_utf8(data, table_name)
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")
    first_lines = list(itertools.islice(lines, HEADER_SEARCH_ROW_COUNT))
    header_index, delimiter, header = _find_header(first_lines, table_name, known_column)
    positional_names = [str(index) for index in range(len(header))]

    def handle_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.strip(f"{delimiter} \t") else "skip"

    remedy = "Give each row one value for each column."
    with wrap_errors(f"{table_name} is not a regular table", remedy):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                skip_rows=header_index + 1, column_names=positional_names, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=handle_invalid_row
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positional_names, pa.string())),
        )
    return build_table(header, table.columns, keep_index=keep_index), delimiter


def _require_utf8(data: bytes, table_name: str) -> None:
    try:
        data.decode("utf-8")
        invalid_offset = data.find(b"\0")  # Wider encodings of ASCII are valid UTF-8 with nulls.
    except UnicodeDecodeError as error:
        invalid_offset = error.start
    if invalid_offset >= 0:
        line_number = data.count(b"\n", 0, invalid_offset) + 1
        raise GateError(
            f"{table_name} is not UTF-8 text: line {line_number:,} has bytes of another encoding "
            "or format. Save it as CSV UTF-8."
        )


def _find_header(lines: list[str], table_name: str, known_column: str) -> _ParsedLine:
    """Return the line and delimiter that yield `known_column` and the most distinct cells."""
    parsed_lines = [
        _ParsedLine(index, delimiter, next(csv.reader([line], delimiter=delimiter), []))
        for index, line in enumerate(lines)
        for delimiter in _DELIMITERS
    ]
    return parsed_lines[
        find_header([line.cells for line in parsed_lines], table_name, known_column)
    ]
