"""The commands for the example's stages, which the Makefile runs."""

import os
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

import mlgate
from examples.nyc_taxi import layout

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command("data")
def write_counts(
    files: Annotated[list[Path] | None, typer.Argument()] = None,
    months: str = "",
    taxi: str = "yellow",
    zones: str = "",
) -> None:
    """Write hourly counts from FILES and from TLC's files for --months, or else simulate them.

    --zones is TLC's zone lookup table, which gives the boroughs. With --months it is downloaded.
    """
    from examples.nyc_taxi import boroughs, simulation, tlc

    downloads = [tlc.download_trips(month, taxi) for month in months.replace(",", " ").split()]
    paths = [*(files or []), *downloads]
    if paths:
        counts = tlc.read_hourly_counts(paths)
        lookup_path = Path(zones) if zones else None
        if downloads and not lookup_path:
            lookup_path = tlc.download_zones()
        counts[layout.BOROUGH] = boroughs.find_boroughs(counts[layout.ZONE], lookup_path)
    else:
        counts = simulation.simulate_pickups()
        counts[layout.BOROUGH] = simulation.simulate_boroughs(counts[layout.ZONE])
    origin = ", ".join(path.name for path in paths) or "SIMULATED data (not real trips)"
    layout.DATA_DIRECTORY.mkdir(exist_ok=True)
    layout.ORIGIN_PATH.write_text(f"{origin}\n", "utf-8")
    counts.to_parquet(layout.COUNTS_PATH, index=False)
    zone_count = counts[layout.ZONE].nunique()
    print(f"Wrote {len(counts):,} hourly counts of {zone_count} zones: {origin}.")


@app.command("features")
def write_features() -> None:
    """Write the features and the labels, and apply the Feast repository."""
    import pandas as pd

    from examples.nyc_taxi.features import (
        build_labels,
        compute_calendar_features,
        compute_demand_features,
    )

    if not layout.COUNTS_PATH.exists():
        write_counts()
    counts = pd.read_parquet(layout.COUNTS_PATH)
    source_directory = layout.FEATURE_REPO_PATH / "data"
    source_directory.mkdir(exist_ok=True)
    compute_demand_features(counts).to_parquet(
        source_directory / "hourly_demand.parquet", index=False
    )
    compute_calendar_features(counts).to_parquet(source_directory / "calendar.parquet", index=False)
    command = [str(Path(sys.executable).with_name("feast")), "apply"]
    process = subprocess.run(command, cwd=layout.FEATURE_REPO_PATH, capture_output=True, text=True)
    if process.returncode:
        raise mlgate.GateError(f"`feast apply` failed: {process.stdout}{process.stderr}")
    build_labels(counts).to_parquet(layout.LABELS_PATH, index=False)
    print("Wrote the features and labels, and applied the Feast repository.")


@app.command("train")
def train_model(*, bad: bool = False, quantiles: bool = False) -> None:
    """Train a model, and register it in the example's own registry."""
    config = mlgate.load_config(layout.CONFIG_PATH)
    if not layout.is_example_config(config):
        raise mlgate.GateError(
            "The example is only registered in its own registry. Unset MLFLOW_TRACKING_URI and "
            "MLFLOW_REGISTRY_URI, and restore configs/project.yaml."
        )
    if not _is_up_to_date(layout.LABELS_PATH, layout.COUNTS_PATH):
        write_features()
    from examples.nyc_taxi.train import train_and_register

    if quantiles:
        train_and_register(config, "quantiles")
    else:
        train_and_register(config, "bad" if bad else "point")
        layout.TRAINED_MARKER_PATH.touch()


@app.command("build")
def build_example() -> None:
    """Run the out-of-date stages, unless the configuration refers to another project."""
    try:
        is_example = layout.is_example_config(mlgate.load_config(layout.CONFIG_PATH))
    except mlgate.GateError:
        return  # `mlgate evaluate` runs next, and reports the error.
    if is_example:
        train_model()


def _is_up_to_date(output_path: Path, input_path: Path) -> bool:
    if not output_path.exists() or not input_path.exists():
        return False
    return output_path.stat().st_mtime >= input_path.stat().st_mtime


if __name__ == "__main__":
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    warnings.simplefilter("ignore")
    try:
        app()
    except mlgate.GateError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
