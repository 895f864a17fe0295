"""The views and services of a Feast registry, and selecting a model's features from them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from feast import FeatureStore, OnDemandFeatureView
from feast.feature_view import DUMMY_ENTITY_ID
from feast.type_map import feast_value_type_to_pa

from mlgate.core.errors import GateError, format_list, suggest_name, wrap_errors
from mlgate.core.feature_record import FeatureRecord
from mlgate.features.asof_join import ViewLookup
from mlgate.features.lookups import build_lookup, get_join_key_fields
from mlgate.features.selection import FeatureSelection, to_column_name
from mlgate.features.view_functions import ViewFunctionLoader


@dataclass(frozen=True)
class _ViewProjection:
    """Some features of a view, under the alias and the key names that a request uses for it."""

    view: Any
    alias: str
    feature_names: Sequence[str]
    join_key_map: dict[str, str]

    @property
    def references(self) -> list[str]:
        return [f"{self.alias}:{name}" for name in self.feature_names]

    @property
    def is_on_demand(self) -> bool:
        return isinstance(self.view, OnDemandFeatureView)


class FeatureCatalog:
    """The views, services and join keys of a Feast project.

    A stored view is one that has a batch source, as opposed to an on-demand view.
    """

    def __init__(
        self, store: FeatureStore, repository_path: Path, function_loader: ViewFunctionLoader
    ) -> None:
        self._function_loader = function_loader
        self._registry = store.registry
        self._project = store.project
        views = self._registry.list_all_feature_views(self._project, allow_cache=True)
        self._views = {view.name: view for view in views}
        services = self._registry.list_feature_services(self._project, allow_cache=True)
        self._services = {service.name: service for service in services}
        entities = self._registry.list_entities(self._project, allow_cache=True)
        self.join_keys = {entity.join_key: _to_arrow_type(entity.value_type) for entity in entities}
        """The type of each entity's join key."""
        self.join_keys.pop(DUMMY_ENTITY_ID, None)
        if not self._views and not self.join_keys:
            raise GateError(
                f"The Feast project {self._project} has no views. "
                f"Run `feast apply` in {repository_path}."
            )

    @property
    def view_names(self) -> set[str]:
        return set(self._views)

    @cached_property
    def feature_names(self) -> list[str]:
        """Every feature of every view, both as `view:feature` and by its short name."""
        return [
            name
            for view in self._views.values()
            for field in view.features
            for name in (f"{view.name}:{field.name}", field.name)
        ]

    def is_in_several_views(self, feature_name: str) -> bool:
        return self.feature_names.count(feature_name) > 1

    def select_features(self, record: FeatureRecord) -> FeatureSelection:
        """Return the selection for the service or the references in `record`.

        If it has both, and the service no longer has exactly those references, it is ignored.
        """
        recorded_references = list(map(_normalize_reference, record.references or ()))
        projections = self._resolve_projections(record.service, recorded_references)
        references = _list_references(projections)
        if recorded_references and set(recorded_references) != set(references):
            return self.select_features(FeatureRecord(recorded_references))
        references = recorded_references or references  # Their order may matter to the model.
        stored_projections = self._expand_on_demand_views(projections)
        columns_by_view: dict[str, dict[str, None]] = {}
        for projection in stored_projections + projections:
            view_columns = columns_by_view.setdefault(projection.alias, {})
            view_columns.update(dict.fromkeys(map(to_column_name, projection.references)))
        key_types = {
            name: _to_arrow_type(field.dtype.to_value_type())
            for projection in stored_projections
            for name, field in get_join_key_fields(projection.view, projection.join_key_map).items()
        }
        request_types = {
            name: _to_arrow_type(value_type)
            for projection in projections
            if projection.is_on_demand
            for name, value_type in projection.view.get_request_data_schema().items()
        }
        return FeatureSelection(
            references=tuple(dict.fromkeys(references)),
            service=record.service,
            views={view: tuple(columns) for view, columns in columns_by_view.items()},
            keys=dict(sorted(key_types.items())),
            request_columns=request_types,
            is_on_demand=any(projection.is_on_demand for projection in projections),
        )

    def resolve_input_names(
        self, input_names: Sequence[str], preferred_selection: FeatureSelection | None, remedy: str
    ) -> FeatureRecord:
        """Return the features that a model's `input_names` refer to.

        A name resolves to a feature of `preferred_selection`, or else to the only feature of that
        name. Raise with `remedy` if a name is ambiguous, or is neither a feature nor in a request.
        """
        all_references = [
            f"{view_name}:{field.name}"
            for view_name, view in self._views.items()
            for field in view.features
        ]
        full_selection = self.select_features(FeatureRecord(all_references))
        request_names = {*self.join_keys, *full_selection.keys, *full_selection.request_columns}
        references_by_name: dict[str, list[str]] = {}
        for reference in all_references:
            for name in (reference.split(":")[1], to_column_name(reference)):
                references_by_name.setdefault(name.replace(" ", "_"), []).append(reference)
        preferred_references = preferred_selection.references if preferred_selection else ()
        references = []
        problems = []
        for name in input_names:
            matches = references_by_name.get(name.replace(" ", "_"), [])
            matches = [match for match in matches if match in preferred_references] or matches
            if len(matches) == 1:
                references += matches
            elif matches:
                problems.append(f"{name} could be {' or '.join(matches)}")
            elif name not in request_names:
                problems.append(f"{name} is in no view")
        if problems:
            raise GateError(
                f"The model's inputs do not determine the features: {format_list(problems)}. "
                f"{remedy}"
            )
        return FeatureRecord(references)

    def list_stored_views(self, selection: FeatureSelection) -> list[Any]:
        """Return the stored views that `selection` reads, directly or through on-demand views."""
        return [view for view, _ in self.list_view_lookups(selection)]

    def list_view_lookups(self, selection: FeatureSelection) -> list[tuple[Any, ViewLookup]]:
        """Return each stored view that `selection` reads, with its lookup."""
        projections = self._resolve_projections(selection.service, selection.references)
        projections_by_alias: dict[str, _ViewProjection] = {}
        for projection in self._expand_on_demand_views(projections):
            previous = projections_by_alias.get(projection.alias)
            previous_names = previous.feature_names if previous else []
            projections_by_alias[projection.alias] = replace(
                projection, feature_names=[*previous_names, *projection.feature_names]
            )
        return [
            (
                merged.view,
                build_lookup(merged.view, alias, merged.feature_names, merged.join_key_map),
            )
            for alias, merged in projections_by_alias.items()
        ]

    def sort_references_by_key_count(self, references: Sequence[str]) -> list[str]:
        """Return the references of the stored views, by descending key count, and then the rest.

        After each join, Feast's file store keeps only one row for each value of the keys that it
        has joined on so far.
        """
        projections = self._expand_on_demand_views(self._resolve_projections(None, references))
        projections.sort(
            key=lambda projection: len(get_join_key_fields(projection.view, {})), reverse=True
        )
        return list(dict.fromkeys([*_list_references(projections), *references]))

    def _resolve_projections(
        self, service_name: str | None, references: Iterable[str]
    ) -> list[_ViewProjection]:
        """Return the projections of the service or, if `service_name` is None, of `references`."""
        if service_name is None:
            return [self._resolve_reference(reference) for reference in references]
        if service_name not in self._services:
            raise GateError(
                f"Feast has no feature service {service_name}. "
                f"{suggest_name(service_name, self._services)}"
            )
        service = self._services[service_name]
        return list(map(self._convert_projection, service.feature_view_projections))

    def _resolve_reference(self, reference: str) -> _ViewProjection:
        if reference.count(":") != 1:
            raise GateError(f"{reference!r} is not a feature. Write it as view:feature.")
        alias, feature_name = reference.split(":")
        version_match = re.fullmatch(r"(.+)@v(\d+)", alias)
        if version_match:
            view = self._get_view(version_match[1], int(version_match[2]))
        else:
            view = self._get_view(alias)
        available_names = [field.name for field in view.features]
        if feature_name not in available_names:
            raise GateError(
                f"The Feast view {alias} has no feature {feature_name}. "
                f"{suggest_name(feature_name, available_names)}"
            )
        return _ViewProjection(view, alias, [feature_name], {})

    def _convert_projection(self, feast_projection: Any) -> _ViewProjection:
        return _ViewProjection(
            view=self._get_view(feast_projection.name, feast_projection.version_tag),
            alias=feast_projection.name_to_use(),
            feature_names=[field.name for field in feast_projection.features],
            join_key_map=feast_projection.join_key_map or {},
        )

    def _expand_on_demand_views(
        self, projections: Iterable[_ViewProjection]
    ) -> list[_ViewProjection]:
        """Return `projections`, with each on-demand view replaced by the stored views it reads."""
        stored_projections = []
        for projection in projections:
            if projection.is_on_demand:
                sources = projection.view.source_feature_view_projections.values()
                stored_projections += self._expand_on_demand_views(
                    map(self._convert_projection, sources)
                )
            else:
                stored_projections.append(projection)
        return stored_projections

    def _get_view(self, name: str, version: int | None = None) -> Any:
        if name not in self._views:
            raise GateError(
                f"Feast has no view {name}. {suggest_name(name, self._views)} "
                "A new view needs `feast apply`."
            )
        if version is None:
            return self._views[name]
        problem = f"Feast has no version {version} of the view {name}"
        with wrap_errors(problem, "Pin one that it has."), self._function_loader.activate():
            return self._registry.get_feature_view_by_version(name, self._project, version, True)


def _list_references(projections: Iterable[_ViewProjection]) -> list[str]:
    return [reference for projection in projections for reference in projection.references]


def _normalize_reference(reference: str) -> str:
    """Return `reference` with its version written as Feast writes it in a result.

    >>> _normalize_reference("stats@latest:x"), _normalize_reference("stats@V02:x")
    ('stats:x', 'stats@v2:x')
    """
    without_latest = re.sub(r"(?i)@(latest)?:", ":", reference)
    return re.sub(r"@[vV]0*(?=\d+:)", "@v", without_latest)


def _to_arrow_type(value_type: Any) -> pa.DataType | None:
    with suppress(KeyError):
        return feast_value_type_to_pa(value_type)
    return None
