"""The guards' results as plain text, grouped by how much is known."""

from dataclasses import dataclass

from mlgate.core.formatting import format_count
from mlgate.core.schemas.checks import GuardResult, GuardStatus
from mlgate.core.schemas.report import ReportData

# The title and the description of each group, in the order in which reports show them.
_HEADINGS: dict[GuardStatus, tuple[str, str]] = {
    "finding": ("Findings", "The guards found these. They did not decide the verdict."),
    "unknown": ("Unknown", "These could not be tested."),
    "claimed": ("Claimed", "The trainer or the policy states these. They are not verified."),
    "tested": ("Tested", "These guards ran, and found nothing."),
}
_ROLE_ORDER = ("candidate", "refit", "champion")


@dataclass(frozen=True)
class GuardGroup:
    """The guards that have one status, the candidate's first."""

    status: GuardStatus
    title: str
    description: str
    guards: list[GuardResult]


def group_guards(report: ReportData) -> dict[GuardStatus, GuardGroup]:
    """Return the groups that are not empty."""
    guards = sorted(report.guards, key=lambda guard: _ROLE_ORDER.index(guard.role))
    guards = [
        guard.model_copy(update={"role": report.champion_name})
        if guard.role == "champion"
        else guard
        for guard in guards
    ]
    groups = (
        GuardGroup(status, *heading, [guard for guard in guards if guard.status == status])
        for status, heading in _HEADINGS.items()
    )
    return {group.status: group for group in groups if group.guards}


def format_guard_name(guard: GuardResult) -> str:
    """Return the id of `guard`, with its role unless that is the candidate."""
    return guard.id if guard.role == "candidate" else f"{guard.id} ({guard.role})"


def describe_guard(guard: GuardResult) -> str:
    """Return the name and the message of `guard`."""
    return f"{format_guard_name(guard)}: {guard.message}"


def summarize_guards(report: ReportData) -> str | None:
    """Return the number of guards with each status, or None if the report has no guards."""
    counts = [
        format_count(len(group.guards), status)
        if status == "finding"
        else f"{len(group.guards)} {status}"
        for status, group in group_guards(report).items()
    ]
    return f"Guards: {', '.join(counts)}." if counts else None
