"""A run that finds a leak revokes the earlier pass. No other run without a verdict does."""

import pytest

import mlgate
from mlgate import GateError, Refused
from tests.support.project import TIME
from tests.support.registry import RegistryDriver


def test_leak_in_a_later_run_revokes_the_pass_unless_it_is_a_dry_run(project):
    project.set("evaluation", known_in_advance=None).register()  # Here x equals the target.
    driver = RegistryDriver(project, "sales")
    driver.write_verdict(1)
    before = project.snapshot_registry()
    with pytest.raises(GateError) as error_info:
        project.evaluate(dry_run=True)
    assert (error_info.value.check, project.snapshot_registry()) == ("target_copy", before)

    with pytest.raises(GateError, match="The earlier pass of version 1 is revoked") as error_info:
        project.evaluate()
    assert (error_info.value.check, project.aliases) == ("target_copy", {})
    with pytest.raises(Refused, match="Version 1 has no verdict"):
        mlgate.promote(project.config, version=1)


def test_leak_in_the_champion_leaves_the_pass(project):
    rows = project.rows[["shop", TIME]].assign(z=project.rows["x"].to_numpy()[::-1])
    project.add_view("noisy", rows)
    project.register_champion()  # It takes x, which equals the target.
    project.set("feast", features=["noisy:z"]).register("return rows['z']")
    project.set("evaluation", known_in_advance=None, champion={}, max_mae=99, max_rmse=99)
    RegistryDriver(project, "sales").write_verdict(2)
    before = project.snapshot_registry()
    with pytest.raises(GateError, match="The version loses to") as error_info:
        project.evaluate()
    assert (error_info.value.check, project.snapshot_registry()) == ("target_copy", before)
