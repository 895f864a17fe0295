"""The commands. Each imports its dependencies lazily, so that --help is fast."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from mlgate import __version__, api
from mlgate.cli.console import (
    EXIT_FAILED,
    is_colour_enabled,
    is_github_actions,
    print_to_stderr,
    run_command,
    set_final_exit_code,
    show_progress,
)
from mlgate.config import DEFAULT_CONFIG_PATH
from mlgate.core.ci_commands import escape_ci_commands, escape_ci_commands_in_json
from mlgate.core.feast_import import import_feast

if TYPE_CHECKING:
    from mlgate.report.report import Report

app = typer.Typer(
    help="A quality gate for regression and forecasting models on MLflow and Feast.",
    epilog="Exit codes: 0 passed, 1 failed, degraded or refused, 2 no verdict.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class ReportFormat(StrEnum):
    """The values of --format for `evaluate`, `monitor` and `score`."""

    text = "text"
    json = "json"
    markdown = "markdown"


class StatusFormat(StrEnum):
    """The values of --format for `status`."""

    text = "text"
    json = "json"
    html = "html"


DEFAULT_CONFIG = Path(DEFAULT_CONFIG_PATH)
ConfigOption = Annotated[Path, Option("--config", metavar="FILE", help="The configuration file.")]
ReportFormatOption = Annotated[
    ReportFormat, Option("--format", help="The format of standard output.")
]
DryRunOption = Annotated[bool, Option("--dry-run", help="Write nothing to MLflow.")]
ReasonOption = Annotated[str | None, Option(metavar="TEXT", help="Why, for the record.")]


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"mlgate {__version__}")
        raise typer.Exit


@app.callback()
def handle_global_options(
    _: Annotated[
        bool, Option("--version", callback=_print_version, help="Print mlgate's version.")
    ] = False,
) -> None:
    pass


@app.command()
def evaluate(
    config: ConfigOption = DEFAULT_CONFIG,
    version: Annotated[
        str | None, Option(metavar="N|ALIAS", help="Evaluate this version, not the latest.")
    ] = None,
    dry_run: DryRunOption = False,
    output: Annotated[
        Path | None, Option(metavar="DIR", help="Directory for reports.  [default: reports]")
    ] = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Write every scored row to this Parquet file.")
    ] = None,
    output_format: ReportFormatOption = ReportFormat.text,
    waive_champion: Annotated[
        str | None, Option(metavar="REASON", help="Continue if the champion cannot be scored.")
    ] = None,
) -> None:
    """Evaluate the latest model version, and record the verdict."""
    from mlgate.config.loading import get_report_directory

    with run_command(annotate_errors=True), show_progress() as progress:
        report = api.evaluate(
            config,
            version=version,
            dry_run=dry_run,
            output=output,
            predictions=predictions,
            waive_champion=waive_champion,
            progress=progress,
        )
    _print_report_and_exit(report, output_format, get_report_directory(config, output))


@app.command()
def monitor(
    config: ConfigOption = DEFAULT_CONFIG,
    rollback: Annotated[
        bool,
        Option("--rollback", help="Return to the previous champion if it is shown to be better."),
    ] = False,
    dry_run: DryRunOption = False,
    output: Annotated[
        Path | None,
        Option(metavar="DIR", help="Directory for reports.  [default: reports/monitor]"),
    ] = None,
    output_format: ReportFormatOption = ReportFormat.text,
) -> None:
    """Judge the champion on the labels that followed its release."""
    from mlgate.config.loading import get_report_directory

    with run_command(annotate_errors=True), show_progress() as progress:
        report = api.monitor(config, rollback, dry_run=dry_run, output=output, progress=progress)
    _print_report_and_exit(report, output_format, get_report_directory(config, output, "monitor"))


@app.command()
def score(
    file: Annotated[str, typer.Argument(help="A Parquet or CSV file of forecasts.")],
    actual: Annotated[str, Option(metavar="COLUMN", help="The column of actuals.")],
    prediction: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="The column of forecasts. Repeat to rank more."),
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="The time column. Without it, rows are steps.")
    ] = None,
    series: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column that names the series.")
    ] = None,
    cutoff: Annotated[
        str | None, Option(metavar="COLUMN", help="A backtest's cutoffs.  [default: cutoff]")
    ] = None,
    model_column: Annotated[
        str | None, Option(metavar="COLUMN", help="Each row's model, if the models are in rows.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="The model to judge.  [default: the first]")
    ] = None,
    quantile_column: Annotated[
        str | None, Option(metavar="COLUMN", help="Each row's quantile level, such as 0.9.")
    ] = None,
    revision_column: Annotated[
        str | None, Option(metavar="COLUMN", help="Each row's revision. The latest counts.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="Each row's weight.")] = None,
    season: Annotated[int | None, Option(metavar="N", help="The season, in steps.")] = None,
    horizon: Annotated[str | None, Option(metavar="N", help="Steps ahead, or from_cutoff.")] = None,
    config: Annotated[Path | None, Option(help="A file with an evaluation section.")] = None,
    output: Annotated[Path | None, Option(help="Also write reports in this directory.")] = None,
    output_format: ReportFormatOption = ReportFormat.text,
) -> None:
    """Score a file of forecasts, without MLflow or Feast."""
    with run_command(annotate_errors=True):
        report = api.score(
            file,
            actual,
            prediction or (),
            time=time,
            series=series or (),
            cutoff=cutoff,
            model_column=model_column,
            model=model,
            quantile_column=quantile_column,
            revision_column=revision_column,
            weight=weight,
            config=config,
            output=output,
            season=season,
            horizon=horizon,
        )
    _print_report_and_exit(report, output_format, output)


@app.command()
def promote(
    config: ConfigOption = DEFAULT_CONFIG,
    version: Annotated[
        str | None, Option(metavar="N|ALIAS", help="Promote this version, not the candidate.")
    ] = None,
    again: Annotated[bool, Option("--again", help="Allow a version that was rolled back.")] = False,
    reason: ReasonOption = None,
) -> None:
    """Make the candidate the champion, if it is eligible."""
    with run_command():
        alias_change = api.promote(config, version=version, again=again, reason=reason)
    set_final_exit_code(0)
    print(alias_change)


@app.command()
def rollback(config: ConfigOption = DEFAULT_CONFIG, reason: ReasonOption = None) -> None:
    """Return the champion alias to the version that had it before."""
    with run_command():
        alias_change = api.rollback(config, reason=reason)
    set_final_exit_code(0)
    print(alias_change)


@app.command("status")
def show_status(
    config: ConfigOption = DEFAULT_CONFIG,
    show_all: Annotated[bool, Option("--all", help="List old versions too.")] = False,
    output_format: Annotated[StatusFormat, Option("--format")] = StatusFormat.text,
) -> None:
    """List the versions, their verdicts, the alias changes and the champion's health."""
    with run_command():
        status = api.status(config)
    match output_format:
        case StatusFormat.json:
            print(escape_ci_commands_in_json(status.model_dump_json(indent=2)))
        case StatusFormat.html:
            from mlgate.report.render.status_page import render_status_page

            print(escape_ci_commands(render_status_page(status)))
        case StatusFormat.text:
            from mlgate.report.render.status_text import render_status

            print(render_status(status, show_all=show_all, colour=is_colour_enabled()))


