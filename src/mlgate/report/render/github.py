"""Output for GitHub Actions: the job summary, annotations and step outputs."""

import os
import sys
from pathlib import Path

from mlgate.core.errors import format_list
from mlgate.core.schemas.report import ReportData
from mlgate.report.render.escaping import escape_unprintable
from mlgate.report.render.markdown import render_error_markdown, render_markdown

_MAX_ANNOTATIONS = 10  # GitHub's limit on error annotations for one step.


def write_github_outputs(report: ReportData) -> None:
    """Write the job summary, the step outputs, and an annotation for each failed check."""
    outputs = {"verdict": report.verdict, "version": str(report.model.version or "")}
    if report.monitoring:
        outputs["rolled_back"] = str(report.monitoring.rolled_back).lower()
    annotations = [(f"{report.subject}: {check.id}", check.message) for check in report.failures]
    if len(annotations) > _MAX_ANNOTATIONS:
        remaining_ids = [check.id for check in report.failures[_MAX_ANNOTATIONS - 1 :]]
        message = f"{len(remaining_ids)} more checks failed: {format_list(remaining_ids)}."
        annotations[_MAX_ANNOTATIONS - 1 :] = [(report.subject, message)]
    _write_outputs(render_markdown(report), outputs, annotations)


def write_github_error(message: str) -> None:
    """Write the job summary, the step output and the annotation of a run with no verdict."""
    _write_outputs(render_error_markdown(message), {"verdict": "error"}, [("No verdict", message)])


def _write_outputs(
    summary: str, outputs: dict[str, str], annotations: list[tuple[str, str]]
) -> None:
    _append_to_environment_file("GITHUB_STEP_SUMMARY", summary)
    output_lines = "".join(f"{name}={value}\n" for name, value in outputs.items())
    _append_to_environment_file("GITHUB_OUTPUT", output_lines)
    for title, message in annotations:
        escaped_title = _escape_command_data(title).replace(":", "%3A").replace(",", "%2C")
        # The runner parses both streams, and standard output is reserved for the result.
        print(f"::error title={escaped_title}::{_escape_command_data(message)}", file=sys.stderr)


def _escape_command_data(text: str) -> str:
    return "%0A".join(escape_unprintable(line).replace("%", "%25") for line in text.split("\n"))


def _append_to_environment_file(variable: str, text: str) -> None:
    """Append `text` to the file that the environment variable `variable` names, if it is set."""
    path = os.environ.get(variable)
    if not path:
        return
    try:
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:  # The verdict is already recorded, and determines the exit code.
        print(f"::warning::{variable} cannot be written: {error.strerror}", file=sys.stderr)
