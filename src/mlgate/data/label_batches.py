"""Reading the label table on one machine, in batches of complete series."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from mlgate.core.arrays import IntArray
from mlgate.core.errors import wrap_errors
from mlgate.core.grouping import encode_groups, find_longest_series
from mlgate.data.labels import LabelColumns
from mlgate.data.repeated_rows import find_repeated_times, get_median_time
from mlgate.data.revisions import REVISION_COLUMN, mark_latest_rows
from mlgate.data.timeline import InMemoryTimeline
from mlgate.io.columns import to_groupable
from mlgate.io.tables import TableSource

_MAX_BATCH_COUNT = 200  # Each batch holds a file open while the table is partitioned.
_CHUNK_ROW_COUNT = 500_000
_SAMPLE_ROW_COUNT = 200_000
_SERIES_OVERHEAD_ROW_COUNT = 4  # Even the shortest series uses the memory of about this many rows.


def read_labels(
    source: TableSource, columns: LabelColumns, *, in_chunks: bool = False
) -> Iterator[pa.Table]:
    """Yield the cleaned `columns` of `source` as one table or, with `in_chunks`, as several."""
    source_names = columns.locate_columns(source.dataset.schema.names)
    scanner = source.dataset.scanner(
        {alias: ds.field((name,)) for alias, name in source_names.items()},
        batch_size=_CHUNK_ROW_COUNT,
        batch_readahead=2,
        fragment_readahead=1,
    )
    with wrap_errors(
        f"{source.name} cannot be read",
        "Check features.training_dataset_path, or write the table again.",
    ):
        # A CSV is never chunked, because date and number formats are inferred from entire columns.
        if in_chunks and not source.is_delimited:
            yield from (columns.clean_table(pa.table(chunk)) for chunk in scanner.to_batches())
        else:
            yield columns.clean_table(scanner.to_table())


def build_timeline(tables: Iterable[pa.Table], columns: LabelColumns) -> InMemoryTimeline:
    """Return the timeline of `tables`, which hold complete series and are ordered by key.

    Of the revisions of a label, only the latest is counted.
    """
    no_times = np.zeros(0, np.int64)
    row_counts = [_count_times(no_times)]
    unlabelled_counts = [_count_times(no_times)]
    repeated_times = [no_times]
    longest_series_times = no_times
    for table in tables:
        times = table[columns.time_column].cast(pa.int64()).to_numpy()
        keys = table.select(columns.keys)
        series, representative_rows = encode_groups(
            list(map(to_groupable, keys.columns)), len(table)
        )
        is_unlabelled = np.isnan(table[columns.target_column].to_numpy())
        if columns.revision_column:
            revisions = table[REVISION_COLUMN].to_numpy()
            repeated_times.append(find_repeated_times(times, [series, revisions.view(np.int64)]))
            is_latest = mark_latest_rows(table, columns.revision_keys)
            times = times[is_latest]
            series = series[is_latest]
            is_unlabelled = is_unlabelled[is_latest]
        else:
            repeated_times.append(find_repeated_times(times, [series]))
        row_counts.append(_count_times(times))
        unlabelled_counts.append(_count_times(times[is_unlabelled]))
        series_times = times
        if columns.keys and len(table):
            longest_code = find_longest_series(np.bincount(series), keys.take(representative_rows))
            series_times = times[series == longest_code]
        longest_series_times = max(longest_series_times, series_times, key=len)
    rows_by_time = pd.concat(row_counts).groupby(level=0).sum()
    unlabelled_by_time = pd.concat(unlabelled_counts).groupby(level=0).sum()
    labels_by_time = rows_by_time - unlabelled_by_time.reindex(rows_by_time.index, fill_value=0)
    return InMemoryTimeline(
        rows_by_time.index.to_numpy(),
        rows_by_time.to_numpy(),
        labels_by_time.to_numpy(),
        np.unique(longest_series_times),
        get_median_time(np.concatenate(repeated_times)),
    )


def _count_times(times: IntArray) -> pd.Series:
    """Return the number of occurrences of each of `times`, indexed by time."""
    time_counts = pc.value_counts(times)
    return pd.Series(time_counts.field(1).to_numpy(), index=time_counts.field(0).to_numpy())


class LabelBatches:
    """The label rows in batches of complete series, each in memory or in an Arrow IPC file.

    A batch is a contiguous range of keys, so that the feature join can skip row groups of a source
    that is sorted by key.
    """

    def __init__(
        self, batches: Sequence[pa.Table | Path], revision_keys: Sequence[str] = ()
    ) -> None:
        self._batches = batches
        self._revision_keys = revision_keys

    @classmethod
    def load(
        cls, source: TableSource, columns: LabelColumns, batch_rows: int, scratch_directory: Path
    ) -> LabelBatches:
        """Read `columns` of `source` into batches of about `batch_rows` rows.

        A larger table is read twice: first to choose the key ranges, and then to write a file for
        each range in `scratch_directory`.
        """
        row_count = source.dataset.count_rows()
        if row_count <= batch_rows or not columns.keys:
            return cls(list(read_labels(source, columns)))
        first_pass = read_labels(source, columns, in_chunks=True)
        boundaries = _find_batch_boundaries(first_pass, list(columns.keys), row_count, batch_rows)
        second_pass = read_labels(source, columns, in_chunks=True)
        return cls(_write_batches(second_pass, boundaries, scratch_directory))

    def select_latest_revisions(self, revision_keys: Sequence[str]) -> LabelBatches:
        """Return batches with only the latest rows of each combination of `revision_keys`."""
        return LabelBatches(self._batches, revision_keys)

    def __iter__(self) -> Iterator[pa.Table]:
        return map(self.read, range(len(self)))

    def __len__(self) -> int:
        return len(self._batches)

    def read(self, index: int) -> pa.Table:
        """Return the batch at `index`."""
        batch = self._batches[index]
        if isinstance(batch, Path):
            with pa.OSFile(str(batch)) as file:
                batch = pa.ipc.open_stream(file).read_all()
        if not self._revision_keys:
            return batch
        is_latest = mark_latest_rows(batch, self._revision_keys)
        return batch.drop_columns(REVISION_COLUMN).filter(is_latest)


def _find_batch_boundaries(
    chunks: Iterable[pa.Table], key_names: list[str], row_count: int, batch_rows: int
) -> pa.Table:
    """Return the first keys of every batch except the first, estimated from a sample of rows."""
    rng = np.random.default_rng(0)
    samples = []
    effective_row_count = 0
    for chunk in chunks:
        keys = chunk.select(key_names)
        samples.append(keys.filter(rng.random(len(chunk)) < _SAMPLE_ROW_COUNT / row_count))
        series_count = len(keys.group_by(key_names).aggregate([]))
        effective_row_count += max(len(chunk), _SERIES_OVERHEAD_ROW_COUNT * series_count)
    sample = pa.concat_tables(samples).sort_by(_get_sort_keys(key_names))
    required_batch_count = -(-effective_row_count // batch_rows)  # This is ceiling division.
    batch_count = min(required_batch_count, _MAX_BATCH_COUNT, len(sample))
    return sample.take(np.arange(1, batch_count) * len(sample) // max(batch_count, 1))


def _compute_batch_indexes(chunk: pa.Table, boundaries: pa.Table) -> IntArray:
    """Return each row's batch index, which is the number of `boundaries` at or before its keys."""
    key_names = boundaries.column_names
    codes, representative_rows = encode_groups([chunk[key] for key in key_names], len(chunk))
    all_keys = pa.concat_tables([boundaries, chunk.select(key_names).take(representative_rows)])
    # The sort is stable, so a boundary precedes the keys that equal it.
    order = pc.sort_indices(all_keys, _get_sort_keys(key_names)).to_numpy()
    batch_indexes = np.empty(len(all_keys), np.int64)
    batch_indexes[order] = np.cumsum(order < len(boundaries))
    return batch_indexes[len(boundaries) :][codes]


