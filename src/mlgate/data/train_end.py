"""Parsing the `train_end` tag of a model version."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time

from mlgate.core.errors import GateError
from mlgate.io.time_zones import TimeZone, resolve_local_time


@dataclass(frozen=True)
class TrainEnd:
    """The end of a version's training data, as the tag's text and as its parsed value."""

    text: str
    timestamp: datetime

    def resolve_instants(self, zones: Iterable[TimeZone]) -> list[int]:
        """Return its possible values in UTC nanoseconds. A naive tag may be in any of `zones`."""
        return resolve_local_time(self.timestamp, zones)


def parse_train_end(text: str | None, version: int) -> TrainEnd | None:
    """Parse `text`, the tag of `version`, if it is set. A date means the end of that day."""
    if text is None:
        return None
    text = text.strip()
    timestamp = None
    # Python would parse the Unix time 1711011600000 as a date in 1711, and a week as its Monday.
    if not re.match(r"\d{9}|\d{4}-?W\d\d$", text):
        with suppress(ValueError):
            timestamp = datetime.fromisoformat(text)
    if timestamp is None:
        raise GateError(
            f"The train_end tag of version {version} is {text!r}. "
            "Set it to the timestamp of the last row that the version was trained on, in ISO 8601: "
            "YYYY-MM-DDTHH:MM:SS+HH:MM."
        )
    is_date_only = len(text) <= len(date.max.isoformat())
    return TrainEnd(text, datetime.combine(timestamp, time.max) if is_date_only else timestamp)


def format_tagging_call(model_name: str, version: int) -> str:
    """Return a line of Python that sets the `train_end` tag, with a placeholder for its value.

    Only the trainer knows the value. The placeholder is an undefined name, so the unedited line
    raises `NameError` and sets no tag.
    """
    arguments = ", ".join(map(repr, (model_name, str(version), "train_end")))
    return f"mlflow.MlflowClient().set_model_version_tag({arguments}, LAST_TRAINING_ROW_TIMESTAMP)"
