"""The tables and sentences that compare the model with the champion or a baseline.

A reference may cover fewer rows than the model. Its score is then always shown beside the model's
score on the same rows, with their count.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlgate.core.formatting import (
    format_change,
    format_count,
    format_number,
    format_percent,
    format_quantity,
)
from mlgate.core.schemas.checks import SliceResult, SliceScore
from mlgate.core.schemas.report import ReportData
from mlgate.core.schemas.scores import Comparison, GroupScore, Metrics, SeriesScore, Trace
from mlgate.report.render.content import STATUS_LABELS
from mlgate.report.render.table import Table

_COMPACT_METRICS = ("mae", "rmse", "r2", "wape", "mase", "cost")
_COMPACT_QUANTILE_METRICS = ("wql", "coverage", "winkler")
_MAX_PRIORITY_METRICS = 4
# The main chart omits the champion at times where it lacks some rows. If those times have more
# than this fraction of its rows, a second chart is drawn on its rows only.
_MAX_UNDRAWN_FRACTION = 0.05
_SHARED_ROWS_FOOTNOTE = (
    "Shared rows are those that {reference} was also scored on. The columns after that count "
    "use only those rows."
)


def count_scored_rows(report: ReportData) -> int:
    """Return the number of forecasts that the model's metrics are computed from."""
    return report.rows.pairs or report.rows.scored


def build_score_table(report: ReportData, *, compact: bool) -> Table:
    """Return the metrics of the model, the champion and the baselines, grouped by their rows.

    A `compact` table has at most six metrics, and only the best baseline.
    """
    labels = report.metric_labels
    metric_names = _select_metric_names(report, compact=compact)
    if not metric_names:
        return Table([""], [])

    def build_row(title: str, metrics: Metrics) -> list[str]:
        values = (format_quantity(metrics[name], labels[name].percent) for name in metric_names)
        return [title, *values]

    version = report.refit_of or report.model.version
    model_label = f"version {version}" if version else report.model.name
    if report.refit_of_model:
        model_label = f"{report.refit_of_model} {model_label}"
    rows = [
        build_row(f"{rank}. {column.name}", column.metrics)
        for rank, column in enumerate(report.ranking, 1)
    ]
    rows = rows or [build_row(model_label, report.metrics)]
    total_count = count_scored_rows(report)
    subheadings = {}
    for group in _group_by_rows(report, _list_comparisons(report, compact=compact)):
        first = group[0]
        if first.rows < total_count:
            owner = f"{report.champion_name}'s" if _is_champion(report, first) else "baselines'"
            subheadings[len(rows)] = f"On the {owner} {format_count(first.rows, 'row')}"
            rows.append(build_row(model_label, first.model_metrics))
        rows += [build_row(_get_reference_label(member), member.metrics) for member in group]
    title = f"On all {format_count(total_count, 'row')}" if subheadings else ""
    release = report.monitoring.release if report.monitoring else None
    if release:
        subheadings[len(rows)] = f"At release, {release.start[:10]} to {release.end[:10]}"
        rows.append(build_row(model_label, dict.fromkeys(metric_names) | release.metrics))
    header = [title, *(labels[name].label for name in metric_names)]
    return Table(header, rows, subheadings=subheadings)


def _group_by_rows(report: ReportData, comparisons: Sequence[Comparison]) -> list[list[Comparison]]:
    """Group the `comparisons` that cover the same rows, with those that cover all rows first."""
    total_count = count_scored_rows(report)
    groups: dict[tuple[int, bool], list[Comparison]] = {}
    for comparison in sorted(comparisons, key=lambda comparison: comparison.rows < total_count):
        # The champion and a baseline can cover equally many rows, and yet different ones.
        key = (comparison.rows, _is_champion(report, comparison))
        groups.setdefault(key, []).append(comparison)
    return list(groups.values())


def _is_champion(report: ReportData, comparison: Comparison) -> bool:
    return report.champion is not None and comparison is report.champion.comparison


def _select_metric_names(report: ReportData, *, compact: bool) -> list[str]:
    names = [name for name, value in report.metrics.items() if value is not None]
    if not compact:
        return names
    # Quantile metrics and user-defined losses replace the last of the default metrics.
    priority_names = [
        name
        for name in names
        if report.metric_labels[name].setting == "losses" or name in _COMPACT_QUANTILE_METRICS
    ][:_MAX_PRIORITY_METRICS]
    default_names = [name for name in names if name in _COMPACT_METRICS]
    return default_names[: len(_COMPACT_METRICS) - len(priority_names)] + priority_names


