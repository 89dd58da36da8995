"""Resolution of `auto` for the learning rate and the step count."""

from dataclasses import replace

import numpy as np

from gdviz.analysis.tuning.lr_search import search_lr
from gdviz.analysis.tuning.lr_stability import limit_to_stable_lr
from gdviz.analysis.tuning.lr_trials import Trial, compute_unit_lr_distance, get_max_trial_steps, round_lr
from gdviz.analysis.tuning.mlp_defaults import tune_by_loss
from gdviz.objectives.base import BaseObjective
from gdviz.objectives.capabilities import KnownMinima
from gdviz.training.batches import Batches
from gdviz.training.config import TrainingConfig
from gdviz.training.stability import (
    ILL_CONDITIONED_THRESHOLD,
    compute_condition_number,
    compute_lr_limit,
    compute_lr_limit_at,
)
from gdviz.utils.arrays import compute_norms
from gdviz.utils.budgets import RUN_BUDGET
from gdviz.utils.formatting import round_significant

MAX_CONVERGENCE_STEPS = 2_000_000  # step limit of an `until_converged` run
NO_MINIMUM_STEPS = 500  # step limit if the objective has no minimum
# A run that cannot become stationary gets a fixed step count, which grows with the condition number and with
# noise.
STEPS_PER_CONDITION = 100
DEFAULT_CONDITION_NUMBER = 10  # used if the condition number is unknown
MIN_STEPS, MIN_NOISY_STEPS, MAX_STEPS = 500, 2000, 100_000
STEP_GROWTH_FACTOR = 5  # multiplies the step count if no learning rate reaches the tolerance
REQUIRED_ERROR_RATIO = 0.9  # a longer run must reduce the relative error to below this fraction

# Fraction of the distance covered per step along the least curvature; gives about 30 steps.
TARGET_DECAY_PER_STEP = 0.2
# (condition number, fraction of the stability limit). Oscillation begins at 0.5 and pays off only on
# ill-conditioned problems.
LR_LIMIT_FRACTIONS = ((ILL_CONDITIONED_THRESHOLD, 0.9), (20, 0.35), (0, 0.15))
# Fraction of the stability limit for the initial estimate, if the curvature is not constant.
INITIAL_LR_LIMIT_FRACTION = 0.4
TARGET_STEP_COUNT = 10  # steps in which the initial estimate would cover the distance to the minimum


