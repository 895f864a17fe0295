"""The `evaluation` section, which holds the requirements that a model version must meet."""

import re
from collections.abc import Callable
from functools import reduce
from operator import attrgetter, or_
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    PositiveInt,
    SerializationInfo,
    model_validator,
)

from mlgate.config.loss_code import compute_fingerprint, load_function
from mlgate.config.output_columns import OutputColumns
from mlgate.config.rule_groups import AggregateRule, GroupedRules, Rules, SliceRule, wrap_in_list
from mlgate.config.rules import (
    COMPARISON_RULE_IDS,
    DEFAULT_METRIC,
    RequiredAggregates,
)
from mlgate.config.section import (
    Fraction,
    Number,
    Section,
    UnitFraction,
    create_key_error,
    suggest_setting,
)
from mlgate.core.errors import GateError
from mlgate.metrics import BUILT_IN_METRICS
from mlgate.metrics.base import Metric
from mlgate.metrics.user_loss import UserLoss

_DEFAULT_MAX_MISSING_FRACTION = 0.05


def _validate_time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError(f"cannot be {name}. Use an IANA name such as Europe/London") from None
    return name


def _validate_loss(value: Any) -> Any:
    if not callable(value) and not re.fullmatch(r"\w+(\.\w+)*:\w+", str(value)):
        raise ValueError(f"cannot be {value}. Write it as module:function, such as costs:stockout")
    return value


def _serialize_loss(loss: Any, info: SerializationInfo) -> Any:
    """Return the name of a callable `loss` in a JSON dump, and otherwise `loss` itself."""
    if callable(loss) and info.mode_is_json():
        return getattr(loss, "__name__", "a function")
    return loss


Loss = Annotated[
    str | Callable[..., Any],
    PlainValidator(_validate_loss, json_schema_input_type=str),
    PlainSerializer(_serialize_loss),
]


class CostSettings(Section):
    """The cost of one unit of error."""

    over: Number = Field(ge=0, description="Per unit forecast too high.")
    under: Number = Field(ge=0, description="Per unit forecast too low.")
    currency: str = ""


