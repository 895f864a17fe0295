"""The `monitoring` section, and the policy that `mlgate monitor` derives from the gate's."""

from typing import Annotated

from pydantic import Field

from mlgate.config.durations import Duration
from mlgate.config.policy import Policy
from mlgate.config.rules import DEFAULT_METRIC, ChampionRule
from mlgate.config.section import Fraction, SharedSection

_DEFAULT_MAX_REGRESSION = 0.05


class MonitoringSettings(SharedSection):
    """How `mlgate monitor` judges the champion. These settings are not part of the policy."""

    window: Duration | None = Field(
        None, description="The period of the limits. Default: the length of the test period."
    )
    max_regression: Annotated[Fraction, Field(ge=0)] | None = Field(
        None, description="Against the previous champion. Default: the champion rule's, or 5%."
    )
    max_label_age: Duration | None = Field(
        None, description="There is no verdict if the newest label is older."
    )

    def create_policy(self, gate_policy: Policy, *, has_given_split: bool = False) -> Policy:
        """Return `gate_policy` with one `champion` rule, which refers to the previous champion.

        The `champion` rules of slices and sums are removed, because daily repetition would fail
        them by chance. A gain that the gate requires is not required of a champion. A given split
        with no `horizon` was compared with a mean, so its `baseline` rules do not apply over time.
        """
        gate_rule = gate_policy["champion"]
        if gate_rule:
            metric = gate_rule.metric
            max_regression = max(gate_rule.max_regression, 0)
        else:
            is_default = gate_policy.primary_metric == DEFAULT_METRIC
            metric = None if is_default else gate_policy.primary_metric
            max_regression = _DEFAULT_MAX_REGRESSION
        if self.max_regression is not None:
            max_regression = self.max_regression
        omitted_ids = ["champion"]
        if has_given_split and gate_policy.horizon is None:
            omitted_ids.append("baseline")
        return gate_policy.omit_rules(omitted_ids).model_copy(
            update={
                "champion": ChampionRule.model_construct(
                    metric=metric, max_regression=max_regression
                ),
                "slices": [rule.omit_rules(omitted_ids) for rule in gate_policy.slices],
                "aggregates": [rule.omit_rules(omitted_ids) for rule in gate_policy.aggregates],
            }
        )