def describe_comparisons(report: ReportData) -> Iterator[str]:
    """Yield the model's relative change against the champion and against the best baseline."""
    champion = report.champion
    total_count = count_scored_rows(report)
    for comparison in _list_comparisons(report, compact=True):
        metric_label = report.metric_labels[comparison.metric].label
        reference_label = _get_reference_label(comparison)
        is_partial = comparison.rows < total_count
        text = f"{metric_label} {format_change(comparison.change)} vs {reference_label}"
        if comparison.change is None:
            text = f"{metric_label} has no relative change vs {reference_label}"
        if is_partial:
            text += f" on {comparison.rows:,} of {total_count:,} rows"
        if champion and _is_champion(report, comparison) and champion.upper is not None:
            bounds = f"{format_change(champion.lower)} to {format_change(champion.upper)}"
            text += f" ({format_percent(champion.confidence)}: {bounds})"
        if comparison.saving is not None and report.prices:
            amount = f"{format_number(abs(comparison.saving))} {report.prices.currency}".strip()
            text += f"; saves {amount}" if comparison.saving >= 0 else f"; costs {amount} more"
            text += " on those rows" if is_partial else ""
        yield f"{text}."


def _list_comparisons(report: ReportData, *, compact: bool) -> list[Comparison]:
    """Return the comparison with the champion, then those with all baselines or the best one."""
    champion = report.champion and report.champion.comparison
    baselines = report.baselines[:1] if compact else report.baselines
    return ([champion] if champion else []) + baselines


def _get_reference_label(comparison: Comparison) -> str:
    # In a table, a row labelled `mean` would be read as the mean of the other rows.
    return "mean of history" if comparison.name == "mean" else comparison.name


def needs_shared_rows_chart(trace: Trace) -> bool:
    """Return whether the chart of all rows omits too much of the champion's forecast."""
    if not trace.champion:
        return False
    undrawn_count = sum(_list_partial_row_counts(trace))
    return undrawn_count > _MAX_UNDRAWN_FRACTION * sum(trace.champion.rows)


def describe_champion_trace(trace: Trace, name: str) -> str | None:
    """Return at which times the champion, called `name`, is drawn, unless that is all of them."""
    if not trace.champion or trace.champion.rows == trace.rows:
        return None
    scored_count = sum(map(bool, trace.champion.rows))
    drawn_count = scored_count - len(_list_partial_row_counts(trace))
    if not drawn_count:
        return f"The {name} lacks some rows at every time, so it has its own chart below."
    return (
        f"The {name} is drawn where it was scored on every row: at "
        f"{drawn_count:,} of {format_count(len(trace.times), 'time')}."
    )


def _list_partial_row_counts(trace: Trace) -> list[int]:
    """Return the champion's row count at each time where it has some rows, but not all."""
    assert trace.champion
    counts = zip(trace.champion.rows, trace.rows, strict=True)
    return [row_count for row_count, total_count in counts if 0 < row_count < total_count]


def build_group_tables(
    report: ReportData, *, max_rows: int, compact: bool = False
) -> dict[str, Table]:
    """Return the tables by horizon and by cutoff, each with up to `max_rows` evenly spaced rows.

    Where a baseline covers fewer rows, a `compact` table omits the model's score on all rows.
    """
    scores_by_title = {"Horizon": report.by_horizon, "Cutoff": report.by_cutoff}
    return {
        title: _build_group_table(report, title, scores, max_rows, compact=compact)
        for title, scores in scores_by_title.items()
        if scores
    }


def _build_group_table(
    report: ReportData, title: str, scores: Sequence[GroupScore], max_rows: int, *, compact: bool
) -> Table:
    indices = {round(index * (len(scores) - 1) / (max_rows - 1)) for index in range(max_rows)}
    if len(indices) < len(scores):
        title += f" ({len(indices)} of {len(scores):,})"
    scores = [scores[index] for index in sorted(indices)]
    metric = report.metric_labels[scores[0].metric]
    is_partial = any(_is_subset(score.baseline_rows, score.rows) for score in scores)
    has_shared_columns = is_partial and not compact

    def build_row(score: GroupScore) -> list[str]:
        row_count = f"{score.rows:,}"
        value = score.metrics[score.metric]
        if compact and _is_subset(score.baseline_rows, score.rows):
            row_count = _format_row_count(score.baseline_rows, score.rows)
            value = score.model_value
        row = [score.name, row_count, format_quantity(value, metric.percent)]
        if has_shared_columns:
            shared_value = format_quantity(score.model_value, metric.percent)
            row += [f"{score.baseline_rows or 0:,}", shared_value]
        baseline_value = format_quantity(score.baseline_value, metric.percent)
        return [*row, baseline_value, format_change(score.change), score.baseline or "-"]

    shared_header = ["Shared rows", "Model"] if has_shared_columns else []
    header = [title, "Rows", metric.label, *shared_header, "Baseline", "Change", "Best baseline"]
    table = Table(header, list(map(build_row, scores)), left_aligned=(0, len(header) - 1))
    return _mark_shared_columns(table, "the baseline")


