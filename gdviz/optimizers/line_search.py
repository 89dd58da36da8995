"""Line searches for the step size η in θ − η d."""

from typing import Any

import numpy as np

from gdviz.jit.compiler import slot, with_compile_options
from gdviz.jit.vectors import SCALE_ROW, TEMP_ROW, dot, vector_range
from gdviz.utils.arrays import Floats

# Maximum final directional derivative, relative to the initial one.
EXACT_TOLERANCE, WOLFE_TOLERANCE = 1e-10, 0.9
# Fraction of the parameter scale; small, so that the search finds the nearest local minimum.
INITIAL_STEP_FRACTION = 0.01
STEP_GROWTH_FACTOR = 4.0  # applied to η until the minimum is bracketed
ROUNDING_TOLERANCE = 1e-14  # a smaller relative loss increase may be rounding error
MAX_ITERATIONS = 100

gradient_fn = slot
loss_fn = slot


def find_exact_step_size(
    d: Floats,
    theta: Floats,
    lr: float,
    rows: Floats,
    start: int,
    stop: int,
    kernel_args: Any,
    buffer: Floats,
) -> float:
    """Return the step size to the first minimum along −`d`."""
    initial_eta = INITIAL_STEP_FRACTION * np.sqrt(dot(buffer[SCALE_ROW], buffer[SCALE_ROW]) / dot(d, d))
    return search_line(initial_eta, EXACT_TOLERANCE, (d, theta, rows, start, stop, kernel_args, buffer))


def find_wolfe_step_size(
    d: Floats,
    theta: Floats,
    lr: float,
    rows: Floats,
    start: int,
    stop: int,
    kernel_args: Any,
    buffer: Floats,
) -> float:
    """Return a step size that meets the Wolfe (1969) conditions on loss and derivative, trying 1 first."""
    return search_line(1.0, WOLFE_TOLERANCE, (d, theta, rows, start, stop, kernel_args, buffer))


def search_line(eta: float, tolerance: float, line_args: Any) -> float:
    """Bracket a minimum along the line, then refine the step size with secant steps on the derivative.

    Parameters
    ----------
    eta : float
        First step size to try.
    tolerance : float
        Accepted magnitude of the derivative, relative to its value at 0.
    line_args : tuple
        Passed to `evaluate_on_line`.
    """
    initial_loss, initial_derivative = evaluate_on_line(0.0, line_args)
    if not (initial_derivative < 0 and eta < np.inf):
        return 0.0
    low, low_loss, low_derivative = 0.0, initial_loss, initial_derivative
    high, high_derivative, width = np.inf, np.nan, np.inf
    for _ in range(MAX_ITERATIONS):
        loss, derivative = evaluate_on_line(eta, line_args)
        is_lower = loss <= low_loss + ROUNDING_TOLERANCE * abs(low_loss)
        if is_lower and abs(derivative) <= -tolerance * initial_derivative:
            return eta
        if is_lower and derivative < 0:
            low, low_loss, low_derivative = eta, loss, derivative
        else:
            high, high_derivative = eta, derivative
        if high == np.inf:
            eta *= STEP_GROWTH_FACTOR
            continue
        if high - low <= ROUNDING_TOLERANCE * high:
            break
        eta = low + (high - low) * low_derivative / (low_derivative - high_derivative)
        # Bisect when secant steps converge slowly from one side.
        if not (low < eta < high and high - low < width / 2):
            eta = (low + high) / 2
        width = high - low
    return low


@with_compile_options(forceinline=False)
def evaluate_on_line(eta: float, line_args: Any) -> tuple[float, float]:
    """Return the loss at step size `eta` and its derivative with respect to `eta`."""
    d, theta, rows, start, stop, kernel_args, buffer = line_args
    point, g = buffer[TEMP_ROW], buffer[TEMP_ROW + 1]
    for j in vector_range(len(d)):
        point[j] = theta[j] - eta * d[j]
    gradient_fn(g, point, rows, start, stop, kernel_args)
    return loss_fn(point, rows, start, stop, kernel_args), -dot(g, d)
