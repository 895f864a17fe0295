"""The Spark engine, compared with the local engine."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mlgate import GateError
from tests.support.deployment import Deployment
from tests.support.frames import assert_same_report
from tests.support.given_split import add_marked_customers
from tests.support.houses import add_house_sales
from tests.support.on_demand import add_scaled_view, apply_views_with_helpers
from tests.support.processes import assert_exited
from tests.support.project import TEST_START, TIME, create_revised_labels, create_signature
from tests.support.servers import serve_s3_bucket

pytestmark = [pytest.mark.spark, pytest.mark.usefixtures("spark")]


def evaluate_on_spark(project):
    return project.set("engine", type="spark").evaluate(dry_run=True)


def test_report_on_real_taxi_data_matches_local_engine(empty_project, reference_data):
    taxi_rows = pd.read_parquet(reference_data / "taxi" / "yellow_hourly_zone_2024q1.parquet")
    rows = taxi_rows.rename(columns={"timestamp": TIME, "zone_id": "shop", "demand": "sales"})
    empty_project.write_labels(
        rows.assign(
            factor=0.9,
            state=rows["shop"] % 5,
            price=rows["shop"] % 7,
            sales=rows["sales"].mask(rows.index % 997 == 0),
        )
    )
    for view, hours in {"stats": 168, "recent": 1}.items():
        lagged = rows.assign(**{TIME: rows[TIME] + pd.Timedelta(hours=hours)})[rows.index % 499 > 0]
        empty_project.add_view(
            view, lagged.rename(columns={"sales": "x" if view == "stats" else "last"})
        )
    empty_project.add_view(
        "clock", rows[[TIME]].drop_duplicates().assign(h=lambda rows: rows[TIME].dt.hour), keys=()
    )
    add_scaled_view(empty_project)
    empty_project.register_champion(
        "return rows['last'].fillna(0)", signature=create_signature(last="double")
    )
    empty_project.register("return rows['x_scaled'].fillna(0) + rows['h'] / 50")
    slices = [
        {"by": "series", "min_mean_actual": 10, "max_wape": 0.3},
        {"by": "h", "champion": {"confidence": 0.9}},
    ]
    empty_project.set("feast", features=["scaled:x_scaled", "clock:h"])
    empty_project.set("evaluation", horizon=1, baseline={}, champion={}, slices=slices)
    levels = [{"by": "state", "period": "day", "champion": {}, "each": True}, {"baseline": {}}]
    empty_project.set("evaluation", weight_column="price", aggregates=levels)
    local = empty_project.evaluate(dry_run=True)
    distributed = evaluate_on_spark(empty_project)
    assert (local.rows.test, local.champion.status, distributed.provenance.engine) == (
        114_232,
        "compared",
        "spark",
    )
    assert_same_report(local, distributed)


def test_revised_and_pending_labels_match_local_engine(project):
    is_pending = (project.rows.index >= 485) & (project.rows.index != 491)
    rows = project.rows.assign(sales=project.rows["sales"].mask(is_pending))
    project.write_labels(create_revised_labels(rows))
    project.write_source(
        "stats", project.rows.assign(x=project.rows["x"].mask(rows.index == 499, -5))
    )
    project.register(tags={"train_end": TEST_START.isoformat()})
    with pytest.raises(GateError, match=r"set features\.revision_column to as_of"):
        evaluate_on_spark(project)
    project.set("features", revision_column="as_of").set("evaluation", min_prediction=0)
    distributed = evaluate_on_spark(project)
    assert (distributed.rows.scored, distributed.rows.pending_label) == (81, 14)
    assert [(check.id, check.value) for check in distributed.failures] == [("min_prediction", -5)]
    assert_same_report(project.set("engine", type="local").evaluate(dry_run=True), distributed)


def test_look_at_the_champion_matches_local_engine(empty_project):
    deployment = Deployment(empty_project).release_both().add_days(7).add_days(14, z=3)
    local = deployment.add_days(2, sales=np.nan).monitor(dry_run=True)
    empty_project.set("engine", type="spark")
    distributed = deployment.monitor(dry_run=True)
    assert (distributed.verdict, distributed.champion.sequential.periods) == ("degraded", 21)
    assert_same_report(
        *(report.model_copy(update={"monitoring": None}) for report in (local, distributed))
    )


def test_given_split_matches_local_engine(empty_project):
    add_marked_customers(empty_project, 90)
    empty_project.set("evaluation", aggregates={"period": "month"}).register("return 3 * rows['x']")
    assert_same_report(empty_project.evaluate(dry_run=True), evaluate_on_spark(empty_project))


def test_training_mean_baseline_matches_local_engine(empty_project):
    project = add_house_sales(empty_project)
    distributed = evaluate_on_spark(project)
    assert [baseline.name for baseline in distributed.baselines] == ["training mean"]
    assert_same_report(project.set("engine", type="local").evaluate(dry_run=True), distributed)


def test_on_demand_view_helpers_are_sent_to_executors(project):
    apply_views_with_helpers(project)
    project.set("feast", features=["with_helper:doubled"])
    project.set("evaluation", known_in_advance=["doubled"])
    project.register("return rows['doubled'] / 2 + 1")
    assert evaluate_on_spark(project).metrics["mae"] == 1


def test_on_demand_view_import_that_executors_lack_is_named(project):
    apply_views_with_helpers(project)
    project.set("feast", features=["with_import:tripled"])
    project.register("return rows['tripled']")
    with pytest.raises(GateError, match=r"No module named 'arithmetic'.*--py-files"):
        evaluate_on_spark(project)


def test_task_loads_model_once_and_retry_does_not_double_count(project, tmp_path, spark):
    load_log = tmp_path / "loads"
    crash_marker = tmp_path / "crashed"
    on_load = f"print(os.getpid(), file=open({str(load_log)!r}, 'a'))"
    # On its second batch, one model kills the Python worker of the task that it serves.
    body = (
        "self.calls = getattr(self, 'calls', 0) + 1\n"
        f"if self.calls == 2 and not os.path.exists({str(crash_marker)!r}):\n"
        f"    os.mkdir({str(crash_marker)!r}); os.kill(os.getppid(), 9)\n"
        "return rows['x'] + 1"
    )
    project.register(body, on_load)
    report = evaluate_on_spark(project)
    assert crash_marker.exists()
    assert (report.rows.test, report.rows.scored, report.metrics["mae"]) == (100, 100, 1)
    assert len(load_log.read_text().split()) <= 4  # The driver, two tasks and one retry.
    assert spark.conf.get("spark.sql.session.timeZone") == "Asia/Tokyo"
    assert spark._jsparkSession.sharedState().cacheManager().isEmpty()


@pytest.mark.parametrize("fast_join", [True, False])
def test_catalog_tables_are_read_through_feast_spark_store(project, spark, fast_join):
    from feast.infra.offline_stores.contrib.spark_offline_store.spark_source import SparkSource

    for name, dropped_column in {"labels": "x", "stats": "sales"}.items():
        spark.createDataFrame(project.rows.drop(columns=dropped_column)).write.saveAsTable(
            name, mode="overwrite"
        )
    project.use_store("spark")
    project.add_view(
        "lake", project.rows, source=SparkSource(name="lake", table="stats", timestamp_field=TIME)
    )
    project.set("features", training_dataset_path=None, training_dataset_table="labels")
    project.set("feast", features=["lake:x"], fast_join=fast_join).register("return rows['x'] + 2")
    report = evaluate_on_spark(project)
    assert (report.metrics["mae"], report.rows.scored) == (2, 100)
    assert (report.provenance.offline_store == "spark") != fast_join


@pytest.mark.parametrize(
    ("fast_join", "repository_zone"), [(True, "America/Lima"), (False, "Asia/Tokyo"), (True, None)]
)
def test_source_query_runs_in_the_configured_time_zone(project, spark, fast_join, repository_zone):
    from feast.infra.offline_stores.contrib.spark_offline_store.spark_source import SparkSource

    local_times = project.rows[TIME].dt.tz_convert(repository_zone or "Asia/Tokyo")
    rows = project.rows.assign(sales=local_times.dt.hour.astype(float))
    project.write_labels(rows)
    spark.createDataFrame(rows[[TIME, "shop"]]).createOrReplaceTempView("times")
    spark_conf = {"spark.sql.session.timeZone": repository_zone} if repository_zone else {}
    project.use_store("spark", spark_conf=spark_conf)
    query = f"SELECT {TIME}, shop,\n\n double(hour({TIME})) AS x FROM times"
    source = SparkSource(name="clock", query=query, timestamp_field=TIME)
    project.add_view("clock", project.rows, source=source)
    project.set("evaluation", known_in_advance=["x"])
    project.set("feast", features=["clock:x"], fast_join=fast_join).register("return rows['x']")
    report = evaluate_on_spark(project)
    assert (report.metrics["mae"], report.rows.scored) == (0, 100)
    assert spark.conf.get("spark.sql.session.timeZone") == "Asia/Tokyo"


def test_as_of_join_plan_has_no_join_operator(project, spark):
    from mlgate import load_config
    from mlgate.core.feature_record import FeatureRecord
    from mlgate.features.repository import FeatureRepository
    from mlgate.features.spark_store import SPARK_STORE_TYPE

    repository = FeatureRepository.open(load_config(project.config).feast, project.root)
    selection = repository.catalog.select_features(FeatureRecord(["stats:x"]))
    requests = spark.createDataFrame(project.rows[[TIME, "shop"]])
    frame = repository.create_retrieval_job(SPARK_STORE_TYPE, selection, requests).to_spark_df()
    plan = frame._jdf.queryExecution().executedPlan().toString()
    assert "MapInArrow" in plan
    assert not re.search("Join|Cartesian", plan)


def test_labels_are_read_from_s3(project, tmp_path):
    with serve_s3_bucket(tmp_path) as (filesystem, uri):
        pq.write_table(
            pa.table(project.rows), "lake/labels.parquet", filesystem=filesystem, row_group_size=100
        )
        project.set("features", training_dataset_path=uri).register("return rows['x'] + 1")
        report = evaluate_on_spark(project)
    assert (report.metrics["mae"], report.rows.scored) == (1, 100)


def test_label_and_model_errors_match_local_engine(project):
    project.register("1 / 0")
    with pytest.raises(GateError, match=r"^Version 1 could not predict: ZeroDivisionError"):
        evaluate_on_spark(project)
    project.write_labels(
        project.rows.assign(shop=project.rows["shop"].mask(project.rows.index == 7))
    )
    with pytest.raises(GateError, match=r"^[^\n]*labels.parquet: shop is empty in some rows"):
        evaluate_on_spark(project)


def test_delta_labels_support_timestamps_as_text_with_offsets(project):
    from deltalake import write_deltalake

    local_times = project.rows[TIME].dt.tz_convert("Australia/Sydney")
    rows = project.rows.assign(**{TIME: local_times.astype(str)})
    for offset in (0, 8):
        shifted_rows = rows.assign(sales=rows["sales"] + offset * (local_times.dt.hour == 9))
        write_deltalake(project.root / "delta", shifted_rows, mode="overwrite")
    project.set("features", training_dataset_path="delta").register()
    project.set("evaluation", slices=[{"by": "hour", "values": 9, "max_mae": 5}])
    report = evaluate_on_spark(project)
    assert (report.rows.scored, report.failures[0].value) == (100, 8)


def test_hadoop_reader_rejects_hudi_table(project, spark):
    from mlgate.io.spark_frames import read_with_hadoop

    directory = project.root / "table"
    directory.mkdir()
    project.rows[["shop"]].to_parquet(directory / "0.parquet")
    assert read_with_hadoop(spark, directory.as_uri().replace("%20", " ")).count() == 500
    (directory / ".hoodie").mkdir()
    (directory / ".hoodie" / "hoodie.properties").touch()
    with pytest.raises(GateError, match="Hudi"):
        read_with_hadoop(spark, directory.as_uri().replace("%20", " "))


def test_user_loss_is_shipped_to_executors(project):
    (project.root / "prices.py").write_text("LOST_SALE = 3")
    code = "import prices\ndef stockout(y, f):\n    return prices.LOST_SALE * (y - f).clip(0)"
    (project.root / "costs.py").write_text(code)
    project.set("evaluation", losses={"stockout": "costs:stockout"}).register(
        "return rows['x'] - 2"
    )
    assert evaluate_on_spark(project).metrics["stockout"] == 6
    (project.root / "prices.py").write_text("LOST_SALE = None")
    with pytest.raises(GateError, match=r"^evaluation.losses.stockout raised TypeError"):
        evaluate_on_spark(project)


@pytest.mark.parametrize("guard_id", ["feature_outage", "restated_features", "look_ahead"])
def test_guard_messages_match_local_engine(project, guard_id):
    rows = project.rows.drop(columns="sales").assign(z=1.0, created=project.rows[TIME])
    if guard_id == "feature_outage":
        rows.loc[450:, "z"] = None
    if guard_id == "restated_features":
        rows = pd.concat(
            [rows, rows[470:].assign(x=rows["x"] + 1, created=pd.Timestamp("2024-02-01", tz="UTC"))]
        )
    project.add_view("stats", rows, created_timestamp_column="created")
    project.set("feast", features=["stats:x", "stats:z"]).set("training", test_end="2024-01-05")
    bodies = {
        "feature_outage": "return rows['x'] + rows['z'].fillna(900)",
        "restated_features": "return rows['x']",
        "look_ahead": "return rows['x'] - rows['x'].mean() + 30",
    }
    project.set("evaluation", max_mae=9, known_in_advance=None).register(bodies[guard_id])
    noise = np.random.default_rng(0).normal(0, 3, len(project.rows))
    project.write_labels(project.rows.assign(sales=project.rows["sales"] + noise))

    def get_first_failure(evaluate):
        try:
            return next((check.id, check.message) for check in evaluate().failures)
        except GateError as error:
            return error.check, str(error)

    local_failure = get_first_failure(lambda: project.evaluate(dry_run=True))
    assert (local_failure[0], get_first_failure(lambda: evaluate_on_spark(project))) == (
        guard_id,
        local_failure,
    )


def test_model_without_features_matches_local_engine(project):
    body = "return rows['shop'] * 0 + 30"
    project.set("feast", features=None).register(body, signature=create_signature(shop="long"))
    assert_same_report(project.evaluate(dry_run=True), evaluate_on_spark(project))


def test_partitions_outside_the_time_range_are_not_read(project, spark, tmp_path):
    from feast.infra.offline_stores.contrib.spark_offline_store.spark_source import SparkSource

    rows = project.rows.drop(columns="sales").assign(day=project.rows[TIME].dt.strftime("%Y-%m-%d"))
    rows = pd.concat([rows, rows[:1].assign(day="2024-06-01")])
    path = str(tmp_path / "days")
    spark.createDataFrame(rows).write.partitionBy("day").parquet(path)
    project.use_store("spark")
    options = {"file_format": "parquet", "timestamp_field": TIME, "date_partition_column": "day"}
    project.add_view("days", project.rows, source=SparkSource(name="days", path=path, **options))
    for file in (tmp_path / "days" / "day=2024-06-01").glob("*.parquet"):
        file.write_text("This would be an error, if it were read.")
    project.set("feast", features=["days:x"]).register("return rows['x'] + 2")
    assert evaluate_on_spark(project).metrics["mae"] == 2


@pytest.mark.parametrize(
    ("outputs", "rule"),
    [
        ({"quantiles": {0.1: 0, 0.5: 1, 0.9: 2}}, {"by": "shop", "baseline": {"metric": "wql"}}),
        ({"steps": [0, 1, 2]}, {"by": "horizon", "max_mae": 5}),
    ],
)
def test_quantile_and_multi_step_reports_match_local_engine(project, outputs, rule):
    body = "return np.column_stack([rows['x'] - {0}, rows['x'] + 1, rows['x'] + {0}])"
    project.register_champion(body.format(3)).register(body.format(2))
    project.set("evaluation", outputs=outputs, horizon=1, champion={}, slices=[rule])
    assert_same_report(project.evaluate(dry_run=True), evaluate_on_spark(project))


def test_diagnosis_and_predictions_match_local_engine(project, tmp_path):
    project.register("return np.log1p(rows['x'])")
    files = tmp_path / "local.parquet", tmp_path / "spark.parquet"
    local = project.evaluate(dry_run=True, predictions=files[0])
    distributed = project.set("engine", type="spark").evaluate(dry_run=True, predictions=files[1])
    assert local.diagnosis.causes[0].kind == "scale"
    assert_same_report(local, distributed)
    frames = (
        pd.read_parquet(file).sort_values([TIME, "shop"], ignore_index=True) for file in files
    )
    pd.testing.assert_frame_equal(*frames)


def test_feature_gaps_and_optional_series_key_match_local_engine(project):
    project.add_view("items", project.rows[:1].assign(item=0), keys=["item"])
    project.write_labels(pd.concat([project.rows.assign(item=item) for item in (0, 1)]))
    project.write_source("stats", project.rows[:-1])
    project.register("return rows['x'].fillna(900)")
    with pytest.raises(GateError, match=r"would fail, but .* stats:x is null in 2 of 200"):
        evaluate_on_spark(project)
    report = evaluate_on_spark(project.set("evaluation", max_mae=99, max_rmse=999))
    assert report.holdout.series_keys == ["item", "shop"]


@pytest.mark.parametrize(
    ("date_format", "expected"),
    [("%Y-%m-%d", True), ("%Y%m", True), ("%F", True), ("%Y-%d-%m", False), ("%Y-%b", False)],
)
def test_date_partitions_are_pruned_only_if_their_names_sort_by_date(date_format, expected):
    from mlgate.features.spark_store import is_sortable_date_format

    assert is_sortable_date_format(date_format) is expected


def test_model_processes_end_with_their_task_and_write_to_a_relay(project, tmp_path):
    log_path = tmp_path / "log"
    project.register(
        "import subprocess, stat\n"
        "assert stat.S_ISFIFO(os.fstat(2).st_mode) and os.getpgrp() == os.getpid()\n"
        f"print(subprocess.Popen(['sleep', '60']).pid, file=open({str(log_path)!r}, 'a'))\n"
        "return rows['x']"
    )
    assert evaluate_on_spark(project).passed
    assert_exited(list(map(int, log_path.read_text().split())))
