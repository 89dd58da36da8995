"""Diagnoses by the loss curve, for any objective. `diagnose.RULES` has the condition for each."""

from gdviz.analysis.diagnostics import mlp_causes
from gdviz.analysis.diagnostics.diagnosis import Cause, DetectedCause, Diagnosis, Status
from gdviz.analysis.diagnostics.loss_curve import MIN_EVALUATIONS, LossCurve
from gdviz.analysis.diagnostics.mlp_causes import SETUP_DETECTORS, describe_overshoot, find_cause
from gdviz.objectives.capabilities import Predictor
from gdviz.utils.formatting import format_number, format_percent

# These slow a run down without stopping it.
SLOW_CONVERGENCE_CAUSES = (
    Cause.UNSCALED_INPUTS,
    Cause.UNSCALED_TARGET,
    Cause.VANISHING_GRADIENTS,
    Cause.LOW_LR,
)
POOR_FIT_CAUSE = DetectedCause(
    Cause.PLATEAU, "It may be on a plateau or in a local minimum, or the model may not suit the data."
)
MIN_STALL_STEPS = 100  # steps before a poor fit counts as stalled
GOOD_FIT_THRESHOLD = 0.1  # fraction of the baseline loss; a flat loss below this is reported as a fit


def is_early_stopped(curve: LossCurve) -> bool:
    """Return whether early stopping ended the run, and no fault in its settings was found.

    Such a fault can raise the validation loss too, and is then the more useful diagnosis.
    """
    has_stopped_early = curve.config.is_early_stopped and curve.run.stop_reason == "steps"
    return has_stopped_early and not (curve.is_unstable or curve.underfit_cause)


def diagnose_early_stop(curve: LossCurve) -> Diagnosis:
    """Diagnose a run whose length was limited by cross-validation."""
    reason = "In cross-validation on the training rows, longer runs had a higher validation loss."
    text = f"Early stopping <ended|will end> it: {_describe_final_state(curve)}. {reason}"
    return Diagnosis(Status.EARLY_STOPPED, text).with_cause(find_cause(SETUP_DETECTORS, curve))


def diagnose_good_fit(curve: LossCurve) -> Diagnosis:
    """Diagnose a run whose loss is so low that no fit could be much better."""
    return Diagnosis(Status.CONVERGED, f"It <fits|will fit>: {_describe_final_state(curve)}.")


def diagnose_oscillation(curve: LossCurve) -> Diagnosis:
    """Diagnose a run whose loss oscillates, or has increased and stays high."""
    min_loss, low, high = curve.loss_extrema
    status, behavior_text = Status.OSCILLATING, f"<oscillates|will oscillate>, {_describe_loss_range(curve)}"
    if curve.is_negligible(high - low):
        status = Status.STALLED
        behavior_text = f"<has risen|will rise> from {format_number(min_loss, 3)} and stays high"
    text = f"{describe_overshoot(curve)}: late in the run the loss {behavior_text}."
    if scores_text := _describe_scores(curve):
        text += f" It <ends|will end> with {scores_text}."
    cause = find_cause((*SETUP_DETECTORS, mlp_causes.detect_dead_relus), curve)
    return Diagnosis(status, text, Cause.HIGH_LR).with_cause(cause)


def diagnose_step_limit(curve: LossCurve) -> Diagnosis:
    """Diagnose a run whose loss is still decreasing."""
    text = f"It <is|will be> still improving: {_describe_final_state(curve)}."
    if curve.run.steps >= MIN_EVALUATIONS:  # a shorter run has no meaningful last quarter
        decrease_text = format_number(curve.loss_decrease, 2)
        if curve.loss_above_zero:
            decrease_text = format_percent(
                curve.loss_decrease / (curve.loss_decrease + curve.loss_above_zero)
            )
        text += f" The last quarter of the run <lowered|will lower> the loss by about {decrease_text}."
    return Diagnosis(Status.STEP_LIMIT, text, Cause.TOO_FEW_STEPS).with_cause(curve.underfit_cause)


def is_too_short(curve: LossCurve) -> bool:
    """Return whether the fit is poor with no other cause than a run of under `MIN_STALL_STEPS` steps."""
    return curve.is_underfit and not curve.underfit_cause and curve.run.steps < MIN_STALL_STEPS