def build_series_table(report: ReportData, scores: Sequence[SeriesScore]) -> Table:
    """Return a row for each of `scores`, with the champion's MAE if any of them has one."""
    has_champion = any(score.champion_mae is not None for score in scores)
    is_partial = has_champion and any(
        _is_subset(score.champion_rows, score.rows) for score in scores
    )
    key_title = " / ".join(report.holdout.series_keys) or "Series"
    header = [key_title, "Error fraction", "Mean actual", "MAE", "Bias", "WAPE"]
    if report.holdout.is_time_series:
        header.append("MASE")
    if is_partial:
        header += ["Shared rows", "Model MAE"]
    if has_champion:
        header += [f"{report.champion_name.capitalize()} MAE", "Change"]
    rows = []
    for score in scores:
        row = [
            score.name,
            format_percent(score.error_share),
            format_number(score.mean_actual),
            format_number(score.mae),
            format_number(score.bias),
            format_percent(score.wape),
        ]
        if report.holdout.is_time_series:
            row.append(format_number(score.mase))
        if is_partial:
            row_count = _format_row_count(score.champion_rows, score.rows)
            row += [row_count, format_number(score.model_mae)]
        if has_champion:
            row += [format_number(score.champion_mae), format_change(score.change)]
        rows.append(row)
    return _mark_shared_columns(Table(header, rows), f"the {report.champion_name}")


def build_slice_table(report: ReportData, result: SliceResult, *, max_rows: int = 10) -> Table:
    """Return the worst `max_rows` checked slices, then up to half as many exempt slices."""
    checked = result.worst[:max_rows]
    exempt = result.worst_not_judged[: max_rows // 2]
    measure = result.champion_measure
    is_partial = any(_is_subset(score.champion_rows, score.rows) for score in checked + exempt)
    # For a limit, `value` is already the model's score on the champion's rows if it has them all.
    has_model_column = measure is not None and (is_partial or measure != result.measure)

    def build_row(score: SliceScore, status_label: str) -> list[str]:
        row = [
            score.name,
            _format_row_count(score.value_rows, score.rows),
            format_number(score.mean_actual),
            format_quantity(score.value, result.percent),
            status_label,
        ]
        if is_partial:
            row.append(f"{score.champion_rows:,}")
        if has_model_column:
            row.append(format_quantity(score.model_value, result.champion_percent))
        if measure:
            row.append(format_quantity(score.champion_value, result.champion_percent))
        return row

    header = [result.by, "Rows", "Mean actual", "Value", "Result"]
    if is_partial:
        header.append("Shared rows")
    if has_model_column:
        header.append(f"Model {measure}")
    if measure:
        header.append(f"{report.champion_name.capitalize()} {measure}")
    rows = [build_row(score, STATUS_LABELS[score.status]) for score in checked]
    rows += [build_row(score, "not checked") for score in exempt]
    return _mark_shared_columns(Table(header, rows), f"the {report.champion_name}")


def _is_subset(row_count: int | None, total_count: int) -> bool:
    """Return whether `row_count` is known and is less than `total_count`."""
    return row_count is not None and row_count < total_count


def _format_row_count(row_count: int | None, total_count: int) -> str:
    prefix = f"{row_count:,} of " if _is_subset(row_count, total_count) else ""
    return f"{prefix}{total_count:,}"


def _mark_shared_columns(table: Table, reference: str) -> Table:
    """Add a divider and a footnote to `table`, if it has a column of shared rows."""
    if "Shared rows" not in table.header[1:]:
        return table
    return replace(
        table,
        divider_column=table.header.index("Shared rows", 1),
        footnote=_SHARED_ROWS_FOOTNOTE.format(reference=reference),
    )
