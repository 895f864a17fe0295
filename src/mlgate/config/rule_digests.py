"""How the metric of a `baseline` or `champion` rule enters a policy digest.

Before zero was a baseline, an unset metric meant `mae`, and both had the digest of a rule with no
`metric` key. They now give different verdicts, so each has a digest of its own. Each function takes
a dump of the policy's sections without defaults, and returns a modified copy.
"""

from copy import deepcopy
from typing import Any

from mlgate.config.rules import COMPARISON_RULE_IDS, DEFAULT_METRIC


def mark_unset_metrics(policy: dict[str, Any]) -> dict[str, Any]:
    """Return `policy` as it is hashed now, with a null for each unset metric."""
    policy = deepcopy(policy)
    for rule in _list_comparison_rules(policy):
        rule.setdefault("metric", None)
    return policy


def omit_mae_metrics(policy: dict[str, Any]) -> dict[str, Any]:
    """Return `policy` as it was hashed before zero was a baseline."""
    policy = deepcopy(policy)
    for rule in _list_comparison_rules(policy):
        if rule.get("metric") == DEFAULT_METRIC:
            del rule["metric"]
    return policy


def _list_comparison_rules(policy: dict[str, Any]) -> list[dict[str, Any]]:
    evaluation = policy.get("evaluation", {})
    return [
        rules[rule_id]
        for rules in (evaluation, *evaluation.get("slices", ()))
        for rule_id in COMPARISON_RULE_IDS
        if rule_id in rules
    ]
