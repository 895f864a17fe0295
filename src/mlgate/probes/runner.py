"""Running the probes that apply to each model, after scoring and before the checks."""

from collections.abc import Iterator

from mlgate.core.roles import Role
from mlgate.probes.context import ProbeContext
from mlgate.probes.feature_quality import probe_feature_quality
from mlgate.probes.findings import ProbeOutcome
from mlgate.probes.history_sample import HistorySample
from mlgate.probes.late_values import probe_late_values
from mlgate.probes.leaks import probe_leaks
from mlgate.probes.look_ahead import probe_look_ahead


def run_probes(context: ProbeContext) -> Iterator[ProbeOutcome]:
    """Yield the outcomes of the probes that always run, each cause before its effects.

    `memorisation.probe_memorisation` can be costly, so it runs only for the model that won.
    """
    if context.role is not Role.REFIT:  # A refit has the candidate's features.
        rows = context.aggregates.history_samples.get(context.role)
        has_features = bool(context.model_spec.selection.references)
        sample = HistorySample(context, rows) if rows and has_features else None
        yield from probe_feature_quality(context, sample)
        yield from probe_late_values(context)
        yield from probe_leaks(sample) if sample else ()
    yield from probe_look_ahead(context)
