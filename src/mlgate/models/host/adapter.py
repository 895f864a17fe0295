"""`ModelAdapter`: how mlgate calls a library's model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class ModelAdapter:
    """The input names that a model records, and how to call it if MLflow's way does not work."""

    input_names: list[str] | None = None
    predict: Callable[[pd.DataFrame], Any] | None = None
    """Replaces MLflow's `predict`, and so its enforcement of the signature."""
    convert_frame: Callable[[pd.DataFrame], Any] | None = None
    """Converts the inputs for a clone of a model that does not take a DataFrame."""
    classifier_name: str | None = None
    """The name of the model's class, if it is a classifier. It then predicts probabilities."""
    last_observation: str | None = None
    """The end of the one series that the model was fitted on and forecasts, in ISO 8601."""
