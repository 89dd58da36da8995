"""Causes of a network's poor fit. Each detector returns a `DetectedCause` with the run's numbers, or None."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gdviz.analysis.diagnostics.diagnosis import Cause, DetectedCause
from gdviz.analysis.diagnostics.evidence import Evidence
from gdviz.analysis.diagnostics.loss_curve import SMALL_DATA_ROWS, UNDERFIT_THRESHOLD, LossCurve
from gdviz.models.common.column_statistics import compute_mean_and_std
from gdviz.models.mlp.objective import NetworkObjective
from gdviz.models.mlp.options import LAYERS
from gdviz.utils.arrays import Floats, compute_norm
from gdviz.utils.formatting import format_number, format_percent

MAX_SCALE_RATIO = 10  # factor above or below the unit scale that the initialization assumes
DEAD_UNIT_THRESHOLD = 0.5  # fraction of a layer; most converging runs also have some dead ReLUs
VANISHING_THRESHOLD = 1e-3  # a layer's δ relative to the output's, below which it has almost stopped learning
MAX_INIT_SCALE_RATIO = 3  # factor above or below variance-scaled weights
MIN_DISPLACEMENT_RATIO = 0.2  # fraction of the norm of variance-scaled weights
SATURATION_CHECK_STEP = 100
SATURATION_THRESHOLD = 0.1  # fraction of a layer's initial activation derivative that is left at that step
EARLY_STEPS, LOSS_SPIKE_RATIO = 16, 3  # only overshooting increases the loss by this factor in so few steps

type Detector = Callable[[NetworkLossCurve], DetectedCause | None]


class NetworkLossCurve(LossCurve):
    """The facts of a `Layered` objective: its loss curve, and the causes found in its layers."""

    objective: NetworkObjective
    subsampled: NetworkObjective

    def _compute_errors(self, rows: Floats) -> Floats:
        return self.subsampled.compute_activations_and_deltas(self.final_point, rows)[1][-1]

    @cached_property
    def underfit_cause(self) -> DetectedCause | None:
        return find_cause(UNDERFIT_DETECTORS, self) if self.is_underfit else None

    @cached_property
    def stall_cause(self) -> DetectedCause | None:
        return (self.underfit_cause or detect_low_lr(self)) if self.is_underfit else None


def find_cause(detectors: tuple[Detector, ...], evidence: Evidence) -> DetectedCause | None:
    """Return the first result of `detectors`; None if there is none or `evidence` is not of a network."""
    if not isinstance(evidence, NetworkLossCurve):
        return None
    return next(filter(None, (detect_fn(evidence) for detect_fn in detectors)), None)


def describe_overshoot(evidence: Evidence) -> str:
    """Return a clause attributing an overshoot to the learning rate or to the step direction."""
    config = evidence.config
    if config.optimizer.is_per_coordinate and not config.step_override:
        return f"The learning rate {format_number(config.lr)} is too high"
    return "The step does not lead downhill"


def detect_identical_units(curve: NetworkLossCurve) -> DetectedCause | None:
    """Detect a hidden layer whose units all start and end with equal weights."""
    layout, endpoints = curve.objective.layout, np.array([curve.initial_point, curve.final_point])
    for layer, size in enumerate(layout.sizes[1:-1], 1):
        initial_weights, final_weights = weights = layout.get_weights(endpoints, layer)
        if size > 1 and (weights == weights[:, :1]).all():
            symptom = f"All {size} units of layer {layer} <are|will stay> identical"
            origin = f"because they <started|start> {'equal' if initial_weights.any() else 'at zero'}"
            reason = (
                "equal units get equal gradients"
                if final_weights.any()
                else "no gradient passes a weight of zero"
            )
            return DetectedCause(Cause.IDENTICAL_UNITS, f"{symptom}, {origin}: {reason}.")
    return None


def detect_unscaled_data(curve: NetworkLossCurve) -> DetectedCause | None:
    """Detect an input or a target that is far from zero mean and unit variance."""
    objective = curve.subsampled
    if objective.scale in ("standard", "whiten"):
        return None
    means, stds = compute_mean_and_std(objective.rows[:, : -1 if objective.class_count else None].T)
    magnitudes = np.hypot(means, stds)
    scale_ratios = np.where(stds > 0, np.maximum(magnitudes, np.maximum(magnitudes, 1) / stds), 0)
    column = int(scale_ratios.argmax())
    if scale_ratios[column] <= MAX_SCALE_RATIO:
        return None
    mean = means[column] if objective.scaling.name == "none" or abs(means[column]) > 1 else 0
    statistics_text = (
        f"a mean of {format_number(mean, 3)} and a standard deviation of {format_number(stds[column], 3)}, "
        "where a network expects 0 and 1"
    )
    if column == len(objective.input_names):
        return DetectedCause(Cause.UNSCALED_TARGET, f"The target needs scaling: it has {statistics_text}.")
    text = f"The inputs need scaling: input {column + 1} has {statistics_text}."
    return DetectedCause(Cause.UNSCALED_INPUTS, text)


def detect_strong_penalty(curve: NetworkLossCurve) -> DetectedCause | None:
    """Detect a penalty whose value on variance-scaled weights alone implies underfitting."""
    penalty = curve.objective.compute_penalty(curve.objective.sample_initial_point(0))
    if penalty <= UNDERFIT_THRESHOLD * curve.loss_scale:
        return None
    return DetectedCause(
        Cause.STRONG_PENALTY,
        f"The penalty is too strong: on weights of typical size it is {format_number(penalty, 3)}, "
        f"where a constant prediction's loss is {format_number(curve.loss_scale, 3)}.",
    )


def detect_dead_relus(curve: NetworkLossCurve) -> DetectedCause | None:
    """Detect a layer in which at least `DEAD_UNIT_THRESHOLD` of the ReLUs are dead."""
    objective, subsampled = curve.objective, curve.subsampled
    if objective.activation.name != "relu":
        return None
    final_fractions = _compute_dead_fractions(subsampled, curve.final_point)
    layer = int(final_fractions.argmax())
    if final_fractions[layer] < DEAD_UNIT_THRESHOLD:
        return None
    size = objective.layout.sizes[layer + 1]
    dead_count = round(final_fractions[layer] * size)
    initial_dead_count = round(_compute_dead_fractions(subsampled, curve.initial_point)[layer] * size)
    subject = f"{dead_count} of the {size} ReLUs" if size > 1 else "The ReLU"
    rows_text = "training row" if subsampled is objective else f"one of {len(subsampled.rows)} sampled rows"
    return DetectedCause(
        Cause.DEAD_RELUS,
        f"{subject} in layer {layer + 1} <{'are' if dead_count > 1 else 'is'}|will be> dead "
        f"({initial_dead_count} at the start): zero on every {rows_text}, and so without a gradient.",
    )


def _compute_dead_fractions(objective: NetworkObjective, point: Floats) -> Floats:
    return np.array([np.mean(~h.any(axis=0)) for h in _compute_hidden_activations(objective, point)])


def _compute_hidden_activations(objective: NetworkObjective, point: Floats) -> list[Floats]:
    return objective.compute_activations(point, objective.train[:, :-1])[1:-1]


def _compute_relative_norm(curve: NetworkLossCurve, vector: Floats) -> float:
    """Return the norm of `vector` divided by that of variance-scaled weights."""
    return compute_norm(vector) / compute_norm(curve.objective.sample_initial_point(curve.config.seed))


def detect_large_init(curve: NetworkLossCurve) -> DetectedCause | None:
    """Detect initial weights that are much larger than variance-scaled ones."""
    ratio = _compute_relative_norm(curve, curve.initial_point)
    if ratio < MAX_INIT_SCALE_RATIO:
        return None
    is_bounded = curve.objective.activation.output_range
    effect_text = "which saturates the units" if is_bounded else "so the activations explode"
    text = f"The initial weights are {format_number(ratio, 2)} times too large, {effect_text}."
    return DetectedCause(Cause.LARGE_INIT, text)


def detect_small_init(curve: NetworkLossCurve) -> DetectedCause | None:
    """Detect initial weights that are nonzero but much smaller than variance-scaled ones."""
    ratio = _compute_relative_norm(curve, curve.initial_point)
    if not 0 < ratio < 1 / MAX_INIT_SCALE_RATIO:
        return None
    text = f"The initial weights are {format_number(1 / ratio, 2)} times too small."
    return DetectedCause(Cause.SMALL_INIT, text)


def detect_loss_spike(curve: NetworkLossCurve) -> DetectedCause | None:
    """Detect a spike of the loss within the first `EARLY_STEPS` steps.

    With bounded activations, too high a learning rate saturates the units instead of diverging.
    """
    losses = curve.subsampled.compute_loss(curve.run.get_points(slice(EARLY_STEPS + 1)))
    if losses.max() < LOSS_SPIKE_RATIO * max(losses[0], curve.loss_scale):
        return None
    return DetectedCause(
        Cause.HIGH_LR,
        f"{describe_overshoot(curve)}: by step {losses.argmax()} it <raised|will raise> the loss "
        f"from {format_number(losses[0], 3)} to {format_number(losses.max(), 3)}.",
    )


def detect_vanishing_gradients(curve: NetworkLossCurve) -> DetectedCause | None:
    """Detect a layer whose gradients vanish at both the start and the end.

    Small final gradients alone are normal for a converging network.
    """
    initial_ratios = _compute_delta_ratios(curve.subsampled, curve.initial_point)
    final_ratios = _compute_delta_ratios(curve.subsampled, curve.final_point)
    is_vanishing = (initial_ratios < 10 * VANISHING_THRESHOLD) & (final_ratios < VANISHING_THRESHOLD)
    if not is_vanishing.any():
        return None
    layer = int(np.flatnonzero(is_vanishing)[-1])
    gradient_rms = curve.subsampled.compute_layer_gradient_rms(curve.final_point[None])[0, layer]
    return DetectedCause(
        Cause.VANISHING_GRADIENTS,
        f"Gradients vanish in layer {layer + 1}{' and before it' if layer else ''}: the error that "
        f"<reaches|will reach> it is {format_number(final_ratios[layer], 2)} of that at the output, "
        f"which leaves its weights a gradient of {format_number(gradient_rms, 2)}.",
    )


def _compute_delta_ratios(objective: NetworkObjective, point: Floats) -> Floats:
    """Return the root mean square of each layer's δ, relative to that of the output layer."""
    layer_deltas = objective.compute_activations_and_deltas(point, objective.rows)[1][1:]
    magnitudes = np.array([np.sqrt(np.mean(np.square(deltas))) for deltas in layer_deltas])
    return np.asarray(magnitudes / magnitudes[-1])


