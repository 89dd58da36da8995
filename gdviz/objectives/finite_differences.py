"""The Hessian by central differences of the gradient. Newton's step, analysis and scripts share it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gdviz.jit.compiler import slot
from gdviz.jit.interpreter import vectorize_kernel
from gdviz.jit.vectors import SCALE_ROW, TEMP_ROW, copy_into, vector_range
from gdviz.utils.arrays import Floats

# About the cube root of the rounding error, which suits a central difference best.
FINITE_DIFFERENCE_STEP = 4e-6

gradient_fn = slot


def approximate_hessian(
    hessian: Floats, theta: Floats, rows: Floats, start: int, stop: int, kernel_args: Any, buffer: Floats
) -> None:
    """Fill `hessian`: the `hessian_fn` slot of an objective that has no formula for it."""
    for i in range(len(theta)):
        epsilon = FINITE_DIFFERENCE_STEP * max(abs(theta[i]), buffer[SCALE_ROW, i] / 10)
        temp_rows = buffer[TEMP_ROW : TEMP_ROW + 2]
        fill_hessian_row(hessian[i], theta, i, epsilon, temp_rows, (rows, start, stop, kernel_args))


def fill_hessian_row(row: Floats, theta: Floats, i: int, epsilon: float, buffer: Floats, batch: Any) -> None:
    """Write the central difference of the gradient along parameter i. `buffer` holds two vectors."""
    point, g = buffer[0], buffer[1]
    copy_into(point, theta)
    for side in range(2):
        point[i] = theta[i] - epsilon if side else theta[i] + epsilon
        write_gradient(g, point, batch)
        for j in vector_range(len(theta)):
            row[j] = (row[j] - g[j]) / (2 * epsilon) if side else g[j]


def write_gradient(g: Floats, point: Floats, batch: Any) -> None:
    """Call the gradient slot on `batch`. An exported script defines its own version of this."""
    gradient_fn(g, point, batch[0], batch[1], batch[2], batch[3])


def _call_gradient(g: Floats, point: Floats, rows: Any, start: int, stop: int, compute_gradient: Any) -> None:
    g[:] = compute_gradient(point)


_fill_row_on_arrays = vectorize_kernel(fill_hessian_row, gradient_fn=_call_gradient)


def estimate_hessian(compute_gradient: Callable[[Floats], Floats], point: Floats, epsilons: Floats) -> Floats:
    """Return the symmetric Hessian by central differences.

    Parameters
    ----------
    compute_gradient
        Returns the gradient at a point.
    point
        Where to differentiate.
    epsilons
        The step for each parameter.

    Returns
    -------
    Floats
        Of shape (parameters, parameters), with 0 for each entry that is not finite.
    """
    hessian, buffer = np.empty((len(point), len(point))), np.empty((2, len(point)))
    for i, epsilon in enumerate(epsilons):
        _fill_row_on_arrays(hessian[i], point, i, epsilon, buffer, (None, 0, 0, compute_gradient))
    with np.errstate(all="ignore"):
        hessian = (hessian + hessian.T) / 2
    return np.where(np.isfinite(hessian), hessian, 0.0)
