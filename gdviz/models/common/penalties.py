"""The penalty l1·|w| + l2·w² on each weight w, and its derivatives."""

from typing import Any

import numpy as np

from gdviz.jit.registers import PARAMETER_COUNT, get_parameter_count
from gdviz.models.common.capabilities import Supervised
from gdviz.models.common.losses import compute_absolute_error, compute_absolute_error_curvature
from gdviz.objectives.base import BaseObjective
from gdviz.utils.arrays import Floats


def compute_penalty_gradient(w: Any, l1: Any, l2: Any, zero_tolerance: Any, smoothing: float) -> Any:
    """Return l1·sign(w) + 2·l2·w. Kernels call it on scalars, and the inspector on arrays.

    Parameters
    ----------
    w, l1, l2 : float or ndarray
        The weight and its penalty weights.
    zero_tolerance : float or ndarray
        Up to this magnitude, `w` is rounding error and has no sign.
    smoothing : float
        If nonzero, the sign is linear in `w` within this distance of zero, and `zero_tolerance` is unused.
    """
    if smoothing:
        sign = np.minimum(np.maximum(w / smoothing, -1.0), 1.0)
    else:
        sign = 1.0 * (w > zero_tolerance) - 1.0 * (w < -zero_tolerance)
    return l1 * sign + 2 * l2 * w


def compute_penalty_curvature(w: Any, l1: Any, l2: Any, smoothing: float) -> Any:
    """Return the derivative of `compute_penalty_gradient` with respect to `w`."""
    return 2 * l2 + l1 * compute_absolute_error_curvature(w, 0.0, smoothing)


def get_zero_tolerances(objective: BaseObjective) -> Floats:
    """Return the `zero_tolerance` of each parameter of `objective`; it is 0 except in a linear model."""
    is_linear = isinstance(objective, Supervised) and objective.is_convex
    return objective.build_kernel_args().zero_tolerances if is_linear else np.zeros(objective.parameter_count)


def compute_penalty(theta: Floats, kernel_args: Any) -> Any:
    """Return the sum of the L1 and L2 penalties at `theta`."""
    penalty_weights, total = kernel_args.penalty_weights, 0.0
    for j in range(penalty_weights.shape[1]):
        w = get_penalized_weight(theta, j, kernel_args)
        total += (
            penalty_weights[0, j] * compute_absolute_error(w, 0.0, kernel_args.smoothing)
            + penalty_weights[1, j] * w * w
        )
    return total


def get_penalized_weight(theta: Floats, j: int, kernel_args: Any) -> Any:
    """Return the weight that penalty `j` acts on; with whitening, a linear combination of `theta`."""
    if not len(kernel_args.transform_matrix):
        return theta[j]
    w, (start, stop) = 0.0, get_transform_range(j, kernel_args)
    for i in range(start, stop):
        w += kernel_args.transform_matrix[j, i] * theta[i]
    return w


def get_transform_range(j: int, kernel_args: Any) -> tuple[int, int]:
    """Return the range of the nonzero columns in row `j` of `transform_matrix`."""
    if PARAMETER_COUNT:  # a constant range keeps θ in registers
        return 0, PARAMETER_COUNT
    start = j - j % kernel_args.transform_block_size
    return start, min(start + kernel_args.transform_block_size, len(kernel_args.transform_matrix))


def add_penalty_gradient(g: Floats, theta: Floats, batch_fraction: float, kernel_args: Any) -> None:
    """Add the penalty gradient at `theta`, scaled by `batch_fraction`, to `g`."""
    smoothing = kernel_args.smoothing
    penalty_weights = kernel_args.penalty_weights
    transform_matrix = kernel_args.transform_matrix
    for j in range(get_parameter_count(g)):
        w = get_penalized_weight(theta, j, kernel_args)
        l1, l2, zero_tolerance = penalty_weights[0, j], penalty_weights[1, j], kernel_args.zero_tolerances[j]
        penalty_gradient = batch_fraction * compute_penalty_gradient(w, l1, l2, zero_tolerance, smoothing)
        if not len(transform_matrix):
            g[j] += penalty_gradient
            continue
        start, stop = get_transform_range(j, kernel_args)
        for i in range(start, stop):
            g[i] += penalty_gradient * transform_matrix[j, i]
