"""The input of a fix rule, and the conditions that rules test on it."""

from typing import NamedTuple

from gdviz.analysis.diagnostics.causes import is_ill_conditioned
from gdviz.analysis.diagnostics.diagnosis import Cause, Diagnosis, Status
from gdviz.analysis.tuning.validation import ValidationCurve
from gdviz.experiment.experiment import Options
from gdviz.models.common.capabilities import LinearTerms, Penalized, Supervised
from gdviz.models.mlp.capabilities import Layered
from gdviz.training.l1_term import has_smooth_gradient
from gdviz.training.trainer import Trainer
from gdviz.utils.option_types import AUTO


class FixContext(NamedTuple):
    """A run that needs a fix."""

    run: Trainer
    diagnosis: Diagnosis
    explicit_options: Options  # the options that the user set
    validation_curve: ValidationCurve | None = None  # set only to request fixes for overfitting


def is_noisy(context: FixContext) -> bool:
    """Return whether the gradient is stochastic."""
    return context.run.batches.is_noisy


def is_deterministic(context: FixContext) -> bool:
    """Return whether every step uses the exact full-batch gradient."""
    return not is_noisy(context)


def is_unshuffled(context: FixContext) -> bool:
    """Return whether a stochastic run reads its rows in file order."""
    return is_noisy(context) and context.run.config.order == "file"


def is_convex(context: FixContext) -> bool:
    """Return whether the loss is convex."""
    return context.run.objective.is_convex


def is_smooth_convex(context: FixContext) -> bool:
    """Return whether the loss is smooth and convex, so that L-BFGS converges given enough steps."""
    return is_convex(context) and context.run.objective.is_smooth


def is_separable(context: FixContext) -> bool:
    """Return whether the classes are linearly separable, so that only a penalty gives a minimum."""
    objective = context.run.objective
    return isinstance(objective, LinearTerms) and objective.is_separable


def is_lasso(context: FixContext) -> bool:
    """Return whether the loss is convex and has an L1 penalty."""
    objective = context.run.objective
    return isinstance(objective, Penalized) and objective.is_convex and objective.l1 > 0


def is_unpenalized(context: FixContext) -> bool:
    """Return whether the loss has neither an L1 nor an L2 penalty."""
    objective = context.run.objective
    return not (isinstance(objective, Penalized) and (objective.l1 or objective.l2))


def is_unscaled(context: FixContext) -> bool:
    """Return whether the objective has data that is neither standardized nor whitened."""
    objective = context.run.objective
    return isinstance(objective, Supervised) and objective.scale not in ("standard", "whiten")


def has_high_condition_number(context: FixContext) -> bool:
    """Return whether the loss is ill-conditioned."""
    return is_ill_conditioned(context.run)


def has_tolerance(context: FixContext) -> bool:
    """Return whether the `tolerance` option is nonzero."""
    return bool(context.run.config.tolerance)


def has_stopped_at_tolerance(context: FixContext) -> bool:
    """Return whether the `tolerance` option ended the run."""
    return context.run.stop_reason == "tolerance"


def has_sigmoid_or_linear_units(context: FixContext) -> bool:
    """Return whether the activation is one that tanh improves on when gradients vanish."""
    objective = context.run.objective
    return isinstance(objective, Layered) and objective.activation.name in ("sigmoid", "linear")


def needs_rescaling(context: FixContext) -> bool:
    """Return whether unscaled data explains the failure."""
    is_target_large = context.diagnosis.cause == Cause.LARGE_TARGET
    return is_unscaled(context) and (is_target_large or is_ill_conditioned(context.run))


def needs_more_steps(context: FixContext) -> bool:
    """Return whether neither gradient noise nor unscaled data explains reaching the step limit."""
    return context.diagnosis.cause != Cause.GRADIENT_NOISE and not needs_rescaling(context)


def needs_lr_decay(context: FixContext) -> bool:
    """Return whether the steps do not shrink near the minimum at a constant learning rate."""
    run = context.run
    oscillates_at_any_lr = (
        context.diagnosis.status == Status.OSCILLATING and not run.config.optimizer.is_proportional
    )
    return is_noisy(context) or not has_smooth_gradient(run.objective, run.config) or oscillates_at_any_lr


def needs_second_order_method(context: FixContext) -> bool:
    """Return whether the loss is smooth and first-order steps make slow progress on it."""
    run, diagnosis = context.run, context.diagnosis
    is_slow = diagnosis.status == Status.SLOW_CONVERGENCE or diagnosis.cause == Cause.NO_MINIMUM
    return run.objective.is_smooth and (is_slow or is_ill_conditioned(run))


def is_slow_at_any_lr(context: FixContext) -> bool:
    """Return whether the run has used the automatic learning rate and reached the automatic step limit."""
    run = context.run
    is_automatic = context.explicit_options.get("lr", AUTO) == AUTO and run.config.until_converged
    return is_automatic and run.stop_reason == "steps" and has_smooth_gradient(run.objective, run.config)


def is_slow_and_ill_conditioned(context: FixContext) -> bool:
    """Return whether an ill-conditioned loss makes the run slow at any learning rate."""
    return is_slow_at_any_lr(context) and is_ill_conditioned(context.run)


def is_slow_and_smooth(context: FixContext) -> bool:
    """Return whether the run is slow at any learning rate on a smooth loss."""
    return is_slow_at_any_lr(context) and context.run.objective.is_smooth


def can_escape_with_momentum(context: FixContext) -> bool:
    """Return whether vanilla gradient descent has stalled in its initial basin."""
    return context.diagnosis.cause != Cause.WORSE_BASIN and context.run.config.optimizer.name == "plain"


def can_escape_with_noise(context: FixContext) -> bool:
    """Return whether a deterministic run has stalled in its initial basin."""
    return context.diagnosis.cause != Cause.WORSE_BASIN and is_deterministic(context)


def can_switch_to_adam(context: FixContext) -> bool:
    """Return whether the optimizer is not Adam already."""
    return context.run.config.optimizer.name != "adam"
