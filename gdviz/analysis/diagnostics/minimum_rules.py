"""Diagnoses by the distance from a minimum. `diagnose.RULES` has the condition for each public one."""

from dataclasses import replace

import numpy as np

from gdviz.analysis.diagnostics import causes
from gdviz.analysis.diagnostics.convergence import (
    LOOSE_TOLERANCE,
    ConvergenceCriterion,
    find_convergence_step,
    get_tolerance,
)
from gdviz.analysis.diagnostics.diagnosis import Cause, Diagnosis, Status
from gdviz.analysis.diagnostics.evidence import MinimumEvidence, StationaryKind
from gdviz.analysis.diagnostics.tail_statistics import NEAR_DISTANCE_FRACTION
from gdviz.models.common.capabilities import LinearTerms, Supervised
from gdviz.training.stability import is_unstable
from gdviz.utils.arrays import compute_norm
from gdviz.utils.formatting import format_count, format_number, format_percent, round_down, round_significant

MAX_PERCENT_DISTANCE_RATIO = 10  # multiple of the initial distance above which a percentage is hard to read


def diagnose_convergence(evidence: MinimumEvidence) -> Diagnosis:
    """Diagnose a run that is stationary at a best minimum."""
    minimum_text, caveat = "the minimum", ""
    if not evidence.has_single_basin:
        minimum_text, caveat = "a minimum", " No lower one was found."
    timing_text = f"It <began|begins> at {minimum_text} and stays"
    if step := _find_loose_convergence_step(evidence):
        tolerance_text = f"within {format_percent(LOOSE_TOLERANCE)} of {minimum_text}"
        timing_text = f"It <came|will come> {tolerance_text} in {format_count(step, 'step')} and <stays|stay>"
    text = f"{timing_text} there, at a loss of {evidence.loss_text}.{caveat}"
    minimum = evidence.require_criterion().minimum
    return Diagnosis(Status.CONVERGED, text, convergence_step=step, reached_minimum=minimum)


def _find_loose_convergence_step(evidence: MinimumEvidence) -> int | None:
    run, minimum = evidence.run, evidence.require_criterion().minimum
    return find_convergence_step(run, ConvergenceCriterion.from_run(run, minimum, LOOSE_TOLERANCE))


def describe_instability(evidence: MinimumEvidence) -> str:
    """Return a clause with the reason why the run diverges."""
    config, batches = evidence.config, evidence.run.batches
    if not evidence.is_lr_responsible or config.optimizer.needs_hessian:
        return "The steps lead ever further from the minimum"
    lr_text = format_number(config.lr)
    if evidence.lr_limit and evidence.exceeds_lr_limit:
        limit_text = format_number(round_down(evidence.lr_limit / batches.gradient_fraction, 4))
        return (
            f"The learning rate {lr_text} is above the stable limit of {limit_text}, so the steps overshoot"
        )
    if evidence.lr_limit and batches.is_noisy:
        return f"The learning rate {lr_text} suits the full batch, but the steps of small batches overshoot"
    if is_unstable(evidence.objective, config):
        return f"With these settings, a learning rate of {lr_text} leads uphill"
    return f"The learning rate {lr_text} is too large for this gradient, so the steps overshoot"


def diagnose_no_minimum(evidence: MinimumEvidence) -> Diagnosis:
    """Diagnose a run on a loss that has a finite limit but no minimum."""
    objective = evidence.objective
    if evidence.is_overshooting:
        losses = evidence.final_losses
        range_text = f"between {format_number(losses.min())} and {format_number(losses.max())}"
        text = f"The steps overshoot, so the loss <oscillates|will oscillate> {range_text}."
        return Diagnosis(Status.OSCILLATING, text)
    result_text = f"After {evidence.steps_text} the loss <is|will be> {evidence.loss_text}"
    if not isinstance(objective, Supervised):
        reason = "Downhill the loss levels off towards a limit, and no minimum was found."
    elif isinstance(objective, LinearTerms) and objective.is_separable:
        reason = f"{objective.separation}, so larger weights always fit better."
        accuracy = objective.compute_score(evidence.final_point) or 0
        percentage = np.floor(1000 * accuracy + 1e-9) / 10  # rounded down, so that 100 % means every row
        result_text += f", with a training accuracy of {format_number(percentage)} %"
    else:
        reason = objective.no_minimum_message
    return Diagnosis(Status.NO_MINIMUM, f"{reason} {result_text}.", Cause.NO_MINIMUM)


