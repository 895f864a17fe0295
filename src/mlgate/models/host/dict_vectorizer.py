"""Calling a scikit-learn pipeline that starts with a `DictVectorizer`, and so takes records."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd

from mlgate.core.errors import GateError, format_list
from mlgate.models.host.adapter import ModelAdapter
from mlgate.models.host.classifiers import get_predict_method

_DEFAULT_SEPARATOR = "="
_NULL_CATEGORIES = ("nan", "None", "<NA>")  # What `astype(str)` makes of a missing value.
_BOOLEAN_VALUES = {"True": 1.0, "False": 0.0}


def find_vectorizer(model: Any) -> Any:
    """Return the `DictVectorizer` that is the first step of `model`, or None."""
    model = getattr(model, "best_estimator_", model)
    if getattr(model, "steps", None):
        return find_vectorizer(model.steps[0][1])
    is_vectorizer = any(cls.__name__ == "DictVectorizer" for cls in type(model).__mro__)
    return model if is_vectorizer else None


def inspect_vectorizer(model: Any, vectorizer: Any) -> ModelAdapter:
    """Return the adapter of `model`, whose first step is `vectorizer`."""
    input_names = None
    if vectorizer.separator == _DEFAULT_SEPARATOR:  # Another one may also be part of a name.
        names = (str(term).partition(_DEFAULT_SEPARATOR)[0] for term in vectorizer.feature_names_)
        input_names = list(dict.fromkeys(names))
    convert_frame = partial(_convert_to_records, vectorizer)
    predict = get_predict_method(model)
    return ModelAdapter(input_names, lambda frame: predict(convert_frame(frame)), convert_frame)


def _convert_to_records(vectorizer: Any, frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of `frame`, with each column as text or as numbers, as it was in training.

    A `DictVectorizer` silently ignores a missing key, and a value of the other type.
    """
    terms = [str(term) for term in vectorizer.feature_names_]
    unmatched_terms = set(terms)
    columns = {}
    for name, column in frame.items():
        prefix = f"{name}{vectorizer.separator}"
        category_terms = [term for term in terms if term.startswith(prefix) and term not in frame]
        unmatched_terms -= {name, *category_terms}
        categories = {term[len(prefix) :] for term in category_terms}
        is_text = pd.api.types.infer_dtype(column) == "string"
        if is_text and not categories and name in vectorizer.vocabulary_:
            raise GateError(f"it was trained on {name} as numbers, but Feast gives text")
        columns[name] = _convert_to_categories(column, categories) if categories else column
    if unmatched_terms:
        raise GateError(f"its inputs lack {format_list(sorted(unmatched_terms))}")
    return pd.DataFrame(columns).to_dict("records")


def _convert_to_categories(column: pd.Series, categories: Collection[str]) -> pd.Series:
    """Return `column` with each number and null as the one of `categories` that represents it."""
    null_category = next((text for text in _NULL_CATEGORIES if text in categories), None)
    categories_by_number = {}
    for text in sorted(categories):
        with suppress(ValueError):
            categories_by_number[float(_BOOLEAN_VALUES.get(text, text))] = text

    def convert_value(value: Any) -> Any:
        if not isinstance(value, (int, float)):
            return value
        text = str(value)
        return text if text in categories else categories_by_number.get(value, text)

    values = [
        null_category if is_null else convert_value(value)
        for value, is_null in zip(column.tolist(), column.isna())
    ]
    if not categories_by_number and column.dtype.kind in "iuf" and column.notna().any():
        raise GateError(
            f"its categories of {column.name} are text such as {min(categories)!r}, but Feast "
            "gives numbers"
        )
    return pd.Series(values, column.index, dtype=object)
