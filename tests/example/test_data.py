"""Data preparation in the NYC taxi example."""

import functools
import http.server
import threading

import numpy as np
import pandas as pd
import pytest

from examples.nyc_taxi import features, simulation, tlc
from examples.nyc_taxi.layout import TIME, ZONE
from mlgate import GateError


def test_features_depend_only_on_earlier_hours():
    counts = simulation.simulate_pickups(zones=2, days=10)
    change_time = counts[TIME].iloc[400]
    changed = counts.assign(pickups=counts["pickups"] + 1000 * (counts[TIME] >= change_time))
    before = features.compute_demand_features(counts)
    after = features.compute_demand_features(changed)
    pd.testing.assert_frame_equal(
        before[counts[TIME] <= change_time], after[counts[TIME] <= change_time]
    )
    assert (
        before["pickups_last_hour"][402]
        == counts["pickups"][400]
        == after["pickups_last_hour"][402] - 1000
    )


def test_real_trips_outside_their_file_month_are_excluded(reference_data):
    paths = sorted((reference_data / "taxi" / "trips").glob("*.parquet"))
    counts = tlc.read_hourly_counts(paths)
    expected = 0
    for path in paths:
        trips = pd.read_parquet(path)
        in_month = trips["lpep_pickup_datetime"].dt.strftime("%Y-%m") == path.stem[-7:]
        expected += (in_month & (trips["PULocationID"] < 264)).sum()
    assert counts["pickups"].sum() == expected
    assert len(counts) == 90 * 24 * counts[ZONE].nunique()


def test_real_hourly_counts_are_loaded_unchanged(reference_data):
    path = reference_data / "taxi" / "yellow_hourly_zone_2024q1.parquet"
    counts = tlc.read_hourly_counts([path])
    assert (len(counts), counts["pickups"].sum()) == (
        572_208,
        pd.read_parquet(path)["demand"].sum(),
    )
    with pytest.raises(GateError, match="Two files cover"):
        tlc.read_hourly_counts([path, path])


def test_download_keeps_valid_files_and_discards_invalid_ones(tmp_path, monkeypatch):
    served_directory = tmp_path / "site"
    served_directory.mkdir()
    times = pd.to_datetime(
        ["2024-02-01 00:10", "2024-02-01 00:50", "2024-02-29 23:00", "2008-12-31 23:00"]
    )
    trips = pd.DataFrame({"tpep_pickup_datetime": times, "PULocationID": np.int32(7)})
    trips.to_parquet(served_directory / "yellow_tripdata_2024-02.parquet")
    (served_directory / "yellow_tripdata_2024-03.parquet").write_text("Access denied")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served_directory)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("TLC_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(tlc, "DATA_DIRECTORY", tmp_path)
        counts = tlc.read_hourly_counts([tlc.download_trips("2024-02", "yellow")])
        for month in ("2024-03", "2024-04"):
            with pytest.raises(GateError, match="cannot be fetched"):
                tlc.download_trips(month, "yellow")
        server.shutdown()
    assert (len(counts), counts["pickups"].iloc[0], counts["pickups"].sum()) == (29 * 24, 2, 3)
    assert len(list(tmp_path.glob("trips/*.parquet"))) == 1


@pytest.mark.parametrize("rows", ["", "2024-01-01 00:00,7,\n"])
def test_table_without_counts_is_rejected(tmp_path, rows):
    path = tmp_path / "counts.csv"
    path.write_text(f"timestamp,zone_id,demand\n{rows}")
    with pytest.raises(GateError, match="has no counts"):
        tlc.read_hourly_counts([path])
