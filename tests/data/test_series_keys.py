"""Inferring which label columns identify a series."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from mlgate.data.label_batches import build_timeline
from mlgate.data.labels import LabelColumns
from mlgate.data.series_keys import infer_series_keys
from mlgate.data.time_split import compute_time_split
from mlgate.data.window import EvaluationWindow


@pytest.mark.parametrize(
    ("row_filter", "model_keys", "optional_keys", "expected"),
    [
        ("item == 0", "promotion shop", "", "shop"),
        ("item == 0 and shop == 0", "promotion", "", ""),
        ("y >= 0", "shop", "item", "item shop"),
        ("y >= 0", "shop", "item promotion", "item shop"),
        ("y >= 0", "shop", "receipt", "shop"),
        ("y >= 0", "item region shop", "", "item region shop"),
        ("y > 0.8", "item shop", "", "item shop"),
        ("item == 0", "shop", "promotion", "shop"),
    ],
)
def test_inferred_series_keys_are_independent_of_model_keys(
    row_filter, model_keys, optional_keys, expected
):
    random = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=60)
    index = pd.MultiIndex.from_product([days, range(4), range(3)], names=["t", "shop", "item"])
    frame = index.to_frame(index=False).assign(y=random.random(720), receipt=range(720))
    frame = frame.assign(promotion=random.integers(0, 10, 720), region=frame["shop"] // 2)
    columns = LabelColumns(
        "", "t", "y", tuple(model_keys.split()), optional_keys=tuple(optional_keys.split())
    )
    table = columns.clean_table(pa.Table.from_pandas(frame.query(row_filter), preserve_index=False))
    window = EvaluationWindow(test_fraction=0.2)
    split = compute_time_split(build_timeline([table], columns), window, "", None)
    assert infer_series_keys(columns, split, lambda *_: table) == tuple(expected.split())
