"""Recognizing a classifier, whose probabilities can be scored but whose labels cannot."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import pandas as pd

from mlgate.core.errors import GateError

# The native objectives of LightGBM and XGBoost that classify, by what `predict` returns.
_PROBABILITY_OBJECTIVES = {
    *("binary", "multiclass", "multiclassova"),
    *("binary:logistic", "multi:softprob"),
}
_OTHER_OBJECTIVES = {"binary:hinge", "binary:logitraw", "multi:softmax"}


def get_classifier_name(model: Any) -> str | None:
    """Return the class name of the estimator in `model` if that is a classifier, or else None."""
    if not _has_classes(model) and not _predicts_probabilities(model):
        return type(model).__name__ if _get_objective(model) in _OTHER_OBJECTIVES else None
    while hasattr(model, "steps") or hasattr(model, "best_estimator_"):
        model = model.steps[-1][1] if hasattr(model, "steps") else model.best_estimator_
    return type(getattr(model, "model", model)).__name__  # A statsmodels result has a `model`.


def needs_predict_proba(model: Any) -> bool:
    """Return whether `model` is a classifier whose own `predict` returns no probabilities."""
    return get_classifier_name(model) is not None and not _predicts_probabilities(model)


def get_predict_method(model: Any) -> Callable[[Any], Any]:
    """Return the method of `model` whose output is scored. A classifier's gives probabilities."""
    if not needs_predict_proba(model):
        return model.predict
    classifier_name = get_classifier_name(model)

    def predict_probabilities(inputs: Any) -> pd.DataFrame:
        if not hasattr(model, "predict_proba"):
            raise GateError(
                f"it is a classifier ({classifier_name}) that gives no probabilities, and class "
                "labels cannot be scored as a regression. Register one that has predict_proba"
            )
        names = [f"probability_{label}" for label in model.classes_]
        return pd.DataFrame(model.predict_proba(inputs), columns=names)

    return predict_probabilities


def _has_classes(model: Any) -> bool:
    classes = getattr(model, "classes_", None)  # CatBoost's regressors have an empty array.
    return classes is not None and len(classes) > 0


def _predicts_probabilities(model: Any) -> bool:
    """Return whether `model` is a classifier whose own `predict` returns probabilities."""
    base_names = {cls.__name__ for cls in type(getattr(model, "model", None)).__mro__}
    return "BinaryModel" in base_names or _get_objective(model) in _PROBABILITY_OBJECTIVES


def _get_objective(model: Any) -> str | None:
    """Return the objective of a native LightGBM or XGBoost booster, or else None."""
    if type(model).__name__ != "Booster":
        return None
    if hasattr(model, "save_config"):
        return str(json.loads(model.save_config())["learner"]["objective"]["name"])
    return str(model.params.get("objective"))
