"""A report's tables and sentences as plain text, for the terminal, Markdown and HTML renderers.

A `describe_*` function returns None, or nothing, if the report has no data for it.
"""

import math

import yaml

from mlgate.core.formatting import (
    format_count,
    format_distinctly,
    format_number,
    format_percent,
)
from mlgate.core.schemas.checks import CheckResult
from mlgate.core.schemas.report import ReportData
from mlgate.core.schemas.scores import QuantileScore, SeriesScore
from mlgate.report.render.table import Table

VERDICT_LABELS = {
    "passed": "PASSED",
    "failed": "FAILED",
    "not_judged": "SCORED",
    "healthy": "HEALTHY",
    "degraded": "DEGRADED",
    "pending": "PENDING",
}
STATUS_LABELS = {"passed": "pass", "failed": "FAIL", "not_applicable": "n/a"}
_MAX_CALIBRATION_LEVELS = 5
_SCALED_METRICS = ("mase", "rmsse")


def describe_test_set(report: ReportData) -> str:
    """Return the row count, the series count and the time range of the test set."""
    if report.monitoring and not report.rows.test:
        return "No rows to score yet"
    holdout = report.holdout
    start = holdout.start[:16].replace("T", " ")
    end = holdout.end[:16].replace("T", " ")
    if start.endswith(" 00:00") and end.endswith(" 00:00"):
        start = start[:10]
        end = end[:10]
    if holdout.timezone:
        time_range = f"{start} to {end} {holdout.timezone}"
    else:
        time_range = f"steps {start} to {end}"
    rows = format_count(report.rows.scored, "row")
    if holdout.is_time_series:
        rows += f" in {format_count(report.rows.series, 'series')}"
    if holdout.split_column:
        rows += f" whose {holdout.split_column} is test"
    weights = f", weighted by {holdout.weight_column}" if holdout.weight_column else ""
    return f"{rows}, {time_range}{weights}"


def list_displayed_checks(report: ReportData) -> list[CheckResult]:
    """Return the checks, with the failed ones first.

    A check that repeats one of `report.guards` is omitted unless it failed or has a limit, because
    "pass" would present a claim as verified.
    """
    guard_ids = {guard.id for guard in report.guards if guard.role == "candidate"}
    checks = (
        check
        for check in report.checks
        if check.id not in guard_ids or check.status == "failed" or check.limit is not None
    )
    return sorted(checks, key=lambda check: check.status != "failed")


def format_value_and_limit(check: CheckResult) -> tuple[str, str]:
    """Return the value and the limit of `check`. Both are empty if it has no limit."""
    if check.limit is None:
        return "", ""
    value, limit = format_distinctly(
        math.inf if check.value is None else check.value, check.limit, check.percent
    )
    operator = ">=" if check.at_least else "<="
    return "infinite" if check.value is None else value, f"{operator} {limit}"


def describe_win_rates(report: ReportData) -> str | None:
    """Return the fraction of backtest windows in which each prediction column is best."""
    win_rates = [
        f"{column.name} {format_percent(column.win_rate)}"
        for column in report.ranking
        if column.win_rate is not None
    ]
    return f"Windows won: {', '.join(win_rates)}." if win_rates else None


