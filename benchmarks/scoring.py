"""Time `mlgate.score` and utilsforecast's `evaluate` in one process, on a year of taxi data."""

import statistics
import time
from functools import partial

import numpy as np
from utilsforecast import losses
from utilsforecast.evaluation import evaluate

import mlgate
from benchmarks.workloads import load_taxi_counts
from examples.nyc_taxi.layout import TIME, ZONE

SEASON = 24
ROUND_COUNT = 9
REFERENCE_METRICS = [
    losses.mae,
    losses.rmse,
    losses.bias,
    losses.mape,
    losses.smape,
    partial(losses.mase, seasonality=SEASON),
    partial(losses.rmsse, seasonality=SEASON),
]
REFERENCE_SCORER = "utilsforecast, seven metrics"


def compare_scorers(row_order, frame):
    """Check that the scorers agree on `frame`, and print the median time of each."""
    train = frame[frame["f"].isna()].drop(columns="f")
    test = frame.dropna()
    score_with_mlgate = partial(mlgate.score, frame, "y", "f", time=TIME, series=ZONE)
    scorers = {
        REFERENCE_SCORER: partial(
            evaluate, test, REFERENCE_METRICS, train_df=train, id_col=ZONE, time_col=TIME
        ),
        "mlgate.score, whole report": score_with_mlgate,
        "mlgate.score, details=False": partial(score_with_mlgate, details=False),
    }
    reference_scores, report, _ = (score() for score in scorers.values())
    for name in ("mae", "mase", "rmsse"):
        series_scores = reference_scores[reference_scores["metric"] == name].set_index(ZONE)["f"]
        expected = series_scores.replace(np.inf, np.nan).mean()
        np.testing.assert_allclose(report.metrics[name], expected, rtol=1e-9)

    durations = {name: [] for name in scorers}
    for _ in range(ROUND_COUNT):
        for name, score in scorers.items():
            start_time = time.perf_counter()
            score()
            durations[name].append(time.perf_counter() - start_time)
    reference_seconds = statistics.median(durations[REFERENCE_SCORER])
    for name in scorers:
        seconds = statistics.median(durations[name])
        print(f"| {row_order} | {name} | {seconds:.3f} | {reference_seconds / seconds:.2f}x |")


def main():
    """Compare the scorers with the rows in series order and in time order."""
    frame = load_taxi_counts(262, 365).rename(columns={"pickups": "y"}).astype({"y": float})
    seasonal_naive = frame.groupby(ZONE)["y"].shift(168)
    frame["f"] = seasonal_naive.where(frame[TIME] > frame[TIME].quantile(0.8))
    print("| Rows in order of | Scorer | Seconds | Speed |\n| --- | --- | --: | --: |")
    compare_scorers("series", frame.sort_values([ZONE, TIME], ignore_index=True))
    compare_scorers("time", frame)


if __name__ == "__main__":
    main()
