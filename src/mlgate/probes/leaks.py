"""Probing whether a model's features contain actuals that are not known when it forecasts."""

from collections.abc import Collection, Iterator

from mlgate.core.errors import format_list
from mlgate.probes.context import ProbeContext
from mlgate.probes.findings import Effect, Finding, ProbeOutcome
from mlgate.probes.history_sample import HistorySample
from mlgate.probes.lag_formulas import Derivation
from mlgate.probes.target_function import find_determining_features
from mlgate.probes.target_history import find_derivations, is_too_recent

_MIN_TEST_ROWS = 10
_LEAK_REMEDY = (
    "Lag or remove what leaks, and train again. Only a feature whose value exists before the "
    "forecast is made belongs in evaluation.known_in_advance."
)


def probe_leaks(sample: HistorySample) -> Iterator[ProbeOutcome]:
    """Yield the outcomes of the guards `target_copy` and `horizon`."""
    context = sample.context
    if sample.known_names:
        names = format_list(sorted(sample.known_names), max_items=5)
        message = f"evaluation.known_in_advance exempts {names}."
        yield context.record("target_copy", "claimed", message)
    if sample.is_test.sum() < _MIN_TEST_ROWS:
        yield context.record("target_copy", "unknown", "Too few test rows to look for a leak.")
        return
    if sample.known_names and sample.features.keys() <= sample.known_names:
        return

    all_derivations = dict(find_derivations(sample))
    derivations = {
        name: source
        for name, source in all_derivations.items()
        if is_too_recent(sample, name, source.nearest_lag)
    }
    leaks = {name: source for name, source in derivations.items() if source.nearest_lag <= 0}
    if leaks:
        leak: Finding | None = _describe_derived_leak(context, leaks)
    else:
        leak = _find_target_function(sample, lag_names=all_derivations.keys())
    message = "No feature was traced to its own row's actual, alone or with a few others."
    yield leak or context.record("target_copy", "tested", message)

    short_lags = {name: source for name, source in derivations.items() if name not in leaks}
    if short_lags:
        yield _describe_false_horizon(context, short_lags)
    elif context.spec.horizon != 1:
        message = "No feature was traced to a lag of the target that is shorter than the horizon."
        yield context.record("horizon", "tested", message)


def _describe_derived_leak(context: ProbeContext, leaks: dict[str, Derivation]) -> Finding:
    name, derivation = next(iter(leaks.items()))
    evidence = f"The feature {name} {derivation.description}, so it leaks the target."
    if len(leaks) > 1:
        evidence += f" The leaking features are {format_list(leaks, max_items=5)}."
    return Finding("target_copy", context.role, Effect.BETTER, evidence, _LEAK_REMEDY, (*leaks,))


def _find_target_function(sample: HistorySample, lag_names: Collection[str]) -> Finding | None:
    """Return a finding on the features that determine the target, other than its own lags."""
    names = [name for name in find_determining_features(sample) if name not in lag_names]
    if not names:
        return None
    evidence = (
        f"The target is a near-exact function of {' and '.join(names)}, which indicates a leak."
    )
    role = sample.context.role
    return Finding("target_copy", role, Effect.BETTER, evidence, _LEAK_REMEDY, (*names,))


def _describe_false_horizon(context: ProbeContext, short_lags: dict[str, Derivation]) -> Finding:
    name, derivation = min(short_lags.items(), key=lambda item: item[1].nearest_lag)
    evidence = (
        f"evaluation.horizon is {context.spec.horizon}, but the feature {name} "
        f"{derivation.description}, which is not known that far ahead."
    )
    remedy = "Train again without such features: the horizon is how far ahead production forecasts."
    return Finding("horizon", context.role, Effect.BETTER, evidence, remedy, (*short_lags,))
