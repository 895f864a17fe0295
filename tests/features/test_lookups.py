"""Reading a source that is too large for memory gives the same features."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
from hypothesis import given
from hypothesis import strategies as st

from mlgate.features.asof_join import ViewLookup, join_features_as_of
from mlgate.features.lookups import read_matches

DAY = 86_400 * 10**9


@given(
    st.integers(0, 999),
    st.integers(0, 3),
    st.booleans(),
    st.sampled_from(["date32", "timestamp[ms]"]),
)
def test_pruning_source_rows_while_reading_preserves_the_join(seed, ttl, filter_by_created, dtype):
    random = np.random.default_rng(seed)

    def create_table(row_count, unit):
        event_times, created_times = (
            pd.to_datetime(random.integers(0, 30, row_count) * unit) for _ in range(2)
        )
        return pa.table(
            {
                "k": random.integers(0, 3, row_count),
                "t": event_times,
                "created": created_times,
                "v": range(row_count),
            }
        )

    source = create_table(200, DAY)
    requests = create_table(6, DAY // 2)
    source = source.set_column(1, "t", source["t"].cast(pa.type_for_alias(dtype)))
    lookup = ViewLookup(
        "view", {"k": "k"}, {"v": "v"}, "t", "created", ttl * DAY, filter_by_created
    )
    matches = read_matches(
        ds.dataset(source.to_batches(7)), lookup, requests, "t", max_buffered_rows=5
    )
    assert len(matches) <= 11
    assert join_features_as_of(requests, "t", matches, lookup) == join_features_as_of(
        requests, "t", source, lookup
    )