def diagnose_partial_descent(evidence: MinimumEvidence) -> Diagnosis:
    """Diagnose a run that ends well above the lowest point of a loss without a minimum."""
    objective = evidence.objective
    assert objective.lowest_point is not None
    lowest_text = format_number(objective.lowest_point.loss)
    losses_text = f"at a loss of {evidence.loss_text}; the lowest point found has {lowest_text}"
    text = f"{_describe_stop_reason(evidence)}, {losses_text}. {objective.no_minimum_message}"
    return Diagnosis(Status.STEP_LIMIT, text)


def _diagnose_stall(evidence: MinimumEvidence, location_text: str) -> Diagnosis:
    lowest, comparison_text = evidence.lowest_point, ""
    if lowest and lowest.loss < evidence.final_loss:
        is_minimum = evidence.is_known_minimum(lowest) or lowest is evidence.initial_basin_minimum
        point_label = "best minimum" if is_minimum else "lowest point"
        comparison_text = f"; the {point_label} found has {format_number(lowest.loss)}"
    return Diagnosis(Status.STALLED, f"{location_text}, at a loss of {evidence.loss_text}{comparison_text}.")


def diagnose_plateau(evidence: MinimumEvidence) -> Diagnosis:
    """Diagnose a run that ends on a plateau."""
    return _diagnose_stall(evidence, "It <is|will be> on a plateau, with almost no gradient")


def diagnose_missed_minimum(evidence: MinimumEvidence) -> Diagnosis:
    """Diagnose a run that ends above a known minimum, outside any basin."""
    return _diagnose_stall(evidence, "It <is|will be> in a region with no local minimum")


def diagnose_newton_ascent(evidence: MinimumEvidence) -> Diagnosis:
    """Diagnose a run of Newton's method that approaches a maximum or a saddle point."""
    location_text = f"It <is|will be> approaching a {evidence.newton_stationary_kind}"
    return _diagnose_stall(evidence, location_text).with_cause(evidence.newton_cause)


def diagnose_singular_hessian(evidence: MinimumEvidence) -> Diagnosis:
    """Diagnose a run of Newton's method that has stopped at a singular Hessian."""
    return _diagnose_stall(evidence, "It <has stopped|will stop>").with_cause(evidence.newton_cause)


def _diagnose_basin_change(evidence: MinimumEvidence) -> Diagnosis:
    assert evidence.initial_basin_minimum is not None
    final_text = format_number(evidence.require_criterion().minimum.loss)
    initial_text = format_number(evidence.initial_basin_minimum.loss)
    basins_text = f"whose minimum is {final_text}; that of its initial basin is {initial_text}"
    text = f"It <jumped|will jump> into a worse basin, {basins_text}."
    return Diagnosis(Status.STALLED, text, Cause.WORSE_BASIN)


def diagnose_stationary_stall(evidence: MinimumEvidence) -> Diagnosis:
    """Diagnose a run that is stationary anywhere but at a best minimum."""
    kind = evidence.stationary_kind
    if kind == StationaryKind.PLATEAU:
        return diagnose_plateau(evidence)
    if kind != StationaryKind.MINIMUM:
        has_ascended = evidence.final_loss > evidence.initial_loss and kind == StationaryKind.MAXIMUM
        action_text = "<has climbed|will climb> to" if has_ascended else "<has stopped|will stop> at"
        diagnosis = _diagnose_stall(evidence, f"It {action_text} a {kind}, with zero gradient")
        return diagnosis.with_cause(evidence.newton_cause)
    if evidence.has_entered_worse_basin:
        return _diagnose_basin_change(evidence)
    return _diagnose_stall(evidence, "It <has stopped|will stop> in a local minimum")


