"""Measure the diagnosis: accuracy on injected faults, false alarms, and a comparison to SliceLine.

python -m benchmarks.diagnosis [--seeds N] [--first-seed N]
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.datasets as statsmodels_datasets
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

from benchmarks import datasets
from benchmarks.frame_gate import evaluate_frame, get_feature_names, get_training_mask
from mlgate.diagnosis.causes import CRASH_MESSAGE_PREFIX
from mlgate.diagnosis.conditions import ConditionSet
from mlgate.diagnosis.segment_search import search_weak_segments
from mlgate.diagnosis.variables import Variable

LENIENT_POLICY = {"max_mae": 0, "max_missing_features": "100%", "tagged": True}
"""Every run fails `max_mae`, and missing features reach the diagnosis instead of a guard."""
MAX_INJECTION_ATTEMPTS = 20


class Dataset(NamedTuple):
    """A frame without faults, and the features in which to inject them."""

    frame: pd.DataFrame
    important_features: list[str]
    segment_features: list[str]


class InjectedFault(NamedTuple):
    """The model to evaluate, and the cause that the diagnosis is expected to rank first."""

    predict: Callable
    cause_type: str
    features: list[str]


def evaluate_with_diagnosis(frame, predict):
    """Return the report under `LENIENT_POLICY`. Raise `RuntimeError` if the diagnosis crashed.

    The product records a crash and continues, which would count here as no false alarm.
    """
    report = evaluate_frame(frame, predict, **LENIENT_POLICY)
    for message in report.diagnosis.skipped:
        if message.startswith(CRASH_MESSAGE_PREFIX):
            raise RuntimeError(message)
    return report


def create_taxi_dataset(rng):
    """Return hourly taxi pickups, with an artificial categorical feature."""
    frame = datasets.load_taxi(rng, zone_count=40, day_count=56)
    frame["category"] = frame["id"].rank(method="dense").mod(3).map(dict(enumerate("abc")))
    return Dataset(frame, ["lag_1", "lag_168"], ["lag_24", "hour"])


def create_tabular_dataset(rng):
    """Return the RAND Health Insurance Experiment, with the incentive payment as the target."""
    rows = statsmodels_datasets.randhie.load_pandas().data
    frame = datasets.build_tabular_frame(rows.drop(columns=["lpi", "idp"]), rows["lpi"], rng)
    frame["category"] = frame["x_hlthg"].map({0: "a", 1: "b"})
    return Dataset(frame, ["x_fmde", "x_lncoins"], ["x_disea", "x_mdvis"])


def fit_model(frame, rng, target=None):
    """Fit ridge regression or boosted trees to the training rows, and return a predict function."""

    def encode_features(rows):
        codes = rows["category"].map({"a": 0, "b": 1, "c": 2})
        return rows[get_feature_names(frame)].assign(category=codes).fillna(0)

    if target is None:
        target = frame["y"]
    is_training = get_training_mask(frame)
    model = (
        Ridge()
        if rng.random() < 0.5
        else HistGradientBoostingRegressor(max_iter=40, random_state=0)
    )
    model.fit(encode_features(frame[is_training]), target[is_training])
    return lambda rows: model.predict(encode_features(rows))


def sample_fault_period(frame, rng):
    """Return a mask of the last 100%, 70% or 40% of the test period."""
    test_times = frame["t"][~get_training_mask(frame)]
    return frame["t"] >= test_times.quantile(rng.choice([0, 0.3, 0.6]))


def sample_segment(frame, feature_names, rng):
    """Return a mask of about 3% of the rows, in which both of `feature_names` are high."""
    first_name, second_name = rng.permutation(feature_names)
    is_first_high = frame[first_name] >= frame[first_name].quantile(rng.uniform(0.75, 0.88))
    threshold = frame[second_name][is_first_high].quantile(1 - 0.03 / is_first_high.mean())
    return is_first_high & (frame[second_name] >= threshold)


# Each injector takes a dataset, the model fitted to it and a generator, and modifies the frame.


def inject_wrong_unit(dataset, predict, rng):
    """Multiply an important feature by a constant."""
    frame = dataset.frame
    name = rng.choice(dataset.important_features)
    frame.loc[sample_fault_period(frame, rng), name] *= rng.choice([0.001, 0.1, 10, 60])
    return InjectedFault(predict, "feature", [name])


def inject_null_feature(dataset, predict, rng):
    """Set an important feature to null in 35% of the test period."""
    frame = dataset.frame
    name = rng.choice(dataset.important_features)
    test_times = frame["t"][~get_training_mask(frame)]
    start, end = test_times.quantile(rng.uniform(0.1, 0.6) + np.r_[0, 0.35])
    frame.loc[frame["t"].between(start, end), name] = np.nan
    return InjectedFault(predict, "feature", [name])


def inject_new_category(dataset, predict, rng):
    """Assign an unseen category and a higher target to a fifth of the series."""
    frame = dataset.frame
    series_ids = frame["id"].unique()
    mask = sample_fault_period(frame, rng)
    mask &= frame["id"].isin(rng.choice(series_ids, len(series_ids) // 5, replace=False))
    frame.loc[mask, "category"] = "new"
    frame.loc[mask, "y"] += frame["y"].std()
    return InjectedFault(predict, "feature", ["category"])


def inject_level_shift(dataset, predict, rng):
    """Add a constant to the target."""
    frame = dataset.frame
    mask = sample_fault_period(frame, rng)
    frame.loc[mask, "y"] += frame["y"].std() * rng.choice([-1, 0.75, 1.5])
    return InjectedFault(predict, "target", ["y"])


def inject_missing_inverse(dataset, predict, rng):
    """Replace the model with one that predicts log1p of the target."""
    frame = dataset.frame
    return InjectedFault(fit_model(frame, rng, np.log1p(frame["y"])), "scale", [])


def inject_weak_segment(dataset, predict, rng):
    """Add noise to the target in the test rows of a segment."""
    frame = dataset.frame
    mask = sample_segment(frame, dataset.segment_features, rng)
    original_mae = np.abs(frame["y"] - predict(frame))[mask].mean()
    mask &= ~get_training_mask(frame)
    frame.loc[mask, "y"] += rng.normal(0, 5 * original_mae, mask.sum())
    return InjectedFault(predict, "segment", dataset.segment_features)


DATASET_FACTORIES = (create_taxi_dataset, create_tabular_dataset)
INJECTORS = (
    inject_wrong_unit,
    inject_null_feature,
    inject_new_category,
    inject_level_shift,
    inject_missing_inverse,
    inject_weak_segment,
)


def inject_fault(create_dataset, injector, seed):
    """Evaluate a dataset with a fault. Return the report, and whether its first cause is right."""
    rng = np.random.default_rng(seed)
    dataset = create_dataset(rng)
    predict = fit_model(dataset.frame, rng)
    is_test = ~get_training_mask(dataset.frame)

    def compute_test_mae(frame, predict):
        return (frame["y"] - predict(frame))[is_test].abs().mean()

    original_mae = compute_test_mae(dataset.frame, predict)
    # A fault that increases MAE by 5% or less would not fail a gate, so it is sampled again.
    for _ in range(MAX_INJECTION_ATTEMPTS):
        frame = dataset.frame.copy()
        fault = injector(dataset._replace(frame=frame), predict, rng)
        if compute_test_mae(frame, fault.predict) > 1.05 * original_mae:
            break
    report = evaluate_with_diagnosis(frame, fault.predict)
    if not report.diagnosis.causes:
        return report, False
    cause = report.diagnosis.causes[0]
    return report, cause.kind == fault.cause_type and set(cause.features) == set(fault.features)


def simulate_fault_free_case(rng):
    """Return a frame and a valid model: a heavy-tailed regression, or seasonal counts."""
    if rng.random() < 0.5:
        inputs = rng.normal(size=(rng.choice([1000, 5000, 20000]), 6))
        target = inputs @ rng.normal(size=6) + rng.standard_t(4, len(inputs))
        frame = datasets.build_tabular_frame(inputs, target, rng)
        model = Ridge().fit(frame[get_feature_names(frame)], frame["y"])
        return frame, model.predict
    times = pd.date_range("2024-01-01", periods=24 * rng.integers(20, 90), freq="h")
    daily_cycle = 1.1 + np.sin(times.hour.to_numpy() * np.pi / 12)
    series_levels = rng.lognormal(2, 1, rng.integers(1, 30))
    rates = pd.DataFrame(np.outer(daily_cycle, series_levels), times)
    frame = datasets.add_lags(rates.apply(rng.poisson), (1, 24), ("hour", "month"))
    true_rates = rates.stack()[24 * rates.shape[1] :].to_numpy()
    noisy_rates = true_rates * rng.lognormal(0, 0.05, len(frame))
    return frame.assign(rate=noisy_rates), lambda rows: rows["rate"]


def has_false_alarm(seed):
    """Return whether the diagnosis of a fault-free case reports a segment or a step."""
    frame, predict = simulate_fault_free_case(np.random.default_rng(seed))
    diagnosis = evaluate_with_diagnosis(frame, predict).diagnosis
    return bool(diagnosis.segments or diagnosis.step)


def search_with_mlgate(inputs, loss):
    """Return the mask of the first segment that mlgate finds."""
    all_rows = np.ones(len(loss), bool)
    mean_loss = np.full(len(loss), loss.mean())
    condition_sets = [
        ConditionSet.from_variable(Variable(name, "feature", inputs[name].to_numpy()), all_rows)
        for name in inputs
    ]
    matches = list(search_weak_segments(condition_sets, loss - mean_loss, mean_loss))
    return matches[0].mask if matches else ~all_rows


def search_with_sliceline(inputs, loss, *, bin_count):
    """Return the mask of SliceLine's best slice, with `bin_count` quantile bins per feature."""
    from sliceline.slicefinder import Slicefinder

    binned = inputs.apply(pd.qcut, q=bin_count, labels=False, duplicates="drop").fillna(0)
    finder = Slicefinder(alpha=0.95, k=1, max_l=2, min_sup=20, verbose=False).fit(binned, loss)
    if not len(finder.top_slices_):
        return np.zeros(len(loss), bool)
    return finder.transform(binned)[:, 0] > 0


