"""The parameters that all batches must have in common for their aggregates to merge."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from mlgate.config.policy import Policy
from mlgate.config.rule_groups import AggregateRule
from mlgate.data.time_split import TimeSplit
from mlgate.metrics.base import Metric


@dataclass(frozen=True)
class EvaluationSpec:
    """The policy, the split and the metrics of one evaluation."""

    policy: Policy
    split: TimeSplit
    metrics: Mapping[str, Metric]
    """The built-in metrics and the user-defined losses, by name."""
    has_details: bool = True
    """If false, only the metrics and the aggregates that the rules require are computed."""
    rmse_rule_keys: tuple[str, ...] = ()
    """The rules whose unset metric was resolved to RMSE, such as `slices[0].baseline`."""
    is_panel: bool = False
    """Whether the table may have several regular series, whose total a report then scores."""

    @property
    def levels(self) -> list[AggregateRule]:
        """The policy's levels of sums, followed by the total if the report adds it."""
        levels = self.policy.aggregates
        has_total = any(not level.by and not level.period for level in levels)
        if has_total or not self.is_panel or not self.has_details:
            return levels
        return [*levels, AggregateRule.model_construct()]

    @property
    def is_time_series(self) -> bool:
        """Whether the keys have histories, without which seasons and horizons do not apply."""
        return self.split.cross_section is None

    @property
    def has_cutoffs(self) -> bool:
        """Whether this is a backtest, in which each test row has a cutoff."""
        return bool(self.split.fold_cutoffs) or self.split.has_row_cutoffs

    @property
    def has_row_cutoffs(self) -> bool:
        """Whether every row was forecast at its cutoff, regardless of the policy's horizon."""
        return self.split.has_row_cutoffs

    @property
    def has_horizons(self) -> bool:
        """Whether the forecasts have several horizons by design."""
        if self.policy.outputs.steps:
            return True
        return self.is_time_series and self.has_cutoffs and self.horizon == "from_cutoff"

    @property
    def displayed_metrics(self) -> list[str]:
        """The metrics that are shown by horizon and by cutoff. Comparisons use the first."""
        names = [
            self.policy.get_comparison_metric("baseline"),
            self.policy.primary_metric,
            *("mae", "rmse", "bias", "wql", "coverage"),
        ]
        return [name for name in dict.fromkeys(names) if self.metrics[name].is_available]

    @property
    def season(self) -> int | None:
        """The season length in steps, or None if the data is not a regular time series."""
        if not self.is_time_series and self.policy.season is None:
            return None
        return self.split.calendar.get_season(self.policy.season)

    @property
    def horizon(self) -> int | Literal["from_cutoff"]:
        """The number of steps from a forecast's origin to its row, unless a cutoff sets it."""
        return "from_cutoff" if self.has_row_cutoffs else self.policy.horizon or 1
