"""Escaping of user-provided text for each output format."""

import re

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKDOWN_SYNTAX = r"[\\`*_\[\]<>|~&$@#!]|:(?=\S*/|[a-z]\w+:)|(?<=www)\."


def escape_unprintable(text: str) -> str:
    r"""Return `text` as one line, with no terminal escape sequence and nothing illegal in XML.

    >>> print(escape_unprintable("a\x1b[31m\nb"))
    a\x1b[31m\nb
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_markdown(text: str) -> str:
    r"""Return `text` with Markdown syntax, autolinks and unprintable characters escaped.

    >>> print(escape_markdown("<b>|[x](y) snake_case"))
    \<b\>\|\[x\](y) snake\_case
    """
    return re.sub(_MARKDOWN_SYNTAX, r"\\\g<0>", escape_unprintable(text))
