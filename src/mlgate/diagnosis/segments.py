"""Weak segments: rows whose error exceeds the champion's, or that of similar forecasts."""

from dataclasses import dataclass

import numpy as np
import yaml

from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.core.arrays import BoolArray
from mlgate.core.formatting import format_number, format_percent
from mlgate.core.roles import get_role_name
from mlgate.core.schemas.diagnosis import Cause, Segment
from mlgate.diagnosis.conditions import ConditionSet
from mlgate.diagnosis.segment_search import Conjunction, search_weak_segments
from mlgate.diagnosis.variables import DiagnosisSample

_MIN_SEARCH_ROWS = 100
_RULE_MARGIN = 0.2


@dataclass(frozen=True)
class WeakSegment:
    """A segment's entry in the report, its rows in the sample, and the corresponding cause."""

    report_entry: Segment
    mask: BoolArray
    cause: Cause


def find_segments(
    sample: DiagnosisSample, scored_row_count: int, spec: EvaluationSpec
) -> list[WeakSegment]:
    """Return the weak segments in descending order of excess error.

    The expected loss is the champion's or, without one, that of forecasts of the same magnitude.
    Row counts are scaled from the sample to `scored_row_count`.
    """
    loss = np.abs(sample.error)
    champion_loss = np.abs(sample.rows.actual - sample.rows.champion)
    has_champion = (~np.isnan(champion_loss)).sum() >= _MIN_SEARCH_ROWS
    search_mask = ~np.isnan(champion_loss) if has_champion else sample.is_test
    if search_mask.sum() < _MIN_SEARCH_ROWS or not loss[search_mask].any():
        return []
    scale = sample.estimate_expected_loss(
        (loss + champion_loss) / 2 if has_champion else loss, search_mask
    )
    excess = loss - (champion_loss if has_champion else scale)
    condition_sets = [
        ConditionSet.from_variable(variable, search_mask)
        for variable in (*sample.variables, *sample.derive_calendar_variables())
    ]
    min_scale = 0.01 * scale[search_mask].mean()
    matches = search_weak_segments(
        condition_sets, excess[search_mask], scale[search_mask].clip(min=min_scale)
    )

    segments = []
    for match in matches:
        mask = search_mask.copy()
        mask[search_mask] = match.mask
        if has_champion:
            expected_loss = champion_loss
        else:
            expected_loss = sample.estimate_expected_loss(loss, search_mask & ~mask)
        row_excess = loss - expected_loss
        segment_excess = row_excess[mask].sum()
        if segment_excess <= 0:
            continue
        expected_mae = float(expected_loss[mask].mean())
        report_entry = Segment(
            features=[conditions.name for conditions, _ in match.conjunction],
            conditions=[
                conditions.describe_condition(index) for conditions, index in match.conjunction
            ],
            rows=round(mask.sum() / sample.is_test.sum() * scored_row_count),
            mae=sample.compute_mae(mask),
            expected_mae=expected_mae,
            against="champion" if has_champion else "size",
            excess_share=segment_excess / row_excess[search_mask].clip(min=0).sum(),
            rule=_format_slice_rule(
                match.conjunction, None if has_champion else expected_mae, spec
            ),
        )
        cause = _build_cause(
            report_entry,
            spec,
            row_fraction=mask.sum() / search_mask.sum(),
            error_fraction=segment_excess / loss[search_mask].sum(),
        )
        segments.append(WeakSegment(report_entry, mask, cause))
    return sorted(segments, key=lambda segment: -segment.cause.share)


def _build_cause(
    segment: Segment, spec: EvaluationSpec, *, row_fraction: float, error_fraction: float
) -> Cause:
    champion_name = get_role_name("champion", is_monitoring=spec.split.monitoring is not None)
    is_against_champion = segment.against == "champion"
    reference = (
        f"the {champion_name}" if is_against_champion else "forecasts of that size elsewhere"
    )
    sentence = (
        f"Where {' and '.join(segment.conditions)} ({format_percent(row_fraction, 2)} of rows), "
        f"MAE is {format_number(segment.mae, 3)}, "
        f"against {format_number(segment.expected_mae, 3)} for {reference}."
    )
    return Cause(kind="segment", features=segment.features, sentence=sentence, share=error_fraction)


def _format_slice_rule(
    conjunction: Conjunction, expected_mae: float | None, spec: EvaluationSpec
) -> str:
    """Return an entry for `evaluation.slices`, as one line of YAML.

    If `expected_mae` is None, the rule limits the regression against the champion instead of MAE.
    """
    values_by_name = {
        conditions.name: conditions.format_rule_value(index) for conditions, index in conjunction
    }
    if spec.policy.outputs.steps:  # The sample contains only the first step.
        values_by_name["horizon"] = str(spec.horizon)
    rule: dict[str, object] = {
        "by": list(values_by_name),
        "values": [" / ".join(values_by_name.values())],
    }
    if expected_mae is None:
        rule["champion"] = {"max_regression": f"{_RULE_MARGIN:.0%}"}
    else:
        rule["max_mae"] = float(f"{expected_mae * (1 + _RULE_MARGIN):.3g}")
    return yaml.safe_dump(
        rule, width=10**6, default_flow_style=True, sort_keys=False, allow_unicode=True
    ).strip()
