"""A table of plain text, which each renderer lays out in its own format."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Table:
    """A table of formatted cells. The first column names the row, and the others are values."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left_aligned: Collection[int] = (0,)
    """The indices of the columns that contain text. The others are right-aligned."""
    subheadings: Mapping[int, str] = field(default_factory=dict)
    """By row index, a heading that spans all columns above that row."""
    divider_column: int | None = None
    """The index of the first column whose values may cover other test rows than earlier ones."""
    footnote: str | None = None
