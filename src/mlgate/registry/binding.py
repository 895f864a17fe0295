"""Which of a version's tags were written for that version, and whether its verdict still applies.

`copy_model_version` copies every tag, but a verdict and a version number are valid only in the
model in which they were written. So every evaluation writes a `Binding`, and a decision reads
tags only through `get_own_tags`.
"""

import hashlib
import re
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ValidationError

from mlgate.registry.alias_change import AliasChange
from mlgate.registry.entities import (
    HISTORY_TAGS,
    MAX_TAG_LENGTH,
    UNSET_VALUE,
    ModelVersion,
    VersionReference,
    VersionTag,
)

type RecordedVerdict = Literal["passed", "failed"]

# A trainer's tags and `promoted_run` describe the model's files, so they are valid on a copy too.
_PORTABLE_TAGS = {VersionTag.TRAIN_END, VersionTag.REFIT_OF, VersionTag.PROMOTED_RUN}
_EVALUATION_TAGS = set(VersionTag) - _PORTABLE_TAGS - set(HISTORY_TAGS)
_DIGEST_LENGTH = 8
_MAX_NAME_LENGTH = 60  # With the other fields, a name of this length fits in `MAX_TAG_LENGTH`.


class Binding(BaseModel, frozen=True):
    """The version that mlgate's tags were written for, and the inputs of its verdict.

    A version number in any of those tags refers to `model`, unless the tag names another model.
    """

    model: str
    version: int
    registered_at: int | None
    """The version's creation time in milliseconds, which identifies it if its model is renamed."""
    verdict: RecordedVerdict
    run: str
    """The digest of `evaluated_run`. Each field below is also the digest of a tag."""
    train_end: str
    refit_of: str
    source_train_end: str

    @classmethod
    def create(
        cls,
        version: ModelVersion,
        refit_source: ModelVersion | None,
        verdict: RecordedVerdict,
        run_id: str | None,
    ) -> Binding:
        """Return the binding of `verdict` to the tags that the two versions were evaluated with."""
        return cls(
            model=_abbreviate_name(version.model_name),
            version=version.number,
            registered_at=_get_creation_milliseconds(version),
            verdict=verdict,
            run=_compute_digest(run_id),
            train_end=_compute_train_end_digest(version),
            refit_of=_compute_digest(_normalize_refit_tag(version)),
            source_train_end=_compute_train_end_digest(refit_source),
        )

    @classmethod
    def parse_tag(cls, version: ModelVersion) -> Binding | None:
        """Return the binding in the tags of `version`, or None. Earlier releases wrote none."""
        try:
            return cls.model_validate_json(version.tags.get(VersionTag.BINDING, ""))
        except ValidationError:
            return None

    def format_tag(self) -> str:
        """Return the value of the tag."""
        value = self.model_dump_json()
        assert len(value) <= MAX_TAG_LENGTH
        return value

    def identifies(self, version: ModelVersion) -> bool:
        """Return whether this was written for `version`, and not copied to it."""
        if self.version != version.number:
            return False
        if self.registered_at and self.registered_at == _get_creation_milliseconds(version):
            return True
        # A migration to another server changes the creation times.
        return self.model == _abbreviate_name(version.model_name) and not version.copied_from


def get_own_tags(version: ModelVersion) -> dict[str, str]:
    """Return the tags of `version`, without those that are unset or that another version owns."""
    tags = {
        key: value
        for key, value in version.tags.items()
        if value != UNSET_VALUE or key == VersionTag.CHAMPION_VERSION
    }
    binding = Binding.parse_tag(version)
    if binding and not binding.identifies(version):
        return _omit_tags(tags, {*_EVALUATION_TAGS, *HISTORY_TAGS})
    if binding or not version.copied_from:
        return tags
    return _select_tags_written_after_copy(version, tags)


def get_verdict(version: ModelVersion) -> RecordedVerdict | None:
    """Return the verdict that mlgate wrote for `version`, or None if it has no such verdict."""
    tag_value = get_own_tags(version).get(VersionTag.VERDICT)
    binding = _get_verdict_binding(version)
    if binding:
        return binding.verdict if tag_value == binding.verdict else None
    if tag_value == "passed":
        return "passed"
    return "failed" if tag_value == "failed" else None


def has_valid_pass(version: ModelVersion) -> bool:
    """Return whether `version` passed in its model, with the trainer's tags that it has now."""
    return get_verdict(version) == "passed" and not describe_invalid_verdict(version)


