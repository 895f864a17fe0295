"""The label columns and the Feast names that the models and the policy require."""

from collections.abc import Sequence

from mlgate.aggregation.policy_columns import find_policy_columns
from mlgate.config.policy import Policy
from mlgate.config.settings import BacktestSettings, Config
from mlgate.core.errors import GateError, suggest_name
from mlgate.data.labels import LabelColumns, LabelSchema
from mlgate.features.catalog import FeatureCatalog
from mlgate.features.selection import FeatureSelection
from mlgate.io.columns import normalize_column_name


def find_label_columns(
    label_schema: LabelSchema,
    config: Config | BacktestSettings,
    catalog: FeatureCatalog,
    selections: Sequence[FeatureSelection],
) -> LabelColumns:
    """Return the label columns that the split, the policy and the feature requests need.

    The first of `selections` is the candidate's. Raise if `label_schema` lacks a column.
    """
    candidate_selection = selections[0]
    target_column = config.training.target_column
    feature_names = [
        *candidate_selection.columns_by_name,
        *candidate_selection.columns_by_name.values(),
        *candidate_selection.references,
    ]
    # In reverse order, so that the candidate's types take precedence.
    request_types = {
        name: dtype
        for selection in reversed(selections)
        for name, dtype in {**selection.keys, **selection.request_columns}.items()
    }
    extra_columns = find_policy_columns(config.evaluation, label_schema.column_names, feature_names)
    extra_columns |= dict.fromkeys(request_types, "Feast needs it in a request")
    used_names = (*candidate_selection.keys, label_schema.time_column, target_column)
    unused_names = set(map(normalize_column_name, label_schema.column_names))
    unused_names -= set(map(normalize_column_name, used_names))
    optional_keys = tuple(
        key for key in sorted(catalog.join_keys) if normalize_column_name(key) in unused_names
    )
    columns = LabelColumns(
        label_schema.table_name,
        label_schema.time_column,
        target_column,
        tuple(candidate_selection.keys),
        extra_columns,
        request_types,
        label_schema.decimal_mark,
        optional_keys=optional_keys,
        weight_column=config.evaluation.weight_column,
    )
    columns.locate_columns(label_schema.column_names)
    return columns


def require_known_names(
    policy: Policy, catalog: FeatureCatalog, selection: FeatureSelection
) -> None:
    """Raise if `policy` names a view or a feature that is in neither `catalog` nor `selection`."""
    max_fractions = policy.max_missing_features
    named_views = set(max_fractions) if isinstance(max_fractions, dict) else set()
    unknown_views = named_views - catalog.view_names - set(selection.views)
    if unknown_views:
        view_name = min(unknown_views)
        raise GateError(
            f"evaluation.max_missing_features: {view_name} is not a view. "
            f"{suggest_name(view_name, selection.views)}"
        )
    known_features = set(catalog.feature_names) | set(selection.columns_by_name.values())
    for name in policy.known_in_advance:
        if not selection.find_column(name) and name not in known_features:
            raise GateError(
                f"evaluation.known_in_advance: {name} is not a feature. "
                f"{suggest_name(name, selection.columns_by_name)}"
            )
