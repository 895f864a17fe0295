"""The report fields that explain a model's errors. They are advisory and never affect a verdict."""

from typing import Literal

from mlgate.core.formatting import format_short_time
from mlgate.core.schemas.scores import ReportModel

ChangeKind = Literal["nulls", "unseen", "outside", "shift"]
CauseKind = Literal[
    "leak",
    "feature",
    "target",
    "scale",
    "constant",
    "bias",
    "segment",
    "step",
    "spread",
    "range",
    "coverage",
]


class Bin(ReportModel):
    """A histogram bin, with the fractions of the training rows and of the test rows in it."""

    name: str
    training: float
    test: float


class FeatureChange(ReportModel):
    """The change in a feature, a key or the target from the training rows to the test rows."""

    name: str
    effect: float
    """The largest change, from 0 to 1, in excess of the variation within the training rows."""
    kind: ChangeKind | None
    """The type of that change, or None if it is too small to report."""
    meaning: str | None
    training_nulls: float
    nulls: float
    """The fraction of test rows that are null."""
    unseen: float
    """The fraction of test rows whose category is absent from the training rows."""
    outside: float
    """The fraction of test rows that are outside the training range."""
    shift: float
    """Wasserstein distance in mean absolute deviations. For categories, half the L1 distance."""
    affected_mae: float | None = None
    other_mae: float | None = None
    bins: list[Bin] = []
    """The histogram, which only the features with the largest changes have."""


class ErrorStep(ReportModel):
    """A time range in which the error is higher than in the rest of the test period."""

    start: str
    until: str | None
    """The last time with the higher error, or None if it lasts to the end of the test period."""
    mae: float
    other_mae: float
    also_changed: list[FeatureChange] = []
    """The features that differ from training in this range, and much less outside it."""

    @property
    def span(self) -> str:
        """The time range, formatted to follow the word `from`."""
        end = f"to {format_short_time(self.until)}" if self.until else "on"
        return f"{format_short_time(self.start)} {end}"


class Segment(ReportModel):
    """A subset of the test rows, defined by conditions on features, that has excess error."""

    features: list[str]
    conditions: list[str]
    rows: int
    """The row count. It is an estimate if the sample does not contain every test row."""
    mae: float
    expected_mae: float
    """The champion's MAE or, with no champion, the MAE of other forecasts of the same magnitude."""
    against: Literal["champion", "size"]
    excess_share: float
    """Its error in excess of `expected_mae`, as a fraction of the total excess over all rows."""
    rule: str
    """An entry for `evaluation.slices`, in YAML."""


class Cause(ReportModel):
    """A probable cause of the model's errors."""

    kind: CauseKind
    features: list[str] = []
    sentence: str
    share: float
    """The approximate fraction of the error that it explains, or 1 if that does not apply."""


class Diagnosis(ReportModel):
    """The probable causes of the model's errors, and the analyses that support them."""

    causes: list[Cause] = []
    """Sorted with the strongest first."""
    features: list[FeatureChange] = []
    """Sorted with the largest change first."""
    target: FeatureChange | None = None
    step: ErrorStep | None = None
    segments: list[Segment] = []
    """Sorted with the worst first."""
    sampled_rows: int = 0
    """The number of test rows in the sample."""
    skipped: list[str] = []
