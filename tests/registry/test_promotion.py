"""Promotion, rollback and status."""

import json

import pytest

import mlgate
from mlgate import GateError, Refused
from mlgate.registry import promotion
from mlgate.registry.status import read_status
from mlgate.report.render.status_text import render_status


@pytest.fixture
def release_project(empty_project):
    """Return a project with five passed versions, and in-process `promote` and `rollback`."""
    config = mlgate.load_config(empty_project.config)
    empty_project.client.create_registered_model("sales")
    passed_tags = {"evaluated": "passed", "policy_digest": config.policy_digest, "data_digest": "d"}
    for _ in range(5):
        empty_project.client.create_model_version(
            "sales", "somewhere", tags=passed_tags | {"mae": "1.5"}
        )
    registry = empty_project.connect_registry()
    empty_project.promote = lambda number=None, again=False: promotion.promote(
        registry, mlgate.load_config(empty_project.config), number, again
    )
    empty_project.rollback = lambda: promotion.rollback(registry, "champion").champion
    return empty_project


def test_promote_is_idempotent(release_project):
    release_project.set_alias("candidate", 2)
    assert release_project.promote().champion == release_project.aliases["champion"] == 2
    before = release_project.snapshot_registry()
    assert str(release_project.promote()) == "Version 2 is already the champion."
    assert release_project.snapshot_registry() == before


@pytest.mark.parametrize(
    ("invalidate", "message"),
    [
        (
            lambda project: project.client.delete_registered_model_alias("sales", "candidate"),
            "No version holds",
        ),
        (
            lambda project: project.client.delete_model_version_tag("sales", "2", "evaluated"),
            "has no verdict",
        ),
        (
            lambda project: project.client.set_model_version_tag(
                "sales", "2", "evaluated", "failed"
            ),
            "failed the gate",
        ),
        (
            lambda project: project.client.delete_model_version_tag("sales", "2", "policy_digest"),
            "policy now",
        ),
        (lambda project: project.set("evaluation", max_mae=4), "policy now configured"),
        (
            lambda project: project.set("features", training_dataset_path="other.parquet"),
            "policy now",
        ),
        (lambda project: project.set("training", test_size=0.1), "policy now configured"),
    ],
)
def test_promote_refuses_candidate_without_a_current_pass(release_project, invalidate, message):
    release_project.set_alias("candidate", 2)
    invalidate(release_project)
    before = release_project.snapshot_registry()
    with pytest.raises(Refused, match=message):
        release_project.promote()
    assert release_project.snapshot_registry() == before


def test_repeated_rollback_walks_history_and_skips_deleted_versions(release_project):
    release_project.set_alias("champion", 1)
    for number in (2, 3, 5):
        release_project.promote(number)
    release_project.client.delete_model_version("sales", "2")
    release_project.client.set_model_version_tag("sales", "1", "evaluated", "failed")
    assert release_project.rollback() == 3
    assert str(mlgate.rollback(release_project.config)).endswith("1, which is not tagged passed.")
    with pytest.raises(Refused, match="no earlier champion"):
        release_project.rollback()
    assert release_project.aliases == {"champion": 1}


def test_promoting_rolled_back_version_requires_again(release_project):
    release_project.set_alias("candidate", 2)
    release_project.promote(1)
    release_project.promote()
    release_project.rollback()
    for number in (None, 2):
        with pytest.raises(Refused, match="was rolled back"):
            release_project.promote(number)
    release_project.promote(3)
    assert release_project.rollback() == 1
    release_project.promote(2, again=True)
    release_project.promote(4)
    assert release_project.rollback() == 2


@pytest.mark.services
def test_history_tags_stay_bounded_after_many_promotions(release_project):
    tags = release_project.get_tags(1)
    for _ in range(40):
        release_project.promote(
            int(
                release_project.client.create_model_version("sales", "somewhere", tags=tags).version
            )
        )
    assert max(map(len, release_project.get_tags(45).values())) <= 250
    assert release_project.client.get_registered_model("sales").tags == {}
    assert [release_project.rollback() for _ in range(30)] == list(range(44, 14, -1))


