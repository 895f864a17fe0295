"""Markdown, for a job summary or a comment on a pull request."""

from collections.abc import Iterator, Sequence

from mlgate.core.schemas.report import ReportData
from mlgate.report.render import change_text, comparisons, content, guard_text, level_text
from mlgate.report.render.diagnosis_text import select_likely_causes
from mlgate.report.render.escaping import escape_markdown, escape_unprintable
from mlgate.report.render.look_text import describe_look
from mlgate.report.render.table import Table

_GENERATOR_MARKER = "<!-- mlgate -->"


def render_markdown(report: ReportData) -> str:
    """Return `report` as GitHub-flavoured Markdown."""
    return "\n\n".join(filter(None, _generate_blocks(report))) + "\n"


def render_error_markdown(message: str) -> str:
    """Return the Markdown of a run with no verdict."""
    blocks = [_GENERATOR_MARKER, "## NO VERDICT", _render_list(message.splitlines())]
    return "\n\n".join(blocks) + "\n"


def _generate_blocks(report: ReportData) -> Iterator[str]:
    yield _GENERATOR_MARKER
    yield f"## {content.VERDICT_LABELS[report.verdict]}: {escape_markdown(report.subject)}"
    test_set = f"{content.describe_test_set(report)}."
    outcome = content.describe_registry_outcome(report)
    yield _render_list([test_set, outcome, *describe_look(report), *report.notes])
    guard_groups = guard_text.group_guards(report)
    findings = guard_groups.pop("finding", None)
    if findings:
        lines = ["[!WARNING]", *_render_guard_group(findings).splitlines()]
        yield "\n".join(f"> {line}".rstrip() for line in lines)
    if report.checks:
        yield _render_checks(report)
    causes = select_likely_causes(report)
    if causes:
        yield "### Likely causes"
        yield _render_list(causes)
    if guard_groups:
        yield "### Guards"
        yield from map(_render_guard_group, guard_groups.values())
    yield from _generate_change_blocks(report)
    yield from _generate_score_blocks(report)
    yield from _generate_provenance_blocks(report)


def _render_checks(report: ReportData) -> str:
    rows = [
        [
            content.STATUS_LABELS[check.status],
            check.id,
            *content.format_value_and_limit(check),
            check.message,
        ]
        for check in content.list_displayed_checks(report)
    ]
    header = ["Result", "Check", "Value", "Limit", "Detail"]
    return _render_table(Table(header, rows, left_aligned=(0, 1, 4)))


def _render_guard_group(group: guard_text.GuardGroup) -> str:
    """Render `group` as a list. The tested guards are collapsed, since they need no attention."""
    items = _render_list([guard_text.describe_guard(guard) for guard in group.guards])
    if group.status == "tested":
        summary = f"<b>{group.title} ({len(group.guards)}).</b> {group.description}"
        return f"<details><summary>{summary}</summary>\n\n{items}\n\n</details>"
    return f"**{group.title}.** {group.description}\n\n{items}"


def _generate_change_blocks(report: ReportData) -> Iterator[str]:
    changes = report.champion_changes
    if not changes:
        return
    yield "### Changes from the champion"
    table = change_text.build_change_table(changes, report.model.version)
    if table.rows:
        yield _render_table(table)
    yield _render_list(list(change_text.generate_change_notes(changes)))


def _generate_score_blocks(report: ReportData) -> Iterator[str]:
    if report.has_scores:
        yield "### Scores"
        yield _render_table(comparisons.build_score_table(report, compact=False))
        notes = [
            *comparisons.describe_comparisons(report),
            content.describe_win_rates(report),
            content.describe_cost(report),
            content.describe_scale(report),
            content.describe_large_errors(report),
            *content.describe_undefined_metrics(report),
        ]
        yield _render_list(notes)
    if report.aggregates:
        yield "### Sums"
        yield _render_table(level_text.build_level_table(report))
    if report.quantiles:
        yield "### Quantiles"
        yield _render_table(content.build_quantile_table(report))
        yield _render_list([content.describe_calibration(report)])
    for title, table in comparisons.build_group_tables(report, max_rows=12).items():
        yield f"### By {title.lower()}"
        yield _render_table(table)
    for result in report.slices:
        yield f"### Worst slices: {escape_markdown(result.check)}"
        yield _render_table(comparisons.build_slice_table(report, result, max_rows=5))
    for title, scores in content.get_series_rankings(report).items():
        yield f"### {title}"
        yield _render_table(comparisons.build_series_table(report, scores[:5]))


def _generate_provenance_blocks(report: ReportData) -> Iterator[str]:
    yield "<details><summary>Rows and provenance</summary>"
    entries = content.format_row_counts(report) | content.format_provenance(report)
    yield _render_list([f"{label}: {text}" for label, text in entries.items()])
    yield "Policy:"
    yield "\n".join(f"    {escape_unprintable(line)}" for line in content.format_policy(report))
    yield "</details>"


def _render_list(items: Sequence[str | None]) -> str:
    return "\n".join(f"- {escape_markdown(item)}" for item in items if item)


def _render_table(table: Table) -> str:
    column_count = len(table.header)
    rows = [
        [escape_markdown(cell) for cell in table.header],
        ["---" if index in table.left_aligned else "--:" for index in range(column_count)],
    ]
    for index, row in enumerate(table.rows):
        if index in table.subheadings:
            subheading = f"**{escape_markdown(table.subheadings[index])}**"
            rows.append([subheading, *[""] * (column_count - 1)])
        rows.append([escape_markdown(cell) for cell in row])
    text = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{text}\n\n{escape_markdown(table.footnote)}" if table.footnote else text
