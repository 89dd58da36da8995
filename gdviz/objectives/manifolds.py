"""Tracing of manifolds of minima, such as valleys and rings, and projection onto them."""

import numpy as np

from gdviz.objectives.base import BaseObjective, Minimum
from gdviz.objectives.local_geometry import (
    NEIGHBORHOOD_RADIUS,
    apply_minimum_filter,
    build_grid,
    evaluate_losses,
    is_flat,
    minimize_near,
)
from gdviz.utils.arrays import Floats, compute_norm

# Distance from the center, in units of `parameter_scale`, so that tracing extends beyond the plot.
TRACE_RADIUS = 2.0
GRID_RESOLUTION = 301  # of the tracing grid; a segment is a few pixels long
BISECTION_STEPS = 60  # enough for full float64 precision


def with_manifold(objective: BaseObjective, minimum: Minimum, center: Floats) -> Minimum | None:
    """Return `minimum` with its manifold around `center`, or None if that adjoins a lower loss."""
    grid = build_grid(
        center - TRACE_RADIUS * objective.parameter_scale,
        center + TRACE_RADIUS * objective.parameter_scale,
        GRID_RESOLUTION,
    )
    losses = evaluate_losses(objective, grid)
    cell_size = 2 * TRACE_RADIUS * objective.parameter_scale / (GRID_RESOLUTION - 1)
    crossings = [
        _find_crossings(objective, minimum.loss, grid, losses, axis)
        for axis in range(objective.parameter_count)
    ]
    points, neighbor_increases = (np.concatenate(arrays) for arrays in zip(*crossings, strict=True))
    cells = (
        np.rint((points - grid.reshape(-1, objective.parameter_count)[0]) / cell_size)
        .astype(int)
        .clip(0, GRID_RESOLUTION - 1)
    )
    decreases = (apply_minimum_filter(losses)[tuple(cells.T)] - minimum.loss).clip(max=0)
    if not is_flat(decreases, minimum.loss, neighbor_increases).all() or (
        not len(points) and losses.min() < minimum.loss
    ):
        return None
    manifold = (
        _find_flat_intervals(objective, minimum, grid, losses)
        if objective.parameter_count == 1
        else _connect_crossings(points, cell_size)
    )
    return minimum._replace(manifold=manifold if len(manifold) else None)


def _find_crossings(
    objective: BaseObjective, loss: float, grid: Floats, losses: Floats, axis: int
) -> tuple[Floats, Floats]:
    """Return where grid lines along `axis` cross the manifold, and the adjacent loss increases."""
    grid, losses = np.moveaxis(grid, axis, 0), np.moveaxis(losses, axis, 0)
    previous_losses, current_losses, next_losses = losses[:-2], losses[1:-1], losses[2:]
    neighbor_increases = np.maximum(previous_losses, next_losses)
    is_local_minimum = (
        (current_losses <= np.minimum(previous_losses, next_losses))
        & (current_losses < neighbor_increases)
        & (neighbor_increases < np.inf)
    )
    starts, step = grid[1:-1][is_local_minimum], (grid[1] - grid[0]).reshape(-1, objective.parameter_count)[0]
    shifts = minimize_near(
        lambda shift: evaluate_losses(objective, starts + shift[..., None] * step), np.zeros(len(starts)), 1.0
    )
    points, neighbor_increases = starts + shifts[:, None] * step, neighbor_increases[is_local_minimum] - loss
    is_minimal = is_flat(objective.compute_loss(points) - loss, loss, neighbor_increases)
    return points[is_minimal], neighbor_increases[is_minimal]


def _connect_crossings(points: Floats, cell_size: Floats) -> Floats:
    """Return a polyline that joins the crossing `points` that share a grid cell."""
    from scipy.spatial import KDTree

    points = points[np.unique(np.round(points / cell_size, 1), axis=0, return_index=True)[1]]
    pairs = KDTree(points / cell_size).query_pairs(1.2, p=np.inf, output_type="ndarray")
    return _build_polyline(points[pairs])


