"""Optimizers that operate on the full parameter vector: Newton's method and line-search methods.

Each step is θ ← θ − η d. A direction function overwrites the gradient g with d. `state[0]` is θ, and the
following rows are the optimizer's state.
"""

from typing import Any

import numpy as np

from gdviz.jit.compiler import slot
from gdviz.jit.vectors import (
    HESSIAN_ROW,
    SCALE_ROW,
    TEMP_ROW,
    add_scaled,
    copy_into,
    dot,
    solve_in_place,
    vector_range,
)
from gdviz.optimizers.base import OPTIMIZERS, Optimizer
from gdviz.optimizers.elementwise import apply_gradient_descent
from gdviz.optimizers.line_search import find_exact_step_size, find_wolfe_step_size
from gdviz.utils.arrays import Floats

LBFGS_HISTORY_SIZE = 10  # stored pairs of a step and its gradient change
# Initial step of the first line search, as a fraction of the parameter scale.
LBFGS_INITIAL_STEP_FRACTION = 0.1

hessian_fn = slot


def compute_newton_direction(
    g: Floats, state: Floats, rows: Floats, start: int, stop: int, kernel_args: Any, buffer: Floats
) -> None:
    """Overwrite `g` with H⁻¹g, without safeguards. If H is singular, free parameters do not change."""
    hessian_fn(buffer[HESSIAN_ROW:], state[0], rows, start, stop, kernel_args, buffer)
    solve_in_place(buffer[HESSIAN_ROW:], g, buffer[TEMP_ROW], buffer[TEMP_ROW + 1])


def compute_conjugate_direction(
    g: Floats, state: Floats, rows: Floats, start: int, stop: int, kernel_args: Any, buffer: Floats
) -> None:
    """Overwrite `g` with the Polak-Ribière (1969) direction, restarting if β < 0 or it would ascend."""
    old_g, old_d = state[1], state[2]
    beta = (dot(g, g) - dot(g, old_g)) / dot(old_g, old_g)
    copy_into(old_g, g)
    if 0 < beta < np.inf and dot(g, g) + beta * dot(g, old_d) > 0:
        add_scaled(g, beta, old_d)
    copy_into(old_d, g)


def compute_lbfgs_direction(
    g: Floats, state: Floats, rows: Floats, start: int, stop: int, kernel_args: Any, buffer: Floats
) -> None:
    """Overwrite `g` with the L-BFGS direction (two-loop recursion; Nocedal, 1980).

    s and y hold the latest steps and gradient changes, newest first.
    """
    s, y = state[3 : 3 + LBFGS_HISTORY_SIZE], state[3 + LBFGS_HISTORY_SIZE : 3 + 2 * LBFGS_HISTORY_SIZE]
    _store_curvature_pair(g, state, s, y, buffer[TEMP_ROW], buffer[TEMP_ROW + 1])
    pair_count = 0
    while pair_count < LBFGS_HISTORY_SIZE and dot(s[pair_count], y[pair_count]) > 0:
        alpha = dot(s[pair_count], g) / dot(s[pair_count], y[pair_count])
        buffer[HESSIAN_ROW + pair_count, 0] = alpha
        add_scaled(g, -alpha, y[pair_count])
        pair_count += 1
    if pair_count:
        gamma = dot(s[0], y[0]) / dot(y[0], y[0])
    elif dot(g, g):
        gamma = LBFGS_INITIAL_STEP_FRACTION * np.sqrt(dot(buffer[SCALE_ROW], buffer[SCALE_ROW]) / dot(g, g))
    else:
        gamma = 0.0
    for j in vector_range(len(g)):
        g[j] *= gamma
    for i in range(pair_count - 1, -1, -1):
        add_scaled(g, buffer[HESSIAN_ROW + i, 0] - dot(y[i], g) / dot(s[i], y[i]), s[i])


def _store_curvature_pair(
    g: Floats, state: Floats, s: Floats, y: Floats, delta_theta: Floats, delta_g: Floats
) -> None:
    """Push the latest step onto `s` and its gradient change onto `y` if their curvature s·y is positive."""
    theta, old_theta, old_g = state[0], state[1], state[2]
    for j in vector_range(len(g)):
        delta_theta[j], delta_g[j] = theta[j] - old_theta[j], g[j] - old_g[j]
    if dot(old_g, old_g) > 0 and dot(delta_theta, delta_g) > 0:
        for i in range(LBFGS_HISTORY_SIZE - 1, -1, -1):
            copy_into(s[i], s[i - 1] if i else delta_theta)
            copy_into(y[i], y[i - 1] if i else delta_g)
    copy_into(old_theta, theta)
    copy_into(old_g, g)


LINE_SEARCH_LATEX = r"\eta = \text{argmin}_\eta\ L(\theta - \eta\,%s)"
UPDATE_LATEX = r"\theta \leftarrow \theta - \eta\,%s"

OPTIMIZERS |= {
    optimizer.name: optimizer
    for optimizer in (
        Optimizer(
            "newton",
            "Newton",
            apply_gradient_descent,
            "Steps to the stationary point of the local quadratic model, even if that is a maximum.",
            (r"d = H^{-1} g", UPDATE_LATEX % "d"),
            direction_fn=compute_newton_direction,
            needs_hessian=True,
        ),
        Optimizer(
            "line-search",
            "Line search",
            apply_gradient_descent,
            "Minimises the loss along the negative gradient, so successive steps are orthogonal.",
            (LINE_SEARCH_LATEX % "g", UPDATE_LATEX % "g"),
            step_size_fn=find_exact_step_size,
            passes_per_step=16,
        ),
        Optimizer(
            "conjugate-gradient",
            "Conjugate gradient",
            apply_gradient_descent,
            "Searches along conjugate directions, so a quadratic takes one step for each parameter.",
            (
                r"\beta = \max(0,\ g \cdot (g - p) / |p|^2)",
                r"d \leftarrow g + \beta d,\ \ p \leftarrow g",
                LINE_SEARCH_LATEX % "d",
                UPDATE_LATEX % "d",
            ),
            state_names=("p", "d"),
            direction_fn=compute_conjugate_direction,
            step_size_fn=find_exact_step_size,
            passes_per_step=16,
        ),
        Optimizer(
            "lbfgs",
            "L-BFGS",
            apply_gradient_descent,
            "Estimates the curvature from its last ten steps, which approximates Newton without a Hessian.",
            (r"d = B g,\ \ B \approx H^{-1}", UPDATE_LATEX % "d"),
            state_names=(
                "last θ",
                "last g",
                *(f"{name}{age}" for name in "sy" for age in range(1, LBFGS_HISTORY_SIZE + 1)),
            ),
            direction_fn=compute_lbfgs_direction,
            step_size_fn=find_wolfe_step_size,
            passes_per_step=5,
        ),
    )
}
