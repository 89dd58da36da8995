"""Numerical search for the minima of objectives without a closed form.

Distances are fractions of `objective.parameter_scale`.
"""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from gdviz.objectives.base import BaseObjective, Minimum
from gdviz.objectives.local_geometry import (
    LOW_COST_THRESHOLD,
    NEIGHBORHOOD_RADIUS,
    POSITION_TOLERANCE,
    ROUNDING_TOLERANCE,
    compute_loss_increase_range,
    evaluate_losses,
    is_in_flat_region,
)
from gdviz.objectives.manifolds import is_on_manifold, minimize_along_gradient, project_onto_manifold
from gdviz.utils.arrays import Floats

MINIMUM_TOLERANCE = 1e-9  # position tolerance of a minimum
ROUNDING_RADIUS = 1e-6  # within this distance of a smooth minimum, rounding error may hide a loss decrease
MAX_SEARCH_DISTANCE = 1e6  # beyond this distance the search is considered unbounded
MAX_NEWTON_STEPS = 100  # a minimum as flat as x¹⁰ needs most of them
# At 1/1000 of the distance from a minimum, even the cusp of √|x| has a 30 times smaller loss increase. Near a
# pole or a discontinuity the increase barely shrinks.
MAX_INCREASE_RATIO = 0.25
# At 1/1000 of the distance, the loss decrease shrinks by 1e3 where the gradient is nonzero, but by 1e6 at a
# saddle.
MAX_DECREASE_RATIO = 1e-4
# Ratio of the loss decreases in the last two quarters of a search. It is 1 for -log(x), which has no lower
# bound.
MAX_TAIL_DECREASE_RATIO = 0.9

SearchStatus = Literal["converged", "stalled", "unbounded"]


def refine_minimum(objective: BaseObjective, start: Floats) -> Minimum | None:
    """Return the stationary or nonsmooth point reached by local minimization, or None if there is none.

    Parameters
    ----------
    objective : BaseObjective
    start : ndarray of shape (n_parameters,)
        Initial point in the optimizer's space.
    """
    with np.errstate(all="ignore"):
        point, status = _minimize_newton(objective, start, []) if objective.is_smooth else (start, "stalled")
        if status == "stalled":
            point = _minimize_nelder_mead(objective, point)
        if status == "unbounded" or _has_search_failed(objective, start, point):
            return None
    return Minimum(point, float(objective.compute_loss(point)))


def find_asymptotic_limit(objective: BaseObjective, start: Floats) -> Minimum | None:
    """Return a point far along the asymptote reached from `start`, or None if the loss has no limit.

    Parameters
    ----------
    objective : BaseObjective
    start : ndarray of shape (n_parameters,)
        Initial point in the optimizer's space.
    """
    losses: list[float] = []
    with np.errstate(all="ignore"):
        point, status = _minimize_newton(objective, start, losses)
    if status != "unbounded" or not np.isfinite(losses[-1]):
        return None
    quarter_size = len(losses) // 4
    previous_decrease, last_decrease = -np.diff(losses[-1 - 2 * quarter_size :: quarter_size])
    rounding_error = ROUNDING_TOLERANCE * abs(losses[-1])
    is_bounded = last_decrease <= MAX_TAIL_DECREASE_RATIO * previous_decrease + rounding_error
    return Minimum(point, losses[-1]) if is_bounded else None


def _minimize_newton(
    objective: BaseObjective, point: Floats, losses: list[float]
) -> tuple[Floats, SearchStatus]:
    """Run trust-region Newton steps from `point`, and return the final point and status.

    Each step is at most twice as long as the previous one, to stay in one basin. Only shrinking steps
    distinguish a minimum from an asymptote such as that of exp(x). The loss after each step is appended to
    `losses`.
    """
    loss, trust_radius = float(objective.compute_loss(point)), NEIGHBORHOOD_RADIUS
    for _ in range(MAX_NEWTON_STEPS):
        step = _compute_newton_step(objective, point)
        step_norm = np.abs(step / objective.parameter_scale).max()
        if step_norm <= MINIMUM_TOLERANCE:
            return point - step, "converged"
        trust_radius = min(step_norm, 2 * trust_radius)
        max_loss = loss + ROUNDING_TOLERANCE * abs(loss)
        while True:
            next_point = point - step * (trust_radius / step_norm)
            if (loss := float(objective.compute_loss(next_point))) <= max_loss:
                break
            trust_radius /= 4
            if not trust_radius > MINIMUM_TOLERANCE:
                return point, "converged" if step_norm < ROUNDING_RADIUS else "stalled"
        point = next_point
        losses.append(loss)
        if trust_radius > MAX_SEARCH_DISTANCE:
            break
    return point, "stalled" if step_norm < POSITION_TOLERANCE else "unbounded"


