"""Distribution drift between the training rows and a subset of the test rows.

A change counts only to the extent that it exceeds the corresponding changes between consecutive
blocks of the training period. That discounts sampling noise, seasonality and trends without a
significance test.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from mlgate.core.arrays import BoolArray, FloatArray, IntArray
from mlgate.core.formatting import format_number, format_percent
from mlgate.core.schemas.diagnosis import Bin, ChangeKind, FeatureChange
from mlgate.diagnosis.bins import assign_bins, compute_rounded_edges, format_range
from mlgate.diagnosis.variables import DiagnosisSample, Variable
from mlgate.io.columns import NULL_NAME

MIN_DRIFT_ROWS = 20
_TRAINING_BLOCK_COUNT = 4
_QUANTILE_LEVELS = (np.arange(100) + 0.5) / 100
_MIN_REPORTED_EFFECTS: dict[ChangeKind, float] = {
    "nulls": 0.02,
    "unseen": 0.01,
    "outside": 0.02,
    "shift": 0.15,
}
_HISTOGRAM_BIN_COUNT = 8
_MAX_CATEGORY_LENGTH = 40


@dataclass(frozen=True)
class _Distribution:
    """The empirical distribution of a variable in a subset of the rows."""

    null_fraction: float
    values: FloatArray
    """The non-null values, in ascending order."""

    @classmethod
    def from_values(cls, values: FloatArray) -> Self:
        valid_values = np.sort(values[~np.isnan(values)])
        return cls(1 - len(valid_values) / len(values), valid_values)

    @cached_property
    def quantiles(self) -> FloatArray:
        return self.values[(_QUANTILE_LEVELS * len(self.values)).astype(int)]

    def compute_frequencies(self, category_count: int) -> FloatArray:
        """Return the relative frequency of each category, of shape (category_count,)."""
        return np.bincount(self.values.astype(int), minlength=category_count) / len(self.values)


class DriftDetector:
    """Compares one variable's test rows with its training rows."""

    def __init__(
        self, variable: Variable, sample: DiagnosisSample, training_blocks: list[IntArray]
    ) -> None:
        """Measure the drift within training. `training_blocks` are row indices, in time order."""
        self.variable = variable
        self._sample = sample
        values = variable.values
        self._training = _Distribution.from_values(values[~sample.is_test])
        blocks = [_Distribution.from_values(values[indices]) for indices in training_blocks]
        self._typical_null_fraction = float(np.median([block.null_fraction for block in blocks]))
        block_distances = []
        for index in range(1, len(blocks)):
            history = _Distribution.from_values(values[np.concatenate(training_blocks[:index])])
            block_distances.append(self._compute_distances(history, blocks[index]))
        self._max_training_distances = np.max(block_distances, axis=0)

    def measure_change(self, mask: BoolArray) -> FeatureChange:
        """Return how the test rows in `mask` differ from the training rows."""
        current = _Distribution.from_values(self.variable.values[mask])
        row_count = int(mask.sum())
        distances = self._compute_distances(self._training, current)
        effects = self._compute_effects(distances, current.null_fraction, row_count)
        reportable_types = _select_reportable_types(effects)
        change_type = max(reportable_types, key=effects.__getitem__, default=None)
        if change_type == "shift" and "unseen" in reportable_types:
            change_type = "unseen"
        unseen_fraction, outside_fraction, shift = distances
        change = FeatureChange(
            name=self.variable.name,
            effect=max(effects.values()),
            kind=change_type,
            meaning=change_type and self._describe_change(change_type, current, mask),
            training_nulls=self._training.null_fraction,
            nulls=current.null_fraction,
            unseen=unseen_fraction,
            outside=outside_fraction,
            shift=shift,
        )
        return self._add_maes(change, mask)

    def get_affected_mask(self, change_type: ChangeKind | None, mask: BoolArray) -> BoolArray:
        """Return the rows of `mask` that show `change_type`. A shift affects all of them."""
        values = self.variable.values
        training_values = self._training.values
        match change_type:
            case "nulls":
                return mask & np.isnan(values)
            case "unseen":
                return mask & ~np.isnan(values) & ~np.isin(values, training_values)
            case "outside":
                return mask & ((values < training_values[0]) | (values > training_values[-1]))
            case _:
                return mask

    def compute_histogram(self) -> list[Bin]:
        """Return the fractions of the training rows and the test rows in each non-empty bin."""
        values = self.variable.values
        categories = self.variable.categories
        is_test = self._sample.is_test
        is_valid = ~np.isnan(values)
        if categories:
            # The categories whose frequency changed most have one bin each.
            codes = np.nan_to_num(values).astype(int)
            weights = np.where(is_test, 1 / is_test.sum(), -1 / (~is_test).sum()) * is_valid
            frequency_changes = np.abs(np.bincount(codes, weights))
            top_codes = np.argsort(-frequency_changes, kind="stable")[: _HISTOGRAM_BIN_COUNT - 1]
            bin_by_code = np.full(len(categories), len(top_codes))
            bin_by_code[top_codes] = np.arange(len(top_codes))
            bin_indices = bin_by_code[codes]
            labels = [*(categories[code] for code in top_codes), "(others)"]
        else:
            levels = np.arange(1, _HISTOGRAM_BIN_COUNT) / _HISTOGRAM_BIN_COUNT
            edges = compute_rounded_edges(values[is_valid], levels)
            bin_indices = assign_bins(values, edges)
            labels = list(map(format_range, [None, *edges], [*edges, None], strict=True))
        bin_indices = np.where(is_valid, bin_indices, len(labels))
        labels.append(NULL_NAME)
        fractions = (
            np.bincount(bin_indices[mask], minlength=len(labels)) / mask.sum()
            for mask in (~is_test, is_test)
        )
        return [
            Bin(name=label, training=training_fraction, test=test_fraction)
            for label, training_fraction, test_fraction in zip(labels, *fractions, strict=True)
            if training_fraction or test_fraction
        ]

    def _compute_distances(self, reference: _Distribution, current: _Distribution) -> FloatArray:
        """Return the unseen fraction, the out-of-range fraction and the shift, of shape (3,)."""
        if not len(reference.values) or not len(current.values):
            return np.zeros(3)
        valid_fraction = 1 - current.null_fraction
        categories = self.variable.categories
        if categories:
            reference_frequencies = reference.compute_frequencies(len(categories))
            current_frequencies = current.compute_frequencies(len(categories))
            unseen_fraction = current_frequencies[reference_frequencies == 0].sum() * valid_fraction
            total_variation = np.abs(current_frequencies - reference_frequencies).sum() / 2
            return np.array([unseen_fraction, 0, total_variation])
        is_outside = (current.values < reference.values[0]) | (
            current.values > reference.values[-1]
        )
        wasserstein = np.abs(current.quantiles - reference.quantiles).mean()
        shift = wasserstein / (self._training_deviation or wasserstein or 1)
        return np.array([0, np.mean(is_outside) * valid_fraction, shift])

    def _compute_effects(
        self, distances: FloatArray, null_fraction: float, row_count: int
    ) -> dict[ChangeKind, float]:
        """Return each change from 0 to 1, net of sampling error and of the drift in training."""
        expected_distances = self._max_training_distances * _compute_trend_factor(self._sample)
        sampling_errors = [3 / row_count, 3 / row_count, row_count**-0.5]
        excess_distances = (distances - expected_distances - sampling_errors).clip(0)
        excess_unseen, excess_outside, excess_shift = excess_distances
        typical_nulls = self._typical_null_fraction
        null_sampling_error = 3 * np.sqrt(typical_nulls * (1 - typical_nulls) / row_count)
        is_categorical = bool(self.variable.categories)
        effects: dict[ChangeKind, float] = {
            "nulls": max(0.0, null_fraction - typical_nulls - null_sampling_error),
            "unseen": excess_unseen,
            "outside": excess_outside,
            "shift": excess_shift if is_categorical else excess_shift / (1 + excess_shift),
        }
        if _select_reportable_types(effects) and _is_calendar_derived(self.variable, self._sample):
            effects = {"nulls": effects["nulls"]}
        if self.variable.role == "target":  # Extreme targets have large errors in any period.
            del effects["outside"]
        return effects

    @cached_property
    def _training_deviation(self) -> float:
        """The mean absolute deviation from the median, in the training rows."""
        values = self._training.values
        return float(np.abs(values - values[len(values) // 2]).mean())

    def _describe_change(
        self, change_type: ChangeKind, current: _Distribution, mask: BoolArray
    ) -> str:
        """Return the predicate of a sentence whose subject is the variable's name."""
        training = self._training
        categories = self.variable.categories
        is_affected = self.get_affected_mask(change_type, mask)
        digit_count = 2 if is_affected.sum() < 0.99 * mask.sum() else 3
        percentage = format_percent(is_affected.sum() / mask.sum(), digit_count)
        if change_type == "nulls":
            training_percentage = format_percent(training.null_fraction, 2)
            return f"is null in {percentage} of rows (in training, {training_percentage})"
        if categories and change_type == "unseen":
            code = int(np.bincount(self.variable.values[is_affected].astype(int)).argmax())
            example = categories[code][:_MAX_CATEGORY_LENGTH]
            return f"has values unseen in training, such as {example}, in {percentage} of rows"
        if categories:
            return _describe_category_shift(training, current, categories)
        if self.variable.role != "target":
            factor = _find_scale_factor(training, current)
            if factor:
                return (
                    f"is about {format_number(factor, 2)} times what it was in training, "
                    "which suggests a different unit"
                )
        if change_type == "outside":
            minimum = format_number(training.values[0])
            maximum = format_number(training.values[-1])
            return (
                f"is outside its training range of {minimum} to {maximum} in {percentage} of rows"
            )
        if abs(current.values.mean() - training.values.mean()) > 0.1 * self._training_deviation:
            current_mean = format_number(float(current.values.mean()), 3)
            training_mean = format_number(float(training.values.mean()), 3)
            return f"averages {current_mean} (in training, {training_mean})"
        current_std = format_number(float(current.values.std()), 3)
        training_std = format_number(float(training.values.std()), 3)
        return f"has a standard deviation of {current_std} (in training, {training_std})"

    def _add_maes(self, change: FeatureChange, mask: BoolArray) -> FeatureChange:
        """Return `change` with the MAE of affected and unaffected rows, if there are enough."""
        if not change.kind:
            return change
        is_affected = self.get_affected_mask(change.kind, mask)
        is_unaffected = self._sample.is_test & ~is_affected
        if is_unaffected.sum() < MIN_DRIFT_ROWS:
            return change
        maes = {
            "affected_mae": self._sample.compute_mae(is_affected),
            "other_mae": self._sample.compute_mae(is_unaffected),
        }
        return change.model_copy(update=maes)


def create_drift_detectors(sample: DiagnosisSample) -> list[DriftDetector]:
    """Return a detector for each variable, then one for the target, or none with too few rows."""
    training_indices = np.flatnonzero(~sample.is_test)
    rows_per_block = len(training_indices) / _TRAINING_BLOCK_COUNT
    if min(rows_per_block, int(sample.is_test.sum())) < MIN_DRIFT_ROWS:
        return []
    time_order = np.argsort(sample.rows.time[training_indices], kind="stable")
    training_blocks = np.array_split(training_indices[time_order], _TRAINING_BLOCK_COUNT)
    return [
        DriftDetector(variable, sample, training_blocks)
        for variable in (*sample.variables, sample.target)
    ]


def _select_reportable_types(effects: dict[ChangeKind, float]) -> list[ChangeKind]:
    return [
        change_type
        for change_type, effect in effects.items()
        if effect >= _MIN_REPORTED_EFFECTS[change_type]
    ]


def _compute_trend_factor(sample: DiagnosisSample) -> float:
    """Return a trend's drift at the test rows relative to the last block's, with a 50% margin."""
    return 1.5 * max(1, sample.split.test_row_count / sample.split.training_row_count + 0.75)


def _describe_category_shift(
    training: _Distribution, current: _Distribution, categories: list[str]
) -> str:
    """Describe the category whose frequency increased most."""
    training_frequencies = training.compute_frequencies(len(categories))
    current_frequencies = current.compute_frequencies(len(categories))
    code = int((current_frequencies - training_frequencies).argmax())
    return (
        f"is {categories[code][:_MAX_CATEGORY_LENGTH]} "
        f"in {format_percent(current_frequencies[code], 2)} of rows "
        f"(in training, {format_percent(training_frequencies[code], 2)})"
    )


def _find_scale_factor(training: _Distribution, current: _Distribution) -> float | None:
    """Return the factor that scales `training` to `current`, if there is one beyond 0.5 to 2."""
    training_magnitude = np.abs(training.quantiles).mean()
    current_magnitude = np.abs(current.quantiles).mean()
    if not training_magnitude or not current_magnitude:
        return None
    factor = float(current_magnitude / training_magnitude)
    if 0.5 < factor < 2:
        return None
    deviation = np.abs(training.quantiles - np.median(training.quantiles)).mean()
    residual = np.abs(current.quantiles / factor - training.quantiles).mean()
    return factor if residual < 0.3 * deviation else None


def _is_calendar_derived(variable: Variable, sample: DiagnosisSample) -> bool:
    """Return whether `variable` is a calendar counter, or a function of a periodic component."""
    if variable.role == "target" or not sample.local_times:
        return False
    time_indices, times = sample.local_times
    values = pd.Series(variable.values)
    for counter in (times.year, times.dayofyear, times.day, times.isocalendar()["week"]):
        differences = values - np.asarray(counter, float)[time_indices]
        if differences.isin([-1, 0, 1]).mean() > 0.9:
            return True
    for component in (times.month, times.dayofweek, times.hour):
        first_values = values.groupby(np.asarray(component)[time_indices]).transform("first")
        is_equal = values == first_values
        if is_equal[sample.is_test].mean() > 0.95 and is_equal.mean() > 0.95:
            return len(values) > 3 * component.nunique()
    return False
