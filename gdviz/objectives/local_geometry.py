"""The shape of the loss near a point. Distances are fractions of `objective.parameter_scale`."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gdviz.objectives.base import BaseObjective
from gdviz.utils.arrays import Floats
from gdviz.utils.budgets import FRAME_BUDGET

POSITION_TOLERANCE = 1e-3
NEIGHBORHOOD_RADIUS = 1e-2
# A direction is flat if its loss increase is below this fraction of the increase across it. Rounding error in
# an expanded formula such as x² − 2xy + y² stays below it, and the increase of x² + y⁸ stays above.
FLATNESS_TOLERANCE = 1e-10
ROUNDING_TOLERANCE = 1e-13  # relative to the loss
LOW_COST_THRESHOLD = FRAME_BUDGET // 200  # a costlier loss is evaluated as few times as possible
PROBE_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)


def compute_loss_increase_range(
    objective: BaseObjective, point: Floats, radius: float
) -> tuple[float, float]:
    """Return the least (0 if negligible) and greatest loss increase at `radius` from `point`."""
    center_loss = float(objective.compute_loss(point))
    if objective.parameter_count > 2:  # probe along the Hessian's eigenvectors, in both directions
        offsets = radius * objective.parameter_scale * objective.compute_scaled_eigensystem(point)[1].T
        increases = evaluate_losses(objective, point + np.r_[offsets, -offsets]) - center_loss
        low, high = float(increases.min()), float(increases[increases < np.inf].max(initial=0))
        return 0.0 if is_flat(low, center_loss, high) else low, high

    def compute_increases(angles: Floats) -> Floats:
        directions = np.stack([np.cos(angles), np.sin(angles)], axis=-1)[..., : objective.parameter_count]
        return (
            evaluate_losses(objective, point + radius * objective.parameter_scale * directions) - center_loss
        )

    is_exhaustive = objective.parameter_count == 2 and objective.evaluation_cost <= LOW_COST_THRESHOLD
    probe_count = len(PROBE_ANGLES) if is_exhaustive else 8 if objective.parameter_count == 2 else 2
    increases = compute_increases(PROBE_ANGLES[:: len(PROBE_ANGLES) // probe_count])
    min_increase, max_increase = increases.min(), increases[increases < np.inf].max(initial=0)
    if is_exhaustive and not _is_locally_quadratic(objective, point, radius, min_increase):
        # A narrow valley can lie between the sampled directions.
        is_local_minimum = (increases <= np.roll(increases, 1)) & (increases < np.roll(increases, -1))
        min_increase = compute_increases(
            minimize_near(compute_increases, PROBE_ANGLES[is_local_minimum], PROBE_ANGLES[1])
        ).min(initial=min_increase)
    is_negligible = is_flat(min_increase, center_loss, max_increase * (objective.parameter_count - 1))
    return 0.0 if is_negligible else float(min_increase), float(max_increase)


def _is_locally_quadratic(
    objective: BaseObjective, point: Floats, radius: float, min_increase: float
) -> bool:
    """Return whether the least curvature at `point` predicts `min_increase` within a factor of 2."""
    if not (objective.is_smooth and min_increase > 0):
        return False
    min_curvature = objective.compute_scaled_eigensystem(point)[0][0]
    distance = radius * objective.parameter_scale.max()
    predicted_increase = min_curvature * distance**2 / 2 * objective.loss_scale
    return bool(min_increase / 2 < predicted_increase < 2 * min_increase)


def is_flat(
    loss_increase: Floats | float, loss: float, reference_increase: Floats | float
) -> NDArray[np.bool_]:
    """Return whether `loss_increase` is negligible beside `reference_increase` or the error of `loss`."""
    return np.asarray(
        np.abs(loss_increase)
        <= FLATNESS_TOLERANCE * np.abs(reference_increase) + ROUNDING_TOLERANCE * abs(loss)
    )


def is_in_flat_region(objective: BaseObjective, point: Floats) -> bool:
    """Return whether the stationary `point` is not isolated: on a manifold of minima or a plateau."""
    return compute_loss_increase_range(objective, point, NEIGHBORHOOD_RADIUS)[0] == 0


def evaluate_losses(objective: BaseObjective, points: Floats) -> Floats:
    """Return the loss at each of `points`, replacing non-finite values with +inf.

    Parameters
    ----------
    objective : BaseObjective
    points : ndarray of shape (..., n_parameters)
        Points in the optimizer's space.

    Returns
    -------
    ndarray of shape (...)
    """
    losses = objective.compute_loss(points)
    return np.where(np.isfinite(losses), losses, np.inf)


def minimize_near(loss_fn: Callable[[Floats], Floats], centers: Floats, radius: float) -> Floats:
    """Return the minimizer of `loss_fn` near each of `centers`, to machine precision and without derivatives.

    The first search interval is ±`radius`. The function may be nonsmooth.
    """
    offsets = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4]) / 4  # the center comes first, so it wins ties
    min_radius = np.finfo(float).eps * radius
    while len(centers) and radius > min_radius:
        candidates = centers + radius * offsets[:, None]
        centers, radius = candidates[loss_fn(candidates).argmin(axis=0), np.arange(len(centers))], radius / 4
    return centers


def build_grid(lows: Floats, highs: Floats, resolution: int) -> Floats:
    """Return a grid with `resolution` points per parameter, and the coordinates on the last axis."""
    return np.stack(np.meshgrid(*np.linspace(lows, highs, resolution).T, indexing="ij"), axis=-1)


def apply_minimum_filter(losses: Floats) -> Floats:
    """Return the minimum of `losses` over each grid cell and its neighbors, diagonals included."""
    for axis in range(losses.ndim):
        padded = np.pad(np.moveaxis(losses, axis, -1), [(0, 0)] * (losses.ndim - 1) + [(1, 1)], "edge")
        window_minima = np.minimum(np.minimum(padded[..., :-2], padded[..., 1:-1]), padded[..., 2:])
        losses = np.moveaxis(window_minima, -1, axis)
    return losses


def find_grid_minima(points: Floats, losses: Floats, max_count: int) -> Floats:
    """Return up to `max_count` local minima of a grid, lowest first.

    Parameters
    ----------
    points : ndarray
        Grid coordinates; its leading axes match `losses`.
    losses : ndarray
        A cell is a local minimum if it is below +inf and no neighbor is lower.
    max_count : int
    """
    is_local_minimum = (losses == apply_minimum_filter(losses)) & (losses < np.inf)
    return np.asarray(
        points[is_local_minimum][np.argsort(losses[is_local_minimum], kind="stable")[:max_count]]
    )
