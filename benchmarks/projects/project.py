"""A generated project: its rows, its models, its policy, and the verdict that they deserve."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import mlgate
from benchmarks.frame_gate import evaluate_frame
from benchmarks.projects.events import EVENTS
from benchmarks.projects.sources import LOADERS, History

# No estimator has a seed of its own, so a clone differs from the original as it would in practice.
ESTIMATORS = {
    "linear": lambda rng: Ridge(),
    "boosting": lambda rng: HistGradientBoostingRegressor(max_iter=rng.choice([50, 100])),
    "forest": lambda rng: RandomForestRegressor(
        15, min_samples_leaf=rng.choice([1, 1, 5]), max_features=0.5
    ),
    "neighbours": lambda rng: KNeighborsRegressor(
        rng.choice([3, 5, 15]), weights=rng.choice(["uniform", "distance"]).item()
    ),
}
_OPAQUE_FRACTION = 0.15
_LIMIT_SPREAD = 0.2  # A limit is the honest error times a log-normal factor with this deviation.


@dataclass(frozen=True)
class Model:
    """A recipe, and once fitted, its model."""

    family: str
    pipeline: Pipeline
    inputs: list[str]
    is_opaque: bool
    """Whether it is wrapped in a function, as a custom MLflow model is, so it cannot be cloned."""
    train_end: pd.Timestamp | None = None
    predict: Callable | None = None

    def fit(self, rows, weights=None):
        """Return a copy that is fitted on `rows`."""
        has_weights = weights is not None and self.family != "neighbours"
        options = {"model__sample_weight": weights} if has_weights else {}
        fitted = clone(self.pipeline).fit(rows[self.inputs], rows["y"], **options)
        predict = (lambda inputs: fitted.predict(inputs)) if self.is_opaque else fitted.predict
        return replace(self, predict=predict)


@dataclass(frozen=True)
class Project:
    """`rows` has the columns `id`, `t`, `y` and `step`, and the features."""

    source_name: str
    event_names: list[str]
    history: History
    rows: pd.DataFrame
    horizon: int | str
    candidate: Model | None = None
    champion: Model | None = None
    policy: dict = field(default_factory=dict)
    sources: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def is_test(self):
        return self.rows["step"] >= self.history.test_index

    @property
    def test_start(self):
        return self.history.actuals.index[self.history.test_index]

    def get_column(self, frame):
        """Return the value of each row in `frame`, which is like `History.actuals`."""
        series = 0 if self.history.is_table else self.rows["id"]
        return frame.to_numpy()[self.rows["step"], series]

    def train(self, model, mask=None):
        """Return `model`, fitted as the trainer does, on the training rows or those in `mask`."""
        rows = self.rows[(~self.is_test if mask is None else mask) & self.rows["y"].notna()]
        if self.history.trainer == "recent rows":
            rows = rows[rows["step"] >= self.history.test_index * 0.6]
        is_weighted = self.history.trainer == "weighted rows"
        return model.fit(
            rows, 0.1 ** (1 - rows["step"] / rows["step"].max()) if is_weighted else None
        )

    def compute_errors(self, model):
        """Return the MAE and the RMSE of `model` on the test rows."""
        rows = self.rows[self.is_test & self.rows["y"].notna()]
        errors = np.abs(rows["y"] - model.predict(rows[model.inputs]))
        return {"mae": errors.mean(), "rmse": np.sqrt((errors**2).mean())}

    def compute_unguarded_verdict(self):
        """Return the verdict of the policy's rules alone, without any guard on models or feeds."""
        errors = self.compute_errors(self.candidate)
        has_passed = all(errors[name] <= self.policy.get(f"max_{name}", np.inf) for name in errors)
        if self.champion:
            rule = self.policy["champion"]
            champion_error = self.compute_errors(self.champion)[rule["metric"]]
            has_passed &= errors[rule["metric"]] <= (1 + rule["max_regression"]) * champion_error
        if "baseline" in self.policy:
            rows = self._get_label_rows().dropna(subset="y")
            inputs = rows[self.candidate.inputs][self.is_test[rows.index]]
            rows = rows.assign(f=pd.Series(self.candidate.predict(inputs), inputs.index))
            settings = {"baseline": self.policy["baseline"], "horizon": self.horizon}
            report = mlgate.score(rows, "y", "f", time="t", series="id", details=False, **settings)
            has_passed &= report.passed
        return "passed" if has_passed else "failed"

    def evaluate(self, **settings):
        """Run the gate, and return its report."""
        champion = self.champion
        return evaluate_frame(
            self._get_label_rows().drop(columns="step"),
            self.candidate.predict,
            champion and champion.predict,
            tagged=self.candidate.train_end,
            champion_tagged=champion and champion.train_end,
            inputs=self.candidate.inputs,
            champion_inputs=champion and champion.inputs,
            test_size=self.test_start,
            sources=self.sources,
            **{"max_mae": None, "horizon": self.horizon} | self.policy | settings,
        )

    def _get_label_rows(self):
        return self.rows[self.rows["step"] >= self.history.hidden_steps]


