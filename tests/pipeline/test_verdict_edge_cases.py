"""Inputs on which a naive gate (retrieve all, test the last rows, compare, tag) is wrong."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from deltalake import write_deltalake

from mlgate import GateError
from tests.support.frames import get_baseline
from tests.support.project import TEST_START, TIME, create_signature, get_check

FEATURE_TAGS = {"feast.feature_refs": "stats:x"}


def test_nan_prediction_fails_the_version(project):
    project.register("return (rows['x'] + 1e6).mask(rows.index == 0)")
    report = project.evaluate()
    assert report.verdict == project.get_tags(1)["evaluated"] == "failed"
    assert get_check(report, "predictions").message.startswith("1 of 100 predictions")
    assert "mae" not in project.get_tags(1)
    assert project.aliases == {}


@pytest.mark.parametrize(
    ("store", "fast_join"), [("file", True), ("file", False), ("duckdb", False)]
)
def test_latest_rows_are_scored_regardless_of_feast_row_order(project, store, fast_join):
    rows = project.rows.drop(columns="sales")
    rows["x"] += 100 * (rows[TIME] >= TEST_START)
    directory = project.repo / "stats.parquet"
    directory.unlink()
    directory.mkdir()
    for part in range(4):
        rows.sample(frac=1, random_state=0)[part::4].to_parquet(
            directory / f"{part}.parquet", index=False
        )
    project.use_store(store)
    project.set("feast", fast_join=fast_join).register()
    report = project.evaluate()
    assert (report.metrics["mae"], report.rows.scored) == (100, 100)


def test_missing_features_in_entire_test_period_raise(project):
    project.write_source("stats", project.rows[project.rows[TIME] < TEST_START])
    project.register()
    with pytest.raises(GateError, match="The view stats returned nothing for 100 of 100"):
        project.evaluate()


@pytest.mark.parametrize("fast_join", [True, False])
def test_duplicate_label_rows_are_all_scored(project, fast_join):
    rows = project.rows.drop(columns="x")
    project.write_labels(pd.concat([rows, rows.assign(sales=rows["sales"] + 8)]))
    project.set("feast", fast_join=fast_join).register()
    report = project.evaluate()
    assert (report.metrics["mae"], report.rows.scored) == (4, 200)


def test_label_column_with_feature_name_does_not_replace_the_feature(project):
    project.write_labels(project.rows.assign(x=project.rows["x"] + 50))
    project.register("assert list(rows) == ['x']\nreturn rows['x']")
    assert project.evaluate().metrics["mae"] == 0


def test_reordered_prediction_series_is_aligned_by_index(project):
    project.register("return rows['x'].sort_values()")
    assert project.evaluate().metrics["mae"] == 0


def test_small_integer_dtypes_do_not_overflow(project):
    project.write_labels(project.rows.assign(sales=np.uint8(0)))
    project.register("return np.full(len(rows), 16, np.uint8)")
    assert project.evaluate().metrics["rmse"] ** 2 == 256


def test_column_vector_output_is_accepted_and_wrong_shape_fails(project):
    project.register("return rows[['x']].to_numpy() + 1")
    assert project.evaluate().metrics["mae"] == 1
    project.register("return rows['x'].to_numpy().reshape(-1, 2)")
    assert "shape (50, 2) for 100 rows" in get_check(project.evaluate(), "predictions").message
    assert project.get_tags(2)["evaluated"] == "failed"


def test_candidate_alias_is_removed_when_its_version_fails(project):
    project.register("return rows['x'] + 3")
    project.evaluate()
    assert project.aliases == {"candidate": 1}
    assert not project.set("evaluation", max_mae=2).evaluate().passed
    assert project.aliases == {}


def test_slow_run_keeps_its_version_and_does_not_take_alias_from_newer_one(project):
    started_marker = project.root / "started"
    resume_marker = project.root / "go"
    wait_code = (
        f"open({str(started_marker)!r}, 'w')\n"
        f"while not os.path.exists({str(resume_marker)!r}): time.sleep(0.05)"
    )
    project.set("engine", model_timeout=60).register(f"{wait_code}\nreturn rows['x']")
    with ThreadPoolExecutor(1) as pool:
        slow_run = pool.submit(project.evaluate)
        while not started_marker.exists() and not slow_run.done():
            time.sleep(0.05)
        project.register()
        project.evaluate()
        resume_marker.touch()
    assert (slow_run.result().model.version, slow_run.result().registry.holder) == (1, 2)
    assert project.aliases == {"candidate": 2}


def test_each_version_imports_its_bundled_copy_of_a_module(project):
    for offset in (3, 1):
        module = project.root / "helper.py"
        module.write_text(f"OFFSET = {offset}")
        project.register(
            "import helper\nreturn rows['x'] + helper.OFFSET",
            code_paths=[str(module)],
            tags=FEATURE_TAGS,
        )
    project.set_alias("champion", 1)
    report = project.evaluate()
    assert (report.metrics["mae"], report.champion.comparison.metrics["mae"]) == (1, 3)


@pytest.mark.parametrize("table", ["labels", "source"])
def test_overwritten_delta_table_is_read_at_current_snapshot(project, table):
    path = project.root / "labels.parquet" if table == "labels" else project.repo / "stats.parquet"
    path.unlink()
    rows = project.rows
    column = "sales" if table == "labels" else "x"
    write_deltalake(path, rows)
    write_deltalake(path, rows.assign(**{column: rows[column] - 8}), mode="overwrite")
    project.register()
    report = project.evaluate()
    assert (report.verdict, report.metrics["mae"], report.rows.scored) == ("failed", 8, 100)
    if table == "source":
        with pytest.raises(GateError, match=r"Declare it with file_format=DeltaFormat\(\)"):
            project.set("feast", fast_join=False).evaluate()


def test_csv_labels_preserve_local_time(project):
    rows = project.rows.assign(**{TIME: project.rows[TIME].dt.tz_convert("Australia/Sydney")})
    rows.assign(sales=rows["sales"] + 50 * (rows[TIME].dt.hour == 9)).to_csv(project.root / "l.csv")
    project.set("features", training_dataset_path="l.csv").register()
    report = project.set(
        "evaluation", slices=[{"by": "hour", "values": 9, "max_mae": 5}]
    ).evaluate()
    assert get_check(report, "max_mae[hour]").value == 50


def test_holdout_raises_when_naive_train_end_is_ambiguous(project):
    project.write_labels(
        project.rows.assign(**{TIME: project.rows[TIME].dt.tz_convert("America/Los_Angeles")})
    )
    project.register(tags={"train_end": "2024-01-04T07:00"} | FEATURE_TAGS)  # test_start is 00:00.
    with pytest.raises(
        GateError, match=r"no time zone.* or 2024-01-04T07:00:00-08:00, which is in"
    ):
        project.evaluate()
    project.set_alias("champion", 1)
    project.register(tags={"train_end": "2024-01-03T23:00"})
    report = project.evaluate()
    assert (get_check(report, "holdout").status, report.champion.comparison.rows) == ("passed", 60)


def test_outlier_timestamp_does_not_define_the_test_period(project):
    outlier_row = project.rows[-1:].assign(**{TIME: pd.Timestamp("2025-01-05", tz="UTC")})
    project.write_labels(pd.concat([project.rows, outlier_row]))
    project.set("training", test_size="20h").register()
    with pytest.raises(GateError, match=r"at 2025-01-05.* leaves 1 test row, against 100"):
        project.evaluate()


def test_holdout_raises_when_overlap_is_due_to_naive_test_start(project):
    project.register(tags={"train_end": (TEST_START + pd.Timedelta(hours=6)).isoformat()})
    new_york_times = project.rows[TIME].dt.tz_convert("America/New_York")
    project.write_labels(project.rows.assign(**{TIME: new_york_times}))
    with pytest.raises(GateError, match="test_start is read as UTC"):
        project.set("training", test_size=None, test_start="2024-01-04T10:00").evaluate()
    report = project.set("training", test_start="2024-01-04T09:00").evaluate()
    assert get_check(report, "holdout").status == "failed"


def test_champion_does_not_get_same_named_feature_of_another_view(project):
    project.add_view(
        "scaled", project.rows.drop(columns="sales").assign(x=lambda rows: rows["x"] / 10)
    )
    project.register_champion(signature=create_signature(x="double"))
    project.set("feast", features=["scaled:x"]).register("return rows['x'] * 10 + 3")
    with pytest.raises(GateError, match=r"x could be \w+:x or \w+:x. List them in its tag"):
        project.set("evaluation", champion={}).evaluate()
    project.client.set_model_version_tag(project.name, "1", "feast.feature_refs", " stats:x,")
    assert get_check(project.evaluate(), "champion").status == "failed"


def test_entity_key_unused_by_model_views_is_a_series_key(project):
    project.add_view("items", project.rows[:1].assign(item=0), keys=["item"])
    items = [
        project.rows.assign(item=item, sales=project.rows["sales"] + 100 * item) for item in (0, 1)
    ]
    project.write_labels(pd.concat(items))
    project.set("engine", batch_rows=400).register()
    report = project.evaluate()
    assert (report.holdout.series_keys, report.rows.repeated) == (["item", "shop"], 0)
    naive_mae = project.rows.groupby("shop")["sales"].diff()[400:].abs().mean()
    assert get_baseline(report, "naive").metrics["mae"] == pytest.approx(naive_mae)