@app.command()
def init(
    config: ConfigOption = DEFAULT_CONFIG,
    model: Annotated[str | None, Option(help="The registered model's name.")] = None,
    tracking_uri: Annotated[str | None, Option(help="MLflow's tracking URI.")] = None,
    repo: Annotated[Path | None, Option(help="The Feast repository.")] = None,
    labels: Annotated[str | None, Option(help="The label table.")] = None,
    target: Annotated[str | None, Option(help="The label table's target column.")] = None,
    time: Annotated[str | None, Option(help="The label table's timestamp column.")] = None,
    feature: Annotated[
        list[str] | None, Option(metavar="REF", help="view:feature. Repeat for more.")
    ] = None,
    feature_service: Annotated[str | None, Option(help="A feature service's name.")] = None,
    horizon: Annotated[
        str | None,
        Option(metavar="STEPS", help="How many steps ahead the model forecasts, or from_cutoff."),
    ] = None,
) -> None:
    """Write a configuration for an existing project. Options resolve ambiguities."""
    with run_command(), show_progress() as progress:
        import_feast()
        from mlgate.cli.init.discovery import InitOptions
        from mlgate.cli.init.proposal import write_config

        init_options = InitOptions(
            model=model,
            tracking_uri=tracking_uri,
            repo=repo,
            labels=labels,
            target=target,
            time=time,
            features=feature,
            feature_service=feature_service,
            horizon=horizon,
        )
        summary = write_config(config, init_options, progress)
    set_final_exit_code(0)
    print(escape_ci_commands(summary))


@app.command("schema")
def print_schema() -> None:
    """Print the configuration's JSON Schema, for editors."""
    import json

    from mlgate.config.settings import Config

    print(json.dumps(Config.model_json_schema(), indent=2))


def _print_report_and_exit(
    report: Report, output_format: ReportFormat, output_directory: Path | None
) -> None:
    """Print `report` and the path of its HTML file. Exit with `EXIT_FAILED` if a check failed."""
    if report.verdict != "not_judged" or output_directory:
        set_final_exit_code(EXIT_FAILED if report.failures else 0)
    from mlgate.report.render.github import write_github_outputs
    from mlgate.report.render.markdown import render_markdown
    from mlgate.report.render.terminal import render_text

    match output_format:
        case ReportFormat.json:
            print(escape_ci_commands_in_json(report.to_json()))
        case ReportFormat.markdown:
            print(render_markdown(report))
        case ReportFormat.text:
            print(render_text(report, colour=is_colour_enabled()))
    sys.stdout.flush()
    if output_directory:
        html_path = (output_directory / "report.html").absolute()
        if html_path.is_relative_to(Path.cwd()):
            html_path = html_path.relative_to(Path.cwd())
        print_to_stderr(f"Report: {html_path}")
    if is_github_actions():
        write_github_outputs(report)