def _find_flat_intervals(objective: BaseObjective, minimum: Minimum, grid: Floats, losses: Floats) -> Floats:
    """Return the intervals on which a one-parameter loss equals that of `minimum`, as a polyline."""
    is_minimal = np.r_[False, losses == minimum.loss, False]
    start_indices, end_indices = np.flatnonzero(np.diff(is_minimal)).reshape(-1, 2).T - [[0], [1]]
    inner_bounds = grid[np.column_stack([start_indices, end_indices])]
    outer_bounds = grid[np.column_stack([start_indices - 1, end_indices + 1]).clip(0, GRID_RESOLUTION - 1)]
    for _ in range(BISECTION_STEPS):
        midpoint = (inner_bounds + outer_bounds) / 2
        is_inside = (objective.compute_loss(midpoint) == minimum.loss)[..., None]
        inner_bounds = np.where(is_inside, midpoint, inner_bounds)
        outer_bounds = np.where(is_inside, outer_bounds, midpoint)
    # Near a smooth minimum the loss is also constant to machine precision, but the gradient is nonzero.
    return _build_polyline(
        inner_bounds[[not objective.compute_gradient((3 * a + b) / 4).any() for a, b in inner_bounds]]
    )


def _build_polyline(segments: Floats) -> Floats:
    gaps = np.full_like(segments[:, :1], np.nan)
    return np.concatenate([segments, gaps], axis=1).reshape(-1, segments.shape[-1])[:-1]


def _project_onto_polyline(minimum: Minimum, point: Floats) -> Floats:
    assert minimum.manifold is not None
    starts, segments = minimum.manifold[:-1], np.diff(minimum.manifold, axis=0)
    with np.errstate(all="ignore"):
        fractions = np.sum((point - starts) * segments, axis=1) / np.sum(segments**2, axis=1)
        projections = np.r_[starts + fractions.clip(0, 1)[:, None] * segments, [minimum.point]]
        return np.asarray(
            projections[np.nan_to_num(np.sum((projections - point) ** 2, axis=1), nan=np.inf).argmin()]
        )


def project_onto_manifold(objective: BaseObjective, minimum: Minimum, point: Floats) -> Minimum:
    """Return the point on the manifold of `minimum` nearest to `point`, even beyond the traced range."""
    if minimum.manifold is None:
        return minimum
    projections = [
        minimize_along_gradient(objective, start) for start in (point, _project_onto_polyline(minimum, point))
    ]
    projections = [
        projection for projection in projections if is_on_manifold(objective, minimum, projection)
    ] or [minimum.point]
    return minimum._replace(point=min(projections, key=lambda projection: compute_norm(projection - point)))


def is_on_manifold(objective: BaseObjective, minimum: Minimum, point: Floats) -> bool:
    """Return whether the local minimizer `point` has the same loss as the manifold of `minimum`."""
    axis_offsets = (
        NEIGHBORHOOD_RADIUS
        * objective.parameter_scale
        * np.r_[np.eye(objective.parameter_count), -np.eye(objective.parameter_count)]
    )
    excess_loss, *neighbor_increases = np.nan_to_num(
        objective.compute_loss(np.r_[[point], point + axis_offsets]) - minimum.loss, nan=np.inf
    )
    neighbor_increase = max((increase for increase in neighbor_increases if increase < np.inf), default=0.0)
    return minimum.manifold is not None and bool(is_flat(excess_loss, minimum.loss, neighbor_increase))


def minimize_along_gradient(objective: BaseObjective, point: Floats) -> Floats:
    """Return the first minimum along the negative gradient from `point`."""
    gradient = objective.compute_gradient(point)
    if not 0 < np.abs(gradient).max() < np.inf:
        return point
    direction = -gradient / np.abs(gradient).max() * NEIGHBORHOOD_RADIUS * objective.parameter_scale.min()

    def is_descending_at(distance: float) -> bool:
        return bool(objective.compute_gradient(point + distance * direction) @ direction < 0)

    low, high = 0.0, 1.0
    with np.errstate(all="ignore"):
        for _ in range(2 * BISECTION_STEPS):
            if not is_descending_at(high):
                break
            low, high = high, 1.25 * high + 1  # grow slowly to avoid crossing a ridge
        for _ in range(BISECTION_STEPS):
            midpoint = (low + high) / 2
            low, high = (midpoint, high) if is_descending_at(midpoint) else (low, midpoint)
    return np.asarray(point + high * direction)
