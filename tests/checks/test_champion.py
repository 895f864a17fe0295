"""The champion rule, on arrays."""

import numpy as np
import pytest

from mlgate import GateError
from mlgate.checks.verdict import run_checks
from tests.support.arrays import compare_forecasts
from tests.support.project import get_check

ACTUAL = np.random.default_rng(0).integers(10, 50, (5, 40)).astype(float)


@pytest.mark.parametrize(
    ("candidate_error", "rule", "expected_failures"),
    [
        (2, {"confidence": 0.95}, []),
        (2.04, {"max_regression": 0.02}, []),
        (2.05, {"max_regression": 0.02}, ["champion"]),
        (1.9, {"max_regression": -0.1}, ["champion"]),
        (0.2, {"max_improvement": 0.5}, ["max_improvement"]),
    ],
)
def test_champion_check_applies_regression_and_improvement_limits(
    candidate_error, rule, expected_failures
):
    context = compare_forecasts(ACTUAL, ACTUAL + candidate_error, ACTUAL + 2, champion=rule)
    assert [
        check.id for check in run_checks(context).checks if check.status == "failed"
    ] == expected_failures
    result = run_checks(context).champion
    assert [result.lower, result.comparison.change, result.upper] == pytest.approx(
        [candidate_error / 2 - 1] * 3
    )


def test_champion_check_with_confidence_fails_insignificant_improvement():
    candidate = ACTUAL + 1.98 + np.tile([1, 1, 1, 1, 1, -1, -1, -1, -1, -1], 4)
    context = compare_forecasts(ACTUAL, candidate, ACTUAL + 2, champion={"confidence": 0.95})
    result = run_checks(context).champion
    check = get_check(run_checks(context), "champion")
    assert result.comparison.change < 0 < result.upper == check.value
    assert check.status == "failed"


def test_champion_check_with_confidence_raises_on_too_few_timestamps():
    actual = ACTUAL[:, :22]
    with pytest.raises(GateError, match="an interval takes 12 test timestamps"):
        run_checks(compare_forecasts(actual, actual + 1, actual + 2, champion={"confidence": 0.95}))


def test_champion_comparison_uses_only_rows_with_champion_forecasts():
    is_late = np.arange(40) >= 25
    candidate = ACTUAL + np.where(is_late, 3, 50)
    champion = ACTUAL + np.where(is_late, 4, np.nan)
    context = compare_forecasts(
        ACTUAL, candidate, champion, max_mae=99, cost={"over": 2, "under": 9}
    )
    comparison = run_checks(context).champion.comparison
    assert (comparison.rows, comparison.change, comparison.saving) == (5 * 15, -0.25, 2 * 5 * 15)


def test_champion_change_is_computed_per_slice():
    candidate = ACTUAL + np.array([[1], [2], [3], [4], [5]])
    rule = {"by": "series", "champion": {"max_regression": 0.6, "confidence": 0.9}}
    [result] = run_checks(compare_forecasts(ACTUAL, candidate, ACTUAL + 2, slices=[rule])).slices
    assert {
        slice_result.name: slice_result.value for slice_result in result.worst
    } == pytest.approx({"4": 1.5, "3": 1, "2": 0.5, "1": 0, "0": -0.5})
    assert result.failed == 2


def test_champion_check_treats_lower_negative_loss_as_better():
    losses = {"profit": lambda actual, forecast: np.abs(actual - forecast) - 10}
    rule = {"metric": "profit", "confidence": 0.9}
    summary = run_checks(
        compare_forecasts(ACTUAL, ACTUAL + 6, ACTUAL + 2, losses=losses, champion=rule)
    )
    assert (summary.verdict, get_check(summary, "champion").value) == ("failed", pytest.approx(0.5))


def test_champion_check_raises_on_slice_too_short_for_an_interval():
    champion = ACTUAL + 2
    champion[3, :32] = np.nan
    rule = {"by": "series", "champion": {"confidence": 0.9}}
    with pytest.raises(GateError, match=r"cannot be checked for 3: .* and there are 8"):
        run_checks(compare_forecasts(ACTUAL, ACTUAL + 1, champion, slices=[rule]))
    context = compare_forecasts(ACTUAL, ACTUAL + 1, champion, slices=[rule | {"min_rows": 12}])
    assert run_checks(context).verdict == "passed"


@pytest.mark.parametrize("rule", [{"champion": {}}, {"slices": {"by": "series", "champion": {}}}])
def test_unscorable_champion_withholds_the_verdict_unless_a_limit_fails(rule):
    def check_candidate(max_mae):
        context = compare_forecasts(ACTUAL, ACTUAL + 2, ACTUAL * np.nan, max_mae=max_mae, **rule)
        return run_checks(context)

    with pytest.raises(GateError, match="The champion, version 1, cannot be scored"):
        check_candidate(max_mae=2)
    summary = check_candidate(max_mae=1)
    assert (summary.verdict, summary.champion.status) == ("failed", "unscorable")
