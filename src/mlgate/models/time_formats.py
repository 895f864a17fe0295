"""Formatting timestamps for an input that a model's signature types as text."""

import re
import warnings
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format


def format_timestamps(column: pa.ChunkedArray, examples: Sequence[str]) -> pa.ChunkedArray:
    """Return `column`, in UTC, as text in the format of `examples`, or else in ISO 8601.

    Raise `ValueError` if `examples` do not determine one format.
    """
    times = pd.DatetimeIndex(pd.to_datetime(column.to_pandas(), utc=True))
    valid_times = times.dropna()
    if examples:
        time_format = _infer_format(examples)
    elif (valid_times == valid_times.normalize()).all():
        time_format = "%Y-%m-%d"
    else:
        time_format = "%Y-%m-%d %H:%M:%S" + (".%f" if valid_times.microsecond.any() else "")
    return pa.chunked_array([pa.array(times.strftime(time_format), pa.string(), from_pandas=True)])


def _infer_format(examples: Sequence[str]) -> str:
    """Return the only `strftime` format that all `examples` have.

    >>> _infer_format(["03/04/2024", "13/04/2024"])
    '%d/%m/%Y'
    """
    first_example = examples[0]
    day_first_options = [False] if re.match(r"\d{4}", first_example) else [False, True]
    with warnings.catch_warnings(action="ignore"):
        guesses = {guess_datetime_format(first_example, option) for option in day_first_options}
    formats = [
        guess
        for guess in guesses
        if guess and pd.to_datetime(examples, format=guess, errors="coerce", utc=True).notna().all()
    ]
    if len(formats) != 1:
        raise ValueError(
            f"Feast gives timestamps, and the input example's {first_example!r} does not determine "
            "their format. Log it with an example whose day is above 12, or take a datetime"
        )
    utc_offset = "Z" if first_example.endswith("Z") else "+00:00"
    is_basic_offset = re.search(r"[+-]\d{4}$", first_example)
    return formats[0] if is_basic_offset else formats[0].replace("%z", utc_offset)
