"""The scores of summed forecasts as plain text, for every renderer."""

from mlgate.core.formatting import format_change, format_number, format_percent, format_quantity
from mlgate.core.schemas.report import ReportData
from mlgate.core.schemas.scores import Comparison, LevelScore
from mlgate.report.render.table import Table

_METRICS = ("mae", "wape", "bias", "mase")
_COMPACT_METRICS = ("mae", "wape")
_FOOTNOTE = (
    "Actuals and forecasts are summed first, and then scored. Each change is in the metric of the "
    "level's rule, or else in MAE, on the sums that both forecast."
)


def describe_total(report: ReportData) -> str | None:
    """Return the error of the total, if that is the only level. Otherwise a table shows it."""
    if [level.name for level in report.aggregates] != ["sum:all"]:
        return None
    [total] = report.aggregates
    subject = "Total of the point forecasts" if report.quantiles else "Total of all series"
    text = f"{subject}: MAE {format_number(total.metrics['mae'])}"
    if total.metrics["wape"] is not None:
        text += f", WAPE {format_percent(total.metrics['wape'])}"
    if total.champion:
        label = report.metric_labels[total.champion.metric].label
        text += f"; {label} {format_change(total.champion.change)} vs {total.champion.name}"
    return f"{text}."


def build_level_table(report: ReportData, *, compact: bool = False) -> Table:
    """Return a row for each level. A `compact` table has no rows if `describe_total` applies."""
    levels = [] if compact and describe_total(report) else report.aggregates
    names = _COMPACT_METRICS if compact else _METRICS
    has_champion = any(level.champion for level in levels)
    labels = report.metric_labels

    def build_row(level: LevelScore) -> list[str]:
        values = (format_quantity(level.metrics.get(name), labels[name].percent) for name in names)
        row = [level.name, f"{level.rows:,}", *values]
        if has_champion:
            row += [] if compact else [_format_wape(level)]
            row.append(_format_change(level.champion))
        row.append(_format_change(level.baselines[0] if level.baselines else None))
        return row if compact else [*row, level.baselines[0].name if level.baselines else "-"]

    header = ["Level", "Sums", *(labels[name].label for name in names)]
    if has_champion:
        header += [] if compact else [f"{report.champion_name.capitalize()} WAPE"]
        header.append(f"vs {report.champion_name}")
    header += ["vs baseline"] if compact else ["vs baseline", "Best baseline"]
    return Table(header, list(map(build_row, levels)), footnote=_FOOTNOTE)


def _format_wape(level: LevelScore) -> str:
    """Return the champion's WAPE, with its number of sums if it lacks some."""
    if level.champion is None:
        return "-"
    suffix = f" ({level.champion.rows:,} sums)" if level.champion.rows < level.rows else ""
    return format_percent(level.champion.metrics["wape"]) + suffix


def _format_change(comparison: Comparison | None) -> str:
    return format_change(comparison.change if comparison else None)