class Policy(Rules):
    """The limits, and the settings that determine how scores are computed."""

    slices: Annotated[list[SliceRule], Field(max_length=100), BeforeValidator(wrap_in_list)] = []
    aggregates: Annotated[
        list[AggregateRule], Field(max_length=20), BeforeValidator(wrap_in_list)
    ] = []
    weight_column: Annotated[str, Field(min_length=1)] | None = Field(
        None, description="A label column with the weight of each row."
    )
    season: PositiveInt | None = Field(None, description="In steps. Default: by frequency.")
    horizon: PositiveInt | Literal["from_cutoff"] | None = Field(
        None, description="Steps ahead that the model forecasts. It limits the baselines' history."
    )
    timezone: Annotated[str, AfterValidator(_validate_time_zone)] | None = Field(
        None, description="For calendar slices and seasons. Default: the timestamps' own, or UTC."
    )
    quantile: Annotated[Fraction, Field(gt=0, lt=1)] | None = None
    cost: CostSettings | None = None
    outputs: OutputColumns = OutputColumns.model_construct()
    losses: dict[str, Loss] = Field({}, description="User-defined metrics, as module:function.")
    max_missing_labels: UnitFraction = 0.05
    max_missing_features: UnitFraction | dict[str, UnitFraction] | None = Field(
        None, description="A fraction of the test rows, or one for each named view. Unset: 5%."
    )
    missing_features: Literal["score", "exclude"] = "score"
    require_train_end: bool | None = Field(
        None, description="true: always. false: trust the trainer. Unset: in a champion rule."
    )
    known_in_advance: Annotated[list[str], BeforeValidator(wrap_in_list)] = Field(
        [], description="Features that may equal or determine the target."
    )
    refit_tolerance: UnitFraction = Field(
        0.1, description="How much worse a refit may be than its source."
    )

    @property
    def has_limits(self) -> bool:
        """Whether any rule is set, for the entire test set, for slices or for sums."""
        return any(rules.rule_schemas for rules in (self, *self.grouped_rules.values()))

    @property
    def grouped_rules(self) -> dict[str, GroupedRules]:
        """The entries of `slices` and of `aggregates`, by keys such as `slices[0]`."""
        return {
            f"{key}[{index}]": rules
            for key in ("slices", "aggregates")
            for index, rules in enumerate(self[key])
        }

    def omit_grouped_rules(self) -> Self:
        """Return a copy with no `slices` and no `aggregates`."""
        return self.model_copy(update={"slices": [], "aggregates": []})

    @property
    def all_required_aggregates(self) -> RequiredAggregates:
        """The union of the aggregates that the top-level rules and the `grouped_rules` require."""
        return reduce(
            or_,
            (rule.required_aggregates for rule in self.grouped_rules.values()),
            self.required_aggregates,
        )

    @property
    def has_prediction_limits(self) -> Literal[True] | None:
        """True if a rule limits predictions, else None. `Extreme.setting_key` refers to this."""
        metric_classes = (
            BUILT_IN_METRICS[name]
            for name in self.all_required_aggregates.metrics
            if name in BUILT_IN_METRICS
        )
        return any(not metric_class.is_score for metric_class in metric_classes) or None

    def load_metrics(self, root: Path) -> dict[str, Metric]:
        """Return every metric by name. User-defined losses are imported from `root`."""
        metrics = {name: self._create_built_in_metric(name) for name in BUILT_IN_METRICS}
        for name, loss in self.losses.items():
            metrics[name] = UserLoss(name, load_function(name, loss, root))
        return metrics

    def _create_built_in_metric(self, name: str) -> Metric:
        metric_class = BUILT_IN_METRICS[name]
        setting_key = metric_class.setting_key
        setting_value = attrgetter(setting_key)(self) if setting_key else None
        return metric_class(setting_value)

    def require_horizon(self) -> None:
        """Raise `GateError` for a baseline rule with no `horizon`, which sets baselines' cutoff."""
        if self.all_required_aggregates.baselines and self.horizon is None:
            raise GateError(
                "evaluation has a baseline rule and no horizon. Set horizon to the number of steps "
                "that the model forecasts ahead, or to from_cutoff."
            )

    def compute_loss_fingerprints(self, root: Path) -> dict[str, str]:
        """Return a hash of the code of each user-defined loss under `root`, by name."""
        return {name: compute_fingerprint(name, loss, root) for name, loss in self.losses.items()}

    def has_missing_limit(self, view: str) -> bool:
        """Return whether `max_missing_features` sets a limit for `view` explicitly."""
        limits = self.max_missing_features
        return view in limits if isinstance(limits, dict) else limits is not None

    @property
    def primary_metric(self) -> str:
        """The first metric in the rules that can compare two forecasts, or else MAE."""
        comparable_names = (
            name
            for name in self.required_aggregates.metrics
            if name not in BUILT_IN_METRICS or BUILT_IN_METRICS[name].loss
        )
        return next(comparable_names, DEFAULT_METRIC)

    def get_comparison_metric(self, rule_id: Literal["baseline", "champion"]) -> str:
        """Return the metric of the rule `rule_id`, or `primary_metric` if it is not set."""
        rule = self[rule_id]
        return (rule.metric or DEFAULT_METRIC) if rule else self.primary_metric

    def get_missing_limit(self, view: str) -> float:
        """Return the maximum fraction of test rows that may lack the features of `view`."""
        limits = self.max_missing_features
        limit = limits.get(view) if isinstance(limits, dict) else limits
        return _DEFAULT_MAX_MISSING_FRACTION if limit is None else limit

    @model_validator(mode="after")
    def _validate_loss_names(self) -> Self:
        reserved_names = {
            *BUILT_IN_METRICS,
            *(key.removeprefix("max_") for key in Policy.model_fields),
        }
        for name in self.losses:
            if name in reserved_names or not re.fullmatch(r"[a-z][a-z0-9_]{0,49}", name):
                problem = "is a reserved name" if name in reserved_names else "is not a valid name"
                raise create_key_error(
                    f"losses.{name}", f"{problem}. Give it one like stockout_cost"
                )
        return self

    @model_validator(mode="after")
    def _validate_metric_references(self) -> Self:
        """Reject a limit on an unknown loss, and a comparison on a metric that has no loss."""
        loss_limit_keys = [f"max_{name}" for name in self.losses]
        comparable_names = [
            *(name for name, metric in BUILT_IN_METRICS.items() if metric.loss),
            *self.losses,
        ]
        rules_by_prefix: dict[str, Rules] = {"": self}
        rules_by_prefix |= {f"{key}.": rules for key, rules in self.grouped_rules.items()}
        for prefix, rules in rules_by_prefix.items():
            for key in rules.__pydantic_extra__.keys() - loss_limit_keys:
                suggestion = suggest_setting(key, [*type(rules).model_fields, *loss_limit_keys])
                raise create_key_error(f"{prefix}{key}", f"is not a setting. {suggestion}")
            for key in COMPARISON_RULE_IDS:
                rule = rules[key]
                if rule and rule.metric is not None and rule.metric not in comparable_names:
                    suggestion = suggest_setting(rule.metric, comparable_names)
                    problem = f"cannot be {rule.metric}. {suggestion}"
                    raise create_key_error(f"{prefix}{key}.metric", problem)
        return self

    @model_validator(mode="after")
    def _require_metric_settings(self) -> Self:
        """Reject a rule on a built-in metric whose required setting is absent or insufficient."""
        for name in self.all_required_aggregates.metrics:
            if name not in BUILT_IN_METRICS:
                continue
            metric = self._create_built_in_metric(name)
            if not metric.is_available:
                suffix = ", with two levels or more" if metric.setting_value else ""
                raise ValueError(
                    f"has a rule on {name}. Set evaluation.{metric.setting_key} too{suffix}"
                )
        return self

    @model_validator(mode="after")
    def _validate_multi_step_horizon(self) -> Self:
        if self.outputs.steps and self.horizon == "from_cutoff":
            raise ValueError(
                "has outputs.steps and the horizon from_cutoff. Set horizon to how far ahead the "
                "first step is"
            )
        return self
