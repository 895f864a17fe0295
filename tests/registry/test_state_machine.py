"""Whatever happens to two models, an alias moves only to a version that passed in its model."""

import itertools
from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from mlgate import GateError, Refused
from tests.support.registry import RegistryDriver

MODEL_INDICES = st.integers(0, 1)
RETAGS = [("train_end", "2024-01-01"), ("train_end", "2024-02-01"), ("evaluated", "true")]


@dataclass(eq=False)
class ExpectedVersion:
    """What the test knows of a version, without reading any of its tags."""

    driver: RegistryDriver = field(repr=False)
    number: int
    train_end: str | None = None
    source: ExpectedVersion | None = None
    passed_inputs: tuple | None = None
    """The value of `inputs` at its latest evaluation, if that passed and still stands."""
    was_champion: bool = False
    is_deleted: bool = False

    @property
    def inputs(self):
        return self.train_end, self.source and self.source.train_end

    @property
    def has_own_pass(self):
        return self.passed_inputs is not None and self.passed_inputs[0] == self.train_end

    @property
    def is_promotable(self):
        has_source = self.source and not self.source.is_deleted
        return self.passed_inputs == self.inputs if has_source else self.has_own_pass


class RegistryMachine(RuleBasedStateMachine):
    def __init__(self, project, suffix):
        super().__init__()
        self.drivers = [
            RegistryDriver(project, f"{name}-{suffix}").create_model() for name in ("dev", "prod")
        ]
        self.versions = []
        self.aliases = [{}, {}]
        self.is_rolling_back = False

    def has_versions(self):
        return bool(self.versions)

    def draw_version(self, data):
        return data.draw(st.sampled_from(self.versions[::-1]))

    def get_version(self, driver, number):
        [version] = [v for v in self.versions if (v.driver, v.number) == (driver, number)]
        return version

    @initialize()
    def create_history(self):
        """Start with two champions in one model, and a version that never passed in the other."""
        for model_index in (0, 0, 1):
            self.register(model_index)
        for version in self.versions[:2]:
            self.evaluate_version(version, passed=True)
            self.promote_version(version)
            self.check_alias_moves()

    @rule(model_index=MODEL_INDICES)
    def register(self, model_index):
        driver = self.drivers[model_index]
        self.versions.append(ExpectedVersion(driver, driver.register()))

    @precondition(has_versions)
    @rule(data=st.data())
    def register_refit(self, data):
        source = self.draw_version(data)
        number = source.driver.register(refit_of=str(source.number))
        self.versions.append(ExpectedVersion(source.driver, number, source=source))

    @precondition(has_versions)
    @rule(data=st.data(), model_index=MODEL_INDICES, is_released=st.booleans())
    def copy(self, data, model_index, is_released):
        self.copy_version(self.draw_version(data), model_index, is_released)

    @rule(model_index=MODEL_INDICES)
    def release_other_champion_and_roll_back(self, model_index):
        """Run the sequence in which a copied history matters, which is rare at random."""
        other = self.drivers[1 - model_index]
        number = other.aliases.get("champion")
        if number:
            self.copy_version(self.get_version(other, number), model_index, is_released=True)
            self.check_alias_moves()
            self.rollback(model_index)

    def copy_version(self, origin, model_index, is_released):
        driver = self.drivers[model_index]
        number = driver.copy_from(origin.driver, origin.number)
        version = ExpectedVersion(driver, number, origin.train_end, origin.source)
        self.versions.append(version)
        if is_released:
            self.evaluate_version(version, passed=True)
        self.promote_version(version)

    @precondition(has_versions)
    @rule(data=st.data(), passed=st.booleans())
    def evaluate(self, data, passed):
        self.evaluate_version(self.draw_version(data), passed)

    def evaluate_version(self, version, passed):
        try:
            source = version.driver.find_source(version.number)
        except GateError:
            assert version.source
            return
        if version.source:
            expected = (version.source.driver.name, version.source.number)
            assert (source.model_name, source.number) == expected
        version.driver.write_verdict(version.number, passed)
        version.passed_inputs = version.inputs if passed else None

    @precondition(has_versions)
    @rule(data=st.data())
    def find_leak(self, data):
        leaking = self.draw_version(data)
        leaking.driver.revoke_passes(leaking.number)
        for version in self.versions:
            if version.driver is leaking.driver and leaking in (version, version.source):
                version.passed_inputs = None

    @precondition(has_versions)
    @rule(data=st.data(), tag=st.sampled_from(RETAGS))
    def retag(self, data, tag):
        version = self.draw_version(data)
        key, value = tag
        version.driver.set_tag(version.number, key, value)
        if key == "train_end":
            version.train_end = value
        else:
            version.passed_inputs = None

    @precondition(has_versions)
    @rule(data=st.data())
    def promote(self, data):
        self.promote_version(self.draw_version(data))

    def promote_version(self, version):
        is_champion = version.driver.aliases.get("champion") == version.number
        try:
            version.driver.promote(version.number, again=True)
        except Refused:
            assert not version.is_promotable
        else:
            assert version.is_promotable or is_champion

    @rule(model_index=MODEL_INDICES)
    def promote_candidate(self, model_index):
        driver = self.drivers[model_index]
        try:
            assert driver.promote() == driver.aliases["candidate"]
        except Refused:
            assert driver.aliases == self.aliases[model_index]

    @rule(model_index=MODEL_INDICES)
    def rollback(self, model_index):
        self.is_rolling_back = True
        try:
            self.drivers[model_index].rollback()
        except Refused:
            assert self.drivers[model_index].aliases == self.aliases[model_index]

    @precondition(has_versions)
    @rule(data=st.data())
    def delete(self, data):
        version = self.draw_version(data)
        version.driver.client.delete_model_version(version.driver.name, str(version.number))
        version.is_deleted = True
        self.versions.remove(version)

    @invariant()
    def check_alias_moves(self):
        for model_index, driver in enumerate(self.drivers):
            aliases = driver.aliases
            for alias, number in aliases.items() - self.aliases[model_index].items():
                version = self.get_version(driver, number)
                if alias == "candidate":
                    assert version.has_own_pass
                elif self.is_rolling_back:
                    assert version.was_champion
                else:
                    assert version.is_promotable
                    version.was_champion = True
            self.aliases[model_index] = aliases
        self.is_rolling_back = False


@pytest.mark.parametrize("example_count", [3, pytest.param(6, marks=pytest.mark.services)])
def test_alias_moves_only_to_a_version_that_passed_in_its_model(empty_project, example_count):
    suffixes = itertools.count()
    run_state_machine_as_test(
        lambda: RegistryMachine(empty_project, next(suffixes)),
        settings=settings(max_examples=example_count, stateful_step_count=25),
    )