def with_auto_steps(objective: BaseObjective, config: TrainingConfig) -> TrainingConfig:
    """Return `config` with an automatic step count.

    Parameters
    ----------
    objective : BaseObjective
        The objective to minimize.
    config : TrainingConfig
        Gets a fixed count if it is noisy or its schedule needs one, else `until_converged`. An objective
        without `KnownMinima` is tuned by `tune_by_loss`.
    """
    if not isinstance(objective, KnownMinima):
        return tune_by_loss(objective, config, tune_steps=True)
    batches = Batches(objective, config)
    max_steps = int(np.clip(RUN_BUDGET // batches.cost, MIN_NOISY_STEPS, MAX_CONVERGENCE_STEPS))
    if not (batches.is_noisy or config.schedule.needs_total_steps):
        # A sample of the rows can be separable where the table is not.
        has_minimum = objective.subsampled.minima or (objective.is_convex and objective.minima)
        steps = max_steps if has_minimum else NO_MINIMUM_STEPS
        return replace(config, steps=steps, until_converged=True)
    target_steps = STEPS_PER_CONDITION * (compute_condition_number(objective) or DEFAULT_CONDITION_NUMBER)
    steps = np.clip(
        target_steps, MIN_NOISY_STEPS if batches.is_noisy else MIN_STEPS, min(MAX_STEPS, max_steps)
    )
    epochs = int(round_significant(max(int(steps) / batches.steps_per_epoch, 1), 1))
    return replace(config, steps=epochs * batches.steps_per_epoch)


def with_auto_lr(objective: BaseObjective, config: TrainingConfig) -> TrainingConfig:
    """Return `config` with an automatic learning rate.

    Parameters
    ----------
    objective : BaseObjective
        The objective to minimize.
    config : TrainingConfig
        Provides the optimizer, start and step count to tune for.
    """
    if not isinstance(objective, KnownMinima):
        return tune_by_loss(objective, config, tune_steps=False)
    return limit_to_stable_lr(objective, replace(config, lr=_find_best_lr(objective, config).lr))


def with_auto_lr_and_steps(objective: BaseObjective, config: TrainingConfig) -> TrainingConfig:
    """Return `config` with an automatic learning rate and step count.

    A fixed step count is increased if no learning rate reaches the tolerance within the default one.

    Parameters
    ----------
    objective : BaseObjective
        The objective to minimize.
    config : TrainingConfig
        Provides the optimizer and start to tune for.
    """
    if not isinstance(objective, KnownMinima):
        return tune_by_loss(objective, config, tune_steps=True)
    config = extended_config = with_auto_steps(objective, config)
    best_trial = _find_best_lr(objective, config)
    while (
        best_trial.relative_error > 1
        and not config.until_converged
        and STEP_GROWTH_FACTOR * extended_config.steps <= get_max_trial_steps(objective.subsampled, config)
    ):
        extended_config = replace(extended_config, steps=STEP_GROWTH_FACTOR * extended_config.steps)
        trial = _find_best_lr(objective, extended_config)
        if trial.relative_error < REQUIRED_ERROR_RATIO * best_trial.relative_error:
            config, best_trial = extended_config, trial
    return limit_to_stable_lr(objective, replace(config, lr=best_trial.lr))


def _find_best_lr(objective: BaseObjective, config: TrainingConfig) -> Trial:
    """Return the best learning rate as a `Trial`: analytic on a quadratic, else found by trial runs."""
    # A run with a bug is compared with the correct run at the same learning rate.
    config = replace(config, bug=None)
    unclipped_config = replace(config, clip=None)
    with np.errstate(all="ignore"):
        gradient_fraction = _get_gradient_fraction(objective, config)
        initial_lr = _estimate_initial_lr(objective.subsampled, unclipped_config) / gradient_fraction
        is_time_invariant = not Batches(objective, config).is_noisy and config.schedule.name == "constant"
        if is_time_invariant and objective.is_smooth and compute_lr_limit(objective, unclipped_config):
            return Trial(round_lr(initial_lr), relative_error=0.0)
        return search_lr(initial_lr, objective, config)


def _get_gradient_fraction(objective: BaseObjective, config: TrainingConfig) -> float:
    """Return the fraction of a summed loss's gradient in one batch, which divides the learning rate."""
    return Batches(objective, config).gradient_fraction if config.optimizer.is_proportional else 1.0


def _estimate_initial_lr(objective: BaseObjective, config: TrainingConfig) -> float:
    if not config.optimizer.is_proportional:
        return _estimate_lr_from_distance(objective, config)
    if objective.suggested_lr:  # the same with and without momentum, to show its effect
        return objective.suggested_lr
    if objective.curvature_range is None:
        points = [
            objective.transform.from_data(config.start),
            *(minimum.point for minimum in objective.minima[:1]),
        ]
        # A linear model's Hessian omits the nonsmooth points.
        has_hessian = objective.is_smooth or objective.is_convex
        curvature = (
            np.abs([objective.compute_curvatures(point) for point in points]).max() if has_hessian else 0
        )
        return min(
            2 * _estimate_lr_from_distance(objective, config),
            INITIAL_LR_LIMIT_FRACTION * (compute_lr_limit_at(config, curvature) or np.inf),
        )
    min_curvature, max_curvature = objective.curvature_range
    limit_fraction = next(
        fraction
        for min_condition, fraction in LR_LIMIT_FRACTIONS
        if max_curvature > min_condition * min_curvature
    )
    # Steady-state gain of momentum on a constant gradient; the learning rate is divided by it.
    gain = max(compute_unit_lr_distance(config, 1.0, steps=100) / 100, 1.0)
    return float(
        min(
            TARGET_DECAY_PER_STEP / min_curvature / gain,
            limit_fraction * (compute_lr_limit(objective, config) or 2 / max_curvature),
        )
    )


def _estimate_lr_from_distance(objective: BaseObjective, config: TrainingConfig) -> float:
    start = objective.transform.from_data(config.start)
    minimum = objective.find_nearest_minimum(start)
    distance_to_minimum = compute_norms(minimum.point - start) if minimum else 0
    distance = distance_to_minimum or compute_norms(objective.parameter_scale)
    gradient_norm = float(compute_norms(objective.compute_gradient(start)))
    if not 0 < gradient_norm < np.inf:
        gradient_norm = float(compute_norms(objective.compute_gradient(start + objective.parameter_scale)))
    lr = distance / compute_unit_lr_distance(config, gradient_norm, TARGET_STEP_COUNT)
    return float(lr) if 0 < lr < np.inf else 1 / TARGET_STEP_COUNT
