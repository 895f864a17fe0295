"""Loading registered models and converting features to their input signatures."""

from importlib.metadata import version

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import skops.io
from mlflow.models import ModelSignature, infer_signature
from mlflow.types import Schema, TensorSpec
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from mlgate import GateError
from mlgate.models.signature_casts import cast_to_signature_type
from tests.support.project import TEST_START, TIME, create_signature


def test_inputs_follow_signature_order_and_dtypes(project):
    rows = project.rows.drop(columns="sales").assign(
        n=3, integral=4.0, fraction=0.1, category="a", updated=lambda rows: rows[TIME]
    )
    project.add_view("stats", rows)
    project.set("feast", features=[f"stats:{name}" for name in rows if name not in (TIME, "shop")])
    input_types = {"fraction": "float", "n": "double", "integral": "integer", "category": "string"}
    input_types |= {"updated": "datetime", "shop": "integer", TIME: "datetime", "x": "long"}
    expected_dtypes = [
        "float32",
        "float64",
        "int32",
        "object",
        "datetime64[ns]",
        "int32",
        "datetime64[ns]",
        "int64",
    ]
    body = f"assert list(rows) == {list(input_types)}\n"
    body += f"assert list(map(str, rows.dtypes)) == {expected_dtypes}"
    project.register(
        f"{body}\nrows.loc[0, 'n'] = 1\nreturn rows['x']", signature=create_signature(**input_types)
    )
    assert project.evaluate().metrics["mae"] == 0


def test_fractional_feature_is_not_rounded_to_integer_input(project):
    project.write_source("stats", project.rows.assign(x=0.5))
    project.register(signature=create_signature(x="long"))
    with pytest.raises(GateError, match="it takes x as long"):
        project.evaluate()


@pytest.mark.parametrize("model_type", ["lightgbm", "pipeline", "array"])
def test_common_model_types_match_in_process_predictions(project, model_type):
    rows = project.rows.assign(town=lambda rows: rows["shop"].map("town {}".format))
    rows["sales"] = rows["x"] * (1 + rows["shop"] % 2)
    project.add_view("stats", rows.drop(columns="sales"))
    project.write_labels(rows[[TIME, "shop", "sales"]])
    names = ["town", "x"] if model_type == "pipeline" else ["x"]
    inputs = rows[names].to_numpy() if model_type == "array" else rows[names]
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    model = {
        "lightgbm": lightgbm.LGBMRegressor(n_estimators=5, verbose=-1),
        "pipeline": make_pipeline(encoder, LinearRegression()),
        "array": LinearRegression(),
    }[model_type].fit(inputs, rows["sales"])
    options = {"signature": infer_signature(inputs), "pip_requirements": ["numpy==1.0"]}
    options["skops_trusted_types"] = skops.io.get_untrusted_types(data=skops.io.dumps(model))
    flavour = mlflow.lightgbm if model_type == "lightgbm" else mlflow.sklearn
    project.register_with(lambda path: flavour.save_model(model, path, **options))
    report = project.set("feast", features=[f"stats:{name}" for name in names]).evaluate()
    is_test_row = rows[TIME] >= TEST_START
    expected = mean_absolute_error(rows["sales"][is_test_row], model.predict(inputs[is_test_row]))
    assert report.metrics["mae"] == pytest.approx(expected)
    assert f"numpy 1.0 (here: {version('numpy')})" in str(report).replace("\n", " ")


def register_sklearn(project, model):
    options = {"serialization_format": "cloudpickle", "pip_requirements": []}
    return project.register_with(lambda path: mlflow.sklearn.save_model(model, path, **options))


@pytest.mark.parametrize("configured_features", [["stats:b", "stats:x"], None])
@pytest.mark.parametrize(
    "model", [LinearRegression(), lightgbm.LGBMRegressor(verbose=-1)], ids=type
)
def test_model_without_signature_gets_its_recorded_feature_names(
    project, model, configured_features
):
    rows = project.rows.assign(b=project.rows["shop"] * 100.0)
    project.add_view("stats", rows.drop(columns="sales"))
    model.fit(rows[["x", "b"]], rows["sales"])
    project.set_alias("champion", register_sklearn(project, model))
    register_sklearn(project, model)
    report = project.set("feast", features=configured_features).evaluate()
    expected = mean_absolute_error(rows["sales"][400:], model.predict(rows[["x", "b"]][400:]))
    assert [report.metrics["mae"], report.champion.comparison.metrics["mae"]] == pytest.approx(
        [expected] * 2, abs=1e-9
    )


