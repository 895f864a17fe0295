"""Assembly of the diagnosis: all findings, and the likely causes among them.

Causes are ranked by the fraction of the error that each accounts for. One fault has several
symptoms, so a symptom has a lower weight than a root cause, and is omitted if one explains it.
A finding is a cause only if it concerns a check that failed.
"""

from collections.abc import Iterator, Sequence

from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.checks.context import CheckContext
from mlgate.checks.verdict import CheckSummary
from mlgate.core.errors import describe_error, format_list
from mlgate.core.roles import Role
from mlgate.core.schemas.diagnosis import Cause, CauseKind, Diagnosis, ErrorStep, FeatureChange
from mlgate.diagnosis.attribution import (
    MIN_ERROR_FRACTION,
    Attribution,
    Drift,
    attribute_error,
    find_coincident_drifts,
)
from mlgate.diagnosis.bias import ErrorDistribution, detect_persistent_bias
from mlgate.diagnosis.change_point import ChangePoint, find_change_point
from mlgate.diagnosis.common_bias import detect_common_bias
from mlgate.diagnosis.common_mistakes import (
    detect_constant_forecast,
    detect_horizon_jump,
    detect_scale_mismatch,
)
from mlgate.diagnosis.drift import MIN_DRIFT_ROWS, DriftDetector, create_drift_detectors
from mlgate.diagnosis.failures import FailedCheck, list_failed_checks
from mlgate.diagnosis.linear_fit import estimate_training_mae
from mlgate.diagnosis.ranges import explain_coverage, explain_prediction_limit
from mlgate.diagnosis.relevance import RelevanceTest, is_change_point_a_cause
from mlgate.diagnosis.segment_search import MAX_PAIRED_VARIABLES
from mlgate.diagnosis.segments import WeakSegment, find_segments
from mlgate.diagnosis.variables import DiagnosisSample
from mlgate.metrics.extremes import Extreme
from mlgate.metrics.probabilistic import Coverage
from mlgate.probes.findings import Effect

_RANKING_WEIGHTS: dict[CauseKind, float] = {
    "leak": 10,
    "constant": 1.5,
    "feature": 1.3,
    "target": 1.1,
    "scale": 1,
    "spread": 1,
    "range": 0.5,
    "coverage": 0.5,
    "segment": 0.8,
    "step": 0.6,
    "bias": 0.6,
}
_MAX_HISTOGRAMS = 4
_MAX_COINCIDENT_CHANGES = 10
CRASH_MESSAGE_PREFIX = "The diagnosis could not be made"
"""The start of the entry in `Diagnosis.skipped` that records an exception in the diagnosis."""


def try_diagnose(context: CheckContext, summary: CheckSummary, target_name: str) -> Diagnosis:
    """Return the diagnosis. It is advisory, so no exception in it may prevent the verdict."""
    try:
        return diagnose(context, summary, target_name)
    except Exception as error:
        return Diagnosis(skipped=[f"{CRASH_MESSAGE_PREFIX} ({describe_error(error)})."])


def diagnose(context: CheckContext, summary: CheckSummary, target_name: str) -> Diagnosis:
    """Return the findings and the likely causes of the checks that failed in `summary`.

    A forecast file has no row sample, so its diagnosis uses only the aggregates.
    """
    aggregates = context.aggregates
    model_spec = context.models.candidate
    spec = context.spec
    assert aggregates.errors
    change_point = find_change_point(aggregates, spec)
    failed_checks = list_failed_checks(summary, spec)
    leaks = [
        Cause(kind="leak", features=list(finding.features), sentence=finding.message, share=1)
        for finding in context.get_findings(Role.CANDIDATE, Effect.BETTER)
        if finding.features
    ]
    general_causes = [*leaks, *detect_common_bias(context, summary)]
    rows = aggregates.sample
    if not rows or not model_spec or rows.get_test_mask(spec.split).sum() < MIN_DRIFT_ROWS:
        causes = [
            cause
            for check in failed_checks
            for cause in _find_aggregate_causes(check, context, change_point)
        ]
        return Diagnosis(
            causes=_rank_causes([*general_causes, *causes]),
            step=_build_error_step(change_point, []),
        )

    sample = DiagnosisSample(rows, model_spec, spec.split, target_name)
    detectors = create_drift_detectors(sample)
    drifts = [
        Drift(detector, detector.measure_change(sample.is_test), sample.is_test)
        for detector in detectors
    ]
    coincident_drifts = []
    if change_point:
        coincident_drifts = list(find_coincident_drifts(change_point, detectors, sample))
    attributions = []
    if detectors:
        training_mae = estimate_training_mae(sample)
        attributions = attribute_error(coincident_drifts + drifts, sample, training_mae)
    segments = find_segments(sample, aggregates.row_counts.scored, spec)
    row_findings = list(_list_row_findings(attributions, change_point, segments, sample))
    causes = [
        cause
        for check in failed_checks
        for cause in _find_sample_causes(check, context, sample, row_findings, detectors)
    ]
    return Diagnosis(
        causes=_rank_causes([*general_causes, *causes]),
        features=_rank_changes([drift for drift in drifts if not drift.is_target]),
        target=_rank_changes(drifts[-1:])[0] if drifts else None,
        step=_build_error_step(change_point, coincident_drifts),
        segments=[segment.report_entry for segment in segments],
        sampled_rows=int(sample.is_test.sum()),
        skipped=list(_describe_skipped_analyses(sample, spec, has_drifts=bool(detectors))),
    )


