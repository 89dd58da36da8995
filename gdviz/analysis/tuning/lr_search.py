"""Learning-rate search by trial runs: the walk over a grid, and its scoring by distance from a minimum.

`mlp_defaults` passes its own grid and scoring to the same walk.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gdviz.analysis.tuning.lr_trials import FULL_CONVERGENCE_FACTOR, Trial, TrialRunner, round_lr
from gdviz.models.common.capabilities import LinearTerms, Supervised
from gdviz.objectives.base import BaseObjective
from gdviz.training.batches import Batches
from gdviz.training.config import TrainingConfig
from gdviz.training.stability import compute_lr_limit_at
from gdviz.training.stopping import STATIONARITY_TOLERANCE
from gdviz.utils.budgets import TRIAL_BUDGET

LR_GRID_RATIO = 10 ** (1 / 3)  # ratio between consecutive learning rates
GRID_SIZE = 45  # grid points per direction, including the initial one
MAX_FAILED_TRIALS = 2  # consecutive grid points without improvement
MAX_LR_LIMIT_FRACTION = 0.9  # fraction of the stability limit at the minimum
# Above this many steps or row evaluations, finishing quickly matters more than small steps.
SLOW_RUN_STEPS, SLOW_RUN_COST = 5000, 3 * TRIAL_BUDGET // 10


class LrGrid(NamedTuple):
    """Learning rates that increase with their index; index 0 is the initial estimate."""

    get_lr: Callable[[int], float]
    max_index: int  # in either direction


class GridPoint[Result](NamedTuple):
    """A learning rate of a grid, with the result of its trial."""

    grid_index: int
    lr: float
    result: Result


class Comparison(NamedTuple):
    """The score of a grid point relative to the best one so far."""

    is_better: bool
    stride: int = 1  # grid points to advance by; 0 ends the walk
    is_conclusive: bool = True  # if false, a point that is not better does not count as a failed trial


def walk_lr_grid[Result](
    grid: LrGrid,
    run_trial: Callable[[float], Result],
    compare_points: Callable[[GridPoint[Result], GridPoint[Result]], Comparison],
    best_point: GridPoint[Result],
    *,
    start_index: int,
    direction: int,
    max_failed_trials: int,
) -> GridPoint[Result]:
    """Try the learning rates of `grid` in one direction while they improve, and return the best point.

    Parameters
    ----------
    grid : LrGrid
        The learning rates.
    run_trial : callable
        Returns the result of training at a learning rate.
    compare_points : callable
        Scores its first argument, the latest point, against its second, the best point so far.
    best_point : GridPoint
        Returned if no point is better.
    start_index : int
        The first grid index to try.
    direction : {1, -1}
        Toward higher or lower learning rates.
    max_failed_trials : int
        The walk ends after this many failed trials since the last improvement.
    """
    grid_index, failed_trial_count = start_index, 0
    while abs(grid_index) <= grid.max_index and failed_trial_count < max_failed_trials:
        lr = grid.get_lr(grid_index)
        point = GridPoint(grid_index, lr, run_trial(lr))
        comparison = compare_points(point, best_point)
        if comparison.is_better:
            best_point, failed_trial_count = point, 0
        elif comparison.is_conclusive:
            failed_trial_count += 1
        if not comparison.stride:
            break
        grid_index += direction * comparison.stride
    return best_point


def search_lr(initial_lr: float, objective: BaseObjective, config: TrainingConfig) -> Trial:
    """Return the trial of the best learning rate on a logarithmic grid.

    Parameters
    ----------
    initial_lr : float
        The center of the grid.
    objective : BaseObjective
        Must have `KnownMinima`.
    config : TrainingConfig
        Provides the optimizer, start and step count to tune for.
    """
    trial_runner = TrialRunner(objective, config)
    max_lr, min_curvature = _compute_max_lr(objective, config, trial_runner)
    initial_lr, step_cost = min(initial_lr, max_lr), Batches(objective, config).cost
    is_vanilla = (
        config.until_converged and config.schedule.name == "constant" and not config.optimizer.state_names
    )
    is_slow_at_any_lr = 0 < max_lr * min_curvature * SLOW_RUN_STEPS < -np.log(STATIONARITY_TOLERANCE)
    if is_vanilla and objective.is_convex and is_slow_at_any_lr:  # the highest stable one is then best
        lrs = (round_lr(max_lr / LR_GRID_RATIO ** (half_index / 2)) for half_index in range(2 * GRID_SIZE))
        return Trial(next(filter(trial_runner.is_stable, lrs), round_lr(initial_lr)), relative_error=0.0)
    trial = _find_acceptable_lr(initial_lr, max_lr, trial_runner, config)
    return _increase_lr(trial, trial_runner, step_cost, max_lr) if trial.is_acceptable else trial


def _find_acceptable_lr(
    initial_lr: float, max_lr: float, trial_runner: TrialRunner, config: TrainingConfig
) -> Trial:
    """Search below `initial_lr`, then above, until a trial is acceptable or none improves."""
    grid = LrGrid(lambda grid_index: min(initial_lr * LR_GRID_RATIO**grid_index, max_lr), GRID_SIZE - 1)
    best_point = GridPoint(0, initial_lr, Trial(round_lr(initial_lr), np.inf))
    max_steps = trial_runner.config.steps
    for start_index, direction in ((0, -1), (1, 1)):
        best_point = walk_lr_grid(
            grid,
            trial_runner.run_trial,
            partial(_compare_errors, direction=direction, max_lr=max_lr, max_steps=max_steps),
            best_point,
            start_index=start_index,
            direction=direction,
            max_failed_trials=MAX_FAILED_TRIALS,
        )
        if best_point.result.is_acceptable:
            break
        if _needs_longer_trial(best_point.result, max_steps):
            return Trial(_extrapolate_lr(best_point, config), relative_error=0.0)
    return best_point.result


def _compare_errors(
    point: GridPoint[Trial], best_point: GridPoint[Trial], direction: int, max_lr: float, max_steps: int
) -> Comparison:
    """Score `point` by its relative error, in a walk in `direction` with trials of `max_steps` steps."""
    trial, min_error = point.result, best_point.result.relative_error
    if trial.is_acceptable or _needs_longer_trial(trial, max_steps):
        return Comparison(is_better=True, stride=0)
    is_better = trial.relative_error < min_error
    # A learning rate that is far too low says nothing about higher ones, and conversely.
    if direction > 0:
        is_last = point.lr == max_lr or trial.oscillation_ratio
        return Comparison(is_better, stride=0 if is_last else 1, is_conclusive=not trial.is_stationary)
    oscillation_stride = np.log(max(trial.oscillation_ratio, LR_GRID_RATIO)) / np.log(LR_GRID_RATIO)
    return Comparison(
        is_better or min_error == np.inf,  # among unstable learning rates, keep the lowest
        stride=0 if trial.is_stationary else int(oscillation_stride),
        is_conclusive=not trial.is_unstable,
    )


def _needs_longer_trial(trial: Trial, max_steps: int) -> bool:
    """Return whether a learning rate low enough to end the oscillation needs more than `max_steps` steps."""
    return trial.steps * trial.oscillation_ratio > max_steps


def _extrapolate_lr(point: GridPoint[Trial], config: TrainingConfig) -> float:
    """Lower `point.lr` by its oscillation ratio, as far as still converges within `config.steps`."""
    trial = point.result
    min_lr_factor = trial.steps / (FULL_CONVERGENCE_FACTOR * config.steps)
    # A short trial does not show the effect of momentum.
    momentum_margin = LR_GRID_RATIO if config.optimizer.has_momentum else 1
    return round_lr(point.lr * max(1 / trial.oscillation_ratio, min_lr_factor) / momentum_margin)


def _compute_max_lr(
    objective: BaseObjective, config: TrainingConfig, trial_runner: TrialRunner
) -> tuple[float, float]:
    """Return the maximum learning rate and the smallest curvature at the minimum.

    Both use all rows, since a trial's subsample may have lower curvature.
    """
    minimum = trial_runner.initial_basin_minimum or trial_runner.objective.find_nearest_minimum(
        trial_runner.start
    )
    if minimum is None or not objective.is_smooth or not config.optimizer.is_proportional:
        return np.inf, 0.0
    batches = Batches(objective, config)
    curvatures = batches.gradient_fraction * objective.compute_curvatures(minimum.point)
    min_curvature, max_curvature = curvatures[[len(objective.flat_directions), -1]]
    # The second term gives gradient descent's optimal learning rate; a higher one is slower.
    curvature = max(max_curvature / MAX_LR_LIMIT_FRACTION, max_curvature + min_curvature)
    if (
        isinstance(objective, Supervised)
        and isinstance(objective, LinearTerms)
        and objective.is_least_squares
        and trial_runner.config.steps < batches.steps_per_epoch
    ):  # a trial may miss the largest row
        inputs = objective.rows[:, :-1]
        row_curvature = objective.loss_weight * (
            np.einsum("ij,ij->i", inputs, inputs).max() + objective.has_intercept
        )
        curvature = max(
            curvature, row_curvature * batches.gradient_fraction / batches.size / MAX_LR_LIMIT_FRACTION
        )
    return compute_lr_limit_at(replace(config, clip=None), curvature) or np.inf, abs(min_curvature)


def _increase_lr(trial: Trial, trial_runner: TrialRunner, step_cost: int, max_lr: float) -> Trial:
    """Increase `trial.lr` while that shortens a slow run, by the grid ratio and then by its roots."""
    objective, config = trial_runner.objective, trial_runner.config
    can_shorten = config.until_converged and trial_runner.initial_basin_minimum and objective.is_smooth
    if not can_shorten or objective.suggested_lr:
        return trial
    for exponent in (1, 0.5, 0.25) if config.optimizer.is_proportional else (1,):
        while trial.steps > min(SLOW_RUN_STEPS, SLOW_RUN_COST / step_cost) and trial.lr < round_lr(max_lr):
            next_trial = trial_runner.run_trial(min(trial.lr * LR_GRID_RATIO**exponent, max_lr))
            if not (next_trial.is_acceptable and next_trial.steps < trial.steps):
                break
            trial = next_trial
    return trial
