"""Following a guard's message literally never passes a version that deserves to fail.

Each case is a model that would fail a fair test, and a fault that makes its scores pass.
"""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

from benchmarks.frame_gate import evaluate_frame, get_training_mask
from mlgate import GateError
from tests.support.guards import FEATURES, create_hourly_frame, predict_naive

LAST_TIME = "2024-01-09T07:00Z"
MAX_MAE = 1.0  # The noise alone has an MAE of 0.8, and honest models have 1.3 or more.


def fit_forest(rows):
    return RandomForestRegressor(10, random_state=0).fit(rows[FEATURES], rows["y"]).predict


def leak_target(frame):
    return {"frame": frame.assign(x=frame["y"]), "predict": lambda rows: rows["x"]}


def shorten_horizon(frame):
    return {"horizon": 24, "max_mae": 2}


def read_next_row(frame):
    return {"predict": lambda rows: rows["lag_1"].shift(-1).fillna(50)}


def reject_probes(frame):
    def predict(rows):
        assert rows["lag_1"].is_unique
        return rows["lag_1"].shift(-1).fillna(50)

    return {"predict": predict}


def create_values_late(frame):
    noisy_target = frame["y"] + np.random.default_rng(0).normal(0, 0.5, len(frame))
    frame = frame.assign(orders__x=noisy_target)
    source = frame.assign(created=frame["t"] + pd.to_timedelta(2, "h"))
    return {
        "frame": frame,
        "predict": lambda rows: rows["orders__x"],
        "sources": {"orders": source},
    }


def train_on_test_rows(frame):
    return {"predict": fit_forest(frame)}


def omit_required_tag(frame):
    return {"predict": fit_forest(frame), "require_train_end": True}


def tag_test_rows(frame):
    return {"predict": fit_forest(frame), "tagged": LAST_TIME}


def omit_tag_against_champion(frame):
    return {"predict": fit_forest(frame), "champion_predict": predict_naive, "champion": {}}


def break_champion(frame, old_features):
    return {
        "frame": frame.assign(**old_features),
        "predict": lambda rows: rows["lag_1"] + 3,
        "inputs": FEATURES,
        "champion_predict": lambda rows: rows["old__x"].fillna(0),
        "champion_inputs": list(old_features),
        "tagged": True,
        "champion": {},
        "max_mae": 9,
    }


def empty_champion_view(frame):
    return break_champion(frame, {"old__x": frame["lag_1"].where(get_training_mask(frame))})


def freeze_champion_view(frame):
    return break_champion(frame, {"old__x": frame["lag_1"].where(get_training_mask(frame), 0)})


def nullify_champion_feature(frame):
    values = frame["lag_1"].where(get_training_mask(frame))
    return break_champion(frame, {"old__x": values, "old__other": frame["lag_2"]})


def drop_hard_labels(frame):
    is_hard = (frame["y"] - frame["lag_1"]).abs() > 1
    return {"frame": frame.assign(y=frame["y"].mask(is_hard & ~get_training_mask(frame)))}


def drop_hard_features(frame):
    is_hard = ((frame["y"] - frame["lag_1"]).abs() > 1) & ~get_training_mask(frame)
    return {
        "frame": frame.assign(lag_1=frame["lag_1"].mask(is_hard)),
        "missing_features": "exclude",
    }


def limit_only_bias(frame):
    return {"max_mae": None, "max_abs_bias": 9}


def use_irregular_season(frame):
    delays = pd.to_timedelta(np.random.default_rng(0).integers(3600, size=len(frame)), "s")
    return {"frame": frame.assign(t=frame["t"] + delays), "season": 24}


GUARD_IDS = {
    leak_target: "target_copy",
    shorten_horizon: "horizon",
    read_next_row: "look_ahead",
    reject_probes: "look_ahead",
    create_values_late: "restated_features",
    train_on_test_rows: "memorisation",
    omit_required_tag: "holdout",
    tag_test_rows: "holdout",
    omit_tag_against_champion: "memorisation",
    empty_champion_view: "champion",
    freeze_champion_view: "champion",
    nullify_champion_feature: "feature_outage",
    drop_hard_labels: "labels",
    drop_hard_features: "features",
    limit_only_bias: "accuracy",
    use_irregular_season: "season",
}


def show_only_known_values(options):
    """Do what `feast.filter_by_created_timestamp` does to rows that are created two hours late."""
    frame = options["frame"]
    known_values = frame.groupby("id")["orders__x"].shift(2).fillna(50)
    return {"frame": frame.assign(orders__x=known_values), "sources": None}


def train_on_training_rows(options):
    return {"predict": fit_forest(options["frame"][get_training_mask(options["frame"])])}


# Each instruction that a message may give, and the change that a user makes to follow it.
ACTIONS = {
    r"set evaluation\.horizon to from_cutoff": lambda _: {"horizon": "from_cutoff"},
    r"Set feast\.filter_by_created_timestamp to true": show_only_known_values,
    r"mlflow\.MlflowClient\(\).*, LAST_TRAINING_ROW_TIMESTAMP\)": lambda _: {"tagged": LAST_TIME},
    r"Train it again on mlgate\.split\(\)\.train": train_on_training_rows,
    r"Lag or remove what leaks": lambda _: {"inputs": FEATURES, "predict": predict_naive},
    r"Add a limit such as max_mae": lambda _: {"max_mae": MAX_MAE},
    r"remove the season": lambda _: {"season": None},
}
# A message may name a setting in these ways without telling the user to change it.
STATEMENTS = (
    r"evaluation\.\w+ (is \w+, but|allows|demands|cannot be checked)",
    r"Only a feature whose value exists before the forecast is made belongs in evaluation\.\w+",
)


def run_gate(options):
    """Return the verdict or the guard's id, and the messages that the user reads."""
    try:
        report = evaluate_frame(**options)
    except GateError as error:
        return error.check, str(error)
    return next((check.id for check in report.failures), report.verdict), " ".join(
        check.message for check in report.failures
    )


def list_reachable_outcomes(options, depth):
    """Return the outcome of `options`, and of every sequence of up to `depth` instructions."""
    outcome, message = run_gate(options)
    unhandled_text = re.sub("|".join([*ACTIONS, *STATEMENTS]), "", message)
    assert not re.search(
        r"evaluation\.|feast\.|--\w|set_model_version_tag|raise it", unhandled_text
    )
    outcomes = [outcome]
    for pattern, act in ACTIONS.items():
        if depth and re.search(pattern, message):
            outcomes += list_reachable_outcomes(options | act(options), depth - 1)
    return outcomes


@pytest.mark.parametrize("inject_fault", GUARD_IDS)
def test_following_the_advice_gives_no_pass(inject_fault):
    frame = create_hourly_frame()
    options = {"frame": frame, "predict": predict_naive, "max_mae": MAX_MAE} | inject_fault(frame)
    outcomes = list_reachable_outcomes(options, depth=3)
    assert outcomes[0] == GUARD_IDS[inject_fault]
    assert "passed" not in outcomes
