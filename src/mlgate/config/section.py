"""The base classes of configuration sections, which detect typos in keys, and numeric types."""

import difflib
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated, Any, ClassVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    SerializationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import PydanticCustomError

from mlgate.core.errors import suggest_name
from mlgate.metrics import BUILT_IN_METRICS

_LIMIT_KEYS = {
    *(key for metric in BUILT_IN_METRICS.values() for key in metric.get_limit_bounds()),
    "require_train_end",
    "max_missing_labels",
    "max_missing_features",
    "refit_tolerance",
}
_RULE_KEYS = {"champion", "baseline", "slices", "aggregates"}
_RULE_OPTION_KEYS = {"by", "min_improvement", "max_regression", "max_improvement", "confidence"}
_CLASSIFICATION_METRIC_PATTERN = re.compile(
    r"((max|min)_)?((roc|pr)_?)?"
    r"(auc(_?(roc|pr))?|(balanced_)?accuracy|(average_)?precision|recall|f1|log_?loss|brier)"
    r"(_score)?",
    re.IGNORECASE,
)


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _parse_fraction(value: Any) -> Any:
    """Convert a percentage such as `5%` to a fraction. Reject other magnitudes above 1."""
    if isinstance(value, str) and value.endswith("%"):
        return float(f"{value[:-1].strip()}e-2")
    # `max_mape: 5`, interpreted as 500%, would pass nearly any model.
    if isinstance(value, str | int | float) and 1 < abs(float(value)) < float("inf"):
        raise ValueError(
            f"is a fraction, so {value} means {float(value):.0%}. "
            f"Write {value}% or {float(value):.0%}, whichever you mean"
        )
    return _reject_boolean(value)


def _serialize_fraction(value: Any, info: SerializationInfo) -> Any:
    """In a round-trip dump, write a magnitude above 1 as the percentage that parsing requires."""
    if info.round_trip and isinstance(value, float) and abs(value) > 1:
        return f"{Decimal(repr(value)).scaleb(2):f}%"
    return value


Number = Annotated[float, BeforeValidator(_reject_boolean)]
Fraction = Annotated[
    float,
    BeforeValidator(_parse_fraction),
    PlainSerializer(_serialize_fraction),
    WithJsonSchema({"anyOf": [{"type": "number"}, {"type": "string", "pattern": "%$"}]}),
]
UnitFraction = Annotated[Fraction, Field(ge=0, le=1)]


def suggest_setting(name: str, choices: Iterable[str]) -> str:
    """Return a sentence on what to write in place of `name`, which is an unknown key or metric."""
    if _CLASSIFICATION_METRIC_PATTERN.fullmatch(name):
        return (
            "mlgate has no classification metrics. To gate a classifier, select its probability "
            "as evaluation.outputs.point, and limit its RMSE, the root of the Brier score."
        )
    return suggest_name(name, choices)


def create_key_error(key: str, problem: str) -> PydanticCustomError:
    """Return a validation error for a section's `key`. `problem` completes the sentence."""
    return PydanticCustomError("key", "{problem}", {"key": key, "problem": problem})


class Section(BaseModel):
    """A section that only mlgate uses, in which an unknown key is an error."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )
    is_shared: ClassVar[bool] = False

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        field_names = cls.model_fields
        for key, value in data.items():
            if key in field_names or cls._is_deferred_key(str(key)):
                if value is None and not cls.is_shared:
                    raise create_key_error(key, "has no value. Give it one, or remove the key")
                continue
            if not cls.is_shared or any(_is_typo(str(key), name) for name in field_names):
                suggestion = suggest_setting(str(key), field_names)
                raise create_key_error(key, f"is not a setting. {suggestion}")
            section_name = _find_expected_section(key, value, _get_loss_limit_keys(data))
            if section_name:
                raise create_key_error(key, f"has no effect here. Indent it under {section_name}")
        return data

    @classmethod
    def _is_deferred_key(cls, key: str) -> bool:
        """Return whether `key` is not a field, and a later validator checks it instead."""
        return False


class SharedSection(Section):
    """A section that other pipeline stages also use.

    An unknown key is an error only if it is a probable typo or a misplaced mlgate setting.
    """

    model_config = ConfigDict(extra="ignore")
    is_shared: ClassVar[bool] = True


def _is_typo(key: str, field_name: str) -> bool:
    """Return whether `key` is within one edit of `field_name`, ignoring case and separators.

    Two edits are allowed for a long name, and for transposed characters.

    >>> _is_typo("trackingURL", "tracking_uri"), _is_typo("pretraining", "training")
    (True, False)
    """
    key, field_name = (re.sub(r"[\s_-]", "", name.lower()) for name in (key, field_name))
    opcodes = difflib.SequenceMatcher(None, key[:100], field_name).get_opcodes()
    edit_count = sum(
        max(key_end - key_start, field_end - field_start)
        for operation, key_start, key_end, field_start, field_end in opcodes
        if operation != "equal"
    )
    max_edit_count = 2 if len(field_name) >= 12 or sorted(key) == sorted(field_name) else 1
    return edit_count <= max_edit_count


def _get_loss_limit_keys(document: dict[str, Any]) -> set[str]:
    """Return the `max_*` key of each user-defined loss in the unvalidated `document`."""
    section = document.get("evaluation")
    losses = section.get("losses") if isinstance(section, dict) else None
    return {f"max_{name}" for name in losses} if isinstance(losses, dict) else set()


def _find_expected_section(key: str, value: Any, loss_limit_keys: set[str]) -> str | None:
    """Return the section that `key` belongs in if ignoring it would weaken the gate, else None.

    Other stages may also have a `baseline` key, so a rule is recognized by the keys of `value`.
    """
    if key == "filter_by_created_timestamp":
        return "feast"
    first_item = value[0] if isinstance(value, list) and value else value
    nested_keys = set(first_item) if isinstance(first_item, dict) else set()
    has_rule_options = bool(nested_keys & _RULE_OPTION_KEYS) or nested_keys == {"metric"}
    is_rule = key in _RULE_KEYS and has_rule_options
    return "evaluation" if key in _LIMIT_KEYS or key in loss_limit_keys or is_rule else None
