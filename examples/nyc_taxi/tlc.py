"""Real pickups: the NYC Taxi and Limousine Commission's trip files, or a table of hourly counts.

Timestamps are New York local time with no time zone, as TLC publishes them.
"""

import os
import re
import shutil
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urljoin

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from examples.nyc_taxi.layout import DATA_DIRECTORY, TIME, ZONE
from mlgate.core.errors import GateError, wrap_errors
from mlgate.data.label_batches import read_labels
from mlgate.data.labels import LabelColumns
from mlgate.io.columns import normalize_column_name
from mlgate.io.directories import is_delimited_path
from mlgate.io.tables import open_source

_DEFAULT_BASE_URL = "https://d37ci6vzurychx.cloudfront.net/trip-data"
_PICKUP_TIME_COLUMNS = ("tpep_pickup_datetime", "lpep_pickup_datetime")
_MAX_ZONE_ID = 263  # 264 and 265 mean "unknown" and "outside the city".


class _FileCounts(NamedTuple):
    """One file's pickups, indexed by hour and zone, and all hours that the file covers."""

    pickups: pd.Series
    hours: pd.DatetimeIndex


def download_trips(month: str, colour: str) -> Path:
    """Return the path of the trip file for `month` and taxi `colour`, downloading it if needed."""
    if not re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])", month) or colour not in ("yellow", "green"):
        raise GateError(
            f"TLC has no file for MONTHS={month} TAXI={colour}. Try MONTHS=2024-01 TAXI=yellow."
        )
    return _download_file(f"{colour}_tripdata_{month}.parquet", "FILES", pq.read_metadata)


def download_zones() -> Path:
    """Return the path of the zone lookup table, downloading it if needed."""
    return _download_file("../misc/taxi_zone_lookup.csv", "ZONES", pd.read_csv)


def _download_file(relative_url: str, variable: str, validate: Callable[[Path], object]) -> Path:
    """Return the local copy of a file. `variable` is the one that passes a manual download."""
    path = DATA_DIRECTORY / "trips" / Path(relative_url).name
    if path.exists():
        return path
    url = urljoin(f"{os.environ.get('TLC_URL', _DEFAULT_BASE_URL)}/", relative_url)
    partial_path = path.with_suffix(".part")
    path.parent.mkdir(parents=True, exist_ok=True)
    with wrap_errors(
        f"{url} cannot be fetched", f"Download it manually, and pass it as {variable}=."
    ):
        with urllib.request.urlopen(url, timeout=60) as response, partial_path.open("wb") as file:
            shutil.copyfileobj(response, file)
        validate(partial_path)  # This raises an error if the download is truncated.
    partial_path.replace(path)
    return path


def read_hourly_counts(paths: Sequence[Path]) -> pd.DataFrame:
    """Return a row for every zone in every hour that `paths` cover, with 0 if it has no trips."""
    file_counts = [_read_file(path) for path in paths]
    hours = pd.DatetimeIndex([hour for counts in file_counts for hour in counts.hours])
    hours = hours.sort_values()
    if hours.has_duplicates:
        raise GateError(f"Two files cover {hours[hours.duplicated()][0]}. Pass each period once.")
    pickups = pd.concat(counts.pickups for counts in file_counts)
    zones = sorted(pickups.index.unique(ZONE))
    index = pd.MultiIndex.from_product([hours, zones], names=[TIME, ZONE])
    return pickups.reindex(index, fill_value=0).rename("pickups").reset_index()


def _read_file(path: Path) -> _FileCounts:
    """Read a TLC trip file, or a table with the columns `timestamp`, `zone_id` and `demand`."""
    source = open_source(str(path), known_column="demand")
    names = {normalize_column_name(name): name for name in source.dataset.schema.names}
    time_column = next((names[name] for name in _PICKUP_TIME_COLUMNS if name in names), None)
    if time_column and "pulocationid" in names and not is_delimited_path(path.name):
        trip_columns = [time_column, names["pulocationid"]]
        return _count_trips(pd.read_parquet(path, columns=trip_columns), path)
    columns = LabelColumns(
        source.name,
        "timestamp",
        "demand",
        ("zone_id",),
        {},
        {"zone_id": pa.int64()},
        source.decimal_mark,
    )
    [table] = read_labels(source, columns)
    frame = table.to_pandas()
    if frame["demand"].isna().all():
        raise GateError(f"{source.name} has no counts. Fill in its column demand.")
    hours = frame["timestamp"].dt.tz_localize(None).dt.floor("h").rename(TIME)
    zones = frame["zone_id"].rename(ZONE)
    pickups = frame.groupby([hours, zones])["demand"].sum(min_count=1)
    return _FileCounts(pickups, pd.DatetimeIndex(hours.unique()))


def _count_trips(trips: pd.DataFrame, path: Path) -> _FileCounts:
    """Count one month's `trips`, whose columns are the pickup time and the zone."""
    trips = trips.set_axis([TIME, ZONE], axis="columns").dropna()
    if trips.empty:
        raise GateError(f"{path} has no trips. Download it again.")
    # A monthly file has a few trips whose timestamps are wrong by years.
    month = trips[TIME].median().to_period("M")
    month_hours = pd.date_range(month.start_time, month.end_time, freq="h")
    hours = trips[TIME].dt.floor("h").dt.as_unit("ns")
    zones = trips[ZONE].astype("int64")
    is_valid = hours.between(month_hours[0], month_hours[-1]) & zones.between(1, _MAX_ZONE_ID)
    print(
        f"{path.name}: {is_valid.sum():,} trips; "
        f"{(~is_valid).sum():,} outside {month} or the city excluded"
    )
    pickups = trips[is_valid].groupby([hours[is_valid], zones[is_valid]]).size()
    return _FileCounts(pickups, month_hours)
