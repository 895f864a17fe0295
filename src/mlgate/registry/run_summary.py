"""The part of a report that is stored in a tag of its run, so that a history needs no download."""

from contextlib import suppress

from pydantic import BaseModel, ValidationError

from mlgate.core.errors import GateError
from mlgate.core.schemas.report import ReportData
from mlgate.registry.entities import RecordedRun
from mlgate.registry.proxy import Registry


class RunSummary(BaseModel, frozen=True):
    """The test period of an evaluation or a look, and how it compared with its references."""

    start: str
    end: str
    baseline: str | None = None
    """The best baseline."""
    baseline_ratio: float | None = None
    champion_version: int | None = None
    champion_change: float | None = None
    failed_checks: list[str] = []

    @classmethod
    def from_report(cls, report: ReportData) -> RunSummary:
        """Return the summary of `report`."""
        comparison = report.champion.comparison if report.champion else None
        return cls(
            start=report.holdout.start,
            end=report.holdout.end,
            baseline=report.baselines[0].name if report.baselines else None,
            baseline_ratio=report.baseline_ratio,
            champion_version=report.champion.version if report.champion and comparison else None,
            champion_change=comparison.change if comparison else None,
            failed_checks=[check.id[:100] for check in report.failures[:10]],
        )


def read_run_summary(registry: Registry, run: RecordedRun) -> RunSummary | None:
    """Return the summary of `run`: from its tag or, for an earlier release, from its report.

    Return None if neither can be read.
    """
    with suppress(GateError, ValidationError):
        if run.summary:
            return RunSummary.model_validate_json(run.summary)
        report = ReportData.model_validate_json(registry.read_run_report(run.run_id))
        return RunSummary.from_report(report)
    return None
