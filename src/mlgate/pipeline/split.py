"""`mlgate.split`: the gate's training and test rows, for use in training code."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa

from mlgate.config.settings import DataSettings
from mlgate.core.feast_import import import_feast
from mlgate.data.label_table import LocalLabelTable, load_and_split_labels
from mlgate.data.labels import LabelColumns
from mlgate.data.window import EvaluationWindow
from mlgate.io.columns import has_column


@dataclass(frozen=True)
class Split:
    """The two sides of the split, which unpack as `train, test`. Timestamps are in UTC."""

    train: pd.DataFrame
    test: pd.DataFrame
    """It ends at the last label, if the later rows are waiting for theirs."""
    train_end: str
    """The last training timestamp, ready for the version's `train_end` tag."""
    test_end: str
    """The last test timestamp, which is the `train_end` of a refit on both sides."""

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return iter((self.train, self.test))


def split_label_table(settings: DataSettings) -> Split:
    """Read every column of the label table, and split it as the gate does."""
    labels = LocalLabelTable.open(settings)
    schema = labels.schema
    time_column = schema.time_column
    columns = LabelColumns(
        schema.table_name,
        time_column,
        settings.training.target_column,
        (),
        decimal_mark=schema.decimal_mark,
    )
    required_names = columns.locate_columns(schema.column_names).values()
    extra_columns = {name: "" for name in schema.column_names if name not in required_names}
    columns = replace(columns, extra_columns=extra_columns)
    output_names = columns.purposes
    if schema.revision_column:
        columns = _add_join_keys(columns, settings)
    window = EvaluationWindow.from_settings(settings.training)
    columns, split = load_and_split_labels(
        labels, columns, window, batch_rows=sys.maxsize, has_series_keys=False
    )
    [table] = labels.batches
    frame = table.select(list(output_names)).to_pandas()
    frame[time_column] = table[columns.request_time_column].to_pandas()
    times = table[time_column].cast(pa.int64()).to_numpy()
    is_test = split.mark_test_times(times)
    train = frame[~is_test].reset_index(drop=True)
    test = frame[is_test & (times <= split.end)].reset_index(drop=True)
    train_end = train[time_column].max().isoformat()
    test_end = test[time_column].max().isoformat()
    return Split(train, test, train_end, test_end)


def _add_join_keys(columns: LabelColumns, settings: DataSettings) -> LabelColumns:
    """Return `columns` with the table's Feast join keys, which the revisions of a label share."""
    import_feast()
    from mlgate.features.repository import FeatureRepository

    join_keys = FeatureRepository.open(settings.feast, settings.root).catalog.join_keys
    key_types = {
        key: dtype
        for key, dtype in join_keys.items()
        if has_column(list(columns.extra_columns), key)
    }
    return replace(columns, optional_keys=tuple(key_types), declared_types=key_types)