def describe_invalid_verdict(version: ModelVersion) -> str | None:
    """Return why the verdict tag of `version` does not apply, or None if it does or is absent."""
    number = version.number
    tag_value = version.tags.get(VersionTag.VERDICT, UNSET_VALUE)
    if tag_value == UNSET_VALUE:
        return None
    if VersionTag.VERDICT not in get_own_tags(version):
        binding = Binding.parse_tag(version)
        origin = VersionReference(binding.version, binding.model) if binding else None
        origin = origin or version.copied_from
        return f"Version {number} is a copy, and its verdict is that of {origin}."
    verdict = get_verdict(version)
    if verdict is None:
        return (
            f"The evaluated tag of version {number} is {tag_value!r}, which is not mlgate's, so "
            "the version must be evaluated again."
        )
    return _describe_changed_tags(version) if verdict == "passed" else None


def has_changed_source(refit: ModelVersion, source: ModelVersion) -> bool:
    """Return whether the `train_end` of `source` has changed since `refit` got its verdict."""
    binding = _get_verdict_binding(refit)
    return binding is not None and binding.source_train_end != _compute_train_end_digest(source)


def get_scored_version(version: ModelVersion) -> VersionReference | None:
    """Return the version whose scores the refit `version` carries, or None if it carries none."""
    return VersionReference.parse(get_own_tags(version).get(VersionTag.SCORED_VERSION, ""))


def get_evaluation_time(version: ModelVersion) -> float:
    """Return the `evaluated_at` tag in seconds since the Unix epoch, or 0 if it is invalid."""
    try:
        return datetime.fromisoformat(version.tags.get(VersionTag.EVALUATED_AT, "")).timestamp()
    except ValueError:
        return 0


def _describe_changed_tags(version: ModelVersion) -> str | None:
    binding = _get_verdict_binding(version)
    refit_tag = _normalize_refit_tag(version)
    if binding:
        is_changed = {
            VersionTag.REFIT_OF: binding.refit_of != _compute_digest(refit_tag),
            VersionTag.TRAIN_END: binding.train_end != _compute_train_end_digest(version),
        }
    elif version.copied_from and refit_tag:
        return (
            f"Version {version.number} is a copy of a refit, and an earlier release resolved its "
            "refit_of tag in the wrong model."
        )
    else:
        scored_tag = get_own_tags(version).get(VersionTag.SCORED_VERSION)
        is_changed = {VersionTag.REFIT_OF: scored_tag != refit_tag}
    key = next((key for key in is_changed if is_changed[key]), None)
    return key and f"The {key} tag of version {version.number} has changed since it passed."


def _get_verdict_binding(version: ModelVersion) -> Binding | None:
    """Return the binding of the latest evaluation, or None if an earlier release ran it."""
    binding = Binding.parse_tag(version)
    run_digest = _compute_digest(version.tags.get(VersionTag.RUN_ID))
    return binding if binding and binding.run == run_digest else None


def _select_tags_written_after_copy(version: ModelVersion, tags: dict[str, str]) -> dict[str, str]:
    """Return the own `tags` of a copy that has no binding, by the times that they record."""
    copy_time = (version.registered_at or 0) / 10**9
    copied_keys = {VersionTag.PREDECESSORS}
    if get_evaluation_time(version) <= copy_time:
        copied_keys |= _EVALUATION_TAGS
    for key in (VersionTag.PROMOTED, VersionTag.ROLLED_BACK):
        change = AliasChange.parse_tag(tags.get(key))
        if change is None or change.at.timestamp() <= copy_time:
            copied_keys.add(key)
    own_tags = _omit_tags(tags, copied_keys)
    # `promoted_over` records no time, and a first promotion did not overwrite the copied value.
    promotion = AliasChange.parse_tag(own_tags.get(VersionTag.PROMOTED))
    if promotion and promotion.previous:
        own_tags[VersionTag.PREDECESSORS] = str(promotion.previous)
    return own_tags


def _omit_tags(tags: dict[str, str], keys: set[VersionTag]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if key not in keys}


def _normalize_refit_tag(version: ModelVersion) -> str | None:
    tag_value = version.tags.get(VersionTag.REFIT_OF)
    reference = VersionReference.parse(tag_value or "")
    return reference.format_tag() if reference else tag_value


def _compute_train_end_digest(version: ModelVersion | None) -> str:
    return _compute_digest(version.tags.get(VersionTag.TRAIN_END) if version else None)


def _compute_digest(text: str | None) -> str:
    if text is None:
        return ""
    return hashlib.sha256(text.strip().encode()).hexdigest()[:_DIGEST_LENGTH]


def _get_creation_milliseconds(version: ModelVersion) -> int | None:
    return version.registered_at and version.registered_at // 10**6


def _abbreviate_name(model_name: str) -> str:
    """Return `model_name` with a bounded length, and without characters that JSON escapes."""
    name = re.sub(r'["\\\x00-\x1f]', "_", model_name)
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    return f"{name[: _MAX_NAME_LENGTH - _DIGEST_LENGTH - 3]}...{_compute_digest(model_name)}"
