"""False alarms and delays of the sequential test and of other monitors, with a look every day.

A stream is the daily loss of a champion and of its predecessor. The simulated streams have a log
ratio with Student-t innovations. The real ones are those of two models that differ in their seed.
"""

import argparse
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.datasets import load_bike_rentals, load_taxi
from benchmarks.frame_gate import get_feature_names
from mlgate.aggregation.confidence_interval import compute_change_interval
from mlgate.aggregation.sequential_test import compute_sequential_bound

DEVIATION = 0.05
REGRESSION = 0.2
HISTORY_DAYS = 28
"""Days of equal models before each stream, which the other monitors need for calibration."""
_BURN_IN_DAYS = 50


@dataclass(frozen=True)
class Streams:
    """Daily losses of shape (streams, `HISTORY_DAYS` + days)."""

    losses: np.ndarray
    reference_losses: np.ndarray

    def add_regression(self, first_day):
        """Return the streams with `REGRESSION` from `first_day`, which counts from 1."""
        is_regressed = np.arange(self.losses.shape[1]) >= HISTORY_DAYS + first_day - 1
        return Streams(self.losses * (1 + REGRESSION * is_regressed), self.reference_losses)


def simulate_streams(rng, stream_count, autocorrelation, day_count=90):
    """Return streams of equal models, whose log ratio is an AR(1) process with `DEVIATION`."""
    shape = (stream_count, _BURN_IN_DAYS + HISTORY_DAYS + day_count)
    innovations = rng.standard_t(3, shape) * DEVIATION * np.sqrt((1 - autocorrelation**2) / 3)
    log_ratios = lfilter([1], [1, -autocorrelation], innovations)[:, _BURN_IN_DAYS:]
    return Streams(np.exp(log_ratios), np.ones_like(log_ratios))


def replay_streams(rng, frames, day_count):
    """Return a stream for the last days of each of `frames`, from two fits on the earlier rows."""
    losses = []
    for frame in frames:
        days = frame["t"].dt.floor("D")
        is_monitored = days.isin(np.unique(days)[-(HISTORY_DAYS + day_count) :])
        inputs = frame[get_feature_names(frame)]
        for seed in rng.integers(2**31, size=2):
            model = HistGradientBoostingRegressor(max_features=0.5, random_state=seed)
            model.fit(inputs[~is_monitored], frame["y"][~is_monitored])
            errors = (frame["y"][is_monitored] - model.predict(inputs[is_monitored])).abs()
            losses.append(errors.groupby(days).sum().to_numpy())
    return Streams(np.array(losses[::2]), np.array(losses[1::2]))


def find_first_alarm(losses, reference_losses, max_regression, first_day=1):
    """Return the first day from `first_day` on which the sequential test fails, or infinity."""
    for day in range(first_day, len(losses) + 1):
        recent = slice(max(day - 7, 0), day)  # The bound never exceeds the change in these days.
        if losses[recent].sum() > (1 + max_regression) * reference_losses[recent].sum():
            bound = compute_sequential_bound(losses[:day], reference_losses[:day])
            if bound and bound.lower > max_regression:
                return day
    return np.inf


def find_first_interval_alarm(losses, reference_losses, first_day):
    """Return the first day on which the gate's 95% interval shows a regression, or infinity."""
    for day in range(first_day, len(losses) + 1):
        change = losses[:day].sum() / reference_losses[:day].sum() - 1
        if compute_change_interval(change, losses[:day], reference_losses[:day], 1, 0.95)[0] > 0:
            return day
    return np.inf


def find_alarm_days(streams, first_day, peer_python):
    """Return, by method, each stream's first alarm from `first_day`."""
    pairs = list(
        zip(
            streams.losses[:, HISTORY_DAYS:],
            streams.reference_losses[:, HISTORY_DAYS:],
            strict=True,
        )
    )
    strict_days = [find_first_alarm(*pair, 0, first_day) for pair in pairs]
    days = {
        # An alarm at 5% is also one at 0%, so it cannot be earlier.
        "mlgate, max_regression 5%": [
            find_first_alarm(*pair, 0.05, day) if np.isfinite(day) else day
            for pair, day in zip(pairs, strict_days, strict=True)
        ],
        "mlgate, max_regression 0": strict_days,
    }
    days["The gate's 95% interval, daily"] = [
        find_first_interval_alarm(*pair, first_day) for pair in pairs
    ]
    history, ratios = np.hsplit(streams.losses / streams.reference_losses, [HISTORY_DAYS])
    limits = history.mean(axis=1) + 3 * history.std(axis=1, ddof=1)
    alarms = {"Three sigma": ratios > limits[:, None]}
    if peer_python:
        with tempfile.TemporaryDirectory() as directory:
            paths = [f"{directory}/{name}.npz" for name in ("streams", "alarms")]
            np.savez(paths[0], history=history, ratios=ratios)
            script = Path(__file__).with_name("monitor_peers.py")
            subprocess.run([peer_python, "-P", script, *paths], check=True)
            alarms |= dict(np.load(paths[1]))
    for name, is_alarm in alarms.items():
        is_alarm = is_alarm[:, first_day - 1 :]
        days[name] = np.where(is_alarm.any(axis=1), is_alarm.argmax(axis=1) + first_day, np.inf)
    return pd.DataFrame(days)


def summarize_streams(streams, peer_python):
    """Return each method's false alarms, and its median delays from day 1 and from the middle."""
    middle_day = (streams.losses.shape[1] - HISTORY_DAYS) // 2
    is_false_alarm = np.isfinite(find_alarm_days(streams, 1, peer_python))
    columns = {"False alarms": is_false_alarm.mean().map("{:.1%}".format)}
    for first_day in (1, middle_day):
        days = find_alarm_days(streams.add_regression(first_day), first_day, peer_python)
        columns[f"Days from day {first_day}"] = days.median() - first_day + 1
    return pd.DataFrame(columns)


def main():
    """Print a table for each kind of stream."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=2000)
    parser.add_argument("--peer-python", help="An interpreter that has evidently and river.")
    arguments = parser.parse_args()
    rng = np.random.default_rng(2027)
    streams_by_title = {
        f"Simulated, autocorrelation {value}": simulate_streams(rng, arguments.streams, value)
        for value in (0, 0.5, 0.8)
    }
    bike = load_bike_rentals()
    ends = pd.date_range("2011-11-01", "2013-01-01", periods=100).floor("D")
    streams_by_title["Bike"] = replay_streams(rng, (bike[bike["t"] < end] for end in ends), 90)
    taxi_frames = (load_taxi(rng, day_count=91) for _ in range(100))
    streams_by_title["Taxi"] = replay_streams(rng, taxi_frames, 42)
    for title, streams in streams_by_title.items():
        table = summarize_streams(streams, arguments.peer_python)
        regressed = streams.add_regression((streams.losses.shape[1] - HISTORY_DAYS) // 2)
        last_bounds = [
            compute_sequential_bound(losses[HISTORY_DAYS:], reference[HISTORY_DAYS:]).lower
            for losses, reference in zip(regressed.losses, regressed.reference_losses, strict=True)
        ]
        print(f"{title}\n{table.to_string()}")
        print(f"Shown by one look on the last day: {np.mean(np.array(last_bounds) > 0.05):.1%}\n")


if __name__ == "__main__":
    main()