def describe_calibration(report: ReportData) -> str | None:
    """Return the fraction of actuals below each quantile, or below three if there are many."""
    quantiles = report.quantiles
    if not quantiles:
        return None
    scores = quantiles.levels
    if len(scores) > _MAX_CALIBRATION_LEVELS:
        scores = [scores[0], scores[len(scores) // 2], scores[-1]]
    fractions = ", ".join(f"{_format_fraction_below(score)} (q{score.level:g})" for score in scores)
    ties_clause = ", without and with ties" if " to " in fractions else ""
    text = f"Actuals below each quantile{ties_clause}: {fractions}."
    if quantiles.crossed:
        text += f" Quantiles cross in {format_count(quantiles.crossed, 'row')}."
    return text


def _format_fraction_below(score: QuantileScore) -> str:
    """Return a percentage, or a range if many actuals equal the quantile, as zero counts do."""
    with_ties = format_percent(score.share_at_or_below)
    if score.share_at_or_below - score.share_below > 0.01:
        return f"{format_percent(score.share_below)} to {with_ties}"
    return with_ties


def build_quantile_table(report: ReportData) -> Table:
    """Return the pinball loss and the calibration of each quantile level."""
    rows = [
        [
            f"{score.level:g}",
            format_number(score.pinball),
            format_percent(score.share_below),
            format_percent(score.share_at_or_below),
        ]
        for score in (report.quantiles.levels if report.quantiles else [])
    ]
    return Table(["Quantile", "Pinball", "Actuals below", "At or below"], rows)


def describe_scale(report: ReportData) -> str | None:
    """Return the median MASE, if there are several series."""
    scale = report.scale
    if not scale or not scale.series or scale.series + scale.left_out == 1:
        return None
    unit = "windows of series" if report.by_cutoff else "series"
    text = f"Median MASE is {format_number(scale.median_mase)} over {scale.series:,} {unit}"
    if scale.left_out:
        text += f"; {scale.left_out:,} with no scale excluded"
    return f"{text}."


def describe_large_errors(report: ReportData) -> str | None:
    """Return the interpretation of the ratio of RMSE to MAE."""
    return report.residuals.large_misses if report.residuals else None


def describe_cost(report: ReportData) -> str | None:
    """Return the total cost of the errors, and the unit prices."""
    prices = report.prices
    if not prices:
        return None
    total = f"{format_number(report.metrics['cost'])} {prices.currency}".strip()
    return (
        f"Errors cost {total} over the test period, at {format_number(prices.over)} a unit too "
        f"high and {format_number(prices.under)} a unit too low."
    )


def describe_undefined_metrics(report: ReportData) -> list[str]:
    """Return why metrics are undefined for this data, omitting those that depend on a setting."""
    if not report.has_scores:
        return []
    labels_by_reason: dict[str, list[str]] = {}
    for name, reason in report.undefined.items():
        metric = report.metric_labels[name]
        is_applicable = report.holdout.is_time_series or name not in _SCALED_METRICS
        if is_applicable and not metric.setting:
            labels_by_reason.setdefault(reason, []).append(metric.label)
    return [f"No {' or '.join(labels)}: {reason}." for reason, labels in labels_by_reason.items()]


def describe_registry_outcome(report: ReportData) -> str | None:
    """Return what was written to the registry, and which version has the alias."""
    outcome = report.registry
    if not outcome:
        return None
    monitoring = report.monitoring
    target = monitoring.rollback_target if monitoring else None
    if monitoring and monitoring.rolled_back:
        return f"Rolled back from version {report.model.version} to version {target}."
    holder = f"version {outcome.holder}" if outcome.holder else "no version"
    record = "Recorded as a run" if monitoring else f"Tagged {report.verdict}"
    action = "Dry run: nothing was recorded" if outcome.dry_run else record
    text = f"{action}; {holder} holds the alias {outcome.alias}."
    if target and outcome.holder == report.model.version:
        text += f" `mlgate monitor --rollback` would return it to version {target}."
    return text


def get_series_rankings(report: ReportData) -> dict[str, list[SeriesScore]]:
    """Return the non-empty lists of worst series by title, if there are several series."""
    noun = "Series" if report.holdout.is_time_series else "Keys"
    reference = f"the {report.champion_name}"
    rankings = {
        f"{noun} with the most error": report.worst_series,
        f"{noun} with the largest regression against {reference}": report.lost_to_champion,
    }
    return {
        title: scores for title, scores in rankings.items() if scores and report.rows.series > 1
    }


def format_row_counts(report: ReportData) -> dict[str, str]:
    """Return the numbers of training, excluded and scored rows, by label."""
    rows = report.rows
    counts = {
        "Before the test period": rows.training,
        "In the test period": rows.test,
        "Excluded: no label": rows.missing_label,
        "Excluded: missing features": rows.excluded,
        "Scored": rows.scored,
        "Scored with missing features": rows.missing_features - rows.excluded,
    }
    if rows.pending_label:
        counts["Trailing rows with no label yet"] = rows.pending_label
    if rows.pairs_without_label or rows.pairs > rows.scored:
        counts |= {"Steps scored": rows.pairs, "Steps with no label": rows.pairs_without_label}
    return {label: f"{count:,}" for label, count in counts.items()}


def format_provenance(report: ReportData) -> dict[str, str]:
    """Return the non-empty provenance entries, by label."""
    provenance = report.provenance
    holdout = report.holdout
    registry = report.registry
    filter_states = {None: None, True: "on", False: "off"}
    frequency = holdout.frequency
    if holdout.open_steps_a_week:
        frequency += f" ({holdout.open_steps_a_week} open steps a week)"
    calendar = f"{frequency}, season {holdout.season or '-'}, horizon {holdout.horizon}"
    environments = {
        f"Environment of the {report.get_role_name(role)}": description
        for role, description in provenance.model_environments.items()
    }
    libraries = (f"{name} {version}" for name, version in provenance.libraries.items())
    champion_features = report.champion.features if report.champion else []
    entries = {
        "Evaluated": provenance.evaluated_at,
        "Data": provenance.data,
        "Data digest": provenance.data_digest,
        "Calendar": calendar if holdout.is_time_series else None,
        "Feature service": provenance.feature_service,
        "Features": ", ".join(provenance.features),
        f"{report.champion_name.capitalize()}'s features": ", ".join(champion_features),
        "Offline store": provenance.offline_store,
        "Created-time filter": filter_states[provenance.filter_by_created_timestamp],
        "Engine": provenance.engine,
        **environments,
        "Policy digest": provenance.policy_digest,
        "Registry": registry and registry.uri,
        "MLflow run": registry and registry.run_id,
        "Git commit": provenance.git_commit,
        "Libraries": ", ".join(libraries),
    }
    return {label: text for label, text in entries.items() if text}


def format_policy(report: ReportData) -> list[str]:
    """Return the non-empty settings as lines of YAML."""
    settings = {
        section: {key: value for key, value in values.items() if value not in (None, [], {})}
        for section, values in report.provenance.policy.items()
    }
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True).splitlines()
