"""Exit codes keep their meaning when an output stream fails."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support.frames import create_panel
from tests.support.processes import NOISY_MODEL, SECRET
from tests.support.project import MLGATE

# The shell's standard input is a pipe that has no reader.
CLOSED_PIPE = ">&0 </dev/null"
FULL_DISK = ">/dev/full"
FULL_DISK_MESSAGE = "Standard output cannot be written: No space left on device.\n"
SCORE_ARGUMENTS = "score f.csv --actual y --prediction f --time t --series id"


def run_redirected(arguments, redirection, cwd=None, env=None):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    with os.fdopen(write_fd, "wb") as closed_pipe:
        return subprocess.run(
            ["sh", "-c", f'exec "$0" {arguments} {redirection}', MLGATE],
            cwd=cwd,
            env=os.environ | (env or {}),
            stdin=closed_pipe,
            capture_output=True,
            text=True,
            timeout=100,
        )


@pytest.mark.parametrize(
    ("arguments", "redirection", "expected_exit_code", "expected_stderr"),
    [
        ("--help", CLOSED_PIPE, 0, ""),
        ("--version", FULL_DISK, 2, f"Error: {FULL_DISK_MESSAGE}"),
        ("--version", "<&- >&- 2>&-", 0, ""),
        ("--no-such-option", f"2{CLOSED_PIPE}", 2, ""),
        ("--no-such-option", f"2{FULL_DISK}", 2, ""),
    ],
)
def test_command_without_verdict_never_exits_1(
    arguments, redirection, expected_exit_code, expected_stderr
):
    result = run_redirected(arguments, redirection)
    assert (result.returncode, result.stderr) == (expected_exit_code, expected_stderr)


def test_import_error_exits_2(tmp_path):
    (tmp_path / "typer.py").write_text("raise ImportError('broken installation')")
    result = run_redirected("--version", "", env={"PYTHONPATH": str(tmp_path)})
    assert (result.returncode, "broken installation" in result.stderr) == (2, True)


@pytest.mark.services
def test_passed_version_exits_0_with_broken_streams(project):
    project.register(f"{NOISY_MODEL}\nreturn rows['x']")
    env = {"HUB_TOKEN": SECRET, "GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "/dev/full"}
    directory = project.config.parents[1]
    result = run_redirected("evaluate", f"{FULL_DISK} 2{CLOSED_PIPE}", directory, env)
    assert (result.returncode, project.aliases) == (0, {"candidate": 1})
    result = run_redirected("promote", f"{FULL_DISK} <&-", directory)
    assert (result.returncode, result.stderr) == (0, f"Warning: {FULL_DISK_MESSAGE}")
    assert project.aliases["champion"] == 1
    assert run_redirected("rollback", "<&- >&- 2>&-", directory).returncode == 1


@pytest.mark.services
@pytest.mark.parametrize(
    ("max_mae", "redirection", "expected_exit_code"),
    [(99, CLOSED_PIPE, 0), (0, f"{FULL_DISK} 2>&-", 1), (None, FULL_DISK, 2)],
)
def test_score_exit_code_follows_the_verdict(tmp_path, max_mae, redirection, expected_exit_code):
    create_panel().to_csv(tmp_path / "f.csv", index=False)
    (tmp_path / "policy.yaml").write_text(f"evaluation: {{max_mae: {max_mae}}}")
    arguments = SCORE_ARGUMENTS + " --config policy.yaml" * (max_mae is not None)
    env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path), "GITHUB_OUTPUT": "out"}
    result = run_redirected(arguments, redirection, tmp_path, env)
    assert (result.returncode, "Traceback" in result.stderr) == (expected_exit_code, False)
    assert (tmp_path / "out").read_text().startswith("verdict=")


@pytest.mark.services
def test_non_blocking_pipe_receives_the_whole_output():
    read_fd, write_fd = os.pipe()
    fcntl.fcntl(write_fd, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(write_fd, False)
    with subprocess.Popen([MLGATE, "schema"], stdout=write_fd) as process:
        os.close(write_fd)
        with os.fdopen(read_fd, "rb", buffering=0) as pipe:
            first_byte = pipe.read(1)
            time.sleep(0.1)  # The writer fills the pipe meanwhile.
            output = first_byte + pipe.read()
    assert len(output) > 4096
    assert (process.returncode, "properties" in json.loads(output)) == (0, True)


@pytest.mark.parametrize(("final_exit_code", "expected_exit_code"), [(None, 2), (0, 0)])
def test_signal_while_printing_keeps_the_final_exit_code(final_exit_code, expected_exit_code):
    code = (
        "from mlgate.cli.console import run_program, set_final_exit_code\n"
        f"set_final_exit_code({final_exit_code})\n"
        "raise SystemExit(run_program(lambda: print('x' * 10**6)))"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGTERM)
        assert process.wait(10) == expected_exit_code
