"""Assertions on the processes that a test started, and on their output."""

import time

import psutil

from tests.support.secrets import assert_redacted

SECRET = "Zq7pLm2x-Zb4nRt9w"
# It expects `SECRET` in the variable HUB_TOKEN.
NOISY_MODEL = r"""
import os
token = os.environ["HUB_TOKEN"]
print("print", token)
os.write(2, f"descriptor {token}\n".encode())
os.system("echo child $HUB_TOKEN; echo ::error::model >&2")
for byte in f"bytewise {token}\n".encode():
    os.write(1, bytes([byte]))
os.environ["DB_PASSWORD"] = "Zd0tenv1"
os.system("echo dotenv $DB_PASSWORD")
"""


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_exited(pids, timeout=0):
    """Assert that all of `pids` have exited within `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert list(filter(is_running, pids)) == []


def assert_noisy_output_is_filtered(output):
    """Assert that `output` has every line of `NOISY_MODEL`, redacted and escaped."""
    lines = set(output.splitlines())
    sources = ("print", "descriptor", "child", "bytewise", "dotenv")
    assert {f"{source} ***" for source in sources} | {": :error::model"} <= lines
    assert "::error::model" not in lines
    assert_redacted(f"{SECRET} Zd0tenv1", output)
