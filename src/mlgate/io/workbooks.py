"""Reading a workbook with calamine. Its cells become strings, as those of a CSV file are."""

import io
import re
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import pyarrow as pa

from mlgate.core.errors import GateError, format_list, wrap_errors
from mlgate.io.cell_tables import HEADER_SEARCH_ROW_COUNT, build_table, find_header
from mlgate.io.columns import has_column

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_SERIAL_TIME_TOLERANCE = timedelta(milliseconds=2)


def read_workbook(data: bytes, table_name: str, known_column: str, *, keep_index: bool) -> pa.Table:
    """Return the table of the only visible sheet that has `known_column` in a header.

    See `build_table` for `keep_index`.
    """
    remedy = "Save it as an .xlsx workbook with no password, or as CSV UTF-8."
    with wrap_errors(f"{table_name} cannot be read as a workbook", remedy):
        sheets = _read_visible_sheets(data)
    matching_names = [
        name
        for name, rows in sheets.items()
        if any(has_column(row, known_column) for row in rows[:HEADER_SEARCH_ROW_COUNT])
    ]
    if len(matching_names) > 1:
        raise GateError(
            f"{table_name} has the column {known_column} on several sheets "
            f"({format_list(matching_names)}). Put all the rows to evaluate on one sheet, and hide "
            "the others."
        )
    rows = sheets[matching_names[0]] if matching_names else next(iter(sheets.values()), [])
    header_index = find_header(rows[:HEADER_SEARCH_ROW_COUNT], table_name, known_column)
    header, *body = rows[header_index:]
    columns = [
        pa.chunked_array([[row[index] for row in body]], pa.string())
        for index in range(len(header))
    ]
    return build_table(header, columns, keep_index=keep_index)


def _read_visible_sheets(data: bytes) -> dict[str, list[list[str]]]:
    """Return the rows of each visible worksheet, by its name."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    is_open_document = b"opendocument" in data[:100]  # calamine finds no merged cells in these.
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
        return {
            sheet.name: _read_rows(
                workbook.get_sheet_by_name(sheet.name, load_merged_cells=not is_open_document)
            )
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        }


def _read_rows(sheet: CalamineSheet) -> list[list[str]]:
    """Return the cells of `sheet` as strings, with each merged value in all of its cells."""
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [list(map(_format_cell, row)) for row in values]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in rows[top : bottom + 1]:
            cells = row[left : right + 1]
            row[left : right + 1] = [rows[top][left] for _ in cells]
    return rows


def _format_cell(value: object) -> str:
    """Return a string that has only one reading as a number or a timestamp.

    >>> [_format_cell(value) for value in (7.0, 1.234, datetime(2024, 3, 18, 5, 59, 59, 999_000))]
    ['7', '1.2340', '2024-03-18 06:00:00']
    """
    if isinstance(value, float):
        # The fourth decimal shows that the point is not a thousands separator.
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value).removesuffix(".0"))
    if isinstance(value, datetime):  # A workbook stores a time as an inexact number of days.
        whole_second = (value + _SERIAL_TIME_TOLERANCE).replace(microsecond=0)
        if abs(value - whole_second) <= _SERIAL_TIME_TOLERANCE:
            return str(whole_second)
    return str(value)
