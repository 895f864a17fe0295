"""From a scoring job to a verdict that no finding explains: score, probe, check and decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.aggregation.default_metric import resolve_default_metrics
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.row_sample import SampleFractions
from mlgate.aggregation.withholding import Withholding
from mlgate.checks.context import CheckContext
from mlgate.checks.decision import explain_refusal, find_decisive_finding, find_winner
from mlgate.checks.margin import compute_margin
from mlgate.checks.verdict import CheckSummary, run_checks
from mlgate.config.policy import Policy
from mlgate.core.errors import GateError
from mlgate.core.roles import Role
from mlgate.data.time_split import TimeSplit
from mlgate.engines.base import Engine, score_models
from mlgate.engines.job import ScoringJob
from mlgate.models.predictor import Predictor
from mlgate.models.spec import ModelSet
from mlgate.probes.clock import find_local_clock
from mlgate.probes.context import ProbeContext
from mlgate.probes.error_growth import measure_error_growth
from mlgate.probes.findings import Effect, Finding, ProbeOutcome
from mlgate.probes.memorisation import probe_memorisation
from mlgate.probes.runner import run_probes


@dataclass(frozen=True)
class ScoredModels:
    """The result of `job`, with the means to question its models and its engine again."""

    engine: Engine
    job: ScoringJob
    models: ModelSet
    predictors: Mapping[Role, Predictor]
    aggregates: BatchAggregates

    def find_local_clocks(self) -> ModelSet:
        """Return `models`, with the clock of each that reads its time input as local time."""
        models = self.models
        for role, model_spec in models.specs.items():
            clock = find_local_clock(self._create_probe_context(role))
            if clock:
                models = models.with_spec(role, replace(model_spec, clock=clock))
        return models

    def reach_verdict(self, policy: Policy | None = None) -> tuple[CheckContext, CheckSummary]:
        """Run the probes and the checks. Raise `GateError` if a finding can explain the verdict.

        `policy` may have a subset of the rules of `spec.policy`, which is the default.
        """
        spec = replace(self.spec, policy=policy or self.spec.policy)
        context = CheckContext(spec, self.aggregates, self.models, self._probe_outcomes)
        # A deployed version is older than its monitored labels, so it cannot have memorised them.
        return self._decide(context, frozenset(() if context.is_monitoring else self.models.specs))

    def score_period(self, split: TimeSplit, policy: Policy) -> ScoredModels:
        """Score the same models on the test rows of `split`, with only what `policy` requires."""
        spec = replace(self.spec, policy=policy, split=split, has_details=False)
        feature_count = self.models.specs[Role.CANDIDATE].selection.feature_count
        fractions = SampleFractions.from_split(split, feature_count)
        job = replace(self.job, spec=spec, sample_fractions=fractions)
        return replace(self, job=job, aggregates=self._score_again(job))

    def rescore_test_rows(self, role: Role, findings: Sequence[Finding]) -> BatchAggregates:
        """Return the scores without the rows in which `findings` affect the model in `role`."""
        gaps = tuple(gap for finding in findings for gap in finding.gaps)
        return self._score_again(replace(self.job, excluded_gaps={role: gaps}))

    def measure_error_growth(self, role: Role) -> float:
        """Return the test error of the model in `role`, divided by its recent training error."""
        context = self._create_probe_context(role)
        return measure_error_growth(context) if context.has_forecasts else np.inf

    @cached_property
    def spec(self) -> EvaluationSpec:
        """The job's spec, with the default metrics that the scores of all rows imply."""
        return resolve_default_metrics(self.job.spec, self.aggregates)

    @cached_property
    def _probe_outcomes(self) -> tuple[ProbeOutcome, ...]:
        return tuple(
            outcome
            for role in self.models.specs
            for outcome in run_probes(self._create_probe_context(role))
        )

    def _decide(
        self, context: CheckContext, unprobed_roles: frozenset[Role]
    ) -> tuple[CheckContext, CheckSummary]:
        """Apply the decision rule, after probing a winner in `unprobed_roles` for memorisation."""
        summary = run_checks(context)
        winner = find_winner(summary)
        finding = find_decisive_finding(context, summary, self)
        if winner in unprobed_roles and not (finding and finding.is_confirmed):
            unprobed_roles -= {winner}
            margin = compute_margin(context, summary)
            outcomes = tuple(probe_memorisation(self._create_probe_context(winner), margin))
            context = replace(context, probe_outcomes=context.probe_outcomes + outcomes)
            finding = next((item for item in outcomes if isinstance(item, Finding)), finding)
        if not finding:
            return context, summary
        champion = context.models.champion
        affects_comparison = finding.role is Role.CHAMPION or finding.guard_id == "champion"
        if affects_comparison and champion and champion.waiver:
            champion = replace(champion, model_spec=None, problem=finding.evidence)
            context = replace(context, models=replace(context.models, champion=champion))
            return self._decide(context, unprobed_roles)
        is_leak = finding.effect is Effect.BETTER and finding.is_confirmed
        leak_role = finding.role if is_leak else None
        raise GateError(explain_refusal(finding, context, summary), finding.guard_id, leak_role)

    def _create_probe_context(self, role: Role) -> ProbeContext:
        return ProbeContext(
            self.job.spec,
            self.aggregates,
            role,
            self.models.specs[role],
            self.predictors[role],
            self.engine.find_late_values,
            self._score_withheld,
        )

    def _score_withheld(self, role: Role, withholding: Withholding | None) -> BatchAggregates:
        return self._score_again(replace(self.job, withholdings={role: withholding}))

    def _score_again(self, job: ScoringJob) -> BatchAggregates:
        return score_models(self.engine, job, self.predictors, writer=None)