def _find_aggregate_causes(
    check: FailedCheck, context: CheckContext, change_point: ChangePoint | None
) -> Iterator[Cause | None]:
    """Yield the causes of `check` that can be found without a sample."""
    errors = context.aggregates.errors
    assert errors
    yield from _find_output_causes(check, context)
    if check.slice_rule is None:
        yield detect_persistent_bias(ErrorDistribution.from_aggregates(errors), check, context)
    if change_point and is_change_point_a_cause(change_point, check, errors):
        yield change_point.cause


def _find_output_causes(check: FailedCheck, context: CheckContext) -> Iterator[Cause | None]:
    """Yield the causes of `check` that concern the quantiles or the steps of the forecasts."""
    assert context.aggregates.errors
    if isinstance(check.metric, Coverage) and check.slice_rule is None:
        yield explain_coverage(context)
    if check.point_metric and (check.slice_rule is None or "horizon" in check.slice_rule.by):
        yield detect_horizon_jump(context.aggregates.errors, context.spec)


def _find_sample_causes(
    check: FailedCheck,
    context: CheckContext,
    sample: DiagnosisSample,
    row_findings: Sequence[Attribution],
    detectors: Sequence[DriftDetector],
) -> Iterator[Cause | None]:
    """Yield the causes of `check`, including those of `row_findings` that concern it."""
    assert context.aggregates.errors
    yield from _find_output_causes(check, context)
    failed_mask = check.compute_row_mask(sample)
    if isinstance(check.metric, Extreme) and failed_mask is not None:
        yield from explain_prediction_limit(check, sample, failed_mask, detectors)
    if check.point_metric is None:
        return
    mistake = detect_constant_forecast(sample, context.spec.policy)
    mistake = mistake or detect_scale_mismatch(sample, check.point_metric)
    yield mistake
    if failed_mask is None:
        return
    if not mistake:
        if check.slice_rule:
            errors = ErrorDistribution.from_sample(sample, failed_mask)
        else:
            errors = ErrorDistribution.from_aggregates(context.aggregates.errors)
        yield detect_persistent_bias(errors, check, context)
    relevance_test = RelevanceTest(check, sample, failed_mask)
    for finding in row_findings:
        is_symptom = mistake is not None and finding.cause.kind == "segment"
        if not is_symptom and relevance_test.is_cause(finding):
            yield finding.cause


def _list_row_findings(
    attributions: Sequence[Attribution],
    change_point: ChangePoint | None,
    segments: Sequence[WeakSegment],
    sample: DiagnosisSample,
) -> Iterator[Attribution]:
    """Yield `attributions`, and the change point and the segments that they do not explain."""
    yield from attributions
    if change_point and not _is_change_point_explained(change_point, attributions):
        mask = sample.is_test & change_point.get_mask(sample.rows.time)
        yield Attribution(change_point.cause, mask)
    for segment in segments:
        if not _is_segment_explained(segment, attributions):
            yield Attribution(segment.cause, segment.mask)


def _is_change_point_explained(
    change_point: ChangePoint, attributions: Sequence[Attribution]
) -> bool:
    return any(
        attribution.cause.share > change_point.error_fraction / 2 for attribution in attributions
    )


def _is_segment_explained(segment: WeakSegment, attributions: Sequence[Attribution]) -> bool:
    return any(
        attribution.mask[segment.mask].mean() > 0.5
        and attribution.cause.share > segment.cause.share / 2
        for attribution in attributions
    )


def _rank_causes(causes: Sequence[Cause | None]) -> list[Cause]:
    """Return the `causes` that reach `MIN_ERROR_FRACTION`, by descending weighted fraction.

    Several checks may give the same cause, or the same correction, of which the first is kept.
    """
    distinct_causes: dict[str, Cause] = {}
    for cause in causes:
        if cause and cause.share >= MIN_ERROR_FRACTION:
            is_correction = cause.kind in ("scale", "spread", "bias")
            distinct_causes.setdefault(cause.kind if is_correction else cause.sentence, cause)
    return sorted(
        distinct_causes.values(), key=lambda cause: -cause.share * _RANKING_WEIGHTS[cause.kind]
    )


def _build_error_step(
    change_point: ChangePoint | None, coincident_drifts: Sequence[Drift]
) -> ErrorStep | None:
    if change_point is None:
        return None
    changes = [drift.change for drift in coincident_drifts]
    changes.sort(key=lambda change: -change.effect)
    return change_point.report_entry.model_copy(
        update={"also_changed": changes[:_MAX_COINCIDENT_CHANGES]}
    )


def _rank_changes(drifts: Sequence[Drift]) -> list[FeatureChange]:
    """Return the changes by descending effect, with histograms for the first few.

    A key is included only if it changed.
    """
    ranked = [
        drift for drift in drifts if drift.change.kind or drift.detector.variable.role != "key"
    ]
    ranked.sort(key=lambda drift: (drift.change.kind is None, -drift.change.effect))
    with_histograms = [
        drift.change.model_copy(update={"bins": drift.detector.compute_histogram()})
        for drift in ranked[:_MAX_HISTOGRAMS]
        if drift.change.kind
    ]
    return with_histograms + [drift.change for drift in ranked[len(with_histograms) :]]


def _describe_skipped_analyses(
    sample: DiagnosisSample, spec: EvaluationSpec, *, has_drifts: bool
) -> Iterator[str]:
    if spec.policy.weight_column:
        yield "Drift and segments are found with equal weights."
    if sample.unsupported_features:
        names = format_list(sample.unsupported_features, max_items=5)
        yield f"Lists and times are not examined: {names}."
    if not has_drifts:
        yield "There are too few training rows to detect drift."
    if len(sample.variables) > MAX_PAIRED_VARIABLES:
        yield (
            f"Of {len(sample.variables):,} features and keys, each was searched for a segment "
            f"individually, and only the {MAX_PAIRED_VARIABLES} highest-scoring in pairs."
        )
