"""The exceptions that end a command, and helpers that format their messages."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mlgate.core.redaction import redact

if TYPE_CHECKING:
    from mlgate.core.roles import Role

_MAX_DESCRIPTION_LENGTH = 500


class GateError(Exception):
    """No verdict was reached (exit code 2). The message names the cause and the remedy."""

    def __init__(
        self, message: str, check: str | None = None, leak_role: Role | None = None
    ) -> None:
        super().__init__(redact(message))
        self.check = check
        """The id of the check that prevented the verdict, if any."""
        self.leak_role = leak_role
        """The model that looks better than it is, if such a finding prevented the verdict."""


class GateFailed(ValueError):
    """The model violated a limit (exit code 1). `Report.raise_if_failed` raises this."""


class Refused(ValueError):
    """A promotion or rollback is not allowed (exit code 1)."""


def describe_error(error: BaseException) -> str:
    """Format another library's exception as a single line, with secrets redacted.

    A long message is truncated in the middle, because its start and end are the most informative.
    """
    text = str(error)
    mark = getattr(error, "problem_mark", None)
    if mark:  # PyYAML's message quotes the source line, which may contain a password.
        text = f"at line {mark.line + 1}, column {mark.column + 1}"
    text = " ".join(redact(text, is_third_party=True).split())
    if len(text) > _MAX_DESCRIPTION_LENGTH:
        half_length = _MAX_DESCRIPTION_LENGTH // 2
        text = f"{text[:half_length]} ... {text[-half_length:]}"
    return f"{type(error).__name__}: {text}".rstrip(".: ")


@contextmanager
def wrap_errors(problem: str, remedy: str) -> Iterator[None]:
    """Convert any other exception into a `GateError` that states `problem` and `remedy`."""
    try:
        yield
    except GateError:
        raise
    except Exception as error:
        # The cause is not chained, because a caller's traceback would print its secrets.
        raise GateError(f"{problem} ({describe_error(error)}). {remedy}") from None


def suggest_name(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest match to `name` in `choices`, or lists them."""
    options = list(dict.fromkeys(choices))
    options_by_lowercase = {option.lower(): option for option in options}
    matches = difflib.get_close_matches(name.lower(), options_by_lowercase, n=1)
    if matches:
        return f"Did you mean {options_by_lowercase[matches[0]]}?"
    return f"Choose from: {format_list(options)}." if options else "There are none."


def format_list(names: Iterable[str], max_items: int = 12) -> str:
    """Join the first `max_items` of `names` with commas, and append the count of the others."""
    items = list(names)
    suffix = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(items[:max_items]) + suffix
