"""A report's tables as pandas data frames."""

from collections.abc import Sequence

import pandas as pd

from mlgate.core.schemas.checks import CheckResult, GuardResult, SliceScore
from mlgate.core.schemas.report import ReportData
from mlgate.core.schemas.scores import (
    ChampionTrace,
    GroupScore,
    LevelScore,
    QuantileScore,
    ReportModel,
    SeriesScore,
    Trace,
)
from mlgate.report.render.change_text import ChangeRow, list_change_rows
from mlgate.report.render.comparisons import count_scored_rows

_TIMELINE_FIELDS = ("times", "actual", "forecast", "bias", "mae")


def build_frames(report: ReportData) -> dict[str, pd.DataFrame]:
    """Return every table of `report` by name. A table with no data is an empty frame."""
    slices = [
        {"check": result.check, **dict(score)} for result in report.slices for score in result.worst
    ]
    changes = list_change_rows(report.champion_changes) if report.champion_changes else []
    quantile_scores = report.quantiles.levels if report.quantiles else []
    return {
        "checks": _build_frame(CheckResult, report.checks),
        "guards": pd.DataFrame(map(dict, report.guards), columns=list(GuardResult.model_fields)),
        "champion_changes": pd.DataFrame(changes, columns=list(ChangeRow._fields)),
        "metrics": _build_metric_frame(report),
        "slices": pd.DataFrame(slices, columns=["check", *SliceScore.model_fields]),
        "aggregates": _build_level_frame(report.aggregates),
        "worst_series": _build_frame(SeriesScore, report.worst_series),
        "lost_to_champion": _build_frame(SeriesScore, report.lost_to_champion),
        "timeline": _build_timeline_frame(report.timeline),
        "quantiles": _build_frame(QuantileScore, quantile_scores),
        "by_horizon": _build_group_frame(report.by_horizon),
        "by_cutoff": _build_group_frame(report.by_cutoff),
    }


def _build_frame(record_type: type[ReportModel], records: Sequence[ReportModel]) -> pd.DataFrame:
    """Return a row for each of `records`, indexed by the first field of `record_type`."""
    columns = list(record_type.model_fields)
    return pd.DataFrame(map(dict, records), columns=columns).set_index(columns[0])


def _build_metric_frame(report: ReportData) -> pd.DataFrame:
    """Return the metrics and the row count of each forecast.

    A reference that covers fewer rows is followed by the model's metrics on the same rows.
    """
    champion = report.champion and report.champion.comparison
    total_count = count_scored_rows(report)
    records = {report.model.name: {**report.metrics, "rows": total_count}}
    for comparison in (*report.ranking, *([champion] if champion else []), *report.baselines):
        records[comparison.name] = {**comparison.metrics, "rows": comparison.rows}
        if comparison.rows < total_count:
            name = f"{report.model.name} on the rows of {comparison.name}"
            records[name] = {**comparison.model_metrics, "rows": comparison.rows}
    return pd.DataFrame.from_dict(records, orient="index", dtype=float).astype({"rows": int})


def _build_level_frame(levels: Sequence[LevelScore]) -> pd.DataFrame:
    """Return a row for each level, with its counts, its metrics and its relative changes."""
    records = {
        level.name: {
            **level.model_dump(include={"groups", "rows", "incomplete"}),
            **level.metrics,
            "champion_change": level.champion.change if level.champion else None,
            "baseline_change": level.baselines[0].change if level.baselines else None,
        }
        for level in levels
    }
    return pd.DataFrame.from_dict(records, orient="index")


def _build_timeline_frame(trace: Trace | None) -> pd.DataFrame:
    """Return a row for each time. The `champion_*` columns cover only the champion's rows."""
    columns = {name: getattr(trace, name, []) for name in _TIMELINE_FIELDS}
    if trace and trace.champion:
        columns["rows"] = trace.rows
        for name in ChampionTrace.model_fields:
            columns[f"champion_{name}"] = getattr(trace.champion, name)
    return pd.DataFrame(columns)


def _build_group_frame(scores: Sequence[GroupScore]) -> pd.DataFrame:
    """Return a row for each of `scores`, with a column for each metric."""
    metrics = pd.DataFrame({score.name: score.metrics for score in scores}, dtype=float).T
    return _build_frame(GroupScore, scores).drop(columns="metrics").join(metrics)
