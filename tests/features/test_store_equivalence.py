"""Where the as-of store replaces a configured store, it returns the same values and dtypes."""

import datetime
import decimal
from dataclasses import astuple

import feast
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from feast.data_format import DeltaFormat
from feast.on_demand_feature_view import on_demand_feature_view
from feast.types import Float64, Int64

from mlgate.config.settings import FeastSettings
from mlgate.core.feature_record import FeatureRecord
from mlgate.features.repository import FeatureRepository
from mlgate.features.store import AS_OF_STORE_TYPE
from tests.support.project import TIME

NOW = pd.Timestamp("2024-01-01", tz="UTC")
KEYS = pd.DataFrame({"shop": [0, 1, 2], TIME: NOW})
ROWS = KEYS.assign(x=[1.0, 2.0, 3.0])
DAYS = pd.date_range("2023-06-01", periods=3)
COLUMNS = {
    "single": np.float32([1, 2, 3]),
    "half": np.float16([1, 2, 3]),
    "with_nan": [1.0, np.nan, 3.0],
    "small": np.uint8([1, 2, 3]),
    "nullable": pd.array([1, 2, None], "Int32"),
    "nullable_float": pd.array([1, None, 3], "Float64"),
    "arrow_backed": pd.array([1, 2, 3], "int64[pyarrow]"),
    "flag": [True, False, True],
    "nullable_flag": pd.array([True, None, False], "boolean"),
    "text": ["a", None, "c"],
    "nullable_text": pd.array(["a", None, "c"], "string"),
    "category": pd.Categorical(["b", "a", "c"], ["z", "c", "b", "a"]),
    "rank": pd.Categorical(["low", "high", None], ["low", "high"], ordered=True),
    "naive": DAYS,
    "coarse": DAYS.as_unit("ms"),
    "zoned": DAYS.tz_localize("Asia/Tokyo"),
    "date": [datetime.date(2024, 1, 1)] * 3,
    "money": [decimal.Decimal("1.5")] * 3,
    "vector": [[1.0, 2.0]] * 3,
    "raw": [b"a"] * 3,
}


def compare_with_store(project, store, features, shops=(0, 1), references=None, **options):
    """Assert that mlgate retrieves the same features as `store`.

    Return whether the as-of store was selected.
    """
    project.use_store(store)
    source = feast.FileSource(path=str(project.repo / "source"), timestamp_field=TIME, **options)
    shop = feast.Entity(name="shop", value_type=feast.ValueType.INT64)
    schema = [feast.Field(name=name, dtype=Int64) for name in ("shop", *features)]
    view = feast.FeatureView(name="stats", entities=[shop], schema=schema, source=source)
    project.store.apply([shop, view])
    references = references(view) if references else [f"stats:{name}" for name in features]
    repository = FeatureRepository.open(FeastSettings(repo_path="repo"), project.root)
    selection = repository.catalog.select_features(FeatureRecord(references))
    selected_store, reason = astuple(repository.choose_store(selection))
    if selected_store != AS_OF_STORE_TYPE:
        assert (selected_store, bool(reason)) == (store, True)
        return False
    requests = pd.DataFrame({"shop": shops, TIME: NOW})
    actual = repository.create_retrieval_job(selected_store, selection, requests).to_df()
    expected = project.store.get_historical_features(requests, references, True).to_df()
    expected = expected.sort_values("shop", ignore_index=True)
    pd.testing.assert_frame_equal(actual, expected, check_like=True)
    return True


@pytest.mark.parametrize("store", ["file", "duckdb"])
@pytest.mark.parametrize("shops", [(0, 1), (0, 1, 9)], ids=["all matched", "one unmatched"])
@pytest.mark.parametrize("writer", ["pandas", "arrow"])
def test_column_dtypes_match_the_configured_store(empty_project, store, shops, writer):
    table = pa.table(KEYS.assign(**COLUMNS))
    pq.write_table(
        table if writer == "pandas" else table.replace_schema_metadata(),
        empty_project.repo / "source",
    )
    assert compare_with_store(empty_project, store, COLUMNS, shops)


@pytest.mark.parametrize(("store", "hour"), [("file", 0), ("duckdb", 15)])
def test_on_demand_view_gets_the_time_zone_of_the_configured_store(empty_project, store, hour):
    def add_hour_view(view):
        @on_demand_feature_view(sources=[view], schema=[feast.Field(name="hour", dtype=Float64)])
        def clock(inputs: pd.DataFrame) -> pd.DataFrame:
            return pd.to_datetime(inputs["zoned"]).dt.hour.astype(float).to_frame("hour")

        empty_project.store.apply([clock])
        return ["clock:hour"]

    KEYS.assign(**COLUMNS).to_parquet(empty_project.repo / "source")
    assert compare_with_store(empty_project, store, ["zoned"], references=add_hour_view)
    assert (
        list(empty_project.store.get_historical_features(KEYS, ["clock:hour"]).to_df()["hour"])
        == [hour] * 3
    )


def create_files_writer(*frames, names=("0.parquet", "1.parquet")):
    def write(directory):
        for frame, name in zip(frames, names, strict=False):
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            frame.to_parquet(directory / name, index=False)

    return write


