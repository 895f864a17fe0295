"""Reading the input names that common libraries' models record, and adapting their `predict`.

MLflow gives a model with `category` columns no signature, and Feast stores such columns as strings.
So these models are called directly, with the categories that they were trained on.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlgate.core.errors import GateError
from mlgate.models.host.adapter import ModelAdapter
from mlgate.models.host.classifiers import get_classifier_name, get_predict_method
from mlgate.models.host.dict_vectorizer import find_vectorizer, inspect_vectorizer
from mlgate.models.host.statsmodels_results import inspect_statsmodels


def get_raw_model(pyfunc_model: Any) -> Any:
    """Return the library model that `pyfunc_model` wraps, or None if it does not expose one."""
    with suppress(NotImplementedError, AttributeError):  # Not every flavour or MLflow supports it.
        return pyfunc_model.get_raw_model()
    return None


def inspect_model(pyfunc_model: Any) -> ModelAdapter:
    """Return the adapter for the library model that `pyfunc_model` wraps."""
    model = get_raw_model(pyfunc_model)
    schema = pyfunc_model.metadata.get_input_schema()
    has_column_names = schema and schema.has_input_names() and not schema.is_tensor_spec()
    adapter = _inspect_library_model(model, schema.input_names() if has_column_names else None)
    return replace(adapter, classifier_name=get_classifier_name(model))


def _inspect_library_model(model: Any, signature_names: list[str] | None) -> ModelAdapter:
    vectorizer = find_vectorizer(model)
    if vectorizer is not None:
        return inspect_vectorizer(model, vectorizer)
    while len(getattr(model, "steps", ())) == 1:  # Unwrap a scikit-learn pipeline of one step.
        model = model.steps[0][1]
    libraries = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    if "statsmodels" in libraries:
        return inspect_statsmodels(model, signature_names)
    inspectors = {
        "prophet": _inspect_prophet,
        "lightgbm": _inspect_lightgbm,
        "xgboost": _inspect_xgboost,
        "catboost": _inspect_catboost,
    }
    for library, inspector in inspectors.items():
        if library in libraries:
            return inspector(model)
    return ModelAdapter(_discard_generated_names(getattr(model, "feature_names_in_", None)))


def _discard_generated_names(names: Sequence[str] | None) -> list[str] | None:
    """Return `names`, or None if a library generated them for an array, such as `Column_0`."""
    if names is None:
        return None
    if all(re.fullmatch(rf"(Column_|f)?{index}", name) for index, name in enumerate(names)):
        return None
    return [str(name) for name in names]


def _inspect_prophet(model: Any) -> ModelAdapter:
    def predict(frame: pd.DataFrame) -> pd.DataFrame:
        times = pd.to_datetime(frame["ds"], utc=True).dt.tz_localize(None)
        sorted_frame = frame.assign(ds=times).sort_values("ds", kind="stable")
        # Prophet returns rows sorted by time, with a new index. The original index identifies them.
        return model.predict(sorted_frame).set_axis(sorted_frame.index)

    conditions = [seasonality["condition_name"] for seasonality in model.seasonalities.values()]
    names = ["ds", *model.extra_regressors, *filter(None, conditions)]
    if model.growth == "logistic":
        names.append("cap")
    if model.logistic_floor:
        names.append("floor")
    return ModelAdapter(list(dict.fromkeys(names)), predict)


def _inspect_catboost(model: Any) -> ModelAdapter:
    return ModelAdapter(_discard_generated_names(model.feature_names_))


def _inspect_lightgbm(model: Any) -> ModelAdapter:
    booster = getattr(model, "booster_", model)
    input_names = _discard_generated_names(booster.feature_name())
    category_lists = booster.pandas_categorical
    if not category_lists:
        return ModelAdapter(input_names)

    def predict(frame: pd.DataFrame) -> Any:
        # LightGBM records the categories in column order, but not which columns they belong to.
        categorical_names = {name for name in frame if _is_string_column(frame[name])}
        declared_indices = list(booster.params.get("categorical_column", []))
        categorical_names.update(frame.columns[declared_indices])
        columns = [name for name in frame if name in categorical_names]
        if len(columns) != len(category_lists):
            raise _create_categories_error("which of its columns were categories")
        categories = {name: category_lists[index] for index, name in enumerate(columns)}
        return get_predict_method(model)(_apply_categories(frame, categories))

    return ModelAdapter(input_names, predict)


def _inspect_xgboost(model: Any) -> ModelAdapter:
    import xgboost

    booster = model.get_booster() if hasattr(model, "get_booster") else model
    input_names = _discard_generated_names(booster.feature_names)
    if "c" not in (booster.feature_types or []):
        return ModelAdapter(input_names)
    categories = {}
    # XGBoost records categories from version 3.1.
    if hasattr(booster, "get_categories") and not booster.get_categories().empty():
        arrays = booster.get_categories(export_to_arrow=True).to_arrow()
        categories = {name: values.to_pylist() for name, values in arrays if values is not None}

    def predict(frame: pd.DataFrame) -> Any:
        # In a column with no recorded categories, numbers are the category codes themselves.
        if any(_is_string_column(frame[name]) and name not in categories for name in frame):
            raise _create_categories_error("its categories, as XGBoost does from 3.1")
        frame = _apply_categories(frame, categories)
        if model is booster:
            return booster.predict(xgboost.DMatrix(frame, enable_categorical=True))
        return get_predict_method(model.set_params(enable_categorical=True))(frame)

    return ModelAdapter(input_names, predict)


def _is_string_column(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and pd.api.types.infer_dtype(column) not in ("boolean", "empty")


def _apply_categories(
    frame: pd.DataFrame, categories_by_column: Mapping[str, Sequence[Any]]
) -> pd.DataFrame:
    """Return a copy of `frame` in which the columns in `categories_by_column` are categorical.

    A value that did not occur in training becomes missing, as in LightGBM and XGBoost themselves.
    """
    frame = frame.copy()
    for name, categories in categories_by_column.items():
        values = frame[name].astype(object)
        non_null_values = values.dropna()
        if len(non_null_values) and len(categories):
            first_value = non_null_values.iloc[0]
            if isinstance(first_value, str) != isinstance(categories[0], str):
                raise GateError(
                    f"its categories of {name} are values such as {categories[0]!r}, but Feast "
                    f"gives {first_value!r}"
                )
        frame[name] = pd.Categorical(values.where(values.isin(categories), np.nan), categories)
    return frame


def _create_categories_error(missing_information: str) -> GateError:
    return GateError(
        f"it was trained on categories, and does not record {missing_information}. Codes are never "
        "guessed, so log it inside a pipeline or a pyfunc that encodes them"
    )
