"""Fitting a clone of a model that has scikit-learn's interface, within a time limit."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlgate.core.errors import GateError, describe_error


def predict_with_clone(
    model: Any,
    inputs: pa.Table,
    target: list[float],
    timeout: float,
    convert_inputs: Callable[[pa.Table], Any],
) -> list[float]:
    """Fit a clone of `model` on the first `len(target)` of `inputs`, and predict the others.

    Raise `GateError` if that is impossible, or takes more than `timeout` seconds.
    """
    model = getattr(model, "best_estimator_", model)  # A search is not repeated.
    if not hasattr(model, "fit") or not hasattr(model, "get_params"):
        raise GateError("it is not a scikit-learn estimator")
    future: Future[list[float]] = Future()

    def run_fit() -> None:
        try:
            future.set_result(_fit_and_predict(model, inputs, np.array(target), convert_inputs))
        except Exception as error:
            future.set_exception(GateError(f"a clone raised {describe_error(error)}"))

    # A fit cannot be interrupted. One that is too slow ends with its process.
    threading.Thread(target=run_fit, daemon=True).start()
    if not wait([future], max(timeout, 0)).done:
        raise GateError("fitting a clone timed out")
    return future.result()


def _fit_and_predict(
    model: Any, inputs: pa.Table, target: np.ndarray, convert_inputs: Callable[[pa.Table], Any]
) -> list[float]:
    training_inputs = inputs.slice(0, len(target))
    test_inputs = inputs.slice(len(target))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            clone = _clone_estimator(model).fit(convert_inputs(training_inputs), target)
        except ValueError:  # The trainer may have dropped the rows that have nulls.
            null_masks = [pc.is_null(column, nan_is_null=True) for column in training_inputs]
            is_complete = ~np.any([mask.to_numpy() for mask in null_masks], axis=0)
            complete_inputs = convert_inputs(training_inputs.filter(is_complete))
            clone = _clone_estimator(model).fit(complete_inputs, target[is_complete])
        if hasattr(
            clone, "predict_proba"
        ):  # For a target of 0 and 1, this is the probability of 1.
            predictions = clone.predict_proba(convert_inputs(test_inputs)) @ clone.classes_
        else:
            predictions = np.asarray(clone.predict(convert_inputs(test_inputs)), float)
    return np.asarray_chkfinite(predictions.reshape(len(test_inputs))).tolist()


def _clone_estimator(model: Any) -> Any:
    """Return an unfitted copy of `model` that writes no cache or log files."""
    from sklearn.base import clone

    if type(model).__module__.startswith("catboost"):
        # A loaded model keeps its categorical features apart from its parameters.
        categories = {"cat_features": model.get_cat_feature_indices()}
        estimator = type(model)(**{**model.get_params(), **categories})
    else:
        estimator = clone(model)
    parameters = estimator.get_params()
    estimator.set_params(**{name: None for name in parameters if name.split("__")[-1] == "memory"})
    for part in (estimator, *parameters.values()):
        if type(part).__module__.startswith("catboost"):
            part.set_params(allow_writing_files=False)
    return estimator
