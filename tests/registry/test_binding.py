"""A verdict and a history apply only to the version, and the tags, that they were written for."""

import itertools
import sqlite3
from contextlib import closing, suppress
from functools import partial

import pytest

from mlgate import GateError, Refused
from mlgate.registry.binding import Binding, get_own_tags
from mlgate.registry.entities import ModelVersion, VersionReference, VersionTag
from mlgate.report.render.status_text import render_status
from tests.support.registry import RegistryDriver


@pytest.fixture
def dev(empty_project):
    return RegistryDriver(empty_project, "dev").create_model()


@pytest.fixture
def prod(empty_project):
    return RegistryDriver(empty_project, "prod").create_model()


def test_rollback_ignores_copied_predecessors(dev, prod):
    for _ in range(2):
        dev.release(dev.register())
    prod.write_verdict(prod.register(), passed=False)
    prod.release(prod.copy_from(dev, 2))
    with pytest.raises(Refused, match="no earlier champion"):
        prod.rollback()
    prod.release(prod.register())
    assert prod.rollback() == 2
    with pytest.raises(Refused, match="no earlier champion"):
        prod.rollback()


def test_copy_inherits_no_verdict_alias_or_rollback(dev, prod):
    for _ in range(2):
        dev.release(dev.register())
    dev.rollback()
    prod.register()
    prod.copy_from(dev, 2)
    assert prod.write_verdict(1).number == 1
    with pytest.raises(Refused, match="copy, and its verdict is that of version 2 of dev"):
        prod.promote(2)
    status = prod.read_status()
    assert (status.versions[0].verdict, status.versions[0].rolled_back) == (None, False)
    assert status.moves == []
    assert "Version 2 is a copy" in render_status(status, show_all=False, colour=False)
    assert prod.release(2) == 2


def test_tags_that_were_copied_without_copy_model_version_are_not_honoured(dev, prod):
    dev.register()
    dev.release(dev.register(refit_of="1"))
    prod.register()
    prod.register(**dev.registry.get_version(2).tags)
    with pytest.raises(Refused, match="its verdict is that of version 2 of dev"):
        prod.promote(2)
    with pytest.raises(GateError, match="its tags were copied from version 2 of dev"):
        prod.find_source(2)


@pytest.mark.parametrize("change", ["rename", "migrate"])
def test_records_survive_a_rename_or_a_migration(empty_project, dev, change):
    for _ in range(2):
        dev.release(dev.register())
    dev.write_verdict(dev.register())
    if change == "rename":
        dev.client.rename_registered_model("dev", "sales")
        dev = RegistryDriver(empty_project, "sales")
    else:
        with closing(sqlite3.connect(empty_project.root / "mlflow.db")) as database, database:
            database.execute("UPDATE model_versions SET creation_time = creation_time + 86400000")
    assert [dev.promote(), dev.rollback(), dev.rollback()] == [3, 2, 1]


def test_copy_into_a_recreated_model_of_the_same_name_has_no_pass(dev, prod):
    prod.release(prod.register())
    dev.copy_from(prod, 1)
    prod.client.delete_registered_model("prod")
    prod.copy_from(dev, 1)
    with pytest.raises(Refused, match="is a copy"):
        prod.promote(1)


@pytest.mark.parametrize(
    ("number", "key", "value", "message"),
    [
        (2, "train_end", "2024-03-01", "train_end tag of version 2 has changed"),
        (1, "train_end", "2024-03-01", "train_end tag of version 1 has changed since its refit"),
        (2, "refit_of", "3", "refit_of tag of version 2 has changed"),
        (2, "evaluated", "true", "'true', which is not mlgate's, so the version must be evaluated"),
        (2, "evaluated", "failed", "'failed', which is not mlgate's"),
    ],
)
def test_promote_refuses_a_pass_whose_tags_have_changed(dev, number, key, value, message):
    dev.register(train_end="2024-01-01")
    dev.write_verdict(dev.register(train_end="2024-02-01", refit_of="1"))
    dev.register()
    dev.set_tag(number, key, value)
    with pytest.raises(Refused, match=message):
        dev.promote()
    assert dev.release(2) == 2


def test_failure_that_is_overwritten_with_passed_is_not_a_pass(dev):
    dev.register()
    dev.write_verdict(dev.register(), passed=False)
    dev.set_tag(2, "evaluated", "passed")
    assert dev.write_verdict(1).number == 1
    with pytest.raises(Refused, match="'passed', which is not mlgate's"):
        dev.promote(2)


def test_bare_promote_refuses_a_pass_that_predates_a_failure_on_newer_data(dev):
    dev.write_verdict(dev.register(), evaluated_at="2024-01-31T00:00Z")
    dev.write_verdict(dev.register(), False, evaluated_at="2024-03-31T00:00Z", data_digest="march")
    with pytest.raises(Refused, match="Version 1 passed, but version 2 has since"):
        dev.promote()
    assert dev.promote(1) == 1


