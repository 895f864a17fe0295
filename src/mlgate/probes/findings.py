"""What the probes return, as immutable data. `checks.decision` decides what follows from it."""

from dataclasses import dataclass
from enum import Enum

from mlgate.aggregation.feature_statistics import Gap
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import GuardResult


class Effect(Enum):
    """How a finding distorts the test of a model."""

    BETTER = "The model looks better than it is."
    WORSE = "The model looks worse than it is."
    NO_TEST = "The model's features did not arrive, so its scores mean nothing."
    DEFECT = "The model itself is at fault."


@dataclass(frozen=True)
class Finding:
    """Evidence that the test of the model in `role` was not fair."""

    guard_id: str
    role: Role
    effect: Effect
    evidence: str
    remedy: str
    """What to do. Following it must never turn a correct refusal into a pass."""
    features: tuple[str, ...] = ()
    """The names of the features at fault."""
    gaps: tuple[Gap, ...] = ()
    """If the model looks worse, these identify the affected rows."""
    row_fraction: float = 1
    """The fraction of the model's test rows that are affected."""
    is_confirmed: bool = True
    """It is false if a probe could not run, which clears nothing and proves nothing."""

    @property
    def message(self) -> str:
        """The evidence, followed by the remedy."""
        return f"{self.evidence} {self.remedy}"


type ProbeOutcome = Finding | GuardResult
"""A finding, or else a record of what was tested or could not be."""
