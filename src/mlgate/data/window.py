"""`EvaluationWindow`, which specifies the test period of the label table."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from mlgate.config.durations import TimeSpan
from mlgate.config.settings import TrainingSettings
from mlgate.data.train_end import TrainEnd


@dataclass(frozen=True, kw_only=True)
class Deployment:
    """What restricts the rows that a deployed version is monitored on."""

    holdout_end: datetime | None
    """Only rows after this and after `EvaluationWindow.train_end` count. One of the two is set."""
    holdout_start: datetime | None = None
    duration: TimeSpan | None = None
    """The length of the latest window. The default is that of the holdout."""
    evidence_end: datetime | None = None
    """The last label that a rollback was based on. Only later rows can support another."""


@dataclass(frozen=True, kw_only=True)
class EvaluationWindow:
    """The specification of the test rows, before the labels are read. Earlier rows are history.

    One of `test_start`, `test_duration`, `test_fraction` and `split_column` is set. For a file of
    forecasts none is, because its test rows are those that have a forecast.
    """

    test_start: datetime | None = None
    test_duration: TimeSpan | None = None
    """The length of the test period, counted back from the last row."""
    test_fraction: float | None = None
    """The fraction of the rows to test on, taken from the latest."""
    split_column: str | None = None
    """The label column that marks each row as `train` or `test`."""
    test_end: datetime | None = None
    """The end of the test period. Later rows are ignored."""
    fold_count: int | None = None
    """In a backtest, the number of equal folds, each forecast by a separately trained model."""
    train_end: TrainEnd | None = None
    """The candidate's tag. If it is slightly inside the test period, the period starts after it."""
    deployment: Deployment | None = None
    """If it is set, the test rows are the latest window of a deployed version's labels."""

    @classmethod
    def from_settings(cls, training: TrainingSettings, fold_count: int | None = None) -> Self:
        """Return the window that the `training` section describes."""
        return cls(
            test_start=training.test_start,
            test_duration=training.test_duration,
            test_fraction=training.test_size if isinstance(training.test_size, float) else None,
            split_column=training.split_column,
            test_end=training.test_end,
            fold_count=fold_count,
        )
