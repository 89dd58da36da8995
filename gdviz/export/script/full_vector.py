"""Script lines, in textbook form, for optimizers that update the full parameter vector jointly."""

from collections.abc import Callable

import numpy as np

from gdviz.experiment.runs.run import Run
from gdviz.export.script.builder import Script, format_function
from gdviz.jit.compiler import Kernel
from gdviz.jit.vectors import solve_in_place
from gdviz.objectives.finite_differences import FINITE_DIFFERENCE_STEP, fill_hessian_row
from gdviz.optimizers.full_vector import (
    LBFGS_HISTORY_SIZE,
    LBFGS_INITIAL_STEP_FRACTION,
    compute_conjugate_direction,
    compute_lbfgs_direction,
    compute_newton_direction,
)
from gdviz.optimizers.line_search import (
    EXACT_TOLERANCE,
    INITIAL_STEP_FRACTION,
    WOLFE_TOLERANCE,
    find_exact_step_size,
    find_wolfe_step_size,
    search_line,
)
from gdviz.utils.arrays import Floats

MAX_CONDITION_NUMBER = 1e12  # above this, the Hessian is treated as singular
CHECKED_STEP_COUNT = 16  # evenly spaced steps at which the Hessian's condition number is computed
LINE_EVALUATION_SOURCE = format_function(
    "evaluate_on_line(eta, line_args)",
    '"""Return the loss at step size `eta` and its derivative with respect to `eta`."""',
    "loss_fn, gradient_fn, theta, d = line_args",
    "return loss_fn(theta - eta * d), -gradient_fn(theta - eta * d) @ d",
)
HESSIAN_SOURCE = format_function(
    "estimate_hessian(gradient_fn, theta)",
    '"""Return the Hessian at `theta`, by central differences of the gradient."""',
    "H = np.empty((len(theta), len(theta)))",
    f"epsilons = {FINITE_DIFFERENCE_STEP} * np.maximum(np.abs(theta), np.array(PARAMETER_SCALE) / 10)",
    "for i, epsilon in enumerate(epsilons):",
    "    fill_hessian_row(H[i], theta, i, epsilon, np.empty((2, len(theta))), gradient_fn)",
    "return H",
)
WRITE_GRADIENT_SOURCE = format_function("write_gradient(g, point, gradient_fn)", "g[:] = gradient_fn(point)")
TWO_LOOP_SOURCE = format_function(
    "compute_lbfgs_direction(g, pairs)",
    '"""Two-loop recursion (Nocedal, 1980). `pairs` holds (step s, gradient change y), newest first."""',
    "if not pairs:",
    "    parameter_norm = np.linalg.norm(PARAMETER_SCALE)",
    f"    return g * {LBFGS_INITIAL_STEP_FRACTION} * parameter_norm / (np.linalg.norm(g) or 1)",
    "d, alphas = g, []",
    "for s, y in pairs:",
    "    alphas.append(s @ d / (s @ y))",
    "    d = d - alphas[-1] * y",
    "s, y = pairs[0]",
    "d = d * (s @ y) / (y @ y)",
    "for (s, y), alpha in zip(pairs[::-1], alphas[::-1]):",
    "    d = d + (alpha - y @ d / (s @ y)) * s",
    "return d",
)


def _add_scale_constant(script: Script, run: Run) -> None:
    script.add_constant(
        "PARAMETER_SCALE", tuple(run.objective.parameter_scale), "typical magnitude of each parameter"
    )


def _is_invertible(hessian: Floats) -> bool:
    with np.errstate(all="ignore"):
        scales = np.sqrt(np.abs(np.diag(hessian)))
        return bool(
            scales.all() and np.linalg.cond(hessian / scales / scales[:, None]) < MAX_CONDITION_NUMBER
        )


def _build_newton_lines(script: Script, run: Run) -> list[str]:
    if not script.hessian_lines:
        _add_scale_constant(script, run)
        script.define_gradient()
        script.functions += [HESSIAN_SOURCE, WRITE_GRADIENT_SOURCE]
        script.engine_functions.append(fill_hessian_row)
    lines = script.hessian_lines or ["H = estimate_hessian(compute_gradient, theta)"]
    # A batch's Hessian may be singular where that of all the rows is not.
    steps = np.linspace(0, run.steps, min(run.steps + 1, CHECKED_STEP_COUNT)).astype(int)
    if run.batches.is_full and all(
        _is_invertible(run.objective.compute_hessian(point)) for point in run.get_points(steps)
    ):
        return [*lines, "d = np.linalg.solve(H, g)"]
    script.engine_functions.append(solve_in_place)
    return [*lines, "d = g.copy()", "solve_in_place(H, d, *np.empty((2, len(d))))  # H may be singular"]


def _build_conjugate_lines(script: Script, run: Run) -> list[str]:
    script.setup_lines.append("previous_g = d = np.zeros(len(theta))")
    return [
        "# Polak-Ribière (1969)",
        "beta = g @ (g - previous_g) / (previous_g @ previous_g) if previous_g.any() else 0",
        "d = g + beta * d if beta > 0 and g @ (g + beta * d) > 0 else g  # restart unless d descends",
        "previous_g = g",
    ]


def _build_lbfgs_lines(script: Script, run: Run) -> list[str]:
    script.functions.append(TWO_LOOP_SOURCE)
    script.setup_lines.append("pairs, previous_theta, previous_g = [], theta, np.zeros(len(theta))")
    return [
        "if (theta - previous_theta) @ (g - previous_g) > 0:",
        f"    pairs = [(theta - previous_theta, g - previous_g), *pairs][:{LBFGS_HISTORY_SIZE}]",
        "previous_theta, previous_g = theta, g",
        "d = compute_lbfgs_direction(g, pairs)",
    ]


# Keyed by `Optimizer.direction_fn`.
DIRECTION_BUILDERS: dict[Kernel, Callable[[Script, Run], list[str]]] = {
    compute_newton_direction: _build_newton_lines,
    compute_conjugate_direction: _build_conjugate_lines,
    compute_lbfgs_direction: _build_lbfgs_lines,
}
# The initial step size and the tolerance, keyed by `Optimizer.step_size_fn`.
LINE_SEARCH_ARGUMENTS: dict[Kernel, tuple[str, float]] = {
    find_exact_step_size: (
        f"{INITIAL_STEP_FRACTION} * np.linalg.norm(PARAMETER_SCALE) / (np.linalg.norm(d) or 1)",
        EXACT_TOLERANCE,
    ),
    find_wolfe_step_size: ("1.0", WOLFE_TOLERANCE),
}


def build_vector_update_lines(script: Script, run: Run) -> list[str]:
    """Return the lines that compute the direction, run any line search and update `theta`."""
    optimizer = run.config.optimizer
    lines = DIRECTION_BUILDERS[optimizer.direction_fn](script, run) if optimizer.direction_fn else ["d = g"]
    if optimizer.step_size_fn:
        _add_scale_constant(script, run)
        script.define_gradient()
        script.define_loss()
        script.functions.append(LINE_EVALUATION_SOURCE)
        script.engine_functions.append(search_line)
        initial_lr, tolerance = LINE_SEARCH_ARGUMENTS[optimizer.step_size_fn]
        lines += [
            f"initial_lr = {initial_lr}",
            f"lr = search_line(initial_lr, {tolerance}, (compute_loss, compute_gradient, theta, d))",
        ]
    return [*lines, "theta = theta - lr * d"]
