"""User-defined loss functions."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import mlgate
from mlgate import GateError, Refused, Report
from mlgate.config.loss_code import compute_fingerprint
from mlgate.report.render.formats import render_files
from tests.support.frames import create_panel, create_series, get_baseline, score_frame
from tests.support.project import get_check

COSTS_MODULE = """
from prices import LOST_SALE

def stockout(actual, forecast):
    return LOST_SALE * (actual - forecast).clip(min=0)
"""


@pytest.fixture
def loss_project(project):
    (project.root / "costs.py").write_text(COSTS_MODULE)
    (project.root / "prices.py").write_text("LOST_SALE = 3")
    return project.set("evaluation", losses={"stockout": "costs:stockout"}, max_stockout=4)


def test_user_loss_works_in_limits_slices_baselines_and_champion(loss_project):
    loss_project.register_champion("return rows['x'] - 2")
    loss_project.register("return rows['x'] - 1")
    rules = {
        "baseline": {"metric": "stockout"},
        "champion": {"metric": "stockout", "confidence": 0.9},
    }
    loss_project.set(
        "evaluation", horizon=1, slices=[{"by": "shop", "max_stockout": 2} | rules], **rules
    )
    report = loss_project.evaluate()
    assert (report.metrics["stockout"], report.champion.upper) == (3, pytest.approx(-0.5))
    assert [check.id for check in report.failures] == ["max_stockout[shop]"]
    decrease = loss_project.rows.groupby("shop")["sales"].diff()[400:].clip(lower=0)
    assert get_baseline(report, "naive").metrics["stockout"] == pytest.approx(3 * decrease.mean())
    assert not {"costs", "prices"} & sys.modules.keys()
    assert not list(loss_project.root.glob("__pycache__/costs*"))

    (loss_project.root / "costs.py").unlink()
    stored_report = Report.load(loss_project.root / "reports" / "report.json")
    assert all(
        "stockout" in text for text in [*render_files(stored_report).values(), str(stored_report)]
    )


@pytest.mark.parametrize(
    ("file", "text"),
    [("costs.py", COSTS_MODULE.replace("min=0", "min=1")), ("prices.py", "LOST_SALE = 4")],
)
def test_editing_loss_code_invalidates_an_earlier_pass(loss_project, file, text):
    loss_project.register("return rows['x'] - 0.5")
    assert loss_project.evaluate().metrics["stockout"] == 1.5
    (loss_project.root / file).write_text(text)
    with pytest.raises(Refused, match="not under the policy now configured"):
        mlgate.promote(loss_project.config)
    assert loss_project.evaluate().metrics["stockout"] > 1.5
    assert mlgate.promote(loss_project.config).champion == 1


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (None, r": there is no costs\.py in"),
        ("def stock_out(y, f): ...", ": costs has no function stockout. Did you mean stock_out"),
        ("def stockout(y, f", ": importing costs raised SyntaxError"),
        ("def stockout(y, f): return 1 / 0", " raised ZeroDivisionError"),
        ("def stockout(y, f): exit(0)", " raised SystemExit"),
        ("def stockout(y, f): return (y - f).mean()", r" returned float64 values of shape \(\)"),
        ("def stockout(y, f): return y.astype(str)", " returned str"),
        (
            "def stockout(y, f): return f / (y - 2)",
            " returned inf for the actual 2 and the forecast 5",
        ),
    ],
)
def test_broken_loss_function_raises_with_its_name(tmp_path, code, message):
    if code:
        (tmp_path / "costs.py").write_text(code)
    config = tmp_path / "gate.yaml"
    config.write_text("evaluation: {losses: {stockout: costs:stockout}}")
    with pytest.raises(GateError, match=f"evaluation.losses.stockout{message}"):
        score_frame(create_series([1, 2, 3], [5, 5]), config=config)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_stokout": 1}, "max_stokout is not a setting. Did you mean max_stockout"),
        ({"slices": {"by": "id", "max_stokout": 1}}, r"slices\[0].max_stokout is not a setting"),
        ({"max_stockout": "many"}, "max_stockout is 'many', which is not a number"),
        ({"champion": {"metric": "stokout"}}, "cannot be stokout. Did you mean stockout"),
        ({"losses": {"mae": "a:b"}}, "losses.mae is a reserved name"),
        ({"losses": {"stockout": "costs.py"}}, "Write it as module:function"),
    ],
)
def test_invalid_loss_settings_raise(settings, message):
    with pytest.raises(GateError, match=message):
        score_frame(create_panel(), **{"losses": {"stockout": np.subtract}} | settings)


def test_loss_that_mutates_its_inputs_does_not_affect_other_metrics():
    def mutate_forecast(actual, forecast):
        forecast -= actual
        return forecast

    report = score_frame(create_panel(), losses={"mutating": mutate_forecast})
    expected = score_frame(create_panel())
    assert (report.baselines[0].metrics["mae"], report.worst_series) == (
        expected.baselines[0].metrics["mae"],
        expected.worst_series,
    )


def test_baseline_with_undefined_loss_is_skipped():
    losses = {"poisson": lambda actual, forecast: forecast - actual * np.log(forecast)}
    frame = create_series([4, 4, 0, 3], [2])
    report = score_frame(frame, losses=losses, horizon=1, baseline={"metric": "poisson"})
    assert get_baseline(report, "naive").metrics["poisson"] is None
    assert "(mean: " in get_check(report, "baseline").message


def test_loss_fingerprint_includes_closure_and_partial_values():
    def create_loss(price):
        return lambda actual, forecast: price * abs(actual - forecast)

    def compute_loss(actual, forecast, price):
        return price * abs(actual - forecast)

    for bind in (create_loss, lambda price: partial(compute_loss, price=price)):
        first, same_price, other_price = (
            compute_fingerprint("cost", bind(price), Path()) for price in (1, 1, 9)
        )
        assert first == same_price != other_price