def diagnose_nonstationary_run(evidence: MinimumEvidence) -> Diagnosis:
    """Diagnose a run that has a stationary point downhill, but is not stationary there."""
    diagnosis = _diagnose_final_steps(evidence).with_cause(evidence.newton_cause)
    if not evidence.is_best_minimum:
        return diagnosis
    return replace(diagnosis, convergence_step=_find_loose_convergence_step(evidence))


def _diagnose_final_steps(evidence: MinimumEvidence) -> Diagnosis:
    criterion, tail, is_noisy = evidence.require_criterion(), evidence.tail, evidence.run.batches.is_noisy
    if evidence.has_entered_worse_basin:
        return _diagnose_basin_change(evidence)
    if is_noisy and (evidence.is_within_tolerance or tail.is_orbiting()):
        return _diagnose_oscillation(evidence)
    if evidence.is_best_minimum and evidence.is_nearly_converged:
        return _diagnose_step_limit(evidence)
    is_oscillating = tail.is_orbiting() or (not is_noisy and tail.has_visible_oscillation())
    if is_oscillating and (evidence.run.stop_reason == "cycling" or not tail.is_approaching):
        return _diagnose_oscillation(evidence)
    if not tail.is_loss_flat() or evidence.is_noise_limited:
        return _diagnose_step_limit(evidence)
    if evidence.stationary_kind == StationaryKind.PLATEAU or evidence.is_on_plateau(criterion.minimum.point):
        return diagnose_plateau(evidence)
    distance = criterion.compute_distances(evidence.final_point)
    if not evidence.is_best_minimum and distance < NEAR_DISTANCE_FRACTION * criterion.initial_distance:
        return _diagnose_stall(evidence, f"It <is|will be> approaching {_describe_target(evidence)}")
    return _diagnose_slow_convergence(evidence)


def _diagnose_oscillation(evidence: MinimumEvidence) -> Diagnosis:
    if not evidence.is_best_minimum:
        return _diagnose_stall(
            evidence, f"It <oscillates|will oscillate> around {_describe_target(evidence)}"
        )
    run, criterion, rms_distance = evidence.run, evidence.require_criterion(), evidence.tail.rms_distance
    location_text = f", typically {_describe_distance(evidence, rms_distance)}"
    if evidence.is_within_tolerance:
        location_text = ": it <ends|will end> close by, but <strays|stray> too far to count as converged"
    distance_scale = max(criterion.initial_distance, compute_norm(evidence.objective.parameter_scale))
    if run.batches.is_noisy and rms_distance < distance_scale / 2:
        action_text = "It <nears|will near> the minimum, then"
        if rms_distance >= criterion.initial_distance / 2:
            action_text = "It <began|begins> close to the minimum, and"
        text = f"{action_text} gradient noise <keeps|will keep> it moving{location_text}."
        return Diagnosis(Status.NOISE_FLOOR, text, reached_minimum=criterion.minimum)
    is_caused_by_lr = evidence.is_lr_responsible and run.config.schedule.name == "constant"
    subject = f"At a learning rate of {format_number(run.config.lr)} it" if is_caused_by_lr else "It"
    behavior_text = f"without converging{location_text}."
    if evidence.forecast and evidence.forecast.remaining_steps:
        behavior_text = (
            f"across the minimum and hardly <approaches|approach> it.{_describe_forecast(evidence)}"
        )
    text = f"{subject} <oscillates|will oscillate> {behavior_text}"
    cause = causes.detect_inflated_curvature(run) or causes.detect_l1_oscillation(run, criterion)
    return Diagnosis(Status.OSCILLATING, text, reached_minimum=criterion.minimum).with_cause(cause)


