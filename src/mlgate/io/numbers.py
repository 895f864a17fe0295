"""Converting numeric and string columns to float64. Ambiguous strings are rejected."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from mlgate.core.errors import GateError
from mlgate.io.columns import get_value_type, is_numeric_type, is_string_type, normalize_column

type DecimalMark = Literal[".", ","] | None
"""A table's decimal mark, or None if its values do not determine one."""

_NULL_STRINGS = ["", "na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "none"]
_NUMBER_PATTERNS: dict[Literal[".", ","], str] = {
    ".": r"^[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)(e[+-]?\d+)?$|^[+-]?inf(inity)?$",
    ",": r"^[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)(e[+-]?\d+)?$",
}
_TYPE_SAMPLE_SIZE = 100
_SEPARATOR_SAMPLE_SIZE = 100_000
_DOTTED_DATE = r"^\s*\d\d?\.\d\d?\.\d{2,4}\b"
_DIGIT_GROUP_SEPARATOR = r"(\d)[ '\x{2019}\x{a0}\x{202f}](\d{3})"


def detect_decimal_mark(columns: Iterable[pa.ChunkedArray], delimiter: str = ",") -> DecimalMark:
    """Infer a table's decimal mark from those of its `columns` that parse with only one mark.

    >>> detect_decimal_mark([pa.chunked_array([["1.234"]]), pa.chunked_array([["1.235,5"]])])
    ','
    """
    string_columns = [
        normalize_column(column)
        for column in columns
        if is_string_type(get_value_type(column.type))
    ]
    numeric_columns = [
        column
        for column in string_columns
        if _parse_with_each_mark(_normalize_number_text(column.drop_null()[:_TYPE_SAMPLE_SIZE]))
    ]
    # Semicolon delimiters and dates like 13.01.2024 indicate a locale with a decimal comma.
    has_comma_locale = delimiter == ";" or any(
        _has_match(column[:_TYPE_SAMPLE_SIZE], _DOTTED_DATE) for column in string_columns
    )
    if not has_comma_locale and not any(map(_has_ambiguous_separators, numeric_columns)):
        return "."
    marks_by_column = [
        _parse_with_each_mark(_normalize_number_text(column)).keys() for column in numeric_columns
    ]
    unambiguous_marks = {mark for marks in marks_by_column if len(marks) == 1 for mark in marks}
    return unambiguous_marks.pop() if len(unambiguous_marks) == 1 else None


def to_numbers(
    column: pa.ChunkedArray, column_label: str, decimal_mark: DecimalMark = "."
) -> pa.ChunkedArray:
    """Convert `column` to float64, with null or NaN where it is empty.

    `column_label` identifies the column in error messages. `decimal_mark` is that of its table.
    """
    if column.type == pa.float64():
        return column
    column = normalize_column(column)
    if is_string_type(column.type):
        if decimal_mark == ".":
            with suppress(pa.ArrowInvalid):  # Most files need no normalization.
                return normalize_column(column.cast(pa.float64()))
        return _parse_numbers(_normalize_number_text(column), column_label, decimal_mark)
    if not (is_numeric_type(column.type) or pa.types.is_null(column.type)):
        raise GateError(f"{column_label} holds {column.type} values. It must hold numbers.")
    return column.cast(pa.float64(), safe=False)


def replace_null_markers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Replace the strings that stand for a missing value, such as R's `NA`, with null."""
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(_NULL_STRINGS)), None, text)


def _parse_numbers(
    text: pa.ChunkedArray, column_label: str, decimal_mark: DecimalMark
) -> pa.ChunkedArray:
    """Parse normalized `text`. Raise `GateError` if a value is invalid or ambiguous."""
    numbers_by_mark = _parse_with_each_mark(text, preferred_mark=decimal_mark)
    if not numbers_by_mark:
        is_number = pc.match_substring_regex(text, _NUMBER_PATTERNS["."])
        invalid_value = text.filter(pc.invert(is_number))[0]
        raise GateError(
            f"{column_label} holds '{invalid_value}', which is not a number. "
            "Write numbers like 1234.5."
        )
    numbers, *alternatives = numbers_by_mark.values()
    if alternatives:
        ambiguous_values = text.filter(pc.not_equal(numbers, alternatives[0]))
        if len(ambiguous_values):
            raise GateError(
                f"{column_label} holds '{ambiguous_values[0]}', where the mark may be for decimals "
                "or for thousands. Save it with commas between columns, decimal points and no "
                "thousands marks."
            )
    return numbers


def _normalize_number_text(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Normalize case, whitespace, minus signs, null markers and unambiguous digit grouping."""
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(text)), "\N{MINUS SIGN}", "-")
    text = replace_null_markers(text)
    for _ in range(2):  # Matches of adjacent groups overlap, so one pass cannot replace both.
        text = pc.replace_substring_regex(text, _DIGIT_GROUP_SEPARATOR, r"\1\2")
    return text


def _has_ambiguous_separators(text: pa.ChunkedArray) -> bool:
    """Return whether `text` has a comma, or has points that may be thousands separators.

    No decimal format produces both 950 and 7.050, but a thousands separator does.
    """
    sample = text[:_SEPARATOR_SAMPLE_SIZE]
    if _has_match(sample, r"^\s*\d+\.\d\d0\s*$") and _has_match(sample, r"^\s*[1-9]\d*\s*$"):
        return True
    return bool(pc.any(pc.match_substring(text, ",")).as_py())


def _has_match(text: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def _parse_with_each_mark(
    text: pa.ChunkedArray, preferred_mark: DecimalMark = None
) -> dict[Literal[".", ","], pa.ChunkedArray]:
    """Return the parsed numbers for each decimal mark that is valid for all of `text`.

    If `preferred_mark` is valid, the result contains only that mark.
    """
    numbers_by_mark = {}
    for mark in sorted(_NUMBER_PATTERNS, key=lambda mark: mark != preferred_mark):
        if pc.all(pc.match_substring_regex(text, _NUMBER_PATTERNS[mark]), min_count=0).as_py():
            thousands_separator = "," if mark == "." else "."
            ungrouped = pc.replace_substring(text, thousands_separator, "")
            numbers_by_mark[mark] = pc.replace_substring(ungrouped, mark, ".").cast(pa.float64())
            if mark == preferred_mark:
                break
    return numbers_by_mark
