"""The output of `mlgate status` as text, for a terminal and for the page."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from mlgate.core.errors import format_list
from mlgate.core.formatting import format_count, format_number
from mlgate.registry.alias_change import AliasChange
from mlgate.registry.status import Status, VersionStatus
from mlgate.report.render.table import Table
from mlgate.report.render.terminal import format_table, render_lines, wrap_text

COLUMN_NOTES = (
    "Ratio: the error divided by the best baseline's, to compare different periods.",
    "Same: the number of versions that were evaluated on the same test rows.",
)
_DEFAULT_MAX_ENTRIES = 15
_NOTE_INDENT = 9


def render_status(status: Status, *, show_all: bool, colour: bool) -> str:
    """Return the table of versions, followed by the alias changes.

    By default, only the latest entries and the versions that have an alias are listed.
    """
    max_entries = None if show_all else _DEFAULT_MAX_ENTRIES
    return render_lines(_generate_lines(status, max_entries), colour=colour)


def build_version_table(versions: Sequence[VersionStatus]) -> Table:
    """Return a row for each of `versions`."""
    header = ["Version", "Verdict", "Test period", "MAE", "RMSE", "Ratio", "Same", "Aliases"]
    return Table(header, list(map(_format_row, versions)), left_aligned=(0, 1, 2, 7))


def describe_health(status: Status) -> str:
    """Return the verdict of the latest look at the champion."""
    look = status.health
    if status.champion is None:
        return "There is no champion."
    subject = f"The champion, version {status.champion},"
    if status.runs_problem:
        return f"{subject} has an unknown health, as no run can be read. {status.runs_problem}"
    if look is None:
        return f"{subject} has had no monitoring verdict since it got the alias."
    text = f"{subject} was {look.verdict} at {look.at:%Y-%m-%d %H:%M} UTC"
    if "mae" in look.metrics:
        text += f": MAE {format_number(look.metrics['mae'])}"
        if look.baseline_ratio is not None:
            text += f" and ratio {format_number(look.baseline_ratio, 3)}"
        text += f" on {_format_period(look.start, look.end)}"
    failures = f" It failed {format_list(look.failed_checks)}." if look.failed_checks else ""
    return f"{text}.{failures}"


def describe_move(change: AliasChange) -> str:
    """Return the time, the actor, the effect and any reason of `change`."""
    reason = f" Reason: {change.reason}" if change.reason else ""
    return f"{change.at:%Y-%m-%d %H:%M} UTC, {change.by}: {change}{reason}"


def _generate_lines(status: Status, max_entries: int | None) -> Iterator[Text]:
    versions = [
        version
        for index, version in enumerate(status.versions)
        if max_entries is None or index < max_entries or version.aliases
    ]
    yield from wrap_text(f"{status.model}: {format_count(len(status.versions), 'version')}")
    yield from wrap_text(describe_health(status))
    yield Text()
    table = build_version_table(versions)
    header, *lines = format_table([table.header, *table.rows], left_aligned=table.left_aligned)
    yield header
    for version, line in zip(versions, lines, strict=True):
        yield line
        for note in generate_version_notes(version):
            yield from wrap_text(note, indent=_NOTE_INDENT)
    omitted_count = len(status.versions) - len(versions)
    if omitted_count:
        yield Text(f"... and {omitted_count:,} more; see them with --all.")
    yield Text()
    for sentence in COLUMN_NOTES:
        yield Text(sentence)
    for change in status.moves[:max_entries]:
        yield from wrap_text(describe_move(change))


def generate_version_notes(version: VersionStatus) -> Iterator[str]:
    """Yield what the row of `version` does not show."""
    if version.verdict_problem:
        yield version.verdict_problem
    if version.refit_of:
        model = f"{version.refit_of_model} " if version.refit_of_model else ""
        yield f"A refit: these scores are {model}version {version.refit_of}'s."
    if version.verdict == "failed":
        yield version.reason or ""
    elif version.verdict and not version.current_policy:
        yield "It passed under another policy."


def _format_period(start: str | None, end: str | None) -> str:
    """Return the two dates, without the year of `end` if it is that of `start`."""
    if not start or not end:
        return "-"
    return f"{start[:10]} to {end[:10].removeprefix(start[:5])}"


def _format_row(version: VersionStatus) -> list[str]:
    rollback_markers = ["(rolled back)"] if version.rolled_back else []
    return [
        str(version.version),
        version.verdict or "not evaluated",
        _format_period(version.test_start, version.test_end),
        *(format_number(version.metrics.get(name)) for name in ("mae", "rmse")),
        format_number(version.baseline_ratio, 3),
        str(version.judged_on_same_rows or "-"),
        ", ".join(version.aliases + rollback_markers),
    ]