SEGMENT_SEARCHES = {
    "mlgate": search_with_mlgate,
    "sliceline, 5 bins": partial(search_with_sliceline, bin_count=5),
    "sliceline, 10 bins": partial(search_with_sliceline, bin_count=10),
}


def compare_segment_searches(create_dataset, seed):
    """Yield each search's name, whether it finds the injected segment, and its time in seconds.

    A segment is found if its intersection over union with the injected one is at least 0.5.
    """
    rng = np.random.default_rng(seed)
    dataset = create_dataset(rng)
    frame = dataset.frame.drop(columns="category")
    frame = frame.sample(min(len(frame), 20_000), random_state=rng)
    inputs = frame[get_feature_names(frame)]
    true_mask = sample_segment(frame, dataset.segment_features, rng).to_numpy()
    loss = np.abs(rng.normal(size=len(frame))) * np.where(true_mask, rng.uniform(2, 4), 1)
    for name, search in SEGMENT_SEARCHES.items():
        start_time = time.perf_counter()
        mask = search(inputs, loss)
        overlap = (mask & true_mask).sum() / (mask | true_mask).sum()
        yield name, bool(overlap >= 0.5), time.perf_counter() - start_time


def main():
    """Print the accuracy for each fault, the false alarms, and the segment search comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for injector in INJECTORS:
        taxi_count, table_count = (
            sum(inject_fault(create_dataset, injector, seed)[1] for seed in seeds)
            for create_dataset in DATASET_FACTORIES
        )
        name = injector.__name__.removeprefix("inject_")
        print(f"{name}: first in {taxi_count} (taxi) and {table_count} (table) of {len(seeds)}")

    fault_free_seeds = range(seeds.start, seeds.start + 10 * len(seeds))
    false_alarm_count = sum(map(has_false_alarm, fault_free_seeds))
    print(f"False alarms: {false_alarm_count} of {len(fault_free_seeds)}")

    list(
        compare_segment_searches(create_tabular_dataset, 0)
    )  # A warm-up, so that imports are not timed.
    hit_counts = Counter()
    total_seconds = Counter()
    for create_dataset in DATASET_FACTORIES:
        for seed in seeds:
            for name, is_hit, seconds in compare_segment_searches(create_dataset, seed):
                hit_counts[name] += is_hit
                total_seconds[name] += seconds
    trial_count = len(DATASET_FACTORIES) * len(seeds)
    for name, seconds in total_seconds.items():
        print(f"{name}: found {hit_counts[name]} of {trial_count}, in {seconds:.2f} s")


if __name__ == "__main__":
    main()
