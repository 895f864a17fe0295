"""A quality gate for regression and forecasting models on MLflow and Feast."""

import importlib
from typing import TYPE_CHECKING, Any

from mlgate.core.errors import GateError, GateFailed, Refused

if TYPE_CHECKING:
    from mlgate.api import (
        backtest,
        evaluate,
        load_config,
        monitor,
        promote,
        rollback,
        score,
        split,
        status,
    )
    from mlgate.config.settings import Config
    from mlgate.report.report import Report

__version__ = "0.1.0"
__all__ = [
    "Config",
    "GateError",
    "GateFailed",
    "Refused",
    "Report",
    "backtest",
    "evaluate",
    "load_config",
    "monitor",
    "promote",
    "rollback",
    "score",
    "split",
    "status",
]

# Each name is imported on first use, so that a model's own environment can import this package.
_MODULES = {"Config": "mlgate.config.settings", "Report": "mlgate.report.report"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'mlgate' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES.get(name, "mlgate.api")), name)


def __dir__() -> list[str]:
    return __all__
