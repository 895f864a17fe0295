"""`run_evaluation` on a frame and a function, without MLflow or Feast.

Benchmarks and tests that need hundreds of verdicts use this. The frame has the columns `id`, `t`
and `y`. Its other columns are the features. One named `sales__lag` is in the view `sales`, and any
other is in the view `view`.
"""

import math
import sys
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from mlgate.config.output_columns import OutputSpec
from mlgate.config.policy import Policy
from mlgate.config.settings import TrainingSettings
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import ModelName
from mlgate.core.schemas.run_details import Provenance
from mlgate.data.label_table import LocalLabelTable, load_and_split_labels
from mlgate.data.labels import LabelColumns, LabelSchema
from mlgate.data.train_end import parse_train_end
from mlgate.data.window import EvaluationWindow
from mlgate.engines.local import LocalEngine
from mlgate.features.asof_join import ViewLookup
from mlgate.features.restatements import find_late_requests
from mlgate.features.selection import REQUEST_TIME, FeatureSelection
from mlgate.io.tables import TableSource
from mlgate.models.function_predictor import FunctionPredictor
from mlgate.models.spec import Champion, ModelSet, ModelSpec
from mlgate.pipeline.evaluation import LoadedModels, RequiredInputs, run_evaluation
from mlgate.report.builder import build_report

TABLE_NAME = "The frame"
ROW_INDEX = "row_index"
"""The request column that contains each label row's index in the feature table."""


@dataclass(frozen=True)
class FrameFeatures:
    """A `FeatureSource` whose features are the rows of a table."""

    table: pa.Table
    sources: dict[str, pa.Table]
    """The source rows of the views that have created timestamps, in the column `created`."""

    def fetch_features(self, selection, requests):
        features = self.table.take(requests[ROW_INDEX])
        names = requests.column_names + features.column_names
        return pa.table(requests.columns + features.columns, names)

    def uses_as_of_store(self, selection):
        return False

    def find_late_values(self, selection, requests):
        tables = {}
        for name in self.sources.keys() & selection.views.keys():
            columns = {column: column for column in selection.views[name]}
            lookup = ViewLookup(name, {"id": "id"}, columns, "t", "created", ttl=0)
            tables[name] = find_late_requests(requests, self.sources[name], lookup)
        return tables


@dataclass(frozen=True)
class FunctionVersion:
    """A `VersionProvider` whose models are functions."""

    inputs: RequiredInputs
    loaded_models: LoadedModels
    name = ModelName(name="model", version=2)

    def resolve_inputs(self, schema):
        return self.inputs

    def load_models(self, columns, split):
        return self.loaded_models


def get_feature_names(frame):
    """Return the columns of `frame` other than `id`, `t` and `y`."""
    return [name for name in frame if name not in ("id", "t", "y")]


def get_training_mask(frame, test_size=0.2):
    """Return whether each row of `frame` is before the test period that `evaluate_frame` uses."""
    labels = _create_label_table(frame[["id", "t", "y"]], Path())
    columns = LabelColumns(TABLE_NAME, "t", "y", ("id",))
    _, split = load_and_split_labels(
        labels, columns, _create_window(test_size), batch_rows=sys.maxsize
    )
    return frame["t"].dt.as_unit("ns").astype("int64") < split.start


def evaluate_frame(
    frame,
    predict,
    champion_predict=None,
    tagged=False,
    inputs=None,
    champion_inputs=None,
    test_size=0.2,
    batch_count=1,
    champion_tagged=True,
    sources=None,
    **settings,
):
    """Evaluate `predict` on `frame`, and return the report.

    `predict` takes a frame of the columns in `inputs`, by default all features. `champion_predict`
    takes those in `champion_inputs`, by default the same. `tagged` and `champion_tagged` are
    the `train_end` tags, or true for a time before the first row. `sources` is the field of
    `FrameFeatures`, as frames. `settings` are keys of the `evaluation` section, and those
    that are None are omitted.
    """
    settings = {"max_mae": 1e99} | settings
    policy = Policy(**{key: value for key, value in settings.items() if value is not None})
    feature_names = get_feature_names(frame)
    inputs = inputs or feature_names
    candidate = _create_model_spec(2, frame, inputs, tagged)
    champion = Champion()
    predictors = {Role.CANDIDATE: FunctionPredictor(predict, OutputSpec(policy.outputs))}
    if champion_predict:
        champion_spec = _create_model_spec(1, frame, champion_inputs or inputs, champion_tagged)
        champion = Champion(1, model_spec=champion_spec)
        predictors[Role.CHAMPION] = FunctionPredictor(
            champion_predict, OutputSpec(policy.outputs, True)
        )
    columns = LabelColumns(TABLE_NAME, "t", "y", ("id",), {ROW_INDEX: "a request column"})
    version = FunctionVersion(
        RequiredInputs(columns, candidate.selection.feature_count, candidate.train_end),
        LoadedModels(ModelSet(candidate, champion), predictors),
    )

    features = pa.Table.from_pandas(frame[feature_names], preserve_index=False)
    sources = {name: pa.Table.from_pandas(rows) for name, rows in (sources or {}).items()}
    labels = frame[["id", "t", "y"]].assign(**{ROW_INDEX: np.arange(len(frame))})
    with tempfile.TemporaryDirectory() as temporary_directory:
        engine = LocalEngine(
            _create_label_table(labels, Path(temporary_directory)),
            FrameFeatures(features.rename_columns(list(map(_to_column, feature_names))), sources),
            batch_rows=math.ceil(len(frame) / batch_count),
            timezone=policy.timezone,
            progress=lambda _: None,
        )
        result = run_evaluation(
            version,
            _create_window(test_size),
            engine=engine,
            policy=policy,
            metrics=policy.load_metrics(Path()),
        )
    digest = str(result.context.aggregates.digest % 2**64)
    return build_report(result, Provenance(evaluated_at="", data="", data_digest=digest, policy={}))


def _to_column(name):
    """Return the column of Feast's result for the frame's column `name`."""
    return {"id": "id", "t": REQUEST_TIME}.get(name, name if "__" in name else f"view__{name}")


def _create_model_spec(number, frame, inputs, train_end):
    """Return a model that retrieves every view from which it takes one of `inputs`."""
    input_columns = {name: _to_column(name) for name in inputs}
    views = {column.partition("__")[0]: () for column in input_columns.values() if "__" in column}
    for column in map(_to_column, get_feature_names(frame)):
        if column.partition("__")[0] in views:
            views[column.partition("__")[0]] += (column,)
    references = tuple(
        column.replace("__", ":") for columns in views.values() for column in columns
    )
    selection = FeatureSelection(references, None, views, {"id": None}, {ROW_INDEX: None})
    if train_end is True:
        train_end = frame["t"].min() - timedelta(days=1)
    tag = parse_train_end(str(train_end), number) if train_end else None
    return ModelSpec("model", number, "", selection, input_columns, tag)


def _create_window(test_size):
    """Return the window for `test_size`, which may also be the first test time."""
    if isinstance(test_size, datetime):
        return EvaluationWindow(test_start=test_size.replace(tzinfo=test_size.tzinfo or UTC))
    return EvaluationWindow.from_settings(TrainingSettings(target_column="y", test_size=test_size))


def _create_label_table(frame, temporary_directory):
    dataset = ds.dataset(pa.Table.from_pandas(frame, preserve_index=False))
    schema = LabelSchema(TABLE_NAME, dataset.schema.names, "t")
    return LocalLabelTable(TableSource(TABLE_NAME, dataset, "."), schema, temporary_directory)
