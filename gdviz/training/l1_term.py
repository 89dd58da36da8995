"""The L1 penalty for optimizers that apply it with a proximal operator instead of the gradient."""

from typing import Any, NamedTuple, Self

import numpy as np

from gdviz.jit.compiler import Kernel
from gdviz.models.common.capabilities import Penalized, Supervised
from gdviz.objectives.base import BaseObjective
from gdviz.optimizers.proximal import (
    WORKSPACE_VECTORS,
    apply_soft_threshold,
    apply_whitened_threshold,
)
from gdviz.training.batches import Batches
from gdviz.training.config import TrainingConfig
from gdviz.utils.arrays import Floats


class L1Term(NamedTuple):
    """The proximal operator's arguments, passed as the last element of a step's settings.

    `workspaces` is mutated, so each caller needs its own copy.
    """

    penalty_weights: Floats  # per parameter, in the optimizer's space
    transform_matrix: Floats  # maps one output's coordinates to its weights; empty without whitening
    workspaces: Floats  # one per output, with whitening
    summed_rows: float  # row count if a summed loss and its penalty are split into mini-batches, else 0

    def copy_workspaces(self) -> Self:
        """Return a copy with its own `workspaces`."""
        return self._replace(workspaces=self.workspaces.copy())


def uses_proximal_operator(objective: BaseObjective, config: TrainingConfig) -> bool:
    """Return whether the optimizer of `config` applies an L1 penalty with a proximal operator.

    Returns
    -------
    bool
        False for a proximal optimizer if `objective` has no L1 penalty, which is gradient descent.
    """
    return config.optimizer.is_proximal and isinstance(objective, Penalized) and objective.l1 > 0


def has_smooth_gradient(objective: BaseObjective, config: TrainingConfig) -> bool:
    """Return whether the part of the loss whose gradient the optimizer follows is differentiable."""
    if isinstance(objective, Supervised) and uses_proximal_operator(objective, config):
        return objective.is_convex and objective.loss_spec.degree == 2
    return objective.is_smooth


def get_proximal_operator(objective: BaseObjective, config: TrainingConfig) -> Kernel | None:
    """Return the proximal kernel for `objective` and `config`, or None if the run uses none."""
    if not isinstance(objective, Penalized) or not uses_proximal_operator(objective, config):
        return None
    return apply_whitened_threshold if len(objective.penalties[1]) else apply_soft_threshold


def get_step_kernel_args(objective: BaseObjective, config: TrainingConfig, is_full_batch: bool = True) -> Any:
    """Return the gradient kernel's arguments, without any L1 penalty that the optimizer applies.

    Parameters
    ----------
    is_full_batch
        Whether the gradient is computed on the full batch of `objective`.
    """
    kernel_args = objective.build_kernel_args(is_full_batch)
    return kernel_args.remove_l1() if uses_proximal_operator(objective, config) else kernel_args


def create_l1_term(objective: BaseObjective, config: TrainingConfig) -> L1Term:
    """Return the `L1Term` of a supervised `objective` for `config`, with new workspaces."""
    assert isinstance(objective, Supervised) and isinstance(objective, Penalized)
    penalty_weights, transform_matrix = objective.penalties
    size = len(objective.scaling.means) if len(transform_matrix) else 0
    return L1Term(
        penalty_weights[0],
        np.ascontiguousarray(transform_matrix[:size, :size]),
        np.full((objective.output_count, WORKSPACE_VECTORS + 2 * size, size), np.nan),
        float(len(objective.rows) if objective.is_summed and not Batches(objective, config).is_full else 0),
    )
