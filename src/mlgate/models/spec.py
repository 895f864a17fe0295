"""The models of an evaluation, as data that can be sent to a Spark executor."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from mlgate.core.errors import GateError
from mlgate.core.roles import Role
from mlgate.data.calendar import HOUR
from mlgate.data.time_split import TimeSplit
from mlgate.data.train_end import TrainEnd, format_tagging_call
from mlgate.features.selection import REQUEST_TIME, FeatureSelection
from mlgate.io.time_zones import TimeZone

_MAX_UTC_OFFSET = 14 * HOUR


@dataclass(frozen=True)
class ModelSpec:
    """A model to score: its files, its inputs and what is known of its training period."""

    name: str
    number: int
    """The version number, or 0 for a model that a backtest fitted."""
    path: str
    """The local directory of its files."""
    selection: FeatureSelection
    inputs: Mapping[str, str]
    """The column of Feast's result for each of the model's inputs."""
    train_end: TrainEnd | None = None
    registered_at: int | None = None
    """The version's creation time, in nanoseconds since the Unix epoch."""
    omitted_inputs_note: str = ""
    """A sentence on the inputs that were omitted, to append to the message if the model raises."""
    clock: TimeZone | None = None
    """The zone whose wall-clock time it takes as its time input, or None for UTC."""
    is_in_other_model: bool = False
    """Whether `name` is not the configured model, as for the source of a copied refit."""
    records_series: bool = False
    """Whether it holds the one series that it was fitted on, whose end `train_end` covers."""

    @property
    def is_registered(self) -> bool:
        """Whether it is a registered version, and not a model that a backtest fitted."""
        return self.number > 0

    @property
    def version_name(self) -> str:
        """The version's name within a message: `version 3`, or `dev version 3` in another model."""
        prefix = f"{self.name} " if self.is_in_other_model else ""
        return f"{prefix}version {self.number}"

    @property
    def display_name(self) -> str:
        """The model's name at the start of a message, such as `Version 3`."""
        if self.is_in_other_model:
            return self.version_name
        return f"Version {self.number}" if self.is_registered else self.name

    def depends_on_column(self, column: str) -> bool:
        """Return whether the result's `column` is an input, or an on-demand input may read it."""
        return self.selection.is_on_demand or column in self.inputs.values()

    def get_columns(self, feature_names: Iterable[str]) -> set[str]:
        """Return the result columns of the `feature_names` that are in the model's selection."""
        return set(filter(None, map(self.selection.find_column, feature_names)))

    def was_registered_before(self, time: int, split: TimeSplit) -> bool:
        """Return whether the registry's clock shows that the model is older than `time`."""
        if split.is_interleaved:  # Its times do not say when a row became known.
            return False
        return self.registered_at is not None and self._get_registration_bound(split) < time

    def require_supported_series(self, split: TimeSplit) -> None:
        """Raise if the model forecasts one series, and `split` has more test rows than steps.

        The model itself sees only a batch, which may have a single series.
        """
        if self.records_series and split.calendar.step and not split.has_one_row_per_step:
            raise GateError(
                f"{self.display_name} forecasts one series, and the labels have several rows for "
                "each time. Log a result for each series inside a pyfunc that takes the keys and "
                "the time."
            )

    def select_inputs(self, features: pa.Table) -> pa.Table:
        """Return the model's input table from `features`, which is Feast's result."""
        columns = {column: features[column] for column in self.inputs.values()}
        if self.clock:
            times = columns[REQUEST_TIME].cast(pa.timestamp("ns", "UTC"))
            local_times = self.clock.to_local_time(times.cast(pa.int64()).to_numpy())
            columns[REQUEST_TIME] = pa.array(local_times.asi8, times.type)
        return pa.table({name: columns[column] for name, column in self.inputs.items()})

    def get_training_cutoff(self, split: TimeSplit) -> int | None:
        """Return the latest time that the model can have been trained on, or None if unknown.

        It is the `train_end` tag or else, if that is before `split` ends, the registration time.
        """
        if self.train_end and not split.is_interleaved:
            return self.train_end.resolve_instants(split.candidate_zones)[-1]
        is_older = self.was_registered_before(split.end, split)
        return self._get_registration_bound(split) if is_older else None

    def _get_registration_bound(self, split: TimeSplit) -> int:
        """Return the registration time. Labels with no zone may be in one that is ahead of UTC."""
        assert self.registered_at is not None
        return self.registered_at + (0 if split.label_zone else _MAX_UTC_OFFSET)

    def format_tagging_call(self) -> str:
        """Return the Python call that sets `train_end`, with a placeholder for its value."""
        return format_tagging_call(self.name, self.number)


@dataclass(frozen=True)
class Champion:
    """The version that has the champion alias, before scoring produces a `ChampionResult`."""

    number: int | None = None
    """The version number, or None if no version has the alias."""
    is_under_test: bool = False
    model_spec: ModelSpec | None = None
    """The model to score. For a refit that was trained on the test rows, it is its source."""
    problem: str | None = None
    """Why it has no `model_spec`, and so cannot be scored."""
    waiver: str | None = None


@dataclass(frozen=True)
class Refit:
    """The version under test, when it is the candidate retrained on all the data."""

    number: int
    model_spec: ModelSpec | None
    difference: str | None = None
    """How its inputs differ from the candidate's. It then has no `model_spec`, and is not run."""


@dataclass(frozen=True)
class ModelSet:
    """The models of one evaluation. An evaluation of a forecast file has none."""

    candidate: ModelSpec | None = None
    champion: Champion | None = None
    refit: Refit | None = None

    @property
    def specs(self) -> dict[Role, ModelSpec]:
        """The models to score, the candidate first."""
        model_specs = {
            Role.CANDIDATE: self.candidate,
            Role.CHAMPION: self.champion.model_spec if self.champion else None,
            Role.REFIT: self.refit.model_spec if self.refit else None,
        }
        return {role: model_spec for role, model_spec in model_specs.items() if model_spec}

    def with_spec(self, role: Role, model_spec: ModelSpec) -> ModelSet:
        """Return a copy in which the model in `role` has `model_spec`."""
        if role is Role.CHAMPION and self.champion:
            return replace(self, champion=replace(self.champion, model_spec=model_spec))
        if role is Role.REFIT and self.refit:
            return replace(self, refit=replace(self.refit, model_spec=model_spec))
        return replace(self, candidate=model_spec)
