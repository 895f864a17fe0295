"""Quick reference models for the memorisation probe, fitted on the sample's training rows only."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from mlgate.core.arrays import MAX_MAGNITUDE, BoolArray, FloatArray
from mlgate.core.grouping import encode_groups
from mlgate.io.columns import normalize_column, to_floats, to_groupable

_FOLD_COUNT = 3
_MAX_COLUMNS = 50
_MAX_LIST_ELEMENTS = 64
_MIN_CATEGORY_ROWS = 5

type _FitPredict = Callable[[FloatArray, FloatArray, FloatArray], FloatArray]
"""Takes training inputs, their targets and new inputs. Returns predictions for the new inputs."""


@dataclass(frozen=True)
class ReferenceModels:
    """Its predictions are out of fold, with shape (rows,)."""

    design_matrix: FloatArray
    """Shape (rows, columns). The values are standardised and finite."""
    actual: FloatArray
    is_training: BoolArray

    @classmethod
    def from_inputs(
        cls,
        inputs: pa.Table,
        key_names: Collection[str],
        actual: FloatArray,
        is_training: BoolArray,
    ) -> ReferenceModels:
        """Encode `inputs` as a design matrix. The columns `key_names` are treated as categories.

        Only the `_MAX_COLUMNS` columns that are most correlated with the target are kept.
        """
        columns = [
            _standardise(values, is_training)
            for name in inputs.column_names
            for values in _encode_column(
                normalize_column(inputs[name]), actual, is_training, is_key=name in key_names
            )
        ]
        centred_actual = (actual - actual[is_training].mean()) * is_training
        columns.sort(key=lambda values: -abs(values @ centred_actual))
        design_matrix = np.column_stack([*columns[:_MAX_COLUMNS], np.zeros(len(actual))])
        return cls(design_matrix, actual, is_training)

    @cached_property
    def linear_predictions(self) -> FloatArray:
        """The predictions of ridge regression."""
        return self._predict_out_of_fold(_fit_predict_ridge)

    def generate_predictions(self) -> Iterator[FloatArray]:
        """Yield the predictions of the linear model, of boosting and of a forest, on demand."""
        yield self.linear_predictions
        yield self._boosting_predictions
        yield self._forest_predictions

    @cached_property
    def _boosting_predictions(self) -> FloatArray:
        return self._predict_out_of_fold(_fit_predict_boosted_trees)

    @cached_property
    def _forest_predictions(self) -> FloatArray:
        """A forest is more accurate than boosting on data with little noise."""
        return self._predict_out_of_fold(_fit_predict_random_forest)

    def _predict_out_of_fold(self, fit_predict: _FitPredict) -> FloatArray:
        """Predict a training row with the fit that omits it, and a test row with all fits' mean."""
        inputs = self.design_matrix
        folds = np.where(self.is_training, np.arange(len(inputs)) % _FOLD_COUNT, -1)
        predictions = np.zeros(len(inputs))
        for held_out_fold in range(_FOLD_COUNT):
            is_fitted = self.is_training & (folds != held_out_fold)
            weights = np.where(self.is_training, 1, 1 / _FOLD_COUNT)[~is_fitted]
            predictions[~is_fitted] += weights * fit_predict(
                inputs[is_fitted], self.actual[is_fitted], inputs[~is_fitted]
            )
        return predictions


def _standardise(values: FloatArray, is_training: BoolArray) -> FloatArray:
    """Scale `values` by their training mean and deviation. A missing or absurd value becomes 0."""
    is_valid = np.abs(values) <= MAX_MAGNITUDE
    training_values = values[np.flatnonzero(is_valid & is_training)]
    deviation = training_values.std() if len(training_values) else 0
    if not deviation:
        return np.zeros(len(values))
    return np.where(is_valid, values - training_values.mean(), 0) / deviation


def _fit_predict_ridge(
    inputs: FloatArray, target: FloatArray, new_inputs: FloatArray
) -> FloatArray:
    # This uses NumPy, because importing scikit-learn would add a second to most runs.
    input_means = inputs.mean(axis=0)
    target_mean = target.mean()
    centred = inputs - input_means
    gram_matrix = centred.T @ centred + 1e-6 * len(inputs) * np.eye(inputs.shape[1])
    coefficients = np.linalg.solve(gram_matrix, centred.T @ (target - target_mean))
    return (new_inputs - input_means) @ coefficients + target_mean


def _fit_predict_boosted_trees(
    inputs: FloatArray, target: FloatArray, new_inputs: FloatArray
) -> FloatArray:
    from sklearn.ensemble import HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    model = HistGradientBoostingRegressor(
        learning_rate=0.15,
        max_iter=60,
        max_leaf_nodes=15,
        min_samples_leaf=int(np.clip(len(target) // 50, 3, 20)),
        early_stopping=False,
    )
    # OpenMP threads busy-wait, which makes this many times slower on a loaded machine.
    with threadpool_limits(1, "openmp"):
        return model.fit(inputs, target).predict(new_inputs)


def _fit_predict_random_forest(
    inputs: FloatArray, target: FloatArray, new_inputs: FloatArray
) -> FloatArray:
    from sklearn.ensemble import RandomForestRegressor

    model = RandomForestRegressor(
        n_estimators=12,
        max_features=min(inputs.shape[1], 10),
        max_depth=16,
        random_state=0,
        n_jobs=-1,
    )
    return model.fit(inputs, target).predict(new_inputs)


def _encode_column(
    column: pa.ChunkedArray, actual: FloatArray, is_training: BoolArray, *, is_key: bool
) -> Iterator[FloatArray]:
    """Yield the numeric columns, each of shape (rows,), that represent `column`."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        times = pd.DatetimeIndex(column.to_pandas(date_as_object=False))
        yield np.where(times.isna(), np.nan, times.asi8)
        for component in (times.hour, times.dayofweek, times.month):
            yield component.to_numpy(float)
            categories = pa.chunked_array([component.to_numpy()])
            yield _encode_by_target_mean(categories, actual, is_training)
        return
    if column.type.num_fields:  # Each of a list's first elements becomes a column.
        elements = pd.DataFrame(
            [value if isinstance(value, list) else [] for value in column.to_pylist()]
        )
        yield from elements.iloc[:, :_MAX_LIST_ELEMENTS].select_dtypes("number").to_numpy(float).T
        return
    values = to_floats(column)
    if values is None or is_key:
        yield _encode_by_target_mean(to_groupable(column), actual, is_training)
        return
    yield values
    if column.null_count:
        yield np.isnan(values).astype(float)


def _encode_by_target_mean(
    column: pa.ChunkedArray, actual: FloatArray, is_training: BoolArray
) -> FloatArray:
    """Return the mean training actual of each row's category.

    A rare category gets NaN, because its mean would leak the row's own target.
    """
    codes, representative_rows = encode_groups([column], len(column))
    category_count = len(representative_rows)
    row_counts = np.bincount(codes, is_training, category_count)
    sums = np.bincount(codes, actual * is_training, category_count)
    return np.where(row_counts >= _MIN_CATEGORY_ROWS, sums / row_counts.clip(min=1), np.nan)[codes]
