"""The diagnosis as plain text, for the terminal, Markdown and HTML renderers."""

from mlgate.core.formatting import format_number, format_percent
from mlgate.core.schemas.diagnosis import Diagnosis, ErrorStep, FeatureChange
from mlgate.core.schemas.report import ReportData
from mlgate.report.render.table import Table

_MAX_LIKELY_CAUSES = 3
_MAX_OTHER_FINDINGS = 10
_MAX_CHANGES = 10


def select_likely_causes(report: ReportData) -> list[str]:
    """Return the sentences of the strongest causes, if the verdict is a failure."""
    if report.verdict not in ("failed", "degraded") or not report.diagnosis:
        return []
    return [cause.sentence for cause in report.diagnosis.causes[:_MAX_LIKELY_CAUSES]]


def select_other_findings(report: ReportData) -> list[str]:
    """Return the sentences of the causes that `select_likely_causes` omits."""
    likely_causes = select_likely_causes(report)
    causes = report.diagnosis.causes if report.diagnosis else []
    sentences = [cause.sentence for cause in causes if cause.sentence not in likely_causes]
    return sentences[:_MAX_OTHER_FINDINGS]


def select_changes(diagnosis: Diagnosis) -> list[FeatureChange]:
    """Return the changes that are large enough to report, the target's first."""
    changes = (diagnosis.target, *diagnosis.features)
    return [change for change in changes if change and change.kind][:_MAX_CHANGES]


def build_change_table(diagnosis: Diagnosis) -> Table:
    """Return a row of drift statistics for each of `select_changes`."""
    rows = [
        [
            change.name,
            f"{change.effect:.2f}",
            format_percent(change.nulls, 2),
            format_percent(change.unseen, 2),
            format_percent(change.outside, 2),
            format_number(change.shift, 2),
            format_number(change.affected_mae, 3),
            format_number(change.other_mae, 3),
        ]
        for change in select_changes(diagnosis)
    ]
    header = ["", "Effect", "Null", "Unseen", "Out of range", "Shift", "Affected MAE", "Other MAE"]
    return Table(header, rows)


def describe_error_step(step: ErrorStep) -> list[str]:
    """Return a sentence on `step`, followed by one for each change that coincides with it."""
    mae = format_number(step.mae, 3)
    other_mae = format_number(step.other_mae, 3)
    return [
        f"MAE is {mae} from {step.span}, and {other_mae} at other times.",
        *(f"In those rows, {change.name} {change.meaning}." for change in step.also_changed),
    ]
