"""The changes from the champion as plain text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlgate.core.formatting import format_count
from mlgate.core.schemas.changes import ChampionChanges, ChangeSubject, ValueChange
from mlgate.report.render.table import Table

_PARAMETER_TITLES = {
    None: "Parameters",
    "mlflow": "Parameters, as logged in MLflow",
    "estimator": "Parameters, from the estimators",
}
_TITLES: dict[ChangeSubject, str] = {
    "features": "Features",
    "parameters": "Parameters",
    "train_end": "Training period, as the trainer claims",
    "libraries": "Libraries",
}
_SHORT_NAMES: dict[ChangeSubject, str] = {
    "features": "features",
    "parameters": "parameters",
    "train_end": "training period",
    "libraries": "libraries",
}


class ChangeRow(NamedTuple):
    """One difference, of any subject."""

    subject: ChangeSubject
    name: str
    champion: str | None
    model: str | None


def list_change_rows(changes: ChampionChanges) -> list[ChangeRow]:
    """Return every listed difference. A feature has the value "used" where it is an input."""

    def convert_values(subject: ChangeSubject, values: Sequence[ValueChange]) -> list[ChangeRow]:
        return [ChangeRow(subject, value.name, value.champion, value.model) for value in values]

    train_end = changes.train_end if _has_new_train_end(changes) else None
    return [
        *(ChangeRow("features", name, None, "used") for name in changes.features_added),
        *(ChangeRow("features", name, "used", None) for name in changes.features_removed),
        *convert_values("parameters", changes.parameters),
        *convert_values("train_end", [train_end] if train_end else []),
        *convert_values("libraries", changes.libraries),
    ]


def build_change_table(changes: ChampionChanges, model_version: int | None) -> Table:
    """Return the differences, with a subheading for each subject that has any."""
    titles = _TITLES | {"parameters": _PARAMETER_TITLES[changes.parameter_source]}
    rows: list[list[str]] = []
    subheadings: dict[int, str] = {}
    for subject, name, *values in list_change_rows(changes):
        if titles[subject] not in subheadings.values():
            subheadings[len(rows)] = titles[subject]
        absent = "no tag" if subject == "train_end" else "-"
        rows.append([name, *(absent if value is None else value for value in values)])
    header = ["", f"Champion v{changes.champion_version}", f"Version {model_version}"]
    return Table(header, rows, left_aligned=(0, 1, 2), subheadings=subheadings)


def generate_change_notes(changes: ChampionChanges) -> Iterator[str]:
    """Yield what the table does not show: the subjects that are equal, unknown or truncated."""
    listed_subjects = {row.subject for row in list_change_rows(changes)} | changes.unknown.keys()
    unchanged = [
        name
        for subject, name in _SHORT_NAMES.items()
        if subject not in listed_subjects and subject != "train_end"
    ]
    if unchanged:
        yield f"Unchanged: {', '.join(unchanged)}."
    if changes.train_end and "train_end" not in listed_subjects:
        if changes.train_end.model is None:
            yield "Unknown: training period. Neither version has a train_end tag."
        else:
            yield f"Both train_end tags claim that training ended at {changes.train_end.model}."
    for reason in dict.fromkeys(changes.unknown.values()):
        names = (_SHORT_NAMES[key] for key, text in changes.unknown.items() if text == reason)
        yield f"Unknown: {', '.join(names)}. {reason}"
    for field_name, count in changes.omitted.items():
        yield f"Not listed: {count:,} more {field_name.replace('_', ' ')}."


def summarize_changes(changes: ChampionChanges) -> str:
    """Return one sentence that counts the differences."""

    def count_entries(field_name: str) -> int:
        return len(getattr(changes, field_name)) + changes.omitted.get(field_name, 0)

    added_count = count_entries("features_added")
    removed_count = count_entries("features_removed")
    library_count = count_entries("libraries")
    parts = []
    if added_count or removed_count:
        parts.append(f"features +{added_count:,} -{removed_count:,}")
    if changes.parameters:
        parts.append(format_count(count_entries("parameters"), "parameter"))
    if _has_new_train_end(changes):
        parts.append("claimed train_end")
    if library_count:
        parts.append("1 library" if library_count == 1 else f"{library_count:,} libraries")
    unknown = [_SHORT_NAMES[subject] for subject in changes.unknown]
    if changes.train_end and changes.train_end.champion is changes.train_end.model is None:
        unknown.append(_SHORT_NAMES["train_end"])
    text = ", ".join(parts) or "none found"
    if unknown:
        text += f"; unknown: {', '.join(unknown)}"
    return f"Changes from v{changes.champion_version}: {text}."


def _has_new_train_end(changes: ChampionChanges) -> bool:
    return changes.train_end is not None and changes.train_end.champion != changes.train_end.model
