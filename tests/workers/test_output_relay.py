"""Redaction and escaping of everything that a worker and its descendants write."""

import os
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlgate.core.redaction import register_secrets
from mlgate.workers.output_relay import MAX_LINE_LENGTH, OutputFilter
from mlgate.workers.pool import start_workers
from tests.support.environments import find_python_or_skip
from tests.support.processes import NOISY_MODEL, SECRET, assert_noisy_output_is_filtered
from tests.support.secrets import SECRETS, assert_redacted


def filter_in_chunks(data, chunk_size):
    output_filter = OutputFilter()
    chunks = (data[index : index + chunk_size] for index in range(0, len(data), chunk_size))
    return b"".join(map(output_filter.filter_chunk, chunks)) + output_filter.flush()


def run_in_worker(code, python=None):
    with start_workers(1) as pool:
        if python:
            worker = pool.acquire_external_worker(python, {}, is_new_environment=True)
        else:
            worker = pool.acquire_worker()
        worker.build_object("builtins:exec", code, {}, timeout=60).result()


@given(SECRETS, st.integers(1, 40))
def test_secret_is_redacted_for_any_chunk_size(monkeypatch, secret, chunk_size):
    monkeypatch.setattr("mlgate.core.redaction._registered_secrets", set())
    register_secrets({"password": secret})
    output = filter_in_chunks(f"before {secret} after".encode(), chunk_size).decode()
    assert_redacted(secret, output)
    assert output.startswith("before ***")
    assert output.endswith(" after\n")


@given(st.binary().filter(lambda data: not set(data) & set(b":#=")), st.integers(1, 9))
def test_other_bytes_are_unchanged(data, chunk_size):
    assert filter_in_chunks(data + b"\n", chunk_size) == data + b"\n"


@pytest.mark.parametrize("chunk_size", [1, 100])
def test_ci_commands_are_escaped_after_any_line_ending(chunk_size):
    data = b"::a::\n \t::b::\r::c::\r\nstd::d ##[e] ##vso[f]"
    expected = b": :a::\n \t: :b::\r: :c::\r\nstd::d # #[e] # #vso[f]\n"
    assert filter_in_chunks(data, chunk_size) == expected


def test_long_line_is_broken_without_exposing_a_secret():
    register_secrets({"token": SECRET})
    output_filter = OutputFilter()
    first_output = output_filter.filter_chunk(b"." * MAX_LINE_LENGTH + SECRET[:9].encode())
    last_output = output_filter.filter_chunk(SECRET[9:].encode()) + output_filter.flush()
    assert len(first_output) > MAX_LINE_LENGTH / 2
    assert (first_output + last_output).replace(b"\n", b"") == b"." * MAX_LINE_LENGTH + b"***"


def test_each_line_of_a_key_is_redacted_behind_a_log_prefix():
    register_secrets({"private_key": "Zaaaa111\nZbbbb222"})
    assert filter_in_chunks(b"INFO Zaaaa111\nINFO Zbbbb222\n", 100) == b"INFO ***\nINFO ***\n"


def test_secret_that_extends_another_is_redacted_entirely():
    register_secrets({"password": ["Zaaaa111", "zAAAA111Zbbbb222", "Zaaaa999"]})
    assert filter_in_chunks(b"Zaaaa111Zbbbb222 Zaaaa111 Zaaaa999", 100) == b"*** *** ***\n"


def test_evaluate_filters_all_model_output(project, monkeypatch, capfd):
    monkeypatch.setenv("HUB_TOKEN", SECRET)
    project.register(f"{NOISY_MODEL}\nreturn rows['x']")
    assert project.evaluate().passed
    assert_noisy_output_is_filtered(capfd.readouterr().err)


def test_worker_in_python_3_9_filters_all_output(monkeypatch, capfd):
    monkeypatch.setenv("HUB_TOKEN", SECRET)
    run_in_worker(NOISY_MODEL, find_python_or_skip("3.9"))
    assert_noisy_output_is_filtered(capfd.readouterr().err)


def test_filter_does_not_read_the_environment(monkeypatch):
    monkeypatch.setattr(type(os.environ), "__iter__", lambda _: pytest.fail("It was read."))
    try:
        output = filter_in_chunks(b"line\n", 1)
    finally:
        monkeypatch.undo()
    assert output == b"line\n"


@pytest.mark.services
def test_million_lines_take_seconds_in_a_large_environment(monkeypatch, capfd):
    for index in range(2000):
        monkeypatch.setenv(f"SERVICE_{index}_TOKEN", f"Z{index * 7919:08x}q")
    start_time = time.monotonic()
    run_in_worker("for index in range(10**6): print('iteration', index)")
    assert time.monotonic() - start_time < 45
    assert capfd.readouterr().err.splitlines() == [f"iteration {index}" for index in range(10**6)]


def test_broken_stderr_does_not_block_or_fail_the_worker(monkeypatch):
    with Path("/dev/full").open("w") as full_device:
        monkeypatch.setattr(sys, "__stderr__", full_device)
        with start_workers(1) as pool:
            worker = pool.acquire_worker()
            future = worker.build_object("builtins:print", "line\n" * 100_000, timeout=60)
            assert future.result() is None
