"""Guard results of a typical evaluation, to add to a report that is rendered."""

from mlgate.core.schemas.checks import GuardResult

CLAIM = "Its train_end tag says that training ended at 2024-01-04T07:00:00+00:00."
CHAMPION_GUARD_IDS = (
    "features",
    "feature_outage",
    "frozen_feed",
    "restated_features",
    "target_copy",
    "look_ahead",
    "memorisation",
)
CANDIDATE_GUARD_IDS = ("labels", *CHAMPION_GUARD_IDS, "horizon", "predictions")


def create_guard(guard_id, status, message, role="candidate"):
    return GuardResult(id=guard_id, role=role, status=status, message=message)


def add_guards(report, *extra_guards):
    """Return `report` with tested guards and a claimed holdout for each model."""
    guards = []
    for role, guard_ids in (("candidate", CANDIDATE_GUARD_IDS), ("champion", CHAMPION_GUARD_IDS)):
        if role == "candidate" or (report.champion and report.champion.comparison):
            message = f"The test found no problem in the rows of the {role}."
            guards += [create_guard(guard_id, "tested", message, role) for guard_id in guard_ids]
            guards.append(create_guard("holdout", "claimed", CLAIM, role))
    return report.model_copy(update={"guards": [*guards, *extra_guards]})
