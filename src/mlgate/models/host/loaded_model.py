"""Loading a model, and converting its inputs to the form that it takes."""

from __future__ import annotations

import logging
import os
import sys
from typing import Any

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa

from mlgate.core.errors import GateError
from mlgate.core.redaction import register_secrets
from mlgate.models.host.arrow_bytes import deserialize_table
from mlgate.models.host.classifiers import get_predict_method, needs_predict_proba
from mlgate.models.host.cloning import predict_with_clone
from mlgate.models.host.estimator_parameters import read_estimator_parameters
from mlgate.models.host.flavours import get_raw_model, inspect_model
from mlgate.models.host.output_conversion import PredictReply, convert_output
from mlgate.workers.native_threads import restore_blas_threads


class LoadedModel:
    """The object that a model's worker hosts. `WorkerPredictor` calls its methods by name."""

    def __init__(self, pyfunc_model: Any) -> None:
        self._model = pyfunc_model
        self._adapter = inspect_model(pyfunc_model)

    @classmethod
    def load(
        cls, path: str, variables: dict[str, str], fallback_directory: str | None
    ) -> LoadedModel:
        """Load the model in the directory `path`, with the environment `variables` set.

        `fallback_directory` is searched last for the model's imports.
        """
        _configure_process(variables, fallback_directory)
        try:
            # The report compares package versions, and MLflow's own comparison is slow.
            pyfunc_model = mlflow.pyfunc.load_model(path, suppress_warnings=True)
        except ModuleNotFoundError as error:
            raise GateError(f"it needs the package {error.name}, which is not installed") from None
        return cls(pyfunc_model)

    def get_recorded_inputs(self) -> list[str] | None:
        """Return the column names that the model recorded in training, or None if it has none."""
        return self._adapter.input_names

    def get_last_observation(self) -> str | None:
        """Return `ModelAdapter.last_observation`."""
        return self._adapter.last_observation

    def get_estimator_parameters(self) -> dict[str, str]:
        """Return the parameters of a scikit-learn style estimator. Raise for any other model."""
        return read_estimator_parameters(self._model.get_raw_model())

    def predict(self, data: bytes) -> PredictReply:
        """Return the model's output for the serialized table `data`."""
        inputs = deserialize_table(data)
        model = get_raw_model(self._model)
        if self._adapter.predict:
            output = self._adapter.predict(inputs.to_pandas())
        elif self._adapter.classifier_name and needs_predict_proba(model):
            output = get_predict_method(model)(self._convert_inputs(inputs))
        else:
            output = self._model.predict(self._convert_inputs(inputs))
        return convert_output(output, len(inputs), self._adapter.classifier_name)

    def predict_with_clone(self, data: bytes, target: list[float], timeout: float) -> list[float]:
        """Fit a clone on the first rows of the serialized table `data`, and predict the others."""
        inputs = deserialize_table(data)
        has_categories = self._adapter.predict and not self._adapter.convert_frame
        if has_categories:
            columns = [
                column.dictionary_encode() if pa.types.is_string(column.type) else column
                for column in inputs.combine_chunks().columns
            ]
            inputs = pa.table(columns, inputs.column_names)
        model = get_raw_model(self._model)
        return predict_with_clone(model, inputs, target, timeout, self._convert_inputs)

    def _convert_inputs(self, inputs: pa.Table) -> Any:
        """Return `inputs` as the DataFrame, records or arrays that the model takes."""
        if self._adapter.convert_frame:
            return self._adapter.convert_frame(inputs.to_pandas())
        schema = self._model.metadata.get_input_schema()
        if schema is None or not schema.is_tensor_spec():
            return inputs.to_pandas()
        if len(schema.inputs) > 1:
            return {
                tensor_spec.name: _to_tensor(inputs.select([tensor_spec.name]), tensor_spec)
                for tensor_spec in schema.inputs
            }
        [tensor_spec] = schema.inputs
        tensor = _to_tensor(inputs, tensor_spec)
        return {tensor_spec.name: tensor} if tensor_spec.name else tensor


def _configure_process(variables: dict[str, str], fallback_directory: str | None) -> None:
    if fallback_directory:
        sys.path.append(fallback_directory)
    register_secrets(variables)
    os.environ.update(variables)  # A model may load other models from the registry.
    os.environ["MLFLOW_TRACE_SAMPLING_RATIO"] = "0"  # Traces would be logged to the tracking store.
    if not sys.pycache_prefix:  # The model's imports must leave no caches in user directories.
        sys.dont_write_bytecode = True
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    sys.modules.pop("pyspark", None)  # The worker blocked this import while it imported MLflow.
    restore_blas_threads()


def _to_tensor(inputs: pa.Table, tensor_spec: Any) -> np.ndarray:
    """Return `inputs` with the type of `tensor_spec`, and shape (rows, *tensor_spec.shape[1:]).

    Each row's features are concatenated in column order, with list features flattened.
    """
    values = np.column_stack([_to_matrix(column.to_pandas()) for column in inputs.columns])
    tensor = values.astype(tensor_spec.type)
    if tensor.dtype.kind in "iub" and not np.array_equal(tensor, values):
        raise GateError(
            f"it takes {tensor_spec.type}, and some features are missing or not integers"
        )
    row_shape = tensor_spec.shape[1:]
    if -1 not in row_shape and values.shape[1] != np.prod(row_shape):
        raise GateError(
            f"it takes shape {tensor_spec.shape}, and each row has {values.shape[1]} values"
        )
    return tensor.reshape(len(inputs), *row_shape)


def _to_matrix(column: pd.Series) -> np.ndarray:
    """Return `column` with shape (rows, elements). A null list becomes a row of NaN."""
    first_value = column.dropna().iloc[0] if column.notna().any() else None
    if not isinstance(first_value, np.ndarray):
        return column.to_numpy().reshape(-1, 1)
    nan_row = np.full(np.array(first_value.tolist()).shape, np.nan)
    rows = [nan_row if value is None else value.tolist() for value in column]
    return np.array(rows).reshape(len(column), -1)
