"""The borough of each zone, from the zone lookup table that TLC publishes."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from mlgate.core.errors import GateError
from mlgate.io.columns import find_column
from mlgate.io.tables import open_source

UNKNOWN_BOROUGH = "Unknown"


def find_boroughs(zones: pd.Series, lookup_path: Path | None) -> pd.Series:
    """Return the borough of each of `zones`. Without `lookup_path`, all are `UNKNOWN_BOROUGH`."""
    if lookup_path is None:
        return pd.Series(UNKNOWN_BOROUGH, zones.index)
    source = open_source(str(lookup_path), known_column="Borough")
    table = source.dataset.to_table()
    zone_ids, boroughs = (
        table[find_column(table.column_names, name, source.name, "a column of ZONES")]
        .cast(pa.string())
        .to_pylist()
        for name in ("LocationID", "Borough")
    )
    matches = zones.astype(str).map(dict(zip(zone_ids, boroughs, strict=True)))
    if matches.isna().all():
        raise GateError(f"{source.name} has none of the zones. Pass TLC's taxi_zone_lookup.csv.")
    return matches.fillna(UNKNOWN_BOROUGH)
