"""Process-wide state that only a command may modify: streams, signal handlers and exit codes."""

import os
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout

from mlgate.cli.standard_streams import replace_standard_streams
from mlgate.core.ci_commands import escape_ci_commands
from mlgate.core.errors import GateError, Refused, describe_error
from mlgate.core.formatting import BUILD_STEP_PREFIX, ProgressCallback
from mlgate.core.redaction import redact
from mlgate.report.render.escaping import escape_unprintable

EXIT_FAILED = 1
EXIT_NO_VERDICT = 2
_PROGRESS_INTERVAL_SECONDS = 5
_TYPER_INTERRUPT_EXIT_CODE = 130
_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]

_final_exit_code: int | None = None


def run_program(run_app: Callable[[], None]) -> int:
    """Call `run_app` with mlgate's streams and signal handlers, and return the exit code.

    Python and Typer exit with 1 after an error of their own, which would mean a failed model.
    """
    stdout_file = replace_standard_streams()
    exit_code = 0
    try:
        try:
            _install_signal_handlers()
            run_app()
        except SystemExit as error:
            if error.code == _TYPER_INTERRUPT_EXIT_CODE:
                raise KeyboardInterrupt from None
            exit_code = int(error.code or 0)
        finally:
            _ignore_stop_signals()
    except BaseException as error:
        exit_code = _report_error(error)
    sys.stdout.flush()
    # A reader such as `head` closes the pipe once it has read enough, which is not an error.
    if stdout_file.error and not isinstance(stdout_file.error, BrokenPipeError):
        severity = "Error" if _final_exit_code is None else "Warning"
        reason = stdout_file.error.strerror
        print_to_stderr(f"{severity}: Standard output cannot be written: {reason}.")
        exit_code = exit_code or EXIT_NO_VERDICT
    return exit_code if _final_exit_code is None else _final_exit_code


def set_final_exit_code(exit_code: int) -> None:
    """Make the process exit with `exit_code`, even if printing the result fails or is interrupted.

    Call it once there is a verdict or a completed write, which another exit code would contradict.
    """
    global _final_exit_code
    _final_exit_code = exit_code


def is_github_actions() -> bool:
    """Return whether the process runs in a GitHub Actions job."""
    return os.environ.get("GITHUB_ACTIONS") == "true"


def is_colour_enabled() -> bool:
    """Return whether standard output is a terminal and NO_COLOR is unset."""
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


@contextmanager
def run_command(*, annotate_errors: bool = False) -> Iterator[None]:
    """Redirect standard output to standard error, and convert exceptions to exit codes.

    An exception is printed as a message, with its traceback only if MLGATE_DEBUG is set. With
    `annotate_errors`, it is also reported to GitHub Actions.
    """
    stdout_descriptor = os.dup(1)
    os.dup2(2, 1)
    try:
        with (
            warnings.catch_warnings(action="default" if _is_debug_enabled() else "ignore"),
            redirect_stdout(sys.stderr),
        ):
            yield
    except BaseException as error:  # This includes SystemExit: an on-demand view may call exit(0).
        raise SystemExit(_report_error(error, annotate=annotate_errors)) from None
    finally:
        sys.stdout.flush()
        os.dup2(stdout_descriptor, 1)


def print_to_stderr(message: str) -> None:
    """Print `message` to standard error, with control characters and CI commands escaped."""
    text = "\n".join(map(escape_unprintable, message.splitlines()))
    print(escape_ci_commands(text), file=sys.stderr)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that updates a spinner or, without a terminal, logs the steps.

    Logging starts after `_PROGRESS_INTERVAL_SECONDS`, except that build steps are always logged.
    """
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("Starting") as spinner:
            yield lambda step: spinner.update(Text(step))
        return
    start_time = time.monotonic()
    last_log_time = start_time
    last_verb = ""

    def log_step(step: str) -> None:
        nonlocal last_log_time, last_verb
        now = time.monotonic()
        verb = step.partition(" ")[0]
        # Steps with the same verb, such as "Scoring batch 7 of 200", are rate-limited.
        elapsed_seconds = now - (last_log_time if verb == last_verb else start_time)
        if elapsed_seconds > _PROGRESS_INTERVAL_SECONDS or step.startswith(BUILD_STEP_PREFIX):
            print_to_stderr(f"[{now - start_time:.0f} s] {step}")
            last_log_time = now
            last_verb = verb

    yield log_step


def _is_debug_enabled() -> bool:
    return bool(os.environ.get("MLGATE_DEBUG"))


def _install_signal_handlers() -> None:
    for signal_number in _STOP_SIGNALS:
        is_nohup = (
            signal_number.name == "SIGHUP" and signal.getsignal(signal_number) == signal.SIG_IGN
        )
        if not is_nohup:
            signal.signal(signal_number, _handle_signal)


def _ignore_stop_signals() -> None:
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)


def _handle_signal(*_: object) -> None:
    # CI runners send a second signal soon after the first. It must not interrupt the clean-up.
    _ignore_stop_signals()
    raise KeyboardInterrupt


def _report_error(error: BaseException, *, annotate: bool = False) -> int:
    """Print `error` and return its exit code. If `annotate`, also report it to GitHub Actions."""
    if _is_debug_enabled():
        print_to_stderr(_format_traceback(error))
    exit_code, message = _classify_error(error)
    if annotate and is_github_actions():
        from mlgate.report.render.github import write_github_error

        write_github_error(message)
    print_to_stderr(message)
    return exit_code


def _format_traceback(error: BaseException) -> str:
    """Return the redacted tracebacks of `error` and its causes, the root cause first."""
    cause = error.__cause__ or error.__context__
    frames = redact("".join(traceback.format_tb(error.__traceback__)))
    text = f"Traceback (most recent call last):\n{frames}{describe_error(error)}"
    return f"{_format_traceback(cause)}\n\n{text}" if cause else text


def _classify_error(error: BaseException) -> tuple[int, str]:
    """Return the exit code and the message for `error`."""
    match error:
        case Refused():
            return EXIT_FAILED, f"Refused: {error}"
        case GateError():
            prefix = f"Error ({error.check})" if error.check else "Error"
            return EXIT_NO_VERDICT, f"{prefix}: {error}"
        case KeyboardInterrupt() if _final_exit_code is not None:
            return _final_exit_code, "Interrupted while printing the result."
        case KeyboardInterrupt():
            return EXIT_NO_VERDICT, "Interrupted. Run the command again to finish its work."
        case _:
            remedy = "Set MLGATE_DEBUG=1 to print the traceback."
            return EXIT_NO_VERDICT, f"Unexpected error: {describe_error(error)}. {remedy}"
