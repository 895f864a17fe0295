"""The quantile model that MLflow loads from code, with one estimator for each output column."""

from typing import Any

import mlflow
import pandas as pd
import skops.io


class QuantileModel(mlflow.pyfunc.PythonModel):
    """Predicts non-negative quantiles with the estimators in the artifact `models`."""

    def load_context(self, context: Any) -> None:
        path = context.artifacts["models"]
        self.models = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))

    def predict(self, context: Any, model_input: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            {name: model.predict(model_input).clip(0) for name, model in self.models.items()}
        )


mlflow.models.set_model(QuantileModel())
