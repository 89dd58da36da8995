"""The diagnosis pipeline: the first of `RULES` that applies to a run gives its status.

The status describes the steps that were taken. What more steps would do is a separate sentence.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gdviz.analysis.diagnostics import loss_curve_rules as curve_rules
from gdviz.analysis.diagnostics import minimum_rules
from gdviz.analysis.diagnostics.causes import detect_inflated_curvature
from gdviz.analysis.diagnostics.diagnosis import FINISHED_STATUSES, Cause, DetectedCause, Diagnosis, Status
from gdviz.analysis.diagnostics.evidence import Evidence, MinimumEvidence
from gdviz.analysis.diagnostics.loss_curve import LossCurve
from gdviz.analysis.diagnostics.mlp_causes import (
    DIVERGENCE_DETECTORS,
    NetworkLossCurve,
    describe_overshoot,
    find_cause,
)
from gdviz.analysis.diagnostics.overfitting import describe_overfit, find_overfit
from gdviz.models.mlp.capabilities import Layered
from gdviz.training.trainer import Trainer
from gdviz.utils.formatting import format_number


@dataclass(frozen=True)
class Rule[E: Evidence]:
    """If a run's evidence is an `evidence_type` and meets `condition`, `diagnose_fn` gives its diagnosis."""

    evidence_type: type[E]  # stands for the capability that the rule needs; see `collect_evidence`
    condition: Callable[[E], object]
    diagnose_fn: Callable[[E], Diagnosis]


def collect_evidence(run: Trainer) -> Evidence:
    """Return the most specific evidence that the capabilities of `run.objective` allow.

    `KnownMinima` gives `MinimumEvidence`, `Layered` a `NetworkLossCurve`, and any other a `LossCurve`.
    """
    if run.objective.has_known_minima:
        return MinimumEvidence(run)
    return NetworkLossCurve(run) if isinstance(run.objective, Layered) else LossCurve(run)


def diagnose_run(run: Trainer) -> Diagnosis:
    """Return the status, message and cause of `run`, including any injected bug and overfitting.

    Parameters
    ----------
    run : Trainer
        A finished run.
    """
    with np.errstate(all="ignore"):
        diagnosis = _apply_rules(collect_evidence(run))
        if run.config.step_override:
            diagnosis = diagnosis.with_cause(DetectedCause(Cause.BUG, run.config.step_override.description))
        if run.stop_reason != "overflowed" and (overfit := find_overfit(run)):
            template = f"{diagnosis.template} {describe_overfit(overfit)}"
            diagnosis = replace(diagnosis, template=template, overfit=overfit)
        return diagnosis


def has_converged(run: Trainer) -> bool:
    """Return whether `run` converged; cheaper than `diagnose_run`.

    Parameters
    ----------
    run : Trainer
        A finished run. Without known minima, any status in `FINISHED_STATUSES` counts.
    """
    with np.errstate(all="ignore"):
        evidence = collect_evidence(run)
        if isinstance(evidence, MinimumEvidence):
            return not evidence.has_diverged and evidence.has_converged
        return _apply_rules(evidence).status in FINISHED_STATUSES


def _apply_rules(evidence: Evidence) -> Diagnosis:
    rule = next(
        rule for rule in RULES if isinstance(evidence, rule.evidence_type) and rule.condition(evidence)
    )
    return rule.diagnose_fn(evidence)


def _diagnose_domain_exit(evidence: Evidence) -> Diagnosis:
    origin_text = ""
    if isinstance(evidence, MinimumEvidence):  # other objectives can have too many parameters to list
        origin_text = f" from ({', '.join(map(format_number, evidence.run.params_at(-1)))})"
    return Diagnosis(
        Status.DIVERGED,
        f"Step {evidence.run.steps + 1:,} <leads|will lead>{origin_text} out of the function's domain, "
        "where the loss or its gradient is not a number.",
    )


def _diagnose_divergence(evidence: Evidence) -> Diagnosis:
    if evidence.is_unbounded_descent:
        return _diagnose_unbounded_loss(evidence, "The loss decreases without bound in this direction.")
    effect_text = _describe_loss_growth(evidence)
    if isinstance(evidence, MinimumEvidence):
        diagnosis = Diagnosis(Status.DIVERGED, minimum_rules.describe_instability(evidence) + effect_text)
        return diagnosis.with_cause(detect_inflated_curvature(evidence.run))
    diagnosis = Diagnosis(Status.DIVERGED, describe_overshoot(evidence) + effect_text, Cause.HIGH_LR)
    return diagnosis.with_cause(find_cause(DIVERGENCE_DETECTORS, evidence))


