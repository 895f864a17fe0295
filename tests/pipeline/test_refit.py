"""Evaluating a refit: a validated model that was retrained on all the data."""

import pytest

import mlgate
from mlgate import GateError, Refused
from tests.support.project import create_signature, get_check

LAST_TIMESTAMP = "2024-01-05T03:00Z"


def register_refit(
    project, source_version, body="return rows['x'] + 1", train_end=LAST_TIMESTAMP, **options
):
    return project.register(
        body, tags={"refit_of": str(source_version), "train_end": train_end}, **options
    )


@pytest.fixture
def validated_project(project):
    project.register("return rows['x'] + 2")
    return project


def test_refit_inherits_source_metrics_and_gets_the_alias(validated_project):
    register_refit(validated_project, 1)
    report = validated_project.evaluate()
    assert str(report).startswith("PASSED: sales version 2, a refit of version 1")
    assert (
        report.metrics["mae"],
        report.refit.metrics["mae"],
        get_check(report, "refit").value,
    ) == (
        2,
        1,
        -0.5,
    )
    tags = validated_project.get_tags(2)
    assert (tags["mae"], tags["evaluated_as"], validated_project.get_tags(1)) == ("2.0", "1", {})
    assert validated_project.aliases == {"candidate": 2}
    assert mlgate.status(validated_project.config).versions[0].refit_of == 1

    validated_project.client.delete_model_version_tag("sales", "2", "refit_of")
    with pytest.raises(Refused, match="refit_of tag of version 2 has changed"):
        mlgate.promote(validated_project.config)
    validated_project.client.set_model_version_tag("sales", "2", "refit_of", "1")
    validated_project.set_alias("champion", 1)
    assert mlgate.promote(validated_project.config).champion == 2
    assert mlgate.rollback(validated_project.config).champion == 1


@pytest.mark.parametrize(
    ("model_options", "expected_failures", "message"),
    [
        ({"body": "return rows['x'] + 2.3"}, ["refit"], "is 15%, above the limit of 10%"),
        ({"body": "return rows['x'] * np.nan"}, ["refit"], "100 of 100 predictions are missing"),
        ({"body": "return rows['x'] + 20 * (rows.index == 5)"}, ["refit_limits"], "max_max_error"),
        (
            {"signature": create_signature(x="double", shop="long")},
            ["refit"],
            "must take the inputs of",
        ),
        ({"signature": create_signature(gone="double")}, ["refit"], "takes gone"),
    ],
)
def test_broken_refit_fails(validated_project, model_options, expected_failures, message):
    register_refit(validated_project.set("evaluation", max_max_error=10), 1, **model_options)
    report = validated_project.evaluate()
    assert ([check.id for check in report.failures], validated_project.aliases) == (
        expected_failures,
        {},
    )
    assert message in report.failures[0].message


def test_refit_fails_when_its_source_fails(validated_project):
    validated_project.register("return rows['x'] + 9")
    register_refit(validated_project, 2, "return rows['x']")
    assert [check.id for check in validated_project.evaluate().failures] == ["max_mae"]
    validated_project.register(tags={"train_end": LAST_TIMESTAMP})
    register_refit(validated_project, 4, "return rows['x']")
    assert [check.id for check in validated_project.evaluate().failures] == ["holdout"]


@pytest.mark.parametrize(
    ("tag", "problem"), [("9", "missing"), ("v1", "no version"), ("2", "itself a refit")]
)
def test_missing_or_circular_refit_source_raises(validated_project, tag, problem):
    register_refit(validated_project, tag)
    with pytest.raises(
        GateError, match=f"refit_of tag of version 2 is '{tag}', which is {problem}"
    ):
        validated_project.evaluate()
    assert validated_project.get_tags(2) == {}


@pytest.mark.parametrize(
    ("train_end", "source_version", "row_count", "mae"),
    [(LAST_TIMESTAMP, 1, 100, 2), (None, 1, 100, 2), ("2024-01-04T15:00Z", None, 60, 1)],
)
def test_refit_champion_is_compared_on_unseen_rows_or_through_its_source(
    validated_project, train_end, source_version, row_count, mae
):
    validated_project.set_alias(
        "champion",
        register_refit(
            validated_project, 1, train_end=train_end, signature=create_signature(x="double")
        ),
    )
    validated_project.set("evaluation", champion={}).register("return rows['x'] + 1.5")
    champion = validated_project.evaluate().champion
    assert (champion.version, champion.through, champion.comparison.rows) == (
        2,
        source_version,
        row_count,
    )
    assert champion.comparison.metrics["mae"] == mae


@pytest.mark.parametrize(
    ("champion_end", "source_version", "mae", "difference"),
    [("2024-01-04T15:00Z", 1, 2, "3 days"), ("2024-01-03T07:00Z", None, 1, "24 hours")],
)
def test_refit_is_compared_with_the_champions_source_if_the_champion_has_more_data(
    project, champion_end, source_version, mae, difference
):
    project.set("evaluation", champion={})
    project.register("return rows['x'] + 2", tags={"train_end": "2024-01-01T07:00Z"})
    signature = create_signature(x="double")
    project.set_alias(
        "champion", register_refit(project, 1, train_end=champion_end, signature=signature)
    )
    project.register("return rows['x'] + 1.5", tags={"train_end": "2024-01-04T07:00Z"})
    register_refit(project, 3)
    report = project.evaluate()
    comparison = report.champion.comparison
    assert (report.champion.through, comparison.rows) == (source_version, 100)
    assert (comparison.metrics["mae"], report.passed) == (mae, mae > 1.5)
    assert f"training data of version 3 ends {difference} after" in report.champion.note


@pytest.mark.parametrize("train_end", ["last week", "2024-W01"])
def test_refit_with_invalid_train_end_is_not_tagged_failed(validated_project, train_end):
    register_refit(validated_project, 1, train_end=train_end)
    with pytest.raises(GateError, match="The train_end tag of version 2"):
        validated_project.evaluate()
    assert validated_project.get_tags(2) == {}
