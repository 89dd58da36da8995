"""Verification of the automatic learning rate of a linear classifier on all training rows.

Trials are short and use a sample of the rows, and their upper limit comes from the Hessian at the minimum.
With a rare class or heavy-tailed features, a few rows make the curvature along the path far larger than both.
"""

from dataclasses import replace

import numpy as np

from gdviz.analysis.diagnostics.diagnose import diagnose_run
from gdviz.analysis.diagnostics.diagnosis import Status
from gdviz.analysis.tuning.lr_search import MAX_LR_LIMIT_FRACTION
from gdviz.analysis.tuning.lr_trials import round_lr
from gdviz.objectives.base import BaseObjective
from gdviz.objectives.capabilities import Predictor
from gdviz.training.batches import Batches
from gdviz.training.config import TrainingConfig
from gdviz.training.stability import compute_lr_limit_at
from gdviz.training.stopping import STATIONARITY_TOLERANCE
from gdviz.training.trainer import Trainer
from gdviz.utils.arrays import compute_norms

# Each trial costs as much as the run itself, so a few large reductions cover a factor of 256.
MAX_OSCILLATING_RUNS, LR_DIVISOR = 5, 4


def limit_to_stable_lr(objective: BaseObjective, config: TrainingConfig) -> TrainingConfig:
    """Return `config`, with a lower `lr` if the full-batch run of a linear classifier is unstable at it."""
    trial_config = replace(config, bug=None)
    if (
        not (isinstance(objective, Predictor) and objective.class_count and objective.is_convex)
        or Batches(objective, config).is_noisy
    ):
        return config
    # The softmax Hessian of K classes is at most 1/2, and is 1/K where all logits are zero.
    max_curvature = (
        objective.compute_curvatures(np.zeros(objective.parameter_count))[-1] * objective.class_count / 2
    )
    if lr_limit := compute_lr_limit_at(replace(trial_config, clip=None), max_curvature):
        return replace(
            config, lr=_find_damped_lr(objective, trial_config, round_lr(MAX_LR_LIMIT_FRACTION * lr_limit))
        )
    if config.until_converged and objective.is_smooth and objective.subsampled is not objective:
        return replace(config, lr=_find_non_oscillating_lr(objective, trial_config))
    return config


def _find_damped_lr(objective: BaseObjective, config: TrainingConfig, safe_lr: float) -> float:
    """Halve `config.lr` until the run is stable, but not below `safe_lr`, which is stable on any path."""
    lr = config.lr
    while lr > safe_lr and _has_undamped_oscillation(Trainer(objective, replace(config, lr=lr))):
        lr = max(round_lr(lr / 2), safe_lr)
    return lr


def _find_non_oscillating_lr(objective: BaseObjective, config: TrainingConfig) -> float:
    """Divide `config.lr` by `LR_DIVISOR` until the run is not diagnosed as oscillating.

    Adaptive optimizers have no stability limit, and may oscillate briefly, so the status decides.
    """
    lrs = (round_lr(config.lr / LR_DIVISOR**index) for index in range(MAX_OSCILLATING_RUNS))
    runs = (Trainer(objective, replace(config, lr=lr)).run_to_end() for lr in lrs)
    return next((run.config.lr for run in runs if diagnose_run(run).status != Status.OSCILLATING), config.lr)


def _has_undamped_oscillation(run: Trainer) -> bool:
    """Advance `run` until it reverses direction twice in a row without a shorter step, or until it ends."""
    while run.stop_reason is None:
        first_step = max(run.steps - 2, 0)
        run.run_chunk()
        updates = np.diff(run.get_points(slice(first_step, None)), axis=0)
        norms, is_reversal = compute_norms(updates), np.einsum("ij,ij->i", updates[1:], updates[:-1]) < 0
        is_undamped = norms[2:] >= np.maximum(
            norms[:-2], STATIONARITY_TOLERANCE * compute_norms(run.objective.parameter_scale)
        )
        if np.any(is_reversal[1:] & is_reversal[:-1] & is_undamped):
            return True
    return run.stop_reason not in ("steps", "stationary", "tolerance")
