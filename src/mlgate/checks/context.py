"""The data that checks read. It holds no loaded model, store or callback."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.aggregation.error_sums import ErrorSums
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.metric_table import MetricTable
from mlgate.config.rule_groups import GroupedRules, Rules
from mlgate.core.roles import Role, get_role_name
from mlgate.core.schemas.checks import ChampionResult
from mlgate.models.spec import ModelSet, ModelSpec
from mlgate.probes.findings import Effect, Finding, ProbeOutcome


@dataclass(frozen=True)
class CheckContext:
    """Everything that one scoring pass and its probes produced."""

    spec: EvaluationSpec
    aggregates: BatchAggregates
    models: ModelSet = field(default_factory=ModelSet)
    probe_outcomes: tuple[ProbeOutcome, ...] = ()

    @property
    def is_monitoring(self) -> bool:
        """Whether the candidate is a deployed version, and the champion is its predecessor."""
        return self.spec.split.monitoring is not None

    @property
    def findings(self) -> list[Finding]:
        return [outcome for outcome in self.probe_outcomes if isinstance(outcome, Finding)]

    def get_findings(self, role: Role, effect: Effect) -> list[Finding]:
        """Return the findings that have `effect` on the model in `role`."""
        return [item for item in self.findings if item.role is role and item.effect is effect]

    @cached_property
    def metric_table(self) -> MetricTable:
        """The metrics of the whole test set. It exists only if `aggregates.is_scored`."""
        assert self.aggregates.errors
        return MetricTable(self.aggregates.errors.overall, self.spec.metrics)

    def get_role_name(self, role: Role) -> str:
        """Return the name for readers of the model in `role`."""
        return get_role_name(role.value, is_monitoring=self.is_monitoring)

    def get_model_spec(self, role: Role) -> ModelSpec | None:
        """Return the spec of the model in `role`, or None if no such model was run."""
        return self.models.specs.get(role)


@dataclass(frozen=True)
class RuleScope:
    """A group of rules, with the metrics of the slices that they apply to.

    For the policy's top-level rules, the whole test set is the only slice.
    """

    context: CheckContext
    rules: Rules
    metric_table: MetricTable
    champion_result: ChampionResult | None
    """The comparison on the whole test set."""
    extremes: ErrorSums | None
    """The candidate's forecasts that have no label, in the same slices."""


@dataclass(frozen=True)
class SliceScope(RuleScope):
    """The scope of one entry of `evaluation.slices`, or of a level of sums that has `each`."""

    rules: GroupedRules
    setting: str
    """The entry's key, such as `slices[0]`."""
    unscored_row_counts: Mapping[str, int] = field(default_factory=dict)
    """By slice name, the number of test rows that are unlabelled or excluded."""
