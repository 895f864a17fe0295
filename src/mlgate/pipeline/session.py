"""The resources of one run of `evaluate` or `monitor`, started in the order that minimises latency.

Most of a small run is spent importing MLflow, Feast and the model's library. So the workers import
MLflow, and a thread finds and loads the versions, while this process imports Feast.
"""

import tempfile
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from mlgate.config.settings import Config
from mlgate.core.formatting import ProgressCallback
from mlgate.models.deployed_loader import DeployedVersionLoader
from mlgate.models.version_loader import ModelVersionLoader
from mlgate.registry.proxy import Registry, connect_with_config
from mlgate.report.directory import ReportDirectory
from mlgate.report.render.html import preload_templates
from mlgate.workers.pool import WorkerPool


@dataclass(frozen=True)
class Session:
    """The open resources of one run, which `open_session` closes."""

    config: Config
    registry: Registry
    version_loader: ModelVersionLoader
    report_directory: ReportDirectory
    scratch_directory: Path
    executor: Executor
    """A single background thread."""
    progress: ProgressCallback


@contextmanager
def open_session(
    config: Config,
    version: int | str | None,
    workers: WorkerPool,
    report_directory: ReportDirectory,
    progress: ProgressCallback,
    is_monitor: bool,
) -> Iterator[Session]:
    """Connect to the registry, start loading `version` in the background, and yield.

    If `is_monitor`, the champion and its predecessor are loaded instead.
    """
    report_directory.reserve_space()
    with (
        tempfile.TemporaryDirectory(prefix="mlgate-") as scratch_path,
        ThreadPoolExecutor(1) as executor,
        # The workers close before the thread is joined, since it may be blocked on them.
        closing(workers),
        connect_with_config(config, workers) as registry,
    ):
        progress("Opening the feature repository and the registry")
        scratch_directory = Path(scratch_path)
        loader_class = DeployedVersionLoader if is_monitor else ModelVersionLoader
        version_loader = loader_class(registry, config, workers, scratch_directory, progress)
        with closing(version_loader):
            version_loader.start_fetching(executor, version)
            executor.submit(preload_templates)
            yield Session(
                config,
                registry,
                version_loader,
                report_directory,
                scratch_directory,
                executor,
                progress,
            )
