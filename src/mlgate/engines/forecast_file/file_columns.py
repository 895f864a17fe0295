"""The role of each column in a forecast file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from mlgate.aggregation.policy_columns import find_policy_columns
from mlgate.config.output_columns import OutputColumns
from mlgate.config.policy import Policy
from mlgate.core.errors import GateError, format_list
from mlgate.io.columns import find_column, normalize_column_name

_MEDIAN_SUFFIX = re.compile(r"[-_](median|[pq]-?50|[pq]?-?0\.50*)$", re.I)


@dataclass(frozen=True)
class FileColumns:
    """The column names that the user passed, or that `resolve_defaults` filled in."""

    actual: str
    predictions: Sequence[str]
    """The first is the candidate. The others are only ranked."""
    time: str | None
    series: Sequence[str]
    cutoff: str | None
    """None selects a column named `cutoff` if there is one. An empty string selects no column."""
    output_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each prediction column that has them, the columns of its quantiles or steps."""
    model: str | None = None
    """In a long file, the column that names each row's model."""
    quantile: str | None = None
    """In a long file, the column of each row's quantile level."""
    revision: str | None = None
    """In a long file, the column of each row's revision."""
    candidate_model: str | None = None
    """The value of the `model` column that limits apply to. The default is the first."""

    def __post_init__(self) -> None:
        names = [self.actual, *self.predictions, *self.series]
        optional_names = (self.time, self.cutoff, self.model, self.quantile, self.revision)
        names += [name for name in optional_names if name is not None]
        if not all(isinstance(name, str) for name in names):
            raise GateError("Give the names of columns, not their values.")
        if self.candidate_model and not self.model:
            raise GateError("--model selects a value of --model-column. Name that column too.")

    @property
    def is_long(self) -> bool:
        """Whether the file has a row for each model, quantile level or revision."""
        return bool(self.model or self.quantile or self.revision)

    @property
    def forecast_names(self) -> list[str]:
        """The distinct names of all prediction, quantile and step columns."""
        return list(dict.fromkeys(chain(self.predictions, *self.output_columns.values())))

    def resolve_defaults(self, column_names: Sequence[str], outputs: OutputColumns) -> FileColumns:
        """Return a copy with the columns that `outputs` names, and a backtest's default columns.

        `column_names` lists the columns of the file.
        """
        normalized_names = set(map(normalize_column_name, column_names))
        if self.quantile:  # The levels are in rows, so the columns that `outputs` names are unused.
            outputs = OutputColumns.model_construct()

        def resolve_position(name: str) -> str:
            is_position = (
                name.isdecimal() and name not in column_names and int(name) < len(column_names)
            )
            return column_names[int(name)] if is_position else name

        predictions = list(self.predictions)
        if not predictions and outputs.point_column:
            predictions = [resolve_position(outputs.point_column)]
        if not predictions:
            raise GateError(
                "Name the column of forecasts, with --prediction or evaluation.outputs."
            )
        if self.model and len(predictions) > 1:
            raise GateError(
                f"With --model-column, the values of {self.model} are ranked. Name only one "
                "prediction column."
            )
        configured_outputs = [
            resolve_position(name) for name in outputs.steps or (outputs.quantiles or {}).values()
        ]
        if outputs.steps:
            _require_single_prediction(predictions, configured_outputs[0])
        output_columns = self._find_output_columns(predictions, configured_outputs, column_names)

        cutoff = self.cutoff or None
        key_names = set(
            map(normalize_column_name, [self.time or "", self.revision or "", *self.series])
        )
        if self.cutoff is None and "cutoff" in normalized_names - key_names:
            cutoff = "cutoff"
        resolved = replace(
            self, predictions=predictions, output_columns=output_columns, cutoff=cutoff
        )
        if cutoff:
            return resolved._resolve_backtest_defaults(normalized_names, outputs)
        if self.is_long and self.time is None:
            raise GateError(
                "The rows of different models, quantiles or revisions are matched by time. Name "
                "the time column with --time."
            )
        return resolved

    def locate_columns(
        self, column_names: Sequence[str], table_name: str, policy: Policy
    ) -> dict[str, str]:
        """Map the name of each required column to the matching entry of `column_names`."""
        role_columns = self.locate_role_columns(column_names, table_name)
        policy_settings = find_policy_columns(
            policy, column_names, ["cutoff"] if self.cutoff else []
        )
        policy_columns = {
            name: find_column(column_names, name, table_name, setting)
            for name, setting in policy_settings.items()
        }
        return policy_columns | role_columns

    def locate_role_columns(self, column_names: Sequence[str], table_name: str) -> dict[str, str]:
        """Do the same as `locate_columns`, without the columns that only the policy names."""
        roles = [(self.actual, "actual")]
        roles += [(name, "prediction") for name in self.forecast_names]
        roles += [(name, "series") for name in self.series]
        optional_names = {
            "time": self.time,
            "cutoff": self.cutoff,
            "model": self.model,
            "quantile": self.quantile,
            "revision": self.revision,
        }
        roles += [(name, role) for role, name in optional_names.items() if name]
        role_columns = {
            name: find_column(column_names, name, table_name, f"the {role} column")
            for name, role in roles
        }
        if len(set(role_columns.values())) < len(roles):
            role_names = format_list(dict.fromkeys(role for _, role in roles))
            raise GateError(f"Name a different column for each of {role_names}.")
        return role_columns

    def _find_output_columns(
        self, predictions: list[str], configured_outputs: list[str], column_names: Sequence[str]
    ) -> dict[str, list[str]]:
        """Derive each prediction's quantile or step columns from `configured_outputs`.

        This follows Nixtla's naming: if ETS has ETS-lo-80, then Naive has Naive-lo-80, and
        NBEATS-median has NBEATS-lo-80.
        """
        if not configured_outputs:
            return {}
        key_names = {self.actual, self.time, self.cutoff, *self.series}
        model_names = (_get_model_name(name) for name in column_names if name not in key_names)
        prefixes = (
            name
            for name in model_names
            if [name] != configured_outputs
            and all(
                f"{output}-".startswith((f"{name}-", f"{name}_")) for output in configured_outputs
            )
        )
        candidate = predictions[0]
        prefix = max(prefixes, key=len, default=candidate)
        normalized_names = set(map(normalize_column_name, column_names))

        def derive_name(output: str, prediction: str) -> str:
            name = output.replace(prefix, _get_model_name(prediction), 1)
            if _get_model_name(output) != prefix:
                return name
            is_median_column = output != prefix and normalize_column_name(name) in normalized_names
            return name if is_median_column else prediction

        # Outputs that are named after another prediction column are never the candidate's.
        has_point_column = prefix in set(column_names) - {*key_names, *configured_outputs}
        output_columns = {}
        for prediction in predictions:
            derived_names = [derive_name(name, prediction) for name in configured_outputs]
            are_distinct = set(derived_names).isdisjoint(configured_outputs)
            are_present = normalized_names.issuperset(map(normalize_column_name, derived_names))
            if prefix in (prediction, _get_model_name(prediction)):
                output_columns[prediction] = configured_outputs
            elif are_distinct and are_present:
                output_columns[prediction] = derived_names
            elif prediction == candidate:
                output_columns[prediction] = (
                    derived_names if has_point_column else configured_outputs
                )
        return output_columns

    def _resolve_backtest_defaults(
        self, normalized_names: set[str], outputs: OutputColumns
    ) -> FileColumns:
        """Return a copy whose `time` defaults to `ds`, and `series` to any `unique_id` column."""
        if outputs.steps:
            raise GateError(
                "evaluation.outputs.steps cannot be used with a cutoff, which already determines "
                "each row's horizon. Remove one of them."
            )
        if self.time is None and "ds" not in normalized_names:
            raise GateError(
                f"The column {self.cutoff} needs a time column. Name that with "
                "--time or, if it holds no cutoffs, pass --cutoff ''."
            )
        series = self.series or (["unique_id"] if "unique_id" in normalized_names else [])
        return replace(self, time=self.time or "ds", series=series)


def _get_model_name(column_name: str) -> str:
    """Return `column_name` without a suffix that marks a median, such as `-median` or `_p50`."""
    return _MEDIAN_SUFFIX.sub("", column_name)


def _require_single_prediction(predictions: list[str], first_step_column: str) -> None:
    """Raise `GateError` unless `first_step_column` is the only one of `predictions`."""
    if list(map(normalize_column_name, predictions)) != [normalize_column_name(first_step_column)]:
        raise GateError(
            "evaluation.outputs.steps has one model's forecasts, from the column "
            f"{first_step_column} on. Name no other prediction column."
        )
