"""Detection of a gap between train and test loss, for any model with a test set."""

import numpy as np

from gdviz.analysis.diagnostics.diagnosis import Overfit
from gdviz.analysis.diagnostics.tail_statistics import VISIBLE_LOSS_FRACTION
from gdviz.models.common.capabilities import Supervised
from gdviz.objectives.base import BaseObjective
from gdviz.training.trainer import Trainer
from gdviz.utils.arrays import Floats
from gdviz.utils.budgets import CHUNK_BUDGET
from gdviz.utils.formatting import format_number

MIN_GAP_STANDARD_ERRORS = 2.0  # a smaller gap between two mean squared errors may be due to the random split
MIN_ACCURACY_GAP = 0.05  # train accuracy minus test accuracy
# Least squares on n rows increases the test loss by about 2/n per parameter: 20 % at this ratio.
MAX_ROWS_PER_PARAMETER = 10
MIN_RANK_Z = 3.1  # one-sided p-value of 0.001
# A validation or test loss below this fraction of another is reported and offered as a fix.
IMPROVEMENT_RATIO = 0.9
MIN_EVALUATIONS, MAX_EVALUATIONS = 8, 200


def find_overfit(run: Trainer) -> Overfit | None:
    """Return the train and test losses of `run` if it overfits, else None.

    The result uses the test set, so it is for reporting only, never for model selection.
    """
    objective, final_point = run.objective, run.get_points(-1)
    if (
        not isinstance(objective, Supervised)
        or (raw_test_loss := objective.compute_test_loss(final_point)) is None
    ):
        return None
    test_loss, test_count = float(raw_test_loss), len(objective.test)
    rescaled_test_loss = test_loss * (len(objective.train) / test_count if objective.is_summed else 1)
    accuracy = (objective.class_count and objective.compute_score(final_point, test=True)) or 0.0
    if not has_generalization_gap(objective, final_point, rescaled_test_loss, accuracy, test_count):
        return None
    # With many rows per parameter, a gap in the means is usually due to a few test outliers.
    if not can_fit_noise(objective) and _compute_rank_z(objective, final_point) < MIN_RANK_Z:
        return None
    return Overfit(float(objective.compute_loss(final_point)), test_loss, *_find_min_test_loss(run))


def can_fit_noise(objective: BaseObjective) -> bool:
    """Return whether the model has enough parameters to overfit its training rows.

    Parameters
    ----------
    objective : BaseObjective
        A `Supervised` objective. The two parameters of a straight line are not counted.
    """
    assert isinstance(objective, Supervised)
    return len(objective.train) <= MAX_ROWS_PER_PARAMETER * (objective.parameter_count - 2)


def has_generalization_gap(
    objective: BaseObjective, point: Floats, loss: float, accuracy: float, row_count: int
) -> bool:
    """Return whether `loss` and `accuracy` on held-out rows are significantly worse than in training.

    Parameters
    ----------
    objective : BaseObjective
        A `Supervised` objective.
    point : ndarray of shape (n_parameters,)
        Parameters in the optimizer's space.
    loss : float
        Held-out loss, on the scale of the training loss.
    accuracy : float
        Held-out accuracy in [0, 1]; ignored for regression.
    row_count : int
        Number of held-out rows.
    """
    assert isinstance(objective, Supervised)
    train_loss = float(objective.compute_loss(point))
    noise_margin = MIN_GAP_STANDARD_ERRORS * np.sqrt(2 / len(objective.train) + 2 / row_count) * train_loss
    # A model whose training loss is no better than the baseline has not memorized the data.
    if not (
        loss - train_loss > max(noise_margin, VISIBLE_LOSS_FRACTION * objective.baseline_loss)
        and train_loss < objective.baseline_loss
    ):
        return False
    # A few confident errors also cause a gap in cross-entropy.
    if objective.class_count and loss < objective.baseline_loss:
        return (objective.compute_score(point) or 0.0) - accuracy >= MIN_ACCURACY_GAP
    return True


def _compute_rank_z(objective: BaseObjective, point: Floats) -> float:
    """Return the Mann-Whitney z-score of the per-row test versus train losses (distribution-free)."""
    assert isinstance(objective, Supervised)
    train_losses = np.sort(objective.compute_sample_losses(point, objective.train))
    test_losses = objective.compute_sample_losses(point, objective.test)
    u = (
        np.sum(
            train_losses.searchsorted(test_losses, "left") + train_losses.searchsorted(test_losses, "right")
        )
        / 2
    )
    pair_count, row_count = len(train_losses) * len(test_losses), len(train_losses) + len(test_losses)
    return float((u - pair_count / 2) / np.sqrt(pair_count * (row_count + 1) / 12))


def _find_min_test_loss(run: Trainer) -> tuple[int, float]:
    """Return the epoch-boundary step with the lowest test loss, and that loss.

    Searches a logarithmic grid over the run, then a linear grid around the best epoch.
    """
    steps_per_epoch = run.batches.steps_per_epoch
    evaluation_count = int(
        np.clip(CHUNK_BUDGET // run.objective.evaluation_cost, MIN_EVALUATIONS, MAX_EVALUATIONS)
    )
    low, high = 1, max(run.steps // steps_per_epoch, 1)
    for spacing_fn in (np.geomspace, np.linspace):
        epochs = np.unique(spacing_fn(low, high, evaluation_count).round().astype(int))
        steps = np.minimum(epochs * steps_per_epoch, run.steps)
        losses = np.asarray(run.objective.compute_test_loss(run.get_points(steps)))
        best_index = int(np.nanargmin(losses))
        low, high = epochs[max(best_index - 1, 0)], epochs[min(best_index + 1, len(epochs) - 1)]
    return int(steps[best_index]), float(losses[best_index])


def has_test_loss_increased(overfit: Overfit) -> bool:
    """Return whether an earlier step had a significantly lower test loss than the final one."""
    return overfit.best_test_loss < IMPROVEMENT_RATIO * overfit.test_loss


def describe_overfit(overfit: Overfit) -> str:
    """Return the message template that reports the losses in `overfit`."""
    train_loss, test_loss, best_loss = map(
        format_number, (overfit.train_loss, overfit.test_loss, overfit.best_test_loss)
    )
    minimum_text = (
        f", up from {best_loss} at step {overfit.best_step:,}" if has_test_loss_increased(overfit) else ""
    )
    losses_text = f"the train loss <is|will be> {train_loss}, but the test loss {test_loss}{minimum_text}"
    return f"It <overfits|will overfit>: {losses_text}."
