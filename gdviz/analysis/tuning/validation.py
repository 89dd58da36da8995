"""Cross-validation of a run within its training rows. Nothing here reads the test rows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from gdviz.analysis.diagnostics.forecast import estimate_cost
from gdviz.models.common.capabilities import Supervised
from gdviz.models.common.supervised import SupervisedObjective
from gdviz.objectives.base import BaseObjective
from gdviz.training.stability import compute_lr_limit
from gdviz.training.trainer import Trainer
from gdviz.utils.arrays import Floats, Ints
from gdviz.utils.budgets import RUN_BUDGET

FOLD_COUNT = 5
CHECKPOINT_COUNT = 24  # steps at which a validation curve is evaluated


@runtime_checkable
class CrossValidated(Supervised, Protocol):
    """The capability of an objective whose training rows can be split into folds."""

    def iter_folds(self, fold_count: int) -> Iterator[tuple[SupervisedObjective, SupervisedObjective]]:
        """Yield the training and the validation objective of each of `fold_count` folds."""


class ValidationCurve(NamedTuple):
    """The validation loss along a run, pooled over the folds."""

    steps: Ints  # ends of epochs, up to the run's last step
    losses: Floats  # in the units of the training loss, without the penalties
    score: float  # accuracy or R² at the last step
    row_count: int  # validation rows in all folds


def count_folds(run: Trainer) -> int:
    """Return the number of folds on which `run` can be repeated within `RUN_BUDGET`, at least one."""
    return int(np.clip(RUN_BUDGET // estimate_cost(run, max(run.steps, 1)), 1, FOLD_COUNT))


def _split_folds(objective: CrossValidated, fold_count: int) -> Iterator[tuple[SupervisedObjective, Floats]]:
    """Yield each fold's training objective, scaled on its own rows, and its validation rows."""
    folds = objective.iter_folds(min(FOLD_COUNT, len(objective.train)))
    for train_objective, validation_objective in islice(folds, fold_count):
        yield replace(train_objective, fitted_scaling=None), validation_objective.train


def cross_validate_run(run: Trainer, fold_count: int) -> ValidationCurve | None:
    """Repeat `run` on folds of its training rows; return None if its loss decreases on none of them.

    Parameters
    ----------
    run : Trainer
        A finished run on a `CrossValidated` objective.
    fold_count : int
        The number of folds to use, at most `FOLD_COUNT`.
    """
    objective, config = run.objective, run.config
    assert isinstance(objective, CrossValidated)
    if config.until_converged:
        config = replace(config, steps=run.steps, until_converged=False)
    steps_per_epoch, lr_limit = run.batches.steps_per_epoch, compute_lr_limit(objective, config)
    epochs = np.geomspace(1, max(run.steps // steps_per_epoch, 1), CHECKPOINT_COUNT).round().astype(np.int64)
    steps = np.unique(np.r_[epochs * steps_per_epoch, run.steps].clip(max=run.steps))
    losses, scores = [], []
    for fold, rows in _split_folds(objective, fold_count):
        # A fold's curvature differs, so the learning rate keeps its ratio to the stability limit.
        fold_lr_limit = lr_limit and compute_lr_limit(fold, config)
        lr_factor = fold_lr_limit / lr_limit if lr_limit and fold_lr_limit else 1
        trial = Trainer(fold, replace(config, lr=config.lr * lr_factor)).run_to_end()
        initial_loss, final_loss = fold.compute_loss(trial.get_points([0, -1]))
        if trial.stop_reason != "overflowed" and final_loss <= initial_loss:
            points = trial.get_points(steps.clip(max=trial.steps))
            losses.append([fold.compute_sample_losses(point, rows) for point in points])
            scores.append(fold.compute_score_on(points[-1], rows[:, :-1], rows[:, -1]) or 0.0)
    if not losses:
        return None
    sample_losses = np.concatenate(losses, axis=1)
    mean_losses = objective.loss_weight * sample_losses.mean(axis=1)
    return ValidationCurve(steps, mean_losses, float(np.mean(scores)), sample_losses.shape[1])


def cross_validate_minimum(objective: BaseObjective, fold_count: int) -> float:
    """Return the mean validation loss at the minimum of each fold, or inf if a fold has none.

    Parameters
    ----------
    objective : BaseObjective
        Must be `CrossValidated`.
    fold_count : int
        The number of folds to use, at most `FOLD_COUNT`.
    """
    assert isinstance(objective, CrossValidated)
    losses = []
    for fold, rows in _split_folds(objective, fold_count):
        if not fold.minima:
            return np.inf
        losses.append(fold.compute_sample_losses(fold.minima[0].point, rows))
    return objective.loss_weight * float(np.concatenate(losses).mean())
