"""Escaping of the text that a CI runner would execute as a command if it appeared in the log."""

import re

# Runners also end a line at a carriage return.
_LINE_COMMAND = re.compile(r"(?<![^\r\n])([^\S\r\n]*):(?=:)")
_INLINE_COMMAND = re.compile(r"##(?=(?:vso)?\[)")


def escape_ci_commands(text: str) -> str:
    """Insert a space in each CI runner command: `::` at the start of a line, and `##[` anywhere.

    >>> escape_ci_commands("::error::a ##[group]b")
    ': :error::a # #[group]b'
    """
    if "::" in text:
        text = _LINE_COMMAND.sub(r"\1: ", text)
    return _INLINE_COMMAND.sub("# #", text)


def escape_ci_commands_in_json(text: str) -> str:
    """Return equivalent JSON without a literal `##`, which a CI runner may parse as a command."""
    return text.replace("##", "#\\u0023")
