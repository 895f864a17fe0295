"""The search for weak segments: every condition and every pair, scored from histograms.

A segment is selected on a random half of the rows, and reported only if the other half confirms it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from mlgate.core.arrays import BoolArray, FloatArray, IntArray, divide_or_default, sum_by_group
from mlgate.diagnosis.conditions import ConditionSet

MAX_PAIRED_VARIABLES = 24
_MAX_SEGMENTS = 3
# These two limits apply to a segment within one half of the rows.
_MIN_SEGMENT_ROWS = 10
_MAX_SEGMENT_FRACTION = 0.5
_MIN_PAIR_SCORE_RATIO = 1.1  # Relative to the best single condition.
_MIN_T_STATISTIC = 3.0
_MIN_EXCESS_FRACTION = 0.25  # Relative to the expected error of the segment.

type Conjunction = list[tuple[ConditionSet, int]]
"""Conditions that must all be satisfied, each as a condition set and an index into it."""


@dataclass(frozen=True)
class SegmentMatch:
    """A confirmed segment, and the rows that are in it."""

    conjunction: Conjunction
    mask: BoolArray


def search_weak_segments(
    condition_sets: Sequence[ConditionSet], excess: FloatArray, scale: FloatArray
) -> Iterator[SegmentMatch]:
    """Yield up to `_MAX_SEGMENTS` segments, excluding the rows of each from later searches.

    `excess` is each row's loss minus its expected loss, and `scale` is the typical magnitude of
    its loss. Both have shape (rows,).
    """
    is_search_row = np.random.default_rng(0).random(len(excess)) < 0.5
    is_remaining = np.ones(len(excess), bool)
    for _ in range(_MAX_SEGMENTS):
        # A segment must be worse than the other rows, even if the model is worse in all of them.
        overall_ratio = excess[is_remaining].sum() / scale[is_remaining].sum()
        contrast = excess - max(overall_ratio, 0) * scale
        search = _SegmentSearch(np.flatnonzero(is_remaining & is_search_row), contrast, scale)
        conjunction = search.find_best_conjunction(condition_sets)
        if not conjunction:
            return
        mask = np.logical_and.reduce(
            [condition_set.get_mask(index) for condition_set, index in conjunction]
        )
        is_held_out = mask & is_remaining & ~is_search_row
        if not _is_confirmed(contrast[is_held_out], scale[is_held_out]):
            return
        yield SegmentMatch(conjunction, mask)
        is_remaining = is_remaining & ~mask
        if not is_remaining.any():
            return


class _SegmentSearch:
    """One exhaustive search over the rows at `row_indices`."""

    def __init__(self, row_indices: IntArray, contrast: FloatArray, scale: FloatArray) -> None:
        self._row_indices = row_indices
        # The contrast is capped, so that a single outlier cannot produce a segment.
        ratios = np.sort(contrast[row_indices] / scale[row_indices])
        max_ratio = ratios[-min(len(ratios), _MIN_SEGMENT_ROWS // 2)] if len(ratios) else 0
        self._weights = (
            np.minimum(contrast[row_indices], max_ratio * scale[row_indices]),
            scale[row_indices],
            np.ones(len(row_indices)),
        )

    def find_best_conjunction(self, condition_sets: Sequence[ConditionSet]) -> Conjunction:
        """Return the best condition or pair of conditions, or none if no score is positive."""
        bin_indices = [conditions.bin_indices[self._row_indices] for conditions in condition_sets]
        best_singles = []
        for conditions, codes in zip(condition_sets, bin_indices, strict=True):
            histograms = self._compute_histograms(codes, conditions.membership.shape[1])
            best_singles.append(self._find_best_score(histograms @ conditions.membership.T))
        ranking = sorted(range(len(condition_sets)), key=lambda index: -best_singles[index][0])
        if not ranking or best_singles[ranking[0]][0] <= 0:
            return []

        score, condition_index = best_singles[ranking[0]]
        best_conjunction = [(condition_sets[ranking[0]], condition_index)]
        threshold = score * _MIN_PAIR_SCORE_RATIO
        for left, right in combinations(sorted(ranking[:MAX_PAIRED_VARIABLES]), 2):
            left_membership = condition_sets[left].membership
            right_membership = condition_sets[right].membership
            shape = (left_membership.shape[1], right_membership.shape[1])
            histograms = self._compute_histograms(
                bin_indices[left] * shape[1] + bin_indices[right], shape[0] * shape[1]
            )
            score, flat_index = self._find_best_score(
                left_membership @ histograms.reshape(3, *shape) @ right_membership.T
            )
            if score > threshold:
                left_index, right_index = divmod(flat_index, len(right_membership))
                best_conjunction = [
                    (condition_sets[left], left_index),
                    (condition_sets[right], right_index),
                ]
                threshold = score
        return best_conjunction

    def _compute_histograms(self, codes: IntArray, bin_count: int) -> FloatArray:
        """Return the contrast, the scale and the row count of each bin, of shape (3, bin_count)."""
        return np.stack([sum_by_group(codes, weights, bin_count) for weights in self._weights])

    def _find_best_score(self, sums: FloatArray) -> tuple[float, int]:
        """Return the highest score and its flat index, from `sums` of shape (3, *segments)."""
        contrast, scale, row_counts = sums.reshape(3, -1)
        max_rows = _MAX_SEGMENT_FRACTION * len(self._row_indices)
        is_allowed = (row_counts >= _MIN_SEGMENT_ROWS) & (row_counts <= max_rows)
        scores = divide_or_default(contrast, np.sqrt(scale)) * is_allowed
        return float(scores.max()), int(scores.argmax())


def _is_confirmed(contrast: FloatArray, scale: FloatArray) -> bool:
    """Return whether the held-out `contrast` is large relative to `scale`, and significant."""
    if len(contrast) < _MIN_SEGMENT_ROWS or contrast.sum() < _MIN_EXCESS_FRACTION * scale.sum():
        return False
    return bool(contrast.mean() * np.sqrt(len(contrast)) >= _MIN_T_STATISTIC * contrast.std(ddof=1))