def _compute_newton_step(objective: BaseObjective, point: Floats) -> Floats:
    """Return the Newton step at `point` with absolute curvatures, so that it also descends near a saddle."""
    hessian, gradient = objective.compute_hessian(point), objective.compute_gradient(point)
    scales = np.sqrt(np.abs(np.diag(hessian)))
    scales = np.where(
        scales > 0, scales, scales.max() or np.sqrt(np.abs(gradient).max() * MINIMUM_TOLERANCE) or 1.0
    )
    curvatures, axes = np.linalg.eigh(np.nan_to_num(hessian / scales / scales[:, None]))
    return np.asarray(
        axes @ ((gradient / scales) @ axes / np.maximum(np.abs(curvatures), MINIMUM_TOLERANCE)) / scales
    )


def _minimize_nelder_mead(objective: BaseObjective, start: Floats) -> Floats:
    """Minimize from `start` with derivative-free Nelder-Mead, restarting because it can stall on a ridge."""
    from scipy.optimize import minimize

    def evaluate_offset(offset: Floats) -> float:
        is_in_range = np.abs(offset).max() < 2 * MAX_SEARCH_DISTANCE
        return (
            float(evaluate_losses(objective, start + offset * objective.parameter_scale))
            if is_in_range
            else np.inf
        )

    parameter_count = objective.parameter_count
    offset = np.zeros(parameter_count)
    skew = np.eye(parameter_count, k=1) - np.eye(parameter_count, k=-1)  # so that no edge lies along an axis
    simplex_offsets = np.vstack([offset, np.eye(parameter_count) + 0.3 * skew])
    # With many rows each evaluation is expensive, but the nonsmooth points are too mild to cause a stall.
    is_cheap = objective.evaluation_cost <= LOW_COST_THRESHOLD
    for precision in (MINIMUM_TOLERANCE,) * 3 if is_cheap else (ROUNDING_RADIUS,):
        options = {
            "initial_simplex": offset + POSITION_TOLERANCE * simplex_offsets,
            "xatol": precision,
            "fatol": np.inf,
        }
        previous_offset = offset
        offset = minimize(evaluate_offset, offset, method="Nelder-Mead", options=options).x
        if not precision < np.abs(offset - previous_offset).max() < MAX_SEARCH_DISTANCE:
            break
    return start + offset * objective.parameter_scale


def _has_search_failed(objective: BaseObjective, start: Floats, point: Floats) -> bool:
    """Return whether the search from `start` diverged, or ended at a domain boundary or a pole."""
    if not np.abs((point - start) / objective.parameter_scale).max() <= MAX_SEARCH_DISTANCE:
        return True
    if objective.is_bounded_below:
        return False
    center_loss = objective.compute_loss(point)
    axis_offsets = (
        objective.parameter_scale
        * np.r_[np.eye(objective.parameter_count), -np.eye(objective.parameter_count)]
    )
    near_increases, far_increases = (
        objective.compute_loss(point + radius * axis_offsets) - center_loss
        for radius in (ROUNDING_RADIUS, POSITION_TOLERANCE)
    )
    is_pole = (
        far_increases.max() > MINIMUM_TOLERANCE * abs(center_loss)
        and not -MAX_DECREASE_RATIO < near_increases.min() / np.abs(far_increases).max() < MAX_INCREASE_RATIO
    )
    # Where the function oscillates faster than float resolution, a low value is an artifact: the gradient
    # predicts a larger change over a tiny move than a long move produces.
    gradient = objective.compute_gradient(point + ROUNDING_RADIUS * objective.parameter_scale)
    predicted_change = ROUNDING_RADIUS * np.abs(gradient * objective.parameter_scale).max()
    is_aliased = (
        predicted_change > np.fmax.reduce(np.r_[far_increases, MINIMUM_TOLERANCE * abs(center_loss)]) > 0
    )
    return bool(is_pole or is_aliased or not np.isfinite(near_increases).all())