def detect_saturated_units(curve: NetworkLossCurve) -> DetectedCause | None:
    """Detect a layer that saturates by `SATURATION_CHECK_STEP` and stays saturated.

    Large steps can saturate a layer without a loss spike; normal training does so only late.
    """
    objective, step = curve.subsampled, min(curve.run.steps, SATURATION_CHECK_STEP)
    if not objective.activation.output_range:
        return None
    initial_derivatives, early_derivatives, final_derivatives = (
        _compute_mean_derivatives(objective, point) for point in curve.run.get_points([0, step, -1])
    )
    early_ratios = early_derivatives / initial_derivatives
    layer = int(early_ratios.argmin())
    max_derivative = max(early_derivatives[layer], final_derivatives[layer])
    if not max_derivative < SATURATION_THRESHOLD * initial_derivatives[layer]:
        return None
    return DetectedCause(
        Cause.HIGH_LR,
        f"{describe_overshoot(curve)}: by step {step} it <had saturated|will saturate> the units of "
        f"layer {layer + 1}, leaving {format_percent(early_ratios[layer])} of their initial derivative.",
    )


def _compute_mean_derivatives(objective: NetworkObjective, point: Floats) -> Floats:
    """Return the mean derivative of the activation in each hidden layer."""
    activations = _compute_hidden_activations(objective, point)
    return np.array([objective.activation.compute_derivatives(h).mean() for h in activations])


