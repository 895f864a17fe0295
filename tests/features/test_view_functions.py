"""On-demand views, registered by `feast apply`, whose functions import the project's modules."""

import sys

import pytest

from mlgate import GateError
from tests.support.on_demand import apply_views_with_helpers

BROKEN_VIEW = """
from rare_package import negate

@on_demand_feature_view(sources=[stats], schema=[Field(name="negated", dtype=Float64)])
def with_rare_package(inputs):
    return negate(inputs["x"]).to_frame("negated")
"""


@pytest.mark.services
def test_view_functions_import_repository_modules_without_side_effects(project):
    (project.repo / "rare_package.py").write_text("def negate(x): return -x")
    (project.repo / "other_views.py").write_text(
        f"from definitions import stats, on_demand_feature_view, Field, Float64\n{BROKEN_VIEW}"
    )
    apply_views_with_helpers(project)
    # This breaks a view that the model does not use.
    (project.repo / "rare_package.py").unlink()
    project.set("feast", features=["with_helper:doubled", "with_import:tripled"])
    project.set("evaluation", known_in_advance=["doubled", "tripled"])
    project.register("return rows['tripled'] - rows['doubled'] + 1")
    files_before = project.snapshot_files()
    search_path = list(sys.path)

    assert project.evaluate(dry_run=True).metrics["mae"] == 1
    assert project.snapshot_files() == files_before
    assert sys.path == search_path
    assert sys.modules.keys().isdisjoint({"definitions", "arithmetic"})

    project.set("feast", features=["with_rare_package:negated"])
    with pytest.raises(GateError, match=r"with_rare_package cannot be loaded: .*'rare_package'"):
        project.evaluate()
