"""Redacting credentials from everything that mlgate prints or stores.

A pattern matches the credentials of a well-formed URI. It misses credentials that make a URI
malformed, and those are the ones that appear in error messages. So known secret values are masked
too: those in environment variables, and those in any settings passed to `register_secrets`.
"""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MASK = "***"

_USERINFO = re.compile(r"(?<=://)(?:[^\s/@:]*:\S*|[^\s/]*)@")
_SECRET_PARAMETER = (
    r"[?&;][\w.-]*(?:password|pwd|token|secret|key|sig|signature|credential|connect)="
)
_BEARER_TOKEN = re.compile(r"(?<=Bearer )[^\s'\"]{8,}")
# pydantic truncates the input that it quotes, so a secret in it no longer matches its known value.
_PYDANTIC_INPUT = re.compile(r" \[type=\w+, input_value=.*, input_type=\w+](?:\s+For further.*)?")
_SECRET_NAME = re.compile(
    r"(?:token|secret|password|passwd|passphrase|[_.]pwd|[_.]pass|connection.?string"
    r"|(?:access|account|api|secret|private).?key(?:_content)?)$",
    re.I,
)
# A model's parameters have arbitrary names, and masking a harmless one hides little.
_SECRET_KEY = (
    r"(?:secret|passw(?:or)?d|passphrase|credential|authorization|cookie|connection.?string)[\w-]*"
    r"|token|key|key.?(?:id|content)|(?<![a-z])(?:auth|pwd|pass|pat|sas)"
)
# Such a name, as in `name=x`, `'name': x`, `('name', x)` or `--name x`.
_SECRET_ASSIGNMENT = re.compile(
    rf"""(?:{_SECRET_KEY})[\\'"]*\s*[:=,]|--[\w-]{{0,40}}(?:{_SECRET_KEY})\s""", re.I
)
_URI_NAME = re.compile(r"(?:uri|url|path|registry|dsn|proxy)$", re.I)
_PARSER_DELIMITERS = re.compile(r"""[\s:/?#@&;=,\[\]{}\\'"]+""")
_MIN_FRAGMENT_LENGTH = 4
# A secret that matches this pattern may also occur in ordinary text.
_COMMON_WORD = re.compile(r"[a-z]{1,10}|[A-Z]?[a-z]{1,4}|.{1,3}|\d{1,5}", re.S)

_registered_secrets: set[str] = set()


def register_secrets(settings: Any, name: str = "") -> None:
    """Make `redact` mask every password, token and URI credential in the nested `settings`.

    `name` is the key under which `settings` are stored, if there is one.
    """
    _registered_secrets.update(_find_secrets(settings, name))


def redact(text: str, *, is_third_party: bool = False) -> str:
    """Return `text` with every credential masked.

    A password that is a common word, such as `mlflow`, is masked only inside a URI, because masking
    it in mlgate's messages would reveal it. In another library's text (`is_third_party`) it is
    masked everywhere, as are the fragments that a parser may have split a secret into.

    >>> register_secrets({"tracking_uri": "me:open sesame@host:5000"})
    >>> redact("Cannot reach me:open sesame@host:5000")
    'Cannot reach ***@host:5000'
    >>> redact("bad port 'sesame'", is_third_party=True)
    "bad port '***'"
    """
    secrets = frozenset(_registered_secrets) | _find_environment_secrets(tuple(os.environ.items()))
    return _mask_secrets(text, secrets, is_third_party=is_third_party)


def redact_registered_secrets(text: str) -> str:
    """Return `redact(text)` without reading the environment, whose size then does not affect it.

    This is for streams. Their owner passes the environment to `register_secrets` once.
    """
    return _mask_secrets(text, frozenset(_registered_secrets), is_third_party=False)


def watch_environment(callback: Callable[[str, str], None]) -> None:
    """Call `callback(name, value)` whenever a variable that contains a secret is set.

    It replaces `os.putenv`, which `os.environ` calls, so use it only in a process that mlgate owns.
    """
    original_putenv = os.putenv

    def set_variable(name: Any, value: Any) -> None:
        original_putenv(name, value)
        if any(_find_secrets(os.fsdecode(value), os.fsdecode(name))):
            callback(os.fsdecode(name), os.fsdecode(value))

    os.putenv = set_variable


def _mask_secrets(text: str, secrets: frozenset[str], *, is_third_party: bool) -> str:
    text = _PYDANTIC_INPUT.sub(". ", text)
    secret_pattern = _compile_secret_pattern(secrets, is_third_party=is_third_party)
    if secret_pattern:
        text = secret_pattern.sub(_get_mask, text)
    return _BEARER_TOKEN.sub(MASK, redact_uri_credentials(text))


def redact_uri_credentials(text: str) -> str:
    """Mask the URI credentials in `text` by pattern only, without using known secret values.

    The result is therefore the same on every machine. Policy digests depend on it.

    >>> redact_uri_credentials("postgresql://me:p@ss/word@db/mlflow?password=x&sslmode=require")
    'postgresql://***@db/mlflow?password=***&sslmode=require'
    """
    text = _USERINFO.sub(f"{MASK}@", text)
    return re.sub(rf"(?i)({_SECRET_PARAMETER})[^\s&;'\"]+", rf"\1{MASK}", text)


