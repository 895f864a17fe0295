"""The forecasters that an evaluation compares."""

from dataclasses import dataclass
from enum import Enum


class Role(Enum):
    """The role of a model in an evaluation."""

    CANDIDATE = "candidate"
    """The model that is scored on the holdout. For a refit, this is its source version.

    The registry alias `candidate` is a different thing: a version gets that only after it passes.
    """
    CHAMPION = "champion"
    REFIT = "refit"
    """The candidate's training procedure, run again on all the data."""


def get_role_name(role: str, *, is_monitoring: bool) -> str:
    """Return the name for readers of the `Role` with the value `role`.

    `mlgate monitor` scores the champion as the candidate, and its predecessor as the champion.
    """
    monitoring_names = {"candidate": "champion", "champion": "previous champion"}
    return monitoring_names[role] if is_monitoring else role


@dataclass(frozen=True)
class Baseline:
    """A simple forecasting method, such as seasonal naive, that serves as a reference."""

    name: str


@dataclass(frozen=True)
class ForecastColumn:
    """An additional column of forecasts in a file, which is ranked but not checked."""

    name: str


Forecaster = Role | Baseline | ForecastColumn
