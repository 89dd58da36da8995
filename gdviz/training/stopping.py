"""Early stopping criteria."""

from collections.abc import Callable, Iterator

import numpy as np

from gdviz.jit.compiler import compile_kernel
from gdviz.objectives.base import BaseObjective
from gdviz.objectives.minima import find_local_minimum, is_saddle
from gdviz.utils.arrays import Floats, Ints, compute_norms

# Consecutive, because a run with momentum is also briefly stationary when it reverses.
MIN_STATIONARY_EPOCHS = 3
# Relative change per parameter and epoch; gives six correct digits even for an intercept near zero.
STATIONARITY_TOLERANCE = 1e-9
MAX_OFFSET_RATIO = 100  # multiple of the parameter scale at which the relative tolerance is capped
OSCILLATION_TOLERANCE = 1e-6  # oscillation amplitude, relative to the parameter scale
ROUNDING_TOLERANCE = 1e-15  # relative to the parameter scale
# Two windows cover the same region if they differ by at most these fractions of their extent.
CYCLE_BOUNDS_TOLERANCE, CYCLE_CENTER_TOLERANCE = 0.15, 0.02
MAX_CYCLE_WINDOW = 1024  # steps
INITIAL_CYCLE_CHECK_STEP, INITIAL_DEGENERACY_CHECK_STEP = 256, 64
DEGENERATE_TOLERANCE = 1e-3  # of the initial distance to the minimum: the tolerance of the status `converged`
DEGENERACY_SAMPLE_COUNT = 16  # iterates, from the last quarter of the run
# Doubling the distance to a minimum multiplies the derivative by 2 for x², by 4 for |x|³ and by 8 for x⁴.
MIN_DEGENERATE_GROWTH = 3


def find_stationary_epoch(points: Floats, objective: BaseObjective) -> int:
    """Return the index in the epoch-end `points` at which the parameters are stationary, or 0."""
    params = objective.transform.to_data(points)
    parameter_scale = objective.parameter_scale * objective.transform.scales
    stationary_step = int(compile_kernel(find_stationary_step)(params, 0, len(points) - 1, parameter_scale))
    return (
        stationary_step
        if stationary_step or objective.is_smooth or objective.subsampled is objective
        else _find_small_oscillation_step(points / objective.parameter_scale)
    )


def _find_small_oscillation_step(points: Floats) -> int:
    """Return the first index at which `points` oscillate within `OSCILLATION_TOLERANCE`, or 0.

    A nonsmooth loss on many rows has many small gradient discontinuities, so no run is exactly stationary.
    """
    updates = np.diff(points, axis=0)
    for last_step in range(MIN_STATIONARY_EPOCHS, len(updates) + 1):
        window = updates[last_step - MIN_STATIONARY_EPOCHS : last_step]
        if np.abs(window).max() <= OSCILLATION_TOLERANCE and np.all(
            window.min(axis=0) * window.max(axis=0) <= 0
        ):
            return last_step
    return 0


def find_stationary_step(path: Floats, first_step: int, last_step: int, parameter_scale: Floats) -> int:
    """Return the first step in (`first_step`, `last_step`] at which a run is stationary, or 0.

    Parameters
    ----------
    path : ndarray of shape (n_steps + 1, n_parameters)
        Iterates of a full-batch run.
    parameter_scale : ndarray of shape (n_parameters,)
        Typical parameter magnitudes, in the units of `path`.
    """
    stationary_count = 0
    for step in range(max(first_step - MIN_STATIONARY_EPOCHS, 0) + 1, last_step + 1):
        stationary_count += 1
        for axis in range(len(parameter_scale)):
            magnitude, scale = abs(path[step, axis]), parameter_scale[axis]
            # Cap the magnitude: with nine correct digits of a huge offset, the fit could still miss the data.
            capped_magnitude = min(magnitude, MAX_OFFSET_RATIO * scale)
            max_change = STATIONARITY_TOLERANCE * capped_magnitude + ROUNDING_TOLERANCE * (magnitude + scale)
            if abs(path[step, axis] - path[step - 1, axis]) > max_change:
                stationary_count = 0
        if stationary_count == MIN_STATIONARY_EPOCHS:
            return step
    return 0


