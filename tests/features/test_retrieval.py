"""The features that a model receives, for every way of selecting and retrieving them."""

from datetime import timedelta

import feast
import mlflow
import pandas as pd
import pytest

from mlgate import GateError
from mlgate.features.store import AS_OF_STORE_TYPE
from tests.support.on_demand import add_scaled_view
from tests.support.project import TEST_START, TIME, create_shop_rows, create_signature


@pytest.mark.parametrize("store", ["as-of", "file", "duckdb"])
def test_retrieval_joins_multiple_views_composite_keys_and_on_demand_view(empty_project, store):
    rows = create_shop_rows(4, 50).assign(
        item=lambda rows: rows["shop"].mod(2).map({0: "a", 1: "b"}), factor=2.0
    )
    rows["shop"] //= 2
    rows = pd.concat([rows, rows.assign(factor=3.0)], ignore_index=True)
    per_item = rows[[TIME, "shop", "item", "x"]].drop_duplicates()
    per_shop = rows[[TIME, "shop"]].drop_duplicates().assign(size=lambda rows: rows["shop"] * 100.0)
    empty_project.add_view("stats", per_item, keys=("shop", "item"))
    empty_project.add_view("shops", per_shop)
    empty_project.add_view(
        "clock", rows[[TIME]].drop_duplicates().assign(h=lambda rows: rows[TIME].dt.hour), keys=()
    )
    add_scaled_view(empty_project)
    rows["sales"] = rows["x"] * rows["factor"] + rows["shop"] * 100 + rows[TIME].dt.hour
    if store == "file":  # It deduplicates requests that differ only in a request column.
        rows = rows[rows["factor"] == 2]
    empty_project.write_labels(rows.drop(columns="x"))
    empty_project.use_store("file" if store == "as-of" else store)
    empty_project.set(
        "feast", features=["clock:h", "shops:size", "scaled:x_scaled"], fast_join=store == "as-of"
    )
    empty_project.set("engine", batch_rows=120)
    empty_project.set("evaluation", known_in_advance=["h", "size", "x_scaled"])
    empty_project.register(
        "assert list(rows) == ['h', 'size', 'x_scaled']\nreturn rows.sum(axis=1)"
    )
    report = empty_project.evaluate()
    assert (report.metrics["mae"], report.rows.scored, report.rows.series) == (0, len(rows) // 5, 4)
    assert report.provenance.offline_store == (AS_OF_STORE_TYPE if store == "as-of" else store)


def test_offline_store_that_drops_rows_raises(project):
    rows = project.rows.drop(columns="x")
    project.write_labels(pd.concat([rows.assign(factor=1.0), rows.assign(factor=2.0)]))
    add_scaled_view(project)
    project.set("feast", features=["scaled:x_scaled"], fast_join=False).register(
        "return rows['x_scaled']"
    )
    with pytest.raises(GateError, match="dropped some of the test rows"):
        project.evaluate()


def test_feature_service_supports_view_alias_and_join_key_map(project):
    stats = project.store.get_feature_view("stats")
    neighbour_view = stats.with_name("adjacent").with_join_key_map({"shop": "neighbour"})
    project.store.apply(
        [feast.FeatureService(name="both", features=[stats.with_name("local"), neighbour_view])]
    )
    rows = project.rows.assign(neighbour=lambda rows: (rows["shop"] + 1) % 5)
    neighbour_rows = rows[[TIME, "neighbour"]].merge(
        project.rows, left_on=[TIME, "neighbour"], right_on=[TIME, "shop"]
    )
    project.write_labels(rows.assign(sales=rows["x"] - neighbour_rows["x"]).drop(columns="x"))
    project.set("feast", features=None, feature_service="both")
    project.set("evaluation", known_in_advance=["local__x", "adjacent__x"])
    project.register("return rows['local__x'] - rows['adjacent__x']")
    assert project.evaluate().metrics["mae"] == 0


@pytest.mark.parametrize(("is_filtered", "mae"), [(False, 7), (True, 0)])
def test_backfill_is_used_unless_filtered_by_created_timestamp(project, is_filtered, mae):
    rows = project.rows.drop(columns="sales").assign(created=lambda rows: rows[TIME])
    backfill = rows.assign(x=rows["x"] + 7, created=rows[TIME] + timedelta(days=30))
    project.add_view("stats", pd.concat([rows, backfill]), created_timestamp_column="created")
    project.set("feast", filter_by_created_timestamp=is_filtered).register()
    report = project.evaluate()
    assert (report.metrics["mae"], report.provenance.filter_by_created_timestamp) == (
        mae,
        is_filtered,
    )


def test_duckdb_store_filters_by_created_timestamp(project):
    rows = project.rows.drop(columns="sales").assign(created=lambda rows: rows[TIME])
    backfill = rows.assign(x=0.0, created=rows[TIME] + timedelta(days=30))
    project.add_view("stats", pd.concat([rows, backfill]), created_timestamp_column="created")
    project.use_store("duckdb")
    project.set("feast", filter_by_created_timestamp=True, fast_join=False).register()
    assert project.evaluate().metrics["mae"] == 0


def test_duckdb_store_resolves_relative_source_path(project):
    source = feast.FileSource(name="stats", path="stats.parquet", timestamp_field=TIME)
    project.add_view("stats", project.rows, source=source)
    project.use_store("duckdb")
    project.set("feast", fast_join=False).register()
    assert project.evaluate().metrics["mae"] == 0


def test_csv_keys_are_cast_to_feast_entity_types(empty_project):
    rows = create_shop_rows().assign(
        code=lambda rows: rows["shop"].map(dict(enumerate(["007", "7", "NA", "07", "null"])))
    )
    empty_project.add_view("stats", rows.drop(columns="sales"), keys=("shop", "code"))
    rows.drop(columns="x").rename(columns=str.upper).to_csv(
        empty_project.root / "labels.csv", sep=";", decimal=",", index=False
    )
    empty_project.set("features", training_dataset_path="labels.csv").register()
    report = empty_project.evaluate()
    assert (report.metrics["mae"], report.rows.scored, report.rows.missing_features) == (0, 100, 0)


def test_features_are_resolved_from_signature_unless_ambiguous(project):
    project.set("feast", features=None).register(
        signature=create_signature(shop="long", x="double")
    )
    assert project.evaluate().provenance.features == ["stats:x"]
    project.add_view("other", project.rows.drop(columns="sales"))
    with pytest.raises(GateError, match=r"x could be \w+:x or \w+:x\. Set feast.features"):
        project.evaluate()


def test_features_are_resolved_from_feast_mlflow_integration_tags(project):
    project.add_view("other", project.rows.drop(columns="sales").assign(x=0.0))
    uri = project.client.tracking_uri
    original_uri = mlflow.get_tracking_uri()
    with (project.repo / "feature_store.yaml").open("a") as file:
        file.write(f"mlflow: {{enabled: true, tracking_uri: '{uri}'}}\n")
    mlflow.set_tracking_uri(uri)
    try:
        with mlflow.start_run(experiment_id="0") as run:
            project.store.get_historical_features(project.rows[["shop", TIME]], ["stats:x"])
    finally:
        mlflow.set_tracking_uri(None)
    source = project.client.get_model_version("sales", project.register()).source
    project.client.create_model_version("sales", source, run.info.run_id)
    report = project.set("feast", features=None).evaluate()
    assert (report.provenance.features, report.metrics["mae"]) == (["stats:x"], 0)
    assert mlflow.get_tracking_uri() == original_uri

    other_service = feast.FeatureService(
        name="other", features=[project.store.get_feature_view("other")]
    )
    project.store.apply([other_service])
    project.client.set_model_version_tag("sales", "2", "feast.feature_service", "other")
    assert project.evaluate().provenance.features == ["other:x"]  # The version tag has priority.


@pytest.mark.parametrize("fast_join", [True, False])
def test_feature_reference_may_specify_view_version(empty_project, fast_join):
    empty_project.use_store(
        "duckdb", {"path": "registry.db", "enable_online_feature_view_versioning": True}
    )
    rows = empty_project.add_shops().rows.drop(columns="sales")
    path = empty_project.repo / "later.parquet"
    rows.assign(x=rows["x"] + 3, z=1).to_parquet(path)
    new_source = feast.FileSource(name="later", path=str(path), timestamp_field=TIME)
    empty_project.add_view("stats", rows, source=new_source)
    empty_project.register()
    for reference, mae in {"stats@latest:x": 3, "stats@v0:x": 0}.items():
        report = empty_project.set("feast", features=[reference], fast_join=fast_join).evaluate()
        assert report.metrics["mae"] == mae


def test_configured_store_is_used_when_fast_join_is_not_equivalent(project):
    directory = project.repo / "stats.parquet"
    directory.unlink()
    directory.mkdir()
    project.rows[:250].astype({"x": int}).to_parquet(directory / "0.parquet")
    project.rows[250:].assign(x=lambda rows: rows["x"] + 0.25).to_parquet(directory / "1.parquet")
    project.use_store("duckdb")
    project.register()
    report = project.evaluate()  # DuckDB casts every file to the dtype of the first.
    assert (report.metrics["mae"], report.provenance.offline_store) == (0, "duckdb")
    assert any("stats has x in several types" in note for note in report.notes)


def remove_test_features(project, row_count, **values):
    """Remove `row_count` test rows from the source, or overwrite them with `values`.

    Return the original `x` of those rows.
    """
    rows = project.rows.drop(columns="sales").assign(z=1.0)
    indices = rows.index[rows[TIME] >= TEST_START][:row_count]
    for name, value in values.items():
        rows.loc[indices, name] = value
    project.add_view("stats", rows if values else rows.drop(indices))
    return project.rows["x"][indices]


def test_rows_with_missing_features_are_scored_and_counted(project):
    removed_values = remove_test_features(project, 5)
    project.register("return rows['x'].fillna(0)")
    report = project.evaluate()
    assert (report.rows.scored, report.rows.missing_features) == (100, 5)
    assert report.metrics["mae"] == pytest.approx(removed_values.sum() / 100)


def test_model_error_on_missing_features_suggests_the_exclude_setting(project):
    remove_test_features(project, 3)
    project.register(signature=create_signature(x="long"))
    with pytest.raises(GateError, match=r"stats in 3 rows.*evaluation.missing_features to exclude"):
        project.evaluate()
    rows = project.set("evaluation", missing_features="exclude").evaluate().rows
    assert (rows.test, rows.scored, rows.excluded) == (100, 97, 3)


def test_missing_features_above_limit_raise_unless_view_limit_is_higher(project):
    remove_test_features(project, 6)
    project.register("return rows['x'].fillna(30)")
    with pytest.raises(GateError, match=r"stats returned nothing for 6 of 100 .* 2024-01-04T08:00"):
        project.evaluate()
    assert project.set("evaluation", max_missing_features={"stats": 0.1}).evaluate().passed


def test_excluded_rows_count_towards_max_missing_features(project):
    remove_test_features(project, 90, x=None)
    project.set("feast", features=["stats:x", "stats:z"]).register()
    with pytest.raises(GateError, match="stats returned nulls for 90 of 100"):
        project.set("evaluation", missing_features="exclude").evaluate()


def test_target_as_on_demand_view_input_raises(project):
    project.write_labels(project.rows.assign(factor=1.0))
    add_scaled_view(project)
    project.set("training", target_column="x").set("feast", features=["scaled:x_scaled"]).register()
    with pytest.raises(GateError, match="The target, x, is among the features"):
        project.evaluate()


def test_partition_values_keep_leading_zeros(empty_project):
    rows = create_shop_rows(2).replace({"shop": {0: "007", 1: "07"}})
    rows.drop(columns="x").to_parquet(
        empty_project.root / "labels.parquet", partition_cols=["shop"]
    )
    empty_project.add_view("stats", rows.drop(columns="sales"))
    (empty_project.repo / "stats.parquet").unlink()
    rows.to_parquet(empty_project.repo / "stats.parquet", partition_cols=["shop"])
    empty_project.register()
    report = empty_project.evaluate()
    assert (report.metrics["mae"], report.rows.series, report.rows.missing_features) == (0, 2, 0)


@pytest.mark.parametrize("password", ["hunter2", "@hunter2", "*hunter2"])
def test_feast_settings_error_does_not_contain_password(project, monkeypatch, password):
    monkeypatch.setenv("PASSWORD", password)
    project.use_store("duckdb", misspelt="${PASSWORD}")
    project.set("feast", fast_join=False)
    project.register()
    with pytest.raises(GateError, match=r"misspelt|at line") as error_info:
        project.evaluate()
    assert (
        "hunter2"
        not in str(error_info.value) + (project.root / "reports" / "report.md").read_text()
    )
