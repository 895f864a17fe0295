"""Time `mlgate.score` and hierarchicalforecast on a simulated hierarchy, in one process."""

import statistics
import time
from functools import partial

import numpy as np
import pandas as pd
from hierarchicalforecast.evaluation import evaluate
from hierarchicalforecast.utils import aggregate
from utilsforecast import losses

import mlgate

LEVELS = [["country"], ["country", "state"], ["country", "state", "store"]]
KEYS = [*LEVELS[-1], "item"]
METRICS = [
    losses.mae,
    losses.rmse,
    losses.bias,
    partial(losses.mase, seasonality=4),
    partial(losses.rmsse, seasonality=4),
]
ROUND_COUNT = 5


def simulate_frame(series_count):
    """Return 80 quarters of 30 stores in 6 states, with forecasts of the last 8."""
    rng = np.random.default_rng(0)
    times = pd.date_range("1998", periods=80, freq="QS")
    frame = pd.MultiIndex.from_product([range(series_count), times]).to_frame(False, ["id", "ds"])
    series = frame.pop("id")
    keys = {"state": series % 6, "store": series % 30, "item": series // 30}
    frame = frame.assign(country="all", **{name: key.astype(str) for name, key in keys.items()})
    frame["y"] = rng.gamma(4, 10, len(frame))
    frame["f"] = (frame["y"] + rng.normal(1, 9, len(frame))).where(frame["ds"] >= times[-8])
    return frame


def score_with_reference(frame):
    """Return hierarchicalforecast's MASE of each level, the bottom one last."""
    sums, _, tags = aggregate(
        frame.fillna({"f": 0}), [*LEVELS, KEYS], target_cols=("y", "f"), sparse_s=True
    )
    is_test = sums["ds"] >= frame["ds"][frame["f"].notna()].min()
    scores = evaluate(sums[is_test], METRICS, tags, train_df=sums[~is_test])
    return scores[scores["metric"] == "mase"]["f"].tolist()[:-1]


def score_with_mlgate(frame):
    """Return mlgate's MASE of each level, from its whole report."""
    rules = [{"by": level[-1]} if level[1:] else {} for level in LEVELS]
    report = mlgate.score(frame, "y", "f", time="ds", series=KEYS[1:], aggregates=rules)
    return [scores.metrics["mase"] for scores in (*report.aggregates, report)]


def main():
    """Check that the two agree, and print the median time of each."""
    print("| Series | hierarchicalforecast | mlgate | Times faster |\n| --: | --: | --: | --: |")
    for series_count in (300, 30_000):
        frame = simulate_frame(series_count)
        np.testing.assert_allclose(score_with_mlgate(frame), score_with_reference(frame), rtol=1e-9)
        durations = {score_with_reference: [], score_with_mlgate: []}
        for _ in range(ROUND_COUNT):
            for score, seconds in durations.items():
                start_time = time.perf_counter()
                score(frame)
                seconds.append(time.perf_counter() - start_time)
        reference, own = map(statistics.median, durations.values())
        print(f"| {series_count:,} | {reference:.3f} s | {own:.3f} s | {reference / own:.1f} |")


if __name__ == "__main__":
    main()
