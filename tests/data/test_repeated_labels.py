"""Label rows that repeat a series and time: revisions, missing join keys and transactions."""

import feast
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import mlgate
from mlgate import GateError
from mlgate.config.loading import load_data_settings
from mlgate.data.label_table import LocalLabelTable, load_and_split_labels
from mlgate.data.labels import LabelColumns
from mlgate.data.window import EvaluationWindow
from tests.support.project import TIME, create_revised_labels, create_shop_rows


def load_labels(directory, rows, file_name="labels.parquet", request_columns=(), **features):
    """Load `rows` in batches of 300, and return those that remain."""
    path = directory / file_name
    (rows.to_csv if path.suffix == ".csv" else rows.to_parquet)(path, index=False)
    training = {"target_column": "sales", "test_size": 0.2}
    features["training_dataset_path"] = str(path)
    settings = load_data_settings({"features": features, "training": training})
    table = LocalLabelTable.open(settings, directory)
    columns = LabelColumns(
        "labels",
        table.schema.time_column,
        "sales",
        ("shop",),
        extra_columns=dict.fromkeys(request_columns, ""),
        declared_types=dict.fromkeys(request_columns),
    )
    window = EvaluationWindow.from_settings(settings.training)
    load_and_split_labels(table, columns, window, batch_rows=300)
    return pd.concat(batch.to_pandas() for batch in table.batches)


@pytest.mark.parametrize("file_name", ["labels.parquet", "labels.csv"])
@pytest.mark.parametrize("has_numbers", [False, True])
def test_revisions_are_named_and_then_selected(tmp_path, file_name, has_numbers):
    rows = create_shop_rows()
    labels = create_revised_labels(rows)
    if has_numbers:
        labels["as_of"] = (labels["as_of"] - labels[TIME]).dt.days
    with pytest.raises(GateError, match=r"set features\.revision_column to as_of") as error:
        load_labels(tmp_path, labels, file_name)
    assert error.value.check == "repeated_rows"
    latest = load_labels(tmp_path, labels, file_name, revision_column="as_of")
    assert list(latest.sort_values([TIME, "shop"])["sales"]) == list(rows["sales"])


def test_revision_column_is_not_taken_for_the_timestamp(tmp_path):
    labels = create_revised_labels(create_shop_rows()).rename(columns={TIME: "hour"})
    assert len(load_labels(tmp_path, labels, revision_column="as_of")) == 500


def test_few_revisions_in_the_history_are_found(tmp_path):
    rows = create_shop_rows().assign(revision=1)
    with pytest.raises(GateError, match="revision_column to revision"):
        load_labels(tmp_path, pd.concat([rows, rows[:2].assign(revision=2, sales=0)]))


def test_withdrawn_label_stays_withdrawn(tmp_path):
    rows = create_shop_rows().assign(revision=1)
    labels = pd.concat([rows, rows[:2].assign(revision=2, sales=np.nan)])
    assert load_labels(tmp_path, labels, revision_column="revision")["sales"].isna().sum() == 2


def test_sparse_series_column_is_found_in_a_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("mlgate.data.repeated_rows._SAMPLE_ROWS_PER_SIDE", 200)
    rows = create_shop_rows().merge(pd.DataFrame({"item": range(100, 120)}), how="cross")
    with pytest.raises(GateError, match="column item seems to name different series"):
        load_labels(tmp_path, rows.sample(frac=0.3, random_state=0))


def test_request_feature_and_row_id_do_not_explain_repeats(tmp_path):
    rows = create_shop_rows().merge(pd.DataFrame({"size": ["s", "l"]}), how="cross")
    rows = rows.assign(receipt=range(1000), sales=np.arange(1000.0))
    assert len(load_labels(tmp_path, rows, request_columns=["size"])) == 1000


@pytest.mark.parametrize(("name", "message"), [("shop", "a join key"), ("vintage", "no column")])
def test_invalid_revision_column_raises(tmp_path, name, message):
    with pytest.raises(GateError, match=message):
        load_labels(tmp_path, create_shop_rows(), revision_column=name)


def test_evaluate_backtest_and_split_select_the_same_revisions(project):
    project.write_labels(create_revised_labels(project.rows))
    project.set("features", revision_column="as_of").register()
    report = project.evaluate()
    assert (report.rows.training, report.rows.scored, report.metrics["mae"]) == (400, 100, 0)
    backtest = mlgate.backtest(project.config, LinearRegression(), windows=2)
    assert (backtest.rows.scored, backtest.metrics["mae"]) == (100, pytest.approx(0, abs=1e-9))
    train, test = mlgate.split(project.config)
    assert (len(train), set(test)) == (400, {TIME, "shop", "sales", "as_of"})
    assert list(test.sort_values([TIME, "shop"])["sales"]) == list(project.rows["sales"][400:])


def test_declaring_the_named_join_key_separates_the_series(project):
    channels = pd.DataFrame({"channel": ["web", "till"]})
    project.write_labels(project.rows.drop(columns="x").merge(channels, how="cross"))
    with pytest.raises(GateError, match=r"column channel .* declaring a Feast entity"):
        mlgate.backtest(project.config, LinearRegression())
    project.store.apply([feast.Entity(name="channel", value_type=feast.ValueType.STRING)])
    report = mlgate.backtest(project.config, LinearRegression())
    assert (report.holdout.series_keys, report.rows.repeated) == (["channel", "shop"], 0)
