"""The report fields that describe the checks and the rows that they cover."""

from typing import Literal

from mlgate.core.schemas.scores import Comparison, ReportModel

Verdict = Literal["passed", "failed", "not_judged"]
Health = Literal["healthy", "degraded", "pending"]
CheckStatus = Literal["passed", "failed", "not_applicable"]
GuardStatus = Literal["tested", "finding", "claimed", "unknown"]
"""`tested`: the guard found nothing. `finding`: it found something that cannot explain the verdict.
`claimed`: the trainer or the policy states it, without proof. `unknown`: it could not be tested."""


class CheckResult(ReportModel):
    """The outcome of one check."""

    id: str
    status: CheckStatus
    value: float | None = None
    limit: float | None = None
    message: str
    detail: str = ""
    """A short note on anything that `value` and `limit` do not show."""
    at_least: bool = False
    """Whether `limit` is a minimum."""
    percent: bool = False
    """Whether `value` and `limit` are displayed as percentages."""

    @property
    def rule_id(self) -> str:
        """`id` without the suffix that names its slices."""
        return self.id.partition("[")[0]


class GuardResult(ReportModel):
    """What is known about one condition of a fair test, for one model."""

    id: str
    role: Literal["candidate", "champion", "refit"] = "candidate"
    status: GuardStatus
    message: str


class SliceScore(ReportModel):
    """The value and status of one slice in a check."""

    name: str
    rows: int
    mean_actual: float | None
    """None if the slice has only unlabelled rows, which a limit on predictions also covers."""
    value: float | None
    status: CheckStatus
    value_rows: int | None = None
    """The rows behind `value`. A baseline or the champion may cover fewer than `rows`."""
    champion_rows: int | None = None
    """The rows that the champion was scored on, or None if it was not compared."""
    champion_value: float | None = None
    """The champion's `SliceResult.champion_measure` on `champion_rows`."""
    model_value: float | None = None
    """The model's `SliceResult.champion_measure` on the same rows."""


class SliceResult(ReportModel):
    """The per-slice results of one check."""

    check: str
    by: str
    measure: str
    percent: bool
    judged: int
    failed: int
    not_judged: dict[str, int]
    """The number of slices that were not checked, by reason."""
    worst: list[SliceScore]
    worst_not_judged: list[SliceScore] = []
    """The worst of the exempt slices, so that their errors remain visible."""
    champion_measure: str | None = None
    """The label of the metric in `champion_value`, or None if the champion was not compared."""
    champion_percent: bool = False
    """Whether that metric is displayed as a percentage."""


class SequentialResult(ReportModel):
    """The sequential test of a deployed version against the previous champion."""

    metric: str
    periods: int
    """The number of complete periods that were compared."""
    since: str
    """The start of the latest periods that give the strongest evidence of a regression."""
    change: float | None
    """The measured change in `metric` from `since`, or None if it is infinite."""
    lower: float | None
    """The lower bound of `change`, which allows for one look after every period."""
    recent_change: float | None
    """The measured change in the last seven periods, or None if it is infinite."""


class ChampionResult(ReportModel):
    """The comparison with the champion, or the reason that there is none."""

    status: Literal["compared", "absent", "under_test", "unscorable"]
    version: int | None = None
    note: str | None = None
    waiver: str | None = None
    through: int | None = None
    """If the champion is a refit trained on the test rows, the version that was scored instead."""
    features: list[str] = []
    comparison: Comparison | None = None
    lower: float | None = None
    """The one-sided lower bound of the change at `confidence`."""
    upper: float | None = None
    """The one-sided upper bound of the change at `confidence`."""
    confidence: float | None = None
    sequential: SequentialResult | None = None
    """In `mlgate monitor`, this takes the place of the bounds."""


class ModelName(ReportModel):
    """The name of the evaluated model, and its version if it is registered."""

    name: str
    version: int | None = None


class RowCounts(ReportModel):
    """The row counts of an evaluation. `test` equals `scored` + `missing_label` + `excluded`."""

    test: int = 0
    scored: int = 0
    missing_label: int = 0
    pending_label: int = 0
    """Trailing rows whose labels are not yet due. They are not counted in `test`."""
    missing_features: int = 0
    excluded: int = 0
    repeated: int = 0
    """Scored rows with the same series and time as another row, and no distinguishing cutoff."""
    training: int = 0
    series: int = 0
    pairs: int = 0
    """Forecasts that were paired with a label. This exceeds `scored` only with several steps."""
    pairs_without_label: int = 0

    def __add__(self, other: RowCounts) -> RowCounts:
        return RowCounts(**{name: count + getattr(other, name) for name, count in self})
