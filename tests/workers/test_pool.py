"""Worker processes: forking and remote calls."""

import os
import sys

import pytest

from mlgate import GateError, load_config
from mlgate.registry.proxy import connect_with_config
from mlgate.workers.pool import start_workers

pytestmark = pytest.mark.cold

# This runs at the start of every interpreter, so it logs every fork.
FORK_LOGGER_SCRIPT = """
import os, threading, time
def log_thread_count():
    print(len(os.listdir("/proc/self/task")), file=open({log!r}, "a"))
os.register_at_fork(before=log_thread_count)
if {has_extra_thread}:
    threading.Thread(target=time.sleep, args=[60], daemon=True).start()
"""


@pytest.mark.parametrize(
    ("has_extra_thread", "expected_thread_counts"), [(False, ["1", "1"]), (True, [])]
)
def test_worker_forks_only_while_single_threaded(
    tmp_path, monkeypatch, has_extra_thread, expected_thread_counts
):
    log_path = tmp_path / "forks"
    log_path.touch()
    code = FORK_LOGGER_SCRIPT.format(log=str(log_path), has_extra_thread=has_extra_thread)
    (tmp_path / "sitecustomize.py").write_text(code)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    with start_workers(2) as pool:
        workers = [pool.acquire_worker(), pool.acquire_worker()]
        for worker in workers:
            worker.build_object("os:environ.copy", timeout=60)
        values = [
            worker.call_method("get", "OPENBLAS_NUM_THREADS", timeout=60).result()
            for worker in workers
        ]
    assert log_path.read_text().split() == expected_thread_counts
    assert values[0] == os.environ.get("OPENBLAS_NUM_THREADS") == values[1]


def test_registry_proxy_forwards_arguments_keywords_and_errors(project):
    project.register()
    with (
        start_workers(1) as pool,
        connect_with_config(load_config(project.config), pool) as registry,
    ):
        assert (
            registry.get_version(1)
            == registry.get_version(number=1)
            == project.connect_registry().get_version(1)
        )
        with pytest.raises(GateError, match="no attribute 'no_such_method'"):
            registry.no_such_method()
