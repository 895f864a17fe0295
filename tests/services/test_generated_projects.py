"""A small seeded draw of the projects on which `benchmarks.guards` measures the guards."""

import pytest

from benchmarks.guards import run_trials

pytestmark = pytest.mark.services


def test_guards_keep_honest_verdicts_and_stop_most_faults(reference_data):
    trials = [trial for seed in range(12) for trial in run_trials(seed)]
    honest = [trial for trial in trials if trial.group == "Ordinary"]
    faulty = [trial for trial in trials if trial.group != "Ordinary"]
    assert len(faulty) >= 10
    assert [trial for trial in honest if trial.is_wrong] == []
    assert sum(trial.is_wrong for trial in faulty) <= 0.1 * len(faulty)
    assert not any(trial.names_leak and trial.outcome == "passed" for trial in trials)
