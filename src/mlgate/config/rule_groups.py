"""The groups of rules in a policy: for the whole test set, for slices, and for levels of sums."""

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, PositiveInt, create_model, model_validator

from mlgate.config.rules import (
    COMPARISON_RULE_IDS,
    RULE_SCHEMAS,
    RequiredAggregates,
    RuleSchema,
    create_limit_schema,
)
from mlgate.config.section import Number, Section
from mlgate.metrics import BUILT_IN_METRICS

PeriodName = Literal["day", "week", "month", "quarter", "year"]


def wrap_in_list(value: Any) -> Any:
    """Return `value` as a list, so that a setting with one item needs no brackets."""
    return value if isinstance(value, list | tuple) else [value]


NameList = Annotated[
    list[str],
    Field(min_length=1),
    BeforeValidator(wrap_in_list, json_schema_input_type=str | list[str | float]),
]


if TYPE_CHECKING:
    RuleSettings = Section
else:
    RuleSettings = create_model(
        "RuleSettings",
        __base__=Section,
        **{rule.id: (rule.setting_type | None, None) for rule in RULE_SCHEMAS},
    )


class Rules(RuleSettings):
    """The rules that can apply to the entire test set or to each slice."""

    # Extra keys are limits on user-defined losses. `Policy` validates them against `losses`.
    model_config = ConfigDict(
        extra="allow",
        json_schema_extra={"additionalProperties": False, "patternProperties": {"^max_": {}}},
    )
    __pydantic_extra__: dict[str, Number]

    @classmethod
    def _is_deferred_key(cls, key: str) -> bool:
        return key.startswith("max_")

    def __getitem__(self, key: str) -> Any:
        """Return the value of the rule `key`, or None if it is not set."""
        return getattr(self, key, None)

    @property
    def rule_schemas(self) -> list[RuleSchema]:
        """The schemas of the rules that are set."""
        loss_limit_schemas = [
            create_limit_schema(key, key.removeprefix("max_")) for key in self.__pydantic_extra__
        ]
        schemas = (*RULE_SCHEMAS, *loss_limit_schemas)
        return [schema for schema in schemas if self[schema.id] is not None]

    @property
    def limit_schemas(self) -> list[RuleSchema]:
        """The `rule_schemas` that require no baseline or champion forecast."""
        schemas = []
        for schema in self.rule_schemas:
            aggregates = schema.get_required_aggregates(self[schema.id])
            if not aggregates.baselines and not aggregates.champion:
                schemas.append(schema)
        return schemas

    @property
    def required_aggregates(self) -> RequiredAggregates:
        """The union of the aggregates that the `rule_schemas` require."""
        return reduce(
            or_,
            (schema.get_required_aggregates(self[schema.id]) for schema in self.rule_schemas),
            RequiredAggregates(),
        )

    @property
    def rule_ids_without_metric(self) -> list[str]:
        """The ids of the `baseline` and `champion` rules that are set and have no `metric`."""
        return [key for key in COMPARISON_RULE_IDS if self[key] and self[key].metric is None]

    def omit_rules(self, rule_ids: Iterable[str]) -> Self:
        """Return a copy in which none of `rule_ids` is set."""
        return self.model_copy(update=dict.fromkeys(rule_ids))

    def fill_unset_metrics(self, metric_name: str) -> Self:
        """Return a copy in which each of `rule_ids_without_metric` has `metric_name`."""
        filled_rules = {
            rule_id: self[rule_id].model_copy(update={"metric": metric_name})
            for rule_id in self.rule_ids_without_metric
        }
        return self.model_copy(update=filled_rules)


class GroupedRules(Rules):
    """Rules for the groups that `by` defines. Small groups may be exempt."""

    by: NameList
    min_rows: PositiveInt = 1
    min_mean_actual: Number | None = None

    @property
    def has_min_rows(self) -> bool:
        """Whether `min_rows` exceeds its default of 1."""
        return self.min_rows > 1


class SliceRule(GroupedRules):
    """Rules that apply to each value of a column or to each part of the test period."""

    by: NameList = Field(description="A column, or series, hour, weekday, day, week or month.")
    values: NameList | None = Field(None, description="Check only these slices. 10..20 is a range.")
    together: bool = Field(False, description="Check the listed values as one slice.")

    @model_validator(mode="after")
    def _validate_slice_rule(self) -> Self:
        if not self.rule_schemas:
            raise ValueError("has no limit. Add one, such as max_wape")
        if self.together and not self.values:
            raise ValueError("sets together without values. List the values to pool")
        return self


class AggregateRule(GroupedRules):
    """A level at which actuals and forecasts are summed, with the rules that apply to the sums."""

    by: NameList = Field([], description="Keys, label columns or features. Unset: all series.")
    period: PeriodName | None = Field(None, description="Also sum over each calendar period.")
    each: bool = Field(False, description="Check each group, and not the level as a whole.")

    @property
    def name(self) -> str:
        """The level's name in check ids, such as `sum:state:week`."""
        return ":".join(filter(None, ["sum", ",".join(self.by) or "all", self.period]))

    @property
    def description(self) -> str:
        """The level's name within a sentence."""
        if not self.by and not self.period:
            return "the total"
        return f"the sums by {' and '.join(filter(None, [', '.join(self.by), self.period]))}"

    def has_check(self, check_id: str) -> bool:
        """Return whether `check_id` is that of a check on this level."""
        return f"[{self.name}]" in check_id

    @model_validator(mode="after")
    def _validate_aggregate_rule(self) -> Self:
        for name in self.required_aggregates.metrics:
            if name in BUILT_IN_METRICS and not BUILT_IN_METRICS[name].applies_to_sums:
                raise ValueError(
                    f"has a rule on {name}, but quantiles do not add. Limit a metric of the point "
                    "forecast, such as max_wape"
                )
        if not self.each and (self.has_min_rows or self.min_mean_actual is not None):
            raise ValueError("exempts small groups, but checks the whole level. Set each to true")
        return self
