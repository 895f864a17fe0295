"""The same rows give the same report in every table format and directory layout."""

import gzip
import sys
import unicodedata

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake
from hypothesis import given, settings
from hypothesis import strategies as st

import mlgate
from mlgate import GateError
from tests.support.frames import assert_same_report, create_panel, create_series, score_frame

SERIES_NAMES = ["007", "7", "NA", "a b/c%20", 'é,"x"', "null"]


def write_overwritten_delta(frame, path, **options):
    """Write `frame` as a Delta table that still has the files of an earlier version."""
    write_deltalake(path, frame.assign(y=frame["y"] + 100), **options)
    write_deltalake(path, frame, mode="overwrite", **options)
    return path


@settings(max_examples=8)
@given(
    seed=st.integers(0, 10**6),
    freq=st.sampled_from(["h", "D", "MS"]),
    zone=st.sampled_from([None, "UTC", "Australia/Sydney", "America/St_Johns"]),
    separator=st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ",")]),
)
def test_report_is_independent_of_table_format(tmp_path_factory, seed, freq, zone, separator):
    directory = tmp_path_factory.mktemp("containers")
    random = np.random.default_rng(seed)
    frame = create_panel(seed, series_count=3, freq=freq)
    times = pd.date_range(
        "2024-04-05" if freq == "h" else "2024-02-20", periods=60, freq=freq, tz=zone
    )
    names = random.choice(SERIES_NAMES, 3, replace=False)
    frame = frame.assign(t=times.take(frame.index % 60), id=names[frame.index // 60].astype(object))
    frame = frame.assign(y=frame["y"].mask(frame.index % 50 == 7)).sample(frac=1, random_state=seed)
    frame = frame.reset_index(drop=True)
    frame.to_parquet(directory / "one.parquet")
    frame.to_parquet(directory / "parts", partition_cols=["id"])
    frame.to_csv(directory / "f.csv", sep=separator[0], decimal=separator[1], index=False)
    rules = {"slices": [{"by": "weekday", "max_mae": 2}, {"by": "hour", "max_wape": 0.2}]}
    expected = score_frame(frame, **rules)
    for table in (directory / "one.parquet", directory / "parts", frame.astype({"id": "category"})):
        assert_same_report(expected, score_frame(table, **rules))
    # Text stores offsets but no zone name. Delta stores neither, so `timezone` is passed.
    for table in (directory / "f.csv", frame.assign(t=frame["t"].astype(object))):
        report = score_frame(table, **rules)
        holdout = report.holdout.model_copy(update={"timezone": expected.holdout.timezone})
        assert_same_report(expected, report.model_copy(update={"holdout": holdout}))
    delta_path = write_overwritten_delta(
        frame.assign(t=frame["t"].dt.as_unit("us")), directory / "delta", partition_by="id"
    )
    assert_same_report(
        score_frame(frame, timezone=zone, **rules), score_frame(delta_path, timezone=zone, **rules)
    )


FRAME = create_series([1.0, 2, 3, 4], [9, 12], pd.date_range("2024-01-01", periods=4))
STALE_FRAME = FRAME.assign(f=FRAME["y"])


@pytest.mark.parametrize(
    "ignored_name",
    ["0.parquet.bak", "0.parquet.2024", "0.parquet~", "_temporary/0/1.parquet", ".cache/1.parquet"],
)
def test_backup_and_temporary_files_are_ignored(tmp_path, ignored_name):
    FRAME.to_parquet(tmp_path / "0.parquet")
    (tmp_path / ignored_name).parent.mkdir(parents=True, exist_ok=True)
    STALE_FRAME.to_parquet(tmp_path / ignored_name)
    for name in ("0.parquet.dvc", "README", "_SUCCESS", "export.csv"):
        (tmp_path / name).write_text("y\n1")
    assert score_frame(tmp_path).metrics["mae"] == 7


@pytest.mark.parametrize(
    "name", ["000000_0", "part-0.c000", "A.PARQUET", "a.parquet.gzip", "_d=1/a.pq"]
)
def test_parquet_files_are_read_under_any_writer_naming_scheme(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    FRAME.to_parquet(tmp_path / name)
    assert score_frame(tmp_path).metrics["mae"] == 7


def test_mixed_categorical_keys_and_period_timestamps_are_supported(tmp_path):
    frame = FRAME.assign(t=pd.period_range("2023-11", periods=4, freq="M"))
    frame[:2].astype({"id": "category"}).to_parquet(tmp_path / "0.parquet")
    frame[2:].to_parquet(tmp_path / "1.parquet")
    report = score_frame(tmp_path)
    assert (report.metrics["mae"], report.rows.series, report.holdout.frequency) == (
        7,
        1,
        "monthly",
    )


def test_compressed_csv_and_spark_csv_directory_are_supported(tmp_path):
    (tmp_path / "F.CSV.GZ").write_bytes(gzip.compress(FRAME.to_csv().encode()))
    directory = tmp_path / "f.csv"
    directory.mkdir()
    for index, rows in enumerate([FRAME[:3], FRAME[3:]]):
        rows.to_csv(directory / f"part-{index}.csv")
    for empty_name in ("_SUCCESS", ".part-0.csv.crc", "part-2.csv"):
        (directory / empty_name).touch()
    assert (
        score_frame(tmp_path / "F.CSV.GZ").metrics["mae"]
        == score_frame(directory).metrics["mae"]
        == 7
    )


def test_delta_table_is_read_only_through_its_transaction_log(tmp_path, monkeypatch):
    write_overwritten_delta(FRAME.assign(part="a"), tmp_path, partition_by="part")
    DeltaTable(tmp_path).delete("y = 3")
    assert score_frame(tmp_path).metrics["mae"] == 8
    with pytest.raises(GateError, match="is part of a Delta table"):
        score_frame(tmp_path / "part=a")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(GateError, match="Install mlgate with its `delta` extra"):
        score_frame(tmp_path)


@pytest.mark.parametrize("subdirectory", ["", "data"])
@pytest.mark.parametrize(
    ("marker", "name"),
    [("metadata/v2.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_iceberg_and_hudi_tables_are_rejected(tmp_path, marker, name, subdirectory):
    for file in (tmp_path / marker, tmp_path / "data" / "0.parquet"):
        file.parent.mkdir()
        FRAME.to_parquet(file)
    with pytest.raises(GateError, match=f"is an Apache {name} table"):
        score_frame(tmp_path / subdirectory)


def test_series_and_slice_names_are_unicode_normalized():
    names = ["Malmö", "Malmö", unicodedata.normalize("NFD", "Malmö"), "Malmö"]
    report = score_frame(FRAME.assign(id=names, town=names), slices=[{"by": "town", "max_mae": 9}])
    assert (report.rows.series, report.slices[0].judged) == (1, 1)


@pytest.mark.parametrize("time_column", ["t", None])
def test_series_names_differing_by_case_raise_unless_both_are_complete(time_column):
    with pytest.raises(GateError, match="named both 'north' and 'North'"):
        mlgate.score(
            FRAME.assign(id=["north"] * 3 + ["North"]), "y", "f", time=time_column, series="id"
        )
    complete_series = pd.concat([FRAME.assign(id="aB"), FRAME.assign(id="Ab")])
    report = mlgate.score(complete_series, "y", "f", time=time_column, series="id")
    assert "'Ab' and 'aB' have almost the same name, and are two series." in report.notes
