"""A linear model's default scaling: standardization, or whitening if convergence would be too slow."""

from typing import TYPE_CHECKING

import numpy as np

from gdviz.models.common.scaling import Scaling
from gdviz.utils.arrays import Floats
from gdviz.utils.budgets import RUN_BUDGET

if TYPE_CHECKING:
    from gdviz.models.linear.objective import LinearObjective

STEPS_PER_CONDITION = 10  # gradient descent steps per unit of the condition number
# Bounds on the condition number above which inputs are whitened.
MAX_CONDITION_LIMIT, MIN_CONDITION_LIMIT = 1000, 30
# Steps oscillate around the nonsmooth point of an L1 penalty, with an amplitude of its gradient times the
# learning rate. Counting this multiple of the squared gradient as curvature makes whitening shrink every
# large L1 gradient.
L1_CURVATURE_FACTOR = 30
# With whitening, an L1 penalty costs the square of the parameter count per step.
MAX_WHITENED_L1_PARAMETERS = 200


def compute_ridge(objective: LinearObjective, scaling: Scaling) -> float:
    """Return the penalties' curvature along a weight, relative to the maximum curvature of the data term."""
    loss, y_unit = objective.loss_spec, scaling.y_scale
    data_curvature = (
        0.25 if objective.class_count else loss.weight * (scaling.row_count if loss.is_summed else 1)
    )
    l1_curvature = (
        L1_CURVATURE_FACTOR * (2 * objective.l1 * y_unit ** (1 - loss.degree) / data_curvature) ** 2
    )
    return float(2 * objective.l2 * y_unit ** (2 - loss.degree) / data_curvature + l1_curvature)


def can_whiten(objective: LinearObjective, term_count: int) -> bool:
    """Return whether whitening `term_count` terms is useful and, with an L1 penalty, cheap enough."""
    return term_count > 1 and not (
        objective.l1 and objective.output_count * term_count > MAX_WHITENED_L1_PARAMETERS
    )


def is_well_conditioned(objective: LinearObjective, standard_scaling: Scaling, gram_matrix: Floats) -> bool:
    """Return whether gradient descent on standardized rows with `gram_matrix` converges within budget."""
    penalties = np.diag(compute_ridge(objective, standard_scaling) / standard_scaling.scales**2)
    penalized_gram = gram_matrix[:-1, :-1] + penalties
    curvatures = np.r_[np.linalg.eigvalsh(penalized_gram), [1.0] * objective.has_intercept]
    rows_per_step = (
        min(standard_scaling.row_count, 2 * len(penalized_gram))
        if objective.is_least_squares
        else standard_scaling.row_count
    )
    step_cost = rows_per_step * len(penalized_gram) * objective.output_count
    max_condition = 5 * RUN_BUDGET / (STEPS_PER_CONDITION * step_cost)
    return bool(
        curvatures.max() < np.clip(max_condition, MIN_CONDITION_LIMIT, MAX_CONDITION_LIMIT) * curvatures.min()
    )
