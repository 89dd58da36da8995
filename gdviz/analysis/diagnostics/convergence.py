"""Convergence and divergence criteria shared by diagnoses, forecasts, trials, fixes and sweeps."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gdviz.jit.compiler import compile_kernel
from gdviz.models.common.capabilities import Supervised
from gdviz.objectives.base import BaseObjective, Minimum
from gdviz.objectives.minima import find_local_minimum
from gdviz.training.batches import Batches
from gdviz.training.config import TrainingConfig
from gdviz.training.trainer import Trainer
from gdviz.utils.arrays import Floats, compute_norm, compute_norms
from gdviz.utils.budgets import FRAME_BUDGET

# Both tolerances are fractions of the initial distance to the minimum and of the baseline loss.
CONVERGENCE_TOLERANCE = 1e-3
# The tolerance for noisy runs. Every run's step count uses it, so that runs are comparable.
LOOSE_TOLERANCE = 1e-2
DIVERGENCE_LOSS_RATIO = 1e6  # multiple of the initial loss
MIN_STABLE_FRACTION = 0.25  # fraction of the run; passing through the minimum is not convergence
MIN_STABLE_STEPS = 10
MIN_NOISY_STABLE_STEPS = 100  # a noisy run can stay within tolerance for a while by chance
ROUNDING_TOLERANCE = 1e-14  # relative difference attributable to floating-point rounding
LOSS_TOLERANCE = 1e-9  # relative accuracy of the loss that a search finds at a nonsmooth minimum
PROBE_BUDGET = FRAME_BUDGET // 2  # for checking the loss over consecutive steps


def get_tolerance(batches: Batches) -> float:
    """Return the relative convergence tolerance, which is looser if `batches` is noisy."""
    return LOOSE_TOLERANCE if batches.is_noisy else CONVERGENCE_TOLERANCE


def is_time_invariant(config: TrainingConfig, batches: Batches) -> bool:
    """Return whether every step applies the same map: a constant learning rate, and no gradient noise."""
    return config.schedule.name == "constant" and not batches.is_noisy


def get_min_stable_steps(steps: int, batches: Batches) -> int:
    """Return how many consecutive steps a run of length `steps` must stay within tolerance.

    These steps may extend past the end of the run.
    """
    return max(
        int(MIN_STABLE_FRACTION * steps),
        batches.steps_per_epoch,
        MIN_NOISY_STABLE_STEPS if batches.is_noisy else MIN_STABLE_STEPS,
    )


def has_loss_diverged(initial_loss: Any, final_loss: Any, min_loss: float = 0.0) -> Any:
    """Return whether `final_loss` exceeds `DIVERGENCE_LOSS_RATIO` times the scale of `initial_loss`.

    A formula may start at or below zero, so the scale is at least `initial_loss - min_loss`.
    """
    loss_scale = np.maximum(np.abs(initial_loss), initial_loss - min_loss)
    return (loss_scale > 0) & (final_loss > DIVERGENCE_LOSS_RATIO * loss_scale)


def is_lower(loss: float, other_loss: Any, initial_loss: Any) -> Any:
    """Return whether `loss` is below `other_loss` by more than convergence and rounding error.

    The convergence error is relative to the decrease from `initial_loss`.
    """
    convergence_error = CONVERGENCE_TOLERANCE**2 * np.abs(initial_loss - loss)
    return other_loss - loss > convergence_error + ROUNDING_TOLERANCE * np.abs(other_loss)


def _remove_flat_components(objective: BaseObjective, offsets: Floats) -> Floats:
    """Project `objective.flat_directions` (as in softmax) out of `offsets`; they add no distance."""
    flat_directions = objective.flat_directions
    return offsets - offsets @ flat_directions.T @ flat_directions if len(flat_directions) else offsets


def find_nearby_minimum(objective: BaseObjective, point: Floats) -> Minimum | None:
    """Return the local minimum reached from `point`, or None.

    Under MAE or Huber loss the minimum may not be unique. The result is then the first optimal point on the
    segment from `point` to the known minimum.
    """
    minimum = find_local_minimum(objective, point)
    if minimum is None or not objective.is_convex or objective.has_unique_minimum:
        return minimum
    segment = point + np.r_[0, np.geomspace(CONVERGENCE_TOLERANCE**2, 1)][:, None] * (minimum.point - point)
    is_optimal = objective.compute_loss(segment) <= minimum.loss * (1 + LOSS_TOLERANCE)
    return minimum._replace(point=segment[is_optimal.argmax()]) if is_optimal.any() else minimum


def compute_loss_tolerance(objective: BaseObjective, minimum: Minimum, fraction: float) -> float:
    """Return the allowed excess over `minimum.loss`: `fraction` of the baseline loss.

    The result is inf without data or for constant y, so that only distance determines convergence.
    """
    if not (isinstance(objective, Supervised) and objective.baseline_loss):
        return np.inf
    perturbed_point = minimum.point + ROUNDING_TOLERANCE * np.abs(minimum.point)
    rounding_error = np.ptp(objective.subsampled.compute_loss([minimum.point, perturbed_point]))
    return float(max(fraction * objective.baseline_loss, rounding_error))


def is_within(point: Floats, target: Floats, radius: float) -> bool:
    """Return whether `point` is within Euclidean distance `radius` of `target`."""
    total = 0.0
    for j in range(len(target)):
        total += ((point[j] - target[j]) * (1 / radius)) ** 2
    return total <= 1


def mark_within_radius(mask: NDArray[np.bool_], points: Floats, target: Floats, radius: float) -> None:
    """Set `mask[i]` to whether `points[i]` is within `radius` of `target`."""
    for i in range(len(points)):
        mask[i] = is_within(points[i], target, radius)


class ConvergenceCriterion(NamedTuple):
    """A minimum with tolerances on the distance (`radius`) and the excess loss (`loss_tolerance`)."""

    objective: BaseObjective
    minimum: Minimum
    initial_distance: float  # in the optimizer's space
    radius: float
    loss_tolerance: float

    @classmethod
    def from_run(cls, run: Trainer, minimum: Minimum, fraction: float | None = None) -> Self:
        """Create the criterion for `run` at `minimum`, with relative tolerance `fraction`."""
        objective, fraction = run.objective, fraction or get_tolerance(run.batches)
        initial_distance = compute_norm(_remove_flat_components(objective, run.get_points(0) - minimum.point))
        radius = max(fraction * initial_distance, objective.estimate_rounding_error(minimum.point))
        return cls(
            objective, minimum, initial_distance, radius, compute_loss_tolerance(objective, minimum, fraction)
        )

    def compute_distances(self, points: Floats) -> Floats:
        """Return the distance from each of `points` to the minimum, ignoring flat directions."""
        return compute_norms(_remove_flat_components(self.objective, points - self.minimum.point))

    def compute_relative_errors(self, points: Floats) -> Floats:
        """Return the error of each of `points` as a multiple of the tolerance.

        Excess loss is quadratic in the distance, so its square root is used.
        """
        excess_loss = np.maximum(self.objective.compute_loss(points) - self.minimum.loss, 0)
        return np.maximum(
            self.compute_distances(points) / self.radius, np.sqrt(excess_loss / self.loss_tolerance)
        )

    def is_within_radius(self, points: Floats) -> NDArray[np.bool_]:
        """Return a mask of the `points` within `radius` of the minimum, ignoring flat directions."""
        target, mask = self.minimum.point, np.empty(len(points), bool)
        if len(self.objective.flat_directions):
            points = target + _remove_flat_components(self.objective, points - target)
        compile_kernel(mark_within_radius)(
            mask, np.require(points, float, ["C", "W"]), np.array(target), float(self.radius)
        )
        return mask

    def is_within_loss_tolerance(self, points: Floats) -> NDArray[np.bool_]:
        """Return a mask of the `points` whose excess loss is at most `loss_tolerance`."""
        return np.asarray(self.objective.compute_loss(points) - self.minimum.loss <= self.loss_tolerance)

    def is_satisfied(self, points: Floats) -> NDArray[np.bool_]:
        """Return a mask of the consecutive iterates `points` that meet both tolerances.

        If the loss is expensive, it is evaluated at a stride and each result is reused for its neighbors.
        """
        mask = self.is_within_radius(points)
        indices = np.flatnonzero(mask)[::-1]
        if len(indices) and self.loss_tolerance < np.inf:
            stride = min(len(indices) * self.objective.evaluation_cost // PROBE_BUDGET + 1, len(indices))
            strided_mask = self.is_within_loss_tolerance(points[indices[::stride]])
            mask[indices] = strided_mask.repeat(stride)[: len(indices)]
        return mask


def sample_steps(run: Trainer, first_step: int, last_step: int, count: int) -> NDArray[np.int64]:
    """Return up to `count` evenly spaced steps from `first_step` to `last_step`.

    Stored steps are preferred where that avoids a long replay.
    """
    steps = np.linspace(first_step, last_step, min(count, last_step - first_step + 1)).round().astype(int)
    stride = run.get_stored_points()[0]
    if last_step - first_step > stride * count:
        steps[1:-1] -= steps[1:-1] % stride
    return steps


def _find_radius_entry_step(run: Trainer, criterion: ConvergenceCriterion) -> int:
    """Return the step from which `run` stays within `criterion.radius`.

    Searches the stored points, then the steps after the last one outside the radius.
    """
    stride, stored_points = run.get_stored_points()
    outside_indices = np.flatnonzero(~criterion.is_within_radius(stored_points))
    if not len(outside_indices):
        return 0
    first_step = int(outside_indices[-1]) * stride
    is_outside = ~criterion.is_within_radius(run.get_points(slice(first_step, first_step + stride)))
    return first_step + int(np.flatnonzero(is_outside)[-1]) + 1


def find_convergence_step(run: Trainer, criterion: ConvergenceCriterion) -> int | None:
    """Return the step from which `run` satisfies `criterion`, or None if its final point does not."""
    if not criterion.is_within_radius(run.get_points([-1]))[0]:
        return None
    first_step, last_step = _find_radius_entry_step(run, criterion), run.steps
    if criterion.loss_tolerance == np.inf:
        return first_step
    probe_count = max(PROBE_BUDGET // (run.objective.evaluation_cost + run.objective.parameter_count), 3)
    while True:  # narrow down the last step within the radius but outside the loss tolerance
        steps = sample_steps(run, first_step, last_step, probe_count)
        failing_indices = np.flatnonzero(~criterion.is_within_loss_tolerance(run.get_points(steps)))
        if not len(failing_indices):
            return first_step
        if steps[failing_indices[-1]] == run.steps:
            return None
        first_step, last_step = steps[failing_indices[-1] : failing_indices[-1] + 2].tolist()
        if last_step == first_step + 1:
            return int(last_step)


def has_stable_convergence(run: Trainer, criterion: ConvergenceCriterion) -> bool:
    """Return whether `run` satisfies `criterion` at its end and for enough consecutive steps."""
    if run.stop_reason == "stationary":
        return bool(criterion.is_satisfied(run.get_points([-1]))[0])
    convergence_step = find_convergence_step(run, criterion)
    if convergence_step is None:
        return False
    remaining_steps = get_min_stable_steps(run.steps, run.batches) - (run.steps - convergence_step)
    return remaining_steps <= 0 or all(
        criterion.is_satisfied(chunk.points).all() for chunk in run.replay_steps(run.steps, remaining_steps)
    )
