"""A digest of rows that is independent of their order and batching: the sum of their hashes."""

import numpy as np
from pandas.util import hash_array

from mlgate.aggregation.panel import Panel
from mlgate.aggregation.row_sample import hash_series_names
from mlgate.core.arrays import IntArray


def compute_digest(panel: Panel, rows: IntArray) -> int:
    """Return the digest of the series, time, actual and any weight at the panel indices `rows`.

    It distinguishes data sets, and is not a cryptographic signature.
    """
    hashes = hash_series_names(panel)[panel.series[rows]]
    # Adding 0.0 converts -0.0 to 0.0.
    columns = [panel.get_times(rows), panel.actual[rows] + 0.0]
    weights = panel.get_weights(rows)
    for values in columns if weights is None else [*columns, weights + 0.0]:
        hashes = hash_array(hashes ^ values.view(np.uint64))
    return int(hashes.sum(dtype=np.uint64))


def format_digest(digest: int) -> str:
    """Return the low 64 bits of `digest`, which may be a sum over batches, in hexadecimal."""
    return f"{digest % 2**64:016x}"