def find_tolerance_epoch(points: Floats, start: Floats, tolerance: float) -> int | None:
    """Return the first epoch by which updates stay within `tolerance` × the distance from `start`."""
    updates, distances = compute_norms(np.diff(points, axis=0)), compute_norms(points[1:] - start)
    stationary_indices = np.flatnonzero(updates <= tolerance * distances)
    streak_starts = np.flatnonzero(
        stationary_indices[MIN_STATIONARY_EPOCHS - 1 :] - stationary_indices[: 1 - MIN_STATIONARY_EPOCHS]
        == MIN_STATIONARY_EPOCHS - 1
    )
    return int(stationary_indices[streak_starts[0]]) + MIN_STATIONARY_EPOCHS if len(streak_starts) else None


def can_be_degenerate(objective: BaseObjective) -> bool:
    """Return whether `objective` can have a known minimum with zero curvature.

    A linear model's loss grows at least quadratically from its minima, and a network has no known minimum.
    """
    return objective.has_known_minima and not (objective.is_convex or objective.curvature_range)


def find_degenerate_stop(
    objective: BaseObjective, get_points: Callable[[Ints], Floats], first_step: int, last_step: int
) -> int | None:
    """Return the first checked step in (`first_step`, `last_step`] at a degenerate minimum, or None.

    Where the curvature vanishes, as for x⁴, convergence is sublinear, and `find_stationary_epoch` would take
    millions of steps to trigger. `get_points` maps step numbers to iterates in the optimizer's space.
    """
    if not can_be_degenerate(objective):
        return None
    for step in _iter_check_steps(first_step, last_step, INITIAL_DEGENERACY_CHECK_STEP):
        tail_steps = np.linspace(3 * step // 4, step, DEGENERACY_SAMPLE_COUNT).astype(np.int64)
        points = get_points(np.r_[0, tail_steps])
        tail, final_point = points[1:], points[-1]
        # A necessary condition, which is far cheaper than locating the minimum.
        total_distance = compute_norms(final_point - points[0])
        if compute_norms(tail - final_point).max() > 2 * DEGENERATE_TOLERANCE * total_distance:
            continue
        if (minimum := find_local_minimum(objective, final_point)) is None:
            continue
        radius = DEGENERATE_TOLERANCE * float(compute_norms(points[0] - minimum.point))
        if (
            compute_norms(tail - minimum.point).max() <= radius
            and _is_flatter_than_quadratic(objective, minimum.point, final_point - minimum.point, radius)
            and not is_saddle(objective, minimum.point)
        ):
            return step
    return None


def _is_flatter_than_quadratic(
    objective: BaseObjective, minimum: Floats, direction: Floats, radius: float
) -> bool:
    """Compare the derivatives along `direction` at `radius` and at twice `radius` from `minimum`."""
    offset = radius * direction / compute_norms(direction)
    inner_derivative, outer_derivative = (
        offset @ objective.compute_gradient(minimum + factor * offset) for factor in (1, 2)
    )
    return bool(outer_derivative > MIN_DEGENERATE_GROWTH * inner_derivative > 0)


def find_cycle_step(get_params: Callable[[slice], Floats], first_step: int, last_step: int) -> int | None:
    """Return the first checked step in (`first_step`, `last_step`] at which the run cycles, or None."""
    for step in _iter_check_steps(first_step, last_step, INITIAL_CYCLE_CHECK_STEP):
        window_size = min(step // 4, MAX_CYCLE_WINDOW)
        window = get_params(slice(step - 2 * window_size, step))
        if compile_kernel(_is_same_region)(window[:window_size], window[window_size:]):
            return step
    return None


def _iter_check_steps(first_step: int, last_step: int, first_check_step: int) -> Iterator[int]:
    """Yield the steps in (`first_step`, `last_step`] of the series 256, 384, 512, 768, …

    The series starts at `first_check_step`, a power of 2. Fixed steps make stopping independent of the chunk
    size.
    """
    for power in range(max(first_step, first_check_step).bit_length() - 2, last_step.bit_length()):
        yield from (step for step in (2 << power, 3 << power) if first_step < step <= last_step)


def _is_same_region(previous_window: Floats, current_window: Floats) -> bool:
    for axis in range(previous_window.shape[1]):
        old_low = old_high = previous_window[0, axis]
        low = high = current_window[0, axis]
        drift = 0.0
        for step in range(len(current_window)):
            old_value, new_value = previous_window[step, axis], current_window[step, axis]
            old_low = min(old_low, old_value)
            old_high = max(old_high, old_value)
            low = min(low, new_value)
            high = max(high, new_value)
            drift += new_value - old_value
        shift = max(abs(low - old_low), abs(high - old_high))
        extent, center_shift = high - low, abs(drift / len(current_window))
        if shift > CYCLE_BOUNDS_TOLERANCE * extent or center_shift > CYCLE_CENTER_TOLERANCE * extent:
            return False
    return True