def write_with_extra_files(directory):
    """Write each shop's newest row to a separate file, which a store may or may not read."""
    names = [
        "0.parquet",
        "0.parquet.bak",
        "_a.parquet",
        ".a.parquet",
        "a.pq",
        "a.parq",
        "A.PARQUET",
    ]
    names += ["no_suffix", "deep/er/a.parquet", "_temporary/0/a.parquet", "a.snappy.parquet"]
    create_files_writer(*(ROWS[:1].assign(shop=shop) for shop in range(len(names))), names=names)(
        directory
    )
    older_values = {TIME: NOW - pd.Timedelta(hours=1), "x": 0.0}
    pd.DataFrame({"shop": range(len(names))} | older_values).to_parquet(directory / "older.parquet")
    for name in ("0.parquet.dvc", "_SUCCESS", ".0.parquet.crc"):
        (directory / name).write_text("outs: []")


def write_with_metadata_file(directory):
    create_files_writer(ROWS[:1], ROWS[1:])(directory)
    footer = pq.read_metadata(directory / "0.parquet")
    footer.set_file_path("0.parquet")
    footer.write_metadata_file(directory / "_metadata")


def write_with_symlink(directory):
    create_files_writer(ROWS[:1], ROWS[1:], names=["0.parquet", "../elsewhere/1.parquet"])(
        directory
    )
    (directory / "link").symlink_to(directory.parent / "elsewhere")


def create_partitioned_writer(name, values):
    return lambda directory: ROWS.assign(**{name: values}).to_parquet(
        directory, partition_cols=[name]
    )


def create_mixed_dtype_writer(first_dtype, second_dtype, column="x"):
    return create_files_writer(
        ROWS[:1].astype({column: first_dtype}), ROWS[1:].astype({column: second_dtype})
    )


BOTH_STORES = ("file", "duckdb")
FILE_STORE = ("file",)
DUCKDB_STORE = ("duckdb",)
NO_STORE = ()
LETTERS = pd.Categorical(["b", "a", "b"])
DIRECTORY_LAYOUTS = {
    "extra files": (write_with_extra_files, BOTH_STORES),
    "partial _metadata file": (write_with_metadata_file, BOTH_STORES),
    "symlink to directory": (write_with_symlink, NO_STORE),
    "partitions named _date": (create_partitioned_writer("_date", ["2024-01-01"] * 3), BOTH_STORES),
    "partitioned by key": (create_partitioned_writer("shop", [0, 1, 2]), BOTH_STORES),
    "integer partition": (create_partitioned_writer("x", [10, 9, 8]), BOTH_STORES),
    "string partition": (create_partitioned_writer("x", ["b c", "é", "a"]), BOTH_STORES),
    "date partition": (create_partitioned_writer("x", DAYS.date), BOTH_STORES),
    "float partition": (create_partitioned_writer("x", [0.5, 1.5, 2.5]), NO_STORE),
    "int64 and int32 keys": (create_mixed_dtype_writer("int64", "int32", "shop"), BOTH_STORES),
    "float64, then float32": (create_mixed_dtype_writer("float64", "float32"), BOTH_STORES),
    "float32, then float64": (create_mixed_dtype_writer("float32", "float64"), FILE_STORE),
    "integers, then floats": (create_mixed_dtype_writer("int64", "float64"), NO_STORE),
    "int64, then nullable Int64": (create_mixed_dtype_writer("int64", "Int64"), DUCKDB_STORE),
    "same categories": (
        create_files_writer(ROWS.assign(x=LETTERS)[:1], ROWS.assign(x=LETTERS)[1:]),
        BOTH_STORES,
    ),
    "different categories": (
        create_files_writer(
            ROWS[:1].assign(x=LETTERS[:1]), ROWS[1:].assign(x=pd.Categorical(["q", "a"]))
        ),
        DUCKDB_STORE,
    ),
    "numeric categories": (create_files_writer(ROWS.astype({"x": "category"})), DUCKDB_STORE),
    "durations": (create_files_writer(ROWS.assign(x=pd.Timedelta(hours=1))), FILE_STORE),
    "column missing from first file": (create_files_writer(KEYS[:1], ROWS[1:]), NO_STORE),
    "null timestamp": (create_files_writer(ROWS.assign(**{TIME: [NOW, None, NOW]})), DUCKDB_STORE),
}


@pytest.mark.parametrize("store", BOTH_STORES)
@pytest.mark.parametrize("layout", DIRECTORY_LAYOUTS)
def test_directory_layouts_match_the_configured_store(empty_project, store, layout):
    write, replaceable_stores = DIRECTORY_LAYOUTS[layout]
    write(empty_project.repo / "source")
    shops = range(11 if write is write_with_extra_files else 3)
    assert compare_with_store(empty_project, store, ["x"], shops) == (store in replaceable_stores)


def test_delta_source_matches_the_file_store(empty_project):
    features = ["with_nan", "nullable", "flag", "text", "date"]
    rows = KEYS.assign(**COLUMNS)[[*KEYS, *features]]
    write_deltalake(empty_project.repo / "source", rows.assign(with_nan=99.0))
    write_deltalake(empty_project.repo / "source", rows, mode="overwrite")
    assert compare_with_store(empty_project, "file", features, file_format=DeltaFormat())