def redact_parameter(name: str, value: str) -> str:
    """Return the `value` of a model's parameter `name`, with every credential masked.

    The whole value is masked if `name`, or a key within the value, is that of a secret.

    >>> redact_parameter("client__api_key", "abc"), redact_parameter("max_tokens", "5")
    ('***', '5')
    >>> redact_parameter("options", "{'user': 'me', 'password': 'abc'}")
    '***'
    """
    if _SECRET_ASSIGNMENT.search(f"{name}={value}"):
        return MASK
    return redact(value)


def _get_mask(match: re.Match[str]) -> str:
    return f"{MASK}@" if match[0].endswith("@") else MASK


def _find_secrets(value: Any, name: str) -> Iterator[str]:
    """Yield the secrets in `value`, which is stored under the key `name` and may be nested."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _find_secrets(item, name if _SECRET_NAME.search(name) else str(key))
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _find_secrets(item, name)
    elif isinstance(value, (str, int, float)) and not isinstance(value, bool):
        if _SECRET_NAME.search(name):
            yield str(value)
        if "://" in str(value) or _URI_NAME.search(name):
            yield from _find_uri_secrets(str(value))


def _find_uri_secrets(uri: str) -> Iterator[str]:
    """Yield the secrets in `uri`. The scheme is optional, and the userinfo ends at the last `@`."""
    yield from re.findall(rf"(?is){_SECRET_PARAMETER}([^&]+)", uri)
    address = re.sub(r"^\s*[\w+.-]+://", "", uri)
    userinfo = address.rpartition("@")[0]
    user, colon, password = userinfo.partition(":")
    if userinfo and "/" not in user and (colon or address != uri):
        yield f"{userinfo}@"
        # Userinfo with no password may be a token in HTTP. In other schemes it is a user name.
        if colon or uri.lstrip().startswith("http"):
            yield password or user


@lru_cache(1)
def _find_environment_secrets(variables: tuple[tuple[str, str], ...]) -> frozenset[str]:
    return frozenset(_find_secrets(dict(variables), ""))


@lru_cache(4)
def _compile_secret_pattern(
    secrets: frozenset[str], *, is_third_party: bool
) -> re.Pattern[str] | None:
    """Return a pattern that matches any encoding of `secrets`, or None if there is none to mask."""
    forms = {form for secret in secrets for form in (secret, unquote(secret))}
    # A stream is redacted line by line, and a logger may add a prefix to each line of a key.
    values = {part.strip() for form in forms for part in (form, *form.splitlines())} - {""}
    if is_third_party:
        passwords = [value for value in values if not value.endswith("@")]
        values |= {
            fragment
            for password in passwords
            for fragment in _PARSER_DELIMITERS.split(password)
            if len(fragment) >= _MIN_FRAGMENT_LENGTH
        }
    common_words = set(filter(_COMMON_WORD.fullmatch, values))
    literals = {
        _fold_case(encoded)
        for value in values - common_words
        for encoded in _get_encoded_forms(value)
    }
    patterns = [_build_trie_pattern(sorted(literals))] if literals else []
    if is_third_party:
        longest_first = sorted(common_words, key=len, reverse=True)
        patterns += [rf"\b{re.escape(word)}\b" for word in longest_first]
    return re.compile("|".join(patterns), re.I) if patterns else None


def _fold_case(text: str) -> str:
    """Return `text` in lower case, except for characters whose lower case has another length."""
    return "".join(char.lower() if len(char.lower()) == 1 else char for char in text)


def _build_trie_pattern(sorted_literals: list[str]) -> str:
    """Return a pattern that matches the longest of `sorted_literals`, which are distinct.

    Unlike a flat alternation, its cost at each position barely depends on their number.

    >>> _build_trie_pattern(["ab", "abc", "ad"])
    'a(?:b(?:c|)|d)'
    """
    prefix = os.path.commonprefix(sorted_literals)  # noqa: RUF071 (they are not paths)
    if len(sorted_literals) == 1:
        return re.escape(prefix)
    suffixes = [literal[len(prefix) :] for literal in sorted_literals]
    branches = [
        _build_trie_pattern(list(group))
        for _, group in itertools.groupby(suffixes, key=lambda suffix: suffix[:1])
    ]
    branches.sort(key=lambda branch: not branch)  # The empty branch must be tried last.
    return f"{re.escape(prefix)}(?:{'|'.join(branches)})"


def _get_encoded_forms(value: str) -> set[str]:
    """Return `value` verbatim, escaped as in Python and JSON, and percent-encoded."""
    raw_bytes = value.encode(errors="surrogateescape")
    percent_encoded = {quote(raw_bytes), quote(raw_bytes, safe=""), quote_plus(raw_bytes)}
    return {
        value,
        repr(value)[1:-1],
        ascii(value)[1:-1],
        repr(raw_bytes)[2:-1],
        json.dumps(value)[1:-1],
        *percent_encoded,
    }
