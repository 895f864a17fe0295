"""The record of a promotion or a rollback, which is stored in a tag as JSON."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ValidationError

MAX_REASON_LENGTH = 100  # Two reasons share a tag, because the number of tags is limited too.
_OPTIONAL_FIELDS = {"labels_end", "reason"}


class AliasChange(BaseModel, frozen=True):
    """One change of champion. `previous` equals `champion` when nothing had to change."""

    action: Literal["promote", "rollback"]
    champion: int
    previous: int | None
    by: str
    at: datetime
    passed: bool = True
    """Whether the new champion was tagged passed. A rollback does not require it."""
    labels_end: datetime | None = None
    """For a rollback by `mlgate monitor`, the time of the last label that it was based on."""
    reason: str | None = None
    """It is stored in another tag, because the length of a tag is limited."""

    def __str__(self) -> str:
        if self.champion == self.previous:
            return f"Version {self.champion} is already the champion."
        if self.action == "rollback":
            suffix = "" if self.passed else ", which is not tagged passed"
            return f"Rolled back from version {self.previous} to version {self.champion}{suffix}."
        suffix = f", in place of version {self.previous}" if self.previous else ""
        return f"Promoted version {self.champion} to champion{suffix}."

    def format_tag(self) -> str:
        """Return the text that `parse_tag` reads."""
        return self.model_dump_json(exclude={"reason"} if self.labels_end else _OPTIONAL_FIELDS)

    def format_reasons_tag(self, old_value: str) -> str:
        """Return `old_value` of the tag `move_reasons`, with the line of this action replaced."""
        other_lines = [line for line in old_value.splitlines() if not line.startswith(self.action)]
        return "\n".join([*other_lines[-1:], f"{self._reason_prefix}{self.reason}"])

    def with_reason_from(self, tag_value: str) -> AliasChange:
        """Return a copy with its reason, if the value of the tag `move_reasons` has one."""
        for line in tag_value.splitlines():
            if line.startswith(self._reason_prefix):
                return self.model_copy(update={"reason": line.removeprefix(self._reason_prefix)})
        return self

    @property
    def _reason_prefix(self) -> str:
        """The start of its reason's line. The time tells it from another change's reason."""
        return f"{self.action} {self.at:%M%S%f}: "

    @classmethod
    def parse_tag(cls, value: str | None) -> AliasChange | None:
        """Return the change in a tag's `value`, or None if it is absent or another tool's."""
        try:
            return cls.model_validate_json(value or "")
        except ValidationError:
            return None