@pytest.mark.parametrize(
    "failure_tags",
    [
        {},
        {"data_digest": "december", "evaluated_at": "2023-12-31T00:00Z"},
        {"data_digest": "march", "policy_digest": "another"},
    ],
)
def test_bare_promote_accepts_a_pass_that_no_failure_has_outdated(dev, failure_tags):
    dev.write_verdict(dev.register())
    dev.write_verdict(dev.register(), False, **failure_tags)
    assert dev.promote() == 1


def test_refit_source_is_resolved_through_a_chain_of_copies(empty_project, dev, prod):
    staging = RegistryDriver(empty_project, "staging").create_model()
    for driver in (dev, staging, prod):
        driver.register()
    prod.copy_from(staging, staging.copy_from(dev, dev.register(refit_of="1")))
    prod.write_verdict(2)
    assert prod.registry.get_version(2).tags["evaluated_as"] == "models:/dev/1"
    assert prod.read_status().versions[0].refit_of_model == "dev"
    dev.set_tag(1, "train_end", "2024-03-01")
    with pytest.raises(Refused, match="train_end tag of version 1 of dev has changed"):
        prod.promote()


def test_retagged_copy_of_a_refit_must_name_a_copy_of_its_source(dev, prod):
    dev.register()
    dev.register(refit_of="1")
    prod.register()
    prod.register()
    prod.copy_from(dev, 1)
    prod.copy_from(dev, 2)
    prod.set_tag(4, "refit_of", "3")
    assert prod.find_source(4).reference == VersionReference(3, "prod")
    prod.set_tag(4, "refit_of", "2")
    with pytest.raises(GateError, match="a copy of version 2 of dev, whose tag differs"):
        prod.find_source(4)
    prod.set_tag(4, "refit_of", "models:/prod/2")
    assert prod.find_source(4).reference == VersionReference(2, "prod")


def test_refit_source_is_not_resolved_in_a_recreated_model(dev, prod):
    dev.register()
    prod.copy_from(dev, dev.register(refit_of="1"))
    dev.client.delete_registered_model("dev")
    dev.create_model().register()
    dev.register(refit_of="1")
    with pytest.raises(GateError, match="version 2 of dev, which no longer exists"):
        prod.find_source(1)


def test_leak_revokes_the_passes_of_a_version_and_of_its_refits(dev):
    for tags in ({}, {}, {"refit_of": "2"}):
        dev.write_verdict(dev.register(**tags))
    assert (dev.revoke_passes(2), dev.aliases) == ([2, 3], {})
    assert [version.verdict for version in dev.read_status().versions] == [None, None, "passed"]


def test_alias_of_a_deleted_version_does_not_prevent_a_release(empty_project, dev):
    """Some MLflow servers keep the aliases of a version that is deleted."""
    dev.release(dev.register())
    dev.release(dev.register())
    with closing(sqlite3.connect(empty_project.root / "mlflow.db")) as database, database:
        database.execute(
            "UPDATE model_versions SET current_stage = 'Deleted_Internal' WHERE version = 2"
        )
    assert dev.aliases == {"candidate": 2, "champion": 2}
    with pytest.raises(GateError, match="has no version 2"):
        dev.promote()
    dev.release(dev.register())
    assert dev.aliases == {"candidate": 3, "champion": 3}


@pytest.mark.parametrize("name", ["a" * 60, '"\\' * 128, "é" * 256])
def test_tags_fit_the_limits_of_unity_catalog(name):
    tags = {"train_end": "2024-01-01", "refit_of": "1"}
    version = ModelVersion(name, 2**31 - 1, tags=tags, registered_at=2**62)
    assert len(Binding.create(version, version, "passed", "f" * 32).format_tag()) <= 250
    assert len(VersionTag) <= 20


def test_crash_at_any_write_to_a_copy_never_adopts_its_copied_records(dev, prod, monkeypatch):
    for _ in range(2):
        dev.release(dev.register())
    prod.register()
    for crash_index in itertools.count():
        number = prod.copy_from(dev, 2)
        write_counter = itertools.count()

        def write_until_crash(write, *arguments, counter=write_counter, limit=crash_index):
            if next(counter) >= limit:
                raise GateError("The process was killed.")
            return write(*arguments)

        with monkeypatch.context() as patch, suppress(GateError):
            for method in ("set_tag", "delete_tag"):
                write = partial(write_until_crash, getattr(prod.registry, method))
                patch.setattr(prod.registry, method, write)
            prod.write_verdict(number, passed=False)
        own_tags = get_own_tags(prod.registry.get_version(number))
        assert own_tags.keys().isdisjoint({"promoted", "promoted_over"})
        assert own_tags.get("evaluated") != "passed"
        if "evaluated" in own_tags:
            break
    assert crash_index > 4