def generate_project(rng, source_name):
    """Return an honest project on the data set `source_name`, with one to four ordinary events."""
    history = LOADERS[source_name](rng)
    history.actuals = history.actuals.copy()
    possible_names = [name for name, (_, is_possible) in EVENTS.items() if is_possible(history)]
    drawn_names = rng.choice(possible_names, rng.integers(1, 5), replace=False)
    event_names = [name for name in EVENTS if name in drawn_names]
    for name in event_names:
        EVENTS[name][0](rng, history)

    horizon = 1
    if not history.is_table and rng.random() < 0.4:
        horizon = history.season if rng.random() < 0.6 else "from_cutoff"
    project = _build_rows(rng, Project(source_name, event_names, history, pd.DataFrame(), horizon))
    inputs = [name for name in project.rows if "__" in name]
    last_training_time = history.actuals.index[history.test_index - 1]
    has_champion = rng.random() < 0.4
    candidate = _draw_model(rng, inputs, len(project.rows))
    if has_champion or rng.random() < 0.5:
        candidate = replace(candidate, train_end=last_training_time)
    project = replace(project, candidate=project.train(candidate))
    if has_champion:
        project = _add_champion(rng, project)
    return replace(project, policy=_draw_policy(rng, project))


def _build_rows(rng, project):
    history = project.history
    actuals = history.actuals
    steps, series = np.nonzero(actuals.notna().to_numpy())
    ids = steps if history.is_table else series
    rows = pd.DataFrame({"id": ids, "t": actuals.index[steps], "step": steps})
    project = replace(project, rows=rows)
    if history.is_unlabelled is not None:
        actuals = actuals.mask(history.is_unlabelled)

    features = {}
    if not history.is_table:
        min_lag = history.test_steps if project.horizon == "from_cutoff" else project.horizon
        lags = sorted({min_lag, *(lag for lag in history.lags if lag >= min_lag)})
        features = {f"lags__lag_{lag}": actuals.shift(lag) for lag in lags}
        window = actuals.shift(min_lag).rolling(history.season, rng.choice([1, history.season]))
        features["lags__mean"] = window.mean()
    rows["y"] = project.get_column(actuals)
    for name, frame in (features | history.features).items():
        rows[name] = project.get_column(frame)
    for view_name, created_times in history.created_times.items():
        created = pd.to_datetime(project.get_column(created_times), utc=True)
        project.sources[view_name] = rows.assign(created=created)
    return project


def _draw_model(rng, inputs, row_count):
    families = list(ESTIMATORS)[: 2 if row_count > 20_000 else None]  # The others are too slow.
    family = rng.choice(families).item()
    steps = [("model", ESTIMATORS[family](rng))]
    if family != "boosting":
        strategy = rng.choice(["mean", "constant"]).item()
        imputer = SimpleImputer(strategy=strategy, keep_empty_features=True)
        steps = [("imputer", imputer), ("scaler", StandardScaler()), *steps]
    return Model(family, Pipeline(steps), inputs, rng.random() < _OPAQUE_FRACTION)


def _add_champion(rng, project):
    """Add an older model. Half of them read their main features from a view of their own."""
    inputs = project.candidate.inputs
    if rng.random() < 0.5:
        main_view = "table__" if project.history.is_table else "lags__"
        copies = {name.replace(main_view, "old__"): name for name in inputs if main_view in name}
        rows = project.rows.assign(**{new: project.rows[old] for new, old in copies.items()})
        project = replace(project, rows=rows)
        inputs = [*copies, *(name for name in inputs if main_view not in name)]
    champion = _draw_model(rng, inputs, len(project.rows))
    if rng.random() < 0.5:
        champion = replace(project.candidate, inputs=inputs)
    last_step = project.history.test_index - 1 - rng.integers(project.history.test_steps)
    champion = replace(champion, train_end=project.history.actuals.index[last_step])
    return replace(project, champion=project.train(champion, project.rows["step"] <= last_step))


def _draw_policy(rng, project):
    """Draw limits around the honest error, without regard to any fault."""
    errors = project.compute_errors(project.candidate)
    factor = np.exp(rng.normal(0, _LIMIT_SPREAD))
    if project.champion:
        rule = {
            "metric": rng.choice(list(errors)).item(),
            "max_regression": rng.choice([0, 0.02, 0.05]),
        }
        return {"max_mae": 1.5 * factor * errors["mae"], "champion": rule}
    if not project.history.is_table and rng.random() < 0.3:
        return {"baseline": {"min_improvement": rng.choice([0, 0.05, 0.15])}}
    names = (["mae"], ["rmse"], ["mae", "rmse"])[rng.integers(3)]
    return {f"max_{name}": factor * errors[name] for name in names}