def _describe_loss_growth(evidence: Evidence) -> str:
    """Return the end of a sentence on divergence, starting with its punctuation."""
    steps_text, final_text = evidence.steps_text, evidence.loss_text
    initial_text = format_number(evidence.initial_loss)
    if evidence.final_loss > evidence.initial_loss and initial_text != final_text:
        return f": the loss <grew|will grow> from {initial_text} to {final_text} in {steps_text}."
    if evidence.run.stop_reason == "overflowed":
        return f": after {steps_text} the values <are|will be> too large to continue."
    return (
        f". After {steps_text} the loss <is|will be> {final_text}; more of them make it grow without bound."
    )


def _diagnose_unbounded_loss(evidence: Evidence, reason: str = "") -> Diagnosis:
    loss_text = f"After {evidence.steps_text} the loss <is|will be> {evidence.loss_text}."
    reason = reason or evidence.objective.no_minimum_message
    return Diagnosis(Status.DIVERGED, f"{reason} {loss_text}", Cause.NO_MINIMUM)


def _diagnose_empty_run(evidence: Evidence) -> Diagnosis:
    text = f"No step <was|will be> taken, so the loss is still {evidence.loss_text}."
    return Diagnosis(Status.STEP_LIMIT, text)


# A rule may assume that no earlier one applied. The last rule of each evidence type always applies.
RULES: tuple[Rule[Any], ...] = (
    Rule(Evidence, lambda e: e.run.stop_reason == "undefined", _diagnose_domain_exit),
    Rule(MinimumEvidence, lambda e: e.has_reached_asymptote, minimum_rules.diagnose_no_minimum),
    Rule(Evidence, lambda e: e.has_diverged, _diagnose_divergence),
    Rule(MinimumEvidence, lambda e: e.has_converged, minimum_rules.diagnose_convergence),
    Rule(MinimumEvidence, lambda e: e.is_stationary, minimum_rules.diagnose_stationary_stall),
    Rule(Evidence, lambda e: e.run.steps == 0, _diagnose_empty_run),
    Rule(MinimumEvidence, lambda e: e.newton_stationary_kind, minimum_rules.diagnose_newton_ascent),
    Rule(MinimumEvidence, lambda e: e.has_singular_newton_step, minimum_rules.diagnose_singular_hessian),
    Rule(MinimumEvidence, lambda e: e.criterion, minimum_rules.diagnose_nonstationary_run),
    # There is no stationary point downhill from the final point.
    Rule(MinimumEvidence, lambda e: e.is_on_high_plateau, minimum_rules.diagnose_plateau),
    Rule(MinimumEvidence, lambda e: e.is_above_best_minimum, minimum_rules.diagnose_missed_minimum),
    Rule(MinimumEvidence, lambda e: e.is_above_lowest_point, minimum_rules.diagnose_partial_descent),
    Rule(MinimumEvidence, lambda e: not e.has_finite_limit, _diagnose_unbounded_loss),
    Rule(MinimumEvidence, lambda e: e.is_increasing, _diagnose_divergence),
    Rule(MinimumEvidence, lambda _: True, minimum_rules.diagnose_no_minimum),
    # No minimum can be known, so the trend of the loss and the gradient decide.
    Rule(LossCurve, curve_rules.is_early_stopped, curve_rules.diagnose_early_stop),
    Rule(LossCurve, lambda e: e.is_stable_good_fit, curve_rules.diagnose_good_fit),
    Rule(LossCurve, lambda e: e.is_unstable and e.is_increasing, _diagnose_divergence),
    Rule(LossCurve, lambda e: e.is_unstable, curve_rules.diagnose_oscillation),
    Rule(LossCurve, lambda e: e.is_decreasing, curve_rules.diagnose_step_limit),
    Rule(LossCurve, curve_rules.is_too_short, curve_rules.diagnose_short_run),
    Rule(LossCurve, lambda e: e.stall_cause, curve_rules.diagnose_stall),
    Rule(LossCurve, lambda e: e.is_at_noise_floor, curve_rules.diagnose_noise_floor),
    Rule(LossCurve, lambda e: e.has_large_gradient, curve_rules.diagnose_slow_convergence),
    Rule(LossCurve, lambda e: e.is_underfit, curve_rules.diagnose_stall),
    Rule(LossCurve, lambda _: True, curve_rules.diagnose_flat_loss),
)