def diagnose_short_run(curve: LossCurve) -> Diagnosis:
    """Diagnose a run that is too short for its flat loss to mean a stall."""
    text = f"It <has|will have> hardly begun: {_describe_final_state(curve)}."
    return Diagnosis(Status.STEP_LIMIT, text, Cause.TOO_FEW_STEPS)


def diagnose_stall(curve: LossCurve) -> Diagnosis:
    """Diagnose a run with a flat loss and a poor fit."""
    cause = curve.stall_cause or find_cause((mlp_causes.detect_low_capacity,), curve) or POOR_FIT_CAUSE
    status = Status.SLOW_CONVERGENCE if cause.cause in SLOW_CONVERGENCE_CAUSES else Status.STALLED
    outcome_text = (
        "<has learnt|will learn> almost nothing" if curve.is_at_baseline else "<has stalled|will stall>"
    )
    return Diagnosis(status, f"It {outcome_text}: {_describe_final_state(curve)}.").with_cause(cause)


def diagnose_noise_floor(curve: LossCurve) -> Diagnosis:
    """Diagnose a run whose loss has no trend, but varies with the gradient noise."""
    noise_text = f"Gradient noise <keeps|will keep> the loss moving, {_describe_loss_range(curve)}"
    return Diagnosis(
        Status.NOISE_FLOOR, f"{noise_text}: {_describe_final_state(curve)}.", Cause.GRADIENT_NOISE
    )


def diagnose_slow_convergence(curve: LossCurve) -> Diagnosis:
    """Diagnose a run whose loss is flat despite a large gradient, because its steps are too small."""
    decrease_text = format_number(curve.achievable_decrease, 2)
    gradient_text = f"a line search along the gradient would lower it by {decrease_text}"
    text = f"The loss <looks|will look> flat, but {gradient_text}: {_describe_final_state(curve)}."
    return Diagnosis(Status.SLOW_CONVERGENCE, text, Cause.LOW_LR)


def diagnose_flat_loss(curve: LossCurve) -> Diagnosis:
    """Diagnose a run with a flat loss, a small gradient and no sign of underfitting."""
    is_good_fit = curve.relative_loss <= GOOD_FIT_THRESHOLD
    outcome_text = "<fits|will fit>" if is_good_fit else "<has levelled|will level> off"
    reason = (
        "Neither the trend of the loss nor the gradient promises much more, though a better fit may exist."
    )
    diagnosis = Diagnosis(Status.CONVERGED, f"It {outcome_text}: {_describe_final_state(curve)}. {reason}")
    return diagnosis.with_cause(find_cause((mlp_causes.detect_identical_units,), curve))


def _describe_loss_range(curve: LossCurve) -> str:
    _, low, high = curve.loss_extrema
    return f"mostly between {format_number(low, 3)} and {format_number(high, 3)}"


def _describe_final_state(curve: LossCurve) -> str:
    text = f"after {curve.steps_text} the loss <is|will be> {curve.loss_text}"
    return f"{text}, with {scores_text}" if (scores_text := _describe_scores(curve)) else text


def _describe_scores(curve: LossCurve) -> str:
    """Return the train and test scores as a noun phrase, or "" without a `Predictor` or if y is constant."""
    objective = curve.objective
    if not isinstance(objective, Predictor):
        return ""
    train_score = objective.compute_score(curve.final_point)
    if train_score is None:
        return ""
    metric, format_score = (
        ("accuracy", _format_accuracy) if objective.class_count else ("R²", _format_r_squared)
    )
    test_score = objective.compute_score(curve.final_point, test=True)
    test_text = "" if test_score is None else f" and a test {metric} of {format_score(test_score)}"
    return f"a training {metric} of {format_score(train_score)}{test_text}"


def _format_accuracy(fraction: float) -> str:
    # 100 % must mean every row.
    return f"{format_number(100 * fraction if fraction == 1 else min(100 * fraction, 99.9), 3)} %"


def _format_r_squared(score: float) -> str:
    return format_number(round(score, 3), 3)
