"""The alarms of Evidently and river on loss streams. It runs in an environment that has both.

The arguments are two .npz paths: the streams to read, and the alarms to write.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from evidently import DataDefinition, Dataset, Regression, Report
from evidently.metrics import MAE
from river.drift import ADWIN

EVIDENTLY_TOLERANCE = 0.1
VERIFIED_DAY_COUNT = 40


def run_evidently(loss, reference_loss):
    """Return whether Evidently's default test of MAE fails on one day."""

    def create_dataset(error):
        frame = pd.DataFrame({"target": [1.0, 2.0], "prediction": [1 + error, 2 + error]})
        return Dataset.from_pandas(frame, DataDefinition(regression=[Regression()]))

    result = Report([MAE()], include_tests=True).run(
        create_dataset(loss), create_dataset(reference_loss)
    )
    return any(test.status.value == "FAIL" for test in result.tests_results)


def find_evidently_alarms(ratios):
    """Apply the default test's rule, after verifying it against the library on some days.

    A run of the library takes too long for every day. Its alarms on an improvement are not counted.
    """
    for ratio in np.random.default_rng(0).choice(ratios.ravel(), VERIFIED_DAY_COUNT):
        assert run_evidently(ratio, 1.0) == (abs(ratio - 1) > EVIDENTLY_TOLERANCE)
    return ratios > 1 + EVIDENTLY_TOLERANCE


def find_adwin_alarms(history, values, **options):
    """Return where ADWIN detects a rise in `values`, after it has seen `history`."""
    detector = ADWIN(**options)
    for value in history:
        detector.update(value)
    alarms = []
    for value in values:
        earlier_mean = detector.estimation
        detector.update(value)
        alarms.append(detector.drift_detected and detector.estimation > earlier_mean)
    return alarms


def main():
    """Write an array of shape (streams, days) for each method."""
    warnings.simplefilter("ignore")  # Evidently also computes R², which warns on so few rows.
    streams = np.load(sys.argv[1])
    ratios = streams["ratios"]
    pairs = list(zip(np.log(streams["history"]), np.log(ratios), strict=True))
    alarms = {
        "Evidently's default test": find_evidently_alarms(ratios),
        "ADWIN, defaults": [find_adwin_alarms(*pair) for pair in pairs],
        "ADWIN, standardised, checked daily": [
            find_adwin_alarms(history / history.std(), values / history.std(), clock=1)
            for history, values in pairs
        ],
    }
    np.savez(sys.argv[2], **alarms)


if __name__ == "__main__":
    main()
