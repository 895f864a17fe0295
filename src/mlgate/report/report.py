"""`mlgate.Report`: the fields of a report, with methods to load and display it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import ValidationError

from mlgate.core.errors import GateError
from mlgate.core.schemas.report import ReportData
from mlgate.core.schemas.scores import MetricLabel
from mlgate.metrics import BUILT_IN_METRICS

if TYPE_CHECKING:
    import pandas as pd

# Reports of version 0.1.0 have no `metric_labels`, and contain only built-in metrics.
_DEFAULT_METRIC_LABELS = {
    name: MetricLabel.model_construct(
        label=metric.label, percent=metric.is_percentage, setting=metric.setting_key
    )
    for name, metric in BUILT_IN_METRICS.items()
    if metric.is_score
}


class Report(ReportData):
    """A verdict, with its checks and scores. Scores are absent if predictions were unusable."""

    metric_labels: dict[str, MetricLabel] = _DEFAULT_METRIC_LABELS

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read the `report.json` at `path`. Raise `GateError` if it contains no verdict."""
        try:
            return cls.model_validate_json(Path(path).read_bytes())
        except OSError, ValidationError:
            raise GateError(f"{path} is not the report of a run that reached a verdict.") from None

    def frames(self) -> dict[str, pd.DataFrame]:
        """Return the tables by name, such as `checks`, `metrics`, `slices` and `by_horizon`."""
        from mlgate.report.render.frames import build_frames

        return build_frames(self)

    def __bool__(self) -> bool:
        """Return `passed`, so that `if evaluate(): deploy()` is safe."""
        return self.passed

    def __str__(self) -> str:
        from mlgate.report.render.terminal import render_text

        return render_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from mlgate.report.render.html import render_notebook

        return render_notebook(self)
