"""A forecaster's output for a set of rows, or the reason that it cannot be scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mlgate.core.arrays import MAX_MAGNITUDE, BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Forecast:
    """Point forecasts, with optional quantile or multi-step forecasts of the same rows."""

    point: FloatArray
    """Shape (rows,). It is NaN in the rows that were not requested from this forecaster."""
    quantiles: FloatArray | None = None
    """Shape (levels, rows), for the levels of `outputs.quantiles` in ascending order."""
    steps: FloatArray | None = None
    """Shape (steps, rows). Step 0 forecasts the row's label, and later steps the following ones."""

    @classmethod
    def concatenate(cls, forecasts: Sequence[Forecast]) -> Forecast:
        """Concatenate `forecasts` along the row axis."""
        points, *optional_fields = zip(*(forecast._arrays for forecast in forecasts), strict=True)
        return cls(
            np.hstack(points),
            *(None if arrays[0] is None else np.hstack(arrays) for arrays in optional_fields),
        )

    @property
    def is_covered(self) -> BoolArray:
        """Whether each row has a point forecast, with shape (rows,)."""
        return ~np.isnan(self.point)

    @property
    def values(self) -> FloatArray:
        """The points, quantiles and steps, stacked into shape (columns, rows)."""
        return np.vstack([array for array in self._arrays if array is not None])

    def select(self, rows: IntArray | BoolArray | slice) -> Forecast:
        """Return the forecast of `rows` only."""
        return self._map_arrays(lambda values: values[..., rows])

    def expand_to_rows(self, row_mask: BoolArray) -> Forecast:
        """Scatter this forecast to the rows where `row_mask` is true, with NaN in the others."""

        def scatter_values(values: FloatArray) -> FloatArray:
            expanded = np.full((*values.shape[:-1], len(row_mask)), np.nan)
            expanded[..., row_mask] = values
            return expanded

        return self if row_mask.all() else self._map_arrays(scatter_values)

    @property
    def _arrays(self) -> tuple[FloatArray, FloatArray | None, FloatArray | None]:
        return self.point, self.quantiles, self.steps

    def _map_arrays(self, transform: Callable[[FloatArray], FloatArray]) -> Forecast:
        point, *optional_arrays = self._arrays
        return Forecast(
            transform(point),
            *(None if array is None else transform(array) for array in optional_arrays),
        )


@dataclass(frozen=True)
class ForecastProblem:
    """The reasons that a forecast cannot be scored. `+` merges those of two batches."""

    error: str | None = None
    """Why the model did not run. It completes a sentence that starts with the model's name."""
    is_model_exception: bool = False
    """Whether the model itself raised `error`, in which case missing features may be the cause."""
    shape_error: str | None = None
    """A description of the output, if it was not one number for each row."""
    non_finite_count: int = 0
    """The number of rows whose forecast is missing, infinite or beyond `MAX_MAGNITUDE`."""

    def __add__(self, other: ForecastProblem) -> ForecastProblem:
        first_failure = self if self.error else other
        return ForecastProblem(
            first_failure.error,
            first_failure.is_model_exception,
            self.shape_error or other.shape_error,
            self.non_finite_count + other.non_finite_count,
        )


def validate_forecast(forecast: Forecast) -> Forecast | ForecastProblem:
    """Return `forecast`, or a problem if any value is NaN or beyond `MAX_MAGNITUDE`."""
    is_valid = (np.abs(forecast.values) <= MAX_MAGNITUDE).all(axis=0)
    non_finite_count = int(np.count_nonzero(~is_valid))
    return ForecastProblem(non_finite_count=non_finite_count) if non_finite_count else forecast