def test_status_distinguishes_failed_from_unevaluated_versions(release_project, monkeypatch):
    monkeypatch.setenv("MLGATE_ACTOR", "release-bot")
    release_project.promote(1)
    release_project.promote(2)
    release_project.rollback()
    release_project.client.set_model_version_tag("sales", "4", "evaluated", "failed")
    release_project.client.delete_model_version_tag("sales", "5", "evaluated")
    status = read_status(
        release_project.connect_registry(), mlgate.load_config(release_project.config)
    )
    assert [
        (version.verdict, version.metrics, version.judged_on_same_rows)
        for version in status.versions[:2]
    ] == [
        (None, {}, 0),
        ("failed", {"mae": 1.5}, 4),
    ]
    assert [(change.action, change.champion, change.by) for change in status.moves] == [
        ("rollback", 1, "release-bot"),
        ("promote", 2, "release-bot"),
        ("promote", 1, "release-bot"),
    ]


def test_reasons_belong_to_their_own_change_and_version_may_be_an_alias(release_project):
    config = release_project.config
    release_project.set_alias("approved", 2)
    mlgate.promote(config, version="1", reason="The first\nrelease")
    assert mlgate.promote(config, version="@approved", reason="x" * 100).champion == 2
    mlgate.rollback(config, reason="y" * 100)
    assert [change.reason for change in mlgate.status(config).moves[:2]] == ["y" * 100, "x" * 100]
    mlgate.promote(config, version="approved", again=True)
    reasons = [change.reason for change in mlgate.status(config).moves]
    assert reasons == [None, "y" * 100, "The first release"]
    assert max(map(len, release_project.get_tags(2).values())) <= 250
    with pytest.raises(GateError, match="--reason has 101 characters"):
        mlgate.rollback(config, reason="x" * 101)
    with pytest.raises(
        GateError, match=r"neither a version number nor an alias\. Did you mean appr"
    ):
        mlgate.promote(config, version="aproved")
    assert release_project.aliases["champion"] == 2


@pytest.mark.services
def test_registry_commands_need_no_feast_or_labels(release_project):
    release_project.promote(1)
    refused_result = release_project.run_cli("promote")
    assert (refused_result.returncode, refused_result.stdout) == (1, "")
    assert (
        release_project.run_cli("promote", "--version", 2).stdout
        == "Promoted version 2 to champion, in place of version 1.\n"
    )
    assert (
        release_project.run_cli("rollback").stdout == "Rolled back from version 2 to version 1.\n"
    )
    status = mlgate.status(release_project.config)
    assert "(rolled back)" in render_status(status, show_all=False, colour=False)
    status_json = json.loads(release_project.run_cli("status", "--format", "json").stdout)
    assert status_json["versions"][-1]["aliases"] == ["champion"]


def test_promote_accepts_version_as_string(release_project):
    release_project.promote(1)
    release_project.promote(2)
    assert mlgate.promote(release_project.config, version="2").previous == 2
    assert release_project.rollback() == 1


def test_copy_without_binding_is_promotable_only_if_evaluated_after_the_copy(release_project):
    client = release_project.set("evaluation", champion={}).client
    tags = {"evaluated": "passed", "evaluated_against": "1", "evaluated_at": "2024-03-18T06:00Z"}
    tags["policy_digest"] = mlgate.load_config(release_project.config).policy_digest
    client.create_registered_model("staging")
    client.create_model_version("staging", "somewhere", tags=tags)
    client.copy_model_version("models:/staging/1", "sales")
    release_project.set_alias("champion", 1)
    with pytest.raises(Refused, match="its verdict is that of version 1 of staging"):
        release_project.promote(6)
    client.set_model_version_tag("sales", "6", "evaluated_at", "2200-01-01T00:00Z")
    assert release_project.promote(6).champion == 6
