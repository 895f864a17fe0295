"""`training.split_column`: a split that the label table itself states.

The rest of mlgate tells training rows from test rows by their time. If the two parts overlap in
time, the training rows are therefore moved to before the test rows. Features are still requested
for the true times.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlgate.core.errors import GateError
from mlgate.io.columns import to_groupable


@dataclass(frozen=True)
class GivenSplit:
    """The column that marks each row as `train` or `test`, and how to apply it."""

    column: str
    is_test_only: bool = False
    """If true, the training rows are dropped."""
    training_offset: int = 0
    """The nanoseconds to subtract from the times of the training rows."""

    def apply(self, table: pa.Table, time_column: str, table_name: str) -> pa.Table:
        """Return `table` with its training rows dropped or moved. Raise if a mark is invalid."""
        marks = to_groupable(table[self.column]).cast(pa.string())
        parts = pc.utf8_lower(pc.utf8_trim_whitespace(marks))
        invalid_marks = marks.filter(pc.invert(pc.is_in(parts, pa.array(["train", "test"]))))
        if len(invalid_marks):
            mark = invalid_marks[0].as_py()
            raise GateError(
                f"{table_name}: {self.column} is {repr(mark[:50]) if mark else 'empty'} in some "
                "rows. Mark each row as train or test, and validation rows as train."
            )
        is_test = pc.equal(parts, "test")
        if self.is_test_only:
            return table.filter(is_test)
        times = table[time_column]
        offsets = np.where(is_test.to_numpy(), 0, self.training_offset)
        moved_times = pa.array(times.cast(pa.int64()).to_numpy() - offsets, times.type)
        return table.set_column(table.column_names.index(time_column), time_column, moved_times)
