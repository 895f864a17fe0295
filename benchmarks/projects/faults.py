"""Simulated faults. Each returns a broken copy of a project, and that copy without the fault."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd


def _add_features(project, frames):
    """Return `project` with the features `frames`, and its candidate trained again with them."""
    columns = {name: project.get_column(frame) for name, frame in frames.items()}
    project = replace(project, rows=project.rows.assign(**columns))
    candidate = replace(project.candidate, inputs=[*project.candidate.inputs, *frames])
    return replace(project, candidate=project.train(candidate))


def _split_into_parts(rng, history):
    first_part = history.actuals * rng.beta(2, 4, history.actuals.shape)
    return [first_part, history.actuals - first_part]


def _multiply_by_price(rng, history):
    prices = history.broadcast(rng.uniform(5, 15, history.actuals.shape).round(2))
    return [history.actuals * prices, prices]


def _average_by_period(rng, history):
    periods = np.arange(len(history.actuals)) // history.season
    return [history.actuals.groupby(periods).transform("mean")]


def _encode_by_season(rng, history):
    phases = np.arange(len(history.actuals)) % history.season
    return [history.actuals.groupby(phases).transform("mean")]


def _roll(rng, actuals):
    return actuals.rolling(rng.choice([2, 3, 4, 7, 12, 24]), min_periods=1)


# Each takes a generator and a `History`, and returns the leaking features.
TABLE_LEAKS = {
    "A copy of the target": lambda rng, history: [history.actuals],
    "The target in another unit, rounded": lambda rng, history: [
        (history.actuals * 1.609).round(1)
    ],
    "The target's logarithm": lambda rng, history: [np.log1p(history.actuals)],
    "Parts that sum to the target": _split_into_parts,
    "Revenue and price": _multiply_by_price,
}
SERIES_LEAKS = {
    "An unshifted rolling mean": lambda rng, history: [_roll(rng, history.actuals).mean()],
    "An unshifted rolling maximum": lambda rng, history: [_roll(rng, history.actuals).max()],
    "An unshifted exponential mean": lambda rng, history: [history.actuals.ewm(alpha=0.4).mean()],
    "An unshifted difference": lambda rng, history: [history.actuals.diff()],
    "A shift in the wrong direction": lambda rng, history: [history.actuals.shift(-1)],
    "The mean of the row's own period": _average_by_period,
    "A target encoding over all rows": _encode_by_season,
}
SHORT_LAGS = (
    lambda actuals: actuals.shift(1),
    lambda actuals: actuals.shift(3),
    lambda actuals: actuals.shift(1).rolling(3).mean(),
    lambda actuals: actuals.shift(1).ewm(alpha=0.3).mean(),
    lambda actuals: np.log1p(actuals.shift(2)),
)


def leak_target(rng, project, create_features):
    frames = create_features(rng, project.history)
    return _add_features(project, {f"new__x{i}": frame for i, frame in enumerate(frames)}), project


def shorten_horizon(rng, project):
    frame = SHORT_LAGS[rng.integers(len(SHORT_LAGS))](project.history.actuals)
    return _add_features(project, {"new__x": frame}), project


def create_values_late(rng, project, is_restated):
    """Add a strong predictor whose rows are created, or corrected, some steps after their time."""
    history = project.history
    delay = rng.choice([2, 48]) if history.season == 24 else 2
    final_values = (history.actuals + history.draw_noise(rng, rng.uniform(0.3, 0.7))).fillna(0)
    faulty = _add_features(project, {"orders__total": final_values})
    times = faulty.rows["t"]
    step = history.actuals.index[1] - history.actuals.index[0]
    source = faulty.rows.assign(created=times + delay * step)
    known_values = final_values.shift(delay)
    if is_restated:
        known_values = final_values + history.draw_noise(rng, 1.5)
        first_revisions = source.assign(
            created=times, orders__total=faulty.get_column(known_values)
        )
        source = pd.concat([first_revisions, source], ignore_index=True)
    known_rows = faulty.rows.assign(orders__total=faulty.get_column(known_values))
    return replace(faulty, sources=faulty.sources | {"orders": source}), replace(
        faulty, rows=known_rows
    )


def contaminate(rng, project, role, extent):
    """Train the model in `role` on test rows. A tag, if it has one, is left as it was."""
    history = project.history
    masks = {
        "all rows": np.ones(len(project.rows), bool),
        "a shuffled 80%": rng.random(len(project.rows)) < 0.8,
        "part of the test": project.rows["step"]
        < history.test_index + history.test_steps * rng.uniform(0.3, 0.7),
    }
    model = project.train(getattr(project, role), masks[extent])
    if project.champion and rng.random() < 0.2:
        model = replace(model, train_end=None)
    return replace(project, **{role: model}), project


def break_feed(rng, project, role, failure, is_everywhere):
    """Break one or all features of the main view of the model in `role`, for a random period."""
    history = project.history
    rows = project.rows.copy()
    inputs = getattr(project, role).inputs
    names = [name for name in inputs if name.startswith(inputs[0].partition("__")[0])]
    names = names if rng.random() < 0.5 else names[:1]
    start = history.test_index + int(history.test_steps * rng.uniform(-0.2, 0.8))
    stop = start + max(history.test_steps * rng.uniform(0.1, 1.5), 2)
    is_affected = rows["step"].between(start, stop)
    if not is_everywhere:
        ids = rows["id"].unique()
        is_affected &= rows["id"].isin(
            rng.choice(ids, int(len(ids) * rng.uniform(0, 0.9)) + 1, False)
        )
    rows.loc[is_affected, names] = 0 if failure == "zeros" else np.nan
    if failure == "freeze":
        rows.loc[is_affected, names] = rows.groupby("id")[names].ffill()[is_affected]
    return replace(project, rows=rows), project


def list_faults(project):
    """Return the faults that can happen to `project`, by group and by kind."""
    history = project.history
    roles = ["candidate", "champion"] if project.champion else ["candidate"]
    leaks = TABLE_LEAKS if history.is_table else TABLE_LEAKS | SERIES_LEAKS
    faults = {
        "Leak": {name: partial(leak_target, create_features=leak) for name, leak in leaks.items()},
        "Contamination": {
            f"The {role} saw {extent}": partial(contaminate, role=role, extent=extent)
            for role in roles
            for extent in ("all rows", "a shuffled 80%", "part of the test")
        },
    }
    failures = {"An outage": "outage"}
    if not history.is_table:
        failures |= {"A freeze": "freeze", "Zeros": "zeros"}
        faults["Timing"] = {
            "Late features": partial(create_values_late, is_restated=False),
            "Restated features": partial(create_values_late, is_restated=True),
        }
        if project.horizon != 1:
            faults["Timing"]["A false horizon"] = shorten_horizon
    is_panel = history.is_table or history.actuals.shape[1] > 1
    extents = {"all": True, "some": False} if is_panel else {"all": True}
    faults["Feed"] = {
        f"{name} in {extent} series": partial(
            break_feed, role=roles[-1], failure=failure, is_everywhere=is_everywhere
        )
        for name, failure in failures.items()
        for extent, is_everywhere in extents.items()
    }
    return faults