def find_minima_from(objective: BaseObjective, starts: Iterable[Floats]) -> list[Minimum]:
    """Return the distinct minima reached from `starts`, excluding saddles, lowest first.

    Parameters
    ----------
    objective : BaseObjective
    starts : iterable of ndarray of shape (n_parameters,)
        Initial points in the optimizer's space.
    """
    minima: list[Minimum] = []
    for start in starts:
        candidate = refine_minimum(objective, start)
        if candidate and not objective.is_bounded_below:
            candidate = _escape_local_maximum(objective, candidate)
        is_new = candidate and not any(
            is_near_minimum(objective, candidate.point, known_minimum, POSITION_TOLERANCE)
            for known_minimum in minima
        )
        if candidate and is_new and not is_saddle(objective, candidate.point):
            minima.append(candidate)
    return sorted(minima, key=lambda known_minimum: known_minimum.loss)


def _escape_local_maximum(objective: BaseObjective, candidate: Minimum) -> Minimum | None:
    """Refine `candidate` again if it is the local maximum between two very close minima."""
    curvatures, axes = objective.compute_scaled_eigensystem(candidate.point)
    probe_points = candidate.point + np.outer(
        np.geomspace(ROUNDING_RADIUS, POSITION_TOLERANCE, 4), axes[:, 0] * objective.parameter_scale
    )
    losses = evaluate_losses(objective, probe_points)
    has_lower_loss = losses.min() < candidate.loss - ROUNDING_TOLERANCE * abs(candidate.loss)
    is_local_maximum = curvatures[0] < 0 and has_lower_loss
    if not is_local_maximum or is_saddle(objective, candidate.point):
        return candidate
    return refine_minimum(objective, probe_points[losses.argmin()])


def is_saddle(objective: BaseObjective, point: Floats) -> bool:
    """Return whether the loss of `objective` decreases in some direction from the stationary `point`."""
    return not objective.is_convex and all(
        compute_loss_increase_range(objective, point, radius)[0] < 0
        for radius in (POSITION_TOLERANCE, NEIGHBORHOOD_RADIUS)
    )


def is_plateau(objective: BaseObjective, point: Floats) -> bool:
    """Return whether the stationary `point` lies in a flat region of `objective` that is not a minimum."""
    if objective.is_convex or objective.curvature_range or not is_in_flat_region(objective, point):
        return False
    loss = float(objective.compute_loss(point))
    is_known = any(
        np.isclose(loss, minimum.loss, rtol=MINIMUM_TOLERANCE, atol=0)
        or is_near_minimum(objective, point, minimum, NEIGHBORHOOD_RADIUS)
        or is_on_manifold(objective, minimum, point)
        for minimum in objective.minima
    )
    manifold = None if is_known else objective.trace_minimum_manifold(Minimum(point, loss), point)
    return not is_known and (manifold is None or manifold.manifold is None)


def find_local_minimum(objective: BaseObjective, point: Floats) -> Minimum | None:
    """Return the minimum of the basin that contains `point`, or the saddle or plateau that descent reaches.

    Parameters
    ----------
    objective : BaseObjective
    point : ndarray of shape (n_parameters,)
        Point in the optimizer's space.

    Returns
    -------
    Minimum or None
        For a manifold of minima, its point nearest to `point`.
    """
    if objective.is_convex or objective.curvature_range:
        return objective.find_nearest_best_minimum(point)
    manifolds = [minimum for minimum in objective.minima if minimum.manifold is not None]

    def find_manifold_at(final_point: Floats) -> Minimum | None:
        projections = (
            project_onto_manifold(objective, manifold_minimum, point)
            for manifold_minimum in manifolds
            if is_on_manifold(objective, manifold_minimum, final_point)
        )
        return next(projections, None)

    if manifolds and (manifold := find_manifold_at(minimize_along_gradient(objective, point))):
        return manifold
    # With many rows, all but the best minima are only approximate.
    is_cheap = objective.evaluation_cost <= LOW_COST_THRESHOLD
    for known_minimum in objective.minima if is_cheap else objective.best_minima:
        if is_near_minimum(objective, point, known_minimum, POSITION_TOLERANCE):
            return known_minimum
    candidate = refine_minimum(objective, point)
    return candidate and (find_manifold_at(candidate.point) or candidate)


def is_near_minimum(objective: BaseObjective, point: Floats, minimum: Minimum, distance: float) -> bool:
    """Return whether `point` is within `distance` × `parameter_scale` of `minimum` on every axis."""
    return bool(np.abs((minimum.point - point) / objective.parameter_scale).max() <= distance)