def _diagnose_step_limit(evidence: MinimumEvidence) -> Diagnosis:
    is_passing = evidence.is_within_tolerance
    location_text = "just as it passes the minimum" if is_passing else _describe_distance(evidence)
    text = f"{_describe_stop_reason(evidence)}, {location_text}.{_describe_forecast(evidence)}"
    if evidence.is_noise_limited:
        return Diagnosis(Status.STEP_LIMIT, text, Cause.GRADIENT_NOISE)
    remaining_steps = evidence.forecast and evidence.forecast.remaining_steps
    diagnosis = Diagnosis(Status.STEP_LIMIT, text, remaining_steps=remaining_steps)
    if evidence.is_nearly_converged:
        return diagnosis
    return diagnosis.with_cause(causes.find_slowdown_cause(evidence.run, evidence.require_criterion()))


def _diagnose_slow_convergence(evidence: MinimumEvidence) -> Diagnosis:
    run, distance_text = evidence.run, _describe_distance(evidence)
    cause = causes.find_slowdown_cause(run, evidence.require_criterion())
    is_biased = run.config.step_override or (cause and cause.cause == Cause.WEIGHT_DECAY)
    if run.stop_reason == "stationary" and is_biased:
        return Diagnosis(Status.STALLED, f"It <has stopped|will stop> {distance_text}.").with_cause(cause)
    text = f"The loss <looks|will look> flat, but it <is still|will still be> {distance_text}"
    if run.config.schedule.name != "constant":
        lr_text = format_number(next(run.replay_steps(run.steps, 1)).lrs[0], 2)
        text += f", and the schedule <lowered|will lower> the learning rate to {lr_text}"
    return Diagnosis(Status.SLOW_CONVERGENCE, f"{text}.{_describe_forecast(evidence)}").with_cause(cause)


def _describe_target(evidence: MinimumEvidence) -> str:
    if evidence.stationary_kind != StationaryKind.MINIMUM:
        return f"a {evidence.stationary_kind}"
    return "the minimum" if evidence.is_best_minimum else "a local minimum"


def _describe_stop_reason(evidence: MinimumEvidence) -> str:
    if evidence.config.external_path:
        return f"The path <ended|will end> after {evidence.steps_text}"
    if evidence.run.stop_reason == "tolerance":
        return f"The tolerance <stopped|will stop> it after {evidence.steps_text}"
    if evidence.run.stop_reason in ("stationary", "cycling"):
        return f"It <was|will be> ended after {evidence.steps_text} for lack of progress"
    return f"It <ran|will run> out of epochs after {evidence.steps_text}"


def _describe_distance(evidence: MinimumEvidence, distance: float | None = None) -> str:
    """Describe `distance`, by default the final one, or the loss if `distance` is within tolerance."""
    criterion = evidence.require_criterion()
    distance = float(criterion.compute_distances(evidence.final_point)) if distance is None else distance
    if distance <= criterion.radius:
        minimum_text = format_number(criterion.minimum.loss)
        return f"short of the best fit, with a loss of {evidence.loss_text} against {minimum_text}"
    if distance > MAX_PERCENT_DISTANCE_RATIO * criterion.initial_distance:
        return f"at a distance of {format_number(distance, 2)} from {_describe_target(evidence)}"
    percent_text = format_percent(distance / criterion.initial_distance)
    return f"at {percent_text} of its starting distance from {_describe_target(evidence)}"


def _describe_forecast(evidence: MinimumEvidence) -> str:
    """Return a space and a sentence on the effect of more steps, or an empty string if it is unknown."""
    forecast = evidence.forecast
    if forecast and forecast.overflows:
        return " More steps would make it diverge."
    if forecast is None or not evidence.is_best_minimum:
        return ""
    if forecast.remaining_steps:
        steps_text = format_count(round_significant(forecast.remaining_steps, 2), "more step")
        tolerance_text = format_percent(get_tolerance(evidence.run.batches))
        return f" It <needs|would need> about {steps_text} to get within {tolerance_text}."
    if evidence.is_noise_limited:
        return " More steps would leave it at the noise floor."
    if forecast.lookahead_steps < evidence.step_horizon:
        return ""
    steps_text = format_count(round_down(forecast.lookahead_steps, 1), "step")
    return f" Another {steps_text} would not make it converge."
