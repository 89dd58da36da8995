"""Causes of failure, other than the learning rate alone, on an objective with known minima.

Each detector returns a `DetectedCause` with the run's numbers, or None.
"""

import numpy as np

from gdviz.analysis.diagnostics.convergence import ConvergenceCriterion
from gdviz.analysis.diagnostics.diagnosis import Cause, DetectedCause
from gdviz.analysis.diagnostics.tail_statistics import TAIL_BLOCK_SIZE
from gdviz.jit.vectors import PIVOT_TOLERANCE
from gdviz.models.common.capabilities import Penalized, Supervised
from gdviz.training.stability import (
    ILL_CONDITIONED_THRESHOLD,
    compute_condition_number,
    compute_lr_limit_at,
    compute_max_curvature,
)
from gdviz.training.trainer import Trainer
from gdviz.utils.formatting import format_count, format_number

LARGE_TARGET_THRESHOLD = 100  # learning rates of Adam-like optimizers assume targets of order 1


def is_ill_conditioned(run: Trainer) -> bool:
    """Return whether the condition number of `run.objective` exceeds `ILL_CONDITIONED_THRESHOLD`.

    Parameters
    ----------
    run : Trainer
        The run to check. An unknown condition number counts as 1.
    """
    return (compute_condition_number(run.objective) or 1) > ILL_CONDITIONED_THRESHOLD


def detect_inflated_curvature(run: Trainer) -> DetectedCause | None:
    """Detect a summed loss or an L2 penalty that destabilizes an otherwise stable learning rate."""
    objective, batches = run.objective, run.batches
    if not (isinstance(objective, Penalized) and (objective.is_summed or objective.l2)):
        return None

    def is_stable(curvature: float) -> bool:
        return run.config.lr < (compute_lr_limit_at(run.config, curvature) or 0)

    initial_point = run.get_points(0)
    hessian = batches.gradient_fraction * objective.subsampled.compute_hessian(initial_point)
    max_curvature = compute_max_curvature(hessian)
    if is_stable(max_curvature):
        return None
    if objective.l2:
        penalty_hessian = batches.gradient_fraction * objective.compute_penalty_hessian(initial_point)
        if is_stable(unpenalized_curvature := compute_max_curvature(hessian - penalty_hessian)):
            ratio_text = format_number(max_curvature / unpenalized_curvature, 2)
            text = (
                f"The L2 penalty of {format_number(objective.l2)} multiplies the curvature by {ratio_text}."
            )
            return DetectedCause(Cause.STRONG_PENALTY, text)
    if objective.is_summed and is_stable(max_curvature / batches.size):
        rows_text = format_count(batches.size, "row")
        text = f"The loss is a sum over {rows_text}, with {batches.size:,} times the curvature of their mean."
        return DetectedCause(Cause.SUMMED_LOSS, text)
    return None


def detect_l1_oscillation(run: Trainer, criterion: ConvergenceCriterion) -> DetectedCause | None:
    """Detect weights that are zero at the L1 minimum but change sign in the last steps."""
    objective = run.objective
    if not (isinstance(objective, Penalized) and objective.l1):
        return None
    zero_mask = objective.transform.to_data(criterion.minimum.point) == 0
    tail_params = run.params_at(slice(max(run.steps - TAIL_BLOCK_SIZE, 0), None))[:, zero_mask]
    if not np.any(tail_params[1:] * tail_params[:-1] < 0):
        return None
    return DetectedCause(
        Cause.L1_NONSMOOTH, "Its steps keep crossing zero, where the L1 penalty is not smooth."
    )


def find_slowdown_cause(run: Trainer, criterion: ConvergenceCriterion) -> DetectedCause | None:
    """Return the first cause that applies: weight decay, large target, clipping or ill-conditioning."""
    return (
        _detect_weight_decay(run, criterion)
        or _detect_large_target(run, criterion)
        or _detect_clipping(run, criterion)
        or _detect_ill_conditioning(run, criterion)
    )