def _write_batches(chunks: Iterable[pa.Table], boundaries: pa.Table, directory: Path) -> list[Path]:
    """Partition `chunks` at `boundaries` into files, and return the non-empty files in order."""
    remedy = "Free some space, or point TMPDIR at a larger disk."
    paths = [directory / f"labels-{index}.arrow" for index in range(len(boundaries) + 1)]
    writers = {}
    with wrap_errors(f"Batches cannot be written in {directory}", remedy), ExitStack() as stack:
        for chunk in chunks:
            batch_indexes = _compute_batch_indexes(chunk, boundaries)
            row_counts = np.bincount(batch_indexes)
            sorted_chunk = chunk.take(np.argsort(batch_indexes.astype(np.uint16), kind="stable"))
            for index in np.flatnonzero(row_counts):
                if index not in writers:
                    file = stack.enter_context(pa.OSFile(str(paths[index]), "wb"))
                    writers[index] = stack.enter_context(pa.ipc.new_stream(file, chunk.schema))
                offset = row_counts[:index].sum()
                writers[index].write_table(sorted_chunk.slice(offset, row_counts[index]))
    return [paths[index] for index in sorted(writers)]


def _get_sort_keys(names: Sequence[str]) -> list[tuple[str, str]]:
    return [(name, "ascending") for name in names]
