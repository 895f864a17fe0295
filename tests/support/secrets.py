"""Random secrets: alphanumeric tokens separated by characters that are special to parsers."""

import random
import re
import string

from hypothesis import strategies as st

_SEPARATORS = [
    "",
    " ",
    "\n",
    "\t",
    "\r\n",
    "@",
    ":",
    "/",
    "?",
    "#",
    "%",
    "%40",
    "&",
    "=",
    ";",
    "'",
    '"',
]
_SEPARATORS += ["\\", "[", "]", "{", "$", "*", ": ", " #", "é", "€"]


def generate_secret(seed):
    generator = random.Random(seed)
    tokens = [
        "".join(generator.choices(string.ascii_letters + string.digits, k=7)) for _ in range(3)
    ]
    return "".join(
        f"Z{token}{generator.choice(_SEPARATORS)}" for token in tokens[: generator.randint(1, 3)]
    )


SECRETS = st.integers(0, 10**9).map(generate_secret)


def assert_redacted(secret, output):
    """Assert that no token of `secret` is in `output`, which covers escaped and truncated forms."""
    for token in re.findall(r"Z[A-Za-z0-9]{7}", secret):
        assert token.lower() not in output.lower(), output