def _detect_weight_decay(run: Trainer, criterion: ConvergenceCriterion) -> DetectedCause | None:
    """Detect a weight decay term that is as large as a step, or under which the run is stationary."""
    setting_pairs = zip(run.config.optimizer.settings, run.config.settings, strict=True)
    decay = next((value for setting, value in setting_pairs if setting.name == "weight_decay"), 0)
    if not decay or (run.stop_reason != "stationary" and decay * np.abs(criterion.minimum.point).max() < 1):
        return None
    text = "The weight decay shrinks the parameters towards zero, and away from the minimum."
    return DetectedCause(Cause.WEIGHT_DECAY, text)


def _detect_large_target(run: Trainer, criterion: ConvergenceCriterion) -> DetectedCause | None:
    """Detect a minimum that is too far to reach only because y is not of order 1."""
    objective, optimizer = run.objective, run.config.optimizer
    is_regression = isinstance(objective, Supervised) and not objective.class_count
    if not (is_regression and optimizer.is_per_coordinate) or optimizer.is_proportional:
        return None
    max_target, distance = float(np.abs(objective.rows[:, -1]).max()), criterion.initial_distance
    max_displacement = run.config.lr * run.steps
    if not (max_target > LARGE_TARGET_THRESHOLD and distance / max_target < max_displacement < distance):
        return None
    return DetectedCause(
        Cause.LARGE_TARGET,
        f"{optimizer.label} moves by about the learning rate at each step, but y is large, "
        f"which puts the minimum {format_number(distance, 2)} away.",
    )


def _detect_clipping(run: Trainer, criterion: ConvergenceCriterion) -> DetectedCause | None:
    """Detect gradient clipping that keeps the total displacement below the distance to the minimum."""
    config = run.config
    if not (config.clip and config.optimizer.is_proportional):
        return None
    if config.lr * config.clip * run.steps > criterion.initial_distance:
        return None
    text = f"Clipping limits every gradient to a norm of {format_number(config.clip)}."
    return DetectedCause(Cause.GRADIENT_CLIPPING, text)


def _detect_ill_conditioning(run: Trainer, criterion: ConvergenceCriterion) -> DetectedCause | None:
    """Detect a high condition number, and whether the L2 penalty is its cause."""
    objective, condition_number = run.objective, compute_condition_number(run.objective) or 1
    if condition_number <= ILL_CONDITIONED_THRESHOLD:
        return None
    condition_text = f"ill-conditioned (condition number {format_number(condition_number, 2)})"
    if isinstance(objective, Penalized) and objective.l2:
        hessian = objective.subsampled.compute_hessian(criterion.minimum.point)
        penalty_hessian = objective.compute_penalty_hessian(criterion.minimum.point)
        excess_ratio = condition_number / ILL_CONDITIONED_THRESHOLD
        if compute_max_curvature(hessian) > excess_ratio * compute_max_curvature(hessian - penalty_hessian):
            text = f"The L2 penalty of {format_number(objective.l2)} makes the loss {condition_text}."
            return DetectedCause(Cause.STRONG_PENALTY, text)
    return DetectedCause(Cause.ILL_CONDITIONED, f"The loss is {condition_text}.")


def detect_newton_failure(run: Trainer) -> DetectedCause | None:
    """Detect that Newton's method ends at a singular or indefinite Hessian.

    The Hessian is scaled to a unit diagonal, as in the Newton step.
    """
    if not run.config.optimizer.needs_hessian:
        return None
    hessian = run.objective.subsampled.compute_hessian(run.get_points(-1))
    scales = np.sqrt(np.abs(np.diag(hessian)))
    scales[scales == 0] = 1
    curvatures = np.linalg.eigvalsh(np.nan_to_num(hessian / scales / scales[:, None]))
    if np.sum(np.abs(curvatures) <= PIVOT_TOLERANCE * len(curvatures)) > len(run.objective.flat_directions):
        text = "The Hessian is singular there, so Newton's method has no step along its flat directions."
        return DetectedCause(Cause.SINGULAR_HESSIAN, text)
    if curvatures[0] < 0 and not run.objective.is_convex:
        text = "Newton's method seeks the nearest stationary point, uphill as well as down."
        return DetectedCause(Cause.INDEFINITE_HESSIAN, text)
    return None
