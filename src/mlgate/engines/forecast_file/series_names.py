"""Detecting series names that differ only in case, Unicode form, or trailing spaces and dots.

Such names may be typos that split one series in two, or may be distinct keys.
"""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from mlgate.aggregation.panel import Panel
from mlgate.core.errors import GateError
from mlgate.io.columns import normalize_spelling


def check_similar_series_names(panel: Panel, table_name: str, *, has_times: bool) -> str | None:
    """Return a note if two series have similar names. Raise if they appear to be one series.

    Two series are distinct if they have a time in common or, without `has_times`, equal lengths.
    """
    normalized = normalize_spelling(panel.names)
    if pc.count_distinct(normalized).as_py() == len(normalized):
        return None
    names = pd.Series(panel.names.to_numpy())
    normalized_names = pd.Series(normalized.to_numpy())
    starts = panel.starts
    note = None
    for _, variants in names[normalized_names.duplicated(keep=False)].groupby(normalized_names):
        times_by_name = {
            name: panel.time_codes[starts[index] : starts[index + 1]]
            for index, name in variants.items()
        }
        longest_name, *other_names = sorted(
            times_by_name, key=lambda name: (-len(times_by_name[name]), name)
        )
        longest_times = times_by_name[longest_name]
        for other_name in other_names:
            other_times = times_by_name[other_name]
            if has_times:
                is_distinct = bool(np.isin(other_times, longest_times).any())
            else:
                is_distinct = len(longest_times) == len(other_times)
            if not is_distinct and len(longest_times) > 1:
                raise GateError(
                    f"{table_name} has a series named both '{longest_name}' and '{other_name}'. "
                    "Use one name or, if they are two series, rename one."
                )
            note = note or (
                f"'{longest_name}' and '{other_name}' have almost the same name, and are two "
                "series."
            )
    return note
