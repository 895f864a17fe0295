"""Every process that a worker starts ends with the worker, or with the main process."""

import subprocess
import sys

import pytest

from mlgate import GateError
from mlgate.workers.pool import WorkerLostError, start_workers
from tests.support.environments import find_python_or_skip
from tests.support.processes import assert_exited

# It starts a child, an orphan, a fork that inherits the worker's pipes, and a new session.
START_CHILDREN = """
import os, subprocess, time
pids = [os.getpid(), subprocess.Popen(["sleep", "60"]).pid]
pids.append(int(subprocess.check_output("sleep 60 >/dev/null & echo $!", shell=True)))
pids.append(os.fork())
if not pids[-1]:
    time.sleep(60)
    os._exit(0)
pids.append(subprocess.Popen(["sleep", "60"], start_new_session=True).pid)
with open({path!r}, "w") as file:
    print(*pids, file=file)
"""
# The match holds the GIL, so no other thread of the worker can run.
HOLD_GIL = """
import re
print("started", flush=True)
re.match("(a+)+b", "a" * 99)
"""
RUN_WORKER = """
import sys
from pathlib import Path
from mlgate.workers.pool import WorkerPool
worker = WorkerPool().acquire_external_worker(Path(sys.argv[1]), {}, is_new_environment=True)
worker.build_object("builtins:exec", sys.argv[2], {}, timeout=60).result()
"""


@pytest.fixture
def pid_path(tmp_path):
    return tmp_path / "pids"


def read_pids(path):
    return list(map(int, path.read_text().split()))


@pytest.mark.parametrize("python_version", [None, "3.9"])
@pytest.mark.parametrize(
    ("ending", "expected_error"),
    [("pass", None), ("os._exit(3)", "died with exit code 3"), ("os.kill(pids[0], 9)", "signal 9")],
)
def test_descendants_end_with_the_worker(pid_path, python_version, ending, expected_error):
    code = START_CHILDREN.format(path=str(pid_path)) + ending
    with start_workers(2) as pool:
        if python_version:
            python = find_python_or_skip(python_version)
            worker = pool.acquire_external_worker(python, {}, is_new_environment=True)
        else:
            worker = pool.acquire_worker()
        error = worker.build_object("builtins:exec", code, {}, timeout=30).exception()
        if expected_error:
            assert expected_error in str(error)
            assert_exited(read_pids(pid_path)[:-1], timeout=5)
            assert pool.acquire_worker().build_object("os:getpid", timeout=30).result() is None
        else:
            assert error is None
    assert_exited(read_pids(pid_path))


def test_descendants_end_after_a_timeout(pid_path):
    with start_workers(1) as pool:
        worker = pool.acquire_worker()
        code = START_CHILDREN.format(path=str(pid_path))
        worker.build_object("builtins:exec", code, {}, timeout=30).result()
        with pytest.raises(WorkerLostError, match=r"timed out after 0\.05 s"):
            worker.build_object("time:sleep", 60, timeout=0.05).result()
        assert_exited(read_pids(pid_path), timeout=5)


@pytest.mark.services
def test_unresponsive_worker_ends_after_sigkill_of_the_main_process(pid_path):
    ignore_sigterm = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)"
    code = ignore_sigterm + START_CHILDREN.format(path=str(pid_path)) + HOLD_GIL
    command = [sys.executable, "-c", RUN_WORKER, find_python_or_skip("3.9"), code]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        assert process.stderr.readline() == b"started\n"
        process.kill()
        process.communicate(timeout=1)  # No other process has the pipe.
    assert_exited(read_pids(pid_path), timeout=10)


@pytest.mark.services
def test_model_that_dies_in_joblib_leaves_no_process_or_shared_memory(project, pid_path, tmp_path):
    memmap_directory = tmp_path / "memmaps"
    memmap_directory.mkdir()
    project.register(
        "import joblib, psutil\n"
        f"with joblib.Parallel(2, max_nbytes=1, temp_folder={str(memmap_directory)!r}) as run:\n"
        "    run(joblib.delayed(len)(np.zeros(99)) for _ in range(2))\n"
        f"    assert os.listdir({str(memmap_directory)!r})\n"
        "    pids = [child.pid for child in psutil.Process().children()]\n"
        f"    print(*pids, file=open({str(pid_path)!r}, 'w'), flush=True)\n"
        "    os.kill(os.getpid(), 9)"
    )
    with pytest.raises(GateError, match="died on signal 9"):
        project.evaluate()
    assert len(read_pids(pid_path)) >= 3
    assert_exited(read_pids(pid_path))
    assert list(memmap_directory.iterdir()) == []


def test_worker_starts_while_the_standard_descriptors_are_closed():
    code = f"import os; os.closerange(0, 3){RUN_WORKER}"
    command = [sys.executable, "-c", code, find_python_or_skip("3.9"), "print('line')"]
    assert subprocess.run(command, timeout=30).returncode == 0
