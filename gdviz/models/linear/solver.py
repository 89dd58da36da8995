"""Newton's method for the minimum of a linear model. Nonsmooth terms are smoothed over decreasing widths."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gdviz.models.common.batch_kernels import KernelArgs
from gdviz.utils.arrays import Floats

if TYPE_CHECKING:
    from gdviz.models.linear.objective import LinearObjective

SMOOTHING_WIDTHS = 10.0 ** -np.arange(11)  # in standardized units
MAX_ITERATIONS = 200
# Predicted loss decrease of one more step (Newton decrement), in standardized units.
DECREMENT_TOLERANCE = 1e-20
RIDGE = 1e-13  # keeps the step finite where the curvature is zero
# A Hessian that costs at least `MIN_PASSES_FOR_REUSE` gradients is reused while each step divides the
# decrement by `MIN_DECREMENT_RATIO`.
MIN_PASSES_FOR_REUSE, MIN_DECREMENT_RATIO = 10, 30
# If a Hessian costs more gradients than this, L-BFGS first reduces the gradient to this tolerance.
MIN_PASSES_FOR_WARM_START, LBFGS_GRADIENT_TOLERANCE = 60, 1e-7
SATURATION_MARGIN = 36  # margin at which a probability rounds to 1
MARGIN_TOLERANCE = 1e-9  # relative to the largest margin gain; a smaller decrease is rounding error


def find_optimum(objective: LinearObjective, start: Floats) -> Floats | None:
    """Return the minimizer of the standardized `objective` from `start`, or None if classes are separable."""
    if objective.is_smooth:
        is_slow = objective.hessian_passes > MIN_PASSES_FOR_WARM_START and not objective.is_least_squares
        return _minimize_newton(objective, _warm_start_lbfgs(objective, start) if is_slow else start, None)
    point, drift = start, np.zeros_like(start)
    for smoothing in SMOOTHING_WIDTHS:
        # For small widths the minimum moves linearly with the width, so extrapolate from the previous stage.
        kernel_args = objective.build_smoothed_kernel_args(float(smoothing))
        solution = _minimize_newton(objective, point + drift / 10, kernel_args)
        if solution is None:
            return None
        point, drift = solution, (solution - point) * (smoothing < SMOOTHING_WIDTHS[0])
    point = point + drift / 9
    return _zero_small_weights(point, kernel_args) if objective.l1 else point


def _warm_start_lbfgs(objective: LinearObjective, start: Floats) -> Floats:
    """Run L-BFGS from `start` for the cost of a few Hessians, which leaves about two Newton steps."""
    from scipy.optimize import minimize

    def compute_loss_and_gradient(point: Floats) -> tuple[Floats, Floats]:
        return objective.compute_loss(point) / objective.loss_scale, objective.compute_gradient(point)

    solver_options = {
        "maxiter": 2 * objective.hessian_passes,
        "gtol": LBFGS_GRADIENT_TOLERANCE * objective.loss_weight,
        "ftol": 0,
    }
    point: Floats = minimize(
        compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", options=solver_options
    ).x
    # With partly separable classes L-BFGS saturates the logits, where Newton steps no longer reveal the
    # separating direction.
    is_saturated = (
        _can_be_separable(objective)
        and _compute_margins(objective, point, objective.rows).max() > SATURATION_MARGIN
    )
    return start if is_saturated and not _is_separating_direction(objective, point) else point


def _can_be_separable(objective: LinearObjective) -> bool:
    return bool(objective.class_count) and not (objective.l1 or objective.l2)


def _zero_small_weights(point: Floats, kernel_args: KernelArgs) -> Floats:
    """Return `point` with each L1-penalized weight within the smoothing width set to exactly zero."""
    is_penalized, transform_matrix = kernel_args.penalty_weights[0] > 0, kernel_args.transform_matrix
    if not len(transform_matrix):
        return np.where(is_penalized & (np.abs(point) < kernel_args.smoothing), 0.0, point)
    active_constraints = transform_matrix[
        is_penalized & (np.abs(transform_matrix @ point) < kernel_args.smoothing)
    ]
    point = point - np.linalg.lstsq(active_constraints, active_constraints @ point)[0]
    # Remove the rounding error that remains when every weight is zero.
    return np.where(np.abs(point) < kernel_args.smoothing**2, 0.0, point)


def _minimize_newton(objective: LinearObjective, point: Floats, kernel_args: Any) -> Floats | None:
    flat_directions, g = objective.flat_directions, objective.compute_gradient(point, kernel_args=kernel_args)
    decrement, is_stale = np.inf, True
    for _ in range(MAX_ITERATIONS):
        if _is_separating_direction(objective, point):
            return None
        if is_stale:
            hessian = objective.compute_hessian(point, kernel_args)
        scales = np.sqrt(np.diag(hessian))
        scales = np.where(scales > RIDGE * scales.max(), scales, 1.0)
        step = (
            np.linalg.solve(hessian / scales / scales[:, None] + RIDGE * np.eye(len(g)), g / scales) / scales
        )
        step -= flat_directions.T @ (flat_directions @ step)
        if _is_separating_direction(objective, -step):
            return None
        if not g @ step > DECREMENT_TOLERANCE * objective.loss_weight:
            return point - step if np.abs(step).max() < np.sqrt(MARGIN_TOLERANCE) else point
        is_stale = (
            objective.hessian_passes < MIN_PASSES_FOR_REUSE
            or not g @ step < decrement / MIN_DECREMENT_RATIO < np.inf
        )
        decrement = float(g @ step)
        previous_point, (point, g) = point, _take_damped_step(objective, point, step, kernel_args=kernel_args)
        if np.array_equal(point, previous_point):
            break
    return point


def _take_damped_step(
    objective: LinearObjective, point: Floats, step: Floats, kernel_args: Any
) -> tuple[Floats, Floats]:
    """Return the point and gradient after the full `step` if it lowers the loss, else after a line search."""
    g = objective.compute_gradient(point - step, kernel_args=kernel_args)
    if g @ step < 0:
        current_loss, next_loss = objective.compute_loss_on(
            [point, point - step], objective.full_batch, kernel_args or objective.build_kernel_args()
        )
        if next_loss > current_loss * (1 + 1e-15):
            from scipy.optimize import brentq

            def compute_derivative(fraction: float) -> float:
                return float(
                    objective.compute_gradient(point - fraction * step, kernel_args=kernel_args) @ step
                )

            step = step * brentq(compute_derivative, 0, 1, xtol=1e-300, rtol=1e-12, disp=False)
            g = objective.compute_gradient(point - step, kernel_args=kernel_args)
    return point - step, g


def _is_separating_direction(objective: LinearObjective, direction: Floats) -> bool:
    """Return whether `direction` increases some margins and decreases none, so the loss has no minimum."""
    if not _can_be_separable(objective):
        return False
    # This bounds the margin of any standardized row, so a few rows usually suffice to reject `direction`.
    max_margin = 2 * np.sqrt(len(objective.rows)) * np.abs(direction).sum()
    if (
        _compute_margins(objective, direction, objective.rows[: objective.subsample_size]).min()
        < -MARGIN_TOLERANCE * max_margin
    ):
        return False
    margins = _compute_margins(objective, direction, objective.rows)
    return bool(margins.max() > 1e-3 and margins.min() >= -MARGIN_TOLERANCE * margins.max())


def _compute_margins(objective: LinearObjective, direction: Floats, rows: Floats) -> Floats:
    logits, y = objective.compute_outputs(direction, rows[:, :-1]), rows[:, -1]
    if objective.class_count == 2:
        return logits[:, 0] * (2 * y - 1)
    return np.asarray(logits[np.arange(len(y)), y.astype(int)][:, None] - logits)
