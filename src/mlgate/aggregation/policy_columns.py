"""The label columns that a policy names: for weights, for slices and for the groups of sums."""

from collections.abc import Sequence

from mlgate.aggregation.slicing import BUILT_IN_SLICE_KEYS
from mlgate.config.policy import Policy
from mlgate.core.errors import GateError, suggest_name
from mlgate.io.columns import normalize_column_name


def find_policy_columns(
    policy: Policy, column_names: Sequence[str], feature_names: Sequence[str]
) -> dict[str, str]:
    """Return the label columns that `policy` requires, each with the setting that names it.

    Raise `GateError` if a rule's key is not a column, a feature or a built-in key.
    """
    settings_by_column = {}
    normalized_names = set(map(normalize_column_name, column_names))
    for setting, rules in policy.grouped_rules.items():
        is_slice = setting.startswith("slices")
        built_in_keys = BUILT_IN_SLICE_KEYS if is_slice else ("series",)
        for key in rules.by:
            if key not in feature_names and normalize_column_name(key) in normalized_names:
                settings_by_column[key] = f"evaluation.{setting}.by"
            elif key not in (*feature_names, *built_in_keys):
                hint = suggest_name(key, [*column_names, *built_in_keys, *feature_names])
                if key in BUILT_IN_SLICE_KEYS:
                    hint = "To sum over time, set period."
                raise GateError(
                    f"evaluation.{setting}.by: {key} is not a column or a feature. {hint}"
                )
    if policy.weight_column:
        settings_by_column[policy.weight_column] = "evaluation.weight_column"
    return settings_by_column
