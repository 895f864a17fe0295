"""The report for a terminal of 80 columns. Colour adds emphasis, but carries no information."""

import io
import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from mlgate.core.ci_commands import escape_ci_commands
from mlgate.core.errors import format_list
from mlgate.core.formatting import format_percent
from mlgate.core.schemas.checks import GuardResult
from mlgate.core.schemas.report import ReportData
from mlgate.report.render import comparisons, content, guard_text, level_text
from mlgate.report.render.change_text import summarize_changes
from mlgate.report.render.diagnosis_text import select_likely_causes
from mlgate.report.render.escaping import escape_unprintable
from mlgate.report.render.look_text import describe_look
from mlgate.report.render.table import Table

_LINE_WIDTH = 80
_SCREEN_HEIGHT = 24
_GUARD_INDENT = 8
_MAX_SUMMARY_LINES = 2
_MIN_FIRST_COLUMN_WIDTH = 12
_COLOURS = {
    **dict.fromkeys(("passed", "healthy"), "green"),
    **dict.fromkeys(("failed", "degraded"), "red"),
    **dict.fromkeys(("not_judged", "pending"), "blue"),
    "not_applicable": "yellow",
}
_GUARD_STYLES = {
    "finding": "bold yellow",
    "unknown": "yellow",
    "claimed": "cyan",
    "tested": "green",
}


def render_text(report: ReportData, *, colour: bool = False) -> str:
    """Return `report` as text, with ANSI escape sequences if `colour` is true.

    A registered version's text is abridged if it is longer than one screen. Its report files have
    the rest.
    """
    lines = list(_generate_lines(report, is_abridged=False))
    if len(lines) > _SCREEN_HEIGHT and report.model.version is not None:
        lines = list(_generate_lines(report, is_abridged=True))
    return render_lines(iter(lines), colour=colour)


def _generate_lines(report: ReportData, *, is_abridged: bool) -> Iterator[Text]:
    verdict = content.VERDICT_LABELS[report.verdict]
    for line in wrap_text(f"{verdict}: {report.subject}"):
        line.highlight_regex(f"^{verdict}", f"bold {_COLOURS[report.verdict]}")
        yield line
    yield from wrap_text(content.describe_test_set(report))
    yield Text()
    if report.checks and report.verdict != "not_judged":
        yield from _generate_check_lines(report)
        if not (is_abridged and report.guards):
            yield Text()
    causes = select_likely_causes(report)
    if report.guards:
        yield from _generate_guard_lines(report, is_abridged=is_abridged)
        if not (is_abridged and causes):
            yield Text()
    if causes:
        yield Text("Likely causes", "bold")
        for cause in causes:
            first_line, *continuation_lines = wrap_text(cause, indent=2)
            yield Text("-") + first_line[1:]
            yield from continuation_lines
        yield Text()
    tables = [
        comparisons.build_score_table(report, compact=True),
        *comparisons.build_group_tables(report, max_rows=4, compact=True).values(),
        level_text.build_level_table(report, compact=True),
    ]
    for table in tables:
        if table.rows:
            yield from _generate_table_lines(table)
            if not (is_abridged and level_text.describe_total(report)):
                yield Text()
    for note in _list_notes(report, is_abridged=is_abridged):
        yield from wrap_text(note)


def _generate_table_lines(table: Table) -> Iterator[Text]:
    header, *lines = format_table([table.header, *table.rows], left_aligned=table.left_aligned)
    yield header
    for index, line in enumerate(lines):
        if index in table.subheadings:
            yield Text(table.subheadings[index], "bold")
        yield line


def _generate_guard_lines(report: ReportData, *, is_abridged: bool) -> Iterator[Text]:
    """Yield a labelled block for each status. Findings always have their messages."""
    for status, group in guard_text.group_guards(report).items():
        if status == "tested" or (is_abridged and status != "finding"):
            paragraphs = [_summarize_guards(group.guards)]
        else:
            paragraphs = [guard_text.describe_guard(guard) for guard in group.guards]
        label = status.upper() if status == "finding" else status
        for paragraph in paragraphs:
            first_line, *continuation_lines = wrap_text(paragraph, indent=_GUARD_INDENT)
            yield Text.assemble((label, _GUARD_STYLES[status]), first_line[len(label) :])
            yield from continuation_lines