@pytest.mark.parametrize("name", [None, "input", "window"])
def test_tensor_input_gets_concatenated_features(project, name):
    rows = project.rows.drop(columns="sales")
    project.add_view("stats", rows.assign(window=[[x, 1.0, 2.0] for x in rows["x"]], b=7.0))
    features = ["stats:b", "stats:window"] if name == "window" else ["stats:window", "stats:b"]
    spec = TensorSpec(np.dtype("float32"), (-1, 3 if name == "window" else 4), name)
    body = f"rows = rows[{name!r}] if {name!r} else rows\nreturn rows[:, 0] + rows[:, 2]"
    project.set("feast", features=features).register(body, signature=ModelSignature(Schema([spec])))
    assert project.evaluate().metrics["mae"] == 2


def test_model_with_only_key_and_time_inputs_needs_no_features(project):
    project.write_labels(
        project.rows.assign(sales=lambda rows: rows["shop"] * 10 + rows[TIME].dt.hour)
    )
    body = f"return rows['shop'] * 10 + rows[{TIME!r}].dt.hour + 1"
    project.register(body, signature=create_signature(shop="long", **{TIME: "datetime"}))
    report = project.set("feast", features=None).evaluate()
    assert (report.metrics["mae"], report.rows.series, report.provenance.features) == (1, 5, [])


def test_unrecognized_output_columns_require_outputs_point(project):
    project.register("return pd.DataFrame({'low': rows['x'] - 9, 'mid': rows['x'] + 1})")
    with pytest.raises(GateError, match=r"columns low, mid, and none .* evaluation.outputs.point"):
        project.evaluate()
    assert project.get_tags(1) == {}
    assert project.set("evaluation", outputs={"point": "mid"}).evaluate().metrics["mae"] == 1


@pytest.mark.parametrize(
    ("model_options", "message"),
    [
        (
            {"on_load": "import not_here_at_all"},
            "did not load: it needs the package not_here_at_all",
        ),
        ({"on_load": "os._exit(0)"}, "did not load: its process died with exit code 0"),
        ({"on_load": "time.sleep(60)"}, "timed out after 2 s.*engine.model_timeout"),
        ({"body": "raise KeyError('oops')"}, "could not predict: KeyError: 'oops'.* given just x"),
        ({"body": "sys.exit(0)"}, "could not predict: its process died"),
        ({"body": "os.kill(os.getpid(), 9)"}, "died on signal 9"),
        ({"body": "time.sleep(60)"}, "timed out after 2 s"),
        ({"signature": create_signature(x="double", sales="double")}, "asks for the target"),
        (
            {"signature": create_signature(x="double", price="double")},
            "takes price, but the features",
        ),
    ],
)
def test_model_load_or_predict_failure_raises_without_registry_changes(
    project, model_options, message
):
    project.set("engine", model_timeout=2 if "sleep" in str(model_options) else 60).register(
        **model_options
    )
    before = project.snapshot_registry()
    with pytest.raises(GateError, match=message):
        project.evaluate()
    assert project.snapshot_registry() == before


@pytest.mark.parametrize(
    ("values", "signature_type", "expected"),
    [
        ([0.0, 1.0], "boolean", [False, True]),
        ([0.37], "boolean", "0.37, which is neither 0 nor 1"),
        ([2], "boolean", "neither 0 nor 1"),
        ([7], "string", ["7"]),
        ([7.0], "string", "several string representations"),
        ([7, None], "string", "several string representations"),
        ([True], "string", "several string representations"),
        ([pd.Timestamp(0), None], "string", ["1970-01-01", None]),
        ([pd.Timestamp("2024-03-04 06:00Z")], "string", ["2024-03-04 06:00:00"]),
        ([pd.Timestamp(0)], "long", "Feast gives timestamp"),
        ([20240318], "datetime", "Feast gives int64"),
        ([2**40], "integer", "not in range"),
        ([7.0], "integer", [7]),
    ],
)
def test_signature_cast_is_lossless_or_raises(values, signature_type, expected):
    column = pa.chunked_array([values])
    if isinstance(expected, list):
        assert cast_to_signature_type(column, "x", signature_type).to_pylist() == expected
    else:
        with pytest.raises(GateError, match=f"takes x as {signature_type}, but .*{expected}"):
            cast_to_signature_type(column, "x", signature_type)