def detect_low_lr(curve: NetworkLossCurve) -> DetectedCause | None:
    """Detect weights whose displacement is small relative to variance-scaled ones."""
    displacement = _compute_relative_norm(curve, curve.final_point - curve.initial_point)
    if displacement > MIN_DISPLACEMENT_RATIO:
        return None
    return DetectedCause(
        Cause.LOW_LR,
        f"At a learning rate of {format_number(curve.config.lr)}, the weights <moved|will move> "
        f"by only {format_percent(displacement)} of their typical size.",
    )


def detect_low_capacity(curve: NetworkLossCurve) -> DetectedCause:
    """Return the fallback cause of a poor fit: linear activations, too few units or a plateau."""
    objective = curve.objective
    if objective.activation.name == "linear":
        shape = "a straight boundary" if objective.class_count else "a straight fit"
        shape = shape if objective.degree == 1 else f"a polynomial of degree {objective.degree}"
        text = f"Linear units add up to a linear model, which can only represent {shape}."
        return DetectedCause(Cause.LINEAR_ACTIVATION, text)
    is_wide = min(objective.layout.sizes[1:-1]) > max(LAYERS.default)
    if is_wide and objective.parameter_count > len(objective.rows):
        cause, hypothesis_text = Cause.PLATEAU, f"{objective.layout} network may be on a plateau"
    else:
        cause, hypothesis_text = (
            Cause.LOW_CAPACITY,
            f"{objective.layout} network may be too small, or on a plateau",
        )
    if curve.relative_loss * curve.predictable_fraction > UNDERFIT_THRESHOLD:
        percent_text = format_percent(curve.predictable_fraction)
        return DetectedCause(
            cause, f"{percent_text} of the error is pattern, not noise: this {hypothesis_text}."
        )
    if len(objective.rows) < SMALL_DATA_ROWS:
        return DetectedCause(cause, f"This {hypothesis_text}.")
    text = f"No pattern shows in the errors, so y may not depend on x; or this {hypothesis_text}."
    return DetectedCause(cause, text)


# In causal order: each of these can cause the later ones.
DIVERGENCE_DETECTORS: tuple[Detector, ...] = (detect_unscaled_data, detect_large_init)
SETUP_DETECTORS: tuple[Detector, ...] = (detect_identical_units, *DIVERGENCE_DETECTORS)
UNDERFIT_DETECTORS: tuple[Detector, ...] = (
    *SETUP_DETECTORS,
    detect_strong_penalty,
    detect_dead_relus,
    detect_loss_spike,
    detect_vanishing_gradients,
    detect_small_init,
    detect_saturated_units,
)
