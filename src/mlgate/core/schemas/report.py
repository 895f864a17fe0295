"""The top-level fields of a report. `mlgate.Report` adds loading and display."""

from typing import Literal

from mlgate.core.errors import GateFailed
from mlgate.core.roles import get_role_name
from mlgate.core.schemas.changes import ChampionChanges
from mlgate.core.schemas.checks import (
    ChampionResult,
    CheckResult,
    GuardResult,
    Health,
    ModelName,
    RowCounts,
    SliceResult,
    Verdict,
)
from mlgate.core.schemas.diagnosis import Diagnosis
from mlgate.core.schemas.monitoring import Monitoring
from mlgate.core.schemas.run_details import Holdout, Provenance, RegistryOutcome
from mlgate.core.schemas.scores import (
    Comparison,
    GroupScore,
    LevelScore,
    MetricLabel,
    Metrics,
    Prices,
    Quantiles,
    ReportModel,
    Residuals,
    Scale,
    SeriesScore,
    Trace,
)


class ReportData(ReportModel):
    """A verdict with its checks and scores. Scores are absent if the predictions were invalid."""

    schema_version: Literal[1] = 1
    generator: Literal["mlgate"] = "mlgate"
    verdict: Verdict | Health
    """`score` returns `not_judged` if no limit is set. Only `monitor` returns a `Health`."""
    model: ModelName
    refit_of: int | None = None
    """For a refit, the version that was evaluated on the holdout. The scores are that version's."""
    refit_of_model: str | None = None
    """The registered model of `refit_of`, if that is another one."""
    rows: RowCounts
    metrics: Metrics
    undefined: dict[str, str]
    """For each metric that is None, the reason."""
    metric_labels: dict[str, MetricLabel] = {}
    checks: list[CheckResult]
    guards: list[GuardResult] = []
    notes: list[str] = []
    holdout: Holdout
    scale: Scale | None = None
    prices: Prices | None = None
    baselines: list[Comparison] = []
    """Sorted with the best first."""
    champion: ChampionResult | None = None
    champion_changes: ChampionChanges | None = None
    """How the version that gets the verdict differs from the champion, if that is another one."""
    refit: Comparison | None = None
    """The refit's scores on the test rows. They are in-sample, not an estimate of its error."""
    ranking: list[Comparison] = []
    """The prediction columns passed to `score`, if there are several, with the best first."""
    quantiles: Quantiles | None = None
    by_horizon: list[GroupScore] = []
    """Sorted by horizon."""
    by_cutoff: list[GroupScore] = []
    """Sorted by cutoff. Only the last 1,000 cutoffs are included."""
    slices: list[SliceResult] = []
    aggregates: list[LevelScore] = []
    """The levels of `evaluation.aggregates`, and the total of a panel."""
    worst_series: list[SeriesScore] = []
    lost_to_champion: list[SeriesScore] = []
    residuals: Residuals | None = None
    diagnosis: Diagnosis | None = None
    monitoring: Monitoring | None = None
    registry: RegistryOutcome | None = None
    provenance: Provenance
    timeline: Trace | None = None
    traces: list[Trace] = []

    @property
    def passed(self) -> bool:
        """Whether the verdict is `passed` or, for a look at the champion, is not `degraded`."""
        return self.verdict in ("passed", "healthy", "pending")

    @property
    def baseline_ratio(self) -> float | None:
        """The model's error divided by the best baseline's, on the same rows."""
        change = self.baselines[0].change if self.baselines else None
        return None if change is None else 1 + change

    @property
    def champion_name(self) -> str:
        """The name for readers of the version that `champion` describes."""
        return self.get_role_name("champion")

    def get_role_name(self, role: str) -> str:
        """Return the name for readers of the model that has `role` in `guards`."""
        return get_role_name(role, is_monitoring=self.monitoring is not None)

    @property
    def has_scores(self) -> bool:
        """Whether the predictions could be scored."""
        return self.metrics.get("mae") is not None

    @property
    def failures(self) -> list[CheckResult]:
        """The checks that failed."""
        return [check for check in self.checks if check.status == "failed"]

    @property
    def subject(self) -> str:
        """The model's name and version, formatted for messages."""
        if self.model.version is None:
            return self.model.name
        if self.monitoring:
            return f"{self.model.name} version {self.model.version}, the champion"
        source_model = f"{self.refit_of_model} " if self.refit_of_model else ""
        refit_suffix = (
            f", a refit of {source_model}version {self.refit_of}" if self.refit_of else ""
        )
        return f"{self.model.name} version {self.model.version}{refit_suffix}"

    def raise_if_failed(self) -> None:
        """Raise `GateFailed` with the messages of the failed checks, if there are any."""
        if self.failures:
            reasons = " ".join(check.message for check in self.failures)
            outcome = "is degraded" if self.monitoring else "failed"
            raise GateFailed(f"{self.subject} {outcome}. {reasons}")

    def to_json(self) -> str:
        """Return the contents of `report.json`."""
        return self.model_dump_json(indent=2)
