"""The as-of store, compared with Feast's file and DuckDB stores and a reference loop."""

import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import feast
import numpy as np
import pandas as pd
import pytest
from feast.data_format import ParquetFormat
from feast.infra.offline_stores.file_source import SavedDatasetFileStorage
from feast.types import Float64, Int64, String
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from mlgate import GateError
from mlgate.features.store import AS_OF_STORE_TYPE
from tests.support.project import TIME, create_shop_rows

START = pd.Timestamp("2024-03-12", tz="UTC")
KEYS = ["shop", "item"]


def generate_rows(seed):
    """Return rows with few distinct keys and hours, so that ties and TTL boundaries are common."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        random.integers(0, [2, 7, 7, 5], (16, 4)),
        columns=["shop", "event_hour", "created_hour", "null"],
    )
    return rows.assign(item=random.choice(["a", "it's"], 16), null=rows["null"] == 0)


ROWS = st.integers(0, 10**6).map(generate_rows)


def create_timestamps(hours, zone, unit):
    times = (START + pd.to_timedelta(list(hours), "h")).as_unit(unit)
    return times.tz_convert(zone) if zone else times.tz_localize(None)


TIMESTAMP_TYPES = st.tuples(
    st.sampled_from([None, "UTC", "America/New_York"]), st.sampled_from(["ms", "us", "ns"])
)
VIEW_SPECS = st.fixed_dictionaries(
    {
        "keys": st.sampled_from([["shop", "item"], ["shop"], ["item"], []]),
        "ttl": st.integers(0, 3),
        "created": st.booleans(),
        "mapped": st.booleans(),
        "renamed": st.booleans(),
        "partitioned": st.booleans(),
        "timestamp_type": TIMESTAMP_TYPES,
        "rows": ROWS,
    }
)


def apply_view(project, name, spec):
    """Write and apply the view, and return its projection and its rows without exact ties."""
    keys = spec["keys"]
    rows = (
        spec["rows"]
        .copy()
        .drop_duplicates([*keys, "event_hour"] + ["created_hour"] * spec["created"])
    )
    rows["value"] = pd.Series(range(len(rows)), rows.index, float).mask(rows["null"])
    table = rows[[*keys, "value"]].assign(
        ts=create_timestamps(rows["event_hour"], *spec["timestamp_type"]),
        created=create_timestamps(rows["created_hour"], *spec["timestamp_type"]),
    )
    mapping = {"raw_value": "value", "raw_ts": "ts"} if spec["mapped"] else {}
    table = table.rename(columns={new: old for old, new in mapping.items()})
    path = project.repo / name
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir()
    if spec["partitioned"]:
        table.assign(day=rows["event_hour"] % 2).to_parquet(
            path, partition_cols=["day"], index=False
        )
    else:
        path = path / "all.parquet"
        table.to_parquet(path, index=False)
    source = feast.FileSource(
        name=name,
        path=str(path),
        timestamp_field="ts",
        created_timestamp_column="created" if spec["created"] else None,
        field_mapping=mapping,
        file_format=ParquetFormat(),
    )
    key_types = {"shop": Int64, "item": String}
    entities = [feast.Entity(name=key, value_type=key_types[key].to_value_type()) for key in keys]
    schema = [feast.Field(name=key, dtype=key_types[key]) for key in keys]
    schema.append(feast.Field(name="value", dtype=Float64))
    ttl = timedelta(hours=spec["ttl"])
    view = feast.FeatureView(name=name, entities=entities, schema=schema, source=source, ttl=ttl)
    project.store.apply([*entities, view])
    is_renamed = spec["renamed"] and "shop" in keys
    return (view.with_join_key_map({"shop": "other_shop"}) if is_renamed else view), rows


def look_up_by_loop(rows, spec, request, filter_by_created):
    request_keys = request | {"shop": request["other_shop"]} if spec["renamed"] else request
    eligible = [
        row
        for row in rows.to_dict("records")
        if all(row[key] == request_keys[key] for key in spec["keys"])
        and row["event_hour"] <= request["hour"]
        and (not spec["ttl"] or row["event_hour"] >= request["hour"] - spec["ttl"])
        and not (filter_by_created and spec["created"] and row["created_hour"] > request["hour"])
    ]
    return (
        max(eligible, key=lambda row: (row["event_hour"], row["created_hour"]))["value"]
        if eligible
        else None
    )


@settings(max_examples=20, phases=[Phase.generate])  # Shrinking would take minutes.
@given(st.lists(VIEW_SPECS, min_size=1, max_size=2), ROWS, TIMESTAMP_TYPES, st.booleans())
def test_as_of_store_matches_feast_file_and_duckdb_stores(
    empty_project, specs, request_rows, timestamp_type, filter_by_created
):
    (empty_project.repo / "registry.db").unlink(missing_ok=True)
    empty_project.use_store("file")
    views = [apply_view(empty_project, f"view{index}", spec) for index, spec in enumerate(specs)]
    empty_project.store.apply(
        [feast.FeatureService(name="all", features=[view for view, _ in views])]
    )
    requests = (
        request_rows[KEYS]
        .assign(hour=request_rows["event_hour"])
        .drop_duplicates()
        .reset_index(names="id")
    )
    requests = requests.assign(
        other_shop=1 - requests["shop"],
        **{TIME: create_timestamps(requests["hour"], *timestamp_type)},
    )
    columns = [f"view{index}__value" for index in range(len(specs))]

    def fetch_features(store_type):
        is_as_of_store = store_type == AS_OF_STORE_TYPE
        filter_options = {"filter_by_created_timestamp": filter_by_created}
        empty_project.use_store(store_type, **filter_options if is_as_of_store else {})
        store = empty_project.store
        options = filter_options if filter_by_created and not is_as_of_store else {}
        job = store.get_historical_features(
            requests, store.get_feature_service("all"), True, **options
        )
        return job.to_df().set_index("id")[columns].astype(float).fillna(-1).sort_index()

    as_of_result = fetch_features(AS_OF_STORE_TYPE)
    expected = [
        [
            look_up_by_loop(rows, spec, request, filter_by_created)
            for (_, rows), spec in zip(views, specs, strict=True)
        ]
        for request in requests.to_dict("records")
    ]
    assert (
        as_of_result.to_numpy().tolist()
        == pd.DataFrame(expected, dtype=float).fillna(-1).to_numpy().tolist()
    )
    if filter_by_created and any(
        spec["partitioned"] and spec["timestamp_type"][1] == "ns" for spec in specs
    ):
        return  # The duckdb store can miss a row here that it finds in a single file.
    renames_one_of_two_keys = any(spec["renamed"] and len(spec["keys"]) == 2 for spec in specs)
    is_feast_0_67 = feast.__version__.startswith("0.67.")
    if renames_one_of_two_keys and is_feast_0_67:
        return  # Its duckdb store joins only on the keys that are renamed.
    pd.testing.assert_frame_equal(as_of_result, fetch_features("duckdb"))
    if any(spec["partitioned"] and spec["timestamp_type"] != ("UTC", "ns") for spec in specs):
        return  # The file store crashes or returns a stale row here, unlike the duckdb store.
    if is_feast_0_67 and any(spec["created"] for spec in specs):
        return  # Its file store breaks ties on the created timestamp with an unstable sort.
    file_store_result = fetch_features("file")  # It deduplicates by keys and time.
    pd.testing.assert_frame_equal(as_of_result.loc[file_store_result.index], file_store_result)


@pytest.fixture
def fetch_features(project):
    project.use_store(AS_OF_STORE_TYPE)

    def fetch_features(source, requests):
        project.write_source("stats", pd.DataFrame(source))
        return project.store.get_historical_features(pd.DataFrame(requests), ["stats:x"]).to_df()

    return fetch_features


def test_duplicate_requests_are_returned_in_order(fetch_features):
    source = {"shop": [1, 2], TIME: START, "x": [10, 20]}
    assert list(fetch_features(source, {"shop": [2, 1, 2], TIME: START})["x"]) == [20, 10, 20]


@pytest.mark.parametrize("values", [[1.0, 3.0, None], [None, 3.0, 1.0], [3.0, None, 1.0]])
def test_tie_breaking_is_independent_of_row_order(fetch_features, values):
    source = {"shop": 1, TIME: START, "x": values}
    assert list(fetch_features(source, {"shop": [1], TIME: START})["x"]) == [3]


def test_null_key_or_timestamp_matches_no_row(fetch_features):
    source = {"shop": pd.array([None, 1, 2], "Int64"), TIME: [START, None, START], "x": 1.0}
    requests = {"shop": pd.array([None, 1, 2, 2], "Int64"), TIME: [START, START, None, START]}
    assert list(fetch_features(source, requests)["x"].notna()) == [False, False, False, True]


@pytest.mark.parametrize("timestamp", ["2024-03-12T01:00:00+01:00", START.date()])
def test_timestamps_may_be_strings_or_dates(fetch_features, timestamp):
    assert list(
        fetch_features({"shop": [1], TIME: timestamp, "x": 4}, {"shop": [1], TIME: timestamp})["x"]
    ) == [4]


def test_request_column_with_feature_name_raises(fetch_features):
    with pytest.raises(GateError, match="Remove x from entity_df"):
        fetch_features({"shop": [1], TIME: START, "x": 4}, {"shop": [1], TIME: START, "x": 9})


def test_special_characters_in_names_and_paths_are_literal(empty_project):
    feature_name = 'x"; DROP TABLE t; --.[0]'
    empty_project.use_store(AS_OF_STORE_TYPE)
    rows = create_shop_rows(1, 2).drop(columns="sales").rename(columns={"x": feature_name})
    rows.to_parquet(empty_project.repo / "it's [*].parquet")
    source = feast.FileSource(name="odd", path="it's [*].parquet", timestamp_field=TIME)
    empty_project.add_view("stats", rows, source=source)
    features = empty_project.store.get_historical_features(
        rows[["shop", TIME]], [f"stats:{feature_name}"]
    ).to_df()
    assert list(features[feature_name]) == list(rows[feature_name])


@pytest.mark.services
def test_as_of_store_supports_materialize_and_saved_datasets(project):
    project.use_store(AS_OF_STORE_TYPE)
    command = [Path(sys.executable).with_name("feast"), "materialize", "2024-01-01", "2024-02-01"]
    subprocess.run(command, cwd=project.repo, check=True, capture_output=True)
    store = project.store
    last_row = project.rows.iloc[-1]
    online = store.get_online_features(["stats:x"], [{"shop": int(last_row["shop"])}]).to_dict()
    assert online["x"] == [last_row["x"]]
    job = store.get_historical_features(project.rows[["shop", TIME]], ["stats:x"])
    job.persist(SavedDatasetFileStorage(path="saved.parquet"))
    assert list(pd.read_parquet(project.repo / "saved.parquet")["x"]) == list(project.rows["x"])
