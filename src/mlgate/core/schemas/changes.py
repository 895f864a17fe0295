"""The report fields that describe how a version differs from the champion."""

from typing import Literal

from mlgate.core.schemas.scores import ReportModel

ChangeSubject = Literal["features", "parameters", "train_end", "libraries"]
ParameterSource = Literal["mlflow", "estimator"]


class ValueChange(ReportModel):
    """One value of the champion and of the model. None means that the version does not have it."""

    name: str
    champion: str | None
    model: str | None


class ChampionChanges(ReportModel):
    """The differences from the champion. Texts are redacted, and long ones are truncated."""

    champion_version: int
    features_added: list[str] = []
    features_removed: list[str] = []
    parameters: list[ValueChange] = []
    parameter_source: ParameterSource | None = None
    """`mlflow`: the versions' runs and logged models. `estimator`: the models' `get_params`."""
    train_end: ValueChange | None = None
    """Both `train_end` tags, even if they are equal. They are the trainers' claims."""
    libraries: list[ValueChange] = []
    """Python, and the packages in the versions' saved requirements."""
    omitted: dict[str, int] = {}
    """For each list that was truncated, the number of entries that it omits, by field name."""
    unknown: dict[ChangeSubject, str] = {}
    """For each subject that could not be compared, the reason."""
