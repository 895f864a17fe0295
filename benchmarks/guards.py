"""Measure the guards on generated projects: how often they stop honest work, and miss a fault.

Each project is gated once with only its ordinary events. Then one fault of each group is drawn, and
the project is gated again if that fault reverses the verdict of the rules.
"""

import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import typer
from threadpoolctl import threadpool_limits

from benchmarks.projects.faults import list_faults
from benchmarks.projects.project import generate_project
from benchmarks.projects.sources import LOADERS
from mlgate import GateError

FLATTERING_GUARD_IDS = {"target_copy", "horizon", "memorisation", "restated_features"}


class Trial(NamedTuple):
    """One run of the gate."""

    seed: int
    source: str
    model: str
    group: str
    """`Ordinary`, or the group of the fault."""
    kinds: tuple[str, ...]
    """The project's events, or its fault."""
    true_verdict: str
    outcome: str
    """`passed`, `failed`, or the id of the guard that withheld the verdict."""
    names_leak: bool
    """Whether the report says that the candidate looks better than it is."""
    message: str

    @property
    def is_wrong(self):
        """Whether an honest project lost its verdict, or a fault got the verdict that it forged."""
        has_verdict = self.outcome in ("passed", "failed")
        return self.outcome != self.true_verdict and (has_verdict or self.group == "Ordinary")


def generate_cases(seed, source_names=tuple(LOADERS)):
    """Yield the group, kinds, project and true verdict of each run for `seed`."""
    rng = np.random.default_rng(seed)
    np.random.seed(seed)  # The estimators draw from the global generator.
    project = generate_project(rng, source_names[seed % len(source_names)])
    verdict = project.compute_unguarded_verdict()
    cases = [("Ordinary", tuple(project.event_names), project, verdict)]
    for group, faults in list_faults(project).items():
        kind = rng.choice(list(faults)).item()
        faulty, repaired = faults[kind](rng, project)
        true_verdict = verdict if repaired is project else repaired.compute_unguarded_verdict()
        # A leak can lower a score too, but the failure is then deserved.
        can_fail = group == "Feed" or "champion" in kind
        if faulty.compute_unguarded_verdict() != true_verdict and (
            can_fail or true_verdict == "failed"
        ):
            cases.append((group, (kind,), faulty, true_verdict))
    yield from cases


def run_trials(seed, source_names=tuple(LOADERS)):
    """Return the trials of the project `seed`."""
    trials = []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for group, kinds, project, true_verdict in generate_cases(seed, source_names):
            model = project.champion if "champion" in kinds[0] else project.candidate
            model_name = f"{model.family}, wrapped" if model.is_opaque else model.family
            trial = partial(
                Trial, seed, project.source_name, model_name, group, kinds, true_verdict
            )
            try:
                report = project.evaluate()
            except GateError as error:
                trials.append(trial(error.check, False, str(error)))
                continue
            names_leak = any(cause.kind == "leak" for cause in report.diagnosis.causes) or any(
                (guard.role, guard.status) == ("candidate", "finding")
                and guard.id in FLATTERING_GUARD_IDS
                for guard in report.guards
            )
            messages = [guard.message for guard in report.guards if guard.id == "memorisation"]
            trials.append(trial(report.verdict, names_leak, " ".join(messages)))
    return trials


def print_table(title, trials, column):
    """Print the wrong outcomes of `trials`, a frame, for each value of `column`."""
    is_fault = trials["group"] != "Ordinary"
    is_forged_failure = is_fault & (trials["true_verdict"] == "passed")
    masks = {
        "Honest, with another outcome": ~is_fault,
        "A fault forged a pass, which stood": is_fault & (trials["true_verdict"] == "failed"),
        "A feed forged a failure, which stood": is_forged_failure & (trials["group"] == "Feed"),
        "A champion forged one, which stood": is_forged_failure & (trials["group"] != "Feed"),
    }
    masks = {header: mask for header, mask in masks.items() if mask.any()}
    print(f"\n| {title} | {' | '.join(masks)} |\n| --- |{' --: |' * len(masks)}")
    values = trials.sort_values("group", kind="stable")[column].explode()
    subsets = {value: values.index[values == value] for value in values.unique()}
    for name, index in (subsets | {"All": trials.index}).items():
        outcomes = [trials["is_wrong"][index][mask[index]] for mask in masks.values()]
        cells = [f"{wrong.sum()} of {len(wrong):,}" if len(wrong) else "" for wrong in outcomes]
        print(f"| {name} | {' | '.join(cells)} |")


def main(
    first_seed: int = 100_000,
    project_count: int = 1200,
    source: list[str] = list(LOADERS),  # noqa: B006
    process_count: int = 2,
    output: Path | None = None,
) -> None:
    """Print the tables of docs/guard-benchmark.md, and write each trial to the CSV `output`."""
    seeds = range(first_seed, first_seed + project_count)
    with ProcessPoolExecutor(process_count) as executor:
        results = executor.map(partial(run_trials, source_names=source), seeds)
        trials = [trial for result in results for trial in result]
    frame = pd.DataFrame(trials).assign(is_wrong=[trial.is_wrong for trial in trials])
    if output:
        frame.to_csv(output, index=False)
    print_table("Data", frame, "source")
    print_table("Model", frame, "model")
    print_table("Event", frame[frame["group"] == "Ordinary"], "kinds")
    print_table("Fault", frame[frame["group"] != "Ordinary"], "kinds")
    named_count = (frame["names_leak"] & (frame["outcome"] == "passed")).sum()
    print(f"\nPasses whose report names a leak: {named_count}")


if __name__ == "__main__":
    typer.run(main)