def _summarize_guards(guards: Sequence[GuardResult]) -> str:
    """Return as many ids of the first role as fit, and the number of each other role's guards."""
    role_counts = Counter(guard.role for guard in guards)
    first_role = guards[0].role
    ids = [guard.id for guard in guards if guard.role == first_role]
    prefix = "" if first_role == "candidate" else f"{first_role}: "
    suffix = "".join(
        f"; {count} for the {role}" for role, count in role_counts.items() if role != first_role
    )
    for id_count in range(len(ids), 0, -1):
        text = f"{prefix}{format_list(ids, id_count)}{suffix}"
        if len(wrap_text(text, indent=_GUARD_INDENT)) <= _MAX_SUMMARY_LINES:
            break
    return text


def _generate_check_lines(report: ReportData) -> Iterator[Text]:
    checks = content.list_displayed_checks(report)
    rows = [
        [
            f"{content.STATUS_LABELS[check.status]:<5} {check.id}",
            *content.format_value_and_limit(check),
        ]
        for check in checks
    ]
    header, *lines = format_table([["      Check", "Value", "Limit"], *rows])
    yield header
    for check, line in zip(checks, lines, strict=True):
        line.stylize(_COLOURS[check.status], 0, 4)
        needs_message = check.limit is None and check.status != "passed"
        explanation = escape_unprintable(check.message if needs_message else check.detail)
        if explanation and cell_len(f"{line.plain}  {explanation}") <= _LINE_WIDTH:
            separator = ": " if needs_message else "  "
            yield line.append(f"{separator}{explanation}")
        else:
            yield line
            yield from wrap_text(explanation, indent=8)


def _list_notes(report: ReportData, *, is_abridged: bool) -> list[str]:
    notes = [
        *comparisons.describe_comparisons(report),
        level_text.describe_total(report),
        content.describe_win_rates(report),
        content.describe_calibration(report),
    ]
    if not is_abridged:
        notes += [content.describe_scale(report), _describe_worst_series(report)]
    # By default `score` writes no HTML report, which is where these notes otherwise appear.
    if report.model.version is None and report.has_scores:
        notes += [
            content.describe_cost(report),
            content.describe_large_errors(report),
            *content.describe_undefined_metrics(report),
        ]
    if report.champion_changes:
        notes.append(summarize_changes(report.champion_changes))
    notes += [*describe_look(report), *report.notes, content.describe_registry_outcome(report)]
    return [note for note in notes if note]


def _describe_worst_series(report: ReportData) -> str | None:
    if report.rows.series < 2 or not report.worst_series:
        return None
    error_fractions = ", ".join(
        f"{score.name} ({format_percent(score.error_share, 2)})"
        for score in report.worst_series[:3]
    )
    return f"Most error by {' / '.join(report.holdout.series_keys)}: {error_fractions}."


def wrap_text(text: str, *, indent: int = 0) -> list[Text]:
    """Escape `text` and wrap it to the line width, with every line indented by `indent` spaces."""
    margin = " " * indent
    lines = textwrap.wrap(
        escape_unprintable(text),
        _LINE_WIDTH,
        initial_indent=margin,
        subsequent_indent=margin,
        break_on_hyphens=False,
    )
    return [Text(line) for line in lines]


def format_table(
    rows: Sequence[Sequence[str]], *, left_aligned: Collection[int] = (0,)
) -> list[Text]:
    """Return `rows` as aligned lines, with the first row in bold as the header.

    Columns whose index is not in `left_aligned` are right-aligned. The first column is truncated
    to fit the line width.
    """
    cells = [[escape_unprintable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    available_width = _LINE_WIDTH - sum(width + 2 for width in widths[1:])
    widths[0] = min(widths[0], max(_MIN_FIRST_COLUMN_WIDTH, available_width))
    lines = []
    for row_index, row in enumerate(cells):
        padded_cells = (
            set_cell_size(cell, width) if index in left_aligned else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        lines.append(Text("  ".join(padded_cells).rstrip(), "bold" if row_index == 0 else ""))
    return lines


def render_lines(lines: Iterator[Text], *, colour: bool) -> str:
    """Join `lines` into text that is safe in a CI log, with ANSI styles if `colour` is true."""
    buffer = io.StringIO()
    console = Console(file=buffer, color_system="standard" if colour else None, force_jupyter=False)
    console.print(Text("\n").join(lines), soft_wrap=True)
    return escape_ci_commands(buffer.getvalue().rstrip())
