"""Detecting a setting that is in another section than the one that mlgate reads it from."""

from collections.abc import Collection, Mapping
from typing import Any

from mlgate.config.policy import Policy
from mlgate.config.section import Section
from mlgate.config.settings import (
    EngineSettings,
    FeastSettings,
    LabelSettings,
    MlflowSettings,
    TrainingSettings,
)

_SECTION_CLASSES: dict[str, type[Section]] = {
    "features": LabelSettings,
    "feast": FeastSettings,
    "mlflow": MlflowSettings,
    "training": TrainingSettings,
    "evaluation": Policy,
    "engine": EngineSettings,
}
# Other stages use these words with other meanings. `Section` recognizes a rule by its options.
_GENERIC_KEYS = {
    *("type", "options", "master", "features", "outputs", "losses", "cost", "quantile"),
    *("baseline", "champion", "slices", "aggregates"),
}


def find_misplaced_keys(document: Mapping[str, Any], section_names: Collection[str]) -> list[str]:
    """Return a message for each setting of `section_names` that is elsewhere in `document`.

    The top level and `section_names` are searched. Outside `evaluation` and `engine`, a key that
    its own section also has is taken for another stage's copy.
    """
    sections: dict[str, Mapping[str, Any]] = {
        name: document[name] if isinstance(document.get(name), Mapping) else {}
        for name in _SECTION_CLASSES
        if name in section_names
    }
    section_by_key = {key: name for name in sections for key in _SECTION_CLASSES[name].model_fields}
    messages = []
    for name, section in {"": document, **sections}.items():
        is_shared = not name or _SECTION_CLASSES[name].is_shared
        for key in section:
            path = f"{name}.{key}".lstrip(".")
            expected_name = section_by_key.get(key)
            if expected_name in (None, name):
                continue
            if is_shared and (key in _GENERIC_KEYS or key in sections[expected_name]):
                continue
            messages.append(f"{path} has no effect here. Indent it under {expected_name}.")
    return messages
