"""The champion comparison, through Feast and MLflow."""

import feast
import numpy as np
import pytest

import mlgate
from mlgate import GateError, Refused
from tests.support.project import TIME, create_signature, get_check


def register_champion_and_candidate(project, champion_error, candidate_error, tags=None, **rule):
    project.register_champion(f"return rows['x'] + {champion_error}", tags=tags)
    project.register(f"return rows['x'] + {candidate_error}")
    return project.set("evaluation", champion=rule)


def test_champion_check_is_not_applicable_without_another_version(project):
    project.set("evaluation", champion={}).register()
    assert get_check(project.evaluate(), "champion").message == "There is no champion yet."
    project.set_alias("champion", 1)
    assert get_check(project.evaluate(), "champion").status == "not_applicable"


def test_champion_training_rows_are_excluded_from_comparison(project):
    is_late = project.rows[TIME] > "2024-01-04 17:00Z"
    project.write_labels(project.rows.assign(sales=project.rows["x"] - 3 * is_late))
    comparison = (
        register_champion_and_candidate(project, 0, -1, {"train_end": "2024-01-04T17:00"})
        .evaluate()
        .champion.comparison
    )
    assert (comparison.rows, comparison.metrics["mae"], comparison.model_metrics["mae"]) == (
        50,
        3,
        2,
    )


def test_champion_is_scored_on_its_signature_features(project):
    project.add_view(
        "old", project.rows[[TIME, "shop"]].assign(z=project.rows["x"] + project.rows["shop"])
    )
    project.register_champion("return rows['z']", signature=create_signature(z="double"))
    project.set("evaluation", known_in_advance=["x", "z"]).register("return rows['x'] + 1.5")
    rule = {"by": "shop", "champion": {}}
    report = project.set("evaluation", slices=[rule], cost={"over": 2, "under": 9}).evaluate()
    assert report.champion.comparison.metrics["mae"] == 2
    assert report.champion.comparison.saving == 2 * 100 * (2 - 1.5)
    assert [series.name for series in report.lost_to_champion] == ["0", "1"]
    assert [
        (slice_result.name, slice_result.value) for slice_result in report.slices[0].worst[:2]
    ] == [("0", None), ("1", 0.5)]
    assert report.slices[0].failed == 2


def test_champion_without_signature_uses_features_recorded_at_evaluation(project):
    project.add_view("new", project.rows[[TIME, "shop"]].assign(x=project.rows["x"] - 100))
    project.register("return rows['x'] + 1")
    project.evaluate()
    project.set_alias("champion", 1)
    project.set("feast", features=["new:x"]).register("return rows['x'] + 102")
    assert project.evaluate().champion.comparison.change == 1


@pytest.mark.parametrize(
    ("champion_options", "message"),
    [
        ({"body": "1 / 0"}, "ZeroDivisionError.*--waive-champion"),
        ({"body": "return rows['x'] * np.nan"}, "missing, infinite"),
        ({"signature": create_signature(gone="double")}, "gone is in no view"),
        (
            {"signature": create_signature(z="double"), "body": "return rows['z'].fillna(1e3)"},
            "old returned nothing",
        ),
        ({"tags": {"train_end": "2025-01-01"}}, "leaves no test row"),
    ],
)
def test_champion_rule_raises_when_champion_cannot_be_scored(project, champion_options, message):
    project.add_view("old", project.rows[[TIME, "shop"]].assign(z=np.pi)[:50])
    project.register_champion(**champion_options)
    project.set("evaluation", champion={}).register()
    with pytest.raises(GateError, match=message):
        project.evaluate()


def test_champion_missing_feature_fraction_uses_compared_rows(project):
    project.add_view("old", project.rows[[TIME, "shop"]].assign(z=np.pi)[:-5])
    champion_options = {
        "signature": create_signature(z="double"),
        "tags": {"train_end": "2024-01-05T02:00"},
    }
    project.register_champion("return rows['z'].fillna(1e3)", **champion_options)
    project.set("evaluation", champion={}).register()
    with pytest.raises(GateError, match="old returned nothing for 5 of 5"):
        project.evaluate()


def test_champion_error_is_waivable_and_only_a_note_without_a_rule(project):
    register_champion_and_candidate(project, "1 / 0", 1)
    report = project.evaluate(waive_champion="v1 needs a retired library")
    assert (report.passed, get_check(report, "champion").status) == (True, "not_applicable")
    assert project.get_tags(2)["evaluated_waiver"] == "v1 needs a retired library"
    report = project.set("evaluation", champion=None).evaluate()
    assert any("version 1, cannot be scored" in note for note in report.notes)
    assert "evaluated_waiver" not in project.get_tags(2)


def test_promote_refuses_pass_against_a_previous_champion(project):
    register_champion_and_candidate(project, 3, 2).evaluate()
    project.register_champion("return rows['x'] + 1")
    with pytest.raises(Refused, match="The champion has changed, to version 3"):
        mlgate.promote(project.config)
    project.set_alias("champion", 1)
    assert mlgate.promote(project.config).champion == project.aliases["champion"] == 2


def test_champion_keeps_features_recorded_at_promotion(project):
    def apply_feature_service(view):
        view = project.store.get_feature_view(view)
        project.store.apply([feast.FeatureService(name="service", features=[view])])

    project.add_view("new", project.rows[[TIME, "shop"]].assign(x=project.rows["x"] - 3))
    apply_feature_service("stats")
    project.set("feast", features=None, feature_service="service").register("return rows['x'] - 1")
    project.evaluate()
    mlgate.promote(project.config)
    apply_feature_service("new")
    assert project.evaluate().metrics["mae"] == 4  # Evaluates the champion on the new features.
    project.register("return rows['x']")
    champion = project.evaluate().champion
    assert (champion.features, champion.comparison.metrics["mae"]) == (["stats:x"], 1)
