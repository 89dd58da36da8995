"""Resolution of `auto` for a network, or any other objective without known minima, by short trial runs.

No analytic choice exists. A network can memorize noise, so its trials are scored on validation folds of the
training rows. The user's test set is never used.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import islice

import numpy as np

from gdviz.analysis.diagnostics.loss_curve import SMALL_DATA_ROWS, LossCurve
from gdviz.analysis.tuning.lr_search import Comparison, GridPoint, LrGrid, walk_lr_grid
from gdviz.analysis.tuning.lr_trials import compute_unit_lr_distance
from gdviz.models.mlp.capabilities import Layered
from gdviz.objectives.base import BaseObjective
from gdviz.training.batches import Batches
from gdviz.training.config import TrainingConfig
from gdviz.training.trainer import Trainer
from gdviz.utils.arrays import Floats, Ints
from gdviz.utils.budgets import RUN_BUDGET
from gdviz.utils.formatting import round_significant

# Large data gets `DEFAULT_EPOCHS` if that is more steps.
MIN_STEPS, DEFAULT_STEPS, DEFAULT_EPOCHS = 300, 4000, 20
MAX_AUTO_RUN_COST = 5 * RUN_BUDGET // 2  # about 0.5 s; the trials of one learning rate get a fifth of it
MIN_TRIAL_STEPS = 30
MIN_EARLY_STOP_STEP = 10  # steps; the earliest stop if further training overfits
VALIDATION_STEP_COUNT = 32  # steps at which the validation loss is evaluated, about 20 % apart
EVALUATION_COUNT = 8  # loss evaluations in the second half of a trial

FOLD_COUNT = 4  # each trial holds out one of this many folds of the training rows
# Folds are added until this many rows have been held out, to limit the variance of the estimate.
MIN_VALIDATION_ROWS = 400
OVERFIT_ROWS_PER_PARAMETER = 10  # with this many rows per parameter, the network cannot memorize noise

# Learning rates are tried on the grid …, 0.01, 0.03, 0.1, …, starting from these typical values for
# standardized data.
DEFAULT_LR, DEFAULT_PROPORTIONAL_LR = 0.003, 0.03
TYPICAL_GRADIENT = 0.01  # of one weight
MAX_GRID_INDEX = 60  # the search ends once the best point is this far from the initial one
# Fractions of the baseline loss. A short trial favors a high learning rate, so that must gain more.
MIN_GAIN_HIGHER_LR, MIN_GAIN_LOWER_LR = 0.02, 0.002
# As a fraction of the baseline loss. A smaller increase of the validation loss does not stop a run early.
MAX_VALIDATION_EXCESS = 0.01


Fold = tuple[BaseObjective, BaseObjective]  # (training objective, validation objective)


def tune_by_loss(objective: BaseObjective, config: TrainingConfig, tune_steps: bool) -> TrainingConfig:
    """Return `config` with the learning rate and step count that give the lowest losses in trial runs.

    Parameters
    ----------
    objective : BaseObjective
        The objective to minimize.
    config : TrainingConfig
        Its `lr` is tuned only if it is NaN.
    tune_steps : bool
        Whether to tune the step count.
    """
    batches = Batches(objective, config)
    if tune_steps:
        target_steps = max(DEFAULT_STEPS, DEFAULT_EPOCHS * batches.steps_per_epoch)
        steps = max(min(target_steps, MAX_AUTO_RUN_COST // batches.cost), MIN_STEPS)
        config = _round_to_epochs(config, batches, steps)
        if not (isinstance(objective, Layered) or batches.is_noisy or config.schedule.needs_total_steps):
            config = replace(config, until_converged=True)
    validation_folds = _split_validation_folds(objective, run_cost=config.steps * batches.cost)
    # A run with a bug is compared with the correct run at the same learning rate and step count.
    trial_config = replace(config, bug=None, tolerance=None)
    with np.errstate(all="ignore"):
        if math.isnan(config.lr):
            folds = validation_folds or [(objective.subsampled if batches.is_full else objective, objective)]
            config = replace(config, lr=_find_best_lr(folds, trial_config))
        # A constant y has a baseline loss of 0, and no noise to memorize.
        if tune_steps and validation_folds and isinstance(objective, Layered) and objective.baseline_loss:
            stop_step = _find_early_stop_step(validation_folds, replace(trial_config, lr=config.lr))
            shortened_config = _round_to_epochs(config, batches, stop_step)
            if shortened_config.steps < config.steps:
                return replace(shortened_config, is_early_stopped=True)
    return config


def _split_validation_folds(objective: BaseObjective, run_cost: int) -> list[Fold]:
    """Return the folds on which to repeat a run of `run_cost`; none unless a network can memorize noise."""
    row_count = objective.sample_count
    can_overfit = SMALL_DATA_ROWS <= row_count < OVERFIT_ROWS_PER_PARAMETER * objective.parameter_count
    if not (isinstance(objective, Layered) and can_overfit):
        return []
    max_fold_count = max(MAX_AUTO_RUN_COST // max(run_cost, 1), 1)
    fold_count = min(math.ceil(FOLD_COUNT * MIN_VALIDATION_ROWS / row_count), max_fold_count)
    return list(islice(objective.iter_folds(FOLD_COUNT), fold_count))


def _round_to_epochs(config: TrainingConfig, batches: Batches, steps: int) -> TrainingConfig:
    epochs = max(int(round_significant(steps / batches.steps_per_epoch, 2)), 1)
    return replace(config, steps=epochs * batches.steps_per_epoch)


def _find_best_lr(folds: list[Fold], config: TrainingConfig) -> float:
    """Return the learning rate reached by following the grid while train and validation loss both fall."""
    train_objective = folds[0][0]
    batches = Batches(train_objective, config)
    max_steps = max(MAX_AUTO_RUN_COST // 5 // (len(folds) * batches.cost), MIN_TRIAL_STEPS)
    trial_steps = config.steps // 4 if isinstance(train_objective, Layered) else config.steps
    config = replace(config, steps=min(max(trial_steps, MIN_STEPS), max_steps))
    start = train_objective.get_initial_point(config.start, config.seed)
    loss_scale = 0.0  # only a network needs a margin; otherwise any decrease counts
    if isinstance(train_objective, Layered):  # a constant y has no baseline loss
        loss_scale = train_objective.baseline_loss or float(train_objective.subsampled.compute_loss(start))

    @cache
    def run_trial(lr: float) -> Floats:
        return np.asarray(np.mean([_evaluate_trial(*fold, replace(config, lr=lr)) for fold in folds], axis=0))

    if config.optimizer.is_proportional:
        initial_lr = DEFAULT_PROPORTIONAL_LR / (batches.size if train_objective.is_summed else 1)
    else:  # Adam moves a weight by lr at each step; AdaGrad and Adadelta move it far less
        distance = compute_unit_lr_distance(config, TYPICAL_GRADIENT, config.steps)
        initial_lr = DEFAULT_LR * config.steps / distance
    return _search_loss_grid(initial_lr, run_trial, loss_scale)


def _search_loss_grid(initial_lr: float, run_trial: Callable[[float], Floats], loss_scale: float) -> float:
    """Walk down from `initial_lr` to a stable learning rate, then up and down while the losses decrease."""
    initial_index = round(2 * math.log10(initial_lr))
    grid = LrGrid(lambda grid_index: _get_half_decade_lr(initial_index + grid_index), MAX_GRID_INDEX + 1)
    walk_grid = partial(walk_lr_grid, grid, run_trial)
    best_point = GridPoint(0, grid.get_lr(0), run_trial(grid.get_lr(0)))
    best_point = walk_grid(_stop_at_stable_lr, best_point, start_index=0, direction=-1, max_failed_trials=1)
    # On a plateau the next higher learning rate may gain nothing, so the one above it is tried too.
    for direction, min_gain, max_failed_trials in ((1, MIN_GAIN_HIGHER_LR, 2), (-1, MIN_GAIN_LOWER_LR, 1)):
        if _is_at_grid_limit(best_point):
            break
        best_point = walk_grid(
            partial(_compare_losses, margin=min_gain * loss_scale),
            best_point,
            start_index=best_point.grid_index + direction,
            direction=direction,
            max_failed_trials=max_failed_trials,
        )
    return best_point.lr


def _is_at_grid_limit(point: GridPoint[Floats]) -> bool:
    return abs(point.grid_index) >= MAX_GRID_INDEX


def _stop_at_stable_lr(point: GridPoint[Floats], best_point: GridPoint[Floats]) -> Comparison:
    is_unstable = point.result[0] == np.inf
    return Comparison(is_better=True, stride=1 if is_unstable and not _is_at_grid_limit(point) else 0)


def _compare_losses(point: GridPoint[Floats], best_point: GridPoint[Floats], margin: float) -> Comparison:
    is_better = all(point.result < best_point.result - margin)
    return Comparison(is_better, stride=0 if is_better and _is_at_grid_limit(point) else 1)


def _evaluate_trial(
    train_objective: BaseObjective, validation_objective: BaseObjective, config: TrainingConfig
) -> Floats:
    """Return the mean train and validation loss of a trial, or inf if it ends above its initial loss."""
    run = Trainer(train_objective, config).run_to_end()
    points = run.get_points(np.linspace(run.steps // 2, run.steps, EVALUATION_COUNT).astype(int))
    train_losses = train_objective.subsampled.compute_loss(points)
    is_stable = run.stop_reason not in ("overflowed", "undefined") and (
        isinstance(train_objective, Layered) or not LossCurve(run).is_unstable
    )
    if not (is_stable and train_losses[-1] <= train_objective.subsampled.compute_loss(run.get_points(0))):
        return np.full(2, np.inf)
    return np.array([train_losses.mean(), validation_objective.subsampled.compute_loss(points).mean()])


def _get_half_decade_lr(index: int) -> float:
    """Return element `index` of the sequence …, 0.3, 1, 3, 10, …, in which 1 has index 0."""
    return float(f"{3 if index % 2 else 1}e{index // 2}")


def _find_early_stop_step(folds: list[Fold], config: TrainingConfig) -> int:
    """Return the last step before the validation loss exceeds its minimum by `MAX_VALIDATION_EXCESS`."""
    steps = np.unique(
        np.geomspace(MIN_EARLY_STOP_STEP, config.steps, VALIDATION_STEP_COUNT).round().astype(int)
    )
    train_objective = folds[0][0]
    assert isinstance(train_objective, Layered)
    losses = np.mean([_compute_validation_losses(*fold, config, steps) for fold in folds], axis=0)
    is_acceptable = losses <= np.fmin.reduce(losses) + MAX_VALIDATION_EXCESS * train_objective.baseline_loss
    return int(steps[is_acceptable][-1]) if is_acceptable.any() else config.steps


def _compute_validation_losses(
    train_objective: BaseObjective, validation_objective: BaseObjective, config: TrainingConfig, steps: Ints
) -> Floats:
    """Train on `train_objective`, and return the validation loss, without penalties, after each of `steps`.

    Accuracy is unsuitable: it stays constant while the probabilities of wrong predictions increase.
    """
    assert isinstance(validation_objective, Layered)
    run = Trainer(train_objective, config).run_to_end()
    points = run.get_points(np.minimum(steps, run.steps))
    penalties = [validation_objective.compute_penalty(point) for point in points]
    return np.asarray(validation_objective.compute_loss(points) - penalties)
