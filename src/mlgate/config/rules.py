"""The rules that a policy can set: the type of each setting, and the aggregates that it requires.

`checks.rules` has the function that checks each of them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from mlgate.config.section import Fraction, Number, Section, UnitFraction
from mlgate.metrics import BUILT_IN_METRICS
from mlgate.metrics.base import Bound, Metric

DEFAULT_METRIC = "mae"
INTERMITTENT_METRIC = "rmse"
"""The default metric of a comparison where zero is the best baseline on `DEFAULT_METRIC`."""
COMPARISON_RULE_IDS = ("baseline", "champion")

MetricName = Annotated[
    str,
    AfterValidator(str.lower),
    Field(examples=[name for name, metric in BUILT_IN_METRICS.items() if metric.loss]),
]


@dataclass(frozen=True)
class RequiredAggregates:
    """The aggregates to compute for each slice. All are computed for the entire test set."""

    metrics: tuple[str, ...] = ()
    baselines: bool = False
    champion: bool = False
    interval: bool = False
    """Whether the candidate's and the champion's losses are required for each time bucket."""
    default_metric: bool = False
    """Whether a comparison has no metric, so that the baselines' errors must select one."""

    @property
    def baseline_forecasts(self) -> bool:
        """Whether the baselines must be computed, for a `baseline` rule or to select a metric."""
        return self.baselines or self.default_metric

    def __or__(self, other: RequiredAggregates) -> RequiredAggregates:
        return RequiredAggregates(
            tuple(dict.fromkeys(self.metrics + other.metrics)),
            self.baselines or other.baselines,
            self.champion or other.champion,
            self.interval or other.interval,
            self.default_metric or other.default_metric,
        )


@dataclass(frozen=True)
class RuleSchema:
    """The declaration of a rule's setting."""

    id: str
    """Its key in `evaluation` and in each slice rule, and its name in reports."""
    setting_type: Any
    """The type of its value, for pydantic."""
    get_required_aggregates: Callable[[Any], RequiredAggregates]
    """A function that takes the rule's value and returns the aggregates that it requires."""


@dataclass(frozen=True)
class LimitSchema(RuleSchema):
    """A rule that bounds one metric, such as `max_mae`."""

    metric: str
    bound: Bound


def create_limit_schema(
    key: str, metric: str, bound: Bound = "max", setting_type: Any = Number
) -> LimitSchema:
    """Return the schema of the setting `key`, which bounds `metric`."""
    return LimitSchema(key, setting_type, lambda _: RequiredAggregates((metric,)), metric, bound)


def _create_limit_schemas(metric: type[Metric]) -> Iterator[LimitSchema]:
    value_type: Any = Fraction if metric.is_percentage else Number
    for key, bound in metric.get_limit_bounds().items():
        if not metric.is_score:
            field = Field(description=f"{metric.label} that passes.")
        elif bound == "min":
            field = Field(le=1, description=f"Lowest {metric.label} that passes.")
        else:
            field = Field(ge=0, description=f"Highest {metric.label} that passes.")
        yield create_limit_schema(key, metric.name, bound, Annotated[value_type, field])


class ComparisonRule(Section):
    """A rule that compares the candidate with another forecast, on one metric."""

    metric: MetricName | None = Field(
        None, description="Unset: mae, or rmse where zero is the best baseline on MAE."
    )

    @property
    def metric_aggregates(self) -> RequiredAggregates:
        """The aggregates of `metric` or, if it is unset, of both metrics that it may resolve to."""
        if self.metric is None:
            return RequiredAggregates((DEFAULT_METRIC, INTERMITTENT_METRIC), default_metric=True)
        return RequiredAggregates((self.metric,))


class BaselineRule(ComparisonRule):
    """Require an improvement over the best of naive, seasonal naive, mean, drift and zero."""

    min_improvement: Fraction = Field(0.0, le=1)


class ChampionRule(ComparisonRule):
    """Limit the relative change from the version that has the champion alias."""

    max_regression: Fraction = Field(0.0, ge=-1, description="Negative requires an improvement.")
    max_improvement: UnitFraction | None = Field(None, description="A larger gain suggests a leak.")
    confidence: Annotated[Fraction, Field(gt=0.5, lt=1)] | None = Field(
        None, description="Decide on the change's one-sided upper bound at this confidence."
    )


RULE_SCHEMAS = (
    *(schema for metric in BUILT_IN_METRICS.values() for schema in _create_limit_schemas(metric)),
    RuleSchema(
        "baseline",
        BaselineRule,
        lambda rule: rule.metric_aggregates | RequiredAggregates(baselines=True),
    ),
    RuleSchema(
        "champion",
        ChampionRule,
        lambda rule: (
            rule.metric_aggregates
            | RequiredAggregates(champion=True, interval=bool(rule.confidence))
        ),
    ),
)
